//! Who is calling.

mod identity;
mod keyring;

pub use identity::Identity;
pub use keyring::Keyring;
