//! Showing a principal what its view holds, which is always recorded.

use crate::{
    audit::{Event, Shown},
    call::{Gateway, Request},
    catalog::{ListKind, Offer},
    model::Digest,
};

/// Records that the principal is shown this part of its view.
pub fn record(gateway: &Gateway, request: &Request, method: &str, kind: ListKind) {
    let list = request.view().list(kind);
    gateway.audit.listed(request.record(Event::List), method, list.digest, || list.listed().map(shown));
}

/// The same, for a few items that it has asked for.
pub(super) fn record_some(gateway: &Gateway, request: &Request, method: &str, offers: &[&Offer]) {
    let digest = Digest::of_parts(offers.iter().map(|offer| offer.pin().hash.as_bytes()));
    gateway
        .audit
        .listed(request.record(Event::List), method, digest, || offers.iter().map(|offer| shown(offer)));
}

fn shown(offer: &Offer) -> Shown<'_> {
    let pin = offer.pin();
    Shown { item: offer.id(), version: &pin.version, pin: pin.hash, reviewer: &pin.sign_off.reviewer }
}
