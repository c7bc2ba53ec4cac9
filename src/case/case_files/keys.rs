//! Finding the keys of a case file that its form does not know, so that none is ignored in silence.
//!
//! A form lists what it reads or passes over as paths, such as `inputs.files.path`. A path covers
//! all that is below it, and a list counts as each of its items.

use serde_json::Value;

/// Keys that are only for people, in any form and at any depth.
const COMMENTS: [&str; 14] = [
    "$schema",
    "_comment",
    "category",
    "comment",
    "description",
    "id",
    "name",
    "note",
    "notes",
    "rationale",
    "reason",
    "tags",
    "title",
    "version",
];

/// The path of each key in `value` that no path in `known` covers.
pub fn unknown(value: &Value, known: &[&str]) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| unknown(item, known)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !known.contains(&key.as_str()))
            .flat_map(|(key, value)| unknown_in_field(key, value, known))
            .collect(),
        _ => Vec::new(),
    }
}

/// The same for a value that its file keeps under `key`.
pub fn unknown_under(key: &str, value: &Value, known: &[&str]) -> Vec<String> {
    let paths = unknown(value, known).into_iter();
    paths.map(|path| format!("{key}.{path}")).collect()
}

fn unknown_in_field(key: &str, value: &Value, known: &[&str]) -> Vec<String> {
    let below = known
        .iter()
        .filter_map(|path| path.strip_prefix(key)?.strip_prefix('.'));
    let below: Vec<_> = below.collect();
    if !below.is_empty() {
        unknown_under(key, value, &below)
    } else if COMMENTS.contains(&key) {
        Vec::new()
    } else {
        vec![key.to_owned()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_key_is_unknown_at_any_depth_unless_a_path_covers_it() {
        let value = json!({
            "name": "a comment",
            "whole": {"anything": 1},
            "input": 1,
            "inputs": {"files": [{"path": "a", "mode": 1}, "b"], "odd": {"inner": 1}},
        });
        assert_eq!(
            unknown(&value, &["whole", "inputs.files.path"]),
            ["input", "inputs.files.mode", "inputs.odd"]
        );
    }
}
