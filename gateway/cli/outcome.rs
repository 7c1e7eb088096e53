//! How a command ends, and how it prints.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;

use super::progress::make_way;
pub use crate::{app::until_interrupted, model::Failure};
use crate::{json, model::text};

/// A failure is exit 2.
pub type Outcome = Result<Verdict, Failure>;

/// The command did its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Exit 0.
    Fine,
    /// Exit 1: differences, findings or a refusal, already printed.
    Findings,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Verdict {
    pub fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Findings }
    }
}

pub fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(Verdict::Fine) => ExitCode::SUCCESS,
        Ok(Verdict::Findings) => ExitCode::from(1),
        Err(failure) => {
            let message = failure.to_string();
            // Reports on config files bring their own headings.
            let heading = if message.starts_with("error") { "" } else { "error: " };
            note(format_args!("{heading}{}", text::visible(&message)));
            ExitCode::from(2)
        }
    }
}

/// Prints a line to standard output, in colour only on a terminal. A closed pipe is not an error.
pub fn say(line: impl fmt::Display) {
    make_way(|| _ = writeln!(anstream::stdout().lock(), "{line}"));
}

/// Prints a line to standard error.
pub fn note(line: impl fmt::Display) {
    make_way(|| _ = writeln!(anstream::stderr().lock(), "{line}"));
}

/// The terminal's width. Output to a file or a pipe is not wrapped, so that it can be searched.
pub fn columns() -> Option<usize> {
    let size = io::stdout().is_terminal().then(|| rustix::termios::tcgetwinsize(io::stdout()).ok())??;
    Some(usize::from(size.ws_col).min(140)).filter(|columns| *columns > 0)
}

/// Prints a report as indented JSON, with hidden characters escaped.
pub fn say_json(report: &impl Serialize) -> Result<(), Failure> {
    let value = json::Value::from_raw(json::Text::parse(serde_json::to_vec(report)?.into(), 1024)?.raw())?;
    say(value.pretty(text::is_hidden));
    Ok(())
}

/// Prints rows in aligned columns under a heading. Every cell stays on one line.
pub fn say_table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let cells = rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell).into_owned()));
    let rows: Vec<[String; N]> = std::iter::once(heading.map(str::to_owned)).chain(cells).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        say(line.trim_end());
    }
}

/// Runs a command's asynchronous part on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
