//! One caller on standard input and output.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::{
    io::AsyncWriteExt,
    sync::{Semaphore, mpsc},
};

use super::{
    answer::Answer,
    dispatch::{self, Sender},
    profile::{Parsed, Profile},
    session::ClientSession,
    updates::ViewWatch,
};
use crate::{
    auth::Identity,
    call::{
        Gateway,
        admission::{self, OverRate},
    },
    json::{Kind, Raw, Text},
    model::Revision,
    store::Receipt,
    wire::{
        Capabilities, Line, Lines, Malformed, Message, RpcError,
        names::{code, method},
        one_line,
    },
};

const QUEUE: usize = 256;
const MAX_IN_FLIGHT: usize = 1024;

struct Client {
    gateway: Arc<Gateway>,
    identity: Arc<Identity>,
    toolset: Option<Arc<str>>,
    session: Arc<ClientSession>,
    /// Set by `initialize`.
    greeted: std::sync::OnceLock<()>,
    side_messages: mpsc::Sender<Text>,
    answers: mpsc::Sender<Answer>,
}

/// Reads until the input ends or the gateway stops. Requests then finish among the gateway's tasks.
pub async fn serve_stdio(gateway: Arc<Gateway>, identity: Arc<Identity>, toolset: Option<Arc<str>>) {
    let ((side_messages, queued_side_messages), (answers, queued_answers)) =
        (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
    gateway.tasks.spawn(write(queued_side_messages, queued_answers));
    let session = Arc::new(ClientSession::new(Profile::UNGREETED));
    *session.outlet.lock() = Some(side_messages.clone());
    let client = Arc::new(Client {
        gateway: Arc::clone(&gateway),
        identity,
        toolset,
        session,
        greeted: Default::default(),
        side_messages,
        answers,
    });

    let (mut input, mut lines) = (tokio::io::stdin(), Lines::new(gateway.limits.request_bytes));
    let places = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    while let Some(Some(line)) = gateway.stopping.run_until_cancelled(lines.read_from(&mut input)).await {
        let place = Arc::clone(&places).try_acquire_owned();
        let mut work = Box::pin(Arc::clone(&client).receive(line, place.is_ok()));
        // The first step is taken here, so that messages take effect in the order in which they came.
        if std::future::poll_fn(|cx| std::task::Poll::Ready(work.as_mut().poll(cx).is_pending())).await {
            gateway.tasks.spawn(async move { (work.await, place) });
        }
    }
}

impl Client {
    async fn receive(self: Arc<Self>, line: Line, has_place: bool) {
        let limits = &self.gateway.limits;
        let text = match line {
            Line::Whole(blank) if blank.trim_ascii().is_empty() => return,
            Line::Whole(bytes) => dispatch::read_json(bytes, limits),
            Line::TooLong { head, tail } => {
                let error = RpcError::invalid_request(format!(
                    "The request is longer than the limit of {} bytes",
                    limits.request_bytes
                ));
                Err((Line::member_of_ends(&head, &tail, "id").filter(|id| Message::is_id(id.raw())), error))
            }
        };
        let answer = match text {
            Err((id, error)) => Some(Answer::error(id.as_ref(), &error)),
            Ok(batch) if batch.raw().kind() == Kind::Array => self.batch(&batch, has_place).await,
            Ok(message) => self.message(message, has_place).await,
        };
        if let Some(answer) = answer {
            let _ = self.answers.send(answer).await;
        }
    }

    async fn batch(&self, batch: &Text, has_place: bool) -> Option<Answer> {
        let members: Vec<Raw<'_>> = batch.raw().elements().take(dispatch::MAX_BATCH_MESSAGES + 1).collect();
        let revision = self.session.profile.lock().revision;
        if let Err(error) = dispatch::check_batch(revision, members.len()) {
            return Some(Answer::error(None, &error));
        }
        let answers =
            join_all(members.into_iter().map(|member| self.message(batch.share(member), has_place))).await;
        Answer::batch(answers.into_iter().flatten(), self.identity.principal.id().into())
    }

    async fn message(&self, text: Text, has_place: bool) -> Option<Answer> {
        let parsed = match Message::read(&text) {
            Ok(Message::Request(request)) => Parsed::new(request),
            Ok(unanswered) => {
                self.session.take(unanswered, &self.identity);
                return None;
            }
            Err(Malformed { id, why }) => {
                return Some(Answer::error(id.as_ref(), &RpcError::invalid_request(why)));
            }
        };
        match self.sender(&parsed, has_place).await {
            Ok(sender) => dispatch::answer(Arc::clone(&self.gateway), sender, parsed).await,
            Err(error) => Some(Answer::error(Some(&parsed.id), &error)),
        }
    }

    async fn sender(&self, parsed: &Parsed, has_place: bool) -> Result<Sender, RpcError> {
        let identity = self.gateway.catalog().keyring.renew(&self.identity);
        let identity = identity.ok_or_else(|| self.turn_away())?;
        if !has_place {
            return Err(OverRate { wait: Duration::from_secs(1) }.into());
        }
        let charged = admission::charge(&self.gateway, identity, None).await?;
        let profile = if parsed.is_modern(None) {
            parsed.modern_profile(None)?
        } else if parsed.method == method::INITIALIZE {
            self.greet(Profile::negotiate(&parsed.params)?)
        } else if self.greeted.get().is_some() || parsed.method == method::PING {
            *self.session.profile.lock()
        } else {
            return Err(RpcError::invalid_params(
                "Send `initialize` first, or the `_meta` of revision 2026-07-28",
            ));
        };
        Ok(Sender {
            charged,
            toolset: self.toolset.clone(),
            profile,
            session: Some(Arc::clone(&self.session)),
            headers: None,
            side_messages: Some(self.side_messages.clone()),
        })
    }

    fn turn_away(&self) -> RpcError {
        let Err(rejection) = self.gateway.catalog().keyring.check_suspension(&self.identity) else {
            return RpcError::new(code::REFUSED, "This caller has been removed from the policies");
        };
        self.gateway.audit.unauthenticated(None, &rejection.to_string());
        RpcError::new(code::REFUSED, "This caller is suspended")
    }

    fn greet(&self, profile: Profile) -> Profile {
        *self.session.profile.lock() = profile;
        if self.greeted.set(()).is_ok() {
            let (watch, to) = (
                ViewWatch::new(Arc::clone(&self.gateway), Arc::clone(&self.identity), self.toolset.clone()),
                self.side_messages.clone(),
            );
            tokio::spawn(async move { watch.announce_for_good(&to).await });
        }
        profile
    }
}

impl Profile {
    const UNGREETED: Self = Self {
        revision: Revision::NEWEST_LEGACY,
        capabilities: Capabilities::NONE,
        logs: crate::wire::Logs::None,
    };
}

/// Ends when the last request has been answered.
async fn write(mut side_messages: mpsc::Receiver<Text>, mut answers: mpsc::Receiver<Answer>) -> Option<()> {
    let mut output = tokio::io::stdout();
    loop {
        // Side messages first: a request queues its own before its answer.
        let (pieces, receipts): (Vec<Bytes>, _) = tokio::select! {
            biased;
            Some(side_message) = side_messages.recv() => (vec![side_message.bytes().clone()], Vec::new()),
            answer = answers.recv() => answer.map(|answer| (answer.message.into_pieces().collect(), answer.receipts))?,
        };
        // The line end comes after the receipts, so that the caller's next call cannot overtake them.
        output.write_all(&one_line(b"", pieces, b"")).await.ok()?;
        if !receipts.is_empty() {
            output.flush().await.ok()?;
            receipts.into_iter().for_each(Receipt::delivered);
        }
        output.write_all(b"\n").await.ok()?;
        output.flush().await.ok()?;
    }
}
