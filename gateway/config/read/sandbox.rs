//! `[upstreams.NAME.sandbox]`

use std::path::PathBuf;

use toml_edit::{Item, TableLike, Value};

use super::{
    field::Field,
    keys::{Setting, keys},
    schema::string,
    source::Source,
    values::{Count, Flag, List, Size, Time, kinds},
};
use crate::{
    config::{
        BaselineSettings, Confinement, Connection, Reference, Referent, ResourceLimits, SandboxSettings,
        Template, secrets::is_secret,
    },
    model::text,
};

keys! {
    #[schema({"type": ["object", "boolean"], "not": {"const": true}})]
    pub SandboxKeys {
        /// Files and folders that it may read and execute
        read: List<Granted>,
        /// Those that it may also change
        write: List<Granted>,
        /// Whether it has TCP and UDP
        network: Flag = false,
        /// Whether it may signal other processes of the account
        signals: Flag = false,
        /// Private writable memory of each process
        memory: Size,
        /// Processor time over each process's life
        cpu_time: Time,
        /// The largest file that it may write
        file_size: Size,
        /// Descriptors of each process
        open_files: Count,
        /// Processes and threads of the account, beyond which it starts none
        processes: Count,
    }
}

kinds! {
    /// A path with no placeholders, so that what a reviewer reads is what is granted.
    Granted: PathBuf = granted, string();
}

pub(super) fn read<'a>(
    sandbox: &Setting<'a, SandboxKeys<'a>>,
    source: &Source<'_>,
    connection: Option<&Connection>,
) -> Confinement {
    let has_process = !matches!(connection, Some(Connection::Http { .. } | Connection::Skills(_)));
    let baseline = || Confinement::Baseline(source.baseline.get_or_init(|| baseline(source.root())).clone());
    let written = sandbox.field.and_then(|field| match field.value.and_then(Value::as_bool) {
        _ if !has_process => {
            field.bad_key("`sandbox` applies only to an upstream with a `command`", "remove it")
        }
        Some(false) => Some(Confinement::Off),
        None if field.item.is_table_like() => Some(Confinement::Table(table(&sandbox.section(), source))),
        _ => field.bad_value(
            "`sandbox` is a table or `false`",
            "remove it for the baseline, or write `sandbox = {}` for the tightest sandbox",
        ),
    });
    written.unwrap_or_else(|| if has_process { baseline() } else { Confinement::Off })
}

fn baseline(document: &dyn TableLike) -> BaselineSettings {
    let names_a_file =
        |it: &Reference| matches!(it.target, Referent::Trusted(_)) || !it.secret_files().is_empty();
    BaselineSettings {
        references: Reference::all(document).into_iter().filter(names_a_file).collect(),
        has_inline_secret: has_inline_secret(document),
    }
}

/// A wrong guess only keeps `pinwall.toml` from vendors' processes.
fn has_inline_secret(table: &dyn TableLike) -> bool {
    let is_written = |key: &str, text: &str| {
        text.parse::<Template>().is_ok_and(|template| match template.literal() {
            Some(literal) => is_secret(key, literal),
            // Beside a placeholder, a key such as `Authorization` says nothing of the rest.
            None => {
                template.defaults().any(|default| is_secret(key, default))
                    || is_secret("", &template.without_values())
            }
        })
    };
    table.iter().any(|(key, item): (&str, &Item)| match (item.as_table_like(), item.as_array()) {
        (Some(inner), _) => has_inline_secret(inner),
        (_, Some(list)) => {
            let texts = Vec::from_iter(list.iter().filter_map(Value::as_str));
            // In `--token VALUE`, the argument before names the value.
            let is_flagged = |pair: &[&str]| pair[0].starts_with('-') && is_written(pair[0], pair[1]);
            texts.iter().any(|text| is_written(key, text)) || texts.windows(2).any(is_flagged)
        }
        _ => item.as_str().is_some_and(|text| is_written(key, text)),
    })
}

fn table(keys: &SandboxKeys<'_>, source: &Source<'_>) -> SandboxSettings {
    SandboxSettings {
        read: keys.read.get().unwrap_or_default(),
        write: keys.write.get().unwrap_or_default(),
        network: keys.network.get(),
        signals: keys.signals.get(),
        limits: ResourceLimits {
            memory: keys.memory.get().map(|bytes| bytes as u64),
            cpu_seconds: keys.cpu_time.get().map(|time| time.as_secs_f64().ceil() as u64),
            file_size: keys.file_size.get().map(|bytes| bytes as u64),
            open_files: keys.open_files.get().map(|count| count as u64),
            processes: keys.processes.get().map(|count| count as u64),
        },
        references: Reference::all(source.root()).into(),
    }
}

fn granted(field: Field<'_>) -> Option<PathBuf> {
    field.parse("a path with no `${…}` or `*`, such as \"/srv/data\" or \"~/notes\"", |path| {
        let is_plain = !path.contains("${") && !path.contains('*') && text::one_line(path) == path;
        (is_plain && !path.is_empty()).then(|| path.into())
    })
}
