//! What is done to text that an upstream writes at run time, which no pin can cover, and to recorded arguments.

use std::borrow::Cow;

use super::context::Call;
use crate::{
    config::secrets::certain,
    json::{Kind, ObjectWriter, Raw, Text},
    model::text,
    upstream::Secrets,
};

/// The gateway's own credentials are always redacted; the rest is by policy.
pub(super) struct Sanitizer<'a> {
    secrets: &'a Secrets,
    strip_invisible: bool,
    redact_secrets: bool,
    max_text: Option<usize>,
}

/// What is left of `max_text`.
enum Budget {
    Unlimited,
    Left(usize),
    Spent,
}

impl<'a> Sanitizer<'a> {
    pub fn of(call: &Call, secrets: &'a Secrets) -> Self {
        let policy = call.offer().item().access.results;
        let (strip_invisible, redact_secrets) =
            (policy.strip_invisible == Some(true), policy.redact_secrets == Some(true));
        Self { secrets, strip_invisible, redact_secrets, max_text: policy.max_text_bytes }
    }

    /// `None` if the result can go on as it is, which is found without reading it.
    pub fn result(&self, result: &Text, has_schema: bool) -> Option<Text> {
        let limit = self.max_text.filter(|limit| result.bytes().len() > *limit);
        if limit.is_none() && !self.concerns(result) {
            return None;
        }
        let (mut out, mut budget) = (ObjectWriter::new(), limit.map_or(Budget::Unlimited, Budget::Left));
        for (key, value) in result.raw().members().filter(|(key, _)| self.text(key) == *key) {
            let value = match &*key {
                // Cutting it would break its schema. Without one it is optional, and repeats the text.
                "structuredContent"
                    if !has_schema && limit.is_some_and(|limit| value.bytes().len() > limit) =>
                {
                    continue;
                }
                "structuredContent" | "_meta" => self.rewrite(value, &key, &mut Budget::Unlimited),
                _ => self.rewrite(value, &key, &mut budget),
            };
            out.raw(&key, value.raw());
        }
        Some(out.finish())
    }

    pub fn value(&self, value: &Text) -> Text {
        if self.concerns(value) {
            self.rewrite(value.raw(), "", &mut Budget::Unlimited)
        } else {
            value.clone()
        }
    }

    pub fn text<'t>(&self, words: &'t str) -> Cow<'t, str> {
        let mut words = Cow::Borrowed(words);
        // First, so that a hidden character inside a secret does not carry it past the redaction.
        if self.strip_invisible && words.contains(text::is_hidden) {
            words = words.replace(text::is_hidden, "").into();
        }
        if let Cow::Owned(redacted) = self.secrets.redact(&words) {
            words = redacted.into();
        }
        if self.redact_secrets
            && let Some(redacted) = redact_known(&words)
        {
            words = redacted.into();
        }
        words
    }

    fn concerns(&self, json: &Text) -> bool {
        self.strip_invisible || self.redact_secrets || self.secrets.may_be_in(json.bytes())
    }

    fn rewrite(&self, value: Raw<'_>, key: &str, budget: &mut Budget) -> Text {
        match value.kind() {
            Kind::Object => {
                let mut out = ObjectWriter::new();
                // A rewritten key could collide with another, so such a member is left out.
                for (key, member) in value.members().filter(|(key, _)| self.text(key) == *key) {
                    out.raw(&key, self.rewrite(member, &key, budget).raw());
                }
                out.finish()
            }
            Kind::Array => {
                let items: Vec<Text> = value.elements().map(|item| self.rewrite(item, key, budget)).collect();
                Text::array(items.iter().map(Text::raw))
            }
            Kind::String => {
                let sent = value.as_str_lossy().unwrap_or_default();
                let words = self.text(&sent);
                Text::string(&if key == "text" { budget.spend(words) } else { words })
            }
            Kind::Null | Kind::Bool | Kind::Number => value.to_text(),
        }
    }
}

impl Budget {
    fn spend<'t>(&mut self, words: Cow<'t, str>) -> Cow<'t, str> {
        match self {
            Self::Unlimited => words,
            Self::Left(left) if words.len() <= *left => {
                *left -= words.len();
                words
            }
            Self::Left(left) => {
                let kept = &words[..words.floor_char_boundary(*left)];
                *self = Self::Spent;
                let cut = words.len() - kept.len();
                format!("{kept}\n[The gateway cut {cut} bytes here, as the result is over its size limit. Ask for less at a time.]").into()
            }
            Self::Spent => "[cut]".into(),
        }
    }
}

/// A call's arguments for the audit log, without the credentials that an agent may have been led to paste.
pub(super) fn arguments(call: &Call) -> Text {
    let secrets = call.upstream().secrets(call.principal());
    Sanitizer { secrets: &secrets, strip_invisible: false, redact_secrets: true, max_text: None }
        .value(call.arguments())
}

fn redact_known(words: &str) -> Option<String> {
    let (mut out, mut copied) = (String::new(), 0);
    for found in certain::in_text(words) {
        out.extend([&words[copied..found.start], Secrets::REDACTED]);
        copied = found.end;
    }
    (copied > 0).then(|| out + &words[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_shapes_are_redacted_and_prose_is_not() {
        let token = format!("ghp_{}", "a1".repeat(18));
        assert_eq!(redact_known(&format!("use {token}, é")).unwrap(), "use [redacted], é");
        assert_eq!(redact_known("a task-management-dashboard, the bearer of news"), None);
    }
}
