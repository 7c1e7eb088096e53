//! A gateway whose store is down, full, damaged or of a newer format.

use std::{fs, path::PathBuf, process::Command};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::*;

#[test]
fn a_full_disk_stops_writes_unsent_until_there_is_room() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    // With the signal ignored, a write past the limit on file size fails as on a full disk.
    let serve = site.command(&["serve"]);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"trap "" XFSZ; echo $$; exec "$@""#, "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    let gateway = Gateway::start(&mut shell);
    let client = gateway.client("alice");
    payment(&client, 1).send().ran();

    let gate = bank.hold("transfer");
    let in_flight = payment(&client, 2).start();
    bank.await_count("transfer", 2);
    // Above the audit files and the gateway's log, but below the store's next write.
    limit_file_size(&gateway, Some(32 << 10));
    assert_contains(&refusal_of(&client, 3), "not sent");
    gate.open();
    gateway.await_log("the store at");

    limit_file_size(&gateway, None);
    let receipt = in_flight.finish().ran();
    assert_eq!(payment(&client, 2).send().replayed(), receipt);
    eventually("the gateway to recover", || payment(&client, 3).send().succeeded());
    assert_eq!(bank.count("transfer"), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_gateway_starts_while_postgres_is_down_and_recovers() {
    let site = Site::new();
    let database = use_postgres(&site);
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    database.crash();
    let gateway = site.serve();
    let client = gateway.client("alice");
    for amount in [1, 2] {
        refusal_of(&client, amount);
        client.call("bank_balance", json!({})).ran();
        let output = site.run(&["calls", "list"]).exits(2).says("is unavailable");
        assert_lacks(&(output.text() + &gateway.log()), postgres::PASSWORD);
        assert_eq!(bank.count("transfer"), amount - 1);

        database.start();
        eventually("the gateway to recover", || payment(&client, amount).send().succeeded());
        payment(&client, 1).send().replayed();
        database.crash();
    }
}

#[test]
fn a_damaged_store_is_refused_and_left_as_it_is() {
    let site = site_with_a_store();
    let sound = fs::read(file(&site)).unwrap();
    for damage in [&b""[..], b"this is not a database", &sound[..sound.len() / 2]] {
        fs::write(file(&site), damage).unwrap();
        assert_refused_untouched(&site, "is damaged");
    }
}

#[test]
fn a_newer_store_is_refused_and_left_as_it_is() {
    let site = site_with_a_store();
    let store = rusqlite::Connection::open(file(&site)).unwrap();
    store.execute_batch("UPDATE pinwall_format SET version = version + 1").unwrap();
    drop(store);
    assert_refused_untouched(&site, "upgrade pinwall");
}

#[test]
fn gateways_that_start_together_share_one_ledger() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    let pay = || payment(&site.serve().client("alice"), 1).send();
    let replies =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(pay)).map(|thread| thread.join().unwrap()));
    assert!(replies.iter().all(Reply::succeeded), "{replies:?}");
    assert_eq!((bank.count("transfer"), replies.iter().filter(|reply| reply.is_replay()).count()), (1, 3));
}

#[test]
fn a_wrong_url_is_named_without_its_password() {
    let site = Site::new();
    site.env("DATABASE_URL", "mysql://app:hunter2@127.0.0.1/bank");
    site.configure(json!({"store": {"url": "${DATABASE_URL}"}}));
    assert_lacks(&site.run(&["serve"]).exits(2).says("not a PostgreSQL URL").text(), "hunter2");
}

#[track_caller]
fn refusal_of(client: &Client, amount: usize) -> String {
    let reply = payment(client, amount).send();
    reply.refused("upstream_unavailable");
    reply.text()
}

fn limit_file_size(gateway: &Gateway, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
    prlimit(Pid::from_raw(gateway.process.stdout().trim().parse().unwrap()), Resource::Fsize, limit).unwrap();
}

fn site_with_a_store() -> Site {
    let site = Site::new();
    site.serve().stop().exits(0);
    rusqlite::Connection::open(file(&site))
        .unwrap()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    site
}

fn file(site: &Site) -> PathBuf {
    site.root().join(".pinwall/store.sqlite")
}

#[track_caller]
fn assert_refused_untouched(site: &Site, cause: &str) {
    let before = fs::read(file(site)).unwrap();
    for command in [&["serve"][..], &["calls", "list"], &["approvals", "list"], &["suspend"]] {
        site.run(command).exits(2).says(cause).says("store.sqlite");
    }
    assert!(fs::read(file(site)).unwrap() == before, "the store was changed");
}
