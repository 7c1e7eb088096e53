//! Resources that a result links to. A call often makes them, so no pin can have named them.
//!
//! Their URIs reach the caller unchanged, and the store remembers who got which, for every replica.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Gateway, Request, context::Call, methods::resource::MAX_URI_BYTES, refusal::Refusal};
use crate::{
    contract::Narrowing,
    json::{Members, Raw, Text},
    model::{Digest, ItemId, ItemKind},
    store::StoreError,
};

const MAX_LINKS_IN_A_RESULT: usize = 1_000;

/// Cheap enough to ask of every result.
pub(super) fn may_be_in(shaped: &Result<Members, Refusal>) -> bool {
    static TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"resource_link\""));
    let names_one = |part: &Text| part.around_long_strings().any(|piece| TYPE.find(piece).is_some());
    match shaped {
        Ok(result) => {
            ["content", "messages", "result"].iter().any(|key| result.get(key).is_some_and(names_one))
        }
        Err(Refusal::OffSchema(_, content)) => names_one(content),
        Err(_) => false,
    }
}

/// Lets the caller read what it is about to be given links to: by a tool's result, a task's or a prompt.
pub(super) async fn remember(call: &Call, shaped: &Result<Members, Refusal>) {
    let (content, messages) = match shaped {
        Ok(result) => {
            let of_task = || result.get("result")?.raw().get("content");
            (result.get("content").map(Text::raw).or_else(of_task), result.get("messages").map(Text::raw))
        }
        Err(Refusal::OffSchema(_, content)) => (Some(content.raw()), None),
        Err(_) => return,
    };
    let of_messages =
        messages.into_iter().flat_map(Raw::elements).filter_map(|message| message.get("content"));
    let (item, blocks) = (call.offer().id(), content.into_iter().flat_map(Raw::elements).chain(of_messages));
    let links = blocks.filter(|block| block.text_of("type").as_deref() == Some("resource_link"));
    let uris = links.filter_map(|link| link.text_of("uri")).take(MAX_LINKS_IN_A_RESULT);
    let unknown =
        uris.filter(|uri| uri.len() <= MAX_URI_BYTES && call.request().view().resource(uri).is_none());
    let (narrowings, mut hashes) = (call.narrowings(), Vec::new());
    for uri in unknown {
        hashes.push(Digest::of(uri.as_bytes()));
        hashes.extend(narrowings.iter().map(|narrowing| hash_under(narrowing, &uri)));
    }
    if !hashes.is_empty()
        && matches!(item.kind, ItemKind::Tool | ItemKind::Prompt)
        && let Err(error) = call.gateway().store.add_links(call.principal().id(), item, hashes).await
    {
        tracing::warn!(upstream = %item.upstream, "the links in a result will not be readable: {error}");
    }
}

/// The item whose result gave this principal a link to the URI, under every narrowing that is on it now.
pub(super) async fn source(
    gateway: &Gateway,
    request: &Request,
    uri: &str,
) -> Result<Option<ItemId>, StoreError> {
    let look_up = |hash| gateway.store.link_source(request.principal().id(), hash);
    let Some(item) = look_up(Digest::of(uri.as_bytes())).await? else { return Ok(None) };
    let required: Vec<Digest> = match request.view().linked(&item, uri) {
        Some(offer) => {
            offer.narrowings(&request.identity().grants).map(|(_, it)| hash_under(it, uri)).collect()
        }
        None => Vec::new(),
    };
    for hash in required {
        if look_up(hash).await?.as_ref() != Some(&item) {
            return Ok(None);
        }
    }
    Ok(Some(item))
}

fn hash_under(narrowing: &Narrowing, uri: &str) -> Digest {
    Digest::of_parts([&narrowing.digest.as_bytes()[..], uri.as_bytes()])
}
