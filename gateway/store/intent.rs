//! What makes two requests the same call.

use std::time::Duration;

use semver::Version;

use super::{CallId, Charge, Origin};
use crate::{
    config::{Access, Repeats},
    json::{Text, Value},
    model::{Digest, ItemId, Principal, RepeatOwner, text},
};

/// A ledgered call that a principal wants made.
#[derive(Clone, Copy)]
pub struct Intent<'a> {
    pub principal: &'a Principal,
    pub owner: RepeatOwner,
    pub item: &'a ItemId,
    pub version: &'a Version,
    pub pin: Digest,
    /// Of the canonical arguments as the caller sent them, before any repair.
    pub arguments: Digest,
    /// The [`action`] of the same arguments.
    pub action: Digest,
    /// The arguments as the upstream will get them, once they are validated.
    pub sent: Option<&'a Text>,
    pub key: Option<&'a str>,
    /// The argument that may carry the key.
    pub key_argument: Option<&'a str>,
    /// The sealed name of an input round. Each round is an entry of its own.
    pub round: Option<&'a str>,
    /// For a later round, the entry of the first.
    pub first_round: Option<CallId>,
    /// The earlier identical call that the caller knows of, and means to repeat.
    pub confirmed: Option<Confirmed>,
    /// A second run could do harm.
    pub is_ledgered: bool,
    pub is_irreversible: bool,
    pub access: &'a Access,
    pub charges: &'a [Charge],
}

/// An earlier call, or the last of its input rounds, as a caller was told of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Confirmed {
    pub call: CallId,
    /// False if its outcome was unknown. Once that is known, the caller must hear it before going on.
    pub ran: bool,
}

/// A hash of what the arguments ask for, which is the same under any key.
pub fn action(arguments: &Text, key_argument: Option<&str>) -> Digest {
    let Ok(mut value) = Value::from_raw(arguments.raw()) else { return Digest::of(arguments.bytes()) };
    if let Some((members, name)) = value.as_object_mut().zip(key_argument) {
        members.shift_remove(name);
    }
    Digest::of(&value.canonical())
}

/// An [`Intent`] in the ledger's terms, owned so that it can go to the store's thread.
pub(super) struct Claim {
    pub principal: Digest,
    /// Shared by a call and its repeats. `None` when nothing counts as a repeat.
    pub slot: Option<Slot>,
    /// Where the same client's call would be if it was made under its other owner.
    pub other_slot: Option<Slot>,
    /// Named by the caller, with a key or a round, rather than recognised by its arguments.
    pub keyed: bool,
    /// For operators, who may need it to ask the vendor what happened.
    pub key: Option<String>,
    pub first_round: Option<CallId>,
    /// A newer identical call can take the place of its first round.
    pub can_be_superseded: bool,
    pub confirmed: Option<Confirmed>,
    pub unknown_window: Duration,
    pub is_irreversible: bool,
    pub origin: Origin,
}

type Slot = [u8; 16];

impl Claim {
    /// Its own, and the other.
    pub fn slots(&self) -> [Option<&[u8]>; 2] {
        [&self.slot, &self.other_slot].map(|slot| slot.as_ref().map(Slot::as_slice))
    }

    /// PostgreSQL cannot store a NUL, so both databases are compared without it.
    pub fn is_for(&self, item: &str, args_hash: Digest) -> bool {
        let storable = |name: &str| name.replace('\0', "\u{fffd}");
        args_hash == self.origin.args_hash && storable(item) == storable(&self.origin.item.to_string())
    }
}

impl Intent<'_> {
    pub(super) fn claim(&self) -> Claim {
        let principal = self.principal;
        Claim {
            principal: principal.id(),
            slot: self.slot(self.owner.current),
            other_slot: self.owner.other.and_then(|other| self.slot(other)),
            keyed: self.is_keyed(),
            key: self.key.map(|key| text::clip(key, 256).into_owned()),
            first_round: self.first_round,
            can_be_superseded: self.key.is_none() && self.access.repeats == Repeats::All,
            confirmed: self.confirmed,
            unknown_window: self.access.unknown_window,
            is_irreversible: self.is_irreversible,
            origin: Origin {
                caller: principal.caller.clone(),
                subject: principal.subject.clone(),
                person: principal.name.clone(),
                groups: principal.groups.clone(),
                names: principal.names.clone(),
                issuer: principal.issuer.clone(),
                tenant: principal.tenant.clone(),
                item: self.item.clone(),
                version: self.version.clone(),
                pin: self.pin,
                args_hash: self.arguments,
                action: self.action,
            },
        }
    }

    /// For how long an answered call still holds its repeats back; `None` if answering changes nothing.
    pub(super) fn window(&self) -> Option<Duration> {
        (!self.is_keyed() && self.access.repeats == Repeats::All).then_some(self.access.repeat_window)
    }

    fn slot(&self, owner: Digest) -> Option<Slot> {
        let slot = |kind: &str, name: &str, arguments: &[u8]| {
            let digest = Digest::of_parts([owner.as_bytes(), kind.as_bytes(), name.as_bytes(), arguments]);
            digest.as_bytes().first_chunk().copied()
        };
        match (self.round, self.key, self.access.repeats) {
            (Some(round), ..) => slot("round", round, &[]),
            (None, Some(key), _) => slot("key", key, &[]),
            (None, None, Repeats::All) => {
                slot("arguments", &self.item.to_string(), self.arguments.as_bytes())
            }
            (None, None, Repeats::KeyedOnly) => None,
        }
    }

    fn is_keyed(&self) -> bool {
        self.key.is_some() || self.round.is_some()
    }
}
