//! `explain`: what happened in a stored trial, step by step.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::{CommandResult, Invocation, stored};
use crate::report::view::advice_for;
use crate::report::words::{self, case_name, mark, printable, some_of};
use crate::report::{kept, timeline};
use crate::store::Tries;
use crate::store::kept::KeptTrials;
use crate::transcript::kept::{KeptContent, KeptWork};
use crate::verdict::Names;
use crate::verdict::codes::{Outcome, Reason, State};
use crate::verdict::receipt::{Receipt, TrialMeta};
use crate::verdict::timeline::TimelineEvent;
use crate::verdict::variant::VariantLabels;

/// How much of the model's and the verifier's words the text shows. The JSON has all.
const QUOTED_LINES: usize = 40;

/// Which trials to explain. With nothing named, those that did not pass.
pub struct ExplainRequest {
    pub run: String,
    pub case: Option<String>,
    /// A host's name, with or without `@VERSION`.
    pub host: Option<String>,
    pub trial: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct ExplainResult {
    run: String,
    trials: Vec<ExplainedTrial>,
}

#[derive(Serialize, JsonSchema)]
struct ExplainedTrial {
    /// Its receipt's ID.
    id: String,
    /// Null for `discover`.
    case: Option<String>,
    trial: u32,
    baseline: bool,
    host: String,
    host_version: String,
    /// What reports call its variant.
    target: String,
    state: State,
    reason: Option<Reason>,
    #[serde(rename = "held")]
    passed: Option<bool>,
    /// False where another try of the same trial counts in its place.
    counts: bool,
    /// Null for a trial that passed.
    cause: Option<String>,
    /// Empty where nothing was launched, and for a receipt of format 1.
    events: Vec<TimelineEvent>,
    /// What `--keep-failed` kept, where it is still on this machine.
    kept: Option<KeptContent>,
    /// The agent's calls and the files that it changed, from the same folder.
    work: Option<KeptWork>,
    #[serde(skip)]
    title: String,
}

pub fn explain(invocation: &Invocation, request: &ExplainRequest) -> Result<ExplainResult> {
    let store = stored::open(invocation)?;
    let run = stored::find_run(invocation, &store, &request.run)?;
    let mut versions = BTreeMap::new();
    let mut cases = Names::new();
    let mut chosen = Vec::new();
    store.each_receipt(&run, Tries::All, |stored| {
        let receipt = stored.parse_without_timeline()?;
        let meta = &receipt.meta;
        versions.insert(meta.variant(), meta.scope.host_version.clone());
        cases.insert(case_name(meta.case.as_deref()).to_owned());
        let is_notable = receipt.outcome() != Outcome::Passed || !stored.counts;
        if request.matches(meta) && (request.names_trials() || is_notable) {
            chosen.push((stored.parse()?, stored.counts));
        }
        Ok(())
    })?;
    let labels = VariantLabels::new(
        versions
            .iter()
            .map(|(variant, version)| (variant.clone(), version.as_str())),
    );
    ensure!(
        !chosen.is_empty() || !request.names_trials(),
        "run {} has no such trial. Its cases: {}. Its hosts: {}",
        run.id,
        some_of(&cases),
        some_of(versions.keys().map(|variant| labels.get(variant)))
    );
    chosen.sort_by_cached_key(|(receipt, _)| {
        (
            receipt.meta.case_on_host(),
            receipt.meta.trial,
            receipt.meta.started,
        )
    });
    let kept = store.kept_trials();
    let trials = chosen
        .into_iter()
        .map(|(receipt, counts)| ExplainedTrial::new(receipt, counts, &labels, &kept));
    Ok(ExplainResult {
        run: run.id,
        trials: trials.collect(),
    })
}

impl ExplainRequest {
    fn names_trials(&self) -> bool {
        self.case.is_some() || self.host.is_some() || self.trial.is_some()
    }

    fn matches(&self, meta: &TrialMeta) -> bool {
        self.case
            .as_ref()
            .is_none_or(|case| case == case_name(meta.case.as_deref()))
            && self.host.as_ref().is_none_or(|host| is_on_host(meta, host))
            && self.trial.is_none_or(|trial| trial == meta.trial)
    }
}

fn is_on_host(meta: &TrialMeta, host: &str) -> bool {
    let host = host.trim().to_lowercase();
    match host.split_once('@') {
        None => host == meta.scope.host,
        Some((name, version)) => {
            name == meta.scope.host
                && (version == meta.scope.host_version || version == meta.plan.version_asked)
        }
    }
}

impl ExplainedTrial {
    fn new(receipt: Receipt, counts: bool, labels: &VariantLabels, kept: &KeptTrials) -> Self {
        let meta = &receipt.meta;
        let target = labels.get(&meta.variant());
        let title = format!(
            "{} {}{} on {target}, trial {}{}: {}",
            mark(receipt.outcome()),
            case_name(meta.case.as_deref()),
            if meta.baseline { " (no skills)" } else { "" },
            meta.trial,
            if counts {
                ""
            } else {
                " (a try that does not count)"
            },
            words::verdict(&receipt)
        );
        Self {
            id: meta.id.clone(),
            case: meta.case.clone(),
            trial: meta.trial,
            baseline: meta.baseline,
            host: meta.scope.host.clone(),
            host_version: meta.scope.host_version.clone(),
            target,
            state: receipt.state,
            reason: receipt.reason,
            passed: receipt.passed,
            counts,
            cause: advice_for(&receipt).map(|advice| advice.cause),
            kept: kept.content_of(&receipt),
            work: kept.work_of(&receipt),
            title,
            events: receipt.timeline,
        }
    }

    fn text(&self) -> String {
        let mut text = format!("\n{}\n", printable(&self.title));
        if let Some(cause) = &self.cause {
            text += &format!("  cause: {}\n", printable(cause));
        }
        if self.events.is_empty() {
            text += "  It has no timeline: it was not launched, or an earlier release stored it.\n";
        } else {
            text += &timeline::render(&self.events);
        }
        if let Some(work) = &self.work {
            text += &kept::work(work, QUOTED_LINES);
        }
        if let Some(content) = &self.kept {
            text += &kept::content(content, QUOTED_LINES);
        }
        text
    }
}

impl CommandResult for ExplainResult {
    fn text(&self) -> String {
        let run = printable(&self.run);
        if self.trials.is_empty() {
            return format!(
                "Every stored trial of run {run} passed. To see one, name it with --case, --host \
                 or --trial.\n"
            );
        }
        let mut text = format!("Run {run}\n");
        text.extend(self.trials.iter().map(ExplainedTrial::text));
        let lacks_content = |trial: &ExplainedTrial| {
            trial.passed != Some(true) && trial.kept.is_none() && !trial.events.is_empty()
        };
        if self.trials.iter().any(lacks_content) {
            text += "\nThe commands, the changed files and what was said are shown only where \
                     --keep-failed kept it on this machine.\n";
        }
        text
    }
}
