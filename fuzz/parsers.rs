//! The gateway offers no library, so the targets compile its parsers from their source.

#![allow(dead_code, clippy::new_without_default, reason = "these modules are written for a binary")]

#[path = "../gateway/flow/mod.rs"]
pub mod flow;
#[path = "../gateway/json/mod.rs"]
pub mod json;
#[path = "../gateway/model/mod.rs"]
pub mod model;
#[path = "../gateway/contract/uri_template.rs"]
pub mod uri_template;
#[path = "../gateway/wire/mod.rs"]
pub mod wire;
