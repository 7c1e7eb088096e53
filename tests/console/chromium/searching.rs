//! Finding the worst, the state of things, and records.

use super::*;
use crate::console::{drift, tenants};

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn after_an_upgrade_the_pages_say_what_is_so_to_an_operator_and_to_one_tenants_reader() {
    let mut own = None;
    let scene = Scene::arranged(|site, bank| {
        drift::before_upgrade(site, bank);
        own = Some(tenants::arrange(site, bank));
    });
    tenants::act(&scene, &own.unwrap());
    drift::upgrade(&scene.bank);
    scene.site.run(&["suspend", "bank/close"]).exits(0);
    let alice = scene.gateway.client("alice");
    alice.await_refusal("bank_zero", Some("withheld"));
    scene.operator(&[]).await_words("/audit?item=bank_zero", "refusal alice");
    scene.provider.state().id_patch = tenants::rita();
    let log =
        scene.site.files(".pinwall/audit").into_iter().find(|(_, text)| text.contains("alice")).unwrap().0;
    let facts = json!({
        "url": scene.url, "link": scene.link(&["--by", "olga"]), "log": log,
        "shared": drift::SHARED, "paths": tenants::PATHS, "foreign": tenants::FOREIGN,
    });
    play("searching.mjs", "everything", facts);
}
