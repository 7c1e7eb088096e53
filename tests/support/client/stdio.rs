//! A client of a server on standard input and output.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    process::Command,
};

use super::Dialect;
use crate::support::*;

pub struct StdioClient {
    pub process: Process,
    /// Every line of standard output. One that is not JSON appears as a string.
    pub output: Feed,
    dialect: Dialect,
}

impl StdioClient {
    /// Starts the server and greets it.
    #[track_caller]
    pub fn start(command: &mut Command, revision: &'static str, capabilities: Value) -> Self {
        let process = Process::spawn_with(command, true);
        let lines = BufReader::new(process.with_child(|child| child.stdout.take().unwrap())).lines();
        let messages = lines
            .map_while(Result::ok)
            .map(|line| serde_json::from_str(&line).unwrap_or(Value::String(line)));
        let client = Self {
            process,
            output: Feed::collect(None, messages),
            dialect: Dialect { revision, capabilities },
        };
        client.exchange(&client.dialect.greeting()).result();
        if revision != MODERN {
            client.send(&notification("notifications/initialized", json!({})));
        }
        client
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Reply {
        self.exchange(&self.message(method, params))
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// A correct request for this revision, with a fresh id.
    pub fn message(&self, method: &str, params: Value) -> Value {
        self.dialect.request(method, params)
    }

    pub fn send(&self, message: &Value) {
        self.write(format!("{message}\n"));
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        self.process.with_child(|child| child.stdin.as_mut().unwrap().write_all(bytes.as_ref())).unwrap();
    }

    #[track_caller]
    pub fn await_response(&self, id: &Value) -> Reply {
        let answers = |message: &Value| message.get("id") == Some(id) && message.get("method").is_none();
        let response = wait_for(&format!("the response to {id}"), || {
            let ended = self.output.has_ended();
            let found = self.output.all().into_iter().find(answers);
            assert!(found.is_some() || !ended, "the server closed its output without answering");
            found
        });
        Reply { status: 200, headers: BTreeMap::new(), body: response.to_string(), messages: vec![response] }
    }

    /// Closes standard input and waits for the server to end.
    #[track_caller]
    pub fn close(&self) -> Output {
        self.process.with_child(|child| drop(child.stdin.take()));
        eventually("the end of standard output", || self.output.has_ended());
        self.process.finish()
    }

    #[track_caller]
    fn exchange(&self, request: &Value) -> Reply {
        self.send(request);
        self.await_response(&request["id"])
    }
}
