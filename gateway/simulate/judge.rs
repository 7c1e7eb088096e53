//! The checks of a call, in the pipeline's order, as far as a record allows.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Obstacle, PastCall,
    limits::{Limits, Spending},
    principals,
};
use crate::{
    auth::Identity,
    catalog::{Catalog, Offer},
    config::{Approval, Stage},
    contract::{ValidArguments, Violation},
    flow::{Destination, Flow, Labels, Mode, Reason},
    json::{Raw, Text, pointer_token},
    model::{Digest, ItemKind},
    pins::Pin,
    record::FlowAction,
};

/// Past it, identities are worked out anew.
const MAX_IDENTITIES: usize = 100_000;
/// No record has a call's key, which may have filled a required argument.
const ANY_KEY: &str = "00000000-0000-4000-8000-000000000000";

pub(super) struct Judge<'c> {
    pub catalog: &'c Catalog,
    identities: foldhash::HashMap<Digest, Arc<Identity>>,
    limits: Limits,
}

/// A call that is still in its principal's view.
struct Replay<'a> {
    call: &'a PastCall<'a>,
    identity: &'a Identity,
    offer: &'a Offer,
    /// `None` unless it is a tool call whose arguments were recorded.
    arguments: Option<ValidArguments>,
}

impl<'c> Judge<'c> {
    pub fn new(catalog: &'c Catalog) -> Self {
        Self { catalog, identities: Default::default(), limits: Limits::default() }
    }

    pub fn obstacles(&mut self, call: &PastCall<'_>) -> Vec<Obstacle> {
        self.replay(call).unwrap_or_else(|obstacle| vec![obstacle])
    }

    /// An error is one that ends the call before the other checks.
    fn replay(&mut self, call: &PastCall<'_>) -> Result<Vec<Obstacle>, Obstacle> {
        let limits = &self.catalog.config.settings.limits;
        if call.arguments.as_ref().is_some_and(|arguments| arguments.bytes().len() > limits.request_bytes) {
            return Err(Obstacle::refused("it is longer than `request_bytes`"));
        }
        let identity = self.identify(call)?;
        let offer = self.resolve(call, &identity)?;
        let recorded = call.arguments.as_ref().filter(|_| call.item.kind == ItemKind::Tool);
        let arguments = recorded.map(|arguments| validate(call, arguments, &identity, &offer)).transpose()?;
        let replay = Replay { call, identity: &identity, offer: &offer, arguments };

        let mut obstacles = replay.unseen_by_records();
        obstacles.extend(replay.approval());
        obstacles.extend(replay.flow(self.catalog));
        obstacles.extend(self.limits.charge(&Spending {
            time: call.record.time,
            identity: &identity,
            item: offer.item(),
            arguments: replay.arguments.as_ref().map(|arguments| arguments.text().raw()),
            is_approved: call.was_approved,
        }));
        Ok(obstacles)
    }

    fn identify(&mut self, call: &PastCall<'_>) -> Result<Arc<Identity>, Obstacle> {
        let record = call.record;
        let who =
            (call.caller, &record.subject, &record.issuer, &record.tenant, &record.groups, &record.scopes);
        let key = Digest::of(format!("{who:?} {}", record.source.is_some()).as_bytes());
        if let Some(known) = self.identities.get(&key) {
            return Ok(Arc::clone(known));
        }
        if self.identities.len() >= MAX_IDENTITIES {
            self.identities.clear();
        }
        let identity =
            principals::identify(self.catalog, call, record.scopes.iter().flatten().cloned().collect())?;
        self.identities.insert(key, Arc::clone(&identity));
        Ok(identity)
    }

