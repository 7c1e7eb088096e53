//! The data-flow rule.

mod agreeing;
mod generated;
mod rounds;
mod rule;
mod slips;
mod trust;
mod ways_in;

use crate::support::*;

const OUTSIDE_SCOPE: &str = "outside";

/// A running gateway before mail, a web reader and a payroll. Alice can read the inbox and the web, and Bob
/// neither.
struct Office {
    gateway: Gateway,
    alice: Client,
    vendor: Mock,
    site: Site,
}

impl Office {
    fn new() -> Self {
        Self::arranged(|_, _| {})
    }

    fn arranged(arrange: impl FnOnce(&Site, &Mock)) -> Self {
        let site = Site::new();
        let vendor = furnish(&site);
        arrange(&site, &vendor);
        let gateway = site.serve();
        Self { alice: gateway.client("alice"), gateway, vendor, site }
    }

    /// With people agreeing for themselves, and Alice one of them.
    fn with_people(arrange: impl FnOnce(&Site, &Mock)) -> Self {
        Self::arranged(|site, vendor| {
            site.policy(json!({"flow": {"confirm": "person"}, "callers": {"alice": {"interactive": true}}}));
            arrange(site, vendor);
        })
    }

    fn grant(&self, id: &str) {
        self.site.run(&["approvals", "grant", id, "--by", "dana"]).exits(0);
    }

    /// The first audit record with these members.
    #[track_caller]
    fn record(&self, members: Value) -> Value {
        let fits = |record: &Value| members.as_object().unwrap().iter().all(|(key, it)| record[key] == *it);
        wait_for(&format!("a record with {members}"), || self.site.audit().into_iter().find(fits))
    }
}

/// Adds the upstream `office`, its labels and the rule.
pub fn furnish(site: &Site) -> Mock {
    let vendor = site.mock("office", Transport::Http, MODERN);
    let text = json!({"type": "string"});
    let letter = json!({"to": {"type": "array", "items": text}, "cc": text, "body": text, "extra": {"type": "object"}});
    for (name, properties) in [
        ("inbox", json!({})),
        ("payroll", json!({})),
        ("browse", json!({"url": text})),
        ("send", letter),
        ("purge", json!({})),
    ] {
        vendor.offer(taking(name, properties));
    }
    site.run(&["fetch", "office"]).exits(0);
    site.publish(&["office/inbox", "office/payroll", "office/browse", "--side-effect", "read"]).exits(0);
    site.publish(&["office/send", "office/purge", "--side-effect", "write_non_idempotent"]).exits(0);
    site.caller("alice", json!({"scopes": [READ_SCOPE, WRITE_SCOPE, OUTSIDE_SCOPE]}));
    site.policy(json!({
        "flow": {"trusted": ["*@example.com", "https://*.example.com/"]},
        "access": {
            "office/*": {"untrusted": false, "sends_to": []},
            "office/inbox": {"scopes": [OUTSIDE_SCOPE], "untrusted": true},
            "office/browse": {"scopes": [OUTSIDE_SCOPE], "untrusted": true, "sends_to": ["url"]},
            "office/send": {"sends_to": ["to", "cc"]},
            "office/purge": {"sends_to": [], "destructive": true},
        },
    }));
    vendor
}

fn taking(name: &str, properties: Value) -> Value {
    json!({"name": name, "description": "Does office work.", "inputSchema": {"type": "object", "properties": properties}})
}

fn letter(to: &str, body: &str) -> Value {
    json!({"to": [to], "body": body})
}

fn outside() -> Value {
    letter("kim@other.example", "The figures")
}

/// Asserts that the rule holds the call, and returns its approval's id.
#[track_caller]
pub fn held(reply: &Reply) -> String {
    let refusal = reply.refused("approval_required");
    assert_eq!(refusal["cause"], "flow", "{reply:?}");
    refusal["approvalId"].as_str().unwrap().to_owned()
}
