//! `pinwall audit`: what its two commands share.

mod show;
mod verify;

use std::path::PathBuf;

use super::outcome::{Failure, Outcome, block_on, note};
use crate::{
    audit::read::{Source, parse_time},
    config::{AuditSink, Config, Folder, Settings},
    store::Store,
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
    from: Option<Sink>,
    /// Read a copy instead: a folder of *.jsonl, one such file, or captured standard output
    #[arg(long, value_name = "PATH")]
    log: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Sink {
    Files,
    Store,
}

pub(super) struct Log {
    pub chains: Vec<Source>,
    /// The store's outbox, and how many records it holds.
    pub pending: Option<(Source, usize)>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.command {
        Command::Verify(args) => verify::run(args, folder),
        Command::Show(args) => show::run(*args, folder),
    }
}

impl Location {
    /// False if the log goes only to standard output, and no copy is named.
    pub(super) fn is_readable(&self, settings: &Settings) -> bool {
        self.from.is_some() || !self.log.is_empty() || settings.audit.sinks != [AuditSink::Stdout]
    }

    /// Runs `read` on a thread that may block, while this one serves its requests to the store.
    pub(super) fn read<T: Send + 'static>(
        &self,
        folder: &Folder,
        read: impl FnOnce(Log) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        block_on(async {
            let log = self.find(folder).await?;
            tokio::task::spawn_blocking(|| read(log)).await?
        })
    }

    async fn find(&self, folder: &Folder) -> Result<Log, Failure> {
        if !self.log.is_empty() {
            let copies = self.log.iter().map(|path| Source::at(path)).collect::<Result<Vec<_>, _>>()?;
            return Ok(Log { chains: copies.into_iter().flatten().collect(), pending: None });
        }
        let settings = Config::load(folder)?.settings;
        let sink = match (self.from, &settings.audit.sinks) {
            (Some(sink), _) => sink,
            (None, sinks) if sinks.contains(&AuditSink::Files) => Sink::Files,
            (None, sinks) if sinks.contains(&AuditSink::Store) => Sink::Store,
            _ => {
                return Err(Failure::new(
                    "the log goes only to standard output; pass a capture of it with --log FILE",
                ));
            }
        };
        // The outbox is read first, so that a record on its way into a chain is seen in one or the other.
        let store = Store::existing(folder, &settings);
        let pending = match &store {
            Ok(Some(store)) => Source::pending(store).await.map(Some).map_err(|error| error.to_string()),
            Ok(None) => Ok(None),
            Err(error) => Err(error.to_string()),
        };
        let chains = match sink {
            Sink::Files => Source::in_state(folder)?,
            Sink::Store => match store? {
                Some(store) => Source::in_store(&store).await?,
                None => Vec::new(),
            },
        };
        let unseen = |cause: &String| {
            note(format_args!("warning: records that no chain has taken yet are left out: {cause}"))
        };
        Ok(Log { chains, pending: pending.inspect_err(unseen).unwrap_or_default() })
    }
}
