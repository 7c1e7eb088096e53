//! What is asked, and whether a reply is the right one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::Value;

use crate::tools::Tool;

pub const MODERN: &str = "2026-07-28";
pub const SESSION_ERA: &str = "2025-11-25";

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Modern,
    Session,
}

#[derive(Clone, Copy)]
pub enum Ask {
    Call(Tool),
    /// A call with an idempotency key of its own.
    Write(Tool),
    /// A list that has this many tools.
    List(usize),
}

/// A request's id, and also its note, its key and its trace id. All are distinct and equally long.
pub fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1_000_000_000_000);
    NEXT.fetch_add(1, Relaxed)
}

/// `params` is members without the braces.
pub fn message(era: Era, id: u64, method: &str, params: &str, is_keyed: bool) -> String {
    let modern = (era == Era::Modern).then(|| {
        let prefix = "io.modelcontextprotocol";
        format!(
            r#""{prefix}/protocolVersion":"{MODERN}","{prefix}/clientCapabilities":{{}},"{prefix}/clientInfo":{CLIENT}"#
        )
    });
    let key = is_keyed.then(|| format!(r#""pinwall/idempotencyKey":"{id}""#));
    let meta = Vec::from_iter(modern.into_iter().chain(key)).join(",");
    let comma = if params.is_empty() { "" } else { "," };
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{params}{comma}"_meta":{{{meta}}}}}}}"#
    )
}

const RESTART_NOTE: &str = "Note from the gateway: this call went to a new process";
pub const CLIENT: &str = r#"{"name":"pinwall-load","version":"1"}"#;

impl Ask {
    pub fn tool(self) -> Option<Tool> {
        match self {
            Self::Call(tool) | Self::Write(tool) => Some(tool),
            Self::List(_) => None,
        }
    }

    pub fn check(self, id: u64, reply: &[u8]) -> Result<()> {
        let start = || String::from_utf8_lossy(&reply[..reply.len().min(400)]);
        self.compare(id, reply).with_context(|| format!("a wrong reply, `{}`", start().trim()))
    }

    fn compare(self, id: u64, reply: &[u8]) -> Result<()> {
        // The answer is the whole body, or the last event of a stream.
        let mut events = reply.rsplit(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        let mut reply: Value = serde_json::from_slice(events.next().unwrap_or(reply))?;
        // The first result from a restarted process ends with the gateway's note that says so.
        if let Some(blocks) = reply.pointer_mut("/result/content").and_then(Value::as_array_mut) {
            blocks.pop_if(|last| last["text"].as_str().is_some_and(|text| text.starts_with(RESTART_NOTE)));
        }
        let result = &reply["result"];
        ensure!(reply["id"] == id, "its id is not {id}");
        match self {
            Self::List(count) => {
                let tools = result["tools"].as_array().context("it is no list")?;
                let whole = tools.iter().filter(|tool| tool["inputSchema"].is_object()).count();
                ensure!(whole == count, "it lists {whole} tools, not {count}");
            }
            Self::Call(tool) | Self::Write(tool) => {
                let sent: Value = serde_json::from_slice(&[b"{", &tool.result(id)[..], b"}"].concat())?;
                let is_same = ["content", "structuredContent"].iter().all(|key| result[key] == sent[key]);
                ensure!(is_same && result["isError"] != true, "it is not the upstream's result");
            }
        }
        Ok(())
    }
}

/// Checks the replies to one repeated request. Parsing each would cost more than the proxy spends, so one
/// that equals a checked reply in every byte, but for having its own id in the same places, is right too.
pub struct Checker {
    ask: Ask,
    known: Vec<u8>,
    ids_at: Vec<usize>,
}

impl Checker {
    pub fn new(ask: Ask) -> Self {
        Self { ask, known: Vec::new(), ids_at: Vec::new() }
    }

    pub fn check(&mut self, id: u64, reply: &[u8]) -> Result<()> {
        let digits = id.to_string();
        for at in &self.ids_at {
            self.known[*at..][..digits.len()].copy_from_slice(digits.as_bytes());
        }
        if self.ids_at.is_empty() || self.known != reply {
            self.ask.check(id, reply)?;
            (self.known, self.ids_at) = (reply.to_vec(), memmem::find_iter(reply, &digits).collect());
        }
        Ok(())
    }
}
