//! From a transcript to evidence. This module is pure, and holds all of load detection.
//!
//! The [`Observer`] is a fold over a trial's events. The gateway has to know when to stop while
//! traffic passes, so the observer takes the events one at a time. Given the same events
//! afterwards, it gives the same answer.
//!
//! Each event goes to several trackers. `listing` reads which skills the host showed the model.
//! `loads` follows which bodies then arrived: it keeps a `witness` for the requests and one for the
//! host's log, and knows a body by its `fingerprints`. `completion` says whether the agent got to
//! the end. `tokens`, `models`, `refusals`, `set_up_failures` and `timeline` each keep one more
//! thing for the receipt. What was known before the launch is in the [`Context`].
//!
//! [`Observer::observation`] joins their answers, and lets any reason for an unknown verdict take
//! the place of a result that cannot be relied on. `causes` and `hints` only explain that result.
//! `logged` runs the same observer over a conversation that a host has logged in real use.

mod calls;
mod causes;
mod completion;
mod context;
mod fingerprints;
mod hints;
mod letters;
mod listing;
mod loads;
mod logged;
mod models;
mod refusals;
mod roll_call;
mod set_up_failures;
mod skill_index;
#[cfg(test)]
mod tests;
mod timeline;
mod tokens;
mod witness;

use std::collections::BTreeMap;

use crate::files::text::comma_separated;
use crate::model_api::Role;
use crate::transcript::prompt::without_prompt;
use crate::transcript::{Event, EventKind, RequestEvent, Stop};
use crate::verdict::cause::Causes;
use crate::verdict::codes::{DetailCode, Mode, Reason, Status};
use crate::verdict::evidence::{Discovery, Evidence, Question, Turn, Verification};
use crate::verdict::policy::{HOST_SKILL_PREFIX, Routing};
use crate::verdict::receipt::{Observation, PutBack};
use crate::verdict::settle::settle;
use crate::verdict::timeline::{Refusal, RequestEnd, Thread};
use completion::Completion;
pub use context::{CaseText, Context, ListingSource};
use listing::ListingReader;
pub use listing::{ListedEntry, ListedSkill, listing_in, percent_shown, uncut_description};
use loads::{LoadFindings, LoadTracker};
pub use logged::{logged_listing, logged_loads};
use models::ModelTracker;
use refusals::RefusalTracker;
use set_up_failures::SetUpFailures;
pub use skill_index::{Placement, SkillIndex};
use timeline::{Moment, Timeline};
use tokens::Tokens;

/// Why a trial has no verdict, and more on that where more is known.
#[derive(Debug, Clone, PartialEq)]
struct UnknownReason {
    reason: Reason,
    detail: Option<String>,
    code: Option<DetailCode>,
}

impl UnknownReason {
    fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self {
            reason,
            detail: Some(detail.into()),
            code: None,
        }
    }
}

impl From<Reason> for UnknownReason {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            detail: None,
            code: None,
        }
    }
}

/// Gathers the evidence of one launch of a host.
pub struct Observer {
    context: Context,
    listing: ListingReader,
    loads: LoadTracker,
    completion: Completion,
    models: ModelTracker,
    refusals: RefusalTracker,
    timeline: Timeline,
    tokens: Tokens,
    /// How many skills had been loaded at the last two requests of the conversation.
    loaded_at_last_requests: [usize; 2],
    work: WorkSeen,
    set_up: SetUpFailures,
}

/// What was seen after the host had ended.
struct WorkSeen {
    unknown: Option<UnknownReason>,
    missing_artifacts: Option<Vec<String>>,
    verification: Verification,
    verifier_detail: Option<String>,
    put_back: PutBack,
}

impl Observer {
    pub fn new(context: Context) -> Self {
        Self {
            timeline: Timeline::new(&context),
            context,
            listing: ListingReader::default(),
            loads: LoadTracker::default(),
            completion: Completion::default(),
            models: ModelTracker::default(),
            refusals: RefusalTracker::default(),
            tokens: Tokens::default(),
            loaded_at_last_requests: [0, 0],
            set_up: SetUpFailures::default(),
            work: WorkSeen {
                unknown: None,
                missing_artifacts: None,
                verification: Verification::NotRun,
                verifier_detail: None,
                put_back: PutBack::default(),
            },
        }
    }

