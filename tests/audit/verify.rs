//! `audit verify` against careless and careful tampering, and against crashes.

use std::{fs, path::Path};

use super::*;

#[test]
fn any_change_to_a_closed_chain_is_a_finding() {
    let (site, _bank) = bank();
    call_once(&site, "alice");
    let report = verify(&site, &["--format", "json"]).exits(0).json();
    assert_eq!((&report["vouched"], &report["independent"]), (&report["records"], &json!(false)));

    let path = &log_files(&site)[0];
    let original = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = original.split_inclusive('\n').collect();
    let (last, earlier) = lines.split_last().unwrap();
    let one_more = last.replace(&format!("\"seq\":{}", lines.len()), &format!("\"seq\":{}", lines.len() + 1));
    for (changed, finding) in [
        (original.replace("alice", "bob"), "one of the two was altered"),
        (relinked(&original.replace("alice", "bob")), "was rewritten"),
        (original.replace("\"stop\"", "\"drift\""), "was rewritten"),
        (original.replace(lines[1], ""), "record 2 is missing"),
        (original.replace(lines[0], ""), "record 1 is missing"),
        (original.replace(lines[1], &lines[1].repeat(2)), "repeated or reordered"),
        (original.replace(lines[1], "junk\n"), "not a whole record"),
        (earlier.concat(), "cut short"),
        (original[..original.len() - 20].to_owned(), "no crash explains it"),
        (format!("{original}{}", &last[..20]), "no crash explains it"),
        (relinked(&format!("{original}{one_more}")), "after the chain was closed"),
        (String::new(), "the whole chain is missing"),
    ] {
        fs::write(path, changed).unwrap();
        verify(&site, &[]).exits(1).says(finding);
    }
}

#[test]
fn a_line_torn_by_a_crash_is_not_tampering() {
    let (site, _bank) = bank();
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    eventually("the record", || events(&site, "call").len() == 1);
    gateway.crash();
    let path = &log_files(&site)[0];
    let whole = fs::read_to_string(path).unwrap();

    for torn in [whole[..whole.len() - 30].to_owned(), format!("{whole}{{\"v"), format!("{whole}\0\0\0")] {
        fs::write(path, torn).unwrap();
        verify(&site, &[]).exits(0).says("torn by a crash").says("vouch for 1 of").says("would not show");
    }
    site.write(CHECKPOINTS, site.read(CHECKPOINTS) + "{\"v\":1,\"repl");
    call_once(&site, "bob");
    verify(&site, &[]).exits(0).says("a checkpoint was torn");

    fs::write(path, whole + "words of my own").unwrap();
    verify(&site, &[]).exits(1);
}

#[test]
fn a_running_chain_is_signed_at_intervals() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"checkpoint_interval": "100ms"}}));
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    eventually("the record", || events(&site, "call").len() == 1);
    eventually("its checkpoint", || {
        let report = verify(&site, &["--format", "json"]).exits(0).json();
        report["vouched"] == report["records"]
    });
    gateway.crash();
    edit(&log_files(&site)[0], |log| relinked(&log.replace("alice", "bob")));
    verify(&site, &[]).exits(1).says("was rewritten");
}

#[test]
fn a_chain_cannot_be_dropped_or_planted_even_with_its_checkpoints() {
    let (site, _bank) = bank();
    call_once(&site, "alice");
    let (first, its_checkpoints) = (log_files(&site).remove(0), site.read(CHECKPOINTS));
    call_once(&site, "bob");
    let all = site.read(CHECKPOINTS);

    for (event, code) in [("decision", 1), ("start", 0)] {
        let lone =
            json!({"v": 1, "replica": "lone", "seq": 1, "time": "2026-01-01T00:00:00Z", "event": event});
        site.write(".pinwall/audit/lone.jsonl", relinked(&lone.to_string()));
        verify(&site, &[]).exits(code);
    }
    site.write(CHECKPOINTS, &its_checkpoints);
    verify(&site, &[]).exits(1).says("no trusted checkpoint names it");
    site.write(CHECKPOINTS, all.replace(&its_checkpoints, ""));
    fs::remove_file(first).unwrap();
    verify(&site, &[]).exits(1).says("the checkpoint before this one was removed");
}

