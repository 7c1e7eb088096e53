//! The end of a sign-in: the browser comes back from the provider, and goes on to the client with a code.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;
use url::Url;

use super::{
    Answer, OAuthError, Request,
    access_tokens::AccessToken,
    authorize::{AuthorizationRequest, cookie_for, stale},
    grant::{self, Code, Grant, Ticket},
    person::Person,
    request::Sealed,
};
use crate::{
    config::BrokerSettings,
    credentials::{Departure, ProviderError, ProviderTokens},
    model::Digest,
    model::random_token,
    store::BrokerGrant,
    upstream::Cause,
};

/// Long enough for a person to confirm that their browser may open an application.
const CODE_LIFETIME: Duration = Duration::from_mins(2);

/// What a cookie holds while the browser is at the provider.
#[derive(Serialize, Deserialize)]
pub struct AwayAtProvider {
    pub asked: AuthorizationRequest,
    pub departure: Departure,
}

impl Sealed for AwayAtProvider {
    const KIND: &'static str = "departure";
}

/// The redirect URI of the gateway's own client at the provider.
pub fn callback(settings: &BrokerSettings) -> Url {
    settings.resource.join("oauth/callback").unwrap_or_else(|_| settings.resource.clone())
}

pub fn take_place<'a>(request: &Request<'a>) -> Result<SemaphorePermit<'a>, OAuthError> {
    request
        .broker
        .sign_ins
        .try_acquire()
        .map_err(|_| OAuthError::unavailable("too many sign-ins are under way"))
}

pub async fn receive(request: &Request<'_>) -> Answer {
    let params = request.params()?;
    let state = params.get("state").ok_or_else(stale)?;
    let cookie = request.cookies().get(&request.headers, &cookie_for(state));
    let away = cookie.and_then(|sealed| request.open::<AwayAtProvider>(&sealed));
    let away = away.filter(|away| away.departure.state() == state).ok_or_else(stale)?;
    let _place = take_place(request)?;
    // Anyone can get a cookie and make up codes, and each would spend the gateway's quota at the provider. A code
    // counts as bad until the provider takes it. The cookie stays, so that a person can reload the page.
    let has_code = params.get("code").is_some();
    if has_code && !request.broker.bad_codes.take(request.source) {
        return Err(OAuthError::unavailable(
            "too many sign-ins have brought codes that the provider refused",
        ));
    }
    let query = String::from_utf8_lossy(&request.payload);
    let tokens = request.provider.redeem(&callback(request.settings), &away.departure, &query).await;
    if has_code && tokens.is_ok() {
        request.broker.bad_codes.give_back(request.source);
    }
    let mut reply = match make_code(request, &away.asked, tokens).await {
        Ok(code) => away.asked.back.with_code(request, &code)?,
        Err(error) => away.asked.back.with_error(request, &error)?,
    };
    request.cookies().set(reply.headers_mut(), &cookie_for(state), "", Duration::ZERO);
    Ok(reply)
}

async fn make_code(
    request: &Request<'_>,
    asked: &AuthorizationRequest,
    tokens: Result<ProviderTokens, Cause>,
) -> Result<String, OAuthError> {
    let denied = |description| OAuthError::new("access_denied", description);
    let failed = |cause| denied("The provider did not sign you in. The audit log says why").because(cause);
    let tokens = tokens.map_err(failed)?;
    let person = Person::ask(request, &tokens, None).await.map_err(|error| match error {
        ProviderError::Refused(cause) => failed(cause),
        ProviderError::Unavailable(cause) => OAuthError::unavailable(cause),
    })?;
    if tokens.refresh.is_none() {
        tracing::warn!(
            "the provider gave no refresh token, so this person must sign in again after `token_ttl`; allow the \
             gateway's client to refresh, and check `scopes` and `authorization_params` in [auth.broker]"
        );
    }
    let id = Digest::of(random_token().as_bytes());
    let mut grant = Grant {
        id,
        delegation: person.delegate(asked.client.clone(), asked.toolset.clone()),
        began: Timestamp::now(),
        rotated: Timestamp::now(),
        provider_refresh: None,
        provider_token_spent: None,
    };
    grant.keep(request, tokens);
    // Nothing is stored for a person whose token would be refused.
    let trial = AccessToken::issue(request, id, asked.binding, grant.delegation.clone(), CODE_LIFETIME)?;
    let holder = trial.holder(request).map_err(|why| {
        denied("Your account may not use this gateway through this client. The audit log says why")
            .because(why)
    })?;
    let sealed = Some(request.seal(&grant, Duration::MAX)?);
    let stored = BrokerGrant { id, holder: holder.clone(), sealed, lifetime: CODE_LIFETIME };
    request.broker.store.add_broker_grant(stored).await?;
    let how = format!("they allowed `{}`, at {}", asked.client_name, asked.back.uri);
    grant::record(request, id, (&holder).into(), "signed_in", Some(&how));
    let code = Code {
        ticket: Ticket { grant: id, generation: 0, client: asked.binding, toolset: asked.toolset.clone() },
        challenge: asked.challenge.clone(),
        redirect_uri: Digest::of(asked.back.uri.as_bytes()),
    };
    // It outlasts its use, so that a second use can be seen for what it is.
    request.seal(&code, 5 * CODE_LIFETIME)
}
