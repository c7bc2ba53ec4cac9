//! A model server on loopback, for the four APIs. It shares no code with the scripted model.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

pub const TOKENS_PER_TURN: u64 = 110;

type Writer = dyn Fn(&Seen, &mut dyn Write) + Send + Sync;

#[derive(Clone)]
pub enum Act {
    Load(&'static str),
    Shell(String),
    /// Has Claude Code start a subagent with this prompt.
    Delegate(&'static str),
    /// Calls any tool. `NAMESPACE.TOOL` is one of Codex's.
    Call(&'static str, Value),
    /// JavaScript for Codex's code mode.
    Code(String),
    Say(String),
    Status(u16),
    Hang,
    /// Writes the whole HTTP response itself.
    Raw(Arc<Writer>),
}

pub fn shell(command: impl Into<String>) -> Act {
    Act::Shell(command.into())
}

pub fn done() -> Act {
    Act::Say("Finished.".into())
}

pub fn raw(write: impl Fn(&Seen, &mut dyn Write) + Send + Sync + 'static) -> Act {
    Act::Raw(Arc::new(write))
}

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub struct Model {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

impl Model {
    /// Takes the acts in order, one a turn, and then finishes.
    pub fn doing(acts: Vec<Act>) -> Self {
        Self::start(move |seen| acts.get(seen.turn()).cloned().unwrap_or_else(done))
    }

    /// The acts for each of `Project::case`'s prompts.
    pub fn by_case(plays: Vec<(&'static str, Vec<Act>)>) -> Self {
        Self::start(move |seen| {
            let (_, acts) = plays
                .iter()
                .find(|(case, _)| seen.is_for(case))
                .expect("a known case");
            acts.get(seen.turn()).cloned().unwrap_or_else(done)
        })
    }

    pub fn start(choose: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Self::start_behind(|socket| Box::new(socket), choose)
    }

    /// `wrap` can put TLS, or a proxy's handshake, in front.
    pub fn start_behind(
        wrap: impl Fn(TcpStream) -> Box<dyn Stream> + Send + Sync + 'static,
        choose: impl Fn(&Seen) -> Act + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let shared = Arc::new((wrap, choose, model.seen.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (wrap, choose, log) = &*shared;
                    socket.set_nodelay(true).ok()?;
                    let mut stream = wrap(socket);
                    let seen = read_request(&mut stream)?;
                    log.lock().unwrap().push(seen.clone());
                    let act = if seen.has_tools() {
                        choose(&seen)
                    } else {
                        done()
                    };
                    match act {
                        Act::Hang => drop(stream.read(&mut [0])),
                        act => seen.answer(&act, &mut stream),
                    }
                    stream.flush().ok()
                });
            }
        });
        model
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn turns_of(&self, case: &str) -> usize {
        self.requests()
            .iter()
            .filter(|seen| seen.has_tools() && seen.is_for(case))
            .count()
    }
}

pub fn read_request(stream: &mut dyn Read) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let fields = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = fields
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = String::new();
    reader
        .take(
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap()),
        )
        .read_to_string(&mut body)
        .ok()?;
    // A proxy in Python puts spaces into its JSON, and the marks that are looked for have none.
    if body.starts_with("{\"model\": ") || body.starts_with("{\"messages\": ") {
        body = serde_json::from_str::<Value>(&body).ok()?.to_string();
    }
    Some(Seen {
        path: head.first()?.split(' ').nth(1)?.to_owned(),
        headers,
        body,
    })
}

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

impl Seen {
    pub fn has_tools(&self) -> bool {
        self.body.contains("\"tools\":[{")
    }

    pub fn is_for(&self, case: &str) -> bool {
        self.body.contains(&format!("the task called {case}."))
    }

    /// All of the request that a model reads, and that a provider can keep in its cache.
    pub fn prompt(&self) -> String {
        let body: Value = serde_json::from_str(&self.body).unwrap();
        let fields = [
            "tools",
            "system",
            "instructions",
            "systemInstruction",
            "messages",
            "input",
            "contents",
        ];
        fields.map(|field| body[field].to_string()).concat()
    }

    /// How many tool results the conversation holds.
    pub fn turn(&self) -> usize {
        let marks = [
            "\"type\":\"tool_result\"",
            "\"type\":\"function_call_output\"",
            "\"type\":\"custom_tool_call_output\"",
            "\"role\":\"tool\"",
            "\"functionResponse\"",
        ];
        marks
            .iter()
            .map(|mark| self.body.matches(mark).count())
            .sum()
    }

