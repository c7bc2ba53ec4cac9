//! Two runs, case by case: which differences are real, and what else differs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::case_on_host::Tally;
use super::known::{FailedLayers, KnownFailures};
use super::pairing::{self, Candidate, ModelMatch};
use super::pools;
use super::rates::chance_of_drop;
use super::scope::{Difference, differences};
use super::streak::Streak;
use super::summary::CaseOnHostSummary;
use crate::facts::Facts;
use crate::facts::compare::{self, Change, Sides};
use crate::verdict::codes::{Outcome, codes};
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};

/// The chances that a comparison of two unchanged runs finds a change in some case, and in some
/// pool.
const FALSE_ALARMS_IN_CASES: f64 = 0.04;
const FALSE_ALARMS_IN_POOLS: f64 = 0.01;
/// A case that goes from passed to failed by less than this has only crossed the line.
const SMALLEST_DROP: f64 = 0.2;
/// The search for the trials that would confirm a drop ends at this many times those of the run.
const MOST_TIMES_THE_TRIALS: u32 = 200;

codes! {
    /// What became of one case.
    Finding {
        Regressed,
        Improved,
        /// It went from passed to failed, and the trials are too few to tell that from chance.
        Unconfirmed,
        /// One of the two cases is undecided.
        Undecided,
        /// The later run lacks it.
        Gone,
        /// The rates differ by no more than chance would make them.
        Noise,
        Same,
        /// The earlier run lacks it.
        New,
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CaseOnHostComparison {
    #[serde(flatten)]
    pub key: CaseOnHostKey,
    /// What reports call the case's variant.
    pub target: String,
    pub before: Option<Tally>,
    pub after: Option<Tally>,
    pub finding: Finding,
    pub flaky: bool,
    /// What changed at the same time. Each is a suspect, not a proven cause.
    pub scope: Vec<Difference>,
    /// For a change that was found over several runs: when the first with the new rate was.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Set from a case's first failure until the run in which it has recovered.
    pub streak: Option<Streak>,
    /// The cases with which its change was confirmed, where it was not by itself.
    pub pooled_with: Option<String>,
    /// For `unconfirmed`: the further trials in each run that would confirm it, at these rates.
    pub more_trials: Option<u32>,
    /// It failed, and `[[known]]` accepts that.
    pub accepted: bool,
    #[serde(skip)]
    pub failed_layers: FailedLayers,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Comparison {
    /// The worst findings come first.
    #[serde(rename = "cells")]
    pub cases_on_hosts: Vec<CaseOnHostComparison>,
    /// What became of single skills, by target.
    pub skills: BTreeMap<String, BTreeSet<Change>>,
}

/// Compares two runs of one mode. Baselines are left out.
pub fn compare(before: &[CaseOnHostSummary], after: &[CaseOnHostSummary]) -> Comparison {
    let candidates: Vec<_> = before
        .iter()
        .map(|case_on_host| Candidate {
            case_on_host,
            needs_same_variant: false,
        })
        .collect();
    let indexes = pairing::partners(&candidates, after, ModelMatch::MayDiffer);
    let partners: Vec<_> = indexes
        .iter()
        .map(|index| index.map(|index| &before[index]))
        .collect();
    let mut comparison = Comparison::of_pairs(&partners, after);
    comparison.test_rates(after);
    for (case_on_host, (old, new)) in comparison
        .cases_on_hosts
        .iter_mut()
        .zip(partners.iter().zip(after))
    {
        let so_far = old.and_then(|old| Streak::of(old, None, None));
        case_on_host.streak = Streak::of(new, *old, so_far.as_ref());
        case_on_host.end_streak_if_improved();
        if let Some(old) = old {
            case_on_host.failed_layers = FailedLayers::default().followed_by(old).followed_by(new);
        }
    }

    let paired: BTreeSet<_> = indexes.into_iter().flatten().collect();
    let labels = labels_of(before);
    for (index, case_on_host) in before.iter().enumerate() {
        if !paired.contains(&index) && !case_on_host.key.baseline {
            comparison.cases_on_hosts.push(CaseOnHostComparison {
                before: Some(case_on_host.tally),
                after: None,
                finding: Finding::Gone,
                flaky: false,
                ..CaseOnHostComparison::of_new(case_on_host, &labels)
            });
        }
    }
    comparison.finish();
    comparison
}

fn labels_of(cases_on_hosts: &[CaseOnHostSummary]) -> VariantLabels {
    VariantLabels::of_trials(cases_on_hosts.iter().map(|case| &case.example.meta))
}

impl CaseOnHostComparison {
    fn of_new(case_on_host: &CaseOnHostSummary, labels: &VariantLabels) -> Self {
        Self {
            key: case_on_host.key.clone(),
            target: labels.get(&case_on_host.key.variant),
            before: None,
            after: Some(case_on_host.tally),
            finding: Finding::New,
            flaky: case_on_host.is_flaky(),
            scope: Vec::new(),
            since: None,
            streak: None,
            pooled_with: None,
            more_trials: None,
            accepted: false,
            failed_layers: FailedLayers::default().followed_by(case_on_host),
        }
    }

    /// Whether it is left to statistics to say what became of it.
    pub(super) fn needs_statistics(&self) -> bool {
        matches!(
            self.finding,
            Finding::Unconfirmed | Finding::Noise | Finding::Same
        ) && !self.key.baseline
    }

    /// A rise that is more than noise confirms a recovery.
    pub(super) fn end_streak_if_improved(&mut self) {
        if let (Finding::Improved, Some(streak)) = (self.finding, &mut self.streak) {
            streak.confirm_recovery();
        }
    }

    /// Records a change that is more than noise, if this case's own rate went that way.
    pub(super) fn confirm(
        &mut self,
        is_drop: bool,
        [before, after]: [Tally; 2],
        pool: Option<&str>,
    ) {
        let (higher, lower) = if is_drop {
            (before, after)
        } else {
            (after, before)
        };
        if self.needs_statistics() && lower.decided() > 0 && lower.rate() < higher.rate() {
            self.finding = if is_drop {
                Finding::Regressed
            } else {
                Finding::Improved
            };
            (self.before, self.after) = (Some(before), Some(after));
            self.pooled_with = pool.map(str::to_owned);
        }
    }
}

impl Comparison {
    /// Compares each case with its partner, which is at the same index, as far as that needs no
    /// statistics. The result has the cases in their order.
    pub(super) fn of_pairs(
        partners: &[Option<&CaseOnHostSummary>],
        cases_on_hosts: &[CaseOnHostSummary],
    ) -> Self {
        let labels = labels_of(cases_on_hosts);
        let mut comparison = Self::default();
        for (old, new) in partners.iter().zip(cases_on_hosts) {
            let mut case_on_host = CaseOnHostComparison::of_new(new, &labels);
            if let Some(old) = old {
                case_on_host.before = Some(old.tally);
                case_on_host.finding = plain_finding(old, new);
                case_on_host.scope = differences(old, new);
                let changes = changes_of_skills(&old.example, &new.example);
                if !changes.is_empty() {
                    let of_target = comparison
                        .skills
                        .entry(case_on_host.target.clone())
                        .or_default();
                    of_target.extend(changes);
                }
            }
            comparison.cases_on_hosts.push(case_on_host);
        }
        comparison
    }

    /// Takes Fisher's test on each case and each pool. The chance of a false alarm is shared out
    /// over them, and over both directions.
    fn test_rates(&mut self, cases_on_hosts: &[CaseOnHostSummary]) {
        let open = (0..cases_on_hosts.len())
            .filter(|index| self.cases_on_hosts[*index].needs_statistics());
        let open: Vec<_> = open.collect();
        let tallies: Vec<_> = self
            .cases_on_hosts
            .iter()
            .map(|case| [case.before, case.after].map(Option::unwrap_or_default))
            .collect();
        let pools = pools::of(open.iter().map(|index| (*index, &cases_on_hosts[*index])));
        let level_for_a_case = FALSE_ALARMS_IN_CASES / (2 * open.len()) as f64;
        let level_of_pool = FALSE_ALARMS_IN_POOLS / (2 * pools.len()) as f64;
        let alone = open
            .iter()
            .map(|index| (std::slice::from_ref(index), level_for_a_case, None));
        let together = pools
            .iter()
            .map(|pool| (&pool.cases_on_hosts[..], level_of_pool, Some(&*pool.name)));
        for (members, level, pool) in alone.chain(together) {
            let total = |side: usize| {
                members
                    .iter()
                    .fold(Tally::default(), |sum, index| sum + tallies[*index][side])
            };
            for (is_drop, higher, lower) in
                [(true, total(0), total(1)), (false, total(1), total(0))]
            {
                if chance_of_drop(higher, lower) <= level {
                    for index in members {
                        self.cases_on_hosts[*index].confirm(is_drop, tallies[*index], pool);
                    }
                }
            }
        }
        for (case_on_host, tallies) in self.cases_on_hosts.iter_mut().zip(tallies) {
            if case_on_host.finding == Finding::Unconfirmed {
                case_on_host.more_trials = trials_to_confirm(tallies, level_for_a_case);
            }
        }
    }

    /// Leaves the baselines out, and puts the worst findings first.
    pub(super) fn finish(&mut self) {
        self.cases_on_hosts.retain(|case| !case.key.baseline);
        self.cases_on_hosts.sort_by_key(|case| case.finding);
    }

    /// Marks the failures that are known and accepted.
    pub fn accept(&mut self, known: &KnownFailures) {
        for case_on_host in &mut self.cases_on_hosts {
            let is_failing = case_on_host
                .streak
                .as_ref()
                .is_some_and(|streak| streak.kind.is_failing());
            case_on_host.accepted =
                is_failing && known.accepts(&case_on_host.key, &case_on_host.failed_layers);
        }
    }

    pub fn outcome(&self) -> Outcome {
        if self
            .skills
            .values()
            .flatten()
            .any(|change| change.regression)
        {
            return Outcome::Failed;
        }
        Outcome::overall(self.cases_on_hosts.iter().filter_map(|case_on_host| {
            match case_on_host.finding {
                Finding::New => None,
                _ if case_on_host.accepted => Some(Outcome::Passed),
                Finding::Regressed => Some(Outcome::Failed),
                Finding::Unconfirmed | Finding::Undecided | Finding::Gone => {
                    Some(Outcome::Undecided)
                }
                Finding::Improved | Finding::Noise | Finding::Same => Some(Outcome::Passed),
            }
        }))
    }
}

/// What became of single skills between two trials. One that either did not show is no change.
fn changes_of_skills(old: &Receipt, new: &Receipt) -> Vec<Change> {
    let [old, new] = [old, new].map(|receipt| {
        let mut facts = Facts::default();
        facts.add_listing_and_loads(receipt);
        facts
    });
    let compared = compare::Comparison::of(&old, &new, Sides::Revisions);
    let of = |difference| {
        let keys = compared
            .keys(difference)
            .filter(|key| old.get(key).is_some());
        keys.map(move |key| (key, difference))
    };
    let changes = of(compare::Difference::Lost).chain(of(compare::Difference::Gained));
    changes
        .map(|(key, difference)| compared.change(key, difference))
        .collect()
}

/// What can be said of two cases without statistics.
fn plain_finding(old: &CaseOnHostSummary, new: &CaseOnHostSummary) -> Finding {
    let fall = old.tally.rate().unwrap_or(0.0) - new.tally.rate().unwrap_or(0.0);
    match (old.outcome(), new.outcome()) {
        (Outcome::Undecided, _) | (_, Outcome::Undecided) => Finding::Undecided,
        (Outcome::Passed, Outcome::Failed) if new.fails_for_certain() => Finding::Regressed,
        (Outcome::Failed, Outcome::Passed) if old.fails_for_certain() => Finding::Improved,
        (Outcome::Passed, Outcome::Failed) if fall >= SMALLEST_DROP => Finding::Unconfirmed,
        _ if fall == 0.0 => Finding::Same,
        _ => Finding::Noise,
    }
}

/// How many more trials each of two runs would need to confirm a drop, if the rates stayed the
/// same.
fn trials_to_confirm([before, after]: [Tally; 2], level: f64) -> Option<u32> {
    let present = before.decided().min(after.decided());
    let with_trials = |tally: Tally, trials: u32| {
        let passed = (tally.rate().unwrap_or(0.0) * f64::from(trials)).round() as u32;
        Tally {
            planned: trials,
            passed,
            failed: trials - passed,
            maybe_failed: 0,
        }
    };
    let is_enough = |trials: &u32| {
        chance_of_drop(with_trials(before, *trials), with_trials(after, *trials)) <= level
    };
    let needed = (present + 1..=present.saturating_mul(MOST_TIMES_THE_TRIALS)).find(is_enough)?;
    Some(needed - present)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_with_no_partner_is_new_or_gone() {
        let of_model = |passed, model: &str| {
            CaseOnHostSummary::example(passed, 20, |meta| {
                meta.scope.model_asked = Some(model.into())
            })
        };
        let (one, both) = (
            [of_model(20, "old")],
            [of_model(0, "added"), of_model(20, "old")],
        );
        let findings = |comparison: &Comparison| {
            comparison
                .cases_on_hosts
                .iter()
                .map(|case| case.finding)
                .collect::<Vec<_>>()
        };
        let added = compare(&one, &both);
        assert_eq!(
            (findings(&added), added.outcome()),
            (vec![Finding::Same, Finding::New], Outcome::Passed)
        );
        let removed = compare(&both, &one);
        assert_eq!(findings(&removed), [Finding::Gone, Finding::Same]);
        assert_eq!(removed.outcome(), Outcome::Undecided);
    }

    #[test]
    fn one_case_of_three_trials_is_too_few_and_three_of_one_skill_are_enough() {
        let run = |fallen: usize| -> Vec<_> {
            let of_case = |case: usize| {
                let passed = if case < fallen { 0 } else { 3 };
                let mut case_on_host = CaseOnHostSummary::example(passed, 3, |meta| {
                    meta.case = Some(case.to_string())
                });
                case_on_host.example.activation.expected = Some(format!("skill-{}", case / 3));
                case_on_host
            };
            (0..40).map(of_case).collect()
        };
        let alone = compare(&run(0), &run(1));
        assert_eq!(
            (alone.outcome(), alone.cases_on_hosts[0].more_trials),
            (Outcome::Undecided, Some(4))
        );
        let together = compare(&run(0), &run(3));
        assert_eq!(together.outcome(), Outcome::Failed);
        assert_eq!(
            together.cases_on_hosts[2].pooled_with.as_deref(),
            Some("the cases of skill-0")
        );
        assert_eq!(together.cases_on_hosts[3].finding, Finding::Same);
    }

    /// The share of seeded pairs of runs in which some case's finding is one that `counts`. Each
    /// run has ten cases of twenty trials at `rate`, but for the later run's first, which has
    /// `later`.
    fn share_found(rate: f64, later: f64, counts: impl Fn(&CaseOnHostComparison) -> bool) -> f64 {
        const PAIRS: u32 = 1000;
        let mut random = fastrand::Rng::with_seed(11);
        let of_case = |case: u32| {
            CaseOnHostSummary::example(0, 20, |meta| meta.case = Some(case.to_string()))
        };
        let cases_on_hosts: Vec<_> = (0..10).map(of_case).collect();
        let mut run = |first_rate: f64| {
            let mut cases_on_hosts = cases_on_hosts.clone();
            for (index, case_on_host) in cases_on_hosts.iter_mut().enumerate() {
                let rate = if index == 0 { first_rate } else { rate };
                case_on_host.tally.passed = (0..20).filter(|_| random.f64() < rate).count() as u32;
                case_on_host.tally.failed = 20 - case_on_host.tally.passed;
            }
            cases_on_hosts
        };
        let found = (0..PAIRS).filter(|_| {
            compare(&run(rate), &run(later))
                .cases_on_hosts
                .iter()
                .any(&counts)
        });
        found.count() as f64 / f64::from(PAIRS)
    }

    #[test]
    fn a_comparison_seldom_gives_a_false_alarm_and_finds_a_real_drop() {
        let is_change = |case: &CaseOnHostComparison| {
            matches!(case.finding, Finding::Regressed | Finding::Improved)
        };
        let false_alarms = [0.5, 0.7, 0.9].map(|rate| share_found(rate, rate, is_change));
        let power = share_found(0.9, 0.3, |case| {
            case.key.case.as_deref() == Some("0") && case.finding == Finding::Regressed
        });
        println!("false alarms {false_alarms:?}, power {power}");
        assert!(false_alarms.iter().all(|share| *share <= 0.05) && power >= 0.8);
    }
}
