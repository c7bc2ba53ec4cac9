//! OpenAI chat completions, which many other providers speak too.

use serde_json::{Value, json};

use super::{Dialect, Progress, Reply, Request, Route, fresh_id, server_sent};
use crate::files::json::{items, strings, text};

pub struct ChatCompletions;

/// A tool, or a call of one, keeps its fields under the name of its type.
fn inner(tool: &Value) -> &Value {
    tool.get("function").or(tool.get("custom")).unwrap_or(tool)
}

impl Dialect for ChatCompletions {
    fn route(&self, path: &str) -> Route {
        if path.ends_with("/chat/completions") {
            Route::Model
        } else {
            Route::Other
        }
    }

    fn read<'a>(&self, _: &'a str, body: &'a Value) -> Request<'a> {
        let mut request = Request::of(body);
        items(&body["tools"])
            .iter()
            .for_each(|tool| request.offer(inner(tool)));
        for message in items(&body["messages"]) {
            for call in items(&message["tool_calls"]) {
                let fields = inner(call);
                request.recall(
                    &call["id"],
                    &fields["name"],
                    fields.get("arguments").unwrap_or(&fields["input"]),
                );
            }
            match text(&message["role"]) {
                "tool" => request
                    .results
                    .push((text(&message["tool_call_id"]), strings(&message["content"]))),
                _ => request.hear(&message["role"], &message["content"]),
            }
        }
        request
    }

    fn message(&self, model: &str, reply: &Reply) -> Value {
        let (message, finish_reason) = match reply {
            Reply::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
            Reply::Calls(calls) => {
                let calls = calls.iter().enumerate().map(|(index, call)| {
                    json!({
                        "index": index, "id": call.id, "type": "function",
                        "function": {"name": call.tool, "arguments": call.input.to_string()},
                    })
                });
                (
                    json!({"role": "assistant", "content": null, "tool_calls": calls.collect::<Vec<_>>()}),
                    "tool_calls",
                )
            }
        };
        json!({
            "id": fresh_id("chatcmpl-"), "object": "chat.completion", "created": 0, "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        })
    }

    fn stream(&self, mut last: Value) -> String {
        let mut choice = last["choices"][0].take();
        last["object"] = json!("chat.completion.chunk");
        let mut first = last.clone();
        first["usage"] = Value::Null;
        first["choices"][0] =
            json!({"index": 0, "delta": choice["message"].take(), "finish_reason": null});
        last["choices"][0] =
            json!({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]});
        server_sent([first, last]) + "data: [DONE]\n\n"
    }

    fn watch(&self, event: &Value, progress: &mut Progress) {
        progress.count(&event["usage"], &["prompt_tokens"], &["completion_tokens"]);
        if !event["error"].is_null() {
            return progress.fail(&event["error"]);
        }
        let choice = &event["choices"][0];
        let said = choice.get("delta").unwrap_or(&choice["message"]);
        progress.wants_tools |= !items(&said["tool_calls"]).is_empty();
        progress.has_spoken |= progress.wants_tools
            || !text(&said["content"]).is_empty()
            || !text(&said["refusal"]).is_empty();
        match text(&choice["finish_reason"]) {
            "" => {}
            reason @ ("stop" | "eos" | "tool_calls" | "function_call" | "length") => {
                progress.is_truncated = reason == "length";
                progress.finish();
            }
            _ => progress.fail(&choice["error"]),
        }
    }
}
