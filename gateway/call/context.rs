//! One call's facts, and the audit record that it ends in, whichever way it ends.

use std::sync::{Arc, OnceLock};

use tokio::time::timeout;

use super::{
    Client, Gateway, Reply, Request, admission,
    flow::Finding,
    input::Round,
    methods::{Method, Target},
    refusal::Refusal,
    sanitize,
};
use crate::{
    audit::{Event, Record},
    catalog::Offer,
    config::Budget,
    config::Stage,
    contract::Narrowing,
    flow::Hold,
    json::{Members, Text},
    model::{Digest, ItemKind, Principal, SideEffect},
    notify::Notice,
    record::{Encoded, FlowAction},
    store::{ApprovalId, CallId, Confirmed},
    telemetry::Ending,
    upstream::{RootsGuard, Upstream},
    wire::{RpcError, names::method},
};

/// How often a call starts over because its pin or policy changed while it waited.
const MAX_RESTARTS: u8 = 100;

/// A request for an item in its principal's view. Dropped unfinished, it records that the caller gave up.
pub(super) struct Call {
    gateway: Arc<Gateway>,
    request: Request,
    method: &'static dyn Method,
    target: Target,
    /// Of the canonical form of the arguments.
    args_hash: Digest,
    key: Option<String>,
    round: Round,
    confirmed: Option<Confirmed>,
    /// Its entry in the ledger, once it has one.
    id: Option<CallId>,
    roots: OnceLock<RootsGuard>,
    finding: OnceLock<Box<Finding>>,
    /// The arguments as records hold them.
    redacted: OnceLock<Box<Text>>,
    restarts: u8,
    is_agreed: bool,
    is_recorded: bool,
}

impl Call {
    /// Looks in the view and nowhere else, so hidden and unknown names take the same branch.
    pub async fn resolve(
        gateway: Arc<Gateway>,
        request: Request,
        method: &'static dyn Method,
    ) -> Result<Self, RpcError> {
        let mut target = method.resolve(&request).map_err(|name| gateway.not_found.answer(&request, name))?;
        if target.offer.has_other_versions() {
            Box::pin(await_first_listing(&request, &target.offer)).await;
            target.offer = target.offer.chosen_again(&request.identity().grants);
        }
        let (args_hash, round) = (hash(&target.arguments), Round::default());
        Ok(Self {
            gateway,
            request,
            method,
            target,
            args_hash,
            key: None,
            round,
            confirmed: None,
            id: None,
            roots: OnceLock::new(),
            finding: OnceLock::new(),
            redacted: OnceLock::new(),
            restarts: 0,
            is_agreed: false,
            is_recorded: false,
        })
    }

    /// Under the credentials, policies and pins that hold now.
    pub fn resolve_again(&mut self) -> Result<(), Refusal> {
        self.request.renew(&self.gateway).ok_or_else(admission::lapsed_credentials)?;
        let target = self.method.resolve(&self.request).map_err(|name| Refusal::Protocol(name.error()))?;
        let offer = target.offer.chosen_again(&self.request.identity().grants);
        self.args_hash = hash(&target.arguments);
        self.redacted.take();
        self.target = Target { offer, ..target };
        Ok(())
    }

    /// Reads what tells this call from others: its idempotency key, its input round and its repeat token.
    pub async fn identify(&mut self) -> Result<(), Refusal> {
        self.key = self.method.key(self)?;
        self.round = Round::of(self).await?;
        if let Some(token) = &self.target.repeat_token {
            self.confirmed = Box::pin(self.gateway.repeat_tokens.read(token)).await?;
        }
        Ok(())
    }

    /// With the version that fits what its upstream lists now. False if it has done so too often.
    pub fn start_over(&mut self) -> bool {
        self.target.offer = self.target.offer.chosen_again(&self.request.identity().grants);
        self.finding.take();
        self.restarts += 1;
        self.restarts <= MAX_RESTARTS
    }

    /// Drops the state and the answers of a round that the gateway itself began.
    pub fn forget_round(&mut self) {
        self.request.params.retain(|key| !matches!(key, "requestState" | "inputResponses"));
    }

