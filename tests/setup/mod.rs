//! Starting and configuring an installation.

mod example;
mod import;
mod keys;
mod mistakes;
mod notes;
mod readme;
