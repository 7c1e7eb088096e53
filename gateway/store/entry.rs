//! The way into the ledger: whether a request may be sent, and the change that reserves it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    ApprovalId, CallId,
    approvals::{self, ApprovalRequest, ApprovalStatus, Grant},
    backend::params,
    budgets::{self, Charge, Expired, Shortfall, Standing},
    change::{Change, steps},
    error::Fault,
    holders::{self, Earlier, Finding, Vacancy},
    id::{Moment, micros},
    intent::Claim,
    origin::join_groups,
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
    pub charges: Vec<Charge>,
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
        "SELECT 1 FROM calls WHERE id = :call AND slot IS NOT NULL FOR UPDATE SKIP LOCKED";
    require insert_call(
        id: CallId, slot: Option<&[u8]>, lease: Moment, hold: i64, keyed: bool, approval: Option<ApprovalId>,
        predecessor: Option<CallId>, key: &Option<String>, arguments: Option<&[u8]>, first_round: Option<CallId>,
        caller: &str, subject: &Option<String>, tenant: &Option<String>, item: &str, version: &str, pin: &Digest,
        args_hash: &Digest, action: &Digest, person: &Option<String>, groups: &Option<String>,
    ) = "INSERT INTO calls (id, slot, state, held_until, hold, keyed, approval, predecessor, idempotency_key,
            arguments, first_round, caller, subject, tenant, item, version, pin, args_hash, action, person, group_names)
        VALUES (:id, :slot, 'running', :lease, :hold, :keyed, :approval, :predecessor, :key, :arguments,
            :first_round, :caller, :subject, :tenant, :item, :version, :pin, :args_hash, :action, :person, :groups)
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
        match budgets::standing(tx, &self.charges)? {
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
        let (claim, origin) = (&self.claim, &self.claim.origin);
        let (call, approval) = (CallId(change.new_id()), grant.map(|grant| grant.approval));
        vacancy.keep(change, claim)?;
        self.replaceable_first_round().map_or(Ok(()), |first| keep_in_slot(change, first))?;
        approval.map_or(Ok(()), |approval| approvals::keep_granted(change, approval))?;
        budgets::keep_room(change, &self.charges)?;

        vacancy.clear(change)?;
        let (lease, predecessor) = (change.clock.now + LEASE, vacancy.predecessor());
        insert_call(
            change,
            call,
            claim.slots()[0],
            lease,
            micros(self.retention),
            claim.keyed,
            approval,
            predecessor,
            &claim.key,
            self.sent.as_deref(),
            claim.first_round,
            &origin.caller,
            &origin.subject,
            &origin.tenant,
            &origin.item.to_string(),
            &origin.version.to_string(),
            &origin.pin,
            &origin.args_hash,
            &origin.action,
            &origin.person,
            &join_groups(&origin.groups),
        )?;
        budgets::charge(change, call, &self.charges)?;
        let mut record = self.record.of_call(&call.to_string());
        if let Some(Grant { approval, by }) = grant {
            approvals::move_state(change, *approval, "granted", "spent")?;
            record = record.approved(&approval.to_string(), by);
        }
        change.audit(&record)?;
        Ok(Entered { call, claim: Arc::clone(claim), approval, has_predecessor: predecessor.is_some() })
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
