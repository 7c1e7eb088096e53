//! A caller's whole transcript is the same with and without everything outside its view.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::world::{Barrier, Kind, POOLED, SHARED_LIMIT, TOOLSETS, TOPICS, World, pick};
use crate::support::*;

const SEEDS: u64 = 6;
const STEPS: usize = 200;
const BATCHING: &str = "2025-03-26";
const GREETING: &str = "initialize";
const LISTEN: &str = "subscriptions/listen";

/// `PINWALL_SEEDS` asks for more installations than the usual few.
#[test]
fn a_transcript_is_the_same_with_and_without_everything_outside_the_view() {
    let seeds = std::env::var("PINWALL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let met: BTreeSet<_> = (0..seeds).flat_map(compare_transcripts).collect();
    // Two gateways that refused everything would agree too.
    let outcomes = "result, replay, possible_repeat, invalid_arguments, withheld, rate_limited, key_conflict, approval_required, \
        budget_exceeded, remaining, Unknown tool, Unknown prompt, Unknown resource, Unknown skill, Unknown task, Unknown toolset, 400, 429";
    let missed: Vec<_> = outcomes.split(", ").filter(|outcome| !met.contains(*outcome)).collect();
    assert!(missed.is_empty(), "no transcript has {missed:?}");
}

/// Returns the kinds of outcome that there were.
fn compare_transcripts(seed: u64) -> BTreeSet<String> {
    let random = &mut Rng::with_seed(seed);
    let world = World::generate(random, seed.is_multiple_of(2), seed % 4 < 2);
    let [(whole, one), (bare, other)] = [true, false].map(|is_whole| world.build(is_whole));
    let (sites, credentials) = ([whole, bare], [one, other]);
    let gateways = sites.each_ref().map(Site::serve);
    let mut alices = [0, 1].map(|side| Visitor::new(&gateways[side], &credentials[side]));
    let streams = [0, 1].map(|side| {
        Client::new(gateways[side].address, Some(&credentials[side]), LEGACY).opened().listen(&[])
    });
    let (mut rival, mut met) = (Visitor::new(&gateways[0], &api_key("rival")), BTreeSet::new());

    let tools = world.items.iter().filter(|item| item.kind == Kind::Tool);
    let mut spending = tools.flat_map(|item| (0..4).map(move |turn| Step::spend(&item.name(), turn)));
    for number in 0.. {
        let step = if number < STEPS { Some(Step::generate(random, &world)) } else { spending.next() };
        let Some(step) = step else { break };
        // A budget of everyone's is meant to feel other people's calls.
        let is_pooled =
            step.method == "tools/call" && step.params.to_string().contains(&format!("{POOLED}_"));
        if random.bool() && !(world.has_pool && is_pooled) {
            rival.take(&step);
        }
        if number == STEPS / 2 {
            close_hidden_items(&world, &sites[0], &gateways[0]);
        }
        for _try in 0..pick(random, &[1, 1, 1, 2]) {
            let [whole, bare] = alices.each_mut().map(|alice| alice.take(&step));
            assert_eq!(whole, bare, "seed {seed}, step {number}: {step:?}");
            met.extend(whole.iter().map(outcome));
        }
    }
    for (site, gateway) in sites.iter().zip(&gateways) {
        site.policy(json!({"callers": {"alice": null}, "groups": null}));
        site.configure(json!({"auth": null}));
        gateway.reload();
    }
    eventually("the streams to end", || streams.iter().all(Feed::has_ended));
    assert_eq!(streams[0].all(), streams[1].all(), "seed {seed}");
    met
}

/// Changes the rival's view, and not hers.
fn close_hidden_items(world: &World, site: &Site, gateway: &Gateway) {
    for item in world.items.iter().filter(|item| item.barrier == Some(Barrier::Scope)) {
        site.access(&item.id(), json!({"scopes": ["nobody"]}));
    }
    site.caller("latecomer", json!({}));
    gateway.reload();
    eventually("the reload", || gateway.client("latecomer").greet().status == 200);
}

#[derive(Debug)]
struct Step {
    revision: &'static str,
    path: String,
    method: &'static str,
    params: Value,
    header: Option<(&'static str, String)>,
    is_batch: bool,
}

impl Step {
    /// A few of these use up any budget.
    fn spend(tool: &str, turn: u8) -> Self {
        let (method, mut params) = call(tool, json!({"amount": 3}));
        params["_meta"] = json!({"pinwall/idempotencyKey": format!("{tool} {turn}")});
        Self { revision: MODERN, path: "/mcp".to_owned(), method, params, header: None, is_batch: false }
    }

    fn generate(random: &mut Rng, world: &World) -> Self {
        let revision = pick(random, &[MODERN, MODERN, LEGACY, BATCHING]);
        let path = match random.u8(..5) {
            0 => format!("/mcp/{}", pick(random, &TOOLSETS)),
            _ => "/mcp".to_owned(),
        };
        let item = &world.items[random.usize(..world.items.len())];
        let name = if random.u8(..10) == 0 { item.name().to_uppercase() } else { item.name() };
        // Now and then a name goes to the routes of another kind.
        let kind = if random.u8(..8) == 0 {
            pick(random, &[Kind::Tool, Kind::Prompt, Kind::Skill])
        } else {
            item.kind
        };
        let (method, params) = match kind {
            Kind::Tool => about_a_tool(random, &name),
            Kind::Prompt if random.bool() => complete(json!({"type": "ref/prompt", "name": name})),
            Kind::Prompt => ("prompts/get", json!({"name": name})),
            Kind::Resource | Kind::Template => about_a_resource(random, &name, revision),
            Kind::Skill if random.bool() => call("load_skill", json!({"name": name})),
            Kind::Skill => {
                let uri = format!("skill://{name}/{}/SKILL.md", item.word);
                (pick(random, &["skills/get", "resources/read"]), json!({"uri": uri}))
            }
            Kind::Instructions => {
                let lists = [&List::ALL.map(List::method)[..], &["skills/list", "server/discover"]].concat();
                (pick(random, &lists), json!({}))
            }
        };
        let header = match random.u8(..12) {
            0 => Some(("mcp-name", world.items[random.usize(..world.items.len())].name())),
            1 => Some(("mcp-param-account", "savings".to_owned())),
            _ => None,
        };
        Self { revision, path, method, params, header, is_batch: revision == BATCHING && random.bool() }
    }
}

fn about_a_tool(random: &mut Rng, name: &str) -> (&'static str, Value) {
    let arguments = [json!({}), json!({"amount": "5"}), json!({"account": "savings"}), json!({"amount": []})];
    let arguments = random.choice(arguments).unwrap();
    let (method, mut params) = match random.u8(..10) {
        0 => call(
            "search_tools",
            json!({"query": format!("{} {}", pick(random, &TOPICS), pick(random, &TOPICS))}),
        ),
        1 => call("search_tools", json!({"query": name})),
        2 => call("describe_tools", json!({"names": [name]})),
        3 => call("call_tool", json!({"name": name, "arguments": arguments})),
        4 => (pick(random, &["tasks/get", "tasks/cancel"]), json!({"taskId": name})),
        _ => call(name, arguments),
    };
    match random.u8(..8) {
        0 => params["requestState"] = json!("made up"),
        1 => params["_meta"] = json!({"progressToken": 1}),
        2..6 => params["_meta"] = json!({"pinwall/idempotencyKey": pick(random, &[name, "shared"])}),
        _ => {}
    }
    (method, params)
}

fn about_a_resource(random: &mut Rng, name: &str, revision: &str) -> (&'static str, Value) {
    let uri = name.replace("{id}", pick(random, &["first", "7"]));
    match random.u8(..4) {
        0 => complete(json!({"type": "ref/resource", "uri": name})),
        1 if revision == MODERN => (LISTEN, json!({"notifications": {"resourceSubscriptions": [uri]}})),
        1 => (pick(random, &["resources/subscribe", "resources/unsubscribe"]), json!({"uri": uri})),
        _ => ("resources/read", json!({"uri": uri})),
    }
}

fn call(tool: &str, arguments: Value) -> (&'static str, Value) {
    ("tools/call", json!({"name": tool, "arguments": arguments}))
}

fn complete(reference: Value) -> (&'static str, Value) {
    ("completion/complete", json!({"ref": reference, "argument": {"name": "id", "value": ""}}))
}

/// One caller, with a client for each revision and path that it has come to.
struct Visitor<'a> {
    gateway: &'a Gateway,
    key: String,
    clients: BTreeMap<(&'static str, String), Client>,
    approvals: Vec<String>,
}

impl<'a> Visitor<'a> {
    fn new(gateway: &'a Gateway, credential: &str) -> Self {
        Self { gateway, key: credential.to_owned(), clients: BTreeMap::new(), approvals: Vec::new() }
    }

    /// The answer, after that to the greeting if the step opens a session.
    fn take(&mut self, step: &Step) -> Vec<Reply> {
        let mut replies = Vec::new();
        let client = self.clients.entry((step.revision, step.path.clone())).or_insert_with(|| {
            let client = Client::new(self.gateway.address, Some(&self.key), step.revision).at(&step.path);
            let mut client = client.declaring(json!({"extensions": {reserved("tasks"): {}}}));
            if !client.is_modern() {
                let params = json!({"protocolVersion": step.revision, "capabilities": {}});
                let greeting = client.prepare(GREETING, params).id(1).send();
                client.session = greeting.header("mcp-session-id").map(str::to_owned);
                replies.push(greeting);
            }
            client
        });
        let mut request = client.prepare(step.method, step.params.clone()).id(1);
        if step.is_batch {
            request = client.post(json!([request.message, client.prepare("ping", json!({})).id(2).message]));
        }
        if let Some((name, value)) = &step.header {
            request = request.header(name, value);
        }
        replies.push(if step.method == LISTEN { request.start().first() } else { request.send() });
        replies.into_iter().map(|reply| self.masked(reply.observed())).collect()
    }

    /// Takes out what is random or goes by the clock, and keeps its length.
    fn masked(&mut self, mut reply: Reply) -> Reply {
        let blank = |text: &str| text.replace(|c: char| c.is_ascii_hexdigit(), "0");
        for name in ["mcp-session-id", "retry-after"] {
            reply.headers.entry(name.into()).and_modify(|value| *value = blank(value));
        }
        if let Some((_, rest)) = reply.body.split_once(r#""approvalId":""#) {
            let id = rest.split('"').next().unwrap().to_owned();
            self.approvals.push(id.clone());
            let first_seen = self.approvals.iter().position(|known| *known == id).unwrap();
            reply.body = reply.body.replace(&id, &format!("{first_seen:0length$}", length = id.len()));
        }
        if let Some((_, rest)) = reply.body.split_once(r#""repeatToken":""#) {
            let token = rest.split('"').next().unwrap().to_owned();
            reply.body =
                reply.body.replace(&token, &blank(&token)).replace(&token[..16], &blank(&token[..16]));
            reply.body = reply.body.replace(|c: char| c.is_ascii_digit(), "0");
        }
        if reply.body.contains("budget_exceeded") {
            // Only the wait goes by the clock. The other figures must agree.
            for lead in [r#""retryAfterMs":"#, "It will fit in "] {
                if let Some(wait) = number_after(&reply.body, lead) {
                    reply.body =
                        reply.body.replace(&format!("{lead}{wait}"), &format!("{lead}{}", blank(&wait)));
                }
            }
            drop_shared_remainder(&mut reply);
        } else if reply.body.contains("retryAfterMs") {
            reply.body = reply.body.replace(|c: char| c.is_ascii_digit(), "0");
        }
        // The body has them all.
        reply.messages.clear();
        reply
    }
}

/// What is left of a `*` budget by person is withheld where a hidden tool shares it. This takes out that field,
/// and the clause that says it in words.
fn drop_shared_remainder(reply: &mut Reply) {
    let Some(start) = reply.body.find(&format!("the budget of {SHARED_LIMIT} calls ")) else { return };
    let (length, end) =
        (reply.body.len(), start + reply.body[start..].find(" left").unwrap() + " left".len());
    reply.body.replace_range(start..end, "a budget");
    let lead = r#","remaining":"#;
    reply.body = reply.body.replace(&format!("{lead}{}", number_after(&reply.body, lead).unwrap()), "");
    if let Some(stated) = reply.headers.get_mut("content-length") {
        *stated = (stated.parse::<usize>().unwrap() + reply.body.len() - length).to_string();
    }
}

fn number_after(text: &str, lead: &str) -> Option<String> {
    Some(text.split_once(lead)?.1.chars().take_while(char::is_ascii_digit).collect())
}

fn outcome(reply: &Reply) -> String {
    let after = |lead: &str| Some(reply.body.split_once(lead)?.1.split('"').next()?.to_owned());
    match reply.status {
        200 if reply.body.contains("pinwall/replayed") => "replay".to_owned(),
        200 if reply.body.contains(r#""remaining":"#) => "remaining".to_owned(),
        200 => after(r#""code":""#).or_else(|| after(r#""message":""#)).unwrap_or("result".to_owned()),
        status => status.to_string(),
    }
}
