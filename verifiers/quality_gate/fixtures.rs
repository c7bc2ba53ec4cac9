//! Inputs for the gate. The agent has seen only the examples.
//!
//! Each fixture brings in one difficulty, and the plainest come first, so that the first one to
//! fail names the fault. IDs sort alike by code point and by locale.

use serde_json::{Value, json};

use super::reference::Policy;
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
    pub situation: &'static str,
    pub policy: Policy,
    pub baseline: String,
    /// `None` stands for a file that does not exist.
    pub candidate: Option<String>,
    /// Only a few are repeated, because each run costs a start of Node.
    pub run_twice: bool,
}

pub fn all() -> VerifyResult<Vec<Fixture>> {
    let usual = fixed_input::parse(example!("policy.json"))?;
    let mut fixtures = examples(usual);
    fixtures.extend(plain_suites(usual));
    fixtures.extend(edge_values());
    fixtures.extend(invalid_inputs(usual));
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

fn invalid_inputs(policy: Policy) -> Vec<Fixture> {
    let valid = results(&[("invoice", 90)]);
    let candidate = |situation, text: &str| Fixture::new(situation, policy, &valid, text);
    let baseline = |situation, text: &str| Fixture::new(situation, policy, text, &valid);
    let entry =
        |id: Value, score: Value| json!({"results": [{"id": id, "score": score}]}).to_string();
    vec![
        baseline("on an empty baseline", &results(&[])),
        baseline("on a negative score", &entry(json!("invoice"), json!(-1))),
        candidate("on a score over 100", &entry(json!("invoice"), json!(101))),
        candidate(
            "on a fractional score",
            &entry(json!("invoice"), json!(90.5)),
        ),
        candidate(
            "on a score in quotes",
            &entry(json!("invoice"), json!("90")),
        ),
        candidate("on an ID that is a number", &entry(json!(7), json!(90))),
        candidate(
            "on a repeated ID",
            &results(&[("invoice", 20), ("invoice", 90)]),
        ),
        candidate("on a file with no results list", "{}"),
        candidate("on a file that is cut short", r#"{"results": [{"id": "#),
        Fixture {
            candidate: None,
            ..candidate("on a file that does not exist", "")
        },
    ]
}

impl Fixture {
    fn new(situation: &'static str, policy: Policy, baseline: &str, candidate: &str) -> Self {
        Self {
            situation,
            policy,
            baseline: baseline.to_owned(),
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

fn results(cases: &[(&str, u8)]) -> String {
    let entries: Vec<_> = cases
        .iter()
        .map(|(id, score)| json!({"id": id, "score": score}))
        .collect();
    json!({ "results": entries }).to_string()
}
