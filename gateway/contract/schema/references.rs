//! Where a `$ref` leads, within one document.

use std::{cell::OnceCell, collections::HashMap};

use jsonschema::Draft;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{SchemaError, children, quoted};
use crate::json::Value;

/// A document whose ids and anchors are indexed when its first reference is followed.
pub struct References<'a> {
    root: &'a Value,
    draft: Draft,
    index: OnceCell<Index<'a>>,
}

#[derive(Default)]
struct Index<'a> {
    /// Resources by their id, and anchored schemas by that id with the anchor as its fragment.
    named: HashMap<Url, &'a Value>,
    bases: HashMap<*const Value, Url>,
}

impl<'a> References<'a> {
    pub fn new(root: &'a Value, draft: Draft) -> Self {
        Self { root, draft, index: OnceCell::new() }
    }

    /// The schema that `reference`, written in `holder`, stands for.
    pub fn follow(&self, holder: &Value, reference: &Value) -> Result<&'a Value, SchemaError> {
        let dangling = || SchemaError::DanglingReference(quoted(reference.as_str().unwrap_or_default()));
        let text = reference.as_str().ok_or_else(dangling)?;
        let index = self.index.get_or_init(|| self.build());
        let base = [holder, self.root].into_iter().find_map(|at| index.bases.get(&std::ptr::from_ref(at)));
        let address = base.and_then(|base| base.join(text).ok()).ok_or_else(dangling)?;
        let resource = index.named.get(&without_fragment(&address));
        let resource = resource.ok_or_else(|| SchemaError::RemoteReference(quoted(text)))?;
        let fragment = percent_decode_str(address.fragment().unwrap_or_default()).decode_utf8_lossy();
        let target = resource.pointer(&fragment).or_else(|| index.named.get(&address).copied());
        target.filter(|target| matches!(target, Value::Object(_) | Value::Bool(_))).ok_or_else(dangling)
    }

    fn build(&self) -> Index<'a> {
        let mut index = Index::default();
        if let Ok(base) = Url::parse("schema:///") {
            index.named.insert(base.clone(), self.root);
            self.add(self.root, &base, &mut index);
        }
        index
    }

    fn add(&self, schema: &'a Value, outer: &Url, index: &mut Index<'a>) {
        let text = |keyword| schema.get(keyword).and_then(Value::as_str);
        let is_overridden = self.draft <= Draft::Draft7 && text("$ref").is_some();
        let id = text(if self.draft == Draft::Draft4 { "id" } else { "$id" });
        let id = id.filter(|_| !is_overridden).and_then(|id| outer.join(id).ok());
        let base = id.as_ref().map_or_else(|| outer.clone(), without_fragment);
        let anchor = text("$anchor").and_then(|anchor| base.join(&format!("#{anchor}")).ok());
        for name in [id.is_some().then(|| base.clone()), id, anchor].into_iter().flatten() {
            index.named.entry(name).or_insert(schema);
        }
        for child in children(schema) {
            self.add(child.schema, &base, index);
        }
        index.bases.insert(schema, base);
    }
}

fn without_fragment(address: &Url) -> Url {
    let mut address = address.clone();
    address.set_fragment(None);
    address
}
