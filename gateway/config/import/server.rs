//! One server's settings as an `[upstreams.NAME]` table.

use std::path::Path;

use http::HeaderName;
use toml_edit::{Array, InlineTable, Item, Table};

use super::{Entry, placeholders::literal, project, sandbox, scrub::Scrubber, variables::Variables, windows};
use crate::{
    config::{read::web_url, read_text, settings::is_reserved_header, template::is_variable_name},
    json::Value,
};

pub(super) const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
/// Read here, or of no consequence.
const UNDERSTOOD: [&str; 6] = ["type", "transport", "disabled", "enabled", "isActive", "sandboxEnabled"];
/// Codex's key, ours, how many of its units make a second, and our default in seconds.
const TIMEOUTS: [(&str, &str, f64, f64); 3] = [
    ("startup_timeout_ms", "start_timeout", 1000.0, 60.0),
    ("startup_timeout_sec", "start_timeout", 1.0, 60.0),
    ("tool_timeout_sec", "timeout", 1.0, 50.0),
];
const TOOL_LISTS: [&str; 4] = ["disabledTools", "excludeTools", "tools", "includeTools"];
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

pub(super) struct Converted {
    pub table: Table,
    /// Whatever was left out or changed.
    pub notes: Vec<String>,
    /// It would be another server in another working folder.
    pub needs_folder: bool,
    /// The client keeps some of its tools from the model.
    pub hides_tools: bool,
}

/// Fails with the reason, which finishes the sentence "not imported, because …".
pub(super) fn convert(
    entry: &Entry<'_>,
    upstream: &str,
    root: &Path,
    variables: &mut Variables,
) -> Result<Converted, String> {
    let notes = &mut Vec::new();
    let keys = entry.client.usual_form(entry.settings)?;
    let settings = &Value::Object(keys.clone());
    let entry = &Entry { settings, ..entry.clone() };
    let scrubber =
        &mut Scrubber { server: entry.name, upstream, project: entry.project.as_deref(), variables };
    let url = URL_KEYS.into_iter().find_map(|key| Some((key, settings.get(key)?.as_str()?)));
    let command =
        settings.get("command").and_then(Value::as_str).filter(|command| !command.trim().is_empty());
    let (mut table, mut used) = match (command, url) {
        (Some(command), _) => {
            let mut table = process(entry, command, root, scrubber, notes)?;
            table.extend(sandbox::convert(entry, root, notes).map(|sandbox| ("sandbox", sandbox)));
            (table, vec!["command", "args", "env", "envFile", "cwd", "sandbox"])
        }
        (None, Some((key, url))) => (endpoint(settings, url, scrubber, notes)?, vec![key, "headers"]),
        (None, None) => return Err("it has neither a `command` nor a `url`".into()),
    };
    for (theirs, ours, per_second, usual) in TIMEOUTS {
        let given = settings.get(theirs).and_then(|value| scalar(value)?.parse::<f64>().ok());
        let longer = given.map(|count| (count / per_second).ceil()).filter(|seconds| *seconds > usual);
        table.extend(longer.map(|seconds| (ours, format!("{}s", seconds.min(MAX_TIMEOUT_SECONDS)))));
        used.extend(given.map(|_| theirs));
    }
    if !entry.denied_tools.is_empty() {
        notes.push(format!(
            "the client has tools switched off; do not publish {}",
            entry.denied_tools.join(", ")
        ));
    }
    for (key, value) in &keys {
        let is_empty = *value == Value::Null
            || value.as_array().is_some_and(<[_]>::is_empty)
            || value.as_object().is_some_and(|members| members.is_empty());
        if !is_empty && !used.contains(&key.as_str()) && !UNDERSTOOD.contains(&key.as_str()) {
            notes.push(format!("`{key}` was left out{}", advice(key, value)));
        }
    }
    let has_names = |key: &&str| settings.get(key).is_some_and(|list| list.strings().any(|name| name != "*"));
    let hides_tools = !entry.denied_tools.is_empty() || TOOL_LISTS.iter().any(has_names);
    Ok(Converted {
        needs_folder: needs_folder(entry, &table),
        hides_tools,
        table,
        notes: std::mem::take(notes),
    })
}

