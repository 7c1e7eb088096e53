//! What a call takes from its budgets, and what its caller is told when it does not fit.

use std::time::Duration;

use super::{Gateway, context::Call, refusal::Refusal};
use crate::{
    config::{Budget, Excess, Spender},
    contract::{ValidArguments, Violation},
    json::{Kind, ObjectWriter, Raw, Text},
    model::{Amount, Digest, Principal},
    store::{Charge, Shortfall, StoreError},
};

#[derive(Debug, Clone)]
pub(super) struct Exceeded {
    /// For the audit log.
    pub reason: String,
    /// What is left and of which budget, if the caller may know.
    left: Option<(Amount, Budget)>,
    wait: Option<Duration>,
}

/// One for each of the item's budgets, in their order.
pub(super) fn charges(call: &Call, arguments: &ValidArguments) -> Result<Vec<Charge>, Refusal> {
    let of_budget = |budget: &Budget| {
        let amount = budget
            .sum
            .as_ref()
            .map_or(Some(Amount::ONE), |path| amount(arguments.text().raw(), path.steps()));
        amount.map(|amount| charge(budget, call.principal(), amount)).ok_or_else(|| {
            Refusal::InvalidArguments(vec![Violation {
                path: budget.pointer().unwrap_or_default(),
                message: "must be given, as a number from 0 to 1e18, since it counts towards a budget".into(),
            }])
        })
    };
    call.budgets().iter().map(of_budget).collect()
}

/// For a call that waits for an approver anyway, whose grant also lets it past the budgets that ask for one.
pub(super) fn leave_to_approver(call: &Call, charges: &mut [Charge]) {
    let approvable = call.budgets().iter().zip(charges).filter(|(budget, _)| budget.over == Excess::Approval);
    approvable.for_each(|(_, charge)| charge.limit = None);
}

pub(super) fn is_approvable(call: &Call, shortfall: Shortfall) -> bool {
    call.budgets().get(shortfall.index).is_some_and(|budget| budget.over == Excess::Approval)
}

pub(super) fn refusal(call: &Call, Shortfall { index, left, wait }: Shortfall) -> Refusal {
    let Some(budget) = call.budgets().get(index).filter(|budget| !budget.is_rate) else {
        return Refusal::RateLimited(wait.unwrap_or_default(), "the item's rate");
    };
    Refusal::OverBudget(Box::new(Exceeded {
        reason: format!("the budget of {budget}, by {}, has {left} left", budget.by),
        left: is_all_their_own(call, budget).then(|| (left, budget.clone())),
        wait,
    }))
}

/// Counts a request that gets no reservation against a stored rate. An inner error is how long to wait.
pub(super) async fn count(
    gateway: &Gateway,
    principal: &Principal,
    rate: &Budget,
) -> Result<Result<(), Duration>, StoreError> {
    gateway.store.ledger().charge(principal.id(), charge(rate, principal, Amount::ONE)).await
}

fn charge(budget: &Budget, principal: &Principal, amount: Amount) -> Charge {
    let (owner, spender, tenant) = match budget.by {
        Spender::Person => {
            (principal.person_id(), Some(principal.display_name().to_owned()), principal.tenant.clone())
        }
        Spender::Tenant => (Digest::of_parts(&principal.tenant), None, principal.tenant.clone()),
        Spender::All => (budget.id, None, None),
    };
    Charge {
        id: Digest::of_parts([budget.id.as_bytes(), owner.as_bytes()]),
        budget: budget.id,
        spender,
        tenant,
        amount,
        limit: Some(budget.limit),
        window: budget.per,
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

/// Otherwise what is left would tell of other people's calls, or of calls to a hidden tool.
fn is_all_their_own(call: &Call, budget: &Budget) -> bool {
    if budget.by != Spender::Person {
        return false;
    }
    let catalog = call.gateway().catalog();
    let seen: foldhash::HashSet<_> = call.request().view().ids().collect();
    let mut sharing = catalog.items().filter(|item| item.budgets.iter().any(|other| other.id == budget.id));
    sharing.all(|item| seen.contains(item.id()))
}

impl Exceeded {
    pub fn details(&self, code: &str) -> Text {
        let mut details = ObjectWriter::new();
        details.string("code", code);
        if let Some(wait) = self.wait {
            details.integer("retryAfterMs", wait.as_millis().max(1));
        }
        let left = self.left.as_ref().map(|(left, _)| left.to_string());
        if let Some(left) = left.as_ref().and_then(|digits| Raw::parse(digits.as_bytes()).ok()) {
            details.raw("remaining", left);
        }
        details.finish()
    }

    pub fn advice(&self) -> String {
        let budget = match &self.left {
            Some((left, budget)) => {
                format!("the budget of {budget}, which has {} left", budget.quantity(*left))
            }
            None => "a budget".to_owned(),
        };
        let outlook = match self.wait {
            Some(wait) => format!("It will fit in {} s, if nothing more is spent", wait.as_secs() + 1),
            None => "Waiting will not help".to_owned(),
        };
        format!(
            "Nothing was run: this call would exceed {budget}. {outlook}. Tell the user, and do not try another \
            way round."
        )
    }
}
