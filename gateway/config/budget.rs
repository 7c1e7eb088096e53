//! Limits over a rolling window that the store keeps: budgets, and rates of an hour or more.

use std::{fmt, time::Duration};

use super::Rate;
use crate::{
    flow::ArgumentPath,
    json::{Kind, Raw},
    model::{Amount, Digest, Principal, words},
};

/// A shorter rate is kept in each process's memory.
const MIN_STORED_PERIOD: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Budget {
    /// Leaves out the limit, so that changing that keeps what was spent.
    pub id: Digest,
    /// The argument that is added up. With none, calls are counted.
    pub sum: Option<ArgumentPath>,
    pub limit: Amount,
    pub per: Duration,
    pub by: Spender,
    pub over: Excess,
    /// It was written as a `rate`, and refuses as one.
    pub is_rate: bool,
}

words! {
    /// Who shares a budget.
    pub enum Spender {
        Person = "person",
        Tenant = "tenant",
        All = "all",
    }
}

words! {
    /// What becomes of a call that does not fit.
    pub enum Excess {
        Refuse = "refuse",
        Approval = "approval",
    }
}

impl Budget {
    pub fn new(
        rule: &impl fmt::Display,
        sum: Option<ArgumentPath>,
        (limit, per): (Amount, Duration),
        by: Spender,
        over: Excess,
    ) -> Self {
        let kind = ["budget".to_owned(), rule.to_string(), per.as_micros().to_string(), by.to_string()];
        let id = Digest::of_parts(kind.iter().chain(sum.iter().flat_map(ArgumentPath::steps)));
        Self { id, sum, limit, per, by, over, is_rate: false }
    }

    /// What a call takes from it. `None` if the summed argument is missing, or is no amount.
    pub fn amount(&self, arguments: Raw<'_>) -> Option<Amount> {
        self.sum.as_ref().map_or(Some(Amount::ONE), |path| amount(arguments, path.steps()))
    }

    /// The same for all who share it with this principal.
    pub fn account(&self, principal: &Principal) -> Digest {
        let owner = match self.by {
            Spender::Person => principal.person_id(),
            Spender::Tenant => Digest::of_parts(&principal.tenant),
            Spender::All => self.id,
        };
        Digest::of_parts([self.id.as_bytes(), owner.as_bytes()])
    }

    /// The summed argument as a JSON Pointer.
    pub fn pointer(&self) -> Option<String> {
        let token = |name: &String| format!("/{}", crate::json::pointer_token(name));
        self.sum.as_ref().map(|path| path.steps().iter().map(token).collect())
    }

    /// `2000 of amount` or `3 calls`
    pub fn quantity(&self, amount: Amount) -> String {
        match &self.sum {
            Some(path) => format!("{amount} of `{path}`"),
            None if amount == Amount::ONE => "1 call".to_owned(),
            None => format!("{amount} calls"),
        }
    }
}

/// A list on the way, as in a batch of payments, counts as the sum of its elements.
fn amount(value: Raw<'_>, path: &[String]) -> Option<Amount> {
    match (value.kind(), path.split_first()) {
        (Kind::Array, step) => {
            let path = step.filter(|(step, _)| *step == "*").map_or(path, |(_, rest)| rest);
            let sum =
                value.elements().try_fold(Amount::ZERO, |sum, element| Some(sum + amount(element, path)?));
            sum.filter(|sum| *sum <= Amount::MAX)
        }
        (_, Some((name, rest))) => amount(value.get(name)?, rest),
        (Kind::Number, None) => Amount::parse(&value.to_string()),
        // Many vendors take money as a string. They would not all read an exponent alike.
        (_, None) => Amount::parse(&value.as_str().filter(|text| !text.contains(['e', 'E']))?),
    }
}

impl Rate {
    pub fn is_stored(self) -> bool {
        self.period >= MIN_STORED_PERIOD
    }

    /// For a rate that [is stored](Self::is_stored). `holder` is the item or the caller that has it.
    pub fn as_budget(self, holder: &str) -> Option<Budget> {
        self.is_stored().then(|| Budget {
            id: Digest::of_parts(["rate", holder, &self.period.as_micros().to_string()]),
            sum: None,
            limit: Amount::from_parts(self.count.get().into(), 0),
            per: self.period,
            by: Spender::Person,
            over: Excess::Refuse,
            is_rate: true,
        })
    }
}

/// ``2000 of `amount` in any 24h``
impl fmt::Display for Budget {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = jiff::SignedDuration::try_from(self.per).unwrap_or_default();
        write!(out, "{} in any {per:#}", self.quantity(self.limit))
    }
}
