//! `pinwall simulate`

use jiff::Timestamp;

use super::{
    audit::Location,
    diff::Format,
    outcome::{Outcome, Verdict, say_json},
    progress::Progress,
};
use crate::{
    app::Loaded,
    audit::read::parse_time,
    config::Folder,
    model::{Failure, ItemPattern, text},
    pins::Pins,
    review::{Base, Selection},
    simulate::Simulation,
};

#[derive(clap::Args)]
#[command(after_help = "Nothing is sent. Exits 1 if a call would be refused or held.

Examples:
  pinwall simulate --since 7d
  pinwall simulate --since 30d --base origin/main --log audit-copy/")]
pub struct Args {
    /// Only these: UPSTREAM/TOOL, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM")]
    items: Vec<ItemPattern>,
    /// Leave out what would happen under this commit's policies and pins as well
    #[arg(long, value_name = "GITREF")]
    base: Option<String>,
    #[command(flatten)]
    calls: Calls,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Which calls are replayed.
#[derive(clap::Args)]
pub(super) struct Calls {
    /// Replay the calls from this time on: 2026-03-01, or 30d for thirty days ago
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "7d")]
    since: Timestamp,
    #[command(flatten)]
    pub location: Location,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let pins = Pins::load(folder)?;
    if let Some(unknown) = args.items.iter().find(|wanted| !pins.items().any(|it| wanted.matches(&it.id))) {
        let unknown = text::one_line(&unknown.to_string()).into_owned();
        return Err(Failure::new(format_args!(
            "nothing is pinned as `{unknown}`; leave it out to replay every call"
        )));
    }
    let base = args.base.map(|revision| Base::read(folder, &revision)).transpose()?;
    let simulation = args.calls.replay(folder, base.as_ref(), &args.items.into_iter().collect())?;
    match args.format {
        Format::Json => say_json(&simulation)?,
        format => format.print(&simulation.page())?,
    }
    Ok(Verdict::fine_if(simulation.refused + simulation.held == 0))
}

impl Calls {
    pub fn replay(
        &self,
        folder: &Folder,
        base: Option<&Base>,
        items: &Selection,
    ) -> Result<Simulation, Failure> {
        let (loaded, since, items) = (Loaded::read(folder)?, self.since, items.clone());
        // Where names clashed nothing was served, so there is nothing to leave out.
        let base = base.and_then(|base| loaded.catalog_under(&base.config, &base.pins).ok());
        let _progress = Progress::start("replaying the audit log");
        self.location.read(folder, move |log| {
            Ok(Simulation::run(&log.into_sources(), since, &items, &loaded.catalog, base.as_ref())?)
        })
    }
}
