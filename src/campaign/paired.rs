//! `upgrade --live`: each case in pairs of trials, one on each version, until the evidence is enough.

use std::cell::Cell;

use anyhow::Result;
use futures_util::{StreamExt, future, stream};

use super::plan::Slot;
use super::runner::Runner;
use crate::verdict::changes::Change;
use crate::verdict::codes::{Outcome, State, Status};
use crate::verdict::receipt::{LAYERS, Layer, Receipt};
use crate::verdict::sequential::{Decision, Pairs, Rule};

/// More undecided pairs in a row than this is an outage, not bad luck.
const VOID_IN_A_ROW: u32 = 3;

#[derive(Debug)]
pub struct Duel {
    pub case: String,
    pub pairs: Pairs,
    pub decision: Decision,
    /// The layer at which the new version last failed.
    layer: Layer,
}

/// The plan's two targets are the old version and the new.
pub async fn run(runner: &Runner<'_>) -> Result<Vec<Duel>> {
    let rule = Rule::for_suite(runner.plan.rows.len());
    let launched = Cell::new(0);
    let duels =
        stream::iter(0..runner.plan.rows.len()).map(|row| duel(runner, row, rule, &launched));
    duels
        .buffered(runner.rig.jobs.div_ceil(2))
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}

async fn duel(runner: &Runner<'_>, row: usize, rule: Rule, launched: &Cell<u64>) -> Result<Duel> {
    let case = runner.plan.rows[row].id().unwrap_or_default();
    let mut duel = Duel {
        case,
        pairs: Pairs::default(),
        decision: Decision::Unsettled,
        layer: Layer::Activation,
    };
    let mut void = 0;
    for trial in 1..=2 * rule.most_pairs {
        launched.set(launched.get() + 2);
        runner.rig.listener.planned(2);
        let side = |target| {
            runner.trial(Slot { row, target, trial }, move |heading| {
                (heading.plan.repeats, heading.plan.trials) = (trial, launched.get())
            })
        };
        // Each version goes first in turn, and an undecided trial takes its partner out with it.
        let (old, new) = match trial % 2 {
            1 => future::join(side(0), side(1)).await,
            _ => {
                let (new, old) = future::join(side(1), side(0)).await;
                (old, new)
            }
        };
        let (old, new) = (old?, new?);
        // No model was asked, so more pairs would say nothing of its choices.
        if [&old, &new]
            .iter()
            .any(|receipt| receipt.state == State::ManifestInvalid)
        {
            break;
        }
        void = if old.held.is_some() && new.held.is_some() {
            0
        } else {
            void + 1
        };
        if let Some((old_held, new_held)) = old.held.zip(new.held) {
            duel.pairs.add(old_held, new_held);
            duel.layer = first_failure(&new).unwrap_or(duel.layer);
        }
        if let Some(decision) = rule
            .decide(duel.pairs)
            .or((void >= VOID_IN_A_ROW).then_some(Decision::Unsettled))
        {
            duel.decision = decision;
            break;
        }
    }
    Ok(duel)
}

fn first_failure(receipt: &Receipt) -> Option<Layer> {
    LAYERS
        .into_iter()
        .zip(receipt.layers())
        .find_map(|(layer, status)| (status == Status::Fail).then_some(layer))
}

impl Duel {
    pub fn outcome(&self) -> Outcome {
        match self.decision {
            Decision::Dropped => Outcome::Failed,
            Decision::NoDrop => Outcome::Held,
            Decision::Unsettled => Outcome::Undecided,
        }
    }

    pub fn change(&self) -> Option<Change> {
        let Pairs {
            count,
            old_held,
            new_held,
        } = self.pairs;
        let [from, to] = [old_held, new_held].map(|held| format!("held {held} of {count}"));
        (self.decision == Decision::Dropped).then(|| Change {
            layer: self.layer,
            subject: self.case.clone(),
            from,
            to,
            regression: true,
        })
    }
}
