//! `--repeat auto`: few trials while a cell passes, and more as soon as one fails.
//!
//! At the usual pass rate of two thirds, a cell holds once its passes lead by one, and fails once
//! its failures lead by three. Under a higher rate, a failure takes more passes to make up for.

use std::collections::BTreeSet;

use super::cell::Tally;
use crate::verdict::codes::Outcome;
use crate::verdict::fault::CountsAs;

/// After this many trials, a cell is judged by its rate like any other.
pub const MOST_TRIALS: u32 = 20;
/// By how many failures a cell has to be behind to fail.
pub const FAILURES_TO_FAIL: u32 = 3;
/// Lets a weight of exactly one count as that, whatever the rounding.
const ROUNDING_MARGIN: f64 = 1e-6;

/// How far the trials of a cell have got, over all of a run's commands.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// The counts of the trials that are final. The others are only among the planned ones.
    tally: Tally,
    final_trials: BTreeSet<u32>,
    /// These count against a pass until a further try takes their place.
    unfinished: BTreeSet<u32>,
}

impl Progress {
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

    /// Whether the cell needs another trial. One that would have failed, had its excused failures
    /// been failures, gets none: further passes must not make up for those.
    pub fn needs_another_trial(&self, min_pass_rate: f64) -> bool {
        let mut with_unfinished = self.tally;
        with_unfinished.maybe_failed += self.unfinished.len() as u32;
        outcome(with_unfinished, min_pass_rate) == Outcome::Undecided
            && outcome(self.tally.worst_case(), min_pass_rate) != Outcome::Failed
    }
}

/// What a cell's trials so far show.
pub fn outcome(tally: Tally, min_pass_rate: f64) -> Outcome {
    tally.judged_by(|tally| outcome_by_lead(tally, min_pass_rate))
}

fn outcome_by_lead(tally: Tally, min_pass_rate: f64) -> Outcome {
    if tally.failed > 0 && min_pass_rate >= 1.0 {
        return Outcome::Failed;
    }
    if tally.planned >= MOST_TRIALS {
        return tally.outcome_by_rate(min_pass_rate);
    }
    let passes_per_failure = min_pass_rate / (2.0 * (1.0 - min_pass_rate)).max(ROUNDING_MARGIN);
    let lead = f64::from(tally.held) - f64::from(tally.failed) * passes_per_failure;
    if lead <= ROUNDING_MARGIN - f64::from(FAILURES_TO_FAIL) * passes_per_failure {
        Outcome::Failed
    } else if lead >= 1.0 - ROUNDING_MARGIN && tally.has_enough_decided() {
        Outcome::Held
    } else {
        Outcome::Undecided
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL_RATE: f64 = 2.0 / 3.0;

    /// The outcome of trials such as "FPP", where `U` has no verdict and `S` is excused.
    fn after(trials: &str, min_pass_rate: f64) -> Outcome {
        let count = |letter| trials.matches(letter).count() as u32;
        let tally = Tally {
            planned: trials.len() as u32,
            held: count('P'),
            failed: count('F'),
            maybe_failed: count('S'),
        };
        outcome(tally, min_pass_rate)
    }

    #[test]
    fn passes_have_to_lead_by_one_and_failures_by_three() {
        for (trials, expected) in [
            ("P", Outcome::Held),
            ("FP", Outcome::Undecided),
            ("FPP", Outcome::Held),
            ("FPFF", Outcome::Undecided),
            ("FFF", Outcome::Failed),
            ("UP", Outcome::Undecided),
            ("UPP", Outcome::Held),
            ("FSPP", Outcome::Undecided),
            ("FSPPP", Outcome::Held),
            (&"FP".repeat(10), Outcome::Failed),
        ] {
            assert_eq!(after(trials, USUAL_RATE), expected, "{trials}");
        }
    }

    #[test]
    fn further_trials_cannot_make_up_for_excused_failures_but_can_replace_unfinished_ones() {
        let needs_another = |other| {
            let mut progress = Progress::default();
            for (trial, counts_as) in (1..).zip([CountsAs::Failure, other, other]) {
                progress.add(trial, counts_as);
            }
            progress.needs_another_trial(USUAL_RATE)
        };
        assert!(!needs_another(CountsAs::ExcusedFailure));
        assert!(needs_another(CountsAs::Unfinished));
    }

    #[test]
    fn a_higher_rate_makes_a_failure_count_for_more() {
        assert_eq!(
            [after("P", 1.0), after("F", 1.0)],
            [Outcome::Held, Outcome::Failed]
        );
        assert_eq!(
            [after("FPPPPP", 0.9), after("FPPPPPP", 0.9)],
            [Outcome::Undecided, Outcome::Held]
        );
    }

    /// The mean trials of a cell with this true rate, and the share of nights on which it is red.
    fn simulate(rate: f64) -> (f64, f64) {
        const NIGHTS: u32 = 200_000;
        let mut random = fastrand::Rng::with_seed(14);
        let (mut trials, mut red) = (0, 0);
        for _ in 0..NIGHTS {
            let mut tally = Tally::default();
            while outcome(tally, USUAL_RATE) == Outcome::Undecided {
                let held = u32::from(random.f64() < rate);
                tally = tally
                    + Tally {
                        planned: 1,
                        held,
                        failed: 1 - held,
                        maybe_failed: 0,
                    };
            }
            trials += tally.planned;
            red += u32::from(outcome(tally, USUAL_RATE) == Outcome::Failed);
        }
        (
            f64::from(trials) / f64::from(NIGHTS),
            f64::from(red) / f64::from(NIGHTS),
        )
    }

    #[test]
    fn simulated_auto_repeats_are_few_and_seldom_wrong() {
        let ((trials, false_red), (_, true_red)) = (simulate(0.9), simulate(0.1));
        println!("healthy: {trials} trials, red {false_red}; broken: red {true_red}");
        assert!(trials <= 1.4 && false_red <= 0.003 && true_red >= 0.85);
    }
}
