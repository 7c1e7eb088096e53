//! What is remembered between the messages of one session-era client, or of one stdio client.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use dashmap::DashMap;
use foldhash::HashMap;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::profile::Profile;
use crate::{
    auth::{Identity, Keyring},
    json::Text,
    model::{Digest, Revision},
    wire::{Capabilities, Logs, Message, RpcError, names::method},
};

/// A session that was not used between two sweeps is forgotten.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(30 * 60);

pub(super) struct ClientSession {
    pub profile: Mutex<Profile>,
    /// Cancelled by DELETE.
    pub ended: CancellationToken,
    /// Where messages go that belong to no request: the GET stream, or standard output.
    pub outlet: Mutex<Option<mpsc::Sender<Text>>>,
    /// Ends the GET stream when a newer one replaces it.
    pub stream: Mutex<Option<DropGuard>>,
    /// Dropping an entry ends the subscription to that URI.
    pub subscriptions: Mutex<HashMap<String, DropGuard>>,
    in_flight: Mutex<HashMap<u64, (Text, oneshot::Sender<()>)>>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Response>>>,
    /// Of an HTTP session: who first used it here.
    holder: OnceLock<Arc<Identity>>,
    next: AtomicU64,
    used: AtomicBool,
}

/// What the client said to a question, and with which credentials.
type Response = (Result<Text, RpcError>, Arc<Identity>);

/// A request that the client can still cancel.
pub(super) struct InFlight<'a> {
    _entry: Entry<'a, (Text, oneshot::Sender<()>)>,
    cancelled: oneshot::Receiver<()>,
}

/// Takes an entry out of its table, however the wait for it ends.
struct Entry<'a, T>(&'a Mutex<HashMap<u64, T>>, u64);

impl ClientSession {
    pub fn new(profile: Profile) -> Self {
        let (ended, outlet, stream, subscriptions, in_flight, questions, holder, used) = Default::default();
        // Ids of questions start at random, so that a late answer to another process matches nothing.
        let next = AtomicU64::new(fastrand::u64(..1 << 48));
        Self {
            profile: Mutex::new(profile),
            ended,
            outlet,
            stream,
            subscriptions,
            in_flight,
            questions,
            holder,
            next,
            used,
        }
    }

    pub fn in_flight(&self, id: &Text) -> InFlight<'_> {
        let (cancel, cancelled) = oneshot::channel();
        InFlight { _entry: self.enter(&self.in_flight, (id.clone(), cancel)), cancelled }
    }

    /// Takes a message that gets no answer. Notifications other than a cancellation are dropped.
    pub fn take(&self, message: Message, from: &Arc<Identity>) {
        match message {
            Message::Notification(notification) if notification.method == method::CANCELLED => {
                let id = notification.params.get("requestId");
                self.in_flight.lock().retain(|_, (running, _)| Some(&*running) != id.as_ref());
            }
            Message::Response(response) => {
                let id = response.id.and_then(|id| id.raw().as_i64()?.try_into().ok());
                if let Some(waiting) = id.and_then(|id| self.questions.lock().remove(&id)) {
                    let _ = waiting.send((response.outcome, Arc::clone(from)));
                }
            }
            Message::Notification(_) | Message::Request(_) => {}
        }
    }

    /// Sends the client a request, and waits for its response. `None` if the client has gone.
    pub async fn ask(&self, to: &mpsc::Sender<Text>, request: impl FnOnce(u64) -> Text) -> Option<Response> {
        let (answer, answered) = oneshot::channel();
        let entry = self.enter(&self.questions, answer);
        to.send(request(entry.1)).await.ok()?;
        tokio::select! {
            biased;
            answer = answered => answer.ok(),
            () = to.closed() => None,
        }
    }

    pub fn end(&self) {
        self.ended.cancel();
        self.subscriptions.lock().clear();
        self.in_flight.lock().clear();
    }

    fn enter<'a, T>(&self, table: &'a Mutex<HashMap<u64, T>>, value: T) -> Entry<'a, T> {
        let number = self.next.fetch_add(1, Relaxed);
        table.lock().insert(number, value);
        Entry(table, number)
    }
}

