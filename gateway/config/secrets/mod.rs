//! The one place that decides what looks like a secret.
//!
//! In a setting, doubt counts as secret, since a mistake costs one `export`. In a result it would spoil honest
//! text, so [`certain`] asks for more.

pub mod certain;
pub mod mask;

use url::Url;

/// Parts of a name that mark its value, wherever they stand in it.
const SECRET_PARTS: &str = "secret passw passphrase credential cookie token apikey accesskey privatekey authoriz \
    bearer signature webhook connectionstring";
/// Words that do so only on their own: `KEY`, but not `KEYBOARD`.
const SECRET_WORDS: &str =
    "key keys pass pwd pw auth pat dsn sig jwt session sid creds code pin salt license";
const USER_WORDS: [&str; 3] = ["user", "username", "uid"];
const TOKEN_PREFIXES: &str = "sk- sk_ rk_ pk_ ghp_ gho_ ghu_ ghs_ github_pat_ glpat- xoxb- xoxp- xoxa- xapp- AKIA \
    ASIA AIza hf_ ntn_ secret_ lin_api_ sbp_ pinwall_ eyJ -----BEGIN";

/// Whether a value, under a name that may be empty, should stay out of the folder.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_switch =
        ["", "true", "false", "yes", "no", "on", "off", "0", "1"].contains(&&*value.to_lowercase());
    match (is_switch, is_path(value), is_secret_name(name)) {
        (true, ..) => false,
        // Base64 can start with a slash, but has no dot.
        (_, true, true) => {
            !value.contains('.') && !words(name).any(|word| ["file", "path", "dir"].contains(&&*word))
        }
        (_, true, false) => names_a_secret(value),
        (_, false, named) => named || looks_generated(value) || names_a_secret(value),
    }
}

pub fn is_secret_name(name: &str) -> bool {
    let joined: String = words(name).collect();
    let counts_tokens = joined.contains("maxtokens") || joined.contains("tokenlimit");
    !counts_tokens && SECRET_PARTS.split(' ').any(|part| joined.contains(part))
        || words(name).any(|word| SECRET_WORDS.split(' ').any(|secret| secret == word))
}

/// Whether a value of this name says which server is meant, and not only who logs in.
pub fn is_address_name(name: &str) -> bool {
    let joined: String = words(name).collect();
    ["connectionstring", "webhook"].iter().any(|part| joined.contains(part))
        || words(name).any(|word| ["dsn", "url", "uri"].contains(&&*word))
}

/// Nearly every custom header is a credential, whatever it is called.
pub fn is_plain_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["user-agent", "language", "version", "toolsets", "readonly", "region"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// `-p` is also a port or a package, and `-u` a user alone.
pub fn is_short_secret_flag(flag: &str, value: &str) -> bool {
    match flag {
        "-p" | "-k" => {
            !value.starts_with(['@', '-']) && !value.chars().all(|c| c.is_ascii_digit() || ".:".contains(c))
        }
        "-u" | "--user" => value.contains(':') && !value.contains("://"),
        _ => false,
    }
}

/// Whether an address in the text has a password, or a user name that may be a token. `git@` over SSH is neither.
pub fn has_credential(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    let user = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
    user.is_some_and(|(user, _)| user.contains(':') || !scheme.ends_with("ssh"))
}

/// In a database's address, as a URL or as libpq's pairs. A user's name alone is no secret there.
pub fn has_password(address: &str) -> bool {
    address.contains("password=") || Url::parse(address).is_ok_and(|url| url.password().is_some())
}

/// What a value that is taken for a secret says besides, such as the host in a connection string. Two people's
/// secrets for one server give the same. It may still be secret, so it is only ever compared.
pub fn identifying_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    if !value.contains("://") && !names_a_secret(value) {
        // Only its shape speaks for `--project=3f9a1c7e5b2d4086`.
        let has_ordinary_name = name.trim_start_matches('-').len() > 1 && !is_secret_name(name);
        return Vec::from_iter((has_ordinary_name && !has_token_prefix(value)).then_some(value));
    }
    let after_logins = value.split([';', ',', ' ']).filter_map(|piece| piece.rsplit('@').next());
    let parts = after_logins.flat_map(|piece| piece.split(['=', ':', '&', '?', '/', '"', '{', '}']));
    let parts = parts.filter(|part| !part.is_empty());
    let is_personal =
        |label: &str| is_secret_name(label) || words(label).any(|word| USER_WORDS.contains(&&*word));
    let labelled = std::iter::once("").chain(parts.clone()).zip(parts);
    labelled
        .filter(|(label, part)| !is_personal(label) && !has_token_prefix(part))
        .map(|(_, part)| part)
        .collect()
}

