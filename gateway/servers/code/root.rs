//! The folder that is served: which of its files count, and reading them without leaving it.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use ignore::{DirEntry, WalkBuilder};
use rustix::fs::{Mode, OFlags, open, openat};

/// Anything larger is generated, or data.
const LARGEST_FILE: u64 = 1 << 20;
const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 512 << 20;
/// Some file systems keep times no more exactly than this.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct Root(PathBuf);

/// What changes when a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the folder {}: {cause}; give `--root` a folder of source code", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the root holds more than 200,000 files or 512 MiB; narrow `--root`, or add to .gitignore")]
    TooLarge,
}

impl Root {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unreadable = |cause| OpenError::Unreadable { path: path.into(), cause };
        path.read_dir().and_then(|_| path.canonicalize()).map(Self).map_err(unreadable)
    }

    /// The regular files that are neither ignored, hidden nor huge, by their paths from the root.
    pub fn files(&self) -> Result<Vec<(String, Stamp)>, OpenError> {
        Self::open(&self.0)?;
        // Outside a repository, the ignore files of the folders above are about something else.
        let in_repository = self.0.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(&self.0);
        walk.follow_links(false).git_global(false).require_git(in_repository).parents(in_repository);
        let (mut files, mut bytes) = (Vec::new(), 0);
        for (path, stamp) in walk.build().flatten().filter_map(|entry| self.describe(&entry)) {
            bytes += stamp.size;
            if files.len() == MOST_FILES || bytes > MOST_BYTES {
                return Err(OpenError::TooLarge);
            }
            files.push((path, stamp));
        }
        Ok(files)
    }

    /// `None` for a binary file, and for one that has stopped being what `files` saw.
    pub fn read(&self, path: &str) -> Option<String> {
        let file = File::from(self.open_beneath(path).ok()?);
        let size = file.metadata().ok().filter(Metadata::is_file)?.len().min(LARGEST_FILE);
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
        Some(decode(&bytes)).filter(|text| !text.contains('\0'))
    }

    fn describe(&self, entry: &DirEntry) -> Option<(String, Stamp)> {
        entry.file_type().filter(|kind| kind.is_file())?;
        let about = entry.metadata().ok().filter(|about| about.len() <= LARGEST_FILE)?;
        let path = entry.path().strip_prefix(&self.0).ok()?.to_str()?;
        let changed = Duration::new(about.ctime().unsigned_abs(), about.ctime_nsec() as u32);
        let stamp = Stamp { inode: about.ino(), size: about.len(), changed };
        (!path.contains(char::is_control)).then(|| (path.to_owned(), stamp))
    }

    /// A step at a time, so that a link put in place after the walk is not followed either.
    fn open_beneath(&self, path: &str) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let root = open(self.0.as_path(), flags, Mode::empty())?;
        path.split('/').try_fold(root, |folder, name| openat(&folder, name, flags, Mode::empty()))
    }
}

impl Stamp {
    /// Whether a further edit is sure to give the file another stamp.
    pub fn is_settled(&self) -> bool {
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(self.changed) > CLOCK_STEP)
    }
}

fn decode(bytes: &[u8]) -> String {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_that_appears_after_the_walk_is_not_followed() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("a.txt"), "outside").unwrap();
        fs::write(inside.path().join("b.txt"), "inside").unwrap();
        symlink(outside.path(), inside.path().join("folder")).unwrap();
        symlink(outside.path().join("a.txt"), inside.path().join("a.txt")).unwrap();
        let root = Root::open(inside.path()).unwrap();
        let read = ["folder/a.txt", "a.txt", "b.txt"].map(|path| root.read(path));
        assert_eq!(read, [None, None, Some("inside".into())]);
    }
}
