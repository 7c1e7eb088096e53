//! Rates and the retry budget. They are kept per process, and survive a reload.

use std::{num::NonZeroU32, time::Duration};

use dashmap::DashMap;
use governor::{
    Quota, RateLimiter,
    clock::{Clock, MonotonicClock},
    middleware::NoOpMiddleware,
    state::keyed::DashMapStateStore,
};

use crate::{config::Rate, model::Digest};

/// Retries that the gateway makes for one principal, so that an outage does not triple the load.
const RETRY_BUDGET: Rate =
    Rate { count: NonZeroU32::MIN.saturating_add(99), period: Duration::from_secs(10) };

type Limiter =
    RateLimiter<Digest, DashMapStateStore<Digest>, MonotonicClock, NoOpMiddleware<std::time::Instant>>;

pub(super) struct Rates {
    by_rate: DashMap<Rate, Limiter>,
    retries: Limiter,
}

impl Rates {
    pub fn new() -> Self {
        Self { by_rate: DashMap::new(), retries: limiter(RETRY_BUDGET) }
    }

    /// An error is how long to wait.
    pub fn charge(&self, rate: Rate, account: Digest) -> Result<(), Duration> {
        let known = self.by_rate.get(&rate);
        let limiter =
            known.unwrap_or_else(|| self.by_rate.entry(rate).or_insert_with(|| limiter(rate)).downgrade());
        limiter.check_key(&account).map_err(|until| until.wait_time_from(MonotonicClock.now()))
    }

    pub fn may_retry(&self, principal: Digest) -> bool {
        self.retries.check_key(&principal).is_ok()
    }

    pub fn tidy(&self) {
        self.retries.retain_recent();
        self.by_rate.retain(|_, limiter| {
            limiter.retain_recent();
            !limiter.is_empty()
        });
    }
}

fn limiter(Rate { count, period }: Rate) -> Limiter {
    let quota = Quota::with_period(period / count.get())
        .map_or(Quota::per_second(count), |one| one.allow_burst(count));
    RateLimiter::dashmap_with_clock(quota, MonotonicClock)
}
