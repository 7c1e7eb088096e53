use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

fn fault(text: &str) -> Fault {
    Raw::parse(text.as_bytes()).unwrap_err().fault
}

fn canonical(text: &str) -> String {
    String::from_utf8(Value::parse(text.as_bytes()).unwrap().canonical()).unwrap()
}

#[test]
fn duplicate_keys_are_refused_however_they_are_spelled() {
    let many: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
    for text in [r#"{"a":1,"a":2}"#, r#"[{"x":{"a":1,"\u0061":2}}]"#, &format!(r#"{{{many}"k7":1}}"#)] {
        assert_eq!(fault(text), Fault::DuplicateKey, "{text}");
    }
    assert!(Raw::parse(br#"{"a":{"a":1},"b":{"a":2}}"#).is_ok());
}

#[test]
fn depth_is_bounded() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Raw::parse(nested(128).as_bytes()).is_ok());
    assert_eq!(fault(&nested(129)), Fault::TooDeep(128));
    assert_eq!(fault(&nested(1_000_000)), Fault::TooDeep(128));
}

#[test]
fn a_lone_surrogate_can_be_forwarded_but_not_read() {
    let raw = Raw::parse(br#"["\ud83d"]"#).unwrap();
    assert_eq!(Value::from_raw(raw).unwrap_err(), Error { fault: Fault::LoneSurrogate, offset: 1 });
    assert_eq!(fault(r#"{"\ud83d":1}"#), Fault::LoneSurrogate);
}

#[test]
fn the_canonical_form_drops_spelling_and_keeps_digits() {
    assert_eq!(canonical(r#"{ "b": "\u00e9\/\ud83d\ude00\u0001", "a": [1.0, 9007199254740993] }"#), {
        r#"{"a":[1.0,9007199254740993],"b":"é/😀\u0001"}"#
    });
    let trap = r#"{"$serde_json::private::RawValue":"1"}"#;
    assert_eq!(canonical(trap), trap);
}

#[test]
fn pretty_escapes_what_it_is_told_to() {
    let value = Value::from(json!({"a": ["x\u{e0041}\n"], "b": {}}));
    let expected = "{\n  \"a\": [\n    \"x\\udb40\\udc41\\n\"\n  ],\n  \"b\": {}\n}";
    assert_eq!(value.pretty(|c| !c.is_ascii()), expected);
}

#[test]
fn an_id_is_salvaged_from_a_text_that_fails_the_scan() {
    assert_eq!(Damaged::new(br#"{"result":{"a":1,"a":2},"id":7}"#).sound("id").unwrap().as_i64(), Some(7));
    assert_eq!(Damaged::new(br#"{"id":7x}"#).sound("id"), None);
}

#[test]
fn only_long_strings_that_are_values_are_passed_over() {
    let long = "x".repeat(2_000);
    let json = format!(r#"{{"a":"{long}","b":[{{"{long}":"{long}","c":"short"}},"{long}"],"d":"{long}"}}"#);
    let inner = Text::parse(json.into(), DEFAULT_DEPTH).unwrap().get("b").unwrap();
    let pieces = Vec::from_iter(inner.around_long_strings().map(String::from_utf8_lossy));
    assert_eq!(pieces, [&format!(r#"[{{"{long}":"#), r#","c":"short"},"#, "]"]);
}

#[test]
fn a_tape_is_refused_for_what_no_validator_can_judge() {
    let tape = |text: &str| {
        Tape::of(Raw::parse(text.as_bytes()).unwrap()).map(|it| (it.depth, it.values, it.has_long_number))
    };
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for text in ["[1e999]", &"9".repeat(400), r#"{"a":"\ud83d"}"#, &nested(128)] {
        assert_eq!(tape(text), None, "{text}");
    }
    assert_eq!(tape(&nested(127)), Some((127, 127, false)));
    assert_eq!(tape(r#"{"a":[true , -123456789012345],"b":{"c":"1e5,"}}"#), Some((2, 5, false)));
    for long in ["1234567890123456", "[1E2]", "-0.1234567890123456"] {
        assert!(tape(long).unwrap().2, "{long}");
    }
}

fn documents() -> impl Strategy<Value = serde_json::Value> {
    let text = || prop_oneof![".{0,12}", "[a-z \"\\\\\n]{0,200}", "[a-z]{60,200}.{0,3}"];
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i64>().prop_map(Into::into),
        text().prop_map(Into::into)
    ];
    leaf.prop_recursive(4, 40, 12, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Into::into),
            prop::collection::btree_map(text(), inner, 0..12).prop_map(|map| map.into_iter().collect()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn reading_and_writing_agree_with_serde(document in documents()) {
        let value = Value::parse(format!("{document:#}").as_bytes()).unwrap();
        prop_assert_eq!(value.to_string(), document.to_string());
        prop_assert_eq!(Value::parse(value.pretty(|c| !c.is_ascii()).as_bytes()).unwrap().to_serde(), document);
    }

    #[test]
    fn the_canonical_form_is_the_same_without_a_tree(
        members in prop::collection::btree_map("[a-cé]{0,3}", prop_oneof!["[a-z é]{0,9}".prop_map(Into::into), documents()], 0..6),
    ) {
        let document: serde_json::Value = members.into_iter().rev().collect();
        for text in [document.to_string(), format!("{document:#}")] {
            let without = Raw::parse(text.as_bytes()).unwrap().canonical().unwrap();
            prop_assert_eq!(String::from_utf8(without).unwrap(), canonical(&text));
        }
    }

    #[test]
    fn members_are_those_that_serde_finds(document in documents()) {
        for text in [document.to_string(), format!("{document:#}")] {
            let members = Raw::parse(text.as_bytes()).unwrap().members();
            let read = members.map(|(key, value)| (key.into_owned(), serde_json::from_slice(value.bytes()).unwrap()));
            prop_assert_eq!(read.collect::<serde_json::Map<_, _>>(), document.as_object().cloned().unwrap_or_default());
        }
    }

    #[test]
    fn long_values_are_split_as_if_they_were_read_again(documents in prop::collection::vec(documents(), 1..6)) {
        let padded = |(at, document)| (format!("k{at}"), json!({"a": document, "b": "\"x".repeat(at * 200)}));
        let whole: serde_json::Value = documents.into_iter().enumerate().map(padded).collect();
        let mut pending = vec![Text::parse(format!(" {whole:#}").into(), DEFAULT_DEPTH).unwrap()];
        while let Some(text) = pending.pop() {
            prop_assert!(text.fields().eq(text.raw().fields()));
            pending.extend(text.fields().map(|(_, value)| text.share(value)));
        }
    }

    #[test]
    fn long_strings_of_escapes_are_judged_and_split_like_serde_does(
        pieces in prop::collection::vec(prop::sample::select(&[r"\\", r#"\""#, r"\n", "a", "code", "twelve bytes"][..]), 0..150),
        rare in prop::sample::select(&["", "\\", "\"", "\n", r"\x", r"\/", r"\u00e9", r"\u12"][..]),
        place: prop::sample::Index,
    ) {
        let mut pieces = pieces;
        pieces.insert(place.index(pieces.len() + 1), rare);
        let text = format!(r#"{{"a":["{}"],"b":"{}"}}"#, pieces.concat(), "z".repeat(80));
        let (ours, theirs) = (Text::parse(text.clone().into(), DEFAULT_DEPTH), serde_json::from_str::<serde_json::Value>(&text));
        prop_assert_eq!(ours.is_ok(), theirs.is_ok());
        if let Ok(ours) = ours {
            prop_assert_eq!(ours.raw().text_of("b").unwrap(), "z".repeat(80));
        }
    }

    #[test]
    fn mending_agrees_with_lossy_decoding(inside in r#"(\\\\|\\u[dD][789aBcF]0[aF]|ud8|\\"|é| {70}){0,12}"#) {
        let text = format!("\"{inside}\"");
        let mended = Text::parse_lossy(text.clone().into(), DEFAULT_DEPTH).unwrap();
        prop_assert_eq!(mended.raw().as_str(), Raw::parse(text.as_bytes()).unwrap().as_str_lossy());
    }

    #[test]
    fn damaged_texts_are_judged_like_serde_judges_them(document in documents(), at: usize, byte: u8) {
        let mut bytes = document.to_string().into_bytes();
        let at = at % bytes.len();
        bytes[at] = byte;
        Damaged::new(&bytes).sound("id");
        let theirs = str::from_utf8(&bytes).is_ok() && serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
        match Raw::parse(&bytes) {
            Err(Error { fault: Fault::DuplicateKey | Fault::LoneSurrogate, .. }) => {}
            ours => prop_assert_eq!(ours.is_ok(), theirs),
        }
    }
}
