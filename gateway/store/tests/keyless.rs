use futures_util::future::join_all;

use super::*;

on_both!(
    an_answered_call_holds_its_repeats_back_for_the_window,
    with_no_window_the_next_call_runs_once_the_result_was_delivered,
    an_uncollected_result_is_replayed_once_to_one_caller,
    an_uncollected_call_never_lapses,
    a_crash_before_delivery_neither_replays_nor_lapses,
    a_twin_is_held_back_even_with_no_window,
    an_unknown_call_never_lapses,
    a_confirmation_runs_one_call,
    an_unsent_call_gives_the_slot_back,
    only_a_reservation_spends_a_confirmation,
    an_unfinished_call_holds_until_its_end_is_delivered,
    a_result_that_nothing_can_ask_for_is_deleted,
    a_persons_clients_share_keys_unless_they_are_declared,
    keyed_only_turns_repeats_off,
);

impl Replica {
    async fn run_and_name(&self, ask: &Ask, answer: &str) -> (CallId, Receipt) {
        let permit = self.permit(ask).await;
        (permit.call(), finish(permit, answer).await)
    }

    async fn answer_once(&self, ask: &Ask) -> CallId {
        let (call, receipt) = self.run_and_name(ask, "paid").await;
        receipt.delivered();
        self.flush().await.unwrap();
        call
    }
}

async fn an_answered_call_holds_its_repeats_back_for_the_window(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyless());
    let call = one.answer_once(&ask).await;
    db.advance(9 * MINUTE);
    two.answers(&ask, possible(call, true)).await;
    for other in [ask.of(6), ask.by("bob"), Ask::keyed("k")] {
        two.answers(&other, Heard::Fresh).await;
    }
    db.advance(2 * MINUTE);
    two.answers(&ask, Heard::Fresh).await;
}

async fn with_no_window_the_next_call_runs_once_the_result_was_delivered(db: &Database) {
    let replicas = [db.replica(), db.replica()];
    let ask = Ask::keyless().patient().with(|ask| ask.access.repeat_window = Duration::ZERO);
    for replica in replicas.iter().cycle().take(20) {
        replica.run(&ask, "clicked").await.delivered();
    }
}

async fn an_uncollected_result_is_replayed_once_to_one_caller(db: &Database) {
    let (replicas, ask) = ([db.replica(), db.replica()], Ask::keyless());
    let (call, _) = replicas[0].run_and_name(&ask, "paid").await;
    replicas[0].flush().await.unwrap();
    db.advance(9 * MINUTE);
    replicas[0].answers(&ask, replay("paid")).await;
    replicas[0].flush().await.unwrap();

    let results = join_all(replicas.iter().cycle().take(8).map(|replica| replica.admit(&ask))).await;
    let receipt = |result| match result {
        Ok(ReserveResult::Repeat(Repeat::Replay { receipt, .. })) => Some(receipt),
        Ok(ReserveResult::Repeat(Repeat::Possible(_))) => None,
        _ => panic!("neither replayed nor held back"),
    };
    let receipts: Vec<_> = results.into_iter().filter_map(receipt).collect();
    assert_eq!(receipts.len(), 1);
    receipts.into_iter().for_each(Receipt::delivered);
    join_all(replicas.iter().map(Replica::heal)).await;
    db.advance(9 * MINUTE);
    replicas[1].answers(&ask, possible(call, true)).await;
    db.advance(2 * MINUTE);
    replicas[1].answers(&ask, Heard::Fresh).await;
}

async fn an_uncollected_call_never_lapses(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let (call, _) = one.run_and_name(&ask, "paid").await;
    for wait in [11 * MINUTE, 365 * DAY] {
        db.advance(wait);
        one.ledger().upkeep().await.unwrap();
        one.answers(&ask, possible(call, true)).await;
    }
}

async fn a_crash_before_delivery_neither_replays_nor_lapses(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyless());
    let (call, _written_or_not) = one.run_and_name(&ask, "paid").await;
    one.crash();
    for wait in [MINUTE, 365 * DAY] {
        db.advance(wait);
        two.answers(&ask, possible(call, true)).await;
    }
}

async fn a_twin_is_held_back_even_with_no_window(db: &Database) {
    let (one, two) = (db.replica(), db.replica());
    let ask = Ask::keyless().patient().with(|ask| ask.access.repeat_window = Duration::ZERO);
    let permit = one.permit(&ask).await;
    let (call, mut twin) = (permit.call(), Box::pin(two.hears(&ask)));
    tokio::select! {
        heard = &mut twin => panic!("it did not wait: {heard:?}"),
        () = eventually(async || two.reads() > 0) => {}
    }
    finish(permit, "paid").await.delivered();
    one.answer_once(&ask).await;
    assert_eq!(twin.await, possible(call, true));
}

