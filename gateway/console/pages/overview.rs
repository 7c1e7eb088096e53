//! What needs a person now, the last day's calls, and how each upstream is.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use askama::Template;

use super::catalog;
use crate::{
    audit::read::Hour,
    console::{
        Answer, Visit,
        reach::Reach,
        request::link,
        response::unfinished,
        survey::{self, Change, Survey},
        widgets::{Cell, Table, grouped},
    },
    model::ItemPattern,
    review::{Status, page::Tone},
    store::Suspension,
    upstream::Health,
};

/// Of approvals, and of unknown calls.
const MAX_COUNTED: usize = 1000;

#[derive(Template)]
#[template(path = "overview.htm")]
struct Overview {
    tiles: Vec<Tile>,
    is_calm: bool,
    alarms: Vec<&'static str>,
    chart: Result<Chart, String>,
    upstreams: Table,
}

struct Tile {
    number: String,
    label: &'static str,
    href: &'static str,
    tone: Tone,
}

struct Chart {
    bars: Vec<Bar>,
    ticks: Vec<String>,
    peak: String,
    calls: String,
    refusals: String,
    figures: Table,
    is_whole: bool,
    /// When the first hour began.
    since: String,
}

/// One upstream, as far as this person sees it.
#[derive(Default)]
struct Condition {
    /// `None` if it has nothing to serve, and so is never started.
    health: Option<Health>,
    served: usize,
    refused: usize,
}

/// In hundredths of the chart.
struct Bar {
    left: f64,
    calls: f64,
    refusals: f64,
    label: String,
}

pub fn overview(visit: &Visit) -> Answer {
    let sees_drift = visit.person.sees_everything();
    let changes = if sees_drift { Survey::take(visit.catalog(), |_| true).changes() } else { Vec::new() };
    let reach = Reach::new(visit)?;
    let (suspensions, conditions) = (&reach.suspensions, conditions(visit, &reach));
    let down = conditions.iter().filter(|(_, it)| it.is_down()).count();
    let refused = conditions.iter().map(|(_, it)| it.refused).sum();
    let drifted = changes.iter().filter(|change| change.status != Status::New).count();
    let counts = [
        (visit.waiting_approvals(MAX_COUNTED)?.len(), "Waiting for approval", "/approvals", Tone::Caution),
        (visit.unknown_calls(MAX_COUNTED)?.len(), "Outcome unknown", "/approvals#unknown", Tone::Danger),
        (drifted, "Drifted", "/drift", Tone::Danger),
        (
            refused,
            if refused == 1 { "Item not served" } else { "Items not served" },
            "/catalog?state=not+served",
            Tone::Danger,
        ),
        (suspensions.len(), "Suspended", "/approvals#suspended", Tone::Caution),
        (down, if down == 1 { "Upstream down" } else { "Upstreams down" }, "#upstreams", Tone::Danger),
    ];
    let tile = |(number, label, href, tone): (usize, _, &'static str, _)| Tile {
        number: grouped(number)
            + if number == MAX_COUNTED && href.starts_with("/approvals") { "+" } else { "" },
        label,
        href,
        tone: if number == 0 { Tone::Plain } else { tone },
    };
    let rows = conditions.iter().map(|(name, it)| upstream(visit, name, it, &changes, suspensions));
    let alarms = alarms(visit);
    let page = Overview {
        is_calm: alarms.is_empty() && counts.iter().all(|(number, ..)| *number == 0),
        alarms,
        tiles: counts
            .into_iter()
            .filter(|(_, _, href, _)| sees_drift || *href != "/drift")
            .map(tile)
            .collect(),
        chart: visit.activity().map(|(hours, is_whole)| Chart::of(&hours, is_whole)).map_err(|it| it.message),
        upstreams: match sees_drift {
            true => Table::new(
                ["Upstream", "State", "Items served", "Drift"],
                rows,
                "There are no upstreams yet. Add one to pinwall.toml.",
            ),
            false => Table::new(
                ["Upstream", "State", "Items served"],
                rows.map(|[name, state, served, _]| [name, state, served]),
                "Nothing is open to your tenants.",
            ),
        },
    };
    let reply = visit.show("/", "Overview", &page)?;
    Ok(if page.chart.is_ok_and(|chart| !chart.is_whole) { unfinished(reply) } else { reply })
}

/// What is wrong with this replica itself.
fn alarms(visit: &Visit) -> Vec<&'static str> {
    let services = &visit.console.services;
    let alarms = [
        (
            services.audit.is_shut(),
            "The audit log cannot be written, so calls are refused. The gateway's log says why.",
        ),
        (
            services.is_stale.load(Relaxed),
            "The last edit to the pins or settings is broken, so the earlier ones stay in force. Run “pinwall check”.",
        ),
    ];
    alarms.into_iter().filter_map(|(is_on, alarm)| is_on.then_some(alarm)).collect()
}

