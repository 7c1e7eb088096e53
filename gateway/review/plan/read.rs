//! Reading a plan. Every mistake is reported at once, with its line.

use std::{collections::BTreeSet, ops::Range, path::Path};

use serde::Deserialize;
use toml_edit::{Document, InlineTable, Item, Table, Value, de::ValueDeserializer};

use super::{FORMAT, Plan, Row, RuleAnswers, UNANSWERED};
use crate::{
    config::{self, Folder, edit::RuleChange},
    contract::Rule,
    flow::SendsTo,
    model::{ItemId, ItemPattern, text},
    review::{Decisions, Error, Flags, Mistake, UNLABELLED_DESTINATION},
};

const GROUP_KEYS: &[&str] = &["side_effect", "sends_to", "untrusted", "repeats", "served_names"];
const LABEL_KEYS: &[&str] = &["sends_to", "untrusted"];
const UPSTREAM_KEYS: &[&str] =
    &["owner", "scopes", "write_scopes", "tenants", "classification", "untrusted", "sends_to"];

struct Reader<'a> {
    folder: &'a Folder,
    plan: Plan,
    items: BTreeSet<ItemId>,
    /// From `[[labels]]`.
    labels: Vec<RuleAnswers>,
    /// Each with the offset of its place.
    mistakes: Vec<(usize, String)>,
}

impl Plan {
    pub fn read(path: &Path, folder: &Folder) -> Result<Self, Error> {
        let source = config::read_text(path)?;
        let located = |(offset, mistake): &(usize, String)| {
            let line = 1 + source.bytes().take(*offset).filter(|byte| *byte == b'\n').count();
            format!("error: {}:{line}: {}", path.display(), text::one_line(mistake.trim()))
        };
        let document = Document::parse(source.as_str()).map_err(|error| {
            Error::input(located(&(error.span().map_or(0, |span| span.start), error.message().to_owned())))
        })?;
        match document.get("format").and_then(Item::as_integer) {
            Some(1..=FORMAT) => {}
            Some(format) if format > FORMAT => {
                return Err(Error::input(format!(
                    "a newer pinwall wrote {}; upgrade this one",
                    path.display()
                )));
            }
            _ => {
                return Err(Error::input(format!(
                    "{} must begin with `format = {FORMAT}`; `pinwall review --plan FILE` writes a plan",
                    path.display()
                )));
            }
        }
        let mut reader = Reader {
            folder,
            plan: Self::default(),
            items: BTreeSet::new(),
            labels: Vec::new(),
            mistakes: Vec::new(),
        };
        document.iter().for_each(|(key, item)| reader.section(key, item));
        let Reader { mut plan, labels, mut mistakes, .. } = reader;
        if !mistakes.is_empty() {
            mistakes.sort();
            return Err(Error::input(Vec::from_iter(mistakes.iter().map(located)).join("\n")));
        }
        for label in labels {
            plan.rules
                .iter_mut()
                .filter(|it| it.pattern == label.pattern)
                .for_each(|it| it.yield_to(&label.change));
            plan.rules.push(label);
        }
        plan.rows.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(plan)
    }
}

