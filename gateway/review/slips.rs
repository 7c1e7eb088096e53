//! Names in the policies that refer to nothing, or not to what they seem to.
//!
//! `check` and `publish` report them all. `serve` refuses those that turn a guard off, and logs the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{Problem, budgets, conditions, issuers, labelled_arguments, narrowings};
use crate::{
    config::{Config, Rule},
    contract::UriTemplate,
    model::{ItemId, ItemKind, ItemPattern, text},
    pins::{PinnedItem, Pins},
};

const MAX_SHOWN: usize = 20;

pub(super) type Items<'a> = BTreeMap<&'a ItemId, &'a PinnedItem>;

pub(super) struct Slip {
    pub problem: Problem,
    /// The pinned items that it leaves without their guard. If there are any, `serve` refuses.
    pub unguarded: Option<ItemPattern>,
}

/// Why the pins cannot be served under these policies.
#[derive(Debug)]
pub struct Unguarded(Vec<Problem>);

/// Logs the slips that open nothing.
pub fn require_guards(config: &Config, pins: &Pins) -> Result<(), Unguarded> {
    let items = by_id(pins.items());
    let slips = in_policies(config, &items).into_iter().chain(conditions::in_narrowings(&items));
    let (open, closed): (Vec<_>, Vec<_>) = slips.partition(|slip| slip.unguarded.is_some());
    for Slip { problem, .. } in closed.iter().take(MAX_SHOWN) {
        tracing::warn!(
            "{}",
            text::one_line(&format!("{}: {}; {}", problem.subject, problem.message, problem.help))
        );
    }
    if open.is_empty() { Ok(()) } else { Err(Unguarded(open.into_iter().map(|slip| slip.problem).collect())) }
}

/// Of two with one id, the later counts.
pub(super) fn by_id<'a>(items: impl Iterator<Item = &'a PinnedItem>) -> Items<'a> {
    items.map(|item| (&item.id, item)).collect()
}

pub(super) fn in_policies(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let mut slips = unknown_items(config, items);
    slips.extend(conditions::in_approvals(config, items));
    slips.extend(labelled_arguments::in_labels(config, items));
    slips.extend(budgets::slips(config, items));
    slips.extend(narrowings::in_tables(config, items));
    slips.extend(issuers::shared_subjects(config, items));
    let closed = unknown_teams(config).chain(unknown_tenants(config)).chain(issuers::token_problems(config));
    slips.extend(closed.map(|problem| Slip { problem, unguarded: None }));
    slips
}

