//! `pinwall audit`: what its two commands share.

mod show;
mod verify;

use std::path::PathBuf;

use super::outcome::{Failure, Outcome, block_on, note};
use crate::{
    audit::read::{Log, parse_time},
    config::{AuditSink, Folder, Settings},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall audit verify
  pinwall audit show --since 2h")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check the chains against signed checkpoints, and say how far those vouch for them
    Verify(verify::Args),
    /// Filter and export records, oldest first
    Show(Box<show::Args>),
}

#[derive(clap::Args)]
pub(super) struct Location {
    /// Which sink to read [default: the files, unless only the store is a sink]
    #[arg(long, value_name = "SINK", conflicts_with = "log")]
    pub(super) from: Option<Sink>,
    /// Read a copy instead: a folder of *.jsonl, one such file, or captured standard output
    #[arg(long, value_name = "PATH")]
    pub(super) log: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Sink {
    Files,
    Store,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.command {
        Command::Verify(args) => verify::run(args, folder),
        Command::Show(args) => show::run(*args, folder),
    }
}

impl Location {
    /// Whether a flag says where the log is.
    pub(super) fn is_named(&self) -> bool {
        self.from.is_some() || !self.log.is_empty()
    }

    /// False if the log goes only to standard output, and no copy is named.
    pub(super) fn is_readable(&self, settings: &Settings) -> bool {
        self.is_named() || settings.audit.sinks != [AuditSink::Stdout]
    }

    /// Runs `read` on a thread that may block, while this one serves its requests to the store.
    pub(super) fn read<T: Send + 'static>(
        &self,
        folder: &Folder,
        read: impl FnOnce(Log) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        block_on(async {
            let log = Log::find(folder, self.from.map(AuditSink::from), &self.log).await?;
            if let Some(cause) = &log.outbox_fault {
                note(format_args!("warning: records that no chain has taken yet are left out: {cause}"));
            }
            tokio::task::spawn_blocking(|| read(log)).await?
        })
    }
}

impl From<Sink> for AuditSink {
    fn from(sink: Sink) -> Self {
        match sink {
            Sink::Files => Self::Files,
            Sink::Store => Self::Store,
        }
    }
}

/// For a command that goes by the records, and does not show them.
pub(super) fn warn_of_unreadable_lines(count: u64) {
    if count > 0 {
        note("warning: some lines of the audit log are not records; run `pinwall audit verify`");
    }
}
