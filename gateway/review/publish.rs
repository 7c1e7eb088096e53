//! Turning fetched definitions and a reviewer's decisions into new versions. Nothing here writes.

use std::{borrow::Cow, collections::BTreeSet, path::Path, sync::Arc};

use semver::Version;
use serde::Serialize;

use super::{POSSIBLE_RENAME, Problem, Records, Registry, destinations, impact, renames, rules, version};
use crate::{
    contract::{Contract, Finding, Terms, classify},
    flow::ArgumentPath,
    json::Value,
    model::{ChangeClass, Digest, ItemId, ItemKind, SideEffect, text, words},
    pins::{Acceptance, Pin, PinnedItem, SignOff, in_parallel},
};

pub const BREAKS_CALLERS: &str = "breaks-callers";

/// What a reviewer says about an item. Whatever is left unsaid is inherited.
#[derive(Debug, Clone, Default)]
pub struct Decisions {
    pub side_effect: Option<SideEffect>,
    pub version: Option<Version>,
    /// Laid over the inherited terms.
    pub terms: Terms,
    /// Inherited terms to drop first.
    pub reset: Vec<Term>,
    pub accept: BTreeSet<String>,
    pub break_callers: bool,
}

words! {
    pub enum Term {
        Name = "name",
        Description = "description",
        Narrow = "narrow",
        Schema = "schema",
        OutputSchema = "output-schema",
        Bind = "bind",
        KeyArgument = "key-argument",
        Open = "open",
        Ignore = "ignore",
        ServedNames = "served-names",
    }
}

/// The outcome for a set of items. If any problem is an error, none of them is published.
#[derive(Debug, Default, Serialize)]
pub struct Publication {
    pub published: Vec<Published>,
    pub unchanged: Vec<ItemId>,
    pub problems: Vec<Problem>,
    /// The files to write.
    #[serde(skip)]
    pub items: Vec<PinnedItem>,
}

#[derive(Debug, Serialize)]
pub struct Published {
    pub item: ItemId,
    pub version: Version,
    /// `None` for a first version.
    pub class: Option<ChangeClass>,
    pub side_effect: SideEffect,
    pub pin: Digest,
    pub broken_callers: BTreeSet<String>,
}

enum Verdict {
    Unchanged,
    Refused(Problem),
    Drafted(Box<(Published, PinnedItem)>, Vec<Problem>),
}

impl Decisions {
    /// For the items besides tools in a mixed selection, which are `read` and take no arguments' terms.
    pub fn without_tool_flags(&self) -> Self {
        let Terms { name, description, ignore, pattern, served_names, .. } = self.terms.clone();
        let terms = Terms { name, description, ignore, pattern, served_names, ..Terms::default() };
        Self { side_effect: None, terms, ..self.clone() }
    }

    fn terms_over(&self, inherited: Option<&Terms>) -> Terms {
        let mut old = inherited.cloned().unwrap_or_default();
        for term in &self.reset {
            match term {
                Term::Name => old.name = None,
                Term::Description => old.description = None,
                Term::Narrow => old.narrow = None,
                Term::Schema => old.schema = None,
                Term::OutputSchema => old.output_schema = None,
                Term::Bind => old.bind.clear(),
                Term::KeyArgument => old.key_argument = None,
                Term::Open => old.open = false,
                Term::Ignore => old.ignore.clear(),
                Term::ServedNames => old.served_names = None,
            }
        }
        let new = self.terms.clone();
        Terms {
            name: new.name.or(old.name),
            description: new.description.or(old.description),
            narrow: new.narrow.or(old.narrow),
            schema: new.schema.or(old.schema),
            output_schema: new.output_schema.or(old.output_schema),
            bind: old.bind.into_iter().chain(new.bind).collect(),
            key_argument: new.key_argument.or(old.key_argument),
            open: new.open || old.open,
            ignore: BTreeSet::from_iter(old.ignore.into_iter().chain(new.ignore)).into_iter().collect(),
            pattern: new.pattern || old.pattern,
            served_names: new.served_names.or(old.served_names),
        }
    }

