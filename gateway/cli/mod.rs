//! The command line: one file per command.

mod approvals;
mod audit;
mod call;
mod caller;
mod calls;
mod check;
mod classify;
mod completions;
mod connect;
mod console;
mod diff;
mod doctor;
mod eval;
mod evidence;
mod explain;
mod fetch;
mod flows;
mod impact;
mod import;
mod init;
mod keys;
mod login;
mod operator;
mod outcome;
mod party;
mod probe;
mod problems;
mod progress;
mod publish;
mod report;
mod resume;
mod retire;
mod review;
mod schema;
mod serve;
mod servers;
mod sign_out;
mod simulate;
mod suspend;
mod tools;
mod trust;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use outcome::Outcome;

use crate::config::Folder;

/// An MCP gateway that serves only reviewed, pinned definitions and never sends a write twice.
#[derive(Parser)]
#[command(name = "pinwall", version, max_term_width = 100)]
#[command(
    after_help = "Exit 0: fine. Exit 1: differences, findings or a refusal. Exit 2: the command could not do its job.

Examples:
  pinwall init --from ~/.cursor/mcp.json
  pinwall fetch
  pinwall review
  pinwall serve"
)]
struct Cli {
    /// The installation's folder
    #[arg(
        short = 'C',
        long = "dir",
        value_name = "DIR",
        env = "PINWALL_DIR",
        default_value = ".",
        global = true,
        help_heading = "Global options"
    )]
    root: PathBuf,
    /// Where state is kept [default: DIR/.pinwall]
    #[arg(
        long,
        value_name = "PATH",
        env = "PINWALL_STATE_DIR",
        global = true,
        help_heading = "Global options"
    )]
    state_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start an installation, with the notes server or with the servers of MCP clients
    Init(init::Args),
    /// Add the servers of MCP clients' configs, and show who uses what
    Import(import::Args),
    /// Point an MCP client at the gateway, or undo that
    Connect(connect::Args),
    /// Save what the upstreams publish now; nothing is served or pinned
    Fetch(fetch::Args),
    /// Show how the last fetch differs from the pins
    Diff(diff::Args),
    /// Walk through the differences and publish the ones you accept
    Review(review::Args),
    /// Pin items as the last fetch saved them
    Publish(publish::Args),
    /// Stop serving an item or one version of it
    Retire(retire::Args),
    /// Verify the pins and policies offline, as a gate in CI
    Check(check::Args),
    /// Say whether one tool definition breaks callers of another
    Classify(classify::Args),
    /// Show who breaks if the fetched version of an item is published
    Impact(impact::Args),
    /// Replay recorded calls against the policies and pins, and say whose would be refused or held
    Simulate(simulate::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// List what a caller sees, and what that costs in tokens
    Tools(tools::Args),
    /// Say why an item is in a caller's view, or is not
    Explain(explain::Args),
    /// Show the untrusted sources and ways out of each view, and what the data-flow rule holds
    Flows(flows::Args),
    /// Call one tool as a caller, through every check
    Call(call::Args),
    /// Look for anything that gives a hidden item away to a caller
    Probe(probe::Args),
    /// Measure how often the right tool is chosen for a list of questions
    Eval(eval::Args),
    /// Manage callers' API keys
    Keys(keys::Args),
    /// Connect an account at an upstream that uses OAuth
    Login(login::Args),
    /// Withhold an item, or cut off a person or caller, on every replica, now
    Suspend(suspend::Args),
    /// Lift a suspension
    Resume(resume::Args),
    /// List and decide calls that wait for approval
    Approvals(approvals::Args),
    /// List and end the trust that people have put in destinations
    Trust(trust::Args),
    /// List and settle calls whose outcome is unknown
    Calls(calls::Args),
    /// Print a link that signs you in to the web console, or end sessions
    Console(console::Args),
    /// Revoke what the broker has granted to clients, on every replica
    SignOut(sign_out::Args),
    /// Verify and search the audit log
    Audit(audit::Args),
    /// Write a folder for an auditor, or verify one offline
    Evidence(evidence::Args),
    /// Show what each view costs, and which tools are unused, orphaned or always called together
    Report(report::Args),
    /// Run one of the bundled MCP servers on standard input and output
    Servers(servers::Args),
    /// Check the files, secrets, permissions, store, sandboxes and upstreams, and say what to fix
    Doctor(doctor::Args),
    /// Print the JSON Schema of pinwall.toml or of a policy file, for editors
    Schema(schema::Args),
    /// Print a script with which a shell completes pinwall's commands
    Completions(completions::Args),
    /// Become a sandboxed upstream; only the gateway runs this
    #[command(hide = true)]
    Confine {
        #[arg(last = true)]
        command: Vec<std::ffi::OsString>,
    },
}

pub fn main() -> ExitCode {
    outcome::exit_code(run(Cli::parse()))
}

fn run(cli: Cli) -> Outcome {
    let root = std::path::absolute(cli.root)?;
    let state = root.join(cli.state_dir.unwrap_or_else(|| ".pinwall".into()));
    let folder = &Folder { root, state };
    match cli.command {
        Command::Init(args) => init::run(args, folder),
        Command::Import(args) => import::run(args, folder),
        Command::Connect(args) => connect::run(args, folder),
        Command::Fetch(args) => fetch::run(args, folder),
        Command::Diff(args) => diff::run(args, folder),
        Command::Review(args) => review::run(args, folder),
        Command::Publish(args) => publish::run(args, folder),
        Command::Retire(args) => retire::run(args, folder),
        Command::Check(args) => check::run(args, folder),
        Command::Classify(args) => classify::run(args),
        Command::Impact(args) => impact::run(args, folder),
        Command::Simulate(args) => simulate::run(args, folder),
        Command::Serve(args) => serve::run(args, folder),
        Command::Tools(args) => tools::run(args, folder),
        Command::Explain(args) => explain::run(args, folder),
        Command::Flows(args) => flows::run(args, folder),
        Command::Call(args) => call::run(args, folder),
        Command::Probe(args) => probe::run(args, folder),
        Command::Eval(args) => eval::run(args, folder),
        Command::Keys(args) => keys::run(args, folder),
        Command::Login(args) => login::run(args, folder),
        Command::Suspend(args) => suspend::run(args, folder),
        Command::Resume(args) => resume::run(args, folder),
        Command::Approvals(args) => approvals::run(args, folder),
        Command::Trust(args) => trust::run(args, folder),
        Command::Calls(args) => calls::run(args, folder),
        Command::Console(args) => console::run(args, folder),
        Command::SignOut(args) => sign_out::run(args, folder),
        Command::Audit(args) => audit::run(args, folder),
        Command::Evidence(args) => evidence::run(args, folder),
        Command::Report(args) => report::run(args, folder),
        Command::Servers(args) => servers::run(args, folder),
        Command::Doctor(args) => doctor::run(args, folder),
        Command::Schema(args) => schema::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Confine { command } => match crate::sandbox::enter(&command)? {},
    }
}
