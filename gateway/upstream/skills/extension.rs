//! An entry of a server's `skills/list`, and the files that it promises.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;

use super::check_size;
use crate::{
    contract::skill::{self, MAIN_FILE, Skill},
    json::{Members, Raw, Text, Value},
    upstream::{Cause, Exchange, Outgoing, channel::Channel},
    wire::names::method,
};

pub struct Manifest<'a>(pub Raw<'a>);

pub enum Unread {
    /// The skill cannot be pinned as it is.
    Faulty(String),
    /// The server did not answer, so nothing is known about the skill.
    Failed(Cause),
}

impl Manifest<'_> {
    /// The URI of the skill's folder, with its last slash.
    pub fn root(&self) -> Option<String> {
        Some(self.0.text_of("uri")?.strip_suffix(MAIN_FILE).filter(|root| root.ends_with('/'))?.to_owned())
    }

    pub fn name(&self) -> Option<String> {
        Some(self.root()?.rsplit('/').nth(1).filter(|name| !name.is_empty())?.to_owned())
    }

    /// Reads every file, and holds the server to what the entry says about it.
    pub(in crate::upstream) async fn define(&self, channel: &Arc<Channel>) -> Result<Value, Unread> {
        let (root, name) = self.root().zip(self.name()).ok_or("its `uri` does not end in /SKILL.md")?;
        let listed: Vec<Raw<'_>> = self.0.get("resources").into_iter().flat_map(Raw::elements).collect();
        if listed.is_empty() {
            return Err("it lists no files, as a dynamic skill does, so there is nothing to pin".into());
        }
        let size = |file: &Raw<'_>| file.get("size").and_then(Raw::as_i64).map_or(0, i64::unsigned_abs);
        let total = listed.iter().map(size).fold(0, u64::saturating_add);
        check_size(listed.len(), total, channel.spec.context.limits.definition_bytes)?;

        let mut files = BTreeMap::new();
        for file in listed {
            let uri = file.text_of("uri").unwrap_or_default();
            let path = uri.strip_prefix(&root).filter(|_| skill::is_within(&root, &uri));
            let path = path.ok_or_else(|| format!("its file `{uri}` is outside its folder"))?;
            let bytes = read(channel, &uri).await?;
            if bytes.len() as u64 != size(&file)
                || file.text_of("digest") != Some(skill::file_digest(&bytes).into())
            {
                return Err(
                    format!("its file `{uri}` does not have the size and digest that are listed").into()
                );
            }
            if files.insert(percent_decode_str(path).decode_utf8_lossy().into_owned(), bytes).is_some() {
                return Err(format!("its file `{uri}` is listed twice").into());
            }
        }
        let definition = skill::define(&name, Some(&format!("{root}{MAIN_FILE}")), files)?;
        let claimed = self.0.get("frontmatter").and_then(|claimed| Value::from_raw(claimed).ok());
        if claimed != Some(Skill(&definition).frontmatter()) {
            return Err("the front matter that is listed differs from that of its SKILL.md".into());
        }
        Ok(definition)
    }
}

async fn read(channel: &Arc<Channel>, uri: &str) -> Result<Vec<u8>, Unread> {
    let request = Outgoing::new(method::READ_RESOURCE, Members::default().with("uri", Text::string(uri)));
    let mut exchange = Exchange::start(channel, &request).await.map_err(Unread::Failed)?;
    let answer = exchange.answer().await.map_err(|failure| Unread::Failed(failure.into()))?;
    let result = answer.map_err(|error| format!("the server refused to read `{uri}` ({})", error.code))?;
    let content = result.raw().get("contents").and_then(|contents| contents.elements().next());
    let text = content.and_then(|content| content.text_of("text")).map(|text| text.as_bytes().to_vec());
    let blob = || STANDARD.decode(content?.text_of("blob")?.as_bytes()).ok();
    let bytes = text.or_else(blob).ok_or_else(|| format!("the server sent no content for `{uri}`"))?;
    // Once it is encoded in a definition, a credential in a binary file would go unnoticed.
    let readable = String::from_utf8_lossy(&bytes);
    if channel.secrets.redact(&readable) != readable {
        return Err("one of its files holds a credential that the gateway gave the server".into());
    }
    Ok(bytes)
}

impl From<String> for Unread {
    fn from(why: String) -> Self {
        Self::Faulty(why)
    }
}

impl From<&str> for Unread {
    fn from(why: &str) -> Self {
        Self::Faulty(why.to_owned())
    }
}
