//! What upstreams list now, beside what was pinned, with the command that would publish it.

use std::{cmp::Reverse, collections::BTreeSet};

use askama::Template;

use crate::{
    console::{
        Answer, Visit,
        reach::{Reach, State},
        survey::{self, Survey},
        widgets::{Cell, Filters, Pager, grouped, item_page},
    },
    contract::Severity,
    model::{ChangeClass, ItemId, ItemKind, text, words},
    pins::in_parallel,
    review::{
        Affected, Difference, Pending, Records, Registry, Status, digest,
        page::{Card, Line, Mark, Tone, count, share},
    },
};

const PAGE_SIZE: usize = 20;
/// A longer list shows only its flagged changes unfolded.
const MAX_UNFOLDED: usize = 5;
const GIST_BYTES: usize = 140;
/// Of the callers of one item, and of what cannot be compared.
const MAX_NAMED: usize = 24;

words! {
    /// What the list can be cut down to. A flagged change is also of one of the other kinds.
    enum Kind {
        Flagged = "flagged",
        Breaking = "breaking",
        Compatible = "compatible",
        New = "new",
    }
}

#[derive(Template)]
#[template(path = "drift.htm")]
struct Drift {
    summary: String,
    tiles: Vec<Tile>,
    filters: Filters,
    /// The item or upstream that the comparison is cut down to.
    only: Option<String>,
    /// What could not be compared.
    gaps: Vec<String>,
    more_gaps: usize,
    reviews: Vec<Review>,
    is_unfolded: bool,
    /// Those that the items on this page have a part in.
    shared: Vec<Evidence>,
    /// Said in place of no reviews.
    none: &'static str,
    pager: Pager,
}

struct Tile {
    kind: Kind,
    number: String,
    tone: Tone,
    href: String,
    is_chosen: bool,
}

/// A card, with its edits apart so that they can be drawn side by side.
struct Evidence {
    card: Card,
    edits: Vec<Line>,
}

