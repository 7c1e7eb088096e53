//! `keys new`.

use crate::support::*;

#[test]
fn a_new_key_opens_its_callers_view_and_is_stored_nowhere() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    let key = site.run(&["keys", "new", "alice"]).exits(0).stdout.trim().to_owned();
    let gateway = site.serve();

    assert_eq!(Client::new(gateway.address, Some(&key), MODERN).names(List::Tools), ["bank_balance"]);
    assert_eq!(gateway.client("alice").names(List::Tools), ["bank_balance"], "her older key still works");
    site.files(".").values().for_each(|text| assert_lacks(text, &key));
}

#[test]
fn the_file_keeps_its_comments_layout_and_line_endings() {
    let site = Site::new();
    let file = |more: &str| {
        let old = "0".repeat(64);
        let text = format!(
            "\u{feff}# bots\n[callers.bot]  # ours\nkeys = [\n  \"sha256:{old}\",  # laptop\n{more}]\ntenant = 'a'\n"
        );
        text.replace('\n', "\r\n")
    };
    site.write("policies/other.toml", file(""));
    let made = site.run(&["keys", "new", "bot", "--format", "json"]).exits(0).json();
    assert_eq!(site.read("policies/other.toml"), file(&format!("  {},\n", made["hash"])));
}

#[test]
fn keys_made_at_the_same_time_are_all_kept() {
    let site = Site::new();
    let start = |_| Process::spawn(&mut site.command(&["keys", "new", "bob", "--format", "json"]));
    let running: Vec<_> = (0..8).map(start).collect();
    let made: Vec<_> = running.iter().map(|process| process.finish().exits(0).json()).collect();
    for key in made {
        assert_contains(&site.read("policies/main.toml"), key["hash"].as_str().unwrap());
    }
}

#[test]
fn an_unknown_caller_gets_no_key() {
    let site = Site::new();
    let before = site.files("policies");
    assert_eq!(site.run(&["keys", "new", "alise"]).exits(2).says("no caller `alise`").stdout, "");
    assert_eq!(site.files("policies"), before);
}
