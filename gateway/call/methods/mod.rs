//! Each method finds its item, builds its parameters and shapes its result. The pipeline does the rest.

mod builtin;
pub mod completion;
pub mod list;
pub mod prompt;
pub mod resource;
pub mod skill;
pub mod task;
pub mod tool;

use super::{
    Request,
    admission::Admitted,
    context::Call,
    flow::Rule,
    not_found::NotFound,
    refusal::Refusal,
    reservation::Reservable,
    response,
    send::{Repeatable, VerifiedSession},
};
use crate::{
    catalog::Offer,
    flow::Hold,
    json::{Members, Raw, Text},
    store::CallId,
    upstream::{Listing, Outgoing},
};

/// A kind of request for one item.
pub(super) trait Method: Sync {
    fn name(&self) -> &'static str;

    /// Looks in the request's view. It runs again whenever a call that waited is admitted again.
    fn resolve(&self, request: &Request) -> Result<Target, NotFound>;

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal>;

    /// Whether the data-flow rule finds fault with what the request carries.
    fn judge(&self, call: &Call, rule: Rule<'_>) -> Option<Hold> {
        rule.judge(|_| call.arguments().clone())
    }

    /// The idempotency key.
    fn key(&self, _: &Call) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    /// The last look at a message, beside what its session lists.
    fn check_listing(&self, _: &Call, _: &Outgoing, _: &Listing) -> Result<(), Refusal> {
        Ok(())
    }

    /// Checks and cleans a finished result. `members` is `result`, already split.
    fn shape(
        &self,
        call: &Call,
        result: &Text,
        members: Members,
        session: &VerifiedSession,
    ) -> Result<Members, Refusal> {
        Ok(response::clean(call, result, members, session))
    }

    /// The ledgered call that a result shows to have ended, if that is not this one.
    fn ended_call(&self, _: &Call, _: &Members) -> Option<CallId> {
        None
    }

    fn follows_a_task(&self) -> bool {
        false
    }
}

/// What a request asks for.
pub(super) struct Target {
    pub offer: Offer,
    /// What the audit log hashes, and what makes two calls the same.
    pub arguments: Text,
    /// Taken out of the arguments.
    pub repeat_token: Option<String>,
}

pub(super) enum Prepared {
    Direct(Action),
    Reservable(Box<Reservable>),
}

pub(super) enum Action {
    Send(Repeatable),
    ServeFromPin(Members),
    /// To the upstream's own URI.
    Subscribe(String),
}

impl Target {
    fn new(offer: &Offer, arguments: Text) -> Self {
        Self { offer: offer.clone(), arguments, repeat_token: None }
    }
}

impl Prepared {
    fn send(call: &Call, admitted: Admitted, params: Members) -> Self {
        Self::Direct(Action::Send(Repeatable::new(call, admitted, params)))
    }
}

fn arguments_of(request: &Request) -> Text {
    request
        .params
        .get("arguments")
        .filter(|sent| sent.raw() != Raw::NULL)
        .cloned()
        .unwrap_or(Text::EMPTY_OBJECT)
}