struct Review {
    evidence: Evidence,
    is_flagged: bool,
    /// Stands for the evidence while that is folded.
    gist: String,
    page: Option<String>,
    effect: Cell,
    tenant: Option<String>,
    /// The titles of the shared edits that it has too.
    shares: Vec<String>,
    /// Those that break or have called it.
    callers: Vec<Affected>,
    more_callers: usize,
    command: String,
    /// Flags that the command will insist on, and that only a reviewer should type.
    decisions: Vec<(String, &'static str)>,
}

/// The tenant that a change was listed to, and what it is compared in.
type Sighting<'r, 's> = (Option<&'s str>, &'r Registry<'s>, Pending<'s>);

pub fn drift(visit: &Visit) -> Answer {
    visit.require_everything()?;
    let query = visit.query();
    let (item, kind) = (query.parse::<ItemId>("item")?, query.word::<Kind>("kind")?);
    let names = visit.arrival.settings().upstreams.keys().map(String::as_str);
    let asked = item.as_ref().map(|id| id.upstream.as_str()).or(query.typed("upstream"));
    let is_wanted =
        |id: &ItemId| asked.is_none_or(|name| id.upstream == name) && item.as_ref().is_none_or(|it| it == id);
    let survey = Survey::take(visit.catalog(), is_wanted);
    let changes = survey.changes();
    let ids = || changes.iter().map(|change| change.id.clone());
    let (usage, people) =
        (visit.usage(ids())?, visit.wait(visit.store().person_usage(Some(ids().collect())))?);
    let records = || Records::new(&usage, &people);
    let registries = survey.registries(&records);

    // Every change is judged before any is left out, since only that says which are the worst.
    let sightings = survey.pending(&registries);
    let mut all = in_parallel(&sightings, |it| (it, it.1.difference(&it.2)));
    all.sort_by_cached_key(|(_, difference)| difference.urgency());
    let tile = |own: Kind| {
        let number = all.iter().filter(|(_, difference)| own.has(difference)).count();
        let (is_chosen, tone) = (kind == Some(own), if number == 0 { Tone::Plain } else { own.tone() });
        let href = query.with("page", "").link("/drift", "kind", if is_chosen { "" } else { own.as_str() });
        Tile { kind: own, number: grouped(number), tone, href, is_chosen }
    };
    let tiles = [Kind::Flagged, Kind::Breaking, Kind::Compatible, Kind::New].map(tile).into();
    all.retain(|(_, difference)| kind.is_none_or(|kind| kind.has(difference)));
    let (sightings, differences): (Vec<&Sighting>, Vec<_>) = all.into_iter().unzip();

    let mut cards = Vec::from_iter(differences.iter().map(Card::of));
    // The callers have a list of their own.
    cards.iter_mut().zip(&differences).for_each(|(card, it)| drop(card.lines.drain(..it.breaks.len())));
    // A flagged change is shown whole.
    let flagged = differences.partition_point(Difference::is_flagged);
    let mut shared = share(&mut cards[flagged..], &differences[flagged..]);
    shared.iter_mut().flat_map(|(_, owners)| owners).for_each(|index| *index += flagged);

    let places = Vec::from_iter(0..differences.len());
    let (shown, pager) = Pager::over(visit, ("page", "Differences"), &places, PAGE_SIZE)?;
    shared.retain(|(_, owners)| shown.iter().any(|index| owners.contains(index)));
    let reach = Reach::new(visit)?;
    let review = |(index, card): (usize, Card)| {
        let own = shared.iter().filter(|(_, owners)| owners.contains(&index));
        let shares = own.map(|(card, _)| card.title.clone()).collect();
        Review::new(visit, &reach, sightings[index], &differences[index], card, shares)
    };
    let reviews =
        cards.into_iter().enumerate().filter(|(index, _)| shown.contains(index)).map(review).collect();

    let mut gaps = gaps(visit, asked, item.as_ref(), changes.is_empty());
    let more_gaps = gaps.split_off(gaps.len().min(MAX_NAMED)).len();
    let page = Drift {
        summary: survey::tally(&changes).join(" · "),
        tiles,
        filters: Filters::new(visit, "Show")
            .choice(("upstream", "Upstream", "all"), names)
            .choice(("kind", "Changes", "all"), Kind::WORDS),
        only: item.as_ref().map(ToString::to_string).or_else(|| asked.map(str::to_owned)),
        none: match (changes.is_empty(), gaps.is_empty()) {
            (false, _) => "No change is of that kind.",
            (true, false) => "No difference is known, but not everything could be compared.",
            (true, true) => "Everything that was last listed matches its pin.",
        },
        gaps,
        more_gaps,
        reviews,
        is_unfolded: differences.len() <= MAX_UNFOLDED,
        shared: shared.into_iter().map(|(card, _)| Evidence::of(card)).collect(),
        pager,
    };
    visit.show("/drift", "Drift", &page)
}

/// What is about whole upstreams comes before what is about one entry.
fn gaps(visit: &Visit, upstream: Option<&str>, item: Option<&ItemId>, is_unchanged: bool) -> Vec<String> {
    let all = visit.arrival.settings().upstreams.keys().map(String::as_str).filter(|_| upstream.is_none());
    let mut gaps = Vec::from_iter(all.chain(upstream).flat_map(|name| survey::gaps(visit.catalog(), name)));
    gaps.retain(|(about, _)| about.as_ref().zip(item).is_none_or(|(about, item)| about == item));
    gaps.sort_by_key(|(about, _)| about.is_some());
    let unserved = item.filter(|_| is_unchanged).and_then(|id| Some((id, visit.catalog().item(id).err()?)));
    let unserved = unserved.map(|(id, why)| format!("{id} is not compared: {why}."));
    gaps.into_iter().map(|(_, gap)| gap).chain(unserved).collect()
}

impl Kind {
    fn has(self, difference: &Difference) -> bool {
        match self {
            Self::Flagged => difference.is_flagged(),
            Self::Breaking => difference.class == Some(ChangeClass::Major),
            Self::Compatible => difference.class.is_some_and(|class| class != ChangeClass::Major),
            Self::New => difference.class.is_none(),
        }
    }

