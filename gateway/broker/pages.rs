//! The pages that a person sees, in the console's style. They have no script.

use askama::Template;
use http::StatusCode;
use url::Url;

use super::{OAuthError, Reply, Request, client::Client, redirects, response::respond};
use crate::config::names_document;

#[derive(Template)]
#[template(path = "consent.htm")]
struct Consent<'a> {
    client: &'a Client,
    /// The host of its metadata document.
    publisher: Option<&'a str>,
    receiver: &'a str,
    redirect_uri: &'a str,
    is_local: bool,
    resource: String,
    sealed: &'a str,
}

#[derive(Template)]
#[template(path = "not_signed_in.htm")]
struct NotSignedIn<'a> {
    error: &'a OAuthError,
    /// Who receives the error, and at which address.
    back: Option<(&'a str, &'a str)>,
}

pub fn consent(
    request: &Request<'_>,
    client: &Client,
    back: &Url,
    toolset: Option<&str>,
    sealed: &str,
) -> Reply {
    let document = Url::parse(&client.key).ok().filter(|_| names_document(&client.key));
    let gateway = request.settings.resource.as_str().trim_end_matches('/');
    let page = Consent {
        client,
        publisher: document.as_ref().map(redirects::receiver),
        receiver: redirects::receiver(back),
        redirect_uri: back.as_str(),
        is_local: redirects::is_local(back),
        resource: toolset.map_or_else(|| gateway.to_owned(), |toolset| format!("{gateway}/{toolset}")),
        sealed,
    };
    show(StatusCode::OK, &page)
}

/// `back` is a registered address that tells the client of the error.
pub fn error(error: &OAuthError, back: Option<&Url>) -> Reply {
    let status = if error.is_transient() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
    show(status, &NotSignedIn { error, back: back.map(|url| (redirects::receiver(url), url.as_str())) })
}

fn show(status: StatusCode, page: &impl Template) -> Reply {
    respond(status, "text/html; charset=utf-8", page.render().unwrap_or_default())
}
