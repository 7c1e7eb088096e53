//! `resources/read`, and subscriptions to a resource.

use std::sync::Arc;

use super::{Action, Method, Prepared, Target, skill};
use crate::{
    call::{
        Gateway, Reply, Request,
        admission::Admitted,
        context::Call,
        flow::{self, Rule},
        links,
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
        response,
        send::VerifiedSession,
    },
    catalog::Offer,
    contract::skill::{has_skill_scheme, is_within},
    flow::Hold,
    json::{Members, ObjectWriter, Raw, Text},
    model::ItemKind,
    upstream::{Listing, Outgoing, Subscription},
    wire::{RpcError, names::method},
};

pub(in crate::call) const MAX_URI_BYTES: usize = 8 << 10;

/// Where [`read`] puts the item that a link came from.
const SOURCE: &str = "source";

struct Read;
/// Of a URI that no pin in the view covers, under the policy of the item that linked to it.
struct ReadLinked;
struct Subscribe;

pub async fn read(gateway: Arc<Gateway>, mut request: Request) -> Reply {
    let uri = request.params.text_of("uri").unwrap_or_default().into_owned();
    let method: &dyn Method = if has_skill_scheme(&uri) {
        &skill::ReadFile
    } else if find(&request).is_ok() {
        &Read
    } else {
        // Hidden and unknown URIs both come here.
        match links::source(&gateway, &request, &uri).await {
            Ok(Some(item)) => {
                request.params.set(SOURCE, Text::string(&item.to_string()));
                &ReadLinked
            }
            Ok(None) => &Read,
            Err(error) => {
                tracing::debug!("a link could not be looked up: {error}");
                &Read
            }
        }
    };
    pipeline::run(gateway, request, method).await
}

pub async fn subscribe(gateway: Arc<Gateway>, request: Request) -> Result<Subscription, RpcError> {
    let Reply { outcome, subscription, .. } = pipeline::run(gateway, request, &Subscribe).await;
    outcome?;
    subscription
        .map(|open| *open)
        .ok_or_else(|| Refusal::unavailable("no subscription was opened").into_error())
}

impl Method for Read {
    fn name(&self) -> &'static str {
        method::READ_RESOURCE
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        target(request)
    }

    fn judge(&self, call: &Call, rule: Rule<'_>) -> Option<Hold> {
        judge_uri(call, rule)
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        Ok(Prepared::send(call, admitted, Members::default().with("uri", Text::string(&vendors_uri(call)?))))
    }

    /// A resource or template may cover the files of a skill, and must not be a way around its pin or its policy.
    fn check_listing(&self, call: &Call, outgoing: &Outgoing, listing: &Listing) -> Result<(), Refusal> {
        let (uri, catalog) = (outgoing.params.text_of("uri").unwrap_or_default(), call.gateway().catalog());
        let pinned = catalog.skill_roots(&call.offer().id().upstream);
        let listed = listing.skill_roots().map_err(Refusal::unavailable)?.iter().map(String::as_str);
        if pinned.chain(listed).any(|root| is_within(root, &uri)) {
            return Err(Refusal::Protocol(NotFound::new(Sought::Resource, &uri).error()));
        }
        Ok(())
    }

    fn shape(
        &self,
        call: &Call,
        result: &Text,
        members: Members,
        session: &VerifiedSession,
    ) -> Result<Members, Refusal> {
        let mut read = response::clean(call, result, members, session);
        let (uri, vendors_uri) =
            (call.request().params.text_of("uri").unwrap_or_default(), vendors_uri(call)?);
        if let Some(contents) = read.get("contents").filter(|_| uri != vendors_uri) {
            let renamed: Vec<Text> =
                contents.raw().elements().map(|entry| rename(entry, &vendors_uri, &uri)).collect();
            read.set("contents", Text::array(renamed.iter().map(Text::raw)));
        }
        Ok(read)
    }
}

impl Method for ReadLinked {
    fn name(&self) -> &'static str {
        method::READ_RESOURCE
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        let uri = request.params.text_of("uri").unwrap_or_default();
        let source = request.params.text_of(SOURCE).and_then(|item| item.parse().ok());
        let offer = source.and_then(|source| request.view().linked(&source, &uri));
        Ok(Target::new(offer.ok_or_else(|| NotFound::new(Sought::Resource, &uri))?, uri_argument(request)))
    }

    fn judge(&self, call: &Call, rule: Rule<'_>) -> Option<Hold> {
        let uri = call.request().params.text_of("uri").unwrap_or_default();
        match call.offer().id().kind {
            ItemKind::Resource => rule.judge(|labels| flow::of_uri(call.offer(), &uri, labels)),
            _ => rule.judge_link(&uri),
        }
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        Ok(Prepared::send(call, admitted, Members::of(call.arguments())))
    }

    /// A link is no way around the pin or the policy of a resource.
    fn check_listing(&self, call: &Call, outgoing: &Outgoing, listing: &Listing) -> Result<(), Refusal> {
        let (uri, item) = (outgoing.params.text_of("uri").unwrap_or_default(), call.offer().id());
        if item.kind != ItemKind::Resource && call.gateway().catalog().may_have_pinned(&item.upstream, &uri) {
            return Err(Refusal::Protocol(NotFound::new(Sought::Resource, &uri).error()));
        }
        Read.check_listing(call, outgoing, listing)
    }
}

impl Method for Subscribe {
    fn name(&self) -> &'static str {
        method::SUBSCRIBE
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        target(request)
    }

    fn judge(&self, call: &Call, rule: Rule<'_>) -> Option<Hold> {
        judge_uri(call, rule)
    }

    fn prepare(&self, call: &Call, _: Admitted) -> Result<Prepared, Refusal> {
        Ok(Prepared::Direct(Action::Subscribe(vendors_uri(call)?)))
    }
}

fn target(request: &Request) -> Result<Target, NotFound> {
    let (offer, _) = find(request)?;
    Ok(Target::new(offer, uri_argument(request)))
}

/// A URI that is not found is refused next.
fn judge_uri(call: &Call, rule: Rule<'_>) -> Option<Hold> {
    rule.judge(|labels| flow::of_uri(call.offer(), &vendors_uri(call).unwrap_or_default(), labels))
}

fn vendors_uri(call: &Call) -> Result<String, Refusal> {
    find(call.request()).map(|(_, uri)| uri).map_err(|name| Refusal::Protocol(name.error()))
}

/// The offer that covers the request's URI, and the upstream's own URI for it.
fn find(request: &Request) -> Result<(&Offer, String), NotFound> {
    let uri = request.params.text_of("uri").unwrap_or_default();
    let found = (uri.len() <= MAX_URI_BYTES).then(|| request.view().resource(&uri));
    found.flatten().ok_or_else(|| NotFound::new(Sought::Resource, &uri))
}

pub(super) fn uri_argument(request: &Request) -> Text {
    ObjectWriter::new().string("uri", &request.params.text_of("uri").unwrap_or_default()).finish()
}

fn rename(entry: Raw<'_>, from: &str, to: &str) -> Text {
    let entry = entry.to_text();
    let renamed = entry.raw().text_of("uri").is_some_and(|uri| uri == from);
    if renamed { Members::of(&entry).with("uri", Text::string(to)).to_text() } else { entry }
}