impl InFlight<'_> {
    pub async fn cancelled(&mut self) {
        let _ = (&mut self.cancelled).await;
    }
}

impl<T> Drop for Entry<'_, T> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

/// HTTP sessions. An id carries all that ordinary calls need, so any replica serves it, also after a
/// restart. It is no credential: it works only together with those of the principal that it was made for,
/// and only at the toolset where it was made. The two are its owner.
pub(super) struct ClientSessions {
    known: DashMap<(Digest, Id), Arc<ClientSession>, foldhash::fast::RandomState>,
    most: usize,
}

/// As it is sent.
type Id = [u8; 64];

pub(super) enum Absent {
    Unknown,
    NoRoom,
}

impl ClientSessions {
    const REVISIONS: [Revision; 4] =
        [Revision::V2024_11_05, Revision::V2025_03_26, Revision::V2025_06_18, Revision::V2025_11_25];

    pub fn new(most: usize) -> Self {
        Self { known: DashMap::default(), most }
    }

    /// The id is a revision, the capabilities, 14 random bytes, and a check that ties them to the owner.
    pub fn mint(owner: Digest, profile: Profile) -> Option<HeaderValue> {
        let mut body = [0; 16];
        aws_lc_rs::rand::fill(&mut body).ok()?;
        body[0] =
            Self::REVISIONS.iter().position(|revision| *revision == profile.revision)?.try_into().ok()?;
        body[1] = profile.capabilities.0;
        encode_id(owner, &body).parse().ok()
    }

    pub fn find(
        &self,
        owner: Digest,
        holder: &Arc<Identity>,
        id: &HeaderValue,
    ) -> Result<Arc<ClientSession>, Absent> {
        let id = Id::try_from(id.as_bytes()).map_err(|_| Absent::Unknown)?;
        let known = self.known.get(&(owner, id)).map(|known| Arc::clone(&known));
        let session = known.map_or_else(|| self.revive(owner, id), Ok)?;
        session.used.store(true, Relaxed);
        session.holder.get_or_init(|| Arc::clone(holder));
        if session.ended.is_cancelled() { Err(Absent::Unknown) } else { Ok(session) }
    }

    /// When there are too many, those with nothing open and no subscription are forgotten. Their ids stay valid.
    fn revive(&self, owner: Digest, id: Id) -> Result<Arc<ClientSession>, Absent> {
        let mut body = [0; 16];
        hex::decode_to_slice(&id[..32], &mut body).map_err(|_| Absent::Unknown)?;
        let revision =
            Self::REVISIONS.get(usize::from(body[0])).filter(|_| encode_id(owner, &body).as_bytes() == id);
        let profile = Profile {
            revision: *revision.ok_or(Absent::Unknown)?,
            capabilities: Capabilities(body[1]).and(Capabilities::INPUT),
            logs: Logs::Volunteered,
        };
        if self.remembered() >= self.most {
            self.known.retain(|_, session| {
                Arc::strong_count(session) > 1 || !session.subscriptions.lock().is_empty()
            });
        }
        if self.remembered() >= self.most {
            return Err(Absent::NoRoom);
        }
        Ok(Arc::clone(
            &self.known.entry((owner, id)).or_insert_with(|| Arc::new(ClientSession::new(profile))),
        ))
    }

    pub fn remembered(&self) -> usize {
        self.known.len()
    }

    pub fn end_suspended(&self, keyring: &Keyring) {
        for session in
            self.known.iter().filter(|it| it.holder.get().is_some_and(|holder| keyring.is_suspended(holder)))
        {
            session.end();
        }
    }

    pub fn sweep(&self) {
        self.known.retain(|_, session| session.used.swap(false, Relaxed) || Arc::strong_count(session) > 1);
    }
}

fn encode_id(owner: Digest, body: &[u8; 16]) -> String {
    let check = blake3::keyed_hash(owner.as_bytes(), body);
    hex::encode([body, &check.as_bytes()[..16]].concat())
}
