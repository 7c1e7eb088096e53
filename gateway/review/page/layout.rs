//! Ordering a report by what needs care, and showing once what many items share.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use indexmap::IndexMap;

use super::{Card, Line, Page, Section, Tone, card::ignore_flags, count};
use crate::{
    model::{ChangeClass, ItemId, ItemKind, text},
    review::{
        Difference, Report, Status,
        difference::{AccessChange, SettingChange},
        edit::{Mark, Span},
        openings::Opening,
    },
};

/// How many items must have a line before it is shown once for all of them.
const SHARED_BY: usize = 3;
/// How many items a list names before it counts the rest.
const NAMED: usize = 6;
/// How many bytes an edit must have to be read without its surroundings.
const SELF_EXPLAINING: usize = 24;

impl Page {
    /// `scope` is what the command line named, for the commands that the page suggests.
    pub fn of(report: &Report, scope: &str) -> Self {
        let mut cards: Vec<_> = report.changes.iter().map(Card::of).collect();
        let shared = share(&mut cards, &report.changes);
        for (index, card) in cards.iter_mut().enumerate() {
            let own = shared.iter().filter(|(_, owners)| owners.binary_search(&index).is_ok());
            let titles = Vec::from_iter(own.map(|(card, _)| card.title.as_str()));
            if !titles.is_empty() {
                card.facts += &format!(" · also {}", titles.join(", "));
            }
        }
        let shared = shared.into_iter().map(|(card, _)| card).collect();
        let [mut flagged, mut breaking, mut changed, mut new] = [const { Vec::new() }; 4];
        for (card, difference) in cards.into_iter().zip(&report.changes) {
            match difference.class {
                _ if difference.is_flagged() => flagged.push(card),
                Some(ChangeClass::Major) => breaking.push(card),
                Some(_) => changed.push(card),
                None => new.push(card),
            }
        }
        let settings = |test: fn(&SettingChange) -> bool, tone| {
            setting_cards(report.settings.iter().filter(|it| test(it)), tone)
        };
        let sections = [
            ("Flagged items", flagged),
            ("Breaking changes", breaking),
            ("Upstream addresses", settings(|it| it.is_address, Tone::Danger)),
            ("Loosened sandboxes", settings(|it| it.loosens_sandbox, Tone::Danger)),
            ("Ways out that this opens", opening_cards(&report.ways_out)),
            ("Who gains or loses access", report.access.iter().map(access_card).collect()),
            ("Policies and settings", settings(|it| !it.is_address && !it.loosens_sandbox, Tone::Caution)),
            ("Shared by several items", shared),
            ("Compatible changes", changed),
            ("New items", new),
        ];
        let sections = sections.into_iter().filter(|(_, cards)| !cards.is_empty());
        Self {
            title: match &report.base {
                Some(base) => format!("Pins and policies against {}", text::one_line(base)),
                None => "The last fetch against the pins".into(),
            },
            summary: summary(report),
            notes: report.notes.iter().map(|note| text::one_line(note).into()).collect(),
            sections: sections.map(|(title, cards)| Section { title, cards }).collect(),
            next: if report.base.is_none() { next_steps(report, scope) } else { Vec::new() },
        }
    }
}

