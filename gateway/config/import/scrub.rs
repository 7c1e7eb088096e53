//! One server's values as templates, with a variable in place of each secret.

use std::path::Path;

use super::{
    placeholders::{fixed_text, translate},
    variables::{Origin, Variables},
};
use crate::config::secrets::{is_plain_header, is_secret, is_secret_name, is_short_secret_flag};

pub struct Scrubber<'a> {
    /// The server's name in the client's file, and ours for it.
    pub server: &'a str,
    pub upstream: &'a str,
    pub project: Option<&'a Path>,
    pub variables: &'a mut Variables,
}

/// Where a value stands: what its variable should be called, and how to find it again.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Of the variable, header or flag, if it has one.
    name: &'a str,
    variable: &'a str,
    description: &'a str,
}

impl Scrubber<'_> {
    pub fn path(&mut self, text: &str) -> String {
        let text = self.translate(text, false);
        text.strip_prefix("~/").map_or_else(|| text.clone(), |rest| format!("${{HOME}}/{rest}"))
    }

    pub fn env(&mut self, name: &str, value: &str) -> String {
        let value = self.translate(value, is_secret_name(name));
        self.value(&value, Place { name, variable: name, description: &format!("env {name}") })
    }

    /// Such a file is for secrets, so none of its values is copied.
    pub fn env_file(&mut self, name: &str, value: &str) -> String {
        let source = format!("{}: {name} in its envFile", self.server);
        let secret = Origin::Inline {
            name: name.to_owned(),
            value: value.trim().trim_matches(['"', '\'']).to_owned(),
        };
        self.variables.replace(secret, name, self.upstream, &source)
    }

    /// A placeholder for the project that the client would have open.
    pub fn open_project(&mut self) -> String {
        translate("${workspaceFolder}", None, false, self.variables)
    }

    pub fn header(&mut self, name: &str, value: &str) -> String {
        let value = self.translate(value, !is_plain_header(name));
        self.header_value(name, &value)
    }

    pub fn url(&mut self, url: &str) -> String {
        let url = self.translate(url, false);
        self.url_parts(&url, "url")
    }

    /// `before` is the previous argument, which may be this one's flag.
    pub fn argument(&mut self, number: usize, before: &str, argument: &str) -> String {
        let flag = if before.starts_with('-') && !before.contains('=') { before } else { "" };
        let argument = self.translate(argument, is_secret_name(flag));
        let description = &format!("argument {number}");
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let header =
            argument.split_once(':').filter(|(name, _)| matches!(flag, "--header" | "-H") && is_name(name));
        if let Some((name, value)) = header {
            let space = if value.starts_with(' ') { " " } else { "" };
            return format!("{name}:{space}{}", self.header_value(name, value.trim_start()));
        }
        // Base64 ends in `=`, so a name counts only if it could not be a secret itself.
        let setting = argument.split_once('=').filter(|(name, _)| is_name(name) && !is_secret("", name));
        let (name, value, lead) = match setting {
            Some((name, value)) if name.starts_with("--") || !is_secret_name(flag) => {
                (name, value, format!("{name}="))
            }
            _ if argument.starts_with("--") && !is_secret("", &argument) => return argument,
            _ if is_short_secret_flag(flag, &argument) => ("password", argument.as_str(), String::new()),
            _ => (flag, argument.as_str(), String::new()),
        };
        let variable = match name.trim_start_matches('-') {
            short if short.len() < 2 => format!("{}_argument_{number}", self.upstream),
            name => format!("{}_{name}", self.upstream),
        };
        lead + &self.value(value, Place { name, variable: &variable, description })
    }

    fn translate(&mut self, text: &str, confidential: bool) -> String {
        translate(text, self.project, confidential, self.variables)
    }

    fn value(&mut self, value: &str, place: Place<'_>) -> String {
        let name = place.name;
        let is_url = value.split_once("://").is_some_and(|(scheme, rest)| {
            scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
                && !rest.contains([' ', ';', ','])
        });
        if is_url && !is_secret_name(name) {
            self.url_parts(value, place.description)
        } else if is_secret(name, &fixed_text(value)) {
            self.hide(value, place)
        } else {
            value.to_owned()
        }
    }

    fn header_value(&mut self, name: &str, value: &str) -> String {
        if is_plain_header(name) && !is_secret("", value) {
            return value.to_owned();
        }
        let is_scheme = |word: &str| ["bearer", "basic", "token"].contains(&&*word.to_ascii_lowercase());
        let (lead, secret, variable, description) = match value.split_once(' ') {
            Some((scheme, secret)) if is_scheme(scheme) => {
                (format!("{scheme} "), secret, "token", format!("header {name}, after `{scheme}`"))
            }
            _ => (String::new(), value, name.trim_start_matches("X-"), format!("header {name}")),
        };
        let variable = &format!("{}_{variable}", self.upstream);
        lead + &self.hide(secret, Place { name, variable, description: &description })
    }

    /// Keeps the scheme and host, so that a reviewer still sees where calls go.
    fn url_parts(&mut self, url: &str, description: &str) -> String {
        let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
        let mut out = scheme.to_owned();
        // People leave `/`, `?` and `#` unescaped in passwords, so the login runs to the last `@`.
        let login = rest.rsplit_once('@').filter(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let is_port = password.split(['/', '?']).next().is_some_and(|port| port.parse::<u16>().is_ok());
            !(user.contains(['/', '?']) || is_port && password.contains(['/', '?']))
        });
        let rest = login.map_or(rest, |(login, rest)| {
            let user = login.split_once(':').map(|(user, _)| user).filter(|user| !is_secret("", user));
            let (kept, secret) = login.split_at(user.map_or(0, |user| user.len() + 1));
            let part = if kept.is_empty() { "login" } else { "password" };
            out += &format!("{kept}{}@", self.hide_part(secret, part, description));
            rest
        });
        for (index, piece) in rest.split_inclusive(['/', '?', '&', '#', ';']).enumerate() {
            let body = piece.trim_end_matches(['/', '?', '&', '#', ';']);
            let (name, value) =
                body.split_once('=').filter(|(name, _)| !is_secret("", name)).unwrap_or(("", body));
            if index > 0 && is_secret(name, &fixed_text(value)) {
                // A secret may have slashes in it, so in a query it runs to the next parameter.
                if !name.is_empty() && piece.ends_with('/') {
                    return self.hide_part(url, "url", description);
                }
                let hidden = self.hide_part(value, if name.is_empty() { "token" } else { name }, description);
                out += &format!("{}{hidden}{}", &body[..body.len() - value.len()], &piece[body.len()..]);
            } else {
                out += piece;
            }
        }
        out
    }

    fn hide_part(&mut self, secret: &str, part: &str, whole: &str) -> String {
        let variable = &format!("{}_{part}", self.upstream);
        self.hide(secret, Place { name: "", variable, description: &format!("{whole}, the {part} in it") })
    }

    fn hide(&mut self, secret: &str, place: Place<'_>) -> String {
        if fixed_text(secret).trim().is_empty() && !secret.contains(":-") {
            return secret.to_owned();
        }
        let source = format!("{}: {}", self.server, place.description);
        let secret = Origin::Inline { name: place.name.to_owned(), value: secret.to_owned() };
        self.variables.replace(secret, place.variable, self.upstream, &source)
    }
}
