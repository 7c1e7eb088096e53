//! Writing a folder: its sources first, then what is made of them, then its checksums.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    Error, LOG, PENDING, Summary,
    access::{self, Configuration, Finder},
    draft::Draft,
    history::History,
    manifest::{FORMAT, MANIFEST, Manifest, RELEASE},
    pin_changes::Collector,
    records::Records,
    render::{self, render},
    sums::{self, Listing},
    suspensions::{self, Suspension},
    write_file, write_json,
};
use crate::{
    audit::{
        PublicKey, SigningKey,
        read::{self, Excerpt, Log, Source, Trust},
    },
    config::{AuditSink, Config, Folder, Settings},
    model::Failure,
    pins::{self, PinnedItem},
    provenance::Files,
    store::Store,
};

/// Of the findings in parts of the log that the folder does not hold.
const MAX_QUOTED_FINDINGS: usize = 20;
/// What the main thread has, since schemas are walked recursively.
const STACK_BYTES: usize = 8 << 20;

pub struct Request {
    pub since: Timestamp,
    pub until: Timestamp,
    /// By default the store, if replicas share it and write their chains there.
    pub sink: Option<AuditSink>,
    /// Of the log, to be read in place of a sink.
    pub copies: Vec<PathBuf>,
    pub trust: Trust,
}

/// Creates `destination`. If this fails or is dropped, it leaves nothing.
pub async fn write(request: Request, folder: &Folder, destination: &Path) -> Result<Summary, Failure> {
    let (settings, draft) = (Config::load(folder)?.settings, Draft::of(destination)?);
    let (is_shared, mut gaps) = (settings.store.url.is_some(), Vec::new());
    let has_all = is_shared && settings.audit.sinks.contains(&AuditSink::Store);
    let sink = request.sink.or(has_all.then_some(AuditSink::Store));
    if is_shared && request.copies.is_empty() && sink != Some(AuditSink::Store) {
        gaps.push(
            "The records of any other replica. The store is a shared one, but only this host's log was read."
                .into(),
        );
    }
    let now = Timestamp::now();
    let period = Excerpt { since: request.since, until: request.until.min(now), copied: now };
    if period.since >= period.until {
        return Err(Error::EmptyPeriod.into());
    }
    let log = Log::find(folder, sink, &request.copies).await?;
    if log.outbox_fault.is_some() || !request.copies.is_empty() {
        gaps.push("Decisions that no gateway has chained yet, since the store's outbox was not read.".into());
    }
    let (folder, evidence, runtime) = (folder.clone(), draft.path().to_owned(), Handle::current());
    let job = Job { folder, settings, period, log, trust: request.trust, runtime };
    let (done, filled) = oneshot::channel();
    // The runtime would wait for a thread of its own, even after an interrupt.
    let fill = move || drop(done.send(fill(&job, &evidence, gaps)));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(fill)?;
    let summary = filled.await??;
    draft.finish()?;
    Ok(summary)
}

struct Job {
    folder: Folder,
    settings: Settings,
    period: Excerpt,
    log: Log,
    trust: Trust,
    /// Serves the requests to the store.
    runtime: Handle,
}

fn fill(job: &Job, evidence: &Path, mut gaps: Vec<String>) -> Result<Summary, Error> {
    let (Job { folder, settings, log, trust, runtime, .. }, period) = (job, job.period);
    let history = History::read(folder, &mut gaps)?;
    let mut findings = copy_pins(&history, evidence)?;

    period.copy(&log.chains, trust, &evidence.join(LOG))?;
    log.pending.iter().try_for_each(|(pending, _)| copy_pending(pending, &period, evidence))?;
    let chains = render::check_chains(
        evidence,
        &period,
        &Excerpt::trust_in(&evidence.join(LOG), trust.pruned_before)?,
    )?;
    // Whoever cut an old suspension out of the log has also kept its chain out of the folder.
    let whole = read::verify(&log.chains, trust)?;
    if whole.finding_count > chains.finding_count {
        let quoted = whole.findings.iter().take(MAX_QUOTED_FINDINGS);
        findings
            .extend(quoted.map(|it| {
                format!("In the whole log, of which this is a part: {}: {}", it.place, it.message)
            }));
    }

    let records = Records::read(evidence, &period)?;
    let mut changes = Collector::new(&history, &period, evidence);
    let configurations = configurations(&records, &history, folder, evidence, &period, &mut changes)?;
    let (pin_changes, key) = (changes.finish(&mut gaps)?, signing_key(settings, folder, trust));
    if key.is_none() {
        gaps.push(
            "Whether this folder is as it was written. No trusted audit signing key was at hand, so it is not \
             signed, and `evidence verify --key` will refuse it."
                .into(),
        );
    }
    let suspensions = stored_suspensions(folder, settings, &period, runtime).unwrap_or_else(|cause| {
        gaps.push(format!("Suspensions whose records are not in this log. The store was not read: {cause}."));
        Vec::new()
    });
    let manifest = Manifest {
        format: FORMAT,
        release: RELEASE.into(),
        period,
        pruned_before: trust.pruned_before,
        head: history.head.as_ref().map(|head| head.id.clone()),
        signed_by: key.as_ref().map(|key| key.public().id()),
        findings,
        gaps,
        configurations,
        pin_changes,
        suspensions,
        files: Listing::of(evidence)?.files,
    };
    write_json(&evidence.join(MANIFEST), &manifest)?;
    let summary = render(evidence, &manifest, &records, &chains, evidence)?;
    sums::seal(evidence, key.as_ref())?;
    Ok(summary)
}

