//! Passing a streamed reply on to the host.
//!
//! Its opening is held back until the model has said something. If the stream fails before that,
//! the host has seen nothing of it, and the request can safely be sent again.

use std::io;
use std::time::Duration;

use axum::body::Body;
use futures_util::stream;
use secrecy::SecretString;

use super::MAX_BODY_BYTES;
use super::events::EventSplitter;
use super::exchange::Exchange;
use crate::files::{MIB, redact};
use crate::model_api::{Api, ProviderError, ReplyReader};
use crate::verdict::usage::Usage;

/// A model may think for minutes, and hosts give up on a provider that is silent for long.
const LONGEST_HOLD: Duration = Duration::from_secs(20);
const MOST_BYTES_HELD_BACK: usize = MIB as usize;

/// A streamed reply, of which the host has nothing yet.
pub struct OpenedStream {
    pub reply: reqwest::Response,
    /// What has been read of it.
    opening: Vec<u8>,
    has_ended: bool,
    /// It broke off, or gave an error, before the model said anything.
    pub has_failed_early: bool,
    pub error: Option<ProviderError>,
    /// What the provider has counted so far.
    pub usage: Usage,
}

impl OpenedStream {
    /// Reads a reply up to the model's first words or call.
    pub async fn open(mut reply: reqwest::Response, api: Api) -> Self {
        let (mut opening, mut has_ended) = (Vec::new(), false);
        let (mut splitter, mut reader) = (EventSplitter::default(), ReplyReader::new(api));
        let read = async {
            while !reader.has_begun()
                && reader.end.is_none()
                && opening.len() < MOST_BYTES_HELD_BACK
            {
                let chunk = reply.chunk().await.ok().flatten();
                has_ended = chunk.is_none();
                // The last event may lack the blank line after it.
                for data in splitter.split(chunk.as_deref().unwrap_or(b"\n\n")) {
                    reader.read_json(&data);
                }
                let Some(chunk) = chunk else { break };
                opening.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(LONGEST_HOLD, read).await;
        let has_broken_off = has_ended && reader.end.is_none();
        Self {
            reply,
            opening,
            has_ended,
            has_failed_early: !reader.has_begun() && (has_broken_off || reader.error.is_some()),
            error: reader.error,
            usage: reader.usage,
        }
    }

    /// The body for the host, without the `secrets`. `exchange` reads it as it passes.
    pub fn relay(self, secrets: Vec<SecretString>, exchange: Exchange) -> Body {
        let relay = Relay {
            stream: self,
            secrets,
            exchange,
            held: Vec::new(),
        };
        Body::from_stream(stream::unfold(Some(relay), async |relay| {
            let mut relay = relay?;
            let (bytes, has_more) = relay.next_bytes().await;
            Some((bytes, has_more.then_some(relay)))
        }))
    }

    async fn next_chunk(&mut self) -> reqwest::Result<Option<bytes::Bytes>> {
        if !self.opening.is_empty() {
            Ok(Some(std::mem::take(&mut self.opening).into()))
        } else if self.has_ended {
            Ok(None)
        } else {
            self.reply.chunk().await
        }
    }
}

/// Passes each line on as soon as it is whole. A quoted key then cannot hide across two chunks.
struct Relay {
    stream: OpenedStream,
    secrets: Vec<SecretString>,
    exchange: Exchange,
    /// The start of a line whose end has not come yet.
    held: Vec<u8>,
}

impl Relay {
    /// The next bytes for the host, and whether more may follow.
    async fn next_bytes(&mut self) -> (io::Result<Vec<u8>>, bool) {
        let chunk = match self.stream.next_chunk().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => {
                let rest = self.pass_on(self.held.len());
                self.exchange.close();
                return (rest, false);
            }
            Err(error) => {
                self.exchange.close();
                return (Err(io::Error::other(error.without_url())), false);
            }
        };
        let whole_lines = memchr::memrchr(b'\n', &chunk).map_or(0, |end| self.held.len() + end + 1);
        self.held.extend_from_slice(&chunk);
        // An endless line is passed on too, for the exchange to refuse.
        let is_endless = self.held.len() > MAX_BODY_BYTES;
        let length = if is_endless {
            self.held.len()
        } else {
            whole_lines
        };
        let bytes = self.pass_on(length);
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
