//! The questions about one group. Each answer is kept until the group is saved.

use std::collections::BTreeMap;

use super::prompt::{self, Stop, choose, yes_or_no};
use crate::{
    cli::outcome::say,
    config::Folder,
    model::text,
    review::{Candidate, Unfinished},
};

pub struct Dialogue<'a> {
    pub folder: &'a Folder,
    kept: Unfinished,
    /// The answers of an earlier review, whose questions have not come up again yet.
    earlier: Vec<(String, String)>,
    size: usize,
}

impl<'a> Dialogue<'a> {
    pub fn open(folder: &'a Folder, group: &[Candidate]) -> Result<Self, Stop> {
        let mut kept =
            Unfinished::open(folder, &Vec::from_iter(group.iter().map(|it| (it.id, it.definition))));
        if !kept.answers.is_empty() {
            say("The last review stopped here, after these answers:");
            for (question, answer) in &kept.answers {
                say(text::one_line(&format!("  {question} {answer}")));
            }
            if choose(&["keep them", "answer again"])? == "answer again" {
                kept.answers.clear();
            }
        }
        Ok(Self { folder, earlier: kept.answers.clone(), kept, size: group.len() })
    }

    pub fn finish(mut self) -> Result<(), Stop> {
        self.kept.answers.clear();
        Ok(self.kept.save(self.folder)?)
    }

    /// Like [`prompt::ask`].
    pub fn ask<T>(
        &mut self,
        question: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Stop> {
        let earlier = self.earlier.iter().position(|(asked, _)| asked == question);
        if let Some((_, answer)) = earlier.map(|at| self.earlier.remove(at))
            && let Ok(parsed) = parse(&answer)
        {
            say(text::one_line(&format!("{question} {answer}")));
            return Ok(parsed);
        }
        let (parsed, answer) =
            prompt::ask(question, default, |answer| Ok((parse(answer)?, answer.to_owned())))?;
        self.kept.answers.push((question.to_owned(), answer));
        self.kept.save(self.folder)?;
        Ok(parsed)
    }

    pub fn ask_text(&mut self, question: &str) -> Result<String, Stop> {
        self.ask(question, "", |answer| Ok(answer.to_owned()))
    }

    pub fn confirm(&mut self, question: &str) -> Result<bool, Stop> {
        self.ask(&format!("{question} [y/n]"), "n", yes_or_no)
    }

    /// Asks until each of these places in the group has an answer.
    pub fn ask_each<T>(
        &mut self,
        places: &[usize],
        question: &str,
        default: &str,
        parse: impl Fn(usize, &str) -> Result<T, String>,
    ) -> Result<BTreeMap<usize, T>, Stop> {
        let (mut open, mut answers) = (places.to_vec(), BTreeMap::new());
        while !open.is_empty() {
            let letters = String::from_iter(open.iter().copied().map(letter));
            let question = if self.size > 1 { format!("{letters}: {question}") } else { question.to_owned() };
            for (place, answer) in self.ask(&question, default, |line| assign(line, &open, &parse))? {
                open.retain(|it| *it != place);
                answers.insert(place, answer);
            }
        }
        Ok(answers)
    }
}

/// Lists these places of a group, each with its letter and a remark.
pub fn list(group: &[Candidate], places: &[usize], remark: impl Fn(usize) -> String) {
    let name = |place: usize| text::one_line(&group[place].id.to_string()).into_owned();
    let width = places.iter().map(|place| name(*place).chars().count()).max().unwrap_or(0).min(56);
    for &place in places {
        let row = format!("  {}  {:width$}  {}", letter(place), name(place), text::one_line(&remark(place)));
        say(row.trim_end());
    }
}

pub fn letter(place: usize) -> char {
    ('a'..='z').nth(place).unwrap_or('?')
}

/// Reads `1 ce=3`: an answer after the letters that it is for, and at most one without, for the other places.
fn assign<T>(
    line: &str,
    open: &[usize],
    parse: impl Fn(usize, &str) -> Result<T, String>,
) -> Result<BTreeMap<usize, T>, String> {
    let (mut answers, mut for_the_rest) = (BTreeMap::new(), None);
    for part in parts(line) {
        let part = part.trim_end_matches(',');
        let Some((letters, answer)) = part.split_once('=') else {
            if for_the_rest.replace(part.to_owned()).is_some() {
                return Err(
                    "only one answer can be for all; put letters before the others, as in `bc=ANSWER`".into(),
                );
            }
            continue;
        };
        if letters.is_empty() {
            return Err("put the letters right before `=`, as in `bc=ANSWER`".into());
        }
        for typed in letters.to_lowercase().chars().filter(|typed| *typed != ',') {
            let place = open.iter().find(|place| letter(**place) == typed);
            let place =
                *place.ok_or_else(|| format!("`{typed}` is not one of the letters in the question"))?;
            if answers.insert(place, parse(place, answer)?).is_some() {
                return Err(format!("`{typed}` has two answers"));
            }
        }
    }
    // An empty line is put to `parse` as well, which says what it expects.
    if let Some(answer) = for_the_rest.or_else(|| answers.is_empty().then(String::new)) {
        let rest = Vec::from_iter(open.iter().copied().filter(|place| !answers.contains_key(place)));
        for place in rest {
            answers.insert(place, parse(place, &answer)?);
        }
    }
    Ok(answers)
}

/// The words of a line. A list such as `to, cc` is one.
fn parts(line: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match parts.last_mut().filter(|last| last.ends_with(',') && !word.contains('=')) {
            Some(list) => list.push_str(word),
            None => parts.push(word.to_owned()),
        }
    }
    parts
}
