//! What callers hear between requests: changes to their view, and to resources that they subscribe to.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{credentials::lapse, session::ClientSession};
use crate::{
    auth::Identity,
    call::{Gateway, Request, methods::resource},
    catalog::{ListKind, View},
    json::{Members, ObjectWriter, Raw, Text},
    model::Digest,
    upstream::{Slot, Subscription},
    wire::{
        self, RpcError,
        names::{code, meta, method},
    },
};

const MAX_SUBSCRIPTIONS: usize = 256;
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Each list's flag in `subscriptions/listen`, and its notification.
const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", method::TOOLS_CHANGED),
    ("promptsListChanged", method::PROMPTS_CHANGED),
    ("resourcesListChanged", method::RESOURCES_CHANGED),
];

/// A principal's view as it was last announced.
pub(super) struct ViewWatch {
    gateway: Arc<Gateway>,
    identity: Arc<Identity>,
    toolset: Option<Arc<str>>,
    swaps: tokio::sync::watch::Receiver<()>,
    shown: [Digest; 3],
}

impl ViewWatch {
    pub fn new(gateway: Arc<Gateway>, identity: Arc<Identity>, toolset: Option<Arc<str>>) -> Self {
        let swaps = gateway.swaps();
        let shown = shown(&gateway.catalog().view(&identity, toolset.as_deref()));
        Self { gateway, identity, toolset, swaps, shown }
    }

    /// Announces changes to the wanted lists, until the credentials lapse or the gateway stops.
    pub async fn announce(&mut self, wanted: [bool; 3], to: &mpsc::Sender<Text>, tag: Option<&Text>) {
        let (gateway, identity) = (Arc::clone(&self.gateway), Arc::clone(&self.identity));
        tokio::select! {
            () = lapse(&gateway, &identity) => {}
            () = gateway.stopping.cancelled() => {}
            () = self.follow(wanted, to, tag) => {}
        }
    }

    /// For stdio, where nothing reconnects: a caller that is suspended or removed can be let back in.
    pub async fn announce_for_good(mut self, to: &mpsc::Sender<Text>) {
        let stopping = self.gateway.stopping.clone();
        stopping.run_until_cancelled(self.follow([true; 3], to, None)).await;
    }

    async fn follow(&mut self, wanted: [bool; 3], to: &mpsc::Sender<Text>, tag: Option<&Text>) {
        while self.swaps.changed().await.is_ok() {
            let now = {
                let catalog = self.gateway.catalog();
                let Some(identity) = catalog.keyring.renew(&self.identity) else { continue };
                shown(&catalog.view(&identity, self.toolset.as_deref()))
            };
            let before = std::mem::replace(&mut self.shown, now);
            for index in (0..LISTS.len()).filter(|&index| wanted[index] && before[index] != now[index]) {
                if Box::pin(to.send(tagged(LISTS[index].1, tag, |_| {}))).await.is_err() {
                    return;
                }
            }
        }
    }
}

/// `subscriptions/listen`. It returns only when the gateway ends the stream.
pub(super) async fn listen(gateway: Arc<Gateway>, request: Request, id: Text) -> Result<Members, RpcError> {
    let filter = request.params.get("notifications").filter(|filter| filter.raw().is_object());
    let (Some(filter), Some(to)) = (filter, request.envelope.client.side_messages.clone()) else {
        return Err(RpcError::invalid_params(
            "`notifications` must be an object, and event streams must be accepted",
        ));
    };
    let wanted = LISTS.map(|(flag, _)| filter.raw().get(flag).and_then(Raw::as_bool) == Some(true));
    let mut watch = ViewWatch::new(
        Arc::clone(&gateway),
        Arc::clone(request.identity()),
        request.envelope.toolset.clone(),
    );
    let uris =
        filter.raw().get("resourceSubscriptions").into_iter().flat_map(Raw::elements).take(MAX_SUBSCRIPTIONS);
    // A hidden URI and an unknown one are both simply left out of the acknowledgement.
    let opening = uris.map(|uri| Following::open(&gateway, &request, uri.to_text()));
    let following: Vec<Following> = join_all(opening).await.into_iter().flatten().collect();
    // A stream can last for days, and its request holds a view and the bytes that it came in.
    drop(request);

    let agreed = |out: &mut ObjectWriter| {
        LISTS
            .iter()
            .zip(wanted)
            .filter(|(_, wanted)| *wanted)
            .for_each(|((flag, _), _)| _ = out.boolean(flag, true));
        if !following.is_empty() {
            out.array("resourceSubscriptions", following.iter().map(|resource| resource.uri.raw()));
        }
    };
    let _ =
        to.send(tagged(method::LISTENING, Some(&id), |out| _ = out.object("notifications", agreed))).await;
    let resources = async {
        join_all(following.into_iter().map(|resource| resource.relay(|| Some(to.clone()), Some(&id)))).await;
        std::future::pending().await
    };
    tokio::select! {
        () = watch.announce(wanted, &to, Some(&id)) => {}
        () = resources => {}
    }
    Ok(Members::default().with("_meta", ObjectWriter::new().raw(meta::SUBSCRIPTION, id.raw()).finish()))
}

