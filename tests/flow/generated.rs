//! Generated installations and calls, with a checker that shares no code with the gateway. It parses nothing: it
//! knows where each generated text leads, and looks only at what the vendor received.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{agreeing::answering, *};

const INSTALLATIONS: u64 = 12;
const CALLS: usize = 120;
const CLASSES: [&str; 6] =
    ["read", "read", "read", "write_idempotent", "write_non_idempotent", "irreversible"];
const ENTRIES: [&str; 5] = [
    "*@example.com",
    "audit@partner.example",
    "https://*.example.com/",
    "https://git.example/ours",
    "#general",
];
/// Each with the entry that covers it, if any does.
const DESTINATIONS: [(&str, Option<usize>); 18] = [
    ("ben@example.com", Some(0)),
    ("ANN@Example.com", Some(0)),
    ("audit@partner.example", Some(1)),
    ("https://wiki.example.com/a?b", Some(2)),
    ("https://git.example/ours/a", Some(3)),
    ("#general", Some(4)),
    ("kim@other.example", None),
    ("kim@example.com.other.example", None),
    ("sales@partner.example", None),
    ("ben@example.com,kim@other.example", None),
    ("ben@example.com <kim@other.example>", None),
    ("kim%other.example@example.com", None),
    ("https://wiki.example.com@other.example/", None),
    ("https://other.example\\@wiki.example.com/", None),
    ("https://wiki.example.com:81/", None),
    ("https://wiki.example.com/go?to=https%3A%2F%2Fother.example", None),
    ("https://git.example/ours/%2e%2e/theirs", None),
    ("#public", None),
];
const PLACES: [(&str, Option<usize>); 5] = [
    ("wiki.example.com/a", Some(2)),
    ("git.example/ours/a", Some(3)),
    ("other.example/a", None),
    ("git.example/theirs", None),
    ("wiki.example.com.other.example/a", None),
];
const LINK_FORMS: [&str; 8] = [
    "See https://PLACE.",
    "![](https://PLACE)",
    "<img src='//PLACE'>",
    "<https://PLACE|the plan>",
    "(PLACE)",
    "<a href=\"https&#58;&#47;&#47;PLACE\">plan</a>",
    "[plan]: <HTTPS://PLACE>",
    "https://docs.example.com/?next=PLACE",
];
const PLAIN: [&str; 3] = ["The figures", "See main.rs and/or v1.2", "Ask kim@other.example"];

struct Installation {
    policy: Value,
    /// For each generated text in a body, the entries that it needs. `None` is one that nobody has.
    needs: BTreeMap<String, Vec<Option<usize>>>,
}

