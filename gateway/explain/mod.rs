//! What a caller sees, and why, from the files alone.

mod item;
mod view;

pub use item::Explanation;
pub use view::{Entry, Inventory};
