//! Whether an item has the argument that a label names.

use super::{
    Contract, UriTemplate,
    schema::{Normal, Place, Step},
};
use crate::{
    flow::ArgumentPath,
    json::Value,
    model::{ItemKind, text},
};

/// In the labels of a resource template, it stands for the whole URI, unless a variable has this name.
pub const WHOLE_URI: &str = "uri";

#[derive(Debug, PartialEq, Eq)]
pub enum Declared {
    Yes,
    /// It takes arguments of any name there, or its schema is unusable, which other rules report.
    Perhaps,
    /// With the end of a message that offers the nearest name.
    No(String),
}

impl Contract<'_> {
    pub fn declares(self, path: &ArgumentPath) -> Declared {
        let text_of = |value: &Value, key| value.get(key).and_then(Value::as_str).map(str::to_owned);
        let names: Vec<String> = match self.kind {
            ItemKind::Tool => {
                let Ok(input) = Normal::of(self.input_schema()) else { return Declared::Perhaps };
                return within(&input.top(), path.steps(), Some(self.terms.open));
            }
            ItemKind::Prompt => {
                let arguments =
                    self.definition.get("arguments").and_then(Value::as_array).unwrap_or_default();
                arguments.iter().filter_map(|argument| text_of(argument, "name")).collect()
            }
            _ => {
                let template =
                    text_of(self.definition, "uriTemplate").and_then(|it| UriTemplate::parse(&it).ok());
                let variables = template.iter().flat_map(|it| it.variables().into_iter().chain([WHOLE_URI]));
                variables.map(str::to_owned).collect()
            }
        };
        match path.steps() {
            [name] if names.contains(name) => Declared::Yes,
            steps => Declared::No(text::did_you_mean(&steps.concat(), names.iter().map(String::as_str))),
        }
    }
}

/// `is_open` is set for the arguments as a whole. Deeper down, an object with no names takes any.
fn within(place: &Place<'_>, steps: &[String], is_open: Option<bool>) -> Declared {
    let Some((step, rest)) = steps.split_first() else { return Declared::Yes };
    let (element, names) = (place.step(Step::Element(0)), place.names());
    let has_elements = element.all().next().is_some();
    if names.contains(step.as_str()) {
        return within(&place.step(Step::Member(step)), rest, None);
    }
    if is_open.is_none() && ArgumentPath::is_element(step) {
        return if has_elements { within(&element, rest, None) } else { Declared::Perhaps };
    }
    if has_elements && !element.names().is_empty() {
        return within(&element, steps, None);
    }
    let is_scalar = |place: &Place<'_>| {
        let types = Vec::from_iter(place.possible().flat_map(super::schema::types));
        !types.is_empty() && !types.contains(&"object") && !types.contains(&"array")
    };
    let takes_others = place.invites_extras()
        || !place.name_patterns().is_empty()
        || is_open.unwrap_or(names.is_empty() && !is_scalar(place) && !is_scalar(&element));
    match takes_others && !names.iter().any(|name| text::is_near(step, name)) {
        true => Declared::Perhaps,
        false => Declared::No(text::did_you_mean(step, names)),
    }
}
