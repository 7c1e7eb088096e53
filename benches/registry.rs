//! Times the offline commands over 10,000 tools: `cargo bench --bench registry`.
//! `PINWALL_BIN` names another binary to time.

mod site;

use std::process::Command;

use site::{CALLERS, Outcome, Site, TOOLS_EACH, UPSTREAMS, tool};

const RUNS: usize = 5;

fn main() -> Outcome {
    site::run(benchmark)
}

fn benchmark(site: &Site) -> Outcome {
    let size = tool("vendor0", 0, 1).to_string().len();
    println!(
        "{} tools of about {size} bytes, {CALLERS} callers; median of {RUNS} runs",
        UPSTREAMS * TOOLS_EACH
    );

    site.release(1)?;
    site.time("every tool is new", "diff", 1)?;
    site.publish_all()?;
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

impl Site<'_> {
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
}
