//! `pinwall fetch`

use super::{
    outcome::{Failure, Format, Outcome, Verdict, block_on, note, say, say_json},
    progress::Progress,
};
use crate::{
    config::Folder,
    fetch::{self, Report, Request, Skipped},
    model::{ItemKind, text},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pinwall fetch\n  pinwall fetch pay --tenant retail\n  pinwall fetch files --upgrade"
)]
pub struct Args {
    /// Which upstreams [default: all]
    #[arg(value_name = "UPSTREAM")]
    upstreams: Vec<String>,
    /// Whose connection to use, where tenants have their own [default: the first]
    #[arg(long)]
    tenant: Option<String>,
    /// Fetch from the newest packages that `args` allows, in place of the pinned code
    #[arg(long)]
    upgrade: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    crate::app::start_logging("warn");
    let request = Request {
        upstreams: &args.upstreams,
        tenant: args.tenant.as_ref(),
        upgrade: args.upgrade,
        announce: |step| note(step),
    };
    let progress = Progress::start("fetching");
    let reports = block_on(fetch::run(folder, &request, |finished, awaited| {
        finished.into_iter().for_each(|report| print(report, args.format));
        progress.describe(&format!("fetching {}", awaited.join(", ")));
    }))?;
    drop(progress);
    if args.format == Format::Json {
        say_json(&reports)?;
    }
    let failed: Vec<&str> =
        reports.iter().filter(|report| report.error.is_some()).map(|report| &*report.upstream).collect();
    if !failed.is_empty() {
        let names = failed.join(" ");
        return Err(Failure::new(format_args!(
            "not fetched: {names}. Any earlier fetch is kept; try again with `pinwall fetch {names}`"
        )));
    }
    if args.format == Format::Text {
        say("Next: `pinwall diff` shows what differs from the pins, and `pinwall review` walks through it.");
    }
    Ok(Verdict::fine_if(reports.iter().all(|report| report.skipped.is_empty())))
}

fn print(report: &Report, format: Format) {
    let Report { upstream, tenant, revision, items, skipped, varying, notes, error } = report;
    let name =
        tenant.as_ref().map_or_else(|| upstream.clone(), |tenant| format!("{upstream} (tenant {tenant})"));
    if let Some(error) = error {
        return note(format_args!("{name}: {}", text::one_line(error)));
    }
    if format == Format::Json {
        return;
    }
    let counted = |(kind, count): (&ItemKind, &usize)| match (kind, count) {
        (ItemKind::Instructions | ItemKind::Code, _) => kind.to_string(),
        (_, 1) => format!("1 {kind}"),
        _ => format!("{count} {kind}s"),
    };
    let contents = if items.is_empty() {
        "nothing".to_owned()
    } else {
        items.iter().map(counted).collect::<Vec<_>>().join(", ")
    };
    let revision = revision.map(|revision| format!(" (revision {revision})")).unwrap_or_default();
    say(format_args!("{name}: {contents}{revision}"));
    for (item, parts) in varying {
        let flags: String =
            parts.iter().map(|part| format!(" --ignore {}", text::shell_word(part))).collect();
        say(format_args!("  {} differs between two starts; publish it with{flags}", item.shell_word()));
    }
    notes.iter().for_each(|it| say(format_args!("  {}", text::one_line(it))));
    for Skipped { item, reason } in skipped {
        let item =
            item.as_ref().map(|item| format!(" {}", text::clip(&item.shell_word(), 200))).unwrap_or_default();
        say(format_args!("  skipped{item}: {}", text::one_line(reason)));
    }
}
