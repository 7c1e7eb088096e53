//! Laying out a plan, in the groups and the order of a review in the terminal.

use std::{collections::BTreeSet, path::Path};

use indexmap::IndexSet;

use super::{FORMAT, UNANSWERED, seen};
use crate::{
    config::{self, Config},
    model::{Clearance, ItemPattern, SideEffect, text},
    pins::Pins,
    review::{
        Candidate, Difference, Error, GROUP_ITEMS, Registry, Selection, gist,
        hint::likely_class,
        labels, left_out,
        policies::{is_first_review, written},
        repeats,
    },
};

const HEADING: &str = r#"# Read `pinwall diff` first. Then answer for each group, delete the rows that should stay unpublished,
# and run `pinwall publish --plan` on this file. It publishes all rows or none.
#
#   side_effect  "read", "write_idempotent", "write_non_idempotent" or "irreversible"
#   confirmed    set it to true once you have read that flagged or breaking item
#   seen         the definition that the row is about; leave it as it is
#
# A group's answer covers its rows. To give one row another, add the key between that row's braces.
# A row also takes the flags of `publish`: version, name, description, narrow, schema, output_schema,
# key_argument, open, served_names, break_callers, and as lists bind, ignore, accept and reset.
"#;
const LABELS_HEADING: &str = r#"#
# Replace each "?". `publish --plan` writes the answers to the access rules, and turns the data-flow rule on.
# A label that stays unanswered counts as the worst case.
#
#   untrusted  true if what it returns can hold outsiders' text, such as mail, web pages or tickets
#   sends_to   [] if what it is given goes nowhere that an outsider can read, true if it can go anywhere, or
#              the arguments that name the place: ["to", "cc"]. For an upstream, [] covers only read items
"#;
const REPEATS_HEADING: &str = r#"#
# Equal calls in a row are normal for the tools marked "browser-like". If you class one as
# "write_non_idempotent" or "irreversible", the agent must confirm each such call. Add
# repeats = "keyed-only" to its row or group to let them all run; a retry that has no key then runs again too.
"#;

/// One line of a group.
struct Entry<'a> {
    /// A new tool has the class that is likeliest, which only decides what is asked.
    item: Candidate<'a>,
    keys: Vec<String>,
    remarks: Vec<String>,
    needs_label: bool,
}

/// The plan for the last fetch, and how many rows it has.
pub fn of_differences(registry: &Registry, selection: &Selection) -> (String, usize) {
    let Registry { config, pins, .. } = *registry;
    let (report, asks_labels) = (registry.diff(selection), labels::are_asked(config, pins));
    let groups = registry.groups(report.changes.iter().filter(|it| registry.fetched(it.item).is_some()));
    let entry = |difference: &&Difference<'_>| entry(registry, difference, asks_labels);
    let entries = Vec::from_iter(groups.iter().map(|group| Vec::from_iter(group.iter().filter_map(entry))));
    let all = Vec::from_iter(entries.iter().flatten().map(|entry| &entry.item));
    let upstream = |name: &str| {
        let items = Vec::from_iter(all.iter().copied().filter(|it| it.id.upstream == name));
        let asks_labels = asks_labels && items.iter().any(|it| labels::applies_to(it.id));
        upstream_table(
            name,
            access_lines(config, pins, name, &items) + &label_lines(config, name, asks_labels),
        )
    };

    let mut waiting: IndexSet<_> = all.iter().map(|it| it.id.upstream.as_str()).collect();
    let mut body = String::new();
    for (group, entries) in groups.iter().zip(&entries) {
        let first = group[0];
        if !first.is_serious() && waiting.shift_remove(first.item.upstream.as_str()) {
            body += &upstream(&first.item.upstream);
        }
        body += &format!("\n[[group]]  # {}\n", first.heading(group.len()));
        if entries.iter().any(|it| it.item.is_tool() && it.item.pin.is_none()) {
            body += "side_effect = \"\"\n";
        }
        body += &rows(config, entries);
    }
    body.extend(waiting.into_iter().map(upstream));

    let labels = if asks_labels { LABELS_HEADING } else { "" };
    let is_offered = groups.iter().flatten().any(|it| repeats::is_offered(config, it.item, it.side_effect));
    let repeats = if is_offered { REPEATS_HEADING } else { "" };
    (format!("{HEADING}{labels}{repeats}format = {FORMAT}\n{body}"), all.len())
}

/// The plan for the labels of what is pinned already. `None` if there is nothing to do.
pub fn of_labels(config: &Config, pins: &Pins, selection: &Selection) -> Option<String> {
    let (mut upstreams, mut groups) = (String::new(), String::new());
    for mut items in labels::pinned(pins, selection) {
        let name = items[0].id.upstream.as_str();
        upstreams += &upstream_table(name, label_lines(config, name, true));
        items.retain(|it| it.needs_label(config) || !left_out(config, it.id, it.contract()).is_empty());
        let entries = Vec::from_iter(items.into_iter().map(|item| Entry {
            keys: Vec::new(),
            remarks: vec![item.class().to_string()],
            needs_label: true,
            item,
        }));
        for group in entries.chunks(GROUP_ITEMS) {
            groups += &format!("\n[[labels]]  # {name}\n{}", rows(config, group));
        }
    }
    if upstreams.is_empty() && groups.is_empty() && config.policies.flow.is_some() {
        return None;
    }
    let none = if groups.is_empty() { "labels = []  # No item needs labels of its own.\n" } else { "" };
    let heading =
        "# A group's answer covers its rows. To give one row another, add the key between that row's braces.";
    Some(format!("{heading}\n{LABELS_HEADING}format = {FORMAT}\n{none}{upstreams}{groups}"))
}

