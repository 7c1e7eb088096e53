//! Where a browser may be sent with a code.

use url::{Position, Url};

use crate::{config::is_tamper_proof, model::is_loopback};

const MAX_URI_BYTES: usize = 512;
/// Schemes that are not in the reverse-domain form of RFC 8252. Others of that kind may open a browser at any
/// site, or start a program, so they are for the operator to list.
const EDITOR_SCHEMES: [&str; 7] =
    ["cursor", "kiro", "vscode", "vscode-insiders", "vscodium", "windsurf", "zed"];

/// Whether a client may name this address by itself.
pub fn is_acceptable(uri: &str) -> bool {
    let is_plain = uri.len() <= MAX_URI_BYTES && uri.bytes().all(|it| it.is_ascii_graphic() && it != b'\\');
    let is_fit = |url: Url| {
        let is_application = url.scheme().contains('.') || EDITOR_SCHEMES.contains(&url.scheme());
        let has_user = !url.username().is_empty() || url.password().is_some();
        (is_tamper_proof(&url) || is_application) && url.fragment().is_none() && !has_user
    };
    is_plain && Url::parse(uri).is_ok_and(is_fit)
}

/// The form in which addresses are compared: as written, but for the port of a loopback address, which a program
/// learns only when it runs (RFC 8252, 7.3).
pub fn comparable(uri: &str) -> String {
    let without_port =
        ["http://127.0.0.1", "http://[::1]", "http://localhost"].into_iter().find_map(|host| {
            let rest = uri.strip_prefix(host)?.strip_prefix(':')?;
            let (port, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (port.len() <= 5 && port.parse::<u16>().is_ok()).then(|| format!("{host}{rest}"))
        });
    without_port.unwrap_or_else(|| uri.to_owned())
}

pub fn is_among(uri: &str, registered: &[String]) -> bool {
    let uri = comparable(uri);
    registered.iter().any(|own| comparable(own) == uri)
}

/// Whether it leads to a program on the person's own computer.
pub fn is_local(url: &Url) -> bool {
    is_loopback(url) || !url.is_special()
}

/// The part that says who receives the code. A host in another script is in its ASCII form.
pub fn receiver(url: &Url) -> &str {
    &url[if url.is_special() { Position::BeforeHost } else { Position::BeforeScheme }..Position::AfterPort]
}
