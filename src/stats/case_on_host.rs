//! A case on a host: the trials of one case on one variant, counted and judged together.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::auto_repeat::{self, RepeatRule};
use crate::verdict::Names;
use crate::verdict::codes::{Layer, Outcome, Reason, State, Status};
use crate::verdict::coverage::NotCovered;
use crate::verdict::fault::CountsAs;
use crate::verdict::models::ModelChange;
use crate::verdict::receipt::{Planned, Receipt};
use crate::verdict::usage::Spending;
use crate::verdict::variant::CaseOnHostKey;

/// Lets 2 of 3 reach a rate of two thirds, whatever the rounding.
const ROUNDING_MARGIN: f64 = 1e-9;

/// How many trials were planned, and how many of them passed or failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
pub struct Tally {
    pub planned: u32,
    #[serde(rename = "held")]
    pub passed: u32,
    pub failed: u32,
    /// Of the trials with no verdict, those that may hide a failure. They count against a pass.
    pub maybe_failed: u32,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            planned: self.planned.saturating_add(other.planned),
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            maybe_failed: self.maybe_failed.saturating_add(other.maybe_failed),
        }
    }
}

impl std::ops::Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            planned: self.planned.saturating_sub(other.planned),
            passed: self.passed.saturating_sub(other.passed),
            failed: self.failed.saturating_sub(other.failed),
            maybe_failed: self.maybe_failed.saturating_sub(other.maybe_failed),
        }
    }
}

impl Tally {
    /// Counts a trial that is among the planned ones.
    pub fn count(&mut self, trial: CountsAs) {
        match trial {
            CountsAs::Pass => self.passed += 1,
            CountsAs::Failure => self.failed += 1,
            CountsAs::InconclusiveFailure | CountsAs::Unfinished => self.maybe_failed += 1,
            CountsAs::Nothing => {}
        }
    }

    /// The counts if each trial that may hide a failure was one.
    pub fn worst_case(self) -> Self {
        Self {
            failed: self.failed + self.maybe_failed,
            maybe_failed: 0,
            ..self
        }
    }

    /// The outcome under `rule`, which is a pass only if it is one in the worst case too.
    pub(super) fn judged_by(self, rule: impl Fn(Self) -> Outcome) -> Outcome {
        match rule(self) {
            Outcome::Passed if rule(self.worst_case()) != Outcome::Passed => Outcome::Undecided,
            outcome => outcome,
        }
    }

    pub fn decided(self) -> u32 {
        self.passed + self.failed
    }

    /// Trials with no receipt count here too.
    pub fn undecided(self) -> u32 {
        self.planned.saturating_sub(self.decided())
    }

    pub fn rate(self) -> Option<f64> {
        (self.decided() > 0).then(|| f64::from(self.passed) / f64::from(self.decided()))
    }

    pub fn is_flaky(self, plan: &Planned) -> bool {
        self.outcome_under(plan) == Outcome::Passed && self.failed > 0
    }

    /// Judges a case by the rule that its trials were planned with.
    pub fn outcome_under(self, plan: &Planned) -> Outcome {
        if plan.auto {
            auto_repeat::outcome(self, RepeatRule::of(plan))
        } else {
            self.judged_by(|tally| tally.outcome_by_rate(plan.min_pass_rate))
        }
    }

    /// Whether two thirds of its trials are decided.
    pub fn has_enough_decided(self) -> bool {
        self.decided() > 0 && u64::from(self.decided()) * 3 >= u64::from(self.planned) * 2
    }

    /// Judges a case with a fixed number of trials. It needs enough of them decided, unless its
    /// failures settle it.
    pub(super) fn outcome_by_rate(self, min_pass_rate: f64) -> Outcome {
        let reaches = |passed: u32, of: u32| {
            f64::from(passed) / f64::from(of) + ROUNDING_MARGIN >= min_pass_rate
        };
        if self.has_enough_decided() {
            return if reaches(self.passed, self.decided()) {
                Outcome::Passed
            } else {
                Outcome::Failed
            };
        }
        let most_that_could_pass = self.planned.saturating_sub(self.failed);
        if self.failed > 0 && !reaches(most_that_could_pass, self.planned) {
            Outcome::Failed
        } else {
            Outcome::Undecided
        }
    }
}

