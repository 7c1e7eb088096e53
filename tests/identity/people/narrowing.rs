//! Keeping a group or a caller to some arguments, and `within`.

use super::*;

/// Has the upstream `files`, and the group `contractors`, which is kept to one folder of it.
fn company() -> (Company, Mock) {
    let company = Company::new(&[]);
    let files = company.site.mock("files", Transport::Http, MODERN);
    for (name, properties) in [
        ("open", json!({"path": {"type": ["string", "null"]}, "lines": {"type": "integer"}})),
        ("open_all", json!({"paths": {"type": "array", "items": {"type": "string"}}})),
        ("copy", json!({"path": {"type": "string"}, "target": {"type": "string"}})),
        ("roots", json!({})),
        ("search", json!({"query": {"type": "string"}})),
    ] {
        let mut definition = tool(name);
        definition["inputSchema"]["properties"] = properties;
        files.offer(definition);
    }
    files.offer_in(
        List::Prompts,
        json!({"name": "sum", "description": "Sums up.", "arguments": [{"name": "path"}]}),
    );
    files.offer_in(List::Templates, json!({"name": "any", "uriTemplate": "files://all/{path}"}));
    company.site.pin("files/*", "read", &[]);
    let inside = json!({"within": "/srv/contract"});
    let limits = json!({"properties": {"path": inside, "paths": inside, "target": inside}});
    company.group(
        "contractors",
        json!({"scopes": [READ_SCOPE], "narrow": {"files/*": limits, "files/roots": {}}}),
    );
    (company, files)
}

#[test]
fn a_group_is_kept_to_its_folder_whatever_else_its_people_are_in() {
    let (company, files) = company();
    let gateway = company.site.serve();
    let carl = company.person(&gateway, "carl", &["staff", "contractors"]);
    let (inside, outside) = ("/srv/contract/plan.md", "/srv/payroll/may.csv");
    let paths = [outside, "/srv/contract2", "/srv/contract/../payroll", "/srv/contract/%2e%2e/x", "plan.md"];
    let opens = paths.map(|path| json!({"path": path})).into_iter().chain([json!({}), json!({"path": null})]);
    for (tool, arguments) in opens.map(|arguments| ("files_open", arguments)).chain([
        ("files_open_all", json!({"paths": [inside, outside]})),
        ("files_open_all", json!({"paths": json!([outside]).to_string()})),
        ("files_open_all", json!({"paths": []})),
        ("files_copy", json!({"path": inside, "target": outside})),
        ("files_copy", json!({"path": inside})),
    ]) {
        assert_eq!(carl.call(tool, arguments.clone()).code(), Some("invalid_arguments"), "{arguments}");
    }
    let both = carl.call("files_open", json!({"path": outside, "lines": true})).refused("invalid_arguments");
    assert_eq!(both["violations"][0]["path"], "/lines");
    assert_eq!(both["violations"][1], json!({"path": "/path", "message": "must be within /srv/contract"}));
    let prompt =
        |arguments| carl.request("prompts/get", json!({"name": "files_sum", "arguments": arguments}));
    for arguments in [json!({}), json!({"path": outside}), json!({"path": inside, "Path": outside})] {
        assert!(prompt(arguments).rpc_error().is_some());
    }
    let completion = json!({"ref": {"type": "ref/prompt", "name": "files_sum"}, "argument": {"name": "path", "value": "/"}});
    assert_eq!(carl.request("completion/complete", completion).result()["completion"]["values"], json!([]));
    let asked = ["tools/call", "prompts/get", "completion/complete"];
    assert!(files.received().iter().all(|it| !asked.iter().any(|method| it.message["method"] == *method)));

    carl.call("files_open", json!({"path": inside})).ran();
    carl.call("files_open_all", json!({"paths": [inside, "/srv/contract"]})).ran();
    carl.call("files_roots", json!({})).ran();
    assert_eq!(prompt(json!({"path": inside})).rpc_error(), None);
    company.person(&gateway, "ana", &["staff"]).call("files_open", json!({"path": outside})).ran();
}

