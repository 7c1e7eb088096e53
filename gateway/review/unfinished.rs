//! The answers about a group that is not published yet. They are kept as they are given, so that a review can
//! stop at any question.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Difference, Error, Registry};
use crate::{
    config::{self, Folder},
    contract::definition_hash,
    json::Value,
    model::{Digest, ItemId},
};

/// Groups that a later fetch has changed are never taken up, and fall out past this many.
const MAX_KEPT: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct Unfinished {
    items: Vec<ItemId>,
    /// Of their definitions: the answers hold for no others.
    digest: Digest,
    /// Each after its question.
    pub answers: Vec<(String, String)>,
}

impl Unfinished {
    /// With no answers, unless an earlier review stopped at these very definitions.
    pub fn open(folder: &Folder, group: &[(&ItemId, &Value)]) -> Self {
        let (items, digest) = (Vec::from_iter(group.iter().map(|(id, _)| (*id).clone())), digest(group));
        let earlier = load(folder).into_iter().find(|it| it.digest == digest);
        earlier.unwrap_or(Self { items, digest, answers: Vec::new() })
    }

    /// With no answers, it is forgotten.
    pub fn save(&self, folder: &Folder) -> Result<(), Error> {
        let mut all = load(folder);
        all.retain(|it| it.digest != self.digest);
        if !self.answers.is_empty() {
            all.insert(0, self.clone());
        }
        all.truncate(MAX_KEPT);
        let bytes = serde_json::to_vec(&all).map_err(|error| Error::input(error.to_string()))?;
        Ok(config::write_atomically(&path(folder), &bytes)?)
    }
}

impl Registry<'_> {
    /// The groups of a review in the terminal, which begins with those that an earlier one stopped in.
    pub fn queue(&self, folder: &Folder, differences: &[Difference]) -> Vec<Vec<ItemId>> {
        let (mut queue, mut rest) = (Vec::new(), Vec::from_iter(differences));
        for Unfinished { items, digest: answered, .. } in load(folder) {
            let fits =
                |id: &ItemId| rest.iter().any(|it| it.item == id && (items.len() == 1 || !it.stands_alone()));
            let group = items.iter().filter(|id| fits(id)).filter_map(|id| Some((id, self.fetched(id)?)));
            if digest(&Vec::from_iter(group)) == answered {
                rest.retain(|it| !items.contains(it.item));
                queue.push(items);
            }
        }
        let groups = self.groups(rest).into_iter();
        queue.extend(groups.map(|group| Vec::from_iter(group.iter().map(|it| it.item.clone()))));
        queue
    }
}

fn digest(group: &[(&ItemId, &Value)]) -> Digest {
    Digest::of_parts(group.iter().flat_map(|(id, it)| [id.to_string(), definition_hash(it).to_string()]))
}

/// If the file cannot be read, the questions are asked again.
fn load(folder: &Folder) -> Vec<Unfinished> {
    fs::read(path(folder)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

fn path(folder: &Folder) -> PathBuf {
    folder.state.join("review.json")
}
