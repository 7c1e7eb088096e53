//! Confines a vendor's process.
//!
//! The gateway works out a [`Plan`] and starts itself again as `pinwall confine`. That process gives up
//! whatever the plan does not grant, and then becomes the vendor's program. The baseline grants all but what
//! is protected, and a table only what it names.

mod baseline;
mod defaults;
mod grants;
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod kernel;
mod mounts;
mod notes;
mod own_folder;
mod paths;
mod plan;
mod protected;
#[cfg(target_os = "linux")]
mod syscalls;

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use baseline::Baseline;
pub use defaults::CERTIFICATE_VARIABLES;
use grants::Grants;
use own_folder::OwnFolder;
pub use plan::enter;
use plan::{Plan, Rules};
#[cfg(feature = "code")]
pub use protected::private_paths;

use crate::config::{Confinement, Folder, Reference, ResourceLimits};

/// They may hold the gateway's password, and are of no use without the network.
const PROXIES: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];

type Variables = BTreeMap<OsString, OsString>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{key}` grants {}, which {reason}", path.display())]
    Grant { key: &'static str, path: PathBuf, reason: String },
    #[error("this system cannot enforce {what}; {fix}")]
    Unenforceable { what: &'static str, fix: &'static str },
    #[error(
        "cannot apply {what}: {cause}; allow its system calls, or set `sandbox = false` to run unconfined"
    )]
    Refused { what: &'static str, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("there is no program `{}`; install it, or give its full path in `command`", .0.display())]
    NoProgram(PathBuf),
    #[error("cannot start {}: {cause}; {fix}", path.display())]
    Start { path: PathBuf, cause: io::Error, fix: &'static str },
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: Box<dyn std::error::Error + Send + Sync> },
}

/// What this kernel's Landlock can do beyond its first version. seccomp makes up for the last two.
#[derive(Clone, Copy)]
pub struct Support {
    /// Whether a file can be moved or linked to another folder: from Linux 5.19.
    pub moves: bool,
    /// From Linux 6.2.
    pub truncation: bool,
    /// From Linux 6.12.
    pub signals: bool,
}

/// One upstream's confinement, for one tenant.
pub struct Sandbox {
    confinement: Confinement,
    folder: Folder,
    own: OwnFolder,
    code: Option<Code>,
}

/// The folder of a pinned package and its dependencies.
enum Code {
    Installing(PathBuf),
    Installed(PathBuf),
}

impl Sandbox {
    pub fn new(upstream: &str, tenant: Option<&str>, confinement: &Confinement, folder: &Folder) -> Self {
        let own = OwnFolder::new(folder, upstream, tenant);
        Self { confinement: confinement.clone(), folder: folder.clone(), own, code: None }
    }

    /// For a package manager that fills `code`, with `scratch` as its own folder.
    ///
    /// It has the network and runs the vendor's scripts. So of a table's grants it keeps only the right to read
    /// those that hold something `needed`, such as a program, and never gets the server's data.
    pub fn for_install(
        confinement: &Confinement,
        folder: &Folder,
        scratch: &Path,
        code: &Path,
        needed: &[PathBuf],
    ) -> Self {
        let mut confinement = confinement.clone();
        if let Confinement::Table(table) = &mut confinement {
            table.read.retain(|grant| needed.iter().any(|path| path.starts_with(folder.locate(grant))));
            table.write.clear();
            (table.network, table.signals, table.limits) = (true, false, ResourceLimits::default());
        }
        let (own, code) = (OwnFolder::at(scratch), Some(Code::Installing(code.into())));
        Self { confinement, folder: folder.clone(), own, code }
    }

    /// Lets the process read its installed code.
    pub fn grant_code(&mut self, code: &Path) {
        self.code = Some(Code::Installed(code.into()));
    }

    /// Where the process can keep files, once this has returned.
    pub fn home(&self) -> Result<PathBuf, Error> {
        self.own.create().map(|()| self.own.home())
    }

    /// What it may change in the state, and what it may only read there.
    fn parts_of_state(&self) -> (Vec<PathBuf>, Option<&Path>) {
        let own = Vec::from(self.own.parts());
        match &self.code {
            Some(Code::Installing(code)) => ([own, vec![code.clone()]].concat(), None),
            Some(Code::Installed(code)) => (own, Some(code)),
            None => (own, None),
        }
    }

    pub fn confines(&self) -> bool {
        self.confinement != Confinement::Off
    }

    /// Whether the kernel can enforce it, and a table's grants expose nothing.
    pub fn check(&self) -> Result<Support, Error> {
        if let Confinement::Table(table) = &self.confinement {
            kernel::check(&table.limits)?;
            Grants::written(table, &self.folder)?;
        }
        kernel::support()
    }

    /// The folders in which the baseline lets nothing new be made, since they are above what it protects.
    pub fn closed_folders(&self) -> Vec<PathBuf> {
        match &self.confinement {
            Confinement::Baseline(settings) => {
                Baseline::new(settings, &self.folder, &[], None).closed_folders()
            }
            _ => Vec::new(),
        }
    }

    /// A command that runs `plain` confined. `env` is the upstream's own, which overrides all other variables.
    pub fn wrap(&self, mut plain: Command, env: &[(String, String)]) -> Result<Command, Error> {
        if self.confines() {
            kernel::support()?;
            self.own.create()?;
        }
        if is_pinwall(plain.get_program().as_ref())
            && plain.get_args().next().is_some_and(|it| it == "servers")
        {
            self.prepare_bundled(&mut plain)?;
        }
        let directory = plain.get_current_dir().unwrap_or(&self.folder.root).to_owned();
        let given = match &self.confinement {
            Confinement::Off => Vec::new(),
            Confinement::Baseline(_) => self.own.baseline_variables(directory.starts_with(&self.folder.root)),
            Confinement::Table(_) => vec![("HOME", self.own.home()), ("TMPDIR", self.own.tmp())],
        };
        // npm reads its variables in either case.
        let is_set = |name: &str| env.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        plain.envs(given.into_iter().filter(|(name, _)| !is_set(name))).envs(env.iter().cloned());

        let mut env: Variables =
            plain.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        let program = find_program(plain.get_program().as_ref(), &env, &directory);
        let (own, code) = self.parts_of_state();
        let (program, rules) = match &self.confinement {
            Confinement::Off => return Ok(plain),
            Confinement::Baseline(settings) => {
                own_folder::create_xdg_folders(&env);
                (program?, Rules::Baseline(Baseline::new(settings, &self.folder, &own, code)))
            }
            Confinement::Table(table) => {
                kernel::check(&table.limits)?;
                let is_proxy = |name: &OsStr| PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy));
                env.retain(|name, _| table.network || !is_proxy(name));
                let program = program?;
                let mut grants = Grants::complete(table, &self.folder, &own, &program, &env)?;
                grants.read.extend(code.and_then(|code| code.canonicalize().ok()));
                let (network, signals, limits) = (table.network, table.signals, table.limits);
                (program, Rules::Table { grants, network, signals, limits })
            }
        };
        let mut command =
            Plan { rules, tmp: self.own.tmp().into() }.command(&program, plain.get_args(), &env)?;
        command.current_dir(directory);
        Ok(command)
    }

    /// A bundled server keeps its data in its own folder however it is confined, so that `sandbox` can change.
    fn prepare_bundled(&self, plain: &mut Command) -> Result<(), Error> {
        self.own.create()?;
        if notes::uses_default_file(plain.get_args()) {
            notes::migrate(&self.folder, &self.own)?;
        }
        let references = match &self.confinement {
            Confinement::Off => Reference::load(&self.folder).unwrap_or_default().into(),
            Confinement::Baseline(settings) => settings.references.clone(),
            Confinement::Table(table) => table.references.clone(),
        };
        plain.envs([protected::private_paths_variable(&references, &self.folder)]);
        plain.env("PINWALL_STATE_DIR", self.own.home());
        Ok(())
    }
}

fn is_pinwall(program: &Path) -> bool {
    program.ends_with("pinwall") || own_binary().is_ok_and(|own| own == program)
}

/// The path that the gateway was started from, even after an upgrade has replaced the file.
pub fn own_binary() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map_or_else(|| path.clone(), |path| OsStr::from_bytes(path).into()))
}

pub fn find_program(name: &Path, env: &Variables, directory: &Path) -> Result<PathBuf, Error> {
    if name.is_absolute() && name.exists() {
        return Ok(name.into());
    }
    let search = env.get(OsStr::new("PATH")).map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str);
    let mut places = env::split_paths(search).map(|place| directory.join(place).join(name));
    let is_program =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    places.find(is_program).ok_or_else(|| Error::NoProgram(name.into()))
}

fn failed<E>(step: impl Into<String>) -> impl FnOnce(E) -> Error
where
    E: std::error::Error + Send + Sync + 'static,
{
    |cause| Error::Failed { step: step.into(), cause: cause.into() }
}
