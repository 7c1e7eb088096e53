//! A report laid out for people, once, and then drawn for a terminal, a pull request or a browser.
//!
//! Hidden characters are spelled out when a line is made. Each renderer escapes its own markup.

mod card;
mod group;
mod html;
mod layout;
mod markdown;
mod outline;
mod terminal;
mod wrap;

pub use group::GroupCards;
pub use layout::share;
pub use terminal::Terminal;

pub use super::edit::Mark;
use super::edit::Span;
use crate::model::{text, words};

#[derive(Debug)]
pub struct Page {
    title: String,
    summary: String,
    notes: Vec<String>,
    sections: Vec<Section>,
    /// What to run next: a purpose and a command.
    next: Vec<(&'static str, String)>,
}

#[derive(Debug)]
struct Section {
    title: &'static str,
    cards: Vec<Card>,
}

/// One item, or one thing that several items share.
#[derive(Debug)]
pub struct Card {
    pub badge: &'static str,
    pub tone: Tone,
    pub title: String,
    pub facts: String,
    pub lines: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Line {
    pub tone: Tone,
    pub label: String,
    pub spans: Vec<Span>,
}

words! {
    pub enum Tone {
        Plain = "plain",
        Fresh = "fresh",
        Caution = "caution",
        Danger = "danger",
    }
}

impl Page {
    pub fn new(title: &str, summary: String) -> Self {
        Self { title: title.to_owned(), summary, notes: Vec::new(), sections: Vec::new(), next: Vec::new() }
    }

    pub fn note(&mut self, note: &str) {
        self.notes.push(text::one_line(note).into());
    }

    /// Puts a section before the others, unless it is empty.
    pub fn lead_with(&mut self, title: &'static str, cards: Vec<Card>) {
        if !cards.is_empty() {
            self.sections.insert(0, Section { title, cards });
        }
    }
}

impl Card {
    pub fn new(badge: &'static str, tone: Tone, title: &str, facts: &str, lines: Vec<Line>) -> Self {
        Self { badge, tone, title: text::one_line(title).into(), facts: text::one_line(facts).into(), lines }
    }
}

impl Line {
    pub fn new(tone: Tone, label: &str, text: impl Into<String>) -> Self {
        Self::marked(tone, label, &[Span::new(Mark::Same, text)])
    }

    fn marked(tone: Tone, label: &str, spans: &[Span]) -> Self {
        let shown = |Span { mark, text }: &Span| match (mark, text::visible(text)) {
            // No model will read it again, so it need not take up its many lines.
            (Mark::Removed, text) if text.contains('\n') => Span::new(
                *mark,
                text.split('\n').map(str::trim).collect::<Vec<_>>().join("↵ ").replace(" ↵", "↵"),
            ),
            (_, text) => Span::new(*mark, text),
        };
        Self { tone, label: text::one_line(label).into(), spans: spans.iter().map(shown).collect() }
    }

    pub fn is_edit(&self) -> bool {
        self.spans.iter().any(|span| span.mark != Mark::Same)
    }
}

/// `1 tool`, `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
