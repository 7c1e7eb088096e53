//! The audit log as the console reads it, with the counting and verifying that can outlast one page.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};

use super::{ErrorPage, ThreadPool, Visit};
use crate::{
    audit::read::{Activity, Hour, Report, Source, Trust, verify},
    config::AuditSink,
};

/// How long a page works or waits before it shows what there is so far.
const COUNTING: Duration = Duration::from_millis(300);
const VERIFYING: Duration = Duration::from_secs(1);
/// How long a verdict waits for the page that asked for it, which refreshes every second.
const UNCOLLECTED: Duration = Duration::from_secs(3);

pub struct Findings {
    activity: Mutex<Activity>,
    verifier: ThreadPool,
    verdict: Mutex<Option<Verdict>>,
    verified: Condvar,
}

/// Shown once, to the one who asked, since the log can be altered at any time after.
pub struct Verdict {
    pub began: Timestamp,
    pub report: Result<Report, ErrorPage>,
    /// The sink that was read.
    pub sink: AuditSink,
    /// The person, and what they wrote of deleted files.
    question: (String, Option<String>),
    finished: Instant,
}

impl Default for Findings {
    fn default() -> Self {
        let (activity, verdict, verified) = Default::default();
        Self { activity, verifier: ThreadPool::new(1), verdict, verified }
    }
}

impl Visit {
    /// Every replica's records, where one sink has them all.
    pub fn records(&self) -> Result<Vec<Source>, ErrorPage> {
        let is_shared = self.arrival.settings().store.url.is_some();
        self.sources(self.sink(if is_shared { AuditSink::Store } else { AuditSink::Files })?)
    }

    /// Whether other replicas keep records where this one cannot read them.
    pub fn lacks_other_replicas(&self) -> bool {
        let settings = self.arrival.settings();
        settings.store.url.is_some() && !settings.audit.sinks.contains(&AuditSink::Store)
    }

    /// The last day's hours, and whether they are fully counted.
    pub fn activity(&self) -> Result<(Vec<Hour>, bool), ErrorPage> {
        let sources = self.records()?;
        let mut activity = self.console.log.activity.lock();
        let is_whole = activity.update(&sources, Instant::now() + COUNTING)?;
        Ok((activity.hours(|tenant| self.person.sees_tenant(tenant)), is_whole))
    }

    /// `None` while the chains are being verified. `pruned_before` is a time, with how it was written.
    pub fn verdict(&self, pruned_before: Option<(Timestamp, &str)>) -> Result<Option<Verdict>, ErrorPage> {
        let (console, folder) = (Arc::clone(&self.console), &self.console.folder);
        let (limit, written) = pruned_before.unzip();
        let question = (self.person.name.clone(), written.map(str::to_owned));
        let asked = question.clone();
        let is_answer = |it: &mut Verdict| it.question == asked && it.finished.elapsed() < UNCOLLECTED;
        if let Some(verdict) = self.console.log.verdict.lock().take_if(is_answer) {
            return Ok(Some(verdict));
        }
        // This replica has the checkpoints of the chains in its own files.
        let (began, sink) = (Timestamp::now(), self.sink(AuditSink::Files)?);
        let sources = self.sources(sink)?;
        let checkpoints = Trust::own_checkpoints(&self.arrival.settings().audit, folder);
        let trust =
            Trust { checkpoints, keys: Trust::own_keys(folder)?, is_copy: false, pruned_before: limit };
        let mut verdict = self.console.log.verdict.lock();
        // If one is under way, this page waits for that.
        let _ = self.console.log.verifier.start(move || {
            let report = verify(&sources, &trust).map_err(ErrorPage::from);
            *console.log.verdict.lock() =
                Some(Verdict { began, report, sink, question, finished: Instant::now() });
            console.log.verified.notify_all();
        });
        self.console.log.verified.wait_for(&mut verdict, VERIFYING);
        Ok(verdict.take_if(is_answer))
    }

    fn sources(&self, sink: AuditSink) -> Result<Vec<Source>, ErrorPage> {
        match sink {
            AuditSink::Files => Ok(Source::in_state(&self.console.folder)?),
            _ => Ok(self.wait(Source::in_store(self.store()))?),
        }
    }

    fn sink(&self, preferred: AuditSink) -> Result<AuditSink, ErrorPage> {
        let sinks = &self.arrival.settings().audit.sinks;
        match [preferred, AuditSink::Files, AuditSink::Store].into_iter().find(|sink| sinks.contains(sink)) {
            Some(sink) => Ok(sink),
            None => Err(ErrorPage::unavailable(
                "The audit log goes only to standard output. The operator adds \"files\" or \"store\" to `sinks` \
                 under [audit].",
            )),
        }
    }
}
