//! Forms that come twice, late, after the session, or from someone else's page.

use super::*;

fn times_recorded(scene: &Scene, outcome: &str) -> usize {
    scene.site.audit().iter().filter(|record| record["outcome"] == outcome).count()
}

/// Signs in anew in the same browser, and returns where that leads.
fn sign_in_again(scene: &Scene, visitor: &mut Visitor, name: &str) -> String {
    let welcome = follow(&mut visitor.browser, &scene.link(&["--by", name]));
    *visitor = Visitor::welcomed(visitor.browser.clone(), &welcome);
    between(&welcome.body, "class=\"button\" href=\"", "\"")
}

#[test]
fn a_links_form_signs_in_its_own_browser_however_often_it_is_sent_and_no_other() {
    let scene = Scene::new();
    let (link, mut browser, mut other) = (scene.link(&["--by", "olga"]), Browser::of("a"), Browser::of("b"));
    let open = |browser: &mut Browser| {
        let fields = hidden_fields(&browser.get(&link).body);
        encoded(fields.iter().map(|(name, value)| (&**name, &**value)))
    };
    let (form, others_form) = (open(&mut browser), open(&mut other));
    let send =
        |browser: &mut Browser, form| browser.post(&format!("{}/sign-in", scene.url), Some(&scene.url), form);
    // The first answer is never read.
    let first = send(&mut browser.clone(), &form);
    assert_eq!(send(&mut browser.clone(), &others_form).status, 403);
    assert_eq!([&form, &others_form].map(|form| send(&mut other, form).status), [403, 403]);
    let second = send(&mut browser, &form);
    assert_eq!((second.status, &second.body), (200, &first.body));
    assert_answer(&browser.get(&link), 200, &["signed in already", "as olga"]);

    let olga = Visitor::welcomed(browser.clone(), &second);
    assert_eq!(olga.decide(&scene.ask("alice", "savings"), "granted").status, 303);
    scene.record("granted");
    assert_eq!(times_recorded(&scene, "signed_in"), 1);
    olga.post("/sign-out", Some(&scene.url), &[]);
    assert_eq!(send(&mut browser, &form).status, 403);
}

#[test]
fn a_second_sending_hears_that_it_is_done_and_anyone_else_hears_by_whom() {
    let scene = Scene::new();
    let [mut olga, mut omar] = ["olga", "omar"].map(|name| scene.operator(&["--by", name]));
    let requests = [
        (scene.ask("alice", "savings"), "granted", "Granted"),
        (scene.ask("alice", "salary"), "denied", "Denied"),
        (scene.lose_transfer("alice"), "not-done", "Resolved as not done"),
    ];
    for (path, choice, label) in &requests {
        let (hers, his) = (olga.form(path), omar.form(path));
        assert_eq!(olga.send(&hers, choice, "ticket 1").status, 303);
        let (by_you, by_olga) = (format!("{label} by you"), format!("{label} by olga"));
        assert_answer(&olga.send(&hers, choice, "ticket 1"), 200, &["That is done", &by_you, "ticket 1"]);
        let late = omar.send(&his, choice, "ticket 2");
        assert_answer(&late, 409, &["Nothing was changed", &by_olga, "ticket 1", "you typed", "ticket 2"]);
    }
    scene.record("not-done");
    assert_eq!(["granted", "denied", "not-done"].map(|outcome| times_recorded(&scene, outcome)), [1, 1, 1]);

    let [approval, _, call] = requests.each_ref().map(|(path, ..)| id_of(path));
    let grant = |name| scene.site.run(&["approvals", "grant", approval, "--by", name]);
    grant("olga").exits(0).says("done already").says("Granted by you");
    grant("omar").exits(1).says("Granted by olga");
    let resolve = |outcome| scene.site.run(&["calls", "resolve", call, "--outcome", outcome, "--by", "olga"]);
    resolve("not-done").exits(0).says("done already");
    resolve("done").exits(1).says("Resolved as not done by you");

    // A grant that no longer stands is not done.
    omar.decide(&requests[0].0, "denied");
    assert_answer(&olga.decide(&requests[0].0, "granted"), 409, &["Granted by you", "Withdrawn by omar"]);
    grant("olga").exits(1).says("Withdrawn by omar");
}

#[test]
fn a_form_sent_after_the_session_decides_nothing_and_its_reason_waits_for_its_author() {
    let scene = Scene::new();
    let mut visitor = scene.operator(&["--by", "olga"]);
    let pages = [
        (scene.ask("alice", "savings"), "granted"),
        (scene.lose_transfer("alice"), "done"),
        ("/catalog/item?id=bank/close".to_owned(), "suspend"),
        ("/people/access?caller=bob".to_owned(), "suspend"),
    ];
    for (path, choice) in &pages {
        let form = visitor.form(path);
        scene.site.run(&["console", "--sign-out-all"]).exits(0);
        let answer = visitor.send(&form, choice, "checked <twice>");
        assert_answer(&answer, 403, &["Nothing was decided", "session has ended", "checked <twice>"]);

        assert_eq!(sign_in_again(&scene, &mut visitor, "omar"), "/");
        assert_lacks(&visitor.read(path), "checked");
        assert_eq!(sign_in_again(&scene, &mut visitor, "olga"), form.action);
        assert_in_order(&visitor.read(&form.action), &["was kept", "checked <twice>"]);
        assert_eq!(visitor.send(&form, choice, "checked").status, 303);
        assert_eq!(sign_in_again(&scene, &mut visitor, "olga"), "/");
    }
}

#[test]
fn a_form_counts_only_for_the_person_to_whom_it_was_shown() {
    let scene = Scene::new();
    let (mut visitor, approval) = (scene.operator(&["--by", "olga"]), scene.ask("alice", "savings"));
    let pages = [
        (&*approval, "granted"),
        (&scene.lose_transfer("alice"), "done"),
        ("/catalog?upstream=bank", "suspend"),
        ("/people/access?caller=bob", "suspend"),
    ];
    let (forms, hers) = (pages.map(|(path, choice)| (visitor.form(path), choice)), visitor.shown_to.clone());
    sign_in_again(&scene, &mut visitor, "omar");
    for (form, choice) in &forms {
        assert_answer(
            &visitor.send(form, choice, "hers"),
            403,
            &["Nothing was decided", "signed in as omar"],
        );
    }
    let stale_tab = Visitor { shown_to: hers, ..visitor.clone() };
    assert_eq!(stale_tab.decide("/trust/0000000000000001", "").status, 403);
    assert_answer(&stale_tab.post("/sign-out", Some(&scene.url), &[]), 409, &["Nobody was signed out"]);
    assert_in_order(
        &visitor.read("/approvals"),
        &["savings", "landlord", "No grant waits", "No item or upstream"],
    );

    // The provider's olga is someone else.
    let namesake = scene.person("olga", json!({"roles": [READER, GLOBAL, APPROVER]}));
    assert_eq!(Visitor { shown_to: stale_tab.shown_to, ..namesake }.decide(&approval, "granted").status, 403);
}
