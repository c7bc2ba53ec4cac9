//! Which cases a change can affect, so that `diff --live` need not pay for the others.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::skills::SkillChanges;
use crate::case::Case;
use crate::case::ranker::{Method, Ranker};
use crate::case::workspace::Workspace;
use crate::collection::Collection;
use crate::collection::lock;
use crate::collection::skill::Skill;
use crate::config;
use crate::setup::Sources;
use crate::verdict::Names;

/// How many of the skills that are most like a changed one may lose prompts to it.
const RIVALS: usize = 2;

/// Removes the cases that the change is far from, and returns their IDs. That is none unless skills
/// were only added or edited: instructions, a hook or any other file can affect every case.
pub fn take_unaffected(
    cases: &mut Vec<Arc<Case>>,
    skills: &SkillChanges,
    [old, new]: [&Sources; 2],
) -> Result<Names> {
    let has_lost_a_skill = !skills.removed.is_empty() || !skills.left_out.is_empty();
    if has_lost_a_skill || digest_beside_skills(old)? != digest_beside_skills(new)? {
        return Ok(Names::new());
    }
    let changed = &skills.added | &skills.edited;
    let ranker = Ranker::new(Method::Bm25, &new.collection);
    let near = skills_near(&changed, &new.collection, &ranker);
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
    let unaffected = cases.extract_if(.., |case| !is_affected(case));
    Ok(unaffected.map(|case| case.id.clone()).collect())
}

/// The changed skills, those that are most like each, and those that mention one.
fn skills_near(changed: &Names, collection: &Collection, ranker: &Ranker) -> Names {
    let mut near = changed.clone();
    for id in changed {
        let skill = &collection.skills[id];
        let ranked = ranker.rank(&format!("{} {}", skill.name, skill.description));
        let rivals = ranked
            .iter()
            .filter(|other| other.skill != id && other.score > 0.0);
        near.extend(rivals.take(RIVALS).map(|rival| rival.skill.to_owned()));
        let others = collection.skills.values();
        let mentioning = others.filter(|other| other.body.contains(&skill.name));
        near.extend(mentioning.map(|other| other.id.clone()));
    }
    near
}

/// Covers every file that an agent could get, but for the skills. Our config is left out, because
/// both revisions run with today's.
fn digest_beside_skills(sources: &Sources) -> Result<String> {
    let collection = &sources.collection;
    let mut workspace = Workspace::default();
    workspace.lay_on_collection(collection, &sources.private)?;
    let Some(base) = workspace.base else {
        return Ok(String::new());
    };
    let mut files = Arc::unwrap_or_clone(base.files);
    let skills = collection.every_copy().map(Skill::folder);
    let ours = [config::FILE_NAME, lock::FILE_NAME].map(Path::new);
    let left_out = skills.chain(ours).map(|path| collection.root.join(path));
    files.leave_out(&left_out.collect::<Vec<_>>());
    Ok(files.digest()?)
}
