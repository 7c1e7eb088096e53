//! `pinwall eval`

use std::path::PathBuf;

use super::outcome::{Format, Outcome, Verdict, block_on, note, say, say_json, say_table};
use crate::{
    app,
    config::Folder,
    eval::{self, Confusion, Report, Request, Score},
    model::text,
    search::DEFAULT_HITS,
};

const NO_TOOL: &str = "(no tool)";
const MAX_QUESTION_BYTES: usize = 70;

#[derive(clap::Args)]
#[command(after_help = "QUESTIONS is a JSON list such as [{\"question\": \"Where is my order?\", \"tool\": \
    \"pay/lookup\"}]. `tool` is a list where several are right, and null where none is. No tool is run.\n\n\
    Exits 1 if a candidate description does worse, or the score is below --at-least.\n\n\
    Examples:\n  pinwall eval questions.json --caller support-bot\n  \
    pinwall eval questions.json --caller support-bot --description pay/lookup=lookup.txt \\\n    \
    --endpoint http://localhost:11434/v1 --model llama3.2")]
pub struct Args {
    /// The questions, each with the tool that answers it
    questions: PathBuf,
    /// Whose view to choose from [default: the only caller, or the anonymous one]
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Cut the view down to this toolset
    #[arg(long, value_name = "NAME")]
    toolset: Option<String>,
    /// Ask again with this description in place of the tool's, and compare
    #[arg(long = "description", value_name = "TOOL=FILE")]
    descriptions: Vec<String>,
    /// The base URL of an OpenAI-compatible API, with its key in PINWALL_EVAL_KEY [default: the search
    /// ranker chooses]
    #[arg(
        long,
        value_name = "URL",
        env = "PINWALL_EVAL_ENDPOINT",
        hide_env_values = true,
        requires = "model"
    )]
    endpoint: Option<url::Url>,
    /// The model to ask there
    #[arg(long, value_name = "NAME", env = "PINWALL_EVAL_MODEL", requires = "endpoint")]
    model: Option<String>,
    /// The percentage of questions that must get the right tool
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100))]
    at_least: Option<u8>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    app::start_logging("warn");
    let request = Request {
        questions: &args.questions,
        caller: args.caller.as_ref(),
        toolset: args.toolset.as_deref(),
        descriptions: &args.descriptions,
        chat: args.endpoint.zip(args.model),
    };
    let report = block_on(eval::run(folder, request, |warning| note(format_args!("warning: {warning}"))))?;
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report),
    }
    Ok(Verdict::fine_if(report.passes(args.at_least.unwrap_or(0))))
}

fn print(report: &Report) {
    match &report.model {
        Some(model) => say(format_args!("{} chose among {} tools.", text::one_line(model), report.tools)),
        None => say(format_args!(
            "No model is set, so the search ranker chose among {} tools; `--endpoint` and `--model` ask a real one.",
            report.tools
        )),
    }
    let Some(after) = &report.after else { return print_score(&report.pinned, "Right") };
    print_score(&report.pinned, "Before");
    print_score(after, "After");
    let pairs = report.pinned.answers.iter().zip(&after.answers);
    let changed =
        pairs.filter(|(before, after)| before.is_right() != after.is_right()).map(|(before, after)| {
            let change = if after.is_right() { "fixed" } else { "broken" };
            [change.to_owned(), label(&before.chosen), label(&after.chosen), clipped(&after.question)]
        });
    table(["CHANGE", "BEFORE", "AFTER", "QUESTION"], changed.collect());
}

fn print_score(score: &Score, heading: &str) {
    say(format_args!(
        "\n{heading}: {} of {} ({:.0}%).",
        score.right,
        score.questions,
        score.accuracy * 100.0
    ));
    let searches: Vec<bool> = score.answers.iter().filter_map(|answer| answer.found).collect();
    if !searches.is_empty() {
        let found = searches.iter().filter(|found| **found).count();
        say(format_args!(
            "A right tool was in the first {DEFAULT_HITS} hits for {found} of {}.",
            searches.len()
        ));
    }
    let row =
        |it: &Confusion| [label(&it.expected), label(&it.chosen), it.count.to_string(), clipped(&it.example)];
    table(["EXPECTED", "CHOSEN", "TIMES", "FOR EXAMPLE"], score.confusions.iter().map(row).collect());
}

fn table(heading: [&str; 4], rows: Vec<[String; 4]>) {
    if !rows.is_empty() {
        say("");
        say_table(heading, rows);
    }
}

fn label<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    if names.is_empty() { NO_TOOL.to_owned() } else { names.join(" or ") }
}

fn clipped(question: &str) -> String {
    text::clip(question, MAX_QUESTION_BYTES).into_owned()
}
