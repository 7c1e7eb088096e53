//! What a message says: `text` for Slack, and the same facts as fields for programs.

use serde_json::{Value, json};
use url::Url;

use crate::{
    model::{ItemId, Principal, text},
    record::Who,
};

const MAX_QUOTED_BYTES: usize = 300;
/// How many drifted items a message names.
const NAMED_IN_TEXT: usize = 3;
const NAMED_IN_DATA: usize = 100;

/// No notice carries arguments or results.
#[derive(Debug, Clone, Copy)]
pub enum Notice<'a> {
    Approval {
        id: &'a str,
        principal: &'a Principal,
        item: &'a ItemId,
    },
    Decision {
        id: &'a str,
        who: Who<'a>,
        item: &'a str,
        /// As in the decision's record: `granted`, for one.
        outcome: &'a str,
        by: &'a str,
        /// Set where `by` is a subject.
        by_name: Option<&'a str>,
    },
    /// What has drifted at one upstream. Each reason goes on from its item's name: "has changed upstream".
    Drift {
        upstream: &'a str,
        items: &'a [(&'a ItemId, &'a str)],
        /// Of the teams that own those items.
        on_call: &'a [&'a str],
    },
    UnknownOutcome {
        id: &'a str,
        who: Who<'a>,
        item: &'a str,
    },
}

impl Notice<'_> {
    pub(super) fn to_json(self, console: Option<&Url>) -> Value {
        let (mut text, event, mut data) = match self {
            Self::Approval { id, principal, item } => (
                format!(
                    "{} asks to call {}. See the arguments with {}.",
                    asker(principal.into()),
                    code(&item.to_string()),
                    code(&format!("pinwall approvals show {id}")),
                ),
                "approval_required",
                about(principal.into(), json!({"approval_id": id, "item": item})),
            ),
            Self::Decision { id, who, item, outcome, by, by_name } => (
                format!(
                    "The request of {} to call {} was {} by {}.",
                    asker(who),
                    code(item),
                    inert(outcome),
                    code(by_name.unwrap_or(by))
                ),
                "approval_decided",
                about(
                    who,
                    json!({"approval_id": id, "item": item, "outcome": outcome, "approver": by, "approver_name": by_name}),
                ),
            ),
            Self::Drift { upstream, items, on_call } => {
                let (text, data) = drift(upstream, items, on_call);
                (text, "drift", data)
            }
            Self::UnknownOutcome { id, who, item } => (
                format!(
                    "A call by {} to {} may or may not have run. Ask the vendor, then run {} or `not-done`.",
                    asker(who),
                    code(item),
                    code(&format!("pinwall calls resolve {id} --outcome done")),
                ),
                "outcome_unknown",
                about(who, json!({"call_id": id, "item": item})),
            ),
        };
        if let Some(page) = console.and_then(|console| self.page(console)) {
            text += &format!(" <{page}|Open in the console>");
            data["url"] = page.as_str().into();
        }
        json!({
            "text": text,
            "parse": "none",
            "unfurl_links": false,
            "unfurl_media": false,
            "v": 1,
            "event": event,
            "time": jiff::Timestamp::now(),
            "data": data,
        })
    }

    fn page(self, console: &Url) -> Option<Url> {
        let path = match self {
            Self::Approval { id, .. } | Self::Decision { id, .. } => format!("approvals/{id}"),
            Self::UnknownOutcome { id, .. } => format!("calls/{id}"),
            Self::Drift { upstream, .. } => format!("drift?upstream={upstream}"),
        };
        console.join(&path).ok()
    }
}

fn asker(who: Who<'_>) -> String {
    let person = who.person.or(who.subject).map(|name| format!(" for {}", code(name)));
    code(who.caller.unwrap_or_default()) + &person.unwrap_or_default()
}

fn about(Who { caller, subject, person, groups, tenant, .. }: Who<'_>, mut data: Value) -> Value {
    for (key, value) in [("caller", caller), ("subject", subject), ("person", person), ("tenant", tenant)] {
        data[key] = value.into();
    }
    data["groups"] = groups.into();
    data
}

fn drift(upstream: &str, items: &[(&ItemId, &str)], on_call: &[&str]) -> (String, Value) {
    let named = items.iter().take(NAMED_IN_TEXT);
    let mut sentences =
        Vec::from_iter(named.map(|(item, why)| format!("{} {}.", code(&item.to_string()), inert(why))));
    if items.len() > NAMED_IN_TEXT {
        sentences.push(format!("In all, {} items of {} have drifted.", items.len(), code(upstream)));
    }
    sentences.push(format!("On call: {}.", Vec::from_iter(on_call.iter().map(|it| code(it))).join(", ")));
    let fetch = code(&format!("pinwall fetch {upstream}"));
    sentences.push(format!("To review the change, run {fetch} and `pinwall diff`."));
    let listed =
        items.iter().take(NAMED_IN_DATA).map(|(item, reason)| json!({"item": item, "reason": reason}));
    let (item, reason) = items.first().copied().unzip();
    let data = json!({
        "upstream": upstream, "on_call": on_call, "count": items.len(), "items": Vec::from_iter(listed),
        "item": item, "reason": reason,
    });
    (sentences.join(" "), data)
}

/// A code span that its text cannot leave, and in which Slack finds no mention or link.
fn code(untrusted: &str) -> String {
    format!("`{}`", inert(untrusted))
}

fn inert(untrusted: &str) -> String {
    text::one_line(&text::clip(untrusted, MAX_QUOTED_BYTES))
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('`', "\\u{60}")
        .replace("://", "[:]//")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_peoples_text_cannot_mention_link_or_format() {
        assert_eq!(
            code("`\n<!channel> <https://a.example|*ok*> &\u{202e}"),
            r"`\u{60}\n&lt;!channel&gt; &lt;https[:]//a.example|*ok*&gt; &amp;\u{202e}`"
        );
    }
}
