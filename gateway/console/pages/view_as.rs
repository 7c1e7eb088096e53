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
        reach::{Reach, State},
        widgets::{Cell, Facts, Filters, Pager, Table, Tabs, grouped},
    },
    model::{ItemKind, text},
};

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
    /// How many are listed, though a call would be refused.
    refused: usize,
    is_over_budget: bool,
    facts: Facts,
    offers: Table,
    pager: Pager,
}

pub fn view_as(visit: &Visit) -> Answer {
    let (callers, toolsets) = (visit.callers(), &visit.catalog().config.policies.toolsets);
    let chosen = visit.query().typed("caller").map(|name| spelled(name, callers.keys().copied()));
    let chosen = chosen.and_then(|name| callers.get_key_value(&*name));
    let seen_toolsets = toolsets.iter().filter(|(_, patterns)| {
        visit.items().any(|item| patterns.iter().any(|pattern| pattern.matches(item.id())))
    });
    let mut filters = Filters::new(visit, "Show")
        .choice(("caller", "Caller", "choose one"), callers.keys())
        .choice(("toolset", "Toolset", "none"), seen_toolsets.map(|(name, _)| name));
    let (members, groups) =
        (visit.groups(), words(visit.query().typed("groups").unwrap_or_default(), &[',']));
    let groups: BTreeSet<_> = groups.iter().map(|name| spelled(name, members.keys().copied())).collect();
    if !members.is_empty() {
        filters = filters.text("groups", "Person's groups", "support, contractors");
    }
    if !groups.is_empty() || chosen.is_some_and(|(_, caller)| caller.issuer.is_some()) {
        filters =
            filters.text("tenant", "Token's tenant", "").text("scopes", "Token's scopes", "a.read b.write");
    }
    let filters = filters.text("q", "Name, text or owner", "");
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
        (Some(scopes), _) => {
            let needed: BTreeSet<_> =
                visit.items().flat_map(|item| &item.access.scopes).map(String::as_str).collect();
            words(scopes, &[' ', ',']).iter().map(|scope| spelled(scope, needed.iter().copied())).collect()
        }
        (None, Some((name, caller))) if caller.any_scopes => {
            return Err(format!("{name} has whatever scopes its token claims. Name them."));
        }
        (None, chosen) => chosen.map(|(_, caller)| caller.grants.scopes.clone()).unwrap_or_default(),
    };
    let tenants = visit.items().filter_map(|item| item.access.tenants.as_ref()).flatten().map(String::as_str);
    let tenants = Vec::from_iter(tenants.filter(|tenant| visit.person.sees_tenant(Some(tenant))));
    let caller = chosen.map_or("any-client", |(name, _)| name);
    let evident = visit.catalog().config.evident_tenant(issuer, caller).filter(|_| !groups.is_empty());
    let tenant = visit.query().typed("tenant").map(|name| spelled(name, tenants));
    let claims = Claims {
        scope_limit: None,
        caller: caller.to_owned(),
        subject: visit.person.name.clone(),
        tenants: tenant.or(evident.map(str::to_owned)).into_iter().collect(),
        scopes,
        groups: Membership::Named(groups),
        names: Vec::new(),
    };
    match keyring.stand_in(issuer, claims) {
        Ok(identity) if visit.person.sees_tenant(identity.grants.tenant.as_deref()) => Ok(identity),
        Err(flaw) if visit.person.sees_everything() => Err(format!("Such a token would be refused: {flaw}.")),
        _ => Err("Such a token would be refused, or is not of one of your tenants.".into()),
    }
}

/// The known name that was meant, whatever letter case it was typed in.
fn spelled<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let alike = known.into_iter().filter(|name| text::is_same_name(name, typed));
    alike.max_by_key(|name| *name == typed).unwrap_or(typed).to_owned()
}

fn words(typed: &str, separators: &[char]) -> BTreeSet<String> {
    typed.split(separators).map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn view(visit: &Visit, identity: &Identity) -> Result<View, ErrorPage> {
    let (view, grants) = (visit.catalog().view(identity, visit.query().get("toolset")), &identity.grants);
    let (reach, has_words) = (Reach::new(visit)?, catalog::has_words(visit));
    let state = |offer| reach.of_caller(offer, Some(&identity.principal.caller), grants.tenant.as_deref());
    let offers = ListKind::ALL.iter().flat_map(|kind| &view.list(*kind).offers);
    let mut offers = Vec::from_iter(offers.map(|offer| (offer, state(offer))));
    let served = offers.iter().filter(|(_, state)| state.is_served());
    let (tools, others): (Vec<_>, Vec<_>) = served.partition(|(offer, _)| offer.id().kind == ItemKind::Tool);
    let (tools, others, listed) = (tools.len(), others.len(), offers.len());
    offers.retain(|(offer, _)| has_words(offer.item().pinned()));
    offers.sort_by_cached_key(|(offer, state)| (state.is_served(), Reverse(offer.tokens())));
    let (shown, pager) = Pager::over(visit, ("page", "Items"), &offers, catalog::PAGE_SIZE)?;
    let row = |(offer, state): &(&Offer, State)| {
        let limits = String::from_iter(
            offer.narrowings(grants).map(|(_, it)| format!(", narrowed to {}", it.written)),
        );
        let item = Cell::item(offer.id()).detail(format!("listed as {}{limits}", offer.name()));
        [
            item,
            Cell::text(&offer.pin().version),
            Cell::class(offer.side_effect()),
            Cell::number(offer.tokens()),
            reach.cell(offer.id(), state),
        ]
    };
    let own = &view.list(ListKind::Tools).own;
    Ok(View {
        tokens: grouped(view.tokens()),
        tools: grouped(tools),
        others: grouped(others),
        refused: listed - tools - others,
        is_over_budget: view.tokens() > visit.arrival.settings().limits.view_tokens,
        facts: Facts::new([
            ("Tenant", Cell::list(&grants.tenant, "none")),
            ("Groups", Cell::list(&identity.principal.groups, "")),
            ("Scopes", Cell::list(&grants.scopes, "none")),
            ("Clearance", Cell::text(grants.clearance)),
            ("Uses", Cell::list(grants.uses.iter().map(|(items, it)| format!("{items} {it}")), "the newest")),
            ("Narrowed by", Cell::list(grants.narrowed_by.iter().map(ToString::to_string), "")),
            ("Discovery", Cell::text(grants.discovery)),
            ("Gateway's own tools", Cell::list(own.iter().map(|tool| tool.name.as_str()), "")),
        ]),
        offers: Table::new(
            ["Item", "Version", "Class", "Tokens", "State"],
            shown.iter().map(row),
            if listed == 0 { "It sees nothing." } else { "Nothing in its view matches." },
        ),
        pager,
    })
}
