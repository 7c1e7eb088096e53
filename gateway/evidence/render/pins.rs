//! Each pin change with its diff, under its commit's author and signature and the name that was typed.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::Arc,
};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    Summary,
    page::{Block, Card, Cell, Site, moment, sheet_name},
};
use crate::{
    config::{Config, Folder},
    evidence::{
        EARLIER_PINS, Error,
        commits::{CommitFacts, Signature},
        manifest::Manifest,
        pin_changes::{Change, Origin, PinChange},
        read_file,
        records::Records,
        sums::Listing,
    },
    model::{ItemId, words},
    pins::{Pin, PinnedItem, Pins},
    review::{
        self, Fetches, Registry, Selection,
        page::{self, Tone, count},
    },
};

const CHANGES_PER_PAGE: usize = 200;

words! {
    /// What an auditor should look into.
    enum Flag {
        Uncommitted = "uncommitted",
        ByHand = "pins edited by hand",
        BadSignature = "bad or revoked signature",
        OtherAuthor = "reviewer is not the author",
        OtherSigner = "signer is not the author",
        UnknownCommit = "commit not known",
    }
}

/// A change, with the version that it is about and the one before.
struct Shown<'a> {
    change: &'a PinChange,
    pin: &'a Arc<Pin>,
    before: Option<&'a Arc<Pin>>,
}

/// Returns the changes for `evidence.json`.
pub fn write(
    site: &Site,
    evidence: &Path,
    manifest: &Manifest,
    records: &Records,
    summary: &mut Summary,
) -> Result<Vec<Value>, Error> {
    let files = read_pins(evidence, &mut summary.findings)?;
    let held: HashSet<_> =
        files.values().flatten().flat_map(|item| &item.versions).map(|pin| pin.hash.to_string()).collect();
    for [item, version, pin] in records.served.iter().filter(|[.., pin]| !held.contains(pin)) {
        summary.gaps.push(format!(
            "The text of {item} {version}, which the log names as {pin}. No pin file that was found has it."
        ));
    }

    let mut groups = IndexMap::<_, Vec<Shown>>::new();
    for change in &manifest.pin_changes {
        let mut versions = files.get(&change.item).into_iter().flatten();
        let Some((item, at)) =
            versions.find_map(|item| Some((item, change.change.shown_in(item, change.pin)?)))
        else {
            summary.findings.push(format!(
                "{}: no sound pin file holds {}, which was {}",
                change.item, change.pin, change.change
            ));
            continue;
        };
        let shown = Shown { change, pin: &item.versions[at], before: item.versions[..at].last() };
        let commits = [&change.commit, &change.merge].map(|it| it.as_ref().map(|commit| &commit.id));
        groups.entry((commits, change.origin, shown.reviewer())).or_default().push(shown);
    }

    let columns = [
        "item",
        "version",
        "pin",
        "change",
        "typed_name",
        "typed_date",
        "origin",
        "commit",
        "committed",
        "author",
        "signature",
        "signer",
        "merge",
        "flags",
    ];
    let (mut csv, mut data, mut rows) = (site.csv("pin-changes.csv", &columns)?, Vec::new(), Vec::new());
    let (mut sheets, no_policies) = (vec![Vec::new()], empty_config()?);
    for (number, group) in (1..).zip(groups.values_mut()) {
        group.sort_by_key(|it| (&it.change.item, &it.pin.version, it.change.change));
        for (index, shown) in group.iter().enumerate() {
            let begins_sheet = !data.is_empty() && data.len() % CHANGES_PER_PAGE == 0;
            sheets.extend(begins_sheet.then(Vec::new));
            if index == 0 {
                rows.push(shown.row(
                    group.len(),
                    format!("{}.html#group-{number}", sheet_name("pin-changes", sheets.len())),
                ));
            }
            let (card, diff) = shown.card(&no_policies);
            if let Some(blocks) = sheets.last_mut() {
                blocks.extend(
                    (index == 0 || begins_sheet).then(|| shown.heading(number)).into_iter().flatten(),
                );
                blocks.push(Block::Card(card));
            }
            summary.flagged_pin_changes += usize::from(!shown.flags().is_empty());
            csv.row(&shown.cells().each_ref().map(String::as_str))?;
            data.push(shown.data(diff));
        }
    }
    csv.finish()?;

    let mut overview = vec![
        Block::text(
            "Every version that was published or retired, if it was committed, merged, dated or first served in the period. Anyone can type a reviewer's name or an author's; only a good signature ties a commit to a key.",
        ),
        Block::table_or(
            &["Commit", "Typed name", "Author", "Signature", "Changes", "Flags"],
            rows,
            "No pin changed in this period.",
        ),
    ];
    let total = sheets.len();
    for (number, blocks) in (1..).zip(sheets) {
        site.sheet(
            "pin-changes",
            "Pin changes",
            (number, total),
            overview.drain(..).chain(blocks).collect(),
        )?;
    }
    Ok(data)
}

