//! What people have spent.

use super::*;

#[test]
fn the_page_shows_what_each_person_has_spent_to_those_who_may_see_them() {
    let scene = Scene::arranged(|site, _| {
        let budgets = [
            json!({"limit": 9, "per": "1h", "by": "all", "over": "approval"}),
            json!({"sum": "amount", "limit": 100, "per": "1d"}),
        ];
        site.access("bank/transfer", json!({"budget": budgets}));
        site.caller("bob", json!({"tenant": "wealth"}));
    });
    for (caller, amount) in [("alice", 30), ("alice", 5), ("bob", 100)] {
        scene.gateway.client(caller).call("bank_transfer", json!({"amount": amount})).ran();
    }
    let olga = scene.operator(&[]);
    let page = olga.read("/budgets");
    assert_contains(&page, "100 of amount in any 24h, for each person. Calls beyond it are refused.");
    assert_contains(&page, "bob wealth 100 none alice retail 35 65");
    assert_contains(&page, "everyone 3 6");
    assert!(page.find("100 of amount") < page.find("9 calls"), "the most used comes first");
    assert_contains(&olga.read("/budgets?person=nobody"), "Nobody of that name has spent");
    assert!(!olga.read("/budgets?person=+ALI").contains("bob"));
    assert_contains(&olga.read("/catalog/item?id=bank/transfer"), "9 calls in any 1h, by all");

    let page = scene.person("rita", json!({"roles": [READER], "tenant": "retail"})).read("/budgets");
    assert_contains(&page, "alice retail 35 65");
    assert!(!page.contains("bob") && !page.contains("everyone"), "{page}");
}
