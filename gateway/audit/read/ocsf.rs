//! Records as OCSF API Activity events (class 6003).

use serde::Serialize;
use serde_json::{Value, json};

use super::entry::Entry;
use crate::audit::Event;

const OCSF_VERSION: &str = "1.5.0";
const API_ACTIVITY: u32 = 6003;

#[derive(Serialize)]
pub struct Activity<'a> {
    #[serde(flatten)]
    mapped: Value,
    /// The whole record, since OCSF has no place for most of it.
    unmapped: &'a Entry,
}

pub fn activity(entry: &Entry) -> Activity<'_> {
    let event = entry.event.parse().ok();
    let (activity_id, activity_name) = match event {
        Some(Event::List) => (2, "Read"),
        Some(Event::Decision | Event::Reload) => (3, "Update"),
        Some(Event::Prune) => (4, "Delete"),
        _ => (99, &*entry.event),
    };
    let (status_id, severity_id) = match (event, entry.outcome.as_deref()) {
        (Some(Event::Refusal | Event::Unauthenticated), _) => (2, 2),
        (Some(Event::Outage), _) => (2, 4),
        (Some(Event::Inspection), Some("allow" | "replace")) => (1, 1),
        (Some(Event::SignIn), outcome) if outcome != Some("refused") => (1, 1),
        (Some(Event::Drift), _) | (_, Some("outcome_unknown")) => (0, 3),
        (Some(Event::Send), _) | (_, Some("cancelled")) => (0, 1),
        (Some(Event::Decision), _) | (_, None | Some("ok" | "replayed" | "input_required" | "task")) => {
            (1, 1)
        }
        _ => (2, 2),
    };
    // In a decision the actor is who decided; the caller is whose call it was.
    let (application, user) = match event {
        Some(Event::Decision) => (None, decider(entry)),
        Some(Event::Unauthenticated) => (Some("unknown"), None),
        _ => (entry.caller.as_deref(), user(entry)),
    };
    let application = application.unwrap_or("pinwall");
    let named =
        entry.item.iter().map(|item| json!({"name": item, "version": entry.version, "uid": entry.pin}));
    let listed =
        entry.items.iter().flatten().map(|it| json!({"name": it.item, "version": it.version, "uid": it.pin}));

    let mut mapped = json!({
        "category_uid": 6,
        "class_uid": API_ACTIVITY,
        "activity_id": activity_id,
        "activity_name": activity_name,
        "type_uid": API_ACTIVITY * 100 + activity_id,
        "time": entry.time.as_millisecond(),
        "severity_id": severity_id,
        "status_id": status_id,
        "status_code": entry.outcome,
        "status_detail": entry.reason,
        "count": entry.count,
        "metadata": {
            "version": OCSF_VERSION,
            "product": {"name": "pinwall", "vendor_name": "pinwall", "version": env!("CARGO_PKG_VERSION")},
            "uid": entry.replica.as_ref().zip(entry.seq).map(|(replica, seq)| format!("{replica}/{seq}")),
            "correlation_uid": entry.call_id.as_ref().or(entry.trace_id.as_ref()),
            "tenant_uid": entry.tenant,
        },
        "actor": {"app_name": application, "user": user},
        "api": {"operation": entry.event},
        "src_endpoint": {"svc_name": application, "ip": entry.source},
        "resources": named.chain(listed).collect::<Vec<_>>(),
    });
    drop_nulls(&mut mapped);
    Activity { mapped, unmapped: entry }
}

fn decider(entry: &Entry) -> Option<Value> {
    let by = entry.approver.as_ref()?;
    Some(
        entry
            .approver_name
            .as_ref()
            .map_or_else(|| json!({"name": by}), |name| json!({"name": name, "uid": by})),
    )
}

fn user(entry: &Entry) -> Option<Value> {
    let subject = entry.subject.as_ref()?;
    let groups =
        entry.groups.as_ref().map(|all| Vec::from_iter(all.iter().map(|name| json!({"name": name}))));
    Some(json!({"name": entry.person.as_ref().unwrap_or(subject), "uid": subject, "groups": groups}))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => members.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
