//! The `classify` command.