fn unknown_items(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let policies = &config.policies;
    let rules = policies.access.keys().map(|pattern| (pattern, "an access rule".to_owned()));
    let constraints = policies.callers.iter().flat_map(|(name, caller)| {
        caller.grants.uses.keys().map(move |pattern| (pattern, format!("`uses` of the caller `{name}`")))
    });
    let members = policies.toolsets.iter().flat_map(|(name, members)| {
        members.iter().map(move |pattern| (pattern, format!("the toolset `{name}`")))
    });
    let scanners = &config.settings.scanners;
    let scanned = scanners.iter().flat_map(|scanner| {
        scanner
            .items
            .iter()
            .flatten()
            .map(move |pattern| (pattern, format!("the scanner `{}`", scanner.name)))
    });
    let narrowed =
        policies.narrowings.iter().flat_map(|(whose, table)| table.keys().map(|it| (it, whose.to_string())));
    let mut unknown = BTreeMap::new();
    // A toolset that lacks an item opens nothing.
    let places = rules
        .chain(constraints)
        .chain(scanned)
        .chain(narrowed)
        .map(|it| (it, true))
        .chain(members.map(|it| (it, false)));
    for ((pattern, place), opens) in places {
        match pattern {
            ItemPattern::Item(id) if !items.contains_key(id) => {
                _ = unknown.entry(id).or_insert((place, opens))
            }
            _ => {}
        }
    }
    let upstreams: BTreeSet<_> = unknown.keys().map(|id| id.upstream.as_str()).collect();
    let pinned = items.values().filter(|item| upstreams.contains(item.id.upstream.as_str()));
    let spellings = Spellings::of(config, pinned.copied());
    let is_ruled = |id: &ItemId| policies.access.contains_key(&ItemPattern::Item(id.clone()));
    let is_narrowed =
        |id: &ItemId| policies.narrowings.values().any(|it| it.contains_key(&ItemPattern::Item(id.clone())));
    let slip = |(id, (place, opens)): (&ItemId, (String, bool))| {
        let pattern = ItemPattern::Item(id.clone());
        let is_scanned = scanners.iter().flat_map(|it| &it.items).any(|items| items.contains(&pattern));
        let file = if is_scanned && !is_ruled(id) { "pinwall.toml" } else { "policies/*.toml" };
        let covering = spellings.template_over(id).filter(|_| is_ruled(id));
        // A rule that is one keystroke from a pinned item with none of its own was meant for that item.
        let mistyped = || {
            let lacks_its_guard = |other: &ItemId| {
                is_narrowed(id)
                    || is_ruled(id) && !is_ruled(other)
                    || scanners.iter().any(|it| it.covers(id) && !it.covers(other))
            };
            items.keys().copied().find(|other| is_typo_of(id, other) && lacks_its_guard(other))
        };
        let (meant, help) = match (covering, spellings.meant_by(id).or_else(mistyped)) {
            (Some(template), _) => (
                Some(template),
                format!("`{template}` opens it under another rule; publish it, or remove this"),
            ),
            (None, Some(meant)) => (Some(meant), format!("write \"{meant}\" in {file}")),
            (None, None) => {
                let siblings =
                    items.keys().filter(|other| other.upstream == id.upstream && other.kind == id.kind);
                let hint = text::did_you_mean(&id.name, siblings.map(|other| other.name.as_str()));
                (None, format!("publish it, or correct {file}{hint}"))
            }
        };
        let problem =
            Problem::error("unknown-item", id, format!("{place} names it, but it has no pin"), help);
        Slip { problem, unguarded: meant.filter(|_| opens).cloned().map(ItemPattern::Item) }
    };
    unknown.into_iter().map(slip).collect()
}

/// Names that differ in a number, such as `pay_v1` and `pay_v2`, are meant to.
fn is_typo_of(written: &ItemId, pinned: &ItemId) -> bool {
    let digits = |id: &ItemId| id.name.chars().filter(char::is_ascii_digit).collect::<String>();
    (&written.upstream, written.kind) == (&pinned.upstream, pinned.kind)
        && text::is_near(&written.name, &pinned.name)
        && digits(written) == digits(pinned)
}

/// The other ways in which people write the items that are in service.
#[derive(Default)]
struct Spellings<'a> {
    /// By upstream and folded name.
    names: BTreeMap<(&'a str, String), &'a ItemId>,
    templates: Vec<(&'a ItemId, UriTemplate)>,
}

impl<'a> Spellings<'a> {
    fn of(config: &Config, items: impl Iterator<Item = &'a PinnedItem>) -> Self {
        let mut spellings = Self::default();
        for item in items.filter(|item| item.newest().is_some()) {
            let id = &item.id;
            let prefix = config.settings.upstreams.get(&id.upstream).map_or("", |upstream| &upstream.prefix);
            let served = item.active().map(|pin| pin.served_name(prefix));
            for name in served.chain([id.name.clone(), format!("{prefix}{}", id.name)]) {
                for written in [format!("{}:{name}", id.kind), name] {
                    spellings.names.insert((&id.upstream, text::fold(&written)), id);
                }
            }
            if id.kind == ItemKind::Resource && id.name.contains('{') {
                spellings.templates.extend(UriTemplate::parse(&id.name).ok().map(|template| (id, template)));
            }
        }
        spellings
    }

    fn meant_by(&self, id: &ItemId) -> Option<&'a ItemId> {
        let unversioned = id.name.rsplit_once('@').filter(|_| id.kind != ItemKind::Resource);
        let names = [Some(id.name.as_str()), unversioned.map(|(name, _)| name)].into_iter().flatten();
        let find = |name| self.names.get(&(id.upstream.as_str(), name)).copied();
        names.map(text::fold).filter(|name| !name.is_empty()).find_map(find)
    }

    /// A template closes only those of its URIs that are pinned.
    fn template_over(&self, id: &ItemId) -> Option<&'a ItemId> {
        let covers = |(owner, template): &&(&ItemId, UriTemplate)| {
            (&owner.upstream, owner.kind) == (&id.upstream, id.kind) && template.capture(&id.name).is_some()
        };
        self.templates.iter().find(covers).map(|(owner, _)| *owner)
    }
}

