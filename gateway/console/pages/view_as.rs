//! The view of one caller or person, exactly as the gateway would resolve it, and what it costs a model.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;

use super::catalog;
use crate::{
    auth::{Claims, Identity, Membership},
    catalog::{ListKind, Offer},
    config::Caller,
    console::{
        Answer, ErrorPage, Visit,
        widgets::{Cell, Facts, Filters, Pager, Table, Tabs, grouped},
    },
    model::text,
};

const KINDS: [ListKind; 6] = [
    ListKind::Tools,
    ListKind::Prompts,
    ListKind::Resources,
    ListKind::Templates,
    ListKind::Skills,
    ListKind::Instructions,
];

#[derive(Template)]
#[template(path = "view_as.htm")]
struct ViewAs {
    tabs: Tabs,
    filters: Filters,
    /// Or what is still to be filled in.
    view: Result<View, String>,
}

struct View {
    tokens: String,
    tools: String,
    others: String,
    is_over_budget: bool,
    facts: Facts,
    offers: Table,
    pager: Pager,
}

pub fn view_as(visit: &Visit) -> Answer {
    let (callers, toolsets) = (visit.callers(), &visit.catalog().config.policies.toolsets);
    let chosen = visit.query().get("caller").and_then(|name| callers.get_key_value(name));
    let seen_toolsets = toolsets.iter().filter(|(_, patterns)| {
        visit.items().any(|item| patterns.iter().any(|pattern| pattern.matches(item.id())))
    });
    let mut filters = Filters::new(visit, "Show")
        .choice(("caller", "Caller", "choose one"), callers.keys())
        .choice(("toolset", "Toolset", "none"), seen_toolsets.map(|(name, _)| name));
    let (members, groups) =
        (visit.groups(), words(visit.query().typed("groups").unwrap_or_default(), &[',']));
    if !members.is_empty() {
        filters = filters.text("groups", "Person's groups", "support, contractors");
    }
    if !groups.is_empty() || chosen.is_some_and(|(_, caller)| caller.issuer.is_some()) {
        filters =
            filters.text("tenant", "Token's tenant", "").text("scopes", "Token's scopes", "a.read b.write");
    }
    let view = match identify(visit, chosen.map(|(name, caller)| (*name, *caller)), groups, &members) {
        Ok(identity) => Ok(view(visit, &identity)?),
        Err(lacking) => Err(lacking),
    };
    visit.show(
        "/catalog",
        "View as a caller",
        &ViewAs { tabs: catalog::tabs("/catalog/view"), filters, view },
    )
}

fn identify(
    visit: &Visit,
    chosen: Option<(&str, &Caller)>,
    groups: BTreeSet<String>,
    members: &BTreeMap<&str, Caller>,
) -> Result<Arc<Identity>, String> {
    let keyring = &visit.catalog().keyring;
    let mut issuer = chosen.and_then(|(_, caller)| caller.issuer.as_ref());
    for group in &groups {
        let own = members.get(&**group).and_then(|member| member.issuer.as_ref());
        let own = own.ok_or_else(|| format!("There is no group {group}."))?;
        if *issuer.get_or_insert(own) != own {
            return Err(format!("The group {group} is for tokens of another issuer."));
        }
    }
    let Some(issuer) = issuer else {
        let (name, _) = chosen.ok_or("Choose a caller to see what its model is shown.")?;
        return keyring.named(name).ok_or_else(|| format!("There is no caller {name}."));
    };
    let scopes = match (visit.query().get("scopes"), chosen.filter(|_| groups.is_empty())) {
        (Some(scopes), _) => words(scopes, &[' ', ',']),
        (None, Some((name, caller))) if caller.any_scopes => {
            return Err(format!("{name} has whatever scopes its token claims. Name them."));
        }
        (None, chosen) => chosen.map(|(_, caller)| caller.grants.scopes.clone()).unwrap_or_default(),
    };
    let claims = Claims {
        scope_limit: None,
        caller: chosen.map_or("any-client", |(name, _)| name).to_owned(),
        subject: visit.person.name.clone(),
        tenants: visit.query().typed("tenant").map(str::to_owned).into_iter().collect(),
        scopes,
        groups: Membership::Named(groups),
        names: Vec::new(),
    };
    keyring.stand_in(issuer, claims).map_err(|flaw| format!("Such a token would be refused: {flaw}."))
}

fn words(typed: &str, separators: &[char]) -> BTreeSet<String> {
    typed.split(separators).map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn view(visit: &Visit, identity: &Identity) -> Result<View, ErrorPage> {
    let (view, grants) = (visit.catalog().view(identity, visit.query().get("toolset")), &identity.grants);
    let tokens = |offer: &Offer| text::estimate_tokens(offer.served().bytes().len());
    let mut offers: Vec<_> = KINDS.iter().flat_map(|kind| &view.list(*kind).offers).collect();
    offers.sort_by_cached_key(|offer| Reverse(tokens(offer)));
    let (shown, pager) = Pager::over(visit, ("page", "Items"), &offers, catalog::PAGE_SIZE)?;
    let row = |offer: &&Offer| {
        let limits = String::from_iter(
            offer.narrowings(grants).map(|(_, it)| format!(", narrowed to {}", it.written)),
        );
        let item = Cell::item(offer.id()).detail(format!("served as {}{limits}", offer.name()));
        [
            item,
            Cell::text(&offer.pin().version),
            Cell::class(offer.side_effect()),
            Cell::number(tokens(offer)),
        ]
    };
    let tools = view.list(ListKind::Tools);
    Ok(View {
        tokens: grouped(view.tokens()),
        tools: grouped(tools.offers.len()),
        others: grouped(offers.len() - tools.offers.len()),
        is_over_budget: view.tokens() > visit.arrival.settings().limits.view_tokens,
        facts: Facts::new([
            ("Tenant", Cell::list(&grants.tenant, "none")),
            ("Groups", Cell::list(&identity.principal.groups, "")),
            ("Scopes", Cell::list(&grants.scopes, "none")),
            ("Clearance", Cell::text(grants.clearance)),
            ("Uses", Cell::list(grants.uses.iter().map(|(items, it)| format!("{items} {it}")), "the newest")),
            ("Narrowed by", Cell::list(grants.narrowed_by.iter().map(ToString::to_string), "")),
            ("Discovery", Cell::text(grants.discovery)),
            ("Gateway's own tools", Cell::list(tools.own.iter().map(|tool| tool.name.as_str()), "")),
        ]),
        offers: Table::new(["Item", "Version", "Class", "Tokens"], shown.iter().map(row), "It sees nothing."),
        pager,
    })
}
