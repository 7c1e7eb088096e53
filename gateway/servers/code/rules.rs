//! What is ignored in one folder.
//!
//! The `ignore` crate matches the patterns. Its own walk is not used, as that reads rules through links and
//! from pipes, and drops all rules after a line that is not UTF-8.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::source;

/// Of the folder and of those above it, the outermost first.
#[derive(Clone, Default)]
pub struct Rules(Vec<Rc<Gitignore>>);

impl Rules {
    /// The rules in `folder`, given those around it. `consult` hears of each file before it is looked for.
    pub fn enter(mut self, folder: &Path, mut consult: impl FnMut(&Path)) -> Self {
        let git = folder.join(".git");
        consult(&git);
        let exclude = git.exists().then(|| git_folder(git).join("info/exclude"));
        if exclude.is_some() {
            self.0.clear();
        }
        let mut own = GitignoreBuilder::new(folder);
        for file in exclude.into_iter().chain([folder.join(".gitignore"), folder.join(".ignore")]) {
            consult(&file);
            for line in source::at(&file).unwrap_or_default().lines() {
                // As in git, a pattern that makes no sense matches nothing.
                own.add_line(None, line).ok();
            }
        }
        self.0.extend(own.build().ok().filter(|own| !own.is_empty()).map(Rc::new));
        self
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// In a submodule or a linked worktree, `.git` is a file that leads to the folder.
fn git_folder(git: PathBuf) -> PathBuf {
    let linked = || Some(git.parent()?.join(source::at(&git)?.strip_prefix("gitdir: ")?.trim_end()));
    let Some(own) = linked() else { return git };
    own.join(source::at(&own.join("commondir")).unwrap_or_default().trim_end())
}
