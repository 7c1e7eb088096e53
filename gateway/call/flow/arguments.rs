//! What a read or a completion carries, in the shape of a tool's arguments, so that one rule judges them all.

use percent_encoding::percent_decode_str;

use crate::{
    catalog::Offer,
    contract::WHOLE_URI,
    flow::Labels,
    json::{ObjectWriter, Raw, Text},
};

/// The variables of a resource template, and the whole URI if the labels name it.
pub(in crate::call) fn of_uri(offer: &Offer, vendors_uri: &str, labels: &Labels) -> Text {
    let mut arguments = ObjectWriter::new();
    let Some(variables) = offer.variables(vendors_uri) else {
        return arguments.string(WHOLE_URI, vendors_uri).finish();
    };
    let is_named = |name: &str| labels.sends_to.arguments().iter().any(|path| path.steps() == [name]);
    for (name, written) in variables.iter() {
        let mut decoded = percent_decode_str(written).decode_utf8_lossy();
        // Whoever fetches a URL escapes its spaces again.
        if is_named(name) && decoded.contains("://") {
            decoded = decoded.replace(' ', "%20").into();
        }
        let decoded = Text::string(&decoded);
        // Not every server decodes, and as it is written it may lead elsewhere.
        let as_written = written.contains(['/', '@', ':']).then(|| Text::string(written));
        arguments.array(name, as_written.iter().chain([&decoded]).map(Text::raw));
    }
    if is_named(WHOLE_URI) && variables.iter().all(|(name, _)| name != WHOLE_URI) {
        arguments.string(WHOLE_URI, vendors_uri);
    }
    arguments.finish()
}

/// What has been typed so far, with the arguments that were settled before it.
pub(in crate::call) fn of_completion(params: Raw<'_>) -> Text {
    let argument = params.get("argument").unwrap_or(Raw::EMPTY_OBJECT);
    let name = argument.text_of("name").unwrap_or_default();
    let typed = argument.get("value").filter(|value| value.as_str().is_none_or(|text| !text.is_empty()));
    let settled =
        params.get("context").and_then(|context| context.get("arguments")).unwrap_or(Raw::EMPTY_OBJECT);
    let mut arguments = ObjectWriter::new();
    for (other, value) in settled.members().filter(|(other, _)| *other != name) {
        arguments.raw(&other, value);
    }
    if typed.or(settled.get(&name)).is_some() {
        arguments.array(&name, typed.into_iter().chain(settled.get(&name)));
    }
    arguments.finish()
}
