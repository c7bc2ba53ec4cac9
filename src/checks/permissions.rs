//! The check `permissions`: a skill loads under the set-up's own permissions, without our grants.

use itertools::Itertools;

use super::Planner;
use super::capture::LaunchCapture;
use super::check::{CaptureReader, Check, Grants};
use super::sample::{self, BODY_BYTES_PER_LAUNCH};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::text::line_at;
use crate::gateway::script::{Action, Script};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;

/// The IDs of the skills that a launch loads, and what it is granted.
#[derive(Debug)]
struct LoadsWith(Vec<String>, Grants);

pub(super) fn plan(planner: &mut Planner) {
    let host = planner.host;
    let Some(recipe) = &host.recipes.permissions else {
        return planner.lacks(CheckKind::Permissions);
    };
    let mut skills = planner.skills.clone();
    skills.retain(|skill| !host.hides(skill));
    // What a skill allows may hold for those that are loaded after it.
    skills.sort_by_key(|skill| skill.front_matter.contains_key("allowed-tools"));
    let mut front_matter = host.recipes.front_matter.iter();
    let runs_commands = front_matter.any(|recipe| recipe.runs_inline_commands);
    let mut with_commands = skills.clone();
    with_commands.retain(|skill| runs_commands && skill.inline_commands().next().is_some());
    with_commands.retain(|_| recipe.skill_tool.is_some());
    for (skills, grants, aspect) in [
        (skills, Grants::Nothing, Aspect::Loads),
        (with_commands, Grants::SkillTool, Aspect::InlineCommands),
    ] {
        for batch in sample::batches(skills, BODY_BYTES_PER_LAUNCH, |skill| skill.body.len()) {
            for skill in &batch {
                planner.claim(skill, CheckKind::Permissions, aspect.clone());
            }
            let ids: Vec<_> = batch.iter().map(|skill| skill.id.clone()).collect();
            let script = Script::of([ids.iter().cloned().map(Action::Load).collect()]);
            planner.add(Check {
                grants,
                ..Check::new(CheckKind::Permissions, LoadsWith(ids, grants), script)
            });
        }
    }
}

/// The fault of a skill that needs approval, with the fields of its own for which the host asks.
fn needs_approval(skill: &Skill, capture: &LaunchCapture) -> Fault {
    let recipe = capture.context.host.recipes.permissions.iter();
    let fields = recipe.flat_map(|recipe| &recipe.asks_for);
    let fields = fields.filter(|field| skill.front_matter.contains_key(*field));
    let fields: Vec<_> = fields.collect();
    match fields.first() {
        Some(first) => FindingCode::NeedsApproval
            .about(fields.iter().join("` and `"))
            .at_line(skill.line_of(first)),
        None => FindingCode::NeedsApproval.into(),
    }
}

/// The fault of a skill whose inline command is refused, at the first one's line.
fn command_refused(skill: &Skill) -> Fault {
    let starts = ["!`", "```!"].map(|start| skill.body.find(start));
    let first = starts.into_iter().flatten().min().unwrap_or_default();
    let line = skill.lines_before_body() + line_at(&skill.body, first);
    Fault::from(FindingCode::InlineCommandRefused).at_line(line)
}

impl CaptureReader for LoadsWith {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Self(skills, grants) = self;
        let loaded = capture.bodies_in(&capture.new_texts(|_| true));
        for id in skills {
            let key = |aspect| Key::of_skill(id, CheckKind::Permissions, aspect);
            let (skill, has_loaded) = (capture.skill(id), loaded.contains(id));
            if *grants != Grants::SkillTool {
                let fact = Fact::works_if(has_loaded, needs_approval(skill, capture));
                facts.record(key(Aspect::Loads), fact);
                continue;
            }
            let fact = Fact::works_if(has_loaded, command_refused(skill));
            facts.record(key(Aspect::InlineCommands), fact);
            // The command is also why it did not load with no grant at all, which is said once.
            if !has_loaded {
                facts.record(key(Aspect::Loads), Fact::NotObserved(Gap::Blocked));
            }
        }
    }
}
