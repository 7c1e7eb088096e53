//! Whether a path or a URL lies within another, going by its text alone.
//!
//! Servers differ in what they decode and normalize, and in which order. So there is an answer only where
//! all the usual readings give the same one.

use percent_encoding::percent_decode;
use unicode_normalization::UnicodeNormalization;
use url::{Position, Url};

/// How often a chain of servers might decode one value.
const MAX_DECODINGS: usize = 4;

/// An absolute path or URL, with its dot segments resolved.
#[derive(Debug, Clone)]
pub struct Location {
    /// The scheme, host and port of a URL.
    origin: Option<String>,
    /// As a server reads them that decodes nothing.
    strict: Vec<String>,
    /// As one reads them that decodes everything, splits at backslashes and ignores letter case.
    loose: Vec<String>,
}

impl Location {
    /// `None` if it is relative, or if servers could disagree on where it leads.
    pub fn resolve(text: &str) -> Option<Self> {
        let (origin, path) = match text.starts_with('/') {
            // It could be a share, or a URL without its scheme.
            true if text[1..].starts_with(['/', '\\']) => return None,
            true => (None, text),
            false => split_url(text).map(|(origin, path)| (Some(origin), path))?,
        };
        let mut segments = Vec::<(&str, Vec<String>)>::new();
        for segment in path.split('/').skip(1) {
            match segment {
                "." => {}
                // It must undo exactly one step, however the segment before it is read.
                ".." => _ = segments.pop().filter(|(text, pieces)| is_one_step(text, pieces))?,
                _ => segments.push((segment, pieces(segment)?)),
            }
        }
        let (strict, loose): (Vec<_>, Vec<_>) = segments.into_iter().unzip();
        Some(Self {
            origin,
            strict: strict.into_iter().filter(|segment| !segment.is_empty()).map(str::to_owned).collect(),
            loose: loose.into_iter().flatten().filter(|piece| !matches!(&**piece, "" | ".")).collect(),
        })
    }

    pub fn is_url(&self) -> bool {
        self.origin.is_some()
    }

    /// A server that takes paths would read a URL as a relative one.
    pub fn is_comparable_to(&self, other: &Self) -> bool {
        self.is_url() == other.is_url()
    }

    /// `None` if that depends on the server. A folder holds itself.
    pub fn holds(&self, other: &Self) -> Option<bool> {
        if self.origin != other.origin || !other.loose.starts_with(&self.loose) {
            return Some(false);
        }
        other.strict.starts_with(&self.strict).then_some(true)
    }
}

/// The origin, and the path as it was written. Parsers agree only on a host that is spelt in the one plain way.
fn split_url(text: &str) -> Option<(String, &str)> {
    let (url, (scheme, rest)) = (Url::parse(text).ok()?, text.split_once("://")?);
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (host, plain) = (url.host_str().unwrap_or_default(), &url[Position::BeforeHost..Position::AfterPort]);
    let with_port = url.port_or_known_default().map(|port| format!("{host}:{port}"));
    let is_plain =
        with_port.as_deref().into_iter().chain([plain]).any(|it| it.eq_ignore_ascii_case(authority))
            && scheme.eq_ignore_ascii_case(url.scheme())
            && host.is_empty() == (url.scheme() == "file")
            && !host.ends_with('.')
            && !text.contains(char::is_control);
    let path = match url.scheme() {
        "http" | "https" | "ws" | "wss" => path.split(['?', '#']).next()?,
        // Others are often read by cutting the scheme off, so that a query is more of the path.
        _ if path.starts_with(['?', '#']) || path.starts_with("//") => return None,
        _ => path,
    };
    is_plain.then(|| (format!("{}://{}", url.scheme(), plain.to_ascii_lowercase()), path))
}

/// The segments that one segment could become. `None` if one of them is `..` in disguise, or is not text.
fn pieces(segment: &str) -> Option<Vec<String>> {
    let decoded = decode(segment)?;
    let piece = |piece: &str| {
        // Servlet containers drop what follows a semicolon, and some tools trim spaces and quotes.
        let bare = piece.split([';', '?', '#']).next().unwrap_or(piece);
        let bare = bare.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\''));
        (bare != "..").then(|| bare.to_lowercase())
    };
    decoded.split(['/', '\\']).map(piece).collect()
}

fn decode(segment: &str) -> Option<String> {
    let mut bytes = segment.as_bytes().to_vec();
    for _ in 0..=MAX_DECODINGS {
        let decoded = normalize(&Vec::from_iter(percent_decode(&bytes)));
        if decoded == bytes {
            // The last two begin overlong forms of ASCII, which careless decoders accept.
            let is_text = !bytes.iter().any(|byte| byte.is_ascii_control() || matches!(byte, 0xc0 | 0xc1));
            return (is_text && !has_wide_escape(&bytes))
                .then(|| String::from_utf8_lossy(&bytes).into_owned());
        }
        bytes = decoded;
    }
    None
}

