//! `--caller`, and the flags that stand in for a token's claims.

use clap::{Arg, builder::ArgPredicate};

use crate::{app::StandIn, model::text};

const HEADING: &str = "For a caller that signs in with tokens";
const ANY_CLIENT: &str = "any-client";

#[derive(clap::Args)]
pub struct Who {
    /// The caller to act as [default with --groups: one that has no entry]
    #[arg(long, value_name = "NAME", required = false, required_unless_present = "groups")]
    #[arg(default_value_if("groups", ArgPredicate::IsPresent, ANY_CLIENT))]
    pub caller: String,
    /// The token's [auth.jwt.NAME] [default: that of the caller's entry, or of the groups]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    issuer: Option<String>,
    /// The token's tenant, after any `tenant_map` [default: the entry's or the issuer's]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    tenant: Option<String>,
    /// The token's scopes [default: none with --groups, or else all that the entry allows]
    #[arg(long, value_name = "SCOPE,…", value_delimiter = ',', help_heading = HEADING)]
    scopes: Option<Vec<String>>,
    /// The [groups.NAME] that the person is in
    #[arg(long, visible_alias = "group", value_name = "NAME,…", value_delimiter = ',', help_heading = HEADING)]
    groups: Vec<String>,
    /// The token's subject [default: operator]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    subject: Option<String>,
}

impl Who {
    /// Replaces `--caller` in a command that can do without. Its name is then empty.
    pub fn optional_caller(required: Arg) -> Arg {
        Arg::new(required.get_id().clone())
            .long("caller")
            .value_name("NAME")
            .help("The caller that the client is [default: local, or a person who signs in]")
            .default_value("")
            .hide_default_value(true)
            .default_value_if("groups", ArgPredicate::IsPresent, ANY_CLIENT)
    }

    pub fn is_given(&self) -> bool {
        let claims = [&self.issuer, &self.tenant, &self.subject];
        !self.caller.is_empty() || self.scopes.is_some() || claims.iter().any(|claim| claim.is_some())
    }

    /// As a sentence names them.
    pub fn label(&self) -> String {
        match self.groups.join(" and ") {
            none if none.is_empty() => self.caller.clone(),
            groups => format!("{} for someone in {groups}", self.caller),
        }
    }

    /// The flags that would name them again.
    pub fn flags(&self) -> String {
        let groups = (!self.groups.is_empty())
            .then(|| format!(" --groups {}", text::shell_word(&self.groups.join(","))));
        format!("--caller {}{}", text::shell_word(&self.caller), groups.unwrap_or_default())
    }

    pub fn stand_in(&self) -> StandIn<'_> {
        StandIn {
            caller: &self.caller,
            issuer: self.issuer.as_ref(),
            tenant: self.tenant.as_deref(),
            scopes: self.scopes.as_deref(),
            groups: &self.groups,
            subject: self.subject.as_deref(),
        }
    }
}
