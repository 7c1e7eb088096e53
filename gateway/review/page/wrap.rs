//! Fitting a line's text into rows of a fixed width.

use std::borrow::Cow;

use super::{Line, Mark};

/// How much unchanged text is kept on each side of an edit.
const CONTEXT: usize = 60;

pub(super) type Row = Vec<(Mark, String)>;

/// The line's text between its own line breaks and, with a `width`, broken at spaces.
/// Edits are put between `[-…-]` and `{+…+}`, so that they show without colour.
pub(super) fn rows(line: &Line, width: Option<usize>) -> Vec<Row> {
    let (mut rows, mut row, mut used) = (Vec::new(), Row::new(), 0);
    for (index, span) in line.spans.iter().enumerate() {
        let text = match span.mark {
            Mark::Removed => format!("[-{}-]", span.text).into(),
            Mark::Added => format!("{{+{}+}}", span.text).into(),
            Mark::Same if line.is_edit() => context(&span.text, index > 0, index + 1 < line.spans.len()),
            Mark::Same => Cow::from(&span.text),
        };
        for piece in text.split_inclusive([' ', '\n']) {
            let word = piece.strip_suffix('\n').unwrap_or(piece);
            if used > 0 && width.is_some_and(|width| used + word.trim_end().chars().count() > width) {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            match row.last_mut() {
                Some((mark, text)) if *mark == span.mark => text.push_str(word),
                _ => row.push((span.mark, word.to_owned())),
            }
            used += word.chars().count();
            if piece.ends_with('\n') {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
        }
    }
    rows.extend((!row.is_empty() || rows.is_empty()).then_some(row));
    rows
}

/// Unchanged text, cut down to what lies next to the edits before and after it.
fn context(text: &str, edit_before: bool, edit_after: bool) -> Cow<'_, str> {
    if text.len() <= 3 * CONTEXT {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(CONTEXT)];
    let tail = &text[text.ceil_char_boundary(text.len() - CONTEXT)..];
    let head = head.rsplit_once(char::is_whitespace).map_or(head, |(words, _)| words);
    let tail = tail.split_once(char::is_whitespace).map_or(tail, |(_, words)| words);
    match (edit_before, edit_after) {
        (true, true) => format!("{head} … {tail}"),
        (true, false) => format!("{head} …"),
        (false, _) => format!("… {tail}"),
    }
    .into()
}
