//! Taking versions out of service. Their records stay.

use std::sync::Arc;

use semver::Version;

use super::{CLASS_LOWERED, Problem, Registry, impact, rules};
use crate::pins::{PinnedItem, Retirement};

impl Registry<'_> {
    /// The item with one version retired, or all of them, and what that does to callers.
    pub fn retire(
        &self,
        item: &PinnedItem,
        version: Option<&Version>,
        retirement: &Retirement,
        may_lower_class: bool,
    ) -> (PinnedItem, Vec<Problem>) {
        let mut after = item.clone();
        for pin in &mut after.versions {
            if pin.retired.is_none() && version.is_none_or(|version| *version == pin.version) {
                Arc::make_mut(pin).retired = Some(retirement.clone());
            }
        }
        let (id, mut problems) = (&item.id, Vec::new());
        if let (Some(was), Some(now)) = (item.newest(), after.newest()) {
            if now.side_effect < was.side_effect && !may_lower_class {
                let help =
                    format!("run `pinwall retire` on the whole item, or add `--accept {CLASS_LOWERED}`");
                problems.push(rules::class_lowered(id, was.side_effect, now.side_effect, help));
            }
            if (&now.terms.narrow, &now.terms.bind) != (&was.terms.narrow, &was.terms.bind) {
                let message = format!("the narrowing and bindings of {} no longer apply", was.version);
                let help =
                    format!("to keep them, run `pinwall publish {}` with those flags", id.shell_word());
                problems.push(Problem::warning("terms-lifted", id, message, help));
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