/// Overwrites nothing.
pub fn save(path: &Path, plan: &str) -> Result<(), Error> {
    if path.metadata().is_ok_and(|file| file.len() > 0) {
        let shown = text::shell_word(&path.to_string_lossy());
        return Err(Error::input(format!(
            "{shown} exists and may hold decisions; delete it, or name another file"
        )));
    }
    Ok(config::write_atomically(path, plan.as_bytes())?)
}

fn entry<'a>(registry: &Registry<'a>, difference: &Difference, asks_labels: bool) -> Option<Entry<'a>> {
    let (id, definition) =
        registry.fetches.get(&difference.item.upstream)?.items.get_key_value(difference.item)?;
    let mut item = Candidate::new(id, definition, registry.pins);
    let mut keys = Vec::from_iter(difference.is_serious().then(|| "confirmed = false".to_owned()));
    match item.pin {
        Some(pin) if item.is_tool() => keys.push(format!("side_effect = \"{}\"", pin.side_effect)),
        Some(_) => {}
        None => item.decisions.side_effect = Some(likely_class(id, definition)),
    }
    keys.push(format!("seen = \"{}\"", seen(definition)));
    if !registry.varying(id).is_empty() {
        keys.push(format!("ignore = {}", list(registry.varying(id))));
    }
    let mut remarks = difference.remarks();
    if repeats::is_offered(registry.config, id, difference.side_effect) {
        remarks.push("browser-like".into());
    }
    remarks.push(format!("{} tokens", difference.tokens_after));
    Some(Entry { needs_label: asks_labels && item.needs_label(registry.config), item, keys, remarks })
}

/// The group's `sends_to` never covers a tool that seems to name a destination, or that was not to be asked.
fn rows(config: &Config, entries: &[Entry]) -> String {
    let question = format!("sends_to = \"{UNANSWERED}\"");
    let destinations =
        |entry: &Entry| if entry.needs_label { entry.item.likely_destinations(config) } else { Vec::new() };
    let is_shared = entries.iter().all(|it| it.needs_label)
        && entries.iter().filter(|it| destinations(it).is_empty()).count() > 1;
    let mut out = if is_shared { format!("{question}\n") } else { String::new() };
    let names = Vec::from_iter(entries.iter().map(|it| toml_string(&it.item.id.to_string())));
    let width = names.iter().map(String::len).max().unwrap_or(0).min(56);
    for (name, entry) in names.iter().zip(entries) {
        let (mut keys, mut remarks, found) = (entry.keys.clone(), entry.remarks.clone(), destinations(entry));
        if !found.is_empty() || entry.needs_label && !is_shared {
            keys.push(question.clone());
        }
        if !found.is_empty() {
            remarks.insert(0, format!("looks like {}", list(&found)));
        }
        remarks.extend(Some(gist(entry.item.definition)).filter(|gist| !gist.is_empty()));
        out += &format!(
            "{name:width$} = {{ {} }}  # {}\n",
            keys.join(", "),
            text::one_line(&remarks.join(" · "))
        );
    }
    out
}

fn upstream_table(name: &str, lines: String) -> String {
    if lines.is_empty() { lines } else { format!("\n[upstreams.{name}]  # what its items share\n{lines}") }
}

/// What the rule says already is a comment, so that publishing the plan undoes no later edit of the rule.
fn access_lines(config: &Config, pins: &Pins, upstream: &str, items: &[&Candidate]) -> String {
    let mut missing = BTreeSet::new();
    for item in items {
        missing.extend(item.missing_keys(config));
        if item.is_tool() && item.pin.is_none() {
            let classes = [SideEffect::Read, SideEffect::Irreversible].into_iter();
            missing.extend(
                classes.filter_map(|class| config.access(item.id, class).err()).flat_map(|it| it.keys),
            );
        }
    }
    let rule = written(config, &ItemPattern::Upstream(upstream.to_owned()));
    let values = [
        ("owner", rule.owner.as_deref().map(toml_string)),
        ("scopes", rule.scopes.map(list)),
        ("write_scopes", rule.write_scopes.map(list)),
        ("tenants", rule.tenants.map(list)),
        ("classification", Some(toml_string(rule.classification.unwrap_or(Clearance::Internal).as_str()))),
    ];
    let is_first = is_first_review(pins, upstream);
    let line = |(key, value): (&str, Option<String>)| match value {
        None if missing.contains(&key) => Some(format!("{key} = \"{UNANSWERED}\"\n")),
        value => value.filter(|_| is_first).map(|value| format!("# {key} = {value}\n")),
    };
    values.into_iter().filter_map(line).collect()
}

fn label_lines(config: &Config, upstream: &str, are_asked: bool) -> String {
    let rule = written(config, &ItemPattern::Upstream(upstream.to_owned()));
    let keys = [("untrusted", rule.untrusted.is_none()), ("sends_to", rule.sends_to.is_none())];
    let open = keys.into_iter().filter(|(_, is_open)| are_asked && *is_open);
    open.map(|(key, _)| format!("{key} = \"{UNANSWERED}\"\n")).collect()
}

fn list(texts: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", Vec::from_iter(texts.into_iter().map(|it| toml_string(&it.to_string()))).join(", "))
}

/// In ASCII, so that no name hides in the file or passes for another.
fn toml_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
