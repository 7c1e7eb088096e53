//! One function for each page.

mod audit;
mod budgets;
mod catalog;
mod chains;
mod drift;
mod export;
mod flows;
mod inbox;
mod item;
mod matrix;
mod overview;
mod people;
mod request;
mod suspension;
mod trust;
mod view_as;

pub use audit::audit;
pub use budgets::budgets;
pub use catalog::catalog;
pub use chains::chains;
pub use drift::drift;
pub use export::export;
pub use flows::flows;
pub use inbox::inbox;
pub use item::item;
pub use matrix::matrix;
pub use overview::overview;
pub use people::{named_party, party, party_page, people};
pub use request::{approval, call};
pub use suspension::{named_pattern, suspension, suspension_page};
pub use trust::trust;
pub use view_as::view_as;
