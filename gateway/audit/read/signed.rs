//! What trusted keys have signed about each chain.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use jiff::Timestamp;

use super::{
    Report, Source,
    source::{Lines, files_in},
};
use crate::{
    audit::{
        Error,
        checkpoint::{self, Checkpoint},
        keys::{PublicKey, public_keys},
    },
    config::{AuditSettings, Folder},
    model::Digest,
};

/// What a verification rests on.
pub struct Trust {
    pub checkpoints: Vec<PathBuf>,
    /// Public keys.
    pub keys: Vec<PathBuf>,
    /// The checkpoints are a copy, which knows nothing of chains begun since it was made.
    pub is_copy: bool,
    /// Records and checkpoints from before this time may be gone.
    pub pruned_before: Option<Timestamp>,
}

/// Genuine checkpoints by chain, in the order of `seq`.
pub(super) struct Signed(pub BTreeMap<String, Vec<Checkpoint>>);

impl Trust {
    /// The file that this installation appends to, if it has yet.
    pub fn own_checkpoints(settings: &AuditSettings, folder: &Folder) -> Vec<PathBuf> {
        Some(checkpoint::path(settings, folder)).into_iter().filter(|path| path.exists()).collect()
    }

    /// Every key that this installation has signed with.
    pub fn own_keys(folder: &Folder) -> Result<Vec<PathBuf>, Error> {
        let directory = public_keys(folder);
        if directory.exists() { files_in(&directory, "pem") } else { Ok(Vec::new()) }
    }

    pub(super) fn allows_pruning(&self, time: Timestamp) -> bool {
        self.pruned_before.is_some_and(|limit| time < limit)
    }
}

impl Signed {
    pub fn read(trust: &Trust, report: &mut Report) -> Result<Self, Error> {
        let keys = trust.keys.iter().map(|path| PublicKey::read(path)).collect::<Result<Vec<_>, _>>()?;
        report.keys = keys.iter().map(PublicKey::id).collect();

        let mut chains = BTreeMap::<_, Vec<Checkpoint>>::new();
        let mut hashes = HashSet::new();
        let mut links = Vec::new();
        for path in &trust.checkpoints {
            let source = Source::File(path.clone());
            let mut lines = source.lines()?;
            while lines.advance()? {
                let hash = Digest::of(lines.line());
                if hashes.insert(hash)
                    && let Some(checkpoint) = genuine(&lines, &keys, report)?
                {
                    if let Some(prev) = checkpoint.prev.filter(|prev| !hashes.contains(prev)) {
                        links.push((prev, checkpoint.time, lines.place()));
                    }
                    chains.entry(checkpoint.replica.clone()).or_default().push(checkpoint);
                }
            }
        }
        for (prev, time, place) in links {
            if !hashes.contains(&prev) && !trust.allows_pruning(time) {
                report.find(place, "the checkpoint before this one was removed or altered");
            }
        }
        chains.values_mut().for_each(|checkpoints| checkpoints.sort_by_key(|checkpoint| checkpoint.seq));
        Ok(Self(chains))
    }

    pub fn of(&self, replica: &str) -> &[Checkpoint] {
        self.0.get(replica).map_or(&[], Vec::as_slice)
    }

    pub fn newest(&self) -> Option<Timestamp> {
        self.0.values().flatten().map(|checkpoint| checkpoint.time).max()
    }
}

fn genuine(lines: &Lines, keys: &[PublicKey], report: &mut Report) -> Result<Option<Checkpoint>, Error> {
    let Some(checkpoint) = lines.parse::<Checkpoint>()? else {
        // If it was ever whole, the next checkpoint names it, and misses it.
        if is_torn(lines.line()) {
            report.note(lines.place(), "a checkpoint was torn by a crash");
        } else {
            report.find(lines.place(), "this is not a checkpoint");
        }
        return Ok(None);
    };
    match keys.iter().find(|key| key.id() == checkpoint.key) {
        Some(key) if Checkpoint::is_signed_by(lines.line(), key) => return Ok(Some(checkpoint)),
        Some(_) => {
            report.find(lines.place(), "the signature is wrong: this checkpoint was forged or altered")
        }
        None => report.find(
            lines.place(),
            format!("signed by the untrusted key {}; if that is yours, pass it with --key", checkpoint.key),
        ),
    }
    Ok(None)
}

/// Whether this is how one of our lines begins. A power cut can also leave zeros.
pub(super) fn is_torn(line: &[u8]) -> bool {
    let written = line.split(|byte| *byte == 0).next().unwrap_or_default();
    let opening = b"{\"v\":";
    (written.starts_with(opening) || opening.starts_with(written))
        && serde_json::from_slice::<serde::de::IgnoredAny>(written)
            .err()
            .map_or(written.len() < line.len(), |error| error.is_eof())
}
