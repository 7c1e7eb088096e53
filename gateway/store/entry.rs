//! The way into the ledger: whether a request may be sent, and the change that reserves it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    ApprovalId, CallId, CallState, Origin,
    approvals::{self, ApprovalRequest, ApprovalStatus, Grant},
    backend::params,
    budgets::{self, Charge, Expired, Shortfall, Standing},
    change::{Change, steps},
    error::Fault,
    history,
    holders::{self, Earlier, Finding, Vacancy},
    id::{Moment, micros},
    intent::Claim,
    origin::join_names,
    permit::{Entered, LEASE},
    transaction::Transaction,
};
use crate::{model::Digest, record::Encoded};

/// All that is needed to reserve a call.
pub(super) struct Entry {
    pub claim: Arc<Claim>,
    /// The arguments as the store keeps them.
    pub sent: Option<Bytes>,
    pub approval: Option<ApprovalRequest>,
    pub charges: Option<Arc<[Charge]>>,
    /// Otherwise it is of a safe class and here only to be charged or to spend a round. It is entered as done,
    /// and so is never unknown.
    pub is_tracked: bool,
    pub retention: Duration,
    pub record: Encoded,
}

/// What to do about an entry, going by what was read.
pub(super) enum Assessment {
    Reserve(Vacancy, Option<Grant>),
    AskApproval(Vacancy),
    /// These must leave their budget before it has room.
    Prune(Vec<Expired>),
    Repeat(Earlier),
    Pending(ApprovalId),
    Denied(ApprovalId),
    TooManyApprovals,
    OverBudget(Shortfall),
    Superseded,
}

steps! {
    require keep_in_slot(call: CallId) =
        "SELECT 1 FROM calls WHERE id = :call AND length(slot) > 0 FOR UPDATE SKIP LOCKED";
    require insert_call(
        id: CallId, slot: Option<&[u8]>, state: &str, lease: Moment, hold: i64, keyed: bool, approval: Option<ApprovalId>,
        predecessor: Option<CallId>, key: &Option<String>, arguments: Option<&[u8]>, first_round: Option<CallId>,
        caller: &str, subject: &Option<String>, tenant: &Option<String>, item: &str, version: &str, pin: &Digest,
        args_hash: &Digest, action: &Digest, person: &Option<String>, groups: &Option<String>,
        names: &Option<String>, issuer: &Option<String>,
    ) = "INSERT INTO calls (id, slot, state, held_until, hold, keyed, approval, predecessor, idempotency_key,
            arguments, first_round, caller, subject, tenant, item, version, pin, args_hash, action, person, group_names,
            names, issuer)
        VALUES (:id, :slot, :state, :lease, :hold, :keyed, :approval, :predecessor, :key, :arguments,
            :first_round, :caller, :subject, :tenant, :item, :version, :pin, :args_hash, :action, :person, :groups,
            :names, :issuer)
        ON CONFLICT DO NOTHING";
}

impl Entry {
    /// Most calls are new and within their budgets. They are reserved on that guess, with no read.
    pub fn guess(&self) -> Option<Assessment> {
        let is_plain = self.approval.is_none() && self.claim.confirmed.is_none();
        is_plain.then(|| Assessment::Reserve(Vacancy::default(), None))
    }

    pub fn assess(&self, tx: &mut Transaction<'_>) -> Result<Assessment, Fault> {
        let vacancy = match holders::find(tx, &self.claim, None)? {
            Finding::Fresh(vacancy) => vacancy,
            Finding::Earlier(earlier) => return Ok(Assessment::Repeat(earlier)),
        };
        let in_slot = "SELECT id FROM calls WHERE id = ?1 AND slot IS NOT NULL";
        if let Some(first) = self.replaceable_first_round()
            && tx.first(in_slot, params![first], |_| Ok(()))?.is_none()
        {
            return Ok(Assessment::Superseded);
        }
        // Nobody should be asked to approve a call that a budget would refuse.
        match budgets::standing(tx, self.charges.as_deref().unwrap_or_default())? {
            Standing::Within => {}
            Standing::Prune(expired) => return Ok(Assessment::Prune(expired)),
            Standing::Over(shortfall) => return Ok(Assessment::OverBudget(shortfall)),
        }
        let Some(request) = &self.approval else { return Ok(Assessment::Reserve(vacancy, None)) };
        Ok(match request.status(tx, &self.claim)? {
            ApprovalStatus::Granted(grant) => Assessment::Reserve(vacancy, Some(grant)),
            ApprovalStatus::Unasked => Assessment::AskApproval(vacancy),
            ApprovalStatus::Pending(approval) => Assessment::Pending(approval),
            ApprovalStatus::Denied(approval) => Assessment::Denied(approval),
            ApprovalStatus::TooMany => Assessment::TooManyApprovals,
        })
    }

