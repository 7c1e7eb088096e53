//! Deciding, with a true answer for a decision that comes twice or too late.

use crate::store::{
    Act, ApprovalId, ApprovalState, CallId, CallState, Decider, Decision, DecisionError, GrantError,
    HistoryEntry, Resolution, ResolutionError, Store, StoreError, TrustId, TrustTime,
};

pub enum Ruling {
    Made,
    /// The decider had made it already, and it stands. With who, when and why.
    Repeated(String),
    /// With the state that it is in, and the decisions that led there.
    TooLate {
        state: &'static str,
        decisions: Vec<String>,
    },
    OwnRequest,
    /// The call is held for something other than its destinations.
    NothingToTrust,
    Missing,
}

pub async fn grant(
    store: &Store,
    id: ApprovalId,
    decider: Decider,
    trust: Option<TrustTime>,
) -> Result<Ruling, StoreError> {
    let state = match store.grant(id, decider.clone(), trust).await? {
        Ok(()) => return Ok(Ruling::Made),
        Err(GrantError::NothingToTrust) => return Ok(Ruling::NothingToTrust),
        Err(GrantError::Decision(DecisionError::NoSuchApproval)) => return Ok(Ruling::Missing),
        Err(GrantError::Decision(DecisionError::OwnRequest)) => return Ok(Ruling::OwnRequest),
        Err(GrantError::Decision(DecisionError::Closed(state))) => state,
    };
    let history = store.history(id).await?;
    let is_whole = trust.is_none() || history.iter().any(|entry| entry.outcome == Act::Trusted);
    let stands = is_whole && matches!(state, ApprovalState::Granted | ApprovalState::Spent);
    Ok(second(&history, &decider, |act| stands && act == Act::Granted, state.as_str()))
}

/// Also withdraws a grant. With `is_own`, it is the answer of the person who asked, and does not last.
pub async fn deny(
    store: &Store,
    id: ApprovalId,
    decider: Decider,
    is_own: bool,
) -> Result<Ruling, StoreError> {
    let denied = match is_own {
        true => store.decline(id, decider.clone()).await?,
        false => store.decide(id, Decision::Deny, decider.clone()).await?,
    };
    Ok(match denied {
        Ok(()) => Ruling::Made,
        Err(DecisionError::NoSuchApproval) => Ruling::Missing,
        Err(DecisionError::OwnRequest) => Ruling::OwnRequest,
        Err(DecisionError::Closed(state)) => {
            let is_meant =
                |act| state == ApprovalState::Denied && matches!(act, Act::Denied | Act::Withdrawn);
            second(&store.history(id).await?, &decider, is_meant, state.as_str())
        }
    })
}

pub async fn resolve(
    store: &Store,
    id: CallId,
    resolution: Resolution,
    decider: Decider,
) -> Result<Ruling, StoreError> {
    Ok(match store.resolve(id, resolution, decider.clone()).await? {
        Ok(()) => Ruling::Made,
        Err(ResolutionError::NoSuchCall) => Ruling::Missing,
        Err(ResolutionError::NotUnknown(state)) => {
            // A late answer from the upstream outranks an operator's word.
            let stands = matches!(
                (resolution, state),
                (Resolution::Done, CallState::Done) | (Resolution::NotDone, CallState::NotDone)
            );
            let is_meant = |act| stands && act == Act::from(resolution);
            second(&store.history(id).await?, &decider, is_meant, state.as_str())
        }
    })
}

pub async fn end_trust(store: &Store, id: TrustId, decider: Decider) -> Result<Ruling, StoreError> {
    if store.end_trust(id, decider.clone()).await?.is_some() {
        return Ok(Ruling::Made);
    }
    let history = store.history(id).await?;
    let is_ending = |act| act == Act::TrustEnded;
    Ok(match history.iter().any(|entry| is_ending(entry.outcome)) {
        true => second(&history, &decider, is_ending, "ended"),
        false => Ruling::Missing,
    })
}

/// For a decision that found the matter closed.
fn second(
    history: &[HistoryEntry],
    decider: &Decider,
    is_meant: impl Fn(Act) -> bool,
    state: &'static str,
) -> Ruling {
    if let Some(own) = history.iter().find(|entry| entry.is_by(decider) && is_meant(entry.outcome)) {
        return Ruling::Repeated(own.told_to(decider));
    }
    let decisions = history.iter().filter(|entry| entry.outcome != Act::Spent);
    Ruling::TooLate { state, decisions: decisions.map(|entry| entry.told_to(decider)).collect() }
}
