//! `--repeat auto`: few trials while a case passes, and more as soon as one fails.
//!
//! At the usual pass rate of two thirds, a case passes once its passes lead by one, and fails once
//! its failures lead by three. Under a higher rate, a failure takes more passes to make up for.
//!
//! One pass says little about a case that has been failing, so its passes need a greater lead. The
//! lead is fixed when the run is planned, and each receipt has it, so a verdict never depends on
//! which other runs a store holds.

use std::collections::BTreeSet;

use super::case_on_host::Tally;
use crate::verdict::codes::Outcome;
use crate::verdict::fault::CountsAs;
use crate::verdict::receipt::Planned;

/// After this many trials, a case is judged by its rate like any other.
pub const MOST_TRIALS: u32 = 20;
/// By how many failures a case has to be behind to fail.
pub const FAILURES_TO_FAIL: u32 = 3;
/// How many of a case's last nights its lead is worked out from.
pub const NIGHTS_REMEMBERED: u32 = 10;
/// The greatest lead that is asked for. A case that passes half the time passes this many trials
/// in a row once in 32 tries.
pub const GREATEST_LEAD: u32 = 5;
/// A failure is forgotten after this many times the passes that make up for it within a run. At the
/// usual rate, a case that fails over a quarter of its trials so keeps its greater lead.
const MEMORY_OF_A_FAILURE: f64 = 3.0;
/// However long a case has failed, this many passes in a row bring it back to one trial a night.
const MOST_PASSES_OWED: f64 = 10.0;
/// Lets a weight of exactly one count as that, whatever the rounding.
const ROUNDING_MARGIN: f64 = 1e-6;

/// What the trials of one case have to show.
#[derive(Debug, Clone, Copy)]
pub struct RepeatRule {
    pub min_pass_rate: f64,
    /// By how many its passes have to lead.
    pub lead: u32,
}

impl RepeatRule {
    /// The rule that a trial was planned with.
    pub fn of(plan: &Planned) -> Self {
        Self {
            min_pass_rate: plan.min_pass_rate,
            // No imported number lets a case pass with no lead at all.
            lead: plan.lead.unwrap_or(1).max(1),
        }
    }
}

/// The lead to ask of a case after these nights, of which the oldest comes first.
pub fn lead_after(nights: &[Tally], min_pass_rate: f64) -> u32 {
    let owed = nights.iter().fold(0.0, |owed: f64, night| {
        (owed - spare_passes(*night, min_pass_rate)).clamp(0.0, MOST_PASSES_OWED)
    });
    GREATEST_LEAD.min(1 + (owed + ROUNDING_MARGIN) as u32)
}

/// Whether these trials are enough to believe that a case which failed before them works again.
pub(super) fn confirms_recovery(trials: Tally, min_pass_rate: f64) -> bool {
    spare_passes(trials, min_pass_rate) + ROUNDING_MARGIN >= f64::from(GREATEST_LEAD)
}

/// The passes beyond those that it takes to forget the failures. Negative where they are too few.
fn spare_passes(tally: Tally, min_pass_rate: f64) -> f64 {
    let per_failure = MEMORY_OF_A_FAILURE * passes_per_failure(min_pass_rate);
    f64::from(tally.passed) - f64::from(tally.failed) * per_failure
}

/// How many passes make up for a failure within a run.
fn passes_per_failure(min_pass_rate: f64) -> f64 {
    min_pass_rate / (2.0 * (1.0 - min_pass_rate)).max(ROUNDING_MARGIN)
}

/// How far the trials of a case have got, over all of a run's commands.
#[derive(Debug, Clone, Default)]
pub struct TrialProgress {
    /// The counts of the trials that are final. The others are only among the planned ones.
    tally: Tally,
    final_trials: BTreeSet<u32>,
    /// These count against a pass until a further try takes their place.
    unfinished: BTreeSet<u32>,
}

impl TrialProgress {
    /// Takes the try that now counts of a trial that was not final.
    pub fn add(&mut self, trial: u32, counts_as: CountsAs) {
        self.tally.planned = self.tally.planned.max(trial);
        self.unfinished.remove(&trial);
        if counts_as.is_final() {
            self.final_trials.insert(trial);
            self.tally.count(counts_as);
        } else if counts_as == CountsAs::Unfinished {
            self.unfinished.insert(trial);
        }
    }

    pub fn is_final(&self, trial: u32) -> bool {
        self.final_trials.contains(&trial)
    }

    pub fn has_final_trial(&self) -> bool {
        !self.final_trials.is_empty()
    }

