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
        out.push_str(before);
        let known =
            after.split_once('}').filter(|(inside, _)| !inside.contains("${")).and_then(|(inside, after)| {
                Some((placeholder(inside, project, confidential, variables)?, after))
            });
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
        (("config" | "command" | "env", _), _) => editor_value(inside, variables),
        ((name, _), _) if name.starts_with("workspace") => editor_value(inside, variables),
        ((name, ""), _) if is_variable_name(name) => variables.refer(name, INHERITED),
        ((name, rest), _) if is_variable_name(name) => match rest.strip_prefix('-')? {
            default if !default.is_empty() && (confidential || is_secret(name, default)) => {
                variables.refer(name, "its default in the client's file was left out as a secret")
            }
            _ => format!("${{{inside}}}"),
        },
        _ => return None,
    })
}

fn editor_value(inside: &str, variables: &mut Variables) -> String {
    variables.refer(&variable_name(inside), &format!("the editor supplied it as `{inside}`"))
}
