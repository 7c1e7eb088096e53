//! Reading a JSON Web Token, and the checks that need no policy.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, AlgorithmFamily};

use super::{
    claims,
    jwks::{self, SigningKey},
    rejection::Flaw,
};
use crate::{
    config::{IssuerSettings, toolset_below},
    json::Value,
};

/// Twice the size of a token that lists 200 groups.
const MAX_TOKEN_BYTES: usize = 32 << 10;
/// How far an issuer's clock may be ahead. Expiry gets no such grace, since a client can always renew.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const MAX_GRANT_LIFETIME: Duration = Duration::from_hours(1);
/// What the official SDKs give theirs. It can be replayed for that long.
const MAX_CLIENT_ASSERTION_LIFETIME: Duration = Duration::from_mins(5);

/// Where Cognito, Keycloak, ForgeRock and others say what kind of token it is.
const KIND_CLAIMS: [&str; 4] = ["token_use", "typ", "tokenName", "token_type"];

/// A token of which nothing is believed yet.
pub(super) struct Jwt<'a> {
    signed: &'a str,
    signature: &'a str,
    header: Value,
    claims: Value,
}

/// A token that its issuer signed for this gateway, and that is valid now.
pub(super) struct Verified {
    pub claims: Value,
    pub expires: SystemTime,
    pub key: Arc<SigningKey>,
    /// The toolset whose address is its audience.
    pub toolset: Option<String>,
}

impl<'a> Jwt<'a> {
    /// The JSON is read strictly, so a claim that is given twice makes it no token at all.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.').filter(|_| text.len() <= MAX_TOKEN_BYTES)?;
        let (header, claims) = signed.split_once('.')?;
        let decode = |part: &str| Value::parse(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        Some(Self { signed, signature, header: decode(header)?, claims: decode(claims)? })
    }

    pub fn issuer(&self) -> Option<&str> {
        self.claims.get("iss")?.as_str()
    }

    /// As an access token. A client that signs in at a toolset asks for that toolset's address as the audience.
    pub fn verify(
        self,
        keys: &[Arc<SigningKey>],
        issuer: &IssuerSettings,
        public_url: Option<&str>,
    ) -> Result<Verified, Flaw> {
        let key = self.check_signature(keys)?;
        if let Some(sign) = self.other_purpose() {
            return Err(Flaw::NoAccessToken(sign));
        }
        let named = claims::first(&self.claims, &issuer.claims.audience);
        let named = || named.into_iter().flat_map(one_or_more).filter_map(Value::as_str);
        let mut toolset = None;
        if !named().any(|audience| issuer.audiences.iter().any(|ours| ours == audience)) {
            let is_address = |ours: &&String| ours.ends_with("/mcp") || Some(ours.as_str()) == public_url;
            let mut addresses = issuer.audiences.iter().filter(is_address);
            let below = addresses.find_map(|ours| named().find_map(|it| toolset_below(ours, it).flatten()));
            toolset = Some(below.ok_or(Flaw::Audience)?.to_owned());
        }
        Ok(Verified { expires: self.check_times()?, claims: self.claims, key, toolset })
    }

    /// As an identity assertion grant (ID-JAG) for this authorization server. Returns its claims and its end.
    pub fn verify_grant(self, keys: &[Arc<SigningKey>], server: &str) -> Result<(Value, SystemTime), Flaw> {
        let kind = self.header.get("typ").and_then(Value::as_str).unwrap_or_default().to_ascii_lowercase();
        if kind.trim_start_matches("application/") != "oauth-id-jag+jwt" {
            return Err(Flaw::NoIdentityAssertion);
        }
        let expires = self.check_assertion(keys, &[server], MAX_GRANT_LIFETIME)?;
        self.time("iat")?.ok_or(Flaw::Lacks("`iat`"))?;
        Ok((self.claims, expires))
    }

    /// One with a second audience could be brought here by that other server.
    fn check_assertion(
        &self,
        keys: &[Arc<SigningKey>],
        audiences: &[&str],
        lifetime: Duration,
    ) -> Result<SystemTime, Flaw> {
        self.check_signature(keys)?;
        match self.claims.get("aud").map(one_or_more) {
            Some([Value::String(only)]) if audiences.contains(&only.trim_end_matches('/')) => {}
            _ => return Err(Flaw::Mismatch("aud")),
        }
        let latest_start = SystemTime::now() + CLOCK_SKEW;
        if self.time("iat")?.is_some_and(|issued| issued > latest_start) {
            return Err(Flaw::Early);
        }
        let expires = Some(self.check_times()?).filter(|expires| *expires <= latest_start + lifetime);
        expires.ok_or(Flaw::LongLived(lifetime.as_secs() / 60))
    }

