//! What a trial's requests show, and when its conversation has gone far enough.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::api::Request;
use super::prompt::{holds_prompt, without_prompt};
use crate::collection::bodies::Sighting;
use crate::host::Host;
use crate::host::calls::{Call, Subject, Surroundings, Testimony};
use crate::host::listing::{self, Reading};
use crate::verdict::Names;
use crate::verdict::codes::Reason;
use crate::verdict::policy::Routing;
use crate::verdict::receipt::Usage;

/// Left alone, some hosts retry a failing provider for minutes.
const FAILURES_IN_A_ROW: u32 = 3;
/// A host may answer each 400 by leaving out one more optional feature, until a proxy takes its request.
const REWORDINGS: u32 = 20;
/// Titles, warm-ups and token counts, for each turn that is allowed.
const REQUESTS_PER_TURN: u32 = 20;
const MAX_MODEL_CHARS: usize = 128;

#[derive(Debug, Clone)]
pub struct Terms {
    pub prompt: String,
    pub surroundings: Surroundings,
    pub routing: Option<Routing>,
    /// End at the first request after a load that shows no further load.
    pub ends_early: bool,
    pub max_turns: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Admission {
    /// The conversation.
    Turn,
    /// A subagent's part in it, which does not use up a case's window.
    SubTurn,
    /// A title, a warm-up, a router.
    Side,
    /// The gateway has ended the conversation, and forwards nothing more.
    Over,
}

impl Admission {
    pub fn is_turn(self) -> bool {
        matches!(self, Self::Turn | Self::SubTurn)
    }
}

/// How one request for the model ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Final,
    WantsTools,
    Failed(Reason),
    /// The host did not wait for the end.
    Abandoned,
}

pub struct Wire {
    pub subject: Arc<Subject>,
    pub host: Arc<Host>,
    terms: Terms,
    /// None until the conversation's first request.
    pub reading: Option<Reading>,
    pub model: Option<String>,
    pub testimony: Testimony,
    /// Bodies that the host sent unasked, as it does for `/name` in a prompt. Its log shows none of them.
    pub preloaded: Names,
    /// The last turn's.
    pub ending: Option<Ending>,
    /// Why a request outside the conversation failed.
    pub side_failure: Option<Reason>,
    /// Why the gateway stopped a conversation that was not finished.
    pub halted: Option<Reason>,
    /// What went wrong upstream, in words that hold nothing of the user's.
    pub trouble: Option<String>,
    /// The model has said or called something.
    pub has_spoken: bool,
    pub has_calls: bool,
    pub usage: Usage,
    pub requests: u32,
    pub in_flight: u32,
    /// The text in which the host first sent the prompt.
    opening: Option<String>,
    closed: bool,
    turns: u32,
    sub_turns: u32,
    failures: u32,
    bad_requests: u32,
    loads_at_last_turn: usize,
}

impl Wire {
    pub fn new(subject: Arc<Subject>, host: Arc<Host>, terms: Terms) -> Self {
        Self {
            subject,
            host,
            terms,
            reading: None,
            model: None,
            testimony: Testimony::default(),
            preloaded: Names::new(),
            ending: None,
            side_failure: None,
            halted: None,
            trouble: None,
            has_spoken: false,
            has_calls: false,
            usage: Usage::default(),
            requests: 0,
            in_flight: 0,
            opening: None,
            closed: false,
            turns: 0,
            sub_turns: 0,
            failures: 0,
            bad_requests: 0,
            loads_at_last_turn: 0,
        }
    }

    pub fn count_request(&mut self) -> u32 {
        self.requests = self.requests.saturating_add(1);
        if self.requests
            > self
                .terms
                .max_turns
                .saturating_add(1)
                .saturating_mul(REQUESTS_PER_TURN)
        {
            self.halt(Reason::TurnLimit);
        }
        self.requests
    }

    pub(super) fn count_bad_request(&mut self) {
        self.bad_requests += 1;
    }

    pub fn halt(&mut self, reason: Reason) {
        if !self.closed {
            self.halted.get_or_insert(reason);
        }
    }

    pub fn is_over(&self) -> bool {
        self.closed || self.halted.is_some()
    }

