//! The guide to tools that stay on the laptop, with its commands read from the page.

use super::*;
use crate::identity::Issuer;

/// Runs one of the guide's commands in a folder, as someone would who agrees to everything.
fn enter(site: &Site, folder: &str, line: &str) {
    let home = site.scratch().to_str().unwrap();
    let mut args = Vec::from_iter(line.replace('~', home).split(' ').skip(1).map(str::to_owned));
    let more = match args[2].as_str() {
        "connect" => "--yes".to_owned(),
        "review" => {
            args[2] = "publish".into();
            let items = if args[1] == "central" { "bank/*" } else { "files/* git/*" };
            format!("{items} --side-effect read --reviewer reviewer")
        }
        _ => String::new(),
    };
    let mut command = Command::new(binary());
    command.args(args).args(more.split_whitespace()).current_dir(site.scratch().join(folder));
    command.env_clear().env("HOME", home).env("PATH", std::env::var("PATH").unwrap());
    // Only those who work on the central gateway have its secrets.
    command.envs((folder == "repository").then_some(("BANK_TOKEN", "the-gateways-own")));
    Process::spawn(&mut command).finish().exits(0);
}

#[test]
fn one_repository_gives_a_client_two_gateways_that_share_nothing() {
    let guide = shipped("docs/guides/laptop.md");
    let blocks =
        |kind: &str| Vec::from_iter(guide.split(kind).skip(1).map(|rest| rest.split("```").next().unwrap()));
    let ([split, review, connect], [flow]) = (&blocks("```sh\n")[..], &blocks("```toml\n")[..]) else {
        panic!()
    };

    // The site is the central installation.
    let (site, port) = (Site::new(), Port::reserve());
    let corp = Issuer::in_file(&site, "corp");
    site.configure(
        json!({"listen": port.address.to_string(), "public_url": format!("http://{}/mcp", port.address)}),
    );
    site.policy(json!({"groups": {"developers": {"issuer": "corp", "members": ["Developers"], "scopes": ["bank.read"]}}}));
    git(&site, "repository", &["init"]);
    fs::rename(site.root(), site.scratch().join("repository/central")).unwrap();
    std::os::unix::fs::symlink("repository/central", site.root()).unwrap();
    let file = |path: &str| site.scratch().join("repository").join(path);
    fs::write(file("central/.gitignore"), "/.pinwall\n").unwrap();

    let [bank, files, vcs] =
        [("bank", Transport::Http), ("files", Transport::Stdio), ("git", Transport::Stdio)].map(
            |(name, transport)| {
                let mock = site.spare_mock(name, transport, MODERN);
                mock.offer(tool("balance"));
                mock
            },
        );
    let own = json!({"url": bank.url(), "headers": {"Authorization": "Bearer hunter2"}});
    let cursor = site.scratch().join(".cursor/mcp.json");
    fs::create_dir(cursor.parent().unwrap()).unwrap();
    fs::write(&cursor, servers(json!({"bank": own, "files": files.connection(), "git": vcs.connection()})))
        .unwrap();

    split.lines().for_each(|line| enter(&site, "repository", line));
    for side in ["central", "laptop"] {
        fs::write(file(&format!("{side}/policies/flow.toml")), flow).unwrap();
    }
    let policy = fs::read_to_string(file("laptop/policies/main.toml")).unwrap();
    let policy = policy.replace("[callers.local]\n", "[callers.local]\ninteractive = true\n");
    // `review` asks for the labels. No view holds an untrusted item, so only `exposed` can hold a call.
    let labels = |policy: String| policy.replace("owner = ", "untrusted = false\nowner = ");
    let policy = policy.replace("[access.\"files/*\"]\n", "[access.\"files/*\"]\nsends_to = []\n");
    fs::write(file("laptop/policies/main.toml"), labels(policy)).unwrap();
    site.write("policies/main.toml", labels(site.read("policies/main.toml")));
    review.lines().for_each(|line| enter(&site, "repository", line));
    for args in [&["add", "."][..], &["commit", "-m", "Review both"], &["clone", ".", "../pinwall"]] {
        git(&site, "repository", args);
    }

    connect.lines().for_each(|line| enter(&site, "pinwall", line));
    let list = serde_json::from_slice::<Value>(&fs::read(cursor).unwrap()).unwrap()["mcpServers"].take();
    assert_eq!(names(&list), ["pinwall", "pinwall-laptop"]);
    assert_eq!(git(&site, "pinwall", &["status", "--short"]), "");

    let launches = files.launches().len();
    site.env("BANK_TOKEN", "the-gateways-own");
    let gateway = site.serve();
    let token = format!("Bearer {}", corp.token(json!({"groups": ["Developers"]})));
    let central = over_http(&list["pinwall"]["url"], &json!(token));
    assert_eq!(central.names(List::Tools), ["bank_balance"]);
    central.call("bank_balance", json!({})).refused("approval_required");
    gateway.stop();
    assert_eq!(files.launches().len(), launches);

    let (heard, laptop) = (bank.received().len(), over_stdio(&site, &list["pinwall-laptop"]));
    assert!(laptop.call("files_balance", json!({})).succeeded());
    let held = laptop.call("git_balance", json!({})).refused("approval_required");
    enter(
        &site,
        "pinwall",
        &format!("pinwall -C laptop approvals grant {} --by ana", held["approvalId"].as_str().unwrap()),
    );
    assert!(laptop.call("git_balance", json!({})).succeeded());
    assert_eq!(bank.received().len(), heard);
}
