//! The gate as `TASK.md` specifies it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Policy {
    pub pass_score: usize,
    pub min_pass_percent: usize,
    pub max_drop: usize,
}

/// A report's fields and their values.
pub type Report = Vec<(&'static str, Value)>;

pub enum Decision {
    Pass(Report),
    Fail(Report),
    InvalidInput,
}

impl Decision {
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Pass(_) => 0,
            Self::Fail(_) => 1,
            Self::InvalidInput => 2,
        }
    }
}

/// Decides on the text of two results files. `None` is a file that could not be read.
pub fn decide(policy: Policy, baseline: Option<&str>, candidate: Option<&str>) -> Decision {
    let baseline = baseline
        .and_then(parse_scores)
        .filter(|scores| !scores.is_empty());
    let (Some(baseline), Some(candidate)) = (baseline, candidate.and_then(parse_scores)) else {
        return Decision::InvalidInput;
    };

    let mut missing = Vec::new();
    let mut regressed = Vec::new();
    let mut passed = 0;
    for (id, &before) in &baseline {
        let Some(&after) = candidate.get(id) else {
            missing.push(id);
            continue;
        };
        if after >= policy.pass_score {
            passed += 1;
        }
        if before > after + policy.max_drop {
            regressed.push(id);
        }
    }

    let total = baseline.len();
    let too_few_passed = passed * 100 < policy.min_pass_percent * total;
    let reasons: Vec<_> = [
        ("missing_cases", !missing.is_empty()),
        ("regression", !regressed.is_empty()),
        ("low_pass_rate", too_few_passed),
    ]
    .into_iter()
    .filter_map(|(reason, applies)| applies.then_some(reason))
    .collect();

    let report = |verdict: &str| {
        vec![
            ("verdict", json!(verdict)),
            ("total", json!(total)),
            ("passed", json!(passed)),
            ("missing", json!(missing)),
            ("regressed", json!(regressed)),
            ("reasons", json!(reasons)),
        ]
    };
    if reasons.is_empty() {
        Decision::Pass(report("pass"))
    } else {
        Decision::Fail(report("fail"))
    }
}

/// Scores by ID, in the report's order; `None` if the file is invalid.
fn parse_scores(text: &str) -> Option<BTreeMap<String, usize>> {
    #[derive(Deserialize)]
    struct ResultsFile {
        results: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        score: usize,
    }

    let file: ResultsFile = serde_json::from_str(text).ok()?;
    let mut scores = BTreeMap::new();
    for Entry { id, score } in file.results {
        if score > 100 || scores.insert(id, score).is_some() {
            return None;
        }
    }
    Some(scores)
}
