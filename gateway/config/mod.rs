//! What people write: `pinwall.toml` and `policies/*.toml`.

mod access;
mod admin;
mod broker;
mod budget;
mod console;
mod drafts;
pub mod edit;
mod files;
mod folder;
mod groups;
mod identity;
pub mod import;
mod inspect;
mod launch;
mod load;
mod policy;
mod problems;
mod read;
mod references;
mod sandbox;
mod search;
pub mod secrets;
mod settings;
pub mod starter;
mod template;
mod vendor;

pub use admin::*;
pub use broker::*;
pub use budget::{Budget, Excess, Spender};
pub use console::*;
pub use drafts::Drafts;
pub use files::{
    FileError, Staged, create_once, decode, decode_lossy, read_bytes, read_json, read_text, unix_lines,
    write_atomically,
};
pub use folder::Folder;
pub use groups::*;
pub use identity::*;
pub use inspect::{ScannerSettings, Stage};
pub use launch::{Launch, Launcher, Unpinnable};
pub use load::{Config, is_config_file, read_files};
pub use policy::*;
pub use problems::Problems;
pub use read::{parse_duration, policy_schema, settings_schema};
pub use references::{Reference, Referent};
pub use sandbox::{BaselineSettings, Confinement, ResourceLimits, SandboxSettings};
pub use search::{ModelSource, SearchSettings};
pub use settings::*;
pub use template::{Resolved, Template, TemplateError};
pub use vendor::*;

#[cfg(test)]
mod tests;
