//! The check `front_matter`: what a skill asks of its host happens.
//!
//! This has the fields that show in a request, and those that are mistyped. `grants` has
//! `allowed-tools`, `by_name` has `user-invocable`, and `loading` the fields that hide a skill.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

use super::capture::{LaunchCapture, SentRequest};
use super::check::{CaptureReader, Check};
use super::sample::{self, BODY_BYTES_PER_LAUNCH};
use super::spelling::{self, Typo};
use super::text::lines_of;
use super::{Planner, by_name, grants};
use crate::collection::skill::{Quirk, Skill};
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::json::text;
use crate::gateway::script::{Action, Script};
use crate::host::recipes::Field;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::{FindingCode, Severity};
use crate::verdict::timeline::Thread;

const SKILLS_PER_LAUNCH: usize = 40;
/// The agent that a fork gets where it names none, or one that the host does not know.
const DEFAULT_AGENT: &str = "general-purpose";
const BRIEF: &str = "You are the default helper of a check. There is no task.";

/// The fields that one launch is to show, by the skill's ID.
#[derive(Debug)]
struct RequestedFields(BTreeMap<String, BTreeSet<Field>>);

pub(super) fn aspect_of(field: impl Display) -> Aspect {
    Aspect::Field(field.to_string())
}

/// A fault about a key of a skill's front matter, at its line.
pub(super) fn fault_in(skill: &Skill, code: FindingCode, key: impl Display) -> Fault {
    code.about(&key).at_line(skill.line_of(&key.to_string()))
}

pub(super) fn forks(skill: &Skill) -> bool {
    let context = skill.front_matter.get("context");
    context.is_some_and(|context| context == "fork")
}

fn value_of(skill: &Skill, field: Field) -> Option<&Value> {
    let value = skill.front_matter.get(&field.to_string());
    value.filter(|value| !value.is_null())
}

fn asks_for(skill: &Skill, field: Field) -> bool {
    value_of(skill, field).is_some_and(|value| match field {
        Field::Context => forks(skill),
        Field::Model => value != "inherit",
        Field::Agent => forks(skill) && value != DEFAULT_AGENT,
        _ => true,
    })
}

pub(super) fn plan(planner: &mut Planner) {
    let (mut to_see, mut with_grants) = (Vec::new(), Vec::new());
    for skill in planner.skills.clone() {
        let mistyped = claim_typos(planner, skill);
        let mut fields = BTreeSet::new();
        use Field::*;
        for field in [Model, Effort, Context, Agent, AllowedTools] {
            if !asks_for(skill, field) || mistyped.contains(&*field.to_string()) {
                continue;
            }
            if !planner.supports(field) {
                planner.lacks(format!("{}: {field}", CheckKind::FrontMatter));
            } else if field == AllowedTools {
                with_grants.push(skill);
            } else {
                fields.insert(field);
            }
        }
        let is_idle = !forks(skill) && !mistyped.contains("context");
        if is_idle && planner.supports(Agent) && value_of(skill, Agent).is_some() {
            let fault = fault_in(skill, FindingCode::AgentWithoutFork, Agent);
            planner.settle(
                skill,
                CheckKind::FrontMatter,
                aspect_of(Agent),
                Fact::Broken(fault),
            );
        }
        if !fields.is_empty() {
            to_see.push((skill, fields));
        }
    }
    grants::plan(planner, with_grants);
    // A skill's model stays for the rest of the turn, and decides which efforts there are. So only
    // skills that ask for the same one share a launch.
    let model_of = |skill: &Skill| value_of(skill, Field::Model).map(Value::to_string);
    to_see.sort_by_cached_key(|(skill, _)| model_of(skill));
    for (_, alike) in &to_see.into_iter().chunk_by(|(skill, _)| model_of(skill)) {
        let weight = |(skill, _): &(&Skill, _)| sample::weight_of(skill, SKILLS_PER_LAUNCH);
        for batch in sample::batches(alike, BODY_BYTES_PER_LAUNCH, weight) {
            add_check(planner, batch);
        }
    }
}

/// Settles each field that is mistyped, and returns their names.
fn claim_typos(planner: &mut Planner, skill: &Skill) -> BTreeSet<&'static str> {
    let recipe = planner.host.recipes.front_matter.as_ref();
    let mut mistyped = BTreeSet::new();
    for typo in spelling::typos_in(&skill.front_matter) {
        let (field, code, written, meant) = match typo {
            Typo::Key(key, _) if recipe.is_some_and(|one| one.own_keys.contains(key)) => continue,
            Typo::Key(key, meant) => (meant, FindingCode::KeyMistyped, key, meant),
            Typo::Value(key, meant) => (key, FindingCode::ValueMistyped, key, meant),
        };
        let mut fault = code.about(meant).at_line(skill.line_of(written));
        if !would_act_on(planner, field) {
            fault.severity = Severity::Warning;
        }
        planner.settle(
            skill,
            CheckKind::FrontMatter,
            aspect_of(field),
            Fact::Broken(fault),
        );
        mistyped.insert(field);
    }
    mistyped
}

