//! `--help`, the reference that is made from it, and completions.

use std::{env, fs, path::Path, process::Command};

use crate::support::*;

/// Everything after this in docs/commands.md comes from `--help`.
const MARK: &str = "<!-- The rest is written by `UPDATE_MANUAL=1 cargo test setup::help`. -->\n";

/// Each command's words and its help, in the order in which they are listed.
fn pages(site: &Site, command: &[&str]) -> Vec<(String, String)> {
    let help = site.run(&[command, &["-h"]].concat()).exits(0).stdout;
    let listed = help.split("\n\n").find_map(|part| part.strip_prefix("Commands:\n")).unwrap_or_default();
    let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let inner = names.filter(|name| !["", "help"].contains(name));
    let inner = inner.flat_map(|name| pages(site, &[command, &[name]].concat()));
    std::iter::once(([&["pinwall"], command].concat().join(" "), help.clone())).chain(inner).collect()
}

/// The arguments that a shell would pass, without a remark or a redirection.
fn arguments(example: &str) -> Vec<String> {
    let command = example.split("  ").next().unwrap().split(" > ").next().unwrap();
    let words = command.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    let mut words: Vec<_> = words.skip(1).map(str::to_owned).collect();
    if words[0] == "-C" {
        words.drain(..2);
    }
    words
}

#[test]
fn every_command_has_examples_that_it_understands() {
    // With a file in place of the folder, no example gets further than its arguments.
    let site = Site::empty();
    fs::remove_dir(site.root()).and_then(|()| fs::write(site.root(), "")).unwrap();
    for (command, help) in pages(&site, &[]) {
        let help = help.replace("\\\n    ", "");
        let examples = Vec::from_iter(help.lines().filter(|line| line.starts_with("  pinwall ")));
        assert!(!examples.is_empty(), "`{command} --help` has no example");
        for example in examples {
            let words = arguments(example.trim());
            assert!(format!("pinwall {}", words.join(" ")).starts_with(&command), "{example}");
            let output = site.run(&Vec::from_iter(words.iter().map(String::as_str)));
            assert!(!output.stderr.contains("try '--help'"), "{example}\n{}", output.stderr);
        }
    }
    site.run(&["fetch", "--no-such-flag"]).exits(2).says("try '--help'");
}

#[test]
#[cfg(feature = "code")]
fn the_reference_says_what_the_binary_says() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    let written = fs::read_to_string(&path).unwrap();
    let mut expected = written.split_once(MARK).unwrap().0.to_owned() + MARK;
    expected += "\n| Command | Summary |\n|---|---|\n";
    // The first page is that of `pinwall` itself.
    for (command, help) in pages(&Site::empty(), &[]).into_iter().skip(1) {
        let summary = help.split("\n\n").next().unwrap().replace('\n', " ");
        expected += &format!("| `{}` | {summary} |\n", command.trim_start_matches("pinwall "));
    }
    if env::var_os("UPDATE_MANUAL").is_some() {
        return fs::write(&path, expected).unwrap();
    }
    assert!(written == expected, "docs/commands.md is stale; run `UPDATE_MANUAL=1 cargo test setup::help`");
}

#[test]
fn every_shell_is_told_the_commands_and_flags_that_people_use() {
    let site = Site::empty();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = site.run(&["completions", shell]).exits(0).says("side-effect").says("state-dir").stdout;
        assert_lacks(&script, "confine");
    }
    site.run(&["completions", "cmd"]).exits(2).says("bash");
}

#[test]
fn bash_completes_a_command_and_a_flag() {
    let site = Site::empty();
    let script = site.write("completions", site.run(&["completions", "bash"]).stdout);
    for (typed, expected) in [("pub", "publish\n"), ("audit verify --check", "--checkpoint\n")] {
        let program = r#"source "$0"; COMP_WORDS=(pinwall $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _pinwall pinwall "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
        let output = Process::spawn(Command::new("bash").args(["-c", program, &script, typed])).finish();
        assert_eq!(output.text(), expected);
    }
}