async fn an_unknown_call_never_lapses(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let irreversible = ask.of(6).with(|ask| ask.is_irreversible = true);
    let (keyless, late) = one.lose(&ask).await;
    let (keyed, _) = one.lose(&Ask::keyed("k")).await;
    let (for_ever, _) = one.lose(&irreversible).await;
    db.advance(9 * MINUTE);
    one.answers(&ask.confirming(keyless, false), Heard::Unknown(keyless)).await;

    db.advance(365 * DAY);
    one.ledger().upkeep().await.unwrap();
    one.answers(&ask, possible(keyless, false)).await;
    one.answers(&ask.confirming(keyless, false), Heard::Fresh).await;
    one.answers(&Ask::keyed("k").confirming(keyed, false), Heard::Unknown(keyed)).await;
    one.answers(&irreversible.confirming(for_ever, false), Heard::Unknown(for_ever)).await;

    // Whoever confirmed it as unknown has not heard that it ran.
    late.settle("paid".into(), record("late")).await.unwrap();
    one.answers(&ask.confirming(keyless, false), replay("paid")).await;
}

async fn a_confirmation_runs_one_call(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let first = one.answer_once(&ask).await;
    let other = one.answer_once(&ask.of(6)).await;
    one.answers(&ask.confirming(other, true), possible(first, true)).await;
    let confirmed = ask.confirming(first, true);
    let permit = one.permit(&confirmed).await;
    let second = permit.call();
    one.answers(&confirmed, Heard::Running(second)).await;
    finish(permit, "paid again").await.delivered();
    one.answers(&confirmed, possible(second, true)).await;
}

async fn an_unsent_call_gives_the_slot_back(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let (first, _) = one.run_and_name(&ask, "paid").await;
    db.advance(2 * DAY);
    let permit = one.permit(&ask.confirming(first, true)).await;
    one.ledger().upkeep().await.unwrap();
    permit.release(record("released")).await;
    one.answers(&ask, possible(first, true)).await;
    one.answers(&ask.confirming(first, true), Heard::Fresh).await;
}

async fn only_a_reservation_spends_a_confirmation(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let confirmed = ask.confirming(one.answer_once(&ask).await, true).held();
    let Heard::Pending(approval) = one.hears(&confirmed).await else { panic!("no approval was asked for") };
    one.decide(approval, Decision::Grant, by("dana")).await.unwrap().unwrap();
    assert_eq!(one.hears(&confirmed).await, Heard::Fresh);
}

async fn an_unfinished_call_holds_until_its_end_is_delivered(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let (call, receipt) = one.run_and_name(&ask, "a task").await;
    receipt.unfinished().delivered();
    db.advance(2 * DAY);
    one.answers(&ask, possible(call, true)).await;
    one.ledger().final_receipt(call, MINUTE).delivered();
    one.answers(&ask, possible(call, true)).await;
    db.advance(2 * MINUTE);
    one.answers(&ask, Heard::Fresh).await;
}

async fn a_result_that_nothing_can_ask_for_is_deleted(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyless());
    let keyed_only = ask.of(1).with(|ask| ask.access.repeats = config::Repeats::KeyedOnly);
    let (superseded, _) = one.run_and_name(&ask, "paid").await;
    let answered = one.answer_once(&ask.confirming(superseded, true)).await;
    let never_stored = one.answer_once(&keyed_only).await;
    let (uncollected, _) = one.run_and_name(&ask.of(2), "paid").await;
    let keyed = one.answer_once(&Ask::keyed("k")).await;
    let kept_after = async |wait| {
        db.advance(wait);
        one.ledger().upkeep().await.unwrap();
        let answers =
            [never_stored, superseded, answered, uncollected, keyed].map(|call| one.ledger().answer(call));
        join_all(answers).await.into_iter().map(|answer| answer.unwrap().is_some()).collect::<Vec<_>>()
    };
    assert_eq!(kept_after(MINUTE).await, [false, false, true, true, true]);
    assert_eq!(kept_after(10 * MINUTE).await, [false, false, false, true, true]);
}

async fn a_persons_clients_share_keys_unless_they_are_declared(db: &Database) {
    let one = db.replica();
    let from = |client, has_entry, key| {
        let principal =
            Principal::of_subject(Some(("corp", "https://corp.example")), "retail", client, "ana");
        let owner = Some(RepeatOwner::of_person(&principal, "https://corp.example", has_entry));
        Ask { principal, owner, ..Ask::keyed(key) }
    };
    one.run(&from("c-1", false, "k"), "paid").await.delivered();
    one.answers(&from("c-2", false, "k"), replay("paid")).await;
    one.answers(&from("desk", true, "k"), Heard::Fresh).await;
    one.answers(&from("c-1", true, "k"), replay("paid")).await;

    one.run(&from("desk", true, "other"), "sent").await.delivered();
    one.answers(&from("c-1", false, "other"), Heard::Fresh).await;
    one.answers(&from("desk", false, "other"), replay("sent")).await;
}

async fn keyed_only_turns_repeats_off(db: &Database) {
    let one = db.replica();
    let ask = Ask::keyless().with(|ask| ask.access.repeats = config::Repeats::KeyedOnly);
    let _both = (one.permit(&ask).await, one.permit(&ask).await);
    assert_eq!(one.outcomes().await, ["send", "send"]);
    let keyed = ask.with(|ask| ask.key = Some("k".into()));
    one.run(&keyed, "clicked").await.delivered();
    one.answers(&keyed, replay("clicked")).await;
}