    /// What the new version records as accepted: the serious findings that are let through now, or
    /// were before and flag the same text.
    fn acceptances(
        &self,
        findings: &[Finding],
        class: SideEffect,
        left_out: &[ArgumentPath],
        baseline: Option<&Pin>,
    ) -> BTreeSet<Acceptance> {
        let serious = findings.iter().filter(|finding| finding.rule.is_serious());
        let needed =
            serious.map(rules::acceptance).chain(baseline.and_then(|pin| rules::lowering(pin, class)));
        let needed = needed.chain(left_out.iter().map(destinations::acceptance));
        let inherited = |wanted: &Acceptance| baseline.is_some_and(|pin| rules::is_accepted(pin, wanted));
        needed.filter(|wanted| self.accept.contains(&wanted.rule) || inherited(wanted)).collect()
    }
}

impl Publication {
    pub fn refusal(mut problems: Vec<Problem>) -> Self {
        problems.sort_by_key(Problem::urgency);
        Self { problems, ..Self::default() }
    }

    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }

    fn add(&mut self, id: &ItemId, verdict: Verdict) {
        match verdict {
            Verdict::Unchanged => self.unchanged.push(id.clone()),
            Verdict::Refused(problem) => self.problems.push(problem),
            Verdict::Drafted(draft, problems) => {
                self.published.push(draft.0);
                self.items.push(draft.1);
                self.problems.extend(problems);
            }
        }
    }
}

