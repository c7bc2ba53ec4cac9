//! A request for the model, in the same form for every API.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Api;
use crate::files::json::{strings, text};

/// Parts that an earlier request had too are shared with it, not copied.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Request {
    pub model: Option<String>,
    pub stream: bool,
    pub parameters: Parameters,
    /// The system text, where the API has a field for it. Messages can hold more.
    pub system: Arc<Vec<String>>,
    pub tools: Arc<Vec<OfferedTool>>,
    pub messages: Vec<Arc<Message>>,
    /// The words in all of that. A provider counts at least as many tokens.
    #[serde(skip)]
    pub words: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// How hard the model is asked to think.
    pub effort: Option<String>,
    pub max_output_tokens: Option<u64>,
    pub temperature: Option<f64>,
}

/// A tool that the host offers to the model.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OfferedTool {
    pub name: String,
    /// What a call has to name beside it, where the host offers it in a namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its description, then the texts in the schema of its input.
    pub texts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<MessagePart>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The host's instructions. OpenAI's APIs also call this `developer`.
    System,
    /// What is sent in the user's name, and the results of calls.
    User,
    Model,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessagePart {
    Text(String),
    Call(ToolCall),
    Result {
        call_id: String,
        texts: Vec<String>,
    },
    /// A tool that is offered in a message, as Codex does in code mode and after a search.
    Tool(OfferedTool),
}

/// A call that the model makes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    /// An object, or a string for a tool that takes free text.
    pub input: Value,
}

impl Request {
    /// Every tool that is offered, in the request's own field or in a message.
    pub fn offered_tools(&self) -> impl Iterator<Item = &OfferedTool> {
        let in_messages = self.messages.iter().flat_map(|message| message.tools());
        self.tools.iter().chain(in_messages)
    }

    /// The calls that the model has made so far in this conversation.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        let parts = self.messages.iter().flat_map(|message| &message.parts);
        parts.filter_map(|part| match part {
            MessagePart::Call(call) => Some(call),
            _ => None,
        })
    }

    /// The texts of all messages with this role, in order.
    pub fn texts_of(&self, role: Role) -> impl Iterator<Item = &str> {
        let messages = self
            .messages
            .iter()
            .filter(move |message| message.role == role);
        messages.flat_map(|message| message.texts())
    }
}

