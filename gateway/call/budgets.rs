//! What a call takes from its budgets, and what its caller is told when it does not fit.

use std::time::Duration;

use super::{Gateway, context::Call, refusal::Refusal};
use crate::{
    config::{Budget, Excess, Spender},
    contract::{ValidArguments, Violation},
    json::{ObjectWriter, Raw, Text},
    model::{Amount, Principal},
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
        budget
            .amount(arguments.text().raw())
            .map(|amount| charge(budget, call.principal(), amount))
            .ok_or_else(|| {
                Refusal::InvalidArguments(vec![Violation {
                    path: budget.pointer().unwrap_or_default(),
                    message: "must be given, as a number from 0 to 1e18, since it counts towards a budget"
                        .into(),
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
    let (spender, tenant) = match budget.by {
        Spender::Person => (Some(principal.display_name().to_owned()), principal.tenant.clone()),
        Spender::Tenant => (None, principal.tenant.clone()),
        Spender::All => (None, None),
    };
    Charge {
        id: budget.account(principal),
        budget: budget.id,
        spender,
        tenant,
        amount,
        limit: Some(budget.limit),
        window: budget.per,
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
