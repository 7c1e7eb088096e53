//! The strict scan: RFC 8259 grammar, UTF-8, no duplicate keys and a bounded depth.

use std::{borrow::Cow, ops::Range};

use smallvec::SmallVec;

use super::{
    outline::Outline,
    words::{BLOCK, plain_length, skip_blocks},
};

pub const DEFAULT_DEPTH: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct Error {
    pub fault: Fault,
    pub offset: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("invalid UTF-8")]
    Encoding,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("duplicate object key")]
    DuplicateKey,
    #[error("nesting deeper than {0} levels")]
    TooDeep(usize),
    #[error("half of a UTF-16 surrogate pair")]
    LoneSurrogate,
}

/// Whether half of a surrogate pair may stand in a string. In a key it never may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Halves {
    Allowed,
    Refused,
}

/// A copy with U+FFFD for each stray byte, and for each escape of half a surrogate pair.
pub(super) fn mend(bytes: &[u8]) -> Vec<u8> {
    let (mut mended, mut at) = (String::from_utf8_lossy(bytes).into_owned().into_bytes(), 0);
    while let Some(plain) = mended.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += plain;
        at += match mended[at..] {
            _ if starts_with_pair(&mended[at..]) => 12,
            [_, b'u', b'd' | b'D', b, c, d, ..]
                if b >= b'8' && [b, c, d].iter().all(u8::is_ascii_hexdigit) =>
            {
                mended[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

fn starts_with_pair(escapes: &[u8]) -> bool {
    matches!(
        *escapes,
        [
            b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', a, b,
            b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F', c, d, ..
        ] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit)
    )
}

/// Returns the one value in `bytes`, without the whitespace around it.
pub(super) fn scan(bytes: &[u8], max_depth: usize, halves: Halves) -> Result<(&[u8], Outline), Error> {
    if let Err(error) = simdutf8::compat::from_utf8(bytes) {
        return Err(Error { fault: Fault::Encoding, offset: error.valid_up_to() });
    }
    let mut scanner =
        Scanner { bytes, max_depth, halves, keys: SmallVec::new(), outline: Outline::of(bytes) };
    let start = after_space(bytes, 0);
    let end = scanner.value(start, 0).map_err(|error| *error)?;
    match after_space(bytes, end) {
        at if at < bytes.len() => Err(*expected("the end of the text", at)),
        _ => Ok((&bytes[start..end], scanner.outline)),
    }
}

/// Where something ends. The error is boxed so that either fits in registers.
type End = Result<usize, Box<Error>>;

/// Each method takes the offset at which its part begins.
struct Scanner<'a> {
    bytes: &'a [u8],
    max_depth: usize,
    halves: Halves,
    /// The keys of every object that is still open, without their quotes.
    keys: SmallVec<[(usize, usize); 32]>,
    outline: Outline,
}

impl Scanner<'_> {
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> End {
        let bytes = self.bytes;
        let end = match bytes.get(at) {
            Some(b'"') => string(bytes, at, self.halves)?.0,
            Some(b'{' | b'[') if depth == self.max_depth => return Err(error(Fault::TooDeep(depth), at)),
            Some(b'{') => self.object(at, depth + 1)?,
            Some(b'[') => self.array(at, depth + 1)?,
            Some(b'-' | b'0'..=b'9') => return number(bytes, at),
            _ => return word(bytes, at),
        };
        self.outline.note(&bytes[at..end], depth);
        Ok(end)
    }

    fn array(&mut self, opening: usize, depth: usize) -> End {
        let bytes = self.bytes;
        let mut at = after_space(bytes, opening + 1);
        if bytes.get(at) == Some(&b']') {
            return Ok(at + 1);
        }
        loop {
            at = after_space(bytes, self.value(at, depth)?);
            match bytes.get(at) {
                Some(b',') => at = after_space(bytes, at + 1),
                Some(b']') => return Ok(at + 1),
                _ => return Err(expected("`,` or `]`", at)),
            }
        }
    }

    fn object(&mut self, opening: usize, depth: usize) -> End {
        let (bytes, outer) = (self.bytes, self.keys.len());
        let mut at = after_space(bytes, opening + 1);
        if bytes.get(at) == Some(&b'}') {
            return Ok(at + 1);
        }
        // Keys are compared only if two of them have the same mark, or one has escapes.
        let (mut marks, mut may_repeat) = (0, false);
        loop {
            let (key, has_escapes) = key(bytes, at)?;
            let mark = mark(&bytes[key.clone()]);
            may_repeat |= has_escapes | (marks & mark != 0);
            marks |= mark;
            self.keys.push((key.start, key.end));
            at = after_space(bytes, key.end + 1);
            if bytes.get(at) != Some(&b':') {
                return Err(expected("`:`", at));
            }
            at = after_space(bytes, self.value(after_space(bytes, at + 1), depth)?);
            match bytes.get(at) {
                Some(b',') => at = after_space(bytes, at + 1),
                Some(b'}') => break,
                _ => return Err(expected("`,` or `}`", at)),
            }
        }
        if may_repeat && let Some(offset) = first_duplicate(bytes, &self.keys[outer..]) {
            return Err(error(Fault::DuplicateKey, offset));
        }
        self.keys.truncate(outer);
        Ok(at + 1)
    }
}

/// The inside of a key, and whether it has escapes.
#[inline(always)]
fn key(bytes: &[u8], at: usize) -> Result<(Range<usize>, bool), Box<Error>> {
    if bytes.get(at) != Some(&b'"') {
        return Err(expected("a key in double quotes", at));
    }
    let (end, has_escapes) = string(bytes, at, Halves::Allowed)?;
    let inside = at + 1..end - 1;
    // Readers disagree on what a lone surrogate is, so two such keys could be one to the next reader.
    if has_escapes && unescape(&bytes[inside.clone()], None).is_none() {
        return Err(error(Fault::LoneSurrogate, at));
    }
    Ok((inside, has_escapes))
}

/// One bit, which is the same for equal keys.
#[inline(always)]
fn mark(key: &[u8]) -> u64 {
    let ends =
        key.first().zip(key.last()).map_or(0, |(first, last)| usize::from(*first) + 5 * usize::from(*last));
    1 << ((ends + 9 * key.len()) % 64)
}

/// The offset of a key that its object has had before.
fn first_duplicate(bytes: &[u8], keys: &[(usize, usize)]) -> Option<usize> {
    let decoded = |&(start, end): &(usize, usize)| (unescape_key(&bytes[start..end]), start - 1);
    let mut keys: SmallVec<[_; 16]> = keys.iter().map(decoded).collect();
    // By length first, which tells most keys apart without reading them.
    keys.sort_unstable_by(|one, other| one.0.len().cmp(&other.0.len()).then_with(|| one.cmp(other)));
    keys.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| pair[1].1).min()
}

