//! Who made a commit, and what git says about its signature.

use std::{
    io::Read,
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    model::{text, words},
    provenance::Commit,
};

const GIT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct CommitFacts {
    pub id: String,
    pub time: Timestamp,
    pub author: String,
    pub committer: String,
    pub subject: String,
    pub signature: Signature,
    /// Whose key it is, according to the allowed signers or the keyring.
    pub signer: Option<String>,
    pub key: Option<String>,
}

words! {
    pub enum Signature {
        Good = "good",
        /// It fits its key, but nothing says whose that is.
        UnknownKey = "unknown_key",
        Expired = "expired",
        Revoked = "revoked",
        Bad = "bad",
        Unchecked = "unchecked",
        Unsigned = "unsigned",
    }
}

impl CommitFacts {
    pub fn of(commit: &Commit, root: &Path) -> Self {
        // Without a file of allowed signers, git would call a commit with an SSH signature unsigned.
        let attempts: [&[&str]; 2] = [&[], &["-c", "gpg.ssh.allowedSignersFile=/dev/null"]];
        let (signature, signer, key) = match commit.is_signed {
            false => (Signature::Unsigned, None, None),
            true => (attempts.into_iter().find_map(|settings| ask_git(root, settings, &commit.id)))
                .unwrap_or((Signature::Unchecked, None, None)),
        };
        let Commit { id, time, author, committer, subject, .. } = commit;
        let (id, author, committer) = (id.clone(), author.clone(), committer.clone());
        Self { id, time: *time, author, committer, subject: subject.clone(), signature, signer, key }
    }

    pub fn short(&self) -> &str {
        short(&self.id)
    }

    /// Whether a typed name is the author's name, address, or the part of that before the `@`.
    pub fn is_by(&self, typed: &str) -> bool {
        let (name, address) = parts(&self.author);
        let typed = text::fold(typed);
        let known = [name, address, address.split('@').next().unwrap_or(address), &self.author];
        !typed.is_empty() && known.into_iter().any(|own| text::fold(own) == typed)
    }

    /// Whether the key that signed it is known as someone else's, as a git host's is.
    pub fn is_signed_by_another(&self) -> bool {
        self.signer.as_ref().is_some_and(|signer| !self.is_by(signer) && !self.is_by(parts(signer).1))
    }
}

pub fn short(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

/// The name and the address in `Name <address>`.
fn parts(person: &str) -> (&str, &str) {
    person.trim_end_matches('>').rsplit_once(" <").unwrap_or((person, ""))
}

/// The status, the signer and the key. `None` if git cannot be run, or sees no signature.
fn ask_git(root: &Path, settings: &[&str], id: &str) -> Option<(Signature, Option<String>, Option<String>)> {
    let mut git = Command::new("git");
    git.arg("-C").arg(root).arg("--no-replace-objects").args(settings);
    git.args(["log", "-1", "--no-show-signature", "--format=%G?%n%GS%n%GK", id, "--"]);
    let mut child = git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (mut output, (answer, answered)) = (child.stdout.take()?, mpsc::sync_channel(1));
    thread::spawn(move || {
        let mut bytes = Vec::new();
        answer.send(output.read_to_end(&mut bytes).map(|_| bytes))
    });
    let bytes = answered.recv_timeout(GIT_TIMEOUT);
    let _ = (child.kill(), child.wait());
    let answer = String::from_utf8_lossy(&bytes.ok()?.ok()?).into_owned();
    let mut lines = answer.lines();
    let signature = match lines.next()? {
        "G" => Signature::Good,
        "U" => Signature::UnknownKey,
        "X" | "Y" => Signature::Expired,
        "R" => Signature::Revoked,
        "B" => Signature::Bad,
        "E" => Signature::Unchecked,
        _ => return None,
    };
    let mut word = || lines.next().filter(|line| !line.is_empty()).map(str::to_owned);
    Some((signature, word(), word()))
}
