//! One forwarded request: reading its reply as it passes, and recording how it ended.

use std::io;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::{Backend, Gateway, MAX_BODY_BYTES, Ticket};
use crate::model_api::ReplyReader;
use crate::transcript::{EventKind, ReplyEvent};
use crate::verdict::codes::Reason;
use crate::verdict::receipt::Usage;
use crate::verdict::timeline::RequestEnd;

/// For a provider that reports no usage, so that `--max-tokens` still applies.
pub const BYTES_PER_TOKEN: usize = 4;

pub struct Exchange {
    pub gateway: Arc<Gateway>,
    /// `None` where the request is not for the model, and so is not recorded.
    ticket: Option<Ticket>,
    pub wants_stream: bool,
    /// The provider's HTTP status, once it has answered.
    pub status: Option<u16>,
    /// The body of the provider's error, without the key.
    pub error_body: Option<String>,
    request_bytes: usize,
    reader: ReplyReader,
    has_ended: bool,
    /// The unfinished line of a stream.
    line: Vec<u8>,
    /// The data of a stream's unfinished event.
    data: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl Exchange {
    pub fn new(
        gateway: Arc<Gateway>,
        permit: OwnedSemaphorePermit,
        ticket: Ticket,
        wants_stream: bool,
        request_bytes: usize,
    ) -> Self {
        let mut exchange = Self::unrecorded(gateway, permit);
        exchange.ticket = Some(ticket);
        exchange.wants_stream = wants_stream;
        exchange.request_bytes = request_bytes;
        exchange
    }

    /// An exchange for a request that is not for the model.
    pub fn unrecorded(gateway: Arc<Gateway>, permit: OwnedSemaphorePermit) -> Self {
        Self {
            reader: ReplyReader::new(gateway.provider.api),
            gateway,
            ticket: None,
            wants_stream: false,
            status: None,
            error_body: None,
            request_bytes: 0,
            has_ended: false,
            line: Vec::new(),
            data: Vec::new(),
            _permit: permit,
        }
    }

    /// Records that the gateway is about to try the request again.
    pub fn note_retry(&mut self) {
        let status = self.status.take();
        if let Some(Ticket { number, .. }) = self.ticket {
            tracing::debug!("gateway: request {number} is tried again after the status {status:?}");
            self.gateway.recorder.record(EventKind::Retry {
                request: number,
                status,
            });
        }
    }

    /// Takes the next bytes of an event stream, before the host gets them. After an error the host
    /// must get no more.
    pub fn read_stream(&mut self, chunk: &[u8]) -> io::Result<()> {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let event_bytes = self.line.len() + self.data.len() + piece.len();
            if event_bytes.max(self.reader.bytes_held) > MAX_BODY_BYTES {
                self.fail(
                    Reason::OutputLimit,
                    "the provider's reply is over the limit of 64 MiB",
                );
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data);
            } else if line.trim_ascii().is_empty() {
                let data = std::mem::take(&mut self.data);
                self.read_event(&data);
            }
        }
        Ok(())
    }

    /// Takes one event, or a whole reply that was not streamed.
    pub fn read_event(&mut self, json: &[u8]) {
        let (Some(ticket), Ok(event)) = (self.ticket, serde_json::from_slice(json)) else {
            return;
        };
        let before = self.reader.usage;
        self.reader.read(&event);
        let added = Usage {
            input_tokens: self.reader.usage.input_tokens - before.input_tokens,
            output_tokens: self.reader.usage.output_tokens - before.output_tokens,
            cost_usd: None,
        };
        self.spend(added.tokens());
        if self.has_ended && added.tokens() > 0 {
            self.gateway.recorder.record(EventKind::LateUsage {
                request: ticket.number,
                usage: added,
            });
        }
        match self.reader.end {
            Some(RequestEnd::Failed(reason)) => {
                self.fail(
                    reason,
                    "the provider's reply ended in an error, or at its token limit",
                );
            }
            Some(end) => self.end(end, None),
            None => {}
        }
    }

    /// Takes the end of the reply's bytes.
    pub fn close(&mut self) {
        let _ = self.read_stream(b"\n\n");
        let trouble = "the provider's reply was cut short, or is not of the host's API";
        self.fail(Reason::ProviderError, trouble);
    }

    /// Ends the request as failed, unless it has ended.
    pub fn fail(&mut self, reason: Reason, trouble: &str) {
        self.end(RequestEnd::Failed(reason), Some(trouble.to_owned()));
    }

    fn end(&mut self, end: RequestEnd, trouble: Option<String>) {
        let Some(ticket) = self.ticket else { return };
        if self.has_ended {
            return;
        }
        self.has_ended = true;
        let event = ReplyEvent {
            request: ticket.number,
            status: self.status,
            end,
            trouble,
            error_body: self.error_body.take(),
            reply: self.reader.reply(),
            usage: self.reader.usage,
        };
        self.gateway.end_request(ticket, event);
    }

    fn spend(&self, tokens: u64) {
        if let Backend::Forward(upstream) = &self.gateway.backend {
            upstream.budget.spend(tokens);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.end(RequestEnd::Abandoned, None);
        if !self.reader.is_empty() && self.reader.usage.tokens() == 0 {
            self.spend((self.request_bytes / BYTES_PER_TOKEN) as u64);
        }
    }
}