fn needs_folder(entry: &Entry<'_>, table: &Table) -> bool {
    let args = table.get("args").and_then(Item::as_array).into_iter().flatten();
    let env = table.get("env").and_then(Item::as_inline_table).into_iter().flatten().map(|(_, value)| value);
    let words = args.chain(env).chain(table.get("command").and_then(Item::as_value));
    let is_in_project = |word: &str| {
        !word.is_empty()
            && !word.starts_with('/')
            && entry.project.as_ref().is_some_and(|it| it.join(word).exists())
    };
    let mut paths = words.filter_map(|word| word.as_str()?.rsplit('=').next());
    entry.settings.get("cwd").is_some() || paths.any(|path| is_relative(path) || is_in_project(path))
}

fn advice(key: &str, value: &Value) -> String {
    let tools = || value.strings().collect::<Vec<_>>().join(", ");
    match key {
        "auth" | "oauth" | "headersHelper" | "authProviderType" | "bearer_token" => {
            "; give the upstream an `oauth` table, or a token under `headers`".into()
        }
        "alwaysAllow" | "autoApprove" => "; callers see only the tools that you publish".into(),
        "disabledTools" | "excludeTools" => format!("; do not publish {}", tools()),
        "tools" | "includeTools" => format!("; publish only {}", tools()),
        "timeout" => "; set the upstream's `timeout` if its calls need longer".into(),
        _ => String::new(),
    }
}

fn process(
    entry: &Entry<'_>,
    command: &str,
    root: &Path,
    scrubber: &mut Scrubber<'_>,
    notes: &mut Vec<String>,
) -> Result<Table, String> {
    let mut args = match entry.settings.get("args") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(args)) => {
            args.iter().map(scalar).collect::<Option<_>>().ok_or("its `args` are not all text")?
        }
        Some(_) => return Err("its `args` are not a list".into()),
    };
    // Cursor takes a whole command line here.
    let command = match command.trim().split_once(' ') {
        Some((program, rest))
            if args.is_empty()
                && (!program.contains(['/', '\\']) || rest.contains(" -") || rest.starts_with('-')) =>
        {
            if program.contains('=') || rest.contains(['"', '\'']) {
                return Err("its `command` needs a shell; split it into `command`, `args` and `env`".into());
            }
            args = rest.split_whitespace().map(str::to_owned).collect();
            program
        }
        Some((program, _)) if program.contains('=') => {
            return Err("its `command` sets a variable; move that to `env`".into());
        }
        _ => command,
    };
    let unwrapped = windows::unwrap(command, &args)?;
    notes.extend(
        unwrapped.is_some().then(|| "its command was for Windows, and is now started directly".into()),
    );
    let (command, args) = unwrapped.unwrap_or((command.to_owned(), args));
    let command = command.as_str();
    if windows::is_path(command) || args.iter().any(|arg| windows::is_path(arg)) {
        notes.push("it names a Windows path; correct that in pinwall.toml".into());
    }

    let names_its_folder = args.iter().any(|arg| is_relative(arg.rsplit('=').next().unwrap_or_default()));

    let mut table = Table::new();
    table.insert("command", scrubber.path(command).into());
    let befores = std::iter::once("").chain(args.iter().map(String::as_str));
    let args: Array = (1..)
        .zip(befores.zip(&args))
        .map(|(number, (before, arg))| scrubber.argument(number, before, arg))
        .collect();
    if !args.is_empty() {
        table.insert("args", args.into());
    }
    let env = pairs(entry.settings, "env")?;
    if env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
        return Err("its `env` has a key that is not a variable's name".into());
    }
    let file = env_file(entry)?;
    let from_file = file.lines().filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
    let from_file =
        from_file.map(|(name, value)| (name.trim(), value)).filter(|(name, _)| is_variable_name(name));
    let mut variables: Vec<_> = env.iter().map(|(name, value)| (*name, scrubber.env(name, value))).collect();
    variables.extend(from_file.map(|(name, value)| (name, scrubber.env_file(name, value))));
    insert_pairs(&mut table, "env", variables);

    // A relative path must not come to mean the installation's folder.
    let names_its_folder = names_its_folder || env.iter().any(|(_, value)| is_relative(value));
    let lacks_folder = names_its_folder && entry.project.as_deref().is_none_or(|project| !project.is_dir());
    let project = entry.project.as_deref().filter(|project| *project != root && project.is_dir());
    let project = project.and_then(Path::to_str).map(literal);
    let cwd = match (entry.settings.get("cwd").and_then(Value::as_str).map(|cwd| scrubber.path(cwd)), project)
    {
        (Some(cwd), Some(project)) if !cwd.starts_with(['/', '$']) => Some(format!("{project}/{cwd}")),
        (Some(cwd), None) if !cwd.starts_with(['/', '$']) && entry.project.is_none() => {
            Some(format!("{}/{cwd}", scrubber.open_project()))
        }
        (None, None) if lacks_folder => Some(scrubber.open_project()),
        (cwd, project) => cwd.or(project),
    };
    table.extend(cwd.map(|cwd| ("cwd", cwd)));
    Ok(table)
}

