//! Reading a host's log, one JSON event a line, by the rules of its host file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::Pattern;
use super::calls::Call;
use crate::collection::bodies::Bodies;
use crate::files::json::strings;
use crate::verdict::codes::Reason;
use crate::verdict::receipt::Usage;

const MAX_CALLS: usize = 100_000;
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Every rule that selects something applies, in order. A rule with no `means` marks events as known.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogRule {
    /// A JSONPath over a list that holds the one event.
    #[schemars(with = "String")]
    select: JsonPath,
    #[serde(default)]
    means: Vec<Meaning>,
}

/// Each text here is a JSON pointer into what the rule selected.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Meaning {
    /// A call of any tool.
    Call {
        id: String,
        input: String,
    },
    /// A call of the skill tool: its success is a load.
    Load {
        id: String,
        skill: String,
    },
    /// A try at reading the skill that `pattern` finds in `text` as `name`. Only its output can show a load.
    Read {
        id: String,
        text: String,
        pattern: Pattern,
    },
    /// What a call gave the model.
    Output {
        id: String,
        text: String,
    },
    /// The call with this ID worked.
    Success(String),
    /// The call with this ID failed.
    Failure(String),
    /// The turn goes on, whatever was logged before.
    Working,
    Finished,
    /// The turn ended in an error, perhaps with the provider's HTTP status.
    Failed {
        status: Option<String>,
    },
    TurnLimit,
    Version(String),
    /// A piece of the model's answer.
    Reply(String),
    InputTokens(String),
    OutputTokens(String),
    CostUsd(String),
}

#[derive(Debug, Default)]
pub struct Log {
    pub calls: BTreeMap<String, Call>,
    /// How the turn ended, if it did.
    pub end: Option<Result<(), Reason>>,
    pub version: Option<String>,
    pub reply: String,
    pub usage: Usage,
    pub known_events: usize,
    /// Events that no rule selects, and lines that start as JSON and are not.
    pub unknown_events: usize,
}

impl Log {
    pub fn read_line(&mut self, line: &[u8], rules: &[LogRule], bodies: &Bodies) {
        let line = String::from_utf8_lossy(line);
        if !line.trim_start().starts_with('{') {
            return;
        }
        let events = Value::Array(serde_json::from_str(&line).into_iter().collect());
        let mut is_known = false;
        for rule in rules {
            for node in rule.select.query(&events) {
                is_known = true;
                for meaning in &rule.means {
                    self.apply(meaning, node, bodies);
                }
            }
        }
        *if is_known {
            &mut self.known_events
        } else {
            &mut self.unknown_events
        } += 1;
    }

    /// A meaning whose fields the event lacks says nothing.
    fn apply(&mut self, meaning: &Meaning, node: &Value, bodies: &Bodies) -> Option<()> {
        let text = |pointer: &str| node.pointer(pointer)?.as_str();
        let count = |pointer: &str| node.pointer(pointer)?.as_u64();
        match meaning {
            Meaning::Call { id, input } => self.call(node, id)?.note_input(node.pointer(input)?),
            Meaning::Load { id, skill } => {
                self.call(node, id)?.loads = Some(text(skill)?.to_owned())
            }
            Meaning::Read {
                id,
                text: field,
                pattern,
            } => {
                self.call(node, id)?.reads = Some(
                    pattern
                        .captures(text(field)?)?
                        .name("name")?
                        .as_str()
                        .to_owned(),
                );
            }
            Meaning::Output { id, text } => self
                .call(node, id)?
                .output
                .extend(bodies.scan(strings(node.pointer(text)?))),
            Meaning::Success(id) => self.call(node, id)?.succeeded = Some(true),
            Meaning::Failure(id) => self.call(node, id)?.succeeded = Some(false),
            Meaning::Working => self.end = None,
            Meaning::Finished => self.end = Some(Ok(())),
            Meaning::Failed { status } => {
                self.end = Some(Err(status
                    .as_deref()
                    .and_then(count)
                    .map_or(Reason::HostError, Reason::for_http_status)));
            }
            Meaning::TurnLimit => self.end = Some(Err(Reason::TurnLimit)),
            Meaning::Version(version) => self.version = Some(text(version)?.to_owned()),
            Meaning::Reply(reply) if self.reply.len() < MAX_REPLY_BYTES => {
                self.reply.push_str(text(reply)?)
            }
            Meaning::Reply(_) => {}
            Meaning::InputTokens(at) => {
                self.usage.input_tokens = self.usage.input_tokens.saturating_add(count(at)?)
            }
            Meaning::OutputTokens(at) => {
                self.usage.output_tokens = self.usage.output_tokens.saturating_add(count(at)?)
            }
            Meaning::CostUsd(at) => self.usage.cost_usd = Some(node.pointer(at)?.as_f64()?),
        }
        Some(())
    }

    fn call(&mut self, node: &Value, id: &str) -> Option<&mut Call> {
        if self.is_overfull() {
            return None;
        }
        Some(self.calls.entry(node.pointer(id)?.to_string()).or_default())
    }

    pub fn is_overfull(&self) -> bool {
        self.calls.len() >= MAX_CALLS
    }
}