    /// Its upstream keeps its client's roots until it ends.
    pub fn keep_roots(&self, roots: RootsGuard) {
        self.roots.get_or_init(|| roots);
    }

    pub fn roots(&self) -> Option<RootsGuard> {
        self.roots.get().cloned()
    }

    /// From here on, its records say what the data-flow rule found.
    pub fn note(&self, action: FlowAction, hold: Hold) {
        self.finding.get_or_init(|| Box::new(Finding { action, hold }));
    }

    /// The request that asked the person has paid the item's rate.
    pub fn set_agreed(&mut self, is_agreed: bool) {
        self.is_agreed = is_agreed;
    }

    /// Tells approvers that it waits for them.
    pub fn announce_approval(&self, id: ApprovalId) {
        let notice =
            Notice::Approval { id: &id.to_string(), principal: self.principal(), item: self.offer().id() };
        self.gateway.notifier.post(notice);
    }

    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn client(&self) -> &Client {
        &self.request.envelope.client
    }

    pub fn principal(&self) -> &Principal {
        self.request.principal()
    }

    pub fn method(&self) -> &'static dyn Method {
        self.method
    }

    pub fn offer(&self) -> &Offer {
        &self.target.offer
    }

    /// What the principal's groups and caller keep its arguments to.
    pub fn narrowings(&self) -> Vec<&Narrowing> {
        self.offer().narrowings(&self.request.identity().grants).map(|(_, narrowing)| narrowing).collect()
    }

    pub fn upstream(&self) -> &Arc<Upstream> {
        &self.offer().item().upstream
    }

    /// As sent, before any repair.
    pub fn arguments(&self) -> &Text {
        &self.target.arguments
    }

    pub fn args_hash(&self) -> Digest {
        self.args_hash
    }

    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub fn round(&self) -> &Round {
        &self.round
    }

    pub fn confirmed(&self) -> Option<Confirmed> {
        self.confirmed
    }

    /// The ledger's entry for its first round, which is the one that identical calls find.
    pub fn first_call(&self) -> Option<CallId> {
        self.round.first_call().or(self.id)
    }

    /// While it has an entry, the ledger records how it ends.
    pub fn set_entry(&mut self, id: Option<CallId>) {
        (self.id, self.is_recorded) = (id, id.is_some());
    }

    pub fn is_tool_call(&self) -> bool {
        self.method.name() == method::CALL_TOOL
    }

    /// Whether it may change something at the upstream.
    pub fn is_write(&self) -> bool {
        self.offer().side_effect() != SideEffect::Read
            && !matches!(self.method.name(), method::GET_TASK | method::READ_RESOURCE)
    }

    /// Whether a second run could do harm.
    pub fn is_ledgered(&self) -> bool {
        self.offer().side_effect().is_ledgered() && self.is_tool_call()
    }

    pub fn is_inspected(&self, stage: Stage) -> bool {
        self.offer().item().access.is_inspected(stage)
    }

    /// False where it only continues something that has been charged for.
    pub fn is_new_work(&self) -> bool {
        self.round.is_first()
            && self.restarts == 0
            && !self.is_agreed
            && !self.method.follows_a_task()
            && !self.follows_a_link()
    }

    /// Those that its reservation is charged to. One that starts over was given its charges back.
    pub fn budgets(&self) -> &[Budget] {
        let budgets = &self.offer().item().budgets;
        if !budgets.is_empty() && self.is_tool_call() && self.round.is_first() { budgets } else { &[] }
    }

    fn follows_a_link(&self) -> bool {
        self.method.name() == method::READ_RESOURCE
            && matches!(self.offer().id().kind, ItemKind::Tool | ItemKind::Prompt)
    }

    /// The caller has its answer, and must not be kept listening.
    pub fn stop_side_messages(&mut self) {
        self.request.envelope.client.side_messages = None;
    }

    /// Records the ending unless that is done, and words a refusal for the caller.
    pub fn finish(&mut self, ending: Result<Reply, Refusal>) -> Reply {
        if !std::mem::replace(&mut self.is_recorded, true) {
            self.describe(&ending, |record| self.gateway.audit.record(record));
        }
        let error = ending.as_ref().err().map(Refusal::error_type);
        let mut reply = ending.unwrap_or_else(|refusal| refusal.answering(self.method.name()).into());
        reply.ending = Ending { series: Some(self.offer().series(self.method.name())), error };
        reply
    }

    /// For a write that the ledger does not record. Returns once it is on disk that the call may be sent.
    pub async fn record_send(&self) -> Result<(), Refusal> {
        let recorded = self.gateway.audit.record_durably(&self.record(Event::Send)).await;
        recorded.map_err(|error| Refusal::Unrecordable(error.to_string()))
    }

    /// The record of an ending, for the ledger to commit along with it.
    pub fn encode_ending(&self, ending: &Result<Reply, Refusal>) -> Encoded {
        self.describe(ending, |record| self.gateway.audit.encode(record))
    }

    pub fn record_replay(&mut self, of: CallId) {
        self.is_recorded = true;
        let record = Record { outcome: Some("replayed"), ..self.record(Event::Call) };
        self.gateway.audit.record(&Record { call_id: Some(&of.to_string()), ..record });
    }

    pub fn record(&self, event: Event) -> Record<'_> {
        let pin = self.offer().pin();
        Record {
            scopes: self.principal().scopes.as_deref().filter(|_| event == Event::Call),
            item: Some(self.offer().id()),
            version: Some(&pin.version),
            pin: Some(pin.hash),
            reviewer: Some(&pin.sign_off.reviewer),
            code: self.upstream().code,
            name: (!self.is_tool_call()).then_some(self.method.name()),
            args_hash: Some(self.args_hash),
            arguments: self.offer().item().access.record_arguments.then(|| self.recorded_arguments().raw()),
            flow: self.finding.get().map(|finding| (finding.action, &finding.hold)),
            trace_id: self.request.trace_id(),
            ..self.request.record(event)
        }
    }

    fn recorded_arguments(&self) -> &Text {
        self.redacted.get_or_init(|| Box::new(sanitize::arguments(self)))
    }

    /// Hands `write` the record of an ending.
    fn describe<T>(&self, ending: &Result<Reply, Refusal>, write: impl FnOnce(&Record<'_>) -> T) -> T {
        match ending {
            Ok(Reply { outcome, .. }) => {
                let kept = self.gateway.catalog().config.settings.audit.include_results;
                let body = kept.then(|| outcome.as_ref().map_or_else(RpcError::to_text, Members::to_text));
                write(&Record {
                    outcome: Some(label(outcome)),
                    result: body.as_ref().map(Text::raw),
                    ..self.record(Event::Call)
                })
            }
            Err(refusal) => {
                let approval = refusal.approval().map(|id| id.to_string());
                write(&Record {
                    outcome: Some(refusal.code()),
                    reason: refusal.reason(),
                    approval_id: approval.as_deref(),
                    ..self.record(if refusal.may_have_run() { Event::Call } else { Event::Refusal })
                })
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.is_recorded {
            self.gateway.audit.record(&Record { outcome: Some("cancelled"), ..self.record(Event::Call) });
        }
    }
}

/// Which version a caller gets depends on which one the upstream runs.
async fn await_first_listing(request: &Request, offer: &Offer) {
    let (identity, upstream) = (request.identity(), &offer.item().upstream);
    if upstream.observed(identity.grants.tenant.as_deref()).is_none() {
        let _listed_or_down =
            timeout(upstream.settings.timeout, upstream.lease(&identity.principal, identity.bearer())).await;
    }
}

fn hash(arguments: &Text) -> Digest {
    Digest::of(arguments.raw().canonical().as_deref().unwrap_or(arguments.bytes()))
}

fn label(outcome: &Result<Members, RpcError>) -> &'static str {
    let Ok(result) = outcome else { return "upstream_error" };
    match result.text_of("resultType").as_deref() {
        Some("input_required") => "input_required",
        Some("task") => "task",
        _ if result.get("isError") == Some(&Text::TRUE) => "tool_error",
        _ => "ok",
    }
}
