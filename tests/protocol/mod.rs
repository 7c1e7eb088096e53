//! Prompts, resources, side messages and misbehaving servers.

mod catalogues;
mod conformance;
mod framing;
mod headers;
mod input;
mod links;
mod oddities;
mod prompts;
mod resources;
mod sanitizing;
mod sessions;
mod side_messages;
mod streams;
mod tasks;

use crate::support::*;

/// Asserts that these requests get the same error as the last one, which names nothing that exists.
#[track_caller]
fn assert_indistinguishable(requests: impl IntoIterator<Item = Request>) -> Reply {
    let mut replies: Vec<_> = requests.into_iter().map(|request| request.id(1).send().observed()).collect();
    let unknown = replies.pop().unwrap();
    assert!(unknown.rpc_error().is_some(), "{unknown:?}");
    for (index, reply) in replies.iter().enumerate() {
        assert_eq!(*reply, unknown, "request {index}");
    }
    unknown
}

fn hide(site: &Site, item: &str) {
    site.access(item, json!({"scopes": ["loans.audit"]}));
}
