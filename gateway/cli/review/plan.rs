//! The plan file: one row per item, written by `review --plan` and read by `publish --plan`.

use std::{collections::BTreeMap, fmt::Write, path::Path};

use serde::Deserialize;
use toml_edit::{Document, Item, de::ValueDeserializer};

use super::{
    labels,
    plan_labels::{self, LabelRow},
    questions::vendor_hint,
    repeats,
};
use crate::{
    cli::{
        outcome::{Failure, Outcome, Verdict, note, say},
        publish::{Flags, Mistake},
    },
    config::{
        self, Config, Folder, Repeats,
        edit::{self, RuleChange},
    },
    contract::{Contract, Severity, Terms, definition_hash},
    json::Value,
    model::{Digest, ItemId, ItemKind, ItemPattern, SideEffect, text},
    pins::Pins,
    review::{Decisions, Difference, Problem, Registry, Report, Selection, page::count},
};

const FORMAT: i64 = 1;
/// Of a plan that has `[labels]`.
const LABELLED_FORMAT: i64 = 2;
const HEADING: &str = r#"# Read `pinwall diff` first. Then give each new tool a class, delete the rows that should stay
# unpublished, and run `pinwall publish --plan` on this file. It publishes all rows or none.
#
#   side_effect  "read", "write_idempotent", "write_non_idempotent" or "irreversible"
#   seen         the definition that the row is about; leave it as it is
#
# A row also takes the flags of `publish`: version, name, description, narrow, schema, output_schema,
# key_argument, open, served_names, break_callers, and as lists bind, ignore, accept and reset.
"#;
const REPEATS_HEADING: &str = r#"#
# Equal calls in a row are normal for the tools marked "browser-like". If you class one as
# "write_non_idempotent" or "irreversible", the agent must confirm each such call. Add
# repeats = "keyed-only" to its row to let them all run; a retry that has no key then runs again too.
"#;

pub struct Plan {
    pub rows: Vec<Row>,
    /// `None` if it has no such table.
    pub labels: Option<Vec<LabelRow>>,
}

pub struct Row {
    pub id: ItemId,
    pub decisions: Decisions,
    /// For the item's access rule.
    repeats: Option<Repeats>,
    seen: String,
}

pub fn write(report: &Report, registry: &Registry, config: &Config, path: &Path) -> Outcome {
    let listed = report.changes.iter().filter_map(|it| Some((it, registry.fetched(it.item)?)));
    let rows: Vec<_> =
        listed.map(|(it, definition)| (toml_string(&it.item.to_string()), it, definition)).collect();
    if rows.is_empty() {
        say("Nothing is new or changed, so no plan was written.");
        return Ok(Verdict::Fine);
    }
    let width = rows.iter().map(|(key, ..)| key.len()).max().unwrap_or(0).min(56);
    let is_offered = |it: &Difference| repeats::is_offered(config, it.item, it.side_effect);
    let offer = if rows.iter().any(|(_, it, _)| is_offered(it)) { REPEATS_HEADING } else { "" };
    let labels = match labels::are_asked(config, registry.pins) {
        true => {
            labels_for(&Vec::from_iter(rows.iter().map(|(_, it, definition)| (*it, *definition))), registry)
        }
        false => String::new(),
    };
    let format = if labels.is_empty() { FORMAT } else { LABELLED_FORMAT };
    let mut plan = format!("{HEADING}{offer}format = {format}\n\n[items]\n");
    for (key, difference, definition) in &rows {
        let class = match (difference.side_effect, difference.item.kind) {
            (Some(class), _) => class.as_str(),
            (None, ItemKind::Tool) => "",
            (None, _) => "read",
        };
        let (seen, remark) =
            (seen(definition_hash(definition)), remark(difference, definition, is_offered(difference)));
        let varying = Vec::from_iter(registry.varying(difference.item).iter().map(|part| toml_string(part)));
        let ignore =
            if varying.is_empty() { String::new() } else { format!(", ignore = [{}]", varying.join(", ")) };
        writeln!(
            plan,
            r#"{key:width$} = {{ side_effect = "{class}", seen = "{seen}"{ignore} }}  # {remark}"#
        )?;
    }
    save(path, &(plan + &labels), &count(rows.len(), "row"))
}