/// NFKC makes dots, slashes and percent signs of their look-alikes. Other bytes may be text after the next decoding.
fn normalize(bytes: &[u8]) -> Vec<u8> {
    let mut normal = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        normal.extend(chunk.valid().nfkc().collect::<String>().bytes());
        normal.extend(chunk.invalid());
    }
    normal
}

/// `%u002e`, which IIS and JavaScript's `unescape` decode.
fn has_wide_escape(bytes: &[u8]) -> bool {
    bytes
        .windows(6)
        .any(|it| matches!(it, [b'%', b'u' | b'U', hex @ ..] if hex.iter().all(u8::is_ascii_hexdigit)))
}

fn is_one_step(segment: &str, pieces: &[String]) -> bool {
    matches!(pieces, [only] if !matches!(&**only, "" | "."))
        && decode(segment).is_some_and(|decoded| !decoded.contains(['?', '#']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all(base: &str, expected: Option<bool>, values: &[&str]) {
        let base = Location::resolve(base).unwrap();
        for text in values {
            let value = Location::resolve(text).filter(|value| value.is_comparable_to(&base));
            assert_eq!(value.and_then(|value| base.holds(&value)), expected, "{text:?}");
        }
    }

    #[test]
    fn a_path_is_inside_outside_or_unresolved() {
        let inside =
            ["/srv/c", "/srv/c/", "/srv//c/./a b/100%.md", "/srv/x/../c/..a/...", "/srv/c/~/a%2Fb\\c#1"];
        assert_all("/srv/c/", Some(true), &inside);
        assert_all(
            "/srv/c",
            Some(false),
            &["/", "/srv", "/srv/c2", "/srv/c/..", "/srv/c/a/../../x", "/x/srv/c"],
        );
        #[rustfmt::skip]
        assert_all("/srv/c", None, &[
            "", ".", "a", "srv/c", "~/a", " /srv/c", "//srv/c", "/\\srv/c", "/../srv/c", "/SRV/c/a", "/srv/%63/a",
            "/srv\\c/a", "/srv/c/%2e%2e/x", "/srv/c/.%252E/x", "/srv/c/..%2fx", "/srv/c/..\\x", "/srv/c/.. ",
            "/srv/c/..;/x", "/srv/c//../x", "/srv/c/%2e/../x", "/srv/x#/../c", "/srv/x%2Fy/../c", "/srv/c/a\0",
            "/srv/c/a%00", "/srv/c/a\n/etc", "/srv/c/%c0%ae%c0%ae/x", "/srv/c/．．／x", "/srv/c/%252525252e",
            "file:///srv/c/a", "C:\\srv\\c",
        ]);
    }

    #[test]
    fn a_url_needs_the_same_origin_too() {
        let base = "https://example.com/docs";
        assert_all(
            base,
            Some(true),
            &["HTTPS://Example.COM:443/docs?to=/../..#/..", "https://example.com/a/../docs/b"],
        );
        #[rustfmt::skip]
        assert_all(base, Some(false), &[
            "https://example.com", "https://example.com?/docs", "https://example.com/docs2", "http://example.com/docs",
            "https://example.com:8443/docs", "https://example.com.example.net/docs", "https://a.example.com/docs",
            "https://example.com/docs/../x", "https://example.net#@example.com/docs", "file:///docs",
        ]);
        #[rustfmt::skip]
        assert_all(base, None, &[
            "/docs", "example.com/docs", "https:example.com/docs", "https:///example.com/docs",
            "https://example.com@example.net/docs", "https://a@example.com/docs", "https://@example.com/docs",
            "https://example.com\\@example.net/docs", "https://example.com./docs", "https://ex%61mple.com/docs",
            "https://example。com/docs", "https://example.com/do\tcs", "https://example.com/docs/%2e%2e/x",
            "https://example.com/docs/..\\x", " https://example.com/docs", "https://2130706433/docs",
        ]);
        assert_all("file:///srv/c", Some(true), &["file:///srv/c/a"]);
        let unresolved =
            ["file://localhost/srv/c", "file://host/srv/c", "file:////srv/c", "file:///srv/c/a#/../../x"];
        assert_all("file:///srv/c", None, &unresolved);
        assert_all("s3://bucket/reports", Some(true), &["s3://bucket/reports/may"]);
    }
}
