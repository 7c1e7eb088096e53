//! The README's commands, read from the README and run by a shell.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use super::{example::copy_of_the_example, import::printed_key};
use crate::support::*;

/// Someone in a checkout, who has Cursor set up with one server.
struct Newcomer {
    site: Site,
    folder: PathBuf,
    /// From the last snippet that they pasted into their client.
    key: Option<String>,
}

impl Newcomer {
    fn new() -> Self {
        let site = copy_of_the_example();
        let cursor = json!({"mcpServers": {"jotter": {"command": binary(), "args": ["servers", "notes"]}}});
        site.write("../.cursor/mcp.json", cursor.to_string());
        site.write("../.gitconfig", "[user]\nname = newcomer\n");
        fs::create_dir(site.scratch().join("bin")).unwrap();
        Self { folder: site.root(), site, key: None }
    }

    /// Gives the names of the tools on offer, if the line starts a gateway.
    fn enter(&mut self, line: &str) -> Option<Vec<String>> {
        let command = line.split(" # ").next().unwrap().trim();
        match command {
            // `.ci/run install` runs the real thing, which takes an optimised build.
            "cargo install --locked --profile quick --path ." => {
                symlink(binary(), self.site.scratch().join("bin/pinwall")).unwrap()
            }
            "cargo test" => {}
            "cargo run -- serve" | "pinwall serve" => return Some(self.serve()),
            "pinwall review" => {
                // Publishes the first group as `read`, takes the defaults, and leaves the other items.
                let (_, screen) = on_terminal(self.shell(command), &["1", "", "", "", "q"]);
                assert_contains(&screen, "(new, read)");
                assert_contains(&screen, "turned the data-flow rule on");
            }
            _ => {
                assert!(!command.contains("cargo"), "this test does not know `{command}`");
                let output = Process::spawn(&mut self.shell(&format!("{command}\necho; pwd"))).finish();
                self.key = printed_key(&output.stdout).or(self.key.take());
                self.folder = output.exits(0).stdout.lines().last().unwrap().into();
            }
        }
        None
    }

    /// On a free port, since the usual one may be somebody's.
    fn serve(&self) -> Vec<String> {
        let settings = self.folder.join("pinwall.toml");
        fs::write(&settings, fs::read_to_string(&settings).unwrap().replace(":8765", ":0")).unwrap();
        let gateway = Gateway::start(&mut self.shell("exec pinwall serve"));
        Client::new(gateway.address, self.key.as_deref(), MODERN).names(List::Tools)
    }

    fn shell(&self, script: &str) -> Command {
        let home = self.site.scratch();
        let path = format!("{}/bin:{}", home.display(), env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.folder).env_clear();
        shell.env("HOME", home).env("PATH", path);
        shell
    }
}

#[test]
#[cfg_attr(not(feature = "code"), ignore = "the example needs the code server")]
fn its_commands_end_in_gateways_that_serve_pins() {
    let mut newcomer = Newcomer::new();
    let mut served = Vec::new();
    for block in shipped("README.md").split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        (newcomer.folder, newcomer.key) = (newcomer.site.root(), None);
        served.extend(block.lines().filter_map(|line| newcomer.enter(line)));
    }
    let [first, imported, example] = &served[..] else { panic!("{served:?}") };
    assert_eq!(first, &["notes_save"]);
    assert_eq!(imported, &["jotter_read", "jotter_search"]);
    assert!(example.contains(&"search_code".to_owned()), "{example:?}");
}
