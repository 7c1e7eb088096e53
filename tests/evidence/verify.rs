//! What `evidence verify` catches, also after `SHA256SUMS` was made anew.

use aws_lc_rs::digest::{SHA256, digest};

use super::*;

/// As `sha256sum` prints them.
fn sums(folder: &Path) -> String {
    let line = |(path, text): (PathBuf, String)| {
        format!(
            "{}  {}\n",
            hex::encode(digest(&SHA256, text.as_bytes())),
            path.strip_prefix(folder).unwrap().display()
        )
    };
    let mut lines = Vec::from_iter(files_under(folder).into_iter().map(line));
    lines.retain(|line| !line.ends_with("  SHA256SUMS\n"));
    lines.sort_by_key(|line| line[64..].to_owned());
    lines.concat()
}

fn redo_sums(evidence: &Evidence) {
    fs::write(evidence.0.join("SHA256SUMS"), sums(&evidence.0)).unwrap();
}

#[test]
fn every_kind_of_edit_is_named_even_in_an_unsigned_folder() {
    let (site, _bank) = bank();
    call_once(&site);
    fs::remove_file(site.root().join(".pinwall/audit-signing-key.pem")).unwrap();
    let untouched = Evidence::of(&site);
    assert_eq!(untouched.read("SHA256SUMS"), sums(&untouched.0));
    untouched.verify(&[]).says("No valid signature covers").says("--checkpoint").says("--key");

    type Edit = fn(&Evidence);
    let edits: [(Edit, &str, &str); 8] = [
        (
            |it| replace_in(&it.chains()[0], "alice", "mallory"),
            ".jsonl: this file was altered",
            "does not follow",
        ),
        (
            |it| fs::remove_file(&it.chains()[0]).unwrap(),
            ".jsonl: this file is missing",
            "the whole chain is missing",
        ),
        (
            |it| {
                fs::write(
                    &it.chains()[0],
                    fs::read_to_string(&it.chains()[0]).unwrap().split_inclusive('\n').next().unwrap(),
                )
                .unwrap()
            },
            ".jsonl: this file was altered",
            "cut short",
        ),
        (
            |it| replace_in(&it.0.join("pins/bank/close.json"), "irreversible", "read"),
            "close.json: this file was altered",
            "do not match its `hash`",
        ),
        (
            |it| replace_in(&it.0.join("pin-changes.html"), "Ada", "Eve"),
            "pin-changes.html: this file was altered",
            "pin-changes.html: this is not what",
        ),
        (
            |it| replace_in(&it.0.join("sources/manifest.json"), "unsigned", "good"),
            "manifest.json: this file was altered",
            "evidence.json: this is not what",
        ),
        (
            |it| fs::write(it.0.join("log/note.txt"), "").unwrap(),
            "note.txt: this file was added",
            "note.txt: this file was added",
        ),
        (
            |it| fs::remove_file(it.0.join("access.csv")).unwrap(),
            "access.csv: this file is missing",
            "access.csv: this file is missing",
        ),
    ];
    for (edit, careless, careful) in edits {
        let evidence = Evidence::of(&site);
        edit(&evidence);
        evidence.verify(&[]).exits(1).says(careless);
        redo_sums(&evidence);
        evidence.verify(&[]).exits(1).says(careful);
    }

    std::os::unix::fs::symlink("index.html", untouched.0.join("link.html")).unwrap();
    untouched.verify(&[]).exits(1).says("link.html: this is not a plain file");
    Evidence(site.root()).verify(&[]).exits(2).says("not an evidence folder");
}

#[test]
fn the_signature_catches_an_edit_of_both_a_source_and_its_pages() {
    let (site, _bank) = bank();
    call_once(&site);
    let evidence = Evidence::of(&site);
    assert_eq!(evidence.read("SHA256SUMS"), sums(&evidence.0));
    for (path, text) in files_under(&evidence.0) {
        fs::write(path, text.replace("Lovelace", "Byron")).unwrap();
    }
    redo_sums(&evidence);
    evidence.verify(&[]).exits(1).says("not those that were signed").says("Findings: 1.");
}

#[test]
fn a_key_or_checkpoints_kept_elsewhere_expose_a_folder_made_from_another_log() {
    let (site, _bank) = bank();
    call_once(&site);
    let key = site.write("kept.pem", site.files(".pinwall/audit/keys").into_values().next().unwrap());
    let checkpoints = site.write("kept.ndjson", site.read(".pinwall/audit/checkpoints.ndjson"));
    let genuine = Evidence::of(&site).verify(&["--key", &key, "--checkpoint", &checkpoints]).exits(0);
    assert_lacks(&genuine.stdout, "from the folder itself");

    fs::remove_dir_all(site.root().join(".pinwall/audit")).unwrap();
    call_once(&site);
    Evidence::of(&site).verify(&["--checkpoint", &checkpoints]).exits(1).says("the whole chain is missing");

    fs::remove_dir_all(site.root().join(".pinwall")).unwrap();
    call_once(&site);
    Evidence::of(&site).verify(&["--key", &key]).exits(1).says("untrusted key");
}

#[test]
fn with_a_key_the_folder_must_be_signed() {
    let (site, _bank) = bank();
    call_once(&site);
    let key = site.write("kept.pem", site.files(".pinwall/audit/keys").into_values().next().unwrap());
    let stripped = Evidence::of(&site);
    fs::remove_file(stripped.0.join("SIGNATURE")).unwrap();
    redo_sums(&stripped);
    stripped.verify(&["--key", &key]).exits(1).says("the folder is not signed");

    // Just what a forger would make: it agrees with itself in everything.
    fs::remove_file(site.root().join(".pinwall/audit-signing-key.pem")).unwrap();
    let rewritten = Evidence::of(&site);
    assert_contains(&rewritten.read("index.html"), "will refuse it");
    rewritten.verify(&["--key", &key]).exits(1).says("the folder is not signed").says("Findings: 1.");
}
