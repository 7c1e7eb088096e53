//! The parts that every page is made of. A page loads nothing and runs nothing.

use std::{fmt::Display, fs::File, io, path::Path};

use askama::Template;
use jiff::Timestamp;

use crate::{
    audit::read::{Excerpt, csv_cell},
    evidence::{Error, write_file},
    review::page::{Line, Mark, Tone},
};

const SECTIONS: [(&str, &str); 6] = [
    ("Summary", "index"),
    ("Access", "access"),
    ("Pin changes", "pin-changes"),
    ("Approvals", "approvals"),
    ("Suspensions", "suspensions"),
    ("Other decisions", "decisions"),
];

pub enum Block {
    Verdict(Tone, String),
    Heading { anchor: String, text: String },
    Text(String),
    List(Tone, Vec<String>),
    Facts(Vec<(&'static str, Cell)>),
    Table(&'static [&'static str], Vec<Vec<Cell>>),
    Card(Card),
    Links(Vec<(String, String)>),
}

pub struct Card {
    pub badge: &'static str,
    pub tone: Tone,
    pub title: String,
    pub facts: String,
    pub lines: Vec<Line>,
}

#[derive(Template)]
#[template(path = "evidence_cell.htm", whitespace = "suppress")]
pub struct Cell {
    text: String,
    details: Vec<String>,
    tone: Tone,
    is_code: bool,
    href: Option<String>,
}

#[derive(Template)]
#[template(path = "evidence_page.htm", whitespace = "minimize")]
struct Page<'a> {
    title: &'a str,
    /// Each one's label and page, and whether this page is part of it.
    sections: Vec<(&'static str, &'static str, bool)>,
    period: String,
    blocks: &'a [Block],
}

/// Where the pages go.
pub struct Site<'a> {
    pub folder: &'a Path,
    pub period: &'a Excerpt,
}

pub struct Csv(csv::Writer<File>);

impl Site<'_> {
    pub fn page(&self, name: &str, title: &str, blocks: &[Block]) -> Result<(), Error> {
        let period = format!("{} to {} UTC", moment(self.period.since), moment(self.period.until));
        let sections = SECTIONS.map(|(label, section)| (label, section, name.starts_with(section))).into();
        let (path, page) =
            (self.folder.join(format!("{name}.html")), Page { title, sections, period, blocks });
        write_file(
            &path,
            page.render().map_err(io::Error::other).map_err(Error::on("write", &path))?.as_bytes(),
        )
    }

    /// One of several pages, numbered from 1, with links to its neighbours.
    pub fn sheet(
        &self,
        name: &str,
        title: &str,
        (number, total): (usize, usize),
        mut blocks: Vec<Block>,
    ) -> Result<(), Error> {
        if total <= 1 {
            return self.page(name, title, &blocks);
        }
        let links = || {
            let targets = [("First", 1), ("Previous", number - 1), ("Next", number + 1), ("Last", total)];
            let others = targets.into_iter().filter(|(_, to)| *to != number && (1..=total).contains(to));
            Block::Links(
                others.map(|(label, to)| (label.into(), format!("{}.html", sheet_name(name, to)))).collect(),
            )
        };
        blocks.insert(0, links());
        blocks.push(links());
        self.page(&sheet_name(name, number), &format!("{title}, page {number} of {total}"), &blocks)
    }

    pub fn csv(&self, name: &str, columns: &[&str]) -> Result<Csv, Error> {
        let path = self.folder.join(name);
        let file = File::create(&path).map_err(Error::on("write", &path))?;
        let mut csv = Csv(csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(file));
        csv.row(columns).map(|()| csv)
    }
}

impl Csv {
    pub fn row(&mut self, cells: &[&str]) -> Result<(), Error> {
        let cells = cells.iter().map(|cell| csv_cell(cell).into_owned());
        self.0.write_record(cells).map_err(|error| Self::failed(error.into()))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.0.flush().map_err(Self::failed)
    }

    fn failed(cause: io::Error) -> Error {
        Error::on("write", Path::new("a CSV file"))(cause)
    }
}

impl Block {
    pub fn heading(text: impl Display) -> Self {
        Self::Heading { anchor: String::new(), text: text.to_string() }
    }

    pub fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }

    /// A table, or these words if it has no rows.
    pub fn table_or(columns: &'static [&'static str], rows: Vec<Vec<Cell>>, otherwise: &str) -> Self {
        if rows.is_empty() { Self::text(otherwise) } else { Self::Table(columns, rows) }
    }
}

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self { text: text.to_string(), details: Vec::new(), tone: Tone::Plain, is_code: false, href: None }
    }

    pub fn code(text: impl Display) -> Self {
        Self { is_code: true, ..Self::text(text) }
    }

    pub fn maybe(text: Option<impl Display>) -> Self {
        text.map_or_else(|| Self::text(""), Self::text)
    }

    pub fn time(time: Timestamp) -> Self {
        Self::text(moment(time))
    }

    pub fn detail(mut self, detail: Option<impl Display>) -> Self {
        self.details.extend(detail.map(|detail| detail.to_string()));
        self
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    /// To a file of the folder, whose name nobody else has chosen.
    pub fn link(self, href: impl Display) -> Self {
        Self { href: Some(href.to_string()), ..self }
    }
}

pub fn sheet_name(name: &str, number: usize) -> String {
    if number == 1 { name.to_owned() } else { format!("{name}-{number}") }
}

pub fn moment(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}
