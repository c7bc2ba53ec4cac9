//! What a host changed of its own between two tested versions.

use itertools::Itertools;

use super::sides::Side;
use crate::case::ranker::{Method, Ranker};
use crate::checks::host_profile::{HostChange, HostChangeKind};
use crate::collection::Collection;
use crate::setup::SetUp;

/// Any two descriptions share a word such as "use", which does not make them rivals.
const FEWEST_SHARED_TERMS: usize = 2;

/// What the host changed of its own, each with what of the user's it bears on.
pub fn between(old: &Side, new: &Side, collection: &Collection) -> Vec<HostChange> {
    let (Some(before), Some(now)) = (&old.profile, &new.profile) else {
        return Vec::new();
    };
    let ranker = Ranker::new(Method::Bm25, collection);
    let mut changes = before.changes_to(now);
    for change in &mut changes {
        match change.kind {
            HostChangeKind::BuiltInSkill if !change.is_removal() => {
                let entry = now.built_in_skill(&change.subject).unwrap_or_default();
                if let Some(closest) = ranker.rank(entry).first()
                    && ranker.shared_terms(entry, closest.skill).len() >= FEWEST_SHARED_TERMS
                {
                    change.bears_on.push(closest.skill.to_owned());
                }
            }
            HostChangeKind::Tool if change.is_removal() => {
                let set_ups = new.targets.iter().map(|target| &target.set_up);
                let parts = set_ups.flat_map(|set_up| parts_that_name(set_up, &change.subject));
                change.bears_on = parts.unique().collect();
            }
            _ => {}
        }
    }
    changes
}

/// The skills and the other files of a set-up that name a tool.
///
/// A tool's name may be a common word, so in running text it counts only as code or before "tool".
fn parts_that_name(set_up: &SetUp, tool: &str) -> Vec<String> {
    let name = regex::escape(tool);
    let forms = [
        format!("`{name}`"),
        format!(r"\b{name}(?: tool|\()"),
        format!(r#""{name}""#),
        format!(r"(?m:^\s*(?:[\w-]*tools|matcher):.*\b{name}\b)"),
        format!(r"(?m:^\s*- {name}\s*$)"),
    ];
    let Ok(pattern) = regex::Regex::new(&forms.join("|")) else {
        return Vec::new();
    };
    let skills = set_up.collection().skills.values();
    let skills = skills
        .filter(|skill| pattern.is_match(&skill.text()))
        .map(|skill| skill.id.clone());
    let files = set_up.component_texts().into_iter();
    skills
        .chain(
            files
                .filter(|(_, text)| pattern.is_match(text))
                .map(|(path, _)| path),
        )
        .collect()
}
