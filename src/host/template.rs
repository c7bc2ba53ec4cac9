//! Fills `{name}` placeholders in a host file's values, and lays one table over another.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([a-z_]+)\}").expect("a fixed pattern"));

/// Placeholders' names, each with the text that replaces it.
pub type Fillings<'a> = [(&'a str, &'a str)];

/// Returns the template with its placeholders replaced. Unknown ones stay as they are.
///
/// It makes one pass, so braces in a replacement are never read as a placeholder.
pub fn fill(template: &str, fillings: &Fillings) -> String {
    let replace = |found: &Captures| match fillings.iter().find(|(name, _)| *name == &found[1]) {
        Some((_, text)) => text.to_string(),
        None => found[0].to_owned(),
    };
    PLACEHOLDER.replace_all(template, replace).into_owned()
}

/// Returns the value with [`fill`] applied to every string and key in it.
pub fn fill_value(template: &Value, fillings: &Fillings) -> Value {
    match template {
        Value::String(text) => fill(text, fillings).into(),
        Value::Array(items) => items
            .iter()
            .map(|item| fill_value(item, fillings))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (fill(key, fillings), fill_value(value, fillings)))
            .collect(),
        other => other.clone(),
    }
}

/// Lays `top` over `base`. Tables are merged key by key, and anything else is replaced.
pub fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn known_placeholders_are_filled_once() {
        let fillings = [("url", "{key}$1"), ("key", "secret")];
        assert_eq!(
            fill("{url} {key} {other} {env:KEY}", &fillings),
            "{key}$1 secret {other} {env:KEY}"
        );
    }

    #[test]
    fn keys_and_nested_strings_are_filled() {
        let filled = fill_value(&json!({"{model}": ["a/{model}", 1]}), &[("model", "m")]);
        assert_eq!(filled, json!({"m": ["a/m", 1]}));
    }

    #[test]
    fn tables_merge_and_lists_are_replaced() {
        let mut base = json!({"table": {"kept": 1, "list": [1, 2]}, "scalar": 1});
        overlay(
            &mut base,
            &json!({"table": {"list": [3]}, "scalar": {"new": 2}}),
        );
        assert_eq!(
            base,
            json!({"table": {"kept": 1, "list": [3]}, "scalar": {"new": 2}})
        );
    }
}
