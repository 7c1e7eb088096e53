//! Times the offline commands over 10,000 tools: `cargo bench --bench registry`.
//! `PINWALL_BIN` names another binary to time.
//!
//! The same program is the vendor, when the gateway starts it with `vendor UPSTREAM RELEASE`.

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

const UPSTREAMS: usize = 20;
const TOOLS_EACH: usize = 500;
const CALLERS: usize = 50;
const RUNS: usize = 5;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, upstream, release] if role == "vendor" => vendor(upstream, release.parse()?),
        // `cargo test --all-targets` runs this too, without the flag.
        arguments if arguments.iter().any(|it| it == "--bench") => benchmark(),
        _ => Ok(()),
    }
}

fn benchmark() -> Outcome {
    let folder = tempfile::tempdir()?;
    let site = Site(folder.path());
    let everything: Vec<_> = (0..UPSTREAMS).map(|number| format!("vendor{number}/*")).collect();
    let size = tool("vendor0", 0, 1).to_string().len();
    println!(
        "{} tools of about {size} bytes, {CALLERS} callers; median of {RUNS} runs",
        UPSTREAMS * TOOLS_EACH
    );

    site.release(1)?;
    site.time("every tool is new", "diff", 1)?;
    site.run(&format!("publish {} --side-effect read --reviewer bench", everything.join(" ")), 0)?;
    site.time("nothing changed", "diff", 0)?;
    site.time("one version each", "check", 0)?;
    site.commit()?;

    site.release(2)?;
    site.time("every tool changed", "diff", 1)?;
    site.time("every tool changed", "diff --format json", 1)?;
    site.time("every tool changed", "diff --format html", 1)?;
    site.run("publish --changed --break-callers --reviewer bench", 0)?;
    site.time("two versions each", "check", 0)?;
    site.time("two versions each", "check --base HEAD", 0)?;
    site.time("two versions each", "diff --base HEAD", 1)
}

struct Site<'a>(&'a Path);

impl Site<'_> {
    /// Points every upstream at this release of the vendor's, and fetches it.
    fn release(&self, release: usize) -> Outcome {
        let program = json!(env::current_exe()?);
        let (mut settings, mut policy) =
            (String::new(), "[teams.bench]\non_call = \"bench@example.com\"\n".to_owned());
        for name in (0..UPSTREAMS).map(|number| format!("vendor{number}")) {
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

    fn commit(&self) -> Outcome {
        let author =
            "-c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false";
        for step in ["init -q", "add pinwall.toml policies pins", "commit -q --no-gpg-sign -m pins"] {
            let arguments = author.split(' ').chain(step.split(' '));
            if !Command::new("git").current_dir(self.0).args(arguments).status()?.success() {
                return Err(format!("`git {step}` failed").into());
            }
        }
        Ok(())
    }

    fn time(&self, situation: &str, command: &str, exit: i32) -> Outcome {
        let mut times = (0..RUNS).map(|_| self.run(command, exit)).collect::<Outcome<Vec<_>>>()?;
        times.sort();
        let [least, median, most] = [0, RUNS / 2, RUNS - 1].map(|rank| times[rank].as_secs_f64());
        println!("{command:20} {situation:20} {median:5.2} s  ({least:.2} to {most:.2})");
        Ok(())
    }

    fn run(&self, command: &str, exit: i32) -> Outcome<Duration> {
        let mut pinwall = Command::new(env::var_os("PINWALL_BIN").unwrap_or(env!("CARGO_BIN_EXE_pinwall").into()));
        pinwall.arg("-C").arg(self.0).args(command.split(' ')).stdout(Stdio::null());
        let start = Instant::now();
        let output = pinwall.output()?;
        if output.status.code() != Some(exit) {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(format!("`pinwall {command}` ended with {}: {complaint}", output.status).into());
        }
        Ok(start.elapsed())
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

/// No two are alike, so nothing can be cached. The second release rewords them all; it also widens one
/// in ten and breaks one in ten.
fn tool(upstream: &str, number: usize, release: usize) -> Value {
    let subject = format!("the ledger {number} of {upstream}");
    let verb = if release == 1 { "Finds the entries" } else { "Searches for the postings" };
    let most = match (release, number % 10) {
        (2, 0) => 50,
        (2, 1) => 5000,
        _ => 100 + number,
    };
    let about =
        |what: &str| format!("The {what} to look for in {subject}. Leave it out to match any {what}.");
    json!({
        "name": format!("search_ledger_{number}"),
        "description": format!(
            "{verb} in {subject} that match every given filter, newest first. Each has its amount, its \
             counterparty and the date on which it was booked. Pending entries are left out until they settle, \
             which can take two working days. Do not use this tool when you already have an entry's id."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "account": {"type": "string", "pattern": "^[A-Z]{2}[0-9]{8}$", "description": about("account")},
                "state": {"type": "string", "enum": ["booked", "reversed", "disputed"], "description": about("state")},
                "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 10, "description": about("tags")},
                "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": about("note")},
                "period": {
                    "type": "object",
                    "properties": {"from": {"type": "string"}, "to": {"type": "string"}},
                    "description": about("period"),
                },
                "limit": {"type": "integer", "minimum": 1, "maximum": most, "default": 20},
            },
            "required": ["account"],
        },
        "outputSchema": {"type": "object", "properties": {"entries": {"type": "array"}}, "required": ["entries"]},
        "annotations": {"readOnlyHint": true},
    })
}
