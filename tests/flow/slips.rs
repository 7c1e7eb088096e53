//! Labels and entries that would not guard what they seem to.

use super::*;

#[test]
fn a_label_that_names_no_argument_fails_check_and_is_not_served() {
    let site = Site::new();
    furnish(&site);
    site.access("office/send", json!({"sends_to": ["/to/*", "/cc", "/extra/any/thing"]}));
    site.run(&["check"]).exits(0);
    for (item, path) in
        [("office/send", "bcc"), ("office/send", "CC"), ("office/send", "/to/email"), ("office/*", "uri")]
    {
        site.access("office/send", json!({"sends_to": ["to"]}));
        site.access(item, json!({"sends_to": [path]}));
        site.run(&["check"]).exits(1).says("unfit-label").says(path);
        site.run(&["serve"]).exits(2).says(path);
    }
}

#[test]
fn an_upstreams_label_is_for_the_items_that_have_the_argument_and_holds_the_others() {
    let office = Office::arranged(|site, _| {
        site.access("office/*", json!({"sends_to": ["url"]}));
        site.access("office/browse", json!({"sends_to": null}));
    });
    office.site.run(&["check"]).exits(0);
    office.alice.call("office_browse", json!({"url": "https://wiki.example.com/"})).ran();
    held(&office.alice.call("office_payroll", json!({})));
}

#[test]
fn a_version_that_renames_a_labelled_argument_is_not_published() {
    let site = Site::new();
    let vendor = furnish(&site);
    vendor.offer(taking("send", json!({"to": {"type": "array"}, "copy": {"type": "string"}})));
    site.run(&["fetch", "office"]).exits(0);
    site.publish(&["office/send", "--break-callers"])
        .exits(1)
        .says("`cc`, which the vendor no longer declares");
}

#[test]
fn a_slip_in_the_policy_names_its_place_and_its_fix() {
    for (text, words) in [
        ("[flow]\ntrusted = [\"*.example.com\"]", "https://*.example.com/"),
        ("[flow]\nmode = \"off\"", "\"observe\""),
        ("[flow]\n[access.\"office/x\"]\nsends_to = false", "[] for nowhere"),
        ("[flow]", "defined twice"),
    ] {
        let site = Site::new();
        site.upstream("office", json!({"command": "server"}));
        site.policy(json!({"flow": {}}));
        site.write("policies/more.toml", text);
        let output = site.run(&["check"]).says(words).says("more.toml");
        assert_lacks(&output.text(), "panicked");
    }
}
