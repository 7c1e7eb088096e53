//! A reviewer's decisions as they are typed: flags of `publish`, or the keys of a plan's row.

use std::{
    error::Error,
    path::{Path, PathBuf},
};

use semver::Version;
use serde::Deserialize;

use crate::{
    config::{self, Folder},
    contract::{Binding, Rule, Terms},
    model::{SideEffect, text},
    review::{CLASS_LOWERED, Decisions, POSSIBLE_RENAME, Term, UNLABELLED_DESTINATION},
};

pub type Mistake = Box<dyn Error>;

#[derive(Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "The contract (later versions inherit it)")]
pub struct Flags {
    /// read, write_idempotent, write_non_idempotent or irreversible; a new tool must have one
    #[arg(long, value_name = "CLASS")]
    side_effect: Option<SideEffect>,
    /// The whole name or URI to serve it under
    #[arg(long)]
    name: Option<String>,
    /// Our text in place of the vendor's
    #[arg(long, value_name = "FILE")]
    description: Option<PathBuf>,
    /// Where its text mentions a tool, serve the name that callers know that tool by
    #[arg(long)]
    served_names: bool,
    /// A JSON Schema that arguments must also satisfy
    #[arg(long, value_name = "FILE")]
    narrow: Option<PathBuf>,
    /// Our input schema in place of the vendor's
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Our output schema in place of the vendor's
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Have the gateway fill in an argument, and hide it
    #[arg(long, value_name = "ARG=tenant|caller|subject")]
    bind: Vec<String>,
    /// The argument that carries an idempotency key: the vendor's, or one to add
    #[arg(long, value_name = "ARG")]
    key_argument: Option<String>,
    /// Let through arguments that the schema does not declare
    #[arg(long)]
    open: bool,
    /// A part that varies by itself: served as pinned, and left out of comparisons. /outputSchema drops that schema
    #[arg(long, value_name = "POINTER")]
    ignore: Vec<String>,
    /// ITEM is a URI template of your own, to stand for the resources that it covers
    #[arg(long)]
    #[serde(skip)]
    pattern: bool,
    /// Drop an inherited flag: name, description, narrow, schema, output-schema, bind, key-argument, open or ignore
    #[arg(long, value_name = "FLAG")]
    reset: Vec<Term>,
    /// [default: the smallest that the change allows]
    #[arg(long, value_name = "X.Y.Z", help_heading = "Deciding")]
    version: Option<Version>,
    /// Let a finding through, for as long as the flagged text stays the same
    #[arg(long, value_name = "RULE", help_heading = "Deciding")]
    accept: Vec<String>,
    /// Publish although callers break
    #[arg(long, help_heading = "Deciding")]
    break_callers: bool,
}

impl Flags {
    /// Reads the files that the flags name. Relative paths start at the installation's folder.
    pub fn decisions(self, folder: &Folder) -> Result<Decisions, Mistake> {
        if let Some(version) = self.version.as_ref().filter(|it| !it.pre.is_empty() || !it.build.is_empty()) {
            return Err(Mistake::from(format!("a version is three numbers, such as 1.2.0, not {version}")));
        }
        self.accept.iter().try_for_each(|rule| check_rule(rule))?;
        let json =
            |path: Option<PathBuf>| path.map(|path| config::read_json(&folder.root.join(path))).transpose();
        let terms = Terms {
            name: self.name,
            description: self.description.map(|path| description(&folder.root.join(path))).transpose()?,
            narrow: json(self.narrow)?,
            schema: json(self.schema)?,
            output_schema: json(self.output_schema)?,
            bind: self.bind.iter().map(|text| binding(text)).collect::<Result<_, _>>()?,
            key_argument: self.key_argument,
            open: self.open,
            ignore: self.ignore,
            pattern: self.pattern,
            served_names: self.served_names.then(Default::default),
        };
        let Self { side_effect, version, reset, break_callers, .. } = self;
        Ok(Decisions {
            side_effect,
            version,
            terms,
            reset,
            accept: self.accept.into_iter().collect(),
            break_callers,
        })
    }
}

fn description(path: &Path) -> Result<String, Mistake> {
    match config::read_text(path)?.trim() {
        "" => Err(Mistake::from(format!("{} is empty; write the description in it", path.display()))),
        text => Ok(text.to_owned()),
    }
}

fn binding(written: &str) -> Result<(String, Binding), Mistake> {
    let parsed =
        written.rsplit_once('=').and_then(|(argument, source)| Some((argument.into(), source.parse().ok()?)));
    parsed.ok_or_else(|| {
        Mistake::from(format!(
            "cannot bind `{}`; write ARG={}",
            text::one_line(written),
            Binding::WORDS.join("|")
        ))
    })
}

fn check_rule(rule: &str) -> Result<(), Mistake> {
    let known =
        || Rule::WORDS.iter().copied().chain([CLASS_LOWERED, POSSIBLE_RENAME, UNLABELLED_DESTINATION]);
    // That rule only ever warned, so accepting it never did anything.
    if known().any(|known| known == rule) || rule == "no-avoid-guidance" {
        return Ok(());
    }
    let hint = text::nearest(rule, known())
        .map_or("`pinwall diff` names them".into(), |it| format!("did you mean `{it}`?"));
    Err(Mistake::from(format!("there is no rule `{}` to accept; {hint}", text::one_line(rule))))
}