    /// Takes the next event of the transcript.
    pub fn observe(&mut self, event: &Event) {
        self.completion.observe(&event.kind);
        self.models.observe(&event.kind);
        self.refusals
            .observe(&self.context, &self.listing, &event.kind);
        self.set_up.observe(&event.kind);
        self.tokens.observe(&event.kind, &self.context);
        self.timeline.observe(event);
        let now = self.timeline.moment(event.at_ms);
        match &event.kind {
            EventKind::Request(request) => self.observe_request(now, request),
            EventKind::Log(line) => {
                self.loads
                    .add_log_line(&self.context, &self.listing, now, line);
            }
            EventKind::WorkNotJudged { reason, detail } => {
                self.work.unknown = Some(UnknownReason {
                    reason: *reason,
                    detail: detail.clone(),
                    code: None,
                });
            }
            EventKind::Artifacts { missing } => self.work.missing_artifacts = Some(missing.clone()),
            EventKind::VerifierExit(verifier) => {
                self.work.verification = verifier.verification;
                self.work.verifier_detail.clone_from(&verifier.detail);
                self.work.put_back.clone_from(&verifier.put_back);
            }
            _ => {}
        }
    }

    fn observe_request(&mut self, now: Moment, request: &RequestEvent) {
        let texts = host_texts(
            request,
            &self.context.case_text.prompts[self.completion.follow_ups()],
        );
        let is_first_turn = request.thread == Thread::Main && !self.listing.has_read();
        if request.thread == Thread::Main {
            self.listing.read(&self.context, &texts);
        }
        self.loads
            .add_request(&self.context, &self.listing, now, request, &texts);
        // A body in the first request came before the model could choose anything.
        if is_first_turn {
            self.loads.mark_as_sent_unasked(&self.context);
        }
        if request.thread != Thread::Side {
            let [_, last] = self.loaded_at_last_requests;
            self.loaded_at_last_requests = [last, self.loads.loaded_count()];
        }
    }

    /// Why the request that has just come on `thread` need not be sent, if it need not.
    pub fn reason_to_stop(&self, thread: Thread) -> Option<Stop> {
        if self.tokens.truncation().is_some() {
            Some(Stop::halted(Reason::PromptTruncated))
        } else {
            self.has_answer(thread).then_some(Stop::Answered)
        }
    }

    /// True where a case about routing alone has its answer.
    fn has_answer(&self, thread: Thread) -> bool {
        let Some(routing) = self.context.question.routing() else {
            return false;
        };
        let Some(window) = routing.window else {
            return false;
        };
        if thread == Thread::Side {
            return false;
        }
        if self.is_settled(routing) {
            return true;
        }
        // The window is the last prompt's. Ending before that would leave the case half asked.
        if self.has_prompts_left() {
            return self.loads.has_rejected(routing);
        }
        let is_window_over = thread == Thread::Main && self.completion.main_turns() >= window;
        // A probe stops as soon as the model takes a turn without loading another skill.
        let [before, now] = self.loaded_at_last_requests;
        let has_stopped_loading = self.context.stops_after_loads
            && self.completion.last_end() == Some(RequestEnd::WantsTools)
            && now > 0
            && now == before;
        is_window_over || has_stopped_loading || self.loads.has_rejected(routing)
    }

