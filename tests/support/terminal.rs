//! Commands that ask questions, on a pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// Types these lines, then ends the input. Returns the exit code and the screen.
pub fn on_terminal(command: Command, answers: &[&str]) -> (i32, String) {
    let (mut child, mut keyboard) = start(command);
    write!(keyboard, "{}\n\u{4}", answers.join("\n")).unwrap();
    // Reading fails, rather than ends, once the program has closed the terminal.
    let mut screen = Vec::new();
    let _ = keyboard.read_to_end(&mut screen);
    (child.wait().unwrap().code().unwrap(), String::from_utf8(screen).unwrap())
}

/// At each prompt, types the answer to what was printed since the last one. With none, it kills the program.
/// Returns the exit code, if there is one, and the number of prompts.
pub fn converse(command: Command, mut answer: impl FnMut(&str) -> Option<String>) -> (Option<i32>, usize) {
    let (mut child, mut keyboard) = start(command);
    let (mut screen, mut chunk, mut prompts) = (Vec::new(), [0; 4096], 0);
    while let Ok(length @ 1..) = keyboard.read(&mut chunk) {
        screen.extend(&chunk[..length]);
        if screen.ends_with(" › ".as_bytes()) {
            prompts += 1;
            match answer(&String::from_utf8(std::mem::take(&mut screen)).unwrap()) {
                Some(line) => writeln!(keyboard, "{line}").unwrap(),
                None => child.kill().unwrap(),
            }
        }
    }
    (child.wait().unwrap().code(), prompts)
}

fn start(mut command: Command) -> (Child, File) {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let path = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
    let terminal = || File::options().read(true).write(true).open(&path).unwrap();
    command.env("NO_COLOR", "1").stdin(terminal()).stdout(terminal()).stderr(terminal());
    (command.spawn().unwrap(), keyboard.into())
}