/// Each item's files, today's first. Reading one recomputes its hashes.
fn read_pins(
    evidence: &Path,
    findings: &mut Vec<String>,
) -> Result<BTreeMap<ItemId, Vec<PinnedItem>>, Error> {
    let mut items = BTreeMap::<_, Vec<_>>::new();
    for name in Listing::of(evidence)?.files.iter().rev() {
        let earlier = name.strip_prefix(EARLIER_PINS).and_then(|rest| rest.splitn(3, '/').nth(2));
        let Some(path) = Some(earlier.unwrap_or(name)).filter(|path| path.starts_with("pins/")) else {
            continue;
        };
        match PinnedItem::from_file(path, &read_file(&evidence.join(name))?) {
            Ok(item) => items.entry(item.id.clone()).or_default().push(item),
            Err(fault) => findings.push(format!("{name}: {}", fault.problem)),
        }
    }
    Ok(items)
}

fn empty_config() -> Result<Config, Error> {
    let nowhere = Folder { root: "/".into(), state: "/".into() };
    Ok(Config::from_files(&nowhere, vec![("pinwall.toml".into(), Vec::new())])?)
}

pub fn signature(commit: &CommitFacts) -> Cell {
    let (words, tone) = match commit.signature {
        Signature::Good => ("good signature", Tone::Fresh),
        Signature::UnknownKey => ("signed, by a key that is not trusted here", Tone::Caution),
        Signature::Expired => ("signed, but expired", Tone::Caution),
        Signature::Revoked => ("signed with a revoked key", Tone::Danger),
        Signature::Bad => ("bad signature", Tone::Danger),
        Signature::Unchecked => ("signed, but git could not check it here", Tone::Caution),
        Signature::Unsigned => ("unsigned", Tone::Caution),
    };
    Cell::text(words).toned(tone).detail(commit.signer.as_ref())
}

