//! Taking versions out of service. Their records stay.

use std::sync::Arc;

use semver::Version;
use serde::Serialize;

use super::{CLASS_LOWERED, Error, Problem, Registry, Workspace, git, held, impact, rules, today};
use crate::{
    model::{ItemId, ItemPattern, text},
    pins::{PinnedItem, Pins, Retirement, Writer},
};

/// A name that `retire --accept` takes.
pub const TERMS_LIFTED: &str = "terms-lifted";

#[derive(Default, Serialize)]
pub struct Report {
    pub retired: Vec<Retired>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Retired {
    pub item: ItemId,
    pub version: Version,
}

impl Report {
    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }
}

impl Workspace<'_> {
    /// Retires an item, `ITEM@VERSION` or `UPSTREAM/*`: all of it, or nothing if a rule refuses.
    pub fn retire(&self, target: &str, by: Option<String>, accepted: &[String]) -> Result<Report, Error> {
        // Taking something out of service should not wait for a name.
        let by = by.or_else(|| git::user(self.folder)).or_else(|| std::env::var("USER").ok());
        let retirement = Retirement { by: by.unwrap_or_else(|| "unknown".into()), date: today() };

        let writer = Writer::open(self.folder)?;
        let (items, version) = targets(target, writer.pins())?;
        let (mut report, mut changed) = (Report::default(), Vec::new());
        let registry = self.registry(writer.pins());
        for item in items {
            let (after, problems) = registry.retire(item, version.as_ref(), &retirement, accepted);
            let retired =
                item.versions.iter().zip(&after.versions).filter(|(was, now)| was.retired != now.retired);
            report.retired.extend(
                retired.map(|(pin, _)| Retired { item: item.id.clone(), version: pin.version.clone() }),
            );
            report.problems.extend(problems);
            changed.extend(Some(after).filter(|after| after != item));
        }
        drop(registry);
        if report.is_refused() {
            report.retired.clear();
        } else {
            writer.commit(&changed)?;
        }
        Ok(report)
    }
}

impl Registry<'_> {
    /// The item with one version retired, or all of them, and what that does to callers.
    pub fn retire(
        &self,
        item: &PinnedItem,
        version: Option<&Version>,
        retirement: &Retirement,
        accepted: &[String],
    ) -> (PinnedItem, Vec<Problem>) {
        let mut after = item.clone();
        for pin in &mut after.versions {
            if pin.retired.is_none() && version.is_none_or(|version| *version == pin.version) {
                Arc::make_mut(pin).retired = Some(retirement.clone());
            }
        }
        let (id, mut problems) = (&item.id, Vec::new());
        let is_accepted = |rule: &str| accepted.iter().any(|it| it == rule);
        if let (Some(was), Some(now)) = (item.newest(), after.newest()) {
            if now.side_effect < was.side_effect && !is_accepted(CLASS_LOWERED) {
                let help =
                    format!("run `pinwall retire` on the whole item, or add `--accept {CLASS_LOWERED}`");
                problems.push(rules::class_lowered(id, was.side_effect, now.side_effect, help));
            }
            let lifted = held::restrictions(&was.terms, &now.terms);
            if !lifted.is_empty() && !is_accepted(TERMS_LIFTED) {
                let message = format!("{} of {} would no longer apply", lifted.join(" and "), was.version);
                let help =
                    format!("run `pinwall retire` on the whole item, or add `--accept {TERMS_LIFTED}`");
                problems.push(Problem::error(TERMS_LIFTED, id, message, help));
            }
        }
        let sees = self.audience(item);
        for (name, caller) in &self.config.policies.callers {
            let uses = caller.grants.constraint(id);
            let loses = impact::working(item, uses).is_some() && impact::working(&after, uses).is_none();
            if loses && sees(Some(caller)) {
                let help = format!("see `pinwall explain --caller {name} ITEM`");
                problems.push(Problem::warning(
                    "caller-loses-item",
                    id,
                    format!("`{name}` can no longer use it"),
                    help,
                ));
            }
        }
        (after, problems)
    }
}

/// A URI may itself end in something like `@1.0.0`, so the whole text is tried as an item first.
fn targets<'a>(target: &str, pins: &'a Pins) -> Result<(Vec<&'a PinnedItem>, Option<Version>), Error> {
    let pattern = target.parse::<ItemPattern>().map_err(|error| Error::input(error.to_string()))?;
    let whole: Vec<_> = pins.items().filter(|item| pattern.matches(&item.id)).collect();
    if !whole.is_empty() {
        return Ok((whole, None));
    }
    let split =
        target.rsplit_once('@').and_then(|(id, version)| Some((pins.get(&id.parse().ok()?)?, version)));
    let Some((item, wanted)) = split else {
        let known: Vec<_> = pins.items().map(|item| item.id.to_string()).collect();
        let nearest = text::nearest(target, known.iter().map(String::as_str));
        let hint =
            nearest.map_or("the folder pins/ lists what has".into(), |it| format!("did you mean `{it}`?"));
        return Err(Error::input(text::one_line(&format!("`{target}` has no pin; {hint}"))));
    };
    let versions = item.versions.iter().map(|pin| &pin.version);
    match versions.clone().find(|version| version.to_string() == wanted) {
        Some(version) => Ok((vec![item], Some(version.clone()))),
        None => {
            let known = versions.map(ToString::to_string).collect::<Vec<_>>().join(", ");
            Err(Error::input(text::one_line(&format!(
                "`{}` has no version `{wanted}`; it has: {known}",
                item.id
            ))))
        }
    }
}
