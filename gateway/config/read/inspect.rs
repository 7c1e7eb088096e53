//! `[inspect.NAME]`

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Names,
    field::Field,
    keys::{Setting, keys},
    policies::patterns,
    values::{Map, Size, Templated, Text, Time, WebAddress, kinds, some_of, word_kinds},
};
use crate::{
    config::{ScannerSettings, Stage},
    model::is_upstream_name,
};

keys! {
    /// A scanner that sees arguments and results
    pub ScannerKeys {
        /// Where they are posted
        #[required = "add `url = \"https://…\"`"]
        #[example = "https://dlp.example.com/inspect"]
        url: WebAddress,
        /// The key that signs those posts
        secret: Templated,
        /// The items that it covers. Without it, all
        #[example = "x/*"]
        items: Items,
        /// What it sees. Without it, both
        on: Stages = BTreeSet::from([Stage::Arguments, Stage::Results]),
        /// For its answer. None in time is a denial
        timeout: Time = Duration::from_secs(5),
        /// The largest post or answer. A larger one is a denial
        max_bytes: Size = 16 << 20,
    }
}

kinds! {
    /// Its patterns are read apart, since that takes the upstreams' names.
    Items: () = filled, some_of::<Text>();
    Stages: BTreeSet<Stage> = stages, some_of::<Stage>();
}

word_kinds!(Stage);

/// By name.
pub(super) fn read_all<'a>(
    tables: &Setting<'a, Map<ScannerKeys<'a>>>,
    upstreams: &Names<'_>,
) -> Vec<Arc<ScannerSettings>> {
    let scanners = tables.tables().filter_map(|(field, keys)| scanner(field, &keys?, upstreams));
    let mut scanners = Vec::from_iter(scanners.map(Arc::new));
    scanners.sort_by(|one, other| one.name.cmp(&other.name));
    scanners
}

fn scanner(field: Field<'_>, keys: &ScannerKeys<'_>, upstreams: &Names<'_>) -> Option<ScannerSettings> {
    if !is_upstream_name(field.name()) {
        field.bad_key::<()>("this cannot be a scanner's name", "write up to 64 letters, digits, `_` and `-`");
    }
    Some(ScannerSettings {
        name: field.name().to_owned(),
        secret: keys.secret.get(),
        items: keys.items.checked(|list, ()| patterns(list, upstreams)),
        on: keys.on.get(),
        timeout: keys.timeout.get(),
        max_bytes: keys.max_bytes.get(),
        url: keys.url.get()?,
    })
}

fn stages(list: Field<'_>) -> Option<BTreeSet<Stage>> {
    filled(list)?;
    list.list(Field::read::<Stage>)
}

/// An empty list would turn the scanner off unseen.
fn filled(list: Field<'_>) -> Option<()> {
    if list.is_empty_list() {
        let message = format!("`{}` is empty, so the scanner would see nothing", list.name());
        return list.bad_value(message, "fill it, or remove it to have the scanner see everything");
    }
    Some(())
}
