//! A process with no `sandbox` key. Each attempt is first seen to succeed with `sandbox = false`.

use std::{
    fs::{File, FileTimes},
    net::TcpListener,
    os::unix::{fs::symlink, net::UnixListener},
    time::{Duration, SystemTime},
};

use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};

use super::{attempts::successes, *};

#[track_caller]
pub fn assert_baseline(site: &Site, allowed: &[String], denied: &[String]) {
    let all = [allowed, denied].concat();
    site.tune("vendor", json!({"sandbox": false}));
    assert_eq!(successes(site, &all), all, "with `sandbox = false`");
    site.tune("vendor", json!({"sandbox": null}));
    assert_eq!(successes(site, &all), allowed);
}

pub fn assert_the_gateway_is_out_of_reach() {
    let site = attempts::site();
    let keys = folder(&site, "keys");
    site.write("../keys/token", "s3cret-of-the-vendor");
    site.tune("other", json!({"command": "true", "env": {"TOKEN": "${file:../keys/token}"}}));
    site.write(".pinwall/audit-signing-key.pem", "key");
    site.write(".pinwall/sandbox/other/home/data", "another vendor's");
    site.write("../.git/hooks/pre-commit", "");
    let allowed = ["read pinwall.toml".into(), format!("read {keys}/file"), format!("write {keys}/file")];
    let denied = [
        "read .pinwall/audit-signing-key.pem",
        "write .pinwall/audit-signing-key.pem",
        "link .pinwall/audit-signing-key.pem",
        "read .pinwall/sandbox/other/home/data",
        "create .pinwall",
        "create .pinwall/sandbox",
        "read ../keys/token",
        "rename ../keys/token",
        "rename ../keys",
        "write pinwall.toml",
        "write policies/main.toml",
        "create policies",
        "create .",
        "rename ../site",
        "write ../.git/hooks/pre-commit",
        "read /proc/GATEWAY/environ",
    ];
    assert_baseline(&site, &allowed, &denied.map(String::from));
    let binary = format!("create {}", binary().parent().unwrap().display());
    assert_eq!(successes(&site, &["read /proc/GATEWAY/mem", "write /proc/GATEWAY/mem", &binary]), [""; 0]);
}

#[test]
fn with_no_sandbox_key_the_state_the_secrets_and_the_installation_are_safe() {
    assert_the_gateway_is_out_of_reach();
}

#[test]
fn backups_of_clients_files_are_safe_in_this_installation_and_in_one_beside_it() {
    let site = attempts::site();
    site.caller("local", json!({}));
    site.write("../central/pinwall.toml", "");
    site.write("../central/policies/main.toml", "[callers.local]\nscopes = []\n");
    let reads = ["site", "central"].map(|installation| {
        let file = site.write(&format!("../{installation}.json"), "{}");
        let mut connect = std::process::Command::new(binary());
        connect.env_clear().env("HOME", site.scratch()).current_dir(site.scratch().join(installation));
        connect.args(["connect", "cursor", "--stdio", "--yes", "--format", "json", "--file"]).arg(file);
        format!("read {}", Process::spawn(&mut connect).finish().exits(0).json()["backup"].as_str().unwrap())
    });
    assert_baseline(&site, &["read ../central/pinwall.toml".into()], &reads);
}

#[test]
fn all_else_works_as_it_would_unconfined() {
    let site = attempts::site();
    let project = folder(&site, "project");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(format!("{project}/socket")).unwrap();
    let allowed = [
        format!("list {}", site.scratch().display()),
        format!("create {project}"),
        format!("overwrite {project}/file"),
        format!("rename {project}/file"),
        format!("tcp {}", tcp.local_addr().unwrap()),
        format!("unix {project}/socket"),
        "listen".into(),
        "create TMPDIR".into(),
        "write /dev/null".into(),
        "read /proc/self/environ".into(),
        "signal-itself".into(),
        format!("call {} 0 -1", libc::SYS_setpgid),
    ];
    assert_baseline(&site, &allowed, &[]);
}

#[test]
fn it_cannot_steer_the_gateways_process_or_terminal() {
    let site = attempts::site();
    let mut denied = vec!["type".into(), format!("call {} GATEWAY", libc::SYS_prlimit64)];
    if Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok() {
        denied.push("signal GATEWAY".into());
    }
    assert_baseline(&site, &[], &denied);
    confine(&site, json!({}));
    assert_eq!(successes(&site, &["type"]), [""; 0]);
}

#[test]
fn what_is_protected_stays_so_under_its_other_names() {
    let site = attempts::site();
    let [links, keys, logs, missing] = ["links", "keys", "logs", "missing"].map(|name| folder(&site, name));
    symlink(&keys, format!("{links}/current")).unwrap();
    fs::hard_link(format!("{keys}/file"), format!("{keys}/same")).unwrap();
    symlink(format!("{missing}/token"), site.root().join("token")).unwrap();
    let env = json!({"A": format!("${{file:{links}/current/file}}"), "B": "${file:token}"});
    site.tune("other", json!({"command": "true", "env": env}));
    site.write(".pinwall/other", "");
    symlink(&logs, site.root().join(".pinwall/audit")).unwrap();
    let denied = [
        format!("read {keys}/file"),
        format!("read {keys}/same"),
        format!("rename {links}/current"),
        format!("read {logs}/file"),
        format!("create {missing}"),
    ];
    assert_baseline(&site, &[format!("write {links}/file")], &denied);
}

