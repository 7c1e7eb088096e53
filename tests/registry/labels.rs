//! Giving data-flow labels in a review, and what `check`, `diff` and `flows` make of them.

use super::*;

/// Nothing is pinned yet. `browse` and `search` read, and the others write.
fn office() -> (Site, Mock) {
    let site = Site::new();
    let mail = site.mock("mail", Transport::Http, MODERN);
    let text = json!({"type": "string"});
    for (name, properties) in [
        ("archive", json!({"id": text})),
        ("browse", json!({"url": text})),
        ("search", json!({"to": text, "date_to": text})),
        ("send", json!({"to": text, "cc": text, "body": text})),
    ] {
        let schema = json!({"type": "object", "properties": properties});
        let hints = json!({"readOnlyHint": matches!(name, "browse" | "search")});
        mail.offer(json!({"name": name, "description": "Works on mail.", "inputSchema": schema, "annotations": hints}));
    }
    site.run(&["fetch"]).exits(0);
    (site, mail)
}

fn pinned_office() -> (Site, Mock) {
    let (site, mail) = office();
    publish(&site, "mail/browse mail/search --side-effect read").exits(0);
    publish(&site, "mail/archive mail/send --side-effect write_idempotent").exits(0);
    (site, mail)
}

fn labelled_office() -> (Site, Mock) {
    let (site, mail) = pinned_office();
    for (item, sends_to) in
        [("*", json!([])), ("archive", json!([])), ("browse", json!(["url"])), ("send", json!(["to", "cc"]))]
    {
        site.access(&format!("mail/{item}"), json!({"sends_to": sends_to}));
    }
    site.access("mail/*", json!({"untrusted": true}));
    site.policy(json!({"flow": {"trusted": ["*@example.com"]}}));
    (site, mail)
}

fn toml(site: &Site, file: &str) -> Value {
    toml_edit::de::from_str(&site.read(file)).unwrap()
}

#[track_caller]
fn assert_labelled(site: &Site, mode: &str) {
    let access = &toml(site, "policies/main.toml")["access"];
    let labels =
        ["*", "archive", "browse", "search", "send"].map(|item| &access[format!("mail/{item}")]["sends_to"]);
    assert_eq!(json!(labels), json!([[], [], ["url"], null, ["to", "cc"]]));
    assert_eq!(access["mail/*"]["untrusted"], true);
    assert_eq!(toml(site, "policies/flow.toml")["flow"]["mode"], mode);
    assert_eq!(problems(site, "-destination"), json!([]));
}

/// The subject and message of each of `check`'s problems whose rule ends so.
fn problems(site: &Site, rule: &str) -> Value {
    let report = site.run(&["check", "--format", "json"]).exits(0).json();
    let found = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["rule"].as_str().unwrap().ends_with(rule));
    found.map(|it| json!([it["subject"], it["message"].as_str().unwrap().rsplit(": ").next()])).collect()
}

/// Answers the labels, and gives each group the class that its heading suggests.
fn answered(plan: &str, send: &str) -> String {
    let mut class = "";
    let answer = |row: &str| {
        if row.starts_with("[[group]]") {
            class = if row.ends_with("read-only") { "\"read\"" } else { "\"write_idempotent\"" };
        }
        let sends_to = match row.split('"').nth(1) {
            Some("mail/browse") => r#"["url"]"#,
            Some("mail/send") => send,
            _ => "[]",
        };
        row.replace("untrusted = \"?\"", "untrusted = true").replace("\"?\"", sends_to).replace("\"\"", class)
    };
    Vec::from_iter(plan.lines().map(answer)).join("\n")
}

#[test]
fn a_first_review_asks_once_for_the_upstream_and_for_tools_that_differ_and_ends_with_the_rule_on() {
    let (site, mail) = office();
    let answers = [&["1", "", "", "ulr", "nowhere", ""][..], &["2", "to, bc", "", "nowhere"]];
    let (code, screen) = on_terminal(site.command(&["review", "--reviewer", "reviewer"]), &answers.concat());
    assert_eq!(code, 0, "{screen}");
    assert_eq!(screen.matches("hold outsiders' text").count(), 1);
    for words in [
        "none of its items has `ulr`",
        "`bc` is not an argument of mail/send",
        "look like destinations: `to`, `cc`",
    ] {
        assert_contains(&screen, words);
    }
    assert_labelled(&site, "enforce");

    let gateway = site.serve();
    gateway.client("alice").call("mail_archive", json!({})).ran();
    gateway
        .client("alice")
        .call("mail_send", json!({"to": "kim@other.example"}))
        .refused("approval_required");
    assert_eq!(mail.count("send"), 0);
}