    /// Reads the request, and says what is to become of it.
    pub(super) fn admit(&mut self, request: &Request, can_pay: bool) -> Admission {
        if self.is_over() {
            return Admission::Over;
        }
        let has_tools = !request.tools.is_empty();
        let mut with_prompt = request
            .user
            .iter()
            .filter(|text| has_tools && holds_prompt(text, &self.terms.prompt));
        let is_turn = with_prompt.clone().next().is_some()
            || (has_tools && self.reading.is_some() && !request.calls.is_empty());
        // A subagent's brief can quote the prompt, but is not the message that the conversation began with.
        let is_conversation = with_prompt
            .any(|text| self.opening.get_or_insert_with(|| text.trim().to_owned()) == text.trim());
        // What the user typed is not something that the host delivered.
        let unprompted = request
            .user
            .iter()
            .flat_map(|text| without_prompt(text, &self.terms.prompt));
        let texts: Vec<_> = request.context.iter().copied().chain(unprompted).collect();
        self.witness(request, &texts);
        self.has_calls |= !request.calls.is_empty();
        if is_conversation && self.reading.is_none() {
            self.model = request
                .model
                .map(|model| model.chars().take(MAX_MODEL_CHARS).collect());
            self.preloaded = self.testimony.loaded.keys().cloned().collect();
        }
        if is_conversation {
            self.read_listing(&texts);
        }
        if is_turn && self.has_seen_enough(is_conversation) {
            self.closed = true;
            self.ending = Some(Ending::Final);
        } else if is_turn && self.turns + self.sub_turns >= self.terms.max_turns {
            self.halt(Reason::TurnLimit);
        } else if !can_pay {
            self.halt(Reason::BudgetSpent);
        }
        match is_turn {
            _ if self.is_over() => Admission::Over,
            true => {
                self.loads_at_last_turn = self.testimony.loaded.len();
                if is_conversation {
                    Admission::Turn
                } else {
                    Admission::SubTurn
                }
            }
            false => Admission::Side,
        }
    }

    /// A host can hold its listing back for a turn, as when it takes the prompt for a command.
    fn read_listing(&mut self, texts: &[&str]) {
        let lacks_skills = |reading: &Reading| {
            reading
                .discovery
                .listing()
                .is_some_and(|seen| !seen.missing.is_empty())
        };
        if self.reading.as_ref().is_none_or(lacks_skills) {
            let reading = listing::read(&self.host, &self.subject.collection, texts);
            if self.reading.is_none()
                || (reading.discovery.listing().is_some() && !lacks_skills(&reading))
            {
                self.reading = Some(reading);
            }
        }
    }

    fn witness(&mut self, request: &Request, texts: &[&str]) {
        let (bodies, host) = (&self.subject.bodies, &self.host);
        let mut sighting = bodies.scan(texts.iter().copied());
        let mut outputs = BTreeMap::<&str, Sighting>::new();
        for (id, texts) in &request.results {
            let output = bodies.scan(texts.iter().copied());
            sighting.extend(output.clone());
            outputs.entry(id).or_default().extend(output);
        }
        let calls = request.calls.iter().map(|made| {
            let loads = host
                .tools
                .skill_asked_for(made.tool, &made.input)
                .map(str::to_owned);
            let mut call = Call {
                loads,
                output: outputs.get(made.id).cloned().unwrap_or_default(),
                ..Call::default()
            };
            call.note_input(&made.input);
            call
        });
        self.subject.testify(
            &mut self.testimony,
            &self.terms.surroundings,
            &sighting,
            &calls.collect::<Vec<_>>(),
        );
    }

    /// True where a case about routing alone has its answer.
    fn has_seen_enough(&self, is_conversation: bool) -> bool {
        let Some((routing, window)) = self
            .terms
            .routing
            .as_ref()
            .and_then(|routing| Some((routing, routing.window?)))
        else {
            return false;
        };
        let Testimony {
            loaded,
            tried,
            strangers,
            ..
        } = &self.testimony;
        let has_settled = self.ending == Some(Ending::WantsTools)
            && !loaded.is_empty()
            && loaded.len() == self.loads_at_last_turn;
        (is_conversation && self.turns >= window)
            || loaded
                .keys()
                .chain(tried)
                .any(|skill| routing.rejects(skill))
            || strangers.iter().any(|skill| routing.rejects_hosts(skill))
            || (self.terms.ends_early && has_settled)
    }

    pub(super) fn resolve(&mut self, admission: Admission, ending: Ending) {
        match (admission, ending) {
            _ if admission.is_turn() && !self.closed => self.ending = Some(ending),
            (Admission::Side, Ending::Failed(reason)) => return self.side_failure = Some(reason),
            _ => return,
        }
        match ending {
            Ending::Failed(reason) => {
                self.failures += 1;
                if self.failures >= FAILURES_IN_A_ROW + self.bad_requests.min(REWORDINGS) {
                    self.halt(reason);
                }
            }
            Ending::Final | Ending::WantsTools => {
                self.failures = 0;
                *if admission == Admission::Turn {
                    &mut self.turns
                } else {
                    &mut self.sub_turns
                } += 1;
            }
            Ending::Abandoned => {}
        }
    }
}
