//! Diffs, publish rules and impact.
