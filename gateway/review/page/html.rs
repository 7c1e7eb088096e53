//! A page as one HTML file that loads nothing and runs nothing.

use askama::Template;

use super::{Mark, Page};

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Html<'a> {
    page: &'a Page,
}

impl Page {
    pub fn html(&self) -> askama::Result<String> {
        Html { page: self }.render()
    }
}
