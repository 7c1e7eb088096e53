//! Any text survives a header, and a header mirrors no text but its own.

#![no_main]

use http::{HeaderMap, HeaderValue};
use pinwall_fuzz::{
    json::{Raw, Text},
    wire::headers::{self, NAME},
};

libfuzzer_sys::fuzz_target!(|input: (&str, &[u8])| {
    let (text, received) = input;
    assert_eq!(headers::decode(&headers::encode(text)).as_deref(), Some(text));
    drop(headers::param_name(text));

    let Ok(value) = HeaderValue::from_bytes(received) else { return };
    let says_the_same = headers::decode(&value).as_deref() == Some(text);
    let sent = HeaderMap::from_iter([(NAME.clone(), value)]);
    assert_eq!(headers::mirrors(&sent, &NAME, Some(Text::string(text).raw())), says_the_same);
    headers::mirrors(&sent, &NAME, Raw::parse(text.as_bytes()).ok());
});