    pub fn answer(&self, act: &Act, out: &mut dyn Write) {
        let _ = match act {
            Act::Raw(write) => return write(self, out),
            Act::Status(status) => {
                let body = json!({"type": "error", "error": {"type": "error", "code": status, "message": "refused by the test"}}).to_string();
                write!(
                    out,
                    "HTTP/1.1 {status} No\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
            }
            act => out.write_all(format!("{STREAM_HEAD}{}", self.events(act).concat()).as_bytes()),
        };
    }

    fn call(&self, act: &Act) -> Option<(&'static str, Value)> {
        let offers = |tool: &str| self.body.contains(&format!("\"name\":\"{tool}\""));
        Some(match act {
            Act::Load(skill) if offers("Skill") => ("Skill", json!({"skill": skill})),
            Act::Load(skill) if offers("activate_skill") => {
                ("activate_skill", json!({"name": skill}))
            }
            Act::Load(skill)
                if offers("skill")
                    && ["Copilot", "Qwen"]
                        .iter()
                        .any(|host| self.body.contains(host)) =>
            {
                ("skill", json!({"skill": skill}))
            }
            Act::Load(skill) if offers("skill") => ("skill", json!({"name": skill})),
            Act::Load(skill) if self.body.contains(".pi/skills") => (
                "read",
                json!({"path": format!(".pi/skills/{skill}/SKILL.md")}),
            ),
            Act::Load(skill) => (
                "exec_command",
                json!({"cmd": format!("cat .agents/skills/{skill}/SKILL.md")}),
            ),
            Act::Shell(command)
                if self.path.contains("/responses") && !offers("Bash")
                    || offers("exec_command") =>
            {
                ("exec_command", json!({"cmd": command}))
            }
            Act::Shell(command) if offers("Bash") => ("Bash", json!({"command": command})),
            Act::Shell(command) if offers("run_shell_command") => {
                ("run_shell_command", json!({"command": command}))
            }
            Act::Shell(command) if self.body.contains("\"model\":\"fake\"") => {
                ("bash", json!({"command": command}))
            }
            Act::Shell(command) => ("bash", json!({"command": command, "description": "A step"})),
            Act::Delegate(prompt) => (
                "Agent",
                json!({"description": "A step", "prompt": prompt, "run_in_background": false}),
            ),
            Act::Call(tool, input) => (tool, input.clone()),
            Act::Code(code) => ("exec", json!(code)),
            _ => return None,
        })
    }

    /// The reply, as server-sent events.
    pub fn events(&self, act: &Act) -> Vec<String> {
        let (call, id) = (self.call(act), format!("t{}", fastrand::u64(..)));
        let model = serde_json::from_str::<Value>(&self.body).unwrap_or_default()["model"].clone();
        let words = if let Act::Say(words) = act {
            words.as_str()
        } else {
            ""
        };
        let events = if self.path.contains("/messages") {
            let (block, delta, stop) = match call {
                Some((name, input)) => (
                    json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                    json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                    "tool_use",
                ),
                None => (
                    json!({"type": "text", "text": ""}),
                    json!({"type": "text_delta", "text": words}),
                    "end_turn",
                ),
            };
            let usage =
                json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1});
            vec![
                json!({"type": "message_start", "message": {"id": format!("m{id}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}}),
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}),
                json!({"type": "message_stop"}),
            ]
        } else if self.path.contains("/responses") {
            let mut item = match call {
                Some((name, Value::String(code))) => {
                    json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": code})
                }
                Some((name, input)) => {
                    let mut call = json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()});
                    if let Some((namespace, name)) = name.split_once('.') {
                        (call["namespace"], call["name"]) = (json!(namespace), json!(name));
                    }
                    call
                }
                None => {
                    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words}]})
                }
            };
            (item["id"], item["status"]) = (json!(format!("i{id}")), json!("completed"));
            vec![
                json!({"type": "response.created", "response": {"id": id, "created_at": 0, "model": model}}),
                json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
                json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
                json!({"type": "response.completed", "response": {"id": id, "status": "completed", "output": [item], "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}}),
            ]
        } else if self.path.contains("/chat/") {
            let (delta, stop) = match call {
                Some((name, input)) => (
                    json!({"role": "assistant", "tool_calls": [{"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}}]}),
                    "tool_calls",
                ),
                None => (json!({"role": "assistant", "content": words}), "stop"),
            };
            vec![
                json!({"id": id, "choices": [{"index": 0, "delta": delta}]}),
                json!({"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}),
            ]
        } else {
            let part = call.map_or(
                json!({"text": words}),
                |(name, input)| json!({"functionCall": {"name": name, "args": input}}),
            );
            let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6});
            vec![
                json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage}),
            ]
        };
        let named = |event: &Value| {
            event["type"]
                .as_str()
                .map(|name| format!("event: {name}\r\n"))
                .unwrap_or_default()
        };
        events
            .iter()
            .map(|event| format!("{}data: {event}\r\n\r\n", named(event)))
            .collect()
    }
}