/// Moves each edit or warning that many items have to a card of its own, which names those items.
/// What breaks or is flagged stays with its item. Each new card comes with the places of its items, in order.
pub fn share(cards: &mut [Card], differences: &[Difference]) -> Vec<(Card, Vec<usize>)> {
    let mut holders: IndexMap<Line, Vec<(usize, usize)>> = IndexMap::new();
    for (index, card) in cards.iter().enumerate() {
        for (row, line) in card.lines.iter().enumerate() {
            if line.is_edit() || line.tone == Tone::Caution {
                holders.entry(gist(line)).or_default().push((index, row));
            }
        }
    }
    // Lines that the same items hold go on one card.
    let mut groups: IndexMap<Vec<usize>, Vec<Line>> = IndexMap::new();
    let mut moved: HashMap<usize, Vec<usize>> = HashMap::new();
    for (gist, places) in holders {
        let mut owners: Vec<_> = places.iter().map(|(index, _)| *index).collect();
        owners.dedup();
        if owners.len() >= SHARED_BY {
            let mut whole = places.iter().map(|&(index, row)| &cards[index].lines[row]);
            let common = whole.next().filter(|first| whole.all(|line| line == *first)).cloned();
            groups.entry(owners).or_default().push(common.unwrap_or(gist));
            places.into_iter().for_each(|(index, row)| moved.entry(index).or_default().push(row));
        }
    }
    groups.sort_by_cached_key(|owners, lines| (!lines.iter().any(Line::is_edit), Reverse(owners.len())));
    for (index, rows) in moved {
        let mut row = 0..;
        cards[index].lines.retain(|_| !row.next().is_some_and(|row| rows.contains(&row)));
    }
    let mut shared = Vec::new();
    for (owners, mut lines) in groups {
        let title = format!("S{}", shared.len() + 1);
        let mut items: Vec<_> = owners.iter().map(|index| differences[*index].item).collect();
        items.sort();
        let named = match items.split_at_checked(NAMED) {
            Some((first, rest)) if !rest.is_empty() => {
                format!("{} and {} more marked {title}", list(first.iter().copied()), rest.len())
            }
            _ => list(items),
        };
        lines.push(Line::new(Tone::Plain, "in", named));
        shared.push((Card::new("shared", Tone::Plain, &title, &count(owners.len(), "item"), lines), owners));
    }
    shared
}

/// An edit without the unchanged text around it, which differs from item to item. A short edit, such as
/// an added "not", means nothing without that text, so it keeps it.
fn gist(line: &Line) -> Line {
    let edited: usize =
        line.spans.iter().filter(|span| span.mark != Mark::Same).map(|span| span.text.len()).sum();
    let keep = |span: &Span| match span.mark {
        Mark::Same if edited >= SELF_EXPLAINING => Span::new(Mark::Same, " … "),
        _ => span.clone(),
    };
    Line { tone: line.tone, label: line.label.clone(), spans: line.spans.iter().map(keep).collect() }
}

fn list<'a>(items: impl IntoIterator<Item = &'a ItemId>) -> String {
    items.into_iter().map(|id| text::one_line(&id.to_string()).into_owned()).collect::<Vec<_>>().join(", ")
}

fn access_card(change: &AccessChange) -> Card {
    let sides = [
        (Tone::Danger, "gains", &change.gains),
        (Tone::Caution, "loses", &change.loses),
        (Tone::Danger, "other limits", &change.renarrowed),
    ];
    let sides = sides.into_iter().filter(|(_, _, items)| !items.is_empty());
    let lines = sides.map(|(tone, label, items)| Line::new(tone, label, list(items))).collect();
    let facts = format!("gains {}, loses {}", change.gains.len(), change.loses.len());
    Card::new("caller", Tone::Caution, &change.caller, &facts, lines)
}

/// One change, such as a new `trusted` entry, often opens many items to the same views.
fn opening_cards(openings: &[Opening]) -> Vec<Card> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for Opening { item, change, views } in openings {
        groups.entry((change, views)).or_default().push(item);
    }
    let card = |((change, views), items): ((&String, &Vec<String>), Vec<&ItemId>)| {
        let facts = count(items.len(), "item");
        let lines = vec![
            Line::new(Tone::Danger, "through", list(items)),
            Line::new(Tone::Plain, "for", views.join(", ")),
        ];
        Card::new("way out", Tone::Danger, change, &facts, lines)
    };
    groups.into_iter().map(card).collect()
}

