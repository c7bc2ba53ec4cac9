//! OpenAI Responses.

use serde_json::{Value, json};

use super::{
    Dialect, FieldNames, Message, MessagePart, OfferedTool, Parameters, Reply, ReplyReader, Role,
    Route, ToolCall, fresh_id, server_sent_events,
};
use crate::files::json::{count, items, text};

/// The calls that the host, not the provider, has to answer.
const HOST_CALLS: [&str; 6] = [
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
];

/// The namespace of the tools that are called with none.
const DEFAULT_NAMESPACE: &str = "functions";
/// The built-in tool by which a model finds the tools that a host holds back.
const TOOL_SEARCH: &str = "tool_search";

pub struct Responses;

/// The call in an item, if it is one for the host. A built-in tool's call has only a type.
fn read_call(item: &Value) -> Option<ToolCall> {
    let kind = text(&item["type"]);
    if !HOST_CALLS.contains(&kind) {
        return None;
    }
    let name = item
        .get("name")
        .cloned()
        .unwrap_or(json!(kind.trim_end_matches("_call")));
    let input = ["arguments", "input", "action"]
        .iter()
        .find_map(|field| item.get(field));
    Some(ToolCall::read(
        &item["call_id"],
        &name,
        input.unwrap_or(item),
    ))
}

fn read_output_item(item: &Value, reader: &mut ReplyReader) {
    if let Some(call) = read_call(item) {
        reader.add_call(None, call);
    } else if item["type"] == "message" {
        for part in items(&item["content"]) {
            reader.add_text(&part["text"]);
            reader.add_text(&part["refusal"]);
        }
    }
}

fn write_call(call: &ToolCall) -> Value {
    if call.tool == TOOL_SEARCH {
        return json!({
            "type": "tool_search_call",
            "call_id": call.id,
            "execution": "client",
            "status": "completed",
            "arguments": call.input,
        });
    }
    let mut item = json!({"call_id": call.id, "name": call.tool, "status": "completed"});
    if let Some((namespace, name)) = call.tool.split_once('.') {
        item["namespace"] = json!(namespace);
        item["name"] = json!(name);
    }
    if call.input.is_string() {
        item["type"] = json!("custom_tool_call");
        item["id"] = json!(fresh_id("ctc_"));
        item["input"] = call.input.clone();
    } else {
        item["type"] = json!("function_call");
        item["id"] = json!(fresh_id("fc_"));
        item["arguments"] = json!(call.input.to_string());
    }
    item
}

impl Dialect for Responses {
    fn route(&self, path: &str) -> Route {
        if path.ends_with("/responses") {
            Route::Model
        } else if path.ends_with("/input_tokens") {
            Route::TokenCount
        } else {
            Route::Other
        }
    }

    fn field_names(&self) -> FieldNames {
        FieldNames {
            system: Some("instructions"),
            messages: "input",
        }
    }

    fn read_parameters(&self, fields: &Value) -> Parameters {
        Parameters {
            effort: fields["reasoning"]["effort"].as_str().map(str::to_owned),
            max_output_tokens: fields["max_output_tokens"].as_u64(),
            temperature: fields["temperature"].as_f64(),
        }
    }

    fn read_tools(&self, tools: &Value) -> Vec<OfferedTool> {
        let mut read = Vec::new();
        for tool in items(tools) {
            // A namespace holds further tools.
            if tool["tools"].is_array() {
                let namespace = tool["name"]
                    .as_str()
                    .filter(|name| *name != DEFAULT_NAMESPACE);
                let inside = self.read_tools(&tool["tools"]).into_iter();
                read.extend(inside.map(|one| OfferedTool {
                    namespace: namespace.map(str::to_owned),
                    ..one
                }));
            } else {
                read.push(OfferedTool::read(tool));
            }
        }
        read
    }