fn unescape_key(inside: &[u8]) -> Cow<'_, [u8]> {
    if plain_length(inside) == inside.len() {
        return inside.into();
    }
    unescape(inside, None).unwrap_or_default().into_owned().into_bytes().into()
}

/// Where a string ends, and whether it has escapes.
#[inline(always)]
pub(super) fn string(bytes: &[u8], opening: usize, halves: Halves) -> Result<(usize, bool), Box<Error>> {
    let at = opening + 1 + plain_length(&bytes[opening + 1..]);
    if bytes.get(at) == Some(&b'"') {
        Ok((at + 1, false))
    } else {
        Ok((rest_of_string(bytes, at, halves)?, true))
    }
}

fn rest_of_string(bytes: &[u8], mut at: usize, halves: Halves) -> End {
    // Escapes that are rare in text are left to the loop.
    let is_usual = |byte| [b'"', b'\\', b'n', b't', b'r'].iter().fold(false, |any, &it| any | (it == byte));
    let mut one_by_one_until = 0;
    loop {
        if at >= one_by_one_until {
            at = skip_blocks(bytes, at, |byte, is_escaped| (byte < 0x20) | is_escaped & !is_usual(byte));
            at += plain_length(&bytes[at..]);
            one_by_one_until = at + BLOCK;
        }
        at += match bytes[at..] {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                match a | 0x20 == b'd' && b >= b'8' && halves == Halves::Refused {
                    false => 6,
                    true if starts_with_pair(&bytes[at..]) => 12,
                    true => return Err(error(Fault::LoneSurrogate, at)),
                }
            }
            [b'\\', ..] => return Err(expected("a valid escape", at)),
            [_, ..] => return Err(expected("an escape in place of a control character", at)),
            [] => return Err(expected("a closing quote", at)),
        };
        at += plain_length(&bytes[at..]);
    }
}

#[inline(always)]
fn number(bytes: &[u8], mut at: usize) -> End {
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(bytes, at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(bytes, at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(bytes, at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> End {
    let mut at = start;
    while bytes.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(expected("a digit", at)) }
}

fn word(bytes: &[u8], at: usize) -> End {
    match bytes[at..] {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        _ => Err(expected("a value", at)),
    }
}

#[inline(always)]
fn after_space(bytes: &[u8], mut at: usize) -> usize {
    // The first test is all that compact JSON needs.
    while bytes.get(at).is_some_and(|&byte| byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

#[cold]
fn expected(what: &'static str, offset: usize) -> Box<Error> {
    error(Fault::Expected(what), offset)
}

#[cold]
fn error(fault: Fault, offset: usize) -> Box<Error> {
    Box::new(Error { fault, offset })
}

/// Decodes the inside of a scanned string. `None` if it holds a lone surrogate and there is no `stand_in`.
pub(super) fn unescape(inner: &[u8], stand_in: Option<char>) -> Option<Cow<'_, str>> {
    let mut rest = str::from_utf8(inner).ok()?;
    if plain_length(inner) == inner.len() {
        return Some(Cow::Borrowed(rest));
    }
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (letter, after) = escape.split_at_checked(1)?;
        let decoded;
        (decoded, rest) = match letter {
            "u" => code_point(after).or_else(|| stand_in.zip(after.get(4..)))?,
            "b" => ('\u{8}', after),
            "f" => ('\u{c}', after),
            "n" => ('\n', after),
            "r" => ('\r', after),
            "t" => ('\t', after),
            _ => (letter.chars().next()?, after),
        };
        text.push(decoded);
    }
    text.push_str(rest);
    Some(Cow::Owned(text))
}

fn code_point(digits: &str) -> Option<(char, &str)> {
    fn unit(text: &str) -> Option<(u16, &str)> {
        let (hex, rest) = text.split_at_checked(4)?;
        Some((u16::from_str_radix(hex, 16).ok()?, rest))
    }
    let (first, rest) = unit(digits)?;
    if let Some(single) = char::from_u32(first.into()) {
        return Some((single, rest));
    }
    let (second, rest) = unit(rest.strip_prefix("\\u")?)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}
