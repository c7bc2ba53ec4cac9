//! The checks that are made before any token is spent on a case: of each host, and of each
//! verifier.

use std::path::Path;
use std::sync::Arc;

use crate::blocking;
use crate::case::{Case, Program};
use crate::evidence::{ListingSource, SkillIndex};
use crate::files::tree::Tree;
use crate::gateway::budget::Budget;
use crate::gateway::script::{Action, Script};
use crate::trial::target::{ModelAccess, Target};
use crate::trial::verifier::{judge_answer, warn_of_unmatched_protect, with_passed_solution};
use crate::trial::{self, ModelSource, SetupError, Trial, TrialContext, TrialKind, TrialResult};
use crate::verdict::codes::{Mode, Outcome, Reason};
use crate::verdict::evidence::{Discovery, Evidence, Turn, Verification};
use crate::verdict::fault::FaultKind;
use crate::verdict::settle::settle;
use crate::verdict::timeline::Step;
use crate::verdict::usage::Usage;

/// One check stands for all trials of its host or case, so a transient fault gets this many.
const TRIES: u32 = 3;

/// What the check of a host has learnt for its trials.
#[derive(Clone)]
pub struct HostFacts {
    pub listing_source: ListingSource,
    /// The collection's skills, and those of the host's own whose text is known.
    pub skills: Arc<SkillIndex>,
}

/// Checks that a host shows the model the skills that these `rows` need: as a rule, every one. The
/// error is the result of the check that failed.
pub async fn check_host(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    rows: &[TrialKind],
    budget: &Budget,
) -> Result<HostFacts, TrialResult> {
    let mut facts = HostFacts::unchecked(target);
    if target.host.provider.is_some() {
        // A log that will be the only witness must first be seen to show a load.
        let mut loads = Vec::new();
        if target.variant.direct
            && let Some(skill) = facts.skills.detectable().next()
        {
            loads.push(Action::Load(skill.to_owned()));
        }
        let script = ModelSource::Scripted(Script::of([loads]));
        let trial = target.trial(TrialKind::Discovery, script);
        let host_skills = check(context, target, rows, budget, trial)
            .await?
            .host_skills;
        if !host_skills.is_empty() {
            let ours = facts.skills.clone();
            facts.skills = Arc::new(blocking::run(move || ours.with_others(host_skills)).await);
        }
    }
    if let Some(access @ ModelAccess::Direct { .. }) = &target.access {
        let roll_call = target.trial(TrialKind::RollCall, ModelSource::Live(access.clone()));
        let result = check(context, target, rows, budget, roll_call).await?;
        facts.listing_source =
            ListingSource::EarlierRollCall(result.observation.evidence.discovery);
    }
    Ok(facts)
}

impl HostFacts {
    /// What is known of a host that has not been checked.
    pub fn unchecked(target: &Target) -> Self {
        Self {
            listing_source: ListingSource::Requests,
            skills: target.set_up.skills.clone(),
        }
    }
}

async fn check(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    rows: &[TrialKind],
    budget: &Budget,
    trial: Trial,
) -> Result<TrialResult, TrialResult> {
    let mut tries = 0;
    loop {
        let result = trial::run(context, target, trial.clone()).await;
        tries += 1;
        // Only a roll call uses any, and no gateway has counted those.
        budget.spend(result.observation.usage);
        let evidence = &result.observation.evidence;
        let verdict = settle(evidence);
        let is_listing_enough = matches!(
            verdict.reason,
            Some(Reason::NotDiscovered | Reason::Shadowed)
        ) && evidence.turn == Turn::Finished
            && evidence
                .discovery
                .listing()
                .is_some_and(|listing| rows.iter().all(|row| row.question().can_do_with(listing)));
        // A load that fails is for the cases of that skill to show.
        if verdict.outcome == Outcome::Passed
            || verdict.reason == Some(Reason::LoadFailed)
            || is_listing_enough
        {
            return Ok(result);
        }
        if tries >= TRIES || !verdict.reason.is_some_and(is_transient) {
            return Err(result);
        }
        tracing::debug!(
            "the check of {} is tried again: {:?}",
            target.variant.host,
            verdict.reason
        );
    }
}

/// The result of a live trial that is not launched, because the check of its host failed.
pub fn stopped_by_check(kind: &TrialKind, mut result: TrialResult) -> TrialResult {
    let observation = &mut result.observation;
    let checked = &observation.evidence;
    let mut evidence = Evidence::none(Mode::Live, kind.question());
    evidence.setup_failure = checked.setup_failure;
    evidence.discovery = checked.discovery.clone();
    if checked.turn != Turn::Finished {
        evidence.turn = checked.turn;
    }
    if kind.is_baseline() {
        evidence.discovery = Discovery::Unobserved;
        evidence
            .setup_failure
            .get_or_insert(Reason::DiscoveryUnobserved);
    }
    observation.evidence = evidence;
    observation.usage = Usage::default();
    observation.models.clear();
    observation.model_changes.clear();
    // The timeline is the check's, and a scripted model's turns must not pass for a live one's.
    observation
        .timeline
        .retain(|event| !matches!(event.step, Step::Turn(_) | Step::Load(_)));
    result.unstored.first_words.clear();
    result
}

