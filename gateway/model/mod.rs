//! The words that every other folder shares: items, classes, principals, revisions and digests.

mod class;
mod decimal;
mod digest;
mod failure;
mod host;
mod item;
mod party;
mod principal;
mod random;
mod revision;
pub mod text;
mod words;

pub use class::{ChangeClass, Clearance, SideEffect};
pub use decimal::{Amount, Decimal};
pub use digest::Digest;
pub use failure::Failure;
pub use host::is_loopback;
pub use item::{ItemId, ItemKind, ItemPattern, is_upstream_name};
pub use party::{NameBearer, Party, SuspendedParty};
pub use principal::{Principal, RepeatOwner};
pub use random::random_token;
pub use revision::Revision;
pub use words::UnknownWord;
pub(crate) use words::words;
