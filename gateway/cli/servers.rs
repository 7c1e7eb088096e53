use std::path::PathBuf;

use super::outcome::{Outcome, Verdict, block_on};
use crate::{config::Folder, servers::notes};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Server {
    /// A notebook, with a tool of each side-effect class
    Notes {
        /// Where the notes are kept [default: notes.sqlite in the state folder]
        #[arg(long, value_name = "PATH")]
        file: Option<PathBuf>,
    },
}

pub fn run(Args { server: Server::Notes { file } }: Args, folder: &Folder) -> Outcome {
    let file = file.map_or_else(|| folder.state.join("notes.sqlite"), |file| folder.root.join(file));
    block_on(async { Ok(notes::serve(&file).await?) })?;
    Ok(Verdict::Fine)
}
