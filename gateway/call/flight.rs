//! Getting a request to its upstream and waiting for it, with the retries that its class allows.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Reply, refusal::Refusal, rounds::Round, trail::Call};
use crate::{
    catalog::{Offer, Standing},
    json::{Members, Text},
    telemetry::{Ending, Operation, Trace},
    upstream::{Audience, Cause, Event, Exchange, Failure, Lease, Outgoing, Slot},
    wire::{self, Capabilities, RpcError, names::method},
};

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(40);
/// How often a slow call looks whether the gateway has stopped. Being told would cost every call a shared lock.
const GLANCE: Duration = Duration::from_millis(250);

/// A request that has been handed to the upstream. Dropping it cancels the request.
pub(super) struct Flight {
    pub exchange: Exchange,
    pub lease: Lease,
    /// The version that this very session runs.
    pub live: Offer,
    /// Given up while only a late result is awaited.
    pub slot: Option<Slot>,
}

/// How a wait for the upstream ended.
pub(super) enum Arrival {
    Answer(Result<Text, RpcError>),
    /// A vetted question for the caller: the upstream's id for it, and the request.
    Question(Text, Text),
    Unreadable(Cause),
    Lost(Cause),
    TimedOut,
}

impl Arrival {
    fn error_type(&self) -> Option<&'static str> {
        match self {
            Self::Answer(answer) => answer.as_ref().err().map(Ending::code),
            Self::Question(..) => None,
            Self::Unreadable(_) => Some("invalid_result"),
            Self::Lost(_) | Self::TimedOut => Some("outcome_unknown"),
        }
    }
}

impl Call {
    pub(super) fn address(&self, mut params: Members, round: &Round) -> Outgoing {
        let client = &self.request.client;
        let tasks = if self.method == method::CALL_TOOL || self.method.starts_with("tasks/") {
            Capabilities::TASKS
        } else {
            Capabilities::NONE
        };
        let capabilities = client.capabilities.and(self.offer.item().upstream.allowed.or(tasks));
        round.continue_in(&mut params, &self.request.params, capabilities);
        Outgoing {
            audience: Audience {
                principal: Some(self.principal().id()),
                capabilities,
                logs: client.logs,
                progress: client.progress_token.is_some(),
            },
            once: self.offer.side_effect().is_ledgered() && self.method == method::CALL_TOOL,
            trace: self.request.trace.as_ref().map(Trace::onward),
            ..Outgoing::new(self.method, params)
        }
    }

    /// For requests that do no harm when they run twice.
    pub(super) async fn send_freely(&self, outgoing: &Outgoing, round: &Round) -> Result<Reply, Refusal> {
        let (flight, arrival) = self.fly(outgoing, round).await?;
        self.land(flight, arrival, round).await
    }

    /// Sends until something other than a fault comes back. An error means that a request marked
    /// `once` never left; such a request is never sent again after it may have.
    pub(super) async fn fly(&self, outgoing: &Outgoing, round: &Round) -> Result<(Flight, Arrival), Refusal> {
        let (breaker, principal) =
            (self.offer.item().upstream.breaker(self.principal()), self.principal().id());
        if !round.is_parked() && breaker.is_some_and(|breaker| !breaker.admits(principal)) {
            return Err(Refusal::unavailable("its breaker is open"));
        }
        let operation = Operation::sending(self.offer.series(self.method), outgoing.trace.as_deref());
        let flown = self.persist(outgoing, round).await;
        match (&flown, breaker) {
            (
                Ok((_, Arrival::Lost(_) | Arrival::TimedOut))
                | Err(Refusal::Unanswered(_) | Refusal::Unavailable(_)),
                Some(breaker),
            ) => breaker.failed(principal),
            (Ok(_), Some(breaker)) => breaker.answered(),
            _ => {}
        }
        operation.end(Ending::of(match &flown {
            Ok((_, arrival)) => arrival.error_type(),
            Err(refusal) => Some(refusal.error_type()),
        }));
        flown
    }

    async fn persist(&self, outgoing: &Outgoing, round: &Round) -> Result<(Flight, Arrival), Refusal> {
        if round.is_parked() {
            let mut flight = Box::pin(self.unpark(round)).await?;
            let arrival = self.follow(&mut flight, round).await;
            return Ok((flight, arrival.unwrap_or_else(Arrival::Lost)));
        }
        let (mut attempt, mut unanswered) = (1, None);
        loop {
            let cause = match self.launch(outgoing).await? {
                Err(unsent) => unsent,
                Ok(mut flight) => match self.follow(&mut flight, round).await {
                    Err(unsent) => unsent,
                    Ok(arrival) => {
                        let cause = match arrival {
                            Arrival::Lost(cause) if !outgoing.once => cause,
                            Arrival::TimedOut if !outgoing.once => Cause::new(TIMED_OUT),
                            arrival => return Ok((flight, arrival)),
                        };
                        unanswered = Some(Refusal::Unanswered(cause.to_string()));
                        cause
                    }
                },
            };
            let cause = self.check_login(cause)?;
            if attempt == ATTEMPTS
                || self.offer.item().upstream.is_shut_down()
                || !self.gateway.rates.may_retry(self.principal().id())
            {
                return Err(unanswered.unwrap_or_else(|| Refusal::unavailable(cause)));
            }
            sleep((FIRST_PAUSE * attempt.pow(2)).mul_f32(0.5 + fastrand::f32())).await;
            attempt += 1;
        }
    }

