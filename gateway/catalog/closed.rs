//! Resources that are pinned but outside a view, which a template inside the view must not open.

use foldhash::HashSet;
use percent_encoding::percent_decode_str;

use crate::{contract::UriTemplate, model::ItemId};

#[derive(Default)]
pub(super) struct Closed {
    /// By upstream and folded URI.
    fixed: HashSet<(String, String)>,
    templates: Vec<(ItemId, UriTemplate)>,
}

impl Closed {
    pub fn add(&mut self, id: &ItemId) {
        match UriTemplate::parse(&id.name).ok().filter(|_| id.name.contains('{')) {
            Some(template) => self.templates.push((id.clone(), template)),
            None => _ = self.fixed.insert((id.upstream.clone(), fold(&id.name))),
        }
    }

    /// Whether the upstream's URI belongs to something more specific than the template that covers it.
    pub fn claims(&self, uri: &str, covering: &ItemId) -> bool {
        let folded = fold(uri);
        let outranks = |(id, template): &(ItemId, UriTemplate)| {
            id.upstream == covering.upstream
                && specificity(&id.name) > specificity(&covering.name)
                && [uri, &decode(uri), &folded].iter().any(|spelling| template.capture(spelling).is_some())
        };
        self.templates.iter().any(outranks) || self.fixed.contains(&(covering.upstream.clone(), folded))
    }
}

/// Of two templates, the one with more fixed text is the more specific.
pub(super) fn specificity(template: &str) -> usize {
    template.split('{').map(|part| part.rsplit('}').next().map_or(0, str::len)).sum()
}

/// One form for the spellings that a server may take as the same URI.
fn fold(uri: &str) -> String {
    decode(uri).split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/").to_lowercase()
}

fn decode(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}
