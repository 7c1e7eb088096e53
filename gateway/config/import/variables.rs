//! The environment variables that take the place of secrets and prompts.

use serde::Serialize;

use crate::model::Digest;

#[derive(Clone, Serialize)]
pub struct Variable {
    pub name: String,
    /// Where the user finds its value.
    pub source: String,
    /// Of the secret that it replaces, so that one secret gets one name and two never share one.
    #[serde(skip)]
    secret: Option<Digest>,
}

#[derive(Default)]
pub struct Variables(Vec<Variable>);

impl Variables {
    /// Forgets what a failed `work` added.
    pub fn attempt<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let known = self.0.len();
        work(self).inspect_err(|_| self.0.truncate(known))
    }

    /// A placeholder for a value that the client also took from outside its file.
    pub fn refer(&mut self, name: &str, source: &str) -> String {
        if self.0.iter().all(|variable| variable.name != name || variable.secret.is_some()) {
            self.0.push(Variable { name: name.to_owned(), source: source.to_owned(), secret: None });
        }
        format!("${{{name}}}")
    }

    /// A placeholder for `secret`, called `wanted` unless another value has that name.
    pub fn replace(&mut self, secret: &str, wanted: &str, upstream: &str, source: &str) -> String {
        let secret = Some(Digest::of(secret.as_bytes()));
        let (mut name, mut number) = (variable_name(wanted), 1);
        while self.0.iter().any(|variable| variable.name == name && variable.secret != secret) {
            number += 1;
            name = match number {
                2 if !wanted.starts_with(upstream) => variable_name(&format!("{upstream}_{wanted}")),
                _ => variable_name(&format!("{wanted}_{number}")),
            };
        }
        if self.0.iter().all(|variable| variable.name != name) {
            self.0.push(Variable { name: name.clone(), source: source.to_owned(), secret });
        }
        format!("${{{name}}}")
    }

    pub fn without_secrets(mut self) -> Self {
        self.0.retain(|variable| variable.secret.is_none());
        self
    }

    pub fn into_list(self) -> Vec<Variable> {
        self.0
    }
}

pub fn variable_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("MCP_{name}") }
}
