//! What `doctor` found, and how it is shown.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::{
    cli::outcome::say,
    model::{text, words},
    review::page::count,
};

#[derive(Default, Serialize)]
pub struct Report {
    pub errors: usize,
    warnings: usize,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    area: Area,
    subject: String,
    status: Status,
    message: String,
    /// `None` where there is nothing to do, or the message says what.
    help: Option<String>,
}

words! {
    pub enum Area {
        Config = "config",
        Secrets = "secrets",
        Permissions = "permissions",
        Store = "store",
        Identity = "identity",
        Scanners = "scanners",
        Sandbox = "sandbox",
        Upstreams = "upstreams",
    }
}

words! {
    enum Status {
        Fine = "ok",
        Skipped = "skipped",
        Warning = "warning",
        Failed = "error",
    }
}

/// A check that awaits its verdict.
#[must_use]
pub struct Pending<'a> {
    report: &'a mut Report,
    area: Area,
    subject: String,
}

impl Report {
    pub fn on(&mut self, area: Area, subject: impl Display) -> Pending<'_> {
        Pending { report: self, area, subject: subject.to_string() }
    }

    pub fn sort(&mut self) {
        self.checks.sort_by_key(|check| check.area);
    }

    pub fn print(&self) {
        let bold = Style::new().bold();
        for checks in self.checks.chunk_by(|a, b| a.area == b.area) {
            say(format_args!("{bold}{}{bold:#}", checks[0].area));
            checks.iter().for_each(Check::print);
        }
        say(format_args!("\n{}, {}.", count(self.errors, "error"), count(self.warnings, "warning")));
    }
}

impl Check {
    fn print(&self) {
        const NEXT_LINE: &str = "\n           ";
        let style = match self.status {
            Status::Fine => AnsiColor::Green.on_default(),
            Status::Skipped => Style::new().dimmed(),
            Status::Warning => AnsiColor::Yellow.on_default().bold(),
            Status::Failed => AnsiColor::Red.on_default().bold(),
        };
        let (status, subject) = (self.status, text::one_line(&self.subject));
        let gap = if self.message.contains('\n') { NEXT_LINE } else { " " };
        let help = self.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        let words = text::visible(&format!("{}{help}", self.message)).replace('\n', NEXT_LINE);
        say(format_args!("  {style}{status:7}{style:#}  {subject}:{gap}{words}"));
    }
}

impl Pending<'_> {
    pub fn ok(self, message: impl Display) {
        self.add(Status::Fine, message, None);
    }

    pub fn skipped(self, why: &str) {
        self.add(Status::Skipped, why, None);
    }

    pub fn warning(self, message: impl Display, help: impl Display) {
        self.report.warnings += 1;
        self.add(Status::Warning, message, Some(help.to_string()));
    }

    pub fn error(self, message: impl Display, help: impl Display) {
        self.report.errors += 1;
        self.add(Status::Failed, message, Some(help.to_string()));
    }

    /// For the gateway's own errors, which name their fix.
    pub fn failed(self, error: impl Display) {
        self.report.errors += 1;
        self.add(Status::Failed, error, None);
    }

    pub fn judge(self, outcome: Result<impl Display, impl Display>) {
        match outcome {
            Ok(message) => self.ok(message),
            Err(error) => self.failed(error),
        }
    }

    fn add(self, status: Status, message: impl Display, help: Option<String>) {
        let Self { report, area, subject } = self;
        report.checks.push(Check { area, subject, status, message: message.to_string(), help });
    }
}
