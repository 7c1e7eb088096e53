//! Which round a call is in, and the sealed state that leads to the next.

use std::time::Duration;

use jiff::Timestamp;

use super::vet_questions;
use crate::{
    call::{Reply, context::Call, refusal::Refusal, response::upstream_error},
    json::{Members, ObjectWriter, Raw, Text, Value},
    model::Digest,
    store::CallId,
    upstream::Secrets,
    wire::{
        Capabilities, RpcError,
        names::{code, method},
    },
};

/// How long a person has to answer.
pub(super) const LIFETIME: Duration = Duration::from_secs(10 * 60);
const MAX_STATE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub(in crate::call) struct Round {
    /// How many times the call has come back.
    number: usize,
    name: Option<String>,
    /// The ledger's entry for the first round.
    first_call: Option<CallId>,
    expires: i64,
    parked: bool,
    /// The caller's answers were to the gateway's question, not to the upstream's.
    afresh: bool,
    vendors_state: Option<Text>,
}

impl Round {
    pub async fn of(call: &Call) -> Result<Self, Refusal> {
        let Some(sealed) = call.request().params.get("requestState").filter(|state| state.raw() != Raw::NULL)
        else {
            return Ok(Self::default());
        };
        let round = Self::open(call, sealed).await?;
        let answers =
            || call.request().params.get("inputResponses").into_iter().flat_map(|all| all.raw().members());
        let accepted = || {
            answers().next().is_some()
                && answers().all(|(_, answer)| answer.text_of("action").as_deref() == Some("accept"))
        };
        // Such a round is a fresh call to the upstream, which only the user's consent can justify.
        if round.afresh && !accepted() {
            return Err(Refusal::Protocol(RpcError::new(
                code::INTERNAL_ERROR,
                "The service needs a step that the user declined",
            )));
        }
        Ok(round)
    }

