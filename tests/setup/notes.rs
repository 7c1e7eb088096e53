//! `servers notes`, spoken to directly.

use std::{fs, thread};

use crate::support::*;

fn start(site: &Site, era: &'static str) -> StdioClient {
    StdioClient::start(&mut site.command(&["servers", "notes"]), era, json!({}))
}

#[test]
fn notes_outlive_the_process_in_both_eras() {
    for era in ERAS {
        let site = Site::empty();
        let notes = start(&site, era);
        notes.call("save", json!({"title": "Plan", "text": "draft"}));
        notes.call("save", json!({"title": "Plan", "text": "one"}));
        notes.call("append", json!({"title": "Plan", "text": "100% two"}));
        notes.call("append", json!({"title": "Other", "text": "three"}));
        notes.close().exits(0);

        let notes = start(&site, era);
        let found =
            |query| notes.call("search", json!({"query": query})).result()["structuredContent"].clone();
        assert_eq!(notes.call("read", json!({"title": "Plan"})).text(), "one\n100% two");
        assert_eq!(found(""), json!({"titles": ["Other", "Plan"], "more": false}));
        assert_eq!(found("% TWO")["titles"], json!(["Plan"]));
        assert!(notes.call("delete", json!({"title": "Plan"})).succeeded());
        assert_contains(&notes.call("read", json!({"title": "Plan"})).text(), "no note with that title");
    }
}

#[test]
fn several_processes_lose_no_line() {
    let site = Site::empty();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let notes = start(&site, MODERN);
                for _ in 0..10 {
                    assert!(notes.call("append", json!({"title": "Log", "text": "line"})).succeeded());
                }
            });
        }
    });
    assert_eq!(start(&site, MODERN).call("read", json!({"title": "Log"})).text().lines().count(), 40);
}

#[test]
fn a_note_that_would_grow_too_long_stays_as_it_was() {
    let site = Site::empty();
    let notes = start(&site, MODERN);
    let long = json!({"title": "Long", "text": "x".repeat(60_000)});
    assert!(notes.call("append", long.clone()).succeeded());
    assert_contains(&notes.call("append", long).text(), "at most");
    assert_eq!(notes.call("read", json!({"title": "Long"})).text().len(), 60_000);
}

#[test]
fn a_newer_or_foreign_file_is_refused_and_left_alone() {
    let site = Site::empty();
    start(&site, MODERN).close();
    let database = |name: &str, change| {
        rusqlite::Connection::open(site.root().join(name)).unwrap().execute_batch(change).unwrap();
    };
    database(".pinwall/notes.sqlite", "PRAGMA user_version = 2");
    database("accounts.db", "CREATE TABLE accounts (id)");
    site.write("letter.txt", "Dear reader, this is no database.");

    let cases =
        [(".pinwall/notes.sqlite", "newer"), ("accounts.db", "not a notes"), ("letter.txt", "not a notes")];
    for (name, message) in cases {
        let before = fs::read(site.root().join(name)).unwrap();
        site.run(&["servers", "notes", "--file", name]).exits(2).says(message);
        assert_eq!(fs::read(site.root().join(name)).unwrap(), before);
    }
}
