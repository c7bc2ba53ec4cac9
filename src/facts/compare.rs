//! The one comparison of two tables of facts.
//!
//! [`judge`] is one exhaustive match on the two facts of a key. [`Comparison::of`] applies it to
//! every key that either table has.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Aspect, Cause, Fact, Facts, Fault, Key, Subject};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::{Layer, Outcome};
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::Severity;

/// What differs between the two sides, which decides what a key on the old side alone means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sides {
    /// One set-up on two versions of a host. It still asks for the same, so that is a loss.
    HostVersions,
    /// Two revisions of a set-up, or two runs. The user may have taken the claim out.
    Revisions,
}

/// What became of one key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Difference {
    None,
    Gained,
    Lost,
    /// The new side no longer claims it.
    Removed,
    /// A new part has a fault, but not one that loses it.
    NewWarning,
    /// It works on neither side, and no less than before.
    StillBroken,
    /// What the new side does is not known, and it matters.
    Unknown,
}

/// Something that works better or worse than before.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Change {
    pub layer: Layer,
    /// The check that shows it. Null for a case.
    #[serde(rename = "way")]
    pub check_kind: Option<CheckKind>,
    /// A skill, a case, a file, or another part with its kind in front.
    pub subject: String,
    pub from: String,
    pub to: String,
    pub regression: bool,
    /// For a regression: the finding's code, which `[[ignore]]` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<&'static str>,
}

/// Two tables, and what became of each key.
pub struct Comparison<'a> {
    pub old: &'a Facts,
    pub new: &'a Facts,
    differences: Vec<(&'a Key, Difference)>,
}

/// What became of a key that has these facts. `None` is a key that the side does not have.
pub fn judge(old: Option<&Fact>, new: Option<&Fact>, sides: Sides) -> Difference {
    use Fact::*;
    match (old, new) {
        // Nothing is safe that a launch failed to show, whatever the old side did.
        (_, Some(NotObserved(Gap::NotObserved))) => Difference::Unknown,
        // The fault that blocks it has its own key, and a result says how large a sample was.
        (_, Some(NotObserved(Gap::Blocked | Gap::NotSampled))) => Difference::None,
        (Some(Works | Partly(_)), Some(NotObserved(_))) => Difference::Unknown,
        // No trial can reach it, and the result names it.
        (_, Some(NotObserved(_) | NotApplicable)) => Difference::None,

        (Some(Works), Some(Broken(now))) if now.only_as_a_loss => Difference::Lost,
        (_, Some(Broken(now))) if now.only_as_a_loss => Difference::None,
        (Some(Broken(before)), Some(Works)) if before.only_as_a_loss => Difference::None,

        (Some(Works | Partly(_)), None) => match sides {
            Sides::HostVersions => Difference::Lost,
            Sides::Revisions => Difference::Removed,
        },
        (_, None) => Difference::None,

        (Some(Partly(_) | Broken(_)), Some(Works)) | (Some(Broken(_)), Some(Partly(_))) => {
            Difference::Gained
        }
        (_, Some(Works)) => Difference::None,

        (Some(Works), Some(Partly(_) | Broken(_))) | (Some(Partly(_)), Some(Broken(_))) => {
            Difference::Lost
        }
        (Some(Partly(before)), Some(Partly(now))) => match (before.amount, now.amount) {
            (Some(before), Some(now)) if now.is_less_than(before) => Difference::Lost,
            (Some(before), Some(now)) if before.is_less_than(now) => Difference::Gained,
            _ if now.severity < before.severity => judge_new(now),
            _ => Difference::StillBroken,
        },
        (Some(Broken(before)), Some(Broken(now))) if now.severity < before.severity => {
            judge_new(now)
        }
        (Some(Broken(_)), Some(Broken(_)))
        | (Some(NotObserved(Gap::Blocked)), Some(Partly(_) | Broken(_))) => Difference::StillBroken,
        // The old side may have had the same fault.
        (
            Some(NotObserved(Gap::NotObserved | Gap::NeedsReview)),
            Some(Partly(now) | Broken(now)),
        ) => match now.severity {
            Severity::Host => Difference::StillBroken,
            Severity::Error | Severity::Warning => Difference::Unknown,
        },
        (None | Some(NotObserved(_) | NotApplicable), Some(Partly(now) | Broken(now))) => {
            judge_new(now)
        }
    }
}

/// What a fault means that the old side cannot have had.
fn judge_new(fault: &Fault) -> Difference {
    match fault.severity {
        Severity::Host => Difference::StillBroken,
        _ if fault.spoils_a_new_part() => Difference::Lost,
        Severity::Error | Severity::Warning => Difference::NewWarning,
    }
}

