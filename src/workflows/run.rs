//! `discover`, `rehearse` and `run`: each chooses the rows and the hosts of a [`Job`].

use std::sync::Arc;

use anyhow::{Result, ensure};

use serde::Serialize;

use super::dropped_descriptions::LastSeen;
use super::job::Job;
use super::plan::PlanResult;
use super::report::{EarlierRuns, RunResult};
use super::session::Session;
use super::{CommandResult, Invocation};
use crate::case::Case;
use crate::case::boundaries::rank_case;
use crate::case::coverage::CaseCoverage;
use crate::case::ranker::{Method, Ranker};
use crate::checks::Depth;
use crate::collection::Collection;
use crate::collection::problem::Severity;
use crate::report::github::Annotation;
use crate::run::resume::RunRequest;
use crate::trial::TrialKind;
use crate::verdict::codes::{Mode, Outcome, RunKind};

/// A run, or with `--dry-run` only its plan.
#[derive(Serialize)]
#[serde(untagged)]
pub enum RunOrPlan {
    Run(Box<RunResult>),
    Plan(Box<PlanResult>),
}

/// The flags that only `discover` has.
pub struct DiscoverRequest {
    pub strict: bool,
    pub allow_invalid: bool,
    pub quick: bool,
}

/// The flags that only `run` has.
pub struct LiveRequest {
    /// Only the labelled prompts that this ranker finds close.
    pub close_calls: Option<Method>,
    pub baseline: bool,
    pub save_solution: bool,
}

pub async fn discover(
    invocation: &Invocation<'_>,
    request: &RunRequest,
    discovery: &DiscoverRequest,
) -> Result<RunOrPlan> {
    invocation.warn_of_withheld();
    let collection = invocation.collection()?;
    let choices = invocation.choices(&collection, Mode::Scripted)?;
    let mut session = Session::open(invocation, collection).await?;
    session.allows_invalid = discovery.allow_invalid;
    if discovery.quick {
        session.inspector.depth.set(Depth::Loads);
    }
    let job = Job {
        session: &session,
        kind: RunKind::Discovery,
        mode: Mode::Scripted,
        choices,
        rows: vec![TrialKind::Discovery],
        other_revision: None,
        request,
    };
    let mut result = job.run_or_plan().await?;
    if let RunOrPlan::Run(run) = &mut result {
        run.is_strict = discovery.strict;
        let errors = session.collection().problems(Severity::Error);
        run.collection_errors = errors.cloned().collect();
        run.view.add_warnings(session.collection());
    }
    Ok(result)
}

pub async fn rehearse(invocation: &Invocation<'_>, request: &RunRequest) -> Result<RunOrPlan> {
    invocation.warn_of_withheld();
    let mut collection = invocation.collection()?;
    let choices = invocation.choices(&collection, Mode::Scripted)?;
    let rows = rows_of(
        invocation.cases(&mut collection, Mode::Scripted)?,
        &collection,
    )?;
    let session = Session::open(invocation, collection).await?;
    Job {
        session: &session,
        kind: RunKind::Rehearsal,
        mode: Mode::Scripted,
        choices,
        rows,
        other_revision: None,
        request,
    }
    .run_or_plan()
    .await
}

pub async fn run(
    invocation: &Invocation<'_>,
    request: &RunRequest,
    live: &LiveRequest,
) -> Result<RunOrPlan> {
    invocation.warn_of_withheld();
    let mut collection = invocation.collection()?;
    let choices = invocation.choices(&collection, Mode::Live)?;
    let cases = match live.close_calls {
        Some(method) => close_calls(invocation, &mut collection, method)?,
        None => invocation.cases(&mut collection, Mode::Live)?,
    };
    invocation.prepare_for_live_model(&mut collection, &cases)?;
    // Of a run that picks a few of its cases, the count would say nothing.
    let is_narrowed = live.close_calls.is_some() || !invocation.options.cases.only.is_empty();
    let coverage =
        (!is_narrowed && !cases.is_empty()).then(|| CaseCoverage::of(&collection, &cases));
    let mut rows = rows_of(cases, &collection)?;
    if live.baseline {
        let with_work = rows
            .iter()
            .filter_map(TrialKind::case)
            .filter(|case| case.work().is_asked_for());
        let baselines: Vec<_> = with_work.cloned().map(TrialKind::Baseline).collect();
        ensure!(
            !baselines.is_empty(),
            "--baseline needs a canary with artifacts or a verifier"
        );
        rows.extend(baselines);
    }
    let mut session = Session::open(invocation, collection).await?;
    if request.shard.is_none() {
        session.earlier_runs = EarlierRuns::Included;
    }
    session.passes = live.save_solution.then(Default::default);
    let job = Job {
        session: &session,
        kind: RunKind::Night,
        mode: Mode::Live,
        choices,
        rows,
        other_revision: None,
        request,
    };
    let mut result = job.run_or_plan().await?;
    if let RunOrPlan::Run(run) = &mut result {
        run.case_coverage = coverage;
        run.solutions = job.save_solutions().await;
    }
    Ok(result)
}

fn close_calls(
    invocation: &Invocation,
    collection: &mut Collection,
    method: Method,
) -> Result<Vec<Case>> {
    let mut cases = invocation.labelled_prompts(collection)?;
    ensure!(
        !cases.is_empty(),
        "--close-calls needs a case file; name one with --cases"
    );
    let ranker = Ranker::new(method, collection);
    cases.retain(|case| rank_case(&ranker, case).close_call);
    ensure!(
        !cases.is_empty() || collection.fault().is_some(),
        "nothing to run: no case is a close call"
    );
    let cases = invocation.select(cases, collection)?;
    if let Some(warning) = LastSeen::read(invocation).warning(&cases) {
        invocation.console.note(&format!("warning: {warning}"));
    }
    Ok(cases)
}

/// A row for each case. A red manifest with no cases gets a row of discovery, to be recorded in.
fn rows_of(cases: Vec<Case>, collection: &Collection) -> Result<Vec<TrialKind>> {
    if !cases.is_empty() {
        return Ok(cases
            .into_iter()
            .map(|case| TrialKind::Case(Arc::new(case)))
            .collect());
    }
    ensure!(
        collection.fault().is_some(),
        "nothing to run: no canary or case is named, and no built-in canary expects one of these \
         skills. `skill-canary init` writes a first canary, and `skill-canary discover` needs none"
    );
    Ok(vec![TrialKind::Discovery])
}

impl CommandResult for RunOrPlan {
    fn text(&self) -> String {
        match self {
            Self::Run(run) => run.text(),
            Self::Plan(plan) => plan.text(),
        }
    }

    fn outcome(&self) -> Outcome {
        match self {
            Self::Run(run) => run.outcome(),
            Self::Plan(plan) => plan.outcome(),
        }
    }

    fn beside_json(&self) -> String {
        match self {
            Self::Run(run) => run.beside_json(),
            Self::Plan(plan) => plan.beside_json(),
        }
    }

    fn annotations(&self) -> Vec<Annotation> {
        match self {
            Self::Run(run) => run.annotations(),
            Self::Plan(_) => Vec::new(),
        }
    }
}
