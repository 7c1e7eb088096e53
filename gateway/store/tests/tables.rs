use bytes::Bytes;
use jiff::Timestamp;

use super::*;

on_both!(
    the_outbox_hands_each_record_to_one_living_process,
    audit_lines_are_appended_once,
    usage_adds_up,
    a_suspension_reaches_every_replica,
    replicas_share_a_secret,
    links_are_bounded_in_age_and_number,
    an_idle_gateway_writes_nothing,
);

async fn the_outbox_hands_each_record_to_one_living_process(db: &Database) {
    let (one, two, three) = (db.replica(), db.replica(), db.replica());
    let ids = async |replica: &Replica, limit| -> Vec<_> {
        replica.outbox(limit).await.unwrap().iter().map(|record| record.id).collect()
    };
    one.run(&Ask::keyed("k"), "paid").await.delivered();
    let own = ids(&one, 10).await;
    assert_eq!((own.len(), ids(&one, 1).await, ids(&two, 10).await), (2, vec![own[0]], vec![]));
    one.acknowledge(vec![own[0]]).await.unwrap();
    one.crash();

    db.advance(LEASE);
    assert_eq!((ids(&two, 10).await, ids(&three, 10).await), (vec![own[1]], vec![]));
    two.acknowledge(vec![own[1]]).await.unwrap();

    db.replica().suspend(&"bank/*".parse().unwrap(), by("dana"), None).await.unwrap();
    assert_eq!((ids(&three, 10).await.len(), ids(&two, 10).await.len()), (1, 0));
}

async fn audit_lines_are_appended_once(db: &Database) {
    let one = db.replica();
    let line = |seq, text: &'static str| (seq, Bytes::from(text));
    assert_eq!(one.audit_chains().await.unwrap(), [""; 0]);
    one.append_audit("b", vec![line(1, "one"), line(2, "two")]).await.unwrap();
    one.append_audit("b", vec![line(2, "rewritten"), line(3, "three"), line(4, "four")]).await.unwrap();
    one.append_audit("a", vec![line(1, "other")]).await.unwrap();
    assert_eq!(one.audit_chains().await.unwrap(), ["a", "b"]);
    assert_eq!(one.audit_lines("b", 2, 2).await.unwrap(), [line(2, "two"), line(3, "three")]);
}

async fn usage_adds_up(db: &Database) {
    let Ask { item, version, .. } = Ask::keyless();
    let usage = |caller: &str, count, second| Usage {
        caller: caller.into(),
        item: item.clone(),
        version: version.clone(),
        count,
        last: Timestamp::from_second(second).unwrap(),
    };
    db.replica().add_usage(vec![usage("alice", 2, 200), usage("bob", 1, 100)]).await.unwrap();
    db.replica().add_usage(vec![usage("alice", 3, 100), usage("bob", 1, 300)]).await.unwrap();
    assert_eq!(db.replica().usage().await.unwrap(), [usage("alice", 5, 200), usage("bob", 2, 300)]);
}

async fn a_suspension_reaches_every_replica(db: &Database) {
    let (one, two, item) = (db.replica(), db.replica(), "bank/transfer".parse().unwrap());
    assert_eq!(one.suspend(&item, by("dana"), None).await.unwrap(), Switched::Done);
    assert_eq!(two.suspend(&item, by("erin"), None).await.unwrap(), Switched::ReasonAdded);
    let [suspension] = &two.suspensions().await.unwrap()[..] else { panic!() };
    assert_eq!((&suspension.pattern, &*suspension.by), (&item, "dana"));
    assert_eq!(two.resume(&item, by("erin"), None).await.unwrap(), Switched::Done);
    assert!(matches!(one.resume(&item, by("erin"), None).await.unwrap(), Switched::Repeated(_)));
    assert_eq!(one.suspensions().await.unwrap(), []);
    assert_eq!(one.outcomes().await, ["suspended", "suspended", "resumed"]);

    // Only a reason that is in force outlasts the retention.
    one.suspend(&item, by("frank"), None).await.unwrap();
    db.advance(2 * DAY);
    one.ledger().upkeep().await.unwrap();
    let kept = one.suspension_history(&item).await.unwrap();
    assert_eq!(Vec::from_iter(kept.iter().map(|entry| &*entry.by)), ["frank"]);
}

async fn links_are_bounded_in_age_and_number(db: &Database) {
    let (store, item) = (db.replica(), Ask::keyless().item);
    let [alice, bob] = ["alice", "bob"].map(|name| Digest::of(name.as_bytes()));
    let uri = |number: u32| Digest::of(&number.to_le_bytes());
    let has = async |who, number| store.link_source(who, uri(number)).await.unwrap().is_some();
    for who in [alice, bob] {
        store.add_links(who, &item, vec![uri(0)]).await.unwrap();
    }
    db.advance(30 * MINUTE);
    store.add_links(alice, &item, (1..=5_000).map(uri).collect()).await.unwrap();
    assert_eq!([has(alice, 0).await, has(alice, 1).await, has(bob, 0).await], [false, true, true]);
    db.advance(31 * MINUTE);
    assert_eq!([has(alice, 1).await, has(bob, 0).await], [true, false]);
}

async fn replicas_share_a_secret(db: &Database) {
    let (one, two) = (db.replica(), db.replica());
    let (first, second) = tokio::try_join!(one.secret("seal"), two.secret("seal")).unwrap();
    assert_eq!(first, second);
    assert_ne!(first, one.secret("other").await.unwrap());
}

async fn an_idle_gateway_writes_nothing(db: &Database) {
    let one = db.replica();
    tokio::try_join!(one.ledger().upkeep(), one.outbox(10), one.suspensions()).unwrap();
    assert_eq!(one.commits(), 0);
}
