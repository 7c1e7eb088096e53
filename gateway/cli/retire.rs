//! `pinwall retire`: stops serving an item or a version, and keeps its record.

use semver::Version;
use serde::Serialize;

use super::{
    outcome::{Failure, Format, Outcome, Verdict, note, say, say_json},
    problems::{self, Stream},
};
use crate::{
    config::Folder,
    model::{ItemId, ItemPattern, text},
    pins::{PinnedItem, Pins, Retirement, Writer},
    review::{CLASS_LOWERED, Problem, TERMS_LIFTED, Workspace, git, today},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall retire pay/refund
  pinwall retire pay/refund@1.2.0")]
pub struct Args {
    /// An item, one version of it, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM[@VERSION]")]
    target: String,
    /// Go ahead although the version that becomes the newest has a lower class, or lacks a narrowing or binding
    #[arg(long, value_name = "RULE", value_parser = [CLASS_LOWERED, TERMS_LIFTED])]
    accept: Vec<String>,
    /// Who decided [default: git's user.name]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Report {
    retired: Vec<Retired>,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Retired {
    item: ItemId,
    version: Version,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let workspace = Workspace::without_fetches(folder)?;
    // Taking something out of service should not wait for a name.
    let by = args.reviewer.or_else(|| git::user(folder)).or_else(|| std::env::var("USER").ok());
    let retirement = Retirement { by: by.unwrap_or_else(|| "unknown".into()), date: today() };

    let writer = Writer::open(folder)?;
    let (items, version) = targets(&args.target, writer.pins())?;
    let (mut report, mut changed) = (Report::default(), Vec::new());
    let registry = workspace.registry(writer.pins());
    for item in items {
        let (after, problems) = registry.retire(item, version.as_ref(), &retirement, &args.accept);
        let retired =
            item.versions.iter().zip(&after.versions).filter(|(was, now)| was.retired != now.retired);
        report
            .retired
            .extend(retired.map(|(pin, _)| Retired { item: item.id.clone(), version: pin.version.clone() }));
        report.problems.extend(problems);
        changed.extend(Some(after).filter(|after| after != item));
    }
    drop(registry);
    let is_refused = report.problems.iter().any(Problem::is_error);
    if is_refused {
        report.retired.clear();
    } else {
        writer.commit(&changed)?;
    }
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => {
            problems::show(&report.problems, Stream::Error);
            for Retired { item, version } in &report.retired {
                say(text::one_line(&format!("retired {item} {version}")));
            }
            if report.retired.is_empty() {
                note(if is_refused { "Nothing was retired." } else { "That is retired already." });
            }
        }
    }
    Ok(Verdict::fine_if(!is_refused))
}

/// A URI may itself end in something like `@1.0.0`, so the whole text is tried as an item first.
fn targets<'a>(target: &str, pins: &'a Pins) -> Result<(Vec<&'a PinnedItem>, Option<Version>), Failure> {
    let pattern: ItemPattern = target.parse()?;
    let whole: Vec<_> = pins.items().filter(|item| pattern.matches(&item.id)).collect();
    if !whole.is_empty() {
        return Ok((whole, None));
    }
    let split =
        target.rsplit_once('@').and_then(|(id, version)| Some((pins.get(&id.parse().ok()?)?, version)));
    let Some((item, wanted)) = split else {
        let known: Vec<_> = pins.items().map(|item| item.id.to_string()).collect();
        let nearest = text::nearest(target, known.iter().map(String::as_str));
        let hint =
            nearest.map_or("the folder pins/ lists what has".into(), |it| format!("did you mean `{it}`?"));
        return Err(Failure::new(text::one_line(&format!("`{target}` has no pin; {hint}"))));
    };
    let versions = item.versions.iter().map(|pin| &pin.version);
    match versions.clone().find(|version| version.to_string() == wanted) {
        Some(version) => Ok((vec![item], Some(version.clone()))),
        None => {
            let known = versions.map(ToString::to_string).collect::<Vec<_>>().join(", ");
            Err(Failure::new(text::one_line(&format!(
                "`{}` has no version `{wanted}`; it has: {known}",
                item.id
            ))))
        }
    }
}