/// `resources/subscribe`. Updates go to whichever stream the session has open when they come.
pub(super) async fn subscribe(
    gateway: Arc<Gateway>,
    request: Request,
    session: &Arc<ClientSession>,
) -> Result<Members, RpcError> {
    if session.subscriptions.lock().len() >= MAX_SUBSCRIPTIONS {
        return Err(RpcError::invalid_request(format!(
            "A session has at most {MAX_SUBSCRIPTIONS} subscriptions"
        )));
    }
    let uri = request.params.text_of("uri").unwrap_or_default().into_owned();
    let following = Following::open(&gateway, &request, Text::string(&uri)).await?;
    let ended = CancellationToken::new();
    session.subscriptions.lock().insert(uri, ended.clone().drop_guard());
    let session = Arc::downgrade(session);
    let outlet = move || Weak::upgrade(&session)?.outlet.lock().clone();
    tokio::spawn(async move {
        tokio::select! {
            () = ended.cancelled() => {}
            () = lapse(&gateway, request.identity()) => {}
            _ = following.relay(outlet, None) => {}
        }
    });
    Ok(Members::default())
}

/// One caller's subscription, which outlasts restarts of the upstream.
struct Following {
    gateway: Arc<Gateway>,
    request: Request,
    uri: Text,
    subscription: Subscription,
    place: Slot,
}

impl Following {
    async fn open(gateway: &Arc<Gateway>, request: &Request, uri: Text) -> Result<Self, RpcError> {
        // Before the look-up, so that the refusal is the same for every URI.
        let place = gateway.subscriptions.try_enter(request.principal().id()).ok_or_else(|| {
            RpcError::new(code::REFUSED, "The gateway is at its limit of subscriptions; try again later")
        })?;
        let mut request = request.clone();
        request.params = Members::default().with("uri", uri.clone());
        (request.envelope.client, request.envelope.mirrored) = Default::default();
        let subscription = resource::subscribe(Arc::clone(gateway), request.clone()).await?;
        Ok(Self { gateway: Arc::clone(gateway), request, uri, subscription, place })
    }

    /// Ends when the resource leaves the view.
    async fn relay(self, outlet: impl Fn() -> Option<mpsc::Sender<Text>>, tag: Option<&Text>) -> Option<()> {
        let Self { gateway, mut request, uri, subscription, place: _place } = self;
        let (mut subscription, mut pause) = (Some(subscription), Duration::from_millis(250));
        loop {
            let changed = match &mut subscription {
                Some(open) => open.changed().await,
                None => false,
            };
            if !changed {
                subscription = None;
                sleep(pause).await;
                pause = (pause * 2).min(MAX_PAUSE);
            }
            request.renew(&gateway)?;
            request.view().resource(&uri.raw().as_str()?)?;
            if !changed {
                subscription = resource::subscribe(Arc::clone(&gateway), request.clone()).await.ok();
            }
            // After a gap the resource may have changed unannounced, so that counts as a change too.
            if let Some(to) = outlet().filter(|_| subscription.is_some()) {
                let _ =
                    to.send(tagged(method::RESOURCE_UPDATED, tag, |out| _ = out.raw("uri", uri.raw()))).await;
            }
        }
    }
}

fn shown(view: &View) -> [Digest; 3] {
    let of = |kind| view.shown(kind);
    let resources =
        Digest::of_parts([of(ListKind::Resources).as_bytes(), of(ListKind::Templates).as_bytes()]);
    [of(ListKind::Tools), of(ListKind::Prompts), resources]
}

fn tagged(method: &str, tag: Option<&Text>, params: impl FnOnce(&mut ObjectWriter)) -> Text {
    wire::notification(method, |out| {
        params(out);
        if let Some(tag) = tag {
            out.object("_meta", |out| _ = out.raw(meta::SUBSCRIPTION, tag.raw()));
        }
    })
}