/// The trials of a case that got the same state and reason.
#[derive(Debug, Clone)]
pub struct TrialGroup {
    pub count: u32,
    /// The one with the lowest trial number.
    pub example: Receipt,
}

#[derive(Debug, Clone, Default)]
pub struct CaseOnHost {
    pub tally: Tally,
    /// Never empty in a grid.
    pub groups: BTreeMap<(State, Option<Reason>), TrialGroup>,
    /// In how many trials each skill was loaded.
    pub loads: BTreeMap<String, u32>,
    /// The trials in which it was seen that no skill was loaded.
    pub no_load: u32,
    /// In how many trials each of the host's own skills, or a neighbour's, was loaded or tried.
    pub other_loads: BTreeMap<String, u32>,
    /// The trials in which it was seen that not even one of those was.
    pub no_load_at_all: u32,
    /// Each model that was the first to answer in some trial.
    pub models: Names,
    /// In how many trials each change of model was seen.
    pub model_changes: BTreeMap<ModelChange, u32>,
}

impl CaseOnHost {
    fn add(&mut self, receipt: Receipt) {
        self.tally.planned = self.tally.planned.max(receipt.meta.plan.repeats);
        self.tally.count(receipt.counts_as());
        let scope = &receipt.meta.scope;
        self.models.extend(scope.models.first().cloned());
        for change in &scope.model_changes {
            *self.model_changes.entry(change.clone()).or_default() += 1;
        }
        if receipt.activation.status != Status::Unknown {
            self.no_load += u32::from(receipt.activation.loaded.is_empty());
            let (loaded, others) = (&receipt.activation.loaded, &receipt.activation.others);
            self.no_load_at_all += u32::from(loaded.is_empty() && others.is_empty());
            for skill in loaded {
                *self.loads.entry(skill.clone()).or_default() += 1;
            }
            for skill in others {
                *self.other_loads.entry(skill.clone()).or_default() += 1;
            }
        }
        let verdict = (receipt.state, receipt.reason);
        let Some(group) = self.groups.get_mut(&verdict) else {
            self.groups.insert(
                verdict,
                TrialGroup {
                    count: 1,
                    example: receipt,
                },
            );
            return;
        };
        group.count += 1;
        if receipt.meta.trial < group.example.meta.trial {
            group.example = receipt;
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.tally.outcome_under(&self.first().meta.plan)
    }

    pub fn is_flaky(&self) -> bool {
        self.tally.is_flaky(&self.first().meta.plan)
    }

    /// The layers at which its trials failed.
    pub fn failed_layers(&self) -> BTreeSet<Layer> {
        self.examples().filter_map(Receipt::failed_layer).collect()
    }

    /// One receipt for each state and reason in the case.
    pub fn examples(&self) -> impl Iterator<Item = &Receipt> {
        self.groups.values().map(|group| &group.example)
    }

    fn first(&self) -> &Receipt {
        self.examples()
            .next()
            .expect("a case on a host starts with a receipt")
    }

    /// A receipt of the largest group that agrees with the case's outcome.
    pub fn typical(&self) -> &Receipt {
        let outcome = self.outcome();
        let best = self
            .groups
            .values()
            .max_by_key(|group| (group.example.outcome() == outcome, group.count));
        best.map_or(self.first(), |group| &group.example)
    }
}

/// The tries of a run's trials that do not count, because another try of the same trial does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
pub struct OtherTries {
    /// They were undecided, and a later try took their place.
    pub undecided: u64,
    /// They have a verdict, and an earlier try has one too. The earliest verdict counts.
    pub decided: u64,
    pub tokens: u64,
}

/// The cases of one run. It grows with the cases, not with the trials.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    pub cases_on_hosts: BTreeMap<CaseOnHostKey, CaseOnHost>,
    pub other_tries: OtherTries,
    /// All that the run spent, on every try.
    pub spending: Spending,
    planned: u64,
    seen: u64,
}

impl Grid {
    pub fn add(&mut self, receipt: Receipt) {
        self.planned = self.planned.max(receipt.meta.plan.trials);
        self.spending.add(receipt.usage.into());
        let is_added_by_results = receipt.meta.plan.auto && receipt.meta.trial > 1;
        self.seen += u64::from(!receipt.meta.baseline && !is_added_by_results);
        self.cases_on_hosts
            .entry(receipt.meta.case_on_host())
            .or_default()
            .add(receipt);
    }

