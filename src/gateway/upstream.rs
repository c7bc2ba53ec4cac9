//! Forwarding to the one provider of a trial, with the real key in place of the placeholder.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use secrecy::{ExposeSecret, SecretString};

use super::budget::Budget;
use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::retry::{ErrorReply, doubling_pause};
use super::{KEY_HEADERS, MAX_BODY_BYTES, error_response};
use crate::files::redact;
use crate::transcript::mask::is_secret;
use crate::verdict::codes::Reason;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// How much of a provider's error goes into the transcript.
const KEPT_ERROR_BYTES: usize = 16 * 1024;
/// A shorter key would be blotted out of nearly every word of an error.
const SHORTEST_QUOTABLE_KEY: usize = 4;
/// These are about one connection, not about the message.
const HOP_HEADERS: [&str; 9] = [
    "host",
    "connection",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "content-length",
    "expect",
];

/// A provider, and the key that it gets.
pub struct Upstream {
    pub endpoint: Endpoint,
    key: SecretString,
    pub budget: Arc<Budget>,
    retries: u32,
    client: reqwest::Client,
}

impl Upstream {
    pub fn new(
        endpoint: Endpoint,
        key: SecretString,
        budget: Arc<Budget>,
        retries: u32,
    ) -> Result<Self> {
        ensure!(
            HeaderValue::from_str(key.expose_secret()).is_ok(),
            "the key has a character that no HTTP header can carry"
        );
        // A redirect would take the key elsewhere.
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT);
        if endpoint.is_plain_loopback() {
            client = client.no_proxy().tls_certs_only([]);
        }
        let client = client.build().context("cannot set up TLS")?;
        Ok(Self {
            endpoint,
            key,
            budget,
            retries,
            client,
        })
    }

    /// What to blot out of replies and kept files: the key, unless it is a stand-in.
    pub fn secrets(&self) -> &[SecretString] {
        if is_secret(self.key.expose_secret()) {
            std::slice::from_ref(&self.key)
        } else {
            &[]
        }
    }

    /// Sends a request, again after an error that may pass, and relays the reply.
    pub(super) async fn forward(
        &self,
        parts: Parts,
        body: Bytes,
        mut exchange: Exchange,
    ) -> Response {
        let target = parts
            .uri
            .path_and_query()
            .map_or("", |target| target.as_str());
        let Some(url) = self.endpoint.join(target) else {
            return error_response(StatusCode::BAD_REQUEST, "the path leaves the endpoint");
        };
        let headers = self.headers_with_key(&parts.headers, &exchange.gateway.placeholder);
        let mut attempt = 0;
        let failure = loop {
            let request = self.client.request(parts.method.clone(), url.clone());
            let sent = request
                .headers(headers.clone())
                .body(body.clone())
                .send()
                .await;
            exchange.status = sent.as_ref().ok().map(|reply| reply.status().as_u16());
            let failure = match sent {
                Ok(reply) if reply.status().is_success() => {
                    return self.relay(reply, exchange).await;
                }
                Ok(reply) => Ok(ErrorReply {
                    status: reply.status(),
                    headers: reply.headers().clone(),
                    body: whole_body(reply).await.unwrap_or_default(),
                }),
                Err(error) => Err(error),
            };
            let pause = match &failure {
                Ok(error_reply) => error_reply.pause(attempt),
                Err(_) => Some(doubling_pause(attempt)),
            };
            let Some(pause) = pause else { break failure };
            if attempt >= self.retries {
                break failure;
            }
            exchange.note_retry();
            tokio::time::sleep(pause).await;
            attempt += 1;
        };
        let trouble = match failure {
            Ok(reply) if !reply.status.is_redirection() => {
                return self.relay_error(&reply, exchange);
            }
            Ok(reply) => {
                format!(
                    "the provider answered {}, and a redirect is never followed",
                    reply.status
                )
            }
            Err(error) => {
                let error = anyhow::Error::from(error.without_url());
                format!("the provider cannot be reached: {}", error.root_cause())
            }
        };
        exchange.fail(Reason::ProviderError, &trouble);
        error_response(StatusCode::BAD_GATEWAY, &trouble)
    }

    fn headers_with_key(&self, from_host: &HeaderMap, placeholder: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in end_to_end(from_host) {
            if !KEY_HEADERS.contains(&name.as_str()) {
                headers.append(name, value.clone());
            } else if let Ok(text) = value.to_str()
                && let Ok(mut value) =
                    HeaderValue::from_str(&text.replace(placeholder, self.key.expose_secret()))
            {
                value.set_sensitive(true);
                headers.append(name, value);
            }
        }
        // The reply is read as it passes, so it must not be compressed.
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        headers
    }

    async fn relay(&self, reply: reqwest::Response, mut exchange: Exchange) -> Response {
        let status = reply.status();
        let headers = headers_without(reply.headers(), self.secrets());
        let kind = headers
            .get(header::CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok());
        let kind = kind.unwrap_or_default();
        if kind.contains("event-stream") || (exchange.wants_stream && !kind.contains("json")) {
            let relay = StreamRelay {
                reply,
                exchange,
                secrets: self.secrets().to_vec(),
                held: Vec::new(),
            };
            return (status, headers, relay.into_body()).into_response();
        }
        let Some(body) = whole_body(reply).await else {
            exchange.close();
            return error_response(
                StatusCode::BAD_GATEWAY,
                "the provider's reply was cut short",
            );
        };
        let body = redact(&body, self.secrets()).into_owned();
        exchange.read_event(&body);
        exchange.close();
        (status, headers, body).into_response()
    }

    /// Relays a provider's error. Some quote the key in it, however weak, and the host must not
    /// get that.
    fn relay_error(&self, reply: &ErrorReply, mut exchange: Exchange) -> Response {
        let is_quotable = self.key.expose_secret().len() >= SHORTEST_QUOTABLE_KEY;
        let secrets = if is_quotable {
            std::slice::from_ref(&self.key)
        } else {
            &[]
        };
        let body = redact(&reply.body, secrets).into_owned();
        let start = &body[..body.len().min(KEPT_ERROR_BYTES)];
        exchange.error_body = Some(String::from_utf8_lossy(start).into_owned());
        let reason = exchange
            .gateway
            .provider
            .api
            .reason_for(reply.status.as_u16(), &reply.body);
        let name = reply.status.canonical_reason().unwrap_or_default();
        let trouble = format!("the provider answered {} {name}", reply.status.as_u16());
        exchange.fail(reason, trouble.trim_end());
        (reply.status, headers_without(&reply.headers, secrets), body).into_response()
    }
}

