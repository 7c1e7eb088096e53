//! JSON Schemas for editors. They know keys and types; rules that span keys or files are the readers' alone.

pub const CONFIG: &str = include_str!("config.json");
pub const POLICY: &str = include_str!("policy.json");
