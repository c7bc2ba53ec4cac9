//! A model's reply, in the same form for every API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{ToolCall, parse_input};
use super::{Api, ProviderError};
use crate::files::json::text;
use crate::verdict::codes::Reason;
use crate::verdict::timeline::RequestEnd;
use crate::verdict::usage::Usage;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What the model said, without its thinking.
    pub text: String,
    pub calls: Vec<ToolCall>,
}

impl Reply {
    pub fn saying(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            calls: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }
}

/// Puts a reply together from its events, as they pass.
#[derive(Debug)]
pub struct ReplyReader {
    api: Api,
    pub usage: Usage,
    /// The model that the provider says has answered.
    pub model: Option<String>,
    /// `None` until the reply is whole or has failed.
    pub end: Option<RequestEnd>,
    /// Set where it has failed with an error of the provider's.
    pub error: Option<ProviderError>,
    /// The size of the text and the calls so far.
    pub bytes_held: usize,
    text: String,
    /// Each call, and its input as far as it has been streamed.
    calls: Vec<(ToolCall, String)>,
    /// For each place that the provider has named, the index of its latest call.
    places: BTreeMap<u64, usize>,
    /// A piece has come of a message or a call that is read only once it is whole.
    pub(super) has_unread_piece: bool,
    /// The provider has paused the turn, and the host is to send it again.
    pub(super) is_paused: bool,
    /// The reply stopped at a limit on its tokens.
    pub(super) is_truncated: bool,
}

impl ReplyReader {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            usage: Usage::default(),
            model: None,
            end: None,
            error: None,
            bytes_held: 0,
            text: String::new(),
            calls: Vec::new(),
            places: BTreeMap::new(),
            has_unread_piece: false,
            is_paused: false,
            is_truncated: false,
        }
    }

    /// Takes one event of a stream, or a whole reply that was not streamed.
    pub fn read(&mut self, event: &Value) {
        let dialect = self.api.dialect();
        if let Some(model) = dialect
            .read_answering_model(event)
            .filter(|name| !name.is_empty())
        {
            self.model = Some(model.to_owned());
        }
        dialect.read_reply_event(event, self);
    }

    /// The same for an event that has yet to be parsed. What is not JSON says nothing.
    pub fn read_json(&mut self, json: &[u8]) {
        if let Ok(event) = serde_json::from_slice(json) {
            self.read(&event);
        }
    }

    /// The reply as far as it has come.
    pub fn reply(&self) -> Reply {
        let mut calls = Vec::new();
        for (call, streamed_input) in &self.calls {
            let mut call = call.clone();
            if !streamed_input.is_empty() {
                call.input = parse_input(streamed_input);
            }
            calls.push(call);
        }
        Reply {
            text: self.text.clone(),
            calls,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }

    /// Whether the model has begun to say something, or to call a tool.
    pub fn has_begun(&self) -> bool {
        self.has_unread_piece || !self.is_empty()
    }

    pub(super) fn add_text(&mut self, piece: &Value) {
        self.bytes_held += text(piece).len();
        self.text.push_str(text(piece));
    }

    /// Adds a call, whose input may follow in pieces that name its `place`.
    ///
    /// Some providers give every call the same place, and some repeat a call's name in each piece.
    pub(super) fn add_call(&mut self, place: Option<u64>, call: ToolCall) {
        if let Some((known, _)) = self.call_at(place)
            && known.tool == call.tool
            && (call.id.is_empty() || known.id == call.id)
        {
            return;
        }
        self.bytes_held += call.id.len() + call.tool.len() + call.input.to_string().len();
        if let Some(place) = place {
            self.places.insert(place, self.calls.len());
        }
        self.calls.push((call, String::new()));
        // A call that comes after the end of the reply is still one that the host may run.
        if self.end == Some(RequestEnd::Final) {
            self.end = Some(RequestEnd::WantsTools);
        }
    }

    /// Adds a piece of JSON to the input of the call at `place`, if there is one.
    pub(super) fn add_input(&mut self, place: Option<u64>, piece: &Value) {
        if let Some((_, input)) = self.call_at(place) {
            input.push_str(text(piece));
            self.bytes_held += text(piece).len();
        }
    }

    fn call_at(&mut self, place: Option<u64>) -> Option<&mut (ToolCall, String)> {
        self.calls.get_mut(*self.places.get(&place?)?)
    }

    /// Takes a count of all input, and of the parts that were read from the cache and written to
    /// it.
    ///
    /// The latest count holds, because a stream may open with an estimate. Some proxies close one
    /// with zeroes, which are no count.
    pub(super) fn count_input(&mut self, all: u64, cached: u64, written: u64) {
        if all > 0 {
            let cached = cached.min(all);
            self.usage = Usage {
                cache_write_tokens: written.min(all - cached),
                output_tokens: self.usage.output_tokens,
                ..Usage::of_input(all - cached, cached)
            };
        }
    }

    /// Takes a count of output. In a stream that is a running total.
    pub(super) fn count_output(&mut self, tokens: u64) {
        self.usage.output_tokens = self.usage.output_tokens.max(tokens);
    }

    /// Ends the reply as whole, unless it has ended already.
    pub(super) fn finish(&mut self) {
        let end = if self.is_truncated {
            RequestEnd::Failed(Reason::OutputLimit)
        } else if self.is_paused || !self.calls.is_empty() {
            RequestEnd::WantsTools
        } else {
            RequestEnd::Final
        };
        self.end.get_or_insert(end);
    }

    /// Ends the reply with an error inside a 200, unless it has ended already.
    pub(super) fn fail(&mut self, error: &Value) {
        self.end_with(ProviderError::in_stream(error));
    }

    /// The same for a reply that the provider stopped, for a reason such as `refusal`.
    pub(super) fn stop(&mut self, code: &str, details: &Value) {
        self.end_with(ProviderError::of_stop(code, details));
    }

    fn end_with(&mut self, error: ProviderError) {
        if self.end.is_none() {
            self.end = Some(RequestEnd::Failed(error.reason));
            self.error = Some(error);
        }
    }
}
