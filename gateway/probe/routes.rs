//! Every way in which a request can name something.

use serde_json::{Value, json};

use super::{
    client::Message,
    names::{Kind, Name},
};
use crate::{
    catalog::OwnName,
    model::Revision,
    wire::names::{meta, method},
};

pub(super) const BOTH: &[Revision] = &[Revision::NEWEST_LEGACY, Revision::MODERN];
const MODERN: &[Revision] = &[Revision::MODERN];
const SESSION: &[Revision] = &[Revision::NEWEST_LEGACY];
const BATCHING: &[Revision] = &[Revision::V2025_03_26];

/// It has no twins: a list, a greeting or a search must simply not show what is hidden.
pub(super) const LISTS: &str = "lists";
const FILLER: &str = "pinwall-probe";

pub(super) struct Route {
    pub name: &'static str,
    pub kind: Kind,
    pub revisions: &'static [Revision],
    /// Only callers with deferred discovery have it.
    pub is_deferred: bool,
    pub ask: fn(&Name) -> Message,
}

pub(super) static ROUTES: &[Route] = &[
    route("call", Kind::Tool, BOTH, |it| call(&it.text, json!({}))),
    // Each of these would get an error of its own from a check that ran before the look-up.
    route("call-invalid", Kind::Tool, BOTH, |it| {
        let params = json!({
            "name": it.text, "arguments": {FILLER: []}, "task": {}, "requestState": FILLER,
            "_meta": {meta::KEY: FILLER, meta::PROGRESS_TOKEN: 1},
        });
        Message::new(method::CALL_TOOL, params)
    }),
    route("param-headers", Kind::Tool, MODERN, |it| {
        let names = it.headers.iter().map(String::as_str).chain([FILLER]);
        let headers = names.map(|name| (format!("mcp-param-{name}"), FILLER.to_owned())).collect();
        Message { headers, ..call(&it.text, json!({})) }
    }),
    route("name-header", Kind::Tool, BOTH, |it| Message {
        headers: vec![("mcp-name".to_owned(), it.text.clone())],
        ..call(FILLER, json!({}))
    }),
    route("batch", Kind::Tool, BATCHING, |it| Message { is_batch: true, ..call(&it.text, json!({})) }),
    route("task-get", Kind::Tool, MODERN, |it| task(method::GET_TASK, it)),
    route("task-update", Kind::Tool, MODERN, |it| task(method::UPDATE_TASK, it)),
    route("task-cancel", Kind::Tool, MODERN, |it| task(method::CANCEL_TASK, it)),
    deferred("deferred-call", |it| call(OwnName::Call.as_str(), json!({"name": it.text}))),
    deferred("deferred-describe", |it| call(OwnName::Describe.as_str(), json!({"names": [it.text]}))),
    route("prompt-get", Kind::Prompt, BOTH, |it| Message::new(method::GET_PROMPT, json!({"name": it.text}))),
    route("prompt-complete", Kind::Prompt, BOTH, |it| {
        complete(json!({"type": "ref/prompt", "name": it.text}))
    }),
    route("resource-read", Kind::Resource, BOTH, |it| at(method::READ_RESOURCE, it)),
    route("resource-complete", Kind::Resource, BOTH, |it| {
        complete(json!({"type": "ref/resource", "uri": it.text}))
    }),
    route("resource-subscribe", Kind::Resource, SESSION, |it| at(method::SUBSCRIBE, it)),
    route("resource-unsubscribe", Kind::Resource, SESSION, |it| at(method::UNSUBSCRIBE, it)),
    route("resource-listen", Kind::Resource, MODERN, |it| {
        Message::new(method::LISTEN, json!({"notifications": {"resourceSubscriptions": [it.uri]}}))
    }),
    route("skill-load", Kind::Skill, BOTH, |it| call(OwnName::LoadSkill.as_str(), json!({"name": it.text}))),
    route("skill-get", Kind::Skill, BOTH, |it| at(method::GET_SKILL, it)),
    route("skill-read", Kind::Skill, BOTH, |it| at(method::READ_RESOURCE, it)),
    route("toolset-initialize", Kind::Toolset, SESSION, |it| Message {
        toolset: Some(it.text.clone()),
        ..Message::greeting(Revision::NEWEST_LEGACY)
    }),
    route("toolset-list", Kind::Toolset, MODERN, |it| Message {
        toolset: Some(it.text.clone()),
        ..Message::new(method::LIST_TOOLS, json!({}))
    }),
];

pub fn route_names() -> impl Iterator<Item = &'static str> {
    ROUTES.iter().map(|route| route.name).chain([LISTS])
}

pub(super) fn call(tool: &str, arguments: Value) -> Message {
    Message::new(method::CALL_TOOL, json!({"name": tool, "arguments": arguments}))
}

const fn route(
    name: &'static str,
    kind: Kind,
    revisions: &'static [Revision],
    ask: fn(&Name) -> Message,
) -> Route {
    Route { name, kind, revisions, is_deferred: false, ask }
}

const fn deferred(name: &'static str, ask: fn(&Name) -> Message) -> Route {
    Route { name, kind: Kind::Tool, revisions: BOTH, is_deferred: true, ask }
}

fn at(method: &'static str, name: &Name) -> Message {
    Message::new(method, json!({"uri": name.uri}))
}

fn task(method: &'static str, name: &Name) -> Message {
    Message::new(method, json!({"taskId": name.text}))
}

fn complete(reference: Value) -> Message {
    Message::new(method::COMPLETE, json!({"ref": reference, "argument": {"name": FILLER, "value": ""}}))
}