    /// Reserves the call, spends its approval and its repeat token, charges its budgets and records it for audit.
    pub fn reserve(
        &self,
        change: &mut Change<'_>,
        vacancy: &Vacancy,
        grant: Option<&Grant>,
    ) -> Result<Entered, Fault> {
        let claim = &self.claim;
        let (call, approval) = (CallId(change.new_id()), grant.map(|grant| grant.approval));
        vacancy.keep(change, claim)?;
        self.replaceable_first_round().map_or(Ok(()), |first| keep_in_slot(change, first))?;
        approval.map_or(Ok(()), |approval| approvals::keep_granted(change, approval))?;
        budgets::keep_room(change, self.charges.as_deref().unwrap_or_default())?;

        let row = CallRow {
            slot: claim.slots()[0].filter(|_| vacancy.is_empty()),
            state: if self.is_tracked { CallState::Running } else { CallState::Done },
            // One that is entered as done may never be settled, and its round must stay spent.
            lease: if self.is_tracked || claim.slot.is_none() { LEASE } else { self.retention },
            hold: micros(self.retention),
            approval,
            predecessor: vacancy.predecessor(),
            sent: self.sent.as_deref(),
        };
        row.insert(change, call, claim)?;
        if !vacancy.is_empty() {
            vacancy.hand_over(change, call, claim)?;
        }
        budgets::charge(change, call, self.charges.as_deref().unwrap_or_default())?;
        let mut record = self.record.of_call(&call.to_string());
        if let Some(Grant { approval, by, by_name }) = grant {
            approvals::move_state(change, *approval, "granted", "spent")?;
            history::add_spending(change, *approval, call, &claim.origin.caller)?;
            record = record.approved(&approval.to_string(), by, by_name.as_deref());
        }
        change.audit(&record)?;
        Ok(Entered {
            call,
            claim: Arc::clone(claim),
            approval,
            charges: self.charges.clone(),
            has_predecessor: row.predecessor.is_some(),
            is_tracked: self.is_tracked,
        })
    }

    /// Opens an approval, unless an identical request has got further in the meantime.
    pub fn ask(&self, change: &mut Change<'_>, vacancy: &Vacancy) -> Result<Option<ApprovalId>, Fault> {
        vacancy.keep(change, &self.claim)?;
        self.approval.as_ref().map(|request| request.open(change, &self.claim)).transpose()
    }

    fn replaceable_first_round(&self) -> Option<CallId> {
        self.claim.first_round.filter(|_| self.claim.can_be_superseded)
    }
}

/// For a reservation whose commit is in doubt, and may yet happen. Taking its id waits for it or defeats it.
pub(super) fn forestall(change: &mut Change<'_>, Entered { call, claim, .. }: &Entered) -> Result<(), Fault> {
    let row = CallRow {
        slot: None,
        state: CallState::Unsent,
        lease: LEASE,
        hold: 0,
        approval: None,
        predecessor: None,
        sent: None,
    };
    row.insert(change, *call, claim)
}

/// The columns that do not follow from the claim.
struct CallRow<'a> {
    slot: Option<&'a [u8]>,
    state: CallState,
    lease: Duration,
    hold: i64,
    approval: Option<ApprovalId>,
    predecessor: Option<CallId>,
    sent: Option<&'a [u8]>,
}

impl CallRow<'_> {
    /// Stops the change if the id or the slot is taken.
    fn insert(&self, change: &mut Change<'_>, call: CallId, claim: &Claim) -> Result<(), Fault> {
        let Origin {
            caller,
            subject,
            tenant,
            item,
            version,
            pin,
            args_hash,
            action,
            person,
            groups,
            names,
            issuer,
        } = &claim.origin;
        insert_call(
            change,
            call,
            self.slot,
            self.state.as_str(),
            change.clock.now + self.lease,
            self.hold,
            claim.keyed,
            self.approval,
            self.predecessor,
            &claim.key,
            self.sent,
            claim.first_round,
            caller,
            subject,
            tenant,
            &item.to_string(),
            &version.to_string(),
            pin,
            args_hash,
            action,
            person,
            &join_names(groups),
            &join_names(names),
            issuer,
        )
    }
}
