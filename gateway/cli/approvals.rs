//! `pinwall approvals`: calls that wait for a person, and that person's decision.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    calls::say_calls,
    operator::{self, Listing},
    outcome::{Failure, Format, Outcome, Verdict, note, say, say_json, say_table},
};
use crate::{
    app::Loaded,
    config::Folder,
    decisions::{self, Outlook, Ruling, Story},
    model::text,
    store::{Approval, ApprovalId, ApprovalState, Decider, HeldFlow, Stage, TrustTime, Window},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall approvals list
  pinwall approvals grant 32e7a41c9b05d6f8 --by $USER")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the approvals that wait for a decision
    #[command(after_help = "Example:\n  pinwall approvals list --all --limit 20")]
    List {
        #[command(flatten)]
        listing: Listing,
        /// List the grants that can still be used instead
        #[arg(long, conflicts_with = "all")]
        granted: bool,
    },
    /// Show an approval's exact arguments, its history, and identical requests and calls
    #[command(after_help = "Example:\n  pinwall approvals show 32e7a41c9b05d6f8")]
    Show {
        /// As `approvals list` shows it
        id: ApprovalId,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Allow one execution of exactly these arguments
    #[command(after_help = "Examples:
  pinwall approvals grant 32e7a41c9b05d6f8 --by $USER
  pinwall approvals grant 32e7a41c9b05d6f8 --by $USER --trust 7d")]
    Grant {
        #[command(flatten)]
        signed: Signed,
        /// Also trust the destinations that the call is held for, for this person and tool, for so long
        #[arg(long, value_name = "TIME")]
        trust: Option<TrustTime>,
    },
    /// Refuse the call, or withdraw a grant that has not been used
    #[command(
        after_help = "Example:\n  pinwall approvals deny 32e7a41c9b05d6f8 --by $USER --reason 'wrong payee'"
    )]
    Deny(Signed),
}

#[derive(clap::Args)]
struct Signed {
    /// As `approvals list` shows it
    id: ApprovalId,
    /// Who decides; the principal that asked only where it may agree to its own call
    #[arg(long, value_name = "NAME", value_parser = operator::name)]
    by: String,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    approval: Approval,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow: Option<HeldFlow>,
    arguments: Box<RawValue>,
    #[serde(flatten)]
    story: Story,
    #[serde(flatten)]
    outlook: Outlook,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.action {
        Action::List { listing, granted } => list(&listing, granted, folder),
        Action::Show { id, format } => show(id, format, folder),
        Action::Grant { signed, trust } => grant(signed, trust, folder),
        Action::Deny(signed) => deny(signed, folder),
    }
}

fn list(listing: &Listing, granted: bool, folder: &Folder) -> Outcome {
    let found = operator::ask(folder, async |store| {
        let grants = store.approvals_at(Stage::Granted, Window::newest(listing.rows())).await?;
        let has_other_grants = !grants.is_empty() && !granted && !listing.all;
        let approvals = if granted { grants } else { store.approvals(listing.all, listing.rows()).await? };
        let summarized = if listing.is_text() { &approvals[..] } else { &[] };
        Ok((decisions::summarize_approvals(store, summarized).await, approvals, has_other_grants))
    })?;
    let (summaries, approvals, has_other_grants) = found.unwrap_or_default();
    let row = |(approval, summary): (&Approval, &Vec<String>)| {
        [
            approval.id.to_string(),
            approval.state.to_string(),
            operator::time(approval.expires),
            operator::asker(&approval.origin),
            approval.origin.item.to_string(),
            summary.join(", "),
        ]
    };
    let none = if granted { "No grant waits to be used." } else { "No call waits for approval." };
    listing.say(&approvals, none, |approvals| {
        let heading = ["ID", "STATE", "EXPIRES", "CALLER", "ITEM", "ARGUMENTS"];
        say_table(heading, approvals.iter().zip(&summaries).map(row));
        say("\nSee what one would send: pinwall approvals show ID");
    })?;
    if has_other_grants && listing.is_text() {
        say("Some grants can still be used: pinwall approvals list --granted");
    }
    Ok(Verdict::Fine)
}

fn details(id: ApprovalId, folder: &Folder) -> Result<Option<Details>, Failure> {
    let loaded = Loaded::read(folder);
    let found = operator::ask(folder, async |store| {
        let Some((approval, arguments)) = store.approval(id).await? else { return Ok(None) };
        let (flow, story) = (store.held_flow(id).await?, Story::of_approval(store, &approval).await?);
        let outlook = match &loaded {
            Ok(loaded) => Outlook::of(store, &loaded.catalog, &approval, flow.as_ref(), &arguments).await?,
            Err(_) => {
                note(
                    "warning: the pins do not load, so it is not known whether the call can run; run `pinwall check`",
                );
                Outlook::default()
            }
        };
        Ok(Some((approval, flow, arguments, story, outlook)))
    })?;
    let Some((approval, flow, arguments, story, outlook)) = found.flatten() else { return Ok(None) };
    Ok(Some(Details { approval, flow, arguments: serde_json::from_slice(&arguments)?, story, outlook }))
}

