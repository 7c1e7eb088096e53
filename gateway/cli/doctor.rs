//! `pinwall doctor`

use anstyle::{AnsiColor, Style};

use super::{
    outcome::{Format, Outcome, Verdict, block_on, say, say_json},
    progress::Progress,
};
use crate::{
    app,
    config::Folder,
    doctor::{self, Check, Report, Status},
    model::text,
    review::page::count,
};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there is an error. Run it as the gateway's account, with its variables.

Examples:
  pinwall doctor
  pinwall doctor --offline --format json")]
pub struct Args {
    /// Start no upstream, and contact no database, identity provider or scanner
    #[arg(long)]
    offline: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    app::start_logging("off");
    let progress = Progress::start("checking the files");
    let report = block_on(doctor::examine(folder, args.offline, &|step| progress.describe(step)))?;
    drop(progress);
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report),
    }
    Ok(Verdict::fine_if(report.errors == 0))
}

fn print(report: &Report) {
    let bold = Style::new().bold();
    for checks in report.checks.chunk_by(|a, b| a.area == b.area) {
        say(format_args!("{bold}{}{bold:#}", checks[0].area));
        checks.iter().for_each(print_check);
    }
    say(format_args!("\n{}, {}.", count(report.errors, "error"), count(report.warnings, "warning")));
}

fn print_check(check: &Check) {
    const NEXT_LINE: &str = "\n           ";
    let style = match check.status {
        Status::Fine => AnsiColor::Green.on_default(),
        Status::Skipped => Style::new().dimmed(),
        Status::Warning => AnsiColor::Yellow.on_default().bold(),
        Status::Failed => AnsiColor::Red.on_default().bold(),
    };
    let (status, subject) = (check.status, text::one_line(&check.subject));
    let gap = if check.message.contains('\n') { NEXT_LINE } else { " " };
    let help = check.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
    let words = text::visible(&format!("{}{help}", check.message)).replace('\n', NEXT_LINE);
    say(format_args!("  {style}{status:7}{style:#}  {subject}:{gap}{words}"));
}
