//! Arguments that look as if they name where data goes. The vendor picks the names, so this only ever prompts a
//! reviewer, whose label decides.

use super::{
    Contract, UriTemplate,
    schema::{self, Normal, Place, Step},
};
use crate::{
    flow::ArgumentPath,
    json::{Value, pointer_token},
    model::{ItemKind, SideEffect, text},
};

/// As a name's last word, these lead out of the service, so that even a read sends data there.
const ADDRESSES: &str = "callback domain endpoint host hostname href uri url webhook";
/// These name who gets what a tool writes.
const RECIPIENTS: &str = "address attendee bcc beneficiary bucket cc channel chat destination email iban invitee \
    mailto org organization owner participant payee phone recipient remote repo repository room sendto targets";
/// Words that can follow those, as in `channel_id`.
const SUFFIXES: &str = "id key list name number";
/// Only with a suffix, as in `project_key`.
const CONTAINERS: &str = "account project space";
/// What comes before `to` or `with` in `reply_to` and `share_with`, and not in `date_to`.
const VERBS: &str = "also assign assigned copy deliver email export forward invite mail notify pay post publish \
    redirect reply report send sent share shared transfer upload";
/// These name recipients whatever follows, as in `bcc_all`.
const COPIES: &str = "bcc cc";
const ADDRESS_FORMATS: [&str; 4] = ["hostname", "iri", "uri", "url"];
const MAX_DEPTH: usize = 4;
/// A schema that refers to itself has no end of members.
const MAX_MEMBERS: usize = 2_000;

impl Contract<'_> {
    /// Apart from those that the gateway fills in.
    pub fn destination_arguments(self) -> Vec<ArgumentPath> {
        self.unbound(&self.search().found)
    }

    /// The others that take any text, and so could be destinations under any name.
    pub fn other_text_arguments(self) -> Vec<ArgumentPath> {
        self.unbound(&self.search().texts)
    }

    fn search(self) -> Search {
        let mut search = Search { writes: self.side_effect != SideEffect::Read, ..Search::default() };
        match self.kind {
            ItemKind::Tool => {
                if let Ok(input) = Normal::of(self.input_schema()) {
                    search.members(&input.top(), "", 0);
                }
            }
            ItemKind::Prompt => {
                let arguments = schema::items(self.definition, "arguments").iter();
                search.names(arguments.filter_map(|argument| argument.get("name")?.as_str()));
            }
            ItemKind::Resource => {
                let template = self.definition.get("uriTemplate").and_then(Value::as_str);
                let template = template.and_then(|text| UriTemplate::parse(text).ok());
                search.names(template.iter().flat_map(|template| template.variables()));
            }
            ItemKind::Skill | ItemKind::Instructions | ItemKind::Code => {}
        }
        search
    }

    fn unbound(self, pointers: &[String]) -> Vec<ArgumentPath> {
        let is_bound =
            |path: &ArgumentPath| path.steps().first().is_some_and(|it| self.terms.bind.contains_key(it));
        pointers.iter().filter_map(|pointer| pointer.parse().ok()).filter(|path| !is_bound(path)).collect()
    }
}

#[derive(Default)]
struct Search {
    writes: bool,
    /// JSON Pointers, which pass through lists.
    found: Vec<String>,
    texts: Vec<String>,
    seen: usize,
}

impl Search {
    fn names<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        for name in names {
            let list = if is_destination(name, self.writes) { &mut self.found } else { &mut self.texts };
            list.push(format!("/{}", pointer_token(name)));
        }
    }

    fn members(&mut self, place: &Place<'_>, above: &str, depth: usize) {
        for name in place.names() {
            self.seen += 1;
            if self.seen > MAX_MEMBERS {
                return;
            }
            let (member, pointer) =
                (place.step(Step::Member(name)), format!("{above}/{}", pointer_token(name)));
            let (element, before) = (member.step(Step::Element(0)), self.found.len());
            if depth < MAX_DEPTH {
                self.members(if member.names().is_empty() { &element } else { &member }, &pointer, depth + 1);
            }
            let schemas = || member.possible().chain(element.possible());
            let has_format = schemas()
                .filter_map(|schema| schema.get("format")?.as_str())
                .any(|format| ADDRESS_FORMATS.contains(&format) || self.writes && format.ends_with("email"));
            let is_choice = schemas().any(|schema| {
                schema::options(schema).next().is_some() || schema::types(schema).eq(["boolean"])
            });
            // Where a member of it is the destination, as in `to: [{email}]`, it is not one itself.
            if self.found.len() == before && !is_choice && (has_format || is_destination(name, self.writes)) {
                self.found.push(pointer);
            } else if !is_choice
                && member.names().is_empty()
                && element.names().is_empty()
                && takes_text(&member)
            {
                self.texts.push(pointer);
            }
        }
    }
}

/// Itself, in a list, or as any member of an object.
fn takes_text(place: &Place<'_>) -> bool {
    let allows = |place: &Place<'_>, kinds: &[&str]| {
        let mut types = place.possible().flat_map(schema::types).peekable();
        types.peek().is_none() || types.any(|kind| kinds.contains(&kind))
    };
    allows(place, &["string", "object"])
        || allows(place, &["array"]) && allows(&place.step(Step::Element(0)), &["string", "object", "array"])
}

fn is_destination(name: &str, writes: bool) -> bool {
    let is_among = |list: &str, word: &str| {
        let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
        list.split(' ').any(|listed| forms.contains(&Some(listed)))
    };
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut words = Vec::from_iter(text::split_words(unnumbered).map(str::to_lowercase));
    let has_suffix = words.len() > 1 && words.pop_if(|last| is_among(SUFFIXES, last)).is_some();
    let Some((last, before)) = words.split_last() else { return false };
    let is_to = match before.first() {
        None => last == "to",
        Some(first) if first == "to" => is_among(CONTAINERS, last),
        Some(first) => is_among(COPIES, first) || matches!(&**last, "to" | "with") && is_among(VERBS, first),
    };
    let is_recipient = is_to || is_among(RECIPIENTS, last) || has_suffix && is_among(CONTAINERS, last);
    is_among(ADDRESSES, last) || writes && is_recipient
}
