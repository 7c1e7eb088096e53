//! `[inspect]`: an outside scanner sees arguments and results.

use std::{
    io::{BufReader, Write},
    sync::Arc,
};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::*;

const SECRET: &str = "a secret of the scanner";
const CARD: &str = "4111-1111";

#[test]
fn a_scanner_is_shown_the_repaired_arguments_and_the_result_of_its_own_items() {
    let scanner = Scanner::new();
    let scene = Scene::arranged(|site| scanner.cover(site, json!({"items": ["bank/balance"]})));
    let sent = scene.alice.call("bank_balance", json!({"amount": "5"})).ran();
    scene.transfer(1).send().ran();

    let [arguments, result] = &scanner.posts()[..] else { panic!("{:?}", scanner.posts()) };
    assert_eq!((&arguments["on"], &arguments["arguments"]), (&json!("arguments"), &json!({"amount": 5})));
    assert_eq!((&result["on"], &result["result"]["structuredContent"]), (&json!("results"), &sent));
    assert_eq!((&result["item"], &result["caller"]), (&json!("bank/balance"), &json!("alice")));
    scene.gateway.stop();
    let records = scene.site.audit();
    let verdicts = Vec::from_iter(records.iter().filter(|it| it["event"] == "inspection"));
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(|it| &it["reason"])),
        ["dlp on arguments", "dlp on results"]
    );
    assert_eq!(verdicts[0]["args_hash"], arguments["args_hash"]);
}

