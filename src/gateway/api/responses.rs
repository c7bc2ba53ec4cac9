//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Dialect, Progress, Reply, Request, Route, fresh_id, server_sent};
use crate::files::json::{items, strings, text};

/// The calls that the host, not the provider, has to answer.
const HOST_CALLS: [&str; 6] = [
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
];

pub struct Responses;

fn offer_all<'a>(request: &mut Request<'a>, holder: &'a Value) {
    for tool in items(&holder["tools"]) {
        match tool["tools"].is_array() {
            true => offer_all(request, tool),
            false => request.offer(tool),
        }
    }
}

impl Dialect for Responses {
    fn route(&self, path: &str) -> Route {
        match path {
            _ if path.ends_with("/responses") => Route::Model,
            _ if path.ends_with("/input_tokens") => Route::TokenCount,
            _ => Route::Other,
        }
    }

    fn read<'a>(&self, _: &'a str, body: &'a Value) -> Request<'a> {
        let mut request = Request::of(body);
        request.context = strings(&body["instructions"]);
        request.user.extend(body["input"].as_str());
        offer_all(&mut request, body);
        for item in items(&body["input"]) {
            match text(&item["type"]) {
                "additional_tools" => offer_all(&mut request, item),
                kind if kind.ends_with("_output") => request
                    .results
                    .push((text(&item["call_id"]), strings(&item["output"]))),
                kind if HOST_CALLS.contains(&kind) => {
                    let input = ["arguments", "input", "action"]
                        .iter()
                        .find_map(|field| item.get(field));
                    request.recall(&item["call_id"], &item["name"], input.unwrap_or(item));
                }
                "message" | "" => request.hear(&item["role"], &item["content"]),
                _ => {}
            }
        }
        request
    }

    fn message(&self, model: &str, reply: &Reply) -> Value {
        let output: Vec<_> = match reply {
            Reply::Text(text) => vec![json!({
                "type": "message", "id": fresh_id("msg_"), "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            })],
            Reply::Calls(calls) => {
                let items = calls.iter().map(|call| {
                    json!({
                        "type": "function_call", "id": fresh_id("fc_"), "call_id": call.id, "status": "completed",
                        "name": call.tool, "arguments": call.input.to_string(),
                    })
                });
                items.collect()
            }
        };
        json!({
            "id": fresh_id("resp_"), "object": "response", "created_at": 0, "model": model, "status": "completed",
            "output": output, "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
        })
    }

    fn stream(&self, response: Value) -> String {
        let mut opening = response.clone();
        (opening["status"], opening["output"]) = (json!("in_progress"), json!([]));
        let mut events = vec![json!({"type": "response.created", "response": opening})];
        for (index, item) in items(&response["output"]).iter().enumerate() {
            events.push(
                json!({"type": "response.output_item.added", "output_index": index, "item": item}),
            );
            events.push(
                json!({"type": "response.output_item.done", "output_index": index, "item": item}),
            );
        }
        events.push(json!({"type": "response.completed", "response": response}));
        server_sent(events)
    }

    fn watch(&self, event: &Value, progress: &mut Progress) {
        let response = event.get("response").unwrap_or(event);
        progress.count(&response["usage"], &["input_tokens"], &["output_tokens"]);
        for item in items(&response["output"]).iter().chain([&event["item"]]) {
            progress.wants_tools |= HOST_CALLS.contains(&text(&item["type"]));
            let has_text = item["type"] == "message"
                && items(&item["content"])
                    .iter()
                    .any(|part| part["text"] != "");
            progress.has_spoken |= progress.wants_tools || has_text;
        }
        let status = event["type"]
            .as_str()
            .map_or(text(&event["status"]), |kind| {
                kind.trim_start_matches("response.")
            });
        match status {
            "completed" => progress.finish(),
            "incomplete" if response["incomplete_details"]["reason"] == "max_output_tokens" => {
                progress.is_truncated = true;
                progress.finish();
            }
            "incomplete" | "failed" | "cancelled" => progress.fail(&response["error"]),
            _ if status == "error" || event["error"].is_object() => {
                progress.fail(event.get("error").unwrap_or(event))
            }
            _ => {}
        }
    }
}
