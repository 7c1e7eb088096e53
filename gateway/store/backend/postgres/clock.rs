//! The server's clock, followed from here so that knowing the time costs no round trip.

use std::time::{Duration, Instant, SystemTime};

use crate::store::id::{Clock, Moment};

/// Tags come from a sequence that wraps. One is unique as long as fewer than 2,048 are drawn in this time.
const LIFETIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Reading {
    /// The server's time when the answer came, or a little less.
    moment: Moment,
    /// `None` if it was taken for a read.
    pub tag: Option<i64>,
    asked: Instant,
    answered: Instant,
    /// Unlike the others, it goes on while the machine sleeps.
    wall_time: SystemTime,
}

impl Reading {
    /// The server read `moment` at some point since it was `asked`. An earlier reading narrows down when.
    pub fn new(moment: Moment, tag: Option<i64>, asked: Instant, earlier: Option<Self>) -> Self {
        let answered = Instant::now();
        let expected = earlier.map_or(moment, |earlier| earlier.clock().now);
        let moment = expected.clamp(moment, moment + (answered - asked));
        Self { moment, tag, asked, answered, wall_time: SystemTime::now() }
    }

    pub fn is_fresh(&self) -> bool {
        self.asked.elapsed() < LIFETIME && self.wall_time.elapsed().is_ok_and(|age| age < LIFETIME)
    }

    pub fn clock(&self) -> Clock {
        Clock { now: self.moment + self.answered.elapsed(), tag: self.tag.unwrap_or(0) }
    }
}
