//! How the pins, the policies and the settings differ from those of a commit.

use super::{
    Error, Report, Selection, Workspace, git,
    settings::{mark_loosened_sandboxes, setting_changes},
};
use crate::{
    config::{self, Config, Folder},
    pins::Pins,
};

/// The installation as of a commit.
pub struct Base {
    pub revision: String,
    pub config: Config,
    pub pins: Pins,
    toml_files: Vec<(String, Vec<u8>)>,
    /// What could not be read there.
    notes: Vec<String>,
}

impl Base {
    pub fn read(folder: &Folder, revision: &str) -> Result<Self, Error> {
        let mut files = git::files_at(folder, revision)?;
        let (pins, faults) = Pins::from_files(&files);
        let mut notes: Vec<_> =
            faults.iter().map(|it| format!("{} is unsound there: {}", it.path, it.problem)).collect();

        files.retain(|(path, _)| path.to_ascii_lowercase().ends_with(".toml"));
        // Before the installation's first commit there is nothing, and a change may be the one that mends a file.
        let config = match Config::from_files(folder, files.clone()) {
            Ok(config) => config,
            Err(_) => {
                notes.extend(
                    (!files.is_empty()).then(|| "the config is invalid there, so nobody had access".into()),
                );
                Config::from_files(folder, vec![("pinwall.toml".into(), Vec::new())])?
            }
        };
        Ok(Self { revision: revision.to_owned(), config, pins, toml_files: files, notes })
    }

    /// What has changed since, in the workspace and its `pins`.
    pub fn diff<'a>(
        &'a self,
        now: &'a Workspace<'_>,
        pins: &'a Pins,
        selection: &Selection,
    ) -> Result<Report<'a>, Error> {
        let then = now.registry_under(&self.config, &self.pins);
        let mut report = now.registry(pins).diff_against(&then, &self.revision, selection);
        let texts = |files: &[(String, Vec<u8>)]| {
            Vec::from_iter(files.iter().filter_map(|it| config::decode(&it.1).ok()))
        };
        report.settings =
            setting_changes(&texts(&self.toml_files), &texts(&config::read_files(now.folder)?), selection);
        mark_loosened_sandboxes(&mut report.settings, &self.config.settings, &now.config.settings);
        report.notes.extend(self.notes.iter().cloned());
        Ok(report)
    }
}
