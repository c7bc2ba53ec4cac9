//! The way `name`: the user calls a skill, with arguments. For a hidden skill it is the only way.

use itertools::Itertools;

use super::capture::LaunchCapture;
use super::check::{Check, Prompt, Reader};
use super::text::Received;
use super::{Depth, Planner, loading, sample};
use crate::collection::front_matter::as_boolean;
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::gateway::script::{Action, Script};
use crate::host::file::Part;
use crate::host::recipes::NameRecipe;
use crate::host::template::fill;
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

/// The most skills that are called, where each call costs a turn, and where it costs a launch.
const MOST_TURNS: usize = 24;
const MOST_LAUNCHES: usize = 4;

#[derive(Debug)]
struct Calls(Vec<Call>);

#[derive(Debug)]
struct Call {
    skill: String,
    /// Which prompt calls it, from 0.
    prompt: usize,
    /// A word among its arguments that is in no other text.
    word: String,
}

pub(super) fn plan(planner: &mut Planner) {
    let host = planner.host;
    let Some(recipe) = &host.ways.name else {
        return planner.lacks(Way::Name);
    };
    let mut callable = planner.skills.clone();
    callable.retain(|skill| {
        let is_for_users = skill.front_matter.get("user-invocable");
        is_for_users.and_then(as_boolean) != Some(false)
    });
    if planner.depth != Depth::Everything {
        callable.retain(|skill| sample::is_hidden_anywhere(skill) || !sample::is_plain(skill));
    }
    let is_cheap = recipe.takes_many || host.turns.stream.is_some();
    let most = if is_cheap { MOST_TURNS } else { MOST_LAUNCHES };
    let skills = sample::of(&callable, most, sample::is_hidden_anywhere);
    planner.claim_sample(Way::Name, &Aspect::Loads, &callable, &skills);
    let named = skills
        .iter()
        .map(|skill| (*skill, planner.set_up.name_of(skill, host)));
    let named: Vec<_> = named.collect();
    if named.is_empty() {
        return;
    }
    if recipe.takes_many {
        planner.add(in_one_prompt(recipe, &named));
    } else if is_cheap {
        planner.add(in_turns(recipe, &named));
    } else {
        for one in named {
            planner.add(in_one_prompt(recipe, &[one]));
        }
    }
}

/// Two arguments, so that a host that fills in `$1` has something to put there.
fn arguments(number: usize) -> (String, String) {
    let word = format!("parcel{number}of");
    (format!("{word} Thursday"), word)
}

fn call_of(recipe: &NameRecipe, name: &str) -> String {
    fill(
        recipe.call.as_deref().unwrap_or_default(),
        &[("name", name)],
    )
}

fn in_one_prompt(recipe: &NameRecipe, named: &[(&Skill, String)]) -> Check {
    let (arguments, word) = arguments(0);
    let call = |(skill, _): &(&Skill, String)| Call {
        skill: skill.id.clone(),
        prompt: 0,
        word: word.clone(),
    };
    let mut script = Script::default();
    if recipe.model_asks {
        let demands = named.iter().map(|(_, name)| Action::Demand(name.clone()));
        script = Script::of([demands.collect()]);
    }
    let mut check = Check::new(Way::Name, Calls(named.iter().map(call).collect()), script);
    let calls = named
        .iter()
        .map(|(_, name)| call_of(recipe, name))
        .join(" ");
    check.prompts = vec![Prompt::new(format!("{calls} {arguments}").trim())];
    let args = recipe
        .args
        .iter()
        .map(|arg| fill(arg, &[("name", &named[0].1)]));
    check.first = Some(Part {
        args: args.collect(),
        ..Part::default()
    });
    check
}

/// The first prompt calls nothing, so that a skill that forks cannot pass for the main
/// conversation.
fn in_turns(recipe: &NameRecipe, named: &[(&Skill, String)]) -> Check {
    let (mut calls, mut prompts) = (Vec::new(), Vec::new());
    for (prompt, (skill, name)) in (1..).zip(named) {
        let (arguments, word) = arguments(prompt);
        prompts.push(Prompt::new(format!(
            "{} {arguments}",
            call_of(recipe, name)
        )));
        let skill = skill.id.clone();
        calls.push(Call {
            skill,
            prompt,
            word,
        });
    }
    let mut check = Check::new(Way::Name, Calls(calls), Script::default());
    check.prompts.extend(prompts);
    check
}

impl Reader for Calls {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for (prompt, calls) in &self.0.iter().chunk_by(|call| call.prompt) {
            let with_prompt =
                capture.new_texts(|sent| sent.prompt == prompt && sent.calls_before == 0);
            let in_all = capture.new_texts(|sent| sent.prompt == prompt);
            let (sent, reached) = (capture.bodies_in(&with_prompt), capture.bodies_in(&in_all));
            let mut arrived = Vec::new();
            for Call { skill, word, .. } in calls {
                let key = |aspect| Key::of_skill(skill, Way::Name, aspect);
                let fact = if sent.contains(skill) {
                    Fact::Works
                } else if reached.contains(skill) {
                    Fact::Partly(FindingCode::CallSendsNoBody.into())
                } else if capture.context.host.hides(capture.skill(skill)) {
                    Fact::broken(FindingCode::Unreachable)
                } else {
                    Fact::broken(FindingCode::CallFails)
                };
                facts.record(key(Aspect::Loads), fact);
                if reached.contains(skill) {
                    let has_arguments = in_all.iter().any(|text| text.contains(word));
                    let fact = Fact::works_if(has_arguments, FindingCode::ArgumentsLost);
                    facts.record(key(Aspect::Arguments), fact);
                    arrived.push(capture.skill(skill));
                }
            }
            let received = Received::of(&in_all, &capture.trial_folder);
            loading::record_text(Way::Name, &arrived, &received, facts);
        }
    }
}
