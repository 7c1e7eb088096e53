//! Whose view a change to the pins or policies widens or narrows: each caller's, each group's and everyone's.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Registry, difference::AccessChange, edit::spaced};
use crate::{
    config::{Access, Approval, Caller, Config, Group, Narrower},
    contract::Narrowings,
    json::Value,
    model::{ItemId, ItemKind, SideEffect},
    pins::PinnedItem,
};

/// The items that someone sees, each with the narrowings on it.
type View<'a> = BTreeMap<&'a ItemId, Vec<Value>>;

/// A caller or a group, as a report names them.
#[derive(Serialize, Deserialize)]
pub struct Who {
    pub name: String,
    pub detail: String,
}

/// One item of a view, and on which terms.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usable {
    pub item: ItemId,
    /// The newest that they could be served.
    pub version: Version,
    pub class: SideEffect,
    pub approval: String,
    /// The schemas that their arguments must fit. Empty if there is none.
    pub narrowed_to: String,
}

/// Someone whose view is compared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Viewer<'a> {
    /// A person with no group and no scope.
    Everyone {
        issuer: &'a str,
    },
    Group(&'a str),
    /// Only what the group's people need another group for as well.
    Combined(&'a str),
    /// The most that someone can see who is under the group's narrowings.
    Narrowed(&'a str),
    /// A person who has this one value in their groups claim.
    Member {
        issuer: &'a str,
        value: &'a str,
        with: Besides<'a>,
    },
    /// With an issuer, the most that a token could claim. Without a name, that of a caller with no entry.
    Caller {
        name: Option<&'a str>,
        issuer: Option<&'a str>,
    },
}

/// What a member has from elsewhere. A group with no scopes of its own changes nothing for one who has nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Besides<'a> {
    Nothing,
    /// Only what this group opens together with others.
    OtherGroups(&'a str),
    Scopes,
    ScopesAndClearance,
}

/// The policies of one commit, over the items that are compared.
struct Side<'a> {
    config: &'a Config,
    narrowings: &'a Narrowings,
    rules: Vec<(&'a PinnedItem, Access)>,
}

impl Registry<'_> {
    /// What each caller and group can use, or could with the most that a token can claim.
    pub fn each_view(&self, visit: &mut dyn FnMut(Who, Vec<Usable>)) {
        let (config, ids) = (self.config, self.pins.items().map(|item| &item.id));
        let ids = Vec::from_iter(ids.filter(|id| config.settings.upstreams.contains_key(&id.upstream)));
        let side = Side::of(self, &ids);
        for viewer in viewers(config, config) {
            let (view, entry) = (side.view(&viewer), viewer.entry(config));
            let usable = |(item, access): &(&PinnedItem, Access)| {
                let narrowed_to = Vec::from_iter(view.get(&item.id)?.iter().map(spaced)).join(" and ");
                let pin = item.select(entry.and_then(|entry| entry.grants.constraint(&item.id)), None)?;
                let approval = match &access.approval {
                    Approval::Never => "never".into(),
                    Approval::Always => "always".into(),
                    Approval::When(schema) => format!("when {}", spaced(schema)),
                };
                let (version, class) = (pin.version.clone(), item.newest()?.side_effect);
                Some(Usable { item: item.id.clone(), version, class, approval, narrowed_to })
            };
            let is_moot = match viewer {
                Viewer::Combined(_) | Viewer::Caller { name: None, .. } => view.is_empty(),
                _ => false,
            };
            if !is_moot {
                let who = Who { name: viewer.label(), detail: viewer.detail(config) };
                visit(who, side.rules.iter().filter_map(usable).collect());
            }
        }
    }

    pub(super) fn access_changes(&self, base: &Registry<'_>, ids: &[&ItemId]) -> Vec<AccessChange> {
        let (before, after) = (Side::of(base, ids), Side::of(self, ids));
        let change = |viewer: Viewer<'_>| {
            let (saw, sees) = (before.view(&viewer), after.view(&viewer));
            let only = |these: &View<'_>, those: &View<'_>| {
                these.keys().filter(|id| !those.contains_key(**id)).map(|id| (*id).clone()).collect()
            };
            let renarrowed = sees.iter().filter(|(id, now)| saw.get(**id).is_some_and(|was| was != *now));
            (saw != sees).then(|| AccessChange {
                caller: viewer.label(),
                gains: only(&sees, &saw),
                loses: only(&saw, &sees),
                renarrowed: renarrowed.map(|(id, _)| (*id).clone()).collect(),
            })
        };
        viewers(base.config, self.config).into_iter().filter_map(change).collect()
    }
}

