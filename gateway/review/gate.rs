//! Every rule of `check`, applied to a folder.

use serde::Serialize;

use super::{Error, Problem, Workspace, git};
use crate::{
    auth,
    pins::{self, Fault, Pins},
};

#[derive(Serialize)]
pub struct Checked {
    pub items: usize,
    pub errors: usize,
    pub warnings: usize,
    pub problems: Vec<Problem>,
}

impl Workspace<'_> {
    /// With a `base`, every version published in that commit must also be still there, unaltered.
    pub fn check(&self, base: Option<&str>) -> Result<Checked, Error> {
        let (items, mut problems) = match Pins::load(self.folder) {
            Ok(pins) => {
                let registry = self.registry(&pins);
                let mut problems = registry.check();
                problems.extend(auth::check_key_files(&self.config.settings).err().map(|error| {
                    Problem::warning(
                        "unusable-keys",
                        "pinwall.toml",
                        error,
                        "`serve` needs that file to start",
                    )
                }));
                if let Some(revision) = base {
                    let (base, faults) = Pins::from_files(&git::files_at(self.folder, revision)?);
                    problems.extend(registry.check_against(&base, revision));
                    problems.extend(faults.iter().map(|Fault { path, problem }| {
                        let message =
                            format!("it is unsound in {revision}, so it is not compared: {problem}");
                        Problem::warning("unsound-base", path, message, "compare it by hand with `git diff`")
                    }));
                }
                (pins.items().count(), problems)
            }
            Err(pins::Error::Faults(faults)) => (
                0,
                faults
                    .iter()
                    .map(|it| Problem::error("unsound-pin", &it.path, &it.problem, Fault::REMEDY))
                    .collect(),
            ),
            Err(error) => return Err(error.into()),
        };
        problems.sort_by_key(Problem::urgency);
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        Ok(Checked { items, errors, warnings: problems.len() - errors, problems })
    }
}
