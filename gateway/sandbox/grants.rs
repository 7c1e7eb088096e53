//! The paths that a `sandbox` table opens, none of which may expose the gateway's state or secrets.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Error, Variables, defaults, find_program,
    paths::Place,
    protected::{KERNEL_SETTINGS, Protected, named},
};
use crate::config::{Folder, SandboxSettings};

/// Every path exists and has no links in it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Grants {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
}

/// What no table may grant, each with its name in an error.
struct Guarded {
    unreadable: Vec<(Place, String)>,
    unwritable: Vec<(Place, String)>,
}

impl Grants {
    /// What the table asks for.
    pub fn written(settings: &SandboxSettings, folder: &Folder) -> Result<Self, Error> {
        let guarded = Guarded::new(settings, folder);
        let places = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| Place::new(folder.locate(it))));
        let (readable, writable) = (places(&settings.read), places(&settings.write));
        let vet = |key: &'static str, place: &Place| {
            let refuse = |reason| Error::Grant { key, path: place.path.clone(), reason };
            let real = place.path.canonicalize();
            let real =
                real.map_err(|why| refuse(format!("cannot be opened: {why}; create it, or remove it")))?;
            if let Some(what) = guarded.exposed_by(place, key == "write") {
                return Err(refuse(format!(
                    "would expose {what}; grant a narrower path, or move that elsewhere"
                )));
            }
            if is_steered(place, &writable) {
                return Err(refuse(
                    "goes through a link that the server can change; grant its target".into(),
                ));
            }
            Ok(real)
        };
        Ok(Self {
            read: readable.iter().map(|place| vet("read", place)).collect::<Result<_, _>>()?,
            write: writable.iter().map(|place| vet("write", place)).collect::<Result<_, _>>()?,
        })
    }

    /// That, and what the program needs in order to run. `own` are the folders that were made for it.
    pub fn complete(
        settings: &SandboxSettings,
        folder: &Folder,
        own: &[PathBuf],
        program: &Path,
        env: &Variables,
    ) -> Result<Self, Error> {
        let mut grants = Self::written(settings, folder)?;
        let given = own.iter().map(PathBuf::as_path).chain(defaults::DEVICES.map(Path::new));
        grants.write.extend(given.filter_map(|path| path.canonicalize().ok()));
        let writable: Vec<_> = grants.write.iter().cloned().map(Place::new).collect();

        let mut hidden: Vec<_> =
            Guarded::new(settings, folder).unreadable.into_iter().map(|it| it.0).collect();
        let mut add = |paths: Vec<PathBuf>, hidden: &[Place]| {
            let places = paths.into_iter().map(Place::new).filter(|place| !is_steered(place, &writable));
            places.for_each(|place| grants.read_around(&place, hidden));
        };
        let node = find_program("node".as_ref(), env, &folder.root).ok();
        add(
            defaults::program(program, node, |path| !is_steered(&Place::new(path.into()), &writable)),
            &hidden,
        );
        add(defaults::certificates(env), &hidden);
        // In a container, the installation is often somewhere under /usr.
        hidden.push(Place::new(folder.root.clone()));
        add(defaults::system(), &hidden);
        Ok(grants)
    }

    /// Landlock cannot take anything away from a folder, so one that holds a secret is granted piecemeal.
    fn read_around(&mut self, place: &Place, hidden: &[Place]) {
        if hidden.iter().any(|hidden| hidden.holds(place)) {
            return;
        }
        if !hidden.iter().any(|hidden| place.holds(hidden)) {
            return self.read.extend(place.path.canonicalize());
        }
        for entry in fs::read_dir(&place.path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.read_around(&Place::new(entry.path()), hidden);
            }
        }
    }
}

impl Guarded {
    fn new(settings: &SandboxSettings, folder: &Folder) -> Self {
        let Protected { mut unreadable, mut unwritable } = Protected::new(&settings.references, folder);
        unwritable.extend(KERNEL_SETTINGS.map(|path| named(path.into(), "the kernel's settings")));
        for reference in settings.references.iter().filter(|reference| reference.key.ends_with(".args")) {
            // Stands for the arguments of every process.
            unreadable.push(("/proc/self".into(), format!("what is filled in to `{}`", reference.key)));
        }
        let places = |paths: Vec<_>| paths.into_iter().map(|(path, name)| (Place::new(path), name)).collect();
        Self { unreadable: places(unreadable), unwritable: places(unwritable) }
    }

    fn exposed_by(&self, grant: &Place, writes: bool) -> Option<&str> {
        let mut guarded = self.unreadable.iter().chain(self.unwritable.iter().filter(|_| writes));
        let exposed = guarded.find(|(place, _)| grant.overlaps(place) || writes && grant.leads_to(place));
        exposed.map(|(_, name)| name.as_str())
    }
}

/// Whether the server could point the path elsewhere, and be granted that at its next start.
fn is_steered(place: &Place, writable: &[Place]) -> bool {
    writable.iter().any(|folder| folder.leads_to(place))
}
