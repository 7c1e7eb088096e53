//! The definitions that the rest of the tree leans on most.

use super::{index::Index, language::Kind, outline::Symbol};

/// Paths and identifiers take more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// For the last line, which says what was left out.
const RESERVED_BYTES: usize = 60;

pub fn draw(index: &Index, within: &str, tokens: usize) -> String {
    let mut ranked = Vec::new();
    for (path, file) in index.under(within) {
        for (symbol, chunk) in file.symbols.iter().zip(&file.chunks) {
            let references = chunk.name.map_or(0.0, |name| index.references(name));
            let weight = if file.is_peripheral { 0.1 } else { 1.0 } * certainty(symbol);
            ranked.push(((references + 0.1) * weight, ranked.len(), path, symbol));
        }
    }
    let total = ranked.len();
    if total == 0 {
        return "There are no definitions here.".to_owned();
    }
    // No line is shorter than a token, so the rest need no sorting.
    let order = |a: &(f32, usize, _, _), b: &(f32, usize, _, _)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if total > tokens {
        ranked.select_nth_unstable_by(tokens, order);
        ranked.truncate(tokens);
    }
    ranked.sort_unstable_by(order);

    let (mut map, mut shown) = (String::new(), 0);
    for (.., path, symbol) in ranked {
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

/// How likely a use of the name is to mean this definition. A plain word such as `len` or `error` is also
/// the name of library methods and local variables.
fn certainty(symbol: &Symbol) -> f32 {
    let name = symbol.own_name();
    let is_plain = name.len() < 3 || name.chars().all(char::is_lowercase);
    match (symbol.kind, name.len() < symbol.name.len()) {
        (Kind::Value, true) => 0.02,
        (Kind::Type, true) => 0.1,
        (Kind::Function, false) if is_plain => 0.5,
        _ if is_plain => 0.1,
        _ => 1.0,
    }
}