/// `review --labels --plan`: the labels of what is pinned already.
pub fn write_labels(config: &Config, pins: &Pins, selection: &Selection, path: &Path) -> Outcome {
    let selected = pins.items().filter(|item| selection.contains(&item.id));
    let served = Vec::from_iter(selected.filter_map(|item| Some((&item.id, item.newest()?.contract()))));
    let labels = match plan_labels::write(config, &served) {
        none if none.is_empty() && config.policies.flow.is_some() => {
            say("Every pinned item has its labels, so no plan was written.");
            return Ok(Verdict::Fine);
        }
        none if none.is_empty() => {
            "\n# Every pinned item has its labels. This turns the data-flow rule on.\n[labels]\n".into()
        }
        labels => labels,
    };
    save(path, &format!("format = {LABELLED_FORMAT}\n\n[items]\n{labels}"), "the labels to give")
}

fn save(path: &Path, plan: &str, what: &str) -> Outcome {
    let shown = text::shell_word(&path.to_string_lossy());
    if path.metadata().is_ok_and(|file| file.len() > 0) {
        return Err(Failure::new(format!(
            "{shown} exists and may hold decisions; delete it, or name another file"
        )));
    }
    config::write_atomically(path, plan.as_bytes())?;
    say(format_args!("Wrote {what}. Edit them, then run `pinwall publish --plan {shown}`."));
    Ok(Verdict::Fine)
}

/// A new tool has no class yet, so it is asked about unless its vendor says that it only reads.
fn labels_for(rows: &[(&Difference, &Value)], registry: &Registry) -> String {
    let no_terms = Terms::default();
    let mut items = Vec::from_iter(rows.iter().map(|&(difference, definition)| {
        let id = difference.item;
        let may_write = id.kind == ItemKind::Tool && vendor_hint(definition) != Some("read-only");
        let likely = if may_write { SideEffect::WriteIdempotent } else { SideEffect::Read };
        let terms = registry.pins.get(id).and_then(|item| item.newest()).map_or(&no_terms, |pin| &pin.terms);
        (
            id,
            Contract {
                kind: id.kind,
                definition,
                side_effect: difference.side_effect.unwrap_or(likely),
                terms,
            },
        )
    }));
    items.sort_by_key(|(id, _)| *id);
    plan_labels::write(registry.config, &items)
}

/// Reports every bad row at once.
pub fn read(path: &Path, folder: &Folder) -> Result<Plan, Failure> {
    let source = config::read_text(path)?;
    let place = |offset: Option<usize>| {
        let line = 1 + source.bytes().take(offset.unwrap_or(0)).filter(|byte| *byte == b'\n').count();
        format!("error: {}:{line}", path.display())
    };
    let document = Document::parse(source.as_str()).map_err(|error| {
        Failure::new(format!("{}: {}", place(error.span().map(|span| span.start)), error.message().trim()))
    })?;
    let labelled = document.get("labels").and_then(Item::as_table);
    let others = document.len() - usize::from(labelled.is_some());
    let items = match (document.get("format").and_then(Item::as_integer), document.get("items"), others) {
        (Some(FORMAT | LABELLED_FORMAT), Some(Item::Table(items)), 2) => items,
        (Some(format), ..) if format > LABELLED_FORMAT => {
            return Err(Failure::new(format!("a newer pinwall wrote {}; upgrade this one", path.display())));
        }
        _ => {
            return Err(Failure::new(format!(
                "{} must hold `format = {FORMAT}` and the rows under [items]; `pinwall review --plan FILE` writes one",
                path.display()
            )));
        }
    };
    let (mut rows, mut mistakes) = (BTreeMap::new(), Vec::new());
    for (key, entry) in items {
        let mistake = match read_row(key, entry, folder) {
            Ok(row) => rows.insert(row.id.clone(), row).map(|_| "the item has two rows".to_owned()),
            Err(mistake) => Some(mistake.to_string()),
        };
        let at = entry.span().map(|span| span.start);
        mistakes.extend(mistake.map(|it| format!("{}: {}", place(at), text::one_line(it.trim()))));
    }
    let mut labels = Vec::new();
    for (key, entry) in labelled.into_iter().flatten() {
        match plan_labels::read_row(key, entry) {
            Ok(row) => labels.push(row),
            Err(mistake) => {
                mistakes.push(format!(
                    "{}: {}",
                    place(entry.span().map(|span| span.start)),
                    text::one_line(&mistake)
                ));
            }
        }
    }
    if mistakes.is_empty() {
        Ok(Plan { rows: rows.into_values().collect(), labels: labelled.map(|_| labels) })
    } else {
        Err(Failure::new(mistakes.join("\n")))
    }
}

