//! Checks a command line against the binary's `--help`.

use std::collections::BTreeMap;

use super::Site;

pub struct Help {
    site: Site,
    texts: BTreeMap<String, String>,
}

impl Help {
    pub fn new() -> Self {
        Self { site: Site::empty(), texts: BTreeMap::new() }
    }

    /// The commands and flags that do not exist, in what follows `pinwall `.
    pub fn unknown_in<'a>(&mut self, line: &'a str) -> Vec<&'a str> {
        let (mut command, mut unknown) = (Vec::new(), Vec::new());
        let mut words = line.split_whitespace().take_while(|word| !["#", "|", "&&"].contains(word));
        while let Some(word) = words.next() {
            let help = self.of(&command);
            let is_known = if ["-C", "--state-dir"].contains(&word) {
                words.next().is_some()
            } else if word.starts_with("--") {
                help.split([' ', ',', '\n']).any(|listed| listed == word)
            } else if help.contains("\nCommands:") && is_command(word) {
                let is_listed = help.contains(&format!("\n  {word} "));
                command.extend(is_listed.then_some(word));
                is_listed
            } else {
                true
            };
            unknown.extend((!is_known).then_some(word));
        }
        self.of(&command);
        unknown
    }

    pub fn was_asked(&self, command: &str) -> bool {
        self.texts.contains_key(command)
    }

    fn of(&mut self, command: &[&str]) -> &str {
        let run = || self.site.run(&[command, &["--help"]].concat()).exits(0).stdout;
        self.texts.entry(command.join(" ")).or_insert_with(run)
    }
}

fn is_command(word: &str) -> bool {
    word.split('-').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_lowercase()))
}
