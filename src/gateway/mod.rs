//! The loopback server between a host and its model. It holds the key, records what passes, and
//! ends a conversation at its limits. It does not judge: it asks its [`EventSink`] when to stop.
//!
//! A request for the model is parsed, given its thread, recorded, and checked against the trial's
//! `limits`. Then one of two backends answers. The `script` plays a model with fixed actions. Or
//! `forward` sends it to the `upstream`, whose `account` adds the key and the `endpoint`, and tries
//! again where `retry` allows.
//!
//! The reply comes back through `stream`, which redacts the key line by line. An `exchange` reads
//! its `events` on the way, charges the command's `budget` at the config's `prices`, and records
//! how the request ended, in the words of `detail`.

pub mod account;
pub mod budget;
pub mod detail;
pub mod endpoint;
mod events;
mod exchange;
mod forward;
mod limits;
pub mod prices;
mod retry;
pub mod script;
mod stream;
pub mod upstream;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::{Request as HttpRequest, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::evidence::ListedSkill;
use crate::files::MIB;
use crate::host::file::Provider;
use crate::model_api::{Reply, Request, RequestReader, Route};
use crate::transcript::threads::Threads;
use crate::transcript::{EventKind, ReplyEvent, Stop};
use crate::verdict::codes::Reason;
use crate::verdict::timeline::{RequestEnd, Thread};
use crate::verdict::usage::Usage;
use exchange::Exchange;
use forward::forward;
use limits::Limits;
use script::{ScriptError, ScriptedModel};
use upstream::Upstream;

const MAX_BODY_BYTES: usize = 64 * MIB as usize;
/// The most that all requests of a trial may hold, with each repeated part counted once.
const MAX_CONVERSATION_BYTES: usize = 256 * MIB as usize;
/// Further requests wait their turn, which bounds a trial's memory and its overshoot of the budget.
const MAX_REQUESTS_AT_ONCE: usize = 16;
const KEY_HEADERS: [&str; 4] = ["x-api-key", "authorization", "x-goog-api-key", "api-key"];

/// The gateway's link to the trial that it serves.
pub trait EventSink: Send + Sync {
    /// Adds an event to the transcript.
    fn record(&self, event: EventKind);
    /// Takes the body of a request for the model as it was sent, for `--keep`.
    fn keep_request(&self, number: u32, body: &Bytes);
    /// Takes a request as it was read, with all that it repeats.
    fn keep_whole(&self, number: u32, request: &Request);
    /// True until the host has been given a second prompt.
    fn is_at_first_prompt(&self) -> bool;
    /// Takes what the provider said in an error. It is for the terminal, and not for the
    /// transcript.
    fn note_provider_message(&self, words: String);
    /// Is told of a reply that broke off after the host had got a part of it.
    fn note_dropped_stream(&self);
    /// Why the request that was just recorded on `thread` need not be sent, if it need not.
    fn reason_to_stop(&self, thread: Thread) -> Option<Stop>;
    /// What the host calls each skill that it has listed, by the skill's ID.
    fn listed_skills(&self) -> BTreeMap<String, ListedSkill>;
}

/// Who answers the host's requests.
pub enum Backend {
    Scripted(ScriptedModel),
    Forward(Arc<Upstream>),
}

/// Serves one trial.
pub struct Gateway {
    /// What the host has in place of the key.
    placeholder: String,
    provider: Provider,
    backend: Backend,
    sink: Arc<dyn EventSink>,
    conversation: Mutex<Conversation>,
    open_requests: Arc<Semaphore>,
}

/// What the gateway has to remember between requests.
struct Conversation {
    reader: RequestReader,
    threads: Threads,
    limits: Limits,
    /// The requests for the model so far.
    count: u32,
    is_stopped: bool,
}

/// A request for the model that has been recorded.
#[derive(Debug, Clone, Copy)]
struct RecordedRequest {
    number: u32,
    thread: Thread,
}

/// Why the body of a request could not be read.
enum BodyError {
    TooLarge,
    /// The host gave the request up while it was sending it.
    Cancelled,
}

/// A new stand-in for the key, which the host is given and the gateway checks.
pub fn new_placeholder() -> String {
    format!("canary-{}", uuid::Uuid::new_v4().simple())
}

/// What a gateway needs to know of its trial.
pub struct GatewayConfig {
    pub placeholder: String,
    pub provider: Provider,
    pub backend: Backend,
    pub prompt: String,
    pub follow_ups: Vec<String>,
    pub max_turns: u32,
}

impl Gateway {
    pub fn new(config: GatewayConfig, sink: Arc<dyn EventSink>) -> Self {
        let conversation = Conversation {
            reader: RequestReader::new(config.provider.api),
            threads: Threads::new(&config.prompt).with_follow_ups(config.follow_ups),
            limits: Limits::new(config.max_turns),
            count: 0,
            is_stopped: false,
        };
        Self {
            placeholder: config.placeholder,
            provider: config.provider,
            backend: config.backend,
            sink,
            conversation: Mutex::new(conversation),
            open_requests: Arc::new(Semaphore::new(MAX_REQUESTS_AT_ONCE)),
        }
    }

