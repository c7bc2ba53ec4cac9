//! The check `name`: the user calls a skill, with arguments. For a hidden skill it is the only way.
//!
//! Every skill is called where a host takes many calls in one process. Where each call costs a
//! launch, a sample is.

use itertools::Itertools;

use super::capture::LaunchCapture;
use super::check::{CaptureReader, Check, Prompt};
use super::front_matter::{aspect_of, fault_in};
use super::sample::{self, BODY_BYTES_PER_LAUNCH};
use super::text::Received;
use super::{Planner, loading};
use crate::collection::front_matter::as_boolean;
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::name_of;
use crate::gateway::script::{Action, Script};
use crate::host::file::Part;
use crate::host::recipes::{Field, NameRecipe};
use crate::host::template::fill;
use crate::transcript::EventKind;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;

/// Each turn sends all earlier ones again, so past this many a new launch is quicker.
const CALLS_PER_LAUNCH: usize = 40;
/// How many unchanged skills are called where each call costs a launch.
const MOST_LAUNCHES: usize = 4;

#[derive(Debug)]
struct SkillCalls(Vec<SkillCall>);

#[derive(Debug, Clone)]
struct SkillCall {
    skill: String,
    /// What the user types for it.
    name: String,
    kind: CallKind,
    /// Which prompt calls it, from 0.
    prompt: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum CallKind {
    /// By the name that the host has registered.
    Registered,
    /// Without its plugin's name in front.
    Short,
    /// The skill says `user-invocable: false`, so the call should bring nothing.
    Forbidden,
}

pub(super) fn is_for_users(skill: &Skill) -> bool {
    let field = skill.front_matter.get("user-invocable");
    field.and_then(as_boolean) != Some(false)
}

/// Whether a call of this skill has been seen not to bring its body.
pub(super) fn has_failed(skill: &str, facts: &Facts) -> bool {
    let call = facts.get(&Key::of_skill(skill, CheckKind::Name, Aspect::Loads));
    call.is_some_and(|fact| !matches!(fact, Fact::Works | Fact::Partly(_)))
        && call != Some(&Fact::UNFINISHED)
}

/// The name under which the host has registered a skill. The listing says it, unless the skill is
/// hidden.
fn registered_name(planner: &Planner, skill: &Skill) -> String {
    if let Some(listed) = planner.hints.listed_names.get(&skill.id) {
        return listed.clone();
    }
    let name = planner.set_up.name_of(skill, planner.host);
    let recipe = planner.host.recipes.name.as_ref();
    match name.strip_suffix(&skill.name) {
        Some(plugin) if recipe.is_some_and(|recipe| recipe.goes_by_folder) => {
            format!("{plugin}{}", name_of(&skill.place))
        }
        _ => name,
    }
}

/// A later prompt that calls a skill, for another check. `None` where no prompt can.
pub(super) fn prompt_calling(planner: &Planner, skill: &Skill) -> Option<Prompt> {
    let recipe = planner.host.recipes.name.as_ref()?;
    let can_call = recipe.call.is_some() && !recipe.model_asks && is_for_users(skill);
    let call = typed(recipe, &registered_name(planner, skill));
    can_call.then(|| Prompt::new(format!("{call} {}", arguments(0))))
}

pub(super) fn plan(planner: &mut Planner) {
    let host = planner.host;
    let Some(recipe) = &host.recipes.name else {
        return planner.lacks(CheckKind::Name);
    };
    let (callable, forbidden): (Vec<_>, Vec<_>) =
        planner.skills.iter().partition(|skill| is_for_users(skill));
    let is_cheap = recipe.takes_many || host.turns.stream.is_some();
    let mut taken = if is_cheap {
        callable.clone()
    } else {
        sample::of(&callable, MOST_LAUNCHES, &planner.hints.changed)
    };
    // A skill's hooks and grants last for the rest of the conversation.
    taken.sort_by_key(|skill| !sample::is_plain(skill));
    for aspect in [Aspect::Loads, Aspect::Text, Aspect::Arguments] {
        planner.claim_sample(CheckKind::Name, &aspect, &callable, &taken);
    }
    let call = |planner: &Planner, skill: &Skill, kind| SkillCall {
        skill: skill.id.clone(),
        name: registered_name(planner, skill),
        kind,
        prompt: 0,
    };
    let (mut calls, mut short_calls) = (Vec::new(), Vec::new());
    for skill in taken {
        let registered = call(planner, skill, CallKind::Registered);
        // Two plugins that share a name have it in their skills' IDs, and neither owns the short
        // one.
        let has_short = !skill.id.contains(':') && !skill.name.contains(char::is_whitespace);
        if recipe.takes_short && has_short && registered.name.contains(':') {
            planner.claim(skill, CheckKind::Name, Aspect::ShortName);
            let mut call = call(planner, skill, CallKind::Short);
            call.name.clone_from(&skill.name);
            short_calls.push((skill, call));
        }
        calls.push((skill, registered));
    }
    let supports_field = planner.supports(Field::UserInvocable);
    for skill in forbidden.into_iter().filter(|_| supports_field) {
        planner.claim(
            skill,
            CheckKind::FrontMatter,
            aspect_of(Field::UserInvocable),
        );
        calls.push((skill, call(planner, skill, CallKind::Forbidden)));
    }
    // A host may not send a body twice, so no launch calls a skill by both of its names.
    for calls in [calls, short_calls] {
        let most = if is_cheap { CALLS_PER_LAUNCH } else { 1 };
        let weight = |(skill, _): &(&Skill, SkillCall)| sample::weight_of(skill, most);
        for batch in sample::batches(calls, BODY_BYTES_PER_LAUNCH, weight) {
            let calls = batch.into_iter().map(|(_, call)| call).collect();
            planner.add(if is_cheap && !recipe.takes_many {
                in_turns(recipe, calls)
            } else {
                in_one_prompt(recipe, calls)
            });
        }
    }
}

/// A word among the arguments of a prompt that is in no other text.
fn word_of(prompt: usize) -> String {
    format!("parcel{prompt}of")
}

/// Two arguments, so that a host that fills in `$1` has something to put there. Each has the word,
/// because a skill may take only one of them.
fn arguments(prompt: usize) -> String {
    format!("{0}Monday {0}Thursday", word_of(prompt))
}

fn typed(recipe: &NameRecipe, name: &str) -> String {
    let call = recipe.call.as_deref().unwrap_or_default();
    fill(call, &[("name", name)])
}

fn in_one_prompt(recipe: &NameRecipe, calls: Vec<SkillCall>) -> Check {
    let mut script = Script::default();
    if recipe.model_asks {
        let demands = calls.iter().map(|call| Action::Demand(call.name.clone()));
        script = Script::of([demands.collect()]);
    }
    let names = calls.iter().map(|call| typed(recipe, &call.name)).join(" ");
    let args = recipe.args.iter();
    let args = args.map(|arg| fill(arg, &[("name", &calls[0].name)]));
    Check {
        prompts: vec![Prompt::new(format!("{names} {}", arguments(0)).trim())],
        first: Some(Part {
            args: args.collect(),
            ..Part::default()
        }),
        ..Check::new(CheckKind::Name, SkillCalls(calls), script)
    }
}

/// The first prompt calls nothing, so that a skill that forks cannot pass for the main
/// conversation.
fn in_turns(recipe: &NameRecipe, mut calls: Vec<SkillCall>) -> Check {
    let mut prompts = Vec::new();
    for (prompt, call) in (1..).zip(&mut calls) {
        call.prompt = prompt;
        let name = typed(recipe, &call.name);
        prompts.push(Prompt::new(format!("{name} {}", arguments(prompt))));
    }
    let mut check = Check::new(CheckKind::Name, SkillCalls(calls), Script::default());
    check.prompts.extend(prompts);
    check
}

impl CaptureReader for SkillCalls {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for (prompt, calls) in &self.0.iter().chunk_by(|call| call.prompt) {
            let with_prompt =
                capture.new_texts(|sent| sent.prompt == prompt && sent.calls_before == 0);
            let in_all = capture.new_texts(|sent| sent.prompt == prompt);
            let (sent, reached) = (capture.bodies_in(&with_prompt), capture.bodies_in(&in_all));
            let mut arrived = Vec::new();
            for call in calls {
                let skill = capture.skill(&call.skill);
                let key = |aspect| Key::of_skill(&skill.id, CheckKind::Name, aspect);
                let has_arrived = reached.contains(&skill.id);
                match call.kind {
                    CallKind::Forbidden => {
                        let field = Field::UserInvocable;
                        let fault = fault_in(skill, FindingCode::FieldIgnored, field);
                        let key =
                            Key::of_skill(&skill.id, CheckKind::FrontMatter, aspect_of(field));
                        facts.record(key, Fact::works_if(!has_arrived, fault));
                    }
                    CallKind::Short => {
                        let fact = if facts.get(&key(Aspect::Loads)) == Some(&Fact::Works) {
                            Fact::works_if(has_arrived, FindingCode::ShortNameFails)
                        } else {
                            Fact::NotObserved(Gap::Blocked)
                        };
                        facts.record(key(Aspect::ShortName), fact);
                    }
                    CallKind::Registered if has_arrived => {
                        let fact = if sent.contains(&skill.id) {
                            Fact::Works
                        } else {
                            Fact::Partly(FindingCode::CallSendsNoBody.into())
                        };
                        facts.record(key(Aspect::Loads), fact);
                        let word = word_of(prompt);
                        let has_arguments = in_all.iter().any(|text| text.contains(&word));
                        let (second, above) =
                            (format!("{word}Thursday"), skill.lines_before_body());
                        let has_hint = skill.front_matter.contains_key("argument-hint");
                        let fact = match super::arguments::shifted(&skill.body, &second, &in_all) {
                            Some(line) if has_hint => Fact::Broken(
                                Fault::from(FindingCode::ArgumentsShifted).at_line(above + line),
                            ),
                            _ => Fact::works_if(has_arguments, FindingCode::ArgumentsLost),
                        };
                        facts.record(key(Aspect::Arguments), fact);
                        arrived.push(skill);
                    }
                    CallKind::Registered => {
                        facts.record(key(Aspect::Loads), call.failure(capture));
                        for aspect in [Aspect::Text, Aspect::Arguments] {
                            facts.record(key(aspect), Fact::NotObserved(Gap::Blocked));
                        }
                    }
                }
            }
            let received = Received::of(&in_all, &capture.trial_folder);
            loading::record_text(CheckKind::Name, &arrived, &received, facts);
        }
    }
}

