//! Many people behind one client id.

mod budgets;
mod groups;
mod narrowing;
mod records;
mod reports;
mod suspension;

use super::*;

/// A bank whose callers' tokens carry groups and no scopes. The group `staff` may read and write.
struct Company {
    site: Site,
    bank: Mock,
    corp: Issuer,
}

impl Company {
    fn new(tools: &[&str]) -> Self {
        let (site, bank, corp) = bank(tools);
        let company = Self { site, bank, corp };
        company.group("staff", json!({"scopes": [READ_SCOPE, WRITE_SCOPE]}));
        company
    }

    fn group(&self, name: &str, patch: Value) {
        let group = patched(json!({"issuer": "corp", "members": [name]}), patch);
        self.site.policy(json!({"groups": {name: group}}));
    }

    fn token(&self, name: &str, claims: Value) -> String {
        let usual = json!({"sub": format!("id-{name}"), "email": format!("{name}@example.com")});
        let claims = patched(self.corp.claims(json!({"scope": null})), patched(usual, claims));
        self.corp.key.sign(json!({}), &claims.to_string())
    }

    fn person(&self, gateway: &Gateway, name: &str, groups: &[&str]) -> Client {
        holder(gateway, &self.token(name, json!({"groups": groups})))
    }
}

#[track_caller]
fn ask_to_close(client: &Client) -> String {
    let refusal = client.call("bank_close", json!({})).refused("approval_required");
    refusal["approvalId"].as_str().unwrap().to_owned()
}