/// Whether this host would do something else if the key were written rightly.
fn would_act_on(planner: &Planner, key: &str) -> bool {
    let skills = &planner.host.skills;
    match key {
        "disable-model-invocation" => skills.hides.contains(&Quirk::ManualOnly),
        "paths" => skills.hides.contains(&Quirk::PathScoped),
        "when_to_use" => skills.lists_when_to_use,
        _ => key.parse().is_ok_and(|field| planner.supports(field)),
    }
}

/// The model loads each skill in a turn of its own. The user calls those that are hidden from it.
fn add_check(planner: &mut Planner, batch: Vec<(&Skill, BTreeSet<Field>)>) {
    let (mut steps, mut prompts, mut asked) = (Vec::new(), Vec::new(), BTreeMap::new());
    if batch.iter().any(|(_, one)| one.contains(&Field::Agent)) {
        let (agent, brief) = (None, BRIEF.to_owned());
        steps.push(vec![Action::Delegate { agent, brief }.if_offered()]);
    }
    for (skill, fields) in batch {
        let mut fact = Fact::UNFINISHED;
        if !planner.host.hides(skill) {
            steps.push(vec![Action::Load(skill.id.clone())]);
        } else if let Some(prompt) = by_name::prompt_calling(planner, skill) {
            prompts.push(prompt);
        } else {
            fact = Fact::NotObserved(Gap::HostLacks);
        }
        for field in &fields {
            planner.settle(
                skill,
                CheckKind::FrontMatter,
                aspect_of(field),
                fact.clone(),
            );
        }
        if fact == Fact::UNFINISHED {
            asked.insert(skill.id.clone(), fields);
        }
    }
    if !asked.is_empty() {
        let mut check = Check::new(
            CheckKind::FrontMatter,
            RequestedFields(asked),
            Script::of(steps),
        );
        check.prompts.extend(prompts);
        planner.add(check);
    }
}

impl CaptureReader for RequestedFields {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        // The request that first has a skill's body is the one that its fields are for.
        let (mut arrivals, mut of_default_agent) = (BTreeMap::new(), None);
        for sent in capture.sent() {
            let texts = capture.new_texts(|other| other.event.number == sent.event.number);
            for skill in capture.bodies_in(&texts) {
                arrivals.entry(skill).or_insert(sent);
            }
            if sent.event.thread != Thread::Main && texts.iter().any(|text| text.contains(BRIEF)) {
                of_default_agent.get_or_insert(sent);
            }
        }
        for (id, fields) in &self.0 {
            let skill = capture.skill(id);
            let is_called = capture.context.host.hides(skill);
            for &field in fields {
                let fact = match arrivals.get(id) {
                    Some(sent) => fact_of(skill, field, is_called, sent, of_default_agent),
                    None if by_name::has_failed(id, facts) => Fact::NotObserved(Gap::Blocked),
                    None => continue,
                };
                facts.record(
                    Key::of_skill(id, CheckKind::FrontMatter, aspect_of(field)),
                    fact,
                );
            }
        }
    }
}

/// Whether a field has had its effect on the request that brings the skill's body.
fn fact_of(
    skill: &Skill,
    field: Field,
    is_called: bool,
    sent: &SentRequest,
    of_default_agent: Option<SentRequest>,
) -> Fact {
    let asked = value_of(skill, field).map(text).unwrap_or_default();
    let asked = asked.to_lowercase();
    let is_forked = sent.event.thread != Thread::Main;
    let has_effect = match (field, of_default_agent) {
        (Field::Model, _) => {
            // An alias such as `haiku` is a part of the model's name.
            let model = asked.split('[').next().unwrap_or_default();
            sent.event.model.iter().any(|used| used.contains(model))
        }
        // A number stands for a level that only the host knows.
        (Field::Effort, _) if asked.is_empty() => sent.event.parameters.effort.is_some(),
        (Field::Effort, _) => sent.event.parameters.effort.as_ref() == Some(&asked),
        (Field::Agent, _) if !is_forked => return Fact::NotObserved(Gap::Blocked),
        (Field::Agent, None) => return Fact::NotObserved(Gap::HostLacks),
        (Field::Agent, Some(default)) => !has_instructions_of(sent, &default),
        _ => is_forked,
    };
    Fact::works_if(
        has_effect,
        fault_in(skill, code_of(field, is_called), field),
    )
}

/// The code for a field that had no effect. A host may switch model or effort for a call by name
/// and not for the model's own load, so that says which was tried.
fn code_of(field: Field, is_called: bool) -> FindingCode {
    match field {
        Field::Model | Field::Effort if !is_called => FindingCode::FieldIgnoredOnLoad,
        _ => FindingCode::FieldIgnored,
    }
}

/// Whether a request has another's instructions, but for a few lines such as the model's name.
fn has_instructions_of(sent: &SentRequest, other: &SentRequest) -> bool {
    const MOST_DIFFERING_LINES: usize = 4;
    let lines = |sent: &SentRequest| -> BTreeSet<_> {
        let texts = sent.whole.system.iter();
        texts.flat_map(|text| lines_of(text)).collect()
    };
    lines(other).difference(&lines(sent)).count() <= MOST_DIFFERING_LINES
}
