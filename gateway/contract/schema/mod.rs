//! Reading, editing and compiling JSON Schemas.

mod edit;
mod walk;

pub use edit::{fold_in, hide};
pub use walk::{children, declared, in_place, required, resolve, visit};
