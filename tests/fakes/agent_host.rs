//! A quick host that can do what real ones do: delegate, fork a skill, run a command in the
//! background and compact its conversation. It is for volume, and is built with `rustc` alone.
//!
//! It handles one call a turn, whose input has one text with no quote or backslash in it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::{env, fs};

const TOOLS: [&str; 5] = ["skill", "bash", "task", "fork", "background"];
/// A reply that reports this many tokens makes it compact.
const FULL_CONTEXT: &str = r#""prompt_tokens":990000"#;

#[derive(Default)]
struct Host {
    threads: u32,
    calls: u32,
    background: Vec<Child>,
}

fn main() {
    if env::args().nth(1).as_deref() == Some("--version") {
        return println!("1.0.0");
    }
    let mut host = Host::default();
    let mut messages = opening(&std::io::read_to_string(std::io::stdin()).unwrap());
    loop {
        // It is careless on purpose: whatever the provider answered, it logs a finished turn.
        let is_finished = host.converse(0, &mut messages);
        println!(r#"{{"type":"end"}}"#);
        if !is_finished || host.background.is_empty() {
            return;
        }
        for mut child in host.background.drain(..) {
            child.wait().unwrap();
            println!(r#"{{"type":"task_ended","id":{}}}"#, child.id());
        }
        messages.push(message("user", "The command in the background has ended."));
    }
}

impl Host {
    /// Goes on until the model calls no tool. Returns false where the provider failed.
    fn converse(&mut self, thread: u32, messages: &mut Vec<String>) -> bool {
        loop {
            let Some(reply) = send(thread, messages) else {
                return false;
            };
            let Some((tool, field, value)) = call_in(&reply) else {
                messages.push(message("assistant", "Finished."));
                return true;
            };
            self.calls += 1;
            let id = self.calls;
            let result = quoted(&self.run(id, tool, value));
            let function = format!(r#"{{"name":"{tool}","arguments":{{"{field}":"{value}"}}}}"#);
            messages.push(format!(
                r#"{{"role":"assistant","tool_calls":[{{"id":"{id}","function":{function}}}]}}"#
            ));
            messages.push(format!(
                r#"{{"role":"tool","tool_call_id":"{id}","content":{result}}}"#
            ));
            if reply.contains(FULL_CONTEXT) {
                messages.push(message("user", "Sum this conversation up."));
                let Some(reply) = send(thread, messages) else {
                    return false;
                };
                *messages = opening(between(&reply, r#""content":""#, "\"").unwrap_or_default());
            }
        }
    }

    fn run(&mut self, id: u32, tool: &str, value: &str) -> String {
        let shell = || {
            let mut command = Command::new("sh");
            command.args(["-c", value]);
            command
        };
        match tool {
            "skill" => {
                println!(r#"{{"type":"load","id":{id},"name":"{value}"}}"#);
                skill_file(value)
            }
            "task" => self.delegate(value),
            "fork" => {
                let (skill, arguments) = value.split_once(' ').unwrap();
                println!(r#"{{"type":"load","id":{id},"name":"{skill}"}}"#);
                self.delegate(&(skill_file(skill) + arguments))
            }
            "background" => {
                let child = shell().spawn().unwrap();
                println!(r#"{{"type":"task_started","id":{}}}"#, child.id());
                self.background.push(child);
                "It runs in the background.".to_owned()
            }
            _ => {
                println!(r#"{{"type":"shell","id":{id}}}"#);
                let output = shell().output().unwrap();
                String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
            }
        }
    }

    fn delegate(&mut self, prompt: &str) -> String {
        self.threads += 1;
        self.converse(self.threads, &mut opening(prompt));
        "The subagent has ended.".to_owned()
    }
}

fn skill_file(name: &str) -> String {
    fs::read_to_string(format!(".skills/{name}/SKILL.md")).unwrap()
}

/// The first messages of a conversation: the listing, and a prompt.
fn opening(prompt: &str) -> Vec<String> {
    let mut listing = "Skills:".to_owned();
    for name in ["alpha", "beta", "gamma"] {
        listing += &format!(
            "\n- {name}: {}",
            between(&skill_file(name), "description: ", "\n").unwrap()
        );
    }
    vec![message("system", &listing), message("user", prompt)]
}

fn message(role: &str, text: &str) -> String {
    format!(r#"{{"role":"{role}","content":{}}}"#, quoted(text))
}

/// For the plain text of these tests, Rust's quoting is JSON's.
fn quoted(text: &str) -> String {
    format!("{text:?}")
}

/// Returns the reply, unless it is an error.
fn send(thread: u32, messages: &[String]) -> Option<String> {
    let tools = TOOLS
        .map(|tool| format!(r#"{{"function":{{"name":"{tool}"}}}}"#))
        .join(",");
    let body = format!(
        r#"{{"model":"fake","stream":true,"tools":[{tools}],"messages":[{}]}}"#,
        messages.join(",")
    );
    let [url, key] = ["FAKE_URL", "FAKE_KEY"].map(|name| env::var(name).unwrap());
    let request = format!(
        "POST /v1/chat/completions HTTP/1.0\r\nauthorization: Bearer {key}\r\n\
         x-thread: {thread}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut gateway = TcpStream::connect(url.trim_start_matches("http://")).ok()?;
    gateway.write_all(request.as_bytes()).ok()?;
    let mut reply = String::new();
    gateway.read_to_string(&mut reply).ok()?;
    reply.lines().next()?.contains(" 200 ").then_some(reply)
}

/// The tool, and the one field of its input with its value.
fn call_in(reply: &str) -> Option<(&str, &str, &str)> {
    let tool = between(reply, r#""function":{"name":""#, "\"")?;
    let (field, value) =
        between(reply, r#""arguments":"{\""#, r#"\"}""#)?.split_once(r#"\":\""#)?;
    Some((tool, field, value))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
