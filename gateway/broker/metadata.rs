//! The authorization server's metadata (RFC 8414).

use http::StatusCode;
use serde_json::json;

use super::{Reply, response, token::JWT_BEARER};
use crate::config::{BrokerSettings, names_document};

/// It names no scope, since a person's rights come from the provider whatever a client asks for.
pub fn describe(settings: &BrokerSettings) -> Reply {
    let methods = ["none", "client_secret_basic", "client_secret_post", "private_key_jwt"];
    let algorithms = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
    // A client prefers its document to registering, so it must not be led to one that would be refused.
    let takes_documents = settings.metadata_documents
        && (settings.allow_unlisted || settings.clients.values().any(|it| names_document(&it.id)));
    let document = json!({
        "issuer": settings.identifier(),
        "authorization_endpoint": settings.endpoint("authorize"),
        "token_endpoint": settings.endpoint("token"),
        "registration_endpoint": settings.endpoint("register"),
        "revocation_endpoint": settings.endpoint("revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token", JWT_BEARER],
        "authorization_grant_profiles_supported": ["urn:ietf:params:oauth:grant-profile:id-jag"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": methods,
        "token_endpoint_auth_signing_alg_values_supported": algorithms,
        "revocation_endpoint_auth_methods_supported": methods,
        "revocation_endpoint_auth_signing_alg_values_supported": algorithms,
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": takes_documents,
    });
    response::json(StatusCode::OK, document)
}
