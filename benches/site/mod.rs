//! An installation with 10,000 tools.
//!
//! The benchmark's own program is the vendor, when the gateway starts it with `vendor UPSTREAM RELEASE`.

mod tool;

use std::{
    env,
    error::Error,
    fmt::Write as _,
    fs,
    io::{self, Write as _},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
pub use tool::tool;

pub const UPSTREAMS: usize = 20;
pub const TOOLS_EACH: usize = 500;
pub const CALLERS: usize = 50;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

pub struct Site<'a>(pub &'a Path);

pub fn run(benchmark: fn(&Site) -> Outcome) -> Outcome {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, upstream, release] if role == "vendor" => vendor(upstream, release.parse()?),
        // `cargo test --all-targets` runs this too, without the flag.
        arguments if arguments.iter().any(|it| it == "--bench") => {
            benchmark(&Site(tempfile::tempdir()?.path()))
        }
        _ => Ok(()),
    }
}

/// Each is also the scope that opens it.
pub fn upstreams() -> impl Iterator<Item = String> {
    (0..UPSTREAMS).map(|number| format!("vendor{number}"))
}

impl Site<'_> {
    /// Points every upstream at this release of the vendor's, and fetches it.
    pub fn release(&self, release: usize) -> Outcome {
        let program = json!(env::current_exe()?);
        let (mut settings, mut policy) =
            (String::new(), "[teams.bench]\non_call = \"bench@example.com\"\n".to_owned());
        for name in upstreams() {
            writeln!(
                settings,
                "[upstreams.{name}]\ncommand = {program}\nargs = ['vendor', '{name}', '{release}']"
            )?;
            writeln!(policy, "[access.'{name}/*']\nowner = 'bench'\nscopes = ['{name}']")?;
        }
        for number in 0..CALLERS {
            let name = format!("vendor{}", number % UPSTREAMS);
            writeln!(policy, "[callers.agent{number}]\nscopes = ['{name}']\nuses = {{ '{name}/*' = '^1' }}")?;
        }
        fs::create_dir_all(self.0.join("policies"))?;
        fs::write(self.0.join("pinwall.toml"), settings)?;
        fs::write(self.0.join("policies/main.toml"), policy)?;
        self.run("fetch", 0).map(drop)
    }

    pub fn publish_all(&self) -> Outcome {
        let items: String = upstreams().map(|name| format!(" {name}/*")).collect();
        self.run(&format!("publish{items} --side-effect read --reviewer bench"), 0).map(drop)
    }

    pub fn run(&self, command: &str, exit: i32) -> Outcome<Duration> {
        let start = Instant::now();
        let output = self.command(command).stdout(Stdio::null()).output()?;
        if output.status.code() != Some(exit) {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(format!("`pinwall {command}` ended with {}: {complaint}", output.status).into());
        }
        Ok(start.elapsed())
    }

    /// `PINWALL_BIN` names another build to time.
    pub fn command(&self, command: &str) -> Command {
        let mut pinwall =
            Command::new(env::var_os("PINWALL_BIN").unwrap_or(env!("CARGO_BIN_EXE_pinwall").into()));
        pinwall.arg("-C").arg(self.0).args(command.split(' '));
        pinwall
    }
}

fn vendor(upstream: &str, release: usize) -> Outcome {
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let (key, answer) = match request["method"].as_str() {
            Some("initialize") => {
                let about = json!({"name": upstream, "version": release.to_string()});
                (
                    "result",
                    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}),
                )
            }
            Some("tools/list") => {
                let tools: Vec<_> = (0..TOOLS_EACH).map(|number| tool(upstream, number, release)).collect();
                ("result", json!({"tools": tools}))
            }
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, key: answer}))?;
    }
    Ok(())
}