#[test]
fn a_checkpoint_altered_to_fit_is_a_forgery() {
    let (site, _bank) = bank();
    call_once(&site, "alice");
    let path = &log_files(&site)[0];
    let head = || hash(fs::read_to_string(path).unwrap().lines().last().unwrap());
    let genuine = head();
    edit(path, |log| relinked(&log.replace("alice", "bob")));
    site.write(CHECKPOINTS, site.read(CHECKPOINTS).replace(&genuine, &head()));
    verify(&site, &[]).exits(1).says("forged");
}

#[test]
fn copies_kept_elsewhere_expose_a_log_replaced_by_whoever_holds_the_host() {
    let (site, _bank) = bank();
    call_once(&site, "alice");
    let checkpoints = site.write("vault/checkpoints", site.read(CHECKPOINTS));
    let key = site.write("vault/key.pem", site.files(".pinwall/audit/keys").into_values().next().unwrap());
    let independent = ["--checkpoint", &checkpoints, "--key", &key];
    call_once(&site, "bob");
    verify(&site, &independent).exits(0).says("closed and whole: 1 of 2");

    fs::remove_dir_all(site.root().join(".pinwall")).unwrap();
    call_once(&site, "bob");
    verify(&site, &[]).exits(0).says("the gateway's host can replace");
    verify(&site, &["--key", &key]).exits(1).says("untrusted key");
    verify(&site, &independent).exits(1).says("the whole chain is missing");
}

#[test]
fn a_rotated_file_may_go_only_from_the_old_end_and_by_consent() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"rotate_bytes": "2 KiB"}}));
    let gateway = site.serve();
    for _ in 0..30 {
        gateway.client("alice").call("bank_balance", json!({})).ran();
    }
    gateway.stop();
    let files = log_files(&site);
    assert!(files.len() > 3, "{files:?}");
    assert_eq!(show(&site, &["--event", "call"]).len(), 30);
    verify(&site, &[]).exits(0);

    fs::remove_file(&files[0]).unwrap();
    verify(&site, &[]).exits(1).says("records 1 to");
    verify(&site, &["--pruned-before", "1d"]).exits(1);
    verify(&site, &["--pruned-before", "0s"]).exits(0);
    fs::remove_file(&files[2]).unwrap();
    verify(&site, &["--pruned-before", "0s"]).exits(1).says("are missing");
}

#[test]
fn a_copy_verifies_anywhere_unless_its_encoding_or_format_is_foreign() {
    let (site, _bank) = bank();
    verify(&site, &[]).exits(2).says("no audit log");
    call_once(&site, "alice");

    let laptop = Site::empty();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let original = fs::read_to_string(&log_files(&site)[0]).unwrap();
    let log = laptop.write("log", windows(&original));
    let checkpoints = laptop.write("signed", windows(&site.read(CHECKPOINTS)));
    let key = laptop.write("key", windows(site.files(".pinwall/audit/keys").values().next().unwrap()));
    let flags = ["--log", &log, "--checkpoint", &checkpoints, "--key", &key];
    verify(&laptop, &flags).exits(0);
    verify(&laptop, &flags[..2]).exits(2).says("--checkpoint");

    laptop.write("log", windows(&original).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    verify(&laptop, &flags).exits(2).says("UTF-16");
    laptop.write("log", "{\"v\":2,\"shape\":\"new\"}\n");
    verify(&laptop, &flags).exits(2).says("newer pinwall");
}

fn edit(path: &Path, change: impl FnOnce(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

fn hash(line: &str) -> String {
    format!("blake3:{}", blake3::hash(line.as_bytes()))
}

/// Recomputes every link as docs/audit.md describes them, which anyone who can write the file can do.
fn relinked(log: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in log.lines() {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["prev"] =
            hash(lines.last().map_or(record["replica"].as_str().unwrap(), String::as_str)).into();
        lines.push(record.to_string());
    }
    lines.join("\n") + "\n"
}
