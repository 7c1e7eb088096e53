//! Checking a folder with nothing but itself, and whatever checkpoints and keys were kept elsewhere.

use std::{collections::BTreeSet, path::Path};

use serde::Serialize;

use super::{
    Error, LOG, Summary,
    manifest::{MANIFEST, Manifest, RELEASE},
    read_file,
    records::Records,
    render::{self, check_chains, render},
    sums::{Listing, SIGNATURE, SUMS, Sums},
};
use crate::audit::{
    PublicKey,
    read::{Excerpt, Trust},
};

#[derive(Default, Serialize)]
pub struct Verification {
    pub intact: bool,
    pub findings: Vec<String>,
    /// What this verification cannot show.
    pub limits: Vec<String>,
    pub files: usize,
    /// The id of the key whose signature covers the whole folder.
    pub signed_by: Option<String>,
    /// `None` if the sources are too damaged to be read.
    pub summary: Option<Summary>,
}

/// Checkpoints and keys that `outside` does not give are the folder's own.
pub fn verify(evidence: &Path, outside: &Trust) -> Result<Verification, Error> {
    let listing = Listing::of(evidence)?;
    if !listing.files.contains(SUMS) && !listing.files.contains(MANIFEST) {
        return Err(Error::NotEvidence(evidence.to_owned()));
    }
    // A mistake in these is the user's, and no finding about the folder.
    outside.keys.iter().try_for_each(|path| PublicKey::read(path).map(drop))?;
    outside
        .checkpoints
        .iter()
        .try_for_each(|path| path.metadata().map(drop).map_err(Error::on("read", path)))?;

    let (actual, mut verification) = (Sums::of(evidence, &listing)?, Verification::default());
    verification.files = listing.files.len();
    let named = verification.check_sums(evidence, &listing, &actual)?;
    if listing.others.is_empty() {
        match verification.check_sources(evidence, &actual, &named, outside) {
            Err(error @ Error::Newer) => return Err(error),
            Err(error) => verification.findings.push(format!("the rest cannot be checked: {error}")),
            Ok(()) => {}
        }
    }
    verification.intact = verification.findings.is_empty();
    Ok(verification)
}

impl Verification {
    /// Returns the files that it found fault with.
    fn check_sums(
        &mut self,
        evidence: &Path,
        listing: &Listing,
        actual: &Sums,
    ) -> Result<BTreeSet<String>, Error> {
        let others = listing.others.iter();
        self.findings.extend(
            others.map(|name| format!("{name}: this is not a plain file, so the rest is not checked")),
        );
        if !listing.files.contains(SUMS) {
            self.findings.push(format!("{SUMS}: this file is missing"));
            return Ok(BTreeSet::new());
        }
        let mut named = BTreeSet::new();
        match Sums::parse(&String::from_utf8_lossy(&read_file(&evidence.join(SUMS))?)) {
            Err(line) => self.findings.push(format!("{SUMS}, line {line}: this is not a hash and a name")),
            Ok(listed) => {
                for name in BTreeSet::from_iter(listed.0.keys().chain(actual.0.keys())) {
                    let fault = match (listed.0.get(name), actual.0.get(name)) {
                        (Some(_), None) => "this file is missing",
                        (None, Some(_)) => "this file was added: SHA256SUMS does not list it",
                        (listed, actual) if listed != actual => {
                            "this file was altered: it does not match SHA256SUMS"
                        }
                        _ => continue,
                    };
                    self.findings.push(format!("{name}: {fault}"));
                    named.insert(name.clone());
                }
            }
        }
        Ok(named)
    }

    fn check_sources(
        &mut self,
        evidence: &Path,
        actual: &Sums,
        named: &BTreeSet<String>,
        outside: &Trust,
    ) -> Result<(), Error> {
        let manifest = Manifest::read(evidence)?;
        let (period, own) =
            (&manifest.period, Excerpt::trust_in(&evidence.join(LOG), manifest.pruned_before)?);
        let keys = if outside.keys.is_empty() { &own.keys } else { &outside.keys }.clone();
        let trust = match outside.checkpoints.is_empty() {
            true => Trust {
                checkpoints: own.checkpoints.clone(),
                keys,
                is_copy: false,
                pruned_before: outside.pruned_before.or(own.pruned_before),
            },
            // Nothing in the folder may then excuse a missing record.
            false => Trust { checkpoints: outside.checkpoints.clone(), keys, ..*outside },
        };
        self.check_signature(evidence, &manifest, actual, &trust)?;
        // Whoever rewrites a folder can also make it say that it was never signed.
        if !outside.keys.is_empty() && (manifest.signed_by.is_none() || !actual.0.contains_key(SIGNATURE)) {
            self.findings.push(format!(
                "{SIGNATURE}: the folder is not signed, so --key cannot vouch for it; ask for one that was \
                 written where the audit signing key is"
            ));
        }
        self.state_limits(&trust, outside);

        let chains = check_chains(evidence, period, &own)?;
        let pages = tempfile::tempdir().map_err(Error::on("create a folder in", &std::env::temp_dir()))?;
        let mut summary =
            render(evidence, &manifest, &Records::read(evidence, period)?, &chains, pages.path())?;
        self.findings.extend(summary.findings.iter().cloned());
        if trust.checkpoints != own.checkpoints || trust.keys != own.keys {
            let independent = check_chains(evidence, period, &trust)?;
            self.findings
                .extend(render::findings_of(&independent).filter(|it| !summary.findings.contains(it)));
            summary.vouched = independent.chains.iter().map(|chain| chain.vouched).sum();
        }
        self.summary = Some(summary);
        self.check_pages(&manifest, &Sums::of(pages.path(), &Listing::of(pages.path())?)?, actual, named);
        Ok(())
    }

