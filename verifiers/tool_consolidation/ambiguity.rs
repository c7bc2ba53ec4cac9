//! Whether a model could tell the tools apart (rules 6 and 7 in `TASK.md`).

use std::collections::BTreeSet;

use super::manifest::{Tool, singular};
use crate::verifiers::error::{VerifyResult, fail};

const SYNONYMS: [&[&str]; 4] = [
    &["get", "fetch", "lookup", "read"],
    &["find", "search", "query"],
    &["update", "edit", "modify"],
    &["create", "add", "open"],
];
const MIN_DESCRIPTION_WORDS: usize = 8;
const MIN_DIFFERENT_WORDS: usize = 5;
const MAX_SHARED_PERCENT: usize = 75;

pub fn check(tools: &[Tool]) -> VerifyResult {
    for (position, tool) in tools.iter().enumerate() {
        let name = &tool.name;
        if words(&tool.description).count() < MIN_DESCRIPTION_WORDS {
            fail!("the description of {name:?} has fewer than {MIN_DESCRIPTION_WORDS} words");
        }
        let different: BTreeSet<_> = words(&tool.description).collect();
        if different.len() < MIN_DIFFERENT_WORDS {
            fail!(
                "the description of {name:?} has fewer than {MIN_DIFFERENT_WORDS} different words"
            );
        }
        for earlier in &tools[..position] {
            let other = &earlier.name;
            if meaning(other) == meaning(name) {
                fail!("{other:?} and {name:?} have ambiguous names");
            }
            if mostly_shared(&earlier.description, &tool.description) {
                fail!("{other:?} and {name:?} have ambiguous descriptions");
            }
        }
    }
    Ok(())
}

/// What is left of a name without word order, plurals and the choice among synonyms.
fn meaning(name: &str) -> Vec<&str> {
    let mut words: Vec<_> = name
        .split('_')
        .map(singular)
        .map(|word| {
            let group = SYNONYMS.iter().find(|group| group.contains(&word));
            group.map_or(word, |group| group[0])
        })
        .collect();
    words.sort_unstable();
    words
}

fn mostly_shared(one: &str, other: &str) -> bool {
    let one: BTreeSet<_> = words(one).collect();
    let other: BTreeSet<_> = words(other).collect();
    one.intersection(&other).count() * 100 > one.union(&other).count() * MAX_SHARED_PERCENT
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}
