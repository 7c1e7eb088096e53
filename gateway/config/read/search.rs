//! `[search]`

use std::path::Path;

use serde_json::json;

use super::{
    field::Field,
    keys::keys,
    values::{Text, kinds},
};
use crate::config::{ModelSource, SearchSettings};

keys! {
    pub SearchKeys {
        /// A folder, or a Hugging Face name
        #[example = "sentence-transformers/all-MiniLM-L6-v2"]
        model: Text,
        /// The least cosine that counts as a match
        min_similarity: Cosine = 0.2,
    }
}

kinds! {
    Cosine: f64 = similarity, json!({"type": "number", "minimum": 0, "maximum": 1});
}

pub(super) fn read(keys: &SearchKeys<'_>, root: &Path) -> Option<SearchSettings> {
    let Some(model) = keys.model.field else {
        let floor = keys.min_similarity.field?;
        return floor.bad_key("`min_similarity` applies only to a model", "set `model` too, or remove it");
    };
    let min_similarity = keys.min_similarity.get() as f32;
    let expected = "a folder, or a Hugging Face name such as \"sentence-transformers/all-MiniLM-L6-v2\"";
    Some(SearchSettings { model: model.parse(expected, |text| source(text, root))?, min_similarity })
}

fn similarity(field: Field<'_>) -> Option<f64> {
    let number = field.item.as_float().or(field.item.as_integer().map(|whole| whole as f64));
    let within = number.filter(|number| (0.0..=1.0).contains(number));
    within.or_else(|| {
        field.bad_value("`min_similarity` is a cosine", "write a number from 0 to 1, such as 0.3")
    })
}

fn source(text: &str, root: &Path) -> Option<ModelSource> {
    let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    match name.split_once('/') {
        // A misspelt folder beside real ones must not turn into a download.
        Some((owner, model))
            if [owner, model, revision].into_iter().all(is_plain) && !root.join(owner).exists() =>
        {
            Some(ModelSource::Hub { name: name.to_owned(), revision: revision.to_owned() })
        }
        _ => (!text.is_empty() && !text.contains("${")).then(|| ModelSource::Folder(root.join(text))),
    }
}