/// In lower case, from `API_KEY`, `--api-key` or `apiKey`.
fn words(name: &str) -> impl Iterator<Item = String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if c.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect::<Vec<_>>().into_iter()
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) || value.get(1..3) == Some(":\\")
}

/// A vendor's prefix, a UUID, or a long run that no language would produce.
fn looks_generated(value: &str) -> bool {
    let value = value.split_once("@sha256:").map_or(value, |(image, _)| image);
    value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c)).any(|token| {
        let is_hex_groups = token.len() >= 32 && token.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        is_hex_groups || has_token_prefix(token) || is_jumbled(token)
    })
}

fn has_token_prefix(token: &str) -> bool {
    token.len() >= 10 && TOKEN_PREFIXES.split(' ').any(|prefix| token.starts_with(prefix))
}

fn is_jumbled(token: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let turns =
        |run: &str| run.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    let runs = || token.split(['-', '_']);
    let has_long_mixed_run =
        runs().any(|run| run.len() >= 16 && run.bytes().any(|byte| byte.is_ascii_digit()));
    has_long_mixed_run || token.len() >= 16 && runs().map(turns).sum::<usize>() * 4 >= token.len()
}

/// JSON, a connection string or a shell command with a secret somewhere inside.
fn names_a_secret(value: &str) -> bool {
    let has_login = value.split_whitespace().any(|word| {
        word.rsplit_once('@').is_some_and(|(before, _)| before.contains(':') && !before.starts_with("npm:"))
            && !word.contains("@sha256:")
    });
    let mut pieces = value.split_inclusive(['=', ':', ' ', ';', '&', ',']).peekable();
    while let Some(piece) = pieces.next() {
        let is_label = piece.ends_with(['=', ':']) || piece.starts_with('-') || piece.ends_with("Bearer ");
        if is_label && pieces.peek().is_some() && is_secret_name(piece.rsplit('/').next().unwrap_or(piece)) {
            return true;
        }
    }
    has_login
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn secrets_are_known_by_name_or_by_shape() {
        for (name, value) in [
            ("GITHUB_TOKEN", "abc"),
            ("--api-key", "abc"),
            ("clientSecret", "abc"),
            ("AWS_SECRET_ACCESS_KEY", "/abc+def"),
            ("", "sk-live-abcdef"),
            ("", "3f9a1c7e5b2d4086a1b2"),
            ("", "123e4567-e89b-12d3-a456-426614174000"),
            ("", "aB-cDeF_gHiJ-kLmNoP"),
            ("DB", "Server=db;User=app;Password=abc"),
            ("DB", "app:abc@tcp(db:3306)/shop"),
            ("--config", r#"{"apiKey": "abc"}"#),
            ("-c", "/opt/server --token abc"),
        ] {
            assert!(is_secret(name, value), "{name} {value}");
        }
    }

    #[test]
    fn ordinary_settings_are_not() {
        for (name, value) in [
            ("LOG_LEVEL", "debug"),
            ("KEYBOARD", "us"),
            ("USE_AUTH", "true"),
            ("MAX_TOKENS", "4096"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/service.json"),
            ("-y", "@modelcontextprotocol/server-sequential-thinking@2025.7.1"),
            ("", "/tmp/3f9a1c7e5b2d4086a1b2/server.py"),
            ("", "ghcr.io/github/github-mcp-server:latest"),
            ("-e", "GITHUB_PERSONAL_ACCESS_TOKEN"),
            ("", "mcp/git@sha256:3f9a1c7e5b2d4086a1b23f9a1c7e5b2d4086a1b2"),
        ] {
            assert!(!is_secret(name, value), "{name} {value}");
        }
    }
}
