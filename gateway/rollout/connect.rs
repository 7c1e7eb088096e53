//! Pointing a client at the gateway: first a plan, which can be shown, and then the change.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Client, Error,
    backup::{Backups, Step},
    client::{BRIDGE, ROUTE_KEYS},
    editing::{Edit, Snapshot},
    fronting::{Fronting, Kept, Removed},
    locate,
    route::{Key, Route, Situation, Way, is_shared},
};
use crate::{
    app::{Loaded, StandIn},
    config::{
        Config, Drafts, Folder, Settings, edit,
        import::{DEFAULT_NAME, KEY_VARIABLE, Server, Target, hidden_in_home},
    },
    flow::Exposed,
    json::Value,
    model::{Failure, is_upstream_name},
};

pub struct Request<'a> {
    pub client: Client,
    /// Without one, the client's usual file.
    pub file: Option<&'a Path>,
    /// Of the gateway's entry.
    pub name: Option<&'a str>,
    pub stdio: bool,
    pub who: Option<StandIn<'a>>,
}

pub struct Plan<'a> {
    pub change: Change,
    folder: &'a Folder,
    before: Snapshot,
    /// The gateway's entry holds a key or a server's secrets.
    is_secret: bool,
    /// `None` if the client is connected already.
    edit: Option<(Snapshot, Step)>,
}

/// Holds no secret.
#[derive(Serialize)]
pub struct Change {
    pub file: String,
    pub name: String,
    /// The gateway's entry, if that is new or changes.
    pub entry: Option<serde_json::Value>,
    pub removed: Vec<Removed>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
}

impl<'a> Plan<'a> {
    /// Writes nothing and contacts nothing.
    pub fn new(folder: &'a Folder, request: &Request<'_>) -> Result<Self, Error> {
        let (client, drafts) = (request.client, Drafts::open(folder)?);
        let loaded = Loaded::of(drafts.config.clone(), folder)?;
        let settings = &drafts.config.settings;
        let before = Snapshot::take(&file_of(client, request.file, folder)?)?;
        let file = before.parse()?;
        let list = client.list(&file);
        let servers = servers_of(client, list, file.servers()?, &before.path)?;
        let (name, own) = find_entry(&servers, list, request.name, folder, settings)?;

        let is_shared = is_shared(&file, &before.real_path()?);
        let mut way = Situation { folder, loaded: &loaded, request, entry: own, is_shared }.way()?;
        let fronting = Fronting::new(&servers, &drafts, &loaded, &mut way, is_shared, (list, name));
        let entry = with_users_keys(client.entry(name, &way.route).into(), own);
        let is_new = own.is_none_or(|own| *own.settings() != entry);

        let gateway = Vec::from_iter(list.iter().chain([&name]).map(|key| (*key).to_owned()));
        let removed = Vec::from_iter(fronting.removed.iter().map(|it| it.keys.clone()));
        let mut edits = Vec::from_iter(is_new.then(|| Edit { keys: gateway.clone(), value: Some(entry) }));
        edits.extend(removed.iter().map(|keys| Edit { keys: keys.clone(), value: None }));
        let after = before.edited(&edits)?;
        if after.parse()?.servers()?.iter().any(|it| it.list == list && it.name == name && it.is_off()) {
            return Err(Error::Refused(format!(
                "the settings of {client} switch off a server called `{name}`; allow it there, then connect again"
            )));
        }

        let is_secret = !is_shared && way.route.has_secret();
        let mut notes = advice(client, &way, &drafts.config);
        if before.bytes.is_none() {
            notes.push("there is no such file yet, so it is created".to_owned());
        } else if is_secret && !edits.is_empty() && before.open_mode().is_some() {
            notes.push("the file holds a secret, so other accounts lose their access to it".to_owned());
        }
        notes.extend(outside_reads(&fronting.kept, &drafts.config));
        notes.extend(fronting.notes);
        let change = Change {
            file: before.path.display().to_string(),
            name: name.to_owned(),
            entry: is_new.then(|| client.entry(name, &way.route.masked())),
            removed: fronting.removed,
            kept: fronting.kept,
            notes,
        };
        let key = way.identity.map(|identity| identity.principal.caller.clone()).zip(way.new_hash);
        let step = Step::new(&after, gateway, removed, key);
        Ok(Self { change, folder, before, is_secret, edit: (!edits.is_empty()).then_some((after, step)) })
    }

    pub fn is_empty(&self) -> bool {
        self.edit.is_none()
    }

    /// Returns the path of the backup, if there was a file to back up.
    pub fn apply(&mut self) -> Result<Option<PathBuf>, Error> {
        let Some((after, mut step)) = self.edit.take() else { return Ok(None) };
        step.mode = self.before.open_mode().filter(|_| self.is_secret);
        let (key, mut backups) = (step.key.clone(), Backups::open(self.folder, &self.before)?);
        let backup = backups.push(&self.before, step)?;
        let written = self.write(&after, key.as_ref());
        if written.is_err() {
            // An error here would hide the first, and a key that nobody was given opens nothing.
            key.iter().for_each(|(caller, hash)| drop(edit::remove_key(self.folder, caller, hash)));
            backups.truncate(backups.steps.len() - 1, &[])?;
        }
        written?;
        if let Some(file) = hidden_in_home(&after.path).filter(|_| key.is_some()) {
            let open =
                |error| format!("{file} is connected, but could not be added to `secret_files`: {error}");
            self.protect(&file).map_err(|error| Failure::new(open(error)))?;
        }
        Ok(backup)
    }

