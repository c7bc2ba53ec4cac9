//! The first launches of `discover`, which have the host load every skill.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, future, stream};

use super::captured;
use super::in_order::in_order;
use crate::checks::{BODY_BYTES_PER_LAUNCH, LaunchCapture};
use crate::collection::skill::Skill;
use crate::evidence::SkillIndex;
use crate::files::text::comma_separated;
use crate::gateway::script::{Action, Script};
use crate::trial::target::Target;
use crate::trial::{self, TrialContext, TrialKind, TrialResult};
use crate::verdict::Names;
use crate::verdict::codes::Reason;
use crate::verdict::coverage::Gap;
use crate::verdict::evidence::{Evidence, Turn};
use crate::verdict::receipt::Observation;
use crate::verdict::settle::settle;
use crate::verdict::timeline::Refusal;

/// Claude Code spends about as long on this many loads as on starting.
const LOADS_WORTH_A_LAUNCH: usize = 40;

/// What those launches showed.
pub struct Loaded {
    /// All of them as one trial.
    pub result: TrialResult,
    /// Each that ran to its end.
    pub captures: Vec<Arc<LaunchCapture>>,
    /// The skills whose load failed for want of something that a trial lacks.
    pub set_aside: BTreeMap<String, Gap>,
}

/// Makes the trial with this number, with `at_once` launches at a time.
pub async fn run(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    at_once: usize,
) -> Loaded {
    let mut results = load_every_skill(context, target, number, at_once).await;
    let captures = results
        .iter_mut()
        .filter_map(|one| one.capture.take())
        .collect();
    let refused = refused_loads(context, target, number, &results, at_once).await;
    let mut result = results
        .into_iter()
        .reduce(joined)
        .expect("there is always a batch");
    let mut lacks = BTreeMap::new();
    let loads = result.observation.evidence.loads.iter();
    for failed in loads.flat_map(|loads| &loads.attempted) {
        let skill = target.set_up.collection().skills.get(failed);
        if skill.is_some_and(Skill::needs_history) {
            let lacked = "your repository's history or its remote".to_owned();
            lacks.insert(failed.clone(), (Gap::InlineCommandFailed, lacked));
        }
    }
    for (skill, refusal) in refused {
        lacks.insert(skill, (Gap::NeedsNetwork, refusal.to_string()));
    }
    set_aside(&lacks, &mut result.observation);
    Loaded {
        result,
        captures,
        set_aside: lacks
            .into_iter()
            .map(|(skill, (why, _))| (skill, why))
            .collect(),
    }
}

/// Has the host load every skill. A large collection takes several launches.
///
/// A launch is left out once it is known that the host lists none of its skills, or does not start.
async fn load_every_skill(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    at_once: usize,
) -> Vec<TrialResult> {
    // The skills that the host lists, once a launch has shown that. Empty where it failed.
    let listed = OnceCell::<Names>::new();
    let may_load = |action: &Action| match (action, listed.get()) {
        (Action::Load(skill), Some(listed)) => listed.contains(skill),
        _ => true,
    };
    let batches = stream::iter(batches(&target.set_up.skills, at_once));
    let launches = batches
        .filter(|loads| future::ready(listed.get().is_none() || loads.iter().any(may_load)))
        .map(|loads| load(context, target, number, loads));
    let results = launches.buffered(at_once).inspect(|result| {
        let evidence = &result.observation.evidence;
        listed.get_or_init(|| match evidence.discovery.listing() {
            Some(listing) if is_whole(evidence) => listing.listed.clone(),
            _ => Names::new(),
        });
    });
    results.collect().await
}

async fn load(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    loads: Vec<Action>,
) -> TrialResult {
    let mut trial = captured::trial(target, TrialKind::Discovery, Script::of([loads]));
    trial.number = Some(number);
    trial::run(context, target, trial).await
}

