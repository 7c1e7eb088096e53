//! Whether this installation would work on this host, and what to fix.

mod broker;
mod permissions;
mod report;
mod sandbox;
mod scanners;
mod secrets;
mod services;
mod upstreams;

use report::Area;
pub use report::{Check, Report, Status};

use crate::{
    app::{Loaded, until_interrupted},
    config::{Config, Folder, Reference, Settings},
    credentials::Vault,
    model::Failure,
    pins::Pins,
    review::{Fetches, Records, Registry, page::count, token_problems},
    upstream::Context,
};

/// `offline` starts no upstream, and contacts no database, identity provider or scanner. Fails only if it is
/// interrupted.
pub async fn examine(folder: &Folder, offline: bool, progress: &dyn Fn(&str)) -> Result<Report, Failure> {
    let mut report = Report::default();
    let (config, references) = match Config::load(folder).and_then(|it| Ok((it, Reference::load(folder)?))) {
        Ok(read) => read,
        Err(problems) => {
            report.on(Area::Config, "files").error(problems, "the other checks wait for these");
            return Ok(report);
        }
    };
    let settings = &config.settings;
    listener(settings, &mut report);
    tokens(&config, &mut report);
    let pins = pins(&config, folder, &mut report);
    let unfilled = secrets::check(settings, &references, folder, &mut report);
    permissions::check(&references, folder, &mut report);
    let unfit = sandbox::check(settings, &references, folder, &mut report);
    let context = Context::new(folder, settings.limits, Vault::new(folder, settings));
    let visit = upstreams::Visit { config: &config, pins: &pins, context: &context };
    let obstacle = |name: &str| match name {
        _ if offline => Some("`--offline` was given"),
        _ if unfilled.under(&format!("upstreams.{name}")) => Some("a secret is missing"),
        _ => unfit.contains(&name).then_some("its sandbox is refused"),
    };
    let checked = until_interrupted(async {
        progress("checking the store and the issuers");
        services::check(settings, folder, &unfilled, offline, &mut report).await;
        scanners::check(settings, folder, &unfilled, offline, &mut report).await;
        broker::check(settings, folder, &unfilled, offline, &mut report).await;
        progress("trying the upstreams");
        visit.check(obstacle, &mut report).await;
    });
    let checked = checked.await;
    context.shut_down().await;
    checked?;
    report.sort();
    Ok(report)
}

fn listener(settings: &Settings, report: &mut Report) {
    let upstreams = count(settings.upstreams.len(), "upstream");
    report.on(Area::Config, "files").ok(format_args!("valid, with {upstreams}"));
    let is_fronted = settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
    if !settings.listen.ip().to_canonical().is_loopback() && settings.tls.is_none() && !is_fronted {
        report.on(Area::Config, "listen").warning(
            "keys and tokens cross the network in the clear",
            "add [tls], or put a proxy in front and give its HTTPS address as `public_url`",
        );
    }
}

fn tokens(config: &Config, report: &mut Report) {
    for problem in token_problems(config) {
        let check = report.on(Area::Identity, &problem.subject);
        if problem.is_error() {
            check.error(problem.message, problem.help);
        } else {
            check.warning(problem.message, problem.help);
        }
    }
}

/// Returns no pins if they are unsound.
fn pins(config: &Config, folder: &Folder, report: &mut Report) -> Pins {
    let (check, help) = (report.on(Area::Config, "pins"), "`pinwall check` says more");
    let pins = match Loaded::read(folder).and_then(|_| Ok(Pins::load(folder)?)) {
        Ok(pins) => pins,
        Err(error) => {
            check.error(error, help);
            return Pins::default();
        }
    };
    let problems = Registry::new(config, &pins, &Fetches::new(), Box::new(|| Records::Absent)).check();
    match (pins.items().count(), problems.iter().filter(|problem| problem.is_error()).count()) {
        (0, 0) => check
            .warning("there are none, so nothing is served", "run `pinwall fetch`, then `pinwall review`"),
        (items, 0) => check.ok(format_args!("{}, true to the hashes and the rules", count(items, "item"))),
        (_, errors) => check.error(count(errors, "broken rule"), help),
    }
    pins
}
