use std::fs;

use futures_util::future::try_join_all;

use super::{
    server::{PASSWORD, Postgres},
    *,
};

on_both!(
    replicas_may_start_together,
    the_released_format_opens_whole,
    a_newer_format_is_refused,
    a_store_that_vanishes_is_not_made_anew
);

async fn replicas_may_start_together(db: &Database) {
    let replicas: Vec<_> = (0..8).map(|_| db.replica()).collect();
    let secrets = try_join_all(replicas.iter().map(|replica| replica.secret("seal"))).await.unwrap();
    assert!(secrets.iter().all(|secret| *secret == secrets[0]));
}

async fn the_released_format_opens_whole(db: &Database) {
    let is_postgres = db.settings.url.is_some();
    let blob = |bytes: &[u8]| match is_postgres {
        true => format!("'\\x{}'", hex::encode(bytes)),
        false => format!("x'{}'", hex::encode(bytes)),
    };
    let tables = schema::MIGRATIONS[0].1;
    let typed = tables.replace(" INTEGER", " BIGINT").replace(" BLOB", " BYTEA");
    db.tamper(if is_postgres { &typed } else { tables });
    let now = id::Moment(jiff::Timestamp::now().as_microsecond());
    let (keyed, uncollected, unknown) = (Ask::keyed("k"), Ask::keyless(), Ask::keyless().of(6));
    let calls = [
        (&keyed, "done", (now + DAY).0, "4"),
        (&uncollected, "done", 1, "8"),
        (&unknown, "unknown", 1, "NULL"),
    ];
    for (id, (ask, state, held_until, position)) in (now.first_id()..).zip(calls) {
        let claim = ask.intent().claim();
        let (slot, hash) = (blob(&claim.slot.unwrap()), blob(claim.origin.args_hash.as_bytes()));
        db.tamper(&format!(
            "INSERT INTO calls (id, slot, state, held_until, hold, keyed, answer_position, caller, item, version,
                pin, args_hash, action)
            VALUES ({id}, {slot}, '{state}', {held_until}, 0, {}, {position}, 'alice', 'bank/transfer', '1.0.0',
                {hash}, {hash}, {hash})",
            u8::from(claim.keyed)
        ));
    }
    let (first, [paid, sent]) = (now.first_id(), [b"paid", b"sent"].map(|body| blob(body)));
    db.tamper(&format!("INSERT INTO answers VALUES (4, {first}, {paid}), (8, {}, {sent})", first + 1));
    let (hash, approval, decided) = (blob(&[7; 32]), ApprovalId(first - 9000), now.0 - 2);
    db.tamper(&format!(
        "INSERT INTO approvals VALUES ({}, {hash}, {hash}, 'spent', {decided} + 60, 60, 'dana', 'fine', 'alice', NULL,
            NULL, 'bank/transfer', '1.0.0', {hash}, {hash}, {hash}, {paid})",
        approval.0
    ));
    db.tamper(&format!("UPDATE calls SET approval = {} WHERE id = {first}", approval.0));
    db.tamper(&format!("INSERT INTO suspensions VALUES ('mail/*', 'erin', 'spam', {})", now.0 - 1));

    let upgraded = db.replica_with(Limits { stored_result_bytes: 7, ..Limits::default() });
    let [granted, spent] = &upgraded.history(approval).await.unwrap()[..] else { panic!() };
    assert_eq!(
        (granted.outcome, &*granted.by, granted.time.as_microsecond()),
        (Act::Granted, "dana", decided)
    );
    assert_eq!(spent.call(), Some(CallId(first)));
    let suspended = &upgraded.suspensions().await.unwrap()[0].pattern;
    assert_eq!(upgraded.suspension_reasons(suspended).await.unwrap()[0].reason.as_deref(), Some("spam"));
    upgraded.answers(&keyed, replay("paid")).await;
    upgraded.answers(&uncollected, replay("sent")).await;
    upgraded.answers(&unknown, Heard::Unknown(CallId(first + 2))).await;
    upgraded.ledger().upkeep().await.unwrap();
    upgraded.answers(&keyed, Heard::Ran).await;
    upgraded.answers(&uncollected, replay("sent")).await;
    upgraded.run(&Ask::keyed("new"), "paid").await.delivered();
}

async fn a_newer_format_is_refused(db: &Database) {
    let (running, ask) = (db.replica(), Ask::keyed("k"));
    running.run(&ask, "paid").await.delivered();
    db.tamper("UPDATE pinwall_format SET version = 99");
    for replica in [&running, &db.replica()] {
        assert!(matches!(replica.admit(&ask).await.err(), Some(StoreError::Newer { found: 99, .. })));
    }
    db.tamper(&format!("UPDATE pinwall_format SET version = {}", schema::FORMAT));
    running.answers(&ask, replay("paid")).await;
}