fn unknown_teams(config: &Config) -> impl Iterator<Item = Problem> {
    let teams = &config.policies.teams;
    let unknown = move |(pattern, rule): (&ItemPattern, &Rule)| {
        let owner = rule.owner.as_ref().filter(|owner| !teams.contains_key(*owner))?;
        let hint = text::did_you_mean(owner, teams.keys().map(String::as_str));
        let help = format!("add [teams.{owner}] with `on_call` to policies/*.toml{hint}");
        Some(Problem::error("unknown-team", pattern, format!("its owner `{owner}` is not a team"), help))
    };
    config.policies.access.iter().filter_map(unknown)
}

/// Tenants are declared nowhere, so each mention is held against the tenants that a caller can have.
fn unknown_tenants(config: &Config) -> Vec<Problem> {
    let (issuers, upstreams) = (&config.settings.issuers, &config.settings.upstreams);
    let of_callers = config.policies.callers.values().filter_map(|caller| caller.grants.tenant.as_ref());
    let of_issuers = issuers.values().flat_map(|issuer| issuer.tenants());
    let known: BTreeSet<_> = of_callers.chain(of_issuers).map(String::as_str).collect();
    let is_complete = issuers.values().all(|issuer| issuer.is_bound());

    let unknown = |subject: &dyn fmt::Display, tenant: &str| {
        let is_near = known.iter().any(|other| text::is_near(tenant, other));
        let is_respelt = known.iter().any(|other| text::fold(other) == text::fold(tenant));
        let report = if is_respelt { Problem::error } else { Problem::warning };
        (!known.contains(tenant) && (is_complete || is_near)).then(|| {
            let hint = text::did_you_mean(tenant, known.iter().copied());
            let message = format!("no caller or issuer has the tenant `{tenant}`");
            report(
                "unknown-tenant",
                subject.to_string(),
                message,
                format!("correct it, or add its callers{hint}"),
            )
        })
    };
    let mut problems = Vec::new();
    for (name, upstream) in upstreams {
        let subject = format!("upstream {name}");
        problems.extend(upstream.tenants.keys().filter_map(|tenant| unknown(&subject, tenant)));
    }
    for (pattern, rule) in &config.policies.access {
        let tables =
            upstreams.get(pattern.upstream()).map(|it| &it.tenants).filter(|tables| !tables.is_empty());
        for tenant in rule.tenants.iter().flatten() {
            let without_table = || {
                tables.filter(|tables| !tables.contains_key(tenant)).map(|_| {
                    let message = format!("it lists the tenant `{tenant}`, which does not see its upstream");
                    let help =
                        format!("add [upstreams.{}.tenants.{tenant}] to pinwall.toml", pattern.upstream());
                    Problem::warning("unknown-tenant", pattern, message, help)
                })
            };
            problems.extend(unknown(pattern, tenant).or_else(without_table));
        }
    }
    problems
}

impl fmt::Display for Unguarded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a guard would not apply as it is written; `pinwall check` lists every such slip")?;
        for Problem { subject, message, help, .. } in self.0.iter().take(MAX_SHOWN) {
            let [subject, message, help] = [subject, message, help].map(|part| text::one_line(part));
            write!(out, "\n  {subject}: {message}\n    help: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Unguarded {}
