//! Reading a source from its end. A position is a byte offset in a file, and a `seq` in the store.

use std::{
    fs::File,
    io,
    ops::{ControlFlow, Range},
    os::unix::fs::FileExt,
    sync::LazyLock,
};

use jiff::{SignedDuration, Timestamp};
use memchr::{memmem::Finder, memrchr, memrchr_iter};

use super::{Source, source::MAX_LINE_BYTES};
use crate::audit::Error;

const BLOCK_BYTES: u64 = 64 << 10;
const STORE_PAGE: usize = 500;
/// How far a chain's times may run backwards, between threads or when a clock is set.
const DISORDER: SignedDuration = SignedDuration::from_secs(5);

static TIME: LazyLock<Finder> = LazyLock::new(|| Finder::new(b",\"time\":\""));
static DELIVERED: LazyLock<Finder> = LazyLock::new(|| Finder::new(b",\"outbox_id\":"));

/// A whole line, of which only the time has been read.
pub(super) struct Stamped<'a> {
    pub line: &'a [u8],
    pub time: Timestamp,
    pub position: u64,
}

impl Stamped<'_> {
    /// Whether this line and all before it are older than `limit`. A record from the outbox tells nothing
    /// of those before it, since it can join a chain long after its time.
    pub fn ends_search_at(&self, limit: Timestamp) -> bool {
        limit.duration_since(self.time) > DISORDER && DELIVERED.find(self.line).is_none()
    }
}

impl Source {
    /// The position after its last whole line.
    pub(super) fn end(&self) -> Result<u64, Error> {
        let mut end = 0;
        self.lines_before(u64::MAX, |line, position| {
            end = position + if matches!(self, Self::File(_)) { line.len() as u64 + 1 } else { 1 };
            ControlFlow::Break(())
        })?;
        Ok(end)
    }

    /// Visits the records that begin in `range`, last first.
    pub(super) fn backwards(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(Stamped<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.lines_before(range.end, |line, position| match time_of(line) {
            _ if position < range.start => ControlFlow::Break(()),
            Some(time) => visit(Stamped { line, time, position }),
            None => ControlFlow::Continue(()),
        })
    }

    fn lines_before(
        &self,
        mut end: u64,
        mut visit: impl FnMut(&[u8], u64) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        match self {
            Self::File(path) => File::open(path)
                .and_then(|file| file_before(&file, end, visit))
                .map_err(Error::on("read", path)),
            Self::Stored { store, runtime, replica } => loop {
                let rows = runtime.block_on(store.audit_lines_before(replica, end, STORE_PAGE));
                let rows = rows.map_err(Error::store)?;
                let flow = rows.iter().try_for_each(|(seq, line)| visit(line, *seq));
                match rows.last() {
                    Some((seq, _)) if flow.is_continue() => end = *seq,
                    _ => return Ok(()),
                }
            },
            Self::Pending(_) => Ok(()),
        }
    }
}

fn file_before(
    file: &File,
    end: u64,
    mut visit: impl FnMut(&[u8], u64) -> ControlFlow<()>,
) -> io::Result<()> {
    let (mut end, mut size, mut block) = (end.min(file.metadata()?.len()), BLOCK_BYTES, Vec::new());
    while end > 0 {
        let start = end.saturating_sub(size);
        block.resize((end - start) as usize, 0);
        file.read_exact_at(&mut block, start)?;
        // What follows the last line feed is still being written.
        let whole = memrchr(b'\n', &block).map(|last| &block[..last]);
        let mut unread = whole.map_or(0, <[u8]>::len);
        let beginnings = whole.into_iter().flat_map(|whole| {
            memrchr_iter(b'\n', whole).map(|feed| feed + 1).chain((start == 0).then_some(0))
        });
        let before = end;
        for beginning in beginnings {
            end = start + beginning as u64;
            if visit(&block[beginning..unread], end).is_break() {
                return Ok(());
            }
            unread = beginning.saturating_sub(1);
        }
        size = match end < before {
            true => BLOCK_BYTES,
            false if start == 0 => return Ok(()),
            false if size < MAX_LINE_BYTES => size * 4,
            false => return Err(io::Error::other("it has a line that is too long to be a record")),
        };
    }
    Ok(())
}

fn time_of(line: &[u8]) -> Option<Timestamp> {
    let rest = &line[TIME.find(line)? + TIME.needle().len()..];
    str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_whole_line_is_read_once_whatever_its_length() {
        let block = BLOCK_BYTES as usize;
        let lines = [3, 0, block - 1, block, 5, 5 * block, block - 2, 1].map(|length| "x".repeat(length));
        for torn in [0, 7, 2 * block] {
            let mut file = tempfile::tempfile().unwrap();
            let text = format!("{}\n{}", lines.join("\n"), "t".repeat(torn));
            file.write_all(text.as_bytes()).unwrap();
            let mut seen = Vec::new();
            let note = |line: &[u8], position| {
                assert!(position == 0 || text.as_bytes()[position as usize - 1] == b'\n');
                seen.insert(0, String::from_utf8(line.to_vec()).unwrap());
                ControlFlow::Continue(())
            };
            file_before(&file, u64::MAX, note).unwrap();
            assert!(seen == lines);
        }
    }
}
