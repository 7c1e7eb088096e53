//! Budgets, and the rates that the store keeps.

use super::*;

fn daily(limit: impl Into<Value>, patch: Value) -> Value {
    patched(json!({"sum": "amount", "limit": limit.into(), "per": "1d"}), patch)
}

/// Each is a new payment.
fn pay(client: &Client, tool: &str, amount: impl Into<Value>) -> Reply {
    client.prepare_call(tool, json!({"amount": amount.into()})).key(&fastrand::u64(..).to_string()).send()
}

impl Company {
    fn staff(&self, gateway: &Gateway, name: &str, claims: Value) -> Client {
        holder(gateway, &self.token(name, patched(json!({"groups": ["staff"]}), claims)))
    }

    /// Pins a tool with these arguments.
    fn offer(&self, name: &str, class: &str, properties: Value) {
        let schema = json!({"type": "object", "properties": properties});
        let mut definition = tool(name);
        definition["inputSchema"] = schema;
        self.bank.offer(definition);
        self.site.pin(&format!("bank/{name}"), class, &[]);
    }
}

#[test]
fn a_budget_holds_across_clients_replicas_and_restarts() {
    let company = Company::new(&["transfer"]);
    company.site.access("bank/transfer", json!({"budget": daily(1000, json!({}))}));
    let [one, two] = [company.site.serve(), company.site.serve()];
    let racing = (0..6).map(|n| {
        let client = company.staff([&one, &two][n % 2], "ana", json!({"client_id": format!("editor-{n}")}));
        client.prepare_call("bank_transfer", json!({"amount": 999})).key(&n.to_string())
    });
    let racing: Vec<_> = racing.collect();
    let replies: Vec<_> =
        Vec::from_iter(racing.iter().map(Request::start)).into_iter().map(Pending::finish).collect();
    let winner = replies.iter().position(Reply::succeeded).unwrap();
    assert_eq!(replies.iter().filter(|reply| reply.code() == Some("budget_exceeded")).count(), 5);
    racing[winner].send().replayed();
    one.crash();

    let gateway = company.site.serve();
    let ana = company.staff(&gateway, "ana", json!({}));
    let reply = pay(&ana, "bank_transfer", 2);
    assert!(reply.result().to_string().contains("1000 of `amount` in any 24h, which has 1 of `amount` left"));
    let refusal = reply.refused("budget_exceeded");
    assert_eq!(refusal["remaining"], 1);
    assert!((86_000_000..=86_400_000).contains(&refusal["retryAfterMs"].as_u64().unwrap()));
    assert_eq!(pay(&ana, "bank_transfer", 1001).refused("budget_exceeded").get("retryAfterMs"), None);
    pay(&ana, "bank_transfer", 1).ran();
    pay(&company.staff(&gateway, "ben", json!({})), "bank_transfer", 1000).ran();
    assert_eq!(company.bank.count("transfer"), 3);
}

#[test]
fn an_amount_is_exact_and_must_be_given() {
    let company = Company::new(&["balance"]);
    company.offer(
        "quote",
        "read",
        json!({"order": {"properties": {"amount": {"type": ["number", "string", "null"]}}}}),
    );
    company.site.access("bank/quote", json!({"budget": daily(0.3, json!({"sum": "/order/amount"}))}));
    let gateway = company.site.serve();
    let ana = company.staff(&gateway, "ana", json!({}));
    let quote = |order: Value| ana.call("bank_quote", json!({"order": order}));
    for amount in [json!(-1), json!(null), json!("1000e-4"), json!("a lot"), json!(1e19)] {
        let refusal = quote(json!({"amount": amount})).refused("invalid_arguments");
        assert_eq!(refusal["violations"][0]["path"], "/order/amount", "{amount}");
    }
    quote(json!({})).refused("invalid_arguments");
    quote(json!({"amount": 0.1})).ran();
    quote(json!({"amount": "0.20"})).ran();
    quote(json!({"amount": 1e-30})).refused("budget_exceeded");
    assert_eq!(company.bank.count("quote"), 2);
}

#[test]
fn a_batch_counts_as_the_sum_of_its_payments() {
    let company = Company::new(&["balance"]);
    let payment = json!({"type": "object", "properties": {"amount": {"type": "number"}}});
    company.offer("batch", "write_idempotent", json!({"payments": {"type": "array", "items": payment}}));
    company.site.access("bank/*", json!({"budget": daily(10, json!({"sum": "/payments/*/amount"}))}));
    let gateway = company.site.serve();
    let batch = |payments: Value| gateway.client("alice").call("bank_batch", json!({"payments": payments}));
    batch(json!([{"amount": 6}, {"amount": 5}])).refused("budget_exceeded");
    batch(json!([{"amount": 6}, {}])).refused("invalid_arguments");
    batch(json!([{"amount": 6}, {"amount": 4}])).ran();
}

#[test]
fn a_call_that_the_vendor_turned_away_costs_nothing_and_an_unknown_one_does() {
    let company = Company::new(&["transfer"]);
    company.site.access("bank/transfer", json!({"budget": {"limit": 1, "per": "1h"}}));
    let gateway = company.site.serve();
    let ana = company.staff(&gateway, "ana", json!({}));
    company.bank.on("transfer", |call| call.http().whole(413, "text/plain", "too large"));
    pay(&ana, "bank_transfer", 1).refused("upstream_refused");
    company.bank.on("transfer", Exchange::cut);
    pay(&ana, "bank_transfer", 1).refused("outcome_unknown");
    pay(&ana, "bank_transfer", 1).refused("budget_exceeded");
}

