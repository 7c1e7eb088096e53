//! The view of one caller, exactly as the gateway would resolve it, and what it costs a model.

use std::{cmp::Reverse, sync::Arc};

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
    if chosen.is_some_and(|(_, caller)| caller.issuer.is_some()) {
        filters =
            filters.text("tenant", "Token's tenant", "").text("scopes", "Token's scopes", "a.read b.write");
    }
    let identity = chosen.ok_or_else(|| "Choose a caller to see what its model is shown.".to_owned());
    let view = match identity.and_then(|(name, caller)| identify(visit, name, caller)) {
        Ok(identity) => Ok(view(visit, &identity)?),
        Err(lacking) => Err(lacking),
    };
    visit.show(
        "/catalog",
        "View as a caller",
        &ViewAs { tabs: catalog::tabs("/catalog/view"), filters, view },
    )
}

fn identify(visit: &Visit, name: &str, caller: &Caller) -> Result<Arc<Identity>, String> {
    let keyring = &visit.catalog().keyring;
    let Some(issuer) = &caller.issuer else {
        return keyring.named(name).ok_or_else(|| format!("There is no caller {name}."));
    };
    let scopes = match visit.query().get("scopes") {
        Some(scopes) => scopes.split([' ', ',']).filter(|it| !it.is_empty()).map(str::to_owned).collect(),
        None if caller.any_scopes => {
            return Err(format!("{name} has whatever scopes its token claims. Name them."));
        }
        None => caller.grants.scopes.clone(),
    };
    let tenants = visit.query().typed("tenant").map(str::to_owned).into_iter().collect();
    let claims = Claims {
        caller: name.to_owned(),
        subject: visit.person.name.clone(),
        tenants,
        scopes,
        groups: Membership::default(),
        names: Vec::new(),
    };
    keyring.stand_in(issuer, claims).map_err(|flaw| format!("Such a token would be refused: {flaw}."))
}

fn view(visit: &Visit, identity: &Identity) -> Result<View, ErrorPage> {
    let (view, grants) = (visit.catalog().view(identity, visit.query().get("toolset")), &identity.grants);
    let tokens = |offer: &Offer| text::estimate_tokens(offer.served().bytes().len());
    let mut offers: Vec<_> = KINDS.iter().flat_map(|kind| &view.list(*kind).offers).collect();
    offers.sort_by_cached_key(|offer| Reverse(tokens(offer)));
    let (shown, pager) = Pager::over(visit, ("page", "Items"), &offers, catalog::PAGE_SIZE)?;
    let row = |offer: &&Offer| {
        let item = Cell::item(offer.id()).detail(format!("served as {}", offer.name()));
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
            ("Scopes", Cell::list(&grants.scopes, "none")),
            ("Clearance", Cell::text(grants.clearance)),
            ("Uses", Cell::list(grants.uses.iter().map(|(items, it)| format!("{items} {it}")), "the newest")),
            ("Discovery", Cell::text(grants.discovery)),
            ("Gateway's own tools", Cell::list(tools.own.iter().map(|tool| tool.name.as_str()), "")),
        ]),
        offers: Table::new(["Item", "Version", "Class", "Tokens"], shown.iter().map(row), "It sees nothing."),
        pager,
    })
}
