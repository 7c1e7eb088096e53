//! Pin changes, beside their commits.

use super::*;

const ADA: &str = "Ada Lovelace <ada@example.com>";

#[track_caller]
fn reword(site: &Site, bank: &Mock, name: &str, description: &str, reviewer: &str) {
    bank.offer(patched(tool(name), json!({"description": description})));
    site.run(&["fetch"]).exits(0);
    site.run(&["publish", &format!("bank/{name}"), "--reviewer", reviewer]).exits(0);
}

/// Without the first version of each tool.
fn changes(evidence: &Evidence, pointers: &[&str]) -> Vec<String> {
    let all =
        columns(&evidence.data()["pin_changes"], &[&["/version", "/change", "/item"], pointers].concat());
    let mut later = Vec::from_iter(all.into_iter().filter(|line| !line.starts_with("1.0.0 published")));
    later.sort();
    later
}

#[test]
fn each_change_has_its_diff_and_mismatches_and_uncommitted_ones_are_flagged() {
    let (site, bank) = bank();
    reword(&site, &bank, "balance", "Gives the <b>balance</b> in cents.", "ada@example.com");
    commit_all(&site.root(), &[]);
    site.run(&["retire", "bank/close", "--reviewer", "Grace"]).exits(0);
    commit_all(&site.root(), &[]);
    reword(&site, &bank, "transfer", "Moves money at once.", "Ada Lovelace");

    let evidence = Evidence::of(&site);
    assert_eq!(
        changes(&evidence, &["/typed_name", "/commit/author", "/flags"]),
        [
            format!("1.0.0 retired bank/close Grace {ADA} [reviewer is not the author]"),
            format!("1.0.1 published bank/balance ada@example.com {ADA} []"),
            "1.0.1 published bank/transfer Ada Lovelace - [uncommitted]".into(),
        ]
    );
    let page = evidence.read("pin-changes.html");
    assert!(page.split("<ins>").skip(1).any(|rest| rest.split("</ins>").next().unwrap().contains("cents")));
    assert_lacks(&page, "<b>");
}

#[test]
fn a_merge_names_the_branchs_commit_and_a_squash_its_own() {
    let (site, bank) = bank();
    let root = site.root();
    let on_branch = |name| {
        git(&root, &["switch", "-q", "-c", name]);
        reword(&site, &bank, name, "Does what it did, in other words.", "Grace");
        let commit = commit_all(&root, &["--author", "Grace <grace@example.com>"]);
        git(&root, &["switch", "-q", "main"]);
        commit
    };
    let merged = on_branch("balance");
    git(&root, &["merge", "-q", "--no-ff", "-m", "Merge", "balance"]);
    let merge = git(&root, &["rev-parse", "HEAD"]);
    on_branch("transfer");
    git(&root, &["merge", "-q", "--squash", "transfer"]);
    let squash = commit_all(&root, &[]);

    assert_eq!(
        changes(&Evidence::of(&site), &["/commit/id", "/merge/id", "/flags"]),
        [
            format!("1.0.1 published bank/balance {merged} {merge} []"),
            format!("1.0.1 published bank/transfer {squash} - [reviewer is not the author]"),
        ]
    );
}

#[test]
fn a_version_that_was_reverted_keeps_its_text_and_both_commits() {
    let (site, bank) = bank();
    reword(&site, &bank, "balance", "Served for an afternoon.", "ada");
    commit_all(&site.root(), &[]);
    call_once(&site);
    git(&site.root(), &["revert", "--no-edit", "HEAD"]);

    let evidence = Evidence::of(&site);
    assert_eq!(
        changes(&evidence, &["/flags"]),
        ["1.0.1 dropped bank/balance [pins edited by hand]", "1.0.1 published bank/balance []"]
    );
    assert_contains(&evidence.read("pin-changes.html"), "afternoon");
    assert_eq!(evidence.data()["summary"]["gaps"], json!([]));
}

#[test]
fn neither_a_backdated_commit_nor_an_earlier_one_hides_a_change() {
    let (site, bank) = bank();
    let gateway = site.serve();
    reword(&site, &bank, "balance", "Committed long ago, it says.", "ada");
    let mut commit = Command::new("git");
    commit
        .current_dir(site.root())
        .env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    Process::spawn(commit.args([
        "-c",
        "user.name=ada",
        "-c",
        "user.email=a@example.com",
        "commit",
        "-qam",
        "Old",
    ]))
    .finish()
    .exits(0);
    gateway.stop();
    assert_eq!(
        changes(&Evidence::of(&site), &["/commit/time"]),
        ["1.0.1 published bank/balance 2020-01-01T00:00:00Z"]
    );
    let earlier = Evidence::with(&site, &["--since", "2021-01-01", "--until", "2022-01-01"], 0);
    assert_eq!(earlier.data()["pin_changes"], json!([]));
}

#[test]
fn a_signature_is_told_from_none_with_or_without_allowed_signers() {
    let (site, bank) = bank();
    let (root, key) = (site.root(), site.scratch().join("key"));
    let made = Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key).status();
    if made.is_err() {
        return eprintln!("skipped: there is no ssh-keygen");
    }
    git(&root, &["config", "gpg.format", "ssh"]);
    git(&root, &["config", "user.signingKey", key.to_str().unwrap()]);
    reword(&site, &bank, "balance", "Signed and sealed.", "ada");
    let signed = commit_all(&root, &["-S"]);
    let verdict = || {
        let evidence = Evidence::of(&site);
        assert_contains(&evidence.read("pin-changes.csv"), r#""unsigned""#);
        changes(&evidence, &["/commit/signature", "/commit/signer", "/flags"]).remove(0)
    };
    assert_eq!(verdict(), "1.0.1 published bank/balance unknown_key - []");

    let (signers, public) =
        (site.scratch().join("signers"), fs::read_to_string(key.with_extension("pub")).unwrap());
    git(&root, &["config", "gpg.ssh.allowedSignersFile", signers.to_str().unwrap()]);
    fs::write(&signers, format!("eve@example.com {public}")).unwrap();
    assert_eq!(verdict(), "1.0.1 published bank/balance good eve@example.com [signer is not the author]");
    fs::write(&signers, format!("ada@example.com {public}")).unwrap();
    assert_eq!(verdict(), "1.0.1 published bank/balance good ada@example.com []");

    let forged = site.scratch().join("forged");
    fs::write(&forged, git(&root, &["cat-file", "commit", &signed]).replace("Change the", "Forge the"))
        .unwrap();
    git(
        &root,
        &["reset", "-q", &git(&root, &["hash-object", "-w", "-t", "commit", forged.to_str().unwrap()])],
    );
    assert_eq!(verdict(), "1.0.1 published bank/balance bad - [bad or revoked signature]");

    site.env("PATH", "/nowhere");
    assert_eq!(verdict(), "1.0.1 published bank/balance unchecked - []");
}
