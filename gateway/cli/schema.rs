//! `pinwall schema`

use super::outcome::{Outcome, Verdict, say};
use crate::config::schemas;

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
        File::Config => schemas::CONFIG,
        File::Policy => schemas::POLICY,
    };
    say(schema.trim_end());
    Ok(Verdict::Fine)
}
