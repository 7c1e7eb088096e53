//! A reader who is limited to a tenant sees nothing of another.

use super::*;

/// What only the tenant `private` has.
pub(super) const FOREIGN: [&str; 5] = ["private", "pierre", "vault", "safe_box", "gilded"];

/// Pages, searches, filters and exports that a reader of `retail` may open. They repeat nothing foreign.
pub(super) const PATHS: [&str; 17] = [
    "/",
    "/approvals",
    "/budgets",
    "/catalog",
    "/catalog?state=not+served",
    "/catalog?q=Runs",
    "/catalog?upstream=bank",
    "/catalog/item?id=bank/balance",
    "/catalog/item?id=bank/transfer",
    "/catalog/matrix",
    "/catalog/view?caller=alice",
    "/people",
    "/audit",
    "/audit?item=bank/*",
    "/audit/export?format=csv",
    "/audit/export?format=jsonl&item=bank/*",
    "/audit/export?format=ocsf",
];

pub(super) fn rita() -> Value {
    json!({"roles": [READER], "tenant": "retail"})
}

/// Gives `private` a caller, a tool, an upstream and a connection of its own, which is returned.
pub(super) fn arrange(site: &Site, bank: &Mock) -> Mock {
    site.caller("pierre", json!({"tenant": "private", "uses": {"bank/balance": "^1"}}));
    bank.redefine("balance", json!({"inputSchema": {"properties": {"amount": {"maximum": 9}}}}));
    site.pin("bank/balance", "read", &["--break-callers"]);
    site.pin_tools(bank, &["safe_box"]);
    site.access("bank/safe_box", json!({"tenants": ["private"]}));
    site.access("bank/transfer", json!({"budget": [{"sum": "amount", "limit": 100, "per": "1d"}]}));
    site.pin_tools(&site.mock("vault", Transport::Http, MODERN), &["open"]);
    site.access("vault/*", json!({"tenants": ["private"]}));
    site.policy(json!({"toolsets": {"gilded": {"tools": ["vault/*"]}}}));

    let own = site.spare_mock("own", Transport::Http, MODERN);
    ["transfer", "close", "safe_box"].iter().for_each(|name| own.offer(tool(name)));
    site.tune("bank", json!({"tenants": {"retail": {}, "private": own.connection()}}));
    own
}

/// Both tenants call. Then all that is private's goes wrong.
pub(super) fn act(scene: &Scene, own: &Mock) {
    for caller in ["pierre", "alice"] {
        let client = scene.gateway.client(caller);
        client.request("tools/list", json!({}));
        client.call("bank_transfer", json!({"amount": 5})).ran();
    }
    scene.ask("pierre", "gilded");
    scene.gateway.client("pierre").call("vault_open", json!({})).ran();
    scene.site.run(&["suspend", "vault"]).exits(0);
    scene.site.run(&["suspend", "--caller", "pierre"]).exits(0);
    own.go_down();
    let olga = scene.operator(&[]);
    olga.await_words("/", "1 Upstream down");
    olga.await_words("/audit?item=vault_open", "call pierre");
    olga.await_words("/audit?item=bank_transfer", "call alice");
}

#[test]
fn no_page_search_count_or_export_tells_of_another_tenant() {
    let mut own = None;
    let scene = Scene::arranged(|site, bank| own = Some(arrange(site, bank)));
    act(&scene, &own.unwrap());
    let (olga, rita) = (scene.operator(&[]), scene.person("rita", rita()));
    let everything = PATHS.map(|path| olga.get(path).body).concat();
    FOREIGN.iter().for_each(|word| assert_contains(&everything, word));
    for path in PATHS {
        let page = rita.get(path);
        assert_eq!(page.status, 200, "{path}");
        FOREIGN.iter().for_each(|word| assert_lacks(&page.body, word));
    }

    let overview = rita.read("/");
    for part in ["Nothing needs a person", " 1 calls 0 refusals", "bank up 3"] {
        assert_contains(&overview, part);
    }
    assert_contains(&olga.read("/"), " 3 calls 1 refusals");
    // What is another tenant's is answered like what does not exist.
    for (path, foreign) in [
        ("/catalog?q=", "safe_box"),
        ("/catalog?q=", "vault_open"),
        ("/catalog?upstream=", "vault"),
        ("/catalog/item?id=bank/", "safe_box"),
        ("/catalog/matrix?caller=", "pierre"),
        ("/catalog/view?caller=", "pierre"),
        ("/catalog/view?caller=alice&toolset=", "gilded"),
        ("/budgets?person=", "pierre"),
        ("/audit?caller=", "pierre"),
        ("/audit?tenant=", "private"),
        ("/audit?item=", "vault_open"),
        ("/audit/export?format=csv&tenant=", "private"),
    ] {
        let answer = |name: &str| rita.get(&format!("{path}{name}")).body.replace(name, "NAME");
        assert_eq!(answer(foreign), answer("invented"), "{path}");
    }
    for path in ["/drift", "/drift?kind=flagged", "/catalog/flows", "/audit/chains"] {
        assert_eq!(rita.get(path).status, 403, "{path}");
    }
}

#[test]
fn nobody_views_as_a_token_of_another_tenant() {
    let mut own = None;
    let scene = Scene::arranged(|site, bank| {
        own = Some(arrange(site, bank));
        site.policy(json!({
            "callers": {"ide": {"issuer": "corp", "tenant": "retail"}, "roaming": {"issuer": "corp"}},
            "groups": {"staff": {"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE]}},
        }));
    });
    let (olga, rita) = (scene.operator(&[]), scene.person("rita", rita()));
    let path = |who: &str, tenant: &str| format!("/catalog/view?{who}&scopes={READ_SCOPE}&tenant={tenant}");
    assert_contains(&rita.read(&path("caller=ide", "retail")), "bank/balance");
    assert_contains(&olga.read(&path("caller=ide", "private")), "Such a token would be refused: ");
    assert_contains(&rita.read(&path("caller=ide", "private")), "is not of one of your tenants");
    for who in ["caller=roaming", "groups=staff"] {
        assert_contains(&olga.read(&path(who, "private")), "safe_box");
    }
    for who in ["caller=ide", "caller=roaming", "groups=staff", "caller=ide&groups=staff"] {
        let answer = |tenant: &str| rita.get(&path(who, tenant)).body.replace(tenant, "NAME");
        assert_eq!(answer("private"), answer("invented"), "{who}");
        assert_lacks(&answer("private"), "bank/");
    }
}
