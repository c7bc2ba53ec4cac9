//! Why a case began to fail: which experiments to make, and what they show.
//!
//! 1. Both ends run again, since a model may not do today what it did then.
//! 2. Where several factors differ, each is put back alone.
//! 3. A [`NoisyBisection`] narrows the factor down to one step.
//! 4. Fresh pairs on the two sides of that step have to confirm it.
//! 5. Where its change does not stand at the bad end, the search goes on from a later step that
//!    passes.
//!
//! Every verdict comes from pairs of trials that ran side by side, so a model that drifts during
//! the search cannot put the blame on a step. The trials themselves are behind [`Experiments`].

#[cfg(test)]
mod tests;

use anyhow::Result;

use super::noisy_bisection::{Next, NoisyBisection, Preview};
use super::pairs::{self, PairCounts};
use super::sequential::{Decision, StoppingRule};
use crate::verdict::codes::codes;

/// The most single pairs that look for the step, and the most steps that are put to the test.
const MOST_TRIES: u32 = 60;
const MOST_CONFIRMATIONS: u32 = 3;
/// The log likelihood ratio at which a rate is clearly not one half. Six of six reach it.
const CLEARLY: f64 = 4.0;

codes! {
    /// What can differ between the two ends, and be put back.
    Factor { Host, Revision, Model, Settings }
}

/// The value that one factor has in a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    Good,
    /// One of the releases or commits between the ends, from 0.
    Between(usize),
    Bad,
}

/// A position for each factor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mix([Position; 4]);

impl Mix {
    pub const GOOD: Self = Self([Position::Good; 4]);
    pub const BAD: Self = Self([Position::Bad; 4]);

    pub fn with(mut self, factor: Factor, position: Position) -> Self {
        self.0[factor as usize] = position;
        self
    }

    pub fn position(self, factor: Factor) -> Position {
        self.0[factor as usize]
    }
}

pub trait Experiments {
    /// Runs fresh pairs on an old side and a new, until they are enough. It is an error if no more
    /// can be had before that.
    async fn pairs(
        &mut self,
        sides: [Mix; 2],
        is_enough: &dyn Fn(&PairCounts) -> bool,
    ) -> Result<PairCounts>;

    /// How many steps a factor has between the two ends.
    fn steps_between(&mut self, factor: Factor) -> Result<usize>;

    /// What shows without a model where `factor` is at `position`, and the others at the bad end.
    async fn preview(&mut self, factor: Factor, position: Position) -> Result<Preview>;

    /// What became of the change between two steps, as far as shows without a model.
    async fn fate_of(&mut self, factor: Factor, sides: [Position; 2]) -> Result<Fate>;
}

/// What later steps have done to a step's change. The default is for one that stands.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Fate {
    /// The steps before the bad end that changed the same parts again, as in `Position::Between`.
    pub changed_again: Vec<usize>,
    /// At the bad end, some of it is as it was before.
    pub is_undone: bool,
}

#[derive(Debug, PartialEq)]
pub enum Conclusion {
    Step {
        factor: Factor,
        last_good: Position,
        first_bad: Position,
        /// The untestable steps between those two.
        skipped: Vec<Position>,
    },
    /// This step broke the case once, but has been undone, and no later step was seen to pass.
    Undone(Factor, Position),
    /// The case fails only with all of these changes.
    OnlyTogether(Vec<Factor>),
    /// It goes on failing whichever factor is put back alone.
    NoneAlone,
    GoodEndFails,
    BadEndPasses,
    /// The most trials that are allowed showed none of these.
    Unsettled,
}

/// What the two ends do today.
enum Ends {
    Differ,
    Alike(Conclusion),
}

