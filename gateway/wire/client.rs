//! What a client says that it can do and wants to hear.

use super::names::TASKS_EXTENSION;
use crate::{
    json::{ObjectWriter, Raw},
    model::words,
};

/// The client capabilities that the gateway can bridge.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Capabilities(pub u8);

impl Capabilities {
    pub const NONE: Self = Self(0);
    pub const SAMPLING: Self = Self(1);
    pub const FORM_ELICITATION: Self = Self(2);
    pub const URL_ELICITATION: Self = Self(4);
    pub const ELICITATION: Self = Self(2 | 4);
    pub const ROOTS: Self = Self(8);
    /// Everything that a caller can be asked in the middle of a call.
    pub const INPUT: Self = Self(1 | 2 | 4 | 8);
    pub const TASKS: Self = Self(16);

    pub fn read(declared: Raw<'_>) -> Self {
        let one = |(key, value): (std::borrow::Cow<'_, str>, Raw<'_>)| match &*key {
            _ if !value.is_object() => Self::NONE,
            "sampling" => Self::SAMPLING,
            "roots" => Self::ROOTS,
            "elicitation" => match (value.get("form"), value.get("url")) {
                (Some(_), Some(_)) => Self::ELICITATION,
                (None, Some(_)) => Self::URL_ELICITATION,
                // An empty object has always meant forms.
                (_, None) => Self::FORM_ELICITATION,
            },
            "extensions" if value.get(TASKS_EXTENSION).is_some() => Self::TASKS,
            _ => Self::NONE,
        };
        declared.members().map(one).fold(Self::NONE, Self::or)
    }

    pub fn write(self, out: &mut ObjectWriter) {
        let flag = |out: &mut ObjectWriter, key, capability| {
            if self.has(capability) {
                out.raw(key, Raw::EMPTY_OBJECT);
            }
        };
        flag(out, "sampling", Self::SAMPLING);
        flag(out, "roots", Self::ROOTS);
        if self.has(Self::ELICITATION) {
            out.object("elicitation", |modes| {
                flag(modes, "form", Self::FORM_ELICITATION);
                flag(modes, "url", Self::URL_ELICITATION);
            });
        }
        if self.has(Self::TASKS) {
            out.object("extensions", |extensions| flag(extensions, TASKS_EXTENSION, Self::TASKS));
        }
    }

    /// Whether any of `wanted` is among these.
    pub fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 != 0
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

words! {
    pub enum LogLevel {
        Debug = "debug",
        Info = "info",
        Notice = "notice",
        Warning = "warning",
        Error = "error",
        Critical = "critical",
        Alert = "alert",
        Emergency = "emergency",
    }
}

/// Which log messages a caller gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Logs {
    #[default]
    None,
    /// Whatever the upstream sends unasked, as in a session where no level was set.
    Volunteered,
    From(LogLevel),
}

impl Logs {
    pub fn admit(self, level: LogLevel) -> bool {
        match self {
            Self::None => false,
            Self::Volunteered => true,
            Self::From(lowest) => level >= lowest,
        }
    }
}
