//! `possible_repeat`: the words for a keyless call that may be a retry, and may be meant.

use super::{Outcome, is_task};
use crate::{
    call::inspection::is_denial,
    contract::REPEAT_ARGUMENT,
    json::{Members, ObjectWriter, Raw, Text},
    model::text,
    store::CallId,
    wire::text_block,
};

/// Of a longer result only the beginning is shown, so that many repeats cannot cost a copy each.
const MAX_SHOWN_BYTES: usize = 128 << 10;

/// What is known of the identical call that came before.
pub(super) enum Earlier {
    /// `None` if its result is no longer stored.
    Ran(Option<Outcome>),
    /// It ran, with arguments that a narrowing now refuses.
    Unshown,
    /// It asked for input, and never got it.
    Abandoned,
    /// It did not succeed, and what it said is no longer stored.
    Failed,
    Unknown,
}

#[derive(Debug, Clone)]
pub(in crate::call) struct PossibleRepeat {
    call: CallId,
    token: String,
    /// Ends the sentence about the earlier call.
    fate: &'static str,
    /// The earlier result or error, under that name.
    outcome: Option<(&'static str, Text)>,
    /// The same for a model to read, after the advice.
    pub blocks: Vec<Text>,
    pub reason: String,
}

impl PossibleRepeat {
    pub(super) fn new(call: CallId, token: String, earlier: Earlier) -> Self {
        let (mut outcome, mut blocks) = (None, Vec::new());
        let fate = match earlier {
            Earlier::Unknown => {
                "and nobody knows whether it ran. Check with the service first, by a read-only tool or through the user"
            }
            Earlier::Abandoned => {
                "and stopped to ask for input that it never got. It may have had part of its effect"
            }
            Earlier::Failed => "and did not succeed. Its answer is no longer stored",
            Earlier::Unshown => {
                "and ran. Its result is no longer shown, since these arguments are now outside this caller's limits"
            }
            Earlier::Ran(None) => "and ran. Its result is no longer stored",
            Earlier::Ran(Some(Err(error))) => {
                blocks.push(text_block(&error.message));
                outcome = Some(("error", error.to_text()));
                "and the service answered it with the error that follows"
            }
            Earlier::Ran(Some(Ok(result))) if result.get("requestState").is_some() => {
                "and is waiting for input"
            }
            Earlier::Ran(Some(Ok(result))) => {
                blocks = blocks_of(&result);
                outcome = (result.size() <= MAX_SHOWN_BYTES).then(|| ("result", result.to_text()));
                match result.get("isError") {
                    _ if is_task(&result) => "and became a task, which may still be running",
                    _ if is_denial(&result) => "and ran. Its result is withheld",
                    Some(is_error) if *is_error == Text::TRUE => "and ended with the error that follows",
                    _ => "and ran. Its result follows",
                }
            }
        };
        Self { call, token, fate, outcome, blocks, reason: format!("it is identical to call {call}") }
    }

    pub fn advice(&self) -> String {
        let Self { token, fate, .. } = self;
        format!(
            "Nothing was run now. An identical call was made at {:.0} {fate}. If this was a retry, do not call \
            again. Only if a second run is meant, call again with the same arguments and `{REPEAT_ARGUMENT}` set \
            to \"{token}\".",
            self.call.started()
        )
    }

    pub fn details(&self, code: &str) -> Text {
        let mut details = ObjectWriter::new();
        details
            .string("code", code)
            .string("repeatToken", &self.token)
            .string("callId", &self.call.to_string());
        details.string("time", &format!("{:.3}", self.call.started()));
        if let Some((name, outcome)) = &self.outcome {
            details.raw(name, outcome.raw());
        }
        details.finish()
    }
}

fn blocks_of(result: &Members) -> Vec<Text> {
    let content = result.get("content").filter(|content| content.raw().elements().next().is_some());
    match content {
        Some(content) if content.bytes().len() <= MAX_SHOWN_BYTES => {
            content.raw().elements().map(Raw::to_text).collect()
        }
        _ => {
            let beginning = |json: &Text| {
                let bytes = &json.bytes()[..json.bytes().len().min(MAX_SHOWN_BYTES + 1)];
                text_block(&text::clip(&String::from_utf8_lossy(bytes), MAX_SHOWN_BYTES))
            };
            content.or(result.get("structuredContent")).map(beginning).into_iter().collect()
        }
    }
}
