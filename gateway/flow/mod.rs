//! The data-flow rule: an exposed principal's data goes only to trusted destinations, unless a person agrees.
//!
//! Everything here is a pure function of an item's labels and a call's arguments. Who is exposed is a fact of
//! the view, and what becomes of a [`Hold`] is up to the pipeline.

mod destination;
mod hold;
mod hosts;
mod labels;
mod links;
mod markup;
mod path;
mod trusted;

#[cfg(test)]
mod tests;

pub use destination::Destination;
pub use hold::{Hold, Reason};
pub use labels::{Confirm, Exposed, Flow, Labels, Mode, SendsTo};
pub use path::ArgumentPath;
pub use trusted::Trusted;
