//! A page as a pull-request comment.
//!
//! Other people's text stands only inside HTML blocks, where Markdown is not read, and within `code` or
//! `pre`, where nothing is linked and nobody is mentioned.

use std::fmt::{self, Write};

use super::{Card, Mark, Page, Tone, wrap};

/// A comment's code blocks scroll sideways past this.
const WIDTH: usize = 96;

impl Page {
    pub fn markdown(&self) -> Result<String, fmt::Error> {
        let mut out = String::new();
        writeln!(out, "<h2>{}</h2>\n\n**{}**", Inert(&self.title), self.summary)?;
        for note in &self.notes {
            writeln!(out, "\n<p>Note: <code>{}</code></p>", Inert(note))?;
        }
        for section in &self.sections {
            writeln!(out, "\n### {}", section.title)?;
            section.cards.iter().try_for_each(|card| write_card(&mut out, card))?;
        }
        for (purpose, command) in &self.next {
            writeln!(out, "\n<p>{purpose}: <code>{}</code></p>", Inert(command))?;
        }
        Ok(out)
    }
}

fn write_card(out: &mut String, card: &Card) -> fmt::Result {
    let heading = format!("<b>{}</b> <code>{}</code> {}", card.badge, Inert(&card.title), Inert(&card.facts));
    if card.lines.is_empty() {
        return writeln!(out, "\n<p>{heading}</p>");
    }
    let is_folded = card.tone == Tone::Fresh && card.lines.iter().all(|line| line.tone != Tone::Danger);
    write!(out, "\n<details{}><summary>{heading}</summary>\n\n<pre>", if is_folded { "" } else { " open" })?;
    for line in &card.lines {
        write!(out, "\n<b>{}</b>", Inert(&line.label))?;
        for row in wrap::rows(line, Some(WIDTH)) {
            out.push_str("\n  │ ");
            for (mark, text) in row {
                match mark {
                    Mark::Same => write!(out, "{}", Inert(&text))?,
                    Mark::Removed => write!(out, "<del>{}</del>", Inert(&text))?,
                    Mark::Added => write!(out, "<ins>{}</ins>", Inert(&text))?,
                }
            }
        }
    }
    writeln!(out, "\n</pre>\n\n</details>")
}

/// Also escapes Markdown's own marks, for renderers that do read them inside HTML.
struct Inert<'a>(&'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '[' | ']' | '`' | '@' | '*' | '|' => write!(out, "&#{};", u32::from(c)),
            _ => out.write_char(c),
        })
    }
}
