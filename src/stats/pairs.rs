//! The counts of one case's pairs of live trials, and the verdict that they allow.
//!
//! A drop is judged by what was seen. "No drop" has to hold in the worst case too, in which every
//! trial with no verdict went against the new side.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::sequential::{Decision, Pairs, StoppingRule};
use crate::verdict::codes::{Outcome, Reason, Status};
use crate::verdict::fault::{CountsAs, FaultKind};
use crate::verdict::receipt::Receipt;

#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct PairCounts {
    /// The pairs that count. One in which the provider or the run itself failed does not.
    pub pairs: u32,
    /// Of those, the trials that passed on the old side.
    #[serde(rename = "held_from")]
    pub passed_from: u32,
    /// The trials that passed on the new side.
    #[serde(rename = "held_to")]
    pub passed_to: u32,
    /// Of those pairs, the trials that got no verdict on the old side, such as at the turn limit.
    pub unfinished_from: u32,
    /// The trials that got no verdict on the new side.
    pub unfinished_to: u32,
    /// The pairs that do not count.
    pub dropped: u32,
    /// How many of them were dropped for each reason.
    pub dropped_for: BTreeMap<Reason, u32>,
    /// The pairs in which the verifier judged both sides. It does so whatever the routing, so the
    /// work can get worse in a case that fails on both sides.
    #[serde(skip)]
    pub work: Pairs,
    /// By how many the pairs that only the new side spoiled outnumber those that only the old did.
    #[serde(skip)]
    dropped_by_new: i32,
}

/// The reason for which a trial says nothing about its side, if it does not.
///
/// Any other trial with no verdict counts as one that did not pass. Dropping those would hide a
/// side that crashes, or runs into the turn limit, whenever it would have failed.
pub fn reason_to_drop(receipt: &Receipt) -> Option<Reason> {
    let may_be_caused_by_side = matches!(
        receipt.fault(),
        FaultKind::Host | FaultKind::Evidence | FaultKind::Limit
    );
    let says_nothing = receipt.counts_as() == CountsAs::Nothing && !may_be_caused_by_side;
    receipt.reason.filter(|_| says_nothing)
}

/// `None` where the work was not judged.
fn is_work_right(receipt: &Receipt) -> Option<bool> {
    match (receipt.artifact.status, receipt.verifier.status) {
        (Status::Fail, _) | (_, Status::Fail) => Some(false),
        (_, Status::Pass) => Some(true),
        _ => None,
    }
}

impl PairCounts {
    /// Adds a pair. Returns false where it is dropped.
    pub fn add(&mut self, old: &Receipt, new: &Receipt) -> bool {
        let (of_old, of_new) = (reason_to_drop(old), reason_to_drop(new));
        if let Some(reason) = of_new.or(of_old) {
            self.dropped += 1;
            *self.dropped_for.entry(reason).or_default() += 1;
            self.dropped_by_new += i32::from(of_old.is_none()) - i32::from(of_new.is_none());
            return false;
        }
        self.pairs += 1;
        self.passed_from += u32::from(old.passed == Some(true));
        self.passed_to += u32::from(new.passed == Some(true));
        if let (Some(old), Some(new)) = (is_work_right(old), is_work_right(new)) {
            self.work.count += 1;
            self.work.old_passed += u32::from(old);
            self.work.new_passed += u32::from(new);
        }
        self.unfinished_from += u32::from(old.passed.is_none());
        self.unfinished_to += u32::from(new.passed.is_none());
        true
    }

    pub fn tried(&self) -> u32 {
        self.pairs + self.dropped
    }

    pub(super) fn as_seen(&self) -> Pairs {
        Pairs {
            count: self.pairs,
            old_passed: self.passed_from,
            new_passed: self.passed_to,
        }
    }

    /// The old side's unfinished trials passed, and the new side is to blame for the pairs that it
    /// spoiled more often than the old: a provider may refuse only what the new version sends.
    pub(super) fn worst_case(&self) -> Pairs {
        let spoiled = self.dropped_by_new.max(0).unsigned_abs();
        Pairs {
            count: self.pairs + spoiled,
            old_passed: self.passed_from + self.unfinished_from + spoiled,
            new_passed: self.passed_to,
        }
    }

    /// The new side's unfinished trials passed.
    pub(super) fn best_case(&self) -> Pairs {
        Pairs {
            new_passed: self.passed_to + self.unfinished_to,
            ..self.as_seen()
        }
    }

    /// Whether the new side did worse, or may have.
    pub fn may_be_down(&self) -> bool {
        let worst = self.worst_case();
        worst.new_passed < worst.old_passed || self.has_worse_work_alone()
    }