#[test]
fn settings_with_a_secret_written_in_them_cannot_be_read() {
    for secret in [json!({"env": {"API_TOKEN": "abc"}}), json!({"args": ["--token", "abc"]})] {
        let site = attempts::site();
        site.tune("other", patched(json!({"command": "true"}), secret));
        assert_baseline(&site, &["read policies/main.toml".into()], &["read pinwall.toml".into()]);
    }
}

#[test]
fn it_keeps_the_home_and_gets_its_own_caches_unless_its_env_names_others() {
    let site = site_running("mkdir \"$HOME/.config/vendor\" && env >\"$OUT/report\"");
    let browsers = folder(&site, ".cache/ms-playwright");
    site.tune("vendor", json!({"env": {"NPM_CONFIG_CACHE": "/srv/npm"}}));
    let env = report(&site);
    assert_contains(&env, &format!("HOME={}\n", site.scratch().display()));
    assert_contains(&env, &format!("XDG_CACHE_HOME={}/.pinwall/sandbox/vendor/home/", site.root().display()));
    assert_contains(&env, &format!("PLAYWRIGHT_BROWSERS_PATH={browsers}\n"));
    assert_lacks(&env, "npm_config_cache");
    assert_lacks(&env, "PINWALL_");
}

#[test]
fn a_socket_fits_in_the_temporary_folder_however_deep_the_state_lies() {
    let site = attempts::site();
    site.env("PINWALL_STATE_DIR", &folder(&site, &"deep".repeat(30)));
    let attempt = [format!("bind {}", "s".repeat(45))];
    assert_eq!(successes(&site, &attempt), attempt);
}

#[test]
fn temporary_files_go_once_they_have_long_been_unused() {
    let site = site_running(": >\"$OUT/report\"");
    let tmp = site.root().join(".pinwall/sandbox/vendor/tmp");
    for name in ["old", "stale/old", "used/old", "used/new"] {
        site.write(tmp.join(name).to_str().unwrap(), "");
    }
    let then = SystemTime::now() - Duration::from_hours(11 * 24);
    for name in ["old", "stale/old", "stale", "used/old", "used"] {
        let times = FileTimes::new().set_accessed(then).set_modified(then);
        File::open(tmp.join(name)).unwrap().set_times(times).unwrap();
    }
    report(&site);
    assert_eq!(Vec::from_iter(files_under(&tmp).into_keys()), [tmp.join("used/new"), tmp.join("used/old")]);
}

#[test]
fn naming_a_secret_file_restarts_the_server_and_naming_a_variable_does_not() {
    let site = site_running("cat ../keys/file >\"$OUT/report\"; echo $$ >\"$OUT/pid\"");
    folder(&site, "keys");
    site.pin("vendor/search", "read", &[]);
    let gateway = site.serve();
    let server = || {
        assert!(gateway.client("alice").call("vendor_search", json!({"query": ""})).succeeded());
        site.read("../out/pid").trim().parse::<u32>().unwrap()
    };
    let first = server();
    site.tune("other", json!({"command": "true", "env": {"TOKEN": "${UNSET_TOKEN}"}}));
    site.caller("latecomer", json!({}));
    eventually("the reload", || gateway.client("latecomer").greet().status == 200);
    assert_eq!((server(), site.read("../out/report")), (first, "content".into()));
    site.tune("other", json!({"env": {"TOKEN": "${file:../keys/file}"}}));
    eventually("the server's end", || !is_running(first));
    assert_ne!(server(), first);
    assert_eq!(site.read("../out/report"), "");
}

#[test]
fn other_places_where_tokens_lie_are_safe() {
    let site = attempts::site();
    site.env("HOME", &folder(&site, "home"));
    site.configure(json!({"secret_files": ["~/.cursor/mcp.json"]}));
    site.tune(
        "other",
        json!({"command": "true", "env": {"DB": "postgres://ana:hunter2@${HOST:-localhost}/db"}}),
    );
    site.write(".git", "gitdir: ../repository/.git/worktrees/site\n");
    site.write("../repository/.git/worktrees/site/commondir", "../..\n");
    for file in
        [".env.local", "secrets.env", ".env.d/file", "../home/.cursor/mcp.json", "../repository/.git/config"]
    {
        site.write(file, "");
    }
    let denied = [
        "read .env.local",
        "read secrets.env",
        "read ../home/.cursor/mcp.json",
        "read pinwall.toml",
        "write ../repository/.git/config",
    ];
    assert_baseline(&site, &["read .env.d/file".into()], &denied.map(String::from));
}
