//! The ways `compaction` and `resume`: the skills are still there later in a conversation.

use super::exercise::{Exercise, Prompt, Purpose};
use super::record::{Aspect, Fact, Grade, Record};
use super::recording::{Recording, texts_of};
use super::{Depth, Planner, sample};
use crate::gateway::script::{Action, Script};
use crate::model_api::{Request, Role};
use crate::transcript::prompt::holds_prompt;
use crate::verdict::Names;
use crate::verdict::ways::Way;

const LAST_PROMPT: &str = "This is the last prompt of the check. There is still no task.";

pub(super) fn plan(planner: &mut Planner) {
    if planner.depth != Depth::Everything {
        return;
    }
    let host = planner.host;
    let offered = planner.offered().into_iter();
    let skill = offered
        .min_by_key(|skill| !sample::is_plain(skill))
        .map(|skill| skill.id.clone());
    let loads = skill.iter().cloned().map(Action::Load).collect();
    // The command leaves a call in the conversation even where no skill is listed.
    let script = Script::of([loads, vec![Action::Shell("true".into())]]);
    if let Some(recipe) = &host.ways.compaction {
        let mut exercise = Exercise::new(Purpose::Compaction(skill.clone()), script.clone());
        exercise
            .prompts
            .extend(recipe.prompt.iter().map(Prompt::new));
        exercise.prompts.push(Prompt::new(LAST_PROMPT));
        exercise.later.clone_from(&recipe.later);
        planner.add(exercise);
    } else {
        planner.lacks(Way::Compaction);
    }
    if host.turns.resume.is_some() {
        let mut exercise = Exercise::new(Purpose::Resume(skill), script);
        exercise.prompts.push(Prompt {
            text: LAST_PROMPT.to_owned(),
            needs_new_process: true,
        });
        planner.add(exercise);
    } else {
        planner.lacks(Way::Resume);
    }
}

/// `skill` is the one that was loaded at the start.
pub(super) fn read(way: Way, skill: &Option<String>, recording: &Recording, record: &mut Record) {
    let sent = recording.sent();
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
        record.unobserved.insert(way);
        return;
    };
    note_listing(way, request, recording, record);
    let texts = texts_of(request);
    if let Some(skill) = skill.as_ref().filter(|skill| record.loads(skill)) {
        let fact = if recording.bodies_in(&texts).contains(skill) {
            Fact::works("once loaded, its body stays")
        } else {
            Fact::new(Grade::Broken, "once loaded, its body does not stay")
        };
        record.note(way, skill, Aspect::Body, fact);
    }
    record.add_text(way, &texts, recording);
}

/// Notes for each skill that was listed at the start whether this request lists it too.
pub(super) fn note_listing(
    way: Way,
    request: &Request,
    recording: &Recording,
    record: &mut Record,
) {
    let entries = recording.listing_in(request).into_iter();
    let still_listed: Names = entries.filter_map(|entry| entry.skill).collect();
    let (place, remedy) = match way {
        Way::Subagent => (
            "in a subagent",
            "name it in the agent's own definition, or load it first",
        ),
        Way::Compaction => ("after compaction", "call it by name there"),
        _ => ("in a resumed conversation", "call it by name there"),
    };
    for skill in recording.listed.keys() {
        let fact = if still_listed.contains(skill) {
            Fact::works(format!("it is listed {place}"))
        } else {
            Fact::broken(format!("it is not listed {place}"), remedy)
        };
        record.note(way, skill, Aspect::Listed, fact);
    }
}
