//! What `doctor` found.

use std::fmt::Display;

use serde::Serialize;

use crate::model::words;

#[derive(Default, Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub area: Area,
    pub subject: String,
    pub status: Status,
    pub message: String,
    /// `None` where there is nothing to do, or the message says what.
    pub help: Option<String>,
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
    pub enum Status {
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
