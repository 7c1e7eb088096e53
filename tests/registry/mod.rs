//! Diffs, publishing and review.
