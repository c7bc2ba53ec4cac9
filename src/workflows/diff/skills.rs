//! Which skills differ between two revisions.

use schemars::JsonSchema;
use serde::Serialize;

use crate::case::Case;
use crate::collection::Collection;
use crate::verdict::Names;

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

    pub fn is_empty(&self) -> bool {
        [&self.added, &self.edited, &self.removed, &self.left_out]
            .iter()
            .all(|skills| skills.is_empty())
    }

    /// Whether a case cannot pass without a skill that is new.
    pub fn needs_a_new_one(&self, case: &Case) -> bool {
        match &case.routing.expect {
            Some(skill) => self.added.contains(skill),
            None => !case.routing.reject.is_empty() && case.routing.reject.is_subset(&self.added),
        }
    }
}
