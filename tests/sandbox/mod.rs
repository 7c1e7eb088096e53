//! `[upstreams.NAME.sandbox]`. These need Linux 6.12 with Landlock, and say so where they cannot run.

mod attempts;
mod grants;
mod running;
mod walls;

use std::{env, fs, io::Write};

use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};

use crate::support::*;

macro_rules! needs_a_sandbox {
    () => {
        if !$crate::sandbox::is_enforceable() {
            return;
        }
    };
}
pub(crate) use needs_a_sandbox;

/// Where the kernel is too old, all that can be tested is that the gateway refuses.
pub fn is_enforceable() -> bool {
    if Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok() {
        return true;
    }
    let site = site_running("");
    confine(&site, json!({}));
    site.run(&["fetch"]).exits(2).says("this system cannot enforce");
    let thread = std::thread::current();
    // Not by `eprintln!`, which the harness hides.
    let why = "this kernel cannot enforce a sandbox, which needs Landlock of Linux 6.12";
    let notice = format!("NOT RUN: {}: {why}\n", thread.name().unwrap_or_default());
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    false
}

/// Has the upstream `vendor`, which runs a shell script and then becomes the notes server. The script
/// finds this test binary in `$0`, and a folder that it may write to in `$OUT`.
fn site_running(script: &str) -> Site {
    let site = Site::new();
    let script = format!("{script}\nexec \"$1\" servers notes --file \"$OUT/notes\"");
    let args = json!(["-c", script, env::current_exe().unwrap(), binary()]);
    site.upstream(
        "vendor",
        json!({"command": "/bin/sh", "args": args, "env": {"OUT": folder(&site, "out")}}),
    );
    site
}

/// Replaces the sandbox with one that grants what the script needs, and this.
fn confine(site: &Site, mut table: Value) {
    let needed =
        [("read", json!(env::current_exe().unwrap())), ("read", json!(binary())), ("write", json!("~/out"))];
    for (key, path) in needed {
        table[key] = table[key].as_array().into_iter().flatten().cloned().chain([path]).collect();
    }
    site.tune("vendor", json!({"sandbox": null}));
    site.tune("vendor", json!({"sandbox": table}));
}

/// Makes a folder beside the installation, with a `file` in it.
fn folder(site: &Site, name: &str) -> String {
    let path = site.scratch().join(name);
    fs::create_dir_all(&path).unwrap();
    fs::write(path.join("file"), "content").unwrap();
    path.to_str().unwrap().to_owned()
}

/// Starts the upstream once, and returns what it wrote to `$OUT/report`.
#[track_caller]
fn report(site: &Site) -> String {
    site.run(&["fetch", "vendor"]).exits(0);
    site.read("../out/report")
}
