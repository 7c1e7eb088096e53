//! Arguments that look like destinations, and that an item's `sends_to` leaves out.

use super::{Problem, Registry, rules};
use crate::{
    config::Config,
    contract::Contract,
    flow::{ArgumentPath, SendsTo},
    model::{Digest, ItemId},
    pins::{Acceptance, Pin},
};

/// A name that `--accept` takes besides the lint rules'.
pub const UNLABELLED_DESTINATION: &str = "unlabelled-destination";

/// Those that the rule would let through unchecked, if they are destinations.
pub fn left_out(config: &Config, id: &ItemId, contract: Contract<'_>) -> Vec<ArgumentPath> {
    let sends_to = config.labels(id, contract.side_effect).sends_to;
    if sends_to == SendsTo::Anywhere {
        return Vec::new();
    }
    let mut found = contract.destination_arguments();
    found.retain(|path| !sends_to.arguments().iter().any(|label| overlap(label, path)));
    found
}

/// What a reviewer accepts by saying that this argument is no destination.
pub(super) fn acceptance(path: &ArgumentPath) -> Acceptance {
    let path = path.to_string();
    Acceptance { rule: UNLABELLED_DESTINATION.into(), flagged: Digest::of(path.as_bytes()), path }
}

pub fn quoted(paths: &[ArgumentPath]) -> String {
    paths.iter().map(|path| format!("`{path}`")).collect::<Vec<_>>().join(", ")
}

impl Registry<'_> {
    /// For `check`.
    pub(super) fn unlabelled_destinations(&self, id: &ItemId, pin: &Pin) -> Option<Problem> {
        let open = self.unaccepted(id, pin);
        (!open.is_empty()).then(|| problem(id, &open).into_warning())
    }

    /// For `publish`: an error for those that a later version gains, since the label was written without them.
    pub(super) fn new_destinations(&self, id: &ItemId, pin: &Pin, baseline: Option<&Pin>) -> Option<Problem> {
        let open = Some(self.unaccepted(id, pin)).filter(|open| !open.is_empty())?;
        let known =
            baseline.map_or_else(|| open.clone(), |earlier| left_out(self.config, id, earlier.contract()));
        let new = Vec::from_iter(open.iter().filter(|path| !known.contains(path)).cloned());
        Some(if new.is_empty() { problem(id, &open).into_warning() } else { problem(id, &new) })
    }

    /// For `publish`: a name proves nothing, so the reviewer hears of any other text that a way out gains.
    pub(super) fn new_text_arguments(
        &self,
        id: &ItemId,
        pin: &Pin,
        baseline: Option<&Pin>,
    ) -> Option<Problem> {
        let sends_to = self.config.labels(id, pin.side_effect).sends_to;
        let labels = Some(sends_to.arguments()).filter(|labels| !labels.is_empty())?;
        let known = baseline?.contract().other_text_arguments();
        let mut new = pin.contract().other_text_arguments();
        new.retain(|path| !known.contains(path) && !labels.iter().any(|label| overlap(label, path)));
        (!new.is_empty()).then(|| {
            let message = format!("this version takes new text that `sends_to` leaves out: {}", quoted(&new));
            let help = "if that can name where data goes, add it to `sends_to` in the item's own access rule";
            Problem::warning("new-text-argument", id, message, help)
        })
    }

    fn unaccepted(&self, id: &ItemId, pin: &Pin) -> Vec<ArgumentPath> {
        let mut open = left_out(self.config, id, pin.contract());
        open.retain(|path| !rules::is_accepted(pin, &acceptance(path)));
        open
    }
}

/// Those of `new` that `old` does not have.
pub(super) fn added(new: Contract<'_>, old: Option<Contract<'_>>) -> Vec<String> {
    let mut found = new.destination_arguments();
    if let Some(known) = old.filter(|_| !found.is_empty()).map(Contract::destination_arguments) {
        found.retain(|path| !known.contains(path));
    }
    found.iter().map(ToString::to_string).collect()
}

fn problem(id: &ItemId, paths: &[ArgumentPath]) -> Problem {
    let message = format!("`sends_to` leaves out what looks like a destination: {}", quoted(paths));
    let help = format!(
        "add it to `sends_to` in the item's own access rule; if no data goes there, run \
        `pinwall publish {} --accept {UNLABELLED_DESTINATION}`",
        id.shell_word()
    );
    Problem::error(UNLABELLED_DESTINATION, id, message, help)
}

/// Whether one leads to the other, lists aside.
fn overlap(label: &ArgumentPath, path: &ArgumentPath) -> bool {
    let names = label.steps().iter().filter(|step| !ArgumentPath::is_element(step));
    names.zip(path.steps()).all(|(one, other)| one == other)
}
