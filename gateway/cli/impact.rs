use super::outcome::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::config::Folder) -> Outcome {
    Err(Failure::new("`impact` is not built yet"))
}
