//! Going through every caller, hidden name and route, and then timing each route.

use std::{io, net::SocketAddr, sync::Arc};

use tokio::time::timeout;
use url::Url;

use super::{
    Difference, Finding, Options, Report,
    client::{Answer, Client},
    listings,
    names::{Kind, Name},
    rehearsal::Rehearsal,
    report::{RouteReport, ViewReport},
    routes::{LISTS, ROUTES, Route},
    timing::Timing,
    vantage::{Census, Target, Vantage},
};
use crate::{auth::Identity, model::Revision, net::Pool};

/// How many names a route is timed with, drawn evenly from all that it was taken with.
const TIMED_NAMES: usize = 256;
/// A difference in time counts only if it shows this often in a row, each time against new twins.
const ROUNDS: usize = 3;

struct Survey<'a> {
    census: Census<'a>,
    options: &'a Options,
    report: Report,
}

/// One route in one revision.
struct Lane {
    route: &'static Route,
    report: RouteReport,
    timed: Vec<(Arc<Vantage>, Target)>,
    candidates: usize,
}

/// Asks whatever answers at `address`.
pub(super) async fn run(rehearsal: &Rehearsal, address: SocketAddr, options: &Options) -> io::Result<Report> {
    let pool = Url::parse(&format!("http://{address}")).ok().as_ref().and_then(Pool::new);
    let pool = pool.ok_or(io::ErrorKind::InvalidInput)?;
    let mut survey = Survey { census: Census::take(rehearsal), options, report: Report::default() };
    let routes = ROUTES.iter().filter(|route| survey.takes(route.name));
    let mut lanes: Vec<_> =
        routes.flat_map(|route| route.revisions.iter().map(move |it| Lane::new(route, *it))).collect();

    let surveying = async {
        for (caller, key) in &rehearsal.keys {
            (options.progress)(&format!("Asking as {caller}"));
            let identity = rehearsal.loaded.caller(caller).map_err(io::Error::other)?;
            let toolsets = survey.census.open_toolsets(&identity).into_iter().map(Some);
            for toolset in std::iter::once(None).chain(toolsets) {
                let client = Client::open(&pool, key, toolset).await?;
                let vantage = Arc::new(Vantage::new(rehearsal, &identity, toolset, client));
                survey.look_from(&vantage, &identity, &mut lanes).await?;
            }
        }
        for lane in &mut lanes {
            (options.progress)(&format!("Timing {}", lane.route.name));
            survey.time(lane).await?;
        }
        io::Result::Ok(())
    };
    let complete = timeout(options.time_limit, surveying).await.ok().transpose()?.is_some();
    let routes = lanes.into_iter().map(|lane| lane.report).filter(|route| route.pairs > 0).collect();
    Ok(Report { complete, routes, ..survey.report })
}

