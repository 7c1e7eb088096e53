//! Finding the authorization server that an upstream names.

use super::*;

const USUAL: &str = "/.well-known/oauth-protected-resource/mcp";

/// An answer's status, its headers and its body.
type Answer = (u16, Vec<(&'static str, String)>, Value);

impl Stage<Authority> {
    /// Has the upstream answer these paths, and no other.
    fn publishes(&self, paths: Vec<(&'static str, Answer)>) {
        self.bank.behind(move |request, response| {
            let absent = (404, Vec::new(), Value::Null);
            let (status, headers, body) =
                paths.iter().find(|it| it.0 == request.path).map_or(&absent, |it| &it.1);
            headers.iter().for_each(|(name, value)| response.header(name, value));
            response.whole(*status, "application/json", &body.to_string());
        });
    }

    fn metadata(&self, patch: Value) -> Answer {
        let usual = json!({"resource": self.bank.url(), "authorization_servers": [self.server.issuer()]});
        (200, Vec::new(), patched(usual, patch))
    }
}

fn stage() -> Stage<Authority> {
    let stage = Stage::new("shared_login", MODERN, 3600);
    stage.discover();
    stage
}

fn with_header(status: u16, name: &'static str, value: &str) -> Answer {
    (status, vec![(name, value.to_owned())], Value::Null)
}

#[test]
fn metadata_is_found_by_a_challenge_at_the_root_or_after_a_redirect() {
    let stage = stage();
    let document = format!("{}/.well-known/openid-configuration", stage.server.issuer());
    let by_document = stage.metadata(json!({"authorization_servers": [document]}));
    let challenge = with_header(401, "www-authenticate", "Bearer resource_metadata=/about");
    for paths in [
        vec![("/mcp", challenge), ("/about", stage.metadata(json!({})))],
        vec![("/.well-known/oauth-protected-resource", stage.metadata(json!({})))],
        vec![(USUAL, with_header(308, "location", "/moved")), ("/moved", by_document)],
    ] {
        stage.publishes(paths);
        stage.login("treasurer", &[]).exits(0);
    }
    assert_eq!(stage.server.count("authorization_code"), 3);
}

#[test]
fn no_login_begins_on_the_word_of_metadata_that_is_foreign_or_out_of_reach() {
    let stage = stage();
    let elsewhere = stage.site.spare_mock("elsewhere", Transport::Http, MODERN);
    let foreign = stage.metadata(json!({"resource": "https://other.example.com/mcp"}));
    let challenge = with_header(401, "www-authenticate", r#"Bearer resource_metadata="/about""#);
    for (paths, cause) in [
        (vec![("/mcp", challenge), ("/about", foreign.clone())], "is not its own"),
        (vec![(USUAL, (503, Vec::new(), Value::Null))], "HTTP 503"),
        // Without metadata, the upstream is taken for its own server.
        (vec![(USUAL, foreign)], "cannot register a client"),
        (vec![(USUAL, with_header(307, "location", &elsewhere.url()))], "redirects to another origin"),
    ] {
        stage.publishes(paths);
        stage.login("treasurer", &[]).exits(2).says(cause);
    }
    stage.publishes(vec![(USUAL, stage.metadata(json!({})))]);
    stage.server.state().metadata_patch = json!({"issuer": "https://other.example.com"});
    stage.login("treasurer", &[]).exits(2).says("is for the issuer `https://other.example.com`");
    assert!(stage.server.state().requests.is_empty() && elsewhere.received().is_empty());
}