/// Each upstream that this person sees, the worst first.
fn conditions<'v>(visit: &'v Visit, reach: &Reach) -> Vec<(&'v str, Condition)> {
    let configured = visit.arrival.settings().upstreams.keys().filter(|_| visit.person.sees_everything());
    let mut all: BTreeMap<_, _> = configured.map(|name| (&**name, Condition::default())).collect();
    for pinned in catalog::pinned(visit) {
        let state = reach.of_item(&pinned.id);
        if state.is_served() || state.is_refused() {
            let condition = all.entry(&pinned.id.upstream).or_default();
            *(if state.is_served() { &mut condition.served } else { &mut condition.refused }) += 1;
        }
    }
    for (name, upstream) in survey::upstreams(visit.catalog()) {
        let seen = upstream.connections().filter(|it| it.is_none() || visit.person.sees_tenant(*it));
        let worst = seen.map(|tenant| upstream.health_for(tenant)).max_by_key(|health| match health {
            Health::Idle => 0,
            Health::Up => 1,
            Health::Down(_) => 2,
        });
        all.entry(name).and_modify(|condition| condition.health = worst);
    }
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, it)| (!it.is_down(), it.refused == 0));
    all
}

impl Condition {
    fn is_down(&self) -> bool {
        matches!(self.health, Some(Health::Down(_)))
    }
}

fn upstream(
    visit: &Visit,
    name: &str,
    Condition { health, served, refused }: &Condition,
    changes: &[Change],
    suspensions: &[Suspension],
) -> [Cell; 4] {
    let whole = ItemPattern::Upstream(name.to_owned());
    let state = match health {
        Some(Health::Down(cause)) => {
            Cell::tag("down", Tone::Danger).detail(visit.person.sees_everything().then(|| cause.to_string()))
        }
        _ if suspensions.iter().any(|it| it.pattern == whole) => Cell::tag("suspended", Tone::Caution),
        Some(Health::Up) => Cell::tag("up", Tone::Fresh),
        Some(Health::Idle) => Cell::tag("idle", Tone::Plain),
        None if *refused > 0 => Cell::tag("not started", Tone::Danger),
        None => Cell::tag("nothing pinned", Tone::Plain),
    };
    let tallies = survey::tally(changes.iter().filter(|change| change.id.upstream == name));
    let is_compared = survey::gaps(visit.catalog(), name).is_empty();
    let drift = match (tallies.is_empty(), is_compared) {
        (true, true) => Cell::faint("none"),
        (true, false) => Cell::text("unknown"),
        (false, _) => Cell::text(tallies.join(", ")),
    };
    let drift =
        drift.link((!tallies.is_empty() || !is_compared).then(|| link("/drift", &[("upstream", name)])));
    let served = match refused {
        0 => Cell::number(*served),
        _ => Cell::styled(format!("{} of {}", grouped(*served), grouped(served + refused)), "number")
            .link(link("/catalog", &[("upstream", name), ("state", "not served")])),
    };
    [Cell::code(name).link(link("/catalog", &[("upstream", name)])), state, served, drift]
}

impl Chart {
    fn of(hours: &[Hour], is_whole: bool) -> Self {
        let peak = hours.iter().map(|hour| hour.calls + hour.refusals).max().unwrap_or(0);
        // The smallest count is still seen.
        let share = |count: u64| if count == 0 { 0.0 } else { (count as f64 * 97.0 / peak as f64).max(1.5) };
        let clock = |hour: &Hour| hour.start.strftime("%R").to_string();
        let bar = |(index, hour): (usize, &Hour)| Bar {
            left: (index as f64 + 0.12) * 100.0 / hours.len() as f64,
            calls: share(hour.calls),
            refusals: share(hour.refusals),
            label: format!(
                "{} UTC: {} calls, {} refusals",
                clock(hour),
                grouped(hour.calls),
                grouped(hour.refusals)
            ),
        };
        let figure =
            |hour: &Hour| [Cell::text(clock(hour)), Cell::number(hour.calls), Cell::number(hour.refusals)];
        Self {
            bars: hours.iter().enumerate().map(bar).collect(),
            ticks: hours.iter().step_by(4).map(clock).collect(),
            peak: grouped(peak),
            calls: grouped(hours.iter().map(|hour| hour.calls).sum::<u64>()),
            refusals: grouped(hours.iter().map(|hour| hour.refusals).sum::<u64>()),
            figures: Table::new(["Hour (UTC)", "Calls", "Refusals"], hours.iter().rev().map(figure), ""),
            is_whole,
            since: hours.first().map(|hour| hour.start.to_string()).unwrap_or_default(),
        }
    }
}

impl Bar {
    fn calls_top(&self) -> f64 {
        100.0 - self.calls
    }

    fn refusals_top(&self) -> f64 {
        self.calls_top() - self.refusals
    }
}