/// Judges a version between a good and a bad one by one loss of the bad one's. Another loss, which
/// a later version fixed, must not draw a search away from it.
pub fn judge_by_loss(key: &Key, [good, tested, bad]: [&Facts; 3]) -> Outcome {
    let code_in = |facts: &Facts| facts.get(key).and_then(Fact::fault).map(|fault| fault.code);
    let between = |old: &Facts, new: &Facts| judge(old.get(key), new.get(key), Sides::HostVersions);
    if matches!(tested.get_or_unobserved(key), Some(Fact::NotObserved(_)))
        || !tested.shows_a_skill()
    {
        // A version that lists nothing has the loss itself, where that is the listing.
        let has_it = code_in(tested).is_some() && code_in(tested) == code_in(bad);
        return if has_it {
            Outcome::Failed
        } else {
            Outcome::Undecided
        };
    }
    match between(good, tested) {
        Difference::Lost if code_in(tested) == code_in(bad) => Outcome::Failed,
        Difference::Lost if between(tested, bad) == Difference::Lost => Outcome::Passed,
        // A greater loss hides whether this one is there.
        Difference::Lost | Difference::Unknown => Outcome::Undecided,
        _ => Outcome::Passed,
    }
}

impl<'a> Comparison<'a> {
    pub fn of(old: &'a Facts, new: &'a Facts, sides: Sides) -> Self {
        const BLOCKED: Fact = Fact::NotObserved(Gap::Blocked);
        // Behind a manifest that did not parse, nobody could have seen any of the old side's
        // faults.
        let has_fixed_a_manifest = old.faults().any(|(key, fault)| {
            key.subject.kind == PartKind::File && fault.code.is_fatal() && new.get(key).is_none()
        });
        let keys = old.entries.keys().merge(new.entries.keys()).dedup();
        let difference = |key: &'a Key| {
            let mut before = old.get_or_unobserved(key);
            if matches!(before, None | Some(Fact::NotObserved(_)))
                && (old.follows_from_another(key)
                    || (has_fixed_a_manifest && old.of_subject(&key.subject).next().is_none()))
            {
                before = Some(&BLOCKED);
            }
            judge(before, new.get_or_unobserved(key), sides)
        };
        let mut differences: Vec<_> = keys.map(|key| (key, difference(key))).collect();