    /// An open session whose own listing honours the caller's version.
    pub(super) async fn verified_session(&self) -> Result<Result<(Lease, Offer), Cause>, Refusal> {
        let item = self.offer.item();
        let verifying = async {
            let lease = item.upstream.lease(self.principal(), self.request.identity.bearer()).await?;
            let listing = lease.verified().await?;
            Ok((item.standing(&listing).map_err(Cause::clone)?, lease))
        };
        let (standing, lease) = match verifying.await {
            Ok(verified) => verified,
            Err(cause) => return self.check_login(cause).map(Err),
        };
        Ok(Ok((lease, self.honoured(standing)?)))
    }

    /// The version that the upstream runs, if that keeps the promises of the caller's.
    pub(super) fn honoured(&self, standing: Standing) -> Result<Offer, Refusal> {
        self.offer.honoured_by(standing).ok_or(Refusal::Withheld(match standing {
            Standing::Changed => "its live definition has drifted from the pins".into(),
            Standing::Gone => "the upstream no longer lists it".into(),
            Standing::Pinned(_) | Standing::RidingOut(_) => {
                "the upstream runs no version that meets the caller's `uses`".into()
            }
        }))
    }

    /// Passes on a cause for which another attempt could help.
    pub(super) fn check_login(&self, cause: Cause) -> Result<Cause, Refusal> {
        let Some(scopes) = cause.login() else { return Ok(cause) };
        let (catalog, upstream) = (self.gateway.catalog(), &self.offer.item().upstream.name);
        let link = self.gateway.vault.link(&catalog.config.settings, upstream, self.principal(), scopes);
        Err(Refusal::LoginRequired { url: link.map(String::from), reason: cause.to_string() })
    }

    /// Nothing has been sent unless this returns a flight. The inner error is worth another attempt.
    async fn launch(&self, outgoing: &Outgoing) -> Result<Result<Flight, Cause>, Refusal> {
        let upstream = &self.offer.item().upstream;
        let mut queued = true;
        let launching = async {
            let slot = upstream.slot(self.principal()).await;
            let slot = slot.ok_or(Refusal::busy("too many calls wait for the upstream"))?;
            queued = false;
            let (lease, live) = match self.verified_session().await? {
                Ok(verified) => verified,
                Err(cause) => return Ok(Err(cause)),
            };
            if self.method == method::READ_RESOURCE {
                self.keep_off_skills(outgoing, &lease.listing())?;
            }
            // The wait for a place or an approval can be long, and a suspension must not be.
            if self.gateway.is_suspended(self.offer.id()) {
                return Err(Refusal::Withheld("suspended".into()));
            }
            Ok(lease.send(outgoing).await.map(|exchange| Flight { exchange, lease, live, slot: Some(slot) }))
        };
        match timeout(upstream.settings.timeout, launching).await {
            Ok(launched) => launched,
            Err(_) if queued => Err(Refusal::busy("the upstream's `max_concurrency`")),
            Err(_) => Ok(Err(Cause::new("it was not ready within `timeout`"))),
        }
    }

    /// Relays side messages until the wait ends. An error means that the request provably never left.
    async fn follow(&self, flight: &mut Flight, round: &Round) -> Result<Arrival, Cause> {
        let settings = &self.offer.item().upstream.settings;
        let began = Instant::now();
        let (mut deadline, mut glance) = (began + settings.timeout, began + GLANCE);
        loop {
            let Ok(event) = timeout_at(deadline.min(glance), flight.exchange.next()).await else {
                if self.offer.item().upstream.is_shut_down() {
                    return match flight.exchange.unanswered(Cause::new("the gateway stopped")) {
                        Failure::NeverSent(cause) => Err(cause),
                        failure => Ok(Arrival::Lost(failure.into())),
                    };
                }
                if glance < deadline {
                    glance = Instant::now() + GLANCE;
                    continue;
                }
                return match flight.exchange.unanswered(Cause::new(TIMED_OUT)) {
                    Failure::NeverSent(cause) => Err(cause),
                    _ => Ok(Arrival::TimedOut),
                };
            };
            match event {
                Ok(Event::Answer(answer)) => return Ok(Arrival::Answer(answer)),
                Ok(Event::Notification(notification)) => {
                    if notification.method == method::PROGRESS {
                        deadline = (Instant::now() + settings.timeout).min(began + settings.max_timeout);
                    }
                    self.relay(&notification, flight.lease.secrets());
                }
                Ok(Event::Question(wire::Request { id, method, params })) => {
                    let answer = match self.vet_question(&method, &params, round, flight.lease.secrets()) {
                        _ if method == method::PING => Ok(Members::default()),
                        Ok(question) => return Ok(Arrival::Question(id, question)),
                        Err(objection) => Err(objection.for_upstream()),
                    };
                    let _ =
                        timeout_at(deadline, Box::pin(flight.exchange.respond(&id, answer.as_ref()))).await;
                }
                Err(Failure::NeverSent(cause)) => return Err(cause),
                Err(Failure::MaybeSent(cause)) => return Ok(Arrival::Lost(cause)),
                Err(Failure::Unreadable { cause, .. }) => return Ok(Arrival::Unreadable(cause)),
            }
        }
    }
}

pub(super) const TIMED_OUT: &str = "it did not answer within `timeout`";
