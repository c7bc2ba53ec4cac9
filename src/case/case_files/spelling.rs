//! Catching a field that was meant as a label. Ignoring it would weaken its case, or invert it.

use serde_json::Value;

use crate::files::spelling::{is_near, letters_of};

/// The fields of our own form that say how a case is judged.
pub const LABEL_KEYS: [&str; 9] = [
    "expect",
    "accept",
    "reject",
    "policy",
    "window",
    "min_pass_rate",
    "expected_primary_skill",
    "acceptable_secondary_skills",
    "rejected_skills",
];

/// Returns an error message if a row's extra field was probably meant to have an effect.
/// Ignoring it would quietly weaken the case.
pub fn mistake_in_note(key: &str, value: &Value, expects_a_skill: bool) -> Option<String> {
    if is_spelling_of(key, "should_trigger") && *value != expects_a_skill {
        let message = "`should_trigger` disagrees with the labels; \
                       name the skill in `expect` or in `reject`";
        return Some(message.to_owned());
    }
    if key == "verifier" || key == "artifacts" || (key == "setup" && value.is_array()) {
        return Some(format!(
            "`{key}` belongs in a canary; a case file is about routing"
        ));
    }
    let meant = LABEL_KEYS.iter().find(|label| is_spelling_of(key, label))?;
    Some(format!("unknown field `{key}`; did you mean `{meant}`?"))
}

/// Returns an error message if an eval's extra field may say whether the skill should load.
/// Ignoring it could turn the case into its opposite.
pub fn mistake_in_eval(key: &str, value: &Value) -> Option<String> {
    let letters = letters_of(key);
    let is_flag_on_loading = value.is_boolean()
        && ["trigger", "activat", "invoke", "negative"]
            .iter()
            .any(|word| letters.contains(word));
    let meant = if is_flag_on_loading || is_spelling_of(key, "should_trigger") {
        "should_trigger"
    } else if is_spelling_of(key, "expected_skill") {
        "expected_skill"
    } else {
        return None;
    };
    Some(format!("unknown field `{key}`; did you mean `{meant}`?"))
}

/// Whether `key` is `field` in another case, with other separators, with an ending, or mistyped.
fn is_spelling_of(key: &str, field: &str) -> bool {
    letters_of(key).strip_suffix("ed") == Some(&letters_of(field)) || is_near(key, field)
}
