//! Which skills differ between two revisions, and which cases that bears on.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::case::Case;
use crate::case::ranker::{Method, Ranker};
use crate::collection::Collection;
use crate::verdict::Names;

/// How many of the skills that are most like a changed one may lose prompts to it.
const RIVALS: usize = 2;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct SkillChanges {
    pub added: Names,
    pub edited: Names,
    /// Their files are gone, or are another skill's now.
    pub removed: Names,
    /// Their files are still there, and they no longer count, as when a manifest leaves them out.
    pub left_out: Names,
}

impl SkillChanges {
    pub fn between(old: &Collection, new: &Collection) -> Self {
        let mut changes = Self::default();
        for (id, skill) in &old.skills {
            let is_still_there = || {
                let is_renamed = new.every_copy().any(|other| other.file == skill.file);
                new.root.join(&skill.file).exists() && !is_renamed
            };
            match new.skills.get(id) {
                Some(now) if now.digest == skill.digest => continue,
                Some(_) => changes.edited.insert(id.clone()),
                None if is_still_there() => changes.left_out.insert(id.clone()),
                None => changes.removed.insert(id.clone()),
            };
        }
        let added = new.ids().filter(|id| !old.skills.contains_key(*id));
        changes.added = added.map(str::to_owned).collect();
        changes
    }

    /// Whether a case cannot hold without a skill that is new.
    pub fn needs_a_new_one(&self, case: &Case) -> bool {
        match &case.routing.expect {
            Some(skill) => self.added.contains(skill),
            None => !case.routing.reject.is_empty() && case.routing.reject.is_subset(&self.added),
        }
    }

    /// The cases that name a changed skill, or expect one of those that are most like it.
    pub fn cases_that_they_bear_on(&self, cases: &[Arc<Case>], new: &Collection) -> Vec<Arc<Case>> {
        let changed = &self.added | &self.edited;
        let ranker = Ranker::new(Method::Bm25, new);
        let mut expected = changed.clone();
        for id in &changed {
            let skill = &new.skills[id];
            let ranked = ranker.rank(&format!("{} {}", skill.name, skill.description));
            let rivals = ranked
                .iter()
                .filter(|other| other.skill != id && other.score > 0.0);
            expected.extend(rivals.take(RIVALS).map(|rival| rival.skill.to_owned()));
        }
        let bears_on = |case: &&Arc<Case>| {
            let routing = &case.routing;
            let nearest = ranker.rank(&case.prompt).into_iter().take(RIVALS);
            routing
                .expect
                .as_ref()
                .is_some_and(|skill| expected.contains(skill))
                || !changed.is_disjoint(&(&routing.accept | &routing.reject))
                || nearest
                    .into_iter()
                    .any(|near| near.score > 0.0 && changed.contains(near.skill))
        };
        cases.iter().filter(bears_on).cloned().collect()
    }
}