impl SkillCall {
    /// The fact of a call that brought no body.
    fn failure(&self, capture: &LaunchCapture) -> Fact {
        let skill = capture.skill(&self.skill);
        let mut commands = skill.inline_commands().peekable();
        // A load fails with its inline command, and that may be the trial's doing.
        if commands.peek().is_some() && self.was_refused_something(capture) {
            Fact::NotObserved(Gap::NeedsNetwork)
        } else if skill.needs_history() {
            Fact::NotObserved(Gap::InlineCommandFailed)
        } else if loading::waits_for_a_file(&capture.context.host, skill) {
            Fact::NotApplicable
        } else if commands.any(|command| super::arguments::are_in(command, skill)) {
            Fact::NotObserved(Gap::NeedsArguments)
        } else if self.name.contains(char::is_whitespace) {
            Fact::Broken(fault_in(skill, FindingCode::NameHasSpaces, "name"))
        } else if capture.context.host.hides(skill) {
            Fact::broken(FindingCode::Unreachable)
        } else {
            Fact::broken(FindingCode::CallFails)
        }
    }

    /// Whether the sandbox refused something from this call's prompt on. It is asked only now and
    /// then, so a refusal may be noted during a later prompt.
    fn was_refused_something(&self, capture: &LaunchCapture) -> bool {
        let mut prompt = 0;
        capture.transcript.events.iter().any(|event| {
            prompt += usize::from(matches!(event.kind, EventKind::Prompt { .. }));
            prompt >= self.prompt && matches!(event.kind, EventKind::Refused(_))
        })
    }
}
