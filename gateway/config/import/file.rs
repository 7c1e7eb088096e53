//! Finding the servers in one client's file.

use std::path::{Path, PathBuf};

use super::{
    ImportError,
    clients::Client,
    document,
    gateway::Target,
    project,
    server::{self, Converted},
    switches::Switches,
    variables::Variables,
};
use crate::{
    config::read_text,
    json::{Object, Value},
};

/// Where clients keep their servers: in a file of their own, in user settings, in a workspace file, and in
/// a dev container's description.
const PLACES: [&[&str]; 6] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    IN_CONTAINER,
];
const IN_CONTAINER: &[&str] = &["customizations", "vscode", "mcp", "servers"];
/// The clients that have a key of their own. Others keep their settings under `mcp` too.
const OWN_PLACES: [(&str, Client); 4] = [
    ("mcp_servers", Client::Codex),
    ("context_servers", Client::Zed),
    ("extensions", Client::Goose),
    ("mcp", Client::Opencode),
];

pub struct ClientFile {
    pub path: PathBuf,
    pub document: Value,
}

/// One server in a client's file.
pub struct Server<'a> {
    pub name: &'a str,
    /// The keys that lead to the list that it is in.
    pub list: Vec<&'a str>,
    pub target: Option<Target>,
    pub(super) entry: Entry<'a>,
}

/// A server as the client knows it.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub client: Client,
    pub settings: &'a Value,
    /// The folder that the client would start it in.
    pub project: Option<PathBuf>,
    pub is_off: bool,
    /// Tools that are switched off outside its own settings.
    pub denied_tools: Vec<&'a str>,
    /// A container kept it from the rest of the machine.
    pub is_in_container: bool,
    /// VS Code's rules for all the sandboxed servers of one file.
    pub shared_sandbox: Option<&'a Value>,
}

struct List<'a> {
    keys: Vec<&'a str>,
    servers: &'a Object,
    project: Option<PathBuf>,
}

impl ClientFile {
    /// Refuses a file that has no place for servers, which is most likely the wrong one.
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let file = Self::parse(path, &read_text(path)?)?;
        let has_empty_list = OWN_PLACES
            .iter()
            .any(|(key, _)| file.document.get(key).is_some_and(|list| list.as_object().is_some()));
        if file.lists().1.is_empty() && !has_empty_list {
            return Err(ImportError::NoServers(path.into()));
        }
        Ok(file)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, ImportError> {
        Ok(Self { path: path.into(), document: document::parse(path, text)? })
    }

    pub fn at(&self, keys: &[impl AsRef<str>]) -> Option<&Value> {
        keys.iter().try_fold(&self.document, |value, key| value.get(key.as_ref()))
    }

    /// Whether it is for one project, and so likely to be shared with it.
    pub fn is_for_a_project(&self) -> bool {
        project::project_of(&self.path, &self.document).is_some()
            || self.path.extension().is_some_and(|end| end == "code-workspace")
    }

    /// Also reads the other files in which the client switches servers off.
    pub fn servers(&self) -> Result<Vec<Server<'_>>, ImportError> {
        let switches = Switches::read(&self.path, &self.document)?;
        let (client, lists) = self.lists();
        let mut found = Vec::new();
        for List { keys, servers, project } in lists {
            let shared_sandbox =
                keys.strip_suffix(&["servers"]).and_then(|beside| self.at(beside)?.get("sandbox"));
            for (name, settings) in servers {
                let entry = Entry {
                    name,
                    client,
                    settings,
                    project: project.clone(),
                    is_off: switches.is_off(name, settings, project.as_deref()),
                    denied_tools: switches.denied_tools(name),
                    is_in_container: keys == IN_CONTAINER
                        || client == Client::Gemini && switches.has_sandbox(),
                    shared_sandbox,
                };
                found.push(Server { name, list: keys.clone(), target: Target::of(&entry), entry });
            }
        }
        Ok(found)
    }

    fn lists(&self) -> (Client, Vec<List<'_>>) {
        let document = &self.document;
        let project = project::project_of(&self.path, document);
        let list = |keys: &[&'static str]| {
            Some(List { keys: keys.to_vec(), servers: self.at(keys)?.as_object()?, project: project.clone() })
        };
        let mut lists = Vec::from_iter(PLACES.into_iter().filter_map(list));
        // Claude Code keeps each project's private servers in the user's own file.
        for (path, settings) in document.get("projects").and_then(Value::as_object).into_iter().flatten() {
            let Some(servers) = settings.get("mcpServers").and_then(Value::as_object) else { continue };
            lists.push(List {
                keys: vec!["projects", path, "mcpServers"],
                servers,
                project: Some(path.into()),
            });
        }
        if document.get("mcpServers").is_some() {
            return (Client::of_mcp_servers(&self.path), lists);
        } else if !lists.is_empty() {
            return (Client::Usual, lists);
        }
        let has_servers = |list: &List<'_>| list.servers.values().any(|server| server.as_object().is_some());
        let own = |(key, client)| Some((client, vec![list(&[key]).filter(has_servers)?]));
        OWN_PLACES.into_iter().find_map(own).unwrap_or_else(|| {
            let is_server = |value: &Value| value.get("command").or(value.get("url")).is_some();
            (
                Client::Usual,
                Vec::from_iter(
                    list(&[]).filter(|bare| has_servers(bare) && bare.servers.values().all(is_server)),
                ),
            )
        })
    }
}

impl Server<'_> {
    pub fn settings(&self) -> &Value {
        self.entry.settings
    }

    pub fn is_off(&self) -> bool {
        self.entry.is_off
    }

    /// Fails with the reason, which finishes the sentence "not imported, because …".
    pub(super) fn convert(
        &self,
        upstream: &str,
        root: &Path,
        variables: &mut Variables,
    ) -> Result<Converted, String> {
        if self.is_off() {
            return Err("it is disabled".into());
        }
        server::convert(&self.entry, upstream, root, variables)
    }
}
