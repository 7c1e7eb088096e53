//! The whole log of an installation, or a copy of one.

use std::{
    collections::VecDeque,
    io::{self, Write},
    ops::ControlFlow,
    path::PathBuf,
};

use super::{Exporter, Search, Source};
use crate::{
    audit::Error,
    config::{AuditSink, Config, Folder},
    model::Failure,
    store::Store,
};

pub struct Log {
    pub chains: Vec<Source>,
    /// The store's outbox, and how many records it holds.
    pub pending: Option<(Source, usize)>,
    /// Why the outbox could not be read.
    pub outbox_fault: Option<String>,
}

impl Log {
    /// The `copies` if there are any, or else the sink: by default the files, unless only the store is one.
    pub async fn find(folder: &Folder, sink: Option<AuditSink>, copies: &[PathBuf]) -> Result<Self, Failure> {
        if !copies.is_empty() {
            let copies = copies.iter().map(|path| Source::at(path)).collect::<Result<Vec<_>, _>>()?;
            let chains = copies.into_iter().flatten().collect();
            return Ok(Self { chains, pending: None, outbox_fault: None });
        }
        let settings = Config::load(folder)?.settings;
        let is_written = |sink: &AuditSink| settings.audit.sinks.contains(sink);
        let sink =
            sink.or([AuditSink::Files, AuditSink::Store].into_iter().find(is_written)).ok_or_else(|| {
                Failure::new("the log goes only to standard output; pass a capture of it with --log FILE")
            })?;
        // The outbox is read first, so that a record on its way into a chain is seen in one or the other.
        let store = Store::existing(folder, &settings);
        let pending = match &store {
            Ok(Some(store)) => Source::pending(store).await.map(Some).map_err(|error| error.to_string()),
            Ok(None) => Ok(None),
            Err(error) => Err(error.to_string()),
        };
        let chains = match sink {
            AuditSink::Store => match store? {
                Some(store) => Source::in_store(&store).await?,
                None => Vec::new(),
            },
            _ => Source::in_state(folder)?,
        };
        let outbox_fault = pending.as_ref().err().cloned();
        Ok(Self { chains, pending: pending.unwrap_or_default(), outbox_fault })
    }

    /// The chains, then the outbox.
    pub fn into_sources(self) -> Vec<Source> {
        self.chains.into_iter().chain(self.pending.map(|(source, _)| source)).collect()
    }

    /// Writes what the search finds, or the `last` of it. The inner result is the exporter's, with its count.
    pub fn export(
        self,
        search: &mut Search<'_>,
        last: Option<u32>,
        mut exporter: Exporter<impl Write>,
    ) -> Result<io::Result<u64>, Error> {
        let (mut latest, mut written) = (VecDeque::new(), Ok(()));
        search.run(&self.into_sources(), |entry| {
            match last {
                None => written = exporter.write(entry),
                Some(count) => {
                    if latest.len() == count as usize {
                        latest.pop_front();
                    }
                    latest.push_back(entry);
                }
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let written = written.and_then(|()| latest.into_iter().try_for_each(|entry| exporter.write(entry)));
        Ok(written.and_then(|()| exporter.finish()))
    }
}
