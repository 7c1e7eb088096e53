//! What `pinwall.toml` takes from outside itself: variables, secrets and other files.

use std::path::PathBuf;

use toml_edit::{Item, TableLike, Value};

use super::{Folder, Problems, Template, folder::expand_home, load::SETTINGS_FILE, read, read_files};

const PRIVATE_KEY_FILES: [&str; 2] = ["key", "client_key"];
const TRUSTED_FILES: [&str; 8] =
    ["ca", "cert", "checkpoint_file", "client_ca", "client_cert", "jwks", "model", "skills"];
/// The keys of these tables are the user's, and mean nothing to the gateway.
const OPEN_TABLES: [&str; 3] = ["env", "headers", "tenant_map"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// Dotted, such as `upstreams.git.env.TOKEN`.
    pub key: String,
    pub target: Referent,
}

/// Paths start at the installation's folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Referent {
    Placeholders(Template),
    SecretFile(PathBuf),
    /// No secret, but the gateway believes what it says.
    Trusted(PathBuf),
}

impl Reference {
    pub fn load(folder: &Folder) -> Result<Vec<Self>, Problems> {
        let settings = read_files(folder)?.into_iter().find(|(name, _)| name == SETTINGS_FILE);
        Ok(settings.map(|file| read::references(&file)).unwrap_or_default())
    }

    /// Goes by the text and not by the settings, so that a placeholder is found under any key.
    pub(super) fn all(document: &dyn TableLike) -> Vec<Self> {
        let mut found = Vec::new();
        collect(document, &[], &mut found);
        found
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        match &self.target {
            Referent::Placeholders(template) => template.files().map(PathBuf::from).collect(),
            Referent::SecretFile(path) => vec![path.clone()],
            Referent::Trusted(_) => Vec::new(),
        }
    }
}

fn collect(table: &dyn TableLike, above: &[&str], found: &mut Vec<Reference>) {
    // An upstream, a tenant or an issuer may have such a name too.
    let is_name = matches!(above, ["upstreams", _] | ["upstreams", _, "tenants", _] | ["auth", "jwt", _]);
    let is_open = !is_name && above.last().is_some_and(|last| OPEN_TABLES.contains(last));
    for (key, item) in table.iter() {
        let path = [above, &[key]].concat();
        if let Some(inner) = item.as_table_like() {
            collect(inner, &path, found);
        }
        let targets = texts(item).filter_map(|text| referent(if is_open { "" } else { key }, text));
        found.extend(targets.map(|target| Reference { key: path.join("."), target }));
    }
}

fn texts(item: &Item) -> impl Iterator<Item = &str> {
    item.as_array().into_iter().flatten().filter_map(Value::as_str).chain(item.as_str())
}

fn referent(key: &str, text: &str) -> Option<Referent> {
    if PRIVATE_KEY_FILES.contains(&key) {
        return Some(Referent::SecretFile(text.into()));
    }
    if key == "secret_files" {
        return Some(Referent::SecretFile(expand_home(text.as_ref())));
    }
    if TRUSTED_FILES.contains(&key) {
        return (!text.contains("://")).then(|| Referent::Trusted(text.into()));
    }
    text.parse::<Template>().ok().filter(|template| template.literal().is_none()).map(Referent::Placeholders)
}