    /// Whether the new side's work is wrong more often, in trials that the old side failed anyway.
    pub fn has_worse_work_alone(&self) -> bool {
        let lost = self.passed_from.saturating_sub(self.passed_to);
        self.work.old_passed.saturating_sub(self.work.new_passed) > lost
    }

    /// The outcome of a case by its own pairs. `None` asks for another pair.
    pub fn outcome(&self, rule: StoppingRule) -> Option<Outcome> {
        let decision = decide([self], rule);
        if decision != Some(Decision::Dropped) && self.has_worse_work_alone() {
            match rule.decide(self.work)? {
                Decision::Dropped => return Some(Outcome::Failed),
                Decision::Unsettled => return Some(Outcome::Undecided),
                Decision::NoDrop => {}
            }
        }
        Some(match decision? {
            Decision::Dropped => Outcome::Failed,
            // A case that passed on neither side has not been seen to work on the new one.
            Decision::NoDrop if self.passed_to == 0 => Outcome::Undecided,
            // What the new side would have done in those trials was not observed.
            Decision::NoDrop if self.unfinished_to > self.unfinished_from => Outcome::Undecided,
            Decision::NoDrop => Outcome::Passed,
            Decision::Unsettled => Outcome::Undecided,
        })
    }
}

/// What the pairs of some cases show together. `None` asks for more.
pub fn decide<'a>(
    cases: impl IntoIterator<Item = &'a PairCounts> + Clone,
    rule: StoppingRule,
) -> Option<Decision> {
    let by =
        |view: fn(&PairCounts) -> Pairs| rule.decide(cases.clone().into_iter().map(view).sum());
    match by(PairCounts::as_seen)? {
        Decision::NoDrop => match by(PairCounts::worst_case)? {
            Decision::NoDrop => Some(Decision::NoDrop),
            Decision::Dropped | Decision::Unsettled => Some(Decision::Unsettled),
        },
        decision => Some(decision),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats pairs such as "PP PF" until they decide. `S` is `sandbox_limit`, `V` a verifier that
    /// crashed, `T` the turn limit, and `E` an error of the provider's.
    fn repeated(pairs: &str) -> (Outcome, PairCounts) {
        let trial = |letter| {
            Receipt::ending(match letter {
                b'P' => Reason::NoVerifier,
                b'F' => Reason::VerifierFailed,
                b'S' => Reason::SandboxLimit,
                b'V' => Reason::VerifierBroken,
                b'T' => Reason::TurnLimit,
                _ => Reason::ProviderError,
            })
        };
        let (rule, mut counts) = (StoppingRule::for_suite(1), PairCounts::default());
        for pair in pairs.split(' ').map(str::as_bytes).cycle().take(60) {
            counts.add(&trial(pair[0]), &trial(pair[1]));
            if let Some(outcome) = counts.outcome(rule) {
                return (outcome, counts);
            }
        }
        (Outcome::Undecided, counts)
    }

    #[test]
    fn a_trial_with_no_verdict_never_makes_the_new_side_safe() {
        for (pairs, expected) in [
            ("PP", Outcome::Passed),
            ("PF", Outcome::Failed),
            ("FF", Outcome::Undecided),
            ("PV PV PP", Outcome::Failed),
            ("PS PS PP", Outcome::Failed),
            ("PT PT PP", Outcome::Failed),
            ("TF TF PP", Outcome::Undecided),
            ("SS SS PP", Outcome::Undecided),
            ("PE PE PP", Outcome::Undecided),
            ("EE PP", Outcome::Passed),
            ("EP PE PP", Outcome::Passed),
            ("SP PP", Outcome::Passed),
        ] {
            assert_eq!(repeated(pairs).0, expected, "{pairs}");
        }
    }

    #[test]
    fn work_that_goes_wrong_is_a_loss_though_the_routing_fails_on_both_sides() {
        let [old, new] = [Status::Pass, Status::Fail].map(|work| {
            let mut receipt = Receipt::ending(Reason::UndeclaredCombination);
            (receipt.artifact.status, receipt.verifier.status) = (Status::Pass, work);
            receipt
        });
        let mut counts = PairCounts::default();
        while counts.outcome(StoppingRule::for_suite(1)).is_none() {
            counts.add(&old, &new);
        }
        assert_eq!(
            counts.outcome(StoppingRule::for_suite(1)),
            Some(Outcome::Failed)
        );
    }

    #[test]
    fn every_dropped_pair_is_counted() {
        let (_, counts) = repeated("EE PP");
        assert_eq!((counts.pairs, counts.dropped), (4, 4));
        assert_eq!(counts.dropped_for, [(Reason::ProviderError, 4)].into());
    }
}