    /// Whether the case needs another trial. One that would have failed, had its inconclusive
    /// failures been failures, gets none: further passes must not make up for those.
    pub fn needs_another_trial(&self, rule: RepeatRule) -> bool {
        let mut with_unfinished = self.tally;
        with_unfinished.maybe_failed += self.unfinished.len() as u32;
        outcome(with_unfinished, rule) == Outcome::Undecided
            && outcome(self.tally.worst_case(), rule) != Outcome::Failed
    }

    /// How many more trials the case gets if they all pass.
    pub fn fewest_trials_left(&self, rule: RepeatRule) -> u32 {
        let (mut progress, mut trials) = (self.clone(), 0);
        for trial in (1..=MOST_TRIALS).filter(|trial| !self.is_final(*trial)) {
            if !progress.needs_another_trial(rule) {
                break;
            }
            progress.add(trial, CountsAs::Pass);
            trials += 1;
        }
        trials
    }
}

/// What a case's trials so far show.
pub fn outcome(tally: Tally, rule: RepeatRule) -> Outcome {
    tally.judged_by(|tally| outcome_by_lead(tally, rule))
}

fn outcome_by_lead(tally: Tally, rule: RepeatRule) -> Outcome {
    let min_pass_rate = rule.min_pass_rate;
    if tally.failed > 0 && min_pass_rate >= 1.0 {
        return Outcome::Failed;
    }
    if tally.planned >= MOST_TRIALS {
        return tally.outcome_by_rate(min_pass_rate);
    }
    // The lead is counted in passes, with each failure weighed as the passes that make up for it.
    let passes_per_failure = passes_per_failure(min_pass_rate);
    let lead = f64::from(tally.passed) - f64::from(tally.failed) * passes_per_failure;
    if lead <= ROUNDING_MARGIN - f64::from(FAILURES_TO_FAIL) * passes_per_failure {
        Outcome::Failed
    } else if lead >= f64::from(rule.lead) - ROUNDING_MARGIN && tally.has_enough_decided() {
        Outcome::Passed
    } else {
        Outcome::Undecided
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::streak::Streak;
    use crate::stats::summary::CaseOnHostSummary;

    const USUAL_RATE: f64 = 2.0 / 3.0;

    const USUAL: RepeatRule = RepeatRule {
        min_pass_rate: USUAL_RATE,
        lead: 1,
    };

    /// The outcome of trials such as "FPP", where `U` has no verdict and `S` is inconclusive.
    fn after(trials: &str, min_pass_rate: f64) -> Outcome {
        outcome(
            tally_of(trials),
            RepeatRule {
                min_pass_rate,
                ..USUAL
            },
        )
    }

    fn tally_of(trials: &str) -> Tally {
        let count = |letter| trials.matches(letter).count() as u32;
        Tally {
            planned: trials.len() as u32,
            passed: count('P'),
            failed: count('F'),
            maybe_failed: count('S'),
        }
    }

    #[test]
    fn failures_raise_the_lead_until_passes_have_made_up_for_them() {
        for (nights, expected) in [
            ("", 1),
            ("P P P", 1),
            ("UU", 1),
            ("P P P FPP", 2),
            ("FPP PP", 1),
            ("FFF", 5),
            ("FFF UU", 5),
            ("FFF FFF FFF PPPPP", 5),
            ("FFF FFF FFF PPPPP PPPPP", 1),
        ] {
            let tallies: Vec<_> = nights.split(' ').map(tally_of).collect();
            assert_eq!(lead_after(&tallies, USUAL_RATE), expected, "{nights}");
        }
        assert_eq!(lead_after(&[tally_of("F")], 1.0), GREATEST_LEAD);
    }

    #[test]
    fn a_greater_lead_takes_more_passes_and_no_more_failures() {
        let rule = RepeatRule { lead: 3, ..USUAL };
        assert_eq!(
            ["PP", "PPP", "PFPP", "FFF"].map(|trials| outcome(tally_of(trials), rule)),
            [
                Outcome::Undecided,
                Outcome::Passed,
                Outcome::Undecided,
                Outcome::Failed
            ]
        );
        let mut progress = TrialProgress::default();
        assert_eq!(progress.fewest_trials_left(rule), 3);
        progress.add(1, CountsAs::Failure);
        assert_eq!(progress.fewest_trials_left(rule), 4);
    }

    #[test]
    fn passes_have_to_lead_by_one_and_failures_by_three() {
        for (trials, expected) in [
            ("P", Outcome::Passed),
            ("FP", Outcome::Undecided),
            ("FPP", Outcome::Passed),
            ("FPFF", Outcome::Undecided),
            ("FFF", Outcome::Failed),
            ("UP", Outcome::Undecided),
            ("UPP", Outcome::Passed),
            ("FSPP", Outcome::Undecided),
            ("FSPPP", Outcome::Passed),
            (&"FP".repeat(10), Outcome::Failed),
        ] {
            assert_eq!(after(trials, USUAL_RATE), expected, "{trials}");
        }
    }

    #[test]
    fn further_trials_cannot_make_up_for_inconclusive_failures_but_can_replace_unfinished_ones() {
        let needs_another = |other| {
            let mut progress = TrialProgress::default();
            for (trial, counts_as) in (1..).zip([CountsAs::Failure, other, other]) {
                progress.add(trial, counts_as);
            }
            progress.needs_another_trial(USUAL)
        };
        assert!(!needs_another(CountsAs::InconclusiveFailure));
        assert!(needs_another(CountsAs::Unfinished));
    }

    #[test]
    fn a_higher_rate_makes_a_failure_count_for_more() {
        assert_eq!(
            [after("P", 1.0), after("F", 1.0)],
            [Outcome::Passed, Outcome::Failed]
        );
        assert_eq!(
            [after("FPPPPP", 0.9), after("FPPPPPP", 0.9)],
            [Outcome::Undecided, Outcome::Passed]
        );
    }

    /// The trials of one night of a case with this true rate.
    fn night(random: &mut fastrand::Rng, rate: f64, rule: RepeatRule) -> Tally {
        let mut tally = Tally::default();
        while outcome(tally, rule) == Outcome::Undecided {
            tally = tally + tally_of(if random.f64() < rate { "P" } else { "F" });
        }
        tally
    }

    /// The mean trials of a case with this true rate, and the share of nights on which it is red.
    /// Each night knows of as many nights before it as are `remembered`.
    fn simulate(rate: f64, remembered: u32) -> (f64, f64) {
        const NIGHTS: u32 = 200_000;
        let mut random = fastrand::Rng::with_seed(14);
        let (mut trials, mut red, mut nights) = (0, 0, Vec::new());
        for _ in 0..NIGHTS {
            let recent = &nights[nights.len().saturating_sub(remembered as usize)..];
            let rule = RepeatRule {
                lead: lead_after(recent, USUAL_RATE),
                ..USUAL
            };
            let tally = night(&mut random, rate, rule);
            trials += tally.planned;
            red += u32::from(outcome(tally, rule) == Outcome::Failed);
            nights.push(tally);
        }
        (
            f64::from(trials) / f64::from(NIGHTS),
            f64::from(red) / f64::from(NIGHTS),
        )
    }

    #[test]
    fn simulated_nights_that_remember_ask_little_of_a_healthy_case_and_much_of_a_weak_one() {
        let [healthy, _, _, weak] = [0.9, 0.8, 0.7, 0.5].map(|rate| {
            let (trials, red) = simulate(rate, NIGHTS_REMEMBERED);
            println!(
                "at {rate}: {trials} trials, red {red}; with no history {:?}",
                simulate(rate, 0)
            );
            (trials, red)
        });
        assert!(healthy.0 <= 1.6 && healthy.1 <= 0.003 && weak.1 >= 0.6);
    }

    #[test]
    fn a_simulated_case_that_passes_half_the_time_is_reported_below_its_rate_in_ten_nights() {
        const CASES: usize = 1000;
        let mut random = fastrand::Rng::with_seed(14);
        let mut case_on_host = CaseOnHostSummary::example(1, 1, |meta| meta.plan.auto = true);
        let mut reported = |rate: f64| {
            let is_reported = |_: &usize| {
                let (mut nights, mut streak) = (Vec::new(), None);
                (0..10).any(|_| {
                    let plan = &mut case_on_host.example.meta.plan;
                    plan.lead = Some(lead_after(&nights, plan.min_pass_rate));
                    case_on_host.tally = night(&mut random, rate, RepeatRule::of(plan));
                    nights.push(case_on_host.tally);
                    streak = Streak::of(&case_on_host, None, streak.as_ref());
                    streak
                        .as_ref()
                        .is_some_and(|streak| streak.is_below_its_rate)
                })
            };
            (0..CASES).filter(is_reported).count()
        };
        let counts = [0.5, 0.7, 0.8, 0.9].map(&mut reported);
        println!("of {CASES}, reported at 0.5, 0.7, 0.8 and 0.9: {counts:?}");
        assert!(counts[0] * 100 >= CASES * 85 && counts[3] <= 3);
    }

    #[test]
    fn simulated_auto_repeats_are_few_and_seldom_wrong() {
        let ((trials, false_red), (_, true_red)) = (simulate(0.9, 0), simulate(0.1, 0));
        println!("healthy: {trials} trials, red {false_red}; broken: red {true_red}");
        assert!(trials <= 1.4 && false_red <= 0.003 && true_red >= 0.85);
    }
}
