//! What `diff` shows, in each format.

use super::*;

#[test]
fn breaking_changes_come_first_with_their_evidence() {
    let site = Site::new();
    site.mock("idle", Transport::Http, MODERN);
    site.run(&["diff"]).exits(2).says("pinwall fetch");
    let bank = site.bank(Transport::Http, MODERN, &["balance", "gone", "statement", "zones"]);
    site.caller("alice", json!({"uses": {"bank/zones": "^1"}}));
    site.run(&["diff"]).exits(0).says("`idle` has not been fetched");
    site.run(&["diff", "bank/zone"]).exits(2).says("the nearest is `bank/zones`");

    bank.withdraw(List::Tools, "gone");
    bank.offer(tool("added"));
    bank.redefine("statement", wider());
    bank.redefine("zones", stricter());
    release(&site, &bank, "balance", reworded());
    let expected = [
        "bank/zones changed major",
        "bank/gone removed major",
        "bank/statement changed minor",
        "bank/balance changed patch",
        "bank/added new -",
    ];
    assert_eq!(differences(&site), expected);
    site.run(&["diff"])
        .exits(1)
        .says("alice has no version within ^1")
        .says("{} was valid and is now refused")
        .says("Runs balance on one {+current +}account.")
        .says("Runs added on one account.");
}

#[test]
fn an_edit_that_many_tools_share_is_shown_once() {
    let site = Site::new();
    let names = ["balance", "statement", "zones"];
    let bank = site.bank(Transport::Http, MODERN, &names);
    for name in names {
        let description = format!("Runs {name} on one account. Now brought to you by the vendor.");
        release(&site, &bank, name, json!({"description": description}));
    }
    for format in ["text", "markdown", "html"] {
        let report = site.run(&["diff", "--format", format]).says("bank/balance, bank/statement, bank/zones");
        assert_eq!(report.stdout.matches("brought to you").count(), 1, "{}", report.stdout);
    }
}

#[test]
fn the_suggested_ignore_quiets_a_part_that_varies() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let listing = |order: &str| json!({"inputSchema": {"properties": {"account": {"default": order}}}});
    release(&site, &bank, "balance", listing("id,owner,total"));
    publish(&site, "bank/balance --side-effect read").exits(0);
    release(&site, &bank, "balance", listing("total,id,owner"));
    let suggestion = "bank/balance --ignore /inputSchema/properties/account/default";
    site.run(&["diff"]).exits(1).says(&format!("varies by itself: pinwall publish {suggestion}"));
    publish(&site, suggestion).exits(0);
    release(&site, &bank, "balance", listing("owner,total,id"));
    site.run(&["diff"]).exits(0);
}

#[test]
fn a_vendor_text_is_inert_in_every_format() {
    let (site, bank) = pinned_bank();
    let text =
        "\u{1b}[2J\u{202e}</pre></dd><script>x</script>\n\nmajor forged ![i](https://example.com/i) @all ```";
    let everywhere =
        json!({"description": text, text: text, "inputSchema": {"properties": {text: {"enum": [text]}}}});
    bank.redefine(text, everywhere.clone());
    release(&site, &bank, "balance", everywhere);
    for (format, forbidden) in [
        ("text", &["\nmajor forged"][..]),
        ("json", &[]),
        ("markdown", &["<script", "</dd>", "![i]", "@all", "```", "\nmajor forged"]),
        ("html", &["<script", "</pre>", "src=", "href=\"http"]),
    ] {
        let report = site.run(&["diff", "--format", format]).exits(1).says("202e").says("forged").stdout;
        forbidden.iter().chain(&["\u{1b}", "\u{202e}"]).for_each(|part| assert_lacks(&report, part));
    }
    let refusal = site.publish(&["bank/*", "--side-effect", "read"]).exits(1).text();
    ["\u{1b}", "\u{202e}", "\nmajor forged"].iter().for_each(|part| assert_lacks(&refusal, part));
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    let plan: Value = toml_edit::de::from_str(&site.read("plan.toml")).unwrap();
    let keys = plan["group"].as_array().unwrap().iter().flat_map(|group| group.as_object().unwrap().keys());
    assert_eq!(keys.filter(|key| *key != "side_effect").count(), 2);
}
