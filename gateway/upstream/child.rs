//! A vendor's process: its own group, a scrubbed environment, and an end that leaves nothing behind.

use std::{
    ffi::OsStr,
    io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    process::{self, ChildStderr, ChildStdin, ChildStdout},
    time::timeout,
};

use super::{Cause, spec::Command};
use crate::sandbox::{self, CERTIFICATE_VARIABLES};

/// All that a child inherits, along with `LC_*` and where certificates are. `docs/upstreams.md` lists the same.
const INHERITED: [&str; 16] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

/// How long a child gets after its input closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(700);

/// Dropping it kills the whole group.
pub(super) struct Child {
    process: process::Child,
    group: Pid,
}

impl Child {
    pub fn spawn(command: &Command) -> Result<(Self, ChildStdin, ChildStdout, ChildStderr), Cause> {
        if !command.directory.is_dir() {
            return Err(Cause::new("its `cwd` is not a folder"));
        }
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Cause::new(sandbox::Error::NoProgram(command.program.clone().into())),
            _ => Cause::new(format_args!("cannot start `{}`: {error}", command.program)),
        };
        let mut builder =
            command.sandbox.wrap(builder(command).map_err(explain)?, &command.env).map_err(|error| {
                match error {
                    sandbox::Error::NoProgram(_) => explain(io::ErrorKind::NotFound.into()),
                    why => Cause::new(format_args!("its sandbox: {why}")),
                }
            })?;
        detach(&mut builder, command.sandbox.confines());
        Self::start(builder.into()).map_err(explain)
    }

    fn start(mut builder: process::Command) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        builder.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = builder.spawn()?;
        let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        match (group, process.stdin.take(), process.stdout.take(), process.stderr.take()) {
            (Some(group), Some(input), Some(output), Some(errors)) => {
                Ok((Self { process, group }, input, output, errors))
            }
            _ => Err(io::Error::other("it has no pipes")),
        }
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Call it after closing the child's input.
    pub async fn stop(mut self) -> Option<ExitStatus> {
        for signal in [Signal::TERM, Signal::KILL] {
            if let Ok(status) = timeout(GRACE, self.exited()).await {
                return status;
            }
            let _ = kill_process_group(self.group, signal);
        }
        timeout(GRACE, self.exited()).await.ok()?
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Also after a clean exit: launchers such as npx leave their own children behind.
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}

/// With the inherited variables only.
fn builder(command: &Command) -> io::Result<std::process::Command> {
    let program = match &command.program {
        name if name == "pinwall" => sandbox::own_binary()?,
        path if path.contains('/') => command.directory.join(path),
        name => PathBuf::from(name),
    };
    let mut builder = std::process::Command::new(program);
    builder
        .args(&command.args)
        .current_dir(&command.directory)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| is_inherited(name)));
    Ok(builder)
}

pub(super) fn is_inherited(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        INHERITED.contains(&name) || CERTIFICATE_VARIABLES.contains(&name) || name.starts_with("LC_")
    })
}

/// Has the child end with a gateway that is killed outright, even if it outlives its closed input. A
/// sandboxed one also loses any descriptor that the gateway itself was started with.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "only the child itself can ask for these")]
fn detach(builder: &mut std::process::Command, sandboxed: bool) {
    use std::os::unix::process::CommandExt;
    let ask = move || {
        // SAFETY: it takes no pointer, and closes nothing before `exec`.
        let mark = || unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        if sandboxed && mark() != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
    unsafe { builder.pre_exec(ask) };
}

#[cfg(not(target_os = "linux"))]
fn detach(_builder: &mut std::process::Command, _sandboxed: bool) {}