impl Survey<'_> {
    async fn look_from(
        &mut self,
        vantage: &Arc<Vantage>,
        identity: &Identity,
        lanes: &mut [Lane],
    ) -> io::Result<()> {
        let targets = self.census.targets(identity, vantage);
        if self.takes(LISTS) {
            let instructions = self.census.hidden_instructions(identity, vantage);
            listings::check_greetings(vantage, &instructions, &mut self.report).await?;
            listings::check_lists(vantage, &targets, &mut self.report).await?;
        }
        for target in &targets {
            let (kind, twin) = (target.name.kind, self.invent(vantage, target)?);
            let is_open = |route: &Route| route.kind == kind && (vantage.is_deferred || !route.is_deferred);
            for lane in lanes.iter_mut().filter(|lane| is_open(lane.route)) {
                self.compare(lane, vantage, target, &twin).await?;
            }
            if kind == Kind::Tool && vantage.is_deferred && self.takes(LISTS) {
                listings::check_search(vantage, target, &mut self.report).await?;
            }
        }
        let (caller, toolset) = (vantage.caller.clone(), vantage.toolset.clone());
        self.report.views.push(ViewReport { caller, toolset, hidden: targets.len() });
        Ok(())
    }

    async fn compare(
        &mut self,
        lane: &mut Lane,
        vantage: &Arc<Vantage>,
        target: &Target,
        twin: &Name,
    ) -> io::Result<()> {
        let hidden = self.ask(lane, vantage, &target.name).await?;
        let invented = self.ask(lane, vantage, twin).await?;
        if lane.report.pairs == 0 {
            lane.report.answer = hidden.gist();
        }
        lane.report.pairs += 1;
        let Some((difference, sides)) = hidden.compare(&invented, [&target.name, twin]) else {
            if vantage.can_time(&target.name) {
                lane.consider(vantage, target);
            }
            return Ok(());
        };
        // The known departure goes exactly so far: the URI is refused like one that no template covers.
        let uncovered = Name::new(Kind::Resource, String::new());
        let is_known = target.is_closed
            && hidden.compare(&self.ask(lane, vantage, &uncovered).await?, [&target.name, twin]).is_none();
        if is_known && self.options.allow_closed {
            self.report.allowed += 1;
        } else {
            let difference = if is_known { Difference::Closed } else { difference };
            self.report.add(lane.finding(difference, sides).of(vantage, &target.item));
        }
        Ok(())
    }

    async fn time(&mut self, lane: &mut Lane) -> io::Result<()> {
        if lane.timed.is_empty() || self.options.samples == 0 {
            return Ok(());
        }
        let mut timing = self.sample(lane).await?;
        let is_slower = timing.t > 0.0;
        let holds = |timing: Timing| timing.differs() && (timing.t > 0.0) == is_slower;
        lane.report.rounds = 1;
        while holds(timing) && lane.report.rounds < ROUNDS {
            timing = self.sample(lane).await?;
            lane.report.rounds += 1;
        }
        lane.report.timing = Some(timing);
        if holds(timing) {
            let sides =
                [format!("{} µs, t = {}", timing.hidden_us, timing.t), format!("{} µs", timing.invented_us)];
            self.report.add(lane.finding(Difference::Timing, sides));
        }
        Ok(())
    }

    /// Each pair goes in a random order, so that whatever else the machine does hits both kinds alike.
    async fn sample(&mut self, lane: &Lane) -> io::Result<Timing> {
        let twins = lane.timed.iter().map(|(vantage, target)| self.invent(vantage, target));
        let twins = twins.collect::<io::Result<Vec<_>>>()?;
        let mut times = [Vec::new(), Vec::new()];
        for ((vantage, target), twin) in lane.timed.iter().zip(&twins).cycle().take(self.options.samples / 2)
        {
            let (names, first) = ([&target.name, twin], fastrand::usize(..2));
            for side in [first, 1 - first] {
                times[side].push(self.ask(lane, vantage, names[side]).await?.time.as_secs_f64() * 1e6);
            }
        }
        Ok(Timing::of(times))
    }

    async fn ask(&mut self, lane: &Lane, vantage: &Vantage, name: &Name) -> io::Result<Answer> {
        self.report.requests += 1;
        vantage.client.ask(lane.report.revision, (lane.route.ask)(name)).await
    }

    fn invent(&self, vantage: &Vantage, target: &Target) -> io::Result<Name> {
        let no_twin = || io::Error::other(format!("no name like that of {} is free", target.item));
        self.census.invent(vantage, target).ok_or_else(no_twin)
    }

    fn takes(&self, route: &str) -> bool {
        self.options.routes.is_empty() || self.options.routes.iter().any(|chosen| chosen == route)
    }
}

impl Lane {
    fn new(route: &'static Route, revision: Revision) -> Self {
        let (pairs, answer, timing, rounds) = Default::default();
        let report = RouteReport { route: route.name, revision, pairs, answer, timing, rounds };
        Self { route, report, timed: Vec::new(), candidates: 0 }
    }

    /// Gives every name that it is shown the same chance of being timed.
    fn consider(&mut self, vantage: &Arc<Vantage>, target: &Target) {
        self.candidates += 1;
        let entry = || (Arc::clone(vantage), target.clone());
        if self.timed.len() < TIMED_NAMES {
            self.timed.push(entry());
        } else if let Some(place) = self.timed.get_mut(fastrand::usize(..self.candidates)) {
            *place = entry();
        }
    }

    fn finding(&self, difference: Difference, sides: [String; 2]) -> Finding {
        Finding::new(self.route.name, self.report.revision, difference, sides)
    }
}
