//! Every way in which a request for an item in the view is refused or fails, and what a model is told.
//!
//! A caller gets the code and the advice. The reason goes to the audit log only.

use std::{borrow::Cow, fmt, time::Duration};

use serde_json::json;

use super::{
    budgets::Exceeded,
    flow::Held,
    inspection::{Denial, RESULT_DENIED},
    replay::PossibleRepeat,
    send::TIMED_OUT,
};
use crate::{
    config::Stage,
    contract::Violation,
    flow::Reason,
    json::{Members, ObjectWriter, Text, Value},
    store::{ApprovalCause, ApprovalId, CallId, StoreError},
    telemetry::Ending,
    upstream::Objection,
    wire::{
        RpcError,
        names::{code, meta, method},
        text_block,
    },
};

/// Where nothing says how long to wait.
const DEFAULT_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub(super) enum Refusal {
    InvalidArguments(Vec<Violation>),
    Withheld(Cow<'static, str>),
    RateLimited(Duration, &'static str),
    /// The upstream has as many processes or sessions as it may, all of them busy.
    MaxSessions,
    Unavailable(String),
    /// A call of a safe class may have run, but no attempt was answered.
    Unanswered {
        reason: String,
        /// What the upstream asked for.
        wait: Option<Duration>,
    },
    /// A call of a safe class had no answer within this `timeout`.
    TimedOut(Duration),
    /// Its pin or policy is no longer the one that it was checked under. The pipeline starts it over.
    Changed,
    /// The store or the audit log is down.
    Unrecordable(String),
    OutcomeUnknown(CallId, String),
    PossibleRepeat(Box<PossibleRepeat>),
    /// The upstream turned it away unread.
    Upstream {
        objection: Objection,
        reason: String,
    },
    OverBudget(Box<Exceeded>),
    KeyRequired,
    KeyConflict,
    ApprovalRequired(ApprovalId, Option<ApprovalCause>),
    /// The data-flow rule holds a tool call for a person.
    Held(Box<Held>),
    /// It holds a request that nobody can approve.
    NoWayOut(Reason),
    /// It holds the answers to the questions of a call that has been sent.
    AnswersWithheld(Reason),
    ApprovalDenied(ApprovalId),
    /// With no `url`, only an operator can help.
    LoginRequired {
        url: Option<String>,
        reason: String,
    },
    /// Its text is shown to the caller, so it quotes nothing of the result.
    InvalidResult(String),
    /// A result that misses its output schema: why, in the schema's words, and its cleaned content.
    OffSchema(String, Text),
    /// By a scanner, or for want of its verdict.
    ArgumentsDenied(Denial),
    ResultDenied(Denial),
    /// The request itself is at fault.
    Protocol(RpcError),
}

impl Refusal {
    pub fn unavailable(reason: impl fmt::Display) -> Self {
        Self::Unavailable(reason.to_string())
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::Protocol(RpcError::invalid_params(message))
    }

    pub fn busy(reason: &'static str) -> Self {
        Self::RateLimited(DEFAULT_WAIT, reason)
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidArguments(_) => "invalid_arguments",
            Self::Withheld(_) | Self::NoWayOut(_) | Self::AnswersWithheld(_) => "withheld",
            Self::RateLimited(..)
            | Self::MaxSessions
            | Self::Upstream { objection: Objection::Rate(_), .. } => "rate_limited",
            Self::Upstream { .. } => "upstream_refused",
            Self::PossibleRepeat(_) => "possible_repeat",
            Self::Unavailable(_)
            | Self::Unanswered { .. }
            | Self::TimedOut(_)
            | Self::Changed
            | Self::Unrecordable(_) => "upstream_unavailable",
            Self::OutcomeUnknown(..) => "outcome_unknown",
            Self::OverBudget(_) => "budget_exceeded",
            Self::KeyRequired => "key_required",
            Self::KeyConflict => "key_conflict",
            Self::ApprovalRequired(..) | Self::Held(_) => "approval_required",
            Self::ApprovalDenied(_) => "approval_denied",
            Self::LoginRequired { .. } => "login_required",
            Self::InvalidResult(_) | Self::OffSchema(..) => "invalid_result",
            Self::ArgumentsDenied(_) => "arguments_denied",
            Self::ResultDenied(_) => RESULT_DENIED,
            Self::Protocol(_) => "invalid_request",
        }
    }

    /// For metrics and spans.
    pub fn error_type(&self) -> &'static str {
        if let Self::Protocol(error) = self { Ending::code(error) } else { self.code() }
    }

    /// Never holds an argument's value.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Withheld(reason) => Some(reason),
            Self::RateLimited(_, reason) => Some(reason),
            Self::MaxSessions => Some("the upstream's `max_sessions`"),
            Self::Unavailable(reason)
            | Self::Unanswered { reason, .. }
            | Self::Unrecordable(reason)
            | Self::OutcomeUnknown(_, reason)
            | Self::LoginRequired { reason, .. }
            | Self::Upstream { reason, .. }
            | Self::OffSchema(reason, _)
            | Self::InvalidResult(reason) => Some(reason),
            Self::PossibleRepeat(repeat) => Some(&repeat.reason),
            Self::ArgumentsDenied(denial) | Self::ResultDenied(denial) => Some(&denial.reason),
            Self::OverBudget(exceeded) => Some(&exceeded.reason),
            Self::TimedOut(_) => Some(TIMED_OUT),
            Self::Changed => Some("its pin or policy changed while it waited"),
            Self::Protocol(error) => Some(&error.message),
            _ => None,
        }
    }

    pub fn may_have_run(&self) -> bool {
        matches!(
            self,
            Self::OutcomeUnknown(..)
                | Self::Unanswered { .. }
                | Self::TimedOut(_)
                | Self::InvalidResult(_)
                | Self::OffSchema(..)
                | Self::ResultDenied(_)
        )
    }

    pub fn approval(&self) -> Option<ApprovalId> {
        match self {
            Self::ApprovalRequired(id, _) | Self::ApprovalDenied(id) => Some(*id),
            Self::Held(held) => Some(held.approval),
            _ => None,
        }
    }

    pub fn answering(self, method: &str) -> Result<Members, RpcError> {
        if method == method::CALL_TOOL { self.into_result() } else { Err(self.into_error()) }
    }

    /// For a tool call: a result with `isError`, which a model gets to read.
    pub fn into_result(self) -> Result<Members, RpcError> {
        if let Self::Protocol(error) = self {
            return Err(error);
        }
        if let Self::Held(held) = &self
            && let Some(question) = &held.question
        {
            return Ok(question.clone());
        }
        let advice = text_block(&self.advice());
        let mut blocks = vec![advice.raw()];
        match &self {
            Self::PossibleRepeat(repeat) => blocks.extend(repeat.blocks.iter().map(Text::raw)),
            Self::OffSchema(_, content) => blocks.extend(content.raw().elements()),
            _ => {}
        }
        Ok(Members::default()
            .with("content", Text::array(blocks))
            .with("isError", Text::TRUE)
            .with("_meta", ObjectWriter::new().raw(meta::ERROR, self.details().raw()).finish()))
    }

    /// For other requests, which have no such result.
    pub fn into_error(self) -> RpcError {
        match self {
            Self::Protocol(error) => error,
            _ => RpcError::new(code::REFUSED, self.advice()).with_data(self.details()),
        }
    }

    fn details(&self) -> Text {
        let code = self.code();
        let details = match self {
            Self::InvalidArguments(violations) => json!({"code": code, "violations": violations}),
            Self::RateLimited(wait, _) | Self::Unanswered { wait: Some(wait), .. } => {
                json!({"code": code, "retryAfterMs": wait.as_millis().max(1)})
            }
            Self::MaxSessions => json!({"code": code, "retryAfterMs": DEFAULT_WAIT.as_millis()}),
            Self::TimedOut(limit) => json!({"code": code, "timeoutMs": limit.as_millis()}),
            Self::Upstream { objection: Objection::Rate(wait), .. } => {
                json!({"code": code, "retryAfterMs": wait.unwrap_or(DEFAULT_WAIT).as_millis().max(1)})
            }
            Self::PossibleRepeat(repeat) => return repeat.details(code),
            Self::OverBudget(exceeded) => return exceeded.details(code),
            Self::OutcomeUnknown(call, _) => json!({"code": code, "callId": call}),
            Self::ApprovalRequired(id, Some(cause)) => {
                json!({"code": code, "approvalId": id, "cause": cause})
            }
            Self::ApprovalRequired(id, None) | Self::ApprovalDenied(id) => {
                json!({"code": code, "approvalId": id})
            }
            Self::Held(held) => held.details(code),
            Self::NoWayOut(_) | Self::AnswersWithheld(_) => json!({"code": code, "cause": "flow"}),
            Self::LoginRequired { url: Some(url), .. } => json!({"code": code, "url": url}),
            _ => json!({"code": code}),
        };
        Value::from(details).to_text()
    }

    fn advice(&self) -> String {
        match self {
            Self::InvalidArguments(violations) => {
                let place =
                    |path: &str| if path.is_empty() { "arguments".to_owned() } else { path.to_owned() };
                let lines = violations
                    .iter()
                    .map(|violation| format!("\n- {}: {}", place(&violation.path), violation.message));
                format!("Nothing was run. Correct the arguments and call again:{}", lines.collect::<String>())
            }
            Self::Withheld(_) => "This is withheld until an operator has reviewed it, and nothing was run. \
                Do not retry now; tell the user, or go on without it."
                .into(),
            Self::RateLimited(wait, _) => {
                format!(
                    "Too many calls, so nothing was run. Wait {} s before calling again.",
                    wait.as_secs() + 1
                )
            }
            Self::MaxSessions => "Nothing was run: the gateway is at its limit of `max_sessions` for this service. \
                Call again in a few seconds. If this lasts, tell the user that an operator must raise that limit."
                .into(),
            Self::Unanswered { wait: Some(wait), .. } => format!(
                "The service is unavailable. Wait {} s; it is then safe to make the same call again.",
                wait.as_secs_f32().ceil().max(1.0)
            ),
            Self::TimedOut(limit) => format!(
                "The call timed out: the service gave no answer within {limit:?}. It is safe to call again, but the same \
                call may take as long, so ask for less at a time if you can."
            ),
            Self::Unavailable(_) | Self::Unanswered { .. } | Self::Changed => {
                "The service is unavailable. It is safe to make the same call again later.".into()
            }
            Self::Unrecordable(_) => {
                "The gateway cannot keep its records at the moment, so this request was not sent. \
                It is safe to make the same call again later."
                    .into()
            }
            Self::OutcomeUnknown(call, _) => format!(
                "The call may have run, but its answer has not arrived. Do not repeat it with another key or other \
                arguments. Check its effect with a read-only tool, or ask the user to have an operator settle call {call}."
            ),
            Self::PossibleRepeat(repeat) => repeat.advice(),
            Self::OverBudget(exceeded) => exceeded.advice(),
            Self::Upstream { objection, .. } => advice_after(*objection),
            Self::KeyRequired => format!(
                "Nothing was run: this tool needs an idempotency key. Send a new one for each intended action, in \
                `_meta[\"{}\"]`, in the Idempotency-Key header, or in the tool's key argument if it has one.",
                meta::KEY
            ),
            Self::KeyConflict => "Nothing was run: this idempotency key belongs to another tool or other \
                arguments. Use a new key for a new action."
                .into(),
            Self::ApprovalRequired(id, _) => format!(
                "Nothing was run: a person must approve this call first. Tell the user that approval {id} is \
                waiting, and once it is granted, repeat the call with exactly the same arguments."
            ),
            Self::Held(held) => held.advice(),
            Self::NoWayOut(reason) => format!(
                "Nothing was sent: this request could carry data to outsiders, because {}. Tell the user, and do not \
                try another way round.",
                reason.explanation()
            ),
            Self::AnswersWithheld(reason) => format!(
                "The call has reached the service, but these answers were not sent: the reply could carry data to \
                outsiders, because {}. Tell the user, and do not try another way round.",
                reason.explanation()
            ),
            Self::ApprovalDenied(id) => {
                format!(
                    "Nothing was run: approval {id} was denied. Tell the user, and do not try another way round."
                )
            }
            Self::LoginRequired { url: Some(url), .. } => format!(
                "Nothing was run: the user must first connect their account at this service. Ask them to open this \
                link in their browser, where it works for them alone, and then repeat the call: {url}"
            ),
            Self::LoginRequired { url: None, .. } => {
                "Nothing was run: no account at this service is connected for \
                this caller. Do not retry now; tell the user that an operator must set one up."
                    .into()
            }
            Self::InvalidResult(why) => format!(
                "The call reached the service and may have had its effect, but {why}. Do not repeat a call that changes anything."
            ),
            Self::OffSchema(why, _) => format!(
                "The call ran, but {why}. Do not repeat a call that changes anything. What the service answered follows."
            ),
            Self::ArgumentsDenied(denial) => denial.advice(Stage::Arguments).into(),
            Self::ResultDenied(denial) => denial.advice(Stage::Results).into(),
            Self::Protocol(error) => error.message.clone(),
        }
    }
}

fn advice_after(objection: Objection) -> String {
    let advice = match objection {
        Objection::Rate(wait) => {
            let seconds = wait.unwrap_or(DEFAULT_WAIT).as_secs_f32().ceil().max(1.0);
            &format!(
                "the service is limiting its calls. Wait {seconds} s, and then make the same call again."
            )
        }
        Objection::Credential => {
            "the service did not accept the gateway's credential. It is safe to call once more; if that fails \
            too, tell the user that an operator must renew the credential."
        }
        Objection::Permission => {
            "the account that the gateway uses at the service lacks permission for this. Do not retry; tell the user."
        }
        Objection::Proxy => {
            "a proxy on the way to the service did not accept the gateway's credential. Do not retry now; tell \
            the user that an operator must mend it."
        }
        Objection::Size => "the service refused the request as too large. Send less at a time.",
    };
    format!("Nothing was run: {advice}")
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Unrecordable(error.to_string())
    }
}