#[test]
fn what_cannot_be_narrowed_is_hidden_and_a_callers_narrowing_applies_as_well() {
    let (company, _files) = company();
    let few = json!({"files/open": {"properties": {"lines": {"maximum": 10}}}});
    company
        .site
        .policy(json!({"callers": {"editor": {"issuer": "corp", "narrow": few}, "bob": {"narrow": few}}}));
    let gateway = company.site.serve();
    let (ana, carl) = (
        company.person(&gateway, "ana", &["staff"]),
        company.person(&gateway, "carl", &["staff", "contractors"]),
    );
    assert_eq!((ana.names(List::Tools).len(), ana.list(List::Templates).len()), (5, 1));
    assert_eq!(carl.names(List::Tools), ["files_copy", "files_open", "files_open_all", "files_roots"]);
    assert!(carl.list(List::Templates).is_empty());
    carl.call("files_search", json!({})).failed(200, -32602);

    let open =
        |client: &Client, path, lines| client.call("files_open", json!({"path": path, "lines": lines}));
    open(&carl, "/srv/contract", 10).ran();
    open(&carl, "/srv/contract", 11).refused("invalid_arguments");
    open(&carl, "/srv", 10).refused("invalid_arguments");
    open(&gateway.client("bob"), "/srv", 11).refused("invalid_arguments");
    open(&gateway.client("alice"), "/srv", 11).ran();

    assert_eq!(status(&gateway, &company.token("carl", json!({"groups": ["staff", "/Contractors"]}))), 401);
    gateway.await_log("whose narrowing it would escape");
}

#[test]
fn a_call_that_waits_is_held_to_a_narrowing_that_comes_meanwhile() {
    let company = Company::new(&["close"]);
    company.site.access("bank/close", json!({"approval_wait": "25s"}));
    company.group(
        "staff",
        json!({"scopes": [WRITE_SCOPE], "narrow": {"bank/*": {"properties": {"amount": {}}}}}),
    );
    let gateway = company.site.serve();
    let waiting =
        company.person(&gateway, "ana", &["staff"]).prepare_call("bank_close", json!({"amount": 9})).start();
    let listed = || company.site.run(&["approvals", "list", "--format", "json"]).json();
    let id = wait_for("the approval", || listed()[0]["id"].as_str().map(str::to_owned));
    company.site.policy(
        json!({"groups": {"staff": {"narrow": {"bank/*": {"properties": {"amount": {"maximum": 5}}}}}}}),
    );
    company.site.caller("latecomer", json!({}));
    gateway.reload();
    eventually("the reload", || gateway.client("latecomer").greet().status == 200);
    company.site.run(&["approvals", "grant", &id, "--by", "dana"]).exits(0);
    waiting.finish().refused("invalid_arguments");
    assert_eq!(company.bank.count("close"), 0);
}

#[test]
fn what_cannot_be_resolved_needs_approval_whichever_way_the_condition_is_put() {
    let (company, _files) = company();
    let unless = json!({"not": {"properties": {"path": {"within": ["/tmp", "https://example.com/docs"]}}}});
    company.site.access("files/*", json!({"approval": unless}));
    company.site.access("files/open_all", json!({"approval": {"properties": {"paths": {"within": "/etc"}}}}));
    let gateway = company.site.serve();
    let code = |tool, arguments| gateway.client("alice").call(tool, arguments).code().map(str::to_owned);
    for (path, is_held) in [
        ("/tmp/a", false),
        ("https://example.com/docs/a", false),
        ("/etc", true),
        ("tmp", true),
        ("https://example.com@example.net/docs", true),
    ] {
        assert_eq!(
            code("files_open", json!({"path": path})),
            is_held.then(|| "approval_required".into()),
            "{path}"
        );
    }
    for left_out in [json!({}), json!({"path": null})] {
        assert_eq!(code("files_open", left_out).as_deref(), Some("approval_required"));
    }
    assert_eq!(code("files_roots", json!({})), None);
    assert_eq!(code("files_open_all", json!({"paths": ["/tmp/a", "/etcetera"]})), None);
    for path in ["/tmp/../etc/a", "../etc/a", "/ETC/a", "/%65tc/a", "file:///etc/a", "~"] {
        for paths in [json!([path]), json!(["/tmp/a", path])] {
            assert_eq!(
                code("files_open_all", json!({"paths": paths})).as_deref(),
                Some("approval_required"),
                "{paths}"
            );
        }
    }
}

