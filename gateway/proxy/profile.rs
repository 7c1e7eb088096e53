//! Which era a request is in, and what it says about its client.

use std::sync::Arc;

use http::HeaderMap;

use crate::{
    json::{Members, ObjectWriter, Raw, Text},
    model::{Revision, text},
    telemetry::{Carried, Trace},
    wire::{
        self, Capabilities, Logs, Message, RpcError, headers,
        names::{code, meta, method},
    },
};

/// A request with its parameters and `_meta` split, once.
pub(super) struct Parsed {
    pub id: Text,
    pub method: String,
    pub params: Members,
    version: Option<Text>,
    capabilities: Option<Capabilities>,
    log_level: Option<Text>,
    pub progress_token: Option<Text>,
    key: Option<Text>,
    /// `traceparent` and `tracestate`.
    trace: [Option<Text>; 2],
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Profile {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub logs: Logs,
}

impl Parsed {
    /// Boxed, as each future on its way would otherwise copy it and keep room for it.
    pub fn new(wire::RpcRequest { id, method, params }: wire::RpcRequest) -> Box<Self> {
        // Its parts share the connection's buffer, which a stream would keep for days.
        let own = |part: Text| if method == method::LISTEN { part.raw().to_text() } else { part };
        let (id, mut params) = (own(id), Members::of(&own(params)));
        let sent = params.remove("_meta").unwrap_or(Text::EMPTY_OBJECT);
        let (version, capabilities, log_level, progress_token, key, trace) = Default::default();
        let mut parsed = Box::new(Self {
            id,
            method,
            params,
            version,
            capabilities,
            log_level,
            progress_token,
            key,
            trace,
        });
        for (name, value) in sent.raw().members().filter(|(_, value)| *value != Raw::NULL) {
            match &*name {
                meta::VERSION => parsed.version = Some(sent.share(value)),
                meta::CAPABILITIES => {
                    parsed.capabilities = value.is_object().then(|| Capabilities::read(value))
                }
                meta::LOG_LEVEL => parsed.log_level = Some(sent.share(value)),
                meta::PROGRESS_TOKEN if Message::is_id(value) => {
                    parsed.progress_token = Some(sent.share(value))
                }
                meta::KEY => parsed.key = Some(sent.share(value)),
                "traceparent" => parsed.trace[0] = Some(sent.share(value)),
                "tracestate" => parsed.trace[1] = Some(sent.share(value)),
                _ => {}
            }
        }
        parsed
    }

    /// Decided per request, and by the body first: session-era requests have no header to trust.
    pub fn is_modern(&self, headers: Option<&HeaderMap>) -> bool {
        let announced = headers.and_then(|headers| headers.get(&headers::VERSION));
        self.version.is_some()
            || self.method == method::DISCOVER
            || self.method != method::INITIALIZE
                && announced.is_some_and(|version| version == Revision::MODERN.as_str())
    }

    /// None of these checks needs the catalog, so none of them can tell what is in it.
    pub fn modern_profile(&self, headers: Option<&HeaderMap>) -> Result<Profile, RpcError> {
        let (Some(version), Some(capabilities)) =
            (self.version.as_ref().and_then(|sent| sent.raw().as_str()), self.capabilities)
        else {
            return Err(RpcError::invalid_params(format!(
                "`_meta` must have `{}` and `{}`",
                meta::VERSION,
                meta::CAPABILITIES
            )));
        };
        let check = |name, expected: &str| match headers
            .map(|headers| headers::only(headers, name).and_then(headers::decode))
        {
            Some(found) if found.as_deref() != Some(expected) => Err(RpcError::new(
                code::HEADER_MISMATCH,
                format!("Header mismatch: {name} is missing or does not match the body"),
            )),
            _ => Ok(()),
        };
        check(&headers::VERSION, &version)?;
        if version != Revision::MODERN.as_str() {
            return Err(unsupported_version(&version));
        }
        check(&headers::METHOD, &self.method)?;
        if let Some(name) = method::named_by(&self.method).and_then(|key| self.params.text_of(key)) {
            check(&headers::NAME, &name)?;
        }
        let logs =
            self.log_level.as_ref().map(|level| log_level(Some(level))).transpose()?.unwrap_or_default();
        Ok(Profile { revision: Revision::MODERN, capabilities, logs })
    }

    /// The idempotency key. Two that disagree are refused, since picking one could let a repeat through.
    pub fn key(&self, headers: Option<&HeaderMap>) -> Result<Option<String>, RpcError> {
        let bad = |why| RpcError::invalid_params(format!("The idempotency key {why}"));
        let in_meta = self
            .key
            .as_ref()
            .map(|key| key.raw().as_str().ok_or_else(|| bad("must be a string")))
            .transpose()?;
        let in_header =
            headers.filter(|headers| headers.contains_key(&headers::IDEMPOTENCY_KEY)).map(|headers| {
                let value = headers::only(headers, &headers::IDEMPOTENCY_KEY)
                    .and_then(|value| str::from_utf8(value.as_bytes()).ok());
                // The IETF draft quotes the value; most clients do not.
                let unquoted = value
                    .map(|key| key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key));
                unquoted.ok_or_else(|| bad("header must be sent once, as text"))
            });
        match (in_meta, in_header.transpose()?) {
            (Some(one), Some(other)) if one != other => {
                Err(bad("in `_meta` differs from the one in the header"))
            }
            (in_meta, in_header) => Ok(in_meta.as_deref().or(in_header).map(str::to_owned)),
        }
    }

    /// `_meta` comes first: it belongs to this message, and a header may be of the whole connection.
    pub fn trace(&self, headers: Option<&HeaderMap>) -> Option<Arc<Trace>> {
        let [parent, state] = self.trace.each_ref().map(|sent| sent.as_ref()?.raw().as_str());
        let in_meta = parent.as_deref().map(|parent| Carried { parent, state: state.as_deref() });
        let header = |name| headers::only(headers?, name)?.to_str().ok();
        let in_headers = header(&headers::TRACEPARENT)
            .map(|parent| Carried { parent, state: header(&headers::TRACESTATE) });
        Trace::begin([in_meta, in_headers])
    }
}

impl Profile {
    /// From the parameters of `initialize`. A revision that the gateway lacks gets a counter-offer.
    pub fn negotiate(hello: &Members) -> Result<Self, RpcError> {
        let wanted = hello
            .text_of("protocolVersion")
            .ok_or_else(|| RpcError::invalid_params("`protocolVersion` must be a string"))?;
        let revision = wanted.parse().ok().filter(|revision: &Revision| !revision.is_modern());
        let declared =
            hello.get("capabilities").map(|declared| Capabilities::read(declared.raw())).unwrap_or_default();
        let capabilities = declared.and(Capabilities::INPUT);
        Ok(Self {
            revision: revision.unwrap_or(Revision::NEWEST_LEGACY),
            capabilities,
            logs: Logs::Volunteered,
        })
    }
}

pub(super) fn log_level(level: Option<&Text>) -> Result<Logs, RpcError> {
    let level = level.and_then(|level| level.raw().as_str()).unwrap_or_default();
    level.parse().map(Logs::From).map_err(|_| RpcError::invalid_params("Unknown log level"))
}

pub(super) fn unsupported_version(requested: &str) -> RpcError {
    let mut data = ObjectWriter::new();
    data.raw("supported", supported_versions().raw()).string("requested", &text::clip(requested, 64));
    RpcError::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data.finish())
}

/// Those that a request can name in `_meta`. The older ones begin with `initialize`.
pub(super) fn supported_versions() -> Text {
    Text::array([Text::string(Revision::MODERN.as_str()).raw()])
}
