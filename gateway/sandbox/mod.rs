//! Confines a vendor's process.
//!
//! The gateway works out a [`Plan`] and starts itself again as `pinwall confine`. That process gives up
//! whatever the plan does not grant, and then becomes the vendor's program.

mod defaults;
mod grants;
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod kernel;
mod paths;
#[cfg(target_os = "linux")]
mod syscalls;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    env,
    fs::DirBuilder,
    io,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

pub use defaults::CERTIFICATE_VARIABLES;
use grants::Grants;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::config::{Folder, ResourceLimits, SandboxSettings};

/// Unlike arguments, a variable cannot be read by other accounts.
const PLAN_VARIABLE: &str = "PINWALL_SANDBOX_PLAN";
/// They may hold the gateway's password, and are of no use without the network.
const PROXIES: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{key}` grants {}, which {reason}", path.display())]
    Grant { key: &'static str, path: PathBuf, reason: String },
    #[error("this system cannot enforce {what}; {fix}")]
    Unenforceable { what: &'static str, fix: &'static str },
    #[error("there is no program `{}`; install it, or give its full path in `command`", .0.display())]
    NoProgram(PathBuf),
    #[error("cannot start {}: {cause}; add it and its interpreter to `read` in the sandbox", path.display())]
    Start { path: PathBuf, cause: io::Error },
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: Box<dyn std::error::Error + Send + Sync> },
}

/// One upstream's sandbox, for one tenant.
pub struct Sandbox {
    settings: SandboxSettings,
    folder: Folder,
    /// Holds `home` and `tmp`, the only part of the state that the process can reach.
    own: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    grants: Grants,
    network: bool,
    signals: bool,
    limits: ResourceLimits,
}

impl Sandbox {
    pub fn new(upstream: &str, tenant: Option<&str>, settings: &SandboxSettings, folder: &Folder) -> Self {
        let tenant = tenant.map(|tenant| format!(".{}", utf8_percent_encode(tenant, NON_ALPHANUMERIC)));
        let own = folder.state.join("sandbox").join(format!("{upstream}{}", tenant.unwrap_or_default()));
        Self { settings: settings.clone(), folder: folder.clone(), own }
    }

    pub fn home(&self) -> PathBuf {
        self.own.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.own.join("tmp")
    }

    /// Whether the kernel can enforce it, and its grants expose nothing.
    pub fn check(&self) -> Result<(), Error> {
        kernel::check(self.settings.signals, &self.settings.limits)?;
        Grants::written(&self.settings, &self.folder).map(drop)
    }

    /// A command that runs `plain`'s program, with its arguments and variables, confined.
    pub fn wrap(&self, plain: &Command) -> Result<Command, Error> {
        let SandboxSettings { network, signals, limits, .. } = self.settings;
        kernel::check(signals, &limits)?;
        let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        let env = plain.get_envs().filter_map(|(name, value)| Some((text(name), text(value?))));
        let env =
            env.filter(|(name, _)| network || !PROXIES.contains(&&*name.to_ascii_uppercase())).collect();
        let directory = plain.get_current_dir().unwrap_or(&self.folder.root);
        let program = find_program(plain.get_program().as_ref(), &env, directory)?;

        let own = [self.home(), self.tmp()];
        for path in &own {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
            made.map_err(failed(format!("create {}", path.display())))?;
        }
        let grants = Grants::complete(&self.settings, &self.folder, &own, &program, &env)?;
        let args = plain.get_args().map(text).collect();
        let plan = Plan { program, args, env, grants, network, signals, limits };

        // The vendor's variables travel inside the plan: `LD_PRELOAD` would act before the confinement.
        // This path names the running binary even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("pinwall").arg("confine").current_dir(directory).env_clear();
        command.env(PLAN_VARIABLE, serde_json::to_string(&plan).map_err(failed("write the plan"))?);
        Ok(command)
    }
}

/// Carries out the plan in the environment. Call it while the process has one thread.
pub fn enter() -> Result<Infallible, Error> {
    let plan = env::var(PLAN_VARIABLE).map_err(failed("find a plan, which only the gateway supplies"))?;
    let plan: Plan = serde_json::from_str(&plan).map_err(failed("read the plan"))?;
    let mut command = Command::new(&plan.program);
    command.args(&plan.args).env_clear().envs(&plan.env);
    kernel::confine(&plan)?;
    Err(Error::Start { cause: command.exec(), path: plan.program })
}

fn find_program(name: &Path, env: &BTreeMap<String, String>, directory: &Path) -> Result<PathBuf, Error> {
    let search = env.get("PATH").map_or("/usr/bin:/bin", String::as_str);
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
