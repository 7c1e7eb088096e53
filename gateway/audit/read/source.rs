//! Lines of the log, wherever they are kept.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Cursor, Read},
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::{
    audit::{self, Error, FORMAT},
    config::Folder,
    record::encode::write_delivered,
    store::Store,
};

pub(super) const MAX_LINE_BYTES: u64 = 256 << 20;
const STORE_PAGE: usize = 2000;
const MAX_PENDING: usize = 100_000;

pub enum Source {
    File(PathBuf),
    /// Read outside the runtime's own threads.
    Stored {
        store: Store,
        runtime: Handle,
        replica: String,
    },
    /// Records in the store's outbox, which no chain has taken yet.
    Pending(Vec<u8>),
}

pub struct Lines<'a> {
    source: &'a Source,
    reader: Box<dyn BufRead + 'a>,
    number: u64,
    line: Vec<u8>,
}

impl Source {
    pub fn in_state(folder: &Folder) -> Result<Vec<Self>, Error> {
        let directory = audit::directory(folder);
        if directory.exists() { Self::at(&directory) } else { Ok(Vec::new()) }
    }

    /// A file, or a folder's `*.jsonl` in the order in which each chain wrote them.
    pub fn at(path: &Path) -> Result<Vec<Self>, Error> {
        let files = if path.is_dir() { files_in(path, "jsonl")? } else { vec![path.to_owned()] };
        Ok(files.into_iter().map(Self::File).collect())
    }

    pub async fn in_store(store: &Store) -> Result<Vec<Self>, Error> {
        let stored = |replica| Self::Stored { store: store.clone(), runtime: Handle::current(), replica };
        Ok(store.audit_chains().await.map_err(Error::store)?.into_iter().map(stored).collect())
    }

    /// With how many there are.
    pub async fn pending(store: &Store) -> Result<(Self, usize), Error> {
        let records = store.pending_audit(MAX_PENDING).await.map_err(Error::store)?;
        let mut lines = Vec::new();
        for record in &records {
            write_delivered(&mut lines, &record.id.to_string(), &record.json);
            lines.push(b'\n');
        }
        Ok((Self::Pending(lines), records.len()))
    }

    /// Whether both are files of one chain, going by their names.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        matches!((self, earlier), (Self::File(a), Self::File(b)) if a.file_prefix() == b.file_prefix())
    }

    pub(super) fn lines(&self) -> Result<Lines<'_>, Error> {
        let reader: Box<dyn BufRead> = match self {
            Self::File(path) => Box::new(BufReader::with_capacity(
                64 << 10,
                File::open(path).map_err(Error::on("read", path))?,
            )),
            Self::Stored { store, runtime, replica } => Box::new(BufReader::new(Pages {
                store,
                runtime,
                replica,
                next_seq: 0,
                page: Cursor::default(),
            })),
            Self::Pending(lines) => Box::new(lines.as_slice()),
        };
        Ok(Lines { source: self, reader, number: 0, line: Vec::new() })
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Stored { replica, .. } => format!("the store's copy of {replica}"),
            Self::Pending(_) => "the store's outbox".into(),
        }
    }
}

impl Lines<'_> {
    /// Moves to the next line that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool, Error> {
        loop {
            self.line.clear();
            let read = self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            if read.map_err(|cause| Error::Io { action: "read", place: self.source.name(), cause })? == 0 {
                return Ok(false);
            }
            self.number += 1;
            if self.number == 1 {
                // Hashes are of the bytes, so a log in another encoding is not the log that was written.
                match Encoding::for_bom(&self.line) {
                    Some((encoding, length)) if encoding == UTF_8 => drop(self.line.drain(..length)),
                    Some(_) => return Err(Error::Utf16(self.source.name())),
                    None => {}
                }
            }
            if !self.line().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Without its line ending, which a copy through Windows may have changed.
    pub fn line(&self) -> &[u8] {
        self.line.trim_ascii_end()
    }

    /// Only a write that was cut short, or is under way, leaves a line unended.
    pub fn is_ended(&self) -> bool {
        self.line.ends_with(b"\n")
    }

    pub fn place(&self) -> String {
        format!("{}, line {}", self.source.name(), self.number)
    }

    /// `None` if the line is not a `T`. A line in a newer format is an error, whatever its shape.
    pub fn parse<'de, T: Deserialize<'de>>(&'de self) -> Result<Option<T>, Error> {
        let digits = self
            .line
            .strip_prefix(b"{\"v\":")
            .and_then(|rest| rest.split(|byte| !byte.is_ascii_digit()).next());
        match digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()) {
            Some(found) if found > FORMAT => Err(Error::Newer { place: self.place(), found }),
            _ => Ok(simdutf8::basic::from_utf8(self.line())
                .ok()
                .and_then(|line| serde_json::from_str(line).ok())),
        }
    }
}

/// Sorted by name.
pub(in crate::audit) fn files_in(directory: &Path, extension: &str) -> Result<Vec<PathBuf>, Error> {
    let list = || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut files = list().map_err(Error::on("list", directory))?;
    files.retain(|path| path.extension().is_some_and(|found| found == extension));
    files.sort_unstable();
    Ok(files)
}

struct Pages<'a> {
    store: &'a Store,
    runtime: &'a Handle,
    replica: &'a str,
    next_seq: u64,
    page: Cursor<Vec<u8>>,
}

impl Read for Pages<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.page.fill_buf()?.is_empty() {
            // The first page is one line, which is all that a search reads of a chain it has not reached.
            let limit = if self.next_seq == 0 { 1 } else { STORE_PAGE };
            let rows = self.runtime.block_on(self.store.audit_lines(self.replica, self.next_seq, limit));
            let mut page = Vec::new();
            for (seq, line) in rows.map_err(io::Error::other)? {
                page.extend_from_slice(&line);
                page.push(b'\n');
                self.next_seq = seq.saturating_add(1);
            }
            self.page = Cursor::new(page);
        }
        self.page.read(into)
    }
}
