//! The chained audit log.
