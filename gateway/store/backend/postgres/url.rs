//! From `[store] url`, as libpq reads it, to the hosts to try and the TLS that reaches them.

use std::{
    fmt,
    net::IpAddr,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use percent_encoding::percent_decode_str;
use regex_automata::meta::Regex;
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Trust};

/// libpq has these, and the driver does not. Only they are named in an error, since any other word may be a
/// piece of the password.
const UNSUPPORTED: &str = "client_encoding fallback_application_name gssdelegation gsslib keepalives_count \
    krbsrvname passfile replication require_auth requirepeer requiressl service ssl_max_protocol_version \
    ssl_min_protocol_version sslcert sslcertmode sslcompression sslcrl sslcrldir sslkey sslpassword sslsni";

const DEFAULT_PORT: u16 = 5432;
const MALFORMED: &str = "`url` is not a PostgreSQL URL, or has an option that libpq does not know; write \
    postgres://USER:PASSWORD@HOST:PORT/DATABASE with the password percent-encoded";

/// Displays without its user or password.
pub struct Server {
    /// One for each host.
    hosts: Vec<Config>,
    /// The host that was last found to be the primary.
    preferred: AtomicUsize,
    pub tls: MakeRustlsConnect,
}

impl Server {
    /// A certificate is always verified, and only a server on this machine, or `sslmode=disable`,
    /// goes without one.
    pub fn parse(url: &SecretString, ca: Option<&Path>, folder: &Path) -> Result<Self, String> {
        let mut url = escape_query(url.expose_secret().trim());
        let ssl_mode = take(&mut url, "sslmode");
        let root = take(&mut url, "sslrootcert");
        let (names, ports) = (take(&mut url, "host"), take(&mut url, "port"));
        let config = parse_rest(url)?;
        let addresses = Address::all(&config, names, ports).ok_or(MALFORMED)?;
        let may_be_plain = root.is_none() && addresses.iter().all(Address::is_local);
        let root = root.filter(|root| root != "system").map(|root| folder.join(root));
        if ca.is_some() && root.is_some() {
            return Err("both `ca` and `sslrootcert` name an authority; remove one".into());
        }
        let trust = match (ssl_mode.as_deref().unwrap_or("prefer"), ca.or(root.as_deref())) {
            ("disable", Some(_)) => return Err("`ca` needs TLS; remove `sslmode=disable`".into()),
            ("disable", None) => Trust::Nobody,
            ("allow" | "prefer", None) if may_be_plain => Trust::Nobody,
            ("verify-ca", Some(ca)) => Trust::AuthorityAlone(ca),
            ("allow" | "prefer" | "require" | "verify-ca" | "verify-full", ca) => {
                ca.map_or(Trust::System, Trust::Authority)
            }
            _ => return Err(wrong_value("sslmode", "`verify-full`, `verify-ca` or `disable`")),
        };
        let ssl_mode = if let Trust::Nobody = trust { SslMode::Disable } else { SslMode::Require };
        let hosts = addresses.iter().map(|address| address.config(&config, ssl_mode)).collect();
        Ok(Self { hosts, preferred: 0.into(), tls: tls::connector(&trust)? })
    }

    /// In the order to try them.
    pub fn hosts(&self) -> impl Iterator<Item = &Config> {
        self.hosts.iter().cycle().skip(self.preferred.load(Relaxed)).take(self.hosts.len())
    }

    /// Spares the next connection the wait for a host that is gone.
    pub fn prefer(&self, host: &Config) {
        self.preferred.store(self.hosts.iter().position(|it| it == host).unwrap_or(0), Relaxed);
    }
}

fn parse_rest(mut url: String) -> Result<Config, String> {
    if !matches!(take(&mut url, "gssencmode").as_deref(), None | Some("disable" | "prefer")) {
        return Err(wrong_value("gssencmode", "`disable`, since pinwall encrypts with TLS"));
    }
    let wanted = take(&mut url, "target_session_attrs");
    if !matches!(wanted.as_deref(), None | Some("any" | "primary" | "read-write")) {
        return Err(wrong_value("target_session_attrs", "`primary`, since pinwall writes"));
    }
    // The parser's own message may quote a piece of the password.
    url.parse().map_err(|_| {
        match UNSUPPORTED.split_whitespace().find(|name| take(&mut url, name).is_some()) {
            Some(name) => format!("`url` has the option `{name}`, which is not supported; remove it"),
            None => MALFORMED.into(),
        }
    })
}

