//! The definition of `UPSTREAM/code:`: what was asked for, and the package manager's lock of it.

use std::collections::BTreeMap;

use super::schema::{entries, items, quoted};
use crate::{
    config::{Launch, Launcher, secrets::has_credential},
    json::{Object, Value},
    model::Digest,
};

#[derive(Clone, Copy)]
pub struct Lock<'a>(pub &'a Value);

/// How a lock stands to what `pinwall.toml` asks for now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agreement {
    Same,
    OtherVersions,
    OtherPackages,
}

/// One entry of a lock.
struct Package<'a> {
    name: &'a str,
    version: String,
    /// Where it comes from, unless that is the registry.
    address: Option<&'a str>,
    is_hashed: bool,
    entry: &'a Value,
}

impl<'a> Lock<'a> {
    /// From a `package-lock.json`.
    pub fn define_npm(launch: &Launch, lock: Value) -> Value {
        Value::object(heading(launch).into_iter().chain([("lock", lock)]))
    }

    /// From the output of `uv pip compile`, which was resolved for this version of Python and later ones.
    pub fn define_uv(launch: &Launch, python: &str, requirements: &str) -> Value {
        let joined = requirements.replace("\\\n", " ");
        let lines = joined.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let entry = |line: &str| {
            let mut parts = line.split("--hash=").map(str::trim);
            (parts.next().unwrap_or_default().to_owned(), Value::Array(parts.map(Value::from).collect()))
        };
        let lock = Value::Object(lines.map(entry).collect::<Object>());
        Value::object(heading(launch).into_iter().chain([("python", python.into()), ("lock", lock)]))
    }

    pub fn launcher(self) -> Option<Launcher> {
        self.0.get("launcher")?.as_str()?.parse().ok()
    }

