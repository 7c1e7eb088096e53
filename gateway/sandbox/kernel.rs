//! Linux: Landlock for files and signals, seccomp for the rest, no capabilities, and resource limits.

use std::{fs, io, os::fd::AsRawFd, path::Path};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::{
    fs::{FileType, Mode, OFlags, fstat, open},
    process::{Resource, Rlimit, getrlimit, getuid, setrlimit},
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};

use super::{Error, Plan, failed, syscalls};
use crate::config::ResourceLimits;

/// The first that covers truncation.
const FILES: ABI = ABI::V3;

pub(super) fn check(signals: bool, limits: &ResourceLimits) -> Result<(), Error> {
    if limits.processes.is_some() && getuid().is_root() {
        let fix = "run the gateway under an account of its own, or remove the key";
        return Err(Error::Unenforceable { what: "`processes` on root", fix });
    }
    ruleset(signals).map(drop)
}

pub(super) fn confine(plan: &Plan) -> Result<(), Error> {
    let mut rules = ruleset(plan.signals)?;
    let (read, all) = (AccessFs::from_read(FILES), AccessFs::from_all(FILES));
    for path in &plan.grants.read {
        rules = allow(rules, path, read)?;
    }
    for path in &plan.grants.write {
        rules = allow(rules, path, all & !(AccessFs::MakeBlock | AccessFs::MakeChar))?;
    }
    rules = allow(rules, format!("/proc/{}", std::process::id()).as_ref(), read)?;
    // This also sets `no_new_privs`, under which not even root gets its capabilities back by `exec`.
    rules.restrict_self().map_err(failed("apply the Landlock rules"))?;

    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .map_err(failed("drop capabilities"))?;
    syscalls::restrict(plan.network)?;
    limit(&plan.limits)
}

/// Left to itself, the crate drops whatever the kernel does not know.
fn ruleset(signals: bool) -> Result<RulesetCreated, Error> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut ruleset = strict.handle_access(AccessFs::from_all(FILES)).map_err(|_| Error::Unenforceable {
        what: "limits on files",
        fix: "use Linux 6.2 or later, with `landlock` among its security modules and its system calls allowed",
    })?;
    if !signals {
        ruleset = ruleset.scope(Scope::Signal).map_err(|_| Error::Unenforceable {
            what: "limits on signals",
            fix: "use Linux 6.12 or later, or set `signals = true` and accept that the server can stop the gateway",
        })?;
    }
    ruleset.create().map_err(failed("create the Landlock rules"))
}

/// The gateway checked a path with no links in it, so one that has appeared since is refused.
fn allow(rules: RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> Result<RulesetCreated, Error> {
    let step = || format!("grant {}", path.display());
    let file = open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(failed(step()))?;
    // Not by `openat2`, which systemd's `RestrictSUIDSGID` takes away.
    if fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(failed(step()))? != path {
        return Err(failed(step())(io::Error::other("it has just been replaced by a link")));
    }
    let is_folder = FileType::from_raw_mode(fstat(&file).map_err(failed(step()))?.st_mode).is_dir();
    let access = if is_folder { access } else { access & AccessFs::from_file(FILES) };
    rules.add_rule(PathBeneath::new(file, access)).map_err(failed(step()))
}

fn limit(limits: &ResourceLimits) -> Result<(), Error> {
    let wanted = [
        (Resource::Core, Some(0)),
        (Resource::Cpu, limits.cpu_seconds),
        (Resource::Fsize, limits.file_size),
        (Resource::Nofile, limits.open_files),
        (Resource::Nproc, limits.processes),
        // Not the address space, of which Node and the JVM reserve gigabytes that they never use.
        (Resource::Data, limits.memory),
    ];
    for (resource, most) in wanted {
        let Some(most) = most else { continue };
        let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })
            .map_err(failed("set a resource limit"))?;
    }
    Ok(())
}
