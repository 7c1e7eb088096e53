//! Text that is shown in the order in which it was sent.
//!
//! Left alone, a browser draws all that stands between two right-to-left words from right to left too, so that
//! `from` and `to`, two numbers or the parts of a path change places. Here only the words themselves run that way.

use askama::Template;
use icu_properties::{CodePointMapData, props::BidiClass};

#[derive(Template)]
#[template(path = "verbatim.htm")]
pub struct Verbatim {
    runs: Vec<Run>,
}

struct Run {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// Right-to-left words, and the spaces between them.
    Words,
    /// Arabic digits, which also pull what is between them to the left.
    Digits,
}

impl Verbatim {
    pub fn new(text: &str) -> Self {
        let (mut runs, mut rest) = (Vec::<Run>::new(), text.chars().peekable());
        while let Some(c) = rest.next() {
            let previous = runs.last().map_or(Kind::Plain, |run| run.kind);
            let joins_words =
                c == ' ' && rest.peek().is_some_and(|next| kind(*next, Kind::Plain) == Kind::Words);
            let kind = if previous == Kind::Words && joins_words { previous } else { kind(c, previous) };
            match runs.last_mut().filter(|run| run.kind == kind) {
                Some(run) => run.text.push(c),
                None => runs.push(Run { kind, text: c.into() }),
            }
        }
        Self { runs }
    }
}

impl Run {
    fn is_isolated(&self) -> bool {
        self.kind != Kind::Plain
    }
}

fn kind(c: char, previous: Kind) -> Kind {
    match CodePointMapData::<BidiClass>::new().get(c) {
        BidiClass::RightToLeft | BidiClass::ArabicLetter => Kind::Words,
        BidiClass::ArabicNumber => Kind::Digits,
        BidiClass::NonspacingMark => previous,
        _ => Kind::Plain,
    }
}