/// Whether a busy machine or provider can cause this.
fn is_transient(reason: Reason) -> bool {
    matches!(
        reason.fault(),
        FaultKind::Limit | FaultKind::Host | FaultKind::Sandbox | FaultKind::Provider
    )
}

/// An answer whose right verdict is known.
struct KnownAnswer<'a> {
    name: String,
    files: &'a Tree,
    is_right: bool,
}

/// Checks a case's verifier. Before a live run it must pass the solution and fail the rest.
/// Returns the case for the trials, which knows whether its solution was seen to pass.
///
/// A rehearsal finds out about the solution itself, and is stopped only by a verifier that passes
/// what is wrong.
pub async fn check_verifier(
    context: &Arc<TrialContext>,
    case: &Arc<Case>,
    mode: Mode,
) -> Result<Arc<Case>, SetupError> {
    let mut case = case.clone();
    let Some(verifier) = &case.verifier else {
        return Ok(case);
    };
    let is_command = matches!(verifier.program, Program::Command(_));
    warn_of_unmatched_protect(&case);
    if mode == Mode::Scripted && case.solution.is_none() {
        return Ok(case);
    }
    // The solution comes first, because it decides what a crash on a wrong answer means.
    if mode == Mode::Live
        && let Some(files) = &case.solution
    {
        let solution = KnownAnswer {
            name: "solution/".to_owned(),
            files,
            is_right: true,
        };
        check_answer(context, &case, &solution, mode).await?;
        case = with_passed_solution(&case);
    }
    let untouched = Tree::default();
    let name = "the untouched workspace".to_owned();
    let mut answers = vec![KnownAnswer {
        name,
        files: &untouched,
        is_right: false,
    }];
    // The project's own tests hold a built-in verifier to its near misses.
    if is_command {
        for (name, files) in &case.near_misses {
            answers.push(KnownAnswer {
                name: format!("wrong/{name}"),
                files,
                is_right: false,
            });
        }
    }
    for answer in answers {
        check_answer(context, &case, &answer, mode).await?;
    }
    Ok(case)
}

async fn check_answer(
    context: &Arc<TrialContext>,
    case: &Case,
    answer: &KnownAnswer<'_>,
    mode: Mode,
) -> Result<(), SetupError> {
    match complaint_about(context, case, answer, mode).await? {
        Some(complaint) => Err(SetupError::new(Reason::VerifierBroken, complaint)),
        None => Ok(()),
    }
}

/// What is wrong with the verifier's verdict on one answer, if anything is.
async fn complaint_about(
    context: &Arc<TrialContext>,
    case: &Case,
    answer: &KnownAnswer<'_>,
    mode: Mode,
) -> Result<Option<String>, SetupError> {
    let name = &answer.name;
    let lacking = case.artifacts.iter().find(|artifact| {
        !case.workspace.has(Path::new(artifact)) && answer.files.subtree(artifact).0.is_empty()
    });
    // The verifier itself is being checked, so a missing artifact must not keep it from running.
    let without_artifacts = Arc::new(Case {
        artifacts: Vec::new(),
        ..case.clone()
    });
    // In a trial it is not run without the artifacts, so it need not cope with that.
    let must_cope = mode == Mode::Live && lacking.is_none();
    let fail_codes = case
        .verifier
        .as_ref()
        .map_or(&[][..], |verifier| &verifier.fail_codes);
    let mut tries = 0;
    let event = loop {
        let judgement = judge_answer(context, &without_artifacts, answer.files).await?;
        let event = judgement
            .verifier
            .expect("the case has a verifier, and no artifacts");
        tries += 1;
        if tries >= TRIES || !must_cope || event.verification != Verification::Broken(None) {
            break event;
        }
    };
    Ok(match (event.verification, lacking) {
        (Verification::Passed, _) if !answer.is_right => {
            Some(format!("the verifier passes {name}"))
        }
        (Verification::Failed(_), _) if answer.is_right => {
            Some(format!("the verifier fails {name}"))
        }
        (_, Some(artifact)) if answer.is_right => {
            Some(format!("{name} lacks the artifact {artifact}"))
        }
        // A verifier that crashes on a wrong answer has at least not passed it.
        (Verification::Broken(Some(code)), _) if !answer.is_right && fail_codes.contains(&code) => {
            None
        }
        (Verification::Broken(_), _) if must_cope => {
            Some(format!("on {name}, {}", event.detail.unwrap_or_default()))
        }
        _ => None,
    })
}