/// Puts each row's `repeats` in the item's own access rule, unless it is there already.
pub fn save_repeats(rows: &[Row], config: &Config, folder: &Folder) -> Result<(), Failure> {
    for row in rows {
        let pattern = ItemPattern::Item(row.id.clone());
        let written = config.policies.access.get(&pattern).and_then(|rule| rule.repeats);
        let Some(repeats) = row.repeats.filter(|repeats| Some(*repeats) != written) else { continue };
        let change = RuleChange { repeats: Some(repeats), ..RuleChange::default() };
        let file = edit::set_access_rule(folder, &pattern, &change).map_err(|error| {
            let help =
                "the pins are published without their `repeats`; mend this, then publish the plan again";
            Failure::new(format!("{error}\n{help}"))
        })?;
        note(text::one_line(&format!("set repeats = \"{repeats}\" for {} in {file}", row.id)));
    }
    Ok(())
}

impl Row {
    /// The rule would do nothing today, and would turn the guard off unseen once the class is raised.
    pub fn misplaced_repeats(&self, pins: &Pins) -> Option<Problem> {
        let pinned = || Some(pins.get(&self.id)?.newest()?.side_effect);
        let is_ledgered = self.decisions.side_effect.or_else(pinned).is_some_and(SideEffect::is_ledgered);
        (self.repeats.is_some() && !is_ledgered).then(|| {
            let message = "`repeats` applies only to a `write_non_idempotent` or `irreversible` tool";
            let help = "delete it from the row or change the class, then run `pinwall publish --plan` again";
            Problem::error("not-ledgered", &self.id, message, help)
        })
    }

    /// A later fetch may have replaced the definition that the reviewer decided on.
    pub fn staleness(&self, registry: &Registry) -> Option<Problem> {
        (seen(definition_hash(registry.fetched(&self.id)?)) != self.seen).then(|| {
            let help = "write a new plan with `pinwall review --plan FILE`, or delete the row";
            Problem::error("unexpected", &self.id, "a fetch has changed it since the plan was written", help)
        })
    }
}

fn read_row(key: &str, entry: &Item, folder: &Folder) -> Result<Row, Mistake> {
    let Ok(toml_edit::Value::InlineTable(mut row)) = entry.clone().into_value() else {
        return Err(Mistake::from(
            r#"a row looks like "UPSTREAM/TOOL" = { side_effect = "read", seen = "…" }"#,
        ));
    };
    let seen = row.remove("seen").and_then(|seen| seen.as_str().map(str::to_owned));
    let seen = seen.ok_or("the row lacks `seen`; take it from `pinwall review --plan`")?;
    let repeats = row.remove("repeats").map(|value| {
        value.as_str().and_then(|word| word.parse().ok()).ok_or(r#"`repeats` is "all" or "keyed-only""#)
    });
    row.retain(|key, value| key != "side_effect" || value.as_str() != Some(""));
    let flags = Flags::deserialize(row.to_string().trim().parse::<ValueDeserializer>()?)
        .map_err(|error| error.message().to_owned())?;
    Ok(Row { id: key.parse()?, decisions: flags.decisions(folder)?, repeats: repeats.transpose()?, seen })
}

/// Half of the hash keeps the rows short, and is still too much to forge.
fn seen(hash: Digest) -> String {
    hex::encode(&hash.as_bytes()[..16])
}

fn remark(difference: &Difference, definition: &Value, is_browser_like: bool) -> String {
    let mut parts = vec![difference.class.map_or("new".into(), |class| format!("{class} change"))];
    parts.extend(vendor_hint(definition).map(|hint| format!("vendor says {hint}")));
    parts.extend(is_browser_like.then(|| "browser-like".into()));
    let blocking = difference.findings.iter().filter(|finding| finding.severity == Severity::Block);
    parts.extend(blocking.map(|finding| format!("BLOCKED: {}", finding.rule)));
    parts.extend(difference.breaks.iter().map(|caller| format!("BREAKS {}", caller.name)));
    let added =
        Some(&difference.destinations).filter(|added| !added.is_empty() && difference.class.is_some());
    parts.extend(added.map(|added| format!("NEW DESTINATION: {}", added.join(", "))));
    parts.push(format!("{} tokens", difference.tokens_after));
    parts.extend(Some(labels::gist(definition)).filter(|gist| !gist.is_empty()));
    text::one_line(&parts.join(" · ")).into()
}

/// In ASCII, so that no name hides in the file or passes for another.
pub(super) fn toml_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
