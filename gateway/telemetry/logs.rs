//! Logs, on standard error.

use tracing_subscriber::EnvFilter;

use super::environment::{Error, choice};

/// At the level in `PINWALL_LOG`.
pub fn start_logging(default_level: &str) {
    let filter = EnvFilter::try_from_env("PINWALL_LOG").unwrap_or_else(|_| default_level.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let _ = if logs_are_json().unwrap_or(false) {
        logs.json().flatten_event(true).try_init()
    } else {
        let colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        logs.with_ansi(colour).try_init()
    };
}

pub fn logs_are_json() -> Result<bool, Error> {
    Ok(choice("PINWALL_LOG_FORMAT", &[("text", false), ("json", true)])?.unwrap_or(false))
}
