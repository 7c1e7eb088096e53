//! Records for people, scripts, spreadsheets and SIEMs, written one at a time.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use super::{entry::Entry, ocsf};
use crate::{
    model::{Digest, text},
    record::encode::escape_hidden,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Export {
    #[default]
    Text,
    /// One array
    Json,
    /// One object a line
    Jsonl,
    Csv,
    /// One OCSF API Activity event a line
    Ocsf,
}

pub struct Exporter<W: Write> {
    format: Export,
    out: Out<W>,
    written: u64,
}

enum Out<W: Write> {
    Plain(W),
    Csv(Box<csv::Writer<W>>),
}

impl<W: Write> Exporter<W> {
    pub fn start(format: Export, out: W) -> io::Result<Self> {
        if format != Export::Csv {
            return Ok(Self { format, out: Out::Plain(out), written: 0 });
        }
        // Quotes keep a cell whole also where spreadsheets split at semicolons.
        let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
        csv.write_record(
            [&["time", "event"], Entry::TEXT_NAMES, &["seq", "count", "arguments", "result", "groups"]]
                .concat(),
        )?;
        Ok(Self { format, out: Out::Csv(Box::new(csv)), written: 0 })
    }

    pub fn write(&mut self, entry: Entry) -> io::Result<()> {
        self.written += 1;
        let out = match &mut self.out {
            Out::Csv(csv) => return write_rows(csv, entry),
            Out::Plain(out) => out,
        };
        match self.format {
            Export::Json => {
                let before = if self.written == 1 { "[\n" } else { ",\n" };
                write!(out, "{before}{}", escape_hidden(&serde_json::to_string(&entry)?))
            }
            Export::Jsonl => writeln!(out, "{}", escape_hidden(&serde_json::to_string(&entry)?)),
            Export::Ocsf => {
                writeln!(out, "{}", escape_hidden(&serde_json::to_string(&ocsf::activity(&entry))?))
            }
            Export::Text | Export::Csv => write_line(out, &entry),
        }
    }

    /// Returns how many records there were.
    pub fn finish(self) -> io::Result<u64> {
        match self.out {
            Out::Csv(mut csv) => csv.flush()?,
            Out::Plain(mut out) => {
                if self.format == Export::Json {
                    out.write_all(if self.written == 0 { b"[]\n" } else { b"\n]\n" })?;
                }
                out.flush()?;
            }
        }
        Ok(self.written)
    }
}

fn write_line(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    write!(out, "{:.3}  {:8}", entry.time, word(&entry.event))?;
    for (name, value) in Entry::TEXT_NAMES.iter().zip(entry.texts()) {
        match (*name, value) {
            ("replica" | "outbox_id" | "args_hash", _) | (_, None) => {}
            ("pin" | "view" | "config_hash", Some(value)) if let Ok(digest) = value.parse::<Digest>() => {
                write!(out, " {name}={}", digest.short())?;
            }
            (_, Some(value)) => write!(out, " {name}={}", word(value))?,
        }
    }
    if let Some(groups) = &entry.groups {
        write!(out, " groups={}", word(&groups.join(",")))?;
    }
    for (name, number) in
        [("count", entry.count), ("items", entry.items.as_ref().map(|items| items.len() as u64))]
    {
        if let Some(number) = number {
            write!(out, " {name}={number}")?;
        }
    }
    for (name, body) in [("arguments", &entry.arguments), ("result", &entry.result)] {
        if let Some(body) = body {
            write!(out, " {name}={}", text::one_line(&text::clip(body.get(), 200)))?;
        }
    }
    writeln!(out, "{}", if entry.is_pending() { " (pending)" } else { "" })
}

/// Quoted unless plain, so that a value cannot pass for further fields.
fn word(value: &str) -> Cow<'_, str> {
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\=(".contains(&byte)) {
        return Cow::Borrowed(value);
    }
    Cow::Owned(format!("\"{}\"", text::one_line(&value.replace('\\', "\\\\").replace('"', "\\\""))))
}

/// A view gets a row for each of its items.
fn write_rows(csv: &mut csv::Writer<impl Write>, mut entry: Entry) -> io::Result<()> {
    if let Some(items) = entry.items.take().filter(|items| !items.is_empty()) {
        return items.iter().try_for_each(|listed| write_rows(csv, entry.about(listed)));
    }
    let time = format!("{:.6}", entry.time);
    let numbers = [entry.seq, entry.count].map(|number| number.map(|number| number.to_string()));
    let groups = entry.groups.as_ref().map(|groups| groups.join(", "));
    let cells = [Some(&*time), Some(&*entry.event)]
        .into_iter()
        .chain(entry.texts())
        .chain(numbers.iter().map(Option::as_deref))
        .chain([&entry.arguments, &entry.result].map(|body| body.as_ref().map(|body| body.get())))
        .chain([groups.as_deref()]);
    for value in cells {
        csv.write_field(&*csv_cell(value.unwrap_or_default())).map_err(io_error)?;
    }
    csv.write_record(None::<&[u8]>).map_err(io_error)
}

/// A spreadsheet would run a cell that begins like a formula; an apostrophe makes it text.
pub fn csv_cell(value: &str) -> Cow<'_, str> {
    let value = text::one_line(value);
    if value.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        return Cow::Owned(format!("'{value}"));
    }
    value
}

/// Keeps the kind, by which a closed pipe is known.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
