//! The environment variables that take the place of secrets and prompts.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::template::NOT_SECRET;

/// Stands for whichever project a client has open.
const OPEN_PROJECT: &str = "WORKSPACEFOLDER";

#[derive(Clone, Serialize)]
pub struct Variable {
    pub name: String,
    /// Where the user finds its value.
    pub source: String,
    #[serde(skip)]
    pub(super) origin: Origin,
    /// It has no default.
    #[serde(skip)]
    is_needed: bool,
}

/// One value gets one name, and two never share one. It is neither printed nor serialized.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Origin {
    /// The client also took it from outside its file, by this name.
    Outside(String),
    /// The value stood in the file, under a name that may be empty.
    Inline { name: String, value: String },
}

/// Those of one client's file.
#[derive(Default)]
pub struct Variables {
    own: Vec<Variable>,
    /// The installation's, and those of other files. To use one would send its value to another vendor.
    foreign: BTreeSet<String>,
}

impl Variables {
    pub fn avoiding(mut foreign: BTreeSet<String>) -> Self {
        foreign.retain(|name| name != OPEN_PROJECT && !NOT_SECRET.contains(&name.as_str()));
        Self { own: Vec::new(), foreign }
    }

    /// A placeholder for a value that the client also took from outside its file.
    pub fn refer(&mut self, name: &str, source: &str) -> String {
        let variable = self.reserve(name);
        if !std::mem::replace(&mut variable.is_needed, true) {
            let renamed = if variable.name == name { String::new() } else { format!(", in place of {name}") };
            variable.source = format!("{source}{renamed}");
        }
        format!("${{{}}}", variable.name)
    }

    /// Keeps a name from being given to a secret.
    pub fn reserve(&mut self, name: &str) -> &mut Variable {
        let numbered = |number| if number == 1 { name.to_owned() } else { format!("{name}_{number}") };
        self.find_or_add(Origin::Outside(name.to_owned()), numbered)
    }

    /// A placeholder for a secret, called `wanted` unless another value has that name.
    pub(super) fn replace(&mut self, secret: Origin, wanted: &str, upstream: &str, source: &str) -> String {
        let variable = self.find_or_add(secret, |number| match number {
            1 => variable_name(wanted),
            2 if !wanted.starts_with(upstream) => variable_name(&format!("{upstream}_{wanted}")),
            _ => variable_name(&format!("{wanted}_{number}")),
        });
        if !std::mem::replace(&mut variable.is_needed, true) {
            source.clone_into(&mut variable.source);
        }
        format!("${{{}}}", variable.name)
    }

    pub fn all(&self) -> &[Variable] {
        &self.own
    }

    pub fn into_needed(self) -> impl Iterator<Item = Variable> {
        self.own.into_iter().filter(|variable| variable.is_needed)
    }

    fn find_or_add(&mut self, origin: Origin, name_for: impl Fn(usize) -> String) -> &mut Variable {
        let mut number = 0;
        let at = loop {
            number += 1;
            let name = name_for(number);
            match self.own.iter().position(|variable| variable.name == name) {
                Some(at) if self.own[at].origin == origin => break at,
                None if !self.foreign.contains(&name) => {
                    self.own.push(Variable { name, source: String::new(), origin, is_needed: false });
                    break self.own.len() - 1;
                }
                _ => {}
            }
        };
        &mut self.own[at]
    }
}

pub fn variable_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("MCP_{name}") }
}
