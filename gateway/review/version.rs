//! Which numbers a change may be published under.

use std::sync::Arc;

use semver::Version;

use crate::{
    model::{ChangeClass, ItemId},
    pins::{Pin, PinnedItem},
};

pub(super) const FIRST: Version = Version::new(1, 0, 0);

/// What a new version is compared with. A retired version is served to nobody, so it counts only when
/// there is no other.
pub(super) fn baseline(item: &PinnedItem) -> Option<&Pin> {
    item.newest().or(item.versions.last()).map(Arc::as_ref)
}

/// The smallest unused version that says as much as `class` does.
pub(super) fn smallest(item: &PinnedItem, baseline: &Version, class: ChangeClass) -> Version {
    let used = item.versions.iter().map(|pin| &pin.version);
    let in_reach = used.filter(|used| class == ChangeClass::Major || used.major == baseline.major);
    let last = in_reach.max().unwrap_or(baseline);
    match class {
        ChangeClass::Major => Version::new(last.major.saturating_add(1), 0, 0),
        ChangeClass::Minor => Version::new(last.major, last.minor.saturating_add(1), 0),
        ChangeClass::Patch | ChangeClass::None => {
            Version::new(last.major, last.minor, last.patch.saturating_add(1))
        }
    }
}

pub(super) fn is_allowed(
    item: &PinnedItem,
    baseline: &Version,
    class: ChangeClass,
    wanted: &Version,
) -> bool {
    let class = class.max(step(baseline, wanted));
    *wanted >= smallest(item, baseline, class) && item.versions.iter().all(|pin| pin.version != *wanted)
}

/// How large a change these two numbers announce.
pub(super) fn step(from: &Version, to: &Version) -> ChangeClass {
    match (from.major == to.major, from.minor == to.minor) {
        (false, _) => ChangeClass::Major,
        (true, false) => ChangeClass::Minor,
        (true, true) => ChangeClass::Patch,
    }
}

/// The item as it would be with one more version.
pub(super) fn with_version(id: &ItemId, item: Option<&PinnedItem>, pin: Arc<Pin>) -> PinnedItem {
    let mut versions = item.map(|item| item.versions.clone()).unwrap_or_default();
    versions.insert(versions.partition_point(|earlier| earlier.version < pin.version), pin);
    PinnedItem { id: id.clone(), versions }
}
