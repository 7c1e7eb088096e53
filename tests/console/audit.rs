//! Searching, exporting and verifying the log.

use std::{collections::BTreeSet, fs};

use super::*;

#[test]
fn pages_of_a_search_hold_each_record_once_and_an_export_holds_them_all() {
    for sink in ["files", "store"] {
        let scene = Scene::arranged(|site, _| site.configure(json!({"audit": {"sinks": [sink]}})));
        let olga = scene.operator(&["--by", "olga"]);
        scene.site.configure(json!({"admin": {"listen": "127.0.0.1:0"}}));
        let replica = scene.site.serve();
        let clients = [scene.gateway.client("alice"), replica.client("alice")];
        for amount in 0..120 {
            clients[amount % 2].call("bank_balance", json!({"amount": amount})).ran();
        }
        replica.stop();
        scene.gateway.client("bob").call("bank_balance", json!({})).ran();
        olga.await_words("/audit?event=call", "call bob");

        let (mut next, mut pages) = (Some("/audit?caller=alice&event=call&since=1h".to_owned()), Vec::new());
        while let Some(path) = next {
            let html = olga.get(&path).body;
            let older = "rel=\"next\" href=\"";
            next = html.contains(older).then(|| between(&html, older, "\"").replace("&#38;", "&"));
            pages.push(Vec::from_iter(
                words(&html).split("args_hash ").skip(1).map(|rest| rest[..71].to_owned()),
            ));
        }
        assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [50, 50, 20]);
        assert_eq!(BTreeSet::from_iter(pages.concat()).len(), 120);

        let shown =
            scene.site.run(&["audit", "show", "--tenant", "retail", "--event", "call", "--format", "csv"]);
        assert_eq!(shown.stdout.lines().count(), 122);
        assert_eq!(olga.get("/audit/export?format=csv&tenant=retail&event=call").body, shown.stdout);
        olga.await_words("/audit?approver=olga", "decision olga exported");
        assert_contains(&olga.read("/audit?approver=omar"), "No record matches");
        olga.await_words("/audit/chains", "No sign of tampering");
    }
}

#[test]
fn a_search_that_cannot_be_read_names_its_field() {
    let scene = Scene::new();
    let olga = scene.operator(&[]);
    for (field, value) in [("since", "yesterday"), ("until", "2h&since=1h"), ("pin", "xyz"), ("before", "7")]
    {
        let page = olga.get(&format!("/audit?{field}={value}"));
        assert!(page.status == 400 && page.body.contains(&format!("Check “{field}”")), "{}", page.body);
    }
    assert_eq!(olga.get("/audit/export?format=pdf").status, 400);
}

#[test]
fn an_altered_chain_is_shown_as_broken_at_once() {
    let scene = Scene::new();
    scene.gateway.client("alice").call("bank_balance", json!({})).ran();
    scene.gateway.stop();
    let _restarted = scene.site.serve();
    let olga = scene.operator(&[]);
    olga.await_words("/audit/chains", "No sign of tampering.");
    for (path, text) in
        scene.site.files(".pinwall/audit").into_iter().filter(|(_, text)| text.contains("alice"))
    {
        fs::write(path, text.replace("alice", "carol")).unwrap();
    }
    let page = words(&olga.await_words("/audit/chains", "Checkpoints vouch"));
    assert_contains(&page, "Not intact");
    [" broken ", " open ", "was altered"].iter().for_each(|part| assert_contains(&page, part));

    fs::remove_dir_all(scene.site.root().join(".pinwall/audit")).unwrap();
    assert_lacks(&words(&olga.get("/audit/chains").body), "No sign of tampering");
}

#[test]
fn a_verdict_says_which_copy_it_left_out() {
    let scene = Scene::arranged(|site, _| site.configure(json!({"audit": {"sinks": ["files", "store"]}})));
    let olga = scene.operator(&[]);
    let page = words(&olga.await_words("/audit/chains", "No sign of tampering in this replica's files"));
    assert_contains(&page, "The store's copy was not verified");
    assert_lacks(&olga.read("/audit"), "Only this replica's");
}

#[test]
#[ignore = "needs PostgreSQL; run by .ci/steps/postgres"]
fn replicas_on_postgres_that_log_only_to_files_say_what_they_cannot_read() {
    let mut server = None;
    let scene = Scene::arranged(|site, _| {
        server = Some(crate::chaos::use_postgres(site));
        site.configure(json!({"audit": {"sinks": ["files"]}}));
    });
    let olga = scene.operator(&[]);
    assert_contains(&olga.read("/audit?caller=bob"), "Only this replica's records are searched");
    let page = words(&olga.await_words("/audit/chains", "No sign of tampering in this replica's files"));
    assert_contains(&page, "on each of the others");
}

#[test]
fn right_to_left_text_does_not_reorder_recorded_arguments() {
    let scene = Scene::arranged(|site, _| site.access("bank/*", json!({"record_arguments": true})));
    scene.gateway.client("alice").call("bank_balance", json!({"account": "שרה 111 222 דנה"})).ran();
    let html = scene.operator(&[]).await_words("/audit?event=call", "111 222");
    assert_contains(&html, "<bdi>שרה</bdi> 111 222 <bdi>דנה</bdi>");
}

#[test]
fn a_tenants_records_do_not_say_which_unknown_names_exist() {
    let scene = Scene::arranged(|site, bank| {
        site.pin_tools(bank, &["vault"]);
        site.access("bank/vault", json!({"tenants": ["private"]}));
    });
    let alice = scene.gateway.client("alice");
    for name in ["bank_vault", "bank_invented"] {
        alice.call(name, json!({}));
    }
    let html = scene.operator(&[]).await_words("/audit", "bank_invented");
    assert_contains(&html, "bank/vault");

    let rita = scene.person("rita", json!({"roles": [READER], "tenant": "retail"}));
    for path in ["/audit?event=refusal", "/audit/export?format=jsonl&event=refusal"] {
        let page = rita.get(path).body;
        ["bank_vault", "bank_invented"].iter().for_each(|name| assert_contains(&page, name));
        ["bank/vault", "not open to", "no tool is served"].iter().for_each(|why| assert_lacks(&page, why));
        assert_lacks(&rita.get(&format!("{path}&item=bank/*")).body, "bank_vault");
    }
    for name in ["bank_vault", "bank_invented"] {
        assert_contains(&rita.read(&format!("/audit?item={name}")), &format!("{name} unknown"));
    }
    assert_contains(&rita.read("/audit?item=vault"), "No record matches");
}
