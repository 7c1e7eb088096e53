//! Which packages an `npx` or `uvx` command line runs.

use std::path::Path;

use super::{Connection, Template, UpstreamSettings, secrets::has_credential};
use crate::model::words;

/// A program, and a word that may come anywhere after it. One that ends in `:` is the start of a word.
const LAUNCHERS: [&str; 16] = [
    "npx",
    "uvx",
    "bunx",
    "pnpx",
    "bun x",
    "deno jsr:",
    "deno npm:",
    "npm exec",
    "npm x",
    "pipx run",
    "pnpm dlx",
    "uv --with",
    "uv --with-requirements",
    "uv -w",
    "uv tool",
    "yarn dlx",
];

words! {
    pub enum Launcher {
        Npx = "npx",
        Uvx = "uvx",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launch {
    pub launcher: Launcher,
    /// As the package manager takes them. The server's own is the first.
    pub packages: Vec<String>,
    /// `None` where the package says which of its programs runs.
    pub program: Option<String>,
    /// Whether the launcher would run a package of that name which is installed on the host.
    pub prefers_installed: bool,
    /// The launcher's options, as the variables that mean the same.
    pub options: Vec<(String, Template)>,
    /// Where the server's own arguments begin in `args`.
    pub server_args: usize,
}

/// Why an upstream's code cannot be pinned.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unpinnable {
    #[error("neither `npx` nor `uvx` starts it")]
    NoLauncher,
    #[error("it has `pin_code = false`")]
    TurnedOff,
    #[error("`{0}` starts it, and only a `command` that is plain `npx` or `uvx` can be pinned")]
    OtherLauncher(&'static str),
    #[error("the launcher's option `{0}` has no counterpart in a pinned install")]
    Option(String),
    #[error("`args` names no package")]
    NoPackage,
    #[error("its package is a local path")]
    Local,
    #[error("one of its packages is a local path")]
    PartlyLocal,
    #[error("its package is named with a placeholder or a credential")]
    Secret,
}

enum Flag {
    /// It makes no difference to which code runs.
    Idle,
    /// A variable, and its value if the option takes none.
    Variable(&'static str, Option<&'static str>),
    Package,
    Extra,
}

impl UpstreamSettings {
    /// Reads no variable: what is pinned must be the same on every host.
    pub fn launch(&self) -> Result<Launch, Unpinnable> {
        let Some((program, args)) = self.command_line() else { return Err(Unpinnable::NoLauncher) };
        match (program.parse(), launcher_among(&program, &args)) {
            (Err(_), None) => Err(Unpinnable::NoLauncher),
            _ if !self.pin_code => Err(Unpinnable::TurnedOff),
            (Ok(launcher), _) => Launch::read(launcher, &args),
            (Err(_), Some(other)) => Err(Unpinnable::OtherLauncher(other)),
        }
    }

    /// Whether it runs a container's image by a name that can come to mean another.
    pub fn runs_image_by_tag(&self) -> bool {
        self.command_line().is_some_and(|(program, args)| {
            ["docker", "podman", "nerdctl"].contains(&&*program)
                && args.iter().any(|arg| arg == "run")
                && !args.iter().any(|arg| arg.contains("@sha256:") || arg.starts_with("sha256:"))
        })
    }

    fn command_line(&self) -> Option<(String, Vec<String>)> {
        let Connection::Stdio { command, args, .. } = &self.connection else { return None };
        let program = Path::new(&command.to_string()).file_name()?.to_str()?.to_owned();
        Some((program, args.iter().map(ToString::to_string).collect()))
    }
}

/// Wherever it stands: after `env`, in a shell's script or as a placeholder's default.
fn launcher_among(program: &str, args: &[String]) -> Option<&'static str> {
    let line = format!("{program} {}", args.join(" ")).replace(":-", " ");
    let words = Vec::from_iter(line.split(|c: char| c.is_whitespace() || "\"'`;&|(){}=".contains(c)));
    LAUNCHERS.into_iter().find(|launcher| {
        let (program, verb) = launcher.split_once(' ').unwrap_or((launcher, ""));
        let mut rest = words.iter();
        rest.any(|word| word.rsplit('/').next() == Some(program))
            && (verb.is_empty()
                || rest.any(|word| *word == verb || verb.ends_with(':') && word.starts_with(verb)))
    })
}

impl Launch {
    fn read(launcher: Launcher, args: &[String]) -> Result<Self, Unpinnable> {
        let (mut packages, mut extras, mut options) =
            (Vec::new(), Vec::new(), Vec::<(String, Template)>::new());
        let mut rest = args.iter().map(String::as_str);
        let command = loop {
            let word = rest.next().ok_or(Unpinnable::NoPackage)?;
            if !word.starts_with('-') {
                break word;
            }
            let (name, attached) = word.split_once('=').map_or((word, None), |(name, it)| (name, Some(it)));
            let unknown = || Unpinnable::Option(name.to_owned());
            let mut value = || attached.or_else(|| rest.next()).ok_or(Unpinnable::NoPackage);
            match launcher.flag(name).ok_or_else(unknown)? {
                Flag::Idle => {}
                Flag::Package => packages.push(value()?),
                Flag::Extra => extras.push(value()?),
                Flag::Variable(variable, fixed) => {
                    let mut text = fixed.map_or_else(value, Ok)?.to_owned();
                    // uv takes several indexes in one variable.
                    if let Some(at) = options.iter().position(|(earlier, _)| earlier == variable) {
                        text = format!("{} {text}", options.remove(at).1);
                    }
                    options.push((variable.to_owned(), text.parse().map_err(|_| unknown())?));
                }
            }
        };
        let program = match launcher {
            Launcher::Npx => (!packages.is_empty()).then_some(command),
            // A bare address does not say what its package is called.
            Launcher::Uvx if packages.is_empty() => {
                let name = command.split_once('@').map_or(command, |(name, _)| name.trim_end());
                (!name.contains(':')).then(|| launcher.package_name(name))
            }
            Launcher::Uvx => Some(command),
        };
        packages.extend(packages.is_empty().then_some(command));
        packages.extend(extras);
        let server_args = args.len() - rest.len();
        let prefers_installed = matches!(packages[..], [name] if launcher.package_name(name) == name && !name.contains(':'))
            && match launcher {
                Launcher::Npx => program.is_none(),
                Launcher::Uvx => !args[..server_args].iter().any(|arg| arg == "--isolated"),
            };
        let packages = Vec::from_iter(packages.into_iter().map(|package| launcher.requirement(package)));
        if packages.contains(&Err(Unpinnable::Local))
            && packages.iter().any(|it| *it != Err(Unpinnable::Local))
        {
            return Err(Unpinnable::PartlyLocal);
        }
        Ok(Self {
            launcher,
            packages: packages.into_iter().collect::<Result<_, _>>()?,
            prefers_installed,
            program: program.map(str::to_owned),
            options,
            server_args,
        })
    }
}

impl Launcher {
    pub fn package_manager(self) -> &'static str {
        match self {
            Self::Npx => "npm",
            Self::Uvx => "uv",
        }
    }

    /// Whether the package manager reads this variable.
    pub fn owns(self, variable: &str) -> bool {
        match self {
            Self::Npx => variable.to_ascii_lowercase().starts_with("npm_config_"),
            Self::Uvx => variable.starts_with("UV_"),
        }
    }

    /// Without its version. An address stands whole.
    pub fn package_name(self, package: &str) -> &str {
        let ends: &[char] = match self {
            _ if package.contains(':') => return package,
            Self::Npx => &['@'],
            Self::Uvx => &['@', '[', '<', '>', '=', '!', '~', ';', ' '],
        };
        let end = package.char_indices().skip(1).find(|(_, c)| ends.contains(c));
        end.map_or(package, |(at, _)| &package[..at])
    }

    /// What all versions of a package have in common: its name, or its address without git's ref.
    pub fn source(self, package: &str) -> String {
        if self == Self::Npx {
            return self
                .package_name(package.split_once('#').map_or(package, |(source, _)| source))
                .to_owned();
        }
        let (address, fragment) = package.split_at(package.find('#').unwrap_or(package.len()));
        // An `@` before the path belongs to a user's name.
        let path = address.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        match path.and_then(|(_, path)| path.rsplit_once('@')).filter(|_| address.contains("git+")) {
            Some((_, reference)) => format!("{}{fragment}", &address[..address.len() - reference.len() - 1]),
            None => self.package_name(package).to_owned(),
        }
    }

    fn requirement(self, package: &str) -> Result<String, Unpinnable> {
        if package.contains("${") || has_credential(package) {
            return Err(Unpinnable::Secret);
        }
        let is_archive = [".tgz", ".tar.gz", ".whl", ".zip"].iter().any(|end| package.ends_with(end));
        if package.starts_with(['.', '/', '~'])
            || package.contains("file:")
            || is_archive && !package.contains(':')
        {
            return Err(Unpinnable::Local);
        }
        if package.is_empty() || package.starts_with('-') || package.contains(char::is_control) {
            return Err(Unpinnable::NoPackage);
        }
        Ok(match package.split_once('@').filter(|_| self == Self::Uvx && !package.contains(':')) {
            Some((name, "latest")) => name.to_owned(),
            Some((name, version)) => format!("{name}=={version}"),
            None => package.to_owned(),
        })
    }

    fn flag(self, name: &str) -> Option<Flag> {
        let takes = |variable| Flag::Variable(variable, None);
        Some(match (self, name) {
            (_, "--" | "-q" | "--quiet") => Flag::Idle,
            (Self::Npx, "-y" | "--yes" | "-s" | "--silent" | "--prefer-online" | "--prefer-offline") => {
                Flag::Idle
            }
            (Self::Npx, "-p" | "--package") | (Self::Uvx, "--from") => Flag::Package,
            (Self::Npx, "--registry") => takes("npm_config_registry"),
            (Self::Npx, "--loglevel") => takes("npm_config_loglevel"),
            (Self::Npx, "--ignore-scripts") => Flag::Variable("npm_config_ignore_scripts", Some("true")),
            (Self::Uvx, "--isolated" | "--refresh" | "-n" | "--no-cache" | "--no-progress") => Flag::Idle,
            (Self::Uvx, "-w" | "--with") => Flag::Extra,
            (Self::Uvx, "-p" | "--python") => takes("UV_PYTHON"),
            (Self::Uvx, "-i" | "--index-url" | "--default-index") => takes("UV_DEFAULT_INDEX"),
            (Self::Uvx, "--index" | "--extra-index-url") => takes("UV_INDEX"),
            (Self::Uvx, "--index-strategy") => takes("UV_INDEX_STRATEGY"),
            (Self::Uvx, "--prerelease") => takes("UV_PRERELEASE"),
            (Self::Uvx, "--exclude-newer") => takes("UV_EXCLUDE_NEWER"),
            (Self::Uvx, "--native-tls") => Flag::Variable("UV_NATIVE_TLS", Some("true")),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<String, Unpinnable> {
        let words = Vec::from_iter(line.split(' ').map(str::to_owned));
        let Launch { packages, program, options, server_args, .. } =
            Launch::read(words[0].parse().unwrap(), &words[1..])?;
        let options = Vec::from_iter(options.iter().map(|(name, value)| format!("{name}={value}")));
        let parts = [&packages[..], program.as_slice(), &options, &words[1 + server_args..]];
        Ok(parts.map(|part| part.join(" ")).join("|"))
    }

    #[test]
    fn the_launchers_words_are_told_from_the_servers() {
        for (line, expected) in [
            ("npx -y @a/b@latest -y /srv", "@a/b@latest|||-y /srv"),
            ("npx --registry=${R} -p a --package=b@1 run x", "a b@1|run|npm_config_registry=${R}|x"),
            ("uvx a[cli]@1.2 --from x", "a[cli]==1.2|a||--from x"),
            (
                "uvx -w c --index i --index j --from git+ssh://git@h/r@v1 b",
                "git+ssh://git@h/r@v1 c|b|UV_INDEX=i j|",
            ),
            ("uvx -p 3.12 -- a@latest", "a|a|UV_PYTHON=3.12|"),
        ] {
            assert_eq!(read(line).unwrap(), expected);
        }
    }

    #[test]
    fn what_a_lock_could_not_hold_is_not_pinned() {
        for (line, why) in [
            ("npx -y", Unpinnable::NoPackage),
            ("npx ./server", Unpinnable::Local),
            ("npx a@${VERSION}", Unpinnable::Secret),
            ("uvx --from git+https://token@h/r a", Unpinnable::Secret),
            ("uvx --with-editable=. a", Unpinnable::Option("--with-editable".into())),
        ] {
            assert_eq!(read(line), Err(why));
        }
    }
}
