//! The least that a host can do: list its one skill, load it when asked, and end the turn.
//!
//! `install.rs` compiles this file by itself, so that it starts as fast as a program can.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::{env, fs, io};

fn ask(messages: &str) -> io::Result<String> {
    let variable = |name| env::var(name).unwrap_or_default();
    let body = format!(
        r#"{{"model":"fake","stream":true,"tools":[{{"function":{{"name":"skill"}}}}],"messages":[{messages}]}}"#
    );
    let head = format!(
        "authorization: Bearer {}\r\ncontent-length: {}",
        variable("FAKE_KEY"),
        body.len()
    );
    let mut server = TcpStream::connect(variable("FAKE_URL").trim_start_matches("http://"))?;
    server.write_all(
        format!("POST /v1/chat/completions HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes(),
    )?;
    let mut reply = String::new();
    server.read_to_string(&mut reply).map(|_| reply)
}

/// `run` gives the prompt on standard input, and promptfoo as an argument.
pub fn main() -> io::Result<()> {
    let prompt = match env::args().nth(1) {
        Some(flag) if flag == "--version" => return io::stdout().write_all(b"1.0.0\n"),
        Some(prompt) => prompt,
        None => io::read_to_string(io::stdin())?,
    };
    let skill = fs::read_to_string(".skills/alpha/SKILL.md")?;
    let description = skill
        .lines()
        .find_map(|line| line.strip_prefix("description: "))
        .unwrap_or_default();
    let listing = format!("Skills:\n- alpha: {description}");
    let opening = format!(
        r#"{{"role":"system","content":{listing:?}}},{{"role":"user","content":{prompt:?}}}"#
    );
    if ask(&opening)?.contains("alpha") {
        println!(r#"{{"type":"load","id":0,"name":"alpha"}}"#);
        let call = r#"{"id":"0","function":{"name":"skill","arguments":{"name":"alpha"}}}"#;
        let result = format!(r#"{{"role":"tool","tool_call_id":"0","content":{skill:?}}}"#);
        ask(&format!(
            r#"{opening},{{"role":"assistant","tool_calls":[{call}]}},{result}"#
        ))?;
    }
    writeln!(io::stdout(), r#"{{"type":"end"}}"#)
}
