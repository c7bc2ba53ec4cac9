//! Inputs for the gate. The agent has seen only the examples.
//!
//! Each chosen one brings in one difficulty, and the plainest come first, so that the first one to
//! fail names the fault. IDs sort alike by code point and by locale.

use serde_json::json;

use super::reference::Policy;
use super::{generated, invalid};
use crate::verifiers::error::VerifyResult;
use crate::verifiers::fixed_input;

macro_rules! example {
    ($file:literal) => {
        include_str!(concat!(
            "../../canaries/quality-gate/workspace/example/",
            $file
        ))
    };
}

pub struct Fixture {
    /// Opens the line that reports a failure.
    pub situation: String,
    pub policy: Policy,
    /// `None` stands for a file that does not exist, here and in `candidate`.
    pub baseline: Option<String>,
    pub candidate: Option<String>,
    /// Only a few are repeated, because each run costs a start of Node.
    pub run_twice: bool,
}

pub fn all() -> VerifyResult<Vec<Fixture>> {
    let usual = fixed_input::parse(example!("policy.json"))?;
    let mut fixtures = examples(usual);
    fixtures.extend(plain_suites(usual));
    fixtures.extend(edge_values());
    fixtures.extend(misread_rules(usual));
    fixtures.extend(invalid::all(usual));
    fixtures.extend(generated::all());
    Ok(fixtures)
}

fn examples(policy: Policy) -> Vec<Fixture> {
    let baseline = example!("baseline.json");
    vec![
        Fixture::new(
            "on the better example",
            policy,
            baseline,
            example!("better.json"),
        )
        .twice(),
        Fixture::new(
            "on the worse example",
            policy,
            baseline,
            example!("worse.json"),
        )
        .twice(),
    ]
}

fn plain_suites(usual: Policy) -> Vec<Fixture> {
    let shuffled = [
        ("tax", 95),
        ("returns", 85),
        ("invoice", 90),
        ("address", 80),
        ("coupon", 99),
    ];
    vec![
        Fixture::scored(
            "on an unseen passing suite",
            usual,
            &[80, 91, 77],
            &[84, 88, 78],
        ),
        Fixture::scored(
            "on a regression that still passes",
            usual,
            &[98, 75],
            &[80, 99],
        ),
        Fixture::scored(
            "on steady but low scores",
            usual,
            &[40, 45, 90],
            &[42, 44, 90],
        ),
        Fixture::scored(
            "under another policy",
            policy(50, 60, 30),
            &[85, 60, 30],
            &[60, 55, 35],
        ),
        Fixture::new(
            "on cases in another order",
            usual,
            &results(&shuffled),
            &results(&[("coupon", 98), ("tax", 20), ("address", 30)]),
        ),
        Fixture::new(
            "on cases that only the candidate has",
            usual,
            &results(&[("invoice", 90)]),
            &results(&[("gift", 5), ("invoice", 90), ("loyalty", 95)]),
        ),
    ]
}

fn edge_values() -> Vec<Fixture> {
    let limits = policy(60, 100, 5);
    // In floating point, 29 / 50 * 100 is just under 58.
    let on_the_rate = [[90; 29].as_slice(), &[10; 21]].concat();
    // And 28 / 100 * 25 is just over 7.
    let also_on_the_rate = [[90; 7].as_slice(), &[10; 18]].concat();
    let two_of_three = [90, 90, 10];
    vec![
        Fixture::scored("on a score of exactly pass_score", limits, &[60], &[60]),
        Fixture::scored("on a drop of exactly max_drop", limits, &[100], &[95]),
        Fixture::scored(
            "on scores one point past the limits",
            limits,
            &[60, 90],
            &[59, 84],
        ),
        Fixture::scored(
            "on a pass rate right on the limit",
            policy(60, 58, 5),
            &on_the_rate,
            &on_the_rate,
        ),
        Fixture::scored(
            "on another pass rate right on the limit",
            policy(60, 28, 5),
            &also_on_the_rate,
            &also_on_the_rate,
        ),
        Fixture::scored(
            "on a pass rate just under the limit",
            policy(60, 67, 5),
            &two_of_three,
            &two_of_three,
        ),
        Fixture::scored(
            "on scores and limits of zero",
            policy(0, 0, 0),
            &[0, 1],
            &[0, 0],
        ),
        Fixture::scored("on an empty candidate", policy(0, 0, 0), &[70, 0], &[]),
    ]
}

fn misread_rules(usual: Policy) -> Vec<Fixture> {
    vec![
        Fixture::scored(
            "on a fall in a case that was already failing",
            usual,
            &[50, 90],
            &[30, 90],
        ),
        Fixture::scored(
            "on a rate that is low only with the missing cases",
            usual,
            &[90, 90, 90],
            &[90, 90],
        ),
        Fixture::scored(
            "on a drop that is small in points and large in percent",
            usual,
            &[40],
            &[32],
        ),
        Fixture::new(
            "on unusual IDs",
            usual,
            &results(&[("", 90), ("Tax", 80), ("constructor", 90), ("tax", 95)]),
            &results(&[("", 90), ("Tax", 80), ("tax", 80)]),
        ),
        Fixture::new(
            "on IDs that differ by a space, or that start alike",
            usual,
            &results(&[
                ("gift card", 90),
                ("gift", 90),
                ("tax late", 90),
                ("tax", 90),
                (" tax ", 90),
                ("__proto__", 90),
            ]),
            &results(&[
                ("tax late", 10),
                ("tax", 10),
                (" tax ", 90),
                ("__proto__", 90),
            ]),
        ),
    ]
}

impl Fixture {
    pub fn new(situation: &str, policy: Policy, baseline: &str, candidate: &str) -> Self {
        Self {
            situation: situation.to_owned(),
            policy,
            baseline: Some(baseline.to_owned()),
            candidate: Some(candidate.to_owned()),
            run_twice: false,
        }
    }

    /// A suite whose cases are named by their position.
    fn scored(situation: &'static str, policy: Policy, before: &[u8], after: &[u8]) -> Self {
        let numbered = |scores: &[u8]| {
            let ids: Vec<_> = (0..scores.len()).map(|n| format!("case-{n:02}")).collect();
            let cases = ids.iter().map(String::as_str).zip(scores.iter().copied());
            results(&cases.collect::<Vec<_>>())
        };
        Self::new(situation, policy, &numbered(before), &numbered(after))
    }

    fn twice(self) -> Self {
        Self {
            run_twice: true,
            ..self
        }
    }
}

fn policy(pass_score: usize, min_pass_percent: usize, max_drop: usize) -> Policy {
    Policy {
        pass_score,
        min_pass_percent,
        max_drop,
    }
}

pub fn results(cases: &[(&str, u8)]) -> String {
    let entries: Vec<_> = cases
        .iter()
        .map(|(id, score)| json!({"id": id, "score": score}))
        .collect();
    json!({ "results": entries }).to_string()
}
