//! What was made of some case files, as sentences.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::coverage::folder_with_most_skills;
use super::words::{a_few_of, quoted};
use crate::case::case_files::{AUTO, CaseFileNotes};
use crate::files::text::counted;

/// How many faults are shown without `-v`.
const UNREAD_SHOWN: usize = 10;
/// The same for keys that were not understood.
const KEYS_SHOWN: usize = 30;

pub fn sentences(notes: &CaseFileNotes, is_verbose: bool) -> Vec<String> {
    let most = if is_verbose { usize::MAX } else { UNREAD_SHOWN };
    let unread = notes.unread.iter().take(most);
    let mut sentences: Vec<_> = unread
        .map(|unread| format!("Not read: {}", unread.message))
        .collect();
    if notes.unread.len() > most {
        sentences.push(format!(
            "{} more were not read; -v shows them.",
            notes.unread.len() - most
        ));
    }
    if !notes.unknown_keys.is_empty() {
        sentences.push(unknown_keys(notes, is_verbose));
    }
    if !notes.inferred.is_empty() {
        sentences.push(format!(
            "The label of {} is only inferred from where the file lies: {}. Before you change a \
             description for a miss, check that the prompt is meant to load the skill.",
            counted(notes.inferred.len(), "case"),
            a_few_of(&notes.inferred)
        ));
    }
    if !notes.passed_over.is_empty() {
        let by_count = notes
            .passed_over
            .iter()
            .sorted_by_key(|(_, count)| Reverse(**count));
        let checks =
            by_count.map(|(check, count)| format!("{check} ({})", counted(*count, "case")));
        sentences.push(format!(
            "Only routing is taken from these files. Passed over: {}. A canary can check the work.",
            checks.format(", ")
        ));
    }
    if !notes.without_routing.is_empty() {
        sentences.push(format!(
            "Left out, since they have no check of routing that a trial can make: {} in {}. \
             Name the skill that each should load, or write it as a canary.",
            counted(notes.without_routing.values().sum(), "case"),
            a_few_of(notes.without_routing.keys())
        ));
    }
    if !notes.about_other_skills.is_empty() {
        sentences.push(format!(
            "Left out, since their skills are not tested here: {}. {}",
            a_few_of(&notes.about_other_skills),
            advice_for_other_skills(&notes.skills_outside)
        ));
    }
    sentences
}

fn unknown_keys(notes: &CaseFileNotes, is_verbose: bool) -> String {
    let most = if is_verbose { usize::MAX } else { KEYS_SHOWN };
    let keys = notes.unknown_keys.iter().take(most);
    let mut keys: Vec<_> = keys
        .map(|(key, files)| format!("{key} (in {})", a_few_of(files)))
        .collect();
    if let more @ 1.. = notes.unknown_keys.len().saturating_sub(most) {
        keys.push(format!("and {more} more, which -v shows"));
    }
    format!(
        "These keys are not understood, and have no effect: {}. If one is meant to decide a case, \
         check its spelling, or write that case as a canary.",
        keys.join(", ")
    )
}

/// Says which flags read the largest group of the cases that were left out.
fn advice_for_other_skills(case_file_by_folder: &BTreeMap<String, String>) -> String {
    let folders: Vec<_> = case_file_by_folder.keys().map(String::as_str).collect();
    let (collection, count) = folder_with_most_skills(&folders);
    let mut in_collection = case_file_by_folder
        .iter()
        .filter(|(folder, _)| Path::new(folder).starts_with(collection));
    let Some((_, case_file)) = in_collection.next() else {
        return "You excluded them.".to_owned();
    };
    // `auto` searches only the collection, and some keep their cases in a folder beside it.
    let cases = match case_file.split_once('/') {
        Some((top, _)) if !Path::new(case_file).starts_with(collection) => top,
        _ => AUTO,
    };
    format!(
        "For the cases of {}, pass --collection {} --cases {}",
        counted(count, "such skill"),
        quoted(collection),
        quoted(cases)
    )
}
