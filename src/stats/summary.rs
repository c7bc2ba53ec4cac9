//! What history keeps of a run: for each case, its counts and one receipt.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::case_on_host::Tally;
use crate::verdict::codes::{Layer, Mode, Outcome, State};
use crate::verdict::parts::Parts;
use crate::verdict::receipt::{Receipt, Scope};
use crate::verdict::variant::CaseOnHostKey;

#[derive(Debug, Clone)]
pub struct RunSummary {
    pub id: String,
    pub started: Timestamp,
    pub mode: Mode,
    pub cases_on_hosts: Vec<CaseOnHostSummary>,
}

#[derive(Debug, Clone)]
pub struct CaseOnHostSummary {
    pub key: CaseOnHostKey,
    pub tally: Tally,
    /// A failed trial where there is one, else one that passed.
    pub example: Receipt,
    /// For a case that failed, each layer at which one of its trials did.
    pub failed_layers: BTreeSet<Layer>,
    /// What was installed, part by part. Formats 1 and 2 do not say.
    pub parts: Option<Arc<Parts>>,
}

impl CaseOnHostSummary {
    pub fn new(tally: Tally, example: Receipt) -> Self {
        Self {
            key: example.meta.case_on_host(),
            tally,
            failed_layers: example.failed_layer().into_iter().collect(),
            parts: None,
            example,
        }
    }

    pub fn scope(&self) -> &Scope {
        &self.example.meta.scope
    }

    /// Whether it is known to have run on changes that no commit has.
    pub(super) fn is_uncommitted(&self) -> bool {
        let checkout = self.example.meta.checkout.as_ref();
        checkout.is_some_and(|checkout| checkout.has_changes())
    }

    pub fn outcome(&self) -> Outcome {
        self.tally.outcome_under(&self.example.meta.plan)
    }

    pub fn is_flaky(&self) -> bool {
        self.tally.is_flaky(&self.example.meta.plan)
    }

    /// Whether chance has no part in a failure. A script always does the same, and a skill that
    /// the host loses is lost on every trial.
    pub(super) fn fails_for_certain(&self) -> bool {
        let has_lost_a_skill =
            self.example.state == State::ManifestInvalid && self.tally.passed == 0;
        self.example.meta.mode == Mode::Scripted || has_lost_a_skill
    }
}

#[cfg(test)]
impl CaseOnHostSummary {
    /// A live case of which `passed` of `of` trials passed. `change` edits the example's scope.
    pub fn example(
        passed: u32,
        of: u32,
        change: impl FnOnce(&mut crate::verdict::receipt::TrialMeta),
    ) -> Self {
        let mut receipt = Receipt::example();
        change(&mut receipt.meta);
        Self::new(
            Tally {
                planned: of,
                passed,
                failed: of - passed,
                maybe_failed: 0,
            },
            receipt,
        )
    }
}