/// `factors` are those that differ between the two ends.
pub async fn search(experiments: &mut impl Experiments, factors: &[Factor]) -> Result<Conclusion> {
    let judge = |counts: &PairCounts| judge_ends(counts, !factors.is_empty());
    let is_enough = |counts: &PairCounts| judge(counts).is_some();
    let of_ends = experiments.pairs([Mix::GOOD, Mix::BAD], &is_enough).await?;
    if let Some(Ends::Alike(conclusion)) = judge(&of_ends) {
        return Ok(conclusion);
    }
    if let [factor] = factors {
        return narrow(experiments, *factor, &of_ends).await;
    }
    let mut tried = put_back_each(experiments, factors).await?;
    // Chance gives no cure or a second one now and then, so either has to show twice.
    match &cures(&tried)[..] {
        [_] => {}
        [] => tried = put_back_each(experiments, factors).await?,
        several => tried = put_back_each(experiments, several).await?,
    }
    let is_no_cure = |(_, counts): &(_, PairCounts)| decide(counts) == Some(Decision::NoDrop);
    match &cures(&tried)[..] {
        [] if tried.len() == factors.len() && tried.iter().all(is_no_cure) => {
            Ok(Conclusion::NoneAlone)
        }
        [] => Ok(Conclusion::Unsettled),
        [factor] => {
            let cure = tried.iter().find(|(one, _)| one == factor);
            narrow(experiments, *factor, &cure.expect("it was tried").1).await
        }
        several => Ok(Conclusion::OnlyTogether(several.to_vec())),
    }
}

fn decide(counts: &PairCounts) -> Option<Decision> {
    pairs::decide([counts], StoppingRule::for_suite(1))
}

/// Runs pairs until the rule that `upgrade` and `diff` use has seen enough.
async fn compare(experiments: &mut impl Experiments, sides: [Mix; 2]) -> Result<PairCounts> {
    let is_enough = |counts: &PairCounts| decide(counts).is_some();
    experiments.pairs(sides, &is_enough).await
}

/// `None` asks for another pair. Ends with no factor between them differ only by chance.
fn judge_ends(counts: &PairCounts, can_differ: bool) -> Option<Ends> {
    let decision = if can_differ {
        decide(counts)?
    } else {
        Decision::NoDrop
    };
    // A trial with no verdict is neither a pass nor a failure.
    let failed_from = counts.pairs - counts.passed_from - counts.unfinished_from;
    let failed_to = counts.pairs - counts.passed_to - counts.unfinished_to;
    // Ends that do alike are counted together, so long as the end in question agrees.
    let is_usual = |on_this_end: u32, on_the_other: u32| {
        decision == Decision::NoDrop
            && 2 * on_this_end > counts.pairs
            && is_clear_majority(on_this_end + on_the_other, 2 * counts.pairs)
    };
    if decision == Decision::Dropped {
        Some(Ends::Differ)
    } else if is_usual(counts.passed_to, counts.passed_from)
        || is_clear_majority(counts.passed_to, counts.pairs)
    {
        Some(Ends::Alike(Conclusion::BadEndPasses))
    } else if is_usual(failed_from, failed_to) {
        Some(Ends::Alike(Conclusion::GoodEndFails))
    } else if counts.pairs >= StoppingRule::for_suite(1).most_pairs {
        Some(Ends::Alike(Conclusion::Unsettled))
    } else {
        None
    }
}

/// Whether `times` is more than half of `of`, by more than chance explains.
fn is_clear_majority(times: u32, of: u32) -> bool {
    let term = |times: u32| match f64::from(times) {
        0.0 => 0.0,
        times => times * (2.0 * times / f64::from(of)).ln(),
    };
    2 * times > of && term(times) + term(of - times) >= CLEARLY
}

/// Compares the bad end with itself, but for one factor from the good end.
async fn put_back_each(
    experiments: &mut impl Experiments,
    factors: &[Factor],
) -> Result<Vec<(Factor, PairCounts)>> {
    let mut tried = Vec::new();
    for &factor in factors {
        let put_back = Mix::BAD.with(factor, Position::Good);
        tried.push((factor, compare(experiments, [put_back, Mix::BAD]).await?));
    }
    Ok(tried)
}

