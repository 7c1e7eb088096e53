//! One of git's pack files, with its index (version 2).

use std::{
    cell::RefCell,
    cmp::Ordering,
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
    rc::Rc,
};

use flate2::bufread::ZlibDecoder;

const INDEX_HEADER: &[u8; 8] = b"\xfftOc\0\0\0\x02";
const FAN_OUT_START: u64 = 8;
const NAMES_START: u64 = FAN_OUT_START + 256 * 4;
const OFFSET_DELTA: u8 = 6;
const NAME_DELTA: u8 = 7;
/// git makes no longer chain of deltas.
const MAX_DELTAS: usize = 4095;
const MAX_OBJECT_BYTES: usize = 256 << 20;
const MAX_CACHED_BYTES: usize = 32 << 20;

pub struct Pack {
    index: File,
    data: File,
    /// Objects by offset, and their total size. In a walk through history, each is the base of the next.
    recent: RefCell<(Objects, usize)>,
}

type Objects = HashMap<u64, Rc<[u8]>>;

impl Pack {
    pub fn open(index: &Path) -> io::Result<Self> {
        let (data, mut index, mut header) = (open(&index.with_extension("pack"))?, open(index)?, [0; 8]);
        index.read_exact(&mut header)?;
        if header != *INDEX_HEADER {
            return Err(damaged());
        }
        Ok(Self { index, data, recent: RefCell::default() })
    }

    pub fn read(&self, name: &[u8]) -> io::Result<Option<Rc<[u8]>>> {
        let Some(start) = self.find(name)? else { return Ok(None) };
        let (mut offset, mut deltas, mut delta_bytes) = (start, Vec::new(), 0);
        let mut object = loop {
            if let Some(known) = self.recent.borrow().0.get(&offset) {
                break Rc::clone(known);
            }
            let (base, bytes) = self.entry(offset, name.len())?;
            let Some(base) = base else { break bytes.into() };
            delta_bytes += bytes.len();
            if deltas.len() == MAX_DELTAS || delta_bytes > MAX_OBJECT_BYTES {
                return Err(damaged());
            }
            deltas.push(bytes);
            offset = base;
        };
        for delta in deltas.iter().rev() {
            object = apply(&object, delta)?.into();
        }
        let recent = &mut *self.recent.borrow_mut();
        if recent.1 > MAX_CACHED_BYTES {
            *recent = Default::default();
        }
        recent.1 += object.len();
        recent.0.insert(start, Rc::clone(&object));
        Ok(Some(object))
    }

    /// The object's offset in the pack.
    fn find(&self, name: &[u8]) -> io::Result<Option<u64>> {
        let word = |at| {
            let mut bytes = [0; 4];
            self.index.read_exact_at(&mut bytes, at).map(|()| u64::from(u32::from_be_bytes(bytes)))
        };
        let (count, width) = (word(NAMES_START - 4)?, name.len() as u64);
        let (mut low, mut high, mut found) = (0, count, name.to_vec());
        while low < high {
            let middle = low.midpoint(high);
            self.index.read_exact_at(&mut found, NAMES_START + middle * width)?;
            match found.as_slice().cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    // Names, checksums and short offsets follow each other, and then the long offsets.
                    let offsets = NAMES_START + count * (width + 4);
                    let short = word(offsets + middle * 4)?;
                    let Some(row) = short.checked_sub(1 << 31) else { return Ok(Some(short)) };
                    let long = offsets + count * 4 + row * 8;
                    return Ok(Some(word(long)? << 32 | word(long + 4)?));
                }
            }
        }
        Ok(None)
    }

    /// What is stored at an offset, with the offset of its base if it is a delta.
    fn entry(&self, offset: u64, name_bytes: usize) -> io::Result<(Option<u64>, Vec<u8>)> {
        let mut input = BufReader::new(&self.data);
        input.seek(SeekFrom::Start(offset))?;
        let first = byte(&mut input)?;
        if first & 0x80 != 0 {
            size(&mut input)?;
        }
        let base = match first >> 4 & 7 {
            OFFSET_DELTA => Some(offset.checked_sub(distance(&mut input)?).ok_or_else(damaged)?),
            NAME_DELTA => {
                let mut name = vec![0; name_bytes];
                input.read_exact(&mut name)?;
                Some(self.find(&name)?.ok_or_else(damaged)?)
            }
            _ => None,
        };
        Ok((base, inflate(input)?))
    }
}

/// Only a regular file, since opening a pipe would wait for its writer.
pub fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("not a regular file")) }
}

pub fn inflate(input: impl BufRead) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(input).take(MAX_OBJECT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_OBJECT_BYTES { Err(io::Error::other("an object is too large")) } else { Ok(bytes) }
}

pub fn damaged() -> io::Error {
    io::Error::other("the repository is damaged")
}

/// A delta is two sizes, and then orders to copy from the base or to insert.
fn apply(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let (_, length) = (size(&mut delta)?, size(&mut delta)?);
    let mut out = Vec::new();
    while let Some(&order) = delta.split_off_first() {
        let part = if order & 0x80 == 0 {
            delta.split_off(..usize::from(order))
        } else {
            let mut fields = 0;
            for bit in (0..7).filter(|bit| order >> bit & 1 == 1) {
                fields |= u64::from(byte(&mut delta)?) << (8 * bit);
            }
            let (start, count) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..).and_then(|rest| rest.get(..if count == 0 { 1 << 16 } else { count }))
        };
        out.extend_from_slice(part.filter(|_| out.len() < MAX_OBJECT_BYTES).ok_or_else(damaged)?);
    }
    if out.len() as u64 == length { Ok(out) } else { Err(damaged()) }
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut one = [0];
    input.read_exact(&mut one).map(|()| one[0])
}

/// Seven bits a byte, the lowest first.
fn size(input: &mut impl Read) -> io::Result<u64> {
    let mut total = 0;
    for shift in (0..63).step_by(7) {
        let next = byte(input)?;
        total |= u64::from(next & 0x7f) << shift;
        if next & 0x80 == 0 {
            return Ok(total);
        }
    }
    Err(damaged())
}

/// Seven bits a byte, the highest first, and one more for each byte that is followed by another.
fn distance(input: &mut impl Read) -> io::Result<u64> {
    let mut total = 0;
    for _ in 0..8 {
        let next = byte(input)?;
        total = total << 7 | u64::from(next & 0x7f);
        if next & 0x80 == 0 {
            return Ok(total);
        }
        total += 1;
    }
    Err(damaged())
}
