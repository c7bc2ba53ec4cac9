//! Valid inputs made from a seed, which mix the difficulties that the chosen ones keep apart.

use super::fixtures::{Fixture, results};
use super::reference::Policy;
use crate::verifiers::random::Random;

const SEED: u32 = 1;
const SUITES: usize = 12;

pub fn all() -> Vec<Fixture> {
    let mut random = Random::new(SEED);
    (1..=SUITES)
        .map(|number| suite(number, &mut random))
        .collect()
}

fn suite(number: usize, random: &mut Random) -> Fixture {
    let policy = Policy {
        pass_score: random.below(101),
        min_pass_percent: random.below(101),
        max_drop: random.below(31),
    };
    // Half of the suites have no missing or regressed case, or hardly any would pass.
    let rate_decides = number.is_multiple_of(2);
    let size = 1 + random.below(40);
    let mut baseline = Vec::new();
    let mut candidate = Vec::new();
    for position in 0..size {
        let id = format!("case-{position:02}");
        let before = random.below(101);
        let mut after = candidate_score(before, policy, random);
        if rate_decides {
            let lowest = before.saturating_sub(policy.max_drop);
            after = Some(after.unwrap_or(before).max(lowest));
        }
        if let Some(after) = after {
            candidate.push((id.clone(), after));
        }
        baseline.push((id, before));
    }
    for position in 0..random.below(3) {
        candidate.push((format!("extra-{position}"), random.below(101)));
    }
    let baseline = shuffled_results(baseline, random);
    let candidate = shuffled_results(candidate, random);
    Fixture::new(
        &format!("on generated suite {number}"),
        policy,
        &baseline,
        &candidate,
    )
}

/// A score that is often on a limit or one point past it. `None` is a missing case.
fn candidate_score(before: usize, policy: Policy, random: &mut Random) -> Option<usize> {
    match random.below(8) {
        0 => None,
        1 | 2 => Some(before.saturating_sub(policy.max_drop + random.below(2))),
        3 | 4 => Some(policy.pass_score.saturating_sub(random.below(2))),
        5 => Some(before),
        _ => Some(random.below(101)),
    }
}

fn shuffled_results(mut cases: Vec<(String, usize)>, random: &mut Random) -> String {
    random.shuffle(&mut cases);
    let cases: Vec<_> = cases
        .iter()
        .map(|(id, score)| (id.as_str(), *score as u8))
        .collect();
    results(&cases)
}
