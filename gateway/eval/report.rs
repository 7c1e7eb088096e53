//! What came of the questions.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    /// `model`, or `search` if no endpoint is set.
    pub judge: &'static str,
    pub model: Option<String>,
    pub tools: usize,
    #[serde(flatten)]
    pub pinned: Score,
    /// With the candidate descriptions.
    pub after: Option<Score>,
}

#[derive(Serialize)]
pub struct Score {
    pub questions: usize,
    pub right: usize,
    pub accuracy: f64,
    /// The commonest first.
    pub confusions: Vec<Confusion>,
    pub answers: Vec<Answer>,
}

#[derive(Serialize)]
pub struct Confusion {
    pub expected: Vec<String>,
    pub chosen: Option<String>,
    pub count: usize,
    pub example: String,
}

#[derive(Serialize)]
pub struct Answer {
    pub question: String,
    pub expected: Vec<String>,
    pub chosen: Option<String>,
    /// Whether a search for the question had a right tool among its hits, if there is one and it was made.
    pub found: Option<bool>,
}

impl Report {
    pub fn new(model: Option<String>, tools: usize, pinned: Score, after: Option<Score>) -> Self {
        Self { judge: if model.is_some() { "model" } else { "search" }, model, tools, pinned, after }
    }

    pub fn passes(&self, percent: u8) -> bool {
        let last = self.after.as_ref().unwrap_or(&self.pinned);
        last.right >= self.pinned.right && last.right * 100 >= last.questions * usize::from(percent)
    }
}

impl Score {
    pub fn new(answers: Vec<Answer>) -> Self {
        let mut wrong = BTreeMap::new();
        for answer in answers.iter().filter(|answer| !answer.is_right()) {
            wrong.entry((&answer.expected, &answer.chosen)).or_insert((0, &answer.question)).0 += 1;
        }
        let confusions = wrong.into_iter().map(|((expected, chosen), (count, example))| Confusion {
            expected: expected.clone(),
            chosen: chosen.clone(),
            count,
            example: example.clone(),
        });
        let mut confusions: Vec<_> = confusions.collect();
        confusions.sort_by_key(|confusion| Reverse(confusion.count));
        let (questions, right) = (answers.len(), answers.iter().filter(|answer| answer.is_right()).count());
        Self { questions, right, accuracy: right as f64 / questions as f64, confusions, answers }
    }
}

impl Answer {
    pub fn is_right(&self) -> bool {
        self.chosen.as_ref().map_or(self.expected.is_empty(), |chosen| self.expected.contains(chosen))
    }
}
