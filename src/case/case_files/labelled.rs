//! Telling whether a file that nobody has named would give a case's labels away.
//!
//! A search for cases may take a list of prompts on the strength of its place. This asks for more,
//! because a file that it takes is missing from the user's project in every trial.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::form::{self, Form, Syntax};
use super::{NOT_FOR_CASES, plugin_eval};
use crate::collection::Collection;
use crate::files::name_of;
use crate::files::text::Document;

/// A field of some form of case file. A file without one is not parsed.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"should_?(?:not_?)?trigger\w*|expect(?:ed\w*)?|reject|evals|stimuli|graders";
    Regex::new(&format!(r#"(?i-u)\b(?:{names})["']?\s*[:=]"#)).expect("a fixed pattern")
});

/// Whether a folder is a case of `claude plugin eval`, which has labels all over it.
pub fn is_case_folder(folder: &Path) -> bool {
    let has_graders = || {
        let case = Document::read(&folder.join("case.yaml"));
        folder.join("graders").is_dir() || case.is_ok_and(|case| case.text.contains("graders"))
    };
    plugin_eval::is_case_folder(folder) && has_graders()
}

/// Whether a path lies in a folder of samples or of a test's inputs.
pub fn is_sample(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|folder| NOT_FOR_CASES.contains(&&*name_of(folder).to_lowercase()))
}

/// Whether a file has cases with labels, whatever it is called. A sample counts only if it names
/// one of the collection's skills.
pub fn has_labels(path: &Path, text: &str, is_sample: bool, collection: &Collection) -> bool {
    if !FIELD.is_match(text) {
        return false;
    }
    let document = Document {
        name: String::new(),
        text: text.to_owned(),
    };
    let names_skill = |value: &Value| names_skill(value, collection);
    let is_labelled = |file: Value| {
        let any_has = |keys: &[&str]| {
            let mut entries = form::entries(&file).iter();
            entries.any(|entry| keys.iter().any(|key| entry.get(key).is_some()))
        };
        let is_surely_cases = match Form::of(&file) {
            Some(Form::Vally | Form::TriggerLists | Form::Queries) => true,
            Some(Form::Evals) => {
                form::list_key(&file) == Some("evals")
                    || any_has(&["expected_skill", "expectedSkill", "should_trigger"])
            }
            // Any project's tests may have a `prompt` and an `expect`.
            Some(Form::Rows | Form::WazaTask) => false,
            // Another tool's results repeat each case with its label, somewhere inside.
            None if holds_a_labelled_prompt(&file) => true,
            // waza's suite has the graders that its tasks share.
            None => return file["graders"].is_array() && names_skill(&file),
        };
        (is_surely_cases && !is_sample) || names_skill(&file)
    };
    if let Some(Ok(file)) = Syntax::of(path).map(|syntax| syntax.parse(&document)) {
        return is_labelled(file);
    }
    // It may be a copy such as `cases.json.bak`, or a case file with a mistake in it.
    let syntaxes = [Syntax::Json, Syntax::JsonLines, Syntax::Toml, Syntax::Yaml];
    // Any text parses as JSON Lines, and a guide may quote a case on a line of its own.
    let fits =
        |syntax: &&Syntax| **syntax != Syntax::JsonLines || text.trim_start().starts_with('{');
    let syntaxes = syntaxes.iter().filter(fits);
    let mut parsed = syntaxes.flat_map(|syntax| syntax.parse(&document));
    parsed.any(is_labelled) || (!is_sample && form::holds_cases(path, Path::new("")))
}

/// Whether some table in a value, however deep, has a prompt and says which skill it should load.
fn holds_a_labelled_prompt(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_a_labelled_prompt),
        Value::Object(fields) => {
            let has = |keys: &[&str], is_value: fn(&Value) -> bool| {
                keys.iter()
                    .any(|key| fields.get(*key).is_some_and(is_value))
            };
            let has_label = has(&["should_trigger", "shouldTrigger"], Value::is_boolean)
                || has(&["expected_skill", "expectedSkill"], Value::is_string);
            (has_label && has(&["query", "prompt"], Value::is_string))
                || fields.values().any(holds_a_labelled_prompt)
        }
        _ => false,
    }
}

/// Whether some text in a value, however deep, is the name of a skill.
fn names_skill(value: &Value, collection: &Collection) -> bool {
    match value {
        Value::String(text) => {
            let is_name = !text.trim().contains(char::is_whitespace);
            is_name && (!collection.namesakes(text).is_empty() || collection.is_excluded(text))
        }
        Value::Array(items) => items.iter().any(|item| names_skill(item, collection)),
        Value::Object(fields) => fields.values().any(|field| names_skill(field, collection)),
        _ => false,
    }
}
