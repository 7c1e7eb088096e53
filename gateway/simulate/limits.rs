//! Rates and budgets, on the clock of the records. What was spent before the first record is not known.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use super::Obstacle;
use crate::{
    auth::Identity,
    catalog::Item,
    config::{Budget, Excess, Rate},
    json::Raw,
    model::{Amount, Digest},
};

#[derive(Default)]
pub(super) struct Limits {
    /// For each short rate's account and slack, when it will be full again.
    rates: HashMap<(Digest, Duration), Timestamp>,
    budgets: HashMap<Digest, Window>,
}

#[derive(Default)]
struct Window {
    /// With the time at which each ends.
    charges: VecDeque<(Timestamp, Amount)>,
    spent: Amount,
}

/// A call as its limits see it.
pub(super) struct Spending<'a> {
    pub time: Timestamp,
    pub identity: &'a Identity,
    pub item: &'a Item,
    /// As they would be sent.
    pub arguments: Option<Raw<'a>>,
    pub is_approved: bool,
}

impl Limits {
    /// A call that is refused spends none of its budgets.
    pub fn charge(&mut self, call: &Spending<'_>) -> Vec<Obstacle> {
        let (principal, item) = (&call.identity.principal, call.item);
        let rates = [
            ("caller", call.identity.rate, String::new()),
            ("item", item.access.rate, item.id().to_string()),
        ];
        let mut obstacles = Vec::new();
        for (whose, rate, name) in rates {
            let Some(rate) = rate.filter(|rate| !rate.is_stored()) else { continue };
            let account = Digest::of_parts([&principal.id().as_bytes()[..], name.as_bytes()]);
            // A record says when its call ended, which can be a whole timeout after the rate was charged.
            if !self.take(account, rate, call.time, item.upstream.settings.timeout) {
                return vec![Obstacle::refused(format_args!("it would exceed the {whose}'s `rate`"))];
            }
            if !self.take(account, rate, call.time, Duration::ZERO) {
                let reason = format!("it exceeds the {whose}'s `rate` unless it began well before it ended");
                obstacles.push(Obstacle::unknown(reason, &rate));
            }
        }
        let own_rate = call.identity.rate.and_then(|rate| rate.as_budget(&principal.caller));
        let mut charges = Vec::new();
        for budget in own_rate.iter().chain(&item.budgets) {
            let amount = match call.arguments {
                None if budget.sum.is_some() => {
                    obstacles.push(Obstacle::without_arguments(
                        format_args!("it must fit the budget of {budget}"),
                        budget,
                    ));
                    continue;
                }
                arguments => budget.amount(arguments.unwrap_or(Raw::EMPTY_OBJECT)),
            };
            let Some(amount) = amount else {
                return vec![Obstacle::refused(format_args!("it has no amount for the budget of {budget}"))];
            };
            let account = budget.account(principal);
            if self.budgets.entry(account).or_default().spent_at(call.time) + amount > budget.limit {
                match budget.over {
                    Excess::Refuse => return vec![Obstacle::refused(excess(budget))],
                    Excess::Approval => {
                        obstacles.extend((!call.is_approved).then(|| Obstacle::held(excess(budget))))
                    }
                }
            }
            charges.push((account, call.time.checked_add(budget.per).unwrap_or(Timestamp::MAX), amount));
        }
        for (account, ends, amount) in charges {
            let window = self.budgets.entry(account).or_default();
            window.charges.push_back((ends, amount));
            window.spent = window.spent + amount;
        }
        obstacles
    }

    /// As the gateway counts it: a full allowance at first, which refills evenly.
    fn take(
        &mut self,
        account: Digest,
        Rate { count, period }: Rate,
        now: Timestamp,
        slack: Duration,
    ) -> bool {
        let after = |time: Timestamp, wait| time.checked_add(wait).unwrap_or(Timestamp::MAX);
        let full = self.rates.entry((account, slack)).or_insert(now);
        let later = after(now.max(*full), period / count.get());
        let fits = later <= after(now, period.saturating_add(slack));
        if fits {
            *full = later;
        }
        fits
    }
}

impl Window {
    fn spent_at(&mut self, now: Timestamp) -> Amount {
        while let Some((_, amount)) = self.charges.pop_front_if(|(ends, _)| *ends <= now) {
            self.spent = self.spent.saturating_sub(amount);
        }
        self.spent
    }
}

fn excess(budget: &Budget) -> String {
    format!("it would exceed the {} of {budget}", if budget.is_rate { "rate" } else { "budget" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_refills_and_a_charge_ends() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (mut limits, rate) =
            (Limits::default(), Rate { count: 2.try_into().unwrap(), period: Duration::from_secs(60) });
        let taken = [0, 0, 0, 29, 30, 31, 500]
            .map(|second| limits.take(Digest::of(b"one"), rate, at(second), Duration::ZERO));
        assert_eq!(taken, [true, true, false, false, true, false, true]);

        let mut window = Window { charges: [(at(60), Amount::ONE)].into(), spent: Amount::ONE };
        assert_eq!([59, 60].map(|second| window.spent_at(at(second))), [Amount::ONE, Amount::ZERO]);
    }
}
