//! Every check, for every method and every way in. Each step returns a value that the next one needs.
//!
//! A sender is [charged](charge) before its request is read, the [request](admit_request) gets a view, and a
//! [call](admit_call) for an item in that view is checked. What has waited is [admitted again](readmit).

use std::{net::IpAddr, sync::Arc, time::Duration};

use super::{
    Envelope, Gateway, Reply, Request, budgets,
    context::Call,
    flow,
    not_found::{NotFound, Sought},
    refusal::Refusal,
};
use crate::{
    audit::{Event, Record},
    auth::Identity,
    catalog::Offer,
    config::{Approval, Rate},
    json::Members,
    model::{Digest, ItemKind, Principal},
    telemetry::Rejection,
    wire::{RpcError, names::code},
};

/// A sender whose rate has paid for one request.
pub struct Charged {
    identity: Arc<Identity>,
    source: Option<IpAddr>,
}

/// The caller's rate is used up.
pub struct OverRate {
    pub wait: Duration,
}

/// A call that has passed [`admit_call`]. No message for an upstream can be made without it.
pub(super) struct Admitted(());

pub async fn charge(
    gateway: &Gateway,
    identity: Arc<Identity>,
    source: Option<IpAddr>,
) -> Result<Charged, OverRate> {
    let charged = match identity.rate {
        Some(rate) if rate.is_stored() => Box::pin(charge_stored(gateway, &identity.principal, rate)).await,
        Some(rate) => gateway.rates.charge(rate, identity.principal.id()),
        None => Ok(()),
    };
    let Err(wait) = charged else { return Ok(Charged { identity, source }) };
    Rejection::Rate.count();
    if gateway.audit.admit().await.is_ok() {
        gateway.audit.record(&Record {
            who: (&identity.principal).into(),
            source,
            outcome: Some("rate_limited"),
            reason: Some("the caller's rate"),
            ..Record::new(Event::Refusal)
        });
    }
    Err(OverRate { wait })
}

/// It comes before any name is looked up, so that a refusal is the same for every name.
pub async fn admit_request(
    gateway: &Gateway,
    sender: Charged,
    method: &str,
    params: Members,
    envelope: Envelope,
) -> Result<Request, Box<Reply>> {
    if gateway.audit.admit().await.is_err() {
        let refusal = Refusal::Unrecordable("the audit log cannot be written".into());
        return Err(Box::new(refusal.answering(method).into()));
    }
    let request = Request::new(gateway, sender, params, envelope);
    match &request.envelope.toolset {
        // Whether it does not exist or all of it is hidden.
        Some(name) if request.view().is_empty() => {
            Err(Box::new(gateway.not_found.answer(&request, NotFound::new(Sought::Toolset, name)).into()))
        }
        _ => Ok(request),
    }
}

pub(super) fn admit_call(call: &Call) -> Result<Admitted, Refusal> {
    check_approval_rule(call.offer())?;
    check_suspension(call)?;
    call.round().check_expiry()?;
    charge_item(call)?;
    flow::check_request(call)?;
    Ok(Admitted(()))
}

/// A tool's stored rate is charged with its reservation. This is for the items that get none.
pub(super) async fn charge_stored_rate(call: &Call) -> Result<(), Refusal> {
    for rate in call.offer().item().budgets.iter().filter(|_| !call.is_tool_call() && call.is_new_work()) {
        let counted = budgets::count(call.gateway(), call.principal(), rate).await?;
        counted.map_err(|wait| Refusal::RateLimited(wait, "the item's rate"))?;
    }
    Ok(())
}

/// Comes after any wait, and last before a call is sent or an earlier result is shown. The call takes on the
/// rights and the pin that hold now. [`Refusal::Changed`] says that it was checked under others.
pub(super) fn readmit(call: &mut Call) -> Result<(), Refusal> {
    if !call.request().is_current(call.gateway()) {
        let (offer, identity) = (call.offer().clone(), Arc::clone(call.request().identity()));
        let had_untrusted_item = call.request().view().has_untrusted_item();
        call.resolve_again()?;
        let is_newly_exposed =
            offer.item().flow.is_some() && !had_untrusted_item && call.request().view().has_untrusted_item();
        if is_newly_exposed || !call.offer().has_terms_of(&offer) || *call.principal() != identity.principal {
            return Err(Refusal::Changed);
        }
    }
    Ok(())
}

/// Unlike the other checks, it does not keep a repeat from its result.
pub(super) fn check_suspension(call: &Call) -> Result<(), Refusal> {
    if call.gateway().is_suspended(call.offer().id()) {
        return Err(Refusal::Withheld("suspended".into()));
    }
    Ok(())
}

pub(super) fn lapsed_credentials() -> Refusal {
    let advice = "Nothing was run: the credentials have expired, or been revoked or suspended. Call again with new ones";
    Refusal::Protocol(RpcError::new(code::REFUSED, advice))
}

fn check_approval_rule(offer: &Offer) -> Result<(), Refusal> {
    if offer.id().kind == ItemKind::Tool || offer.item().access.approval == Approval::Never {
        return Ok(());
    }
    Err(Refusal::Withheld("only tool calls can be approved; remove `approval` from its rule".into()))
}

/// Without the store nothing is known of what is left, so the caller must come back.
async fn charge_stored(gateway: &Gateway, principal: &Principal, rate: Rate) -> Result<(), Duration> {
    let Some(rate) = rate.as_budget(&principal.caller) else { return Ok(()) };
    budgets::count(gateway, principal, &rate).await.unwrap_or(Err(Duration::from_secs(1)))
}

fn charge_item(call: &Call) -> Result<(), Refusal> {
    let Some(rate) = call.offer().item().access.rate.filter(|rate| !rate.is_stored() && call.is_new_work())
    else {
        return Ok(());
    };
    let item = call.offer().id().to_string();
    let account = Digest::of_parts([&call.principal().id().as_bytes()[..], item.as_bytes()]);
    call.gateway().rates.charge(rate, account).map_err(|wait| Refusal::RateLimited(wait, "the item's rate"))
}

impl Charged {
    pub fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    /// Where the request came from, if over the network.
    pub fn source(&self) -> Option<IpAddr> {
        self.source
    }

    pub(super) fn into_identity(self) -> Arc<Identity> {
        self.identity
    }
}

/// For a transport that has no status code to say it with.
impl From<OverRate> for RpcError {
    fn from(OverRate { wait }: OverRate) -> Self {
        Refusal::RateLimited(wait, "the caller's rate").into_error()
    }
}