impl<'a> Shown<'a> {
    fn reviewer(&self) -> Option<&'a str> {
        self.change.change.typed(self.pin).map(|(name, _)| name)
    }

    /// The gravest first.
    fn flags(&self) -> Vec<Flag> {
        let PinChange { origin, commit, merge, .. } = self.change;
        let is_bad = |it: &CommitFacts| matches!(it.signature, Signature::Bad | Signature::Revoked);
        let flags = [
            (Flag::Uncommitted, *origin == Origin::Uncommitted),
            (Flag::ByHand, self.reviewer().is_none()),
            (Flag::BadSignature, commit.iter().chain(merge).any(is_bad)),
            (
                Flag::OtherAuthor,
                commit.as_ref().zip(self.reviewer()).is_some_and(|(it, name)| !it.is_by(name)),
            ),
            (Flag::OtherSigner, commit.iter().any(CommitFacts::is_signed_by_another)),
            (Flag::UnknownCommit, *origin == Origin::Unknown),
        ];
        flags.into_iter().filter(|(_, applies)| *applies).map(|(flag, _)| flag).collect()
    }

    fn flag_words(&self) -> String {
        Vec::from_iter(self.flags().into_iter().map(Flag::as_str)).join("; ")
    }

    fn tone(&self) -> Tone {
        match self.flags().first() {
            Some(flag) if *flag <= Flag::OtherAuthor => Tone::Danger,
            Some(_) => Tone::Caution,
            None => Tone::Plain,
        }
    }

    fn title(&self) -> &str {
        match (&self.change.commit, self.change.origin) {
            (Some(commit), _) => commit.short(),
            (None, Origin::Uncommitted) => "uncommitted",
            (None, _) => "not known",
        }
    }

    fn row(&self, changes: usize, href: String) -> Vec<Cell> {
        let commit = self.change.commit.as_ref();
        vec![
            Cell::code(self.title()).link(href).detail(commit.map(|it| moment(it.time))),
            Cell::maybe(self.reviewer()),
            Cell::maybe(commit.map(|it| &it.author)),
            commit.map_or_else(|| Cell::text(""), signature),
            Cell::text(changes),
            Cell::text(self.flag_words()).toned(self.tone()),
        ]
    }

    fn heading(&self, number: usize) -> [Block; 2] {
        let mut facts = Vec::from_iter(
            (self.tone() != Tone::Plain).then(|| ("Flags", Cell::text(self.flag_words()).toned(self.tone()))),
        );
        facts.extend(self.reviewer().map(|name| ("Typed name", Cell::text(name))));
        let mut text = format!("Commit: {}", self.title());
        if let Some(commit) = &self.change.commit {
            text = format!("Commit {}: {}", commit.short(), commit.subject);
            let committer =
                (commit.committer != commit.author).then(|| format!("committed by {}", commit.committer));
            facts.extend([
                ("Author", Cell::text(&commit.author).detail(committer)),
                ("Signature", signature(commit).detail(commit.key.as_ref())),
                ("Committed", Cell::time(commit.time).detail(Some(&commit.id))),
            ]);
        }
        if let Some(merge) = &self.change.merge {
            let merged =
                Cell::text(&merge.author).detail(Some(format!("{}, in {}", moment(merge.time), merge.id)));
            facts.extend([("Merged by", merged), ("The merge's signature", signature(merge))]);
        }
        [Block::Heading { anchor: format!("group-{number}"), text }, Block::Facts(facts)]
    }

    /// With the same diff for machines.
    fn card(&self, config: &Config) -> (Card, Value) {
        let (PinChange { item, change, .. }, pin) = (self.change, self.pin);
        let mut facts = vec![pin.side_effect.to_string(), format!("pin {}", pin.hash.short())];
        facts.extend(change.typed(pin).map(|(_, date)| format!("dated {date}")));
        let (tone, lines, diff) = if *change == Change::Published {
            let (card, diff) = self.diff(config).unzip();
            let since = self.before.zip(card.as_ref());
            facts.insert(
                0,
                since
                    .map_or("new".into(), |(before, card)| format!("{} from {}", card.badge, before.version)),
            );
            facts.extend(pin.sign_off.reference.as_ref().map(|reference| format!("ref {reference}")));
            let broken = Vec::from_iter(pin.sign_off.broken_callers.iter().map(String::as_str));
            facts.extend((!broken.is_empty()).then(|| {
                format!("knowingly broke {}: {}", count(broken.len(), "caller"), broken.join(", "))
            }));
            card.map_or((Tone::Plain, Vec::new(), Value::Null), |card| {
                (card.tone, card.lines, diff.unwrap_or_default())
            })
        } else {
            let tone = if *change == Change::Retired { Tone::Caution } else { Tone::Danger };
            (tone, page::Card::served(&pin.definition).lines, Value::Null)
        };
        let title = format!("{item} {}", pin.version);
        (Card { badge: change.as_str(), tone, title, facts: facts.join(" · "), lines }, diff)
    }

    /// As `diff --base` would have shown this one version.
    fn diff(&self, config: &Config) -> Option<(page::Card, Value)> {
        let pins = |versions: &[Option<&Arc<Pin>>]| {
            let as_published = |pin: &&Arc<Pin>| Arc::new(Pin { retired: None, ..Pin::clone(pin) });
            let versions = Vec::from_iter(versions.iter().flatten().map(as_published));
            Pins::from_iter(
                (!versions.is_empty()).then(|| PinnedItem { id: self.change.item.clone(), versions }),
            )
        };
        let (was, now, fetches) =
            (pins(&[self.before]), pins(&[self.before, Some(self.pin)]), Fetches::new());
        let [was, now] = [&was, &now]
            .map(|pins| Registry::new(config, pins, &fetches, Box::new(|| review::Records::Absent)));
        let mut difference = now.diff_against(&was, "", &Selection::default()).changes.pop()?;
        // Advice to a reviewer is no evidence, but what they accepted is.
        difference.findings.clear();
        difference.notes.clear();
        let data = json!({"class": difference.class, "reasons": difference.reasons, "edits": difference.edits, "accepted": difference.accepted});
        Some((page::Card::of(&difference), data))
    }

    fn cells(&self) -> [String; 14] {
        let PinChange { item, pin, change, origin, commit, merge } = self.change;
        let (typed, commit) = (change.typed(self.pin), commit.as_ref());
        let cells = [
            Some(item.to_string()),
            Some(self.pin.version.to_string()),
            Some(pin.to_string()),
            Some(change.to_string()),
            typed.map(|(name, _)| name.to_owned()),
            typed.map(|(_, date)| date.to_string()),
            Some(origin.to_string()),
            commit.map(|it| it.id.clone()),
            commit.map(|it| it.time.to_string()),
            commit.map(|it| it.author.clone()),
            commit.map(|it| it.signature.to_string()),
            commit.and_then(|it| it.signer.clone()),
            merge.as_ref().map(|it| it.id.clone()),
            Some(self.flag_words()),
        ];
        cells.map(Option::unwrap_or_default)
    }

    fn data(&self, diff: Value) -> Value {
        let PinChange { item, pin, change, origin, commit, merge } = self.change;
        let (name, date) = change.typed(self.pin).unzip();
        json!({
            "item": item, "version": self.pin.version, "pin": pin, "change": change, "typed_name": name,
            "typed_date": date, "origin": origin, "commit": commit, "merge": merge, "flags": self.flags(), "diff": diff,
        })
    }
}