    fn tone(self) -> Tone {
        match self {
            Self::Flagged | Self::Breaking => Tone::Danger,
            Self::Compatible => Tone::Caution,
            Self::New => Tone::Fresh,
        }
    }
}

impl Evidence {
    fn of(mut card: Card) -> Self {
        let edits = card.lines.extract_if(.., |line| line.is_edit()).collect();
        Self { card, edits }
    }
}

impl Review {
    fn new(
        visit: &Visit,
        reach: &Reach,
        (tenant, registry, pending): &Sighting,
        difference: &Difference,
        card: Card,
        shares: Vec<String>,
    ) -> Self {
        let id = pending.id;
        let mut callers = registry.impact(id).callers;
        callers.retain(|caller| caller.breaks || caller.last_call.is_some());
        callers.sort_by_key(|caller| (!caller.breaks, Reverse(caller.last_call)));
        let more_callers = callers.split_off(callers.len().min(MAX_NAMED)).len();

        let is_pinned = visit.catalog().item(id).is_ok();
        let effect = match reach.on_connection(id, *tenant) {
            _ if pending.status == Status::New => Cell::tag("not served", Tone::Plain),
            State::Changed | State::Gone | State::NoVersion => Cell::tag("calls withheld", Tone::Danger),
            State::Drifted => Cell::tag("served as pinned", Tone::Caution),
            State::Served => Cell::tag("an older version runs", Tone::Caution),
            other => other.tag(),
        };
        let (upstream, word) = (&id.upstream, id.shell_word());
        let (command, decisions) = if pending.status == Status::Removed {
            (format!("pinwall retire {word}"), Vec::new())
        } else {
            let on = tenant.map(|name| format!(" --tenant {}", text::shell_word(name))).unwrap_or_default();
            let digest = digest([pending]);
            (
                format!("pinwall fetch {upstream}{on} && pinwall publish {word} --expect {digest}"),
                decisions(difference),
            )
        };
        Self {
            gist: gist(difference),
            evidence: Evidence::of(card),
            is_flagged: difference.is_flagged(),
            page: is_pinned.then(|| item_page(id)),
            effect,
            tenant: tenant.map(str::to_owned),
            shares,
            callers,
            more_callers,
            command,
            decisions,
        }
    }
}

/// Whom it breaks, its gravest reason, and how much there is to read.
fn gist(difference: &Difference) -> String {
    let breaks = (!difference.breaks.is_empty())
        .then(|| format!("Breaks {}", count(difference.breaks.len(), "caller")));
    let reason = difference
        .reasons
        .iter()
        .filter(|it| it.class > ChangeClass::Patch)
        .min_by_key(|it| Reverse(it.class));
    let reason = reason.map(|reason| text::clip(&reason.message, GIST_BYTES).into_owned());
    let size = match difference.status {
        Status::Changed => count(difference.edits.len(), "edit"),
        Status::Removed => "The upstream no longer lists it".into(),
        Status::New => "Its definition".into(),
    };
    Vec::from_iter([breaks, reason, Some(size)].into_iter().flatten()).join(" · ")
}

/// The flags that `publish` needs.
fn decisions(difference: &Difference) -> Vec<(String, &'static str)> {
    let lacks_class = difference.side_effect.is_none() && difference.item.kind == ItemKind::Tool;
    let class =
        lacks_class.then(|| ("--side-effect CLASS".to_owned(), "to say what a call does to the world"));
    let blocking = difference.findings.iter().filter(|finding| finding.severity == Severity::Block);
    let rules: BTreeSet<_> = blocking.map(|finding| format!("--accept {}", finding.rule)).collect();
    let accepts = rules.into_iter().map(|flag| (flag, "if the flagged text is harmless"));
    let breaks =
        (!difference.breaks.is_empty()).then(|| ("--break-callers".to_owned(), "once their owners know"));
    class.into_iter().chain(accepts).chain(breaks).collect()
}
