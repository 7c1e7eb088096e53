//! Where a stream is cut into chunks changes none of its events.

#![no_main]

use bytes::Bytes;
use pinwall_fuzz::wire::sse::{Decoder, Event};

const LIMIT: usize = 600;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (chunk, stream) = input;
    assert_eq!(decode(stream, usize::from(chunk) + 1), decode(stream, usize::MAX));
});

fn decode(stream: &[u8], chunk: usize) -> (Vec<Event>, Option<Bytes>) {
    let (mut decoder, mut events) = (Decoder::new(LIMIT), Vec::new());
    for piece in stream.chunks(chunk) {
        decoder.push(piece);
        events.extend(std::iter::from_fn(|| decoder.next_event()));
    }
    decoder.end();
    events.extend(std::iter::from_fn(|| decoder.next_event()));
    assert!(events.iter().all(|event| !matches!(event, Event::Message(data) if data.len() > LIMIT + 1)));
    (events, decoder.last_id)
}
