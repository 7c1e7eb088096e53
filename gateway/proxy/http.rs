//! Streamable HTTP, in both eras.

use std::sync::Arc;

use futures_util::future::join_all;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode,
    header::{ALLOW, CACHE_CONTROL},
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    Authenticated, HttpError, Traffic,
    answer::Answer,
    body::{Body, Work, empty, event, respond},
    credentials,
    dispatch::{self, Sender},
    layers::{self, LimitedBody},
    media_types::{self, Accepted},
    profile::{Parsed, Profile, unsupported_version},
    session::{Absent, ClientSession, ClientSessions},
    updates::ViewWatch,
};
use crate::{
    auth::Identity,
    call::{Gateway, admission::Charged},
    json::{Kind, Text},
    model::{Digest, Revision, is_upstream_name},
    telemetry::Rejection,
    wire::{
        self, Capabilities, Logs, Message, RpcError, headers,
        names::{code, method},
        sse,
    },
};

/// Side messages beyond this many are dropped for a caller who does not keep up.
const MAX_SIDE_MESSAGES: usize = 256;
/// A stream keeps its request, which does not count against `buffered_bytes`.
const MAX_LISTEN_BYTES: usize = 64 << 10;

struct Endpoint<'a> {
    gateway: &'a Arc<Gateway>,
    traffic: &'a Arc<Traffic>,
}

/// Who is calling, and at which toolset.
struct Requester {
    charged: Charged,
    toolset: Option<Arc<str>>,
}

type Outcome = Result<Response<Body>, HttpError>;

pub(super) async fn serve(request: Authenticated<Charged, LimitedBody>) -> Outcome {
    let Authenticated { head, body, connection, caller } = request;
    let endpoint = Endpoint { gateway: &connection.gateway, traffic: &connection.traffic };
    let requester = Requester { charged: caller, toolset: toolset_at(head.uri.path())?.map(Arc::from) };
    // The stateless revision has only POST.
    let in_session = head.headers.contains_key(&headers::SESSION);
    match head.method {
        Method::POST => endpoint.post(requester, head.headers, body).await,
        Method::GET if in_session => endpoint.open_stream(requester, &head.headers),
        Method::DELETE if in_session => {
            endpoint.session(&requester, &head.headers, None)?.end();
            Ok(empty(StatusCode::OK))
        }
        _ => Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "Send MCP messages with POST")
            .with(ALLOW, HeaderValue::from_static(if in_session { "GET, POST, DELETE" } else { "POST" }))),
    }
}

