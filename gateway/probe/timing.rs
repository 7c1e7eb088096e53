//! Whether two sets of times differ by more than chance.

use serde::Serialize;

/// The customary bound in tests for leaks. Chance passes it about once in 100,000 times.
pub const THRESHOLD: f64 = 4.5;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Timing {
    /// Both kinds together.
    pub samples: usize,
    /// Welch's. Positive if hidden names took longer.
    pub t: f64,
    /// Medians, in microseconds.
    pub hidden_us: f64,
    pub invented_us: f64,
}

impl Timing {
    /// Takes two tests and keeps the stronger. The times as measured show a delay that only some requests
    /// have. With the slowest tenth capped, a small one shows that the scheduler's pauses would drown.
    pub(super) fn of([hidden, invented]: [Vec<f64>; 2]) -> Self {
        let cap = quantile([&hidden[..], &invented].concat(), 0.9);
        let capped = |times: &[f64]| times.iter().map(|time| time.min(cap)).collect::<Vec<_>>();
        let (plain, robust) = (welch(&hidden, &invented), welch(&capped(&hidden), &capped(&invented)));
        Self {
            samples: hidden.len() + invented.len(),
            t: hundredths(if plain.abs() > robust.abs() { plain } else { robust }),
            hidden_us: hundredths(quantile(hidden, 0.5)),
            invented_us: hundredths(quantile(invented, 0.5)),
        }
    }

    pub(super) fn differs(self) -> bool {
        self.t.abs() >= THRESHOLD
    }
}

fn welch(one: &[f64], other: &[f64]) -> f64 {
    let [(mean, spread), (other_mean, other_spread)] = [one, other].map(|times| {
        let count = times.len() as f64;
        let mean = times.iter().sum::<f64>() / count;
        (mean, times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
    });
    Some((mean - other_mean) / (spread + other_spread).sqrt()).filter(|t| t.is_finite()).unwrap_or(0.0)
}

fn quantile(mut times: Vec<f64>, share: f64) -> f64 {
    times.sort_unstable_by(f64::total_cmp);
    times.get((times.len() as f64 * share) as usize).copied().unwrap_or(0.0)
}

fn hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn welchs_t_is_the_textbooks() {
        // Means 2.5 and 6, variances 5/3 and 10.
        let expected = -3.5 / (5.0 / 12.0 + 2.0_f64).sqrt();
        assert!((welch(&[1.0, 2.0, 3.0, 4.0], &[2.0, 4.0, 6.0, 8.0, 10.0]) - expected).abs() < 1e-12);
        assert_eq!(welch(&[1.0, 1.0], &[1.0, 1.0]), 0.0);
    }

    #[test]
    fn pauses_neither_raise_an_alarm_nor_hide_a_delay() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut times = |delay: f64, share: f64| -> Vec<f64> {
            let mut time = || {
                let pause = if random.f64() < 0.01 { 4000.0 * random.f64() } else { 0.0 };
                30.0 + 4.0 * random.f64() + pause + if random.f64() < share { delay } else { 0.0 }
            };
            (0..5000).map(|_| time()).collect()
        };
        assert!((0..20).all(|_| !Timing::of([times(0.0, 0.0), times(0.0, 0.0)]).differs()));
        assert!(Timing::of([times(0.3, 1.0), times(0.0, 0.0)]).t > THRESHOLD);
        assert!(Timing::of([times(0.0, 0.0), times(50_000.0, 0.01)]).t < -THRESHOLD);
    }
}
