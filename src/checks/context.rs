//! The way `context`: the set-up's other text arrives with the first request.

use std::collections::BTreeMap;

use super::capture::texts_of;
use super::text::{Received, SHORTEST_PIECE, lines_of};
use super::{LaunchCapture, Planner, Reader};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::{Amount, FindingCode};
use crate::verdict::ways::Way;

#[derive(Debug)]
struct FirstRequest {
    /// The text of each file of instructions, by its path.
    instructions: BTreeMap<String, String>,
}

pub(super) fn plan(planner: &mut Planner) {
    planner.plan.readers_of_loads.push(Box::new(FirstRequest {
        instructions: planner.set_up.instructions(),
    }));
}

impl Reader for FirstRequest {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(request) = capture.first_request() else {
            return;
        };
        let texts = texts_of(request);
        let received = Received::of(&texts, &capture.trial_folder);
        let key =
            |kind, name: &str, aspect| Key::new(Subject::new(kind, name), Way::Context, aspect);
        for (path, text) in &self.instructions {
            let lines: Vec<_> = long_lines(text).collect();
            let amount = amount_of(&lines, &received);
            if amount.got > 0 {
                let fact = fact_of(amount, FindingCode::InstructionsCut);
                facts.record(key(PartKind::Instructions, path, Aspect::Text), fact);
            }
        }
    }
}

fn long_lines(text: &str) -> impl Iterator<Item = String> {
    lines_of(text).filter(|line| line.len() >= SHORTEST_PIECE)
}

fn amount_of(lines: &[String], received: &Received) -> Amount {
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    let arrived = received.has_each(&lines).into_iter();
    Amount {
        got: arrived.filter(|has| *has).count(),
        of: lines.len(),
    }
}

fn fact_of(amount: Amount, code: FindingCode) -> Fact {
    if amount.got == amount.of {
        return Fact::Works;
    }
    Fact::Partly(Fault::from(code).with_amount(amount))
}
