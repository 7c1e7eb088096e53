//! `pinwall call`

use super::{
    caller::Who,
    outcome::{Failure, Format, Outcome, Verdict, block_on, note, say, say_json},
    progress::Progress,
};
use crate::{
    app::{self, Loaded, OneCall},
    audit,
    config::Folder,
    contract::REPEAT_ARGUMENT,
    json::{Members, Raw, Text, Value},
    model::text,
    wire::{RpcError, names::meta},
};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if the call is refused or the tool fails.\n\n\
    Example:\n  pinwall call --caller support-bot pay_lookup '{\"order\": \"A1\"}'")]
pub struct Args {
    /// Cut the view down to this toolset
    #[arg(long, value_name = "NAME")]
    toolset: Option<String>,
    /// The name that the tool is served under, or its item
    tool: String,
    /// The arguments, as a JSON object
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// An idempotency key
    #[arg(long)]
    key: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    who: Who,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    app::start_logging("warn");
    let loaded = Loaded::read(folder)?;
    let settings = &loaded.catalog.config.settings;
    audit::spare_stdout(&settings.audit)?;
    let arguments =
        Text::parse(args.arguments.clone().into(), settings.limits.json_depth).map_err(|error| {
            Failure::new(format_args!(
                "the arguments are not JSON: {error}; write them as '{{\"name\": \"value\"}}'"
            ))
        })?;
    let call = OneCall {
        identity: args.who.stand_in().identify(&loaded)?,
        toolset: loaded.toolset(args.toolset.as_deref())?,
        tool: &args.tool,
        arguments,
        key: args.key.clone(),
    };
    block_on(call.make(folder, &loaded, Progress::start, |outcome| print(outcome, &args)))
}

fn print(outcome: &Result<Members, RpcError>, args: &Args) -> Outcome {
    match (outcome, args.format) {
        (Ok(result), Format::Json) => say_json(&Value::from_raw(result.to_text().raw())?)?,
        (Err(error), Format::Json) => {
            say_json(&Value::object([("error", Value::from_raw(error.to_text().raw())?)]))?
        }
        (Ok(result), Format::Text) => print_result(result, args),
        (Err(error), Format::Text) => {
            note(format_args!("{} ({})", text::one_line(&error.message), error.code));
            note(format_args!("Next: `{}`", explain(args)));
        }
    }
    Ok(Verdict::fine_if(outcome.as_ref().is_ok_and(|result| result.get("isError") != Some(&Text::TRUE))))
}

fn print_result(result: &Members, args: &Args) {
    let blocks: Vec<Raw<'_>> =
        result.get("content").into_iter().flat_map(|content| content.raw().elements()).collect();
    for block in &blocks {
        let words = block.get("text").and_then(Raw::as_str_lossy);
        let described =
            || format!("[{}; see `--format json`]", block.text_of("type").unwrap_or_default()).into();
        say(text::visible(&words.unwrap_or_else(described).replace("\r\n", "\n")));
    }
    if let Some(data) = result.get("structuredContent").filter(|_| blocks.is_empty()) {
        say(text::visible(&data.raw().to_string()));
    }
    let Some(refusal) = result.get("_meta").and_then(|all| all.raw().get(meta::ERROR)) else { return };
    let field = |key| refusal.text_of(key).unwrap_or_default();
    let next = match &*field("code") {
        "approval_required" => format!("pinwall approvals show {}", field("approvalId")),
        "outcome_unknown" => "pinwall calls list".to_owned(),
        "withheld" => format!("pinwall fetch && {}", explain(args)),
        "possible_repeat" => format!(
            "pinwall call …, with \"{REPEAT_ARGUMENT}\": \"{}\" among the arguments",
            field("repeatToken")
        ),
        "key_required" => "pinwall call --key KEY …".to_owned(),
        _ => format!("pinwall audit show --caller {}", text::shell_word(&args.who.caller)),
    };
    note(format_args!("{}: next, `{next}`", field("code")));
}

fn explain(args: &Args) -> String {
    format!(
        "pinwall explain --caller {} {}",
        text::shell_word(&args.who.caller),
        text::shell_word(&args.tool)
    )
}
