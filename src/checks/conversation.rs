//! The checks `compaction` and `resume`: the skills are still there later in a conversation.
//!
//! A conversation loads some skills, and is then summarised, resumed, or first resumed and then
//! summarised. The request after each of these should still list every skill, and have the text of
//! those that were loaded.

use super::capture::{LaunchCapture, texts_of};
use super::check::{CaptureReader, Check, Prompt};
use super::sample::{self, BODY_BYTES_PER_LAUNCH};
use super::text::Received;
use super::{Planner, by_name, front_matter, loading};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::gateway::script::{Action, Script};
use crate::host::Host;
use crate::host::recipes::{Field, KeptText};
use crate::model_api::{Request, Role};
use crate::transcript::prompt::holds_prompt;
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;

/// Each conversation costs about two launches. Those that have a changed skill do not count.
const MOST_CONVERSATIONS: usize = 4;
const SKILLS_PER_CONVERSATION: usize = 100;

/// A point of a conversation at which the skills are looked for.
#[derive(Debug, Clone, Copy, PartialEq)]
enum After {
    Compaction,
    Resume,
    /// A resume, and then compaction.
    Both,
}

/// Reads one conversation.
#[derive(Debug)]
struct LaterRequests {
    points: Vec<After>,
    /// The IDs of the skills that it loads.
    skills: Vec<String>,
}

impl After {
    fn check_kind(self) -> CheckKind {
        match self {
            Self::Compaction | Self::Both => CheckKind::Compaction,
            Self::Resume => CheckKind::Resume,
        }
    }

    /// The aspect for a skill's entry, and the code for its loss.
    fn entry(self) -> (Aspect, FindingCode) {
        match self {
            Self::Both => (Aspect::ListedAfterBoth, FindingCode::NotListedAfterBoth),
            _ => (Aspect::Listed, FindingCode::NotListedLater),
        }
    }

    /// The same for its loaded text.
    fn text(self) -> (Aspect, FindingCode) {
        match self {
            Self::Both => (Aspect::LoadedAfterBoth, FindingCode::BodyLostAfterBoth),
            _ => (Aspect::Loads, FindingCode::BodyLostLater),
        }
    }

    /// The prompt whose request is read.
    fn prompt(self) -> &'static str {
        match self {
            Self::Resume => "This prompt takes the check up again. There is still no task.",
            _ => "This is the last prompt of the check. There is still no task.",
        }
    }
}

/// Claims that each skill which the host offers is still listed at this point of a conversation.
pub(super) fn claim_listing(planner: &mut Planner, check_kind: CheckKind) {
    claim_entries(planner, check_kind, &Aspect::Listed);
}

fn claim_entries(planner: &mut Planner, check_kind: CheckKind, aspect: &Aspect) {
    for skill in planner.set_up.collection().skills.values() {
        if planner.host.hides(skill) {
            planner.settle(skill, check_kind, aspect.clone(), Fact::NotApplicable);
        } else {
            planner.claim(skill, check_kind, aspect.clone());
        }
    }
}

/// The points of each conversation that this host can hold.
fn conversations(planner: &mut Planner) -> Vec<Vec<After>> {
    let host = planner.host;
    let mut conversations = Vec::new();
    let can_compact = host.recipes.compaction.is_some();
    if can_compact {
        conversations.push(vec![After::Compaction]);
    } else {
        planner.lacks(CheckKind::Compaction);
    }
    if host.turns.resume.is_none() {
        planner.lacks(CheckKind::Resume);
    } else if can_compact && host.turns.stream.is_some() {
        conversations.push(vec![After::Resume, After::Both]);
    } else {
        // Each prompt takes a new process here, so compaction has come after a resume already.
        conversations.push(vec![After::Resume]);
    }
    conversations
}

