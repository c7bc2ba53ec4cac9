//! Launches that ask about the collection itself, with no case.

use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt, stream};

use super::target::Target;
use super::{Bench, Observation, Task};
use crate::gateway::script::{Action, Script};
use crate::verdict::Names;
use crate::verdict::codes::Reason;
use crate::verdict::evidence::{Discovery, Listing, Question, Turn};

const PROMPT: &str = "This is a check of your set-up. There is no task.";
const ROLL_CALL: &str =
    "List the name of every skill that is available to you, one a line. Do not call any tool.";
/// Past this, hosts start to shrink their history, or refuse it as too long.
const BODY_BYTES_PER_LAUNCH: usize = 400_000;
/// A host spends about as long on this many loads as on starting.
const LOADS_WORTH_A_LAUNCH: usize = 40;

/// Every launch shows the same listing. The first that did not finish speaks for all.
fn joined(mut whole: Observation, part: Observation) -> Observation {
    if whole.evidence.turn != Turn::Finished || whole.evidence.obstacle.is_some() {
        return whole;
    }
    (whole.evidence.turn, whole.evidence.obstacle, whole.detail) =
        (part.evidence.turn, part.evidence.obstacle, part.detail);
    if let Some((all, more)) = whole.evidence.loads.as_mut().zip(part.evidence.loads) {
        all.loaded.extend(more.loaded);
        all.partial.extend(more.partial);
        all.attempted.extend(more.attempted);
        all.witnesses
            .retain(|witness| more.witnesses.contains(witness));
        all.log_disagrees |= more.log_disagrees;
    }
    whole
}

impl Bench {
    pub async fn run_script(&self, target: &Target, script: Script) -> Observation {
        self.launch(
            target,
            Task {
                question: Question::Discovery,
                prompt: PROMPT,
                case: None,
                script: Some(script),
            },
        )
        .await
        .0
    }

    /// The skills whose load can be seen.
    pub fn loadable(&self) -> impl Iterator<Item = &str> {
        self.subject
            .collection
            .ids()
            .filter(|skill| self.subject.bodies.is_detectable(skill))
    }

    /// Is each skill listed, and does its body arrive? Up to `lanes` launches run at once.
    pub async fn discover(&self, target: &Target, lanes: usize) -> Observation {
        let launches =
            stream::iter(self.batches(lanes)).map(|script| self.run_script(target, script));
        let parts: Vec<_> = launches.buffered(lanes).collect().await;
        parts
            .into_iter()
            .reduce(joined)
            .expect("there is always a batch")
    }

    /// The loads, in even shares.
    fn batches(&self, lanes: usize) -> Vec<Script> {
        let size = |skill: &str| self.subject.collection.skills[skill].body.len();
        let total: usize = self.loadable().map(size).sum();
        let count = total
            .div_ceil(BODY_BYTES_PER_LAUNCH)
            .max(lanes.min(self.loadable().count() / LOADS_WORTH_A_LAUNCH));
        let (mut batches, mut before) = (BTreeMap::from([(0, Vec::new())]), 0);
        for skill in self.loadable() {
            batches
                .entry(before * count / total)
                .or_default()
                .push(Action::Load(skill.to_owned()));
            before += size(skill);
        }
        batches
            .into_values()
            .map(|loads| Script::of([loads]))
            .collect()
    }

    /// With no wire to read: one live turn, with no tool call, whose answer must name every skill.
    pub async fn roll_call(&self, target: &Target) -> Observation {
        let task = Task {
            question: Question::Discovery,
            prompt: ROLL_CALL,
            case: None,
            script: None,
        };
        let (mut observation, finished) = self.launch(target, task).await;
        let Some(log) = finished
            .map(|finished| finished.log)
            .filter(|_| observation.evidence.turn == Turn::Finished)
        else {
            return observation;
        };
        let answer = log.reply.to_lowercase();
        let named: HashSet<_> = answer
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .map(|word| word.trim_matches('-'))
            .collect();
        let (mut listing, mut unnamed) = (Listing::default(), Names::new());
        for skill in self.subject.collection.skills.values() {
            match named.contains(skill.id.as_str()) {
                true => &mut listing.listed,
                false if target.host.hides(skill) => &mut listing.hidden,
                false => &mut unnamed,
            }
            .insert(skill.id.clone());
        }
        if unnamed.is_empty() && log.calls.is_empty() {
            observation.evidence.discovery = Discovery::Seen(listing);
        } else {
            observation.evidence.turn = Turn::Unfinished(Reason::DiscoveryUnobserved);
            observation.detail = Some(match log.calls.is_empty() {
                true => format!(
                    "the roll call did not name {}",
                    crate::files::text::comma_separated(unnamed)
                ),
                false => {
                    "the model used a tool in the roll call, so it may have looked the skills up"
                        .into()
                }
            });
        }
        observation
    }
}
