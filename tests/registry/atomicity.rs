//! A publish happens whole or not at all, whatever else happens meanwhile.

use std::thread;

use rustix::process::Signal;

use super::*;

fn bank_of(count: usize) -> (Site, Vec<String>) {
    let (site, bank) = pinned_bank();
    let names: Vec<_> = (0..count).map(|number| format!("tool{number}")).collect();
    names.iter().for_each(|name| bank.offer(tool(name)));
    site.run(&["fetch"]).exits(0);
    (site, names)
}

fn start(site: &Site, items: &[&str]) -> Process {
    Process::spawn(site.command(&["publish", "--side-effect", "read", "--reviewer", "reviewer"]).args(items))
}

#[test]
fn a_publish_killed_while_writing_leaves_all_or_nothing() {
    let (site, names) = bank_of(150);
    let before = site.files("pins");
    let publish = start(&site, &["bank/*"]);
    let is_writing = || {
        ["pins", ".pins-in-progress/new"]
            .iter()
            .any(|it| site.root().join(it).join("bank/tool0.json").exists())
    };
    while !is_writing() && publish.exited().is_none() {
        thread::yield_now();
    }
    publish.signal(Signal::KILL);
    wait_for("the publish to end", || publish.exited());
    let after = site.files("pins");
    assert!(after == before || after.len() == 1 + names.len(), "{} files", after.len());
    site.run(&["check"]).exits(0);

    start(&site, &["bank/*"]).finish().exits(0);
    site.run(&["diff"]).exits(0);
    assert!(!site.root().join(".pins-in-progress").exists());
}

#[test]
fn concurrent_publishes_lose_nothing() {
    let (site, names) = bank_of(16);
    let items: Vec<_> = names.iter().map(|name| format!("bank/{name}")).collect();
    let publishes: Vec<_> = items.chunks(2).map(|pair| start(&site, &[&pair[0], &pair[1]])).collect();
    publishes.iter().for_each(|publish| drop(publish.finish().exits(0)));
    site.run(&["diff"]).exits(0);
}

#[test]
fn a_change_to_one_tool_touches_one_file() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "statement"]);
    let before = site.files("pins");
    release(&site, &bank, "balance", reworded());
    publish(&site, "bank/*").exits(0);
    let mut touched = site.files("pins");
    touched.retain(|path, text| before.get(path) != Some(text));
    assert_eq!(touched.into_keys().collect::<Vec<_>>(), [site.root().join("pins/bank/balance.json")]);
}
