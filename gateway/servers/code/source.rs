//! Reading a regular file as text, and never through a link.

use std::{
    fs::{File, Metadata},
    io::Read,
    os::fd::OwnedFd,
    path::Path,
};

use rustix::{
    fs::{Access, Mode, OFlags, access, open, openat},
    io::Errno,
};

/// Anything larger is generated, or data.
pub const MAX_FILE_BYTES: u64 = 1 << 20;
/// Opening a pipe must not wait for a writer.
const FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// A step at a time, so that a link put in a folder's place after the walk is not followed either.
pub fn beneath(root: &Path, path: &str) -> Option<String> {
    let root = open(root, FLAGS, Mode::empty()).ok()?;
    read(path.split('/').try_fold(root, |folder, name| openat(&folder, name, FLAGS, Mode::empty())).ok()?)
}

/// For git's own files, which may lie above the root and are never shown.
pub fn at(path: &Path) -> Option<String> {
    read(open(path, FLAGS, Mode::empty()).ok()?)
}

/// Whether the account may read the file, and yet this process may not.
pub fn is_outside_sandbox(path: &Path) -> bool {
    open(path, FLAGS, Mode::empty()).is_err_and(|why| why == Errno::ACCESS)
        && access(path, Access::READ_OK).is_ok()
}

fn read(opened: OwnedFd) -> Option<String> {
    let file = File::from(opened);
    let size = file.metadata().ok().filter(Metadata::is_file)?.len().min(MAX_FILE_BYTES);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    // A stray byte in a comment must not hide the file.
    let text = Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()).filter(|text| !text.contains('\0'))?;
    // Among line feeds, compilers and grep do not count a stray carriage return as the end of a line.
    Some(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}
