use bytes::Bytes;
use http::HeaderMap;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{sse::Event, *};
use crate::json::Raw;

const LINE_ENDS: [&str; 3] = ["\n", "\r\n", "\r"];

fn lines_of(input: &[u8], chunk: usize, limit: usize) -> Vec<Line> {
    let (mut lines, mut found) = (Lines::new(limit), Vec::new());
    for piece in input.chunks(chunk) {
        lines.buffer().extend_from_slice(piece);
        found.extend(std::iter::from_fn(|| lines.next_line()));
        assert!(lines.buffer().len() <= limit.max(512), "an unfinished line is held to the limit");
    }
    lines.end();
    found.extend(lines.next_line());
    found
}

fn events_of(input: &[u8], chunk: usize, limit: usize) -> (Vec<Event>, Option<Bytes>) {
    let (mut decoder, mut found) = (sse::Decoder::new(limit), Vec::new());
    for piece in input.chunks(chunk) {
        decoder.push(piece);
        found.extend(std::iter::from_fn(|| decoder.next_event()));
    }
    (found, decoder.last_id)
}

#[test]
fn an_overlong_line_keeps_its_id_and_spares_the_next() {
    let filler = "x".repeat(5000);
    let id_first = format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"id":1,"text":"{filler}"}}}}"#);
    let id_last = format!(r#"{{"result":{{"text":"{filler}","id":1}},"jsonrpc":"2.0","id":7}}"#);
    let id_nested = format!(r#"{{"result":{{"text":"{filler}","id":1}}}}"#);
    for (message, id) in [(id_first, Some(7)), (id_last, Some(7)), (id_nested, None)] {
        let lines = lines_of(format!("{message}\nnext\n").as_bytes(), 100, 1000);
        let [Line::TooLong { head, tail }, Line::Whole(next)] = &lines[..] else { panic!("{lines:?}") };
        assert_eq!(Line::member_of_ends(head, tail, "id").and_then(|id| id.raw().as_i64()), id);
        assert_eq!(next, "next");
    }
}

#[test]
fn an_event_is_bounded_across_its_lines() {
    let stream = format!("{}\ndata: next\n\n", "data: 0123456789\n".repeat(100));
    let (events, _) = events_of(stream.as_bytes(), 7, 200);
    assert!(matches!(&events[..], [Event::TooLong { .. }, Event::Message(next)] if next == "next"));
}

#[test]
fn a_repeated_header_mirrors_nothing() {
    let (mut sent, name) = (HeaderMap::new(), headers::param_name("Count").unwrap());
    let argument = Raw::parse(b"42.0").ok();
    sent.append(&name, headers::encode("42"));
    assert!(headers::mirrors(&sent, &name, argument) && !headers::mirrors(&sent, &name, None));
    sent.append(&name, headers::encode("43"));
    assert!(!headers::mirrors(&sent, &name, argument));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn lines_survive_any_line_end_and_chunking(
        sent in vec(("[^\r\n\u{feff}]{1,40}", select(&LINE_ENDS[..])), 0..10),
        chunk in 1..50_usize,
    ) {
        let input: String = sent.iter().flat_map(|(line, end)| [line.as_str(), end]).collect();
        let expected: Vec<Line> = sent.into_iter().map(|(line, _)| Line::Whole(line.into())).collect();
        prop_assert_eq!(lines_of(format!("\u{feff}{input}").as_bytes(), chunk, 1000), if expected.is_empty() {
            vec![Line::Whole(Bytes::new())]
        } else {
            expected
        });
    }

    #[test]
    fn events_survive_any_line_end_and_chunking(
        sent in vec(vec("[a-z{}:é][a-z {}:é]{0,20}", 1..3), 1..6),
        end in select(&LINE_ENDS[..]),
        chunk in 1..50_usize,
    ) {
        let mut stream = ": comment\nid: 0\ndata:\n\nevent: ping\ndata: ignored\n\n".to_owned();
        for (number, lines) in sent.iter().enumerate() {
            stream += &format!("id: {number}\ndata: {}\n\n", lines.join("\ndata:"));
        }
        let (events, last_id) = events_of(stream.replace('\n', end).as_bytes(), chunk, 1000);
        let expected: Vec<Event> = sent.iter().map(|lines| Event::Message(lines.join("\n").into())).collect();
        prop_assert_eq!((events, last_id), (expected, Some((sent.len() - 1).to_string().into())));
    }

    #[test]
    fn any_text_survives_a_header(text in prop_oneof!["\\PC*", "[ -~\t\r\n]*", "=\\?base64\\?[A-Z]{0,8}\\?="]) {
        let value = headers::encode(&text);
        prop_assert_eq!(headers::decode(&value), Some(text.as_str().into()));
        prop_assert_eq!(value.as_bytes().trim_ascii(), value.as_bytes());
    }
}
