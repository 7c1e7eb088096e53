//! A simulation for people, by itself or as part of a diff.

use super::{Finding, Outcome, Simulation};
use crate::{
    model::text,
    review::page::{Card, Line, Page, Tone, count},
};

/// How many people a card names before it counts the rest.
const NAMED: usize = 10;
/// A pull request's comment has little room.
const MAX_CARDS_IN_A_DIFF: usize = 40;

impl Simulation {
    pub fn page(&self) -> Page {
        let mut page = Page::new("Recorded calls against the policies and pins", self.summary());
        self.add_findings(&mut page, usize::MAX);
        page
    }

    pub fn add_to(&self, page: &mut Page, base: &str) {
        page.note(&format!("replaying the audit log: {}", self.summary()));
        if self.findings.len() > MAX_CARDS_IN_A_DIFF {
            let base = text::shell_word(base);
            page.note(&format!("`pinwall simulate --base {base}` lists more calls than this report"));
        }
        self.add_findings(page, MAX_CARDS_IN_A_DIFF);
    }

    fn add_findings(&self, page: &mut Page, limit: usize) {
        self.notes.iter().for_each(|note| page.note(note));
        for (outcome, title) in [
            (Outcome::Unknown, "Calls that the records cannot decide"),
            (Outcome::Held, "Calls that would be held"),
            (Outcome::Refused, "Calls that would be refused"),
        ] {
            let findings = self.findings.iter().take(limit).filter(|finding| finding.outcome == outcome);
            page.lead_with(title, findings.map(card).collect());
        }
    }

    fn summary(&self) -> String {
        let since = self.since.strftime("%F %R UTC");
        if self.calls == 0 {
            return format!("the audit log has no such calls since {since}, so nothing is known");
        }
        let Self { calls, refused, held, unknown, .. } = self;
        let unknown = (*unknown > 0).then(|| format!("; for {unknown} the records cannot tell"));
        format!(
            "of {} since {since}, {refused} would now be refused and {held} held{}",
            count(*calls as usize, "call"),
            unknown.unwrap_or_default()
        )
    }
}

fn card(Finding { outcome, caller, people, item, reason, calls, last_call }: &Finding) -> Card {
    let tone = if *outcome == Outcome::Refused { Tone::Danger } else { Tone::Caution };
    let mut lines = vec![Line::new(tone, "why", reason)];
    if !people.is_empty() {
        let named = Vec::from_iter(people.iter().take(NAMED).map(String::as_str)).join(", ");
        let rest = (people.len() > NAMED).then(|| format!(" and {} more", people.len() - NAMED));
        lines.push(Line::new(Tone::Plain, "people", named + &rest.unwrap_or_default()));
    }
    let facts = format!(
        "{} by {caller}, last at {}",
        count(*calls as usize, "call"),
        last_call.strftime("%F %R UTC")
    );
    Card::new(outcome.as_str(), tone, &item.to_string(), &facts, lines)
}
