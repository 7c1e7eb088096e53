//! JSON-RPC envelopes. Parameters and results stay as the bytes that they arrived in.

use super::names::code;
use crate::json::{Kind, Members, ObjectWriter, Raw, Rope, Text};

const MAX_ID_BYTES: usize = 1024;

#[derive(Debug)]
pub enum Message {
    Request(RpcRequest),
    Notification(Notification),
    Response(Response),
}

#[derive(Debug, Clone)]
pub struct RpcRequest {
    pub id: Text,
    pub method: String,
    /// Always an object.
    pub params: Text,
}

#[derive(Debug)]
pub struct Notification {
    pub method: String,
    pub params: Text,
}

#[derive(Debug)]
pub struct Response {
    pub id: Option<Text>,
    /// A result is always an object.
    pub outcome: Result<Text, RpcError>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    pub data: Option<Text>,
}

/// Sound JSON that is not a JSON-RPC message.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Text>,
    pub why: &'static str,
}

impl Message {
    pub fn read(text: &Text) -> Result<Self, Malformed> {
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [None; 6];
        for (key, value) in text.fields() {
            match &*key {
                b"jsonrpc" => version = Some(value),
                b"id" => id = Some(value),
                b"method" => method = Some(value),
                _ if value.kind() == Kind::Null => {}
                b"params" => params = Some(value),
                b"result" => result = Some(value),
                b"error" => error = Some(value),
                _ => {}
            }
        }
        let has_id = id.is_some();
        let id = id.filter(|id| Self::is_id(*id)).map(|id| text.share(id));
        let malformed = |why| Err(Malformed { id: id.clone(), why });
        if !version.is_some_and(|sent| sent.bytes() == br#""2.0""# || sent.as_str().as_deref() == Some("2.0"))
        {
            return malformed("a message must be an object whose `jsonrpc` is \"2.0\"");
        }
        let Some(method) = method else {
            let outcome = match (result, error.map(|error| RpcError::read(&text.share(error)))) {
                (Some(result), None) if result.is_object() => Ok(text.share(result)),
                (None, Some(Some(error))) => Err(error),
                _ => {
                    return malformed(
                        "a message needs a `method`, or else one `result` object or one `error`",
                    );
                }
            };
            return Ok(Self::Response(Response { id, outcome }));
        };
        let Some(method) = method.as_str().map(Into::into) else {
            return malformed("`method` must be a string");
        };
        let params = match params {
            None => Text::EMPTY_OBJECT,
            Some(params) if params.is_object() => text.share(params),
            Some(_) => return malformed("`params` must be an object"),
        };
        match id {
            Some(id) => Ok(Self::Request(RpcRequest { id, method, params })),
            None if has_id => malformed("`id` must be a number or a short string"),
            None => Ok(Self::Notification(Notification { method, params })),
        }
    }

    /// Whether the value can be a request id or a progress token.
    pub fn is_id(value: Raw<'_>) -> bool {
        matches!(value.kind(), Kind::String | Kind::Number) && value.bytes().len() <= MAX_ID_BYTES
    }
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn method_not_found() -> Self {
        Self::new(code::METHOD_NOT_FOUND, "Method not found")
    }

    pub fn with_data(self, data: Text) -> Self {
        Self { data: Some(data), ..self }
    }

    pub fn read(error: &Text) -> Option<Self> {
        let message = error.raw().text_of("message").unwrap_or_default().into_owned();
        Some(Self { code: error.raw().get("code")?.as_i64()?, message, data: error.get("data") })
    }

    pub fn to_text(&self) -> Text {
        let mut error = ObjectWriter::new();
        error.integer("code", self.code).string("message", &self.message);
        if let Some(data) = &self.data {
            error.raw("data", data.raw());
        }
        error.finish()
    }
}

pub fn request(id: u64, method: &str, size: usize, params: impl FnOnce(&mut ObjectWriter)) -> Text {
    let mut message = ObjectWriter::with_capacity(size + 384);
    message
        .string("jsonrpc", "2.0")
        .integer("id", id)
        .string("method", method)
        .object("params", params)
        .finish()
}

pub fn notification(method: &str, params: impl FnOnce(&mut ObjectWriter)) -> Text {
    ObjectWriter::new().string("jsonrpc", "2.0").string("method", method).object("params", params).finish()
}

pub fn response(id: Option<&Text>, outcome: Result<&Members, &RpcError>) -> Rope {
    let mut message = Rope::new();
    message.literal(br#"{"jsonrpc":"2.0","id":"#);
    message.literal(id.map_or(Raw::NULL, Text::raw).bytes());
    match outcome {
        Ok(result) => {
            message.literal(br#","result":"#);
            message.members(result);
        }
        Err(error) => {
            message.literal(br#","error":"#);
            message.text(&error.to_text());
        }
    }
    message.literal(b"}");
    message
}

/// A content block of plain text.
pub fn text_block(text: &str) -> Text {
    ObjectWriter::new().string("type", "text").string("text", text).finish()
}
