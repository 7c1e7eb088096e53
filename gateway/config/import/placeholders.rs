//! Each client's `${…}` in our spelling.

use std::path::Path;

use super::variables::{Variables, variable_name};
use crate::config::{secrets::is_secret, template::is_variable_name};

/// `confidential` text keeps no `${VAR:-default}`, since the default would be a secret too.
pub fn translate(
    text: &str,
    project: Option<&Path>,
    confidential: bool,
    variables: &mut Variables,
) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        // It is escaped already.
        let plain = before.strip_suffix('$');
        out.push_str(plain.unwrap_or(before));
        let known =
            after.split_once('}').filter(|(inside, _)| plain.is_none() && !inside.contains("${")).and_then(
                |(inside, after)| Some((placeholder(inside, project, confidential, variables)?, after)),
            );
        let (ours, after) = known.unwrap_or(("$${".to_owned(), after));
        out.push_str(&ours);
        rest = after;
    }
    out + rest
}

/// Text that stays as it is in a template.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// With `$NAME` as `${NAME}`. A lower-case name within other text is more likely part of a password.
pub fn braced(text: &str) -> String {
    let mut pieces = text.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |out, piece| {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (name, after) = piece.split_at(end);
        let is_meant = !name.contains(char::is_lowercase) || name.len() + 1 == text.len();
        if is_variable_name(name) && is_meant {
            format!("{out}${{{name}}}{after}")
        } else {
            format!("{out}${piece}")
        }
    })
}

/// What a template says besides its placeholders.
pub fn fixed_text(template: &str) -> String {
    let (mut out, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("${") {
        out.push_str(before);
        rest = after.split_once('}').filter(|_| !before.ends_with('$')).map_or(after, |(_, after)| after);
    }
    out + rest
}

fn placeholder(
    inside: &str,
    project: Option<&Path>,
    confidential: bool,
    variables: &mut Variables,
) -> Option<String> {
    const INHERITED: &str = "the client took it from its environment too";
    Some(match (inside.split_once(':').unwrap_or((inside, "")), project) {
        (("userHome" | "HOME", "") | ("env", "HOME"), _) => "${HOME}".to_owned(),
        (("/" | "pathSeparator", ""), _) => "/".to_owned(),
        (("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", ""), Some(project)) => {
            literal(project.to_str()?)
        }
        (("workspaceFolderBasename", ""), Some(project)) => literal(project.file_name()?.to_str()?),
        (("env", name), _) if is_variable_name(name) => variables.refer(name, INHERITED),
        (("input", id), _) => {
            variables.refer(&variable_name(id), &format!("the client asked for it as `{id}`"))
        }
        // With our own `${file:…}`, a project's config could have any of the user's files sent to a vendor.
        (("contents", path), _) if !path.is_empty() => variables
            .refer(&variable_name(&format!("file {path}")), &format!("the client read it from `{path}`")),
        (("config" | "command" | "env", _), _) => editor_value(inside, variables),
        ((name, _), _) if name.starts_with("workspace") => editor_value(inside, variables),
        ((name, ""), _) if is_variable_name(name) => variables.refer(name, INHERITED),
        ((name, rest), _) if is_variable_name(name) => match rest.strip_prefix('-')? {
            default if !default.is_empty() && (confidential || is_secret(name, default)) => {
                variables.refer(name, "its default in the client's file was left out as a secret")
            }
            default => format!("${{{}:-{default}}}", variables.reserve(name).name),
        },
        _ => return None,
    })
}

fn editor_value(inside: &str, variables: &mut Variables) -> String {
    variables.refer(&variable_name(inside), &format!("the editor supplied it as `{inside}`"))
}
