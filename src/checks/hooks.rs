//! The hooks of plugins and of a repository.

use std::collections::BTreeMap;

use serde_json::Value;

use super::capture::texts_of;
use super::text::{Received, SHORTEST_PIECE, lines_of, without_folder};
use super::{LaunchCapture, Planner, Reader};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::host::log::LogEntry;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::{Amount, FindingCode};
use crate::verdict::ways::Way;

#[derive(Debug)]
struct HookText;

pub(super) fn plan(planner: &mut Planner) {
    planner.plan.readers_of_loads.push(Box::new(HookText));
}

impl Reader for HookText {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(request) = capture.first_request() else {
            return;
        };
        let received = Received::of(&texts_of(request), &capture.trial_folder);
        for (event, lines) in hook_output(capture) {
            let lines: Vec<_> = lines.iter().map(String::as_str).collect();
            let got = received
                .has_each(&lines)
                .into_iter()
                .filter(|has| *has)
                .count();
            let amount = Amount {
                got,
                of: lines.len(),
            };
            let fact = if got == amount.of {
                Fact::Works
            } else {
                Fact::Partly(Fault::from(FindingCode::HookTextCut).with_amount(amount))
            };
            facts.record(
                Key::new(
                    Subject::new(PartKind::Hook, event),
                    Way::Context,
                    Aspect::Text,
                ),
                fact,
            );
        }
    }
}

fn long_lines(text: &str) -> impl Iterator<Item = String> {
    lines_of(text).filter(|line| line.len() >= SHORTEST_PIECE)
}

/// The lines that the hooks of each event printed for the model, by the host's log.
fn hook_output(capture: &LaunchCapture) -> BTreeMap<&str, Vec<String>> {
    let mut by_event = BTreeMap::<_, Vec<_>>::new();
    for entry in capture.log_entries() {
        if let LogEntry::HookOutput { name, text } = entry {
            let lines = lines_for_model(&without_folder(text, &capture.trial_folder));
            by_event.entry(name.as_str()).or_default().extend(lines);
        }
    }
    by_event
}

/// The lines of a hook's output that are meant for the model. In JSON, that is one field.
fn lines_for_model(output: &str) -> Vec<String> {
    match serde_json::from_str::<Value>(output) {
        Ok(fields @ Value::Object(_)) => {
            let context = &fields["hookSpecificOutput"]["additionalContext"];
            long_lines(context.as_str().unwrap_or_default()).collect()
        }
        _ => long_lines(output).collect(),
    }
}
