//! `boundaries`: which prompts are worth a live trial?

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{CommandResult, Invocation};
use crate::case::boundaries::{Pair, Ranking, closest_pairs, rank_case};
use crate::case::ranker::{Method, Ranker};
use crate::files::text::{comma_separated, counted};
use crate::report::terminal::table;
use crate::verdict::codes::Outcome;

const CAVEAT: &str = "This counts shared words. It is a hint about where to spend live \
                      trials, not routing accuracy.";

#[derive(Serialize, JsonSchema)]
pub struct BoundariesResult {
    ranker: Method,
    /// What the figures do not mean.
    note: &'static str,
    cases: Vec<Ranking>,
    /// The cases whose expected skill is in the top three.
    passed: usize,
    /// The cases whose expected skill is first.
    first: usize,
    close_calls: usize,
    /// The most alike skills. They are given where there are no cases.
    pairs: Vec<Pair>,
}

pub fn boundaries(invocation: &Invocation, method: Method) -> Result<BoundariesResult> {
    let collection = invocation.collection()?;
    invocation.note_errors(&collection);
    let prompts = invocation.labelled_prompts(&collection)?;
    let ranker = Ranker::new(method, &collection);
    let cases: Vec<_> = prompts
        .iter()
        .map(|case| rank_case(&ranker, case))
        .collect();
    Ok(BoundariesResult {
        ranker: method,
        note: CAVEAT,
        passed: cases.iter().filter(|case| case.passed).count(),
        first: cases.iter().filter(|case| case.first).count(),
        close_calls: cases.iter().filter(|case| case.close_call).count(),
        pairs: if cases.is_empty() {
            closest_pairs(&ranker, &collection)
        } else {
            Vec::new()
        },
        cases,
    })
}

impl CommandResult for BoundariesResult {
    fn text(&self) -> String {
        let text = if self.cases.is_empty() {
            pairs_text(&self.pairs)
        } else {
            self.cases_text()
        };
        format!("{text}Ranker: {}. {}\n", self.ranker, self.note)
    }

    fn outcome(&self) -> Outcome {
        if self.passed == self.cases.len() {
            Outcome::Held
        } else {
            Outcome::Failed
        }
    }
}

impl BoundariesResult {
    fn cases_text(&self) -> String {
        let headings = ["case", "expected", "top three", "first", "margin", ""];
        let mut text = table(headings, self.cases.iter().map(case_row));
        for case in self.cases.iter().filter(|case| case.close_call) {
            text += &format!("\n{}", close_call_table(case));
        }
        let (passed, first, total) = (self.passed, self.first, self.cases.len());
        let close_calls = counted(self.close_calls, "close call");
        format!(
            "{text}\nTop three: {passed} of {total}. First: {first} of {total}. \
             {close_calls}; `run --close-calls` tries those live.\n"
        )
    }
}

fn case_row(case: &Ranking) -> [String; 6] {
    let mark = |passed| if passed { "✓" } else { "✗" }.to_owned();
    let flags = [
        (case.close_call, "close call"),
        (case.tie_for_first, "tie for first"),
        (case.tie_for_third, "tie for third"),
    ];
    [
        case.case.clone(),
        case.expected.clone().unwrap_or("none".into()),
        mark(case.passed),
        mark(case.first),
        format!("{:+.0}%", case.margin * 100.0),
        comma_separated(
            flags
                .into_iter()
                .filter(|(is_set, _)| *is_set)
                .map(|(_, flag)| flag),
        ),
    ]
}

/// The top three of a case, and its expected skill where that is lower.
fn close_call_table(case: &Ranking) -> String {
    let row = |skill: &String, score: String| {
        let role = if case.rejected_in_top_three.contains(skill) {
            " (rejected)"
        } else {
            ""
        };
        [
            format!("  {skill}{role}"),
            score,
            comma_separated(&case.shared_terms[skill]),
        ]
    };
    let mut rows = Vec::new();
    for (skill, score) in case.top_three.iter().zip(&case.scores) {
        rows.push(row(skill, format!("{score:.2}")));
    }
    if let Some(expected) = &case.expected
        && !case.top_three.contains(expected)
    {
        rows.push(row(expected, "lower".to_owned()));
    }
    table([&case.case, "score", "shared terms"], rows)
}

fn pairs_text(pairs: &[Pair]) -> String {
    if pairs.is_empty() {
        return "No two descriptions share a word.\n".into();
    }
    let rows = pairs.iter().map(|pair| {
        let [one, other] = pair.skills.clone();
        [
            one,
            other,
            format!("{:.0}%", pair.overlap * 100.0),
            comma_separated(&pair.shared_terms),
        ]
    });
    table(["skill", "and", "overlap", "shared terms"], rows) + "\n"
}
