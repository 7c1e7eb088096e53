//! Colour and progress, which only a terminal gets.

use std::process::Command;

use crate::support::*;

/// Whether anything but a reset is asked of the text's style.
fn is_styled(screen: &str) -> bool {
    screen.split("\x1b[").skip(1).any(|rest| {
        let (codes, rest) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(0));
        rest.starts_with('m') && !["", "0"].contains(&codes)
    })
}

#[test]
fn there_is_colour_on_a_terminal_unless_it_is_turned_off() {
    let site = Site::new();
    site.env("TERM", "xterm");
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.offer(tool("transfer"));
    site.run(&["fetch"]).exits(0);
    for command in ["--help", "diff", "check", "doctor"] {
        assert!(!is_styled(&site.run(&[command]).text()), "{command}");
        for (no_color, styled) in [("", true), ("1", false)] {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", "NO_COLOR=$0 exec \"$@\"", no_color]).arg(binary()).arg(command);
            shell.current_dir(site.root()).env_clear().env("TERM", "xterm");
            assert_eq!(is_styled(&on_terminal(shell, &[]).1), styled, "{command}");
        }
    }
}

#[test]
fn a_terminal_is_told_what_fetch_waits_for() {
    let site = Site::new();
    site.env("TERM", "xterm");
    site.bank(Transport::Http, MODERN, &["balance"]);
    let (code, screen) = on_terminal(site.command(&["fetch"]), &[]);
    assert_eq!(code, 0);
    assert_contains(&screen, "fetching bank");
    assert_contains(&screen, "\x1b[2Kbank: 1 tool");
    assert_eq!(site.run(&["fetch"]).exits(0).stderr, "");
}