    pub fn request(self) -> Vec<&'a str> {
        items(self.0, "request").iter().filter_map(Value::as_str).collect()
    }

    pub fn python(self) -> Option<&'a str> {
        self.0.get("python")?.as_str()
    }

    pub fn agreement(self, launch: &Launch) -> Agreement {
        let (locked, name) = (self.request(), |package| launch.launcher.source(package));
        let wanted = Vec::from_iter(launch.packages.iter().map(String::as_str));
        match self.launcher() {
            other if other != Some(launch.launcher) => Agreement::OtherPackages,
            _ if locked == wanted => Agreement::Same,
            _ if locked.first().copied().map(name) == wanted.first().copied().map(name) => {
                Agreement::OtherVersions
            }
            _ => Agreement::OtherPackages,
        }
    }

    /// Why installing it would not be sure to give the same bytes, or would put a secret in a pin.
    pub fn fault(self) -> Option<String> {
        let packages = self.packages();
        if packages.is_empty() {
            return Some("it is not a lock that npm or uv can install".into());
        }
        // In uv's file, another line could be an option.
        let is_one_line = |(requirement, hashes): (&str, &Value)| {
            requirement.starts_with(char::is_alphanumeric)
                && !requirement.contains(char::is_control)
                && !hashes.strings().any(|hash| hash.contains(char::is_whitespace))
        };
        if self.launcher() == Some(Launcher::Uvx) && !entries(self.0, "lock").all(is_one_line) {
            return Some("it holds something other than requirements".into());
        }
        packages.iter().find_map(|package| {
            let why = match package.address {
                Some(address) if has_credential(address) => "has a credential in its address",
                _ if !package.is_hashed && !package.is_commit() => "has neither a hash nor a commit",
                _ => return None,
            };
            Some(format!("the package {} {why}", quoted(package.name)))
        })
    }

    /// A line for each package, for a reviewer. It changes whenever the package's entry does.
    pub fn summary(self) -> BTreeMap<&'a str, String> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for Package { name, version, address, entry, .. } in self.packages() {
            let script = entry.get("hasInstallScript").map(|_| "runs an install script".to_owned());
            let address = address.map(|address| format!("from {address}"));
            let digest = format!("#{}", Digest::of(&entry.canonical()).short());
            let parts = [Some(version), address, script, Some(digest)].into_iter().flatten();
            lines.entry(name).or_default().push(Vec::from_iter(parts.filter(|it| !it.is_empty())).join(" "));
        }
        let request = ("(request)", self.request().join(" "));
        let python = self.python().map(|python| ("(python)", python.to_owned()));
        lines.into_iter().map(|(name, all)| (name, all.join(", "))).chain([request]).chain(python).collect()
    }

    pub fn package_count(self) -> usize {
        self.packages().len()
    }

    /// uv can demand a hash of every package only if none comes from git.
    pub fn has_commits(self) -> bool {
        self.packages().iter().any(Package::is_commit)
    }

    /// The files that the package manager installs from.
    pub fn files(self) -> Vec<(&'static str, String)> {
        let Some(lock) = self.0.get("lock") else { return Vec::new() };
        if self.launcher() == Some(Launcher::Npx) {
            // Nothing else, such as a script, since a reviewer is shown only the packages.
            let wanted = lock.pointer("/packages//dependencies").cloned().unwrap_or_default();
            let manifest = Value::object([("name", "pinned".into()), ("dependencies", wanted)]);
            return vec![("package.json", manifest.to_string()), ("package-lock.json", lock.to_string())];
        }
        let line = |(requirement, hashes): (&str, &Value)| {
            let hashes = hashes.as_array().unwrap_or_default().iter().filter_map(Value::as_str);
            hashes.fold(requirement.to_owned(), |line, hash| line + " --hash=" + hash) + "\n"
        };
        vec![("requirements.txt", entries(self.0, "lock").map(line).collect())]
    }

    /// The program that the launcher would choose: the one with the package's name, or for `npx` its only one.
    pub fn default_program(self) -> Option<&'a str> {
        if self.launcher() == Some(Launcher::Uvx) {
            let source = |address| Launcher::Uvx.source(address);
            let (wanted, mut packages) = (self.request().first().copied().map(source), self.packages());
            packages.retain(|package| package.address.is_some());
            // uv may write an address otherwise than it was given.
            let is_only_one = packages.len() == 1;
            return packages
                .iter()
                .find(|it| is_only_one || it.address.map(source) == wanted)
                .map(|it| it.name);
        }
        let packages = self.0.pointer("/lock/packages")?;
        let (name, _) = entries(packages.get("")?, "dependencies").next()?;
        let programs = Vec::from_iter(entries(packages.get(&format!("node_modules/{name}"))?, "bin"));
        let first = programs.first().filter(|(_, file)| programs.iter().all(|(_, other)| other == file));
        let namesake = programs.iter().find(|(program, _)| name.rsplit('/').next() == Some(program));
        first.or(namesake).map(|(program, _)| *program)
    }

    fn packages(self) -> Vec<Package<'a>> {
        match (self.launcher(), self.0.get("lock")) {
            (Some(Launcher::Npx), Some(lock)) => {
                entries(lock, "packages").filter(|(path, _)| !path.is_empty()).map(Package::of_npm).collect()
            }
            (Some(Launcher::Uvx), _) => entries(self.0, "lock").map(Package::of_uv).collect(),
            _ => Vec::new(),
        }
    }
}

impl<'a> Package<'a> {
    fn of_npm((path, entry): (&'a str, &'a Value)) -> Self {
        let text = |key| entry.get(key).and_then(Value::as_str);
        // An alias is installed under another name than its own.
        let alias = text("name").map(|name| format!("{name}@")).unwrap_or_default();
        Self {
            name: path.rsplit("node_modules/").next().unwrap_or(path),
            version: alias + text("version").unwrap_or_default(),
            address: text("resolved"),
            // A bundled package comes in its parent's archive.
            is_hashed: text("integrity").is_some() || entry.get("inBundle").is_some(),
            entry,
        }
    }