#[test]
fn a_pins_narrowing_can_have_within_and_a_vendors_schema_cannot() {
    let company = Company::new(&["balance"]);
    let narrow = |folder| {
        let file = company
            .site
            .write("narrow.json", json!({"properties": {"account": {"within": folder}}}).to_string());
        company.site.publish(&["bank/balance", "--narrow", &file]).exits(0)
    };
    narrow("/a").says("2.0.0");
    narrow("/b").says("3.0.0");
    company.bank.redefine("other", json!({"inputSchema": {"properties": {"account": {"within": 5}}}}));
    company.site.pin("bank/other", "read", &[]);
    let gateway = company.site.serve();
    let alice = gateway.client("alice");
    alice.call("bank_balance", json!({"account": "/a/x"})).refused("invalid_arguments");
    alice.call("bank_balance", json!({"account": "/b/x"})).ran();
    alice.call("bank_other", json!({"account": "x"})).ran();
}

#[test]
fn a_slip_in_a_narrowing_fails_check() {
    let (company, files) = company();
    company.site.run(&["check"]).exits(0);
    let on = |name: &str, limit: Value| json!({"properties": {name: limit}});
    for (items, schema, words) in [
        ("files/*", on("taget", json!({})), "names `taget`, which no pin has; did you mean `target`"),
        ("files/open", on("file", json!({})), "`file`, which is not an argument of this tool"),
        ("files/prompt:sum", on("file", json!({})), "not an argument of this prompt"),
        ("files/resource:files://all/{path}", on("path", json!({})), "only tools and prompts have"),
        ("files/serch", json!({}), "[callers.bob.narrow] names it, but it has no pin"),
        ("files/*", on("path", json!({"withn": "/srv"})), "did you mean `within`"),
        ("files/*", on("path", json!({"within": "srv"})), "takes absolute paths"),
        ("files/*", on("path", json!({"within": "https://*.example.com"})), "takes absolute paths"),
        ("files/*", on("lines", json!({"within": "/srv"})), "but it is a number"),
    ] {
        company.site.policy(json!({"callers": {"bob": {"narrow": {items: schema}}}}));
        company.site.run(&["check"]).exits(1).says(words);
        company.site.run(&["tools", "--caller", "bob"]).exits(2).says(words);
        company.site.policy(json!({"callers": {"bob": {"narrow": null}}}));
    }
    files
        .redefine("copy", json!({"inputSchema": {"properties": {"path": {"type": "string"}, "to": {"type": "string"}, "account": null, "amount": null}}}));
    company.site.run(&["fetch", "files"]).exits(0);
    company.site.publish(&["files/copy"]).exits(1).says("`target`, which has given way to `to`");

    company.site.policy(
        json!({"callers": {"bob": {"narrow": {"files/search": on("query", json!({"maxLength": 9}))}}}}),
    );
    files.withdraw(List::Tools, "search");
    files.offer(tool("find"));
    company.site.run(&["fetch", "files"]).exits(0);
    company
        .site
        .publish(&["files/find", "--side-effect", "read"])
        .exits(1)
        .says("an entry in a `narrow` table");
}

#[test]
fn dots_in_disguise_lead_nowhere_and_other_scripts_pass() {
    let (company, _files) = company();
    let gateway = company.site.serve();
    let carl = company.person(&gateway, "carl", &["contractors"]);
    let open = |rest: &str| carl.call("files_open", json!({"path": format!("/srv/contract/{rest}")}));
    for rest in ["\u{2025}/x", "\u{fe30}/x", "..\u{fe68}x", "％2e％2e/x", "%u002e%u002e/x", "%25e2%80%a5/x"]
    {
        assert_eq!(open(rest).code(), Some("invalid_arguments"), "{rest}");
    }
    for rest in ["cafe\u{301}…", "caf%C3%A9", "ﾒﾓ（１）", "100%useful"] {
        open(rest).ran();
    }
}

#[test]
fn an_empty_list_is_refused_however_deep_its_paths_would_lie() {
    let (company, files) = company();
    let mut edit = tool("edit");
    let file = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    edit["inputSchema"]["properties"] = json!({"files": {"type": "array", "items": file}});
    files.offer(edit);
    company.site.pin("files/edit", "read", &[]);
    let each = json!({"items": {"properties": {"path": {"within": "/srv/contract"}}}});
    company.group("contractors", json!({"narrow": {"files/edit": {"properties": {"files": each}}}}));
    let gateway = company.site.serve();
    let carl = company.person(&gateway, "carl", &["contractors"]);
    carl.call("files_edit", json!({"files": [{"path": "/srv/contract/a"}]})).ran();
    let refusal = carl.call("files_edit", json!({"files": []})).refused("invalid_arguments");
    assert_contains(&refusal["violations"].to_string(), "must not be empty");
}