/// Shares the skills out among conversations. For compaction alone, a host that keeps only so much
/// text gets no more than it has room for.
fn batches<'a>(host: &Host, points: &[After], skills: Vec<&'a Skill>) -> Vec<Vec<&'a Skill>> {
    match kept_text(host).filter(|_| points == [After::Compaction]) {
        Some(keeps) => sample::batches(skills, keeps.bytes_in_all, |skill| {
            let least = keeps.bytes_in_all / SKILLS_PER_CONVERSATION;
            skill.body.len().min(keeps.bytes_of_each).max(least)
        }),
        None => sample::batches(skills, BODY_BYTES_PER_LAUNCH, |skill| {
            sample::weight_of(skill, SKILLS_PER_CONVERSATION)
        }),
    }
}

fn kept_text(host: &Host) -> Option<&KeptText> {
    host.recipes.compaction.as_ref()?.keeps.as_ref()
}

pub(super) fn plan(planner: &mut Planner) {
    let (host, changed) = (planner.host, &planner.hints.changed);
    let can_fork = planner.supports(Field::Context);
    let can_call = host.turns.stream.is_some();
    let mut skills = planner.skills.clone();
    // A fork's text is never in the conversation, and a hidden skill's only after a call.
    skills.retain(|skill| !(can_fork && front_matter::forks(skill)));
    skills.retain(|skill| {
        !host.hides(skill) || (can_call && by_name::prompt_calling(planner, skill).is_some())
    });
    for points in conversations(planner) {
        let mut batches = batches(host, &points, sample::in_order(&skills, changed));
        let is_changed = |skill: &&Skill| changed.contains(&skill.id);
        let with_changes = batches.iter().filter(|batch| batch.iter().all(is_changed));
        batches.truncate(MOST_CONVERSATIONS + with_changes.count());
        if batches.is_empty() {
            batches.push(Vec::new());
        }
        let taken = batches.concat();
        for point in &points {
            claim_entries(planner, point.check_kind(), &point.entry().0);
            planner.claim_sample(point.check_kind(), &point.text().0, &skills, &taken);
        }
        for batch in batches {
            planner.add(check_of(planner, &points, &batch));
        }
    }
}

fn check_of(planner: &Planner, points: &[After], skills: &[&Skill]) -> Check {
    let host = planner.host;
    let (hidden, offered): (Vec<&Skill>, Vec<_>) =
        skills.iter().partition(|skill| host.hides(skill));
    let loads = offered.iter().map(|skill| Action::Load(skill.id.clone()));
    // The command leaves a call in the conversation even where no skill is listed.
    let script = Script::of([vec![Action::Shell("true".into())], loads.collect()]);
    let later = LaterRequests {
        points: points.to_vec(),
        skills: skills.iter().map(|skill| skill.id.clone()).collect(),
    };
    let mut check = Check::new(points[0].check_kind(), later, script);
    let calls = hidden.into_iter();
    let calls = calls.filter_map(|skill| by_name::prompt_calling(planner, skill));
    check.prompts.extend(calls);
    for point in points {
        if let Some(recipe) = &host.recipes.compaction
            && *point != After::Resume
        {
            check.prompts.extend(recipe.prompt.iter().map(Prompt::new));
            check.later.clone_from(&recipe.later);
        }
        check.prompts.push(Prompt {
            text: point.prompt().to_owned(),
            needs_new_process: *point == After::Resume,
        });
    }
    check
}

/// The request at this point of a conversation, if the host did resume or summarise it.
fn request_at(point: After, capture: &LaunchCapture) -> Option<&Request> {
    let sent = capture.sent();
    let at_first_prompt = sent.iter().filter(|sent| sent.prompt == 0);
    let calls_made = at_first_prompt.map(|sent| sent.calls_before).max();
    let mut with_prompt = sent.iter().map(|sent| sent.whole).filter(|request| {
        let mut texts = request.texts_of(Role::User);
        texts.any(|text| holds_prompt(text, point.prompt()))
    });
    let request = match point {
        After::Resume => with_prompt.next(),
        After::Compaction | After::Both => with_prompt.next_back(),
    }?;
    // A summary takes the place of the model's calls, and a resumed conversation still has them.
    let has_every_call = Some(request.calls().count()) >= calls_made;
    (has_every_call == (point == After::Resume)).then_some(request)
}

