//! Asking one question on a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::{
    cli::outcome::{Failure, say},
    model::text,
};

/// Why a walk ends early.
pub enum Stop {
    Quit,
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Asks until `parse` takes the answer. An empty one stands for `default`, and `q` or the end of input quits.
pub fn ask<T>(question: &str, default: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Stop> {
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let hint = if default.is_empty() {
        String::new()
    } else {
        format!(" {dim}({}){dim:#}", text::one_line(default))
    };
    loop {
        let mut out = anstream::stdout().lock();
        write!(out, "{bold}{}{bold:#}{hint} › ", text::one_line(question))?;
        out.flush()?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !answer.ends_with('\n') || matches!(answer.trim(), "q" | "quit") {
            say("");
            return Err(Stop::Quit);
        }
        match parse(Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default)) {
            Ok(parsed) => return Ok(parsed),
            Err(why) => say(format_args!("  {0}{1}{0:#}", AnsiColor::Red.on_default(), text::one_line(&why))),
        }
    }
}

/// Says what a review has done. The line may hold a vendor's text.
pub fn tell(line: &str) {
    say(text::one_line(line));
}

/// Offers words that are chosen by their first letters. There is no default, so a stray Enter decides nothing.
pub fn choose(words: &[&'static str]) -> Result<&'static str, Stop> {
    let offers: Vec<_> = words.iter().map(|word| format!("[{}]{}", &word[..1], &word[1..])).collect();
    ask(&offers.join("  "), "", |answer| {
        let chosen = words.iter().find(|word| !answer.is_empty() && word.starts_with(&answer.to_lowercase()));
        chosen.copied().ok_or_else(|| "type one of the letters in brackets".to_owned())
    })
}

pub fn yes_or_no(answer: &str) -> Result<bool, String> {
    match answer.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("type y or n".into()),
    }
}