fn viewers<'a>(before: &'a Config, after: &'a Config) -> BTreeSet<Viewer<'a>> {
    let mut viewers = BTreeSet::new();
    for (config, other) in [(before, after), (after, before)] {
        for (name, entry) in &config.policies.callers {
            viewers.insert(Viewer::Caller { name: Some(name), issuer: entry.issuer.as_deref() });
        }
        viewers
            .extend(config.settings.issuers.keys().map(|it| Viewer::Caller { name: None, issuer: Some(it) }));
        for (name, group) in &config.policies.groups {
            let (Group { issuer, members, narrower, clearance, .. }, same) =
                (group, other.policies.groups.get(name));
            viewers.extend([Viewer::Everyone { issuer }, Viewer::Group(name), Viewer::Combined(name)]);
            let member = |value, with| Viewer::Member { issuer, value, with };
            if same.and_then(|same| same.clearance) != *clearance {
                viewers.extend(members.iter().map(|value| member(value.as_str(), Besides::Scopes)));
            }
            let Some(same) = same else {
                viewers.extend(narrower.as_ref().map(|_| Viewer::Narrowed(name)));
                continue;
            };
            let table = |config: &'a Config| config.policies.narrowings.get(&Narrower::Group(name.clone()));
            if table(config) != table(other) {
                viewers.insert(Viewer::Narrowed(name));
            }
            for value in
                members.iter().filter(|value| same.issuer != *issuer || !same.members.contains(*value))
            {
                let besides = [
                    Some(Besides::Nothing),
                    Some(Besides::OtherGroups(name)),
                    clearance.map(|_| Besides::Scopes),
                    narrower.as_ref().map(|_| Besides::ScopesAndClearance),
                ];
                viewers.extend(besides.into_iter().flatten().map(|with| member(value.as_str(), with)));
            }
        }
    }
    viewers
}

impl Viewer<'_> {
    fn entry<'c>(&self, config: &'c Config) -> Option<&'c Caller> {
        let Self::Caller { name, .. } = self else { return None };
        config.policies.callers.get((*name)?)
    }

    fn detail(&self, config: &Config) -> String {
        match self {
            Self::Group(name) | Self::Combined(name) => {
                config.policies.groups.get(*name).map_or_else(String::new, |group| {
                    let members = Vec::from_iter(group.members.iter().map(String::as_str)).join(" or ");
                    format!("people whom {} puts in {members}", group.issuer)
                })
            }
            Self::Caller { issuer: Some(_), .. } => "the most that a token could claim".into(),
            Self::Caller { name, issuer: None } => {
                let entry = self.entry(config);
                let parts = [
                    entry.map(|entry| {
                        format!("a caller with {}", super::page::count(entry.keys.len(), "API key"))
                    }),
                    entry
                        .and_then(|entry| entry.grants.tenant.as_ref())
                        .map(|tenant| format!("of the tenant {tenant}")),
                    (config.settings.anonymous.as_deref() == *name)
                        .then(|| "and every request without credentials".into()),
                ];
                Vec::from_iter(parts.into_iter().flatten()).join(", ")
            }
            _ => "people with no group and no scope".into(),
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Everyone { issuer } => format!("everyone who signs in at {issuer}"),
            Self::Group(name) => format!("group {name}"),
            Self::Combined(name) => format!("group {name}, together with other groups"),
            Self::Narrowed(name) => format!("group {name}, whatever scopes its people have"),
            Self::Member { issuer, value, with } => {
                let besides = match with {
                    Besides::Nothing => String::new(),
                    Besides::OtherGroups(name) => format!(", in group {name} together with other groups"),
                    Besides::Scopes => ", whatever scopes they have".to_owned(),
                    Besides::ScopesAndClearance => ", whatever scopes and clearance they have".to_owned(),
                };
                format!("members of {value} at {issuer}{besides}")
            }
            Self::Caller { name, issuer: None } => name.unwrap_or_default().to_owned(),
            Self::Caller { name, issuer: Some(issuer) } => {
                format!("{} (tokens of {issuer})", name.unwrap_or("any other caller"))
            }
        }
    }
}

