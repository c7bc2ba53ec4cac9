//! The model APIs: reading a request, writing a scripted reply, and following a real one.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::http::Method;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::wire::Ending;
use crate::files::json::{strings, text};
use crate::verdict::codes::Reason;
use crate::verdict::receipt::Usage;

static CATALOGUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)^/v1\w*/models(/\w[\w.:-]*)?$").expect("a fixed pattern"));

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    AnthropicMessages,
    OpenaiResponses,
    ChatCompletions,
    Gemini,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Model,
    /// What is counted does not reach the model.
    TokenCount,
    /// The list of models, or one model's details.
    Catalogue,
    /// Never forwarded: with the key, an agent could spend uncounted tokens there, or read the account's files.
    Other,
}

/// A request for the model, in any API. What the model itself said is left out.
#[derive(Debug, Default)]
pub struct Request<'a> {
    pub model: Option<&'a str>,
    pub stream: bool,
    pub tools: Vec<&'a str>,
    /// Instructions, and the descriptions of tools.
    pub context: Vec<&'a str>,
    /// What was sent in the user's name.
    pub user: Vec<&'a str>,
    pub calls: Vec<PastCall<'a>>,
    /// The texts that each call gave, by its ID.
    pub results: Vec<(&'a str, Vec<&'a str>)>,
}

#[derive(Debug)]
pub struct PastCall<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub input: Cow<'a, Value>,
}

#[derive(Debug)]
pub enum Reply {
    Text(String),
    Calls(Vec<ToolUse>),
}

#[derive(Debug)]
pub struct ToolUse {
    pub id: String,
    pub tool: String,
    pub input: Value,
}

/// What a reply has shown so far.
#[derive(Debug, Default)]
pub struct Progress {
    pub usage: Usage,
    pub has_spoken: bool,
    pub ending: Option<Ending>,
    wants_tools: bool,
    is_truncated: bool,
}

trait Dialect {
    fn route(&self, path: &str) -> Route;
    fn read<'a>(&self, path: &'a str, body: &'a Value) -> Request<'a>;
    /// The reply as one document.
    fn message(&self, model: &str, reply: &Reply) -> Value;
    /// The same document as a stream.
    fn stream(&self, message: Value) -> String;
    /// Takes one event of a stream, or a whole document.
    fn watch(&self, event: &Value, progress: &mut Progress);
}

impl Api {
    fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::AnthropicMessages => &anthropic::Messages,
            Self::OpenaiResponses => &responses::Responses,
            Self::ChatCompletions => &chat::ChatCompletions,
            Self::Gemini => &gemini::GenerateContent,
        }
    }

    pub fn route(self, method: &Method, path: &str) -> Route {
        match *method {
            Method::POST => self.dialect().route(path.trim_end_matches('/')),
            Method::GET if CATALOGUE.is_match(path) => Route::Catalogue,
            _ => Route::Other,
        }
    }

    pub fn read<'a>(self, path: &'a str, body: &'a Value) -> Request<'a> {
        self.dialect().read(path, body)
    }

    pub fn message(self, request: &Request, reply: &Reply) -> Value {
        self.dialect()
            .message(request.model.unwrap_or_default(), reply)
    }

    pub fn stream(self, request: &Request, reply: &Reply) -> String {
        self.dialect().stream(self.message(request, reply))
    }

    pub fn watch(self, event: &Value, progress: &mut Progress) {
        self.dialect().watch(event, progress);
    }

    /// Google answers a bad key with a 400.
    pub fn reason_for(self, status: u16, body: &[u8]) -> Reason {
        match self == Self::Gemini && memchr::memmem::find(body, b"API_KEY_INVALID").is_some() {
            true => Reason::AuthFailed,
            false => Reason::for_http_status(status.into()),
        }
    }
}

impl<'a> Request<'a> {
    /// For the APIs that name the model and the stream in the body.
    fn of(body: &'a Value) -> Self {
        Self {
            model: body["model"].as_str(),
            stream: body["stream"] == true,
            ..Self::default()
        }
    }

    fn offer(&mut self, tool: &'a Value) {
        self.tools
            .push(tool["name"].as_str().unwrap_or(text(&tool["type"])));
        self.context.extend(strings(tool));
    }

    fn hear(&mut self, role: &Value, content: &'a Value) {
        match text(role) {
            "assistant" | "model" => {}
            "system" | "developer" => self.context.extend(strings(content)),
            _ => self.user.extend(strings(content)),
        }
    }

    /// OpenAI's APIs send a call's input as JSON inside a string.
    fn recall(&mut self, id: &'a Value, tool: &'a Value, input: &'a Value) {
        let decoded = input
            .as_str()
            .and_then(|json| serde_json::from_str(json).ok());
        self.calls.push(PastCall {
            id: text(id),
            tool: text(tool),
            input: decoded.map_or(Cow::Borrowed(input), Cow::Owned),
        });
    }
}

impl Progress {
    /// Counts in a stream are running totals.
    fn count(&mut self, usage: &Value, inputs: &[&str], outputs: &[&str]) {
        let sum = |fields: &[&str]| {
            fields
                .iter()
                .filter_map(|field| usage[field].as_u64())
                .fold(0, u64::saturating_add)
        };
        self.usage.input_tokens = self.usage.input_tokens.max(sum(inputs));
        self.usage.output_tokens = self.usage.output_tokens.max(sum(outputs));
    }

    fn finish(&mut self) {
        self.ending
            .get_or_insert(match (self.is_truncated, self.wants_tools) {
                (true, _) => Ending::Failed(Reason::OutputLimit),
                (false, true) => Ending::WantsTools,
                (false, false) => Ending::Final,
            });
    }

    /// An error inside a 200, which each API names by a type, a code or a status.
    fn fail(&mut self, error: &Value) {
        let is = |words: &[&str]| {
            ["type", "code", "status"]
                .iter()
                .any(|field| words.contains(&text(&error[field])))
        };
        let reason = match error["code"].as_u64() {
            Some(status) => Reason::for_http_status(status),
            None if is(&[
                "rate_limit_error",
                "rate_limit_exceeded",
                "insufficient_quota",
            ]) =>
            {
                Reason::RateLimited
            }
            None if is(&[
                "authentication_error",
                "permission_error",
                "invalid_api_key",
            ]) =>
            {
                Reason::AuthFailed
            }
            None => Reason::ProviderError,
        };
        self.ending.get_or_insert(Ending::Failed(reason));
    }
}

/// Server-sent events, named by their `type` where they have one.
fn server_sent(events: impl IntoIterator<Item = Value>) -> String {
    let frame = |event: Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    events.into_iter().map(frame).collect()
}

/// Hosts join the blocks of replies that have one ID.
fn fresh_id(prefix: &str) -> String {
    format!("{prefix}{}", uuid::Uuid::new_v4().simple())
}
