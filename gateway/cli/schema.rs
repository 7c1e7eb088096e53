//! `pinwall schema`

use super::outcome::{Outcome, Verdict, say_json};
use crate::config::{policy_schema, settings_schema};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall schema config > pinwall.schema.json
  pinwall schema policy > policy.schema.json")]
pub struct Args {
    /// `config` for pinwall.toml, `policy` for policies/*.toml
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Config,
    Policy,
}

pub fn run(args: Args) -> Outcome {
    let schema = match args.file {
        File::Config => settings_schema(),
        File::Policy => policy_schema(),
    };
    say_json(&schema)?;
    Ok(Verdict::Fine)
}