impl<'a> Side<'a> {
    fn of(registry: &'a Registry<'_>, ids: &[&ItemId]) -> Self {
        let config = registry.config;
        let rule =
            |item: &'a PinnedItem| Some((item, config.access(&item.id, item.newest()?.side_effect).ok()?));
        let served = ids.iter().filter(|id| id.kind != ItemKind::Code);
        let rules = served.filter_map(|id| registry.pins.get(id)).filter_map(rule).collect();
        Self { config, narrowings: registry.narrowings(), rules }
    }

    fn view(&self, viewer: &Viewer<'_>) -> View<'_> {
        let config = self.config;
        let person = |issuer, is_in: &dyn Fn(&Group) -> bool| {
            let groups = Vec::from_iter(config.groups_of(issuer).filter(|(_, group)| is_in(group)));
            config.settings.issuers.contains_key(issuer).then(|| config.person_in(issuer, &groups))
        };
        let entry = match *viewer {
            Viewer::Everyone { issuer } => person(issuer, &|_| false),
            Viewer::Member { issuer, value, with: Besides::OtherGroups(name) } => {
                let group = config.policies.groups.get(name);
                let group = group.filter(|it| it.issuer == issuer && it.members.contains(value));
                return group.and_then(|_| self.combined(name)).unwrap_or_default();
            }
            Viewer::Member { issuer, value, with } => person(issuer, &|group| group.members.contains(value))
                .map(|member| Caller {
                    any_scopes: with != Besides::Nothing,
                    bounds_clearance: with != Besides::ScopesAndClearance,
                    ..member
                }),
            Viewer::Group(name) => config.member_of(name),
            Viewer::Combined(name) => return self.combined(name).unwrap_or_default(),
            Viewer::Narrowed(name) => {
                // Its people are still there once the group is gone, and are then kept to nothing.
                let mut member = config.member_of(name).unwrap_or_default();
                member.issuer = member.issuer.or_else(|| config.settings.issuers.keys().next().cloned());
                Some(Caller { any_scopes: true, bounds_clearance: false, ..member })
            }
            // Without its entry, a token may well see more.
            Viewer::Caller { name, issuer: Some(issuer) } => {
                config.token_entry(issuer, name.unwrap_or_default()).map(Cow::into_owned)
            }
            Viewer::Caller { name, issuer: None } => name
                .and_then(|name| config.policies.callers.get(name))
                .filter(|it| it.issuer.is_none())
                .cloned(),
        };
        entry.map(|entry| self.view_of(&entry, |_| true)).unwrap_or_default()
    }

    /// What all of the issuer's groups open together, and this one helps to but cannot alone.
    fn combined(&self, name: &str) -> Option<View<'_>> {
        let (config, group) = (self.config, self.config.policies.groups.get(name)?);
        let (alone, nobody) = (config.member_of(name)?, config.person_in(&group.issuer, &[]));
        let mut together = config.person_in(&group.issuer, &Vec::from_iter(config.groups_of(&group.issuer)));
        together.grants.narrowed_by.clone_from(&alone.grants.narrowed_by);
        together.grants.clearance = together.grants.clearance.max(nobody.grants.clearance);
        let helps = |access: &Access| {
            let clears = (nobody.grants.clearance..=alone.grants.clearance).contains(&access.classification)
                && access.classification != nobody.grants.clearance;
            (clears || !access.scopes.is_disjoint(&group.scopes)) && !config.could_admit(access, &alone)
        };
        Some(self.view_of(&together, helps))
    }

    fn view_of(&self, entry: &Caller, is_wanted: impl Fn(&Access) -> bool) -> View<'_> {
        let mut view = View::new();
        for (item, _) in
            self.rules.iter().filter(|(_, it)| is_wanted(it) && self.config.could_admit(it, entry))
        {
            let Some(pin) = item.select(entry.grants.constraint(&item.id), None) else { continue };
            if self.narrowings.hider(&item.id, &entry.grants, || pin.arguments()).is_none() {
                view.insert(
                    &item.id,
                    self.narrowings.on(&item.id, &entry.grants).map(|(_, it)| it.written.clone()).collect(),
                );
            }
        }
        view
    }
}