/// The driver would take an `@` in the options for the end of the password.
fn escape_query(url: &str) -> String {
    let path = url.find("://").and_then(|scheme| Some(scheme + 3 + url[scheme + 3..].find('/')?));
    let query = path.filter(|_| is_url(url)).and_then(|path| Some(path + url[path..].find('?')?));
    let (start, options) = url.split_at(query.unwrap_or(url.len()));
    format!("{start}{}", options.replace('@', "%40"))
}

fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

/// Removes an option from a URL or from a list of `key=value`, and gives its last value.
fn take(url: &mut String, name: &str) -> Option<String> {
    let is_url = is_url(url);
    // Every option is matched whole, so that a password is never searched.
    let (option, start) = if is_url {
        let host = url.find('@').unwrap_or(0);
        (r"([^&=]+)=([^&]*)&?", host + url[host..].find('?')? + 1)
    } else {
        (r"([a-z_]+)\s*=\s*('(?:\\.|[^'])*'|(?:\\.|\S)*)", 0)
    };
    let (option, options) = (Regex::new(option).ok()?, url.split_off(start));
    let (mut value, mut rest) = (None, 0);
    for found in option.captures_iter(&options) {
        if let [Some(whole), Some(key), Some(text)] = [0, 1, 2].map(|group| found.get_group(group))
            && &options[key.range()] == name
        {
            let text = options[text.range()].trim_matches('\'');
            value =
                Some(if is_url { percent_decode_str(text).decode_utf8_lossy().into() } else { text.into() });
            url.push_str(&options[rest..whole.start]);
            rest = whole.end;
        }
    }
    url.push_str(&options[rest..]);
    value
}

fn wrong_value(option: &str, right: &str) -> String {
    format!("`{option}` in `url` has a value that is not supported; write {right}")
}

struct Address {
    host: Host,
    ip: Option<IpAddr>,
    port: u16,
}

impl Address {
    /// The options `host` and `port` are lists, and replace what the URL has before its path.
    fn all(config: &Config, names: Option<String>, ports: Option<String>) -> Option<Vec<Self>> {
        let host =
            |name: &str| if name.starts_with('/') { Host::Unix(name.into()) } else { Host::Tcp(name.into()) };
        let ips = config.get_hostaddrs();
        let mut hosts =
            names.map_or(config.get_hosts().to_vec(), |names| names.split(',').map(host).collect());
        if hosts.is_empty() {
            hosts.extend(ips.iter().map(|ip| Host::Tcp(ip.to_string())));
        }
        let port = |port: &str| if port.is_empty() { Some(DEFAULT_PORT) } else { port.parse().ok() };
        let ports =
            ports.map_or(Some(config.get_ports().to_vec()), |ports| ports.split(',').map(port).collect())?;
        let fits = |count: usize, least: usize| count <= least || count == hosts.len();
        let is_whole =
            !hosts.is_empty() && !hosts.contains(&host("")) && fits(ports.len(), 1) && fits(ips.len(), 0);
        let address = |(at, host)| {
            let port = *ports.get(at).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            Self { host, ip: ips.get(at).copied(), port }
        };
        is_whole.then(|| hosts.into_iter().enumerate().map(address).collect())
    }

