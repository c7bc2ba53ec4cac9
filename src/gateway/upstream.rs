//! Forwarding to the one provider of a trial, with the real key in place of the placeholder.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use secrecy::{ExposeSecret, SecretString};

use super::budget::Budget;
use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::retry::{Refusal, doubling_pause};
use super::{KEY_HEADERS, MAX_BODY_BYTES};
use crate::files::redact;
use crate::verdict::codes::Reason;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// A shorter key is a stand-in such as `none`, and may be a word of the model's.
const SHORTEST_REAL_KEY: usize = 16;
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

pub struct Upstream {
    pub endpoint: Endpoint,
    pub key: SecretString,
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
        Ok(Self {
            endpoint,
            key,
            budget,
            retries,
            client: client.build().context("cannot set up TLS")?,
        })
    }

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
            return exchange
                .gateway
                .refusal(StatusCode::BAD_REQUEST, "the path leaves the endpoint");
        };
        let headers = self.outgoing(&parts.headers, &exchange.gateway.placeholder);
        let mut attempt = 0;
        let failure = loop {
            let request = self
                .client
                .request(parts.method.clone(), url.clone())
                .headers(headers.clone());
            let failure = match request.body(body.clone()).send().await {
                Ok(reply) if reply.status().is_success() => {
                    return self.relay(reply, exchange).await;
                }
                Ok(reply) => Ok(Refusal {
                    status: reply.status(),
                    headers: reply.headers().clone(),
                    body: whole_body(reply).await.unwrap_or_default(),
                }),
                Err(error) => Err(error),
            };
            let pause = failure
                .as_ref()
                .map_or(Some(doubling_pause(attempt)), |refusal| {
                    refusal.pause(attempt)
                });
            match pause.filter(|_| attempt < self.retries) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => break failure,
            }
            attempt += 1;
        };
        let trouble = match failure {
            Ok(refusal) if !refusal.status.is_redirection() => {
                return self.relay_refusal(refusal, exchange);
            }
            Ok(refusal) => format!(
                "the provider answered {}, and a redirect is never followed",
                refusal.status
            ),
            Err(error) => {
                format!(
                    "the provider cannot be reached: {}",
                    anyhow::Error::from(error.without_url()).root_cause()
                )
            }
        };
        exchange.fail(Reason::ProviderError, &trouble);
        exchange.gateway.refusal(StatusCode::BAD_GATEWAY, &trouble)
    }

    fn outgoing(&self, headers: &HeaderMap, placeholder: &str) -> HeaderMap {
        let keyed = |(name, value): (&HeaderName, &HeaderValue)| {
            if !KEY_HEADERS.contains(&name.as_str()) {
                return Some((name.clone(), value.clone()));
            }
            let mut value = HeaderValue::from_str(
                &value
                    .to_str()
                    .ok()?
                    .replace(placeholder, self.key.expose_secret()),
            )
            .ok()?;
            value.set_sensitive(true);
            Some((name.clone(), value))
        };
        let mut headers: HeaderMap = end_to_end(headers).filter_map(keyed).collect();
        // The reply is read as it passes.
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        headers
    }

    async fn relay(&self, reply: reqwest::Response, mut exchange: Exchange) -> Response {
        let secret =
            (self.key.expose_secret().len() >= SHORTEST_REAL_KEY).then(|| self.key.clone());
        let (status, headers) = (
            reply.status(),
            returning(reply.headers(), secret.as_slice()),
        );
        let kind = headers
            .get(header::CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default();
        if kind.contains("event-stream") || (exchange.wants_stream && !kind.contains("json")) {
            return (status, headers, relay_stream(reply, exchange, secret)).into_response();
        }
        let body = whole_body(reply).await;
        body.iter().for_each(|body| exchange.read_event(body));
        exchange.close();
        match body {
            Some(body) => (
                status,
                headers,
                redact(&body, secret.as_slice()).into_owned(),
            )
                .into_response(),
            None => exchange.gateway.refusal(
                StatusCode::BAD_GATEWAY,
                "the provider's reply was cut short",
            ),
        }
    }

    /// Some providers quote the key in an error, and the host must not get it.
    fn relay_refusal(
        &self,
        Refusal {
            status,
            headers,
            body,
        }: Refusal,
        mut exchange: Exchange,
    ) -> Response {
        if status == StatusCode::BAD_REQUEST {
            exchange.gateway.wire().count_bad_request();
        }
        let reason = exchange
            .gateway
            .provider
            .api
            .reason_for(status.as_u16(), &body);
        exchange.fail(reason, &format!("the provider answered {status}"));
        let secrets = std::slice::from_ref(&self.key);
        (
            status,
            returning(&headers, secrets),
            redact(&body, secrets).into_owned(),
        )
            .into_response()
    }
}

async fn whole_body(reply: reqwest::Response) -> Option<Bytes> {
    to_bytes(Body::from_stream(reply.bytes_stream()), MAX_BODY_BYTES)
        .await
        .ok()
}

fn returning(headers: &HeaderMap, secrets: &[SecretString]) -> HeaderMap {
    let clean = end_to_end(headers)
        .filter(|(_, value)| *redact(value.as_bytes(), secrets) == *value.as_bytes());
    clean
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Passes on each line as soon as it is whole, so that a quoted key cannot hide across two chunks.
fn relay_stream(
    reply: reqwest::Response,
    exchange: Exchange,
    secret: Option<SecretString>,
) -> Body {
    let state = (reply.bytes_stream().fuse(), exchange, Vec::new());
    Body::from_stream(stream::unfold(
        state,
        move |(mut chunks, mut exchange, mut held)| {
            let secret = secret.clone();
            async move {
                let ready = match chunks.next().await {
                    Some(Ok(chunk)) => exchange.read_stream(&chunk).map(|()| {
                        let whole =
                            memchr::memrchr(b'\n', &chunk).map_or(0, |end| held.len() + end + 1);
                        held.extend_from_slice(&chunk);
                        held.drain(..whole).collect()
                    }),
                    Some(Err(error)) => {
                        exchange.close();
                        Err(std::io::Error::other(error))
                    }
                    None => {
                        exchange.close();
                        Ok(Some(std::mem::take(&mut held)).filter(|rest| !rest.is_empty())?)
                    }
                };
                let ready = ready.map(|bytes: Vec<u8>| {
                    Bytes::from(redact(&bytes, secret.as_slice()).into_owned())
                });
                Some((ready, (chunks, exchange, held)))
            }
        },
    ))
}

fn end_to_end(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    headers
        .iter()
        .filter(|(name, _)| !HOP_HEADERS.contains(&name.as_str()))
}
