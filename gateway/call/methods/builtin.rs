//! The gateway's own tools: finding, reading and calling tools that the list leaves out, and loading skills.

use std::sync::Arc;

use indexmap::IndexSet;

use super::{list, skill, tool::CallTool};
use crate::{
    audit::{Event, Record},
    call::{
        Gateway, Reply, Request,
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
    },
    catalog::{ListKind, Offer, OwnName, OwnTool},
    json::{Members, ObjectWriter, Raw, Text},
    model::text,
    search::{self, DEFAULT_HITS},
    wire::text_block,
};

const MAX_HITS: usize = 100;
/// A served name is never longer.
const MAX_NAME_BYTES: usize = 128;

pub(super) async fn call(gateway: Arc<Gateway>, mut request: Request, tool: &OwnTool) -> Reply {
    let arguments = match valid_arguments(&request, tool) {
        Ok(arguments) => arguments,
        Err(refusal) => return refuse(&gateway, &request, tool.name, refusal),
    };
    match tool.name {
        OwnName::Search => search_tools(&gateway, &request, &arguments).await,
        OwnName::Describe => describe_tools(&gateway, &request, &arguments),
        OwnName::LoadSkill => {
            request.params = arguments;
            Box::pin(pipeline::run(gateway, request, &skill::Load)).await
        }
        // Unwrapped, the call is a direct one: its key, rounds and records are the same.
        OwnName::Call => {
            for key in ["name", "arguments"] {
                request.params.set(key, arguments.get(key).cloned().unwrap_or(Text::EMPTY_OBJECT));
            }
            // The client has seen no schema that asks for `Mcp-Param-*` headers.
            request.envelope.mirrored = None;
            Box::pin(pipeline::run(gateway, request, &CallTool)).await
        }
    }
}

async fn search_tools(gateway: &Gateway, request: &Request, arguments: &Members) -> Reply {
    let query = arguments.text_of("query").unwrap_or_default();
    let limit = arguments.get("limit").and_then(|limit| limit.raw().to_string().parse::<f64>().ok());
    let limit = limit.map_or(DEFAULT_HITS, |limit| (limit as usize).min(MAX_HITS));
    let found = match gateway.searcher.search(request.view(), &query, limit).await {
        Ok(found) => found,
        Err(error) => return refuse(gateway, request, OwnName::Search, Refusal::unavailable(error)),
    };
    list::record_some(gateway, request, OwnName::Search.as_str(), &found);
    let hit = |offer: &&Offer| {
        let summary = search::summary(offer.served().raw());
        ObjectWriter::new().string("name", offer.name()).string("summary", &summary).finish()
    };
    let hits: Vec<Text> = found.iter().map(hit).collect();
    data_result(ObjectWriter::new().array("tools", hits.iter().map(Text::raw)).finish()).into()
}

/// A name outside the view is handed back as `unknown`, whether it is hidden or invented.
fn describe_tools(gateway: &Gateway, request: &Request, arguments: &Members) -> Reply {
    let names = arguments.get("names").into_iter().flat_map(|names| names.raw().elements());
    let (mut found, mut unknown) = (Vec::new(), Vec::new());
    for name in names.filter_map(Raw::as_str).collect::<IndexSet<_>>() {
        if let Some(offer) = request.view().find(ListKind::Tools, &name) {
            found.push(offer);
        } else {
            gateway.not_found.answer(request, NotFound::new(Sought::Tool, &name));
            unknown.push(Text::string(&text::clip(&name, MAX_NAME_BYTES)));
        }
    }
    list::record_some(gateway, request, OwnName::Describe.as_str(), &found);
    let mut data = ObjectWriter::new();
    data.array("tools", found.iter().map(|offer| offer.served().raw()));
    if !unknown.is_empty() {
        data.array("unknown", unknown.iter().map(Text::raw));
    }
    data_result(data.finish()).into()
}

fn refuse(gateway: &Gateway, request: &Request, tool: OwnName, refusal: Refusal) -> Reply {
    gateway.audit.record(&Record {
        name: Some(tool.as_str()),
        outcome: Some(refusal.code()),
        reason: refusal.reason(),
        trace_id: request.trace_id(),
        ..request.record(Event::Refusal)
    });
    refusal.into_result().into()
}

/// A result with this data, which is repeated as text for clients that pass a model nothing else.
fn data_result(data: Text) -> Members {
    let content = Text::array([text_block(&data.raw().to_string()).raw()]);
    Members::default().with("content", content).with("structuredContent", data)
}

fn valid_arguments(request: &Request, tool: &OwnTool) -> Result<Members, Refusal> {
    let sent = request.params.get("arguments").cloned().unwrap_or(Raw::NULL.to_text());
    let valid = tool.rules().map_err(Refusal::unavailable)?.validate(&sent, request.principal(), None);
    Ok(Members::of(valid.map_err(Refusal::InvalidArguments)?.text()))
}
