//! What a reviewer needs to know about each item that differs.

use semver::Version;
use serde::Serialize;

use super::{
    Pending, Registry, Selection, Status,
    code::edits_of,
    destinations, digest,
    edit::{Edit, Span},
    hint::likely_class,
    impact::{Affected, Outlook},
    openings::Opening,
    rules, version,
};
use crate::{
    contract::{
        Change, Classification, Contract, Draft, Finding, Rule, Severity, Terms, lint, skill::Skill,
        suggest_ignores,
    },
    json::Value,
    model::{ChangeClass, Digest, ItemId, ItemKind, SideEffect, text},
    pins::{Pin, PinnedItem, in_parallel},
};

#[derive(Debug, Serialize)]
pub struct Report<'a> {
    /// For `publish --expect`.
    pub digest: Digest,
    /// The git revision that the folder was compared with. Without one, the fetch was compared with the pins.
    pub base: Option<String>,
    /// Flagged ones first, then breaking ones.
    pub changes: Vec<Difference<'a>>,
    pub access: Vec<AccessChange>,
    pub ways_out: Vec<Opening>,
    pub settings: Vec<SettingChange>,
    /// What could not be compared, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference<'a> {
    pub item: &'a ItemId,
    pub status: Status,
    /// `None` for a new item.
    pub class: Option<ChangeClass>,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub side_effect: Option<SideEffect>,
    /// Why the class is what it is.
    pub reasons: Vec<Change>,
    pub witness: Option<Value>,
    /// Those that a reviewer has not accepted.
    pub findings: Vec<Finding>,
    pub accepted: Vec<Finding>,
    /// The arguments that it gains, and that look like destinations.
    pub destinations: Vec<String>,
    pub breaks: Vec<Affected>,
    pub tokens_before: usize,
    pub tokens_after: usize,
    pub edits: Vec<Edit>,
    /// Pointers to parts that seem to vary by themselves.
    pub suggested_ignores: Vec<String>,
    /// All of a new item.
    pub definition: Option<&'a Value>,
    pub notes: Vec<String>,
}

/// The items that enter and leave the view of one caller or group.
#[derive(Debug, Serialize)]
pub struct AccessChange {
    pub caller: String,
    pub gains: Vec<ItemId>,
    pub loses: Vec<ItemId>,
    /// Those that stay, under other narrowings than before.
    pub renarrowed: Vec<ItemId>,
}

/// One key of `pinwall.toml` or the policies, with no secrets in its values.
#[derive(Debug, Serialize)]
pub struct SettingChange {
    pub key: String,
    /// Whether it decides where an upstream's calls go.
    pub is_address: bool,
    /// Whether it lets a sandboxed upstream do more than before.
    pub loosens_sandbox: bool,
    pub spans: Vec<Span>,
}

impl Report<'_> {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.access.is_empty()
            && self.ways_out.is_empty()
            && self.settings.is_empty()
    }
}

impl<'a> Difference<'a> {
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Block)
    }

    /// The gravest of the serious rules that it breaks.
    fn gravest(&self) -> Option<Rule> {
        self.findings.iter().map(|finding| finding.rule).filter(|rule| rule.is_serious()).min()
    }

    /// Whether it has a serious finding that no reviewer has accepted.
    pub fn is_flagged(&self) -> bool {
        self.gravest().is_some()
    }

    /// Whether the suggested `--ignore` would leave no difference.
    pub fn only_varies(&self) -> bool {
        !self.edits.is_empty() && self.edits.iter().all(|edit| self.suggested_ignores.contains(&edit.path))
    }

    /// Sorts what needs the most care first.
    pub fn urgency(&self) -> impl Ord + use<'a> {
        let harm = std::cmp::Reverse((self.class, self.breaks.len()));
        (!self.is_flagged(), self.gravest(), harm, self.status, self.item)
    }

    pub(super) fn blank(item: &'a ItemId, status: Status) -> Self {
        Self {
            item,
            status,
            class: None,
            from: None,
            to: None,
            side_effect: None,
            reasons: Vec::new(),
            witness: None,
            findings: Vec::new(),
            accepted: Vec::new(),
            destinations: Vec::new(),
            breaks: Vec::new(),
            tokens_before: 0,
            tokens_after: 0,
            edits: Vec::new(),
            suggested_ignores: Vec::new(),
            definition: None,
            notes: Vec::new(),
        }
    }

    pub(super) fn classified(self, Classification { class, changes, witness }: Classification) -> Self {
        Self { class: Some(class), reasons: changes, witness, ..self }
    }

    pub(super) fn with_findings(self, findings: Vec<Finding>, accepted_by: Option<&Pin>) -> Self {
        let is_accepted =
            |it: &Finding| accepted_by.is_some_and(|pin| rules::is_accepted(pin, &rules::acceptance(it)));
        let (accepted, findings) = findings.into_iter().partition(is_accepted);
        Self { accepted, findings, ..self }
    }
}

