//! `--repeat auto`: few trials while a cell passes, and more as soon as one fails.
//!
//! At the usual pass rate of two thirds, a cell holds once its passes lead by one, and fails once
//! its failures lead by three. Under a higher rate, a failure takes more passes to make up for.

use super::cell::Tally;
use crate::verdict::codes::Outcome;

/// After this many trials, a cell is judged by its rate like any other.
pub const MOST_TRIALS: u32 = 20;
/// By how many failures a cell has to be behind to fail.
pub const FAILURES_TO_FAIL: u32 = 3;
/// Lets a weight of exactly one count as that, whatever the rounding.
const ROUNDING_MARGIN: f64 = 1e-6;

/// What a cell's trials so far show. `Undecided` asks for another.
pub fn outcome(tally: Tally, min_pass_rate: f64) -> Outcome {
    if tally.failed > 0 && min_pass_rate >= 1.0 {
        return Outcome::Failed;
    }
    if tally.planned >= MOST_TRIALS {
        return tally.outcome(min_pass_rate);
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

    /// The outcome of trials such as "FPP", where `U` has no verdict.
    fn after(trials: &str, min_pass_rate: f64) -> Outcome {
        let count = |letter| trials.matches(letter).count() as u32;
        let tally = Tally {
            planned: trials.len() as u32,
            held: count('P'),
            failed: count('F'),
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
            (&"FP".repeat(10), Outcome::Failed),
        ] {
            assert_eq!(after(trials, USUAL_RATE), expected, "{trials}");
        }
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
