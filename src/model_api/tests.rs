//! Each API, on a request that a real host sent and on the replies that we write.

use serde_json::json;

use super::*;
use crate::files::fuzz::mutations;
use crate::verdict::timeline::RequestEnd;

const GEMINI_PATH: &str = "/v1beta/models/gemini-2.5-pro:streamGenerateContent";
const CAPTURED: [(&str, Api, &str); 5] = [
    ("claude-code", Api::AnthropicMessages, "/v1/messages"),
    ("codex", Api::OpenaiResponses, "/v1/responses"),
    ("gemini-cli", Api::Gemini, GEMINI_PATH),
    ("opencode", Api::ChatCompletions, "/v1/chat/completions"),
    ("copilot", Api::ChatCompletions, "/v1/chat/completions"),
];

fn captured(host: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{root}/tests/captured/{host}/request.json")).unwrap()
}

/// Reads a reply's body, streamed or not.
fn read_reply(api: Api, body: &str) -> ReplyReader {
    let mut reader = ReplyReader::new(api);
    for line in body.lines() {
        if let Ok(event) = serde_json::from_str(line.trim_start_matches("data: ")) {
            reader.read(&event);
        }
    }
    reader
}

fn calling() -> Reply {
    let call = ToolCall {
        id: "1".into(),
        tool: "skill".into(),
        input: json!({"name": "alpha"}),
    };
    Reply {
        text: String::new(),
        calls: vec![call],
    }
}

fn in_short(part: &MessagePart) -> String {
    match part {
        MessagePart::Text(text) => format!("text of {} bytes", text.len()),
        MessagePart::Call(call) => format!("call of {} with {}", call.tool, call.input),
        MessagePart::Result { texts, .. } => format!("result of {} bytes", texts.concat().len()),
        MessagePart::Tool(tool) => format!("tool {}", tool.name),
    }
}

#[test]
fn each_hosts_request_has_its_model_tools_and_messages() {
    let mut text = String::new();
    for (host, api, path) in CAPTURED {
        let request = RequestReader::new(api)
            .read(path, captured(host).as_bytes())
            .unwrap();
        let tools: Vec<_> = request
            .tools
            .iter()
            .map(|tool| tool.name.as_str())
            .collect();
        text += &format!(
            "{host}: {:?}, streamed: {}\n",
            request.model, request.stream
        );
        text += &format!(
            "  {:?}\n  system texts: {}\n",
            request.parameters,
            request.system.len()
        );
        text += &format!("  tools: {}\n", tools.join(" "));
        for message in &request.messages {
            let parts: Vec<_> = message.parts.iter().map(in_short).collect();
            text += &format!("  {:?}: {}\n", message.role, parts.join(", "));
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn a_repeated_conversation_is_held_once() {
    for (host, api, path) in CAPTURED {
        let (mut reader, body) = (RequestReader::new(api), captured(host));
        let first = reader.read(path, body.as_bytes()).unwrap();
        let held = reader.bytes_held();
        let second = reader.read(path, body.as_bytes()).unwrap();
        assert!(std::sync::Arc::ptr_eq(
            &first.messages[0],
            &second.messages[0]
        ));
        assert_eq!(reader.bytes_held(), held);
    }
}

#[test]
fn a_reply_that_we_write_reads_back_streamed_or_not() {
    for ((_, api, _), stream) in itertools::iproduct!(CAPTURED, [true, false]) {
        let request = Request {
            stream,
            ..Request::default()
        };
        let said = read_reply(api, &api.write_reply(&request, &Reply::saying("Done.")));
        assert_eq!(
            (said.reply(), said.end),
            (Reply::saying("Done."), Some(RequestEnd::Final))
        );
        let called = read_reply(api, &api.write_reply(&request, &calling()));
        assert_eq!(called.end, Some(RequestEnd::WantsTools), "{api:?}");
        let call = &called.reply().calls[0];
        assert_eq!(
            (&*call.tool, &call.input),
            ("skill", &json!({"name": "alpha"})),
            "{api:?}"
        );
    }
}

#[test]
fn a_stream_that_is_cut_before_its_call_is_never_a_final_reply() {
    for (_, api, _) in CAPTURED {
        let body = api.write_reply(
            &Request {
                stream: true,
                ..Request::default()
            },
            &calling(),
        );
        for length in 0..body.len() {
            assert_ne!(
                read_reply(api, &body[..length]).end,
                Some(RequestEnd::Final),
                "{api:?}"
            );
        }
        for damaged in mutations(&body).take(300) {
            let reader = read_reply(api, &String::from_utf8_lossy(&damaged));
            assert!(reader.end != Some(RequestEnd::Final) || reader.reply().calls.is_empty());
        }
    }
}

#[test]
fn a_zero_at_the_end_of_a_stream_leaves_the_count_of_its_start() {
    let mut reader = ReplyReader::new(Api::AnthropicMessages);
    let usage = json!({"input_tokens": 9000, "cache_read_input_tokens": 300});
    reader.read(&json!({"type": "message_start", "message": {"usage": usage}}));
    let usage = json!({"input_tokens": 0, "output_tokens": 5});
    reader.read(&json!({"type": "message_delta", "usage": usage}));
    assert_eq!(reader.usage.input_tokens, 9300);
    assert_eq!(reader.usage.output_tokens, 5);
}

#[test]
fn a_damaged_request_is_read_only_where_it_is_still_json() {
    for (host, api, path) in CAPTURED {
        let mut reader = RequestReader::new(api);
        let mut read = 0;
        for damaged in mutations(&captured(host)).take(100) {
            if reader.read(path, &damaged).is_ok() {
                assert!(serde_json::from_slice::<Value>(&damaged).is_ok());
                read += 1;
            }
        }
        assert!((1..100).contains(&read), "{host}: {read}");
    }
}

#[test]
fn calls_at_one_place_stay_apart_and_a_repeated_name_is_the_same_call() {
    let mut reader = ReplyReader::new(Api::ChatCompletions);
    for (id, arguments) in [("a", r#"{"n":"#), ("a", "1}"), ("b", r#"{"n":2}"#)] {
        let function = json!({"name": "read", "arguments": arguments});
        let call = json!({"index": 0, "id": id, "function": function});
        reader.read(&json!({"choices": [{"delta": {"tool_calls": [call]}}]}));
    }
    let calls = reader.reply().calls;
    let inputs: Vec<_> = calls.iter().map(|call| &call.input).collect();
    assert_eq!(inputs, [&json!({"n": 1}), &json!({"n": 2})]);
}

#[test]
fn a_responses_stream_has_begun_with_its_first_piece_of_text() {
    let mut reader = ReplyReader::new(Api::OpenaiResponses);
    reader.read(&json!({"type": "response.created", "response": {}}));
    assert!(!reader.has_begun());
    reader.read(&json!({"type": "response.output_text.delta", "delta": "A"}));
    assert!(reader.has_begun());
}
