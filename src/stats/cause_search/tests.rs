//! Seeded simulations of the whole search. `docs/statistics.md` has their figures.

use futures_util::FutureExt;

use super::*;

const RELEASES: usize = 30;
const SEARCHES: usize = 400;
const ALL_THREE: [Factor; 3] = [Factor::Host, Factor::Revision, Factor::Model];

struct Simulation<'a> {
    /// The pass rate of a mix, after so many trials.
    rate: &'a dyn Fn(Mix, u32) -> f64,
    /// The digest of a step.
    digest: &'a dyn Fn(Position) -> String,
    /// The first step whose change does not stand, and what became of it.
    undone: Option<(Position, Fate)>,
    random: fastrand::Rng,
    trials: u32,
}

impl Experiments for Simulation<'_> {
    async fn pairs(
        &mut self,
        sides: [Mix; 2],
        is_enough: &dyn Fn(&PairCounts) -> bool,
    ) -> Result<PairCounts> {
        let mut counts = PairCounts::default();
        while !is_enough(&counts) {
            let [old, new] = sides.map(|mix| self.random.f64() < (self.rate)(mix, self.trials));
            counts.pairs += 1;
            counts.passed_from += u32::from(old);
            counts.passed_to += u32::from(new);
            self.trials += 2;
        }
        Ok(counts)
    }

    fn steps_between(&mut self, factor: Factor) -> Result<usize> {
        Ok(match factor {
            Factor::Host | Factor::Revision => RELEASES - 2,
            Factor::Model | Factor::Settings => 0,
        })
    }

    async fn preview(&mut self, _: Factor, position: Position) -> Result<Preview> {
        Ok(Preview::Digest((self.digest)(position)))
    }

    async fn fate_of(&mut self, _: Factor, [_, new]: [Position; 2]) -> Result<Fate> {
        let undone = self.undone.clone().filter(|(step, _)| *step == new);
        Ok(undone.map(|(_, fate)| fate).unwrap_or_default())
    }
}

/// One search, in which no two steps have the same digest. Returns its trials too.
fn simulate(seed: usize, factors: &[Factor], rate: &dyn Fn(Mix, u32) -> f64) -> (Conclusion, u32) {
    simulate_with(seed, factors, rate, &|position| format!("{position:?}"))
}

fn simulate_with(
    seed: usize,
    factors: &[Factor],
    rate: &dyn Fn(Mix, u32) -> f64,
    digest: &dyn Fn(Position) -> String,
) -> (Conclusion, u32) {
    let mut simulation = Simulation {
        rate,
        digest,
        undone: None,
        random: fastrand::Rng::with_seed(seed as u64),
        trials: 0,
    };
    let conclusion = search(&mut simulation, factors).now_or_never();
    (conclusion.unwrap().unwrap(), simulation.trials)
}

fn blames(conclusion: &Conclusion, cause: Factor, step: Position) -> bool {
    matches!(conclusion, Conclusion::Step { factor, first_bad, .. } if (*factor, *first_bad) == (cause, step))
}

/// Of searches for a fall at each step of the host in turn: the share that placed it rightly, the
/// share that blamed something else, and the median of their trials.
fn find_falls(factors: &[Factor], [before, after]: [f64; 2]) -> (f64, f64, u32) {
    let (mut right, mut wrong, mut trials) = (0, 0, Vec::new());
    for seed in 0..SEARCHES {
        let first_bad = match seed % (RELEASES - 1) {
            step if step == RELEASES - 2 => Position::Bad,
            step => Position::Between(step),
        };
        let is_bad = |mix: Mix| mix.position(Factor::Host) >= first_bad;
        let rate = |mix, _| if is_bad(mix) { after } else { before };
        let (conclusion, spent) = simulate(seed, factors, &rate);
        if blames(&conclusion, Factor::Host, first_bad) {
            right += 1;
        } else if !matches!(conclusion, Conclusion::Unsettled | Conclusion::BadEndPasses) {
            wrong += 1;
        }
        trials.push(spent);
    }
    trials.sort_unstable();
    let [right, wrong] = [right, wrong].map(|count| f64::from(count) / SEARCHES as f64);
    let median = trials[SEARCHES / 2];
    println!(
        "{before} to {after}, {factors:?}: right {right:.3}, wrong {wrong:.3}, {median} trials"
    );
    (right, wrong, median)
}

