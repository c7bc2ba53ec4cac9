//! Telling from a file's content which form of case file it is, if any.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use super::spelling::LABEL_KEYS;
use super::{plugin_eval, triggers, vally, waza_task};
use crate::files::json::items;
use crate::files::name_of;
use crate::files::text::{self, Document};

/// The fields that can hold an entry's prompt.
const PROMPT_KEYS: [&str; 4] = ["prompt", "question", "query", "task"];
/// The fields that can hold the list of entries.
const LIST_KEYS: [&str; 7] = [
    "evals",
    "cases",
    "case",
    "queries",
    "test_cases",
    "tests",
    "prompts",
];
pub const TRIGGER_KEYS: [&str; 2] = ["should_trigger", "shouldTrigger"];
const SKILL_KEYS: [&str; 2] = ["expected_skill", "expectedSkill"];
const USUAL_NAMES: [&str; 4] = [
    "evals.json",
    "evals.jsonl",
    "eval_queries.json",
    "trigger_tests.yaml",
];
/// An entry with one of these is the result of a case.
const RESULT_KEYS: [&str; 5] = ["trigger_rate", "triggered", "pass", "passed", "response"];

/// A field that only case files have. It tells a case file that does not parse from any other.
static CASE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"should_?[tT]rigger\w*|expected_?[sS]kill|expected_primary_skill|stimuli";
    let pattern = format!(r#"(?m-u)\b(?:{names})"?\s*:|"evals"\s*:\s*\[|^\[\[case\]\]"#);
    Regex::new(&pattern).expect("a fixed pattern")
});
/// A field that case files have, and other files too. A file with neither kind is not parsed.
static COMMON_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m-u)\b(?:expect|reject)"?\s*:|^(?:scenarios|inputs):"#)
        .expect("a fixed pattern")
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    JsonLines,
    Yaml,
    Toml,
}

/// The forms that one file has all of. A case of `claude plugin eval` is a folder.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// Our own, with `expect`, `accept` and `reject`.
    Rows,
    /// `query` and `should_trigger`.
    Queries,
    /// A prompt or a question, perhaps with `expected_skill`.
    Evals,
    /// One list of prompts that should load the skill, and one of those that should not.
    TriggerLists,
    Vally,
    /// One case in a file, with `inputs.prompt`.
    WazaTask,
}

impl Syntax {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "json" => Some(Self::Json),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "yaml" | "yml" => Some(Self::Yaml),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }

    /// The whole file as one value. JSON Lines are a list, in which a line that is no JSON is null.
    pub fn parse(self, document: &Document) -> Result<Value> {
        match self {
            Self::Json => document.json(),
            Self::JsonLines => Ok(lines(&document.text)
                .map(|line| text::parse_json::<Value>(line).unwrap_or_default())
                .collect()),
            Self::Yaml => document.yaml(),
            Self::Toml => document.toml(),
        }
    }
}

/// The lines that are not blank.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim().is_empty())
}

/// The field of a file that holds its entries, unless the file is itself their list.
pub fn list_key(file: &Value) -> Option<&'static str> {
    LIST_KEYS.into_iter().find(|key| file[key].is_array())
}

/// Whether a file is or has a list of entries, as opposed to being a single one.
pub fn is_list(file: &Value) -> bool {
    file.is_array() || list_key(file).is_some()
}

/// A file's entries. A file may also be a single one.
pub fn entries(file: &Value) -> &[Value] {
    match list_key(file) {
        Some(key) => items(&file[key]),
        None if file.is_object() && prompt_of(file).is_some() => std::slice::from_ref(file),
        None => items(file),
    }
}

/// An entry's prompt. The entry may be nothing but that.
pub fn prompt_of(entry: &Value) -> Option<&str> {
    entry.as_str().or_else(|| entry[prompt_key(entry)].as_str())
}

/// The field that holds an entry's prompt, or would hold it.
pub fn prompt_key(entry: &Value) -> &'static str {
    let found = PROMPT_KEYS.into_iter().find(|key| entry[key].is_string());
    found.unwrap_or(PROMPT_KEYS[0])
}

