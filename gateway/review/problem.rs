//! A broken rule, or something worth a second look.

use std::fmt::Display;

use serde::Serialize;

use crate::{contract::Rule, model::words};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub level: Level,
    /// A stable name, for scripts.
    pub rule: &'static str,
    /// An item, a caller or a file.
    pub subject: String,
    pub message: String,
    /// What to do next.
    pub help: String,
}

words! {
    pub enum Level {
        Warning = "warning",
        Error = "error",
    }
}

impl Problem {
    pub fn error(
        rule: &'static str,
        subject: impl Display,
        message: impl Display,
        help: impl Display,
    ) -> Self {
        let (subject, message, help) = (subject.to_string(), message.to_string(), help.to_string());
        Self { level: Level::Error, rule, subject, message, help }
    }

    pub fn warning(
        rule: &'static str,
        subject: impl Display,
        message: impl Display,
        help: impl Display,
    ) -> Self {
        Self { level: Level::Warning, ..Self::error(rule, subject, message, help) }
    }

    pub fn into_warning(self) -> Self {
        Self { level: Level::Warning, ..self }
    }

    /// The lint rule, if this reports a serious finding.
    pub fn finding(&self) -> Option<Rule> {
        self.rule.parse().ok().filter(|rule: &Rule| rule.is_serious())
    }

    /// Sorts errors first, and at each level the serious findings.
    pub fn urgency(&self) -> impl Ord + use<> {
        (!self.is_error(), self.finding().is_none(), self.finding())
    }

    pub fn is_error(&self) -> bool {
        self.level == Level::Error
    }
}
