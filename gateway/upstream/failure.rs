//! How a request to an upstream can go wrong. The ledger rests on these distinctions.

use std::fmt;

use bytes::Bytes;
use http::StatusCode;

use crate::{model::text, net::SendError};

#[derive(Debug, Clone)]
pub enum Failure {
    /// Provably, no byte of the request left the gateway.
    NeverSent(Cause),
    /// The upstream may have run it. An HTTP refusal counts too: a proxy on the way can give one
    /// after the work is done.
    MaybeSent(Cause),
    /// It answered, but too much or not in JSON that every reader takes the same way.
    Unreadable { cause: Cause, answer: Bytes },
}

/// Why, in words for the operator. Callers never see it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    text: String,
    pub(super) status: Option<StatusCode>,
    login: Option<Box<[String]>>,
}

impl Failure {
    pub fn cause(&self) -> &Cause {
        let (Self::NeverSent(cause) | Self::MaybeSent(cause) | Self::Unreadable { cause, .. }) = self;
        cause
    }

    pub(super) fn never_sent(why: impl fmt::Display) -> Self {
        Self::NeverSent(Cause::new(why))
    }

    pub(super) fn maybe_sent(why: impl fmt::Display) -> Self {
        Self::MaybeSent(Cause::new(why))
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::NeverSent(error) => Self::never_sent(format_args!("cannot connect: {error}")),
            SendError::MaybeSent(error) => Self::maybe_sent(format_args!("the connection broke: {error}")),
        }
    }
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        failure.cause().clone()
    }
}

impl Cause {
    pub fn new(why: impl fmt::Display) -> Self {
        Self {
            text: text::one_line(&text::clip(&why.to_string(), 2048)).into_owned(),
            status: None,
            login: None,
        }
    }

    /// Nothing helps until somebody logs in, with these scopes besides the usual ones.
    pub fn login_needed(why: impl fmt::Display, scopes: &[String]) -> Self {
        Self { login: Some(scopes.into()), ..Self::new(why) }
    }

    pub fn login(&self) -> Option<&[String]> {
        self.login.as_deref()
    }

    pub(super) fn from_status(status: StatusCode) -> Self {
        let advice = match status.as_u16() {
            300..=399 => "; redirects are not followed, so put the final address in `url`",
            401 | 403 => "; check the credentials in `headers`, or add an `oauth` table",
            _ => "",
        };
        Self { text: format!("it answered HTTP {status}{advice}"), status: Some(status), login: None }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}
