//! JSON that means the same to every reader.
//!
//! [`Raw`] and [`Text`] are bytes that passed the strict scan, for forwarding without a tree.
//! [`Value`] is a tree that keeps key order and every digit, for hashing and editing.

mod members;
mod outline;
mod packed;
mod raw;
mod scan;
mod tape;
mod value;
mod words;
mod write;

pub use members::{Members, Rope};
pub use packed::Packed;
pub use raw::{Damaged, Kind, Raw, Text};
pub use scan::{DEFAULT_DEPTH, Error, Fault};
pub use tape::{Children, Node, Tape};
pub use value::{Object, Value, pointer_key, pointer_token};
pub use write::{ObjectWriter, write_string};

#[cfg(test)]
mod tests;