    /// Whether the receipt's case has a trial with its state and reason.
    pub fn has_example_for(&self, receipt: &Receipt) -> bool {
        let case_on_host = self.cases_on_hosts.get(&receipt.meta.case_on_host());
        case_on_host.is_some_and(|case| case.groups.contains_key(&(receipt.state, receipt.reason)))
    }

    /// Records a try that does not count towards its case.
    pub fn add_other_try(&mut self, receipt: &Receipt) {
        self.spending.add(receipt.usage.into());
        let tries = &mut self.other_tries;
        match receipt.passed {
            Some(_) => tries.decided += 1,
            None => tries.undecided += 1,
        }
        tries.tokens = tries.tokens.saturating_add(receipt.usage.tokens());
    }

    /// Planned trials that have no receipt: a shard is missing, or the run was killed.
    pub fn missing(&self) -> u64 {
        self.planned.saturating_sub(self.seen)
    }

    /// Forgets the trials that have no receipt, so that one shard is judged by its own alone.
    pub fn limit_to_present_trials(&mut self) {
        self.planned = self.seen;
        for case_on_host in self.cases_on_hosts.values_mut() {
            case_on_host.tally.planned =
                case_on_host.groups.values().map(|group| group.count).sum();
        }
    }

    /// The cases that decide the run, which are all but the baselines.
    pub fn judged(&self) -> impl Iterator<Item = (&CaseOnHostKey, &CaseOnHost)> {
        self.cases_on_hosts.iter().filter(|(key, _)| !key.baseline)
    }

    /// The failure of a case that is `accepted` does not fail the run.
    pub fn outcome(&self, accepted: &BTreeSet<CaseOnHostKey>) -> Outcome {
        let outcome_of = |(key, case): (&CaseOnHostKey, &CaseOnHost)| match case.outcome() {
            Outcome::Failed if accepted.contains(key) => Outcome::Passed,
            outcome => outcome,
        };
        let mut outcomes: Vec<_> = self.judged().map(outcome_of).collect();
        let mut gaps = self
            .cases_on_hosts
            .values()
            .flat_map(CaseOnHost::examples)
            .flat_map(|receipt| &receipt.not_covered);
        if self.missing() > 0 || gaps.any(NotCovered::leaves_undecided) {
            outcomes.push(Outcome::Undecided);
        }
        Outcome::overall(outcomes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIVE_PASS_RATE: f64 = 2.0 / 3.0;

    #[test]
    fn a_case_needs_two_thirds_decided_unless_failures_settle_it() {
        let outcome = |planned, passed, failed, rate| {
            Tally {
                planned,
                passed,
                failed,
                maybe_failed: 0,
            }
            .outcome_by_rate(rate)
        };
        assert_eq!(outcome(3, 2, 1, LIVE_PASS_RATE), Outcome::Passed);
        assert_eq!(outcome(3, 2, 0, LIVE_PASS_RATE), Outcome::Passed);
        assert_eq!(outcome(3, 1, 1, LIVE_PASS_RATE), Outcome::Failed);
        assert_eq!(outcome(3, 1, 0, LIVE_PASS_RATE), Outcome::Undecided);
        assert_eq!(outcome(3, 0, 1, LIVE_PASS_RATE), Outcome::Undecided);
        assert_eq!(outcome(9, 0, 4, LIVE_PASS_RATE), Outcome::Failed);
        assert_eq!(outcome(3, 0, 1, 1.0), Outcome::Failed);
        assert_eq!(outcome(1, 0, 0, 1.0), Outcome::Undecided);
        assert_eq!(outcome(4, 2, 2, 0.5), Outcome::Passed);
    }

    #[test]
    fn a_case_passes_only_if_it_would_with_its_inconclusive_failures_counted() {
        let plan = Receipt::example().meta.plan;
        let outcome = |passed, failed, maybe_failed| {
            let tally = Tally {
                planned: 6,
                passed,
                failed,
                maybe_failed,
            };
            tally.outcome_under(&plan)
        };
        assert_eq!(outcome(3, 1, 2), Outcome::Undecided);
        assert_eq!(outcome(3, 1, 0), Outcome::Passed);
        assert_eq!(outcome(4, 0, 2), Outcome::Passed);
        assert_eq!(outcome(2, 2, 2), Outcome::Failed);
    }
}
