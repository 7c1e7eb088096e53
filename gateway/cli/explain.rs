//! `pinwall explain`

use serde::Serialize;

use super::{
    caller::Who,
    outcome::{Failure, Format, Outcome, Verdict, block_on, say, say_json},
};
use crate::{
    app::Loaded,
    auth::Identity,
    catalog::{Catalog, Offer},
    config::{Approval, Folder},
    contract::definition_hash,
    model::{ItemId, ItemKind, SideEffect, text},
    pins::Fetched,
    store::Store,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the item is not in the view.\n\nExample:\n  pinwall explain --caller support-bot pay/release"
)]
pub struct Args {
    /// An item such as pay/release, or the name that it is served under
    item: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    who: Who,
}

#[derive(Serialize)]
struct Report {
    caller: String,
    groups: Vec<String>,
    item: ItemId,
    visible: bool,
    reason: String,
    name: Option<String>,
    version: Option<semver::Version>,
    side_effect: Option<SideEffect>,
    /// What else stands between the caller and a call.
    notes: Vec<String>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let (catalog, identity) = (&loaded.catalog, args.who.identify_viewer(&loaded)?);
    let served = [ItemKind::Tool, ItemKind::Prompt, ItemKind::Resource, ItemKind::Skill]
        .into_iter()
        .find_map(|kind| catalog.item_named(kind, &args.item));
    let item = match served {
        Some(id) => id.clone(),
        None if args.item.contains('/') => args.item.parse::<ItemId>().map_err(Failure::new)?,
        None => return Err(not_served(&args.item, catalog)),
    };
    let found = catalog.explain(&identity, &item);
    let (offer, issuer) = (found.as_ref().ok(), args.who.issuer(&catalog.config)?);
    let report = Report {
        caller: args.who.caller.clone(),
        groups: identity.principal.groups.clone(),
        visible: found.is_ok(),
        reason: found.as_ref().map_or_else(ToString::to_string, admission),
        name: offer.map(|offer| offer.name().to_string()),
        version: offer.map(|offer| offer.pin().version.clone()),
        side_effect: offer.map(Offer::side_effect),
        notes: (issuer.into_iter())
            .flat_map(|issuer| scope_notes(&item, &identity, issuer, &args.who.caller, catalog))
            .chain(offer.into_iter().flat_map(|offer| notes(offer, &identity, &loaded, folder)))
            .collect(),
        item,
    };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report, &args.who.label()),
    }
    Ok(Verdict::fine_if(report.visible))
}

fn not_served(name: &str, catalog: &Catalog) -> Failure {
    let names: Vec<String> =
        catalog.items().map(|item| item.newest().served_name(&item.upstream.settings.prefix)).collect();
    let hint = match text::nearest(name, names.iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`? If not, name"),
        None => "name".to_owned(),
    };
    Failure::new(text::one_line(&format!("nothing is served as `{name}`; {hint} the item, as UPSTREAM/TOOL")))
}

fn admission(offer: &Offer) -> String {
    let access = &offer.item().access;
    let listed = |words: &std::collections::BTreeSet<String>| {
        words.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
    };
    let scopes = if access.scopes.is_empty() {
        "it needs no scope".to_owned()
    } else {
        format!("the caller has the scopes {}", listed(&access.scopes))
    };
    let tenants = access.tenants.as_ref().map_or_else(|| "every tenant".to_owned(), listed);
    format!("{scopes}, it is open to {tenants}, and the caller is cleared for {}", access.classification)
}

/// For each scope that the item needs, which groups give it, or that the caller's entry rules it out.
fn scope_notes(
    id: &ItemId,
    identity: &Identity,
    issuer: &str,
    caller: &str,
    catalog: &Catalog,
) -> Vec<String> {
    let (Ok(item), Some(entry)) = (catalog.item(id), catalog.config.token_entry(issuer, caller)) else {
        return Vec::new();
    };
    let note = |scope: &String| {
        if !entry.any_scopes && !entry.grants.scopes.contains(scope) {
            return Some(format!(
                "The scope {scope} is not in the `scopes` of [callers.{}], so no token or group gives it to this caller.",
                toml_edit::Key::new(caller)
            ));
        }
        let is_held = identity.grants.scopes.contains(scope);
        let groups = catalog.config.groups_of(issuer).filter(|(name, group)| {
            group.scopes.contains(scope) && (!is_held || identity.principal.groups.contains(name))
        });
        let names = Vec::from_iter(groups.map(|(name, _)| name.as_str())).join(", ");
        let verb = if is_held { "comes" } else { "would come" };
        (!names.is_empty()).then(|| format!("The scope {scope} {verb} from these groups: {names}."))
    };
    item.access.scopes.iter().filter_map(note).collect()
}

fn notes(offer: &Offer, identity: &Identity, loaded: &Loaded, folder: &Folder) -> Vec<String> {
    let (id, item) = (offer.id(), offer.item());
    let mut notes = Vec::new();
    if offer.pin().version != item.newest().version {
        notes.push(format!(
            "The caller's `uses` holds it below the newest version, {}.",
            item.newest().version
        ));
    }
    for (whose, narrowing) in offer.narrowings(&identity.grants) {
        notes.push(format!("{whose} keeps its arguments to {}.", narrowing.written));
    }
    match item.access.approval {
        Approval::Never => {}
        Approval::Always => notes.push("Every call needs an approval.".to_owned()),
        Approval::When(_) => {
            notes.push("Calls that match its `approval` schema need an approval.".to_owned())
        }
    }
    if let Ok(Some(fetched)) = Fetched::load(folder, &id.upstream) {
        let differs = fetched.items.get(id).map(|live| !item.newest().matches(definition_hash(live), live));
        if differs.unwrap_or(fetched.lacks(id) && !item.newest().terms.pattern) {
            notes.push(format!(
                "The last fetch differs from the pin, so calls may be withheld: run `pinwall diff {}`.",
                id.shell_word()
            ));
        }
    }
    let store = Store::existing(folder, &loaded.catalog.config.settings).ok().flatten();
    let both = |store: Store| {
        block_on(async { Ok((store.suspensions().await?, store.party_suspensions().await?)) }).ok()
    };
    let ((suspensions, parties), asker) = (store.and_then(both).unwrap_or_default(), &identity.principal);
    for suspension in parties.iter().filter(|it| it.who.covers(&asker.caller, asker.subject.as_deref(), &[]))
    {
        notes.push(format!(
            "Every request is refused until `pinwall resume {}`.",
            suspension.who.party.flag()
        ));
    }
    for suspension in suspensions.iter().filter(|suspension| suspension.pattern.matches(id)) {
        notes.push(format!(
            "It is suspended until `pinwall resume {}`.",
            text::shell_word(&suspension.pattern.to_string())
        ));
    }
    notes
}

fn print(report: &Report, caller: &str) {
    let Report { item, reason, .. } = report;
    let line = match (&report.name, &report.version, report.side_effect) {
        (Some(name), Some(version), Some(class)) => {
            format!("{caller} sees {item} as `{name}` ({version}, {class}): {reason}.")
        }
        _ => format!("{caller} does not see {item}: {reason}."),
    };
    std::iter::once(&line).chain(&report.notes).for_each(|line| say(text::one_line(line)));
}
