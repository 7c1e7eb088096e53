//! Finding the end of a string, many bytes at a time.

pub(super) const BLOCK: usize = 64;
const ONES: u64 = u64::MAX / 0xff;

/// Marks the first byte of the word that is below `limit`, and perhaps later ones.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7)
}

/// Marks the first byte of the word that is `byte`, and perhaps later ones.
#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[inline(always)]
fn specials(word: u64) -> u64 {
    // With that one bit flipped, a quote comes right after the control characters.
    below(word ^ (ONES * 2), 0x21) | equal(word, b'\\')
}

/// The first byte that `marks` marks, if it is within the first few words. Most strings end there, and
/// for them this is quicker than starting a vector search. The error is how many bytes are known to be clear.
#[inline(always)]
fn find_near(bytes: &[u8], marks: impl Fn(u64) -> u64) -> Result<usize, usize> {
    let mut at = 0;
    for word in bytes.as_chunks::<8>().0.iter().take(8) {
        match marks(u64::from_le_bytes(*word)) {
            0 => at += 8,
            hits => return Ok(at + hits.trailing_zeros() as usize / 8),
        }
    }
    Err(at)
}

/// How many leading bytes are neither a quote, a backslash nor a control character.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    find_near(bytes, specials).unwrap_or_else(|clear| further_plain_length(bytes, clear))
}

fn further_plain_length(bytes: &[u8], clear: usize) -> usize {
    match bytes.last_chunk::<8>() {
        // The last word overlaps those that are clear, so a short text needs no loop over its bytes.
        Some(last) if bytes.len() - clear < 8 => {
            bytes.len() - 8 + specials(u64::from_le_bytes(*last)).trailing_zeros() as usize / 8
        }
        None => bytes.iter().take_while(|&&byte| !is_special(byte)).count(),
        Some(_) => clear + long_plain_length(&bytes[clear..]),
    }
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

fn long_plain_length(bytes: &[u8]) -> usize {
    let blocks = bytes.as_chunks::<BLOCK>().0;
    let mut at = with_wide_vectors(
        #[inline(always)]
        || {
            let mut at = 0;
            for block in blocks {
                // This branch-free test compiles to vector instructions.
                if block.iter().fold(false, |any, &byte| any | is_special(byte)) {
                    break;
                }
                at += BLOCK;
            }
            at
        },
    );
    at += find_near(&bytes[at..], specials).unwrap_or_else(|clear| clear);
    at + bytes[at..].iter().take_while(|&&byte| !is_special(byte)).count()
}

/// Runs a loop as compiled for AVX2 where the processor has it. All that the loop calls must be inlined.
#[inline(always)]
fn with_wide_vectors(work: impl FnOnce() -> usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(work);
    }
    work()
}

/// Goes on from `start` inside a string, over blocks with neither its end nor anything that `is_odd` objects to,
/// which is told whether each byte is escaped. It never stops in the middle of an escape.
#[inline(always)]
pub(super) fn skip_blocks(bytes: &[u8], start: usize, is_odd: impl Fn(u8, bool) -> bool) -> usize {
    // Up to three backslashes in a row are told apart by looking back, which compiles to vector instructions.
    const BACK: usize = 4;
    let at = with_wide_vectors(
        #[inline(always)]
        || {
            let mut at = start;
            while let Some(window) =
                at.checked_sub(BACK).and_then(|from| bytes[from..].first_chunk::<{ BACK + BLOCK }>())
            {
                let mut stops = false;
                for index in BACK..BACK + BLOCK {
                    let back = |steps: usize| window[index - steps] == b'\\';
                    let (byte, is_escaped) = (window[index], back(1) & (!back(2) | back(3)));
                    stops |= back(1) & back(2) & back(3) & back(4);
                    stops |= (byte == b'"') & !is_escaped | is_odd(byte, is_escaped);
                }
                if stops {
                    break;
                }
                at += BLOCK;
            }
            at
        },
    );
    at - bytes[start..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2
}

/// The position of the first quote, escaped or not.
#[inline(always)]
pub(super) fn next_quote(bytes: &[u8]) -> Option<usize> {
    match find_near(bytes, |word| equal(word, b'"')) {
        Ok(at) => Some(at),
        Err(clear) => memchr::memchr(b'"', &bytes[clear..]).map(|at| clear + at),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_rightly_at_every_place() {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..210).map(move |place| (byte, place))) {
            let mut text = [b'!'; 210];
            text[place] = byte;
            let is_special = byte < 0x20 || byte == b'"' || byte == b'\\';
            assert_eq!(plain_length(&text), if is_special { place } else { text.len() });
            let short = &text[..text.len().min(place + 3)];
            assert_eq!(plain_length(short), if is_special { place } else { short.len() });
            assert_eq!(next_quote(&text), (byte == b'"').then_some(place));
        }
    }
}
