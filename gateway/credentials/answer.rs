//! What a token endpoint says, in any of the shapes that real ones use.

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use url::form_urlencoded;

use super::tokens::Tokens;

pub(super) struct Answer {
    status: StatusCode,
    fields: Value,
}

/// What a refusal says of the code or refresh token that was offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Nothing: the server is in trouble, or the gateway's client is.
    None,
    /// It was refused in words that servers also use for other faults.
    Doubtful,
    Dead,
}

impl Answer {
    pub fn read(response: &http::Response<Vec<u8>>) -> Self {
        let form = |_| form_urlencoded::parse(response.body()).collect();
        Self {
            status: response.status(),
            fields: serde_json::from_slice(response.body()).unwrap_or_else(form),
        }
    }

    /// Only `access_token` is needed. Servers omit `token_type`, and give `scope` in several forms.
    pub fn tokens(&self) -> Option<Tokens> {
        let access = self.text("access_token").filter(|_| self.status.is_success())?;
        let seconds = self.fields["expires_in"].as_f64().or_else(|| self.text("expires_in")?.parse().ok());
        Some(Tokens {
            refresh: self.text("refresh_token").map(str::to_owned),
            id: self.text("id_token").map(str::to_owned),
            ..Tokens::new(access.to_owned(), seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()))
        })
    }

    /// Some servers give their refusal the status 200.
    pub fn error(&self) -> Option<&str> {
        self.text("error")
    }

    pub fn is_unauthorized(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }

    pub fn verdict(&self) -> Verdict {
        match (self.error(), self.status.as_u16()) {
            (Some("invalid_grant" | "bad_refresh_token" | "invalid_refresh_token"), _) => Verdict::Dead,
            (Some("server_error" | "temporarily_unavailable" | "slow_down"), _) => Verdict::None,
            (Some(error), _) if error.contains("client") => Verdict::None,
            (Some(_), 200 | 403) | (_, 400 | 401) => Verdict::Doubtful,
            _ => Verdict::None,
        }
    }

    /// Reads on from the endpoint's address. The rest of the body could hold a token.
    pub fn complaint(&self) -> String {
        let status = self.status;
        let words = ["error", "error_description", "message"].map(|name| self.text(name));
        match Vec::from_iter(words.into_iter().flatten()).join(": ") {
            _ if status.is_redirection() => format!("answered HTTP {status}, and redirects are not followed"),
            words if words.is_empty() => format!("answered HTTP {status} with no `access_token`"),
            words => format!("refused a token with HTTP {status}: {words}"),
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.fields[name].as_str().filter(|text| !text.is_empty())
    }
}
