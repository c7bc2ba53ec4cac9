//! When paired live trials on two versions have shown enough.
//!
//! After each pair it weighs "the rate is down by 0.4" against "the rates are equal", each at the
//! rate that fits it best. `docs/statistics.md` has the error rates.

const DROP: f64 = 0.4;
/// Logarithms of the likelihood ratio, for one case.
const ALARM: f64 = 2.8;
const ALL_CLEAR: f64 = -1.8;
const MOST_PAIRS: f64 = 30.0;

/// How many pairs count, and how many of their trials passed on each side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Pairs {
    pub count: u32,
    pub old_passed: u32,
    pub new_passed: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    Dropped,
    NoDrop,
    /// The most pairs that are allowed showed neither.
    Unsettled,
}

#[derive(Debug, Clone, Copy)]
pub struct StoppingRule {
    alarm: f64,
    all_clear: f64,
    pub most_pairs: u32,
}

impl std::iter::Sum for Pairs {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, pairs| Self {
            count: sum.count + pairs.count,
            old_passed: sum.old_passed + pairs.old_passed,
            new_passed: sum.new_passed + pairs.new_passed,
        })
    }
}

impl Pairs {
    /// With the sides swapped, so that a gain reads as a drop.
    pub fn swapped(self) -> Self {
        Self {
            old_passed: self.new_passed,
            new_passed: self.old_passed,
            ..self
        }
    }

    fn log_likelihood(self, old_rate: f64, new_rate: f64) -> f64 {
        let term = |times: u32, chance: f64| {
            if times == 0 {
                0.0
            } else {
                f64::from(times) * chance.ln()
            }
        };
        let side = |passed, rate| term(passed, rate) + term(self.count - passed, 1.0 - rate);
        side(self.old_passed, old_rate) + side(self.new_passed, new_rate)
    }

    /// The log likelihood ratio of a drop by [`DROP`] against equal rates.
    fn log_ratio(self) -> f64 {
        let common = f64::from(self.old_passed + self.new_passed) / f64::from(2 * self.count);
        let fit = |step: u32| {
            let rate = f64::from(step) / 1000.0;
            self.log_likelihood(rate + DROP, rate)
        };
        // The likelihood has a single peak, so halving the range finds it.
        // Steps are thousandths of the new rate, which can be at most 1 - `DROP`.
        let (mut low, mut high) = (0, 600);
        while low < high {
            let middle = (low + high) / 2;
            if fit(middle) < fit(middle + 1) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        fit(low) - self.log_likelihood(common, common)
    }
}

impl StoppingRule {
    /// A rule that stops at these logarithms of the likelihood ratio.
    pub const fn new(alarm: f64, all_clear: f64, most_pairs: u32) -> Self {
        Self {
            alarm,
            all_clear,
            most_pairs,
        }
    }

    /// The rule for each case of a suite. More cases need more evidence each, so that the whole
    /// suite gives a false alarm no more often than one case does.
    pub fn for_suite(cases: usize) -> Self {
        let more = (cases.max(1) as f64).ln();
        Self {
            alarm: ALARM + 1.15 * more,
            all_clear: ALL_CLEAR,
            most_pairs: (MOST_PAIRS + 8.0 * more) as u32,
        }
    }

    /// What the pairs so far show. `None` asks for another pair.
    pub fn decide(self, pairs: Pairs) -> Option<Decision> {
        if pairs.count == 0 {
            return None;
        }
        let ratio = pairs.log_ratio();
        if ratio >= self.alarm {
            Some(Decision::Dropped)
        } else if ratio <= self.all_clear {
            Some(Decision::NoDrop)
        } else if pairs.count >= self.most_pairs {
            Some(Decision::Unsettled)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// The share of seeded runs that raise the alarm, and their mean number of pairs.
    fn simulate(rule: StoppingRule, old: f64, new: f64, runs: u32) -> (f64, f64) {
        let mut random = fastrand::Rng::with_seed(7);
        let mut known = HashMap::new();
        let (mut alarms, mut spent) = (0, 0);
        for _ in 0..runs {
            let mut pairs = Pairs::default();
            let decision = loop {
                pairs.count += 1;
                pairs.old_passed += u32::from(random.f64() < old);
                pairs.new_passed += u32::from(random.f64() < new);
                if let Some(decision) = *known.entry(pairs).or_insert_with(|| rule.decide(pairs)) {
                    break decision;
                }
            };
            alarms += u32::from(decision == Decision::Dropped);
            spent += pairs.count;
        }
        (
            f64::from(alarms) / f64::from(runs),
            f64::from(spent) / f64::from(runs),
        )
    }

    #[test]
    fn one_case_meets_its_error_rates_and_its_cost() {
        let rule = StoppingRule::for_suite(1);
        let worst = (1..=10)
            .map(|tenths| f64::from(tenths) / 10.0)
            .map(|rate| simulate(rule, rate, rate, 40_000).0)
            .fold(0.0, f64::max);
        let (power, pairs_with_drop) = simulate(rule, 0.9, 0.5, 40_000);
        let (_, pairs_without) = simulate(rule, 0.9, 0.9, 40_000);
        println!(
            "false alarms {worst:.3}, power {power:.3}, \
             pairs {pairs_with_drop:.1} and {pairs_without:.1}"
        );
        assert!(worst <= 0.05 && power >= 0.8 && pairs_with_drop <= 12.7 && pairs_without <= 12.7);
    }

    #[test]
    fn a_suite_gives_a_false_alarm_no_more_often_than_one_case() {
        for cases in [2, 3, 10, 26] {
            let rule = StoppingRule::for_suite(cases);
            let worst = [0.3, 0.5, 0.7, 0.9]
                .map(|rate| simulate(rule, rate, rate, 60_000).0)
                .into_iter()
                .fold(0.0, f64::max);
            let overall = 1.0 - (1.0 - worst).powi(cases as i32);
            let (power, _) = simulate(rule, 0.9, 0.5, 10_000);
            println!("{cases} cases: false alarms {overall:.3}, power {power:.3}");
            assert!(overall <= 0.05 && power >= 0.78);
        }
    }
}