    /// The driver would try all hosts itself, but with no time limit on a host that accepts and stays silent.
    fn config(&self, all: &Config, ssl_mode: SslMode) -> Config {
        let mut one = Config::new();
        one.ssl_mode(ssl_mode)
            .port(self.port)
            .ssl_negotiation(all.get_ssl_negotiation())
            .channel_binding(all.get_channel_binding())
            .load_balance_hosts(all.get_load_balance_hosts())
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .application_name(all.get_application_name().unwrap_or("pinwall"))
            .keepalives(all.get_keepalives())
            .keepalives_idle(all.get_keepalives_idle());
        match &self.host {
            Host::Tcp(name) => one.host(name),
            Host::Unix(folder) => one.host_path(folder),
        };
        self.ip.map(|ip| one.hostaddr(ip));
        all.get_user().map(|user| one.user(user));
        all.get_password().map(|password| one.password(password));
        all.get_dbname().map(|name| one.dbname(name));
        all.get_options().map(|options| one.options(options));
        all.get_connect_timeout().map(|timeout| one.connect_timeout(*timeout));
        all.get_tcp_user_timeout().map(|timeout| one.tcp_user_timeout(*timeout));
        all.get_keepalives_interval().map(|interval| one.keepalives_interval(interval));
        all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
        one
    }

    fn is_local(&self) -> bool {
        let is_named_locally = match &self.host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        is_named_locally && self.ip.is_none_or(|ip| ip.is_loopback())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |config: &Config| {
            let host = match config.get_hosts().first() {
                Some(Host::Tcp(name)) => name.into(),
                Some(Host::Unix(folder)) => folder.to_string_lossy(),
                None => "".into(),
            };
            format!("{host}:{}", config.get_ports().first().unwrap_or(&DEFAULT_PORT))
        };
        let hosts: Vec<_> = self.hosts.iter().map(address).collect();
        let database = self.hosts.first().and_then(Config::get_dbname).unwrap_or_default();
        write!(out, "postgres://{}/{database}", hosts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Server, String> {
        Server::parse(&url.into(), None, Path::new("."))
    }

    #[test]
    fn only_a_local_server_goes_without_tls_unasked() {
        for (url, mode) in [
            ("postgres://localhost/bank", SslMode::Disable),
            ("postgres://[::1]/bank", SslMode::Disable),
            ("host=/run/postgresql dbname=bank", SslMode::Disable),
            ("postgres://localhost/bank?sslmode=verify-full", SslMode::Require),
            ("postgres://db.example.com/bank", SslMode::Require),
            ("postgres://db.example.com/bank?sslmode=prefer", SslMode::Require),
            ("postgres://localhost,db.example.com/bank", SslMode::Require),
            ("postgres://db.example.com/bank?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(parse(url).unwrap().hosts[0].get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        let server = parse("postgres://app:hunter2@localhost:6000/bank").unwrap();
        assert_eq!(server.to_string(), "postgres://localhost:6000/bank");
        for url in ["mysql://app:hunter2@db/bank", "postgres://app:pw?hunter2=1/bank", ""] {
            assert!(!parse(url).err().unwrap().contains("hunter2"));
        }
    }

    #[test]
    fn the_options_of_libpq_are_read_or_named() {
        for url in [
            "postgres://db.example.com/bank?sslmode=allow&gssencmode=disable&application_name=pay",
            "postgres://localhost/bank?application_name=pay&sslrootcert=system&target_session_attrs=primary",
            "host=db.example.com sslmode = 'verify-ca' password='x sslmode=disable' application_name=pay",
        ] {
            let host = parse(url).unwrap().hosts.remove(0);
            assert_eq!((host.get_ssl_mode(), host.get_application_name()), (SslMode::Require, Some("pay")));
        }
        for option in ["gssencmode=require", "target_session_attrs=standby", "sslcert=me.pem", "sslmode=on"] {
            let error = parse(&format!("postgres://localhost/bank?{option}")).err().unwrap();
            assert!(error.contains(&format!("`{}`", option.split_once('=').unwrap().0)), "{error}");
        }
        for (url, hosts) in [
            ("postgres://a:1,b/bank", "a:1,b:5432"),
            ("postgres://a/bank?user=me@example.com&port=1", "a:1"),
            ("postgres://me:pass/word@a/bank?host=b,c&port=1,2", "b:1,c:2"),
            ("postgres://me@:1/bank?host=/run/postgresql", "/run/postgresql:1"),
            ("hostaddr=127.0.0.1 dbname=bank", "127.0.0.1:5432"),
        ] {
            assert_eq!(parse(url).unwrap().to_string(), format!("postgres://{hosts}/bank"));
        }
    }
}
