//! Printing broken rules and warnings.

use anstyle::{AnsiColor, Style};
use indexmap::IndexMap;

use super::outcome::{note, say};
use crate::{
    model::text,
    review::{Level, Problem},
};

/// How many subjects of one message are named before the rest are counted.
const NAMED: usize = 12;

/// Where problems are printed: they are the report of `check`, and an aside to other commands.
#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

/// Prints the most serious first, and once each message or help that several items share.
pub fn show(problems: &[Problem], stream: Stream) {
    let mut sorted = Vec::from_iter(problems);
    sorted.sort_by_key(|problem| problem.urgency());
    let mut groups: IndexMap<_, Vec<&Problem>> = IndexMap::new();
    for problem in sorted {
        let help = problem.help.replace(&format!(" {}", text::shell_word(&problem.subject)), " ITEM");
        groups.entry((problem.level, problem.rule, help)).or_default().push(problem);
    }
    for ((level, rule, general_help), group) in groups {
        let mut messages: IndexMap<&str, Vec<&str>> = IndexMap::new();
        group.iter().for_each(|it| messages.entry(&it.message).or_default().push(&it.subject));
        let colour = if level == Level::Error { AnsiColor::Red } else { AnsiColor::Yellow };
        let (heading, bold) = (colour.on_default().bold(), Style::new().bold());
        let mut report = String::new();
        for (message, subjects) in messages {
            let mut named = subjects[..subjects.len().min(NAMED)].join(", ");
            if subjects.len() > NAMED {
                named += &format!(" and {} more", subjects.len() - NAMED);
            }
            let (named, message) = (text::one_line(&named), text::one_line(message));
            report += &format!("{heading}{level}[{rule}]{heading:#} {bold}{named}{bold:#}: {message}\n");
        }
        let own_help = &group[0].help;
        let help = if group.iter().all(|it| it.help == *own_help) { own_help } else { &general_help };
        report += &format!("  help: {}", text::one_line(help));
        match stream {
            Stream::Output => say(report),
            Stream::Error => note(report),
        }
    }
}