impl<'a> Registry<'a> {
    /// The last fetch against the pins.
    pub fn diff(&self, selection: &Selection) -> Report<'a> {
        let pending = self.pending(selection);
        let mut changes = in_parallel(&pending, |pending| self.difference(pending));
        changes.sort_by_cached_key(Difference::urgency);
        let mut notes = self.fetch_notes(selection);
        if changes.iter().any(|it| it.class == Some(ChangeClass::Major) && it.item.kind != ItemKind::Code) {
            notes.extend(
                self.records().gap().map(|gap| format!("only declared callers are counted, since {gap}")),
            );
        }
        Report {
            digest: digest(&pending),
            base: None,
            changes,
            access: Vec::new(),
            ways_out: Vec::new(),
            settings: Vec::new(),
            notes,
        }
    }

    pub fn difference(&self, pending: &Pending<'a>) -> Difference<'a> {
        let item = self.pins.get(pending.id);
        match (item.and_then(|item| Some((item, item.newest()?.as_ref()))), pending.fetched) {
            (Some((item, pin)), Some(fetched)) => self.changed(item, pin, fetched),
            (Some((item, pin)), None) => self.removed(item, pin),
            (None, Some((definition, _))) => {
                self.unpinned(pending.id, definition, item.and_then(version::baseline))
            }
            (None, None) => Difference::blank(pending.id, pending.status),
        }
    }

    fn changed(&self, item: &'a PinnedItem, pin: &Pin, (fetched, hash): (&Value, Digest)) -> Difference<'a> {
        let (id, new) = (&item.id, Contract { definition: fetched, ..pin.contract() });
        let outlook = Outlook::of(item, pin, fetched);
        let is_major = outlook.classification.class == ChangeClass::Major;
        let breaks = is_major.then(|| self.broken(item, Some(&outlook.item(item, pin, fetched))));
        let mut suggested_ignores = self.suggested_ignores(id, Some(&pin.definition));
        suggested_ignores.retain(|pointer| !pin.terms.ignore.contains(pointer));
        let known = item.live_version(hash, fetched).map(|live| match live.retired {
            Some(_) => format!("this is the definition of {}, which is retired", live.version),
            None => format!("the upstream has gone back to {}", live.version),
        });
        let ours = [
            (pin.terms.description.is_some(), "description"),
            (pin.terms.schema.is_some(), "input schema"),
            (pin.terms.output_schema.is_some(), "output schema"),
        ];
        let ours = ours.into_iter().filter(|(is, _)| *is);
        let ours = ours.map(|(_, part)| format!("callers get our {part}, not the vendor's"));
        Difference {
            to: Some(outlook.version),
            destinations: destinations::added(new, Some(pin.contract())),
            breaks: breaks.unwrap_or_default(),
            tokens_after: tokens(new, self.prefix(id)),
            edits: edits_of(id.kind, &pin.definition, fetched),
            suggested_ignores,
            notes: known.into_iter().chain(ours).collect(),
            ..self.departing_from(id, pin, Status::Changed)
        }
        .classified(outlook.classification)
        .with_findings(self.lint(id, new, Some(&pin.definition)), Some(pin))
    }

    pub(super) fn removed(&self, item: &'a PinnedItem, pin: &Pin) -> Difference<'a> {
        let breaks = self.broken(item, None);
        Difference {
            class: Some(ChangeClass::Major),
            breaks,
            ..self.departing_from(&item.id, pin, Status::Removed)
        }
    }

    fn unpinned(&self, id: &'a ItemId, definition: &'a Value, retired: Option<&Pin>) -> Difference<'a> {
        let no_terms = Terms::default();
        let terms = retired.map_or(&no_terms, |pin| &pin.terms);
        let side_effect = retired.map(|pin| pin.side_effect);
        let draft =
            Draft { id, definition, terms, side_effect, previous: retired.map(|pin| &*pin.definition) };
        let contract = Contract { kind: id.kind, definition, side_effect: SideEffect::Read, terms };
        let likely = likely_class(id, definition);
        Difference {
            side_effect,
            destinations: destinations::added(
                Contract { side_effect: side_effect.unwrap_or(likely), ..contract },
                None,
            ),
            tokens_after: tokens(contract, self.prefix(id)),
            suggested_ignores: self.suggested_ignores(id, None),
            definition: Some(definition),
            notes: Vec::from_iter(
                retired.map(|_| "it was retired, and the upstream has changed it since".into()),
            ),
            ..Difference::blank(id, Status::New)
        }
        .with_findings(lint(draft, self.neighbours()), retired)
    }

    pub(super) fn departing_from(&self, id: &'a ItemId, pin: &Pin, status: Status) -> Difference<'a> {
        Difference {
            from: Some(pin.version.clone()),
            side_effect: Some(pin.side_effect),
            tokens_before: tokens(pin.contract(), self.prefix(id)),
            ..Difference::blank(id, status)
        }
    }

    /// What differed between two starts, and what differs from the pin as such parts do.
    fn suggested_ignores(&self, id: &ItemId, pinned: Option<&Value>) -> Vec<String> {
        let both = pinned.zip(self.fetched(id)).filter(|_| id.kind != ItemKind::Code);
        let mut pointers =
            both.map(|(pinned, fetched)| suggest_ignores(id.kind, pinned, fetched)).unwrap_or_default();
        pointers.retain(|pointer| !self.varying(id).contains(pointer));
        [self.varying(id), &pointers].concat()
    }

    fn fetch_notes(&self, selection: &Selection) -> Vec<String> {
        let named = selection.named_upstreams();
        let mut notes = Vec::new();
        for upstream in self.config.settings.upstreams.keys() {
            match self.fetches.get(upstream) {
                _ if !named.is_empty() && !named.contains(upstream.as_str()) => {}
                None => {
                    notes.push(format!("`{upstream}` has not been fetched; run `pinwall fetch {upstream}`"))
                }
                Some(fetched) => {
                    let tenant = fetched.tenant.iter();
                    notes.extend(
                        tenant.map(|tenant| format!("`{upstream}` was fetched as the tenant `{tenant}`")),
                    );
                    notes.extend(fetched.skipped.iter().map(|(id, why)| match id {
                        Some(id) => format!("the fetch skipped `{id}`, so it is not compared: {why}"),
                        None => {
                            format!("the fetch skipped part of `{upstream}`, so no removal is shown: {why}")
                        }
                    }));
                }
            }
        }
        notes
    }
}

/// What the served definition costs a model. Of a skill, it carries only the name and the description.
pub(super) fn tokens(contract: Contract, prefix: &str) -> usize {
    text::estimate_tokens(match contract.kind {
        ItemKind::Skill => Skill(contract.definition).index_line(&contract.served_name(prefix)).len(),
        ItemKind::Code => 0,
        _ => contract.served(prefix, contract).to_text().bytes().len(),
    })
}