    /// Serves requests until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: std::net::TcpListener) -> std::io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let router = axum::Router::new().fallback(Self::handle).with_state(self);
        axum::serve(listener, router).await
    }

    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.conversation
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn handle(State(gateway): State<Arc<Self>>, request: HttpRequest) -> Response {
        let (parts, body) = request.into_parts();
        if !gateway.is_from_host(&parts.headers) {
            let message = "the request does not carry this trial's placeholder";
            return error_response(StatusCode::UNAUTHORIZED, message);
        }
        if parts.headers.contains_key(header::UPGRADE) {
            return error_response(
                StatusCode::UPGRADE_REQUIRED,
                "the gateway speaks plain HTTP only",
            );
        }
        let permit = gateway.open_requests.clone().acquire_owned().await;
        let permit = permit.expect("the semaphore is never closed");
        let body = match read_body(body).await {
            Ok(body) => body,
            Err(BodyError::Cancelled) => {
                return error_response(StatusCode::BAD_REQUEST, "the request is cut short");
            }
            Err(BodyError::TooLarge) => {
                let message = "a request is over the limit of 64 MiB";
                gateway.halt(Reason::OutputLimit, message);
                return error_response(StatusCode::PAYLOAD_TOO_LARGE, message);
            }
        };
        match gateway.provider.api.route(&parts.method, parts.uri.path()) {
            Route::Model => gateway.handle_model_request(parts, body, permit).await,
            route => {
                gateway
                    .handle_other_request(route, parts, body, permit)
                    .await
            }
        }
    }

    fn is_from_host(&self, headers: &HeaderMap) -> bool {
        let mut values = KEY_HEADERS.iter().flat_map(|name| headers.get_all(*name));
        values.any(|value| {
            value
                .to_str()
                .is_ok_and(|value| value.contains(&self.placeholder))
        })
    }

    async fn handle_other_request(
        self: Arc<Self>,
        route: Route,
        parts: Parts,
        body: Bytes,
        permit: OwnedSemaphorePermit,
    ) -> Response {
        let is_stopped = {
            let mut conversation = self.conversation();
            if !conversation.is_stopped {
                self.sink.record(EventKind::OtherRequest {
                    path: parts.uri.path().to_owned(),
                });
            }
            if let Some(stop) = conversation.limits.count_request() {
                self.stop(&mut conversation, stop);
            }
            conversation.is_stopped
        };
        tracing::debug!("gateway: a request of the kind {route:?}");
        if let Backend::Forward(upstream) = &self.backend
            && route != Route::Other
            && !is_stopped
            && upstream.outage(None).is_none()
        {
            let exchange = Exchange::new(self.clone(), upstream.clone(), permit);
            return forward(parts, body, exchange).await;
        }
        // Nothing is forwarded, so a count is estimated here, in the fields of each API.
        if route == Route::TokenCount {
            let tokens = body.len() / exchange::BYTES_PER_TOKEN;
            let count = json!({"input_tokens": tokens, "totalTokens": tokens});
            return json_response(StatusCode::OK, count.to_string());
        }
        error_response(StatusCode::NOT_FOUND, "no model is behind this path")
    }

