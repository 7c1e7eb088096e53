//! Enterprise-managed authorization: a client trades an identity assertion grant (ID-JAG) for a token.
//!
//! The provider's policy stands in for consent. There is no refresh token: the client asks the provider again.

use std::time::SystemTime;

use serde_json::Value;

use super::{
    Answer, OAuthError, Request, access_tokens::AccessToken, client::Asker, client_auth::ClientCredentials,
    grant, person::Person, request::Params, token::hand_out,
};
use crate::{
    auth::{Flaw, gives_claim},
    model::Digest,
    store::BrokerGrant,
};

pub async fn redeem(request: &Request<'_>, params: &Params) -> Answer {
    let credentials = ClientCredentials::read(request, params)?;
    let refuse = |flaw: Flaw| OAuthError::invalid_grant(format_args!("an ID-JAG: {flaw}"));
    let assertion = params.require("assertion", "assertion is missing")?;
    let (claims, expires) = request.catalog.keyring.verify_grant(assertion).await.map_err(refuse)?;
    // Many providers put no groups in an assertion, whichever the person is in.
    let mut groups = request.catalog.config.groups_of(&request.settings.issuer);
    if !gives_claim(&claims, &request.issuer.claims.groups)
        && groups.any(|(_, it)| it.clearance.is_some() || it.narrower.is_some())
    {
        return Err(refuse(Flaw::Lacks("groups claim, and some groups take rights away")));
    }
    let claims = claims.to_serde();
    if claims["client_id"] != credentials.id {
        return Err(refuse(Flaw::Mismatch("client_id")));
    }
    let client = credentials.verify(request, Asker::Holder).await?;
    let toolset = toolset(request, &claims["resource"], params.get("resource"))?;
    let jti = claims["jti"].as_str().ok_or(Flaw::Lacks("`jti`")).map_err(refuse)?;
    // The store takes each id once, and keeps it for longer than the assertion lasts.
    let id = Digest::of_parts(["id-jag", &request.issuer.issuer, jti]);
    let subject = request.provider.subject(&claims).map_err(OAuthError::invalid_grant)?;

    let delegation = Person { subject, claims }.delegate(client.key, toolset);
    let token = AccessToken::issue(request, id, delegation, request.settings.token_ttl)?;
    let holder = token.holder(request).map_err(OAuthError::invalid_grant)?;
    let lifetime = token.lifetime.max(expires.duration_since(SystemTime::now()).unwrap_or_default());
    let stored = BrokerGrant { id, holder: holder.clone(), sealed: None, lifetime };
    if !request.broker.store.add_broker_grant(stored).await? {
        return Err(OAuthError::invalid_grant("an ID-JAG was used again"));
    }
    grant::record(
        request,
        id,
        (&holder).into(),
        "signed_in",
        Some("the provider's policy allowed it (ID-JAG)"),
    );
    Ok(hand_out(token, None))
}

/// The request may narrow what the assertion names, and never widen it.
fn toolset(request: &Request<'_>, named: &Value, asked: Option<&str>) -> Result<Option<String>, OAuthError> {
    if named.is_null() {
        return request.narrow(None, asked);
    }
    let named = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    let allowed =
        |resource| request.narrow(request.narrow(None, Some(resource)).ok()?.as_deref(), asked).ok();
    named.iter().filter_map(Value::as_str).find_map(allowed).ok_or_else(OAuthError::invalid_target)
}