#[test]
fn a_first_plan_asks_the_same_and_writes_all_of_it_or_nothing() {
    let (site, _mail) = office();
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    let (plan, policies) = (site.read("plan.toml"), site.files("policies"));
    assert_contains(&plan, r#"sends_to = "?" }  # looks like ["to", "cc"]"#);

    site.write("plan.toml", answered(&plan, r#"["too"]"#));
    assert_refused(&site, "--plan plan.toml", "unfit-label");
    site.write("plan.toml", answered(&plan, "[]") + "\n[upstreams.mial]\nsends_to = true");
    assert_refused(&site, "--plan plan.toml", "unknown-item");
    site.write("plan.toml", answered(&plan, "false"));
    publish(&site, "--plan plan.toml").exits(2).says("`sends_to` is [], true");
    assert_eq!(site.files("policies"), policies);

    site.write("plan.toml", answered(&plan, r#"["to", "cc"]"#));
    publish(&site, "--plan plan.toml").exits(0).says("Published 4 items");
    assert_labelled(&site, "enforce");
}

#[test]
fn what_a_plan_leaves_unanswered_is_the_worst_case_and_with_no_answers_the_rule_stays_off() {
    let (site, _mail) = office();
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    site.write("plan.toml", answered(&site.read("plan.toml"), "[]").replace(r#"["url"]"#, "\"?\""));
    publish(&site, "--plan plan.toml").exits(0);
    assert_eq!(toml(&site, "policies/main.toml")["access"]["mail/browse"]["sends_to"], true);

    let (site, _mail) = office();
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    site.write("plan.toml", site.read("plan.toml").replace("\"\"", "\"read\""));
    publish(&site, "--plan plan.toml").exits(0).says("the data-flow rule stays off");
    assert_eq!(site.files("policies").len(), 1);
}

#[test]
fn a_group_label_does_not_cover_a_tool_that_seems_to_name_a_destination() {
    let (site, mail) = office();
    mail.redefine("purge", json!({"annotations": {"readOnlyHint": false}}));
    site.run(&["fetch"]).exits(0);
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    site.write("plan.toml", answered(&site.read("plan.toml"), "\"?\""));
    publish(&site, "--plan plan.toml").exits(0);
    let access = &toml(&site, "policies/main.toml")["access"];
    let labels = ["archive", "purge", "send"].map(|tool| &access[format!("mail/{tool}")]["sends_to"]);
    assert_eq!(json!(labels), json!([[], [], true]));
}

#[test]
fn ready_made_labels_answer_a_plan_and_make_no_rule_for_a_deleted_row() {
    let (site, mail) = office();
    mail.offer(tool("unwanted"));
    site.run(&["fetch"]).exits(0);
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    let plan = site.read("plan.toml").replacen("\"\"", "\"irreversible\"", 1).replacen("\"\"", "\"read\"", 1);
    let plan = Vec::from_iter(plan.lines().filter(|row| !row.contains("mail/unwanted"))).join("\n");
    let labels = r#"
        [[labels]]
        "mail/*" = { untrusted = true, sends_to = [] }
        "mail/archive" = { sends_to = [] }
        "mail/browse" = { sends_to = ["url"] }
        "mail/send" = { sends_to = ["to", "cc"] }
        "mail/unwanted" = { sends_to = [] }"#;
    site.write("plan.toml", plan.replace("\"\"", "\"write_idempotent\"") + labels);
    publish(&site, "--plan plan.toml").exits(0).says("wrote 4 access rules");
    assert_labelled(&site, "enforce");
}

#[test]
fn an_existing_installation_is_told_how_and_starts_by_observing() {
    let (site, _mail) = pinned_office();
    site.caller("bob", json!({"scopes": []}));
    assert_eq!(problems(&site, "no-flow-rule").as_array().unwrap().len(), 1);
    site.run(&["check"]).says("caller alice: it can read untrusted text");
    site.run(&["review", "--plan", "plan.toml"]).says("pinwall review --labels");
    let (code, screen) = on_terminal(site.command(&["review", "--labels"]), &["", "nowhere", "", "nowhere"]);
    assert_eq!(code, 0, "{screen}");
    assert_labelled(&site, "observe");
    assert_eq!(problems(&site, "no-flow-rule"), json!([]));

    let (site, _mail) = pinned_office();
    site.run(&["review", "--labels", "--plan", "plan.toml"]).exits(0);
    let plan = site.read("plan.toml");
    site.write("plan.toml", answered(&plan, r#"["too"]"#));
    assert_refused(&site, "--plan plan.toml", "unfit-label");
    site.write("plan.toml", answered(&plan, r#"["to", "cc"]"#));
    publish(&site, "--plan plan.toml").exits(0);
    assert_labelled(&site, "observe");
}

#[test]
fn a_release_that_adds_a_destination_is_not_published_unnoticed() {
    let (site, mail) = labelled_office();
    let release = |name: &str, description: &str, arguments: &str| {
        let properties = Value::from_iter(arguments.split(' ').map(|name| (name, json!({"type": "string"}))));
        let schema = json!({"type": "object", "properties": properties});
        mail.offer(json!({"name": name, "description": description, "inputSchema": schema}));
        site.run(&["fetch"]).exits(0);
    };
    release("send", "Sends.", "to cc body bcc");
    site.run(&["diff"]).says("data may go where this says: bcc");
    assert_refused(&site, "--changed", "unlabelled-destination");
    let (code, screen) = on_terminal(site.command(&["review", "--reviewer", "reviewer"]), &["p", ""]);
    assert_eq!(code, 0, "{screen}");
    assert_eq!(
        toml(&site, "policies/main.toml")["access"]["mail/send"]["sends_to"],
        json!(["to", "cc", "bcc"])
    );

    let others = "share_with also_to redirect_to mailto bcc_all targets to2";
    release("send", "Sends.", &format!("to cc body bcc {others}"));
    publish(&site, "--changed").exits(1).says(&format!("`{}`", others.replace(' ', "`, `")));
    release("send", "Sends.", "to cc body bcc audience");
    publish(&site, "--changed").exits(0).says("warning[new-text-argument]").says("leaves out: `audience`");

    release("search", "Searches.", "to date_to callbackUrl");
    assert_refused(&site, "--changed", "unlabelled-destination");
    publish(&site, "mail/search --accept unlabelled-destination").exits(0);
    release("search", "Searches mail.", "to date_to callbackUrl");
    publish(&site, "--changed").exits(0);
    assert_eq!(problems(&site, "-destination"), json!([]));

    release("preview", "Previews.", "url");
    publish(&site, "mail/preview --side-effect read").exits(0).says("warning[unlabelled-destination]");
}

#[test]
fn check_names_what_looks_like_a_destination_and_nothing_else() {
    let (site, mail) = labelled_office();
    let names =
        "to reply_to to_account channel_id project_key webhookUrls date_to account subject repo_path body";
    let mut properties = Value::from_iter(names.split(' ').map(|name| (name, json!({"type": "string"}))));
    properties["page"] = json!({"type": "string", "format": "uri"});
    properties["email"] = json!({"type": "boolean"});
    properties["attendees"] = json!({"type": "array", "items": {"$ref": "#/$defs/person"}});
    let person =
        json!({"type": "object", "properties": {"email": {"type": "string"}, "role": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": properties, "$defs": {"person": person}});
    mail.offer(json!({"name": "invite", "description": "Invites.", "inputSchema": schema}));
    site.pin("mail/invite", "write_idempotent", &[]);
    assert_eq!(problems(&site, "-destination"), json!([]));

    site.access("mail/invite", json!({"sends_to": ["to"]}));
    let left_out =
        "`reply_to`, `to_account`, `channel_id`, `project_key`, `webhookUrls`, `page`, `/attendees/email`";
    assert_eq!(problems(&site, "-destination"), json!([["mail/invite", left_out]]));
    site.access("mail/invite", json!({"sends_to": ["/attendees/*/email"]}));
    assert_lacks(&problems(&site, "-destination").to_string(), "attendees");
}

#[test]
fn a_diff_against_a_commit_shows_each_way_out_that_opens() {
    let (site, _mail) = labelled_office();
    site.caller("bob", json!({"scopes": [WRITE_SCOPE]}));
    site.access("mail/*", json!({"untrusted": false}));
    site.access("mail/browse", json!({"untrusted": true}));
    let opened = |change: Value| {
        commit(&site);
        site.policy(change);
        let report = site.run(&["diff", "--base", "HEAD", "--format", "json"]).exits(1).json();
        let line = |it: &Value| format!("{} {} {}", it["item"], it["views"], it["change"]).replace('"', "");
        Vec::from_iter(report["ways_out"].as_array().unwrap().iter().map(line))
    };
    let send = |patch| json!({"access": {"mail/send": patch}});
    assert_eq!(
        opened(send(json!({"sends_to": ["to"]}))),
        ["mail/send [caller alice] `cc` is no longer checked"]
    );
    assert_eq!(
        opened(send(json!({"trusted": ["a@b.example"]}))),
        ["mail/send [caller alice] it now trusts a@b.example"]
    );
    assert!(opened(send(json!({"sends_to": true}))).is_empty());
    assert_eq!(
        opened(json!({"callers": {"bob": {"scopes": [READ_SCOPE, WRITE_SCOPE]}}})),
        [
            "mail/browse [caller bob] a new way out, to `url`: held unless trusted",
            "mail/send [caller bob] a new way out, to anywhere: always held"
        ]
    );
    assert!(opened(json!({"flow": {"confirm": "person"}})).is_empty());
    assert_eq!(
        opened(json!({"callers": {"bob": {"interactive": true}}})),
        [
            "mail/browse [caller bob] whoever asks may now agree",
            "mail/send [caller bob] whoever asks may now agree"
        ]
    );
    assert!(opened(send(json!({"sends_to": [], "destructive": true}))).is_empty());
    assert_eq!(
        opened(send(json!({"sends_to": true}))),
        ["mail/send [caller alice,caller bob] it now sends to anywhere; destructive: always held"]
    );
    assert_eq!(
        opened(send(json!({"sends_to": [], "destructive": false}))),
        ["mail/send [caller alice,caller bob] never held now: it is labelled as sending nowhere"]
    );
    assert_eq!(
        opened(json!({"flow": {"mode": "observe"}})),
        ["mail/browse [caller alice,caller bob] never held now: only recorded"]
    );
    site.run(&["diff", "--base", "HEAD"]).says("Ways out that this opens").says("1 way out opened");
}

#[test]
fn flows_lists_each_view_and_the_entries_that_would_let_its_calls_through() {
    let (site, _mail) = labelled_office();
    let issuer = json!({"issuer": "https://login.example.com", "audience": "mcp", "jwks": "keys.json", "tenant": "retail"});
    site.caller("bob", json!({"scopes": [WRITE_SCOPE]}));
    site.access("mail/*", json!({"untrusted": false}));
    site.access("mail/browse", json!({"untrusted": true}));
    site.policy(json!({"flow": {"mode": "observe"}}));
    let gateway = site.serve();
    for (tool, arguments) in [
        ("mail_browse", json!({"url": "https://docs.example/a?b"})),
        ("mail_browse", json!({"url": "https://docs.example/c"})),
        ("mail_send", json!({"to": "ben@example.com"})),
        ("mail_send", json!({"body": "To nobody"})),
    ] {
        gateway.client("alice").call(tool, arguments).ran();
    }
    gateway.stop();
    site.configure(json!({"auth": {"jwt": {"corp": issuer}}}));
    site.policy(
        json!({"groups": {"staff": {"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE]}}}),
    );

    let flows = |more: &[&str]| site.run(&[&["flows", "--format", "json"], more].concat()).exits(0).json();
    let pick = |rows: &Value, keys: &[&str]| {
        Value::from_iter(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| Value::from_iter(keys.iter().map(|key| row[key].clone()))),
        )
    };
    let report = flows(&[]);
    let views = json!([
        ["caller", "alice", true],
        ["caller", "bob", false],
        ["group", "staff", true],
        ["issuer", "corp", true]
    ]);
    assert_eq!(pick(&report["views"], &["kind", "name", "exposed"]), views);
    assert_eq!(report["views"][2]["sources"], json!(["mail/browse"]));
    let ways_out = |view: &Value| pick(&view["ways_out"], &["item", "guard"]);
    assert_eq!(ways_out(&report["views"][1]), json!([["mail/send", "not_needed"]]));
    assert_eq!(ways_out(&report["views"][2]), json!([["mail/browse", "observed"]]));
    let held = |report: &Value| pick(&report["holds"]["calls"], &["item", "would_hold", "needs"]);
    assert_eq!(held(&report), json!([["mail/browse", 2, ["https://docs.example/"]], ["mail/send", 1, null]]));
    assert_eq!(held(&flows(&["bob"])), json!([]));
    site.run(&["flows"]).exits(0).says(r#"trusted = ["https://docs.example/"]"#);
    site.run(&["flows", "alicee"]).exits(2).says("`alice`");

    site.policy(json!({"flow": {"mode": "enforce", "trusted": ["https://docs.example/"]}}));
    let report = flows(&["alice"]);
    assert_eq!(
        ways_out(&report["views"][0]),
        json!([["mail/browse", "destinations"], ["mail/send", "destinations"]])
    );
    assert_eq!(report["holds"]["calls"][0]["needs"], json!([]));
}