    async fn handle_model_request(
        self: Arc<Self>,
        parts: Parts,
        body: Bytes,
        permit: OwnedSemaphorePermit,
    ) -> Response {
        let Ok((request, recorded)) = self.admit(&parts, &body) else {
            let message = "a request is not plain JSON";
            self.halt(Reason::LoadUndetectable, message);
            return error_response(StatusCode::BAD_REQUEST, message);
        };
        // Once the conversation is over, a plain last answer lets the host end by itself.
        let Some(recorded) = recorded else {
            return self.answer(&request, &Reply::saying("Done."));
        };
        match &self.backend {
            Backend::Scripted(model) => self.answer_by_script(model, &request, recorded),
            Backend::Forward(upstream) => {
                tracing::debug!(
                    "gateway: request {} ({}) is forwarded",
                    recorded.number,
                    recorded.thread
                );
                let mut exchange = Exchange::new(self.clone(), upstream.clone(), permit);
                exchange.record_as(recorded, &request, body.len());
                forward(parts, body, exchange).await
            }
        }
    }

    /// Reads and records a request. The second value is `None` where the conversation is over.
    fn admit(
        &self,
        parts: &Parts,
        body: &Bytes,
    ) -> serde_json::Result<(Request, Option<RecordedRequest>)> {
        let mut conversation = self.conversation();
        conversation.count = conversation.count.saturating_add(1);
        let number = conversation.count;
        if conversation.is_stopped {
            let mut reader = RequestReader::new(self.provider.api);
            return Ok((reader.read(parts.uri.path(), body)?, None));
        }
        self.sink.keep_request(number, body);
        let request = conversation.reader.read(parts.uri.path(), body)?;
        self.sink.keep_whole(number, &request);
        let thread_header = self.provider.thread_header.as_ref();
        let thread_id = thread_header.and_then(|name| parts.headers.get(name)?.to_str().ok());
        let event = conversation
            .threads
            .add_request(number, &request, thread_id);
        let recorded = RecordedRequest {
            number,
            thread: event.thread,
        };
        self.sink.record(EventKind::Request(event));
        match self.reason_to_stop(&mut conversation, &request, recorded.thread) {
            Some(stop) => {
                self.stop(&mut conversation, stop);
                Ok((request, None))
            }
            None => Ok((request, Some(recorded))),
        }
    }

    /// Why the request that was just recorded is not to be answered by the model, if it is not.
    fn reason_to_stop(
        &self,
        conversation: &mut Conversation,
        request: &Request,
        thread: Thread,
    ) -> Option<Stop> {
        if let Some(stop) = self.sink.reason_to_stop(thread) {
            return Some(stop);
        }
        if conversation.reader.bytes_held() > MAX_CONVERSATION_BYTES {
            let detail = "the requests are over the limit of 256 MiB in all";
            return Some(Stop::halted_with(Reason::OutputLimit, detail));
        }
        let limits = &mut conversation.limits;
        if let Some(stop) = limits.count_request().or_else(|| limits.begin_turn(thread)) {
            return Some(stop);
        }
        let Backend::Forward(upstream) = &self.backend else {
            return None;
        };
        let model = request.model.as_deref();
        if upstream.lacks_price_for(model.unwrap_or_default()) {
            let model = detail::model_in_words(model, thread);
            let detail = format!("--max-cost cannot count {model}; add it to `prices`");
            return Some(Stop::halted_with(Reason::BudgetSpent, detail));
        }
        // The quota of a model that is only asked on the side must not end the conversation.
        upstream.reason_to_stop(model.filter(|_| thread != Thread::Side))
    }

