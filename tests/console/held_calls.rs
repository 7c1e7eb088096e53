//! Calls that the data-flow rule holds, and the trust that a grant can add.

use super::*;
use crate::flow::held;

const KIM: &str = "kim@other.example";

fn scene(confirm: &str) -> Scene {
    Scene::arranged(|site, _| {
        site.access("bank/transfer", json!({"sends_to": ["account"]}));
        site.access("bank/balance", json!({"sends_to": []}));
        site.policy(json!({"flow": {"confirm": confirm}, "callers": {"ide": {"issuer": "corp", "interactive": true}}}));
    })
}

impl Scene {
    fn agent_of(&self, user: &str) -> Client {
        let scopes = format!("{READ_SCOPE} {WRITE_SCOPE}");
        let token =
            Browser::of(user).obtain_token(&self.provider.issuer(), &scopes, "https://mcp.example.com/mcp");
        Client::new(self.gateway.address, Some(&token), MODERN)
    }
}

impl Visitor {
    fn grant_and_trust(&self, path: &str) -> Page {
        let fields = [("key", &*self.key), ("choice", "granted"), ("trust", "7d"), ("reason", "a partner")];
        self.post(path, Some(&self.url), &fields)
    }

    /// Where the first button of the page of trusted destinations posts to.
    fn first_trust(&self) -> String {
        format!("/trust/{}", between(&self.get("/trust").body, "action=\"/trust/", "\""))
    }
}

fn transfer(agent: &Client, account: &str, amount: u32) -> Reply {
    agent.call("bank_transfer", json!({"account": account, "amount": amount}))
}

fn page_of(reply: &Reply) -> String {
    format!("/approvals/{}", held(reply))
}

#[test]
fn an_approver_sees_destinations_first_and_can_trust_them_and_end_that() {
    let scene = scene("approver");
    let (alice, dana) =
        (scene.gateway.client("alice"), scene.person("dana", json!({"roles": [READER, GLOBAL, APPROVER]})));
    alice.call("bank_balance", json!({})).ran();
    let unclear = dana.get(&page_of(&transfer(&alice, MARKUP, 1))).body;
    ["<img src=x", "name=\"trust\""].iter().for_each(|part| assert_lacks(&unclear, part));

    let page = page_of(&transfer(&alice, KIM, 1));
    let words = dana.read(&page);
    assert!(
        [KIM, "bank/balance", "The exact arguments", "For a week"]
            .map(|part| words.find(part).unwrap())
            .is_sorted()
    );
    assert_eq!(dana.grant_and_trust(&page).status, 303);
    transfer(&alice, KIM, 2).ran();

    let (reader, trust) = (scene.person("rita", json!({"roles": [READER, GLOBAL]})), dana.first_trust());
    assert_contains(&reader.read("/trust"), KIM);
    assert_eq!(reader.decide(&trust, "").status, 403);
    let stranger = scene.person("sam", json!({"roles": [READER, APPROVER], "tenant": "private"}));
    assert_lacks(&stranger.read("/trust"), KIM);
    assert_eq!([stranger.decide(&trust, "").status, dana.decide(&trust, "").status], [404, 303]);
    held(&transfer(&alice, KIM, 3));
    assert_eq!(scene.record("trust_ended")["approver"], "dana");
    assert_eq!(scene.knock(&mut Browser::of("ana"), json!({})).status, 403);
}

#[test]
fn a_person_who_is_no_reader_agrees_to_their_own_call_and_sees_nothing_else() {
    let scene = scene("person");
    let (agent, ana) = (scene.agent_of("ana"), scene.person("ana", json!({})));
    let reply = transfer(&agent, KIM, 1);
    let page = page_of(&reply);
    assert_eq!(reply.refused("approval_required")["url"], format!("{}{page}", scene.url));
    let words = ana.read(&page);
    assert_contains(&words, KIM);
    ["treasury", "retail", "Catalog"].iter().for_each(|part| assert_lacks(&words, part));

    let needs_approver = page_of(&agent.call("bank_close", json!({})));
    let (ben, of_another_tenant) =
        (scene.person("ben", json!({"email": "ana"})), scene.person("ana", json!({"tenant": "private"})));
    for (visitor, path) in [(&ben, &page), (&of_another_tenant, &page), (&ana, &needs_approver)] {
        assert_eq!([visitor.get(path).status, visitor.decide(path, "granted").status], [404, 404]);
    }
    for path in ["/catalog", "/catalog/matrix", "/audit", "/audit/export", "/drift"] {
        assert_eq!(ana.get(path).status, 403, "{path}");
    }
    assert_eq!(ana.get("/").headers["location"], "/trust");

    assert_eq!(ana.grant_and_trust(&page).status, 303);
    transfer(&agent, KIM, 2).ran();
    held(&transfer(&scene.agent_of("ben"), KIM, 2));
    assert_lacks(&ben.read("/trust"), KIM);
    let trust = ana.first_trust();
    assert_eq!([ben.decide(&trust, "").status, ana.decide(&trust, "").status], [404, 303]);
    held(&transfer(&agent, KIM, 3));
}

#[test]
fn an_approver_is_told_that_a_budget_asks_for_the_approval() {
    let budget = json!({"budget": {"sum": "amount", "limit": 1, "per": "1d", "over": "approval"}});
    let scene = Scene::arranged(|site, _| site.access("bank/transfer", budget));
    let refusal = transfer(&scene.gateway.client("alice"), KIM, 2).refused("approval_required").clone();
    let id = refusal["approvalId"].as_str().unwrap();
    let shown = scene.site.run(&["approvals", "show", id, "--format", "json"]).exits(0).json();
    assert_eq!([&refusal["cause"], &shown["cause"]], ["budget", "budget"]);
    let dana = scene.person("dana", json!({"roles": [READER, GLOBAL, APPROVER]}));
    assert_contains(&dana.read(&format!("/approvals/{id}")), "would exceed a budget");
}
