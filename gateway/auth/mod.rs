//! Who is calling.

mod api_key;
mod claims;
mod identity;
mod jwks;
mod jwt;
mod key_set;
mod keyring;
mod membership;
mod rejection;
mod tokens;

pub use api_key::ApiKey;
pub use claims::{Claims, PersonClaims};
pub use identity::Identity;
pub use jwks::{KeyError, check_key_files, count_keys};
pub use keyring::Keyring;
pub use membership::Membership;
pub use rejection::{Flaw, Rejection};