/// Passes a streamed reply on, each line as soon as it is whole. A quoted key then cannot hide
/// across two chunks.
struct StreamRelay {
    reply: reqwest::Response,
    exchange: Exchange,
    secrets: Vec<SecretString>,
    /// The start of a line whose end has not come yet.
    held: Vec<u8>,
}

impl StreamRelay {
    fn into_body(self) -> Body {
        Body::from_stream(stream::unfold(Some(self), async |relay| {
            let mut relay = relay?;
            let (bytes, has_more) = relay.next_bytes().await;
            Some((bytes, has_more.then_some(relay)))
        }))
    }

    /// The next bytes for the host, and whether more may follow.
    async fn next_bytes(&mut self) -> (io::Result<Vec<u8>>, bool) {
        let chunk = match self.reply.chunk().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => {
                let rest = self.pass_on(self.held.len());
                self.exchange.close();
                return (rest, false);
            }
            Err(error) => {
                self.exchange.close();
                return (Err(io::Error::other(error)), false);
            }
        };
        let whole_lines = memchr::memrchr(b'\n', &chunk).map_or(0, |end| self.held.len() + end + 1);
        self.held.extend_from_slice(&chunk);
        // An endless line is passed on too, for the exchange to refuse.
        let is_endless = self.held.len() > MAX_BODY_BYTES;
        let bytes = self.pass_on(if is_endless {
            self.held.len()
        } else {
            whole_lines
        });
        let has_more = bytes.is_ok();
        (bytes, has_more)
    }

    /// Takes this many of the held bytes, and has the exchange read them without the key.
    fn pass_on(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let bytes = redact(&self.held[..length], &self.secrets).into_owned();
        self.held.drain(..length);
        self.exchange.read_stream(&bytes)?;
        Ok(bytes)
    }
}

async fn whole_body(reply: reqwest::Response) -> Option<Bytes> {
    to_bytes(Body::from_stream(reply.bytes_stream()), MAX_BODY_BYTES)
        .await
        .ok()
}

/// A reply's headers for the host, without those that quote a secret.
fn headers_without(headers: &HeaderMap, secrets: &[SecretString]) -> HeaderMap {
    let is_clean = |value: &HeaderValue| *redact(value.as_bytes(), secrets) == *value.as_bytes();
    let clean = end_to_end(headers).filter(|(_, value)| is_clean(value));
    clean
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn end_to_end(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    headers
        .iter()
        .filter(|(name, _)| !HOP_HEADERS.contains(&name.as_str()))
}
