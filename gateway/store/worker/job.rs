//! A piece of work for the database, and the way back to whoever waits for it.

use std::ops::Range;

use tokio::sync::oneshot;

use crate::store::{Result, StoreError, error::Fault, transaction::Transaction};

pub(super) trait Job: Send {
    /// May run again, in a new transaction, if this one does not commit.
    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<(), Fault>;
    /// Hands over what the last run gave if it was committed, and drops it otherwise. `commit` says which of the
    /// transaction's changes were applied.
    fn finish(self: Box<Self>, commit: Result<&[bool], &StoreError>);
    fn is_awaited(&self) -> bool;
}

/// `conclude` learns which of the job's own changes were applied.
pub(super) fn new<T: Send + 'static, U: Send + 'static>(
    work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
    conclude: fn(T, &[bool]) -> U,
) -> (Box<dyn Job>, oneshot::Receiver<Result<U>>) {
    let (reply, answer) = oneshot::channel();
    (Box::new(Closure { work, output: None, conclude, reply }), answer)
}

pub(super) fn finish(jobs: impl IntoIterator<Item = Box<dyn Job>>, commit: &Result<Vec<bool>>) {
    for job in jobs {
        job.finish(commit.as_deref());
    }
}

struct Closure<F, T, U> {
    work: F,
    output: Option<(T, Range<usize>)>,
    conclude: fn(T, &[bool]) -> U,
    reply: oneshot::Sender<Result<U>>,
}

impl<T: Send, U: Send, F: FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send> Job for Closure<F, T, U> {
    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<(), Fault> {
        let first = tx.changes();
        self.output = Some(((self.work)(tx)?, first..tx.changes()));
        Ok(())
    }

    fn finish(self: Box<Self>, commit: Result<&[bool], &StoreError>) {
        let Self { output, conclude, reply, .. } = *self;
        let answer = commit.map_err(StoreError::clone).and_then(|applied| {
            let (output, own) = output.ok_or(StoreError::Overloaded)?;
            Ok(conclude(output, applied.get(own).ok_or(StoreError::Overloaded)?))
        });
        let _ = reply.send(answer);
    }

    fn is_awaited(&self) -> bool {
        !self.reply.is_closed()
    }
}