    /// A vendor's process could otherwise read the key.
    fn protect(&self, file: &str) -> Result<(), edit::EditError> {
        let mut drafts = Drafts::open(self.folder)?;
        drafts.protect(file);
        drafts.save().map(drop)
    }

    fn write(&self, after: &Snapshot, key: Option<&(String, String)>) -> Result<(), Error> {
        if let Some((caller, hash)) = key {
            edit::add_key(self.folder, caller, hash)?;
        }
        if self.before.replace_with(after.bytes.as_deref(), self.is_secret)? {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "{} changed meanwhile, and was left as it is; quit the client, or add --yes, which reads and writes \
             in one step",
            self.change.file
        )))
    }
}

pub(super) fn file_of(client: Client, given: Option<&Path>, folder: &Folder) -> Result<PathBuf, Failure> {
    let file = given.map(|file| locate(file, folder)).or_else(|| client.usual_file());
    let file =
        file.ok_or_else(|| Failure::new("there is no home folder; name the client's file with --file"))?;
    let unfit =
        || Failure::new(format_args!("{client} does not read a file like {}; check --file", file.display()));
    if client.reads(&file) { Ok(file) } else { Err(unfit()) }
}

/// Those that this client starts.
fn servers_of<'s>(
    client: Client,
    list: &[&str],
    all: Vec<Server<'s>>,
    file: &Path,
) -> Result<Vec<Server<'s>>, Failure> {
    let is_read = |server: &Server<'_>| {
        server.list == list || client == Client::ClaudeCode && server.list.first() == Some(&"projects")
    };
    let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_read);
    if own.is_empty() && !others.is_empty() {
        return Err(Failure::new(format_args!(
            "{} has its servers elsewhere than under `{}`, where {client} looks; check the client and --file",
            file.display(),
            list.join(".")
        )));
    }
    Ok(own)
}

/// The name for the gateway's entry, and that entry if it leads to this gateway already.
fn find_entry<'s>(
    servers: &'s [Server<'s>],
    list: &[&str],
    wanted: Option<&'s str>,
    folder: &Folder,
    settings: &Settings,
) -> Result<(&'s str, Option<&'s Server<'s>>), Error> {
    if wanted.is_some_and(|name| !is_upstream_name(name)) {
        return Err(Failure::new("--name takes letters, digits, `-` and `_`").into());
    }
    let is_own = |server: &&Server<'_>| match &server.target {
        Some(Target::Stdio { folder: Some(root), has_toolset: false, .. }) => {
            fs::canonicalize(root).ok() == fs::canonicalize(&folder.root).ok()
        }
        target => target.as_ref().is_some_and(|target| target.toolset_at(settings) == Some(None)),
    };
    let listed = || servers.iter().filter(|server| server.list == list);
    if let Some(own) = listed().filter(is_own).find(|own| wanted.is_none_or(|name| name == own.name)) {
        return Ok((own.name, Some(own)));
    }
    let name = wanted.unwrap_or(DEFAULT_NAME);
    let advice = match listed().find(|server| server.name == name).map(|other| other.is_a_gateway(settings)) {
        None => return Ok((name, None)),
        Some(true) if wanted.is_some() => return Ok((name, None)),
        Some(true) => format!("; add `--name {name}` to replace it, or another name to keep both"),
        Some(false) => "; choose another --name".to_owned(),
    };
    Err(Error::Refused(format!("the client has a `{name}` already, which leads elsewhere{advice}")))
}

/// Keeps what the user has added to an earlier entry, such as a timeout.
fn with_users_keys(mut entry: Value, earlier: Option<&Server<'_>>) -> Value {
    let users = earlier.and_then(|earlier| earlier.settings().as_object()).into_iter().flatten();
    if let Some(keys) = entry.as_object_mut() {
        for (key, value) in users.filter(|(key, _)| ROUTE_KEYS.split(' ').all(|it| it != *key)) {
            keys.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
    entry
}

fn advice(client: Client, way: &Way, config: &Config) -> Vec<String> {
    let Route::Http { key, .. } = &way.route else { return Vec::new() };
    let caller = way.identity.as_ref().map_or("", |identity| &identity.principal.caller);
    let notes = [
        way.new_hash.is_some().then(|| format!("it gets a new key of `{caller}`, whose hash goes into the policies")),
        matches!(key, Key::Variable(_)).then(|| {
            format!("start the client with {KEY_VARIABLE} set to a key of `{caller}`; `pinwall keys new` makes one")
        }),
        client.speaks_only_stdio().then(|| format!("it reaches a URL only through {BRIDGE}, which needs Node.js")),
        config.settings.public_url.is_none().then(|| "it works while `pinwall serve` runs".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

/// The data-flow rule goes by the caller's view, and knows nothing of the client's other servers.
fn outside_reads(kept: &[Kept], config: &Config) -> Option<String> {
    let goes_by_view = config.policies.flow.as_ref().is_some_and(|flow| flow.exposed == Exposed::ByView);
    (goes_by_view && kept.iter().any(|kept| kept.is_running)).then(|| {
        "its agent also reads through the servers that stay, so [flow] needs `exposed = \"everyone\"`"
            .to_owned()
    })
}