impl CaptureReader for LaterRequests {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let loaded = capture.bodies_in(&capture.new_texts(|_| true));
        for &point in &self.points {
            let Some(request) = request_at(point, capture) else {
                continue;
            };
            let listed = still_listed(request, capture);
            for id in capture.listed.keys() {
                let (aspect, code) = point.entry();
                let fact = Fact::works_if(listed.contains(id), code);
                record(point, (id, aspect), fact, facts);
            }
            let texts = texts_of(request);
            let mut stayed = capture.bodies_in(&texts);
            let received = Received::of(&texts, &capture.trial_folder);
            // What is left of a cut body may have nothing that tells it from a near copy.
            let has_start = |id: &&String| loading::has_start(capture.skill(id), &received);
            stayed.extend(self.skills.iter().filter(has_start).cloned());
            // This conversation has more skills than such a host keeps, so it may push some out.
            let is_full = point == After::Both
                && kept_text(&capture.context.host).is_some()
                && !stayed.is_empty();
            for id in &self.skills {
                let (aspect, code) = point.text();
                let fact = if stayed.contains(id) {
                    what_stayed(capture.skill(id), &received, facts)
                } else if is_full {
                    Fact::NotObserved(Gap::NotSampled)
                } else if loaded.contains(id) {
                    Fact::broken(code)
                } else if by_name::has_failed(id, facts) {
                    Fact::NotObserved(Gap::Blocked)
                } else {
                    continue;
                };
                record(point, (id, aspect), fact, facts);
            }
        }
    }
}

/// The fact of a skill of whose text much is still there.
fn what_stayed(skill: &Skill, received: &Received, facts: &Facts) -> Fact {
    let at_first = [CheckKind::Tool, CheckKind::Name]
        .map(|check_kind| Key::of_skill(&skill.id, check_kind, Aspect::Text));
    let mut at_first = at_first.iter().filter_map(|key| facts.get(key));
    let was_whole = at_first.find(|fact| **fact != Fact::NotApplicable) == Some(&Fact::Works);
    match loading::cut_at(skill, received).filter(|_| was_whole) {
        Some(line) => Fact::Partly(Fault::from(FindingCode::BodyCutLater).at_line(line)),
        None => Fact::Works,
    }
}

/// Records a fact. What compaction or a resume loses alone is not said again of both together.
fn record(point: After, (id, aspect): (&str, Aspect), mut fact: Fact, facts: &mut Facts) {
    let alone = match aspect {
        Aspect::ListedAfterBoth => Some(Aspect::Listed),
        Aspect::LoadedAfterBoth => Some(Aspect::Loads),
        _ => None,
    };
    let is_already_reported = itertools::iproduct!(
        [CheckKind::Compaction, CheckKind::Resume],
        alone
    )
    .any(|(check_kind, alone)| {
        let before = facts.get(&Key::of_skill(id, check_kind, alone));
        matches!(
            (before, &fact),
            (Some(Fact::Broken(_)), Fact::Broken(_)) | (Some(Fact::Partly(_)), Fact::Partly(_))
        )
    });
    if is_already_reported {
        fact = Fact::NotObserved(Gap::Blocked);
    }
    facts.record(Key::of_skill(id, point.check_kind(), aspect), fact);
}

fn still_listed(request: &Request, capture: &LaunchCapture) -> Names {
    let entries = capture.listing_in(request).into_iter();
    entries.filter_map(|entry| entry.skill).collect()
}

/// Records for each skill that was listed at the start whether this request lists it too.
pub(super) fn record_listing(
    check_kind: CheckKind,
    request: &Request,
    capture: &LaunchCapture,
    facts: &mut Facts,
) {
    let listed = still_listed(request, capture);
    for skill in capture.listed.keys() {
        let fact = Fact::works_if(listed.contains(skill), FindingCode::NotListedLater);
        facts.record(Key::of_skill(skill, check_kind, Aspect::Listed), fact);
    }
}
