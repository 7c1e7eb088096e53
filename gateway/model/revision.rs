//! Revisions of the Model Context Protocol.

use super::words;

words! {
    pub enum Revision {
        V2024_11_05 = "2024-11-05",
        V2025_03_26 = "2025-03-26",
        V2025_06_18 = "2025-06-18",
        V2025_11_25 = "2025-11-25",
        V2026_07_28 = "2026-07-28",
    }
}

impl Revision {
    /// The stateless revision. All older ones open a session with `initialize`.
    pub const MODERN: Self = Self::V2026_07_28;
    pub const NEWEST_LEGACY: Self = Self::V2025_11_25;

    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }
}
