//! The few parts that pages are built from. They escape what they hold, so only they are ever marked `safe`.

use std::fmt::Display;

use askama::Template;
use jiff::Timestamp;

use super::{
    ErrorPage, Visit,
    request::{Fields, link},
    verbatim::Verbatim,
};
use crate::{
    model::{ItemPattern, SideEffect},
    review::page::Tone,
};

/// One value in a table or a list of facts.
#[derive(Template, Default)]
#[template(path = "cell.htm")]
pub struct Cell {
    text: String,
    style: String,
    href: Option<String>,
    /// Shown on hover.
    hint: Option<String>,
    /// Shown below it.
    detail: Option<String>,
    /// Shown in place of `text`.
    verbatim: Option<Verbatim>,
}

/// On a phone, each row becomes a card.
#[derive(Template)]
#[template(path = "table.htm")]
pub struct Table {
    columns: Vec<&'static str>,
    rows: Vec<Vec<(&'static str, Cell)>>,
    /// Said in place of no rows.
    none: &'static str,
}

#[derive(Template)]
#[template(path = "facts.htm")]
pub struct Facts(Vec<(&'static str, Cell)>);

/// A form that asks for the page again with other fields.
#[derive(Template)]
#[template(path = "filters.htm")]
pub struct Filters {
    button: &'static str,
    inputs: Vec<Input>,
    query: Fields,
}

struct Input {
    name: &'static str,
    label: &'static str,
    /// A text's example, or what choosing nothing means.
    hint: &'static str,
    value: String,
    /// With whether each is chosen.
    options: Option<Vec<(String, bool)>>,
}

#[derive(Template)]
#[template(path = "pager.htm")]
pub struct Pager {
    summary: String,
    earlier: Option<String>,
    later: Option<String>,
}

pub struct Tab {
    pub label: &'static str,
    pub href: &'static str,
    pub is_current: bool,
}

/// The heading of a section that has several pages.
#[derive(Template)]
#[template(path = "tabs.htm")]
pub struct Tabs {
    pub title: &'static str,
    pub tabs: Vec<Tab>,
}

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn code(text: impl Display) -> Self {
        Self::styled(text, "code")
    }

    /// A caller's own text, which keeps its lines and its order.
    pub fn verbatim(text: &str) -> Self {
        Self { verbatim: Some(Verbatim::new(text)), ..Self::styled(text, "code verbatim") }
    }

    pub fn faint(text: impl Display) -> Self {
        Self::styled(text, "faint")
    }

    pub fn number(number: impl TryInto<u64>) -> Self {
        Self::styled(grouped(number), "number")
    }

    pub fn tag(text: impl Display, tone: Tone) -> Self {
        Self::styled(text, &format!("tag {tone}"))
    }

    pub fn maybe(text: Option<impl Display>) -> Self {
        text.map(Self::text).unwrap_or_default()
    }

    pub fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>, none: &str) -> Self {
        let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        if names.is_empty() { Self::faint(none) } else { Self::code(names.join(", ")) }
    }

    pub fn item(id: impl Display) -> Self {
        Self::code(&id).link(item_page(&id))
    }

    /// By name where there is one, with the subject below it.
    pub fn person(subject: Option<&str>, name: Option<&str>) -> Self {
        Self::maybe(name.or(subject)).detail(name.and(subject).map(str::to_owned))
    }

    pub fn class(class: SideEffect) -> Self {
        let tone = match class {
            SideEffect::Read => Tone::Plain,
            SideEffect::WriteIdempotent | SideEffect::WriteNonIdempotent => Tone::Caution,
            SideEffect::Irreversible => Tone::Danger,
        };
        Self::tag(class, tone)
    }

    /// How far it is from now.
    pub fn time(time: Timestamp) -> Self {
        let seconds = Timestamp::now().duration_since(time).as_secs();
        let distance = match seconds.abs() {
            near @ ..60 => format!("{near} s"),
            near @ ..7200 => format!("{} min", near / 60),
            near @ ..172_800 => format!("{} h", near / 3600),
            far => format!("{} days", far / 86_400),
        };
        let text = match seconds {
            ..0 => format!("in {distance}"),
            0 => "just now".to_owned(),
            _ => format!("{distance} ago"),
        };
        Self { hint: Some(utc(time)), ..Self::styled(text, "number") }
    }

    pub fn styled(text: impl Display, style: &str) -> Self {
        Self { style: style.to_owned(), ..Self::text(text) }
    }

    pub fn link(self, href: impl Into<Option<String>>) -> Self {
        Self { href: href.into(), ..self }
    }

    pub fn detail(self, detail: impl Into<Option<String>>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.detail.is_none()
    }
}

impl Table {
    pub fn new<const N: usize>(
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
        none: &'static str,
    ) -> Self {
        let rows = rows.into_iter().map(|row| columns.into_iter().zip(row).collect()).collect();
        Self { columns: columns.into(), rows, none }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl Facts {
    /// Leaves out the empty ones.
    pub fn new(facts: impl IntoIterator<Item = (&'static str, Cell)>) -> Self {
        Self(facts.into_iter().filter(|(_, cell)| !cell.is_empty()).collect())
    }
}

impl Filters {
    pub fn new(visit: &Visit, button: &'static str) -> Self {
        Self { button, inputs: Vec::new(), query: visit.query().clone() }
    }

    pub fn text(mut self, name: &'static str, label: &'static str, hint: &'static str) -> Self {
        let value = self.query.get(name).unwrap_or_default().to_owned();
        self.inputs.push(Input { name, label, hint, value, options: None });
        self
    }

    pub fn choice<T: AsRef<str>>(
        mut self,
        (name, label, hint): (&'static str, &'static str, &'static str),
        options: impl IntoIterator<Item = T>,
    ) -> Self {
        let chosen = self.query.get(name);
        let options = options.into_iter().map(|it| (it.as_ref().to_owned(), Some(it.as_ref()) == chosen));
        let input = Input { name, label, hint, value: String::new(), options: Some(options.collect()) };
        self.inputs.push(input);
        self
    }
}

impl Pager {
    /// The page of `all` that the query's `field` names, or else the nearest.
    pub fn over<'a, T>(
        visit: &Visit,
        (field, noun): (&str, &str),
        all: &'a [T],
        size: usize,
    ) -> Result<(&'a [T], Self), ErrorPage> {
        let last = all.len().div_ceil(size).max(1);
        let number = visit.query().parse::<usize>(field)?.unwrap_or(1).clamp(1, last);
        let (start, end) = ((number - 1) * size, all.len().min(number * size));
        let page = |number: usize| visit.query().link(visit.arrival.uri.path(), field, &number.to_string());
        let pager = Self {
            summary: format!("{noun} {} to {} of {}", grouped(start + 1), grouped(end), grouped(all.len())),
            earlier: (number > 1).then(|| page(number - 1)),
            later: (number < last).then(|| page(number + 1)),
        };
        Ok((&all[start..end], pager))
    }
}

impl Tab {
    pub fn row(pages: &[(&'static str, &'static str)], current: &str) -> Vec<Self> {
        pages.iter().map(|&(label, href)| Self { label, href, is_current: href == current }).collect()
    }
}

/// The page of an item, or of `UPSTREAM/*`.
pub fn item_page(pattern: &impl Display) -> String {
    let name = pattern.to_string();
    match name.parse() {
        Ok(ItemPattern::Upstream(upstream)) => link("/catalog", &[("upstream", &upstream)]),
        _ => link("/catalog/item", &[("id", &name)]),
    }
}

pub fn utc(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// `12,345`
pub fn grouped<N: TryInto<u64>>(number: N) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped::<u64>(large / 1000), large % 1000),
    }
}