impl Registry<'_> {
    /// Applies every publish rule. `sign_off` gives the reviewer, the date and the reference.
    pub fn publish(&self, orders: &[(&ItemId, &Decisions)], sign_off: &SignOff) -> Publication {
        let unlisted = self.unlisted();
        let judge = |id: &ItemId, decisions: &Decisions| {
            self.draft(id, decisions, sign_off, &unlisted)
                .unwrap_or_else(|problem| Verdict::Refused(*problem))
        };
        let verdicts = in_parallel(orders, |(id, decisions)| judge(id, decisions));
        let mut publication = Publication::default();
        orders.iter().zip(verdicts).for_each(|((id, _), verdict)| publication.add(id, verdict));
        for id in self.first_code(&publication.published) {
            publication.add(&id, judge(&id, &Decisions::default()));
        }
        publication.problems.extend(self.split_upgrades(&publication.published));
        publication.problems.extend(self.name_problems(&Vec::from_iter(&publication.items)));
        publication.problems.extend(self.slips_of(&publication.items));
        publication.problems.sort_by_key(Problem::urgency);
        if publication.is_refused() {
            publication.published.clear();
            publication.items.clear();
        }
        publication
    }

    fn draft(
        &self,
        id: &ItemId,
        decisions: &Decisions,
        sign_off: &SignOff,
        unlisted: &BTreeSet<&ItemId>,
    ) -> Result<Verdict, Box<Problem>> {
        let item = self.pins.get(id);
        let baseline = item.and_then(version::baseline);
        let mut terms = decisions.terms_over(baseline.map(|pin| &pin.terms));
        let definition = self.definition(id, &terms, baseline)?;
        let side_effect = side_effect(id, decisions, baseline)?;
        if terms.served_names.is_some() {
            let contract = Contract { kind: id.kind, definition: &definition, side_effect, terms: &terms };
            let served_name = |tool: &str| {
                let own = terms.name.as_deref().filter(|_| id.kind == ItemKind::Tool && tool == id.name);
                own.or_else(|| self.neighbours().served_name(&id.upstream, tool))
            };
            terms.served_names = Some(contract.renamed_mentions(served_name));
        }

        let contract = Contract { kind: id.kind, definition: &definition, side_effect, terms: &terms };
        let findings = self.lint(id, contract, baseline.map(|pin| &*pin.definition));
        let left_out = destinations::left_out(self.config, id, contract);
        let accepted = decisions.acceptances(&findings, side_effect, &left_out, baseline);
        if baseline.is_some_and(|pin| is_unchanged(pin, contract, &accepted, decisions)) {
            return Ok(Verdict::Unchanged);
        }
        let class = baseline.map(|pin| classify(pin.contract(), contract).class);
        let version = choose_version(id, item, class, decisions.version.as_ref())?;

        let sealed = |broken_callers| {
            let sign_off = SignOff { accepted: accepted.clone(), broken_callers, ..sign_off.clone() };
            let definition = definition.as_ref().clone();
            let pin =
                Arc::new(Pin::new(id, version.clone(), definition, side_effect, terms.clone(), sign_off));
            (version::with_version(id, item, Arc::clone(&pin)), pin)
        };
        let (mut after, mut pin) = sealed(BTreeSet::new());
        let mut problems = rules::problems(id, &pin, &findings, baseline);
        problems.extend(rules::flagged(id, &pin, &findings));
        problems.extend(self.ownership_problem(id, side_effect));
        problems.extend(self.unignored(id, &terms));
        problems.extend(self.new_destinations(id, &pin, baseline));
        problems.extend(self.new_text_arguments(id, &pin, baseline));
        let seen = [Some(&*definition), self.fetched(id), baseline.map(|pin| &*pin.definition)];
        problems.extend(renames::idle_ignores(
            id,
            &decisions.terms.ignore,
            &Vec::from_iter(seen.into_iter().flatten()),
        ));
        match baseline {
            Some(earlier) => problems.extend(renames::stale_terms(id, contract, earlier, decisions)),
            None if decisions.accept.contains(POSSIBLE_RENAME) => {}
            None => problems.extend(self.possible_rename(id, contract, unlisted)),
        }
        match item {
            Some(before) if decisions.break_callers => {
                (after, pin) =
                    sealed(self.broken(before, Some(&after)).into_iter().map(|it| it.name).collect());
            }
            Some(before) => problems.extend(self.breakage(before, &after)),
            None => {}
        }
        if let Some(replaced) = item.and_then(PinnedItem::newest) {
            problems.extend(self.held_callers(&after, &replaced.terms));
        }
        let broken_callers = pin.sign_off.broken_callers.clone();
        let published =
            Published { item: id.clone(), version, class, side_effect, pin: pin.hash, broken_callers };
        Ok(Verdict::Drafted(Box::new((published, after)), problems))
    }

    fn definition<'d>(
        &'d self,
        id: &ItemId,
        terms: &Terms,
        baseline: Option<&'d Pin>,
    ) -> Result<Cow<'d, Value>, Box<Problem>> {
        let refuse = |rule, message: &str, help: &str| Err(Problem::error(rule, id, message, help).into());
        match (self.fetched(id), baseline) {
            (_, Some(pin)) if pin.terms.pattern => Ok(Cow::Borrowed(&*pin.definition)),
            (None, None) if terms.pattern && id.kind == ItemKind::Resource => {
                let template = || Value::from(id.name.as_str());
                Ok(Cow::Owned(Value::object([("uriTemplate", template()), ("name", template())])))
            }
            _ if terms.pattern => refuse(
                "not-a-pattern",
                "a pattern is a URI template that the upstream does not list itself",
                "run `pinwall publish 'UPSTREAM/resource:TEMPLATE' --pattern`, or leave `--pattern` out",
            ),
            // `diff` is silent on ignored parts, so nobody has read what the fetch has there now.
            (Some(fetched), Some(pin)) if pin.contract().matches(fetched) => {
                Ok(Cow::Borrowed(&*pin.definition))
            }
            (Some(fetched), _) => Ok(Cow::Borrowed(fetched)),
            (None, _) => {
                let help = format!("run `pinwall fetch {0}`, then `pinwall diff '{0}/*'`", id.upstream);
                refuse("not-fetched", &self.why_not_fetched(id), &help)
            }
        }
    }

    fn unignored(&self, id: &ItemId, terms: &Terms) -> Option<Problem> {
        let is_ignored = |part: &str| terms.ignore.iter().any(|above| Path::new(part).starts_with(above));
        let parts = self.varying(id).iter().filter(|part| !is_ignored(part));
        let flags: String = parts.map(|part| format!(" --ignore {}", text::shell_word(part))).collect();
        (!flags.is_empty()).then(|| {
            let message = "it differed between two starts of its server, so it will drift";
            Problem::warning(
                "varies",
                id,
                message,
                format!("run `pinwall publish {}{flags}`", id.shell_word()),
            )
        })
    }

    fn breakage(&self, before: &PinnedItem, after: &PinnedItem) -> Option<Problem> {
        let id = &before.id;
        let help = format!("see `pinwall impact {}`; to go ahead, add `--break-callers`", id.shell_word());
        let broken = self.broken(before, Some(after));
        if !broken.is_empty() {
            let callers: Vec<_> = broken.iter().map(|it| format!("`{}` ({})", it.name, it.reason)).collect();
            return Some(Problem::error(
                BREAKS_CALLERS,
                id,
                format!("it breaks {}", callers.join(", ")),
                help,
            ));
        }
        if id.kind == ItemKind::Code || !impact::is_major(before, Some(after)) {
            return None;
        }
        let message = format!("the change is major, and {}", self.records().gap()?);
        Some(match self.records() {
            Records::Unreadable(_) => Problem::error("callers-unknown", id, message, help),
            _ => {
                let help = "to count recorded callers, publish with the gateway's `--state-dir` or store";
                Problem::warning("callers-unknown", id, message, help)
            }
        })
    }
}

