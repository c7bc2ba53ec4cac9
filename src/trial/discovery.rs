//! The trial of `discover`: is each skill listed, and does its body arrive?

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::target::Target;
use super::{ModelSource, TrialContext, TrialKind, TrialResult};
use crate::evidence::SkillIndex;
use crate::gateway::script::{Action, Script};
use crate::verdict::evidence::Turn;

/// Past this, hosts start to shrink their history, or refuse it as too long.
const BODY_BYTES_PER_LAUNCH: usize = 400_000;
/// Claude Code spends about as long on this many loads as on starting.
const LOADS_WORTH_A_LAUNCH: usize = 40;

/// Has the host load every skill. A large collection takes several launches, `at_once` at a time.
pub async fn discover(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    number: u32,
    at_once: usize,
) -> TrialResult {
    let launches = stream::iter(batches(&context.skills, at_once)).map(|loads| {
        let script = ModelSource::Scripted(Script::of([loads]));
        let mut trial = context.trial(TrialKind::Discovery, script);
        trial.number = Some(number);
        super::run(context, target, trial)
    });
    let results: Vec<_> = launches.buffered(at_once).collect().await;
    results
        .into_iter()
        .reduce(joined)
        .expect("there is always a batch")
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
    if all.evidence.turn != Turn::Finished || all.evidence.setup_failure.is_some() {
        return whole;
    }
    all.evidence.turn = more.evidence.turn;
    all.evidence.setup_failure = more.evidence.setup_failure;
    all.detail = more.detail;
    all.timeline.extend(more.timeline);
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