        // A part that is gone, or does not load, fails every other check too. That is said once.
        let is_lost = |(_, difference): &&(&Key, Difference)| *difference == Difference::Lost;
        let lost = differences.iter().filter(is_lost);
        let newly_stopped = lost
            .filter(|(key, _)| {
                new.get(key)
                    .is_some_and(|fact| super::stops_the_rest(key, fact))
            })
            .map(|(key, _)| *key);
        let mut stops_of = BTreeMap::<_, Vec<_>>::new();
        for key in newly_stopped {
            stops_of.entry(&key.subject).or_default().push(key);
        }
        let is_said_elsewhere = |key: &Key| {
            let has_worked = matches!(old.get(key), Some(Fact::Works | Fact::Partly(_)));
            let mut stops = stops_of.get(&key.subject).into_iter().flatten();
            new.follows_from_another(key)
                && (!has_worked || stops.any(|stop| stop.comes_before(key)))
        };
        // A key that only a launch reveals is gone too once the step before it fails.
        let with_new_fault: BTreeSet<_> = differences
            .iter()
            .filter(is_lost)
            .filter(|(key, _)| new.get(key).is_some())
            .map(|(key, _)| (&key.subject, key.check_kind))
            .collect();
        // `check` may warn of the very line at which a loss shows, such as a link's.
        let place_of = |key: &'a Key| Some((&key.subject, new.get(key)?.fault()?.line?));
        let lost = differences.iter().filter(is_lost);
        let lost_at: BTreeSet<_> = lost.filter_map(|(key, _)| place_of(key)).collect();
        let lost = differences.iter().filter(is_lost);
        // Only a loss that is said can stand in for its cause. Otherwise each would hide the other.
        let lost = lost.filter(|(key, _)| !is_said_elsewhere(key));
        let causes = lost.filter_map(|(key, _)| Some(new.get(key)?.fault()?.proven_suspects()));
        let causes = causes
            .flatten()
            .into_group_map_by(|cause| cause.file.as_str());
        differences.retain(|(key, difference)| {
            // What `check` has read is said already, as the cause of a loss.
            if let Some(fault) = new
                .get(key)
                .and_then(Fact::fault)
                .filter(|_| key.check_kind == CheckKind::Validation)
                && let Some(in_file) = fault.file.as_deref().and_then(|file| causes.get(file))
                && in_file
                    .iter()
                    .any(|cause| cause.is_problem(&fault.code.to_string(), fault.line))
            {
                return false;
            }
            if (key.check_kind, *difference) == (CheckKind::Validation, Difference::NewWarning)
                && place_of(key).is_some_and(|place| lost_at.contains(&place))
            {
                return false;
            }
            if new.get(key).is_none() && with_new_fault.contains(&(&key.subject, key.check_kind)) {
                return false;
            }
            *difference != Difference::None && !is_said_elsewhere(key)
        });
        Self {
            old,
            new,
            differences,
        }
    }

    /// The keys of which this became.
    pub fn keys(&self, wanted: Difference) -> impl Iterator<Item = &'a Key> {
        let differences = self.differences.iter();
        differences.filter_map(move |(key, difference)| (*difference == wanted).then_some(*key))
    }

    /// Takes back the losses for which `is_only_a_warning` returns true.
    pub fn downgrade_losses(&mut self, is_only_a_warning: impl Fn(&Key, &Fault) -> bool) {
        for (key, difference) in &mut self.differences {
            let fault = self.new.get(key).and_then(Fact::fault);
            if *difference == Difference::Lost
                && fault.is_some_and(|fault| is_only_a_warning(key, fault))
            {
                *difference = Difference::NewWarning;
            }
        }
    }

    /// `Passed` where the new side is as good as the old. With `is_strict`, a new warning fails
    /// too.
    pub fn outcome(&self, is_strict: bool) -> Outcome {
        let has = |difference| self.keys(difference).next().is_some();
        if has(Difference::Lost) || (is_strict && has(Difference::NewWarning)) {
            Outcome::Failed
        } else if has(Difference::Unknown) {
            Outcome::Undecided
        } else {
            Outcome::Passed
        }
    }

    /// The parts that the old side has, and of which the new side has nothing.
    pub fn removed(&self) -> impl Iterator<Item = &'a Subject> {
        let subjects = self.keys(Difference::Removed).map(|key| &key.subject);
        let subjects = subjects.dedup();
        subjects.filter(|subject| self.new.of_subject(subject).next().is_none())
    }

    /// The losses and the gains, by layer and check.
    pub fn changes(&self) -> Vec<Change> {
        let is_change = |(_, difference): &&(&Key, Difference)| {
            matches!(difference, Difference::Lost | Difference::Gained)
        };
        let differences = self.differences.iter().filter(is_change);
        let changes = differences.map(|(key, difference)| self.change(key, *difference));
        changes.sorted().dedup().collect()
    }

    pub fn change(&self, key: &Key, difference: Difference) -> Change {
        let regression = difference == Difference::Lost;
        let fault = self
            .new
            .get(key)
            .and_then(Fact::fault)
            .filter(|_| regression);
        let has_had_subject = self.old.of_subject(&key.subject).next().is_some();
        let from = match self.old.get(key) {
            Some(fact) => fact.in_words(key),
            None if matches!(key.aspect, Aspect::Check(..)) && has_had_subject => {
                Fact::Works.in_words(key)
            }
            None if key.check_kind == CheckKind::Listing && has_had_subject => "there".to_owned(),
            None => "new".to_owned(),
        };
        let to = self.new.get(key).map(|fact| fact.in_words(key));
        let file = match fault {
            Some(fault) => self.new.file_of(key, fault),
            None => None,
        };
        Change {
            layer: key.layer(),
            check_kind: Some(key.check_kind)
                .filter(|check_kind| *check_kind != CheckKind::Rehearsal),
            subject: key.subject.to_string(),
            from,
            to: to.unwrap_or("no longer so".into()),
            regression,
            code: fault.map(|fault| fault.code.to_string()),
            file: file
                .or(self.old.file_defining(&key.subject).filter(|_| regression))
                .map(str::to_owned),
            line: fault.and_then(|fault| fault.line),
            cause: fault.and_then(|fault| fault.cause.clone()),
            next_step: fault.and_then(|fault| fault.next_step(key.check_kind)),
        }
    }
}

impl Change {
    /// A case that a live model passes less often than before.
    pub fn of_live_case(case: &str, layer: Layer, [from, to]: [String; 2]) -> Self {
        Self {
            layer,
            check_kind: None,
            subject: case.to_owned(),
            from,
            to,
            regression: true,
            code: None,
            file: None,
            line: None,
            cause: None,
            next_step: None,
        }
    }
}