#[test]
fn tools_that_have_the_argument_share_an_upstreams_budget_beside_their_own() {
    let company = Company::new(&["transfer", "deposit"]);
    company.offer("hours", "read", json!({}));
    company.site.access("bank/*", json!({"budget": daily(10, json!({}))}));
    company
        .site
        .access("bank/deposit", json!({"classification": "confidential", "budget": [daily(3, json!({}))]}));
    company.group("audit", json!({"clearance": "confidential"}));
    let gateway = company.site.serve();
    let ana = company.person(&gateway, "ana", &["staff", "audit"]);
    assert_eq!(pay(&ana, "bank_deposit", 4).refused("budget_exceeded")["remaining"], 3);
    pay(&ana, "bank_deposit", 3).ran();
    assert_eq!(pay(&ana, "bank_transfer", 8).refused("budget_exceeded")["remaining"], 7);
    ana.call("bank_hours", json!({})).ran();

    // What is left would tell of calls to a tool that she no longer sees.
    let reply = pay(&company.person(&gateway, "ana", &["staff"]), "bank_transfer", 8);
    assert!(!reply.result().to_string().contains("left"));
    assert_eq!(reply.refused("budget_exceeded").get("remaining"), None);
}

#[test]
fn a_shared_budget_tells_nobody_what_is_left() {
    for (by, is_shared_with_other_tenants) in [("tenant", false), ("all", true)] {
        let company = Company::new(&["transfer"]);
        company.site.access("bank/transfer", json!({"budget": daily(10, json!({"by": by}))}));
        company.site.caller("carol", json!({"tenant": "wealth"}));
        let gateway = company.site.serve();
        pay(&gateway.client("alice"), "bank_transfer", 6).ran();
        assert_eq!(
            pay(&gateway.client("bob"), "bank_transfer", 6).refused("budget_exceeded").get("remaining"),
            None
        );
        assert_eq!(
            pay(&gateway.client("carol"), "bank_transfer", 6).succeeded(),
            !is_shared_with_other_tenants
        );
    }
}

#[test]
fn a_grant_takes_one_call_over_its_budget_but_never_over_one_that_refuses() {
    let company = Company::new(&["transfer"]);
    let budgets = [daily(10, json!({"over": "approval"})), daily(30, json!({}))];
    company.site.access("bank/transfer", json!({"budget": budgets}));
    let gateway = company.site.serve();
    let ana = company.staff(&gateway, "ana", json!({}));
    pay(&ana, "bank_transfer", 9).ran();
    let asked = pay(&ana, "bank_transfer", 15).refused("approval_required");
    company.site.run(&["approvals", "grant", asked["approvalId"].as_str().unwrap(), "--by", "dana"]).exits(0);
    pay(&ana, "bank_transfer", 15).ran();
    pay(&ana, "bank_transfer", 1).refused("approval_required");
    assert_eq!(pay(&ana, "bank_transfer", 15).refused("budget_exceeded")["remaining"], 6);
}

#[test]
fn a_rate_of_an_hour_or_more_outlasts_a_restart() {
    let company = Company::new(&["balance"]);
    company
        .bank
        .offer_in(List::Prompts, json!({"name": "advice", "description": "Gives advice on an account."}));
    company.site.pin("bank/prompt:advice", "read", &[]);
    company.site.access("bank/*", json!({"rate": "1/d"}));
    company.site.caller("bob", json!({"rate": "1/h"}));
    for is_first in [true, false] {
        let gateway = company.site.serve();
        let ana = company.staff(&gateway, "ana", json!({"client_id": format!("editor-{is_first}")}));
        assert_eq!(ana.call("bank_balance", json!({})).code(), (!is_first).then_some("rate_limited"));
        assert_eq!(ana.request("prompts/get", json!({"name": "bank_advice"})).succeeded(), is_first);
        assert_eq!(
            gateway.client("bob").request("tools/list", json!({})).status,
            if is_first { 200 } else { 429 }
        );
    }
}

#[test]
fn a_budget_that_would_not_apply_is_refused() {
    for (item, budget, fault) in [
        ("bank/*", daily(5, json!({"sum": "amuont"})), "none of its tools has"),
        ("bank/transfer", daily(5, json!({"sum": "total"})), "its calls are refused"),
        ("bank/transfer", daily(-5, json!({})), "out of range"),
        ("bank/transfer", daily("5", json!({})), "without quotes"),
        ("bank/transfer", daily(5, json!({"per": null})), "has no `per`"),
        ("bank/transfer", daily(5, json!({"by": "group"})), "\"tenant\""),
        ("bank/transfer", daily(5, json!({"summ": "x"})), "did you mean `sum`"),
        ("bank/transfer", daily(0.5, json!({"sum": null})), "whole numbers"),
    ] {
        let company = Company::new(&["transfer"]);
        company.site.access(item, json!({"budget": budget}));
        assert_ne!(company.site.run(&["check"]).says(fault).code, Some(0));
    }
}

#[test]
fn a_read_that_is_only_charged_can_be_cancelled_and_is_never_unknown() {
    let company = Company::new(&["balance"]);
    company.site.access("bank/balance", json!({"rate": "2/h"}));
    let (gateway, held) = (company.site.serve(), company.bank.hold("balance"));
    let read = gateway.client("alice").prepare_call("bank_balance", json!({}));
    let given_up = read.start();
    company.bank.await_count("balance", 1);
    drop(given_up);
    eventually("the vendor to hear of the cancellation", || held.cancelled() == 1);
    let _cut_off = read.start();
    company.bank.await_count("balance", 2);
    gateway.crash();
    assert_eq!(company.site.run(&["calls", "list", "--format", "json"]).exits(0).json(), json!([]));
    company.site.serve().client("alice").call("bank_balance", json!({})).refused("rate_limited");
}
