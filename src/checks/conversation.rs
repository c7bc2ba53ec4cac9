//! The ways `compaction` and `resume`: the skills are still there later in a conversation.

use super::capture::{LaunchCapture, texts_of};
use super::check::{Check, Prompt, Reader};
use super::{Depth, Planner, sample};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::gateway::script::{Action, Script};
use crate::model_api::{Request, Role};
use crate::transcript::prompt::holds_prompt;
use crate::verdict::Names;
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

const LAST_PROMPT: &str = "This is the last prompt of the check. There is still no task.";

/// Reads the last request of a conversation. `skill` is the one that was loaded at its start.
#[derive(Debug)]
struct Later {
    way: Way,
    skill: Option<String>,
}

/// Claims that each skill which the host offers is still listed at this point of a conversation.
pub(super) fn claim_listing(planner: &mut Planner, way: Way) {
    for skill in planner.set_up.collection().skills.values() {
        if planner.host.hides(skill) {
            planner.settle(skill, way, Aspect::Listed, Fact::NotApplicable);
        } else {
            planner.claim(skill, way, Aspect::Listed);
        }
    }
}

/// A check of the conversation that `script` begins, with its claims.
fn check_of(planner: &mut Planner, way: Way, skill: Option<&Skill>, script: Script) -> Check {
    claim_listing(planner, way);
    if let Some(skill) = skill {
        planner.claim(skill, way, Aspect::Loads);
    }
    let skill = skill.map(|skill| skill.id.clone());
    Check::new(way, Later { way, skill }, script)
}

pub(super) fn plan(planner: &mut Planner) {
    if planner.depth != Depth::Everything {
        return;
    }
    let host = planner.host;
    let offered = planner.offered().into_iter();
    let skill = offered.min_by_key(|skill| !sample::is_plain(skill));
    let loads = skill
        .iter()
        .map(|skill| Action::Load(skill.id.clone()))
        .collect();
    // The command leaves a call in the conversation even where no skill is listed.
    let script = Script::of([loads, vec![Action::Shell("true".into())]]);
    if let Some(recipe) = &host.ways.compaction {
        let mut check = check_of(planner, Way::Compaction, skill, script.clone());
        check.prompts.extend(recipe.prompt.iter().map(Prompt::new));
        check.prompts.push(Prompt::new(LAST_PROMPT));
        check.later.clone_from(&recipe.later);
        planner.add(check);
    } else {
        planner.lacks(Way::Compaction);
    }
    if host.turns.resume.is_some() {
        let mut check = check_of(planner, Way::Resume, skill, script);
        check.prompts.push(Prompt {
            text: LAST_PROMPT.to_owned(),
            needs_new_process: true,
        });
        planner.add(check);
    } else {
        planner.lacks(Way::Resume);
    }
}

impl Reader for Later {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let way = self.way;
        let sent = capture.sent();
        let has_last_prompt = |request: &&Request| {
            request
                .texts_of(Role::User)
                .any(|text| holds_prompt(text, LAST_PROMPT))
        };
        let last = sent.iter().map(|sent| sent.whole).rfind(has_last_prompt);
        let calls_made = sent
            .iter()
            .filter(|sent| sent.prompt == 0)
            .map(|sent| sent.calls_before)
            .max();
        // A summary takes the place of the model's calls, and a resumed conversation still has them.
        let has_happened = |request: &&Request| {
            let has_every_call = Some(request.calls().count()) >= calls_made;
            has_every_call == (way == Way::Resume)
        };
        let Some(request) = last.filter(has_happened) else {
            return;
        };
        record_listing(way, request, capture, facts);
        if let Some(skill) = &self.skill {
            let has_stayed = capture.bodies_in(&texts_of(request)).contains(skill);
            let fact = Fact::works_if(has_stayed, FindingCode::BodyLostLater);
            facts.record(Key::of_skill(skill, way, Aspect::Loads), fact);
        }
    }
}

/// Records for each skill that was listed at the start whether this request lists it too.
pub(super) fn record_listing(
    way: Way,
    request: &Request,
    capture: &LaunchCapture,
    facts: &mut Facts,
) {
    let entries = capture.listing_in(request).into_iter();
    let still_listed: Names = entries.filter_map(|entry| entry.skill).collect();
    for skill in capture.listed.keys() {
        let fact = Fact::works_if(still_listed.contains(skill), FindingCode::NotListedLater);
        facts.record(Key::of_skill(skill, way, Aspect::Listed), fact);
    }
}