impl Endpoint<'_> {
    async fn post(&self, requester: Requester, sent: HeaderMap, body: LimitedBody) -> Outcome {
        let accepted = media_types::check(&sent)?;
        let limits = &self.gateway.limits;
        let bytes = body.read(limits).await?;
        let text = dispatch::read_json(bytes, limits)
            .map_err(|(id, error)| HttpError::of(StatusCode::BAD_REQUEST, id.as_ref(), &error))?;
        if text.raw().kind() == Kind::Array {
            return Box::pin(self.batch(requester, sent, accepted, &text)).await;
        }
        match read_message(&text)? {
            Message::Request(request)
                if request.method == method::LISTEN && text.bytes().len() > MAX_LISTEN_BYTES =>
            {
                let error = RpcError::invalid_params(format!(
                    "A request to listen has at most {MAX_LISTEN_BYTES} bytes"
                ));
                Err(HttpError::of(StatusCode::PAYLOAD_TOO_LARGE, Some(&request.id), &error))
            }
            Message::Request(request) => self.request(requester, sent, accepted, Parsed::new(request)).await,
            unanswered => {
                if sent.contains_key(&headers::SESSION) {
                    self.session(&requester, &sent, None)?.take(unanswered, requester.identity());
                }
                Ok(empty(StatusCode::ACCEPTED))
            }
        }
    }

    async fn request(
        &self,
        requester: Requester,
        sent: HeaderMap,
        accepted: Accepted,
        parsed: Box<Parsed>,
    ) -> Outcome {
        let bad = |error| HttpError::of(StatusCode::BAD_REQUEST, Some(&parsed.id), &error);
        let (mut new_session, mut session) = (None, None);
        let profile = if parsed.is_modern(Some(&sent)) {
            parsed.modern_profile(Some(&sent)).map_err(bad)?
        } else if parsed.method == method::INITIALIZE {
            let profile = Profile::negotiate(&parsed.params).map_err(bad)?;
            new_session = ClientSessions::mint(requester.session_owner(), profile);
            profile
        } else {
            *session.insert(self.session_for(&requester, &sent, &parsed)?).profile.lock()
        };
        let modern = profile.revision.is_modern();
        if modern && dispatch::known_method(&parsed.method, true).is_none() {
            return Err(HttpError::of(
                StatusCode::NOT_FOUND,
                Some(&parsed.id),
                &RpcError::method_not_found(),
            ));
        }
        let listens = modern && parsed.method == method::LISTEN;
        let place =
            listens.then(|| self.traffic.open_stream(requester.identity().principal.id())).transpose()?;
        let may_stream = listens
            || parsed.progress_token.is_some()
            || profile.logs != Logs::None
            || !modern && profile.capabilities != Capabilities::NONE;
        let (side_messages, receiver) =
            (may_stream && accepted.events).then(|| mpsc::channel(MAX_SIDE_MESSAGES)).unzip();
        let Requester { charged, toolset } = requester;
        let streams_to = receiver.as_ref().filter(|_| !listens).map(|_| Arc::clone(charged.identity()));
        let answered = |answer| answered(answer, modern, accepted.json);
        let mut work = self
            .start(Sender { charged, toolset, profile, session, headers: Some(sent), side_messages }, parsed);

        // Some errors set the status, so nothing is committed to before the first message.
        let mut response = match receiver {
            None => answered(work.await),
            Some(mut receiver) => tokio::select! {
                answer = &mut work => match receiver.try_recv() {
                    Ok(first) => stream(Body::events(event(&first), receiver, Work::new(async { answer }, None))),
                    Err(_) => answered(answer),
                },
                Some(first) = receiver.recv() => stream(Body::events(event(&first), receiver, self.until_suspended(work, streams_to))),
            },
        };
        response.body_mut().occupy(place);
        if let Some(id) = new_session {
            response.headers_mut().insert(&headers::SESSION, id);
        }
        Ok(response)
    }

    fn start(&self, sender: Sender, parsed: Box<Parsed>) -> Work {
        let outlives_in = sender.session.is_some().then(|| self.gateway.tasks.clone());
        Work::new(dispatch::answer(Arc::clone(self.gateway), sender, parsed), outlives_in)
    }

    /// The work is then dropped, as if its caller had hung up.
    fn until_suspended(&self, work: Work, identity: Option<Arc<Identity>>) -> Work {
        let Some(identity) = identity else { return work };
        let gateway = Arc::clone(self.gateway);
        let watched = async move {
            tokio::select! {
                answer = work => answer,
                () = credentials::suspension(&gateway, &identity) => None,
            }
        };
        Work::new(watched, None)
    }

    /// Only 2025-03-26 has batches. Each member is charged and checked like a request of its own.
    async fn batch(
        &self,
        requester: Requester,
        sent: HeaderMap,
        accepted: Accepted,
        batch: &Text,
    ) -> Outcome {
        let refuse = |why| HttpError::new(StatusCode::BAD_REQUEST, why);
        let session = self.session_or_new(&requester, &sent, None)?;
        let profile = *session.profile.lock();
        let members = batch
            .raw()
            .elements()
            .take(dispatch::MAX_BATCH_MESSAGES + 1)
            .map(|member| read_message(&batch.share(member)));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        dispatch::check_batch(profile.revision, members.len())
            .map_err(|error| HttpError::of(StatusCode::BAD_REQUEST, None, &error))?;
        if sent.contains_key(&headers::IDEMPOTENCY_KEY) {
            return Err(refuse("In a batch, each call carries its idempotency key in `_meta`"));
        }
        let Requester { charged, toolset } = requester;
        let (identity, source, mut charges) =
            (Arc::clone(charged.identity()), charged.source(), vec![charged]);
        while charges.len() < members.len() {
            charges.push(layers::charge(self.gateway, Arc::clone(&identity), source).await?);
        }
        let profile = Profile { capabilities: Capabilities::NONE, ..profile };
        let sender = |charged| Sender {
            charged,
            toolset: toolset.clone(),
            profile,
            session: Some(Arc::clone(&session)),
            headers: None,
            side_messages: None,
        };
        let mut work = Vec::new();
        for (member, charged) in members.into_iter().zip(charges) {
            match member {
                Message::Request(request) => work.push(self.start(sender(charged), Parsed::new(request))),
                unanswered => session.take(unanswered, &identity),
            }
        }
        let answers =
            Answer::batch(join_all(work).await.into_iter().flatten(), identity.principal.id().into());
        Ok(if answers.is_some() {
            answered(answers, false, accepted.json)
        } else {
            empty(StatusCode::ACCEPTED)
        })
    }

    /// The session's one stream for messages that belong to no request. A newer one replaces it.
    fn open_stream(&self, requester: Requester, sent: &HeaderMap) -> Outcome {
        if !media_types::accepted(sent).events {
            return Err(HttpError::new(StatusCode::NOT_ACCEPTABLE, "Accept must list text/event-stream"));
        }
        let session = self.session(&requester, sent, None)?;
        let place = self.traffic.open_stream(requester.identity().principal.id())?;
        let ((outlet, receiver), replaced): (_, CancellationToken) =
            (mpsc::channel(MAX_SIDE_MESSAGES), session.ended.child_token());
        *session.outlet.lock() = Some(outlet.clone());
        *session.stream.lock() = Some(replaced.clone().drop_guard());
        let mut watch =
            ViewWatch::new(Arc::clone(self.gateway), Arc::clone(requester.identity()), requester.toolset);
        let announcing = async move {
            let _remembered_while_open = session;
            tokio::select! {
                () = replaced.cancelled() => {}
                () = watch.announce([true; 3], &outlet, None) => {}
            }
            None
        };
        let mut body = Body::events(sse::KEEP_ALIVE, receiver, Work::new(announcing, None));
        body.occupy(Some(place));
        Ok(stream(body))
    }

    /// What would outlast the request is refused without a session, since it would do nothing.
    fn session_for(
        &self,
        requester: &Requester,
        sent: &HeaderMap,
        request: &Parsed,
    ) -> Result<Arc<ClientSession>, HttpError> {
        match &*request.method {
            method::SUBSCRIBE | method::SET_LOG_LEVEL => self.session(requester, sent, Some(&request.id)),
            _ => self.session_or_new(requester, sent, Some(&request.id)),
        }
    }

    /// Some clients never return their session's id. Each of their requests gets a session of its own.
    fn session_or_new(
        &self,
        requester: &Requester,
        sent: &HeaderMap,
        request: Option<&Text>,
    ) -> Result<Arc<ClientSession>, HttpError> {
        if sent.contains_key(&headers::SESSION) {
            return self.session(requester, sent, request);
        }
        // The header came with the revision after this one.
        let revision = announced_revision(sent, request)?.unwrap_or(Revision::V2025_03_26);
        let profile = Profile { revision, capabilities: Capabilities::NONE, logs: Logs::Volunteered };
        Ok(Arc::new(ClientSession::new(profile)))
    }

    fn session(
        &self,
        requester: &Requester,
        sent: &HeaderMap,
        request: Option<&Text>,
    ) -> Result<Arc<ClientSession>, HttpError> {
        let refuse = |status, error| HttpError::of(status, request, &error);
        announced_revision(sent, request)?;
        let missing =
            || RpcError::invalid_request("This needs the Mcp-Session-Id that `initialize` returned");
        let id = sent.get(&headers::SESSION).ok_or_else(|| refuse(StatusCode::BAD_REQUEST, missing()))?;
        self.traffic.sessions.find(requester.session_owner(), requester.identity(), id).map_err(|absent| {
            match absent {
                Absent::NoRoom => HttpError::overloaded(Rejection::Sessions),
                Absent::Unknown => refuse(
                    StatusCode::NOT_FOUND,
                    RpcError::invalid_request("Unknown session; send `initialize` again"),
                ),
            }
        })
    }
}

