//! The `[notify]` webhook.

use std::{
    io::{BufReader, Write},
    sync::Arc,
};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::*;

const PATH: &str = "/services/secret-path";
const SECRET: &[u8] = b"a secret of the receiver";

#[test]
fn approvals_unknown_outcomes_and_drift_are_posted_and_signed() {
    let (site, bank) = bank();
    let receiver = Receiver::new(&site, &[]);
    site.tune("bank", json!({"refresh": "1s"}));
    site.configure(json!({"admin": {"listen": "127.0.0.1:0", "public_url": "https://console.example.com"}}));
    let gateway = site.serve();
    let id = ask_to_close(&gateway.client("alice"));
    ask_to_close(&gateway.client("alice"));
    bank.on("transfer", |call| call.cut());
    let unknown = gateway.client("bob").call("bank_transfer", json!({})).refused("outcome_unknown");
    receiver.await_posts(2);
    bank.redefine("balance", json!({"description": "Something else."}));

    let posts = receiver.await_posts(3);
    let messages: Vec<Value> = posts.iter().map(|post| serde_json::from_str(&post.body).unwrap()).collect();
    assert_eq!(columns(&messages, &["event"]), ["approval_required", "outcome_unknown", "drift"]);
    assert_contains(messages[0]["text"].as_str().unwrap(), &format!("pinwall approvals show {id}"));
    assert_eq!(messages[1]["data"]["call_id"], unknown["callId"]);
    assert_eq!(messages[2]["data"]["item"], "bank/balance");
    let call = format!("calls/{}", unknown["callId"].as_str().unwrap());
    for (message, page) in messages.iter().zip([&*format!("approvals/{id}"), &call, "drift?upstream=bank"]) {
        let url = format!("https://console.example.com/{page}");
        assert_contains(message["text"].as_str().unwrap(), &format!("<{url}|"));
        assert_eq!(message["data"]["url"], url);
    }
    for Post { path, id, time, signature, body } in posts {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET), format!("{id}.{time}.{body}").as_bytes());
        assert_eq!((&*path, signature), (PATH, format!("v1,{}", BASE64_STANDARD.encode(tag))));
        assert_lacks(&body, "private-words");
    }
}

#[test]
fn a_decision_is_posted_once_whichever_replica_hears_of_it() {
    let (site, _bank) = bank();
    let receiver = Receiver::new(&site, &[]);
    let replicas = [site.serve(), site.serve()];
    let id = ask_to_close(&replicas[0].client("alice"));
    receiver.await_posts(1);
    site.run(&["approvals", "deny", &id, "--by", "<!channel>", "--reason", "private-words"]).exits(0);
    receiver.await_posts(2);
    replicas.iter().for_each(|replica| drop(replica.stop()));

    let [_, post] = &receiver.await_posts(2)[..] else { panic!("there were further notices") };
    let message: Value = serde_json::from_str(&post.body).unwrap();
    assert_eq!(message["event"], "approval_decided");
    assert_eq!(json!([message["data"]["approval_id"], message["data"]["outcome"]]), json!([id, "denied"]));
    assert_contains(message["text"].as_str().unwrap(), "was denied by `&lt;!channel&gt;`");
    assert_lacks(&post.body, "private-words");
}

#[test]
fn a_passing_failure_is_retried_and_a_refusal_is_not() {
    let (site, _bank) = bank();
    let receiver = Receiver::new(&site, &[Some(503), Some(404)]);
    let gateway = site.serve();
    ask_to_close(&gateway.client("alice"));
    ask_to_close(&gateway.client("bob"));

    let posts = receiver.await_posts(3);
    assert!(posts[0].id == posts[1].id && posts[1].id != posts[2].id);
    assert_lacks(&gateway.stop().says("404").text(), PATH);
}

#[test]
fn a_webhook_that_never_answers_holds_up_nothing() {
    let (site, _bank) = bank();
    let receiver = Receiver::new(&site, &[None]);
    let gateway = site.serve();
    ask_to_close(&gateway.client("alice"));
    receiver.await_posts(1);
    ask_to_close(&gateway.client("bob"));
    gateway.client("bob").call("bank_transfer", json!({})).ran();
    gateway.stop().exits(0);
}

#[test]
fn a_release_gives_one_notice_that_names_who_is_on_call() {
    let site = Site::new();
    let tools = ["one", "two", "three", "four", "five"];
    let bank = site.bank(Transport::Http, MODERN, &tools);
    let receiver = Receiver::new(&site, &[]);
    site.policy(json!({"teams": {"cards": {"on_call": "cards-oncall@example.com"}}}));
    site.access("bank/five", json!({"owner": "cards"}));
    tools.iter().for_each(|tool| bank.redefine(tool, json!({"description": "Something else."})));
    let gateway = site.serve();
    receiver.await_posts(1);
    gateway.stop();

    let [post] = &receiver.await_posts(1)[..] else { panic!("there were several notices") };
    let message: Value = serde_json::from_str(&post.body).unwrap();
    assert_eq!(
        message["data"]["on_call"],
        json!(["cards-oncall@example.com", "treasury-oncall@example.com"])
    );
    assert_eq!(message["data"]["items"].as_array().unwrap().len(), 5);
    assert_contains(
        message["text"].as_str().unwrap(),
        "5 items of `bank` have drifted. On call: `cards-oncall@",
    );
}

#[test]
fn a_bad_url_is_refused_without_being_shown() {
    let (site, _bank) = bank();
    site.configure(json!({"notify": {"webhook": "${WEBHOOK}"}}));
    site.run(&["serve"]).exits(2).says("WEBHOOK");
    site.env("WEBHOOK", &format!("ftp://127.0.0.1{PATH}"));
    assert_lacks(&site.run(&["serve"]).exits(2).says("[notify]").text(), PATH);
}

struct Receiver {
    posts: Arc<Mutex<Vec<Post>>>,
    _listener: Listener,
    _port: Port,
}

#[derive(Clone)]
struct Post {
    path: String,
    id: String,
    time: String,
    signature: String,
    body: String,
}

impl Receiver {
    /// Answers its first posts with these statuses, `None` being silence, and the rest with 200.
    fn new(site: &Site, script: &'static [Option<u16>]) -> Self {
        let (port, posts) = (Port::reserve(), Arc::<Mutex<Vec<Post>>>::default());
        let received = Arc::clone(&posts);
        let listener = Listener::open(port.address, move |mut connection| {
            let mut reader = BufReader::new(connection);
            while let Ok(head) = Head::read(&mut reader) {
                let body = String::from_utf8(head.read_body(&mut reader).unwrap()).unwrap();
                let [id, time, signature] = ["id", "timestamp", "signature"]
                    .map(|name| head.headers[&format!("webhook-{name}")].clone());
                let mut posts = received.lock();
                if let Some(status) = script.get(posts.len()).unwrap_or(&Some(200)) {
                    write!(connection, "HTTP/1.1 {status} Scripted\r\ncontent-length: 0\r\n\r\n").ok();
                }
                posts.push(Post { path: head.word(1).to_owned(), id, time, signature, body });
            }
        });
        site.env("WEBHOOK", &format!("http://{}{PATH}", port.address));
        site.env("SECRET", &format!("whsec_{}", BASE64_STANDARD.encode(SECRET)));
        site.configure(json!({"notify": {"webhook": "${WEBHOOK}", "secret": "${SECRET}"}}));
        Self { posts, _listener: listener, _port: port }
    }

    fn await_posts(&self, count: usize) -> Vec<Post> {
        wait_for("the webhook's posts", || {
            Some(self.posts.lock().clone()).filter(|posts| posts.len() >= count)
        })
    }
}