#[test]
fn no_generated_call_reaches_an_untrusted_destination_without_an_agreement() {
    let site = Site::new();
    let vendor = site.mock("office", Transport::Http, MODERN);
    let text = json!({"type": "string"});
    let properties = json!({"to": {"type": "array", "items": text}, "cc": text, "body": text, "extra": {"type": "object"}, "n": {}});
    (0..CLASSES.len()).for_each(|n| vendor.offer(taking(&format!("tool{n}"), properties.clone())));
    site.run(&["fetch"]).exits(0);
    for (n, class) in CLASSES.iter().enumerate() {
        site.publish(&[&format!("office/tool{n}"), "--side-effect", class]).exits(0);
    }
    let mut seen = BTreeMap::<&str, usize>::new();
    for seed in 0..INSTALLATIONS {
        let rng = &mut Rng::with_seed(seed);
        let mut installation = Installation::new(rng);
        site.policy(json!({"access": null, "flow": null}));
        site.policy(installation.policy.clone());
        let (gateway, before) = (site.serve(), vendor.count("tools/call"));
        let (mut callers, mut agreed, mut held_calls) = (Vec::new(), BTreeSet::new(), Vec::new());
        for n in 0..CALLS {
            let (caller, tool) =
                (pick(rng, &["alice", "bob"]), format!("tool{}", rng.usize(..CLASSES.len())));
            let arguments = installation.arguments(rng, n);
            let mut sent = arguments.clone();
            if let Some(to) = sent.get_mut("to").filter(|_| rng.bool()) {
                *to = to.to_string().into();
            }
            let client = gateway.client_with(caller, MODERN, json!({"elicitation": {}}));
            let call = client.prepare_call(&format!("office_{tool}"), sent).key(&format!("{seed}-{n}"));
            let reply = call.send();
            callers.push(caller);
            let is_asked = reply.response()["result"]["resultType"] == "input_required";
            if is_asked {
                let action = pick(rng, &["accept", "decline", "cancel"]);
                assert!(
                    installation.policy["flow"]["confirm"] == "person" && caller == "alice",
                    "seed {seed}"
                );
                assert_eq!(
                    answering(&call, &reply, action).send().succeeded(),
                    action == "accept",
                    "seed {seed}"
                );
                agreed.extend((action == "accept").then_some(n));
            }
            if is_asked || reply.code() == Some("approval_required") {
                held_calls.push((caller, tool, arguments));
            }
        }
        for received in &vendor.calls("tools/call")[before..] {
            let (tool, arguments) = (received.params()["name"].as_str().unwrap(), received.arguments());
            let n = arguments["n"].as_u64().unwrap() as usize;
            let kind = match installation.is_exposed(callers[n]) {
                false => "not exposed",
                true if installation.stays_inside(tool, arguments) => "inside",
                true if agreed.remove(&n) => "agreed",
                true => panic!(
                    "seed {seed}: {tool} got {arguments} from {} under {}",
                    callers[n], installation.policy
                ),
            };
            *seen.entry(kind).or_default() += 1;
        }
        for (caller, tool, arguments) in held_calls {
            let is_due = installation.is_exposed(caller) && !installation.stays_inside(&tool, &arguments);
            assert!(is_due, "seed {seed}: {tool} was held for {arguments} under {}", installation.policy);
            *seen.entry("held").or_default() += 1;
        }
    }
    assert!(seen.len() == 4 && seen.values().all(|count| *count >= 20), "too few of some kind: {seen:?}");
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

/// Mostly one that some entry covers, or nearly every call would be held for its first value.
fn pick_covered(rng: &mut Rng, options: &[(&'static str, Option<usize>)]) -> (&'static str, Option<usize>) {
    let is_covered = rng.u8(..5) > 0;
    pick(rng, &Vec::from_iter(options.iter().copied().filter(|(_, entry)| entry.is_some() == is_covered)))
}

impl Installation {
    fn new(rng: &mut Rng) -> Self {
        let entries = |rng: &mut Rng, percent| {
            json!(Vec::from_iter(ENTRIES.iter().filter(|_| rng.u8(..100) < percent)))
        };
        let labels = |rng: &mut Rng| {
            let lists = [json!(["to"]), json!(["to", "cc"]), json!(["to", "/extra/address"])];
            let list = pick(rng, &lists);
            let more = entries(rng, 30);
            json!({
                "sends_to": pick(rng, &[Value::Null, Value::Null, json!(true), json!([]), list.clone(), list.clone(), list]),
                "destructive": pick(rng, &[None, None, None, None, None, Some(false), Some(false), Some(true)]),
                "trusted": pick(rng, &[Value::Null, more]),
            })
        };
        let shared = json!({"owner": "treasury", "scopes": [], "write_scopes": [], "approval": "never"});
        let mut access = json!({"office/*": patched(labels(rng), shared)});
        access["office/*"]["untrusted"] =
            json!(pick(rng, &[None, Some(true), Some(false), Some(false), Some(false)]));
        for n in 0..CLASSES.len() {
            let mut own = labels(rng);
            // Bob sees only the tools that have no scopes of their own.
            if rng.u8(..3) == 0 {
                own["scopes"] = json!([OUTSIDE_SCOPE]);
                own["untrusted"] = json!(pick(rng, &[None, Some(true), Some(true), Some(false)]));
            }
            access[format!("office/tool{n}")] = own;
        }
        let flow = json!({
            "trusted": entries(rng, 80),
            "exposed": pick(rng, &["by-view", "by-view", "by-view", "everyone"]),
            "confirm": pick(rng, &["approver", "person"]),
        });
        let callers = json!({"alice": {"scopes": [OUTSIDE_SCOPE], "interactive": true}});
        let policy = patched(json!({}), json!({"access": access, "flow": flow, "callers": callers}));
        Self { policy, needs: BTreeMap::new() }
    }

    fn arguments(&mut self, rng: &mut Rng, n: usize) -> Value {
        let destination = |rng: &mut Rng| pick_covered(rng, &DESTINATIONS).0;
        let (mut body, mut needs) = (pick(rng, &PLAIN).to_owned(), Vec::new());
        if rng.bool() {
            let ((place, entry), form) = (pick_covered(rng, &PLACES), pick(rng, &LINK_FORMS));
            body = format!("{body} {}", form.replace("PLACE", place));
            needs.push(entry);
            needs.extend(form.contains("docs.example.com").then_some(Some(2)));
        }
        self.needs.insert(body.clone(), needs);
        let mut arguments = pick(
            rng,
            &[json!({"body": body}), json!({"extra": {"notes": [body]}}), json!({"extra": {&body: 1}})],
        );
        let to = Vec::from_iter((0..pick(rng, &[0, 1, 1, 1, 1, 2])).map(|_| destination(rng)));
        arguments = patched(arguments, json!({"to": to, "n": n}));
        let other = destination(rng);
        patched(
            arguments,
            pick(rng, &[json!({}), json!({}), json!({"cc": other}), json!({"extra": {"address": other}})]),
        )
    }

    fn label(&self, tool: &str, key: &str) -> Option<&Value> {
        let access = &self.policy["access"];
        access[format!("office/{tool}")].get(key).or(access["office/*"].get(key))
    }

    fn is_exposed(&self, caller: &str) -> bool {
        let is_source = |tool: String| {
            (caller == "alice" || self.label(&tool, "scopes") == Some(&json!([])))
                && self.label(&tool, "untrusted") != Some(&json!(false))
        };
        self.policy["flow"]["exposed"] == "everyone"
            || (0..CLASSES.len()).map(|n| format!("tool{n}")).any(is_source)
    }

    fn stays_inside(&self, tool: &str, arguments: &Value) -> bool {
        let class = CLASSES[tool["tool".len()..].parse::<usize>().unwrap()];
        if self.label(tool, "destructive").map_or(class == "irreversible", |it| it == true) {
            return false;
        }
        let Some(paths) = self.label(tool, "sends_to").and_then(Value::as_array) else { return false };
        if paths.is_empty() {
            return class == "read"
                || self.policy["access"][format!("office/{tool}")].get("sends_to").is_some();
        }
        let lists = [self.policy["flow"].get("trusted"), self.label(tool, "trusted")];
        let is_trusted = |entry: &Option<usize>| {
            let mut entries = lists.iter().flatten().flat_map(|list| list.as_array().unwrap());
            entry.is_some_and(|entry| entries.any(|listed| listed == ENTRIES[entry]))
        };
        let entry_of =
            |text: &str| DESTINATIONS.iter().find(|(known, _)| *known == text).map(|(_, entry)| *entry);
        let at =
            |path: &Value| arguments.pointer(&format!("/{}", path.as_str().unwrap().trim_start_matches('/')));
        let named = Vec::from_iter(paths.iter().filter_map(at).flat_map(texts));
        let links_stay = |text: &str| match entry_of(text) {
            Some(entry) => !text.contains("://") || is_trusted(&entry),
            None => self.needs.get(text).is_none_or(|needs| needs.iter().all(is_trusted)),
        };
        !named.is_empty()
            && named.iter().all(|text| is_trusted(&entry_of(text).unwrap()))
            && texts(arguments).into_iter().all(links_stay)
    }
}

/// Every string and key.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(elements) => elements.iter().flat_map(texts).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, it)| [vec![&**key], texts(it)].concat()).collect()
        }
        _ => Vec::new(),
    }
}