/// The factors that made the case pass more often when they were put back.
fn cures(tried: &[(Factor, PairCounts)]) -> Vec<Factor> {
    let is_cure = |(_, counts): &&(_, PairCounts)| decide(counts) == Some(Decision::Dropped);
    let cures = tried.iter().filter(is_cure);
    cures.map(|(factor, _)| *factor).collect()
}

/// Finds the step of one factor at which the rate fell. `of_ends` are the pairs that showed the
/// fall.
async fn narrow(
    experiments: &mut impl Experiments,
    factor: Factor,
    of_ends: &PairCounts,
) -> Result<Conclusion> {
    let last = experiments.steps_between(factor)? + 1;
    let (mut first, mut of_ends) = (0, of_ends.clone());
    'search: loop {
        let Some([old, new]) = find_fall(experiments, factor, [first, last], &of_ends).await?
        else {
            return Ok(Conclusion::Unsettled);
        };
        let [last_good, first_bad] = [old, new].map(|step| position_of(step, last));
        let fate = experiments.fate_of(factor, [last_good, first_bad]).await?;
        // If the case passed again later, this fall is not why the bad end fails.
        for &later in fate.changed_again.iter().rev() {
            let sides = [Mix::BAD.with(factor, Position::Between(later)), Mix::BAD];
            let counts = compare(experiments, sides).await?;
            if decide(&counts) == Some(Decision::Dropped) {
                (first, of_ends) = (later + 1, counts);
                continue 'search;
            }
        }
        if fate.is_undone {
            return Ok(Conclusion::Undone(factor, first_bad));
        }
        return Ok(Conclusion::Step {
            factor,
            last_good,
            first_bad,
            skipped: (old + 1..new).map(|step| position_of(step, last)).collect(),
        });
    }
}

/// Steps count from the good end, which is 0, to the bad one, which is `last`.
fn position_of(step: usize, last: usize) -> Position {
    match step {
        0 => Position::Good,
        step if step == last => Position::Bad,
        step => Position::Between(step - 1),
    }
}

/// The two sides of a confirmed fall between the step `first` and the bad end, which is `last`.
async fn find_fall(
    experiments: &mut impl Experiments,
    factor: Factor,
    [first, last]: [usize; 2],
    of_ends: &PairCounts,
) -> Result<Option<[usize; 2]>> {
    let position = |step: usize| position_of(first + step, last);
    let sides = |steps: [usize; 2]| steps.map(|step| Mix::BAD.with(factor, position(step)));
    let add = |bisection: &mut NoisyBisection, [old, new]: [usize; 2], counts: &PairCounts| {
        bisection.add_trials(old, counts.passed_from, counts.pairs);
        bisection.add_trials(new, counts.passed_to, counts.pairs);
    };
    let mut bisection = NoisyBisection::over(last - first + 1);
    add(&mut bisection, [0, last - first], of_ends);
    let (mut tries, mut confirmations) = (0, 0);
    while tries < MOST_TRIES && confirmations < MOST_CONFIRMATIONS {
        match bisection.next() {
            Next::Preview(step) => {
                bisection.add_preview(step, experiments.preview(factor, position(step)).await?);
            }
            Next::Try(steps) => {
                tries += 1;
                let has_a_pair = |counts: &PairCounts| counts.pairs > 0;
                let counts = experiments.pairs(sides(steps), &has_a_pair).await?;
                add(&mut bisection, steps, &counts);
            }
            Next::Confirm(steps) => {
                confirmations += 1;
                let counts = compare(experiments, sides(steps)).await?;
                if decide(&counts) == Some(Decision::Dropped) {
                    return Ok(Some(steps.map(|step| first + step)));
                }
                add(&mut bisection, steps, &counts);
                bisection.distrust_digests();
            }
        }
    }
    Ok(None)
}
