//! What a person is told about a wrong config file.

use crate::support::*;

const UPSTREAM: &str = "[upstreams.pay]\nurl = \"http://127.0.0.1:1/mcp\"\n";

/// The report on these files.
fn report(settings: impl AsRef<[u8]>, policies: &[&str]) -> String {
    let site = Site::empty();
    site.write("pinwall.toml", settings);
    for (number, policy) in (1..).zip(policies) {
        site.write(&format!("policies/{number}.toml"), policy);
    }
    site.run(&["fetch"]).exits(2).stderr
}

/// Each case is a line or two of TOML and a part of its message.
#[track_caller]
fn assert_each_reported(cases: &[(&str, &str)], report: impl Fn(&str) -> String) {
    for (lines, expected) in cases {
        let report = report(lines);
        assert!(report.contains(expected), "expected {expected:?} for {lines:?} in:\n{report}");
        assert_eq!(report.matches("error: ").count(), 1, "for {lines:?}:\n{report}");
    }
}

#[test]
fn every_mistake_of_every_file_is_in_one_report() {
    let settings = format!("{UPSTREAM}timout = \"5s\"\nshare = \"everyone\"\nrefresh = \"0s\"\n");
    let first = "[teams.a]\n\n[callers.bot]\ntennant = \"retail\"\n";
    let second = "[callers.bot]\nrate = \"fast\"\n";
    insta::assert_snapshot!(report(settings, &[first, second, "[access.pay/*]\nowner = \"a\"\n"]));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let cases = [
        ("listen = \"8765\"", "an IP address and a port"),
        ("listen = \"0.0.0.0:1\"\nanonymous = \"bot\"", "loopback"),
        ("public_url = \"https://mcp.example.com/mcp\"\nanonymous = \"bot\"", "loopback"),
        ("anonymous = \"bott\"", "did you mean `bot`"),
        ("allowed_origins = [\"*\"]", "no path or wildcard"),
        ("limits.json_depth = 513", "8 to 512"),
        ("limits.request_bytes = \"8 parsecs\"", "8 MiB"),
        ("limits.items = 0", "out of range"),
        ("store.retention = \"1h\"", "24h"),
        ("store.ca = \"ca.pem\"", "only to PostgreSQL"),
        ("audit.sinks = []", "cannot be turned off"),
        ("notify.secret = \"${S}\"", "no `webhook`"),
        ("[callers.other]", "move it to policies"),
        ("[upstreams.\"../x\"]\ncommand = \"x\"", "cannot be an upstream's name"),
        ("upstreams = { a.command = \"x\", A.command = \"x\" }", "differ only in case"),
        ("[upstreams.a]", "no `command` or `url`"),
        ("[upstreams.a]\ncommand = \"x\"\nheaders = { A = \"b\" }", "only to an upstream with a `url`"),
        ("[upstreams.a]\ncommand = \"x\"\nargs = \"-y z\"", "a list in [brackets]"),
        ("[upstreams.a]\ncommand = \"C:\\Users\\x\"", "double each backslash"),
        ("[upstreams.a]\ncommand = “x”", "curly quotes"),
        ("[upstreams.a]\ncommand = \"x\"\nargs = [\n  \"a\"\n  \"b\",\n]", "pinwall.toml:5:"),
    ];
    assert_each_reported(&cases, |lines| report(lines, &["[callers.bot]"]));
}

#[test]
fn upstream_settings_that_cannot_work_are_refused() {
    let cases = [
        ("command = \"x\"", "either `command` or `url`"),
        ("timeout = \"0s\"", "cannot be zero"),
        ("timeout = \"-5s\"", "a time in quotes"),
        ("timeout = 5", "a time in quotes"),
        ("max_timeout = \"1s\"", "below `timeout`"),
        ("prefix = \"a b\"", "letters, digits"),
        ("protocol = \"2025\"", "2026-07-28"),
        ("allow = [\"all\"]", "\"sampling\""),
        ("headers = { mcp-session-ID = \"x\" }", "the gateway sets"),
        ("headers = { A = \"x\", a = \"y\" }", "set twice"),
        ("headers = { A = \"x\\ny\" }", "control character"),
        ("headers = { A = \"${env:X}\" }", "`${VAR}`"),
        ("tenants.retail.env = { A = \"x\" }", "only to an upstream with a `command`"),
        ("results = { max_txt = 5 }", "did you mean `max_text`"),
    ];
    assert_each_reported(&cases, |lines| report(format!("{UPSTREAM}{lines}"), &[]));
}

