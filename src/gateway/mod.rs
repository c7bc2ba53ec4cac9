//! The loopback server between a host and its model. It holds the key, and reads each request in memory.

pub mod api;
pub mod budget;
pub mod endpoint;
mod exchange;
mod prompt;
mod retry;
pub mod script;
pub mod upstream;
pub mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::{Body, to_bytes};
use axum::extract::{Request as HttpRequest, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::files::MIB;
use crate::host::file::Provider;
use crate::verdict::codes::Reason;
use api::{Reply, Request, Route};
use exchange::Exchange;
use script::Script;
use upstream::Upstream;
use wire::{Admission, Ending, Wire};

pub const MAX_BODY_BYTES: usize = 64 * MIB as usize;
const KEY_HEADERS: [&str; 4] = ["x-api-key", "authorization", "x-goog-api-key", "api-key"];

/// Gets the number and body of each request.
pub type OnRequest = Box<dyn Fn(u32, &[u8]) + Send + Sync>;

pub enum Backend {
    Scripted(Script),
    Forward(Arc<Upstream>),
}

/// Serves one trial.
pub struct Gateway {
    /// What the host has instead of the key.
    pub placeholder: String,
    provider: Provider,
    backend: Backend,
    wire: Mutex<Wire>,
    on_request: OnRequest,
}

impl Gateway {
    pub fn new(
        provider: Provider,
        backend: Backend,
        wire: Wire,
        on_request: OnRequest,
    ) -> Arc<Self> {
        let placeholder = format!("canary-{}", uuid::Uuid::new_v4().simple());
        Arc::new(Self {
            placeholder,
            provider,
            backend,
            wire: Mutex::new(wire),
            on_request,
        })
    }

    pub fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn serve(self: Arc<Self>, listener: std::net::TcpListener) -> std::io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(
            listener,
            axum::Router::new().fallback(Self::handle).with_state(self),
        )
        .await
    }

    async fn handle(State(gateway): State<Arc<Self>>, request: HttpRequest) -> Response {
        let (parts, body) = request.into_parts();
        if !gateway.is_from_host(&parts.headers) {
            return gateway.refusal(
                StatusCode::UNAUTHORIZED,
                "the request does not carry this trial's placeholder",
            );
        }
        if parts.headers.contains_key(header::UPGRADE) {
            return gateway.refusal(
                StatusCode::UPGRADE_REQUIRED,
                "the gateway speaks plain HTTP only",
            );
        }
        match to_bytes(body, MAX_BODY_BYTES).await {
            Ok(body) => gateway.route(parts, body).await,
            Err(_) => {
                gateway.wire().halt(Reason::OutputLimit);
                gateway.refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "the request is cut short, or over the limit of 64 MiB",
                )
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

    async fn route(self: Arc<Self>, parts: Parts, body: Bytes) -> Response {
        let route = self.provider.api.route(&parts.method, parts.uri.path());
        let number = self.wire().count_request();
        (self.on_request)(number, &body);
        let exchange = match (route, &self.backend) {
            (Route::Model, _) => match self.admit(&parts, &body) {
                Ok(exchange) => Some(exchange),
                Err(response) => return *response,
            },
            (Route::Other, _) | (_, Backend::Scripted(_)) => None,
            (_, Backend::Forward(_)) if self.wire().is_over() => None,
            (_, Backend::Forward(_)) => Some(Exchange::unread(self.clone())),
        };
        match (exchange, &self.backend) {
            (Some(exchange), Backend::Forward(upstream)) => {
                upstream.forward(parts, body, exchange).await
            }
            _ if route == Route::TokenCount => json_response(
                StatusCode::OK,
                &json!({"input_tokens": body.len() / 4, "totalTokens": body.len() / 4}),
            ),
            _ => self.refusal(StatusCode::NOT_FOUND, "no model is behind this path"),
        }
    }

    /// Reads a request for the model. Unless it is to be forwarded, answers it.
    fn admit(self: &Arc<Self>, parts: &Parts, body: &[u8]) -> Result<Exchange, Box<Response>> {
        let Ok(json) = serde_json::from_slice::<Value>(body) else {
            self.wire().halt(Reason::LoadUndetectable);
            return Err(self
                .refusal(StatusCode::BAD_REQUEST, "the request is not plain JSON")
                .into());
        };
        let request = self.provider.api.read(parts.uri.path(), &json);
        let mut wire = self.wire();
        let can_pay =
            !matches!(&self.backend, Backend::Forward(upstream) if upstream.budget.is_spent());
        let admission = wire.admit(&request, can_pay);
        let reply = match (admission, &self.backend) {
            (Admission::Over, _) => Reply::Text("Done.".into()),
            (_, Backend::Forward(_)) => {
                drop(wire);
                return Ok(Exchange::begin(
                    self.clone(),
                    admission,
                    request.stream,
                    body.len(),
                ));
            }
            (Admission::Side, Backend::Scripted(_)) => {
                Reply::Text(self.provider.side_reply.clone().unwrap_or("OK".into()))
            }
            (Admission::Turn | Admission::SubTurn, Backend::Scripted(script)) => {
                match script.reply(&request, &mut wire) {
                    Ok(reply) => reply,
                    Err(status) => {
                        wire.resolve(
                            admission,
                            Ending::Failed(Reason::for_http_status(status.as_u16().into())),
                        );
                        return Err(self
                            .refusal(status, "the script refuses this request")
                            .into());
                    }
                }
            }
        };
        wire.has_spoken |= admission.is_turn();
        wire.resolve(
            admission,
            if matches!(reply, Reply::Text(_)) {
                Ending::Final
            } else {
                Ending::WantsTools
            },
        );
        Err(self.answer(&request, &reply).into())
    }

    fn answer(&self, request: &Request, reply: &Reply) -> Response {
        let api = self.provider.api;
        match request.stream {
            true => (
                [(header::CONTENT_TYPE, "text/event-stream")],
                api.stream(request, reply),
            )
                .into_response(),
            false => json_response(StatusCode::OK, &api.message(request, reply)),
        }
    }

    /// An error of the gateway's own, in a form that each API's clients read.
    fn refusal(&self, status: StatusCode, message: &str) -> Response {
        let error = json!({"type": "api_error", "code": status.as_u16(), "message": format!("skill-canary: {message}")});
        json_response(status, &json!({"type": "error", "error": error}))
    }
}

fn json_response(status: StatusCode, value: &Value) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        Body::from(value.to_string()),
    )
        .into_response()
}
