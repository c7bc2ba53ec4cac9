//! The Gemini API's `generateContent`.

use serde_json::{Value, json};

use super::{Dialect, Progress, Reply, Request, Route, server_sent};
use crate::files::json::{items, strings, text};

pub struct GenerateContent;

impl Dialect for GenerateContent {
    fn route(&self, path: &str) -> Route {
        match path.rsplit_once(':') {
            Some((_, "generateContent" | "streamGenerateContent")) => Route::Model,
            Some((_, "countTokens")) => Route::TokenCount,
            _ => Route::Other,
        }
    }

    fn read<'a>(&self, path: &'a str, body: &'a Value) -> Request<'a> {
        let (model, method) = path.rsplit_once(':').unwrap_or_default();
        let mut request = Request {
            model: model.rsplit('/').next(),
            stream: method.starts_with("stream"),
            context: strings(&body["systemInstruction"]),
            ..Request::default()
        };
        items(&body["tools"])
            .iter()
            .flat_map(|tool| items(&tool["functionDeclarations"]))
            .for_each(|tool| request.offer(tool));
        for content in items(&body["contents"]) {
            for part in items(&content["parts"]) {
                if let Some(call) = part.get("functionCall") {
                    request.recall(&call["id"], &call["name"], &call["args"]);
                } else if let Some(result) = part.get("functionResponse") {
                    request
                        .results
                        .push((text(&result["id"]), strings(&result["response"])));
                } else {
                    request.hear(&content["role"], &part["text"]);
                }
            }
        }
        request
    }

    fn message(&self, model: &str, reply: &Reply) -> Value {
        let parts: Vec<_> = match reply {
            Reply::Text(text) => vec![json!({"text": text})],
            Reply::Calls(calls) => calls
                .iter()
                .map(|call| json!({"functionCall": {"id": call.id, "name": call.tool, "args": call.input}}))
                .collect(),
        };
        json!({
            "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
            "modelVersion": model,
        })
    }

    fn stream(&self, message: Value) -> String {
        server_sent([message])
    }

    fn watch(&self, event: &Value, progress: &mut Progress) {
        let (inputs, outputs) = (
            ["promptTokenCount", "toolUsePromptTokenCount"],
            ["candidatesTokenCount", "thoughtsTokenCount"],
        );
        progress.count(&event["usageMetadata"], &inputs, &outputs);
        if !event["error"].is_null() || !event["promptFeedback"]["blockReason"].is_null() {
            return progress.fail(&event["error"]);
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            progress.wants_tools |= part["functionCall"].is_object();
            progress.has_spoken |= progress.wants_tools
                || (part["thought"] != true && !text(&part["text"]).is_empty());
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            reason @ ("STOP" | "MAX_TOKENS") => {
                progress.is_truncated = reason == "MAX_TOKENS";
                progress.finish();
            }
            _ => progress.fail(&Value::Null),
        }
    }
}
