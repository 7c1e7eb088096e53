//! An installation in a temporary folder, made with the gateway's own commands.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    client::Target,
    keys,
    mock::Mock,
    process::{Port, Server, output},
};

pub const READ: &str = "read";
pub const WRITE: &str = "write_non_idempotent";

pub struct Site {
    pub program: PathBuf,
    pub port: Port,
    admin: Port,
    folder: TempDir,
}

/// `PINWALL_BIN`, or else the release build, made now.
pub fn gateway() -> Result<PathBuf> {
    if let Some(program) = env::var_os("PINWALL_BIN") {
        return Ok(path::absolute(program)?);
    }
    let built = Command::new(env!("CARGO"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .args(["build", "--release", "--locked", "--message-format=json-render-diagnostics"])
        .stderr(std::process::Stdio::inherit())
        .output()?;
    ensure!(built.status.success(), "the gateway does not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let programs = messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.last().context("cargo built no program")
}

/// An upstream's table in `pinwall.toml`, to which more keys can be appended.
pub fn upstream(mock: &Mock, relay_core: Option<usize>) -> Result<String> {
    let connection = match mock.command(relay_core)? {
        Some(words) => format!("command = {}\nargs = {}", json!(words[0]), json!(words[1..])),
        None => format!("url = '{}'", mock.url()),
    };
    Ok(format!("[upstreams.{}]\n{connection}\n", mock.name))
}

/// A caller's table in a policy. An upstream's name is the scope that opens it.
pub fn caller(name: &str, scopes: &[&str]) -> String {
    let key = keys::fingerprint(name);
    format!("[callers.{name}]\ntenant = 'retail'\nkeys = ['{key}']\nscopes = {}\n", json!(scopes))
}

impl Site {
    pub fn new(program: &Path) -> Result<Self> {
        // Beside this program, as the system's temporary folder may be memory, where a sync costs nothing.
        let folder = TempDir::with_prefix_in("site-", env::current_exe()?.with_file_name(""))?;
        fs::create_dir(folder.path().join("policies"))?;
        Ok(Self { program: program.to_owned(), port: Port::reserve()?, admin: Port::reserve()?, folder })
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn target(&self) -> Target {
        Target { address: self.port.address, tls: None }
    }

    /// Writes `pinwall.toml`. The admin listener turns metrics on.
    pub fn configure(&self, tables: &str) -> Result<()> {
        let (listen, admin) = (self.port.address, self.admin.address);
        self.write("pinwall.toml", &format!("listen = '{listen}'\n[admin]\nlisten = '{admin}'\n{tables}"))
    }

    /// Replaces a file in one step, since a running gateway may read it at any time.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let draft = self.root().join("draft");
        fs::write(&draft, text)?;
        Ok(fs::rename(draft, self.root().join(name))?)
    }

    /// Gives these upstreams their access rules, and pins all that they list in one class.
    pub async fn publish(&self, upstreams: &[&str], class: &str) -> Result<()> {
        let rule = |name| {
            format!("[access.'{name}/*']\nowner = 'bench'\nscopes = ['{name}']\nwrite_scopes = ['{name}']\n")
        };
        self.write("policies/teams.toml", "[teams.bench]\non_call = 'bench@example.com'\n")?;
        self.write(&format!("policies/{class}.toml"), &upstreams.iter().map(rule).collect::<String>())?;
        self.run(&format!("fetch {}", upstreams.join(" "))).await?;
        let items = upstreams.join("/* ");
        self.run(&format!("publish {items}/* --side-effect {class} --reviewer bench")).await.map(drop)
    }

    pub async fn run(&self, arguments: &str) -> Result<Vec<u8>> {
        output(self.command(arguments)).await
    }

    pub async fn serve(&self, core: Option<usize>) -> Result<Server> {
        Server::start(self.command("serve"), &self.port, core, &self.root().join("pinwall.log")).await
    }

    fn command(&self, arguments: &str) -> Command {
        let mut pinwall = Command::new(&self.program);
        pinwall.arg("-C").arg(self.root()).args(arguments.split(' '));
        pinwall
    }
}