/// The group `kept` may transfer only within one folder of accounts.
fn company_with_a_kept_group() -> Company {
    let company = Company::new(&["transfer"]);
    let limit = json!({"properties": {"account": {"within": "/srv/contract"}}});
    company.group("kept", json!({"narrow": {"bank/*": limit}}));
    company
}

#[test]
fn a_repeat_from_outside_a_later_narrowing_hears_that_it_ran_and_sees_nothing() {
    let company = company_with_a_kept_group();
    company.bank.on("transfer", |call| call.reply_text("private words"));
    let gateway = company.site.serve();
    let [before, after] = [&["staff"][..], &["staff", "kept"]].map(|it| company.person(&gateway, "carl", it));
    let keyed = |client: &Client, account: &str| {
        client.call_keyed("bank_transfer", json!({"account": account}), account)
    };
    let keyless = |client: &Client| client.call("bank_transfer", json!({"account": "/srv/other"}));
    for first in [keyed(&before, "/srv/pay"), keyed(&before, "/srv/contract/a"), keyless(&before)] {
        first.ran();
    }
    assert!(keyed(&after, "/srv/pay").is_replay());
    for repeat in [keyed(&after, "/srv/pay"), keyless(&after), keyless(&after)] {
        assert_lacks(&repeat.body, "private words");
        assert_contains(&repeat.text(), " ran");
        assert_contains(&repeat.text(), "no longer shown");
    }
    assert_contains(&keyed(&after, "/srv/contract/a").text(), "private words");
    assert_contains(&keyed(&before, "/srv/pay").text(), "private words");
    assert_eq!(company.bank.count("transfer"), 3);
}

#[test]
fn a_task_is_followed_only_under_narrowings_that_its_call_passed() {
    let company = company_with_a_kept_group();
    let time = "2026-08-01T09:00:00Z";
    let task = json!({"taskId": "t", "status": "working", "createdAt": time, "lastUpdatedAt": time, "ttlMs": 600_000});
    let created = patched(task.clone(), json!({"resultType": "task"}));
    company.bank.on("transfer", move |call| call.reply(created.clone()));
    company.bank.on("tasks/get", move |get| get.reply(task.clone()));
    company.bank.on("tasks/cancel", |cancel| cancel.reply(json!({})));
    let gateway = company.site.serve();
    let [free, kept] = [&["staff"][..], &["staff", "kept"]].map(|groups| {
        company.person(&gateway, "carl", groups).declaring(json!({"extensions": {reserved("tasks"): {}}}))
    });
    let start = |client: &Client, account: &str| {
        let created = client.call("bank_transfer", json!({"account": account}));
        json!({"taskId": created.result()["taskId"], "inputResponses": {}})
    };
    let (outside, inside) = (start(&free, "/srv/pay"), start(&kept, "/srv/contract"));
    for method in ["tasks/get", "tasks/update"] {
        assert_contains(&kept.request(method, outside.clone()).body, "may have had its effect");
        assert_eq!(company.bank.count(method), 0);
    }
    for (client, id) in [(&free, &outside), (&free, &inside), (&kept, &inside)] {
        assert_eq!(client.request("tasks/get", id.clone()).result()["status"], "working");
    }
    assert_eq!(kept.request("tasks/cancel", outside).rpc_error(), None);
}

#[test]
fn a_link_is_read_only_under_narrowings_that_its_call_passed() {
    let company = company_with_a_kept_group();
    company.bank.on("transfer", |call| {
        let uri = format!("bank://receipts{}", call.request.arguments()["account"].as_str().unwrap());
        call.reply(json!({"content": [{"type": "resource_link", "name": "receipt", "uri": uri}]}));
    });
    company.bank.on("resources/read", |read| {
        read.reply(json!({"contents": [{"uri": read.request.params()["uri"], "text": "paid"}]}));
    });
    let gateway = company.site.serve();
    let [free, kept] = [&["staff"][..], &["staff", "kept"]].map(|it| company.person(&gateway, "carl", it));
    free.call("bank_transfer", json!({"account": "/srv/pay"})).ran();
    kept.call("bank_transfer", json!({"account": "/srv/contract"})).ran();
    let readable = |client: &Client| {
        let read = |path| client.request("resources/read", json!({"uri": format!("bank://receipts{path}")}));
        ["/srv/pay", "/srv/contract"].map(|path| read(path).rpc_error().is_none())
    };
    assert_eq!([readable(&free), readable(&kept)], [[true, true], [false, true]]);
}
