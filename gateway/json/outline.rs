//! Where the long values of a text end, as its scan found. Splitting the text then need not read them again.

use std::{ops::Range, sync::Arc};

/// Reading a shorter value again costs less than remembering it.
pub(super) const MIN_BYTES: usize = 1 << 10;
/// It reaches the text of a resource in a prompt's message.
const MAX_DEPTH: usize = 6;
/// At each depth. A value is long only if it is at least that part of the text.
const MAX_VALUES: usize = 256;

/// It goes by addresses, so it holds for every slice of the bytes that were scanned.
pub(super) struct Outline {
    min_bytes: usize,
    values: Vec<Range<usize>>,
}

impl Outline {
    pub fn of(text: &[u8]) -> Self {
        Self { min_bytes: MIN_BYTES.max(text.len() / MAX_VALUES), values: Vec::new() }
    }

    #[inline(always)]
    pub fn note(&mut self, value: &[u8], depth: usize) {
        if value.len() >= self.min_bytes && (1..=MAX_DEPTH).contains(&depth) {
            self.values.push(addresses(value));
        }
    }

    /// `None` if no value is long.
    pub fn finish(mut self) -> Option<Arc<Self>> {
        self.values.sort_unstable_by_key(|value| value.start);
        (!self.values.is_empty()).then(|| Arc::new(self))
    }

    /// The length of the value that `rest` begins with, if it is a long one.
    pub fn length(&self, rest: &[u8]) -> Option<usize> {
        let index = self.values.binary_search_by_key(&rest.as_ptr().addr(), |value| value.start).ok()?;
        Some(self.values[index].len())
    }

    /// The offsets of the long strings inside a value, in order.
    pub fn strings_in<'a>(&'a self, value: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = addresses(value);
        let inside = self.values.iter().filter(move |long| (start..end).contains(&long.start));
        let offsets = inside.map(move |long| long.start - start..long.end - start);
        offsets.filter(|long| value[long.start] == b'"')
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}
