//! Where each client keeps its servers, and how it spells the gateway's entry.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::route::{Key, Route};
use crate::{
    config::import::{ClientFile, KEY_VARIABLE, Syntax},
    model::words,
};

/// Lets a client that only starts processes reach a URL. At a fixed version, since it handles the credentials.
pub(super) const BRIDGE: &str = "mcp-remote@0.18.3";
/// The keys of an entry that say how its server is reached. Its other keys are the user's.
pub(super) const ROUTE_KEYS: &str = "type transport url httpUrl serverUrl uri headers http_headers \
    env_http_headers bearer_token_env_var env_keys command cmd args env envs environment";

words! {
    pub enum Client {
        ClaudeDesktop = "claude-desktop",
        ClaudeCode = "claude-code",
        Cursor = "cursor",
        VsCode = "vscode",
        Codex = "codex",
        Gemini = "gemini",
        Goose = "goose",
        Opencode = "opencode",
        Windsurf = "windsurf",
        Zed = "zed",
    }
}

impl Client {
    /// The user's own file, which applies to every project.
    pub(super) fn usual_file(self) -> Option<PathBuf> {
        let home = env::home_dir()?;
        let or_in_home = |variable: &str, usual: &str| {
            env::var_os(variable).filter(|it| !it.is_empty()).map_or_else(|| home.join(usual), PathBuf::from)
        };
        let config = or_in_home("XDG_CONFIG_HOME", ".config");
        let apps =
            if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { config.clone() };
        Some(match self {
            Self::ClaudeDesktop => apps.join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => or_in_home("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::VsCode => apps.join("Code/User/mcp.json"),
            Self::Codex => or_in_home("CODEX_HOME", ".codex").join("config.toml"),
            Self::Gemini => home.join(".gemini/settings.json"),
            Self::Goose => config.join("goose/config.yaml"),
            Self::Opencode => {
                let commented = config.join("opencode/opencode.jsonc");
                if commented.exists() { commented } else { commented.with_extension("json") }
            }
            Self::Windsurf => home.join(".codeium/windsurf/mcp_config.json"),
            Self::Zed => config.join("zed/settings.json"),
        })
    }

    pub(super) fn reads(self, file: &Path) -> bool {
        Syntax::of(file)
            == match self {
                Self::Codex => Syntax::Toml,
                Self::Goose => Syntax::Yaml,
                _ => Syntax::Json,
            }
    }

    /// The keys that lead to its servers in this file.
    pub(super) fn list(self, file: &ClientFile) -> &'static [&'static str] {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        match self {
            Self::VsCode if name.ends_with(".code-workspace") => &["settings", "mcp", "servers"],
            Self::VsCode if name.ends_with("devcontainer.json") => {
                &["customizations", "vscode", "mcp", "servers"]
            }
            Self::VsCode if file.at(&["mcp.servers"]).is_some() => &["mcp.servers"],
            Self::VsCode if name == "settings.json" || file.at(&["mcp"]).is_some() => &["mcp", "servers"],
            Self::VsCode => &["servers"],
            Self::Codex => &["mcp_servers"],
            Self::Goose => &["extensions"],
            Self::Opencode => &["mcp"],
            Self::Zed => &["context_servers"],
            _ => &["mcpServers"],
        }
    }

    pub(super) fn speaks_only_stdio(self) -> bool {
        self == Self::ClaudeDesktop
    }

    /// How it is told to take the key from its environment, if it can be.
    pub(super) fn key_reference(self) -> Option<String> {
        match self {
            Self::ClaudeDesktop | Self::Zed => None,
            Self::ClaudeCode | Self::Codex | Self::Gemini | Self::Goose => {
                Some(format!("${{{KEY_VARIABLE}}}"))
            }
            Self::Cursor | Self::VsCode | Self::Windsurf => Some(format!("${{env:{KEY_VARIABLE}}}")),
            Self::Opencode => Some(format!("{{env:{KEY_VARIABLE}}}")),
        }
    }

    pub(super) fn env_key(self) -> &'static str {
        match self {
            Self::Goose => "envs",
            Self::Opencode => "environment",
            _ => "env",
        }
    }

    pub(super) fn entry(self, name: &str, route: &Route) -> Value {
        let mut entry = match route {
            Route::Stdio { command, args, env } => self.process(command, args, json!(env)),
            Route::Http { url, key } if self.speaks_only_stdio() => self.bridge(url, key),
            Route::Http { url, key } => self.endpoint(url, key),
        };
        if self == Self::Goose {
            (entry["name"], entry["enabled"]) = (name.into(), true.into());
        }
        entry
    }

    fn process(self, command: &str, args: &[String], env: Value) -> Value {
        let mut entry = match self {
            Self::ClaudeCode | Self::VsCode => json!({"type": "stdio", "command": command, "args": args}),
            Self::Goose => json!({"type": "stdio", "cmd": command, "args": args}),
            Self::Opencode => json!({"type": "local", "command": ([&[command.to_owned()], args].concat())}),
            _ => json!({"command": command, "args": args}),
        };
        if env != json!({}) {
            entry[self.env_key()] = env;
        }
        entry
    }

    fn bridge(self, url: &str, key: &Key) -> Value {
        let (mut args, mut env) = (Vec::from(["-y", BRIDGE, url].map(str::to_owned)), json!({}));
        args.extend(url.starts_with("http:").then(|| "--allow-http".to_owned()));
        // Other accounts can read a process's arguments.
        if let Key::Written(key) = key {
            args.extend(["--header".to_owned(), format!("Authorization:Bearer ${{{KEY_VARIABLE}}}")]);
            env[KEY_VARIABLE] = key.as_str().into();
        }
        self.process("npx", &args, env)
    }

    fn endpoint(self, url: &str, key: &Key) -> Value {
        let mut entry = match self {
            Self::ClaudeCode | Self::VsCode => json!({"type": "http", "url": url}),
            Self::Gemini => json!({"httpUrl": url}),
            Self::Goose => json!({"type": "streamable_http", "uri": url}),
            Self::Opencode => json!({"type": "remote", "url": url}),
            Self::Windsurf => json!({"serverUrl": url}),
            _ => json!({"url": url}),
        };
        let bearer = |key: &str| json!({"Authorization": format!("Bearer {key}")});
        match (self, key) {
            (_, Key::None) => {}
            (Self::Codex, Key::Written(key)) => entry["http_headers"] = bearer(key),
            (Self::Codex, Key::Variable(_)) => entry["bearer_token_env_var"] = KEY_VARIABLE.into(),
            (Self::Goose, Key::Variable(reference)) => {
                (entry["headers"], entry["env_keys"]) = (bearer(reference), json!([KEY_VARIABLE]));
            }
            (_, Key::Written(key) | Key::Variable(key)) => entry["headers"] = bearer(key),
        }
        entry
    }
}
