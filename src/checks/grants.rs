//! `allowed-tools` takes effect: the shell runs a command that only the skill allows.
//!
//! In the installed copy, each skill's list gets an entry of ours, and its body is replaced, so
//! that none of the user's commands can stand in the way.

use serde_json::Value;

use super::capture::LaunchCapture;
use super::check::{CaptureReader, Check, Grants, MARK_PREFIX};
use super::front_matter::{aspect_of, fault_in, forks};
use super::{Planner, by_name};
use crate::collection::front_matter::split;
use crate::collection::skill::Skill;
use crate::facts::{Fact, Facts, Key};
use crate::files::json::{strings, text};
use crate::files::tree::Tree;
use crate::gateway::script::{Action, Script};
use crate::host::recipes::Field;
use crate::host::template::fill;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;

const SKILLS_PER_LAUNCH: usize = 40;
const FIELD: &str = "allowed-tools";

/// Each skill's ID, with the file that its command makes.
#[derive(Debug)]
struct GrantMarks(Vec<(String, String)>);

pub(super) fn plan(planner: &mut Planner, mut skills: Vec<&Skill>) {
    let Some(recipe) = &planner.host.recipes.front_matter else {
        return;
    };
    // A skill that allows the whole shell does so for those that come after it.
    skills.sort_by_key(|skill| {
        let lists = strings(&skill.front_matter[FIELD]).into_iter();
        let mut tools = lists.flat_map(|list| list.split([',', ' ']));
        tools.any(|tool| matches!(tool, "Bash" | "Bash(*)"))
    });
    for batch in skills.chunks(SKILLS_PER_LAUNCH) {
        let (mut marks, mut edits) = (Vec::new(), Vec::new());
        let (mut steps, mut prompts) = (Vec::new(), Vec::new());
        for (number, skill) in batch.iter().enumerate() {
            let mark = format!("{MARK_PREFIX}allowed-{number}");
            let command = format!("install /dev/null {mark}");
            let grant = fill(&recipe.grant, &[("command", &command)]);
            // The script acts neither in a fork nor after a call, so there the body runs it.
            let mut body = format!("!`{command}`");
            let call = by_name::prompt_calling(planner, skill);
            let aspect = aspect_of(Field::AllowedTools);
            match (planner.host.hides(skill), call) {
                (false, _) if !forks(skill) || !recipe.runs_inline_commands => {
                    body.clear();
                    steps.push(vec![Action::Load(skill.id.clone())]);
                    steps.push(vec![Action::Shell(command)]);
                }
                (false, _) => steps.push(vec![Action::Load(skill.id.clone())]),
                (true, Some(call)) if recipe.runs_inline_commands => prompts.push(call),
                (true, _) => {
                    let fact = Fact::NotObserved(Gap::HostLacks);
                    planner.settle(skill, CheckKind::FrontMatter, aspect, fact);
                    continue;
                }
            }
            planner.claim(skill, CheckKind::FrontMatter, aspect);
            edits.push((skill.id.clone(), copy_with(skill, &grant, &body)));
            marks.push((skill.id.clone(), mark));
        }
        if marks.is_empty() {
            continue;
        }
        let mut check = Check::new(CheckKind::FrontMatter, GrantMarks(marks), Script::of(steps));
        (check.grants, check.edits) = (Grants::SkillTool, edits);
        check.prompts.extend(prompts);
        planner.add(check);
    }
}

/// The skill's file with one more grant, written as the others are, with no hooks and another body.
fn copy_with(skill: &Skill, grant: &str, body: &str) -> Tree {
    let granted: Value = match &skill.front_matter[FIELD] {
        Value::Array(tools) => tools.iter().cloned().chain([grant.into()]).collect(),
        tools if text(tools).contains(',') => format!("{}, {grant}", text(tools)).into(),
        tools => format!("{} {grant}", text(tools)).into(),
    };
    let edited = skill.text_with(&[(FIELD, granted), ("hooks", serde_json::json!({}))]);
    let (yaml, _) = split(&edited).unwrap_or_default();
    let text = format!("---\n{yaml}---\nThis is a check of what a skill allows. {body}\n");
    let mut files = Tree::default();
    files.insert("SKILL.md", text);
    files
}

impl CaptureReader for GrantMarks {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for (id, mark) in &self.0 {
            let skill = capture.skill(id);
            let fact = if capture.files_made.contains(mark) {
                Fact::Works
            } else if capture.context.host.hides(skill) && by_name::has_failed(id, facts) {
                Fact::NotObserved(Gap::Blocked)
            } else {
                Fact::Broken(fault_in(skill, FindingCode::GrantIgnored, FIELD))
            };
            facts.record(
                Key::of_skill(id, CheckKind::FrontMatter, aspect_of(FIELD)),
                fact,
            );
        }
    }
}
