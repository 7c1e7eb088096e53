//! What an operator's commands make of issuers and their callers.

use std::process::Command;

use super::*;

#[test]
fn flags_stand_in_for_a_token() {
    let (site, bank, corp) = bank(&["balance", "transfer"]);
    site.policy(json!({"callers": {
        "desk": {"issuer": "corp", "tenant": "retail", "scopes": [READ_SCOPE]},
        "editor": {"issuer": "corp"},
    }}));
    let run = |line: &str| site.run(&line.split(' ').collect::<Vec<_>>());
    let both = format!("--scopes {READ_SCOPE},{WRITE_SCOPE}");

    assert_lacks(&run("tools --caller desk").exits(0).says("bank_balance").text(), "transfer");
    run(&format!("explain --caller desk {both} bank/transfer")).exits(1).says(WRITE_SCOPE);
    run("tools --caller desk --tenant private").exits(2).says("would be refused");
    run("tools --caller editor").exits(2).says("--scopes");
    run(&format!("tools --caller editor {both}")).exits(2).says("--tenant");
    run(&format!("tools --caller new --issuer corp --tenant retail {both}")).exits(0).says("bank_transfer");
    run("tools --caller alice --tenant private").exits(2).says("--issuer");
    run("keys new desk").exits(1).says("signs in with tokens");

    site.access("bank/transfer", json!({"approval_wait": "1s"}));
    // The operator's call leaves the real person's key unspent.
    run(&format!("call --caller editor --tenant retail --subject ana {both} --key k bank_transfer")).exits(0);
    holder(&site.serve(), &corp.token(json!({}))).call_keyed("bank_transfer", json!({}), "k").ran();
    assert_eq!(bank.count("transfer"), 2);
}

#[test]
fn reviews_reckon_with_the_most_that_a_token_could_claim() {
    let (site, _, _) = bank(&["balance", "transfer"]);
    site.access("bank/*", json!({"tenants": ["retail"]}));
    site.policy(json!({"callers": {
        "desk": {"issuer": "corp", "scopes": [READ_SCOPE]},
        "editor": {"issuer": "corp", "uses": {"bank/transfer": "^2"}},
    }}));
    site.run(&["check"]).exits(1).says("`editor` has no version");
    for line in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"] {
        let mut git = Command::new("git");
        git.args(line.split(' ')).current_dir(site.root()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        Process::spawn(&mut git).finish().exits(0);
    }

    site.policy(json!({"callers": {"desk": null}}));
    Issuer::in_file(&site, "partner");
    let report = site.run(&["diff", "--base", "HEAD", "--format", "json"]).exits(1).json();
    let expected = json!([
        {"caller": "any other caller (tokens of partner)", "gains": ["bank/balance", "bank/transfer"], "loses": [], "renarrowed": []},
        {"caller": "desk (tokens of corp)", "gains": ["bank/transfer"], "loses": [], "renarrowed": []},
    ]);
    assert_eq!(report["access"], expected);
}

#[test]
fn mistakes_in_an_issuers_table_are_named() {
    let site = Site::new();
    let table = |patch| patched(json!({"issuer": "https://login.invalid", "audience": AUDIENCE}), patch);
    site.configure(json!({"tls": {"cert": "cert.pem"}, "auth": {"jwt": {
        "a": table(json!({"audience": null, "claims": {"scope": "scp"}})),
        "b": table(json!({"issuer": "http://login.invalid", "audience": []})),
        "c": table(json!({"jwks": "http://login.invalid/keys", "audience": "${AUDIENCE}"})),
        "d": table(json!({})),
        "e": table(json!({})),
    }}}));
    site.policy(json!({"callers": {"desk": {"issuer": "nobody"}}}));
    let report = site.run(&["check"]).exits(2).text();
    for part in [
        "`tls` has no `key`",
        "`a` has no `audience`",
        "did you mean `scopes`?",
        "the issuer's HTTPS address",
        "`audience` is empty",
        "not a valid value for `jwks`",
        "is not filled in for `audience`",
        "`e` has the same `issuer` as `d`",
        "an issuer that is not defined",
    ] {
        assert_contains(&report, part);
    }
}

#[test]
fn each_of_several_issuers_is_bound_to_its_tenants() {
    let (site, _, _) = bank(&["balance"]);
    Issuer::in_file(&site, "partner");
    Issuer::unbind(&site, "corp");
    for command in ["check", "serve"] {
        site.run(&[command]).exits(2).says("`corp` could speak for the tenants of the other issuers");
    }
}

#[test]
fn operators_hear_that_tokens_lack_a_tenant() {
    let (site, _, corp) = bank(&["balance"]);
    Issuer::unbind(&site, "corp");
    let warning = "will be refused for having no tenant";
    site.run(&["check"]).exits(0).says(warning);
    site.run(&["doctor", "--offline"]).says(warning);
    let gateway = site.serve();
    for _ in 0..3 {
        assert_eq!(status(&gateway, &corp.token(json!({"tenant": null}))), 401);
    }
    assert_eq!(gateway.stop().says(warning).text().matches("it gives no tenant").count(), 1);

    corp.trust(&site, "corp", json!({"tenant": "retail", "tenant_map": null}));
    assert_lacks(&site.run(&["check"]).exits(0).text(), warning);
    site.policy(json!({"callers": {"desk": {"issuer": "corp", "tenant": "private"}}}));
    site.run(&["check"]).exits(1).says("its tokens will be refused");
}