fn any_has(entries: &[Value], keys: &[&str]) -> bool {
    let has_one = |entry: &Value| keys.iter().any(|key| entry.get(key).is_some());
    entries.iter().any(has_one)
}

impl Form {
    pub fn of(file: &Value) -> Option<Self> {
        if vally::is_suite(file) {
            return Some(Self::Vally);
        }
        if waza_task::is_task(file) {
            return Some(Self::WazaTask);
        }
        if triggers::has_lists(file) {
            return Some(Self::TriggerLists);
        }
        let entries = entries(file);
        entries.iter().find_map(prompt_of)?;
        let has_evals_field = any_has(entries, &SKILL_KEYS) || any_has(entries, &["question"]);
        if list_key(file) == Some("evals") {
            Some(Self::Evals)
        } else if any_has(entries, &LABEL_KEYS) {
            Some(Self::Rows)
        } else if any_has(entries, &TRIGGER_KEYS) && !has_evals_field {
            Some(Self::Queries)
        } else {
            Some(Self::Evals)
        }
    }
}

/// Whether a file that nobody has named is a case file. `inner` is its path in the search.
///
/// One that cannot be read counts too, where its name or a field shows that it is meant as one. It
/// is then reported, and not lost in silence.
pub fn holds_cases(path: &Path, inner: &Path) -> bool {
    if plugin_eval::is_case_file(path) {
        return true;
    }
    let Some(syntax) = Syntax::of(path) else {
        return false;
    };
    let place = inner.to_string_lossy().to_lowercase();
    let lies_with_cases = ["eval", "trigger"].iter().any(|word| place.contains(word));
    let name = name_of(path).to_lowercase();
    let has_usual_name = USUAL_NAMES.contains(&&*name);
    let Ok(document) = Document::read(path) else {
        return has_usual_name;
    };
    let has_case_field = CASE_FIELD.is_match(&document.text);
    if !has_case_field && !lies_with_cases && !COMMON_FIELD.is_match(&document.text) {
        return false;
    }
    let Ok(file) = syntax.parse(&document) else {
        return has_usual_name || has_case_field || name == "eval.yaml";
    };
    let entries = entries(&file);
    // A case may have one of these as a note, but in a file of results each entry has.
    let is_result = |entry: &Value| RESULT_KEYS.iter().any(|key| entry.get(key).is_some());
    if !has_usual_name && !entries.is_empty() && entries.iter().all(is_result) {
        return false;
    }
    match Form::of(&file) {
        Some(Form::Vally | Form::TriggerLists | Form::Queries) => true,
        Some(Form::WazaTask) => lies_with_cases || place.contains("tasks/"),
        Some(Form::Rows) => has_case_field || any_has(entries, &["expect", "reject"]),
        Some(Form::Evals) if has_case_field => true,
        // With no label at all, a list is one of cases only where its place says so.
        Some(Form::Evals) => {
            let has_only_objects = entries.iter().all(Value::is_object);
            lies_with_cases && is_list(&file) && (has_usual_name || has_only_objects)
        }
        None => {
            let is_empty_list = is_list(&file) && entries.is_empty();
            has_usual_name && !is_empty_list
        }
    }
}

/// The prompts in a file, without their labels. Text has one a line.
pub fn prompts_in(document: &Document, path: &Path) -> Result<Vec<String>> {
    let Some(syntax) = Syntax::of(path) else {
        return Ok(lines(&document.text).map(str::to_owned).collect());
    };
    let file = syntax.parse(document)?;
    let mut prompts = Vec::new();
    for (entry, number) in entries(&file).iter().zip(1..) {
        match prompt_of(entry) {
            Some(prompt) => prompts.push(prompt.to_owned()),
            None => bail!(
                "{}: entry {number} is no text, and has no `prompt`",
                document.name
            ),
        }
    }
    Ok(prompts)
}
