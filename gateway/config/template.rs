//! Text with `${VAR}`, `${VAR:-default}` and `${file:PATH}` in it, filled in only when it is needed.

/// Displays as it was written, never as it resolves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(String);
