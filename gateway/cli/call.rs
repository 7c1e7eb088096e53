//! `pinwall call`

use std::sync::Arc;

use super::{
    caller::Who,
    outcome::{Failure, Format, Outcome, Verdict, block_on, note, say, say_json, until_interrupted},
    progress::Progress,
};
use crate::{
    app::{self, App, Loaded},
    audit,
    auth::Identity,
    call::{Envelope, Gateway, Reply, admission, methods::tool},
    catalog::{ListKind, OwnName},
    config::Folder,
    contract::REPEAT_ARGUMENT,
    json::{Members, Raw, Text, Value},
    model::{ItemId, text},
    store::Receipt,
    wire::{
        RpcError,
        names::{meta, method},
    },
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
    let identity = args.who.identify(&loaded)?;
    let toolset = loaded.toolset(args.toolset.as_deref())?;
    let view = loaded.catalog.view(&identity, toolset.as_deref());
    let by_item = args
        .tool
        .parse()
        .ok()
        .and_then(|id: ItemId| view.list(ListKind::Tools).offers.iter().find(|offer| *offer.id() == id));
    let name = Text::string(by_item.map_or(&args.tool, |offer| offer.name()));
    let upstream = view.list(ListKind::Tools).offers.iter().find(|offer| **offer.name() == *args.tool);
    let upstream = by_item.or(upstream).map(|offer| &offer.item().upstream);
    let params = Members::default().with("name", name).with("arguments", arguments);
    let envelope = Envelope { toolset, key: args.key.clone(), ..Envelope::default() };

    block_on(async {
        let app = App::start(folder, &loaded).await?;
        let calling = async {
            let search = settings.search.as_ref().filter(|_| args.tool == OwnName::Search.as_str());
            app.gateway.searcher.load_model(search, folder, std::iter::empty()).await?;
            // It may take longer than the call is allowed to, and would end with it.
            if let Some(upstream) = upstream.filter(|upstream| upstream.code.is_some()) {
                let _progress = Progress::start(&format!("installing {}", upstream.name));
                let installed = until_interrupted(upstream.install(&identity.principal)).await?;
                installed.map_err(|cause| Failure::new(format_args!("{}: {cause}", upstream.name)))?;
            }
            let Reply { outcome, receipts, .. } =
                until_interrupted(call(&app.gateway, identity, params, envelope)).await?;
            let verdict = print(&outcome, &args)?;
            receipts.into_iter().for_each(Receipt::delivered);
            Ok(verdict)
        };
        let verdict = calling.await;
        app.stop(std::future::pending()).await?;
        verdict
    })
}

async fn call(gateway: &Arc<Gateway>, identity: Arc<Identity>, params: Members, envelope: Envelope) -> Reply {
    let sender = match admission::charge(gateway, identity, None).await {
        Ok(sender) => sender,
        Err(over_rate) => return RpcError::from(over_rate).into(),
    };
    match admission::admit_request(gateway, sender, method::CALL_TOOL, params, envelope).await {
        Ok(request) => tool::call(Arc::clone(gateway), request).await,
        Err(refusal) => *refusal,
    }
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
