//! Real servers in the tightest sandbox that lets them work.

use std::{fs, process::Command};

use super::{node_server, peer, publish};
use crate::support::*;

#[test]
#[ignore = "needs Node, Python and the packages in peers/"]
fn real_servers_work_within_their_grants_and_no_further() {
    crate::sandbox::needs_a_sandbox!();
    let site = Site::new();
    let scratch = fs::canonicalize(site.scratch()).unwrap();
    let (work, note) = (scratch.join("work"), scratch.join("work/note.txt"));
    Process::spawn(Command::new("git").arg("init").arg(&work)).finish().exits(0);
    // The server itself would allow the installation too.
    let args = json!([node_server("filesystem-after"), work, scratch.join("site")]);
    let sandbox = json!({"read": [peer("node_modules")], "write": [work], "memory": "1 GiB"});
    site.upstream("files", json!({"command": "node", "args": args, "sandbox": sandbox}));
    let (git, args) = (peer("venv/bin/mcp-server-git"), json!(["--repository", work]));
    site.upstream("git", json!({"command": git, "args": args, "sandbox": {"read": [work]}}));
    site.run(&["fetch"]).exits(0);
    publish(&site, &["files/write_file", "git/git_add"], &["--side-effect", "write_idempotent"]);
    publish(&site, &["files/read_text_file", "git/git_status"], &["--side-effect", "read"]);

    let gateway = site.serve();
    let call = |tool, arguments| gateway.client("alice").call(tool, arguments);
    assert!(call("files_write_file", json!({"path": note, "content": "hello"})).succeeded());
    assert_contains(&call("git_git_status", json!({"repo_path": work})).text(), "note.txt");
    let settings = json!({"path": scratch.join("site/pinwall.toml")});
    assert_contains(&call("files_read_text_file", settings).text().to_lowercase(), "permission denied");
    assert!(!call("git_git_add", json!({"repo_path": work, "files": ["note.txt"]})).succeeded());
    assert!(!work.join(".git/index").exists());
}