    /// Each upstream is taken to run what was pinned last.
    fn resolve(&self, call: &PastCall<'_>, identity: &Identity) -> Result<Offer, Obstacle> {
        let offer = self.catalog.explain(identity, &call.item).map_err(|exclusion| {
            self.for_want_of_scopes(call).unwrap_or_else(|| Obstacle::refused(exclusion))
        })?;
        let (item, pin) = (offer.item(), offer.pin());
        if !item.pinned().can_honour(pin, item.newest()) {
            return Err(Obstacle::refused(format_args!(
                "its caller's `uses` holds it at {}, which the upstream cannot honour when it runs {}",
                pin.version,
                item.newest().version
            )));
        }
        let prefix = &item.upstream.settings.prefix;
        match pin_then(call, &offer).filter(|then| *then.served_name(prefix) != **offer.name()) {
            Some(_) => Err(Obstacle::refused(format_args!("it is now served as `{}`", offer.name()))),
            None => Ok(offer),
        }
    }

    /// Where the record lacks its token's scopes, and some scopes would do.
    fn for_want_of_scopes(&self, call: &PastCall<'_>) -> Option<Obstacle> {
        let is_unrecorded = call.record.issuer.is_some() && call.record.scopes.is_none();
        let needed = &self.catalog.item(&call.item).ok().filter(|_| is_unrecorded)?.access.scopes;
        let with_them = principals::identify(self.catalog, call, needed.clone()).ok()?;
        self.catalog.explain(&with_them, &call.item).ok()?;
        let held = &principals::identify(self.catalog, call, BTreeSet::new()).ok()?.grants.scopes;
        let lacking = Vec::from_iter(needed.difference(held).map(String::as_str)).join(", ");
        Some(Obstacle::unknown(
            format_args!("its token, whose scopes were not recorded, needs {lacking}"),
            &(),
        ))
    }
}

impl Replay<'_> {
    /// The checks that need more than a record has.
    fn unseen_by_records(&self) -> Vec<Obstacle> {
        let (item, pin, then) = (self.offer.item(), self.offer.pin(), pin_then(self.call, self.offer));
        let mut obstacles = Vec::new();
        if self.arguments.is_none() {
            let is_compatible =
                |then: &Pin| then.version.major == pin.version.major && then.version <= pin.version;
            // The newest version's narrowing and bindings apply to callers of older ones too.
            let has_same_terms = |then: &Pin| {
                let newest = &item.newest().terms;
                (&then.terms.narrow, &then.terms.bind) == (&newest.narrow, &newest.bind)
            };
            if !then.is_some_and(|then| is_compatible(then) && has_same_terms(then)) {
                let version = if then.is_some_and(is_compatible) { item.newest() } else { pin };
                let reason = format!("its arguments must fit version {}", version.version);
                obstacles.push(Obstacle::without_arguments(reason, &(pin.hash, item.newest().hash)));
            }
            for (whose, narrowing) in
                self.offer.narrowings(&self.identity.grants).filter(|it| !it.1.is_free())
            {
                obstacles.push(Obstacle::without_arguments(
                    format_args!("its arguments must fit {whose}"),
                    &narrowing.digest,
                ));
            }
        }
        let is_ledgered = self.offer.side_effect().is_ledgered();
        if is_ledgered && item.access.require_key {
            obstacles.push(Obstacle::unknown("it needs an idempotency key", &()));
        }
        if item.takes_repeat_token && then.is_some_and(|then| !then.side_effect.is_ledgered()) {
            obstacles.push(Obstacle::unknown("it is held back if it repeats a call without a key", &()));
        }
        if item.access.is_inspected(Stage::Arguments) || item.access.is_inspected(Stage::Results) {
            obstacles.push(Obstacle::unknown("a scanner must allow it", &()));
        }
        obstacles
    }

    fn approval(&self) -> Option<Obstacle> {
        let item = self.offer.item();
        match (&item.access.approval, &self.arguments) {
            (Approval::Never, _) => None,
            _ if self.call.item.kind != ItemKind::Tool => {
                Some(Obstacle::refused("its rule has `approval`, and only tool calls can be approved"))
            }
            _ if self.call.was_approved => None,
            (Approval::When(schema), None) => Some(Obstacle::without_arguments(
                "it needs an approval if its arguments match `approval`",
                schema,
            )),
            (_, Some(arguments)) if !item.needs_approval(arguments) => None,
            _ => Some(Obstacle::held("it needs an approval")),
        }
    }

    fn flow(&self, catalog: &Catalog) -> Option<Obstacle> {
        let (item, record) = (self.offer.item(), self.call.record);
        let (flow, labels) =
            (item.flow.as_deref().filter(|it| it.mode == Mode::Enforce)?, &item.access.labels);
        let was_agreed =
            self.call.was_approved || record.flow.as_deref() == Some(FlowAction::Trusted.as_str());
        if was_agreed
            || !labels.is_guarded()
            || !flow.exposes(catalog.view(self.identity, None).has_untrusted_item())
        {
            return None;
        }
        let unknown = || {
            let reason = "the data-flow rule holds it unless all its destinations are trusted";
            Obstacle::without_arguments(reason, &(&flow.trusted, labels))
        };
        if self.call.item.kind != ItemKind::Tool {
            let has_arguments = self.offer.is_template() || !self.offer.arguments().is_empty();
            return (labels.is_way_out() && has_arguments).then(unknown);
        }
        let arguments = self.arguments.as_ref().map(|arguments| arguments.text().raw());
        let reason = match flow.judge(labels, arguments.unwrap_or(Raw::EMPTY_OBJECT))?.reason {
            // Any other reason holds whatever the arguments are.
            Reason::NoDestination if arguments.is_none() => match self.observed_hold(flow, labels) {
                Some(reason) => reason,
                None => return Some(unknown()),
            },
            reason => reason,
        };
        Some(Obstacle::held(format_args!("the data-flow rule holds it: {}", explained(reason))))
    }

    /// What the rule found at the time while it only observed, unless all of that is trusted now.
    fn observed_hold(&self, flow: &Flow, labels: &Labels) -> Option<Reason> {
        let record = self.call.record;
        let is_trusted = |written: &str| {
            let mut entries = flow.trusted.iter().chain(&labels.trusted);
            Destination::parse(written).is_some_and(|it| entries.any(|entry| entry.covers(&it)))
        };
        let has_untrusted = !record.destinations.as_ref()?.split(", ").all(is_trusted);
        has_untrusted.then_some(Reason::Untrusted)
    }
}