    fn answer_by_script(
        &self,
        model: &ScriptedModel,
        request: &Request,
        recorded: RecordedRequest,
    ) -> Response {
        tracing::debug!(
            "gateway: request {} ({}) goes to the script",
            recorded.number,
            recorded.thread
        );
        let scripted = if let Thread::Subagent(_) = recorded.thread
            && let Some(reply) = model.reply_to_subagent(request)
        {
            reply
        } else if recorded.thread != Thread::Main {
            let words = self.provider.side_reply.as_deref().unwrap_or("OK");
            Ok(Reply::saying(words))
        } else if self.sink.is_at_first_prompt() {
            model.reply(request, &self.sink.listed_skills())
        } else {
            Ok(Reply::saying("Done."))
        };
        let mut event = ReplyEvent {
            request: recorded.number,
            status: Some(StatusCode::OK.as_u16()),
            end: RequestEnd::Final,
            detail: None,
            code: None,
            error_body: None,
            model: None,
            reply: Reply::default(),
            usage: Usage::default(),
        };
        let response = match scripted {
            Ok(reply) => {
                if !reply.calls.is_empty() {
                    event.end = RequestEnd::WantsTools;
                }
                event.reply = reply;
                self.answer(request, &event.reply)
            }
            Err(ScriptError::Refuses(status)) => {
                event.status = Some(status.as_u16());
                event.end = RequestEnd::Failed(Reason::for_http_status(status.as_u16().into()));
                error_response(status, "the script refuses this request")
            }
            Err(ScriptError::NoTool) => {
                self.halt(Reason::LoadUndetectable, script::NO_TOOL);
                return self.answer(request, &Reply::saying("Done."));
            }
        };
        self.end_request(recorded, event, None);
        response
    }

    /// Records the end of a request. This must come before the host has the end of the reply.
    ///
    /// `stop` is set where the provider's answer ends the conversation.
    fn end_request(&self, recorded: RecordedRequest, event: ReplyEvent, stop: Option<Stop>) {
        tracing::debug!(
            "gateway: request {} ended: {:?}",
            recorded.number,
            event.end
        );
        let mut conversation = self.conversation();
        if event.end.is_answered() {
            conversation
                .threads
                .add_reply(recorded.thread, &event.reply);
        }
        let stop = stop.or(conversation.limits.end_request(recorded.thread, &event));
        self.sink.record(EventKind::Reply(event));
        if let Some(stop) = stop {
            self.stop(&mut conversation, stop);
        }
    }

    fn halt(&self, reason: Reason, detail: &str) {
        self.stop(&mut self.conversation(), Stop::halted_with(reason, detail));
    }

    /// Ends the conversation, unless it has been ended. Nothing is forwarded from here on.
    fn stop(&self, conversation: &mut Conversation, stop: Stop) {
        if !conversation.is_stopped {
            conversation.is_stopped = true;
            tracing::debug!("gateway: the conversation is ended: {stop:?}");
            self.sink.record(EventKind::Stop(stop));
        }
    }

    fn answer(&self, request: &Request, reply: &Reply) -> Response {
        let body = self.provider.api.write_reply(request, reply);
        if request.stream {
            ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
        } else {
            json_response(StatusCode::OK, body)
        }
    }
}

async fn read_body(body: Body) -> Result<Bytes, BodyError> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| BodyError::Cancelled)?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(BodyError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

/// An error of the gateway's own, in a form that the clients of every API read.
fn error_response(status: StatusCode, message: &str) -> Response {
    tracing::debug!("gateway: answers {status}: {message}");
    let message = format!("skill-canary: {message}");
    let error = json!({"type": "api_error", "code": status.as_u16(), "message": message});
    json_response(status, json!({"type": "error", "error": error}).to_string())
}

fn json_response(status: StatusCode, json: String) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json).into_response()
}
