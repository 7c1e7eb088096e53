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
    let (alice, dana) = (
        scene.gateway.client("alice"),
        scene.person("dana", json!({"roles": [READER, GLOBAL, APPROVER], "email": "d@example.com"})),
    );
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
    assert_eq!([(); 2].map(|()| dana.grant_and_trust(&page).status), [303, 200]);
    assert_in_order(&dana.read(&page), &["Granted", "Destinations trusted", "until 20"]);
    transfer(&alice, KIM, 2).ran();

    let (reader, trust) = (scene.person("rita", json!({"roles": [READER, GLOBAL]})), dana.first_trust());
    assert_in_order(&reader.read("/trust"), &[KIM, "d@example.com dana"]);
    scene.site.run(&["trust", "list"]).exits(0).says("d@example.com (dana)");
    assert_eq!(reader.decide(&trust, "").status, 403);
    let stranger = scene.person("sam", json!({"roles": [READER, APPROVER], "tenant": "private"}));
    assert_lacks(&stranger.read("/trust"), KIM);
    assert_eq!([stranger.decide(&trust, "").status, dana.decide(&trust, "").status], [404, 303]);
    assert_answer(&dana.decide(&trust, ""), 200, &["That is done", "Ended by you"]);
    assert_eq!(stranger.decide(&trust, "").status, 404);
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

#[test]
fn an_approver_is_told_of_the_budgets_of_a_call_that_is_held_anyway() {
    let budgets = json!({"budget": [
        {"sum": "amount", "limit": 10, "per": "1d", "over": "approval"},
        {"sum": "amount", "limit": 20, "per": "2d"},
    ]});
    let scene = Scene::arranged(|site, _| site.access("bank/close", budgets));
    let (agent, olga) = (scene.agent_of("ana"), scene.operator(&[]));
    let close = |amount: u32| agent.call("bank_close", json!({"amount": amount}));
    let [first, second, third] = [8, 7, 13].map(|amount| {
        format!("/approvals/{}", close(amount).refused("approval_required")["approvalId"].as_str().unwrap())
    });
    assert_contains(&olga.read(&second), "fits a budget now: 10 of amount in any 24h");
    assert_contains(&olga.read(&third), "would exceed a budget: 10 of amount");

    olga.decide(&first, "granted");
    close(8).ran();
    assert_contains(&olga.read(&second), "would exceed a budget: 10 of amount");
    scene
        .site
        .run(&["approvals", "show", id_of(&second)])
        .exits(0)
        .says("would exceed a budget: 10 of amount");
    assert_in_order(&olga.read(&third), &["cannot run now", "does not cover: 20 of amount"]);
}

#[test]
fn a_person_who_declines_too_late_is_told_that_the_call_ran() {
    let scene = scene("person");
    let (agent, ana) = (scene.agent_of("ana"), scene.person("ana", json!({})));
    let page = page_of(&transfer(&agent, KIM, 1));
    ana.decide(&page, "granted");
    transfer(&agent, KIM, 1).ran();
    assert_answer(&ana.decide(&page, "denied"), 409, &["already spent", "Granted by you"]);
    assert_lacks(&ana.get(&page).body, "href=\"/calls/");
}