impl Reader<'_> {
    fn section(&mut self, key: &str, item: &Item) {
        self.plan.is_for_labels |= key == "labels";
        match (key, item) {
            ("format", _) => {}
            ("items", Item::Table(rows)) => self.group(rows, false),
            ("group" | "labels", Item::ArrayOfTables(groups)) => {
                groups.iter().for_each(|group| self.group(group, key == "labels"));
            }
            ("labels", Item::Value(Value::Array(none))) if none.is_empty() => {}
            ("upstreams", Item::Table(upstreams)) => {
                for (name, table) in upstreams {
                    let outcome = self.upstream(name, table);
                    self.note(table.span(), outcome);
                }
            }
            _ => {
                let mistake =
                    format!("`{key}` is out of place; a plan has [upstreams.NAME] and [[group]] tables");
                self.note(item.span(), Err(mistake.into()));
            }
        }
    }

    fn note(&mut self, place: Option<Range<usize>>, outcome: Result<(), Mistake>) {
        self.mistakes.extend(outcome.err().map(|it| (place.map_or(0, |span| span.start), it.to_string())));
    }

    fn upstream(&mut self, name: &str, table: &Item) -> Result<(), Mistake> {
        let table = table.as_table_like().ok_or("an upstream's answers stand under [upstreams.NAME]")?;
        let mut answers = RuleAnswers::new(ItemPattern::Upstream(name.to_owned()));
        for (key, item) in table.iter() {
            let outcome = value_of(key, item, UPSTREAM_KEYS).and_then(|value| answers.set(key, value));
            self.note(item.span(), outcome);
        }
        self.plan.rules.push(answers);
        Ok(())
    }

    fn group(&mut self, group: &Table, is_for_labels: bool) {
        // Only an item's name has a slash.
        let (rows, keys): (Vec<_>, Vec<_>) = group.iter().partition(|(key, _)| key.contains('/'));
        let mut shared = InlineTable::new();
        for (key, item) in keys {
            let outcome =
                value_of(key, item, if is_for_labels { LABEL_KEYS } else { GROUP_KEYS }).and_then(|value| {
                    self.answers(
                        ItemPattern::Upstream(String::new()),
                        InlineTable::from_iter([(key, value.clone())]),
                    )?;
                    shared.insert(key, value.clone());
                    Ok(())
                });
            self.note(item.span(), outcome);
        }
        for (key, item) in rows {
            let outcome = match item.clone().into_value() {
                Ok(Value::InlineTable(row)) if is_for_labels => self.label_row(key, row, &shared),
                Ok(Value::InlineTable(row)) => self.row(key, row, &shared),
                _ => Err(r#"a row looks like "UPSTREAM/TOOL" = { KEY = VALUE, … }"#.into()),
            };
            self.note(item.span(), outcome);
        }
    }

    fn label_row(&mut self, key: &str, row: InlineTable, shared: &InlineTable) -> Result<(), Mistake> {
        let mut answers = RuleAnswers::new(key.parse()?);
        if self.labels.iter().any(|it| it.pattern == answers.pattern) {
            return Err("the item has two rows".into());
        }
        for (key, value) in shared.iter().filter(|(key, _)| !row.contains_key(key)).chain(row.iter()) {
            if !LABEL_KEYS.contains(&key) {
                return Err(unknown_key(key, LABEL_KEYS));
            }
            answers.set(key, value)?;
        }
        self.labels.push(answers);
        Ok(())
    }

    fn row(&mut self, key: &str, mut row: InlineTable, shared: &InlineTable) -> Result<(), Mistake> {
        let id: ItemId = key.parse()?;
        if !self.items.insert(id.clone()) {
            return Err("the item has two rows".into());
        }
        let (seen, confirmed) = (row.remove("seen"), row.remove("confirmed"));
        let (has_own_label, has_own_repeats) = (row.contains_key("sends_to"), row.contains_key("repeats"));
        for (key, value) in shared {
            row.entry(key).or_insert(value.clone());
        }
        let (mut rule, mut decisions) = self.answers(ItemPattern::Item(id.clone()), row)?;
        if !has_own_repeats && decisions.side_effect.is_some_and(|class| !class.is_ledgered()) {
            rule.change.repeats = None;
        }
        // The row's comment names the likely destinations, so an answer leaves them out on purpose.
        if has_own_label && rule.change.sends_to.is_some() {
            decisions.accept.insert(UNLABELLED_DESTINATION.into());
        }
        self.plan.rules.push(rule);
        let seen = seen.as_ref().and_then(Value::as_str).map(str::to_owned);
        let seen = seen.ok_or("the row lacks `seen`; take it from `pinwall review --plan`")?;
        let confirmed =
            confirmed.map(|it| it.as_bool().ok_or("`confirmed` is true or false, without quotes"));
        let confirmed = confirmed.transpose()?;
        if confirmed == Some(true) {
            decisions.accept.extend(Rule::suspicions().map(|rule| rule.to_string()));
        }
        self.plan.rows.push(Row { id, decisions, seen, confirmed });
        Ok(())
    }

    /// Splits a row's keys into those of its access rule and those of its pin.
    fn answers(
        &self,
        pattern: ItemPattern,
        mut row: InlineTable,
    ) -> Result<(RuleAnswers, Decisions), Mistake> {
        let mut rule = RuleAnswers::new(pattern);
        for key in ["sends_to", "untrusted", "repeats"] {
            row.remove(key).map(|value| rule.set(key, &value)).transpose()?;
        }
        row.retain(|key, value| key != "side_effect" || value.as_str() != Some(""));
        row.fmt();
        let flags = Flags::deserialize(row.to_string().trim().parse::<ValueDeserializer>()?)
            .map_err(|error| error.message().to_owned())?;
        Ok((rule, flags.decisions(self.folder)?))
    }
}

