//! Commands that ask questions, on a pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::Command,
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// Types these lines, then ends the input. Returns the exit code and the screen.
pub fn on_terminal(mut command: Command, answers: &[&str]) -> (i32, String) {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let path = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
    let terminal = || File::options().read(true).write(true).open(&path).unwrap();
    command.env("NO_COLOR", "1").stdin(terminal()).stdout(terminal()).stderr(terminal());
    let mut child = command.spawn().unwrap();
    // It holds the terminal open.
    drop(command);
    let mut keyboard = File::from(keyboard);
    write!(keyboard, "{}\n\u{4}", answers.join("\n")).unwrap();
    // Reading fails, rather than ends, once the program has closed the terminal.
    let mut screen = Vec::new();
    let _ = keyboard.read_to_end(&mut screen);
    (child.wait().unwrap().code().unwrap(), String::from_utf8(screen).unwrap())
}
