//! What did not pass, grouped by cause.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{LocalData, advice_for};
use crate::report::words::{self, case_name, some_of};
use crate::stats::case_on_host::Grid;
use crate::transcript::kept::KeptContent;
use crate::verdict::codes::{Layer, Outcome, Reason, State};
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};

/// The trials on one target that did not pass, for one cause.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct FailureGroup {
    pub outcome: Outcome,
    pub target: String,
    pub state: State,
    pub reason: Option<Reason>,
    pub cause: String,
    pub next_step: String,
    pub cases: Vec<AffectedCase>,
    /// False where its cases passed all the same, so that it is only a flake.
    #[serde(skip)]
    has_failed_case: bool,
    /// The findings say all of it, and more.
    #[serde(skip)]
    pub has_findings: bool,
    /// The state and reason, as text.
    #[serde(skip)]
    pub verdict: String,
    /// What happened, in plain words.
    #[serde(skip)]
    pub summary: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AffectedCase {
    /// Null for `discover`.
    pub case: Option<String>,
    /// How many of its trials had this problem.
    pub trials: u32,
    pub planned: u32,
    /// What `--keep-failed` kept of the first of them. It is content, so only the terminal shows
    /// it.
    #[serde(skip)]
    pub kept: Option<KeptContent>,
}

pub(super) fn grouped(
    grid: &Grid,
    labels: &VariantLabels,
    accepted: &BTreeSet<CaseOnHostKey>,
    local: &dyn LocalData,
) -> Vec<FailureGroup> {
    let mut problems = BTreeMap::new();
    for (key, case_on_host) in grid.judged() {
        for group in case_on_host.groups.values() {
            let receipt = &group.example;
            if receipt.outcome() == Outcome::Failed && accepted.contains(key) {
                continue;
            }
            let Some(advice) = advice_for(receipt) else {
                continue;
            };
            let (target, verdict) = (labels.get(&key.variant), words::verdict(receipt));
            let identity = (
                receipt.outcome(),
                target.clone(),
                verdict.clone(),
                advice.clone(),
            );
            let problem = problems.entry(identity).or_insert(FailureGroup {
                outcome: receipt.outcome(),
                target,
                state: receipt.state,
                reason: receipt.reason,
                cause: advice.cause,
                next_step: advice.next_step,
                cases: Vec::new(),
                has_failed_case: false,
                has_findings: key.case.is_none()
                    && receipt
                        .failed_layer()
                        .is_some_and(|layer| layer != Layer::Manifest),
                verdict,
                summary: words::in_plain_words(receipt),
            });
            problem.has_failed_case |= case_on_host.outcome() != Outcome::Passed;
            problem.cases.push(AffectedCase {
                case: key.case.clone(),
                trials: group.count,
                planned: case_on_host.tally.planned,
                kept: local.kept(receipt),
            });
        }
    }
    let mut problems: Vec<_> = problems.into_values().collect();
    problems.sort_by_key(|problem| !problem.has_failed_case);
    problems
}

impl FailureGroup {
    /// Its cases, its cause and the next step, for a list.
    pub fn in_a_sentence(&self) -> String {
        let Self {
            cause,
            next_step,
            verdict,
            ..
        } = self;
        format!(
            "On {}: {cause} [{verdict}]. Next: {next_step}.",
            self.title()
        )
    }

    /// "codex@1.0.0, first, second (1 of 3)".
    pub fn title(&self) -> String {
        let cases = self.cases.iter().map(|affected| {
            let case = case_name(affected.case.as_deref());
            if affected.trials == affected.planned {
                case.to_owned()
            } else {
                format!("{case} ({} of {})", affected.trials, affected.planned)
            }
        });
        format!("{}, {}", self.target, some_of(cases))
    }
}
