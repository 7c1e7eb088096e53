//! The file sink: one chain as a series of append-only files, each named after its first line.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::Error;

pub struct Segments {
    directory: PathBuf,
    replica: String,
    rotate_bytes: u64,
    current: Option<Segment>,
}

struct Segment {
    path: PathBuf,
    file: File,
    /// Bytes of whole batches. Any beyond them are from a failed attempt at the next.
    durable: u64,
}

impl Segments {
    pub fn new(directory: PathBuf, replica: &str, rotate_bytes: usize) -> Self {
        Self { directory, replica: replica.to_owned(), rotate_bytes: rotate_bytes as u64, current: None }
    }

    /// Makes a batch durable, and says whether that filled a file. After an error, offer the same batch
    /// again: it carries on from the last byte written.
    pub fn append(&mut self, first_seq: u64, batch: &[u8]) -> Result<bool, Error> {
        let segment = match self.current.take().filter(Segment::is_in_place) {
            Some(segment) => segment,
            None => self.create(first_seq)?,
        };
        let segment = self.current.insert(segment);
        segment.append(batch).map_err(Error::on("write", &segment.path))?;
        let full = segment.durable >= self.rotate_bytes;
        if full {
            self.end();
        }
        Ok(full)
    }

    /// The next batch begins a new file.
    pub fn end(&mut self) {
        self.current = None;
    }

    fn create(&self, first_seq: u64) -> Result<Segment, Error> {
        let path = self.directory.join(format!("{}.{first_seq:012}.jsonl", self.replica));
        let file = open_for_appending(&path).map_err(Error::on("create", &path))?;
        Ok(Segment { path, file, durable: 0 })
    }
}

impl Segment {
    /// Writes to a file that was moved, deleted or cut would succeed, and be lost.
    fn is_in_place(&self) -> bool {
        let (Ok(named), Ok(open)) = (fs::metadata(&self.path), self.file.metadata()) else { return false };
        (named.dev(), named.ino()) == (open.dev(), open.ino()) && open.len() >= self.durable
    }

    fn append(&mut self, batch: &[u8]) -> io::Result<()> {
        let extra = self.file.metadata()?.len().saturating_sub(self.durable);
        let written = match usize::try_from(extra).ok().and_then(|length| batch.get(..length)) {
            Some(start) if self.ends_with(start)? => start.len(),
            // Someone else appended. Their bytes stay, for `audit verify` to find, and so do all of ours.
            _ => {
                self.durable += extra;
                0
            }
        };
        self.file.write_all(&batch[written..])?;
        // A failed sync may have dropped the pages, so that a second one would succeed without them.
        self.file.sync_data().inspect_err(|_| drop(self.file.set_len(self.durable)))?;
        self.durable += batch.len() as u64;
        #[cfg(target_os = "linux")]
        self.spare_the_cache(batch);
        Ok(())
    }

    /// A busy log would fill the page cache, which costs more than using the same pages again.
    #[cfg(target_os = "linux")]
    fn spare_the_cache(&self, batch: &[u8]) {
        if batch.len() >= super::queue::BATCH_BYTES {
            let all_but_the_last_page = std::num::NonZeroU64::new(self.durable - 4096);
            let _ = rustix::fs::fadvise(&self.file, 0, all_but_the_last_page, rustix::fs::Advice::DontNeed);
        }
    }

    fn ends_with(&self, bytes: &[u8]) -> io::Result<bool> {
        let mut found = vec![0; bytes.len()];
        self.file.read_exact_at(&mut found, self.durable)?;
        Ok(found == bytes)
    }
}

/// Creates the file and its folder if need be, so that the name too outlives a power cut.
pub fn open_for_appending(path: &Path) -> io::Result<File> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let file = File::options().read(true).append(true).create(true).mode(0o640).open(path)?;
    if file.metadata()?.len() == 0 {
        // Some file systems cannot sync a folder.
        let _ = File::open(directory).and_then(|directory| directory.sync_all());
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_whole_and_there_once_whatever_the_file_already_ends_in() {
        for (leftover, expected) in [("tw", "one\ntwo\n"), ("two\n", "one\ntwo\n"), ("x\n", "one\nx\ntwo\n")]
        {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("r.000000000001.jsonl");
            let mut segments = Segments::new(folder.path().into(), "r", 1 << 20);
            segments.append(1, b"one\n").unwrap();
            open_for_appending(&path).unwrap().write_all(leftover.as_bytes()).unwrap();
            segments.append(2, b"two\n").unwrap();
            assert_eq!(fs::read_to_string(path).unwrap(), expected);
        }
    }
}