    /// Whether no later turn or prompt could change the verdict. A rehearsal goes on, since it
    /// costs nothing, and shows that the host gets past the load.
    fn is_settled(&self, routing: &Routing) -> bool {
        let skills = self.context.skills.collection.skills.keys();
        self.context.mode == Mode::Live
            && self.completion.can_end_early()
            && routing.is_settled(&self.loads.certain_loads(&self.context), skills)
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// How many prompts the host has been given after the first.
    pub fn follow_ups(&self) -> usize {
        self.completion.follow_ups()
    }

    fn has_prompts_left(&self) -> bool {
        self.follow_ups() + 1 < self.context.case_text.prompts.len()
    }

    /// Whether the host has answered its latest prompt, and the conversation can go on. With
    /// `even_after_error`, an error that the host reports is an answer too.
    pub fn can_go_on(&self, even_after_error: bool) -> bool {
        self.completion.can_go_on(even_after_error)
    }

    /// True where nothing more is to be expected of the host for its latest prompt.
    pub fn is_host_done(&self) -> bool {
        self.completion.is_host_done()
    }

    /// Whether the host was seen through every prompt, so that what did not arrive was not sent. An
    /// error that the host reports is an end too, since a check may be about just that.
    pub fn has_seen_every_prompt(&self) -> bool {
        !self.has_prompts_left() && self.completion.has_ended_by_itself()
    }

    /// How the host has listed each skill, by the skill's ID.
    pub fn listed_skills(&self) -> &BTreeMap<String, ListedSkill> {
        self.listing.skills()
    }

    /// The skills during whose load the sandbox refused something.
    pub fn refused_loads(&self) -> BTreeMap<String, Refusal> {
        self.refusals.refused_loads()
    }

    /// The last thing that the model said on the main thread, or that the log has it say.
    pub fn last_words(&self) -> &str {
        self.completion.last_words()
    }

    /// The start of the model's answer to the latest prompt.
    pub fn first_words(&self) -> &str {
        self.completion.first_words()
    }

    /// What the events so far show.
    pub fn observation(&self) -> Observation {
        let context = &self.context;
        // First, whether the turn finished. A host that left a prompt unasked has not, unless the
        // gateway stopped it because the case had its answer.
        let mut unfinished = self.completion.why_unfinished(context.has_gateway);
        if unfinished.is_none() && self.has_prompts_left() && !self.completion.is_answered() {
            let detail = "it ended before it had been given every prompt";
            unfinished = Some(UnknownReason::new(Reason::HostError, detail));
        }
        let mut discovery = self.discovery();
        if matches!(context.listing_source, ListingSource::RollCall) && unfinished.is_none() {
            match roll_call::read(context, self.last_words(), self.loads.has_logged_calls()) {
                Ok(listing) => discovery = Discovery::Seen(listing),
                Err(unknown) => unfinished = Some(unknown),
            }
        }
        // Then the loads. Even a finished turn has no verdict if they are uncertain.
        let found = self
            .loads
            .findings(context, &self.listing, &discovery, unfinished.is_none());
        let unfinished = unfinished
            .or_else(|| self.load_uncertainty(&found))
            .or(self.work.unknown.clone());
        let setup_failure = self.completion.setup_failure(context);
        let setup_failure = setup_failure.or(self.tokens.truncation().cloned());
        // Behind a gateway, no load can have been seen before the main conversation's first
        // request.
        let could_see_loads = !context.has_gateway || self.listing.has_read();
        let mut evidence = Evidence {
            mode: context.mode,
            question: context.question.clone(),
            manifest_fault: context.manifest_fault,
            setup_failure: setup_failure.as_ref().map(|unknown| unknown.reason),
            discovery,
            turn: match &unfinished {
                Some(unknown) => Turn::Unfinished(unknown.reason),
                None => Turn::Finished,
            },
            loads: could_see_loads.then_some(found.loads),
            missing_artifacts: self.work.missing_artifacts.clone(),
            verification: self.work.verification,
            checks: None,
        };
        // Last, a failure that the sandbox may have caused is made unknown. Of all the reasons, the
        // receipt explains the one that `settle` comes to first.
        let sandbox_cause = self.refusals.sandbox_cause(context, &mut evidence);
        let unknown = setup_failure.or(sandbox_cause).or(unfinished);
        Observation {
            launched: self.timeline.has_launch,
            detail_code: unknown.as_ref().and_then(|unknown| unknown.code),
            detail: self.detail(&evidence, unknown),
            causes: self.causes(&evidence),
            largest_descriptions: causes::largest_descriptions(context),
            listing_fit: Default::default(),
            not_covered: self.set_up.did_not_start.clone(),
            findings: Default::default(),
            sampled: BTreeMap::new(),
            usage: self.tokens.usage(context),
            model_named: self.models.first_requested.clone(),
            models: self.models.answered.clone(),
            model_changes: self.models.changes.clone(),
            put_back: self.work.put_back.clone(),
            timeline: self.timeline.with_loads(found.steps),
            evidence,
        }
    }

    fn causes(&self, evidence: &Evidence) -> Causes {
        let remarks = causes::HostRemarks {
            warnings: self.completion.warnings(),
            refused_install: self.set_up.refused_plugin.as_deref(),
        };
        let mut causes = causes::of_losses(&self.context, &evidence.discovery, &remarks);
        for skill in evidence.loads.iter().flat_map(|loads| &loads.attempted) {
            let answer = self.refusals.answer_to_load(skill);
            if let Some(cause) = causes::of_failed_load(&self.context, skill, &answer) {
                causes.entry(cause).or_default().insert(skill.clone());
            }
        }
        causes
    }

    fn discovery(&self) -> Discovery {
        match (&self.context.question, &self.context.listing_source) {
            (Question::Baseline(_), _) | (_, ListingSource::RollCall) => Discovery::Unobserved,
            (_, ListingSource::Requests) => self.listing.discovery(),
            (_, ListingSource::EarlierRollCall(discovery)) => discovery.clone(),
        }
    }

    /// Why the loads of a finished turn cannot be relied on, if they cannot.
    fn load_uncertainty(&self, found: &LoadFindings) -> Option<UnknownReason> {
        if !found.uncertain.is_empty() {
            let detail = format!("this concerns {}", comma_separated(&found.uncertain));
            return Some(UnknownReason::new(Reason::LoadUndetectable, detail));
        }
        // In a rehearsal the truth is known, and in direct mode the log is the only witness.
        let has_drifted = if self.context.has_gateway {
            self.context.mode == Mode::Scripted
                && (found.loads.log_disagrees || self.loads.has_log_lost_calls())
        } else {
            self.completion.has_unknown_log_line()
        };
        has_drifted.then(|| Reason::LogDrift.into())
    }

    fn detail(&self, evidence: &Evidence, unknown: Option<UnknownReason>) -> Option<String> {
        let is_like_command = self.context.case_text.starts_like_command();
        if is_like_command && evidence.discovery_status() == Status::Fail {
            let detail = "the prompt starts with `/`, so the host may have taken it for a command";
            return Some(detail.to_owned());
        }
        if let Some(unknown) = unknown {
            return unknown.detail;
        }
        match settle(evidence).reason? {
            Reason::NotOffered => nearest_host_skill(evidence),
            Reason::VerifierFailed if !evidence.question.work().has_solution => {
                let detail =
                    "the canary has no solution/, so it was never seen to pass a right answer";
                Some(match self.refusals.hint(&self.context) {
                    Some(hint) => format!("{detail}; {hint}"),
                    None => detail.to_owned(),
                })
            }
            Reason::LoadFailed | Reason::ArtifactMissing | Reason::VerifierFailed => {
                let detail = self.work.verifier_detail.clone();
                detail.or_else(|| self.refusals.hint(&self.context))
            }
            _ => self.work.verifier_detail.clone(),
        }
    }
}

/// For a `host:NAME` that the host lacks, the most alike name that it has.
fn nearest_host_skill(evidence: &Evidence) -> Option<String> {
    let not_offered = &evidence.loads.as_ref()?.not_offered;
    let listed = &evidence.discovery.listing()?.others;
    let names = not_offered
        .iter()
        .filter_map(|skill| skill.strip_prefix(HOST_SKILL_PREFIX));
    let (_, nearest) = itertools::iproduct!(names, listed)
        .min_by_key(|(name, other)| strsim::osa_distance(name, other))?;
    Some(format!(
        "the nearest name that the host lists is {HOST_SKILL_PREFIX}{nearest}"
    ))
}

/// The new texts of a request that the host put there: instructions, tools, and messages in the
/// user's name. The prompt, the model's own words and the results of calls are left out.
fn host_texts<'a>(request: &'a RequestEvent, prompt: &str) -> Vec<&'a str> {
    let mut texts: Vec<&str> = request.new_system.iter().map(String::as_str).collect();
    let in_messages = request
        .new_messages
        .iter()
        .flat_map(|message| message.tools());
    for tool in request.new_tools.iter().chain(in_messages) {
        texts.extend(tool.texts.iter().map(String::as_str));
    }
    for message in &request.new_messages {
        match message.role {
            Role::System => texts.extend(message.texts()),
            Role::User => texts.extend(
                message
                    .texts()
                    .flat_map(|text| without_prompt(text, prompt)),
            ),
            Role::Model => {}
        }
    }
    texts
}
