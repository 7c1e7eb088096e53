//! Keeps calls from piling up behind an upstream that answers none of them.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::Digest;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// With no call to try it, an upstream does not count as down for longer than this.
const REMEMBERED: Duration = Duration::from_secs(60);

/// It opens after enough failures in a row. Then it lets one call through after each pause, and any answer
/// closes it.
pub struct Breaker {
    label: String,
    threshold: usize,
    /// Changed only under the lock, and read without it.
    failures: AtomicUsize,
    streak: Mutex<Option<Streak>>,
}

struct Streak {
    /// Set while all failures are one principal's, who must not shut the upstream for others.
    only: Option<Digest>,
    last_failure: Instant,
    next_trial: Instant,
    pause: Duration,
}

impl Breaker {
    pub(super) fn new(label: &str, threshold: usize) -> Self {
        Self { label: label.to_owned(), threshold, failures: AtomicUsize::new(0), streak: Mutex::default() }
    }

    pub fn admits(&self, principal: Digest) -> bool {
        if !self.is_open() {
            return true;
        }
        let (mut streak, now) = (self.streak.lock(), Instant::now());
        let Some(streak) = streak.as_mut().filter(|streak| streak.only.is_none_or(|only| only == principal))
        else {
            return true;
        };
        if now < streak.next_trial {
            return false;
        }
        streak.pause = (streak.pause * 2).min(LONGEST_PAUSE);
        streak.next_trial = now + streak.pause;
        true
    }

    pub fn answered(&self) {
        if self.failures.load(Relaxed) > 0 {
            let mut streak = self.streak.lock();
            *streak = None;
            if self.failures.swap(0, Relaxed) >= self.threshold {
                tracing::info!(upstream = %self.label, "its breaker has closed");
            }
        }
    }

    pub fn failed(&self, principal: Digest) {
        let (mut streak, now) = (self.streak.lock(), Instant::now());
        let first = Streak { only: Some(principal), last_failure: now, next_trial: now, pause: FIRST_PAUSE };
        let streak = streak.get_or_insert(first);
        streak.only = streak.only.filter(|only| *only == principal);
        streak.last_failure = now;
        if self.failures.fetch_add(1, Relaxed) + 1 == self.threshold {
            streak.next_trial = now + FIRST_PAUSE;
            tracing::warn!(upstream = %self.label, "its breaker has opened, as {} calls in a row went unanswered", self.threshold);
        }
    }

    pub(super) fn is_open_for_all(&self) -> bool {
        let is_general =
            |streak: &Streak| streak.only.is_none() && streak.last_failure.elapsed() < REMEMBERED;
        self.is_open() && self.streak.lock().as_ref().is_some_and(is_general)
    }

    fn is_open(&self) -> bool {
        self.failures.load(Relaxed) >= self.threshold
    }
}
