//! What a plan is likely to cost, from the tokens that its cases took before.

use std::collections::BTreeMap;

use anyhow::Result;

use super::plan::{Plan, Slot};
use crate::store::Store;
use crate::trial::TrialKind;
use crate::verdict::codes::Mode;

/// What the default cap allows for a trial with work to do, and for one about routing alone.
/// Cached input counts, so thirty turns with a context of 100,000 tokens take the first.
const TOKENS_FOR_WORK: u64 = 3_000_000;
const TOKENS_FOR_ROUTING: u64 = 1_000_000;
const LEAST_DEFAULT_CAP: u64 = 5_000_000;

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

/// The cap on a live run for which the user has set none. All of its trials share it.
pub fn default_cap<'a>(trials: impl IntoIterator<Item = &'a TrialKind>) -> u64 {
    let allowance = |kind: &TrialKind| match kind.case() {
        Some(case) if case.work().is_asked_for() => TOKENS_FOR_WORK,
        _ => TOKENS_FOR_ROUTING,
    };
    trials
        .into_iter()
        .map(allowance)
        .sum::<u64>()
        .max(LEAST_DEFAULT_CAP)
}
