//! Finds the request that a message belongs to, on streams that many requests share.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::inbound::{Inbound, id_of};
use crate::{
    model::Digest,
    wire::{
        Message, Notification,
        names::{meta, method},
    },
};

/// Side messages beyond this many are dropped for a caller who does not keep up.
const BACKLOG: usize = 256;

#[derive(Default)]
pub(super) struct Router(Mutex<BTreeMap<u64, Waiting>>);

struct Waiting {
    inbox: mpsc::Sender<Inbound>,
    /// `None` for the gateway's own requests.
    owner: Option<Digest>,
    questions: usize,
}

impl Router {
    pub fn expect(&self, id: u64, owner: Option<Digest>) -> mpsc::Receiver<Inbound> {
        let (inbox, receiver) = mpsc::channel(BACKLOG);
        self.0.lock().insert(id, Waiting { inbox, owner, questions: 0 });
        receiver
    }

    pub fn forget(&self, id: u64) {
        self.0.lock().remove(&id);
    }

    /// Hands the message to its request, or back if it has none. An id is answered once; repeats find nobody.
    pub fn deliver(&self, inbound: Inbound, private: bool) -> Option<Inbound> {
        let mut waiting = self.0.lock();
        let answered = match &inbound {
            Inbound::Message(Message::Response(response)) => {
                response.id.as_ref().and_then(|id| id_of(id.raw()))
            }
            Inbound::Unreadable(id, _) => *id,
            _ => None,
        };
        if let Some(id) = answered {
            let _ = waiting.remove(&id)?.inbox.try_send(inbound);
            return None;
        }
        let parent = match &inbound {
            Inbound::Message(Message::Request(request)) if request.method != method::PING => {
                likely_parent(&mut waiting).map(|parent| {
                    parent.questions += 1;
                    parent
                })
            }
            // On a shared process, a log line may be about a call that has already ended.
            Inbound::Message(Message::Notification(log)) if log.method == method::LOG => {
                likely_parent(&mut waiting).filter(|_| private)
            }
            Inbound::Message(Message::Notification(tagged)) => {
                tag_of(tagged).and_then(|id| waiting.get_mut(&id))
            }
            _ => None,
        };
        // The last place is kept for the answer.
        match parent.filter(|parent| parent.inbox.capacity() > 1) {
            Some(parent) => parent.inbox.try_send(inbound).err().map(|error| error.into_inner()),
            None => Some(inbound),
        }
    }
}

/// The request id in a progress token or a subscription id. The gateway uses one number for all three.
pub(super) fn tag_of(notification: &Notification) -> Option<u64> {
    let params = notification.params.raw();
    id_of(params.get(meta::PROGRESS_TOKEN).or_else(|| params.get("_meta")?.get(meta::SUBSCRIPTION))?)
}

/// A server's request names no parent call, so it has one only while a single principal has calls open.
fn likely_parent(waiting: &mut BTreeMap<u64, Waiting>) -> Option<&mut Waiting> {
    let mut owners = waiting.values().filter_map(|call| call.owner);
    let owner = owners.next().filter(|first| owners.all(|other| other == *first))?;
    waiting.values_mut().filter(|call| call.owner == Some(owner)).min_by_key(|call| call.questions)
}
