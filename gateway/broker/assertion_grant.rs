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
    auth::{Delegation, Flaw, gives_claim},
    model::Digest,
    store::BrokerGrant,
};

pub async fn redeem(request: &Request<'_>, params: &Params) -> Answer {
    let credentials = ClientCredentials::read(request, params)?;
    let refuse = |flaw: Flaw| OAuthError::invalid_grant(format_args!("an ID-JAG: {flaw}"));
    let assertion = params.require("assertion", "assertion is missing")?;
    let (claims, expires) = request.catalog.keyring.verify_grant(assertion).await.map_err(refuse)?;
    // Many providers put no groups in an assertion, whichever the person is in.
    let are_groups_unknown = !gives_claim(&claims, &request.issuer.claims.groups);
    let claims = claims.to_serde();
    if claims["client_id"] != credentials.id {
        return Err(refuse(Flaw::Mismatch("client_id")));
    }
    let client = credentials.verify(request, Asker::Holder).await?;
    let toolset = toolset(request, &claims["resource"], params.get("resource"))?;
    let jti = claims["jti"].as_str().ok_or(Flaw::Lacks("`jti`")).map_err(refuse)?;
    let id = Digest::of_parts(["id-jag", &request.issuer.issuer, jti]);
    // Before the person is judged, so that one which was refused is not judged again, now or after a `resume`.
    let time_left = expires.duration_since(SystemTime::now()).unwrap_or_default();
    let reused = || OAuthError::invalid_grant("an ID-JAG was used again");
    if !request.broker.store.spend_assertion(id, time_left).await? {
        return Err(reused());
    }
    let subject = request.provider.subject(&claims).map_err(OAuthError::invalid_grant)?;
    let scope = match &claims["scope"] {
        Value::Null => None,
        Value::String(scope) => Some(scope.clone()),
        _ => return Err(refuse(Flaw::Unreadable("`scope`"))),
    };

    let binding = client.binding();
    let delegation = Delegation {
        scope_limit: scope.as_ref().map(|scope| scope.split_ascii_whitespace().map(str::to_owned).collect()),
        ..Person { subject, claims, are_groups_unknown }.delegate(client.key, toolset)
    };
    let token = AccessToken::issue(request, id, binding, delegation, request.settings.token_ttl)?;
    let holder = token.holder(request).map_err(OAuthError::invalid_grant)?;
    let stored = BrokerGrant { id, holder: holder.clone(), sealed: None, lifetime: token.lifetime };
    if !request.broker.store.add_broker_grant(stored).await? {
        return Err(reused());
    }
    grant::record(
        request,
        id,
        (&holder).into(),
        "signed_in",
        Some("the provider's policy allowed it (ID-JAG)"),
    );
    Ok(hand_out(token, None, scope))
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
