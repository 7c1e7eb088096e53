//! The review in a terminal: one group at a time, each saved as soon as it is decided.

use std::collections::BTreeSet;

use anstyle::Style;

use super::{
    access,
    dialogue::{self, Dialogue},
    labels,
    prompt::{Stop, choose, tell, yes_or_no},
    questions::{self, Choice},
};
use crate::{
    cli::{
        outcome::{Outcome, Verdict, columns, say},
        problems::{self, Stream},
        publish::announce,
    },
    config::{Config, Repeats},
    flow::Mode,
    model::{ItemId, ItemKind, text},
    pins::{Pins, SignOff},
    review::{
        self, Candidate, Difference, Registry, Selection, Trial, Workspace, gist,
        page::{Card, GroupCards, Terminal, count},
        policies, repeats,
    },
};

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    sign_off: &'a SignOff,
    /// The mode of a `[flow]` table that it may add. `None` if it asks for no labels.
    labelling: Option<Mode>,
    /// The upstreams whose access rule the reviewer has seen.
    introduced: BTreeSet<String>,
    decided: usize,
}

pub fn run(workspace: &Workspace, selection: &Selection, sign_off: &SignOff) -> Outcome {
    let pins = Pins::load(workspace.folder)?;
    let registry = workspace.registry(&pins);
    let queue = registry.queue(workspace.folder, &registry.diff(selection).changes);
    let labelling =
        review::labels::are_asked(&workspace.config, &pins).then(|| review::labels::first_mode(&pins));
    let mut walk = Walk { workspace, sign_off, labelling, introduced: BTreeSet::new(), decided: 0 };
    for (index, group) in queue.iter().enumerate() {
        match walk.group(group.clone(), &format!("{} of {}", index + 1, queue.len())) {
            Ok(()) => {}
            Err(Stop::Quit) => break,
            Err(Stop::Failed(failure)) => return Err(failure),
        }
    }
    let (decided, left) = (count(walk.decided, "item"), queue.iter().flatten().count() - walk.decided);
    match left {
        0 if queue.is_empty() => say("Nothing to review: the last fetch matches the pins."),
        0 => say(format_args!("\nDecided {decided}. Run `pinwall check`, then commit.")),
        _ => say(format_args!("\nDecided {decided}; `pinwall review` goes on with the other {left}.")),
    }
    Ok(Verdict::fine_if(left == 0))
}

