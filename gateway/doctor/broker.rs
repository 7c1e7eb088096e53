//! The sign-in broker: its provider, and the documents of its listed clients.

use super::{
    report::{Area, Report},
    secrets::Unfilled,
};
use crate::{
    broker,
    config::{Folder, Settings, names_document},
    credentials::{Provider, ProviderError, Vault},
};

pub async fn check(
    settings: &Settings,
    folder: &Folder,
    unfilled: &Unfilled<'_>,
    offline: bool,
    report: &mut Report,
) {
    let vault = Vault::new(folder, settings);
    let Some((rules, provider)) = settings.broker.as_ref().zip(Provider::of_broker(settings, &vault)) else {
        return;
    };
    let check = report.on(Area::Identity, "auth.broker");
    if offline {
        return check.skipped("`--offline` was given");
    }
    if unfilled.under(&format!("auth.jwt.{}", rules.issuer)) {
        return check.skipped("a secret is missing");
    }
    let help =
        format!("nobody can sign in until `issuer` and `sign_in` in [auth.jwt.{}] are right", rules.issuer);
    match provider.send_off(&broker::callback(rules)).await {
        Err(cause) => check.error(cause, help),
        // A provider checks the client before it looks at the token.
        Ok((_, address)) => match provider.refresh("pinwall-doctor").await {
            Err(ProviderError::Unavailable(cause)) => check.error(cause, help),
            _ => {
                let scopes = address.query_pairs().find(|(name, _)| name == "scope").unwrap_or_default().1;
                check.ok(format_args!(
                    "it asks the provider for `{scopes}`. The provider must allow the redirect URI {}",
                    broker::callback(rules)
                ));
            }
        },
    }
    for (name, client) in rules.clients.iter().filter(|(_, client)| names_document(&client.id)) {
        let check = report.on(Area::Identity, format_args!("auth.broker.clients.{name}"));
        match broker::try_document(&client.id).await {
            Ok(name) => check.ok(format_args!("its document calls it `{name}`")),
            Err(why) => check.error(why, "it cannot sign in until `client_id` leads to its document"),
        }
    }
}
