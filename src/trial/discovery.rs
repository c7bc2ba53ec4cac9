//! The trial of `discover`: is each skill listed, and does its body arrive?

use std::cell::OnceCell;
use std::sync::Arc;

use futures_util::{StreamExt, future, stream};

use super::target::Target;
use super::{ModelSource, TrialContext, TrialKind, TrialResult};
use crate::evidence::SkillIndex;
use crate::gateway::script::{Action, Script};
use crate::verdict::Names;
use crate::verdict::evidence::{Evidence, Turn};

/// Past this, hosts start to shrink their history, or refuse it as too long.
const BODY_BYTES_PER_LAUNCH: usize = 400_000;
/// Claude Code spends about as long on this many loads as on starting.
const LOADS_WORTH_A_LAUNCH: usize = 40;

/// Has the host load every skill. A large collection takes several launches, `at_once` at a time.
///
/// A launch is left out once it is known that the host lists none of its skills, or does not start.
pub async fn discover(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    at_once: usize,
) -> TrialResult {
    // The skills that the host lists, once a launch has shown that. None where it failed.
    let listed = OnceCell::<Names>::new();
    let may_load = |action: &Action| match (action, listed.get()) {
        (Action::Load(skill), Some(listed)) => listed.contains(skill),
        _ => true,
    };
    let batches = stream::iter(batches(&target.set_up.skills, at_once));
    let launches = batches
        .filter(|loads| future::ready(listed.get().is_none() || loads.iter().any(may_load)))
        .map(|loads| {
            let script = ModelSource::Scripted(Script::of([loads]));
            let mut trial = target.trial(TrialKind::Discovery, script);
            trial.number = Some(number);
            super::run(context, target, trial)
        });
    let results = launches.buffered(at_once).inspect(|result| {
        let evidence = &result.observation.evidence;
        let listing = evidence.discovery.listing().filter(|_| is_whole(evidence));
        listed.get_or_init(|| {
            listing
                .map(|listing| listing.listed.clone())
                .unwrap_or_default()
        });
    });
    let results: Vec<_> = results.collect().await;
    results
        .into_iter()
        .reduce(joined)
        .expect("there is always a batch")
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
