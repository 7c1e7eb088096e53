//! The revocation endpoint (RFC 7009). Either of a grant's tokens ends all of it.

use http::StatusCode;

use super::{
    Answer, OAuthError, Request,
    access_tokens::AccessToken,
    client::Asker,
    client_auth::ClientCredentials,
    grant::{self, RefreshToken},
    response::respond,
};
use crate::{config::names_document, model::Digest};

pub async fn answer(request: &Request<'_>) -> Answer {
    let params = request.params()?;
    let (credentials, text) =
        (ClientCredentials::read(request, &params)?, params.require("token", "token is missing")?);
    let refresh = RefreshToken::open(request, text).map(|token| (token.ticket.grant, token.ticket.client));
    let access = || AccessToken::open(request, text).map(|token| (token.grant, token.client));
    // A token that is unknown or has expired is as good as revoked.
    if let Some((id, owner)) = refresh.or_else(access) {
        let may_be_owner = Digest::of(credentials.id.as_bytes()) == owner || !names_document(&credentials.id);
        if !may_be_owner || credentials.verify(request, Asker::Holder).await?.binding() != owner {
            return Err(OAuthError::invalid_grant("the token to revoke is another client's"));
        }
        grant::revoke(request, id, "its client asked for that".to_owned()).await?;
    }
    Ok(respond(StatusCode::OK, "text/plain", ""))
}