    /// A state opens only for the owner, item and arguments that it was sealed for.
    pub async fn open(call: &Call, sealed: &Text) -> Result<Self, Refusal> {
        let sealed = sealed.raw().as_str().ok_or_else(invalid_state)?;
        let state = Box::pin(call.gateway().sealer.open(
            call.request().identity(),
            |owner| context(call, owner),
            &sealed,
        ))
        .await?
        .ok_or_else(invalid_state)?;
        let number = |key| state.get(key).and_then(|number| number.raw().as_i64()).unwrap_or_default();
        Ok(Self {
            number: number("round").try_into().map_err(|_| invalid_state())?,
            name: state.text_of("name").map(Into::into),
            first_call: state.text_of("first").and_then(|id| id.parse().ok()),
            expires: number("expires"),
            parked: state.get("parked").is_some(),
            afresh: state.get("afresh").is_some(),
            vendors_state: state.get("state").cloned(),
        })
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn first_call(&self) -> Option<CallId> {
        self.first_call
    }

    /// Whether its first round had a reservation. What that spent pays for each later round once.
    pub fn is_single_use(&self) -> bool {
        self.first_call.is_some()
    }

    pub fn is_first(&self) -> bool {
        self.number == 0
    }

    pub fn is_parked(&self) -> bool {
        self.parked
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn has_expired(&self) -> bool {
        !self.is_first() && Timestamp::now().as_second() > self.expires
    }

    pub fn check_expiry(&self) -> Result<(), Refusal> {
        // A parked call that has expired is found missing, which says more about its outcome.
        let valid = self.parked || !self.has_expired();
        if valid { Ok(()) } else { Err(invalid_state()) }
    }

    /// Adds what a modern upstream needs to go on where it left off.
    pub fn continue_in(&self, params: &mut Members, sent: &Members, capabilities: Capabilities) {
        let may_be_asked = !self.is_first() || capabilities.has(Capabilities::INPUT);
        if let Some(responses) = sent.get("inputResponses").filter(|_| may_be_asked && !self.afresh) {
            params.set("inputResponses", responses.clone());
        }
        if let Some(state) = &self.vendors_state {
            params.set("requestState", state.clone());
        }
    }
}

/// A modern upstream's `input_required`.
pub(in crate::call) async fn ask_on(
    call: &Call,
    result: &Members,
    secrets: &Secrets,
) -> Result<Reply, Refusal> {
    check_round_limit(call)?;
    let questions = vet_questions(call, result.get("inputRequests"), secrets)?;
    let state = match result.get("requestState").filter(|state| state.raw() != Raw::NULL) {
        // The next round would be the very same request, which is a second call.
        None if questions == Text::EMPTY_OBJECT => {
            return Err(Refusal::InvalidResult("it asked for input without saying which".into()));
        }
        Some(state) if state.bytes().len() > MAX_STATE_BYTES => {
            return Err(Refusal::InvalidResult("its state is too long".into()));
        }
        Some(state) => Members::default().with("state", state.clone()),
        None => Members::default(),
    };
    Ok(input_required(call, questions, state, &new_name()?).await?.into())
}

/// A 2025-11-25 upstream's error that asks the user to visit a page, and then to call again.
pub(in crate::call) async fn ask_to_visit(
    call: &Call,
    error: &RpcError,
    secrets: &Secrets,
) -> Result<Reply, Refusal> {
    let mut questions = ObjectWriter::new();
    let pages = error
        .data
        .as_ref()
        .and_then(|data| data.raw().get("elicitations"))
        .into_iter()
        .flat_map(Raw::elements);
    for (index, page) in pages.enumerate() {
        questions.object(&format!("page-{index}"), |out| {
            _ = out.string("method", method::ELICIT).raw("params", page)
        });
    }
    check_round_limit(call)?;
    let questions = vet_questions(call, Some(&questions.finish()), secrets)?;
    if questions == Text::EMPTY_OBJECT {
        return Ok(upstream_error(call, error.clone(), secrets).into());
    }
    Ok(input_required(call, questions, Members::default().with("afresh", Text::TRUE), &new_name()?)
        .await?
        .into())
}

fn check_round_limit(call: &Call) -> Result<(), Refusal> {
    if call.round().number >= call.gateway().limits.input_rounds {
        return Err(Refusal::InvalidResult("it came back for input too many times".into()));
    }
    Ok(())
}

pub(super) async fn input_required(
    call: &Call,
    questions: Text,
    state: Members,
    name: &str,
) -> Result<Members, Refusal> {
    let number = |value: i64| Value::from(value).to_text();
    let mut state = state
        .with("round", number(i64::try_from(call.round().number).unwrap_or(i64::MAX - 1) + 1))
        .with("name", Text::string(name))
        .with("expires", number(Timestamp::now().as_second().saturating_add_unsigned(LIFETIME.as_secs())));
    if let Some(first) = call.first_call() {
        state.set("first", Text::string(&first.to_string()));
    }
    let sealed =
        call.gateway().sealer.seal(call.request().identity(), |owner| context(call, owner), &state).await?;
    let mut result = Members::default().with("resultType", Text::string("input_required"));
    if questions != Text::EMPTY_OBJECT {
        result.set("inputRequests", questions);
    }
    Ok(result.with("requestState", sealed))
}

fn context(call: &Call, owner: Digest) -> Digest {
    let item = call.offer().id().to_string();
    Digest::of_parts([
        b"round",
        call.method().name().as_bytes(),
        owner.as_bytes(),
        item.as_bytes(),
        call.args_hash().as_bytes(),
    ])
}

pub(super) fn new_name() -> Result<String, Refusal> {
    let mut name = [0; 16];
    aws_lc_rs::rand::fill(&mut name).map_err(Refusal::unavailable)?;
    Ok(hex::encode(name))
}

fn invalid_state() -> Refusal {
    Refusal::invalid_params("Invalid or expired requestState")
}
