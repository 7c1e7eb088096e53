//! Asking a company's own scanner about arguments and results. Whatever is not a clear verdict is a failure.

mod message;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use dashmap::DashMap;
pub use message::{Answer, Question, Verdict};
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    config::{ScannerSettings, Settings},
    json::{DEFAULT_DEPTH, Text},
    net::webhook::{self, Message, Source, Webhook},
};

/// What one scanner's posts may hold in memory together, and the least that one is charged. That makes 512 posts.
const MAX_BYTES_IN_FLIGHT: usize = 256 << 20;
const MIN_CHARGE: usize = 512 << 10;

/// The scanners that calls have needed so far, with their open connections.
pub struct Scanners {
    root: PathBuf,
    by_name: DashMap<String, Arc<Scanner>>,
}

pub struct Scanner {
    settings: Arc<ScannerSettings>,
    webhook: Webhook,
    room: Semaphore,
}

/// Why there is no verdict. It quotes neither the post nor the answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the post would be longer than its `max_bytes`")]
    TooLarge,
    #[error("it did not answer within its `timeout`")]
    TimedOut,
    #[error("{0}")]
    Unanswered(String),
    #[error("its answer {0}")]
    BadAnswer(&'static str),
}

impl Scanners {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), by_name: DashMap::new() }
    }

    /// Each reload brings new settings, and so has the secrets read again.
    pub fn get(&self, settings: &Arc<ScannerSettings>) -> Result<Arc<Scanner>, Failure> {
        let known = self.by_name.get(&settings.name).map(|known| Arc::clone(&known));
        if let Some(known) = known.filter(|known| Arc::ptr_eq(&known.settings, settings)) {
            return Ok(known);
        }
        let scanner = Arc::new(Scanner::new(settings, &self.root).map_err(Failure::unanswered)?);
        self.by_name.insert(settings.name.clone(), Arc::clone(&scanner));
        Ok(scanner)
    }
}

impl Scanner {
    pub fn new(settings: &Arc<ScannerSettings>, root: &Path) -> Result<Self, webhook::Error> {
        let table = format!("inspect.{}", settings.name);
        let source =
            Source { table: &table, url_key: "url", url: &settings.url, secret: settings.secret.as_ref() };
        let webhook = Webhook::new(&source, root)?;
        Ok(Self { settings: Arc::clone(settings), webhook, room: Semaphore::new(MAX_BYTES_IN_FLIGHT) })
    }

    /// Whether each one's address and secret can be used. It posts nothing.
    pub fn check_all(settings: &Settings, root: &Path) -> Result<(), webhook::Error> {
        settings.scanners.iter().try_for_each(|scanner| Self::new(scanner, root).map(drop))
    }

    pub fn is_tamper_proof(&self) -> bool {
        self.webhook.is_tamper_proof
    }

    pub async fn ask(&self, question: &Question<'_>) -> Result<Answer, Failure> {
        timeout(self.settings.timeout, self.exchange(question)).await.unwrap_or(Err(Failure::TimedOut))
    }

    async fn exchange(&self, question: &Question<'_>) -> Result<Answer, Failure> {
        let (size, limit) = (question.content.size(), self.settings.max_bytes);
        if size > limit {
            return Err(Failure::TooLarge);
        }
        let charge = u32::try_from(size.clamp(MIN_CHARGE, MAX_BYTES_IN_FLIGHT)).unwrap_or(u32::MAX);
        let _room = self.room.acquire_many(charge).await.map_err(Failure::unanswered)?;
        let message = Message::new(question.to_text().bytes().clone());
        let (head, body) = self.webhook.post(&message).await.map_err(Failure::unanswered)?.into_parts();
        if !head.status.is_success() {
            return Err(Failure::Unanswered(format!("it answered {}", head.status)));
        }
        let body = body.read_all(limit).await.map_err(Failure::unanswered)?;
        Answer::read(&Text::parse(body, DEFAULT_DEPTH).map_err(|_| Failure::BadAnswer("is not JSON"))?)
    }
}

impl Failure {
    fn unanswered(cause: impl ToString) -> Self {
        Self::Unanswered(cause.to_string())
    }
}