    fn of_uv((requirement, entry): (&'a str, &'a Value)) -> Self {
        let (name, rest) = requirement.split_at(requirement.find([' ', '=']).unwrap_or(requirement.len()));
        let address = rest.strip_prefix(" @ ");
        Self {
            name,
            version: if address.is_some() { "" } else { rest.trim_start_matches('=') }.to_owned(),
            address: address.and_then(|address| address.split(' ').next()),
            is_hashed: entry.as_array().is_some_and(|hashes| !hashes.is_empty()),
            entry,
        }
    }

    fn is_commit(&self) -> bool {
        let is_id = |part: &str| part.len() == 40 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.address.is_some_and(|address| address.starts_with("git") && address.split(['#', '@']).any(is_id))
    }
}

fn heading(launch: &Launch) -> [(&'static str, Value); 2] {
    let request = launch.packages.iter().map(|package| package.as_str().into());
    [("launcher", launch.launcher.as_str().into()), ("request", Value::Array(request.collect()))]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_ref_of_a_repository_is_another_version() {
        use Agreement::{OtherPackages, OtherVersions};
        use Launcher::{Npx, Uvx};
        for (launcher, locked, wanted, expected) in [
            (Npx, "github:o/r#v1", "github:o/r#v2", OtherVersions),
            (Npx, "o/r", "o/r#v2", OtherVersions),
            (Npx, "github:o/r#v1", "github:o/s#v1", OtherPackages),
            (Uvx, "git+ssh://git@h/r", "git+ssh://git@h/r@fix/it", OtherVersions),
            (
                Uvx,
                "a @ git+https://h/r@v1#subdirectory=a",
                "a @ git+https://h/r@v2#subdirectory=a",
                OtherVersions,
            ),
            (Uvx, "git+https://h/r@v1#subdirectory=a", "git+https://h/r@v1#subdirectory=b", OtherPackages),
            (Uvx, "git+ssh://git@h/r", "git+ssh://git@i/r", OtherPackages),
            (Uvx, "https://h/@a/a.whl", "https://h/@b/b.whl", OtherPackages),
        ] {
            let definition = json!({"launcher": launcher.as_str(), "request": [locked]}).into();
            let (packages, options) = (vec![wanted.into()], Vec::new());
            let launch = Launch {
                launcher,
                packages,
                program: None,
                prefers_installed: false,
                options,
                server_args: 0,
            };
            assert_eq!(Lock(&definition).agreement(&launch), expected, "{wanted}");
        }
    }

    #[test]
    fn every_package_needs_a_hash_or_a_commit_and_none_may_hold_a_credential() {
        let commit = "0123456789".repeat(4);
        let npm = |entry| json!({"launcher": "npx", "lock": {"packages": {"": {}, "node_modules/a": entry}}});
        let uv = |requirement: String, hashes| json!({"launcher": "uvx", "lock": {requirement: hashes}});
        for (definition, is_sound) in [
            (npm(json!({"integrity": "sha512-x"})), true),
            (npm(json!({"resolved": format!("git+ssh://git@h/a.git#{commit}")})), true),
            (npm(json!({"version": "1.0.0"})), false),
            (npm(json!({"resolved": "git+ssh://git@h/a.git#main"})), false),
            (npm(json!({"integrity": "sha512-x", "resolved": "https://u:p@h/a.tgz"})), false),
            (uv("a==1 ; os_name == 'posix'".into(), json!(["sha256:x"])), true),
            (uv(format!("a @ git+https://h/a@{commit}"), json!([])), true),
            (uv("a==1".into(), json!([])), false),
            (uv("--index-url https://h".into(), json!(["sha256:x"])), false),
            (uv("a==1".into(), json!(["sha256:x\nb==1"])), false),
            (json!({"name": "code:"}), false),
        ] {
            assert_eq!(Lock(&definition.clone().into()).fault().is_none(), is_sound, "{definition}");
        }
    }
}