impl Walk<'_> {
    /// The fetch stays in memory, so what is shown is what is pinned.
    fn group(&mut self, mut ids: Vec<ItemId>, progress: &str) -> Result<(), Stop> {
        let workspace = self.workspace;
        while !ids.is_empty() {
            let (config, pins) = (Config::load(workspace.folder)?, Pins::load(workspace.folder)?);
            let registry = workspace.registry_under(&config, &pins);
            let pending = Vec::from_iter(ids.iter().filter_map(|id| registry.pending_on(id)));
            self.decided += ids.len() - pending.len();
            let differences = Vec::from_iter(pending.iter().map(|it| registry.difference(it)));
            let Some(first) = differences.first() else { break };
            let heading = format!("── {progress} · {} ", first.heading(differences.len()));
            say(format_args!("\n{0}{heading:─<1$}{0:#}", Style::new().dimmed(), columns().unwrap_or(80)));

            let group = pending.iter().filter_map(|it| Some(Candidate::new(it.id, it.fetched?.0, &pins)));
            let mut group = Vec::from_iter(group);
            show(&differences, &group, &registry);
            if group.is_empty() {
                return self.offer_retirement(first.item);
            }
            ids = self.decide(&mut group, &differences, &pins)?;
        }
        Ok(())
    }

    /// Returns the items that were neither published nor skipped.
    fn decide(
        &mut self,
        group: &mut [Candidate],
        differences: &[Difference],
        pins: &Pins,
    ) -> Result<Vec<ItemId>, Stop> {
        let folder = self.workspace.folder;
        dialogue::list(group, &Vec::from_iter(0..group.len()), |place| {
            let class =
                group[place].pin.filter(|_| group[place].is_tool()).map(|pin| pin.side_effect.to_string());
            let remarks = Some(differences[place].remarks().join(" · ")).filter(|it| !it.is_empty());
            let remarks = remarks.unwrap_or_else(|| gist(group[place].definition));
            Vec::from_iter(class.into_iter().chain([remarks])).join(" · ")
        });
        let mut dialogue = Dialogue::open(folder, group)?;
        let (mut chosen, mut edited) = (Vec::new(), Vec::new());
        for (place, choice) in questions::ask_choices(&mut dialogue, group)? {
            match choice {
                Choice::Skip => continue,
                Choice::Edit => edited.push(place),
                Choice::Publish(class) => group[place].decisions.side_effect = class,
            }
            chosen.push(place);
        }
        if chosen.is_empty() {
            return dialogue.finish().map(|()| Vec::new());
        }

        let together = Vec::from_iter(chosen.iter().filter(|it| !edited.contains(it)).map(|it| &group[*it]));
        self.ask_access(&mut dialogue, &together, pins)?;
        for place in edited {
            questions::edit(&mut dialogue, &mut group[place])?;
        }
        for &place in &chosen {
            ask_ignores(&mut dialogue, &mut group[place], &differences[place].suggested_ignores)?;
        }
        ask_repeats(&mut dialogue, group, &chosen)?;
        if let Some(mode) = self.labelling.filter(|_| review::labels::applies_to(group[0].id)) {
            let fetched =
                self.workspace.fetches.get(&group[0].id.upstream).into_iter().flat_map(|it| &it.items);
            let siblings =
                Vec::from_iter(fetched.map(|(id, definition)| Candidate::new(id, definition, pins)));
            labels::ask_upstream(&mut dialogue, &siblings, mode)?;
            labels::ask_items(&mut dialogue, group, &chosen)?;
        }

        let (config, mut settled) = (Config::load(folder)?, Vec::new());
        for &place in &chosen {
            if self.settle(&mut dialogue, &mut group[place], &config, pins)? {
                settled.push(place);
            }
        }
        if !settled.is_empty() && self.save(&Vec::from_iter(settled.iter().map(|it| &group[*it]))) {
            self.decided += settled.len();
            chosen.retain(|place| !settled.contains(place));
        }
        dialogue.finish()?;
        Ok(chosen.into_iter().map(|place| group[place].id.clone()).collect())
    }

    /// An upstream's rule is put to the reviewer before its first item is pinned, and later only where it has a gap.
    fn ask_access(&mut self, dialogue: &mut Dialogue, items: &[&Candidate], pins: &Pins) -> Result<(), Stop> {
        let Some(first) = items.first().filter(|it| it.id.kind != ItemKind::Code) else { return Ok(()) };
        let upstream = &first.id.upstream;
        if policies::is_first_review(pins, upstream) && self.introduced.insert(upstream.clone()) {
            access::introduce(dialogue, upstream)?;
        }
        let config = Config::load(dialogue.folder)?;
        let missing = Vec::from_iter(items.iter().flat_map(|it| it.missing_keys(&config)));
        access::ask_upstream(dialogue, upstream, |key| missing.contains(&key))
    }

    /// Tries the publish rules, and asks about each objection that a reviewer may overrule.
    fn settle(
        &self,
        dialogue: &mut Dialogue,
        item: &mut Candidate,
        config: &Config,
        pins: &Pins,
    ) -> Result<bool, Stop> {
        let objections = match self.workspace.try_out(item, config, pins, self.sign_off) {
            Trial::Objections(objections) => objections,
            Trial::Refused(errors) => {
                problems::show(&errors, Stream::Output);
                return Ok(false);
            }
        };
        for objection in objections {
            let question = format!("{}, {}: {}. Publish anyway?", item.id, objection.rule, objection.message);
            if !dialogue.confirm(&question)? {
                return Ok(false);
            }
            item.overrule(&objection);
        }
        Ok(true)
    }

    fn save(&self, group: &[&Candidate]) -> bool {
        match self.workspace.publish(group, self.sign_off, tell) {
            Ok(publication) => {
                problems::show(&publication.problems, Stream::Output);
                publication.published.iter().for_each(announce);
                !publication.is_refused()
            }
            Err(error) => {
                say(text::visible(&error.to_string()));
                false
            }
        }
    }

    fn offer_retirement(&mut self, id: &ItemId) -> Result<(), Stop> {
        if choose(&["retire", "skip", "quit"])? == "retire" {
            let report = self.workspace.retire(&id.to_string(), Some(self.sign_off.reviewer.clone()), &[])?;
            problems::show(&report.problems, Stream::Output);
            if !report.is_refused() {
                self.decided += 1;
                tell(&format!("retired {id}"));
            }
        }
        Ok(())
    }
}

/// The differences come last, next to the question.
fn show(differences: &[Difference], group: &[Candidate], registry: &Registry) {
    let print = |card: &Card| say(format_args!("{}\n", Terminal(card, columns())));
    if let ([difference], [item]) = (differences, group)
        && difference.is_serious()
        && item.pin.is_some()
    {
        let contract = item.contract();
        print(&Card::served(&contract.served(registry.prefix(item.id), contract)));
    }
    let mut cards = GroupCards::default();
    differences.iter().for_each(|difference| cards.add(difference));
    cards.0.iter().for_each(print);
}

fn ask_ignores(dialogue: &mut Dialogue, item: &mut Candidate, pointers: &[String]) -> Result<(), Stop> {
    let question =
        format!("{}: {} seems to vary by itself. Leave it out of comparisons?", item.id, pointers.join(", "));
    if !pointers.is_empty() && dialogue.confirm(&question)? {
        item.decisions.terms.ignore = pointers.to_vec();
    }
    Ok(())
}

fn ask_repeats(dialogue: &mut Dialogue, group: &mut [Candidate], chosen: &[usize]) -> Result<(), Stop> {
    let config = Config::load(dialogue.folder)?;
    let is_offered = |it: &Candidate| {
        it.decisions.side_effect.is_some() && repeats::is_offered(&config, it.id, it.decisions.side_effect)
    };
    let places = Vec::from_iter(chosen.iter().copied().filter(|place| is_offered(&group[*place])));
    if places.is_empty() {
        return Ok(());
    }
    dialogue::list(group, &places, |_| "looks like a browser action".into());
    say("  Equal calls in a row are normal for those. By default the agent must confirm each one. With");
    say("  \"keyed-only\" they all run, and so does a retry that has no key.");
    let question = "Set repeats = \"keyed-only\"? [y/n]";
    for (place, is_set) in dialogue.ask_each(&places, question, "n", |_, answer| yes_or_no(answer))? {
        group[place].rule.repeats = Some(if is_set { Repeats::KeyedOnly } else { Repeats::All });
    }
    Ok(())
}
