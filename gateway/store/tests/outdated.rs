//! A request reads, and before its change is applied another replica writes.

use futures_util::FutureExt;

use super::*;

on_both!(an_approval_that_has_moved_on_is_read_again, a_repeat_token_holds_only_while_its_call_stands_still);

impl Replica {
    async fn hears_after(&self, ask: &Ask, meanwhile: impl Future<Output = ()>) -> Heard {
        let (reads, mut hearing, stall) = (self.reads(), Box::pin(self.hears(ask)), self.stall());
        assert!((&mut hearing).now_or_never().is_none());
        drop(stall);
        eventually(async || self.reads() > reads).await;
        meanwhile.await;
        hearing.await
    }
}

async fn an_approval_that_has_moved_on_is_read_again(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyed("k").held());
    let heard = one.hears_after(&ask, two.hears(&ask).map(drop)).await;
    let approval = two.opened.lock()[0];
    assert_eq!(heard, Heard::Pending(approval));

    let decide = async |decision| two.decide(approval, decision, by("dana")).await.unwrap().unwrap();
    decide(Decision::Grant).await;
    assert_eq!(one.hears_after(&ask, decide(Decision::Deny)).await, Heard::Denied(approval));

    // Its twin is granted and runs, so there is nothing left to approve.
    let ask = Ask::keyed("next").held().of(6);
    let twin = async {
        let Heard::Pending(approval) = two.hears(&ask).await else { panic!() };
        two.decide(approval, Decision::Grant, by("dana")).await.unwrap().unwrap();
        two.run(&ask, "paid").await.delivered();
    };
    assert_eq!(one.hears_after(&ask, twin).await, replay("paid"));
}

async fn a_repeat_token_holds_only_while_its_call_stands_still(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyless());
    let (call, late) = two.lose(&ask).await;
    db.advance(11 * MINUTE);
    let arrival = async { late.settle("paid".into(), record("late")).await.unwrap() };
    assert_eq!(one.hears_after(&ask.confirming(call, false), arrival).await, replay("paid"));

    let round = ask.with(|ask| (ask.round, ask.first_round) = (Some("second".into()), Some(call)));
    let heard = one.hears_after(&ask.confirming(call, true), two.lose(&round).map(drop)).await;
    assert_ne!(heard, Heard::Fresh);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_holds_back_only_what_shares_a_key_or_a_budget_with_a_batch_in_flight() {
    let db = Database::postgres();
    let (one, two) = (db.replica(), db.replica());
    one.ready().await.unwrap();
    db.tamper(
        "CREATE TABLE gate (is_open boolean);
        CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM nextval('arrivals');
            WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL; END $$;
        CREATE SEQUENCE arrivals;
        CREATE TRIGGER slow AFTER INSERT ON charges FOR EACH ROW WHEN (NEW.whole = 2) EXECUTE FUNCTION wait_at_gate()",
    );
    let (budget, owners) = (("all", "2", DAY), [b"one", b"two"].map(|name| Digest::of(name)));
    let under = |current: usize| {
        let owner = RepeatOwner { current: owners[current], other: Some(owners[1 - current]) };
        Ask::keyed("k").with(|ask| ask.owner = Some(owner))
    };
    let (slow, twin, rival) = (under(0).costing("2", budget), under(1), Ask::keyed("r").costing("1", budget));
    let others = async {
        let arrived = "SELECT last_value FROM arrivals WHERE is_called";
        eventually(async || {
            two.worker.read(|tx| tx.first(arrived, &[], |_| Ok(()))).await.unwrap().is_some()
        })
        .await;
        let (reads, mut held_back) =
            (two.reads(), Box::pin(async { tokio::join!(two.hears(&twin), two.hears(&rival)) }));
        let unrelated = async {
            eventually(async || two.reads() > reads + 4).await;
            two.run(&Ask::keyed("free"), "paid").await.delivered();
        };
        tokio::select! {
            heard = &mut held_back => panic!("they did not wait: {heard:?}"),
            () = unrelated => db.tamper("INSERT INTO gate VALUES (true)"),
        }
        held_back.await
    };
    let (permit, heard) = tokio::join!(one.permit(&slow), others);
    assert_eq!(heard, (Heard::Running(permit.call()), Heard::Over(Amount::ZERO)));
}
