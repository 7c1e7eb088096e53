//! Whether a caller has heard that a keyless call ran.
//!
//! A result is on its way to one caller at a time. If it is written, the call is answered and its window
//! starts. If that caller has gone, it waits for the next. After a crash in between it stays on its way, so
//! identical calls are neither run nor answered as if they had.

use std::{sync::Arc, time::Duration};

use super::{
    CallId,
    change::{Change, steps},
    error::Fault,
    id::Moment,
    worker::Worker,
};

/// For a result on its way to a caller. If it is dropped, the result waits for a retry.
#[must_use]
pub struct Receipt(Option<Pending>);

struct Pending {
    worker: Arc<Worker>,
    call: CallId,
    window: Duration,
    /// Which delivery this is. `None` for the end of a call whose earlier part has been delivered.
    delivery: Option<i64>,
}

steps! {
    require start_delivery(call: CallId, delivery: i64) =
        "UPDATE calls SET delivery = :delivery
        WHERE id = :call AND collected = 0 AND delivery IS NULL AND length(slot) > 0";
    run abandon_delivery(call: CallId, delivery: i64) =
        "UPDATE calls SET delivery = NULL WHERE id = :call AND delivery = :delivery";
    /// The window starts with the first caller to hear the end.
    run collect(call: CallId, until: Moment) =
        "UPDATE calls SET collected = 1, delivery = NULL,
            held_until = CASE WHEN held_until < :until THEN held_until ELSE :until END
        WHERE id = :call AND keyed = 0 AND state = 'done'";
    /// This call has run, so nothing can ask for the result of the identical one before it.
    pub(super) run supersede_predecessor(call: CallId) =
        "UPDATE calls SET collected = 1, held_until = 0
        WHERE id = (SELECT predecessor FROM calls WHERE id = :call) AND state = 'done' AND slot IS NULL";
}

impl Receipt {
    /// For a call with a key, which any number of repeats may hear.
    pub(super) const NONE: Self = Self(None);

    pub(super) fn new(worker: &Arc<Worker>, call: CallId, window: Duration, delivery: Option<i64>) -> Self {
        Self(Some(Pending { worker: Arc::clone(worker), call, window, delivery }))
    }

    /// What is delivered is a question or a task. The call goes on, so its window does not start.
    pub fn unfinished(mut self) -> Self {
        self.0.iter_mut().for_each(|pending| pending.window = Duration::MAX);
        self
    }

    /// The caller is still there and gets the result. This gateway's next request already sees that.
    pub fn delivered(mut self) {
        if let Some(Pending { worker, call, window, .. }) = self.0.take() {
            // Even a clock that steps back must not turn the next call into a repeat.
            let until = move |now| if window.is_zero() { Moment::PAST } else { now + window };
            worker.record_fact(move |change| collect(change, call, until(change.clock.now)));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(Pending { worker, call, delivery: Some(delivery), .. }) = self.0.take() {
            worker.record_fact(move |change| abandon_delivery(change, call, delivery));
        }
    }
}

/// Takes an uncollected result for one caller, and returns the id of that delivery.
pub(super) fn claim(change: &mut Change<'_>, call: CallId) -> Result<i64, Fault> {
    let delivery = change.new_id();
    start_delivery(change, call, delivery).map(|()| delivery)
}
