//! The three scales, each ordered from least to most.

use super::words;

words! {
    /// What a call does to the world. A reviewer states it; it is never inferred.
    pub enum SideEffect {
        Read = "read",
        WriteIdempotent = "write_idempotent",
        WriteNonIdempotent = "write_non_idempotent",
        Irreversible = "irreversible",
    }
}

impl SideEffect {
    /// Whether a second execution could do harm, so that calls go through the ledger.
    pub fn is_ledgered(self) -> bool {
        self >= Self::WriteNonIdempotent
    }
}

words! {
    /// An item's classification, and the highest one that a caller may see.
    pub enum Clearance {
        Public = "public",
        Internal = "internal",
        Confidential = "confidential",
        Restricted = "restricted",
    }
}

words! {
    /// How far one definition is from another.
    pub enum ChangeClass {
        None = "none",
        Patch = "patch",
        Minor = "minor",
        Major = "major",
    }
}
