//! `[limits]`

use std::time::Duration;

use super::{
    keys::{Keys, keys},
    values::{Count, Size, Time},
};
use crate::config::Limits;

keys! {
    pub LimitKeys {
        /// One request
        request_bytes: Size = 8 << 20,
        /// One result
        result_bytes: Size = 64 << 20,
        /// One definition
        definition_bytes: Size = 1 << 20,
        /// Results kept for repeats
        stored_result_bytes: Size = 1 << 30,
        // Less would refuse the protocol's own messages, and more could exhaust a thread's stack.
        /// Nesting
        json_depth: Count<8, 512> = 128,
        /// Items that one upstream may list
        items: Count = 10_000,
        /// Pages of one list
        pages: Count = 1_000,
        /// One principal's repeats that wait for a call in flight
        waiters: Count = 256,
        /// One principal's calls in the ledger at once, on one gateway
        open_calls: Count = 1024,
        /// One principal's undecided approvals
        open_approvals: Count = 100,
        /// Times that one call may come back for input
        input_rounds: Count = 10,
        /// The size of a view at which `check` warns
        view_tokens: Count = 20_000,
        /// Open connections of callers
        connections: Count = 32_000,
        /// Listening streams
        streams: Count = 24_000,
        /// Callers' sessions in memory
        sessions: Count = 100_000,
        /// Callers' subscriptions to resources
        subscriptions: Count = 50_000,
        /// Large requests and results in memory
        buffered_bytes: Size = 512 << 20,
        /// How long a client may keep the gateway waiting
        client_timeout: Time = Duration::from_secs(30),
        /// Unanswered calls in a row that open an upstream's breaker
        breaker_failures: Count = 20,
    }
}

pub(super) fn read(keys: &LimitKeys<'_>) -> Limits {
    let request_bytes = keys.request_bytes.get();
    let buffered_bytes = keys.buffered_bytes.checked(|field, bytes| match bytes < request_bytes {
        true => field.bad_value(
            "`buffered_bytes` is below `request_bytes`, so the largest request would never fit",
            "raise it, or lower `request_bytes`",
        ),
        false => Some(bytes),
    });
    Limits {
        request_bytes,
        buffered_bytes: buffered_bytes.max(request_bytes),
        result_bytes: keys.result_bytes.get(),
        definition_bytes: keys.definition_bytes.get(),
        stored_result_bytes: keys.stored_result_bytes.get(),
        json_depth: keys.json_depth.get(),
        items: keys.items.get(),
        pages: keys.pages.get(),
        waiters: keys.waiters.get(),
        open_calls: keys.open_calls.get(),
        open_approvals: keys.open_approvals.get(),
        input_rounds: keys.input_rounds.get(),
        view_tokens: keys.view_tokens.get(),
        connections: keys.connections.get(),
        streams: keys.streams.get(),
        sessions: keys.sessions.get(),
        subscriptions: keys.subscriptions.get(),
        client_timeout: keys.client_timeout.get(),
        breaker_failures: keys.breaker_failures.get(),
    }
}

impl Default for Limits {
    fn default() -> Self {
        read(&LimitKeys::absent())
    }
}