impl RuleAnswers {
    fn new(pattern: ItemPattern) -> Self {
        Self {
            pattern,
            change: RuleChange::default(),
            leaves_sends_to_open: false,
            leaves_untrusted_open: false,
        }
    }

    /// Ready-made labels that are pasted into a plan answer its questions.
    fn yield_to(&mut self, labels: &RuleChange) {
        if labels.sends_to.is_some() {
            (self.change.sends_to, self.leaves_sends_to_open) = (None, false);
        }
        if labels.untrusted.is_some() {
            (self.change.untrusted, self.leaves_untrusted_open) = (None, false);
        }
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<(), Mistake> {
        if value.as_str() == Some(UNANSWERED) {
            self.leaves_sends_to_open |= key == "sends_to";
            self.leaves_untrusted_open |= key == "untrusted";
            return Ok(());
        }
        let word = || value.as_str().ok_or_else(|| format!("`{key}` is a word in quotes"));
        let names = || {
            let names = value
                .as_array()
                .and_then(|list| list.iter().map(|it| it.as_str().map(str::to_owned)).collect());
            names.ok_or_else(|| format!(r#"`{key}` is a list, such as ["one", "other"]"#))
        };
        let change = &mut self.change;
        match key {
            "owner" => change.owner = Some(word()?.to_owned()),
            "scopes" => change.scopes = Some(names()?),
            "write_scopes" => change.write_scopes = Some(names()?),
            "tenants" => change.tenants = Some(names()?),
            "classification" => change.classification = Some(word()?.parse()?),
            "repeats" => {
                let repeats = value.as_str().and_then(|word| word.parse().ok());
                change.repeats = Some(repeats.ok_or(r#"`repeats` is "all" or "keyed-only""#)?);
            }
            "untrusted" => {
                change.untrusted =
                    Some(value.as_bool().ok_or("`untrusted` is true or false, without quotes")?);
            }
            _ => {
                let expected =
                    r#"`sends_to` is [], true, or a list of arguments such as ["to", "/message/cc"]"#;
                change.sends_to = Some(sends_to(value).ok_or(expected)?);
            }
        }
        Ok(())
    }
}

fn value_of<'i>(key: &str, item: &'i Item, known: &[&str]) -> Result<&'i Value, Mistake> {
    item.as_value().filter(|_| known.contains(&key)).ok_or_else(|| unknown_key(key, known))
}

fn unknown_key(key: &str, known: &[&str]) -> Mistake {
    format!("`{key}` is no key here; those are {}", known.join(", ")).into()
}

fn sends_to(value: &Value) -> Option<SendsTo> {
    let Some(names) = value.as_array() else { return value.as_bool()?.then_some(SendsTo::Anywhere) };
    let paths = names.iter().map(|name| name.as_str()?.parse().ok()).collect::<Option<Vec<_>>>()?;
    Some(if paths.is_empty() { SendsTo::Nowhere } else { SendsTo::Arguments(paths) })
}
