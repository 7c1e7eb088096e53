//! The cards of items that are read together.

use super::{Card, Line, Mark};
use crate::review::Difference;

/// A shorter line is quicker read again than looked up.
const WORTH_FOLDING: usize = 120;
/// About what is shown of the unchanged text next to an edit.
const CONTEXT: usize = 120;

#[derive(Default)]
pub struct GroupCards(pub Vec<Card>);

impl GroupCards {
    /// A long line that an earlier card has too is not repeated.
    pub fn add(&mut self, difference: &Difference) {
        let mut card = Card::of(difference);
        for line in card.lines.iter_mut().filter(|line| bytes(line) >= WORTH_FOLDING) {
            if let Some(earlier) = self.0.iter().find(|earlier| earlier.lines.contains(line)) {
                *line = Line::new(line.tone, &line.label, format!("the same as in {}", earlier.title));
            }
        }
        self.0.push(card);
    }

    /// How much there is to read.
    pub fn bytes(&self) -> usize {
        self.0.iter().flat_map(|card| &card.lines).map(|line| line.label.len() + bytes(line)).sum()
    }
}

fn bytes(line: &Line) -> usize {
    let most = |mark| if mark == Mark::Same && line.is_edit() { CONTEXT } else { usize::MAX };
    line.spans.iter().map(|span| span.text.len().min(most(span.mark))).sum()
}
