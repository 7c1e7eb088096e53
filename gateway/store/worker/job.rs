//! A decision, and the way back to whoever waits for it.

use tokio::sync::oneshot;

use crate::store::{Result, StoreError, error::Fault, transaction::Transaction};

pub(super) trait Job: Send {
    /// May run again, in a new transaction, if this one does not commit.
    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<(), Fault>;
    /// Hands over what the last run gave if it was committed, and drops it otherwise.
    fn finish(self: Box<Self>, commit: Result<(), &StoreError>);
    fn is_awaited(&self) -> bool;
}

pub(super) fn new<T: Send + 'static>(
    work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
) -> (Box<dyn Job>, oneshot::Receiver<Result<T>>) {
    let (reply, answer) = oneshot::channel();
    (Box::new(Closure { work, output: None, reply }), answer)
}

struct Closure<F, T> {
    work: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send> Job for Closure<F, T> {
    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<(), Fault> {
        self.output = Some((self.work)(tx)?);
        Ok(())
    }

    fn finish(self: Box<Self>, commit: Result<(), &StoreError>) {
        let Self { output, reply, .. } = *self;
        let answer = commit.map_err(StoreError::clone).and_then(|()| output.ok_or(StoreError::Overloaded));
        let _ = reply.send(answer);
    }

    fn is_awaited(&self) -> bool {
        !self.reply.is_closed()
    }
}
