//! Untrusted sources, the views that read them and their ways out: as a drawing, and one view in full.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use askama::Template;

use super::catalog;
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        request::link,
        widgets::{Cell, Pager, Table, Tabs},
    },
    flow::Mode,
    model::{ItemId, text},
    review::{
        FlowMap, Guard, ViewFlows, WayOut,
        page::{Tone, count},
    },
};

const PATH: &str = "/catalog/flows";
const VIEWS_SHOWN: usize = 10;

#[derive(Template)]
#[template(path = "flows.htm")]
struct Flows {
    tabs: Tabs,
    tone: Tone,
    state: &'static str,
    trusted: Cell,
    sources: Vec<Node>,
    reads: Vec<Edge>,
    views: Vec<Node>,
    sends: Vec<Edge>,
    ways_out: Vec<Node>,
    across: Pager,
    chosen: Option<Chosen>,
}

struct Node {
    name: String,
    detail: String,
    tone: Tone,
    href: String,
    is_chosen: bool,
}

/// From a view to an upstream, each at its [`middle`].
struct Edge {
    from: usize,
    to: usize,
    tone: Tone,
    is_chosen: bool,
}

struct Chosen {
    title: String,
    ways_out: Table,
    ways_pager: Pager,
    sources: Vec<Cell>,
    sources_pager: Pager,
}

/// For each upstream, its items that are at one end of a line, and each view's weakest guard there.
type Ends<'a> = BTreeMap<&'a str, (BTreeSet<&'a ItemId>, BTreeMap<usize, Guard>)>;

pub fn flows(visit: &Visit) -> Answer {
    visit.require_everything()?;
    let config = &visit.catalog().config;
    let map = FlowMap::new(config, visit.items().map(|item| item.pinned()));
    let mut viewers = map.viewers();
    viewers.sort_by_cached_key(|viewer| {
        let ways_out = map.view(viewer).ways_out;
        (
            ways_out.iter().map(|way| safety(way.guard)).min().unwrap_or(safety(Guard::NotNeeded)),
            Reverse(ways_out.len()),
        )
    });
    let (viewers, across) = Pager::over(visit, ("across", "Views"), &viewers, VIEWS_SHOWN)?;
    let views = Vec::from_iter(viewers.iter().map(|viewer| map.view(viewer)));
    let wanted = visit.query().get("view");
    let chosen = views.iter().position(|view| Some(&*view.title()) == wanted).unwrap_or(0);

    let (mut sources, mut ways_out) = (Ends::new(), Ends::new());
    for (index, view) in views.iter().enumerate() {
        view.sources.iter().for_each(|id| join(&mut sources, id, index, Guard::NotNeeded));
        view.ways_out.iter().for_each(|way| join(&mut ways_out, way.item.id(), index, way.guard));
    }
    let edges = |ends: &Ends<'_>| {
        let lines =
            ends.values().enumerate().flat_map(|(end, (_, by))| by.iter().map(move |line| (end, line)));
        let mut edges = Vec::from_iter(lines.map(|(end, (&view, &guard))| Edge {
            from: middle(view, views.len()),
            to: middle(end, ends.len()),
            tone: tone(guard),
            is_chosen: view == chosen,
        }));
        // Drawn last, so on top.
        edges.sort_by_key(|edge| edge.is_chosen);
        edges
    };
    let node = |(index, view): (usize, &ViewFlows<'_>)| Node {
        name: text::one_line(view.name).into(),
        detail: format!("{}, {}", view.kind, if view.exposed { "exposed" } else { "not exposed" }),
        tone: view.ways_out.iter().map(|way| way.guard).min().map_or(Tone::Plain, tone),
        href: link(PATH, &[("across", visit.query().get("across").unwrap_or("1")), ("view", &view.title())]),
        is_chosen: index == chosen,
    };
    let flow = config.policies.flow.as_deref();
    let (state_tone, state) = match flow.map(|flow| flow.mode) {
        None => (
            Tone::Danger,
            "The data-flow rule is off, so text that an agent reads can make it send data out. Run “pinwall review --labels”.",
        ),
        Some(Mode::Observe) => (
            Tone::Caution,
            "The data-flow rule only observes. Run “pinwall flows” to see what it would have held.",
        ),
        Some(Mode::Enforce) => (
            Tone::Fresh,
            "The data-flow rule is enforced: an exposed view sends data only to trusted destinations, unless a person agrees.",
        ),
    };
    let page = Flows {
        tabs: catalog::tabs(PATH),
        tone: state_tone,
        state,
        trusted: Cell::list(flow.iter().flat_map(|flow| &flow.trusted).map(ToString::to_string), "nothing"),
        reads: edges(&sources),
        sends: edges(&ways_out),
        sources: upstreams(&sources),
        ways_out: upstreams(&ways_out),
        views: views.iter().enumerate().map(node).collect(),
        across,
        chosen: views.get(chosen).map(|view| in_full(visit, view)).transpose()?,
    };
    visit.show("/catalog", "Data flow", &page)
}

fn in_full(visit: &Visit, view: &ViewFlows<'_>) -> Result<Chosen, ErrorPage> {
    let mut ways_out = view.ways_out.clone();
    ways_out.sort_by_key(|way| safety(way.guard));
    let (ways_out, ways_pager) = Pager::over(visit, ("page", "Ways out"), &ways_out, catalog::PAGE_SIZE)?;
    let (sources, sources_pager) =
        Pager::over(visit, ("sources", "Sources"), &view.sources, catalog::PAGE_SIZE)?;
    let row = |way: &WayOut<'_>| {
        let others = Some(way.other_guards().join("; ")).filter(|others| !others.is_empty());
        let target = Cell::text(way.target().replace('`', ""));
        [Cell::item(way.item.id()), target, Cell::tag(way.rule(), tone(way.guard)).detail(others)]
    };
    Ok(Chosen {
        title: text::one_line(&view.title()).into(),
        ways_out: Table::new(
            ["Way out", "Sends to", "Guard"],
            ways_out.iter().map(row),
            "It has no way out.",
        ),
        ways_pager,
        sources: sources.iter().map(Cell::item).collect(),
        sources_pager,
    })
}

fn join<'a>(ends: &mut Ends<'a>, id: &'a ItemId, view: usize, guard: Guard) {
    let (items, views) = ends.entry(&id.upstream).or_default();
    items.insert(id);
    views.entry(view).and_modify(|weakest| *weakest = guard.min(*weakest)).or_insert(guard);
}

fn upstreams(ends: &Ends<'_>) -> Vec<Node> {
    let nodes = ends.iter().map(|(&upstream, (items, _))| Node {
        name: upstream.to_owned(),
        detail: count(items.len(), "item"),
        tone: Tone::Plain,
        href: link("/catalog", &[("upstream", upstream)]),
        is_chosen: false,
    });
    nodes.collect()
}

/// In thousandths of the height, which a column's boxes share equally.
fn middle(index: usize, of: usize) -> usize {
    (2 * index + 1) * 500 / of
}

/// Sorts what is open first, and what needs no guard last.
fn safety(guard: Guard) -> (bool, Guard) {
    (guard == Guard::NotNeeded, guard)
}

fn tone(guard: Guard) -> Tone {
    match guard {
        Guard::Off => Tone::Danger,
        Guard::Observed => Tone::Caution,
        Guard::NotNeeded => Tone::Plain,
        Guard::Destinations | Guard::EveryCall => Tone::Fresh,
    }
}
