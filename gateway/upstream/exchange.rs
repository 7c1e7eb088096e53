//! One request to an upstream, from sending it to its answer, in the upstream's own era.

use std::sync::{Arc, LazyLock};

use http::{HeaderName, HeaderValue};
use tokio::sync::mpsc;

use super::{
    Cause, Failure, Objection,
    channel::{Channel, Transport},
    http::Reply,
    inbound::{Inbound, id_of},
    router::tag_of,
    stdio::Ticket,
};
use crate::{
    json::{Members, ObjectWriter, Text},
    model::{Digest, Revision},
    net::Reuse,
    telemetry::Hop,
    wire::{
        self, Capabilities, Logs, Message, Notification, Response, RpcError, RpcRequest, headers,
        names::{self, meta, method},
    },
};

pub(super) const NO_ANSWER: &str = "its response ended without an answer";

/// What every request of the stateless revision says in `_meta`.
static INTRODUCTION: LazyLock<Text> = LazyLock::new(|| {
    let mut out = ObjectWriter::new();
    out.string(meta::VERSION, Revision::MODERN.as_str()).object(meta::CLIENT, names::introduce).finish()
});

pub struct Outgoing {
    pub method: &'static str,
    /// Without `_meta`, which depends on the upstream's era.
    pub params: Members,
    /// `Mcp-Param-*`.
    pub mirrored: Vec<(HeaderName, HeaderValue)>,
    pub audience: Audience,
    pub trace: Option<Box<Hop>>,
}

/// Whether the sender will try again after a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Repeatable,
    /// It is worth a fresh connection, and a check of the session first.
    AtMostOnce,
}

/// Who waits for the answer, and what else they can take.
#[derive(Debug, Clone, Copy, Default)]
pub struct Audience {
    /// `None` for the gateway's own requests.
    pub principal: Option<Digest>,
    pub capabilities: Capabilities,
    pub logs: Logs,
    pub progress: bool,
}

#[derive(Debug)]
pub enum Event {
    Answer(Result<Text, RpcError>),
    Notification(Notification),
    /// A session-era server wants something of the caller. Answer it with [`Exchange::respond`].
    Question(RpcRequest),
}

/// Dropping it before the answer cancels the request.
pub struct Exchange {
    channel: Arc<Channel>,
    id: u64,
    /// Boxed, since an exchange is moved many times on its way up.
    reply: Option<Box<Reply>>,
    inbox: Option<mpsc::Receiver<Inbound>>,
    ticket: Option<Ticket>,
    cancellable: bool,
    answered: bool,
    /// False for the gateway's own requests.
    for_a_caller: bool,
    delivery: Delivery,
}

impl Outgoing {
    pub fn new(method: &'static str, params: Members) -> Self {
        Self { method, params, mirrored: Vec::new(), audience: Audience::default(), trace: None }
    }

    fn encode(&self, id: u64, modern: bool) -> Text {
        let Audience { capabilities, logs, progress, .. } = self.audience;
        let fill_meta = |out: &mut ObjectWriter| {
            if let Some(hop) = &self.trace {
                hop.fields().for_each(|(name, value)| _ = out.string(name, value));
            }
            if progress {
                out.integer(meta::PROGRESS_TOKEN, id);
            }
            if modern {
                out.splice(&INTRODUCTION).object(meta::CAPABILITIES, |out| capabilities.write(out));
                if let Logs::From(level) = logs {
                    out.string(meta::LOG_LEVEL, level.as_str());
                }
            }
        };
        wire::request(id, self.method, self.params.size(), |params| {
            self.params.iter().for_each(|(key, value)| _ = params.raw(key, value));
            if modern || progress || self.trace.is_some() {
                params.object("_meta", fill_meta);
            }
        })
    }

    fn mirror(&self, into: &mut http::HeaderMap) {
        // Any other request has it from its channel.
        if self.method == method::DISCOVER {
            into.insert(&headers::VERSION, HeaderValue::from_static(Revision::MODERN.as_str()));
        }
        into.insert(&headers::METHOD, HeaderValue::from_static(self.method));
        if let Some(name) = method::named_by(self.method).and_then(|key| self.params.text_of(key)) {
            into.insert(&headers::NAME, headers::encode(&name));
        }
        into.extend(self.mirrored.iter().cloned());
    }
}

impl Exchange {
    /// One of the gateway's own requests.
    pub(super) async fn start(channel: &Arc<Channel>, outgoing: &Outgoing) -> Result<Self, Cause> {
        Self::deliver(channel, outgoing, Delivery::Repeatable).await
    }

