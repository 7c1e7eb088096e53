//! How a client reaches the gateway, and as whom.

use std::{
    collections::BTreeMap,
    env, fs,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use super::{Error, Request};
use crate::{
    app::Loaded,
    auth::{ApiKey, Identity},
    config::{
        Folder,
        import::{ClientFile, KEY_VARIABLE, Server, Target},
        secrets::mask::HIDDEN,
        starter::CALLER,
    },
    json::Value,
    model::Failure,
};

#[derive(Clone)]
pub(super) enum Route {
    Http {
        url: String,
        key: Key,
    },
    /// The client starts a gateway of its own.
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
    },
}

#[derive(Clone)]
pub(super) enum Key {
    /// People sign in, or the caller is anonymous.
    None,
    Written(String),
    /// The client's placeholder for it.
    Variable(String),
}

pub(super) struct Way {
    pub route: Route,
    /// `None` for a person whose groups were not named.
    pub identity: Option<Arc<Identity>>,
    /// Of a key that was made for this, and is in no policy yet.
    pub new_hash: Option<String>,
}

/// What a route is chosen from.
pub(super) struct Situation<'a> {
    pub folder: &'a Folder,
    pub loaded: &'a Loaded,
    pub request: &'a Request<'a>,
    /// The client's entry for this gateway, if it has one.
    pub entry: Option<&'a Server<'a>>,
    /// Others get to read the client's file.
    pub is_shared: bool,
}

