//! Finding the run from which a pass rate has been another.
//!
//! Every recent stretch of runs is compared with those before it, by a likelihood ratio. So a bad
//! night that proves nothing by itself still counts with the nights after it. A likelihood ratio
//! also holds where the number of trials depends on their results, as with `--repeat auto`.

use super::case_on_host::Tally;

/// The logarithm of the ratio that confirms a drop in a suite of one case. `docs/statistics.md` has
/// the error rates that it gives.
const DROP_ALARM: f64 = 6.25;
/// A rise and a pool each need this much more, which leaves most false alarms to cases' drops.
const LESSER_ALARM: f64 = 2.0;

/// Two starts of a change whose evidence is this close cannot be told apart by it.
const NEAR_TIE: f64 = 2.0;

/// Two equal rates give no evidence, whatever the rounding.
const ROUNDING_MARGIN: f64 = 1e-6;

/// A change is looked for among this many of the last runs.
pub const RECENT_RUNS: usize = 30;

/// One case's trials since its rate last changed: the index of each run, oldest first, with the
/// sum of the trials up to and with it.
#[derive(Debug, Clone, Default)]
pub struct Stretch(Vec<(usize, Tally)>);

/// A change that is more than noise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ChangePoint {
    /// The index of the first run with the new rate.
    pub run: usize,
    pub is_drop: bool,
}

impl Stretch {
    pub fn push(&mut self, run: usize, tally: Tally) {
        self.0.push((run, self.sum_of_first(self.0.len()) + tally));
    }

    fn sum_of_first(&self, count: usize) -> Tally {
        self.0[..count]
            .last()
            .map_or(Tally::default(), |(_, sum)| *sum)
    }

    /// The trials before this run, and those from it on.
    pub fn split(&self, run: usize) -> [Tally; 2] {
        let before = self.sum_of_first(self.0.partition_point(|(index, _)| *index < run));
        [before, self.sum_of_first(self.0.len()) - before]
    }

    /// Forgets the runs before this one.
    pub fn start_at(&mut self, run: usize) {
        let [before, _] = self.split(run);
        self.0.retain(|(index, _)| *index >= run);
        for (_, sum) in &mut self.0 {
            *sum = *sum - before;
        }
    }

    fn recent_runs(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().rev().take(RECENT_RUNS).map(|(run, _)| *run)
    }

    /// The run from which this case's own trials best show a drop, or a rise. `turn` is the run in
    /// which its outcome last went that way. That wins a near tie, so that one stray failure some
    /// nights before does not put the blame on what changed then.
    pub fn own_start(&self, is_drop: bool, turn: Option<usize>) -> Option<usize> {
        let evidence = |run: usize| {
            let [before, after] = self.split(run);
            match (before.decided(), evidence_of_drop(before, after)) {
                (0, _) => 0.0,
                (_, evidence) if is_drop => evidence,
                (_, evidence) => -evidence,
            }
        };
        let strength = |run: usize| evidence(run) + if Some(run) == turn { NEAR_TIE } else { 0.0 };
        self.recent_runs()
            .filter(|run| evidence(*run) > ROUNDING_MARGIN)
            .max_by(|one, other| strength(*one).total_cmp(&strength(*other)))
    }

    /// The change in this case alone, where the suite has so many cases.
    pub fn change(&self, cases_on_hosts: usize) -> Option<ChangePoint> {
        let candidates = self.recent_runs().map(|run| {
            let [before, after] = self.split(run);
            (run, evidence_of_drop(before, after))
        });
        strongest(candidates, DROP_ALARM + (cases_on_hosts as f64).ln())
    }
}

/// The change in some cases together, where the suite has so many pools.
pub fn pooled_change(stretches: &[&Stretch], pools: usize) -> Option<ChangePoint> {
    let longest = stretches.iter().max_by_key(|stretch| stretch.0.len())?;
    let candidates = longest.recent_runs().map(|run| {
        let (mut before, mut after, mut of_each) = (Tally::default(), Tally::default(), 0.0);
        for [own_before, own_after] in stretches.iter().map(|stretch| stretch.split(run)) {
            if own_before.decided() > 0 && own_after.decided() > 0 {
                (before, after) = (before + own_before, after + own_after);
                of_each += evidence_of_drop(own_before, own_after);
            }
        }
        // The pool's rate also moves when a case with a low rate gets more trials, so the cases
        // themselves have to show as much.
        let together = evidence_of_drop(before, after);
        (
            run,
            together.clamp(f64::min(of_each, 0.0), f64::max(of_each, 0.0)),
        )
    });
    strongest(candidates, DROP_ALARM + LESSER_ALARM + (pools as f64).ln())
}

