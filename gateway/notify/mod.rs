//! Webhook messages for operators: an approval is wanted or decided, an item drifted, an outcome is unknown.

mod delivery;
mod notice;

use std::time::Duration;

pub use notice::Notice;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use crate::{
    config::{Folder, NotifySettings, Settings},
    net::webhook::{Error, Message, Source, Webhook},
    telemetry::Vital,
};

const MAX_QUEUED: usize = 1000;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Does nothing unless a webhook is configured.
#[derive(Clone)]
pub struct Notifier {
    queue: Option<mpsc::Sender<Job>>,
    console: Option<Url>,
}

enum Job {
    Post(Message),
    Flush(oneshot::Sender<()>),
}

impl Notifier {
    pub fn start(settings: &Settings, folder: &Folder) -> Result<Self, Error> {
        let console = settings.console_url();
        let Some(settings) = &settings.notify else { return Ok(Self { queue: None, console }) };
        let webhook = webhook(settings, folder)?;
        let (queue, mut jobs) = mpsc::channel(MAX_QUEUED);
        Vital("the webhook's sender").spawn(async move {
            while let Some(job) = jobs.recv().await {
                match job {
                    Job::Post(message) => delivery::deliver(&webhook, &message).await,
                    Job::Flush(done) => drop(done),
                }
            }
        });
        Ok(Self { queue: Some(queue), console })
    }

    /// Posts nothing.
    pub fn check(settings: &NotifySettings, folder: &Folder) -> Result<(), Error> {
        webhook(settings, folder).map(drop)
    }

    /// Never waits: a message that finds the queue full is dropped. The audit log is the record.
    pub fn post(&self, notice: Notice) {
        if let Some(queue) = &self.queue
            && queue
                .try_send(Job::Post(Message::new(notice.to_json(self.console.as_ref()).to_string().into())))
                .is_err()
        {
            tracing::warn!("the webhook is {MAX_QUEUED} messages behind, so one was dropped");
        }
    }

    /// Gives what is queued a moment to leave.
    pub async fn close(&self) {
        let Some(queue) = &self.queue else { return };
        let (done, flushed) = oneshot::channel();
        if queue.try_send(Job::Flush(done)).is_err()
            || tokio::time::timeout(CLOSE_TIMEOUT, flushed).await.is_err()
        {
            tracing::warn!("stopping with webhook messages unsent");
        }
    }
}

fn webhook(NotifySettings { webhook, secret }: &NotifySettings, folder: &Folder) -> Result<Webhook, Error> {
    Webhook::new(
        &Source { table: "notify", url_key: "webhook", url: webhook, secret: secret.as_ref() },
        &folder.root,
    )
}
