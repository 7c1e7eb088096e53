//! A rate limit on what strangers can make the gateway do, for each source address and overall.
//!
//! `governor` can neither give a unit back nor keep a reserve.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Rates are per this long, and as much may come in a burst.
const WINDOW: Duration = Duration::from_mins(1);

/// Half of the overall burst is kept for sources that have taken nothing lately. So a few addresses cannot shut
/// out the others.
pub struct Throttle {
    source_interval: Duration,
    overall_interval: Duration,
    state: Mutex<State>,
}

struct State {
    /// When the overall allowance is whole again.
    refilled: Instant,
    /// The overall rate bounds how many there are.
    sources: HashMap<IpAddr, Source>,
}

struct Source {
    refilled: Instant,
    taken: u64,
}

impl Throttle {
    pub fn per_minute(each_source: u32, overall: u32) -> Self {
        Self {
            source_interval: WINDOW / each_source,
            overall_interval: WINDOW / overall,
            state: Mutex::new(State { refilled: Instant::now(), sources: HashMap::new() }),
        }
    }

    /// A refusal takes nothing.
    pub fn take(&self, source: IpAddr) -> bool {
        let (now, source, mut state) = (Instant::now(), network(source), self.state.lock());
        state.sources.retain(|_, known| known.refilled + WINDOW > now);
        let (refilled, taken, share) = match state.sources.get(&source) {
            Some(known) => (known.refilled.max(now), known.taken, WINDOW / 2),
            None => (now, 0, WINDOW),
        };
        let (own, overall) =
            (refilled + self.source_interval, state.refilled.max(now) + self.overall_interval);
        if own > now + WINDOW || overall > now + share {
            return false;
        }
        state.refilled = overall;
        state.sources.insert(source, Source { refilled: own, taken: taken + 1 });
        true
    }

    /// Undoes one `take`.
    pub fn give_back(&self, source: IpAddr) {
        let (source, mut state) = (network(source), self.state.lock());
        state.refilled -= self.overall_interval;
        if let Some(Source { refilled, taken }) = state.sources.remove(&source).filter(|it| it.taken > 1) {
            state
                .sources
                .insert(source, Source { refilled: refilled - self.source_interval, taken: taken - 1 });
        }
    }
}

/// One IPv6 host can use all of a /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
    }
}
