//! Which cases a change can affect, so that `diff --live` pays little for the others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::skills::SkillChanges;
use crate::case::Case;
use crate::case::ranker::{Method, Ranker};
use crate::collection::Collection;
use crate::verdict::Names;

/// How many of the skills that are most like a changed one may lose prompts to it.
const RIVALS: usize = 2;

/// Whether skills were only added or edited. Instructions, a hook or any other file can affect
/// every case, and so can a skill that is gone.
pub fn has_only_changed_skills(
    skills: &SkillChanges,
    files: &BTreeSet<PathBuf>,
    new: &Collection,
) -> bool {
    let folders = new
        .every_copy()
        .flat_map(|skill| [skill.folder(), &skill.real_folder]);
    let folders: BTreeSet<&Path> = folders.collect();
    let is_in_a_skill = |file: &PathBuf| file.ancestors().any(|above| folders.contains(above));
    skills.removed.is_empty() && skills.left_out.is_empty() && files.iter().all(is_in_a_skill)
}

/// The IDs of the cases that the added and edited skills are far from.
pub fn distant_cases(cases: &[Arc<Case>], skills: &SkillChanges, new: &Collection) -> Names {
    let changed = &skills.added | &skills.edited;
    let ranker = Ranker::new(Method::Bm25, new);
    let near = skills_near(&changed, new, &ranker);
    let is_affected = |case: &Case| {
        let routing = &case.routing;
        let mut nearest = ranker.rank(&case.prompt).into_iter().take(RIVALS);
        routing
            .expect
            .as_ref()
            .is_some_and(|skill| near.contains(skill))
            || !changed.is_disjoint(&(&routing.accept | &routing.reject))
            || nearest.any(|near| near.score > 0.0 && changed.contains(near.skill))
    };
    let unaffected = cases.iter().filter(|case| !is_affected(case));
    unaffected.map(|case| case.id.clone()).collect()
}

/// The changed skills, and those that are most like each.
fn skills_near(changed: &Names, collection: &Collection, ranker: &Ranker) -> Names {
    let mut near = changed.clone();
    for id in changed {
        let skill = &collection.skills[id];
        let ranked = ranker.rank(&format!("{} {}", skill.name, skill.description));
        let rivals = ranked
            .iter()
            .filter(|other| other.skill != id && other.score > 0.0);
        near.extend(rivals.take(RIVALS).map(|rival| rival.skill.to_owned()));
    }
    near
}
