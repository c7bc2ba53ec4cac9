//! A case's streak: the runs from its first failure until it is known to work again.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::auto_repeat::confirms_recovery;
use super::case_on_host::Tally;
use super::scope::{Difference, differences};
use super::summary::CaseOnHostSummary;
use crate::verdict::codes::{Outcome, codes};

/// So many passing runs in a row end a streak, however many of their trials failed.
const RUNS_THAT_CONFIRM: u32 = 5;

codes! {
    /// How a case stands against its last run with a verdict.
    StreakKind {
        NewlyFailing,
        StillFailing,
        /// It fails after a pass that was not confirmed.
        FailingAgain,
        /// It passes, in too few trials to rule out luck.
        PassedUnconfirmed,
        /// It passes on uncommitted changes, and had failed without them.
        PassedUncommitted,
        Recovered,
    }
}

impl StreakKind {
    /// Whether the case failed in the latest run.
    pub fn is_failing(self) -> bool {
        matches!(
            self,
            Self::NewlyFailing | Self::StillFailing | Self::FailingAgain
        )
    }
}

/// The runs since a case began to fail.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Streak {
    pub kind: StreakKind,
    /// When the first of them was.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// Those in which it failed.
    pub runs: u32,
    /// Those in which it passed.
    pub passed_runs: u32,
    /// The trials of them all.
    pub trials: Tally,
    /// It passes some trials, but has failed in several runs, and is below its `min_pass_rate`
    /// over them all.
    #[serde(rename = "below_its_rate")]
    pub is_below_its_rate: bool,
    /// False where none of the runs that were read has it passing before that.
    #[serde(rename = "held_before")]
    pub passed_before: bool,
    /// Some of its trials passed in the latest run, so that run may be bad luck.
    pub has_passes: bool,
    /// What changed as it began to fail, or as it recovered. Each is a suspect, not a proven cause.
    pub scope: Vec<Difference>,
    /// What changed as it last went from failing to passing, or back.
    pub last_turn: Vec<Difference>,
    /// The runs in a row in which it has now passed.
    #[serde(skip)]
    pub passes_in_a_row: u32,
    #[serde(skip)]
    trials_since_failure: Tally,
    /// Every failure was on uncommitted changes. A pass on such changes may end that streak, or a
    /// tree that is never clean would never recover.
    #[serde(skip)]
    is_uncommitted: bool,
    /// Chance had no part in any failure, so one pass ends the streak.
    #[serde(skip)]
    is_certain: bool,
}

impl Streak {
    /// `before` is the case's last run with a verdict, and `so_far` that run's streak. `None` for a
    /// case that goes on passing, or has no verdict.
    pub fn of(
        case_on_host: &CaseOnHostSummary,
        before: Option<&CaseOnHostSummary>,
        so_far: Option<&Self>,
    ) -> Option<Self> {
        let open = so_far.filter(|streak| streak.kind != StreakKind::Recovered);
        match (case_on_host.outcome(), open) {
            (Outcome::Failed, None) => Some(Self::starting_with(case_on_host, before)),
            (Outcome::Failed, Some(streak)) => Some(streak.after_failure(case_on_host, before)),
            (Outcome::Passed, Some(streak)) => Some(streak.after_pass(case_on_host, before)),
            (Outcome::Passed, None) | (Outcome::Undecided, _) => None,
        }
    }

    fn starting_with(case_on_host: &CaseOnHostSummary, before: Option<&CaseOnHostSummary>) -> Self {
        Self {
            kind: StreakKind::NewlyFailing,
            since: case_on_host.example.meta.started,
            runs: 1,
            passed_runs: 0,
            trials: case_on_host.tally,
            is_below_its_rate: false,
            has_passes: case_on_host.tally.passed > 0,
            passed_before: before.is_some_and(|before| before.outcome() == Outcome::Passed),
            scope: changes(before, case_on_host),
            last_turn: Vec::new(),
            passes_in_a_row: 0,
            trials_since_failure: Tally::default(),
            is_uncommitted: case_on_host.is_uncommitted(),
            is_certain: case_on_host.fails_for_certain(),
        }
    }

    fn after_failure(
        &self,
        case_on_host: &CaseOnHostSummary,
        before: Option<&CaseOnHostSummary>,
    ) -> Self {
        let mut next = self.with_trials_of(case_on_host);
        next.kind = StreakKind::StillFailing;
        if !self.kind.is_failing() {
            (next.kind, next.last_turn) = (StreakKind::FailingAgain, changes(before, case_on_host));
        }
        next.runs += 1;
        next.is_below_its_rate = next.trials.passed > 0 && next.has_too_few_passes(case_on_host);
        (next.passes_in_a_row, next.trials_since_failure) = (0, Tally::default());
        next.is_uncommitted &= case_on_host.is_uncommitted();
        next.is_certain &= case_on_host.fails_for_certain();
        next
    }

    fn after_pass(
        &self,
        case_on_host: &CaseOnHostSummary,
        before: Option<&CaseOnHostSummary>,
    ) -> Self {
        let mut next = self.with_trials_of(case_on_host);
        if self.kind.is_failing() {
            next.last_turn = changes(before, case_on_host);
        }
        next.passed_runs += 1;
        next.is_below_its_rate &= next.has_too_few_passes(case_on_host);
        if case_on_host.is_uncommitted() && !self.is_uncommitted {
            next.kind = StreakKind::PassedUncommitted;
            return next;
        }
        next.kind = StreakKind::PassedUnconfirmed;
        next.passes_in_a_row += 1;
        next.trials_since_failure = self.trials_since_failure + case_on_host.tally;
        let min_pass_rate = case_on_host.example.meta.plan.min_pass_rate;
        if self.is_certain
            || next.passes_in_a_row >= RUNS_THAT_CONFIRM
            || confirms_recovery(next.trials_since_failure, min_pass_rate)
        {
            next.confirm_recovery();
        }
        next
    }

    /// Ends a streak whose passes were not yet confirmed.
    pub(super) fn confirm_recovery(&mut self) {
        if self.kind == StreakKind::PassedUnconfirmed {
            self.kind = StreakKind::Recovered;
            self.is_below_its_rate = false;
            self.scope.clone_from(&self.last_turn);
        }
    }

    fn with_trials_of(&self, case_on_host: &CaseOnHostSummary) -> Self {
        Self {
            trials: self.trials + case_on_host.tally,
            has_passes: case_on_host.tally.passed > 0,
            ..self.clone()
        }
    }

    fn has_too_few_passes(&self, case_on_host: &CaseOnHostSummary) -> bool {
        self.trials
            .outcome_by_rate(case_on_host.example.meta.plan.min_pass_rate)
            == Outcome::Failed
    }
}

fn changes(
    before: Option<&CaseOnHostSummary>,
    case_on_host: &CaseOnHostSummary,
) -> Vec<Difference> {
    before.map_or(Vec::new(), |before| differences(before, case_on_host))
}
