//! Keys and values of front matter that are nearly ones that hosts read. A host passes over these
//! without a word, so no launch is needed to know that they have no effect.

use serde_json::{Map, Value};

use crate::files::json::strings;
use crate::files::spelling::is_near;

const KEYS: [&str; 12] = [
    "allowed-tools",
    "disable-model-invocation",
    "user-invocable",
    "argument-hint",
    "when_to_use",
    "arguments",
    "context",
    "effort",
    "model",
    "agent",
    "hooks",
    "paths",
];
const MODELS: [&str; 4] = ["haiku", "sonnet", "opus", "inherit"];
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const TOOLS: [&str; 8] = [
    "Bash",
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "WebFetch",
    "WebSearch",
];
/// Keys that are near one of `KEYS`, and mean something else.
const OTHER_KEYS: [&str; 3] = ["disallowed-tools", "agents", "models"];

#[derive(Debug, PartialEq)]
pub enum Typo<'a> {
    /// The key is written so, and the second one is meant.
    Key(&'a str, &'static str),
    /// This key has a value that is nearly the second.
    Value(&'static str, &'static str),
}

pub fn typos_in(front_matter: &Map<String, Value>) -> Vec<Typo<'_>> {
    let mut typos = Vec::new();
    for (key, value) in front_matter {
        if let Some(known) = KEYS.into_iter().find(|known| known == key) {
            typos.extend(value_meant(known, value).map(|meant| Typo::Value(known, meant)));
        } else if !OTHER_KEYS.contains(&key.as_str()) {
            let is_meant = |known: &&str| {
                !front_matter.contains_key(*known)
                    && is_near(key, known)
                    && suits(known, value, front_matter)
            };
            let meant = KEYS.into_iter().find(is_meant);
            typos.extend(meant.map(|meant| Typo::Key(key, meant)));
        }
    }
    typos
}

/// Whether a value is one for this key. One letter turns a short key into another word, such as
/// `mode` or `content`, so its value has to confirm it.
fn suits(key: &str, value: &Value, front_matter: &Map<String, Value>) -> bool {
    let text = value.as_str().unwrap_or_default();
    match key {
        "context" => is_near(text, "fork"),
        "effort" => EFFORTS.contains(&text),
        "model" => MODELS.contains(&text) || text.starts_with("claude-"),
        "agent" => front_matter.contains_key("context"),
        "hooks" => value.is_object(),
        "paths" => strings(value).iter().any(|path| path.contains('*')),
        _ => true,
    }
}

/// The value that was meant, where this one is nearly it.
fn value_meant(key: &str, value: &Value) -> Option<&'static str> {
    let among = |text: &str, known: &[&'static str]| {
        let is_known = known.iter().any(|known| known.eq_ignore_ascii_case(text));
        let mut near = known.iter().copied();
        near.find(|known| !is_known && is_near(text, known))
    };
    let text = value.as_str().unwrap_or_default();
    match key {
        "context" => {
            let is_meant = is_near(text, "fork") || text.starts_with("fork");
            (is_meant && text != "fork").then_some("fork")
        }
        "model" => among(text, &MODELS),
        "effort" => among(text, &EFFORTS),
        "allowed-tools" => strings(value).into_iter().find_map(|list| {
            // What stands in brackets is a tool's own pattern.
            let outside = list.split(')').filter_map(|part| part.split('(').next());
            let mut tools = outside.flat_map(|part| part.split([',', ' ']));
            tools.find_map(|tool| among(tool, &TOOLS))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_or_a_value_that_is_nearly_a_known_one_is_a_typo() {
        let manual = "disable-model-invocation";
        for (key, value, expected) in [
            ("allowed_tools", json!("Read"), "allowed-tools"),
            ("Allowed-Tool", json!("Read"), "allowed-tools"),
            ("disable-model-invokation", json!(true), manual),
            ("when-to-use", json!("Now"), "when_to_use"),
            ("contxt", json!("fork"), "context"),
            ("modle", json!("haiku"), "model"),
            ("hook", json!({}), "hooks"),
            ("context", json!("frok"), "fork"),
            ("context", json!("Fork"), "fork"),
            ("model", json!("sonet"), "sonnet"),
            ("effort", json!("hihg"), "high"),
            ("allowed-tools", json!("Read, Bahs(git add:*)"), "Bash"),
            ("mode", json!("strict"), ""),
            ("content", json!("docs"), ""),
            ("path", json!("skills/a"), ""),
            ("tools", json!("Read"), ""),
            ("disallowed-tools", json!("Read"), ""),
            ("context", json!("inline"), ""),
            ("model", json!("Opus"), ""),
            ("effort", json!("xhigh"), ""),
            (
                "allowed-tools",
                json!(["bash", "Bash(rg ready)", "Task"]),
                "",
            ),
        ] {
            let front_matter = Map::from_iter([(key.to_owned(), value)]);
            let meant = match typos_in(&front_matter)[..] {
                [Typo::Key(_, meant) | Typo::Value(_, meant)] => meant,
                _ => "",
            };
            assert_eq!(meant, expected, "{front_matter:?}");
        }
    }
}
