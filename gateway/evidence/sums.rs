//! `SHA256SUMS`, as `sha256sum` writes and checks it, and its signature.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use aws_lc_rs::digest::{Context, SHA256};

use super::{Error, write_file};
use crate::audit::SigningKey;

pub const SUMS: &str = "SHA256SUMS";
/// In Base64, of all lines of `SHA256SUMS` but its own.
pub const SIGNATURE: &str = "SIGNATURE";

/// SHA-256 in hex, by path from the folder.
pub struct Sums(pub BTreeMap<String, String>);

/// What a folder holds, by path from it.
#[derive(Default)]
pub struct Listing {
    pub files: BTreeSet<String>,
    /// Links, pipes and devices, which are never opened.
    pub others: Vec<String>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self, Error> {
        let (mut listing, mut pending) = (Self::default(), vec![folder.to_owned()]);
        while let Some(inner) = pending.pop() {
            let failed = Error::on("list", &inner);
            for entry in fs::read_dir(&inner).map_err(&failed)? {
                let (kind, path) = entry.and_then(|it| Ok((it.file_type()?, it.path()))).map_err(&failed)?;
                let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
                if kind.is_dir() {
                    pending.push(path);
                } else if kind.is_file() && path.to_str().is_some() {
                    listing.files.insert(name);
                } else {
                    listing.others.push(name);
                }
            }
        }
        Ok(listing)
    }
}

impl Sums {
    pub fn of(folder: &Path, listing: &Listing) -> Result<Self, Error> {
        let sum = |name: &String| {
            let path = folder.join(name);
            Ok((name.clone(), sha256(&path).map_err(Error::on("read", &path))?))
        };
        listing.files.iter().filter(|name| *name != SUMS).map(sum).collect::<Result<_, _>>().map(Self)
    }

    /// Fails with the number of a line that is no hash and name.
    pub fn parse(text: &str) -> Result<Self, usize> {
        let entry = |(number, line): (usize, &str)| {
            let (sum, name) = line.split_once(' ').filter(|(sum, _)| sum.len() == 64).ok_or(number)?;
            let name = name.strip_prefix([' ', '*']).ok_or(number)?;
            Ok((name.strip_prefix("./").unwrap_or(name).to_owned(), sum.to_ascii_lowercase()))
        };
        (1..).zip(text.lines()).map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub fn signed_text(&self) -> String {
        self.0.iter().filter(|(name, _)| *name != SIGNATURE).map(line).collect()
    }
}

/// The last step of writing a folder.
pub fn seal(folder: &Path, key: Option<&SigningKey>) -> Result<(), Error> {
    let mut sums = Sums::of(folder, &Listing::of(folder)?)?;
    if let Some(key) = key {
        let path = folder.join(SIGNATURE);
        write_file(&path, format!("{}\n", key.sign(sums.signed_text().as_bytes())).as_bytes())?;
        sums.0.insert(SIGNATURE.into(), sha256(&path).map_err(Error::on("read", &path))?);
    }
    write_file(&folder.join(SUMS), sums.0.iter().map(line).collect::<String>().as_bytes())
}

fn line((name, sum): (&String, &String)) -> String {
    format!("{sum}  {name}\n")
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut piece) = (File::open(path)?, Context::new(&SHA256), vec![0; 64 << 10]);
    loop {
        match file.read(&mut piece)? {
            0 => return Ok(hex::encode(hash.finish())),
            length => hash.update(&piece[..length]),
        }
    }
}