    fn check_signature(
        &mut self,
        evidence: &Path,
        manifest: &Manifest,
        actual: &Sums,
        trust: &Trust,
    ) -> Result<(), Error> {
        let Some(id) = manifest.signed_by.as_ref().filter(|_| actual.0.contains_key(SIGNATURE)) else {
            return Ok(());
        };
        let keys = trust.keys.iter().map(|path| PublicKey::read(path)).collect::<Result<Vec<_>, _>>()?;
        let signature = read_file(&evidence.join(SIGNATURE))?;
        match keys.iter().find(|key| key.id() == *id) {
            Some(key)
                if key
                    .signed(actual.signed_text().as_bytes(), String::from_utf8_lossy(&signature).trim()) =>
            {
                self.signed_by = Some(id.clone());
            }
            Some(_) => self.findings.push(format!("{SIGNATURE}: the files are not those that were signed")),
            None => self.findings.push(format!(
                "{SIGNATURE}: made with the untrusted key {id}; if that is yours, pass it with --key"
            )),
        }
        Ok(())
    }

    fn check_pages(&mut self, manifest: &Manifest, made: &Sums, actual: &Sums, named: &BTreeSet<String>) {
        let is_comparable = manifest.release == RELEASE;
        // Another release words its pages otherwise, and its signature covers them.
        if !is_comparable && self.signed_by.is_some() {
            return self.limits.push(format!(
                "The pages were not made again, since pinwall {} wrote them.",
                manifest.release
            ));
        }
        let own = [Some(MANIFEST), manifest.signed_by.as_ref().map(|_| SIGNATURE)].into_iter().flatten();
        let expected =
            BTreeSet::from_iter(manifest.files.iter().chain(made.0.keys()).map(String::as_str).chain(own));
        let before = self.findings.len();
        for name in &expected | &BTreeSet::from_iter(actual.0.keys().map(String::as_str)) {
            let fault = match (actual.0.get(name), made.0.get(name)) {
                _ if named.contains(name) => continue,
                (None, _) => "this file is missing",
                (Some(_), _) if !expected.contains(name) => "this file was added",
                (Some(actual), Some(made)) if actual != made => {
                    "this is not what the folder's records, pins and sources give: it or they were altered"
                }
                _ => continue,
            };
            self.findings.push(format!("{name}: {fault}"));
        }
        if !is_comparable && self.findings.len() > before {
            self.limits.push(format!(
                "pinwall {} wrote the pages; verify them with that release.",
                manifest.release
            ));
        }
    }

    fn state_limits(&mut self, trust: &Trust, outside: &Trust) {
        let limits = [
            (
                outside.keys.is_empty(),
                "The keys came from the folder itself, so whoever rewrote all of it could have replaced them. Pass a public key kept elsewhere with --key FILE.",
            ),
            (
                outside.checkpoints.is_empty(),
                "The checkpoints came from the folder itself, so whoever holds the signing key could have rewritten the log. Pass a copy kept elsewhere with --checkpoint FILE.",
            ),
            (
                self.signed_by.is_none(),
                "No valid signature covers the folder as a whole, so a consistent rewrite of sources/ and the pages would not show.",
            ),
            (
                true,
                "Who could use what, and each commit's author and signature, are as git gave them when the folder was written. A clone of the repository can confirm them.",
            ),
        ];
        self.limits
            .extend(limits.into_iter().filter(|(applies, _)| *applies).map(|(_, limit)| limit.to_owned()));
        self.limits.extend(
            trust
                .pruned_before
                .map(|time| format!("Records from before {time:.0} were allowed to be missing.")),
        );
    }
}
