//! Fetching an issuer's keys, and what happens when they change or cannot be had.

use super::*;

fn discovered(settings: Value) -> (Site, Provider, Issuer) {
    let (site, (provider, corp)) = (Site::new(), Provider::start());
    corp.trust(&site, "corp", settings);
    (site, provider, corp)
}

#[test]
fn a_new_key_works_at_once_and_unknown_ones_cause_few_fetches() {
    let (site, provider, mut corp) = discovered(json!({}));
    let gateway = site.serve();
    eventually("the first fetch", || provider.fetches() == 1);
    assert_eq!(status(&gateway, &corp.token(json!({}))), 200);

    let old = std::mem::replace(&mut corp.key, Key::new("ES256", "second"));
    provider.serve("/keys", Key::set(&[&old, &corp.key]));
    assert_eq!(status(&gateway, &corp.token(json!({}))), 200);
    assert_eq!(provider.fetches(), 2);

    for number in 0..40 {
        corp.key = Key::new("ES256", &format!("unknown-{number}"));
        assert_eq!(status(&gateway, &corp.token(json!({}))), 401);
    }
    assert!(provider.fetches() < 10, "{} fetches", provider.fetches());
}

#[test]
fn a_withdrawn_key_ends_its_remembered_tokens_and_their_streams() {
    let (site, provider, corp) = discovered(json!({"refresh": "200ms"}));
    let kept = Issuer { url: corp.url.clone(), key: Key::new("ES256", "second") };
    provider.serve("/keys", Key::set(&[&corp.key, &kept.key]));
    let gateway = site.serve();
    let tokens = [&corp, &kept].map(|issuer| issuer.token(json!({})));
    let [ended, lasting] = tokens.each_ref().map(|token| holder(&gateway, token).listen(&[]));

    provider.serve("/keys", Key::set(&[&kept.key]));
    eventually("the stream to end", || ended.has_ended());
    assert_eq!(tokens.map(|token| status(&gateway, &token)), [401, 200]);
    assert!(!lasting.has_ended());
}

#[test]
fn keys_outlast_an_outage_and_a_reload_during_it() {
    let (site, provider, corp) = discovered(json!({"refresh": "200ms"}));
    let gateway = site.serve();
    let stream = holder(&gateway, &corp.token(json!({}))).listen(&[]);
    drop(provider);
    gateway.await_log("no new keys for [auth.jwt.corp]");
    corp.trust(&site, "corp", json!({"refresh": "300ms"}));
    gateway.await_log("reloaded");
    assert_eq!(status(&gateway, &corp.token(json!({"sub": "ben"}))), 200);
    assert!(!stream.has_ended());
}

#[test]
fn a_silent_issuer_holds_up_only_its_own_tokens() {
    let (site, provider, silent) = discovered(json!({}));
    provider.serve("/keys", Value::Null);
    let (_other, partner) = Provider::start();
    partner.trust(&site, "partner", json!({}));
    let gateway = site.serve();

    let waiting = holder(&gateway, &silent.token(json!({}))).prepare("tools/list", json!({})).start();
    assert_eq!(status(&gateway, &partner.token(json!({}))), 200);
    assert_eq!(status(&gateway, &api_key("alice")), 200);
    assert_lacks(&gateway.log(), "no answer within");
    assert_eq!(waiting.finish().status, 401);

    provider.serve("/keys", Key::set(&[&silent.key]));
    eventually("the issuer's return", || status(&gateway, &silent.token(json!({}))) == 200);
}

#[test]
fn keys_are_found_by_address_and_by_either_discovery_document() {
    let (site, (provider, mut issuer)) = (Site::new(), Provider::start());
    let mut add = |name: &str, settings| {
        issuer.url = format!("{}/{name}", provider.url);
        issuer.trust(&site, name, settings);
        (provider.discovery(&issuer.url), issuer.token(json!({})))
    };
    let (_, direct) = add("direct", json!({"jwks": format!("{}/keys", provider.url)}));
    let (document, openid) = add("openid", json!({}));
    provider.serve("/openid/.well-known/openid-configuration", document);
    let (document, oauth) = add("oauth", json!({}));
    provider.serve("/.well-known/oauth-authorization-server/oauth", document.clone());
    let (_, misnamed) = add("misnamed", json!({}));
    provider.serve("/misnamed/.well-known/openid-configuration", document);

    let gateway = site.serve();
    assert_eq!([direct, openid, oauth, misnamed].map(|token| status(&gateway, &token)), [200, 200, 200, 401]);
    gateway.await_log("`issuer` must be spelled exactly so");
}

#[test]
fn a_key_file_is_followed_and_a_broken_one_changes_nothing() {
    let site = Site::new();
    let mut corp = Issuer::in_file(&site, "corp");
    let (gateway, old) = (site.serve(), corp.token(json!({})));
    assert_eq!(status(&gateway, &old), 200);

    site.write("corp.json", "{\"keys\": [");
    gateway.await_log("corp.json:1:");
    assert_eq!(status(&gateway, &old), 200);
    site.run(&["serve"]).exits(2).says("corp.json:1:");
    site.run(&["check"]).exits(0).says("corp.json:1:");

    corp.key = Key::new("ES256", "first");
    site.write("corp.json", format!("\u{feff}{:#}", Key::set(&[&corp.key])).replace('\n', "\r\n"));
    eventually("the old key to go", || status(&gateway, &old) == 401);
    assert_eq!(status(&gateway, &corp.token(json!({}))), 200);
}
