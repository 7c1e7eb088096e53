//! Measuring how often the right tool is chosen for a list of questions. No tool is run.

mod chat;
mod questions;
mod report;

use std::path::Path;

use chat::Chat;
use futures_util::{StreamExt, TryStreamExt, stream};
use questions::Question;
use report::Answer;
pub use report::{Confusion, Report, Score};
use url::Url;

use crate::{
    app::Loaded,
    catalog::{ListKind, Offer},
    config::{self, Discovery, Folder},
    json::{Members, Text},
    model::{Failure, text},
    search::{self, DEFAULT_HITS, Document, Index, Model},
};

const QUESTIONS_AT_ONCE: usize = 4;
/// OpenAI's API takes no more in one request.
const MAX_TOOLS: usize = 128;

pub struct Request<'a> {
    pub questions: &'a Path,
    /// By default the anonymous caller, or the only one.
    pub caller: Option<&'a String>,
    pub toolset: Option<&'a str>,
    /// Candidates to compare with the pinned descriptions, each as `TOOL=FILE`.
    pub descriptions: &'a [String],
    /// An endpoint and a model there. Without them, the search ranker chooses.
    pub chat: Option<(Url, String)>,
}

/// Who chooses, and from what.
struct Judge<'a> {
    offers: &'a [Offer],
    chat: Option<Chat>,
    /// Whether the choice is among the hits of a search for the question, or among all the tools.
    searches: bool,
    model: Option<Model>,
}

pub async fn run(folder: &Folder, request: Request<'_>, warn: fn(&str)) -> Result<Report, Failure> {
    let loaded = Loaded::read(folder)?;
    let config = &loaded.catalog.config;
    let caller = request.caller.or(config.settings.anonymous.as_ref());
    let caller = caller
        .or(config.policies.callers.keys().next().filter(|_| config.policies.callers.len() == 1))
        .ok_or_else(|| Failure::new("say whose view to choose from, with `--caller NAME`"))?;
    let identity = loaded.caller(caller)?;
    let view = loaded.catalog.view(&identity, loaded.toolset(request.toolset)?.as_deref());
    let offers = &view.list(ListKind::Tools).offers;
    let questions = questions::read(&folder.root.join(request.questions), offers)?;
    let pinned: Vec<Text> = offers.iter().map(|offer| offer.served().clone()).collect();
    let candidate = reworded(&pinned, offers, request.descriptions, folder)?;

    let chat = request.chat.map(|(url, model)| Chat::new(url, model)).transpose()?;
    let searches = chat.is_none() || identity.grants.discovery == Discovery::Deferred;
    let model = match config.settings.search.as_ref().filter(|_| searches) {
        Some(settings) => Some(Model::open(settings, folder).await?),
        None => None,
    };
    if !searches && offers.len() > MAX_TOOLS {
        warn(&format!(
            "the view has {} tools, and model APIs take {MAX_TOOLS}; each question is asked with the \
             {MAX_TOOLS} that fit it best. Give the caller a toolset, or `discovery = \"deferred\"`",
            offers.len()
        ));
    }
    let judge = Judge { offers, chat, searches, model };
    let before = judge.score(&questions, &pinned).await?;
    let after = match &candidate {
        Some(tools) => Some(judge.score(&questions, tools).await?),
        None => None,
    };
    Ok(Report::new(judge.chat.map(|chat| chat.model), offers.len(), before, after))
}

impl Judge<'_> {
    /// `tools` are the definitions to show, in step with the offers.
    async fn score(&self, questions: &[Question], tools: &[Text]) -> Result<Score, Failure> {
        let documents =
            tools.iter().zip(self.offers).map(|(tool, offer)| Document::of(tool.raw(), offer.pin().hash));
        let index = Index::new(&documents.collect::<Vec<_>>());
        let bar = search::progress_bar("asking {wide_bar} {pos}/{len}", questions.len() as u64);
        let answers = stream::iter(questions).map(|question| self.answer(question, tools, &index));
        let answers = answers.buffered(QUESTIONS_AT_ONCE).inspect(|_| bar.inc(1));
        Ok(Score::new(answers.try_collect().await?))
    }

    async fn answer(&self, question: &Question, tools: &[Text], index: &Index) -> Result<Answer, Failure> {
        let name = |at: &usize| self.offers[*at].name().to_string();
        let shown = match self.searches {
            true => index.rank(&question.text, DEFAULT_HITS, self.model.as_ref())?,
            false => {
                let hits = index.rank(&question.text, MAX_TOOLS, None)?;
                let others = (0..tools.len()).filter(|at| !hits.contains(at));
                let mut shown = Vec::from_iter(hits.iter().copied().chain(others).take(MAX_TOOLS));
                shown.sort_unstable();
                shown
            }
        };
        let chosen = match &self.chat {
            Some(chat) if !shown.is_empty() => {
                chat.choose(&question.text, shown.iter().map(|at| tools[*at].raw())).await?
            }
            _ => shown.first().map(name),
        };
        let is_expected = |at: &usize| question.tools.contains(at);
        Ok(Answer {
            question: question.text.clone(),
            expected: question.tools.iter().map(name).collect(),
            chosen,
            found: (self.searches && !question.tools.is_empty()).then(|| shown.iter().any(is_expected)),
        })
    }
}

/// The definitions with each `TOOL=FILE` applied, if there are any.
fn reworded(
    pinned: &[Text],
    offers: &[Offer],
    changes: &[String],
    folder: &Folder,
) -> Result<Option<Vec<Text>>, Failure> {
    let mut tools = pinned.to_vec();
    for change in changes {
        let (tool, file) = change.split_once('=').ok_or_else(|| {
            Failure::new(format_args!(
                "`--description {}` names no file; write TOOL=FILE",
                text::one_line(change)
            ))
        })?;
        let at = questions::position(offers, tool).map_err(Failure::new)?;
        let description = config::read_text(&folder.root.join(file))?;
        tools[at] = Members::of(&tools[at]).with("description", Text::string(description.trim())).to_text();
    }
    Ok((!changes.is_empty()).then_some(tools))
}
