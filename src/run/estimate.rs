//! What a plan is likely to cost, from the tokens that its cases took before.

use std::collections::BTreeMap;

use anyhow::Result;

use super::plan::{Plan, Slot};
use crate::store::Store;
use crate::verdict::codes::Mode;

/// The likely cost of some trials.
#[derive(Debug, Clone, Copy, Default)]
pub struct Estimate {
    pub trials: u64,
    /// For the trials that have a history.
    pub tokens: f64,
    pub trials_without_history: u64,
}

impl Estimate {
    pub fn add(&mut self, other: Self) {
        self.trials += other.trials;
        self.tokens += other.tokens;
        self.trials_without_history += other.trials_without_history;
    }

    /// `None` where no trial has a history.
    pub fn likely_tokens(self) -> Option<u64> {
        (self.trials_without_history < self.trials).then_some(self.tokens.round() as u64)
    }
}

/// An estimate for each of the plan's targets, over these of its trials.
pub fn by_target(plan: &Plan, slots: &[Slot], store: Option<&Store>) -> Result<Vec<Estimate>> {
    let mut counts = BTreeMap::<_, u64>::new();
    for slot in slots {
        *counts.entry((slot.target, slot.row)).or_default() += 1;
    }
    let mut estimates = vec![Estimate::default(); plan.targets.len()];
    for ((target, row), trials) in counts {
        let tokens_each = match (plan.mode, store, plan.rows[row].case()) {
            (Mode::Scripted, ..) => Some(0.0),
            (Mode::Live, Some(store), Some(case)) => {
                store.usual_tokens(&case.id, &plan.targets[target].variant.host)?
            }
            (Mode::Live, ..) => None,
        };
        estimates[target].add(Estimate {
            trials,
            tokens: tokens_each.unwrap_or(0.0) * trials as f64,
            trials_without_history: if tokens_each.is_none() { trials } else { 0 },
        });
    }
    Ok(estimates)
}
