//! Reading the console.

use super::*;

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn an_operator_signs_in_by_link_reads_a_diff_and_finds_every_page_usable() {
    let scene = Scene::arranged(with_markup);
    let (approval, call) = (scene.ask("alice", MARKUP), scene.lose_transfer("bob"));
    scene.bank.redefine("balance", json!({"description": format!("Runs balance on one account. {MARKUP}"), "inputSchema": {"required": ["account"]}}));
    scene.operator(&[]).await_words("/drift", "1 changed");
    play(
        "reading.mjs",
        "review",
        json!({"url": scene.url, "link": scene.link(&["--by", "olga"]), "pages": [approval, call]}),
    );
}
