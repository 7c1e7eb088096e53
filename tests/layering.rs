//! Each folder uses only the rows above it.