/// The version that the call was made under, if it is still on file.
fn pin_then<'o>(call: &PastCall<'_>, offer: &'o Offer) -> Option<&'o Pin> {
    let recorded: Digest = call.record.pin.as_ref()?.parse().ok()?;
    offer.item().pinned().versions.iter().map(|pin| &**pin).find(|pin| pin.hash == recorded)
}

fn validate(
    call: &PastCall<'_>,
    arguments: &Text,
    identity: &Identity,
    offer: &Offer,
) -> Result<ValidArguments, Obstacle> {
    let rules =
        offer.rules().map_err(|error| Obstacle::refused(format_args!("its schema is unusable: {error}")))?;
    let narrowings = Vec::from_iter(offer.narrowings(&identity.grants).map(|(_, narrowing)| narrowing));
    let key = rules.key_in(arguments.raw()).is_none().then_some(ANY_KEY);
    rules.validate_narrowed(arguments, &identity.principal, key, &narrowings).map_err(|violations| {
        // This report goes into pull requests. A message may quote a value, and a deeper key may be one.
        let earlier = pin_then(call, offer).map(Pin::arguments).unwrap_or_default();
        let name = |Violation { path, .. }: &Violation| {
            let first = path.split('/').nth(1);
            let declared =
                offer.arguments().iter().chain(&earlier).find(|it| Some(&*pointer_token(it)) == first);
            declared.map_or("the top level".to_owned(), |name| format!("`{name}`"))
        };
        let names = Vec::from_iter(BTreeSet::from_iter(violations.iter().map(name)));
        Obstacle::refused(format_args!("its arguments are invalid at {}", names.join(", ")))
    })
}

fn explained(reason: Reason) -> &'static str {
    match reason {
        Reason::Destructive => "the tool is destructive",
        Reason::Anywhere => "the tool can send anywhere",
        Reason::NoDestination => "it names no destination",
        Reason::Unclear | Reason::WholeSite | Reason::TooMany | Reason::Untrusted => {
            "a destination is not trusted"
        }
    }
}
