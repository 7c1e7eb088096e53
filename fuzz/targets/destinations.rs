//! Any text can be judged, and none passes that a browser or a mailer would take somewhere untrusted.

#![no_main]

use std::sync::LazyLock;

use pinwall_fuzz::{
    flow::{Confirm, Destination, Exposed, Flow, Labels, Mode, SendsTo, Trusted},
    json::Value,
};
use url::Url;

static RULE: LazyLock<(Flow, Labels)> = LazyLock::new(|| {
    let trusted =
        ["*@a.bc", "https://*.a.bc/", "https://d.ef/g"].iter().flat_map(|entry| entry.parse()).collect();
    let flow = Flow { mode: Mode::Enforce, exposed: Exposed::Everyone, confirm: Confirm::Approver, trusted };
    let sends_to = SendsTo::Arguments("to".parse().into_iter().collect());
    (flow, Labels { untrusted: true, sends_to, trusted: Vec::new(), destructive: false })
});

fn passes(to: &str, body: &str) -> bool {
    let arguments = Value::object([("to", to.into()), ("body", body.into())]).to_text();
    RULE.0.judge(&RULE.1, arguments.raw()).is_none()
}

/// Whether a browser on a trusted page would stay inside. A host with no top-level domain, or in
/// 0.0.0.0/8, leads nowhere.
fn stays_inside(target: &str) -> bool {
    let Ok(url) = Url::parse("https://x.a.bc/").and_then(|page| page.join(target)) else { return true };
    let host = url.host_str().unwrap_or_default();
    let last = host.trim_end_matches('.').rsplit_once('.').map_or("", |(_, last)| last);
    let is_reachable = matches!(url.scheme(), "http" | "https")
        && !host.starts_with("0.")
        && !last.is_empty()
        && last.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    !is_reachable || host.trim_end_matches('.').ends_with(".a.bc") || host.trim_end_matches('.') == "d.ef"
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<Trusted>();
    if let Some(destination) = Destination::parse(text) {
        assert!(destination.entry().parse::<Trusted>().is_ok_and(|entry| entry.covers(&destination)));
    }
    for start in ["", "https://x.a.bc", "https://d.ef/g", "k@a.bc"] {
        let value = format!("{start}{text}");
        if passes(&value, "") {
            match Url::parse(&value) {
                Ok(url) if url.host_str() == Some("d.ef") => {
                    assert!(url.path() == "/g" || url.path().starts_with("/g/"))
                }
                Ok(url) => assert!(url.has_host() && url.username().is_empty() && stays_inside(&value)),
                Err(_) => assert!(value.to_lowercase().ends_with("@a.bc") && value.matches('@').count() == 1),
            }
        }
        if !value.contains('"') && passes("k@a.bc", &format!("<img src=\"{value}\">")) {
            assert!(stays_inside(&htmlize::unescape_attribute(&value)));
        }
    }
});