fn side_effect(
    id: &ItemId,
    decisions: &Decisions,
    baseline: Option<&Pin>,
) -> Result<SideEffect, Box<Problem>> {
    match (id.kind, decisions.side_effect.or(baseline.map(|pin| pin.side_effect))) {
        (ItemKind::Tool, Some(class)) => Ok(class),
        (ItemKind::Tool, None) => {
            let help =
                format!("add `--side-effect {}`, or run `pinwall review`", SideEffect::WORDS.join("|"));
            Err(Problem::error("no-class", id, "a new tool needs a class, and there is no default", help)
                .into())
        }
        (_, None | Some(SideEffect::Read)) => Ok(SideEffect::Read),
        (_, Some(_)) => {
            let help = "run `pinwall publish` on it without `--side-effect`";
            Err(Problem::error("not-a-tool", id, "only a tool can have a class other than read", help).into())
        }
    }
}

fn is_unchanged(pin: &Pin, new: Contract, accepted: &BTreeSet<Acceptance>, decisions: &Decisions) -> bool {
    pin.retired.is_none()
        && (&*pin.definition, pin.side_effect, &pin.terms) == (new.definition, new.side_effect, new.terms)
        && accepted.iter().all(|acceptance| rules::is_accepted(pin, acceptance))
        && decisions.version.as_ref().is_none_or(|version| *version == pin.version)
}

fn choose_version(
    id: &ItemId,
    item: Option<&PinnedItem>,
    class: Option<ChangeClass>,
    wanted: Option<&Version>,
) -> Result<Version, Box<Problem>> {
    let refuse = |message: String, smallest: &Version| {
        let help = format!("run `pinwall publish` with `--version {smallest}`, or with no `--version`");
        Err(Problem::error("wrong-version", id, message, help).into())
    };
    let (Some(item), Some(baseline), Some(class)) = (item, item.and_then(version::baseline), class) else {
        return match wanted.filter(|wanted| **wanted != version::FIRST) {
            Some(wanted) => refuse(format!("a first version is 1.0.0, not {wanted}"), &version::FIRST),
            None => Ok(version::FIRST),
        };
    };
    let smallest = version::smallest(item, &baseline.version, class);
    match wanted.unwrap_or(&smallest) {
        wanted if version::is_allowed(item, &baseline.version, class, wanted) => Ok(wanted.clone()),
        wanted if item.versions.iter().any(|pin| pin.version == *wanted) => {
            refuse(format!("{wanted} is published already, and a version never changes"), &smallest)
        }
        wanted => {
            let class = class.max(ChangeClass::Patch);
            refuse(
                format!("{wanted} cannot follow {} when the change is {class}", baseline.version),
                &smallest,
            )
        }
    }
}
