//! Any template and URI can be tried, and what a template covers never climbs out of it.

#![no_main]

use percent_encoding::percent_decode_str;
use pinwall_fuzz::uri_template::UriTemplate;

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    let (template, rest) = input;
    if let Ok(template) = UriTemplate::parse(template) {
        template.capture(rest).iter().for_each(|variables| drop(template.expand(variables)));
    }
    let covered = |template: &str| {
        UriTemplate::parse(template)
            .is_ok_and(|template| template.capture(&format!("file:///docs/{rest}")).is_some())
    };
    let decoded = percent_decode_str(rest).decode_utf8_lossy();
    if decoded.split(['/', '\\']).any(|segment| segment == "..") {
        assert!(!covered("file:///docs/{+path}") && !covered("file:///docs/{name}"));
    }
    if rest.contains('/') {
        assert!(!covered("file:///docs/{name}"));
    }
});