impl Situation<'_> {
    pub fn way(&self) -> Result<Way, Error> {
        let (settings, client) = (&self.loaded.catalog.config.settings, self.request.client);
        let identity = self.identity()?;
        let has_token = |identity: &Arc<Identity>| identity.principal.subject.is_some();
        let Some(caller) =
            identity.as_ref().filter(|it| !has_token(it)).map(|it| it.principal.caller.clone())
        else {
            if self.request.stdio {
                return Err(Failure::new(
                    "nobody signs in over stdio; leave out --stdio, or add --caller NAME",
                )
                .into());
            }
            return Ok(Way {
                route: Route::Http { url: self.url()?, key: Key::None },
                identity,
                new_hash: None,
            });
        };
        let was_stdio = matches!(self.entry.and_then(|it| it.target.as_ref()), Some(Target::Stdio { .. }));
        if self.request.stdio || (was_stdio || client.speaks_only_stdio()) && settings.public_url.is_none() {
            return Ok(Way { route: self.stdio(&caller)?, identity, new_hash: None });
        }
        let url = self.url()?;
        let (key, new_hash) = self.key(&caller)?;
        Ok(Way { route: Route::Http { url, key }, identity, new_hash })
    }

    /// Connecting again keeps the caller, unless another is named.
    fn identity(&self) -> Result<Option<Arc<Identity>>, Failure> {
        let settings = &self.loaded.catalog.config.settings;
        if let Some(who) = &self.request.who {
            return who.identify_viewer(self.loaded).map(Some);
        } else if let Some(Target::Stdio { caller: Some(caller), .. }) =
            self.entry.and_then(|it| it.target.as_ref())
        {
            return Ok(Some(self.loaded.caller(caller)?));
        } else if let Some((_, holder)) = self.keys_at_hand().next() {
            return Ok(Some(holder));
        } else if settings.public_url.is_some() && !settings.issuers.is_empty() {
            return Ok(None);
        }
        let usual = self.loaded.caller(settings.anonymous.as_deref().unwrap_or(CALLER));
        usual
            .map(Some)
            .map_err(|_| Failure::new("there is no caller `local`; name the client's with --caller NAME"))
    }

    /// Those in the client's entry, and then in the environment, that the policies know.
    fn keys_at_hand(&self) -> impl Iterator<Item = (String, Arc<Identity>)> {
        let written = self.entry_texts().map(|text| text.trim_start_matches("Bearer ").to_owned());
        written.chain(env::var(KEY_VARIABLE)).filter_map(|key| {
            let holder = self.loaded.catalog.keyring.holder(&key).ok();
            Some((key, holder.filter(|holder| holder.principal.subject.is_none())?))
        })
    }

    fn entry_texts(&self) -> impl Iterator<Item = &str> {
        self.entry.into_iter().flat_map(|entry| entry.settings().strings())
    }

    fn key(&self, caller: &str) -> Result<(Key, Option<String>), Error> {
        let (settings, client) = (&self.loaded.catalog.config.settings, self.request.client);
        if settings.anonymous.as_deref() == Some(caller) {
            return Ok((Key::None, None));
        }
        let reference = client.key_reference().map(Key::Variable);
        let was_variable = reference.is_some() && self.entry_texts().any(|text| text.contains(KEY_VARIABLE));
        let advice = if self.is_shared || was_variable {
            "no key goes into a file that is shared or in git; add --stdio, or name a file of your own with --file".into()
        } else if let Some((key, _)) =
            self.keys_at_hand().find(|(_, holder)| holder.principal.caller == caller)
        {
            return Ok((Key::Written(key), None));
        } else if settings.public_url.is_none() {
            let ApiKey { text, hash } = ApiKey::generate()?;
            return Ok((Key::Written(text), Some(hash)));
        } else {
            // A key that was made here would work only once the central gateway has its hash.
            format!(
                "export a key of `{caller}` as {KEY_VARIABLE}, then connect again; `pinwall keys new` makes one"
            )
        };
        let refusal = || Error::Refused(format!("{client} cannot take a key from its environment: {advice}"));
        Ok((reference.ok_or_else(refusal)?, None))
    }

    fn url(&self) -> Result<String, Failure> {
        let settings = &self.loaded.catalog.config.settings;
        let url =
            settings.public_url.clone().or(settings.local_url().filter(|_| settings.listen.port() != 0));
        url.map(String::from).ok_or_else(|| {
            Failure::new(
                "`listen` in pinwall.toml has no fixed port; give it one, set `public_url`, or add --stdio",
            )
        })
    }

    fn stdio(&self, caller: &str) -> Result<Route, Failure> {
        let text = |path: &Path| {
            let unusable =
                || Failure::new(format_args!("{} is not UTF-8, as a client needs", path.display()));
            path.to_str().map(str::to_owned).ok_or_else(unusable)
        };
        let Folder { root, state } = self.folder;
        let mut args = vec!["-C".to_owned(), text(&fs::canonicalize(root)?)?];
        if *state != root.join(".pinwall") {
            args.extend(["--state-dir".to_owned(), text(state)?]);
        }
        args.extend(["serve", "--stdio", "--caller", caller].map(str::to_owned));
        let earlier = self.entry.filter(|entry| matches!(entry.target, Some(Target::Stdio { .. })));
        let env = earlier.and_then(|entry| entry.settings().get(self.request.client.env_key())?.as_object());
        let scalar =
            |value: &Value| value.as_str().map_or_else(|| value.to_serde().to_string(), str::to_owned);
        let env = env.into_iter().flatten().map(|(name, value)| (name.clone(), scalar(value))).collect();
        // A client that was started from the desktop has another `PATH`.
        Ok(Route::Stdio { command: text(&env::current_exe()?)?, args, env })
    }
}

impl Route {
    pub fn has_secret(&self) -> bool {
        match self {
            Self::Http { key, .. } => matches!(key, Key::Written(_)),
            Self::Stdio { env, .. } => !env.is_empty(),
        }
    }

    pub fn masked(mut self) -> Self {
        match &mut self {
            Self::Http { key: Key::Written(key), .. } => HIDDEN.clone_into(key),
            Self::Http { .. } => {}
            Self::Stdio { env, .. } => env.values_mut().for_each(|value| HIDDEN.clone_into(value)),
        }
        self
    }
}

/// Whether git has the file or would take it. Outside a repository, a project's file may yet get into one.
/// `real` is its path without links, which often lead into a repository of dot files.
pub(super) fn is_shared(file: &ClientFile, real: &Path) -> bool {
    let Some(repository) = real.ancestors().find(|folder| folder.join(".git").exists()) else {
        return file.is_for_a_project();
    };
    let mut git = Command::new("git");
    git.arg("-C").arg(repository).args(["check-ignore", "--quiet", "--"]).arg(real);
    !git.stdin(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}
