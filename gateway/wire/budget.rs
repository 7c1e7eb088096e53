//! The bytes of large messages that this process holds, counted against `buffered_bytes`.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::sleep;

use crate::model::Digest;

/// Smaller messages are bounded by the number of connections, and touch no shared counter.
const UNCOUNTED: usize = 16 << 10;
const PAUSE: Duration = Duration::from_millis(20);

static HELD: AtomicUsize = AtomicUsize::new(0);
/// What each principal holds of it. A few share an account, by the first bits of their ids.
static ACCOUNTS: [AtomicUsize; 1 << 14] = [const { AtomicUsize::new(0) }; _];
/// One message at a time may pass the limit. Otherwise half-read results could wait for each other for good.
static OVERDRAWN: AtomicBool = AtomicBool::new(false);

/// One message's part of the budget, given back when it is dropped.
#[derive(Default)]
pub struct Claim {
    bytes: usize,
    overdraws: bool,
    payer: Option<&'static AtomicUsize>,
}

struct Claimed {
    bytes: Bytes,
    _claim: Claim,
}

pub fn held() -> usize {
    HELD.load(Relaxed)
}

/// Whether the limit is passed, and this principal has a part in that.
pub fn is_strained_by(principal: Digest, limit: usize) -> bool {
    held() > limit && account(principal).load(Relaxed) > 0
}

/// Counts bytes that are in memory already, whether they fit or not. With no payer they are free.
pub fn hold(bytes: Bytes, payer: Option<Digest>) -> Bytes {
    match payer {
        Some(payer) => Claim::of(payer).follow(bytes),
        None => bytes,
    }
}

fn account(principal: Digest) -> &'static AtomicUsize {
    let [low, high, ..] = *principal.as_bytes();
    &ACCOUNTS[usize::from(u16::from_le_bytes([low, high])) % ACCOUNTS.len()]
}

impl Claim {
    pub fn of(payer: Digest) -> Self {
        Self { bytes: 0, overdraws: false, payer: Some(account(payer)) }
    }

    pub fn try_resize(&mut self, bytes: usize, limit: usize) -> bool {
        let bytes = if bytes > UNCOUNTED { bytes } else { 0 };
        if bytes > self.bytes {
            let grow = |held| Some(held + bytes - self.bytes).filter(|all| *all <= limit || self.overdraws);
            if HELD.try_update(Relaxed, Relaxed, grow).is_err() {
                return false;
            }
        } else if bytes < self.bytes {
            HELD.fetch_sub(self.bytes - bytes, Relaxed);
            if std::mem::take(&mut self.overdraws) {
                OVERDRAWN.store(false, Relaxed);
            }
        }
        if let Some(account) = self.payer.filter(|_| bytes != self.bytes) {
            account.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        }
        self.bytes = bytes;
        true
    }

    /// Waits for room. The caller bounds the wait. Safe to cancel.
    pub async fn resize(&mut self, bytes: usize, limit: usize) {
        while !self.try_resize(bytes, limit) {
            self.overdraws = held() <= limit && !OVERDRAWN.swap(true, Relaxed);
            if !self.overdraws {
                Box::pin(sleep(PAUSE)).await;
            }
        }
    }

    /// The same bytes, counted until the last slice of them is dropped.
    pub fn follow(mut self, bytes: Bytes) -> Bytes {
        self.try_resize(bytes.len(), usize::MAX);
        if self.bytes == 0 { bytes } else { Bytes::from_owner(Claimed { bytes, _claim: self }) }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.try_resize(0, 0);
    }
}

impl AsRef<[u8]> for Claimed {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