    /// If this fails or is cancelled, nothing has been sent.
    pub(super) async fn deliver(
        channel: &Arc<Channel>,
        outgoing: &Outgoing,
        delivery: Delivery,
    ) -> Result<Self, Cause> {
        let id = channel.next_id();
        let greeting = matches!(outgoing.method, method::DISCOVER | method::INITIALIZE);
        let modern = channel.is_modern() || outgoing.method == method::DISCOVER;
        let message = outgoing.encode(id, modern);
        let Audience { principal, capabilities, logs, .. } = outgoing.audience;
        let shares_a_stream = channel.http().is_none_or(|http| {
            http.answers_on_one_stream()
                || !modern && (capabilities != Capabilities::NONE || logs != Logs::None)
        });
        let inbox = shares_a_stream.then(|| channel.router.expect(id, outgoing.audience));
        let mut exchange = Self {
            channel: Arc::clone(channel),
            id,
            reply: None,
            inbox,
            ticket: None,
            cancellable: false,
            answered: false,
            for_a_caller: principal.is_some(),
            delivery,
        };
        match &channel.transport {
            Transport::Stdio(pipe) => exchange.ticket = Some(pipe.send(message.into()).await?),
            Transport::Http(http) => {
                let mut request = http.post(channel, message.bytes().clone());
                if modern {
                    outgoing.mirror(request.headers_mut());
                }
                if let Some(hop) = &outgoing.trace {
                    request.headers_mut().extend(hop.headers());
                }
                let reuse = if delivery == Delivery::AtMostOnce { Reuse::Recent } else { Reuse::Any };
                let reply = http.start(channel, request, reuse, exchange.for_a_caller).await;
                let reply = exchange.reply.insert(reply.inspect_err(|_| channel.doubt())?);
                (reply.opens_session, reply.principal) = (outgoing.method == method::INITIALIZE, principal);
            }
        }
        // On modern HTTP, hanging up is the cancellation.
        exchange.cancellable = !(greeting || modern && channel.http().is_some());
        Ok(exchange)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Safe to cancel. Don't call it again after an answer or a failure.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        let event = self.next_event().await;
        match &event {
            Ok(Event::Answer(_)) | Err(Failure::Unreadable { .. }) => {
                self.answered = true;
                self.reply.iter_mut().for_each(|reply| reply.finish());
            }
            // Whatever answers next may be another server.
            Err(failure)
                if self.for_a_caller
                    && !matches!(failure.cause().objection(), Some(Objection::Rate(_) | Objection::Size)) =>
            {
                self.channel.doubt()
            }
            _ => {}
        }
        event
    }

    /// For the gateway's own requests, which have no use for side messages.
    pub async fn answer(&mut self) -> Result<Result<Text, RpcError>, Failure> {
        loop {
            match self.next().await? {
                Event::Answer(answer) => return Ok(answer),
                Event::Question(question) => self.channel.answer_alone(&question).await,
                Event::Notification(_) => {}
            }
        }
    }

    pub async fn respond(&self, question: &Text, answer: Result<&Members, &RpcError>) -> Result<(), Cause> {
        Ok(self.channel.post(wire::response(Some(question), answer)).await?)
    }

    /// What the lack of an answer so far means. A request that is still queued is taken back.
    pub fn unanswered(&self, cause: Cause) -> Failure {
        let withdrawn = self.ticket.as_ref().is_some_and(Ticket::withdraw);
        if withdrawn { Failure::NeverSent(cause) } else { Failure::MaybeSent(cause) }
    }

    async fn next_event(&mut self) -> Result<Event, Failure> {
        loop {
            match self.next_inbound().await? {
                Inbound::Message(Message::Response(Response { id, outcome })) => {
                    let ours = id.is_some_and(|id| id_of(id.raw()) == Some(self.id));
                    if let Some(refusal) = self.refusal(ours, &outcome) {
                        return Err(refusal);
                    }
                    if ours {
                        return Ok(Event::Answer(outcome));
                    }
                }
                Inbound::Unreadable(id, failure) if id.is_none_or(|id| id == self.id) => return Err(failure),
                Inbound::Message(Message::Notification(notification)) => {
                    self.channel.notice(&notification);
                    if notification.method != method::PROGRESS || tag_of(&notification) == Some(self.id) {
                        return Ok(Event::Notification(notification));
                    }
                }
                Inbound::Message(Message::Request(question)) => return Ok(Event::Question(question)),
                Inbound::Unreadable(..) | Inbound::Endpoint(_) => {}
            }
        }
    }

    /// The failure that a response under an error status stands for, unless it is the request's own answer.
    fn refusal(&self, is_ours: bool, outcome: &Result<Text, RpcError>) -> Option<Failure> {
        let (reply, http) = self.reply.as_ref().zip(self.channel.http())?;
        let is_answer = match reply.is_objection() {
            // Whoever names the id has read the request, and may have run it. For others the status says more.
            true => is_ours && self.delivery == Delivery::AtMostOnce,
            false => {
                is_ours
                    && !(http.session_id.get().is_some() && outcome.as_ref().is_err_and(blames_the_session))
            }
        };
        if is_answer { None } else { reply.refusal(&self.channel, http) }
    }

    async fn next_inbound(&mut self) -> Result<Inbound, Failure> {
        let channel = &*self.channel;
        if let (Some(reply), Some(http)) = (&mut self.reply, channel.http()) {
            let posted = match &mut self.inbox {
                None => reply.next(channel, http).await?,
                Some(inbox) => tokio::select! {
                    biased;
                    Some(inbound) = inbox.recv() => return Ok(inbound),
                    posted = reply.next(channel, http) => posted?,
                },
            };
            match posted {
                Some(inbound) => return Ok(inbound),
                None if http.answers_on_one_stream() => self.reply = None,
                None => return Err(Failure::maybe_sent(NO_ANSWER)),
            }
        }
        let received = match &mut self.inbox {
            Some(inbox) => tokio::select! {
                biased;
                inbound = inbox.recv() => inbound,
                () = channel.closed.cancelled() => None,
            },
            None => None,
        };
        received.ok_or_else(|| self.unanswered(channel.why_closed()))
    }
}

/// Many servers report a forgotten session as HTTP 400, with the request's id and such a message.
fn blames_the_session(error: &RpcError) -> bool {
    error.message.to_lowercase().contains("session")
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.inbox.is_some() {
            self.channel.router.forget(self.id, self.answered);
        }
        let withdrawn = self.ticket.as_ref().is_some_and(Ticket::withdraw);
        if self.cancellable
            && !self.answered
            && !withdrawn
            && !self.channel.expired.is_cancelled()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let channel = Arc::clone(&self.channel);
            let cancellation =
                wire::notification(method::CANCELLED, |params| _ = params.integer("requestId", self.id));
            runtime.spawn(async move { channel.post(cancellation.into()).await });
        }
    }
}
