//! Which of a client's servers the gateway stands in for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::route::{Route, Way};
use crate::{
    app::Loaded,
    config::{
        Drafts,
        import::{Match, Server},
    },
    model::{ItemId, ItemKind},
};

#[derive(Default)]
pub(super) struct Fronting {
    pub removed: Vec<Removed>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Removed {
    pub server: String,
    pub upstream: String,
    /// How many of its items the caller sees, and how many are served to anybody.
    pub visible: usize,
    pub pinned: usize,
    #[serde(skip)]
    pub(super) keys: Vec<String>,
}

#[derive(Serialize)]
pub struct Kept {
    pub server: String,
    pub reason: String,
    #[serde(skip)]
    pub(super) is_running: bool,
}

impl Fronting {
    /// A gateway that the client starts gets the secrets of the entries that it replaces. `own` is the list and
    /// the name of the gateway's entry.
    pub fn new(
        servers: &[Server<'_>],
        drafts: &Drafts<'_>,
        loaded: &Loaded,
        way: &mut Way,
        is_shared: bool,
        own: (&[&str], &str),
    ) -> Self {
        let view = way.identity.as_ref().map(|identity| loaded.catalog.view(identity, None));
        let mut fronting = Self::default();
        let matches = servers.iter().zip(drafts.upstreams().of(servers));
        for (server, found) in matches.filter(|(server, _)| (&server.list[..], server.name) != own) {
            let fronted = found.and_then(|found| {
                let upstream = &found.upstream;
                let pinned = count(loaded.catalog.items().map(|item| item.id()), upstream);
                let visible = match view.as_ref().map(|view| count(view.ids(), upstream)) {
                    _ if pinned == 0 => {
                        Err(format!("nothing of `{upstream}` is pinned; run `pinwall review`"))
                    }
                    None => Err(format!(
                        "whether you see `{upstream}` depends on who you are; name your --groups"
                    )),
                    Some(0) => {
                        Err(format!("this caller sees nothing of `{upstream}`; `pinwall explain` says why"))
                    }
                    Some(visible) => Ok(visible),
                }?;
                if let Some(doubt) = found.doubt().filter(|_| !runs_on_own_values(&found, &way.route)) {
                    return Err(format!("{doubt}, or remove the entry yourself"));
                }
                if let Route::Stdio { env, .. } = &mut way.route {
                    hand_over(&found, env, is_shared)?;
                }
                Ok((found, visible, pinned))
            });
            match fronted {
                Ok((found, visible, pinned)) => fronting.remove(server, found, visible, pinned),
                Err(reason) => {
                    fronting.kept.push(Kept { server: label(server), reason, is_running: !server.is_off() })
                }
            }
        }
        if let (Route::Stdio { env, .. }, Some(view)) = (&way.route, &view) {
            let (upstreams, seen) =
                (drafts.upstreams(), BTreeSet::from_iter(view.ids().map(|id| &*id.upstream)));
            for upstream in seen {
                let unset = upstreams.needs(upstream).into_iter().filter(|name| !env.contains_key(name));
                fronting.notes.extend(
                    unset.map(|name| format!("`{upstream}` starts only if the client passes on {name}")),
                );
            }
        }
        fronting
    }

    fn remove(&mut self, server: &Server<'_>, found: Match, visible: usize, pinned: usize) {
        let switches = "the client had some of its tools switched off, which does not carry over".to_owned();
        let notes = found.notes.into_iter().chain(found.hides_tools.then_some(switches));
        self.notes.extend(notes.map(|note| format!("{}: {note}", server.name)));
        let keys = server.list.iter().chain([&server.name]).map(|key| (*key).to_owned()).collect();
        self.removed.push(Removed { server: label(server), upstream: found.upstream, visible, pinned, keys });
    }
}

/// Instructions alone replace no server.
fn count<'a>(items: impl Iterator<Item = &'a ItemId>, upstream: &str) -> usize {
    let is_usable = |id: &ItemId| !matches!(id.kind, ItemKind::Instructions | ItemKind::Code);
    items.filter(|id| *id.upstream == *upstream && is_usable(id)).count()
}

/// A gateway that gets the client's own address reaches the client's own server.
fn runs_on_own_values(found: &Match, route: &Route) -> bool {
    let Route::Stdio { env, .. } = route else { return false };
    found.unknown.iter().all(|name| {
        let own = found.variables.get(name).and_then(Option::as_ref);
        own.is_some_and(|own| env.get(name).is_none_or(|held| held == own))
    })
}

fn is_reference(value: &str) -> bool {
    ["${", "{env:", "{file:"].iter().any(|start| value.contains(start))
}

/// Fails if the upstream could not start, since a client passes on little of its own environment.
fn hand_over(found: &Match, env: &mut BTreeMap<String, String>, is_shared: bool) -> Result<(), String> {
    let mut handed = Vec::new();
    for (name, value) in &found.variables {
        match (env.get(name), value) {
            (Some(_), None) => {}
            (Some(held), Some(value)) if held == value || is_reference(held) => {}
            (None, Some(value)) if !is_shared => handed.push((name.clone(), value.clone())),
            (Some(_), Some(_)) => return Err(format!("the gateway's entry has another value for {name}")),
            (None, _) => {
                return Err(format!(
                    "the gateway would start without {name}; give its entry that variable, then connect again"
                ));
            }
        }
    }
    env.extend(handed);
    Ok(())
}

fn label(server: &Server<'_>) -> String {
    match server.list[..] {
        ["projects", project, _] => format!("{} (in {project})", server.name),
        _ => server.name.to_owned(),
    }
}
