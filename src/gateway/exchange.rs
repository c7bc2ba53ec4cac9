//! One forwarded request: reading the reply as it passes, for its tokens and how it ended.

use std::io;
use std::sync::Arc;

use super::api::Progress;
use super::wire::{Admission, Ending};
use super::{Backend, Gateway, MAX_BODY_BYTES};
use crate::verdict::codes::Reason;
use crate::verdict::receipt::Usage;

/// For a provider that reports no usage, so that `--max-tokens` still bites.
const BYTES_PER_TOKEN: usize = 4;

pub struct Exchange {
    pub gateway: Arc<Gateway>,
    /// None where the request is not for the model.
    admission: Option<Admission>,
    pub wants_stream: bool,
    request_bytes: usize,
    progress: Progress,
    counted: Usage,
    is_resolved: bool,
    /// The unfinished line of a stream, and the data of its unfinished event.
    line: Vec<u8>,
    data: Vec<u8>,
}

impl Exchange {
    pub fn begin(
        gateway: Arc<Gateway>,
        admission: Admission,
        wants_stream: bool,
        request_bytes: usize,
    ) -> Self {
        gateway.wire().in_flight += 1;
        let mut exchange = Self::unread(gateway);
        (
            exchange.admission,
            exchange.wants_stream,
            exchange.request_bytes,
        ) = (Some(admission), wants_stream, request_bytes);
        exchange
    }

    pub fn unread(gateway: Arc<Gateway>) -> Self {
        Self {
            gateway,
            admission: None,
            wants_stream: false,
            request_bytes: 0,
            progress: Progress::default(),
            counted: Usage::default(),
            is_resolved: false,
            line: Vec::new(),
            data: Vec::new(),
        }
    }

    /// Takes the next bytes of an event stream, before the host gets them. After an error it must get no more.
    pub fn read_stream(&mut self, chunk: &[u8]) -> io::Result<()> {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() + self.data.len() + piece.len() > MAX_BODY_BYTES {
                self.fail(
                    Reason::OutputLimit,
                    "an event of the provider's is over the limit of 64 MiB",
                );
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                if let Some(data) = line.strip_prefix(b"data:") {
                    self.data.extend_from_slice(data);
                } else if line.trim_ascii().is_empty() {
                    let data = std::mem::take(&mut self.data);
                    self.read_event(&data);
                }
            }
        }
        Ok(())
    }

    /// Takes one event, or a whole reply that was not streamed.
    pub fn read_event(&mut self, json: &[u8]) {
        let (Some(admission), Ok(event)) = (self.admission, serde_json::from_slice(json)) else {
            return;
        };
        self.gateway.provider.api.watch(&event, &mut self.progress);
        let Usage {
            input_tokens,
            output_tokens,
            ..
        } = self.progress.usage;
        let input = input_tokens.saturating_sub(self.counted.input_tokens);
        let output = output_tokens.saturating_sub(self.counted.output_tokens);
        self.counted.input_tokens += input;
        self.counted.output_tokens += output;
        self.spend(input.saturating_add(output));
        let mut wire = self.gateway.wire();
        wire.usage.input_tokens = wire.usage.input_tokens.saturating_add(input);
        wire.usage.output_tokens = wire.usage.output_tokens.saturating_add(output);
        wire.has_spoken |= self.progress.has_spoken && admission.is_turn();
        drop(wire);
        match self.progress.ending {
            Some(Ending::Failed(reason)) => self.fail(
                reason,
                "the provider's reply ended in an error, or at its token limit",
            ),
            Some(ending) => self.resolve(ending),
            None => {}
        }
    }

    /// The reply has no more bytes.
    pub fn close(&mut self) {
        let _ = self.read_stream(b"\n\n");
        self.fail(
            Reason::ProviderError,
            "the provider's reply was cut short, or is not of the host's API",
        );
    }

    pub fn fail(&mut self, reason: Reason, trouble: &str) {
        if !self.is_resolved && self.admission.is_some() {
            self.gateway.wire().trouble = Some(trouble.to_owned());
        }
        self.resolve(Ending::Failed(reason));
    }

    fn resolve(&mut self, ending: Ending) {
        if let Some(admission) = self
            .admission
            .filter(|_| !std::mem::replace(&mut self.is_resolved, true))
        {
            let mut wire = self.gateway.wire();
            wire.in_flight -= 1;
            wire.resolve(admission, ending);
        }
    }

    fn spend(&self, tokens: u64) {
        if let Backend::Forward(upstream) = &self.gateway.backend {
            upstream.budget.spend(tokens);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.resolve(Ending::Abandoned);
        if self.progress.has_spoken && self.counted.tokens() == 0 {
            self.spend((self.request_bytes / BYTES_PER_TOKEN) as u64);
        }
    }
}
