use super::*;

on_both!(
    a_budget_is_exact_and_its_window_rolls,
    only_calls_that_did_not_run_give_their_charge_back,
    every_budget_must_fit_and_none_is_charged_in_part,
    nobody_is_asked_to_approve_what_does_not_fit,
    upkeep_prunes_what_has_left_the_window,
    a_result_that_comes_after_not_done_is_charged_again,
    a_rate_that_is_used_up_spares_the_store,
);

const DAILY: (&str, &str, Duration) = ("daily", "0.3", DAY);

async fn shortfall(replica: &Replica, ask: &Ask) -> Shortfall {
    let ReserveResult::OverBudget(shortfall) = replica.admit(ask).await.unwrap() else { panic!("it fits") };
    shortfall
}

async fn a_budget_is_exact_and_its_window_rolls(db: &Database) {
    let (one, two, pay) = (db.replica(), db.replica(), |key, amount| Ask::keyed(key).costing(amount, DAILY));
    one.run(&pay("a", "0.1"), "paid").await.delivered();
    db.advance(DAY / 2);
    two.run(&pay("b", "0.2"), "paid").await.delivered();
    assert_eq!(one.hears(&pay("b", "0.2")).await, replay("paid"));
    let hours = |shortfall: Shortfall| shortfall.wait.map(|wait| wait.as_secs().div_ceil(3600));
    for (amount, wait) in [("1e-18", Some(12)), ("0.1", Some(12)), ("0.11", Some(24)), ("0.31", None)] {
        assert_eq!(hours(shortfall(&one, &pay("c", amount)).await), wait, "{amount}");
    }
    db.advance(DAY / 2 + MINUTE);
    assert_eq!(one.hears(&pay("c", "0.11")).await, Heard::Over(number("0.1")));
    assert_eq!(one.hears(&pay("c", "0.1")).await, Heard::Fresh);
}

async fn only_calls_that_did_not_run_give_their_charge_back(db: &Database) {
    let (one, pay) = (db.replica(), |key| Ask::keyed(key).costing("0.2", DAILY));
    one.permit(&pay("unsent")).await.release(record("released")).await;
    let (lost, _) = one.lose(&pay("lost")).await;
    assert_eq!(one.hears(&pay("next")).await, Heard::Over(number("0.1")));
    one.resolve(lost, Resolution::NotDone, by("dana")).await.unwrap().unwrap();
    let (lost, _) = one.lose(&pay("next")).await;
    one.resolve(lost, Resolution::Done, by("dana")).await.unwrap().unwrap();
    assert_eq!(one.hears(&pay("last")).await, Heard::Over(number("0.1")));
}

async fn every_budget_must_fit_and_none_is_charged_in_part(db: &Database) {
    let one = db.replica();
    let pay = |key, amount| {
        let ask = Ask::keyed(key).costing(amount, ("wide", "10", DAY)).costing(amount, ("wide", "20", DAY));
        ask.costing(amount, ("narrow", "1.5", DAY))
    };
    one.run(&pay("a", "0.75"), "paid").await.delivered();
    assert_eq!(shortfall(&one, &pay("b", "0.8")).await.index, 2);
    one.run(&pay("b", "0.75"), "paid").await.delivered();
    let rest = Ask::keyed("c").costing("9", ("wide", "10", DAY));
    assert_eq!(one.hears(&rest).await, Heard::Over(number("8.5")));
}

async fn nobody_is_asked_to_approve_what_does_not_fit(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k").held().costing("0.2", DAILY));
    let Heard::Pending(approval) = one.hears(&ask).await else { panic!() };
    one.decide(approval, Decision::Grant, by("dana")).await.unwrap().unwrap();
    one.run(&Ask::keyed("other").costing("0.2", DAILY), "paid").await.delivered();
    assert_eq!(one.hears(&ask).await, Heard::Over(number("0.1")));
    assert_eq!(one.hears(&ask.of(6)).await, Heard::Over(number("0.1")));
    assert_eq!(*one.opened.lock(), [approval]);
    assert_eq!(one.approval(approval).await.unwrap().unwrap().0.state, ApprovalState::Granted);
}

async fn upkeep_prunes_what_has_left_the_window(db: &Database) {
    let (one, budget) = (db.replica(), ("daily", "9", DAY));
    let spent = async || {
        one.ledger().upkeep().await.unwrap();
        let totals = one.spending(Digest::of(b"daily"), None).await.unwrap();
        Vec::from_iter(totals.iter().map(|total| total.spent.to_string()))
    };
    for (key, amount, total) in [("a", "0.7", "0.7"), ("b", "0.6", "1.3"), ("c", "2", "2.6")] {
        one.run(&Ask::keyed(key).costing(amount, budget), "paid").await.delivered();
        assert_eq!(spent().await, [total]);
        db.advance(DAY / 2 + MINUTE);
    }
    db.advance(DAY);
    assert_eq!(spent().await, [""; 0]);
}

async fn a_result_that_comes_after_not_done_is_charged_again(db: &Database) {
    let (one, pay) = (db.replica(), |key| Ask::keyed(key).costing("0.2", DAILY));
    let (lost, late) = one.lose(&pay("lost")).await;
    one.resolve(lost, Resolution::NotDone, by("dana")).await.unwrap().unwrap();
    one.suffer(Mishap::CommitInDoubt);
    late.settle("paid".into(), record("late")).await.unwrap();
    assert_eq!(one.hears(&pay("next")).await, Heard::Over(number("0.1")));
}

async fn a_rate_that_is_used_up_spares_the_store(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless().costing("1", ("rate", "1", DAY)));
    let charge = async || one.ledger().charge(ask.principal.id(), ask.charges[0].clone()).await.unwrap();
    assert!(charge().await.is_ok() && charge().await.is_err());
    one.suffer(Mishap::Down);
    assert!(charge().await.unwrap_err() > DAY - MINUTE);
}