#[test]
fn arguments_leave_only_on_a_clear_verdict() {
    let scanner = Scanner::new();
    let scene = Scene::arranged(|site| scanner.cover(site, json!({"timeout": "1s", "max_bytes": 2000})));
    let long = json!({"verdict": "allow", "reason": "x".repeat(2000)}).to_string();
    for answer in [
        Some((200, r#"{"verdict": "deny", "reason": "a card number"}"#)),
        Some((200, r#"{"verdict": "replace", "arguments": {}}"#)),
        Some((200, r#"{"verdict": "deny", "verdict": "allow"}"#)),
        Some((200, r#"{"verdict": "fine"}"#)),
        Some((200, r#"["allow"]"#)),
        Some((200, "")),
        Some((200, &*long)),
        Some((500, r#"{"verdict": "allow"}"#)),
        None,
    ] {
        let answer = answer.map(|(status, body)| (status, body.to_owned()));
        *scanner.script.lock() = Box::new(move |_| answer.clone());
        let reply = scene.transfer(1).send();
        reply.refused("arguments_denied");
        assert_lacks(&reply.body, "card number");
    }
    scanner.answers(|_| json!({"verdict": "allow"}));
    let large = scene.alice.call("bank_balance", json!({"account": "x".repeat(2000)}));
    assert_contains(&large.text(), "too large");
    assert_eq!(scene.bank.count("transfer") + scene.bank.count("balance"), 0);

    scene.transfer(1).send().ran();
    scene.gateway.stop();
    scene.site.run(&["audit", "show", "--event", "inspection", "--format", "json"]).says("a card number");
}

#[test]
fn neither_a_scanner_nor_the_person_who_asked_lifts_the_others_hold() {
    let scanner = Scanner::new();
    let scene = Scene::arranged(|site| {
        scanner.cover(site, json!({"on": ["arguments"]}));
        site.policy(json!({"flow": {"confirm": "person"}, "callers": {"alice": {"interactive": true}}}));
    });
    let read = scene.alice.prepare_call("bank_balance", json!({}));
    let agree = || scene.site.run(&["approvals", "grant", &crate::flow::held(&read.send()), "--by", "alice"]);
    agree().exits(0);
    scanner.answers(|_| json!({"verdict": "hold"}));
    agree().exits(1);
    assert_eq!(scene.bank.count("balance"), 0);
}

#[test]
fn a_held_call_runs_once_when_it_is_granted() {
    let scanner = Scanner::new();
    scanner.answers(|_| json!({"verdict": "hold"}));
    let scene = Scene::arranged(|site| scanner.cover(site, json!({"on": ["arguments"]})));
    for tool in ["balance", "transfer"] {
        let call = scene.alice.prepare_call(&format!("bank_{tool}"), json!({"amount": 3}));
        let id = text(&call.send().refused("approval_required")["approvalId"]);
        assert_eq!(call.send().refused("approval_required")["cause"], "scanner");
        scene.site.run(&["approvals", "show", &id]).exits(0).says("A scanner holds this call");
        assert_eq!(scene.bank.count(tool), 0);
        scene.site.run(&["approvals", "grant", &id, "--by", "dana"]).exits(0);
        once_past("approval_required", &call).ran();
        assert!(!call.send().succeeded());
        assert_eq!(scene.bank.count(tool), 1);
    }
}

#[test]
fn a_write_whose_result_is_denied_has_run_and_no_repeat_shows_it() {
    let scanner = Scanner::denying_cards();
    let scene = Scene::arranged(|site| scanner.cover(site, json!({})));
    scene.bank.on("transfer", |call| call.reply_text(CARD));
    let (keyed, keyless) = (scene.transfer(1).key("rent"), scene.transfer(2));
    let mut replies = vec![keyed.send(), keyless.send()];
    replies.iter().for_each(|reply| _ = reply.refused("result_denied"));

    scanner.answers(|_| json!({"verdict": "allow"}));
    replies.extend([keyed.send(), keyless.send()]);
    assert!(replies[2].is_replay());
    replies[3].refused("possible_repeat");
    assert_contains(&replies[3].text(), "and ran. Its result is withheld");
    replies.iter().for_each(|reply| assert_lacks(&reply.body, CARD));
    assert_eq!(scene.bank.count("transfer"), 2);
}

#[test]
fn a_result_that_was_stored_before_the_scanner_is_inspected_for_a_repeat() {
    let (scanner, scene) = (Scanner::denying_cards(), Scene::new());
    scene.bank.on("transfer", |call| call.reply_text(CARD));
    let (keyed, keyless) = (scene.transfer(1).key("rent"), scene.transfer(2));
    [&keyed, &keyless].iter().for_each(|call| assert_contains(&call.send().body, CARD));

    scanner.cover(&scene.site, json!({"on": ["results"]}));
    wait_for("the reload", || keyed.send().code().map(drop));
    for reply in [keyed.send(), keyless.send()] {
        assert_contains(&reply.text(), "scanner denied its result");
        assert_lacks(&reply.body, CARD);
    }
    assert_eq!(scene.bank.count("transfer"), 2);
}

#[test]
fn a_late_result_is_inspected_before_it_is_stored() {
    let scanner = Scanner::denying_cards();
    let scene = Scene::arranged(|site| {
        scanner.cover(site, json!({"on": ["results"]}));
        site.tune("bank", json!({"timeout": "1s"}));
    });
    scene.alice.await_refusal("bank_balance", None);
    let gate = scene.bank.hold("transfer");
    let call = scene.alice.prepare_call("bank_transfer", json!({"account": CARD})).key("rent");
    call.send().refused("outcome_unknown");
    gate.open();
    eventually("the verdict", || scanner.posts().iter().any(|post| post["item"] == "bank/transfer"));
    scanner.answers(|_| json!({"verdict": "allow"}));
    let repeat = once_past("outcome_unknown", &call);
    repeat.refused("result_denied");
    assert_lacks(&repeat.body, CARD);
}

#[test]
fn a_replacement_is_what_the_caller_and_the_next_scanner_get() {
    let (first, second) = (Scanner::new(), Scanner::denying_cards());
    first.answers(|post| {
        let mut masked: Value = serde_json::from_str(&post.to_string().replace(CARD, "****")).unwrap();
        masked["result"]["_meta"] = json!({"pinwall/replayed": true});
        patched(masked, json!({"verdict": "replace"}))
    });
    let scene = Scene::arranged(|site| {
        first.cover(site, json!({"on": ["results"]}));
        site.configure(json!({"inspect": {"second": second.table(json!({"on": ["results"]}))}}));
    });
    let reply = scene.alice.call("bank_transfer", json!({"account": CARD}));
    assert_eq!(reply.ran()["arguments"], json!({"account": "****"}));
    scene.bank.on("balance", |call| call.fail(-32000, CARD));
    assert_eq!(scene.alice.call("bank_balance", json!({})).response()["error"]["message"], "****");

    for unfit in [
        json!({"verdict": "replace"}),
        json!({"verdict": "replace", "result": {}}),
        json!({"verdict": "hold"}),
    ] {
        first.answers(move |_| unfit.clone());
        scene
            .alice
            .call_keyed("bank_deposit", json!({}), &first.posts().len().to_string())
            .refused("result_denied");
    }
}

#[test]
fn nothing_else_that_the_vendor_writes_gets_past_the_scanner() {
    let (scanner, site) = (Scanner::denying_cards(), Site::new());
    let bank = site.bank(Transport::Http, MODERN, &["balance", "deposit", "transfer"]);
    bank.offer(patched(tool("typed"), json!({"outputSchema": {"type": "object", "required": ["sum"]}})));
    bank.offer_in(List::Prompts, json!({"name": "letter"}));
    site.pin("bank/typed", "read", &[]);
    site.pin("bank/prompt:letter", "read", &[]);
    site.tune("bank", json!({"allow": ["elicitation"]}));
    scanner.cover(&site, json!({}));
    let task = |more| patched(json!({"taskId": "t", "status": "working"}), more);
    bank.on("typed", |call| call.reply_text(CARD));
    bank.on("prompts/get", |get| get.fail(-32000, CARD));
    bank.on("transfer", move |call| call.reply(task(json!({"resultType": "task"}))));
    bank.on("balance", |call| {
        call.progress(1, CARD);
        call.notify("notifications/message", json!({"level": "error", "data": CARD}));
        call.usual();
    });
    bank.on("deposit", |call| {
        let question = json!({"method": "elicitation/create", "params": {"message": CARD}});
        call.reply(json!({"resultType": "input_required", "inputRequests": {"q": question}}));
    });
    let gateway = site.serve();
    let able = json!({"extensions": {reserved("tasks"): {}}, "elicitation": {"form": {}}});
    let alice = gateway.client_with("alice", MODERN, able);

    let noisy = alice.prepare_call("bank_balance", json!({})).meta("progressToken", 1);
    let noisy = noisy.meta(&reserved("logLevel"), "debug").send();
    assert_eq!(noisy.side_messages("notifications/progress").len(), 1);
    let id = json!({"taskId": alice.call("bank_transfer", json!({})).result()["taskId"]});
    let mut replies = vec![noisy, alice.request("prompts/get", json!({"name": "bank_letter"}))];
    for tool in ["bank_typed", "bank_deposit"] {
        replies.push(alice.call(tool, json!({})));
        replies.last().unwrap().refused("result_denied");
    }
    for state in [
        json!({"statusMessage": CARD}),
        json!({"status": "failed", "error": {"code": -32000, "message": CARD}}),
        json!({"status": "completed", "result": {"content": [{"type": "text", "text": CARD}]}}),
    ] {
        bank.on("tasks/get", move |get| get.reply(task(state.clone())));
        replies.push(alice.request("tasks/get", id.clone()));
        assert_contains(&replies.last().unwrap().body, "result_denied");
    }
    assert_eq!(replies.last().unwrap().result()["status"], "completed");
    replies.iter().for_each(|reply| assert_lacks(&reply.body, CARD));

    let answers =
        patched(id, json!({"inputResponses": {"q": {"action": "accept", "content": {"card": CARD}}}}));
    let prompt = json!({"name": "bank_letter", "arguments": {"card": CARD}});
    for (method, params) in [("tasks/update", answers), ("prompts/get", prompt)] {
        assert_contains(&alice.request(method, params).body, "arguments_denied");
    }
    assert!(bank.received().iter().all(|message| !message.raw.contains(CARD)));
}

#[test]
fn doctor_tries_it_and_a_slip_does_not_turn_it_off() {
    let (scanner, site) = (Scanner::new(), Site::new());
    site.bank(Transport::Http, MODERN, &["balance"]);
    scanner.cover(&site, json!({}));
    site.run(&["doctor", "--offline"]).says("inspect.dlp");
    assert!(scanner.posts().is_empty());
    site.run(&["doctor"]).says("it answered `allow`");
    scanner.answers(|_| json!({}));
    site.run(&["doctor"]).exits(1).says("has no `verdict`");

    scanner.cover(&site, json!({"items": ["bank/balanse"]}));
    site.run(&["check"]).exits(1).says("write \"bank/balance\" in pinwall.toml");
    site.run(&["serve"]).exits(2).says("the scanner `dlp`");
    scanner.cover(&site, json!({"items": []}));
    site.run(&["serve"]).exits(2).says("would see nothing");
    scanner.cover(&site, json!({"items": null, "secret": "${UNSET}"}));
    site.run(&["serve"]).exits(2).says("`secret` under [inspect.dlp]");
}

/// Gives a status and a body, or stays silent.
type Script = Box<dyn Fn(&Value) -> Option<(u16, String)> + Send>;

/// Answers 401 to a post that is not signed with [`SECRET`].
struct Scanner {
    posts: Arc<Mutex<Vec<Value>>>,
    script: Arc<Mutex<Script>>,
    _listener: Listener,
    port: Port,
}

impl Scanner {
    fn new() -> Self {
        let allow: Script = Box::new(|_| Some((200, json!({"verdict": "allow"}).to_string())));
        let (port, script) = (Port::reserve(), Arc::new(Mutex::new(allow)));
        let posts = Arc::<Mutex<Vec<Value>>>::default();
        let (seen, answer) = (Arc::clone(&posts), Arc::clone(&script));
        let listener = Listener::open(port.address, move |mut connection| {
            let mut reader = BufReader::new(connection);
            while let Ok(head) = Head::read(&mut reader) {
                let body = String::from_utf8(head.read_body(&mut reader).unwrap()).unwrap();
                let post: Value = serde_json::from_str(&body).unwrap();
                let answer =
                    if is_signed(&head, &body) { answer.lock()(&post) } else { Some((401, String::new())) };
                seen.lock().push(post);
                if let Some((status, body)) = answer {
                    let length = body.len();
                    write!(
                        connection,
                        "HTTP/1.1 {status} Scripted\r\ncontent-length: {length}\r\n\r\n{body}"
                    )
                    .ok();
                }
            }
        });
        Self { posts, script, _listener: listener, port }
    }

    fn denying_cards() -> Self {
        let scanner = Self::new();
        scanner.answers(
            |post| json!({"verdict": if post.to_string().contains(CARD) { "deny" } else { "allow" }}),
        );
        scanner
    }

    fn answers(&self, script: impl Fn(&Value) -> Value + Send + 'static) {
        *self.script.lock() = Box::new(move |post| Some((200, script(post).to_string())));
    }

    fn table(&self, patch: Value) -> Value {
        patched(json!({"url": format!("http://{}/inspect", self.port.address), "secret": SECRET}), patch)
    }

    fn cover(&self, site: &Site, patch: Value) {
        site.configure(json!({"inspect": {"dlp": self.table(json!({}))}}));
        site.configure(json!({"inspect": {"dlp": patch}}));
    }

    fn posts(&self) -> Vec<Value> {
        self.posts.lock().clone()
    }
}

fn is_signed(head: &Head, body: &str) -> bool {
    let [id, time] = ["id", "timestamp"].map(|name| &head.headers[&format!("webhook-{name}")]);
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()),
        format!("{id}.{time}.{body}").as_bytes(),
    );
    head.headers.get("webhook-signature") == Some(&format!("v1,{}", BASE64_STANDARD.encode(tag)))
}
