//! What a flood can cost the provider, other hosts, and everyone else's sign-ins.

use std::thread;

use super::{documents::Host, *};

/// The addresses in these tests are only ever text in `X-Forwarded-For`.
fn behind_proxy() -> Stage {
    let stage = Stage::new();
    stage.site.configure(json!({"trusted_proxies": ["127.0.0.1"]}));
    stage
}

fn browser(number: usize) -> Browser {
    Browser::of("ana").forwarded_for(&format!("2001:db8:{number:x}::{:x}", fastrand::u16(..)))
}

/// The address that the provider sends this browser back to.
fn callback(app: &App, browser: &mut Browser) -> String {
    let consent = browser.get(&app.authorization_url(json!({})));
    let provider = choose(browser, &consent, "allow").location().unwrap();
    browser.get(&provider).location().unwrap()
}

/// Makes these requests at once. `release` is called when one has been answered.
fn statuses(count: usize, request: impl Fn(usize) -> Page + Sync, release: impl FnOnce()) -> Vec<u16> {
    let request = &request;
    thread::scope(|scope| {
        let asking = Vec::from_iter((0..count).map(|number| scope.spawn(move || request(number).status)));
        eventually("an answer", || asking.iter().any(|it| it.is_finished()));
        release();
        asking.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

#[test]
fn bad_codes_are_limited_for_each_source_and_overall_and_shut_out_no_other_source() {
    let stage = behind_proxy();
    let _gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let mut stranger = Browser::of("mallory");
    let junk = callback(&app, &mut stranger).replace("code=", "code=junk");
    let is_refused = |number: usize| {
        let source = format!("2001:db8:{number:x}::{:x}", fastrand::u16(..));
        stranger.clone().forwarded_for(&source).get(&junk).status == 503
    };
    assert!((0..100).any(|_| is_refused(0)));
    let sent = stage.provider.arrivals();
    assert!((30..100).contains(&sent), "{sent}");
    // Each of these stays within its own limit.
    assert!((1..100).any(|number| (0..20).any(|_| is_refused(number))));

    let mut ana = browser(1000);
    for _ in 0..40 {
        let back = callback(&app, &mut ana);
        assert!(told(&ana.get(&back))["code"].is_string());
    }
    assert!((100..1000).any(is_refused));
}

#[test]
fn a_flood_of_documents_shuts_out_no_other_source_and_no_client_that_is_in_use() {
    let stage = behind_proxy();
    let host = Host::trusted_by(&stage.site);
    let gateway = stage.site.serve();
    let [in_use, new] = ["/in-use.json", "/new.json"].map(|path| stage.app(&host.publish(path, json!({}))));
    let tokens = in_use.sign_in("ana");
    gateway.stop();
    let _gateway = stage.site.serve();
    answer(&in_use.refresh(&tokens), 200);

    let missing = stage.app(&host.url("/missing"));
    let ask = |app: &App, number| browser(number).get(&app.authorization_url(json!({}))).status;
    assert!((0..400).any(|_| ask(&missing, 0) == 503));
    assert!(host.server.count("/missing") < 100);
    assert_eq!(ask(&new, 1), 200);
    assert!((2..600).any(|number| ask(&missing, number) == 503));
    assert_eq!(ask(&in_use, 0), 200);
}

#[test]
fn only_so_many_documents_are_fetched_at_once() {
    let stage = behind_proxy();
    let host = Host::trusted_by(&stage.site);
    let [stranger, listed] = ["/stranger", "/listed"].map(|path| {
        host.server.serve(path, Value::Null);
        stage.app(&host.url(path))
    });
    stage.broker(json!({"clients": {"desk": {"client_id": listed.id}}, "allow_unlisted": true}));
    let _gateway = stage.site.serve();
    let apps = [vec![&stranger; 40], vec![&listed; 72]].concat();
    let ask = |number: usize| browser(number).get(&apps[number].authorization_url(json!({})));
    let answers = statuses(apps.len(), ask, || {});
    assert!(answers[..40].contains(&503) && answers[40..].contains(&503), "{answers:?}");
}

#[test]
fn only_so_many_sign_ins_wait_for_the_provider() {
    let stage = behind_proxy();
    let _gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let away = Vec::from_iter((0..65).map(browser).map(|mut it| (callback(&app, &mut it), it)));
    let slow_provider = stage.provider.state();
    let come_back = |number: usize| away[number].1.clone().get(&away[number].0);
    let answers = statuses(away.len(), come_back, || drop(slow_provider));
    assert_eq!(answers.iter().filter(|status| **status == 503).count(), 1, "{answers:?}");
    assert_eq!(stage.provider.arrivals(), 64);
}

#[test]
fn only_so_many_token_requests_are_under_way() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    let slow_provider = stage.provider.state();
    assert!(statuses(513, |_| app.refresh(&tokens), || drop(slow_provider)).contains(&503));
    stage.record(json!({"reason": "broker: temporarily_unavailable: too many token requests are under way"}));
}
