//! Pins on disk.
