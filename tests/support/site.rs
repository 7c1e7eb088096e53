//! A temporary installation.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;

/// An installation's folder, and the environment that its commands run in.
///
/// Settings are given as JSON merge patches and written at once, as TOML, to `pinwall.toml` and
/// `policies/main.toml`. Each patch rewrites its file, so it undoes what a command changed there.
pub struct Site {
    scratch: TempDir,
    documents: Mutex<BTreeMap<&'static str, Value>>,
    env: Mutex<BTreeMap<String, String>>,
    mocks: Mutex<Vec<Mock>>,
}

impl Site {
    /// Has the team `treasury` and the callers `alice` and `bob`, who see every upstream added later.
    pub fn new() -> Self {
        let site = Self::empty();
        site.configure(json!({"listen": "127.0.0.1:0"}));
        site.policy(json!({"teams": {"treasury": {"on_call": "treasury-oncall@example.com"}}}));
        site.caller("alice", json!({}));
        site.caller("bob", json!({}));
        site
    }

    /// Has no files at all.
    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("pinwall-test-").tempdir().unwrap();
        let site =
            Self { scratch, documents: Mutex::default(), env: Mutex::default(), mocks: Mutex::default() };
        fs::create_dir(site.root()).unwrap();
        site.env("PATH", &env::var("PATH").unwrap());
        site.env("HOME", site.scratch().to_str().unwrap());
        site
    }

    pub fn root(&self) -> PathBuf {
        self.scratch().join("site")
    }

    /// The folder around the installation. It is the commands' home and working directory.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Replaces a file of the installation in one step, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = tempfile::NamedTempFile::new_in(self.scratch()).unwrap();
        fs::write(&draft, content).unwrap();
        draft.persist(&path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root().join(name)).unwrap()
    }

    /// The text of every file under one of the installation's folders.
    pub fn files(&self, folder: &str) -> BTreeMap<PathBuf, String> {
        files_under(&self.root().join(folder))
    }

    /// Sets a variable for every later command.
    pub fn env(&self, name: &str, value: &str) {
        self.env.lock().insert(name.to_owned(), value.to_owned());
    }

    pub fn configure(&self, patch: Value) {
        self.patch("pinwall.toml", patch);
    }

    pub fn policy(&self, patch: Value) {
        self.patch("policies/main.toml", patch);
    }

    /// Patches `[upstreams.NAME]`.
    pub fn tune(&self, upstream: &str, patch: Value) {
        self.configure(json!({"upstreams": {upstream: patch}}));
    }

    /// Patches `[access."ITEM"]`.
    pub fn access(&self, item: &str, patch: Value) {
        self.policy(json!({"access": {item: patch}}));
    }

    /// Declares a caller of the tenant `retail` with both usual scopes and the key `api_key(name)`.
    pub fn caller(&self, name: &str, patch: Value) {
        let hash = hex::encode(digest(&SHA256, api_key(name).as_bytes()));
        let usual = json!({"tenant": "retail", "scopes": [READ_SCOPE, WRITE_SCOPE], "keys": [format!("sha256:{hash}")]});
        self.policy(json!({"callers": {name: patched(usual, patch)}}));
    }

    /// Adds an upstream's table, and a rule that opens it to the usual scopes.
    pub fn upstream(&self, name: &str, settings: Value) {
        let rule = json!({"owner": "treasury", "scopes": [READ_SCOPE], "write_scopes": [WRITE_SCOPE]});
        self.tune(name, settings);
        self.access(&format!("{name}/*"), rule);
    }

    /// Adds a mock upstream that offers nothing yet.
    pub fn mock(&self, name: &str, transport: Transport, revision: &'static str) -> Mock {
        let mock = self.spare_mock(name, transport, revision);
        self.upstream(name, mock.connection());
        mock
    }

    /// Starts a mock that no file names.
    pub fn spare_mock(&self, name: &str, transport: Transport, revision: &'static str) -> Mock {
        if transport == Transport::Https {
            let path = self.scratch().join("authority.pem");
            fs::write(&path, certificate_pem()).unwrap();
            self.env("SSL_CERT_FILE", path.to_str().unwrap());
        }
        let mock = Mock::start(name, transport, revision);
        self.mocks.lock().push(mock.clone());
        mock
    }

    /// Adds the mock upstream `bank` with these tools pinned.
    #[track_caller]
    pub fn bank(&self, transport: Transport, revision: &'static str, tools: &[&str]) -> Mock {
        let bank = self.mock("bank", transport, revision);
        self.pin_tools(&bank, tools);
        bank
    }

    /// Has the mock offer a `tool` of each name, and pins them. `rename` is `write_idempotent`, `transfer`
    /// and `deposit` are `write_non_idempotent`, `close` is `irreversible`, and any other is `read`.
    #[track_caller]
    pub fn pin_tools(&self, mock: &Mock, tools: &[&str]) {
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for &name in tools {
            let class = match name {
                "rename" => "write_idempotent",
                "transfer" | "deposit" => "write_non_idempotent",
                "close" => "irreversible",
                _ => "read",
            };
            mock.offer(tool(name));
            by_class.entry(class).or_default().push(format!("{}/{name}", mock.name()));
        }
        self.run(&["fetch", mock.name()]).exits(0);
        for (class, items) in &by_class {
            let items: Vec<_> = items.iter().map(String::as_str).collect();
            self.publish(&[&items[..], &["--side-effect", class]].concat()).exits(0);
        }
    }

    /// Fetches the item's upstream and publishes the item (or `UPSTREAM/*`) under this class.
    #[track_caller]
    pub fn pin(&self, item: &str, class: &str, flags: &[&str]) {
        self.run(&["fetch", item.split('/').next().unwrap()]).exits(0);
        self.publish(&[&[item, "--side-effect", class], flags].concat()).exits(0);
    }

    /// Runs `publish` with a reviewer's name added.
    #[track_caller]
    pub fn publish(&self, args: &[&str]) -> Output {
        self.run(&[&["publish", "--reviewer", "reviewer"], args].concat())
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        Process::spawn(&mut self.command(args)).finish()
    }

    /// `pinwall -C ROOT ARGS…`, with none of the test runner's environment but `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.arg("-C").arg(self.root()).args(args);
        command.current_dir(self.scratch()).env_clear().envs(self.env.lock().iter());
        command
    }

    #[track_caller]
    pub fn serve(&self) -> Gateway {
        Gateway::start(&mut self.command(&["serve"]))
    }

    /// Starts `serve --stdio` and greets it.
    #[track_caller]
    pub fn serve_stdio(&self, caller: &str, revision: &'static str) -> StdioClient {
        StdioClient::start(&mut self.command(&["serve", "--stdio", "--caller", caller]), revision, json!({}))
    }

    /// Makes every later `serve` listen on one port, for as long as the returned value lives.
    #[must_use]
    pub fn fix_port(&self) -> Port {
        let port = Port::reserve();
        self.configure(json!({"listen": port.address.to_string()}));
        port
    }

    /// The whole lines written to the audit files so far.
    pub fn audit(&self) -> Vec<Value> {
        let files = self.files(".pinwall/audit");
        let logs = files.iter().filter(|(path, _)| path.extension().is_some_and(|end| end == "jsonl"));
        logs.flat_map(|(_, text)| text.lines()).filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn patch(&self, name: &'static str, patch: Value) {
        let mut documents = self.documents.lock();
        let document = documents.entry(name).or_default();
        *document = patched(document.take(), patch);
        self.write(name, toml_edit::ser::to_string_pretty(document).unwrap());
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.mocks.lock().iter().for_each(Mock::shut);
    }
}

pub const READ_SCOPE: &str = "accounts.read";
pub const WRITE_SCOPE: &str = "accounts.write";

pub fn api_key(caller: &str) -> String {
    format!("test-key-of-{caller}")
}

/// The binary under test: `PINWALL_BIN`, or the one that Cargo built.
pub fn binary() -> PathBuf {
    let chosen = env::var_os("PINWALL_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_pinwall").into());
    std::path::absolute(chosen).unwrap()
}

/// The text of one of the project's own files.
#[track_caller]
pub fn shipped(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

pub fn files_under(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_under(&path));
        } else if let Ok(bytes) = fs::read(&path) {
            files.insert(path, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    files
}