impl Requester {
    fn identity(&self) -> &Arc<Identity> {
        self.charged.identity()
    }

    fn session_owner(&self) -> Digest {
        let principal = self.identity().principal.id();
        self.toolset
            .as_ref()
            .map_or(principal, |name| Digest::of_parts([principal.as_bytes(), name.as_bytes()]))
    }
}

/// Goes by the form of the path alone, since the caller is not known yet.
pub(super) fn toolset_at(path: &str) -> Result<Option<&str>, HttpError> {
    match path.strip_suffix('/').unwrap_or(path) {
        "/mcp" => Ok(None),
        path => match path.strip_prefix("/mcp/").filter(|name| is_upstream_name(name)) {
            Some(name) => Ok(Some(name)),
            None => Err(HttpError::new(StatusCode::NOT_FOUND, "MCP is served at /mcp")),
        },
    }
}

fn announced_revision(sent: &HeaderMap, request: Option<&Text>) -> Result<Option<Revision>, HttpError> {
    let Some(version) = sent.get(&headers::VERSION) else { return Ok(None) };
    let version = version.to_str().unwrap_or_default();
    let unsupported = |_| HttpError::of(StatusCode::BAD_REQUEST, request, &unsupported_version(version));
    version.parse().map(Some).map_err(unsupported)
}

fn read_message(text: &Text) -> Result<Message, HttpError> {
    Message::read(text).map_err(|wire::Malformed { id, why }| {
        HttpError::of(StatusCode::BAD_REQUEST, id.as_ref(), &RpcError::invalid_request(why))
    })
}

fn answered(answer: Option<Answer>, modern: bool, takes_json: bool) -> Response<Body> {
    // A cancelled request has no response, and a stream is the only body that may end without one.
    let Some(answer) = answer else { return stream(Body::default()) };
    let status = match answer.error_code {
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY) if modern => StatusCode::BAD_REQUEST,
        _ if takes_json => StatusCode::OK,
        _ => return stream(Body::only_event(answer)),
    };
    respond(status, headers::JSON, Body::answer(answer))
}

fn stream(body: Body) -> Response<Body> {
    let mut response = respond(StatusCode::OK, headers::EVENT_STREAM, body);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}