    fn read_message(&self, item: &Value) -> Message {
        if item.is_string() {
            return Message::of_texts(&Value::Null, item);
        }
        let (role, parts) = match text(&item["type"]) {
            "message" | "" => return Message::of_texts(&item["role"], &item["content"]),
            "additional_tools" => {
                let tools = self.read_tools(&item["tools"]);
                (
                    Role::System,
                    tools.into_iter().map(MessagePart::Tool).collect(),
                )
            }
            kind if kind.ends_with("_output") => {
                let mut parts = vec![MessagePart::result(&item["call_id"], &item["output"])];
                // What a search for tools has found is offered from here on.
                let found = self.read_tools(&item["tools"]);
                parts.extend(found.into_iter().map(MessagePart::Tool));
                (Role::User, parts)
            }
            _ => (
                Role::Model,
                read_call(item).map(MessagePart::Call).into_iter().collect(),
            ),
        };
        Message { role, parts }
    }

    fn read_answering_model<'a>(&self, event: &'a Value) -> Option<&'a str> {
        event["response"]["model"]
            .as_str()
            .or(event["model"].as_str())
    }

    fn read_reply_event(&self, event: &Value, reader: &mut ReplyReader) {
        let response = event.get("response").unwrap_or(event);
        let (usage, details) = (
            &response["usage"],
            &response["usage"]["input_tokens_details"],
        );
        reader.count_input(
            count(&usage["input_tokens"]),
            count(&details["cached_tokens"]),
            count(&details["cache_write_tokens"]),
        );
        reader.count_output(count(&usage["output_tokens"]));
        let status = match event["type"].as_str() {
            Some(kind) => kind.trim_start_matches("response."),
            None => text(&event["status"]),
        };
        if matches!(
            status,
            "output_text.delta" | "function_call_arguments.delta"
        ) {
            reader.has_unread_piece = true;
        }
        if status == "output_item.done" {
            read_output_item(&event["item"], reader);
        } else if reader.is_empty() {
            // A stream's last event repeats the items, which a whole reply has only here.
            for item in items(&response["output"]) {
                read_output_item(item, reader);
            }
        }
        match status {
            "completed" => reader.finish(),
            "incomplete" if response["incomplete_details"]["reason"] == "max_output_tokens" => {
                reader.is_truncated = true;
                reader.finish();
            }
            "incomplete" => {
                let code = text(&response["incomplete_details"]["reason"]);
                reader.stop(code, &response["error"]);
            }
            "failed" | "cancelled" => reader.fail(&response["error"]),
            _ if status == "error" || event["error"].is_object() => {
                reader.fail(event.get("error").unwrap_or(event));
            }
            _ => {}
        }
    }

    fn write_reply(&self, model: &str, reply: &Reply) -> Value {
        let mut output = Vec::new();
        if !reply.text.is_empty() {
            output.push(json!({
                "type": "message",
                "id": fresh_id("msg_"),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
            }));
        }
        output.extend(reply.calls.iter().map(write_call));
        json!({
            "id": fresh_id("resp_"),
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "output": output,
            "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
        })
    }

    fn write_stream(&self, response: Value) -> String {
        let mut opening = response.clone();
        opening["status"] = json!("in_progress");
        opening["output"] = json!([]);
        let mut events = vec![json!({"type": "response.created", "response": opening})];
        for (index, item) in items(&response["output"]).iter().enumerate() {
            let event = |kind| json!({"type": kind, "output_index": index, "item": item});
            events.push(event("response.output_item.added"));
            // OpenCode takes a message's text from its pieces alone.
            if let Some(words) = item["content"][0].get("text") {
                events.push(json!({
                    "type": "response.output_text.delta",
                    "output_index": index,
                    "content_index": 0,
                    "item_id": item["id"],
                    "delta": words,
                }));
            }
            events.push(event("response.output_item.done"));
        }
        events.push(json!({"type": "response.completed", "response": response}));
        server_sent_events(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_called_only_in_its_own_namespace() {
        let tools = json!([
            {"name": "flat"},
            {"name": "functions", "tools": [{"name": "exec"}]},
            {"name": "v1", "tools": [{"name": "spawn"}]},
        ]);
        let found = Responses.read_message(&json!({"type": "tool_search_output", "tools": tools}));
        let names = ["flat", "v1.flat", "exec", "spawn", "v1.spawn", "v2.spawn"];
        let reached = names.map(|name| found.tools().any(|tool| tool.is_called(name)));
        assert_eq!(reached, [true, false, true, false, true, false]);
    }
}
