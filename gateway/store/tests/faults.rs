use std::sync::OnceLock;

use futures_util::FutureExt;

use super::*;

on_both!(
    nothing_is_permitted_while_the_store_is_down,
    a_reservation_in_doubt_is_released,
    a_request_that_is_dropped_releases_its_reservation,
    an_outcome_is_retried_through_an_outage,
    an_outcome_in_doubt_is_recorded_once,
    a_bulky_answer_that_will_not_commit_is_given_up,
    a_flood_is_refused_before_it_reaches_the_store,
);

async fn nothing_is_permitted_while_the_store_is_down(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k"));
    one.run(&Ask::keyed("earlier"), "paid").await.delivered();
    for mishap in [Mishap::Down, Mishap::Full] {
        one.suffer(mishap);
        assert!(one.admit(&ask).await.err().unwrap().is_transient());
    }
    assert_eq!(one.recalls(&Ask::keyed("earlier")).await, replay("paid"));
    one.heal().await;
    one.answers(&ask, Heard::Fresh).await;
}

async fn a_reservation_in_doubt_is_released(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k"));
    one.suffer(Mishap::CommitInDoubt);
    assert!(one.admit(&ask).await.is_err());
    assert_eq!(one.outcomes().await, ["send", "upstream_unavailable"]);
    one.answers(&ask, Heard::Fresh).await;
}

async fn a_request_that_is_dropped_releases_its_reservation(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k"));
    let mut request = Box::pin(one.admit(&ask));
    let stall = one.stall();
    assert!((&mut request).now_or_never().is_none());
    drop(stall);
    one.flush().await.unwrap();
    drop(request);
    one.answers(&ask, Heard::Fresh).await;
}

async fn an_outcome_is_retried_through_an_outage(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyed("k"));
    let permit = one.permit(&ask).await;
    let call = permit.call();
    one.suffer(Mishap::Down);
    let mut settled = Box::pin(finish(permit, "paid"));
    assert!((&mut settled).now_or_never().is_none());
    assert!(one.flush().await.is_err());
    assert!((&mut settled).now_or_never().is_none(), "the caller must not hear what is not durable");
    drop(settled);

    db.advance(LEASE);
    assert_eq!(two.ledger().upkeep().await.unwrap()[0].id, call);
    one.heal().await;
    two.answers(&ask, replay("paid")).await;
}

async fn an_outcome_in_doubt_is_recorded_once(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k"));
    let permit = one.permit(&ask).await;
    one.suffer(Mishap::CommitInDoubt);
    finish(permit, "paid").await.delivered();
    one.answers(&ask, replay("paid")).await;
    assert_eq!(one.outcomes().await, ["send", "ok"]);
}

async fn a_bulky_answer_that_will_not_commit_is_given_up(db: &Database) {
    let (one, small, bulky) = (db.replica(), Ask::keyed("small"), Ask::keyed("bulky"));
    let permits = [(one.permit(&small).await, 1), (one.permit(&bulky).await, 2 << 20)];
    one.suffer(Mishap::Full);
    for (permit, size) in permits {
        assert!(finish(permit, &"x".repeat(size)).now_or_never().is_none());
    }
    for _ in 0..2 {
        assert!(one.flush().await.is_err());
    }
    db.advance(2 * MINUTE);
    one.heal().await;
    assert!(one.hears(&bulky).await == Heard::Ran);
    one.answers(&small, replay("x")).await;
}

async fn a_flood_is_refused_before_it_reaches_the_store(db: &Database) {
    let one = db.replica_with(Limits { open_calls: 2, ..Limits::default() });
    let [first, _second] = [one.permit(&Ask::keyed("1")).await, one.permit(&Ask::keyed("2")).await];
    one.suffer(Mishap::Down);
    one.answers(&Ask::keyed("3"), Heard::TooMany).await;
    one.heal().await;
    one.answers(&Ask::keyed("3").by("bob"), Heard::Fresh).await;
    finish(first, "paid").await.delivered();
    one.answers(&Ask::keyed("3"), Heard::Fresh).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_lets_a_frozen_replica_stall_no_other() {
    let db = Database::postgres();
    let (frozen, two) = (Arc::new(db.replica()), db.replica());
    let (plain, held) = (Ask::keyed("k").costing("1", ("all", "9", DAY)), Ask::keyed("held").held());
    let Heard::Pending(approval) = two.hears(&held).await else { panic!() };
    two.decide(approval, Decision::Grant, by("dana")).await.unwrap().unwrap();

    // It freezes with an approval locked, and with a batch half made.
    let (entered, has_lock) = tokio::sync::oneshot::channel();
    let (mut entered, (_thaw, freeze)) = (Some(entered), std::sync::mpsc::sync_channel::<()>(0));
    let worker = Arc::clone(&frozen.worker);
    tokio::spawn(async move {
        let lock = "UPDATE approvals SET state = state RETURNING id";
        let write = worker.write(move |tx| {
            tx.first(lock, &[], |_| Ok(()))?;
            let _ = (entered.take().map(|entered| entered.send(())), freeze.recv());
            Ok(())
        });
        write.await
    });
    has_lock.await.unwrap();
    let _stall = frozen.stall();
    let mut stuck = Box::pin(frozen.admit(&plain));
    assert!((&mut stuck).now_or_never().is_none());

    let mut spending = Box::pin(two.permit(&held));
    let others = async {
        for key in 0..20 {
            two.run(&plain.with(|ask| (ask.key, ask.charges) = (Some(key.to_string()), vec![])), "paid")
                .await
                .delivered();
        }
        two.run(&plain, "paid").await.delivered();
    };
    tokio::select! {
        _ = &mut spending => panic!("other calls waited for the frozen replica"),
        () = others => {}
    }
    finish(spending.await, "paid").await.delivered();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_releases_a_reservation_that_commits_after_its_connection_was_lost() {
    let db = Database::postgres();
    let (one, ask) = (db.replica(), Ask::keyless());
    let first = one.permit(&ask).await;
    let ask = ask.confirming(first.call(), true);
    finish(first, "paid").await.delivered();
    one.flush().await.unwrap();
    one.suffer(Mishap::CommitOvertaken);
    assert!(one.admit(&ask).await.is_err());
    one.flush().await.unwrap();
    assert_eq!(one.calls(false, 10).await.unwrap(), []);
    assert!(matches!(one.hears(&Ask::keyless()).await, Heard::Possible(_)));
    assert_eq!(one.hears(&ask).await, Heard::Fresh);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_reads_for_principals_in_turn() {
    let db = Database::postgres();
    let (one, gates) = (db.replica(), Arc::new([OnceLock::new(), OnceLock::new()]));
    // The first five end once all are queued, and the rest of the flood only after the other principal's read.
    let read = |number: usize| {
        let (gates, is_other) = (Arc::clone(&gates), number == 19);
        one.worker.read_for(Digest::of(&[is_other.into()]), move |_| {
            let gate = &gates[usize::from(number >= 5)];
            Ok(*if is_other { gate.get_or_init(|| true) } else { gate.wait() })
        })
    };
    let open = async {
        // The second flush comes after the reads have gone to the pool.
        one.flush().await.and(one.flush().await).map(|()| gates[0].set(true))
    };
    tokio::try_join!(biased; futures_util::future::try_join_all((0..20).map(read)), open).map(drop).unwrap();
}
