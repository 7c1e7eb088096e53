//! What a scanner is sent, and what it may answer.

use super::Failure;
use crate::{
    config::Stage,
    json::{Members, ObjectWriter, Text},
    model::{Digest, text, words},
    record::Who,
};

const FORMAT: u8 = 1;
const MAX_REASON_BYTES: usize = 500;

pub struct Question<'a> {
    pub stage: Stage,
    pub method: &'a str,
    pub item: &'a str,
    pub who: Who<'a>,
    /// The same as in the call's audit records.
    pub args_hash: Digest,
    pub trace_id: Option<&'a str>,
    /// What is to be judged, under the names that it is sent by.
    pub content: &'a Members,
}

pub struct Answer {
    pub verdict: Verdict,
    /// For the audit log.
    pub reason: Option<String>,
    /// The whole answer, which holds any replacement.
    pub members: Members,
}

words! {
    pub enum Verdict {
        Allow = "allow",
        Deny = "deny",
        Hold = "hold",
        Replace = "replace",
    }
}

impl Question<'_> {
    pub(super) fn to_text(&self) -> Text {
        let mut out = ObjectWriter::with_capacity(self.content.size() + 512);
        out.integer("v", FORMAT).string("on", self.stage.as_str()).string("method", self.method);
        out.string("item", self.item).string("args_hash", &self.args_hash.to_string());
        let known = [
            ("caller", self.who.caller),
            ("subject", self.who.subject),
            ("person", self.who.person),
            ("issuer", self.who.issuer),
            ("tenant", self.who.tenant),
            ("trace_id", self.trace_id),
        ];
        for (key, value) in known {
            value.into_iter().for_each(|value| _ = out.string(key, value));
        }
        self.content.iter().for_each(|(key, value)| _ = out.raw(key, value));
        out.finish()
    }
}

impl Answer {
    pub(super) fn read(answer: &Text) -> Result<Self, Failure> {
        let members = Members::of(answer);
        let verdict = members.text_of("verdict").and_then(|word| word.parse().ok());
        let verdict =
            verdict.ok_or(Failure::BadAnswer("has no `verdict` of allow, deny, hold or replace"))?;
        let reason = members.text_of("reason").map(|it| text::clip(&it, MAX_REASON_BYTES).into_owned());
        Ok(Self { verdict, reason, members })
    }
}
