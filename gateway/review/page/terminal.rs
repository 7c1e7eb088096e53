//! A page as coloured text. Every row of a vendor's text stands behind a bar, so none passes for ours.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};

use super::{Card, Line, Mark, Page, Tone, wrap};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
/// Labels up to this long share a row with their text.
const LABEL: usize = 11;

/// A page or a card, wrapped to the number of columns if there is one.
pub struct Terminal<'a, T>(pub &'a T, pub Option<usize>);

impl Display for Terminal<'_, Page> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(page, columns) = *self;
        for section in &page.sections {
            writeln!(out, "{0}{1}{0:#}\n", BOLD.underline(), section.title)?;
            for (index, card) in section.cards.iter().enumerate() {
                let is_last = index + 1 == section.cards.len();
                let gap = if card.lines.is_empty() && !is_last { "" } else { "\n" };
                write!(out, "{}\n{gap}", Terminal(card, columns))?;
            }
        }
        for note in &page.notes {
            writeln!(out, "{0}note:{0:#} {note}", style(Tone::Caution))?;
        }
        write!(out, "{}: {BOLD}{}{BOLD:#}", page.title, page.summary)?;
        page.next
            .iter()
            .try_for_each(|(purpose, command)| write!(out, "\n  {DIM}{purpose}:{DIM:#} {command}"))
    }
}

impl Display for Terminal<'_, Card> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(Card { badge, tone, title, facts, lines }, columns) = *self;
        write!(out, "{0}{badge:7}{0:#} {BOLD}{title}{BOLD:#}  {DIM}{facts}{DIM:#}", style(*tone).bold())?;
        lines.iter().try_for_each(|line| write_line(out, line, columns))
    }
}

fn write_line(out: &mut Formatter<'_>, line: &Line, columns: Option<usize>) -> fmt::Result {
    let label_style = if line.tone == Tone::Plain { AnsiColor::Cyan.on_default() } else { style(line.tone) };
    let mut label = line.label.as_str();
    if label.chars().count() > LABEL {
        write!(out, "\n  {label_style}{}{label_style:#}", std::mem::take(&mut label))?;
    }
    for row in wrap::rows(line, columns.map(|columns| columns.saturating_sub(LABEL + 6).max(20))) {
        write!(out, "\n  {label_style}{:LABEL$}{label_style:#} {DIM}│{DIM:#} ", std::mem::take(&mut label))?;
        for (mark, text) in row {
            let style = match mark {
                Mark::Same => Style::new(),
                Mark::Removed => style(Tone::Danger),
                Mark::Added => style(Tone::Fresh),
            };
            write!(out, "{style}{text}{style:#}")?;
        }
    }
    Ok(())
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Fresh => AnsiColor::Green.on_default(),
        Tone::Caution => AnsiColor::Yellow.on_default(),
        Tone::Danger => AnsiColor::Red.on_default(),
    }
}