fn is_relative(text: &str) -> bool {
    matches!(text.split('/').next(), Some("." | ".."))
}

/// Its variables can be what keeps a server read-only, so the server does not come without them.
fn env_file(entry: &Entry<'_>) -> Result<String, String> {
    let Some(written) = entry.settings.get("envFile").and_then(Value::as_str) else {
        return Ok(String::new());
    };
    let text = project::resolve(written, entry.project.as_deref()).and_then(|path| read_text(&path).ok());
    text.ok_or_else(|| "its `envFile` cannot be read; list those variables under its `env`".into())
}

fn endpoint(
    settings: &Value,
    url: &str,
    scrubber: &mut Scrubber<'_>,
    notes: &mut Vec<String>,
) -> Result<Table, String> {
    if !url.contains("${") && web_url(url).is_none() {
        return Err("its address is not HTTP or HTTPS".into());
    }
    let mut table = Table::new();
    let url = scrubber.url(url.trim());
    table.insert("url", url.as_str().into());
    let mut headers = Vec::<(&str, String)>::new();
    for (name, value) in pairs(settings, "headers")? {
        if HeaderName::try_from(name).is_err()
            || headers.iter().any(|(seen, _)| seen.eq_ignore_ascii_case(name))
        {
            return Err("its `headers` have a name that is invalid or used twice".into());
        } else if is_reserved_header(name) {
            notes.push(format!("the header `{name}` was left out; the gateway sets it"));
        } else {
            headers.push((name, scrubber.header(name, &value)));
        }
    }
    let is_bare = !url.contains("${") && headers.iter().all(|(_, value)| !value.contains("${"));
    if is_bare && ["oauth", "auth"].iter().all(|key| settings.get(key).is_none()) {
        notes.push(format!(
            "it has no credential. If the client had you log in, add `oauth = {{ grant = \"shared_login\" }}` and run \
            `pinwall login {}`",
            scrubber.upstream
        ));
    }
    insert_pairs(&mut table, "headers", headers);
    Ok(table)
}

/// A null unsets a variable, which is how a child starts anyway.
fn pairs<'a>(settings: &'a Value, key: &str) -> Result<Vec<(&'a str, String)>, String> {
    let Some(value) = settings.get(key).filter(|value| **value != Value::Null) else { return Ok(Vec::new()) };
    let pairs = value.as_object().and_then(|members| {
        let set = members.iter().filter(|(_, value)| **value != Value::Null);
        set.map(|(name, value)| Some((name.as_str(), scalar(value)?))).collect()
    });
    pairs.ok_or_else(|| format!("its `{key}` is not an object of names and text"))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.as_str().to_owned()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn insert_pairs<'a>(table: &mut Table, key: &str, pairs: impl IntoIterator<Item = (&'a str, String)>) {
    let pairs: InlineTable = pairs.into_iter().collect();
    if !pairs.is_empty() {
        table.insert(key, pairs.into());
    }
}
