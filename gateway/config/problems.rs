//! Mistakes in config files, reported together.

use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::files::position;
use crate::model::text;

const MAX_SHOWN: usize = 100;

/// Displays as the whole report, without colour.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problems(String);

pub(super) struct Problem {
    pub message: String,
    pub help: String,
    /// A byte in the file.
    pub offset: Option<usize>,
    pub excerpt: Option<Excerpt>,
}

/// Stands in for the line, whose other values and comments may hold secrets.
pub(super) struct Excerpt {
    pub text: String,
    pub marked: Range<usize>,
}

impl Problems {
    /// Takes each problem with the name and text of its file.
    pub(super) fn report<'a>(
        problems: impl IntoIterator<Item = (&'a str, &'a str, Problem)>,
    ) -> Option<Self> {
        let mut problems = problems.into_iter();
        let mut parts: Vec<String> = problems
            .by_ref()
            .take(MAX_SHOWN)
            .map(|(file, text, problem)| problem.render(file, text))
            .collect();
        match (parts.len(), problems.count()) {
            (0, _) => return None,
            (1, _) => {}
            (shown, 0) => parts.push(format!("{shown} mistakes in all")),
            (shown, more) => {
                parts.push(format!("{} mistakes in all, of which {shown} are shown", shown + more))
            }
        }
        Some(Self(parts.join("\n\n")))
    }

    pub(super) fn one(message: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self(format!("error: {}\n  = help: {help}", text::one_line(&message.to_string())))
    }
}

impl Problem {
    fn render(self, file: &str, source: &str) -> String {
        let (file, message, help) =
            (text::one_line(file), text::one_line(&self.message), text::one_line(&self.help));
        let group = Group::with_title(Level::ERROR.primary_title(message));
        let group = match (self.offset.map(|offset| position(source, offset)), self.excerpt) {
            (Some((line, column)), Some(Excerpt { text, marked })) if column < 100 => {
                let indent = column - 1;
                let mark = AnnotationKind::Primary.span(marked.start + indent..marked.end + indent);
                let shown = Snippet::source(" ".repeat(indent) + &text);
                group.element(shown.path(file).line_start(line).annotation(mark))
            }
            (Some((line, column)), _) => group.element(Origin::path(file).line(line).char_column(column)),
            (None, _) => group.element(Origin::path(file)),
        };
        Renderer::plain().render(&[group.element(Level::HELP.message(help))])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Problems {}