/// The candidate whose evidence is furthest past its alarm, if any is past it.
fn strongest(
    candidates: impl IntoIterator<Item = (usize, f64)>,
    alarm: f64,
) -> Option<ChangePoint> {
    let strength = |evidence: f64| f64::max(evidence, -evidence - LESSER_ALARM);
    let (run, evidence) = candidates
        .into_iter()
        .max_by(|one, other| strength(one.1).total_cmp(&strength(other.1)))?;
    (strength(evidence) >= alarm).then_some(ChangePoint {
        run,
        is_drop: evidence > 0.0,
    })
}

/// The log likelihood ratio of two rates against one. It is negative for a rise.
fn evidence_of_drop(before: Tally, after: Tally) -> f64 {
    let fit = |tally: Tally| {
        let term = |count: u32| {
            if count == 0 {
                0.0
            } else {
                f64::from(count) * f64::from(count).ln()
            }
        };
        term(tally.passed) + term(tally.failed) - term(tally.decided())
    };
    let ratio = fit(before) + fit(after) - fit(before + after);
    if after.rate() < before.rate() {
        ratio
    } else {
        -ratio
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUITE_SIZE: usize = 40;
    /// Two hosts, each with five skills of four cases.
    const POOLS: usize = 12;

    fn of_three(passed: u32) -> Tally {
        Tally {
            planned: 3,
            passed,
            failed: 3 - passed,
            maybe_failed: 0,
        }
    }

    fn stretch(first_run: usize, nights: &[u32]) -> Stretch {
        let mut stretch = Stretch::default();
        for (run, passed) in (first_run..).zip(nights) {
            stretch.push(run, of_three(*passed));
        }
        stretch
    }

    #[test]
    fn a_bad_night_does_not_join_the_past_that_later_nights_are_compared_with() {
        assert_eq!(stretch(0, &[3, 3, 2, 3, 3, 3, 0]).change(SUITE_SIZE), None);
        let found = stretch(0, &[3, 3, 2, 3, 3, 3, 0, 0, 0]).change(SUITE_SIZE);
        assert_eq!(
            found,
            Some(ChangePoint {
                run: 6,
                is_drop: true
            })
        );
    }

    #[test]
    fn cases_confirm_together_what_none_does_alone_and_a_new_failing_case_confirms_nothing() {
        let fallen = stretch(0, &[3, 3, 0]);
        assert_eq!(fallen.change(SUITE_SIZE), None);
        assert_eq!(
            pooled_change(&[&fallen; 3], POOLS),
            Some(ChangePoint {
                run: 2,
                is_drop: true
            })
        );
        let (healthy, hopeless) = (stretch(0, &[3; 30]), stretch(19, &[0; 11]));
        assert_eq!(pooled_change(&[&healthy, &hopeless], POOLS), None);
    }

    fn night(random: &mut fastrand::Rng, rate: f64) -> Tally {
        of_three((0..3).filter(|_| random.f64() < rate).count() as u32)
    }

    /// Whether a month of a suite in which nothing changes has some change.
    fn has_false_change(random: &mut fastrand::Rng, rate: f64) -> bool {
        let mut cases_on_hosts = vec![Stretch::default(); SUITE_SIZE];
        (0..30).any(|run| {
            cases_on_hosts
                .iter_mut()
                .for_each(|case| case.push(run, night(random, rate)));
            let all: Vec<_> = cases_on_hosts.iter().collect();
            let mut pools = all.chunks(4).chain(all.chunks(SUITE_SIZE / 2));
            cases_on_hosts
                .iter()
                .any(|case| case.change(SUITE_SIZE).is_some())
                || pools.any(|pool| pooled_change(pool, POOLS).is_some())
        })
    }

    #[test]
    fn simulated_months_seldom_have_a_false_change() {
        const MONTHS: usize = 300;
        let mut random = fastrand::Rng::with_seed(14);
        for rate in [0.5, 0.7, 0.9] {
            let months = (0..MONTHS)
                .filter(|_| has_false_change(&mut random, rate))
                .count();
            println!("at {rate}: {months} of {MONTHS} months");
            assert!(months * 20 <= MONTHS);
        }
    }

    #[test]
    fn simulated_falls_are_confirmed_within_five_nights_and_steady_cases_are_not() {
        const CASES: usize = 2000;
        let mut random = fastrand::Rng::with_seed(14);
        let mut found = |later_rate: f64| {
            let is_confirmed = |_: &usize| {
                let mut case_on_host = Stretch::default();
                (0..15).any(|run| {
                    case_on_host.push(
                        run,
                        night(&mut random, if run < 10 { 0.9 } else { later_rate }),
                    );
                    run >= 10
                        && case_on_host
                            .change(SUITE_SIZE)
                            .is_some_and(|change| change.is_drop)
                })
            };
            (0..CASES).filter(is_confirmed).count()
        };
        let (fallen, steady) = (found(0.1), found(0.9));
        println!("of {CASES}: {fallen} falls confirmed, {steady} steady cases taken for one");
        assert!(fallen * 10 >= CASES * 9 && steady <= 2);
    }
}
