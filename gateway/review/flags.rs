//! A reviewer's decisions as they are typed: flags of `publish`, or the keys of a plan's row.

use std::{
    error::Error,
    path::{Path, PathBuf},
};

use semver::Version;
use serde::Deserialize;

use super::{CLASS_LOWERED, Decisions, POSSIBLE_RENAME, Term, UNLABELLED_DESTINATION};
use crate::{
    config::{self, Folder},
    contract::{Binding, Rule, Terms},
    model::{SideEffect, text},
};

pub type Mistake = Box<dyn Error>;

/// `pinwall publish --help` says what each means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    pub side_effect: Option<SideEffect>,
    pub name: Option<String>,
    pub description: Option<PathBuf>,
    pub served_names: bool,
    pub narrow: Option<PathBuf>,
    pub schema: Option<PathBuf>,
    pub output_schema: Option<PathBuf>,
    pub bind: Vec<String>,
    pub key_argument: Option<String>,
    pub open: bool,
    pub ignore: Vec<String>,
    #[serde(skip)]
    pub pattern: bool,
    pub reset: Vec<Term>,
    pub version: Option<Version>,
    pub accept: Vec<String>,
    pub break_callers: bool,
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
