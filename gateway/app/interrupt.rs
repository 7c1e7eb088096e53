//! Giving up on work when the operator says so.

use tokio::signal::unix::{SignalKind, signal};

use crate::model::Failure;

/// Ends early on SIGINT or SIGTERM, so that the command can still stop the processes that it started.
pub async fn until_interrupted<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let (mut interrupts, mut terminations) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        done = work => Ok(done),
        _ = interrupts.recv() => Err(Failure::new("interrupted")),
        _ = terminations.recv() => Err(Failure::new("terminated")),
    }
}
