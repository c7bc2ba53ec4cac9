//! The way `front_matter`: what a skill asks of its host happens.
//!
//! The installed copy of the skill is changed so that this can be seen. `allowed-tools` gets an
//! entry of ours.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;
use strum::VariantArray;

use super::capture::LaunchCapture;
use super::check::{Check, Grants, MARK_PREFIX, Reader};
use super::{Planner, sample};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::files::json::text;
use crate::files::tree::Tree;
use crate::gateway::script::{Action, Script};
use crate::host::recipes::{Field, FrontMatterRecipe};
use crate::verdict::finding::FindingCode;
use crate::verdict::timeline::Thread;
use crate::verdict::ways::Way;

const MOST_LAUNCHES: usize = 8;

/// What one launch is to show of one skill.
#[derive(Debug)]
struct FieldCheck {
    skill: String,
    fields: BTreeSet<Field>,
}

fn fields_of(skill: &Skill) -> BTreeSet<Field> {
    let asks = |field: &Field| match (field, skill.front_matter.get(&field.to_string())) {
        (_, None | Some(Value::Null)) => false,
        // `hooks_in_skills` tries these.
        (Field::Hooks, _) => false,
        (Field::Context, Some(value)) => value == "fork",
        (Field::Model, Some(value)) => value != "inherit",
        (_, Some(_)) => true,
    };
    Field::VARIANTS.iter().copied().filter(asks).collect()
}

pub(super) fn plan(planner: &mut Planner) {
    let recipe = planner.host.ways.front_matter.as_ref();
    let mut wanted = Vec::new();
    for skill in planner.skills.clone() {
        let (known, lacking): (BTreeSet<_>, _) = fields_of(skill)
            .into_iter()
            .partition(|field| recipe.is_some_and(|recipe| recipe.fields.contains(field)));
        for field in lacking {
            planner.lacks(format!("{}: {field}", Way::FrontMatter));
        }
        if !known.is_empty() {
            wanted.push((skill, known));
        }
    }
    let Some(recipe) = recipe else { return };
    // Skills that ask for the same are alike.
    let what_it_asks = |(skill, fields): &(&Skill, BTreeSet<Field>)| {
        let value_of = |field: &Field| match field {
            Field::AllowedTools => skill.front_matter["allowed-tools"].is_array().to_string(),
            _ => skill.front_matter[&field.to_string()].to_string(),
        };
        fields
            .iter()
            .map(|field| (*field, value_of(field)))
            .collect::<Vec<_>>()
    };
    let offered = wanted
        .iter()
        .filter(|(skill, _)| !sample::is_hidden_anywhere(skill));
    let taken: Vec<_> = offered
        .unique_by(|one| what_it_asks(one))
        .take(MOST_LAUNCHES)
        .collect();
    planner.note_sample(Way::FrontMatter, taken.len(), wanted.len());
    let mut has_tried_grants = BTreeSet::new();
    for (skill, fields) in taken {
        let mut fields = fields.clone();
        // A fork is given our commands by nobody, so its grants cannot be seen.
        if fields.contains(&Field::Context) {
            fields.remove(&Field::AllowedTools);
        }
        if fields.remove(&Field::AllowedTools)
            && has_tried_grants.insert(skill.front_matter["allowed-tools"].is_array())
        {
            planner.claim(skill, Way::FrontMatter, aspect_of(Field::AllowedTools));
            planner.add(for_allowed_tools(skill, recipe));
        }
        for field in &fields {
            planner.claim(skill, Way::FrontMatter, aspect_of(*field));
        }
        if !fields.is_empty() {
            planner.add(for_other_fields(skill, fields));
        }
    }
}

fn aspect_of(field: Field) -> Aspect {
    Aspect::Field(field.to_string())
}

fn for_allowed_tools(skill: &Skill, recipe: &FrontMatterRecipe) -> Check {
    let granted = match &skill.front_matter["allowed-tools"] {
        Value::Array(tools) => tools
            .iter()
            .cloned()
            .chain([recipe.grant.as_str().into()])
            .collect(),
        tools if text(tools).contains(',') => format!("{}, {}", text(tools), recipe.grant).into(),
        tools => format!("{} {}", text(tools), recipe.grant).into(),
    };
    let mut files = Tree::default();
    files.insert(
        "SKILL.md",
        skill.text_with(&[("allowed-tools", granted), ("hooks", serde_json::json!({}))]),
    );
    let command = Action::Shell(format!("install /dev/null {MARK_PREFIX}allowed"));
    let check = FieldCheck {
        skill: skill.id.clone(),
        fields: [Field::AllowedTools].into(),
    };
    let script = Script::of([vec![Action::Load(skill.id.clone())], vec![command]]);
    Check {
        grants: Grants::SkillTool,
        edit: Some((skill.id.clone(), files)),
        ..Check::new(Way::FrontMatter, check, script)
    }
}

fn for_other_fields(skill: &Skill, fields: BTreeSet<Field>) -> Check {
    let script = Script::of([
        vec![Action::Load(skill.id.clone())],
        vec![Action::Shell("true".into())],
    ]);
    let skill = skill.id.clone();
    Check::new(Way::FrontMatter, FieldCheck { skill, fields }, script)
}

impl Reader for FieldCheck {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let id = &self.skill;
        let on = |is_main: bool| {
            let texts = capture.new_texts(|sent| {
                sent.calls_before > 0 && (sent.event.thread == Thread::Main) == is_main
            });
            capture.bodies_in(&texts).contains(id)
        };
        let (is_inline, is_forked) = (on(true), on(false));
        if !is_inline && !is_forked {
            return;
        }
        let sent = capture.sent();
        let after_load = || {
            sent.iter()
                .filter(|sent| sent.calls_before > 0)
                .map(|sent| sent.event)
        };
        let asked = |key: &str| text(&capture.skill(id).front_matter[key]).to_lowercase();
        let key = |aspect| Key::of_skill(id, Way::FrontMatter, aspect);
        for &field in &self.fields {
            let has_effect = match field {
                Field::Model => {
                    // An alias such as `haiku` is a part of the model's name.
                    let model = asked("model");
                    let model = model.split('[').next().unwrap_or_default();
                    after_load()
                        .flat_map(|event| &event.model)
                        .any(|used| used.contains(model))
                }
                Field::Effort => after_load()
                    .any(|event| event.parameters.effort.as_ref() == Some(&asked("effort"))),
                Field::Context => is_forked,
                Field::AllowedTools => capture
                    .files_made
                    .contains(&format!("{MARK_PREFIX}allowed")),
                Field::Hooks => continue,
            };
            let fact = Fact::works_if(has_effect, FindingCode::FieldIgnored.about(field));
            facts.record(key(aspect_of(field)), fact);
        }
    }
}
