//! Whether a whole log is intact, and what that verdict rests on.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::{Log, Report, Trust, verify};
use crate::{
    audit::Error,
    config::{Config, Folder},
    model::Failure,
};

pub struct Basis {
    pub trust: Trust,
    is_independent: bool,
}

#[derive(Serialize)]
pub struct Summary {
    pub intact: bool,
    pub records: u64,
    pub vouched: u64,
    /// Records in the store's outbox.
    pub pending: usize,
    /// Both the checkpoints and the keys were brought from elsewhere.
    pub independent: bool,
    #[serde(flatten)]
    pub report: Report,
}

impl Basis {
    /// The installation's own checkpoints, keys and retention stand in for any that are not given.
    pub fn new(
        folder: &Folder,
        checkpoints: Vec<PathBuf>,
        keys: Vec<PathBuf>,
        pruned_before: Option<Timestamp>,
    ) -> Result<Self, Failure> {
        let (is_copy, has_keys) = (!checkpoints.is_empty(), !keys.is_empty());
        // With checkpoints from elsewhere, nothing on this host may excuse a missing record.
        let (checkpoints, retention) = if is_copy {
            (checkpoints, None)
        } else {
            let settings = Config::load(folder)?.settings.audit;
            (Trust::own_checkpoints(&settings, folder), settings.retention)
        };
        let trust = Trust {
            checkpoints,
            keys: if has_keys { keys } else { Trust::own_keys(folder)? },
            is_copy,
            pruned_before: pruned_before.or_else(|| Timestamp::now().checked_sub(retention?).ok()),
        };
        Ok(Self { trust, is_independent: is_copy && has_keys })
    }

    pub fn verify(&self, log: &Log) -> Result<Summary, Error> {
        let report = verify(&log.chains, &self.trust)?;
        Ok(Summary {
            intact: report.finding_count == 0,
            records: report.chains.iter().map(|chain| chain.records).sum(),
            vouched: report.chains.iter().map(|chain| chain.vouched).sum(),
            pending: log.pending.as_ref().map_or(0, |(_, count)| *count),
            independent: self.is_independent,
            report,
        })
    }
}
