//! Who could use what: a page for each configuration, and one that says when each was live.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::{Value, json};

use super::{
    Summary,
    page::{Block, Cell, Site, moment},
    pins::signature,
};
use crate::{
    evidence::{
        Error,
        access::{self, Configuration, View},
        commits::short,
        manifest::Manifest,
        records::{Records, Run},
    },
    model::SideEffect,
    review::{
        Usable,
        page::{Tone, count},
    },
};

const UNNAMED: &str =
    "Its start or reload record names no files: an earlier release wrote it, or it was deleted.";

/// Returns the configurations for `evidence.json`.
pub fn write(
    site: &Site,
    evidence: &Path,
    manifest: &Manifest,
    records: &Records,
    summary: &mut Summary,
) -> Result<Vec<Value>, Error> {
    let columns = [
        "config_hash",
        "commit",
        "from",
        "until",
        "who",
        "item",
        "version",
        "class",
        "approval",
        "narrowed_to",
    ];
    let (mut csv, mut rows, mut data) = (site.csv("access.csv", &columns)?, Vec::new(), Vec::new());
    let mut previous: Option<(String, Vec<View>)> = None;
    for configuration in &manifest.configurations {
        let (hash, name) = (configuration.config_hash, configuration.config_hash.short());
        let runs = Vec::from_iter(records.runs.iter().filter(|run| run.config_hash == Some(hash)));
        let (from, until) = (runs.first().map(|run| run.from), end(&runs));
        let mut blocks =
            vec![facts(configuration), Block::heading("When it was live"), runs_table(site, &runs)];
        let mut known = Cell::text("known").toned(Tone::Fresh);
        if let Some(why) = &configuration.unknown {
            let began = from.map(moment).unwrap_or_default();
            summary
                .gaps
                .push(format!("Who could use what under configuration {name}, live from {began}. {why}"));
            blocks.insert(0, Block::Verdict(Tone::Danger, format!("Who could use what is not known. {why}")));
            known = Cell::text("not known").toned(Tone::Danger).detail(Some(why));
        } else {
            let views = access::load(evidence, hash)?;
            if let Some((earlier, before)) = &previous {
                let table = Block::table_or(
                    &["Who", "Gained", "Lost", "Other terms", "Other version"],
                    changes(before, &views),
                    "Nobody's access differs.",
                );
                blocks.extend([Block::heading(format!("Against configuration {earlier}")), table]);
            }
            blocks.extend(views.iter().flat_map(view_blocks));
            let commit = configuration.commit.as_ref().map_or("", |commit| &commit.id);
            let [hash, from, until] =
                [Some(hash.to_string()), from.map(|it| it.to_string()), until.map(|it| it.to_string())]
                    .map(Option::unwrap_or_default);
            for (who, items) in by_viewer(&views) {
                for Usable { item, version, class, approval, narrowed_to } in items {
                    let (item, version) = (item.to_string(), version.to_string());
                    csv.row(&[
                        &hash,
                        commit,
                        &from,
                        &until,
                        who,
                        &item,
                        &version,
                        class.as_str(),
                        approval,
                        narrowed_to,
                    ])?;
                }
            }
            previous = Some((name.clone(), views));
        }
        site.page(&format!("access-{name}"), &format!("Configuration {name}"), &blocks)?;
        let title = Cell::code(&name).link(format!("access-{name}.html"));
        rows.push(vec![
            title,
            Cell::maybe(from.map(moment)),
            ending(site, &runs),
            source(configuration, &runs),
            known,
        ]);
        let views = configuration.unknown.is_none().then(|| access::file_name(hash));
        let Configuration { commit, unknown, .. } = configuration;
        data.push(json!({"config_hash": hash, "from": from, "until": until, "commit": commit, "unknown": unknown, "views": views}));
    }
    csv.finish()?;

    let mut blocks = vec![
        Block::text(
            "Each set of settings, policies and pins that a gateway had loaded in the period, from the log's start and reload records. A configuration counts as known only if its files hash to what the gateway recorded.",
        ),
        Block::table_or(
            &["Configuration", "First live", "Last live", "Files", "Access"],
            rows,
            "No record of the period names a configuration.",
        ),
        Block::text("These are the rules. Suspensions, drift and outages withheld some of it for a time."),
    ];
    if records.failed_reloads > 0 {
        let failed = count(records.failed_reloads as usize, "reload");
        blocks
            .push(Block::text(format!("{failed} failed, which left the configuration before it in force.")));
    }
    let unnamed = Vec::from_iter(records.runs.iter().filter(|run| run.config_hash.is_none()));
    if !unnamed.is_empty() {
        summary.gaps.push(format!(
            "Who could use what during {} of a gateway. {UNNAMED}",
            count(unnamed.len(), "run")
        ));
        blocks.extend([
            Block::heading("Not known"),
            Block::List(Tone::Danger, vec![UNNAMED.into()]),
            runs_table(site, &unnamed),
        ]);
    }
    site.page("access", "Who could use what", &blocks).map(|()| data)
}

/// `None` while any of them has no end on record.
fn end(runs: &[&Run]) -> Option<jiff::Timestamp> {
    runs.iter().map(|run| run.until).collect::<Option<Vec<_>>>()?.into_iter().max()
}