impl Message {
    /// A message that has only the texts in `content`.
    pub(super) fn of_texts(role: &Value, content: &Value) -> Self {
        let role = match text(role) {
            "assistant" | "model" => Role::Model,
            "system" | "developer" => Role::System,
            _ => Role::User,
        };
        Self {
            role,
            parts: texts_in(content)
                .into_iter()
                .map(MessagePart::Text)
                .collect(),
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            MessagePart::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    fn words(&self) -> u64 {
        let of_part = |part: &MessagePart| match part {
            MessagePart::Text(text) => words_in([text]),
            MessagePart::Result { texts, .. } | MessagePart::Tool(OfferedTool { texts, .. }) => {
                words_in(texts)
            }
            MessagePart::Call(call) => words_in(strings(&call.input)),
        };
        self.parts.iter().map(of_part).sum()
    }

    pub fn tools(&self) -> impl Iterator<Item = &OfferedTool> {
        self.parts.iter().filter_map(|part| match part {
            MessagePart::Tool(tool) => Some(tool),
            _ => None,
        })
    }
}

impl MessagePart {
    pub(super) fn result(call_id: &Value, content: &Value) -> Self {
        Self::Result {
            call_id: text(call_id).to_owned(),
            texts: texts_in(content),
        }
    }
}

impl OfferedTool {
    /// Reads a tool's definition. One that the provider runs has a type and no name.
    pub(super) fn read(definition: &Value) -> Self {
        let name = definition["name"]
            .as_str()
            .unwrap_or(text(&definition["type"]));
        let mut texts = vec![text(&definition["description"]).to_owned()];
        for (key, value) in definition.as_object().into_iter().flatten() {
            if !matches!(key.as_str(), "name" | "type" | "description") {
                texts.extend(strings(value).into_iter().map(str::to_owned));
            }
        }
        Self {
            name: name.to_owned(),
            namespace: None,
            texts,
        }
    }

    /// Whether a call of `TOOL`, or of `NAMESPACE.TOOL`, reaches this tool.
    pub fn is_called(&self, name: &str) -> bool {
        match &self.namespace {
            Some(namespace) => name.split_once('.') == Some((namespace, &self.name)),
            None => name == self.name,
        }
    }
}

impl ToolCall {
    /// Reads a call. OpenAI's APIs send its input as JSON inside a string.
    pub(super) fn read(id: &Value, tool: &Value, input: &Value) -> Self {
        let input = match input.as_str() {
            Some(written) => parse_input(written),
            None => input.clone(),
        };
        Self {
            id: text(id).to_owned(),
            tool: text(tool).to_owned(),
            input,
        }
    }
}

fn words_in(texts: impl IntoIterator<Item: AsRef<str>>) -> u64 {
    let of_text = |text: &str| text.split_ascii_whitespace().count() as u64;
    texts.into_iter().map(|text| of_text(text.as_ref())).sum()
}

/// A call's input as JSON, or as a string where it is free text.
pub(super) fn parse_input(written: &str) -> Value {
    serde_json::from_str(written).unwrap_or_else(|_| json!(written))
}

/// The texts in a content field, which is a string, a block or a list of blocks.
fn texts_in(content: &Value) -> Vec<String> {
    match content {
        Value::Array(blocks) => blocks.iter().flat_map(texts_in).collect(),
        _ if text(&content["type"]).contains("image") => Vec::new(),
        _ => match content["text"].as_str() {
            Some(words) => vec![words.to_owned()],
            None => strings(content).into_iter().map(str::to_owned).collect(),
        },
    }
}

/// Reads the requests of one trial.
///
/// Each request repeats the whole conversation. The reader knows the parts that it has read before
/// by their bytes, so a long conversation is parsed once and held once.
pub struct RequestReader {
    api: Api,
    systems: Parsed<Vec<String>>,
    tools: Parsed<Vec<OfferedTool>>,
    messages: Parsed<Message>,
}

/// Parts that have been parsed.
struct Parsed<T> {
    /// Each with its number of words, by the length and the hash of its JSON.
    parts: FxHashMap<(usize, u64), (Arc<T>, u64)>,
    count_words: fn(&T) -> u64,
    bytes: usize,
}

impl<T> Parsed<T> {
    fn new(count_words: fn(&T) -> u64) -> Self {
        Self {
            parts: FxHashMap::default(),
            count_words,
            bytes: 0,
        }
    }

    /// The part in `raw`. Its words are added to `words`.
    fn get(
        &mut self,
        raw: &RawValue,
        words: &mut u64,
        read: impl Fn(&Value) -> T,
    ) -> serde_json::Result<Arc<T>> {
        let json = raw.get();
        let (part, own_words) = match self.parts.entry((json.len(), FxBuildHasher.hash_one(json))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let part = read(&serde_json::from_str(json)?);
                self.bytes += json.len();
                let own_words = (self.count_words)(&part);
                new.insert((Arc::new(part), own_words))
            }
        };
        *words += *own_words;
        Ok(part.clone())
    }
}

impl RequestReader {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            systems: Parsed::new(|texts| words_in(texts)),
            tools: Parsed::new(|tools: &Vec<OfferedTool>| {
                words_in(tools.iter().flat_map(|tool| &tool.texts))
            }),
            messages: Parsed::new(Message::words),
        }
    }

    /// The bytes of JSON that have been parsed, and whose content is held.
    pub fn bytes_held(&self) -> usize {
        self.systems.bytes + self.tools.bytes + self.messages.bytes
    }

    pub fn read(&mut self, path: &str, body: &[u8]) -> serde_json::Result<Request> {
        let dialect = self.api.dialect();
        let names = dialect.field_names();
        let mut request = Request::default();
        let mut other_fields = json!({});
        for (name, raw) in serde_json::from_slice::<BTreeMap<String, &RawValue>>(body)? {
            let words = &mut request.words;
            if Some(name.as_str()) == names.system {
                request.system = self.systems.get(raw, words, texts_in)?;
            } else if name == "tools" {
                request.tools = self
                    .tools
                    .get(raw, words, |tools| dialect.read_tools(tools))?;
            } else if name == names.messages {
                request.messages = self.read_messages(raw, words)?;
            } else {
                other_fields[name] = serde_json::from_str(raw.get())?;
            }
        }
        (request.model, request.stream) = dialect.read_model(path, &other_fields);
        request.parameters = dialect.read_parameters(&other_fields);
        Ok(request)
    }

    fn read_messages(
        &mut self,
        raw: &RawValue,
        words: &mut u64,
    ) -> serde_json::Result<Vec<Arc<Message>>> {
        // The Responses API also takes one string in place of a list.
        let listed = if raw.get().starts_with('[') {
            serde_json::from_str(raw.get())?
        } else {
            vec![raw]
        };
        let dialect = self.api.dialect();
        let read = |raw| {
            self.messages
                .get(raw, words, |message| dialect.read_message(message))
        };
        listed.into_iter().map(read).collect()
    }
}
