//! The check `subagent`: the host's own subagent is shown the skills. `agents` has the set-up's.

use super::capture::LaunchCapture;
use super::check::{CaptureReader, Check};
use super::{Depth, Planner, conversation};
use crate::facts::Facts;
use crate::gateway::script::{Action, Script};
use crate::model_api::{Request, Role};
use crate::transcript::EventKind;
use crate::transcript::prompt::holds_prompt;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::timeline::Thread;

#[derive(Debug)]
struct BuiltInAgent;

pub(super) fn plan(planner: &mut Planner) {
    if planner.host.tools.agent.is_empty() {
        return planner.lacks(CheckKind::Subagent);
    }
    if planner.depth != Depth::Everything {
        return;
    }
    conversation::claim_listing(planner, CheckKind::Subagent);
    let delegate = Action::Delegate {
        agent: None,
        brief: brief(0),
    };
    let script = Script::delegating(vec![delegate]);
    planner.add(Check::new(CheckKind::Subagent, BuiltInAgent, script));
}

/// What the subagent with this number in its launch is asked.
pub(super) fn brief(number: usize) -> String {
    format!("You are helper number {number} of a check. There is no task.")
}

/// The first request of the subagent with this number, of the `count` that a launch asked for.
pub(super) fn request_of(capture: &LaunchCapture, number: usize, count: usize) -> Option<&Request> {
    let brief = brief(number);
    let has_brief = |text: &str| holds_prompt(text, &brief);
    let mut aside = None;
    for event in &capture.transcript.events {
        let EventKind::Request(event) = &event.kind else {
            continue;
        };
        let request = &capture.requests[&event.number];
        let is_briefed = || request.texts_of(Role::User).any(has_brief);
        match event.thread {
            // Codex does not send a brief as text, and so is asked for one agent at a time.
            Thread::Subagent(_) if count == 1 || is_briefed() => return Some(request),
            // An agent that has no tool can look like a side request. So does the one in which
            // Gemini CLI picks the agent's model, which comes first.
            Thread::Side if is_briefed() => aside = Some(request),
            _ => {}
        }
    }
    aside
}

impl CaptureReader for BuiltInAgent {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        if let Some(request) = request_of(capture, 0, 1) {
            conversation::record_listing(CheckKind::Subagent, request, capture, facts);
        }
    }
}
