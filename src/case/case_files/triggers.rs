//! Prompts that should or should not load one skill: skill-creator's list of queries, and the two
//! lists of waza's `trigger_tests.yaml`.

use anyhow::Result;
use serde_json::Value;

use super::form::{TRIGGER_KEYS, prompt_key, prompt_of};
use super::reader::{CaseEntry, CaseFileReader, MAIN_SKILL_KEYS};
use crate::case::Labels;
use crate::files::spelling::letters_of;

/// The share of a query's trials that must pass, by skill-creator's convention.
const QUERY_PASS_RATE: f64 = 0.5;

/// Reads one entry with `query` and `should_trigger`.
pub fn read_query(reader: &mut CaseFileReader, entry: CaseEntry, file: &Value) -> Result<()> {
    reader.check_syntax(entry)?;
    let flag = TRIGGER_KEYS
        .iter()
        .find_map(|key| entry.fields[key].as_bool());
    let Some(should_trigger) = flag else {
        let message = "each case here needs `should_trigger`, as true or false";
        return Err(reader.error(entry, "should_trigger", message));
    };
    let mut labels = labels(reader, entry, file, "query", should_trigger)?;
    labels.min_pass_rate = Some(QUERY_PASS_RATE);
    let mut known = [&TRIGGER_KEYS[..], &[prompt_key(entry.fields)]].concat();
    if entry.fields == file {
        known.extend(MAIN_SKILL_KEYS);
    }
    reader.check_keys(entry.fields, &known);
    reader.add(entry, labels)?;
    Ok(())
}

pub fn has_lists(file: &Value) -> bool {
    !lists(file).is_empty()
}

pub fn read_lists(reader: &mut CaseFileReader, file: &Value) -> Result<()> {
    let lists = lists(file);
    let paths = lists.iter().map(|list| list.path.as_str());
    reader.check_keys(file, &paths.chain(MAIN_SKILL_KEYS).collect::<Vec<_>>());
    for list in &lists {
        let should_trigger = list.should_trigger;
        let kind = if should_trigger {
            "trigger"
        } else {
            "no-trigger"
        };
        reader.each(CaseEntry::each_of(list.entries), |reader, entry| {
            let labels = labels(reader, entry, file, kind, should_trigger)?;
            reader.add(entry, labels)?;
            reader.check_keys(entry.fields, &[prompt_key(entry.fields), "confidence"]);
            // waza gives a prompt of medium confidence half the weight.
            if entry.fields["confidence"] == "medium" {
                reader.pass_over(["confidence".to_owned()]);
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// A list of prompts that all should, or all should not, load the skill.
struct List<'a> {
    /// Its key, after that of its table if it has one.
    path: String,
    should_trigger: bool,
    entries: &'a [Value],
}

/// Each list at the top of a file or one level down.
fn lists(file: &Value) -> Vec<List<'_>> {
    let fields = file.as_object().into_iter().flatten();
    let inner = fields.map(|(key, table)| (format!("{key}."), table));
    let mut lists = Vec::new();
    for (prefix, table) in [(String::new(), file)].into_iter().chain(inner) {
        for (key, value) in table.as_object().into_iter().flatten() {
            let should_trigger = match letters_of(key).trim_end_matches("prompts") {
                "shouldtrigger" => true,
                "shouldnottrigger" => false,
                _ => continue,
            };
            if let Value::Array(entries) = value {
                lists.push(List {
                    path: format!("{prefix}{key}"),
                    should_trigger,
                    entries,
                });
            }
        }
    }
    lists
}

fn labels(
    reader: &CaseFileReader,
    entry: CaseEntry,
    file: &Value,
    kind: &str,
    should_trigger: bool,
) -> Result<Labels> {
    let skill = reader.require_main_skill(file)?;
    let Some(prompt) = prompt_of(entry.fields) else {
        return Err(reader.error(entry, "", "this case has no `prompt` or `query`"));
    };
    let mut labels = Labels::about_one_skill(format!("{skill}-{kind}-{}", entry.number));
    labels.prompt = prompt.to_owned();
    if should_trigger {
        labels.expect = Some(skill);
    } else {
        labels.reject.push(skill);
    }
    Ok(labels)
}