fn show(id: ApprovalId, format: Format, folder: &Folder) -> Outcome {
    let Some(details) = details(id, folder)? else { return no_such(id) };
    if format == Format::Json {
        say_json(&details)?;
        return Ok(Verdict::Fine);
    }
    let Details { approval, flow, arguments, story, outlook } = details;
    if !outlook.obstacles.is_empty() {
        say(format_args!("This call cannot run now. {}\n", outlook.obstacles.join(" ")));
    }
    outlook.cautions(&approval).iter().for_each(|caution| say(format_args!("{}\n", text::one_line(caution))));
    flow.as_ref().inspect(|flow| say_at_issue(flow));
    let origin = &approval.origin;
    for (label, value) in [
        ("approval", Some(format!("{id} ({})", approval.state))),
        ("item", Some(format!("{} {}", origin.item, origin.version))),
        ("caller", Some(operator::asker(origin))),
        ("subject", origin.subject.clone().filter(|_| origin.person.is_some())),
        ("groups", Some(origin.groups.join(", ")).filter(|groups| !groups.is_empty())),
        ("tenant", origin.tenant.clone()),
        ("opened", Some(operator::time(approval.opened))),
        ("expires", Some(operator::time(approval.expires))),
    ] {
        value.inspect(|value| say(format_args!("{label:12}{}", text::one_line(value))));
    }
    let arguments = decisions::parse_arguments(arguments.get().to_owned().into());
    let arguments = arguments.ok_or_else(|| Failure::new("the stored arguments are damaged"))?;
    say(format_args!("\n{}", arguments.pretty(text::is_hidden).trim_end()));
    say_story(&story);
    if approval.state == ApprovalState::Pending {
        say(format_args!("\nDecide: pinwall approvals grant|deny {id} --by NAME"));
    }
    Ok(Verdict::Fine)
}

fn say_story(story: &Story) {
    if !story.history.is_empty() {
        say("");
        let rows = story.history.iter().map(|event| {
            let (entry, remark) = (&event.entry, event.remark().unwrap_or_default());
            [operator::time(entry.time), entry.outcome.label().to_owned(), entry.decider(), remark]
        });
        say_table(["WHEN", "WHAT", "BY", "WHY"], rows);
    }
    if !story.identical_approvals.is_empty() {
        say(format_args!("\n{}", story.about_identical_approvals()));
        let rows = story.identical_approvals.iter().map(|other| {
            let (by, why) = (other.decider().unwrap_or_default(), other.reason.clone().unwrap_or_default());
            [other.id.to_string(), other.state.to_string(), operator::time(other.opened), by, why]
        });
        say_table(["ID", "STATE", "OPENED", "DECIDED BY", "WHY"], rows);
    }
    if !story.identical_calls.is_empty() {
        say("\nThis caller has already made the identical call:");
        say_calls(&story.identical_calls);
    }
}

fn say_at_issue(flow: &HeldFlow) {
    say(format_args!("The data-flow rule holds this call, because {}.", flow.hold.reason.explanation()));
    flow.hold.at_issue().for_each(|destination| say(format_args!("  {}", text::one_line(destination))));
    if !flow.recent_reads.is_empty() {
        say("The principal had lately read these untrusted sources:");
    }
    for read in &flow.recent_reads {
        say(format_args!("  {}  {}", operator::time(read.time), text::one_line(&read.item.to_string())));
    }
    say("");
}

fn grant(Signed { id, by, reason }: Signed, trust: Option<TrustTime>, folder: &Folder) -> Outcome {
    let decider = Decider::new(by, reason);
    let ruling = operator::ask(folder, async |store| decisions::grant(store, id, decider, trust).await)?;
    conclude(id, ruling, || {
        // The grant is made, whatever else fails.
        let prospect = match details(id, folder).ok().flatten().map(|details| details.outlook.obstacles) {
            Some(obstacles) if !obstacles.is_empty() => {
                format!(", but the call cannot run now. {}", obstacles.join(" "))
            }
            _ => ": the call may run once, when its caller repeats it.".to_owned(),
        };
        let trusted =
            if trust.is_some() { " Its destinations are trusted: see `pinwall trust list`." } else { "" };
        format!("Granted {id}{prospect}{trusted}")
    })
}

fn deny(Signed { id, by, reason }: Signed, folder: &Folder) -> Outcome {
    let decider = Decider::new(by, reason);
    let ruling = operator::ask(folder, async |store| decisions::deny(store, id, decider, false).await)?;
    conclude(id, ruling, || format!("Denied {id}."))
}

fn conclude(id: ApprovalId, ruling: Option<Ruling>, made: impl FnOnce() -> String) -> Outcome {
    match ruling.unwrap_or(Ruling::Missing) {
        Ruling::Made => operator::done(made()),
        Ruling::Repeated(own) => operator::done_already(&own),
        Ruling::TooLate { state, decisions } => operator::too_late(
            format_args!("approval {id} is already {state}; run `pinwall approvals show {id}`"),
            &decisions,
        ),
        Ruling::OwnRequest => operator::refuse(format_args!(
            "nobody may approve their own call; have someone else run `pinwall approvals grant {id} --by NAME`"
        )),
        Ruling::NothingToTrust => operator::refuse(format_args!(
            "this call is not held for untrusted destinations alone; run `pinwall approvals grant {id} --by NAME` \
            without --trust"
        )),
        Ruling::Missing => no_such(id),
    }
}

fn no_such(id: ApprovalId) -> Outcome {
    operator::refuse(format_args!("there is no approval {id}; run `pinwall approvals list`"))
}