#[test]
fn policies_that_cannot_work_are_refused() {
    let key = format!("keys = [\"sha256:{}\"]", "ab".repeat(32));
    let shared_key = format!("[callers.a]\n{key}\n[callers.b]\n{}", key.replace("ab", "AB"));
    let cases = [
        (shared_key.as_str(), "already used at policies/1.toml:2"),
        ("[teams.a]\non_call = \" \"", "is empty"),
        ("[access.\"pays/*\"]", "did you mean `pay`"),
        ("[access.pay]", "UPSTREAM/*"),
        ("[access.\"pay/delete_*\"]", "part of a name"),
        ("[access.\"pay/x\"]\n[access.\"pay/tool:x\"]", "defined twice"),
        ("[callers.a]\n[callers.a]", "defined twice"),
        ("[access.\"pay/x\"]\napproval = { minimum = \"a\" }", "not a valid JSON Schema"),
        ("[access.\"pay/x\"]\napproval = true", "\"always\""),
        ("[access.\"pay/x\"]\nrate = \"0/s\"", "above zero"),
        ("[callers.a]\nuses = { \"shop/*\" = \"^1\" }", "no upstream `shop`"),
        ("[callers.a]\nuses = { \"pay/*\" = \"newest\" }", "\"^1\""),
        ("[callers.a]\ntenant = \"retail\u{200b}\"", "cannot be seen"),
    ];
    assert_each_reported(&cases, |lines| report(UPSTREAM, &[lines]));
}

#[test]
fn no_report_repeats_a_secret() {
    let settings = r#"
        [upstreams.a]
        url = "ftp://hunter2@example.com"
        headers = { Host = "hunter2", "Authorization: hunter2" = "", B = "${hunter2" } # hunter2
        header = { Authorization = "hunter2" }
        timeout = "hunter2-hunter2-hunter2"
        [upstreams.b] # hunter2
        env = { "A=hunter2" = "", B = ["hunter2"] }
    "#;
    let report =
        report(settings, &["callers.a.keys = [\"hunter2\"]\n[teams.a] # hunter2", "token = hunter2"]);
    assert_contains(&report, "12 mistakes");
    assert_lacks(&report, "hunter2");
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let text = format!("# é\n{UPSTREAM}timout = \"5s\"\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let expected = report(&text, &[]);
    assert_contains(&expected, "pinwall.toml:4:1");
    assert_eq!(report(&windows, &[]), expected);
    assert_eq!(report(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &[]), expected);
    assert_contains(&report(b"\n# caf\xe9\n", &[]), "line 2 is not UTF-8 text");
    let unmarked: Vec<_> = UPSTREAM.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_contains(&report(unmarked, &[]), "line 1 is not UTF-8 text");
    let big_endian: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(report(&big_endian, &[]), expected);
    assert_contains(&report(&big_endian[..big_endian.len() - 1], &[]), "line 4 is not UTF-8 text");
}

#[test]
fn rules_in_a_subfolder_are_not_passed_over() {
    let site = Site::new();
    site.write("policies/.#main.toml", "an editor's lock file");
    site.run(&["keys", "new", "alice"]).exits(0);
    site.write("policies/eu/rules.toml", "");
    site.run(&["fetch"]).exits(2).says("policies/eu is a folder");
}

#[test]
fn an_empty_folder_points_to_init() {
    Site::empty().run(&["fetch"]).exits(2).says("init`");
}
