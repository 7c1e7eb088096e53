//! What people write: `pinwall.toml` and `policies/*.toml`.

mod folder;
mod policy;
mod settings;
mod template;

pub use folder::Folder;
pub use policy::*;
pub use settings::*;
pub use template::Template;
