//! The `narrow` tables of groups and callers, held against the arguments of the pins that they limit.

use std::collections::BTreeSet;

use super::{
    Problem,
    slips::{Items, Slip},
};
use crate::{
    config::{Config, Narrower},
    contract::{Guard, Misfit, Narrowing},
    json::pointer_token,
    model::{ItemKind, ItemPattern, text},
    pins::{Pin, PinnedItem},
};

const UNFIT: &str = "unfit-narrowing";

pub(super) fn in_tables(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let mut slips = Vec::new();
    for (whose, table) in &config.policies.narrowings {
        for (pattern, written) in table {
            let entry = Entry { whose, pattern };
            let narrowing = Narrowing::compile(pattern, written);
            let faults = match &narrowing {
                Ok(_) => Guard::RequiringNarrowing.idle_keywords(written),
                Err(error) => vec![format!("is not a usable JSON Schema: {error}")],
            };
            if let (Ok(narrowing), []) = (&narrowing, &faults[..]) {
                let has_own = |item: &PinnedItem| table.contains_key(&ItemPattern::Item(item.id.clone()));
                let matched = items.values().copied().filter(|item| pattern.matches(&item.id));
                slips.extend(entry.misfits(narrowing, matched, has_own));
            }
            slips.extend(faults.iter().map(|fault| entry.slip("invalid-narrowing", pattern, fault)));
        }
    }
    slips
}

struct Entry<'a> {
    whose: &'a Narrower,
    pattern: &'a ItemPattern,
}

impl Entry<'_> {
    /// An item's own entry must fit it. An upstream's is for those of its items that have the arguments.
    /// An older version that lacks one needs no slip: its calls are refused, or it is hidden.
    fn misfits<'i>(
        &self,
        narrowing: &Narrowing,
        items: impl Iterator<Item = &'i PinnedItem>,
        has_own: impl Fn(&PinnedItem) -> bool,
    ) -> Vec<Slip> {
        let is_shared = matches!(self.pattern, ItemPattern::Upstream(_));
        let (mut slips, mut anywhere) = (Vec::new(), BTreeSet::new());
        for (item, pin) in items.filter_map(|item| Some((item, item.newest()?))) {
            let arguments = pin.arguments();
            if !is_shared || !has_own(item) {
                let faults = match is_shared {
                    true => shared_faults(narrowing, item, pin, &arguments),
                    false => own_faults(narrowing, pin, &arguments),
                };
                let subject = ItemPattern::Item(item.id.clone());
                slips.extend(faults.iter().map(|fault| self.slip(UNFIT, &subject, fault)));
            }
            anywhere.extend(arguments);
        }
        for name in narrowing.arguments.difference(&anywhere).filter(|_| is_shared) {
            let hint = text::did_you_mean(name, anywhere.iter().map(String::as_str));
            let slip = self.slip(UNFIT, self.pattern, &format!("names `{name}`, which no pin has{hint}"));
            // Unless it is a slip for one that is there, its tool may be the next to be published.
            let is_misspelt = anywhere
                .iter()
                .any(|other| text::is_near(name, other) && !narrowing.arguments.contains(other));
            slips.push(Slip { unguarded: slip.unguarded.filter(|_| is_misspelt), ..slip });
        }
        slips
    }

    fn slip(&self, rule: &'static str, subject: &ItemPattern, fault: &str) -> Slip {
        let message = format!("\"{}\" in {} {fault}", self.pattern, self.whose);
        let help = "correct it in policies/*.toml, then run `pinwall check`";
        Slip { problem: Problem::error(rule, subject, message, help), unguarded: Some(subject.clone()) }
    }
}

fn own_faults(narrowing: &Narrowing, pin: &Pin, arguments: &[String]) -> Vec<String> {
    let lacked = narrowing.arguments.iter().filter(|name| !arguments.contains(name));
    match pin.kind {
        ItemKind::Tool => {
            let bound = lacked.filter(|name| pin.terms.bind.contains_key(*name));
            let bound = bound.map(|name| format!("names `{name}`, which is bound"));
            bound.chain(misfits(narrowing, pin).map(|misfit| misfit.message)).collect()
        }
        ItemKind::Prompt => {
            let hint = |name| text::did_you_mean(name, arguments.iter().map(String::as_str));
            lacked
                .map(|name| format!("names `{name}`, which is not an argument of this prompt{}", hint(name)))
                .collect()
        }
        _ if narrowing.is_free() => Vec::new(),
        _ => vec!["limits arguments, which only tools and prompts have; write {} to leave it free".into()],
    }
}

fn shared_faults(narrowing: &Narrowing, item: &PinnedItem, pin: &Pin, arguments: &[String]) -> Vec<String> {
    if pin.kind != ItemKind::Tool || !narrowing.names_any(arguments) {
        return Vec::new();
    }
    let lacked = Vec::from_iter(narrowing.arguments.iter().filter(|name| !arguments.contains(name)));
    let is_for_others =
        |misfit: &Misfit| lacked.iter().any(|it| misfit.reference == format!("/{}", pointer_token(it)));
    let mut faults =
        Vec::from_iter(misfits(narrowing, pin).filter(|it| !is_for_others(it)).map(|it| it.message));
    // The tool stays in the view for its other arguments, so one that was renamed would be free.
    let earlier = item.versions.iter().rev().find(|earlier| earlier.version < pin.version);
    let earlier = earlier.map(|earlier| earlier.arguments()).unwrap_or_default();
    let added = Vec::from_iter(
        arguments.iter().filter(|it| !earlier.contains(it) && !narrowing.arguments.contains(*it)),
    );
    if let Some((gone, new)) = lacked.iter().find(|name| earlier.contains(name)).zip(added.first()) {
        faults.push(format!(
            "names `{gone}`, which has given way to `{new}`; narrow that, or give the tool an entry"
        ));
    }
    faults
}

fn misfits(narrowing: &Narrowing, pin: &Pin) -> impl Iterator<Item = Misfit> + use<> {
    let fit = pin.contract_for(&pin.definition.unpacked()).fit(Guard::RequiringNarrowing, &narrowing.written);
    fit.misfits.into_iter()
}
