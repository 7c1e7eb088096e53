//! Why credentials are refused. It is for the audit log: a caller learns only that it needs valid ones.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("no credentials")]
    Missing,
    #[error("not one bearer credential")]
    Malformed,
    #[error("{0} is suspended")]
    Suspended(String),
    #[error("unknown key")]
    UnknownKey,
    #[error("a token whose `iss` is the `issuer` of no [auth.jwt] table")]
    UnknownIssuer,
    #[error("a token of `{issuer}`: {flaw}")]
    Token { issuer: String, flaw: Flaw },
    #[error("a token of the broker: {0}")]
    BrokerToken(Flaw),
    #[error("a token that is for the toolset `{0}` alone")]
    OtherResource(String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("its `alg` is not a public-key algorithm that pinwall has")]
    Algorithm,
    #[error("it has `{0}`, a condition that pinwall cannot check")]
    Condition(&'static str),
    #[error("its `{0}` shows that it is an ID token or the like; the client must send its access token")]
    NoAccessToken(&'static str),
    #[error("none of the issuer's keys is at hand; see the gateway's log")]
    NoKeys,
    #[error("none of the issuer's keys verifies it")]
    Signature,
    #[error("its `aud` does not name the `audience`")]
    Audience,
    #[error("it has expired")]
    Expired,
    #[error("it has expired, or is not from this installation")]
    Unrecognized,
    #[error("its grant has been revoked")]
    Revoked,
    #[error("the store has not been read since the start, so it may have been revoked")]
    RevocationsUnknown,
    #[error("its client is not one that [auth.broker] allows")]
    ClientNotAllowed,
    #[error("its `typ` is not `oauth-id-jag+jwt`")]
    NoIdentityAssertion,
    #[error("its `{0}` is not what this request needs")]
    Mismatch(&'static str),
    #[error("it is valid for more than {0} minutes")]
    LongLived(u64),
    #[error("it is not valid yet")]
    Early,
    #[error("it gives no {0}")]
    Lacks(&'static str),
    #[error("its {0} is of the wrong type, too long or not printable")]
    Unreadable(&'static str),
    #[error("its tenant is not one that the issuer's table and the caller's entry allow")]
    ForeignTenant,
    #[error("it gives no tenant; set `tenant` in the issuer's table, or name the claim in `claims.tenant`")]
    NoTenant,
    #[error(
        "its caller is spelt almost like the entry `{0}`, whose bounds it would escape; correct that name"
    )]
    MisspeltEntry(String),
    #[error(
        "it says that its groups were left out; have the provider send only the groups that are assigned to \
        this application"
    )]
    GroupsLeftOut,
    #[error(
        "one of its groups is spelt almost like a member of `{0}`, whose narrowing it would escape; correct \
        `members`"
    )]
    MisspeltMember(String),
    #[error("it gives several tenants")]
    SeveralTenants,
    #[error("its caller has no entry for this issuer, and `require_entry` is set")]
    Unlisted,
}
