//! Who is calling.

mod api_key;
mod brokered;
mod claims;
mod identity;
mod jwks;
mod jwt;
mod key_set;
mod keyring;
mod membership;
mod rejection;
mod suspended;
mod tokens;

pub use api_key::ApiKey;
pub use brokered::{BROKER_TOKEN_PREFIX, BrokerToken, BrokerTokens, Delegation};
pub use claims::{Claims, PersonClaims, gives_claim};
pub use identity::Identity;
pub use jwks::{KeyError, check_key_files, count_keys};
pub use jwt::verify_client_assertion;
pub use keyring::Keyring;
pub use membership::Membership;
pub use rejection::{Flaw, Rejection};
