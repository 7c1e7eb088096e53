//! Asking a model which tool it would call, through the chat completions API.

use std::{env, io, time::Duration};

use http::{
    Request, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use crate::{
    json::{self, Raw},
    model::{Failure, text},
    net::Pool,
};

const INSTRUCTIONS: &str = "Call the one tool that best serves the user's request, and make up any argument that \
    is missing. If no tool serves it, answer without one.";
const REQUEST_TIMEOUT: Duration = Duration::from_mins(5);
const RETRIES: u32 = 4;
const MAX_REPLY_BYTES: usize = 8 << 20;

pub struct Chat {
    pub model: String,
    url: Url,
    key: Option<String>,
    pool: Pool,
}

impl Chat {
    pub fn new(mut url: Url, model: String) -> Result<Self, Failure> {
        let pool = Pool::new(&url)
            .ok_or_else(|| Failure::new("`--endpoint` must begin with http:// or https://"))?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        let key =
            env::var("PINWALL_EVAL_KEY").ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        Ok(Self { model, url, key, pool })
    }

    /// The name of the first tool that the model calls, which it may have made up.
    pub async fn choose(
        &self,
        question: &str,
        tools: impl Iterator<Item = Raw<'_>>,
    ) -> Result<Option<String>, Failure> {
        let mut request = json!({
            "model": self.model,
            "temperature": 0,
            "messages": [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}],
            "tools": tools.map(function).collect::<Result<Vec<_>, _>>()?,
        });
        let mut retries = 0..RETRIES;
        loop {
            let (status, body) = self.post(&request).await?;
            if status.is_success() {
                let reply: Value = serde_json::from_str(&body).unwrap_or_default();
                let message = reply.pointer("/choices/0/message");
                let message =
                    message.ok_or_else(|| self.failure(&format!("sent no chat completion: {body}")))?;
                return Ok(message["tool_calls"][0]["function"]["name"].as_str().map(str::to_owned));
            }
            // Reasoning models take only their own temperature.
            if body.contains("temperature")
                && request.as_object_mut().and_then(|all| all.remove("temperature")).is_some()
            {
                continue;
            }
            match retries
                .next()
                .filter(|_| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
            {
                Some(retry) => tokio::time::sleep(Duration::from_millis(500) * 3_u32.pow(retry)).await,
                None => return Err(self.failure(&format!("answered {status}: {body}"))),
            }
        }
    }

    async fn post(&self, body: &Value) -> Result<(StatusCode, String), Failure> {
        let exchange = async {
            let mut request = Request::post("/").header(CONTENT_TYPE, "application/json");
            if let Some(key) = &self.key {
                request = request.header(AUTHORIZATION, format!("Bearer {key}"));
            }
            let request = request.body(body.to_string().into()).map_err(io::Error::other)?;
            let (head, reply) = self.pool.send_to(&self.url, request).await?.into_parts();
            Ok((head.status, String::from_utf8_lossy(&reply.read_all(MAX_REPLY_BYTES).await?).into_owned()))
        };
        let answer =
            timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(|late| Err(io::Error::from(late)));
        answer.map_err(|error| self.failure(&format!("failed: {}", text::with_causes(&error))))
    }

    /// Some endpoints quote the key that they refuse.
    fn failure(&self, what: &str) -> Failure {
        let what = self.key.iter().fold(what.to_owned(), |what, key| what.replace(key, "[key]"));
        Failure::new(format_args!(
            "the endpoint at {} {}\ncheck --endpoint, --model and PINWALL_EVAL_KEY, or leave them out to ask the search ranker",
            self.url.host_str().unwrap_or_default(),
            text::one_line(&text::clip(&what, 500)),
        ))
    }
}

fn function(tool: Raw<'_>) -> Result<Value, json::Error> {
    let tool = json::Value::from_raw(tool)?.to_serde();
    let description = tool["description"].as_str().unwrap_or_default();
    let function =
        json!({"name": tool["name"], "description": description, "parameters": tool["inputSchema"]});
    Ok(json!({"type": "function", "function": function}))
}
