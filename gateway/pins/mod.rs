//! What is on disk about definitions: the reviewed pins, and the last fetch that they are compared with.

mod error;
mod fetched;
mod file;
mod item;
mod layout;
mod load;
mod parallel;
mod pin;
mod writer;

pub use error::{Error, Fault};
pub use fetched::Fetched;
pub use item::PinnedItem;
pub use layout::pin_path;
pub use load::{Pins, Verified, is_pin_file};
pub use parallel::in_parallel;
pub use pin::{Acceptance, Pin, Retirement, SignOff};
pub use writer::Writer;

#[cfg(test)]
mod tests;
