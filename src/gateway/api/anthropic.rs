//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Dialect, Progress, Reply, Request, Route, fresh_id, server_sent};
use crate::files::json::{items, strings, text};

pub struct Messages;

impl Dialect for Messages {
    fn route(&self, path: &str) -> Route {
        match path {
            _ if path.ends_with("/messages") => Route::Model,
            _ if path.ends_with("/count_tokens") => Route::TokenCount,
            _ => Route::Other,
        }
    }

    fn read<'a>(&self, _: &'a str, body: &'a Value) -> Request<'a> {
        let mut request = Request::of(body);
        request.context = strings(&body["system"]);
        items(&body["tools"])
            .iter()
            .for_each(|tool| request.offer(tool));
        for message in items(&body["messages"]) {
            let content = &message["content"];
            for block in content
                .as_array()
                .map_or(std::slice::from_ref(content), Vec::as_slice)
            {
                match text(&block["type"]) {
                    "tool_use" => request.recall(&block["id"], &block["name"], &block["input"]),
                    "tool_result" => request
                        .results
                        .push((text(&block["tool_use_id"]), strings(&block["content"]))),
                    _ => request.hear(&message["role"], block),
                }
            }
        }
        request
    }

    fn message(&self, model: &str, reply: &Reply) -> Value {
        let (content, stop_reason) = match reply {
            Reply::Text(text) => (vec![json!({"type": "text", "text": text})], "end_turn"),
            Reply::Calls(calls) => {
                let blocks = calls
                    .iter()
                    .map(|call| json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.input}));
                (blocks.collect(), "tool_use")
            }
        };
        json!({
            "id": fresh_id("msg_"), "type": "message", "role": "assistant", "model": model, "content": content,
            "stop_reason": stop_reason, "stop_sequence": null, "usage": {"input_tokens": 1, "output_tokens": 1},
        })
    }

    fn stream(&self, mut message: Value) -> String {
        let content = std::mem::replace(&mut message["content"], json!([]));
        let end = json!({"stop_reason": message["stop_reason"].take(), "stop_sequence": null});
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, block) in items(&content).iter().enumerate() {
            let mut start = block.clone();
            let delta = match text(&block["type"]) {
                "text" => {
                    json!({"type": "text_delta", "text": std::mem::replace(&mut start["text"], json!(""))})
                }
                _ => {
                    json!({"type": "input_json_delta", "partial_json": std::mem::replace(&mut start["input"], json!({})).to_string()})
                }
            };
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": end, "usage": {"output_tokens": 1}}));
        events.push(json!({"type": "message_stop"}));
        server_sent(events)
    }

    fn watch(&self, event: &Value, progress: &mut Progress) {
        let inputs = [
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
        ];
        for usage in [&event["usage"], &event["message"]["usage"]] {
            progress.count(usage, &inputs, &["output_tokens"]);
        }
        for block in items(&event["content"])
            .iter()
            .chain([&event["content_block"], &event["delta"]])
        {
            progress.wants_tools |= block["type"] == "tool_use";
            progress.has_spoken |= progress.wants_tools || !text(&block["text"]).is_empty();
        }
        match event["stop_reason"]
            .as_str()
            .or(event["delta"]["stop_reason"].as_str())
        {
            None | Some("end_turn" | "stop_sequence" | "tool_use") => {}
            Some("pause_turn" | "compaction") => progress.wants_tools = true,
            Some("max_tokens" | "model_context_window_exceeded") => progress.is_truncated = true,
            // Such as `refusal`: the provider stopped the reply, so the model's choice was not seen.
            Some(_) => progress.fail(&Value::Null),
        }
        match text(&event["type"]) {
            "message" | "message_stop" => progress.finish(),
            "error" => progress.fail(&event["error"]),
            _ => {}
        }
    }
}