/// The skills that failed to load, and that the sandbox refused something.
///
/// The loads of a launch share one turn, so a refusal may be any of theirs. Each failed one is
/// therefore tried alone, and the answer is the same however the skills were shared out.
async fn refused_loads(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    results: &[TrialResult],
    at_once: usize,
) -> BTreeMap<String, Refusal> {
    let mut suspects = Vec::new();
    for result in results {
        let loads = result.observation.evidence.loads.iter();
        let failed = loads.flat_map(|loads| &loads.attempted).cloned();
        suspects.extend(failed.filter(|skill| result.unstored.refused_loads.contains_key(skill)));
    }
    let launches = suspects
        .into_iter()
        .map(|skill| load(context, target, number, vec![Action::Load(skill)]));
    let results = in_order(launches, at_once);
    let refused = results.flat_map(|result| stream::iter(result.unstored.refused_loads));
    refused.collect().await
}

/// Keeps these loads, each with what it lacked, from counting as failed. Where nothing else failed,
/// there is no verdict.
fn set_aside(lacks: &BTreeMap<String, (Gap, String)>, observation: &mut Observation) {
    let evidence = &mut observation.evidence;
    let has_failed_on_a_load = settle(evidence).reason == Some(Reason::LoadFailed);
    let (Some(loads), Some((_, lacked))) = (&mut evidence.loads, lacks.values().next()) else {
        return;
    };
    let is_set_aside = |skill: &String| lacks.contains_key(skill);
    if has_failed_on_a_load && loads.attempted.iter().all(is_set_aside) {
        evidence.turn = Turn::Unfinished(Reason::SandboxLimit);
        let skills = comma_separated(lacks.keys());
        observation.detail = Some(format!("the load of {skills} needed {lacked}"));
    } else {
        loads.attempted.retain(|skill| !is_set_aside(skill));
    }
    observation.causes.retain(|_, skills| {
        skills.retain(|skill| !is_set_aside(skill));
        !skills.is_empty()
    });
}

fn is_whole(evidence: &Evidence) -> bool {
    evidence.turn == Turn::Finished && evidence.setup_failure.is_none()
}

/// The loads for each launch, in shares of about the same size.
fn batches(skills: &SkillIndex, at_once: usize) -> Vec<Vec<Action>> {
    let size = |skill: &str| skills.collection.skills[skill].body.len();
    let total: usize = skills.detectable().map(size).sum();
    let needed = total.div_ceil(BODY_BYTES_PER_LAUNCH);
    let worthwhile = at_once.min(skills.detectable().count() / LOADS_WORTH_A_LAUNCH);
    let count = needed.max(worthwhile).max(1);
    let mut batches = vec![Vec::new(); count];
    let mut bytes_before = 0;
    for skill in skills.detectable() {
        batches[bytes_before * count / total].push(Action::Load(skill.to_owned()));
        bytes_before += size(skill);
    }
    // A very long body can leave a share without a skill.
    batches.retain(|loads| !loads.is_empty());
    if batches.is_empty() {
        vec![Vec::new()]
    } else {
        batches
    }
}

/// Adds a further launch to a result. All show the same listing, and the first that did not finish
/// speaks for all.
fn joined(mut whole: TrialResult, part: TrialResult) -> TrialResult {
    let (all, more) = (&mut whole.observation, part.observation);
    if !is_whole(&all.evidence) {
        return whole;
    }
    all.evidence.turn = more.evidence.turn;
    all.evidence.setup_failure = more.evidence.setup_failure;
    all.detail = more.detail;
    all.detail_code = more.detail_code;
    all.timeline.extend(more.timeline);
    for (cause, skills) in more.causes {
        all.causes.entry(cause).or_default().extend(skills);
    }
    if let (Some(all), Some(more)) = (&mut all.evidence.loads, more.evidence.loads) {
        all.loaded.extend(more.loaded);
        all.partial.extend(more.partial);
        all.attempted.extend(more.attempted);
        all.witnesses
            .retain(|witness| more.witnesses.contains(witness));
        all.log_disagrees |= more.log_disagrees;
    }
    whole.content = whole.content.or(part.content);
    whole
}
