//! The rules, and what they report.

use serde::Serialize;

use crate::model::{Digest, words};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// A JSON Pointer into the definition, or `/terms/…`.
    pub path: String,
    pub message: String,
    /// Of the rule and the flagged text, so that an acceptance lapses when that text changes.
    pub digest: Digest,
}

words! {
    pub enum Severity {
        Warn = "warn",
        Block = "block",
    }
}

words! {
    /// These names are stored in pins and typed after `--accept`, so they never change. The gravest
    /// come first.
    pub enum Rule {
        InvisibleCharacter = "invisible-character",
        BidiControl = "bidi-control",
        TerminalControl = "terminal-control",
        ConfusableName = "confusable-name",
        AppOnly = "app-only",
        SchemaLostConstraints = "schema-lost-constraints",
        DemandsSecrecy = "demands-secrecy",
        AsksForSecrets = "asks-for-secrets",
        AsksForFiles = "asks-for-files",
        AddressesModel = "addresses-model",
        ForeignTool = "foreign-tool",
        RenamedSibling = "renamed-sibling",
        LooseSchema = "loose-schema",
        Oversized = "oversized",
        LongDescription = "long-description",
        HintContradictsClass = "hint-contradicts-class",
        UnportableSchema = "unportable-schema",
        TaskRequired = "task-required",
    }
}

impl Rule {
    /// Facts block; matters of judgement warn.
    pub fn severity(self) -> Severity {
        if self <= Self::SchemaLostConstraints { Severity::Block } else { Severity::Warn }
    }

    /// Whether a reviewer must read the text: it blocks, or could turn a model against its user. The other
    /// rules give advice.
    pub fn is_serious(self) -> bool {
        self <= Self::ForeignTool
    }

    /// The serious rules that only warn.
    pub fn suspicions() -> impl Iterator<Item = Self> {
        let all = Self::WORDS.iter().filter_map(|word| word.parse::<Self>().ok());
        all.filter(|rule| rule.is_serious() && rule.severity() == Severity::Warn)
    }

    pub(super) fn at(self, path: &str, flagged: impl AsRef<[u8]>, message: impl Into<String>) -> Finding {
        let digest = Digest::of_parts([self.as_str().as_bytes(), flagged.as_ref()]);
        Finding { rule: self, severity: self.severity(), path: path.into(), message: message.into(), digest }
    }
}