fn ending(site: &Site, runs: &[&Run]) -> Cell {
    let open = runs.iter().filter(|run| run.until.is_none());
    let Some(last) = open.map(|run| run.last_record).max() else { return Cell::maybe(end(runs).map(moment)) };
    let cell = Cell::text("no end on record").detail(Some(format!("last record {}", moment(last))));
    match runs.iter().any(|run| run.is_certain(site.period)) {
        true => cell,
        false => cell.toned(Tone::Caution).detail(Some("silent in the period: idle, or killed before it")),
    }
}

fn source(configuration: &Configuration, runs: &[&Run]) -> Cell {
    let was_modified = runs.iter().any(|run| run.worktree.as_deref() == Some("modified"));
    match (&configuration.commit, &configuration.unknown) {
        (Some(commit), _) if was_modified => {
            Cell::code(commit.short()).toned(Tone::Caution).detail(Some("uncommitted when it was loaded"))
        }
        (Some(commit), _) => Cell::code(commit.short()).detail(Some(&commit.subject)),
        (None, None) => {
            Cell::text("in no commit").toned(Tone::Danger).detail(Some("the working tree has them"))
        }
        (None, Some(_)) => Cell::text("not found").toned(Tone::Danger),
    }
}

fn facts(configuration: &Configuration) -> Block {
    let mut facts = vec![("Hash of its files", Cell::code(configuration.config_hash))];
    match &configuration.commit {
        Some(commit) => facts.extend([
            ("Commit with these files", Cell::code(&commit.id).detail(Some(&commit.subject))),
            ("Author", Cell::text(&commit.author).detail(Some(format!("committed {}", moment(commit.time))))),
            ("Signature", signature(commit)),
        ]),
        None => facts.push(("Commit with these files", Cell::text("none was found").toned(Tone::Danger))),
    }
    Block::Facts(facts)
}

fn runs_table(site: &Site, runs: &[&Run]) -> Block {
    let row = |run: &&Run| {
        let (words, tone) = match run.worktree.as_deref() {
            Some("clean") => ("as committed", Tone::Fresh),
            Some("modified") => ("uncommitted", Tone::Danger),
            Some("no_repository") => ("in no repository", Tone::Caution),
            _ => ("not known", Tone::Caution),
        };
        let files = Cell::text(words).toned(tone).detail(run.worktree_reason.as_ref());
        let commit = Cell::code(run.commit.as_deref().map_or("", short));
        vec![Cell::code(&run.replica), Cell::time(run.from), ending(site, &[run]), commit, files]
    };
    Block::Table(&["Process", "From", "Until", "Checked out", "Its files"], runs.iter().map(row).collect())
}

fn view_blocks(view: &View) -> [Block; 3] {
    let title = match &view.who[..] {
        [only] => only.name.clone(),
        [first, second] => format!("{} and {}", first.name, second.name),
        all => {
            format!("{} and {} others", all.first().map_or("", |who| &who.name), all.len().saturating_sub(1))
        }
    };
    let row = |it: &Usable| {
        let approval = Cell::text(&it.approval);
        vec![
            Cell::code(&it.item),
            Cell::text(&it.version),
            Cell::text(it.class),
            approval,
            Cell::code(&it.narrowed_to),
        ]
    };
    [
        Block::heading(format!("{title}: {}", count(view.items.len(), "item"))),
        Block::List(
            Tone::Plain,
            view.who.iter().map(|who| format!("{}: {}", who.name, who.detail)).collect(),
        ),
        Block::table_or(
            &["Item", "Version", "Class", "Approval", "Narrowed to"],
            view.items.iter().map(row).collect(),
            "They could use nothing.",
        ),
    ]
}

fn by_viewer(views: &[View]) -> BTreeMap<&str, &[Usable]> {
    views
        .iter()
        .flat_map(|view| view.who.iter().map(|who| (who.name.as_str(), view.items.as_slice())))
        .collect()
}

fn changes(before: &[View], after: &[View]) -> Vec<Vec<Cell>> {
    let sides = [before, after].map(by_viewer);
    let row = |who: &str| {
        let [had, has] = sides.each_ref().map(|side| {
            BTreeMap::from_iter(side.get(who).copied().unwrap_or_default().iter().map(|it| (&it.item, it)))
        });
        let gained = Vec::from_iter(has.keys().filter(|id| !had.contains_key(*id)).map(ToString::to_string));
        let lost = Vec::from_iter(had.keys().filter(|id| !has.contains_key(*id)).map(ToString::to_string));
        let kept = || has.iter().filter_map(|(id, now)| Some((*had.get(id)?, *now)));
        let reworked = kept().filter(|(was, now)| terms(was) != terms(now));
        let reworked = Vec::from_iter(reworked.map(|(_, now)| now.item.to_string()));
        let upgraded = kept().filter(|(was, now)| was.version != now.version).count();
        let lists = [gained, lost, reworked].map(|items| Cell::code(items.join(", ")));
        let upgraded = Cell::maybe((upgraded > 0).then(|| count(upgraded, "item")));
        (had != has).then(|| [Cell::text(who)].into_iter().chain(lists).chain([upgraded]).collect())
    };
    BTreeSet::from_iter(sides.iter().flat_map(|side| side.keys().copied()))
        .into_iter()
        .filter_map(row)
        .collect()
}

fn terms(usable: &Usable) -> (SideEffect, &str, &str) {
    (usable.class, &usable.approval, &usable.narrowed_to)
}
