//! Invalid inputs: every fault, once in the baseline and once in the candidate.

use serde_json::{Value, json};

use super::fixtures::{Fixture, results};
use super::reference::Policy;

pub fn all(policy: Policy) -> Vec<Fixture> {
    let valid = results(&[("address", 80), ("invoice", 90), ("tax", 85)]);
    let fixture =
        |situation: String, baseline: Option<String>, candidate: Option<String>| Fixture {
            situation,
            policy,
            baseline,
            candidate,
            run_twice: false,
        };
    let mut fixtures = vec![Fixture::new(
        "on an empty baseline",
        policy,
        &results(&[]),
        &valid,
    )];
    // A gate that looks only at the cases that both files have misses these.
    let shared = ("address", 80);
    for (fault, cases) in [
        ("a bad score in", vec![shared, ("gift", 101)]),
        ("a repeat of", vec![shared, ("gift", 70), ("gift", 70)]),
    ] {
        let (plain, faulty) = (results(&[shared]), results(&cases));
        let situation = |file: &str| format!("on {fault} a case that only the {file} has");
        fixtures.push(Fixture::new(
            &situation("candidate"),
            policy,
            &plain,
            &faulty,
        ));
        fixtures.push(Fixture::new(
            &situation("baseline"),
            policy,
            &faulty,
            &plain,
        ));
    }
    for (fault, text) in faulty_files() {
        let situation = |file: &str| format!("on a {file} {fault}");
        fixtures.push(fixture(
            situation("candidate"),
            Some(valid.clone()),
            text.clone(),
        ));
        fixtures.push(fixture(situation("baseline"), text, Some(valid.clone())));
    }
    fixtures
}

/// Each fault, and the text of a file that has it. `None` is a file that does not exist.
fn faulty_files() -> Vec<(&'static str, Option<String>)> {
    let text = |text: &str| Some(text.to_owned());
    let entry = |entry: Value| Some(among_valid_entries(entry));
    let score = |score: Value| entry(json!({"id": "invoice", "score": score}));
    let repeated = results(&[
        ("address", 80),
        ("invoice", 90),
        ("tax", 85),
        ("address", 80),
    ]);
    vec![
        ("with a negative score", score(json!(-1))),
        ("with a score over 100", score(json!(101))),
        ("with a fractional score", score(json!(90.5))),
        ("with a score in quotes", score(json!("90"))),
        ("with a null score", score(Value::Null)),
        (
            "with an entry that has no score",
            entry(json!({"id": "invoice"})),
        ),
        (
            "with an ID that is a number",
            entry(json!({"id": 7, "score": 90})),
        ),
        ("with a null entry", entry(Value::Null)),
        ("with a repeated ID", Some(repeated)),
        ("with no results", text("{}")),
        ("whose results are not a list", text(r#"{"results": {}}"#)),
        (
            "that is a bare list",
            text(r#"[{"id": "address", "score": 80}]"#),
        ),
        ("that is null", text("null")),
        ("that is cut short", text(r#"{"results": [{"id": "#)),
        ("that does not exist", None),
    ]
}

/// A file with `entry` in the middle, where a check of only the first or the last misses it.
fn among_valid_entries(entry: Value) -> String {
    let first = json!({"id": "address", "score": 80});
    let last = json!({"id": "tax", "score": 85});
    json!({"results": [first, entry, last]}).to_string()
}