#[test]
fn a_simulated_fall_among_30_releases_is_placed_rightly_in_few_trials() {
    let (right, wrong, median) = find_falls(&[Factor::Host], [0.95, 0.2]);
    assert!(right >= 0.9 && wrong <= 0.05 && median <= 60);
}

#[test]
fn a_simulated_fall_is_found_where_all_three_factors_changed() {
    let (right, wrong, _) = find_falls(&ALL_THREE, [0.95, 0.2]);
    assert!(right >= 0.9 && wrong <= 0.05);
}

#[test]
fn a_simulated_small_fall_is_often_missed_and_seldom_misplaced() {
    let (right, wrong, _) = find_falls(&[Factor::Host], [0.9, 0.5]);
    assert!(right >= 0.5 && wrong <= 0.05);
}

#[test]
fn simulated_drift_or_no_change_seldom_blames_a_release_or_a_commit() {
    // The rate in the first six trials, and after them. The last drifts in mid search.
    for (at_first, later) in [(0.95, 0.95), (0.5, 0.5), (0.2, 0.2), (0.95, 0.2)] {
        let rate = |_, trials| if trials < 6 { at_first } else { later };
        let searches = (0..SEARCHES / 2).map(|seed| {
            let factors = &ALL_THREE[..=seed % 2 * 2];
            simulate(seed, factors, &rate).0
        });
        let conclusions: Vec<_> = searches.collect();
        let share = |is_it: fn(&Conclusion) -> bool| {
            conclusions.iter().filter(|one| is_it(one)).count() as f64 / conclusions.len() as f64
        };
        let blamed = share(|one| {
            use Conclusion::*;
            matches!(one, Step { .. } | OnlyTogether(_) | NoneAlone)
        });
        let fails = share(|one| *one == Conclusion::GoodEndFails);
        let passes = share(|one| *one == Conclusion::BadEndPasses);
        println!(
            "{at_first} then {later}: blamed {blamed:.3}, provider {fails:.3}, \
             not reproduced {passes:.3}"
        );
        assert!(blamed <= 0.05);
        assert!(at_first != 0.2 || fails >= 0.9);
        assert!(later != 0.95 || passes >= 0.9);
    }
}

#[test]
fn changes_that_act_together_are_not_blamed_on_one() {
    let is_new =
        |mix: Mix| [Factor::Host, Factor::Model].map(|one| mix.position(one) == Position::Bad);
    let needs_both = |mix, _| f64::from(is_new(mix) != [true, true]);
    assert_eq!(
        simulate(0, &ALL_THREE, &needs_both).0,
        Conclusion::OnlyTogether(vec![Factor::Host, Factor::Model])
    );
    let needs_either = |mix, _| f64::from(is_new(mix) == [false, false]);
    assert_eq!(
        simulate(0, &ALL_THREE, &needs_either).0,
        Conclusion::NoneAlone
    );
}

#[test]
fn a_release_that_only_changed_the_request_is_not_blamed_for_an_earlier_ones_fault() {
    let first_bad = Position::Between(5);
    let rate = |mix: Mix, _| f64::from(mix.position(Factor::Host) < first_bad);
    let digest = |position| (position < Position::Between(20)).to_string();
    let (conclusion, _) = simulate_with(0, &[Factor::Host], &rate, &digest);
    assert!(
        blames(&conclusion, Factor::Host, first_bad),
        "{conclusion:?}"
    );
}

#[test]
fn a_commit_that_was_reverted_is_not_blamed() {
    use Position::*;
    // Step 2 breaks the case, step 20 reverts that, and `second` breaks it in another way.
    let search_with = |second: Position| {
        let rate = |mix: Mix, _| {
            let at = mix.position(Factor::Revision);
            f64::from(!(Between(2)..Between(20)).contains(&at) && at < second)
        };
        let fate = Fate {
            changed_again: vec![20],
            is_undone: true,
        };
        let mut simulation = Simulation {
            rate: &rate,
            digest: &|position| format!("{position:?}"),
            undone: Some((Between(2), fate)),
            random: fastrand::Rng::with_seed(0),
            trials: 0,
        };
        let conclusion = search(&mut simulation, &[Factor::Revision]).now_or_never();
        conclusion.unwrap().unwrap()
    };
    for second in [Between(21), Between(25), Bad] {
        assert!(blames(&search_with(second), Factor::Revision, second));
    }
    let undone = Conclusion::Undone(Factor::Revision, Between(2));
    assert_eq!(search_with(Between(10)), undone);
}
