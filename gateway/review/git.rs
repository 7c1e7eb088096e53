//! Asking git who the user is, and what the installation held at a commit.

use std::{
    io::{Seek, Write},
    path::Path,
    process::{Command, Stdio},
};

use super::Error;
use crate::{config::Folder, model::text};

pub fn user(folder: &Folder) -> Option<String> {
    let setting = |key| String::from_utf8(run(folder, &["config", key], Stdio::null()).ok()?).ok();
    setting("user.name").or_else(|| setting("user.email")).map(|name| name.trim().to_owned())
}

/// Whether this is in the folder's repository, or `git add` would put it there.
pub fn would_take(folder: &Folder, path: &Path) -> bool {
    let listing = ["--literal-pathspecs", "ls-files", "--cached", "--others", "--exclude-standard", "--"];
    let path = path.to_string_lossy();
    run(folder, &[&listing[..], &[&path]].concat(), Stdio::null()).is_ok_and(|names| !names.is_empty())
}

/// `pinwall.toml`, the policies and the pins as of `revision`, by their paths from the folder.
pub fn files_at(folder: &Folder, revision: &str) -> Result<Vec<(String, Vec<u8>)>, Error> {
    read(folder, revision).map_err(|cause| {
        let (revision, cause) = (text::one_line(revision), text::one_line(cause.trim()).into_owned());
        Error::input(format!(
            "cannot read `{revision}` from git: {cause}; name a commit that this clone has, such as \
             `--base origin/main` after `git fetch origin main`"
        ))
    })
}

fn read(folder: &Folder, revision: &str) -> Result<Vec<(String, Vec<u8>)>, String> {
    let commit = format!("{revision}^{{commit}}");
    let arguments = ["ls-tree", "-r", "-z", "--end-of-options", &commit, "pinwall.toml", "policies", "pins"];
    let listing = String::from_utf8_lossy(&run(folder, &arguments, Stdio::null())?).into_owned();
    let (mut paths, mut objects) = (Vec::new(), String::new());
    for (header, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
        match header.split(' ').collect::<Vec<_>>()[..] {
            ["100644" | "100755", "blob", object] => objects += &format!("{object}\n"),
            // Passing over it would let every pin behind it change unseen.
            _ => return Err(format!("{path} is a link or a submodule there")),
        }
        paths.push(path.to_owned());
    }
    let request = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(objects.as_bytes())?;
        file.rewind().map(|()| file)
    };
    let request = request().map_err(|error| error.to_string())?;
    let contents = run(folder, &["cat-file", "--batch=%(objectsize)", "--buffer"], request.into())?;
    let mut rest = contents.as_slice();
    let file = |path: String| match take_object(&mut rest) {
        Some(bytes) => Ok((path, bytes.to_vec())),
        None => Err(format!("the content of {path} is missing")),
    };
    paths.into_iter().map(file).collect()
}

/// Each object is its size, a line feed, its bytes and another line feed.
fn take_object<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
    let (bytes, after) = after.get(1..)?.split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
    *rest = after.get(1..)?;
    Some(bytes)
}

fn run(folder: &Folder, arguments: &[&str], input: Stdio) -> Result<Vec<u8>, String> {
    let output = Command::new("git").arg("-C").arg(&folder.root).args(arguments).stdin(input).output();
    match output.map_err(|error| format!("cannot run git: {error}"))? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}
