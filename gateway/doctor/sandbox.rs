//! How far each vendor's process is confined, what that costs it, and what stays open.

use std::path::{Path, PathBuf};

use rustix::{
    fs::{Access, access},
    process::geteuid,
};

use super::report::{Area, Report};
use crate::{
    config::{Confinement, Connection, Folder, Reference, Settings, Template},
    sandbox::{Sandbox, Support},
};

/// Returns the upstreams whose sandbox is refused.
pub fn check<'a>(
    settings: &'a Settings,
    references: &[Reference],
    folder: &Folder,
    report: &mut Report,
) -> Vec<&'a str> {
    let (mut unfit, mut kernel, mut closed, mut has_vendor) = (Vec::new(), None, None, false);
    for (name, upstream) in &settings.upstreams {
        let Connection::Stdio { command, args, .. } = &upstream.connection else { continue };
        let is_bundled = command.literal() == Some("pinwall");
        let sandbox = Sandbox::new(name, None, &upstream.sandbox, folder);
        let check = report.on(Area::Sandbox, name);
        if !sandbox.confines() {
            check.warning(
                "`sandbox = false`, so the server can read the gateway's secrets and grant approvals",
                "remove that line, or run the server under another account and reach it by `url`",
            );
            continue;
        }
        match sandbox.check() {
            Ok(support) => kernel = Some(support),
            Err(error) => {
                check.failed(error);
                unfit.push(name.as_str());
                continue;
            }
        }
        let has_network = if let Confinement::Table(table) = &upstream.sandbox {
            check.ok("this kernel enforces it, and its grants expose nothing");
            table.network
        } else {
            check.ok("the baseline keeps it from the state and the secret files, and from changing the installation");
            check_arguments(name, args, closed.get_or_insert_with(|| sandbox.closed_folders()), report);
            has_vendor |= !is_bundled;
            !is_bundled
        };
        if has_network && settings.anonymous.is_some() {
            report.on(Area::Sandbox, name).warning(
                "with the network, the server can call the gateway as the anonymous caller",
                "remove `anonymous` and give callers keys, or give the server a `sandbox` table without `network`",
            );
        }
    }
    if let Some(closed) = closed.filter(|closed| !closed.is_empty()) {
        let folders = Vec::from_iter(closed.iter().map(|path| path.to_string_lossy())).join(", ");
        report.on(Area::Sandbox, "baseline").ok(format_args!(
            "a server can make nothing new directly in a folder above what is protected: {folders}. \
             Each has its own TMPDIR and caches"
        ));
    }
    if has_vendor {
        check_openings(references, report);
    }
    if let Some(Support { moves: false, .. }) = kernel {
        report.on(Area::Sandbox, "kernel").warning(
            "before Linux 5.19, a confined server cannot move a file between folders, as uv does to install",
            "use a later kernel, or install the server beforehand and name its program in `command`",
        );
    }
    unfit
}

/// Such as a filesystem server that is given the whole home folder.
fn check_arguments(name: &str, args: &[Template], closed: &[PathBuf], report: &mut Report) {
    let paths = args.iter().filter_map(Template::literal).map(Path::new).filter(|path| path.is_absolute());
    for path in paths.filter_map(|path| path.canonicalize().ok()).filter(|path| closed.contains(path)) {
        report.on(Area::Sandbox, name).warning(
            format_args!(
                "it is given {}, but can make or replace files only in its subfolders",
                path.display()
            ),
            "give it a subfolder, or keep the installation and pinwall's binary outside that folder",
        );
    }
}

/// What a vendor's process under the baseline could use on this host.
fn check_openings(references: &[Reference], report: &mut Report) {
    const HELP: &str = "give each vendor's server a `sandbox` table";
    for Reference { key, .. } in references.iter().filter(|reference| reference.key.ends_with(".args")) {
        report.on(Area::Sandbox, key).warning(
            "every local process can read what is filled in to an argument, other vendors' among them",
            format_args!("if it is a secret, pass it in `env`, or {HELP}"),
        );
    }
    let session = format!("/run/user/{}/systemd/private", geteuid().as_raw());
    for socket in ["/var/run/docker.sock", &session] {
        if access(socket, Access::WRITE_OK).is_ok() {
            report.on(Area::Sandbox, "baseline").warning(
                format_args!("a server can have a program run unconfined by the service at {socket}"),
                format_args!("run the gateway under an account without that service, or {HELP}"),
            );
        }
    }
}