    /// Keys come from the issuer alone: those that a header carries or points to are never looked at.
    fn check_signature(&self, keys: &[Arc<SigningKey>]) -> Result<Arc<SigningKey>, Flaw> {
        let key = Arc::clone(self.signer(keys)?);
        if self.header.get("crit").is_some() {
            return Err(Flaw::Condition("crit"));
        }
        // Such a token is good only with proof that the sender holds a key.
        if self.claims.get("cnf").is_some() {
            return Err(Flaw::Condition("cnf"));
        }
        Ok(key)
    }

    /// Returns when it expires.
    fn check_times(&self) -> Result<SystemTime, Flaw> {
        let (now, expires) = (SystemTime::now(), self.time("exp")?.ok_or(Flaw::Lacks("expiry"))?);
        if expires <= now {
            return Err(Flaw::Expired);
        }
        if self.time("nbf")?.is_some_and(|start| start > now + CLOCK_SKEW) {
            return Err(Flaw::Early);
        }
        Ok(expires)
    }

    /// What shows it to be an ID token or the like. Clients keep and pass those around as mere statements
    /// of who signed in, and where an application is its own audience nothing else tells them apart.
    fn other_purpose(&self) -> Option<&'static str> {
        let label = |value: &Value| value.as_str().map(str::to_ascii_lowercase);
        let in_claims = KIND_CLAIMS.map(|claim| (claim, self.claims.get(claim)));
        let mut is_access = false;
        for (place, kind) in in_claims.into_iter().chain([("typ", self.header.get("typ"))]) {
            let Some(kind) = kind.and_then(label) else { continue };
            let kind = kind.trim_start_matches("application/").trim_end_matches("+jwt");
            match kind.trim_end_matches("token").trim_end_matches(['_', '-']) {
                "id" | "refresh" | "offline" | "logout" | "oauth-id-jag" => return Some(place),
                "at" | "access" | "bearer" => is_access = true,
                _ => {}
            }
        }
        // Keycloak used to copy the nonce into access tokens.
        let mut signs = ["at_hash", "c_hash", "s_hash"].into_iter().chain((!is_access).then_some("nonce"));
        signs.find(|claim| self.claims.get(claim).is_some())
    }

    fn signer<'k>(&self, keys: &'k [Arc<SigningKey>]) -> Result<&'k Arc<SigningKey>, Flaw> {
        let field = |name| self.header.get(name).and_then(Value::as_str);
        let algorithm = field("alg").and_then(|name| name.parse::<Algorithm>().ok());
        let algorithm = algorithm.filter(|it| it.family() != AlgorithmFamily::Hmac).ok_or(Flaw::Algorithm)?;
        keys.iter()
            .find(|key| key.answers_to(field("kid")) && key.verifies(algorithm, self.signed, self.signature))
            .ok_or(if keys.is_empty() { Flaw::NoKeys } else { Flaw::Signature })
    }

    fn time(&self, claim: &str) -> Result<Option<SystemTime>, Flaw> {
        let read = |value: &Value| {
            let Value::Number(seconds) = value else { return None };
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::try_from_secs_f64(seconds.as_str().parse().ok()?).ok()?)
        };
        self.claims.get(claim).map(|value| read(value).ok_or(Flaw::Unreadable("`exp` or `nbf`"))).transpose()
    }
}

/// Checks that a client of the broker holds one of the keys in its key set (`private_key_jwt`).
pub fn verify_client_assertion(
    text: &str,
    key_set: &Value,
    client_id: &str,
    audiences: &[&str],
) -> Result<(), Flaw> {
    let jwt = Jwt::parse(text).ok_or(Flaw::Unreadable("form"))?;
    let keys = Vec::from_iter(jwks::read_set(key_set).into_iter().flatten().map(Arc::new));
    jwt.check_assertion(&keys, audiences, MAX_CLIENT_ASSERTION_LIFETIME)?;
    let is_foreign = |claim: &&str| jwt.claims.get(claim).and_then(Value::as_str) != Some(client_id);
    ["iss", "sub"].into_iter().find(is_foreign).map_or(Ok(()), |claim| Err(Flaw::Mismatch(claim)))
}

fn one_or_more(value: &Value) -> &[Value] {
    value.as_array().unwrap_or(std::slice::from_ref(value))
}