async fn a_store_that_vanishes_is_not_made_anew(db: &Database) {
    let one = db.replica();
    one.ready().await.unwrap();
    db.tamper("DROP TABLE pinwall_format");
    for _ in 0..2 {
        assert!(matches!(one.ready().await, Err(StoreError::Corrupt { .. })));
    }
}

#[tokio::test]
async fn a_damaged_file_is_left_as_it_is() {
    let sound = Database::sqlite();
    let keeper = sound.replica();
    keeper.ready().await.unwrap();
    let sound = fs::read(sound.file()).unwrap();
    let foreign = Database::sqlite();
    foreign.tamper("CREATE TABLE recipes (name TEXT)");
    let scribbled = [&sound[..8192], &vec![0xAB; sound.len() - 8192]].concat();
    for damage in [
        &b""[..],
        b"not a database",
        &sound[..sound.len() / 2],
        &scribbled,
        &fs::read(foreign.file()).unwrap(),
    ] {
        let db = Database::sqlite();
        fs::write(db.file(), damage).unwrap();
        let error = db.replica().ready().await.unwrap_err();
        assert!(matches!(error, StoreError::Corrupt { .. }), "{error}");
        assert!(fs::read(db.file()).unwrap() == damage);
    }
}

#[tokio::test]
async fn an_emptied_file_keeps_its_log() {
    let db = Database::sqlite();
    let log = db.file().with_extension("sqlite-wal");
    fs::write(db.file(), "").unwrap();
    fs::write(&log, "the last calls").unwrap();
    assert!(db.replica().ready().await.is_err());
    assert_eq!(fs::read(log).unwrap(), b"the last calls");
}

#[tokio::test]
async fn a_removed_file_stops_the_gateway_that_had_it_open() {
    let db = Database::sqlite();
    let one = db.replica();
    one.run(&Ask::keyed("k"), "paid").await.delivered();
    fs::remove_file(db.file()).unwrap();
    for replica in [&one, &db.replica()] {
        assert!(matches!(replica.admit(&Ask::keyed("next")).await.err(), Some(StoreError::Corrupt { .. })));
    }
    assert!(!db.file().exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_verified_and_may_come_and_go() {
    let server = Postgres::new();
    let (url, ca) = (server.url(), Some(server.certificate()));
    let foreign = tempfile::NamedTempFile::new().unwrap();
    fs::write(&foreign, rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.pem())
        .unwrap();
    for (url, ca, cause) in [
        (url.clone(), None, "certificate"),
        (url.replace("127.0.0.1", "localhost"), ca.clone(), "verify-ca"),
        (url.replace("verify-full", "verify-ca"), None, "certificate"),
        (url.replace("verify-full", "verify-ca"), Some(foreign.path().to_owned()), "certificate"),
        (url.replace("verify-full", "disable"), None, "no encryption"),
        (url.replace(PASSWORD, "wrong-horse"), ca.clone(), "password"),
        (url.replace("/postgres?", "/absent?"), ca.clone(), "does not exist"),
    ] {
        let error = Database::at(&url, ca).replica().ready().await.unwrap_err();
        let message = error.to_string();
        assert!(!error.is_transient() && message.contains(cause) && !message.contains("horse"), "{message}");
    }

    let by_authority = url.replace("127.0.0.1", "localhost").replace("verify-full", "verify-ca");
    Database::at(&by_authority, ca.clone()).replica().ready().await.unwrap();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let second = url.replace('@', &format!("@{},", silent.local_addr().unwrap())) + "&connect_timeout=1";
    Database::at(&second, ca.clone()).replica().ready().await.unwrap();

    server.crash();
    let (one, ask) = (Database::at(&url, ca).replica(), Ask::keyed("k"));
    assert!(one.ready().await.unwrap_err().is_transient());
    server.start();
    one.run(&ask, "paid").await.delivered();
    server.crash();
    server.start();
    one.answers(&ask, replay("paid")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_may_have_a_stricter_isolation_by_default() {
    let mut db = Database::postgres();
    let url = db.settings.url.take().unwrap().to_string();
    db.settings.url =
        Some(format!("{url}%20-cdefault_transaction_isolation%3Dserializable").parse().unwrap());
    db.replica().run(&Ask::keyed("k"), "paid").await.delivered();
}