fn setting_cards<'a>(changes: impl Iterator<Item = &'a SettingChange>, tone: Tone) -> Vec<Card> {
    let lines: Vec<_> = changes.map(|it| Line::marked(Tone::Plain, &it.key, &it.spans)).collect();
    let card = |lines: Vec<_>| Card::new("changed", tone, &count(lines.len(), "key"), "", lines);
    Vec::from_iter(Some(lines).filter(|lines| !lines.is_empty()).map(card))
}

fn summary(report: &Report) -> String {
    if report.is_empty() {
        return "No differences.".into();
    }
    let among = |test: &dyn Fn(&Difference) -> bool| report.changes.iter().filter(|it| test(it)).count();
    let changed = |classes: &[ChangeClass]| {
        among(&|it| it.status == Status::Changed && it.class.is_some_and(|class| classes.contains(&class)))
    };
    let tallies = [
        (among(&|it| it.is_blocked()), "blocked"),
        (among(&|it| it.is_flagged() && !it.is_blocked()), "flagged"),
        (changed(&[ChangeClass::Major]), "major"),
        (among(&|it| it.status == Status::Removed), "removed"),
        (changed(&[ChangeClass::Minor]), "minor"),
        (changed(&[ChangeClass::Patch, ChangeClass::None]), "patch"),
        (among(&|it| it.status == Status::New), "new"),
    ];
    let tallies = tallies.iter().filter(|(number, _)| *number > 0);
    let mut parts: Vec<_> = tallies.map(|(number, word)| format!("{number} {word}")).collect();
    let tokens: i64 = report.changes.iter().map(|it| it.tokens_after as i64 - it.tokens_before as i64).sum();
    parts.extend((tokens != 0).then(|| format!("{tokens:+} tokens")));
    let others = [(report.access.len(), "view"), (report.settings.len(), "setting")];
    parts.extend(
        others.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| format!("{} changed", count(*n, noun))),
    );
    let opened = BTreeSet::from_iter(report.ways_out.iter().map(|it| &it.item)).len();
    parts.extend((opened > 0).then(|| format!("{} out opened", count(opened, "way"))));
    parts.join(" · ")
}

fn next_steps(report: &Report, scope: &str) -> Vec<(&'static str, String)> {
    let having = |test: fn(&Difference) -> bool| report.changes.iter().filter(move |it| test(it));
    let words = |items: &[&Difference]| {
        items.iter().map(|it| format!(" {}", it.item.shell_word())).collect::<String>()
    };
    let mut steps = Vec::new();
    if report.changes.is_empty() {
        return steps;
    }
    steps.push(("Decide in the terminal", format!("pinwall review{scope}")));
    if having(|it| it.status == Status::New).next().is_some() {
        steps.push(("Decide in one file", format!("pinwall review{scope} --plan plan.toml")));
    }
    let mut rewordings = having(|it| it.class == Some(ChangeClass::Patch)).peekable();
    if rewordings.peek().is_some() && !rewordings.any(Difference::is_flagged) {
        let command =
            format!("pinwall publish{scope} --changed --max-class patch --expect {}", report.digest);
        steps.push(("Take the rewordings", command));
    }
    if having(|it| it.item.kind == ItemKind::Code && it.status == Status::Changed).next().is_some() {
        let command = format!("pinwall publish{scope} --changed --expect {}", report.digest);
        steps.push(("Upgrade code and definitions together", command));
    }
    let mut varying: IndexMap<_, Vec<_>> = IndexMap::new();
    for difference in having(|it| it.only_varies()) {
        varying.entry(ignore_flags(difference)).or_default().push(difference);
    }
    for (flags, items) in varying.iter().take(NAMED) {
        steps.push(("Ignore what varies by itself", format!("pinwall publish{}{flags}", words(items))));
    }
    let gone = having(|it| it.status == Status::Removed).take(NAMED);
    steps.extend(gone.map(|it| ("Retire what is gone", format!("pinwall retire{}", words(&[it])))));
    steps.push(("This report's digest, for `publish --expect`", report.digest.to_string()));
    steps
}
