//! Asking a model which tool it would call, through the chat completions API.

use std::{env, time::Duration};

use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect};
use serde_json::{Value, json};
use url::Url;

use crate::{
    json::{self, Raw},
    model::{Failure, text},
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
    client: Client,
}

impl Chat {
    pub fn new(mut url: Url, model: String) -> Result<Self, Failure> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Failure::new("`--endpoint` must begin with http:// or https://"));
        }
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        let key =
            env::var("PINWALL_EVAL_KEY").ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let client = Client::builder().timeout(REQUEST_TIMEOUT).redirect(redirect::Policy::none()).build()?;
        Ok(Self { model, url, key, client })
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
        let failed = |error: reqwest::Error| {
            self.failure(&format!("failed: {}", text::with_causes(&error.without_url())))
        };
        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let (mut response, mut reply) =
            (request.body(body.to_string()).send().await.map_err(failed)?, Vec::new());
        while reply.len() < MAX_REPLY_BYTES
            && let Some(piece) = response.chunk().await.map_err(failed)?
        {
            reply.extend_from_slice(&piece);
        }
        Ok((response.status(), String::from_utf8_lossy(&reply).into_owned()))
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