/// Returns what is wrong with the others. They stay out, since a stray file could hold anything.
fn copy_pins(history: &History, evidence: &Path) -> Result<Vec<String>, Error> {
    let mut findings = Vec::new();
    for (path, digest) in history.working.0.iter().filter(|(path, _)| pins::is_pin_file(path)) {
        let bytes = history.content(*digest).map_err(Error::on("read", Path::new(path)))?;
        match PinnedItem::from_file(path, &bytes) {
            Ok(_) => write_file(&evidence.join(path), &bytes)?,
            Err(_) => findings.push(format!(
                "{path} in the installation is not a sound pin file; `pinwall check` says why"
            )),
        }
    }
    Ok(findings)
}

fn copy_pending(pending: &Source, period: &Excerpt, evidence: &Path) -> Result<(), Error> {
    let mut lines = Vec::new();
    pending.each_entry(|entry, line| {
        if period.contains(entry.time) || entry.is_suspension() && entry.time < period.until {
            lines.extend(line.iter().chain(b"\n"));
        }
        Ok(())
    })?;
    if lines.is_empty() { Ok(()) } else { write_file(&evidence.join(PENDING), &lines) }
}

/// In the order in which they first ran.
fn configurations(
    records: &Records,
    history: &History,
    folder: &Folder,
    evidence: &Path,
    period: &Excerpt,
    changes: &mut Collector,
) -> Result<Vec<Configuration>, Error> {
    let mut by_hash = IndexMap::<_, Vec<_>>::new();
    for (hash, run) in records.runs.iter().filter_map(|run| Some((run.config_hash?, run))) {
        by_hash.entry(hash).or_default().push(run);
    }
    let (mut finder, mut all, mut previous) = (Finder::new(history), Vec::new(), None::<Files>);
    for (config_hash, runs) in by_hash {
        let found = finder.find(config_hash, &runs);
        let views =
            found.as_ref().map_err(String::clone).and_then(|it| access::views(history, folder, &it.files));
        views.iter().try_for_each(|views| access::save(evidence, config_hash, views))?;
        let commit = found.as_ref().ok().and_then(|it| Some(history.facts(it.commit.as_ref()?)));
        all.push(Configuration { config_hash, commit, unknown: views.err() });
        if let Ok(found) = found {
            let is_new = runs.iter().all(|run| run.from >= period.since);
            changes.note_live(&found, previous.as_ref().filter(|_| is_new))?;
            previous = Some(found.files);
        }
    }
    Ok(all)
}

/// The key that signs this host's checkpoints, if the folder's verdict trusts it anyway.
fn signing_key(settings: &Settings, folder: &Folder, trust: &Trust) -> Option<SigningKey> {
    let key = SigningKey::existing(&settings.audit, folder)?;
    trust
        .keys
        .iter()
        .any(|path| PublicKey::read(path).is_ok_and(|trusted| trusted == key.public()))
        .then_some(key)
}

fn stored_suspensions(
    folder: &Folder,
    settings: &Settings,
    period: &Excerpt,
    runtime: &Handle,
) -> Result<Vec<Suspension>, &'static str> {
    // The store's own errors name its address.
    runtime.block_on(async {
        let store = Store::existing(folder, settings)
            .map_err(|_| "it cannot be opened")?
            .ok_or("there is none here")?;
        suspensions::in_store(&store, period).await.map_err(|_| "it did not answer")
    })
}
