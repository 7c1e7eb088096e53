//! The definitions that the rest of the tree leans on most.

use super::{index::Index, outline::Symbol};

/// Paths and identifiers take more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// For the last line, which says what was left out.
const RESERVED_BYTES: usize = 60;

pub fn draw(index: &Index, within: &str, tokens: usize) -> String {
    let (mut ranked, mut total, mut bar) = (Vec::new(), 0, 0.0);
    for (path, file) in index.under(within) {
        for (symbol, chunk) in file.symbols.iter().zip(&file.chunks) {
            let references = chunk.name.map_or(0.0, |name| index.references(name));
            let weight = if file.is_peripheral { 0.1 } else { 1.0 } * chunk.certainty;
            let score = (references + 0.1) * weight;
            ranked.extend((score > bar).then_some((score, path, symbol)));
        }
        total += file.symbols.len();
        // No line is shorter than a token, so no more than that many can be shown.
        if ranked.len() > 2 * tokens {
            keep_best(&mut ranked, tokens);
            bar = ranked.last().map_or(bar, |(score, ..)| *score);
        }
    }
    if total == 0 {
        return "There are no definitions here.".to_owned();
    }
    keep_best(&mut ranked, tokens);

    let (mut map, mut shown) = (String::new(), 0);
    for (_, path, symbol) in ranked {
        let line = format!("{path}:{} {} {}\n", symbol.row + 1, symbol.kind.as_str(), symbol.name);
        if map.len() + line.len() + RESERVED_BYTES > tokens * BYTES_PER_TOKEN {
            break;
        }
        map += &line;
        shown += 1;
    }
    if shown < total {
        map += &format!("{} more; narrow `path` or raise `max_tokens`\n", total - shown);
    }
    map
}

/// Equals stay in the order of the tree.
fn keep_best(ranked: &mut Vec<(f32, &str, &Symbol)>, count: usize) {
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.truncate(count);
}
