//! The way `permissions`: a skill loads under the set-up's own permissions, without our grants.

use super::capture::LaunchCapture;
use super::check::{Check, Grants, Reader};
use super::{Depth, Planner, sample};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::gateway::script::{Action, Script};
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

const MOST_SKILLS: usize = 40;

/// The IDs of the skills that a launch loads, and what it is granted.
#[derive(Debug)]
struct LoadsWith(Vec<String>, Grants);

fn has_inline_commands(skill: &Skill) -> bool {
    skill.inline_commands().next().is_some()
}

pub(super) fn plan(planner: &mut Planner) {
    let Some(recipe) = &planner.host.ways.permissions else {
        return planner.lacks(Way::Permissions);
    };
    let mut offered = planner.offered();
    if planner.depth != Depth::Everything {
        offered.retain(|skill| !sample::is_plain(skill));
    }
    let mut skills = sample::of(&offered, MOST_SKILLS, has_inline_commands);
    planner.claim_sample(Way::Permissions, &Aspect::Loads, &offered, &skills);
    // What a skill allows may hold for those that are loaded after it.
    skills.sort_by_key(|skill| skill.front_matter.contains_key("allowed-tools"));
    let mut with_commands = skills.clone();
    with_commands.retain(|skill| has_inline_commands(skill) && recipe.skill_tool.is_some());
    for skill in &with_commands {
        planner.claim(skill, Way::Permissions, Aspect::InlineCommands);
    }
    for (skills, grants) in [
        (skills, Grants::Nothing),
        (with_commands, Grants::SkillTool),
    ] {
        if skills.is_empty() {
            continue;
        }
        let ids: Vec<_> = skills.iter().map(|skill| skill.id.clone()).collect();
        let script = Script::of([ids.iter().cloned().map(Action::Load).collect()]);
        planner.add(Check {
            grants,
            ..Check::new(Way::Permissions, LoadsWith(ids, grants), script)
        });
    }
}

impl Reader for LoadsWith {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Self(skills, grants) = self;
        let loaded = capture.bodies_in(&capture.new_texts(|_| true));
        for skill in skills {
            let key = |aspect| Key::of_skill(skill, Way::Permissions, aspect);
            let has_loaded = loaded.contains(skill);
            if *grants != Grants::SkillTool {
                let fact = Fact::works_if(has_loaded, FindingCode::NeedsApproval);
                facts.record(key(Aspect::Loads), fact);
                continue;
            }
            let fact = Fact::works_if(has_loaded, FindingCode::InlineCommandRefused);
            facts.record(key(Aspect::InlineCommands), fact);
            // The command is also why it did not load with no grant at all, which is said once.
            if !has_loaded {
                facts.record(key(Aspect::Loads), Fact::NotObserved(Gap::Blocked));
            }
        }
    }
}
