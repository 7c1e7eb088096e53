//! `pinwall approvals`: calls that wait for a person, and that person's decision.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    calls::say_calls,
    operator::{self, Listing},
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
};
use crate::{
    config::Folder,
    json,
    model::text,
    store::{
        Approval, ApprovalId, ApprovalState, Call, Decider, Decision, DecisionError, GrantError, HeldFlow,
        TrustTime,
    },
};

/// How many identical calls `show` lists.
const IDENTICAL_CALLS: usize = 10;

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
    List(Listing),
    /// Show an approval's exact arguments, and any identical recent call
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
        ruling: Ruling,
        /// Also trust the destinations that the call is held for, for this person and tool, for so long
        #[arg(long, value_name = "TIME")]
        trust: Option<TrustTime>,
    },
    /// Refuse the call, or withdraw a grant that has not been used
    #[command(
        after_help = "Example:\n  pinwall approvals deny 32e7a41c9b05d6f8 --by $USER --reason 'wrong payee'"
    )]
    Deny(Ruling),
}

#[derive(clap::Args)]
struct Ruling {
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
    identical_calls: Vec<Call>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.action {
        Action::List(listing) => list(&listing, folder),
        Action::Show { id, format } => show(id, format, folder),
        Action::Grant { ruling, trust } => grant(ruling, trust, folder),
        Action::Deny(ruling) => deny(ruling, folder),
    }
}

fn list(listing: &Listing, folder: &Folder) -> Outcome {
    let approvals = operator::ask(folder, async |store| store.approvals(listing.all, listing.rows()).await)?;
    let row = |approval: &Approval| {
        [
            approval.id.to_string(),
            approval.state.to_string(),
            operator::time(approval.expires),
            operator::asker(&approval.origin),
            approval.origin.item.to_string(),
        ]
    };
    listing.say(&approvals.unwrap_or_default(), "No call waits for approval.", |approvals| {
        say_table(["ID", "STATE", "EXPIRES", "CALLER", "ITEM"], approvals.iter().map(row));
        say("\nSee what one would send: pinwall approvals show ID");
    })?;
    Ok(Verdict::Fine)
}

fn show(id: ApprovalId, format: Format, folder: &Folder) -> Outcome {
    let found = operator::ask(folder, async |store| {
        let Some((approval, arguments)) = store.approval(id).await? else { return Ok(None) };
        let identical = store.calls_like(approval.origin.clone(), IDENTICAL_CALLS).await?;
        Ok(Some((approval, store.held_flow(id).await?, arguments, identical)))
    })?;
    let Some((approval, flow, arguments, identical_calls)) = found.flatten() else { return no_such(id) };
    if format == Format::Json {
        say_json(&Details {
            approval,
            flow,
            arguments: serde_json::from_slice(&arguments)?,
            identical_calls,
        })?;
        return Ok(Verdict::Fine);
    }
    approval.cause.inspect(|cause| say(format_args!("{}\n", cause.explanation())));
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
        ("decided by", approval.decider()),
        ("reason", approval.reason.clone()),
    ] {
        value.inspect(|value| say(format_args!("{label:12}{}", text::one_line(value))));
    }
    let arguments = json::Value::from_raw(json::Text::parse(arguments, 1024)?.raw())?;
    say(format_args!("\n{}", arguments.pretty(text::is_hidden).trim_end()));
    if !identical_calls.is_empty() {
        say("\nThis caller has already made the identical call:");
        say_calls(&identical_calls);
    }
    if approval.state == ApprovalState::Pending {
        say(format_args!("\nDecide: pinwall approvals grant|deny {id} --by NAME"));
    }
    Ok(Verdict::Fine)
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

fn grant(Ruling { id, by, reason }: Ruling, trust: Option<TrustTime>, folder: &Folder) -> Outcome {
    match operator::ask(folder, async |store| store.grant(id, Decider::new(by, reason), trust).await)? {
        Some(Ok(())) => operator::done(format_args!(
            "Granted {id}: the call runs once, when its caller repeats it.{}",
            if trust.is_some() { " Its destinations are trusted: see `pinwall trust list`." } else { "" }
        )),
        Some(Err(GrantError::NothingToTrust)) => operator::refuse(format_args!(
            "this call is not held for untrusted destinations alone; run `pinwall approvals grant {id} --by NAME` \
            without --trust"
        )),
        Some(Err(GrantError::Decision(error))) => undecided(id, error),
        None => no_such(id),
    }
}

fn deny(Ruling { id, by, reason }: Ruling, folder: &Folder) -> Outcome {
    let decider = Decider::new(by, reason);
    match operator::ask(folder, async |store| store.decide(id, Decision::Deny, decider).await)? {
        Some(Ok(())) => operator::done(format_args!("Denied {id}.")),
        Some(Err(error)) => undecided(id, error),
        None => no_such(id),
    }
}

fn undecided(id: ApprovalId, error: DecisionError) -> Outcome {
    match error {
        DecisionError::NoSuchApproval => no_such(id),
        DecisionError::OwnRequest => operator::refuse(format_args!(
            "nobody may approve their own call; have someone else run `pinwall approvals grant {id} --by NAME`"
        )),
        DecisionError::Closed(state) => operator::refuse(format_args!(
            "approval {id} is already {state}; run `pinwall approvals show {id}`"
        )),
    }
}

fn no_such(id: ApprovalId) -> Outcome {
    operator::refuse(format_args!("there is no approval {id}; run `pinwall approvals list`"))
}
