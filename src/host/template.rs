//! Filling `{name}` holes in a host file's values, and laying one table over another.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

static HOLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([a-z_]+)\}").expect("a fixed pattern"));

pub type Fillings<'a> = [(&'a str, &'a str)];

/// One pass, so that a filling is never read as a template. Unknown holes stay.
pub fn fill(template: &str, fillings: &Fillings) -> String {
    let filled = HOLE.replace_all(template, |hole: &Captures| {
        fillings
            .iter()
            .find(|(name, _)| *name == &hole[1])
            .map_or(&hole[0], |(_, filling)| filling)
            .to_owned()
    });
    filled.into_owned()
}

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

/// Tables are merged; anything else is replaced.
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
