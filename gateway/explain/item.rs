//! Why an item is in a caller's view, or is not.

use serde::Serialize;

use crate::{
    app::{Loaded, StandIn},
    auth::Identity,
    catalog::{Catalog, Offer},
    config::{Approval, Folder},
    contract::definition_hash,
    model::{Failure, ItemId, ItemKind, SideEffect, text},
    pins::Fetched,
    store::Store,
};

#[derive(Serialize)]
pub struct Explanation {
    pub caller: String,
    pub groups: Vec<String>,
    pub item: ItemId,
    pub visible: bool,
    pub reason: String,
    pub name: Option<String>,
    pub version: Option<semver::Version>,
    pub side_effect: Option<SideEffect>,
    /// What else stands between the caller and a call.
    pub notes: Vec<String>,
}

impl Explanation {
    /// `name` is an item, or the name that one is served under.
    pub async fn of(
        name: &str,
        who: &StandIn<'_>,
        loaded: &Loaded,
        folder: &Folder,
    ) -> Result<Self, Failure> {
        let (catalog, identity) = (&loaded.catalog, who.identify_viewer(loaded)?);
        let served = [ItemKind::Tool, ItemKind::Prompt, ItemKind::Resource, ItemKind::Skill]
            .into_iter()
            .find_map(|kind| catalog.item_named(kind, name));
        let item = match served {
            Some(id) => id.clone(),
            None if name.contains('/') => name.parse::<ItemId>().map_err(Failure::new)?,
            None => return Err(not_served(name, catalog)),
        };
        let found = catalog.explain(&identity, &item);
        let offer = found.as_ref().ok();
        let mut notes = match who.issuer(&catalog.config)? {
            Some(issuer) => scope_notes(&item, &identity, issuer, who.caller, catalog),
            None => Vec::new(),
        };
        if let Some(offer) = offer {
            notes.extend(call_notes(offer, &identity, folder));
            notes.extend(suspension_notes(offer.id(), &identity, catalog, folder).await.unwrap_or_default());
        }
        Ok(Self {
            caller: who.caller.to_owned(),
            groups: identity.principal.groups.clone(),
            visible: found.is_ok(),
            reason: found.as_ref().map_or_else(ToString::to_string, admission),
            name: offer.map(|offer| offer.name().to_string()),
            version: offer.map(|offer| offer.pin().version.clone()),
            side_effect: offer.map(Offer::side_effect),
            notes,
            item,
        })
    }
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

fn call_notes(offer: &Offer, identity: &Identity, folder: &Folder) -> Vec<String> {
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
    notes
}

/// `None` if there is no store, or it cannot be read.
async fn suspension_notes(
    id: &ItemId,
    identity: &Identity,
    catalog: &Catalog,
    folder: &Folder,
) -> Option<Vec<String>> {
    let store = Store::existing(folder, &catalog.config.settings).ok()??;
    let (suspensions, parties) = (store.suspensions().await.ok()?, store.party_suspensions().await.ok()?);
    let (asker, mut notes) = (&identity.principal, Vec::new());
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
    Some(notes)
}
