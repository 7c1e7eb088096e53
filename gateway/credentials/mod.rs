//! OAuth towards upstreams: getting tokens, keeping them encrypted, and renewing each one once.
//!
//! A [`Vendor`] is one connection's `oauth` table, and an account is one holder's tokens there. Accounts
//! renew ahead of expiry, once for all waiters, and take turns with other replicas through the
//! [`Vault`]. A login starts at `pinwall login`, or at a link that only its addressee can follow.

mod account;
mod accounts;
mod answer;
mod assertion;
mod authorization;
mod client;
mod link;
mod provider_tokens;
mod registration;
mod renewal;
mod resource;
mod server;
mod sign_in;
mod tokens;
mod vault;
mod vendor;

pub use authorization::Authorization;
pub use link::{LinkError, Step, Visit};
pub use provider_tokens::{ProviderError, ProviderTokens, UserInfo};
pub use registration::client_document;
pub use sign_in::{Departure, Provider};
pub use vault::Vault;
pub use vendor::Vendor;
