//! `pinwall completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::{
    Cli,
    outcome::{Outcome, Verdict, say},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall completions bash > ~/.local/share/bash-completion/completions/pinwall
  pinwall completions zsh > ~/.zfunc/_pinwall
  pinwall completions fish > ~/.config/fish/completions/pinwall.fish")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> Outcome {
    // The generator offers hidden commands too, and panics on a closed pipe.
    let all = Cli::command();
    let mut offered = clap::Command::new("pinwall")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered, "pinwall", &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
    Ok(Verdict::Fine)
}
