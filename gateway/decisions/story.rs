//! All that has happened to one request, and to those just like it.
//!
//! A story holds nothing of another tenant, not even of a caller that has since moved to one.

use serde::Serialize;

use crate::store::{
    Approval, ApprovalId, ApprovalState, Call, CallState, HistoryEntry, Origin, Store, StoreError,
};

/// Of identical calls, of identical requests, and of the calls that had one grant in turn.
const MAX_LISTED: usize = 10;

#[derive(Serialize)]
pub struct Story {
    /// Oldest first.
    pub history: Vec<Event>,
    /// Denials first.
    pub identical_approvals: Vec<Approval>,
    /// Newest first, and without those in `history`.
    pub identical_calls: Vec<Call>,
}

#[derive(Serialize)]
pub struct Event {
    #[serde(flatten)]
    pub entry: HistoryEntry,
    /// The call that spent the grant, while the ledger has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
}

impl Story {
    pub async fn of_approval(store: &Store, approval: &Approval) -> Result<Self, StoreError> {
        let history = events(store, approval.id, &approval.origin).await?;
        let mut identical_calls = store.calls_like(approval.origin.clone(), MAX_LISTED).await?;
        identical_calls.retain(|call| call.approval != Some(approval.id));
        let identical_approvals = store.approvals_like(approval.id, MAX_LISTED).await?;
        Ok(Self { history, identical_approvals, identical_calls })
    }

    /// `approval` is the one that it spent.
    pub async fn of_call(
        store: &Store,
        call: &Call,
        approval: Option<&Approval>,
    ) -> Result<Self, StoreError> {
        let mut history = match approval {
            Some(approval) => events(store, approval.id, &call.origin).await?,
            None => Vec::new(),
        };
        if !history.iter().any(|event| event.entry.call() == Some(call.id)) {
            history.extend(store.history(call.id).await?.into_iter().map(Event::from));
        }
        let mut identical_calls = store.calls_like(call.origin.clone(), MAX_LISTED).await?;
        identical_calls.retain(|other| other.id != call.id);
        Ok(Self { history, identical_approvals: Vec::new(), identical_calls })
    }

    pub fn has_denial(&self) -> bool {
        self.identical_approvals.iter().any(|other| other.state == ApprovalState::Denied)
    }

    pub fn about_identical_approvals(&self) -> &'static str {
        match self.has_denial() {
            true => "The identical request has been denied.",
            false => "This caller has also made the identical request.",
        }
    }
}

impl Event {
    /// The decider's reason, or what became of the call.
    pub fn remark(&self) -> Option<String> {
        let fate = |call: &Call| match call.state {
            CallState::Running => "it is running",
            CallState::Unknown => "its outcome is unknown",
            CallState::Done => "it ran",
            CallState::NotDone => "it did not run, so the grant was given back",
            CallState::Unsent => "it was never sent, so the grant was given back",
        };
        let of_call = self.call.as_ref().map(|call| format!("call {}: {}", call.id, fate(call)));
        of_call.or_else(|| self.entry.reason.clone())
    }
}

impl From<HistoryEntry> for Event {
    fn from(entry: HistoryEntry) -> Self {
        Self { entry, call: None }
    }
}

/// An approval's own, with the resolutions of the calls that spent it.
async fn events(store: &Store, approval: ApprovalId, origin: &Origin) -> Result<Vec<Event>, StoreError> {
    let (spendings, decisions): (Vec<_>, Vec<_>) =
        store.history(approval).await?.into_iter().partition(|entry| entry.call().is_some());
    let mut events = Vec::from_iter(decisions.into_iter().map(Event::from));
    for entry in spendings.into_iter().rev().take(MAX_LISTED) {
        let Some(id) = entry.call() else { continue };
        let call = store.call_without_arguments(id).await?.filter(|call| call.origin.tenant == origin.tenant);
        if call.is_some() {
            events.extend(store.history(id).await?.into_iter().map(Event::from));
        }
        events.push(Event { entry, call });
    }
    events.sort_by_key(|event| event.entry.id);
    Ok(events)
}
