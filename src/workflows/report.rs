//! `report`, and the result of every command that makes or shows a run.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{CommandResult, Invocation, solutions, stored};
use crate::case::coverage::CaseCoverage;
use crate::collection::problem::Problem;
use crate::config::{Options, remembered};
use crate::files::text::counted;
use crate::report::github::Annotation;
use crate::report::mine::InstallationView;
use crate::report::view::{LocalData, RunData};
use crate::report::{RunView, terminal};
use crate::run::solutions::SavedSolution;
use crate::stats::history::History;
use crate::stats::known::KnownFailures;
use crate::store::kept::KeptTrials;
use crate::store::{Run, SharedStore, Store, Tries};
use crate::transcript::kept::KeptContent;
use crate::verdict::codes::{Outcome, RunKind};
use crate::verdict::finding::{FindingCode, Severity};
use crate::verdict::receipt::Receipt;

/// How many runs a report looks back over, its own included.
pub const RUNS_SHOWN: u32 = 30;

/// A run, with its cases and its receipts.
#[derive(Serialize, JsonSchema)]
pub struct RunResult {
    #[serde(flatten)]
    pub view: RunView,
    kind: RunKind,
    /// The try that counts of each trial.
    #[schemars(with = "Vec<Receipt>")]
    receipts: Receipts,
    /// For `discover --mine`: what each host shows the model, by plugin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) mine: Vec<InstallationView>,
    /// For `run`, unless `--case` or `--close-calls` picks some of its cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) case_coverage: Option<CaseCoverage>,
    /// For `run --save-solution`: each canary that has artifacts or a verifier.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) solutions: Option<Vec<SavedSolution>>,
    /// The folder that `--keep` named.
    #[serde(skip)]
    pub(super) keep_folder: Option<PathBuf>,
    /// For `discover`: the errors of `check`, which no launch has found.
    #[serde(skip)]
    pub(super) collection_errors: Vec<Problem>,
    /// `discover --strict`: a warning fails the command.
    #[serde(skip)]
    pub(super) is_strict: bool,
    #[serde(skip)]
    is_verbose: bool,
}

/// A run's receipts. They are serialised straight from the store, so that a large run takes no
/// more memory than a small one.
struct Receipts {
    store: SharedStore,
    run: String,
}

/// Whether a run is read together with the runs before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EarlierRuns {
    Included,
    LeftOut,
}

pub fn report(invocation: &Invocation, run: &str) -> Result<RunResult> {
    let store = stored::open(invocation)?;
    let run = stored::find_run(invocation, &store, run)?;
    let data = read_run(&store, &run, EarlierRuns::Included)?;
    Ok(RunResult::new(
        &SharedStore::new(store),
        data,
        invocation.options,
    ))
}

pub(super) fn read_run(store: &Store, run: &Run, earlier_runs: EarlierRuns) -> Result<RunData> {
    let mut summaries = Vec::new();
    if earlier_runs == EarlierRuns::Included {
        for earlier in store.related(run, RUNS_SHOWN - 1)? {
            summaries.push(store.summary(&earlier)?);
        }
        summaries.push(store.summary(run)?);
    }
    Ok(RunData {
        id: run.id.clone(),
        started: run.started,
        mode: run.mode,
        kind: run.kind,
        grid: store.grid(run)?,
        history: History::new(summaries),
        known: KnownFailures::default(),
    })
}

/// The view of a run, with what this machine has kept of it.
pub(super) fn view_of(store: &SharedStore, data: RunData) -> RunView {
    RunView::new(data, &store.call_blocking(Store::kept_trials))
}

impl LocalData for KeptTrials {
    fn kept(&self, receipt: &Receipt) -> Option<KeptContent> {
        self.content_of(receipt)
    }

    fn reveal(&self, argument: &str) -> String {
        remembered::reveal_loopback(argument)
    }
}

impl RunResult {
    pub(super) fn new(store: &SharedStore, mut data: RunData, options: &Options) -> Self {
        data.known = options.known.clone();
        let receipts = Receipts {
            store: store.clone(),
            run: data.id.clone(),
        };
        Self {
            kind: data.kind,
            view: view_of(store, data),
            receipts,
            mine: Vec::new(),
            case_coverage: None,
            solutions: None,
            keep_folder: None,
            collection_errors: Vec::new(),
            is_strict: false,
            is_verbose: options.is_verbose,
        }
    }

    fn fails_strictly(&self) -> bool {
        let mut findings = self.view.findings.iter();
        // A host that drops every description has a setting for that, so the user can act.
        let dropped = FindingCode::DescriptionDropped.to_string();
        self.is_strict
            && findings.any(|note| note.severity == Severity::Warning || note.code == dropped)
    }

    /// What the command's own flags add to a report.
    pub(super) fn closing_notes(&self) -> String {
        let mut text = String::new();
        if let Some(saved) = &self.solutions {
            text += &solutions::text(saved);
        }
        if let Some(folder) = &self.keep_folder {
            text += &format!("Each launch has a kept folder in {}\n", folder.display());
        }
        if self.fails_strictly() {
            text += "Warnings fail with --strict. An [[ignore]] in the config waives one.\n";
        }
        text
    }
}

impl CommandResult for RunResult {
    fn text(&self) -> String {
        let view = &self.view;
        let mut text: String = self
            .mine
            .iter()
            .map(|one| one.text(self.is_verbose))
            .collect();
        text += &(terminal::render(view, self.is_verbose) + &self.closing_notes());
        if let Some(coverage) = &self.case_coverage
            && let without @ 1.. = coverage.without_case.len()
        {
            text += &format!(
                "{without} of {} {} no case in this run. `skill-canary draft` writes cases.\n",
                counted(coverage.skills, "skill"),
                if without == 1 { "has" } else { "have" }
            );
        }
        if self.kind == RunKind::Rehearsal && view.outcome == Outcome::Passed {
            text += "Next: skill-canary run, which asks a live model. With --dry-run it shows \
                     the likely cost.\n";
        }
        text
    }

    fn outcome(&self) -> Outcome {
        if self.fails_strictly() {
            Outcome::Failed
        } else if self.view.outcome == Outcome::Passed
            && self.mine.iter().any(|one| one.untested.is_some())
        {
            Outcome::Undecided
        } else {
            self.view.outcome
        }
    }

    fn beside_json(&self) -> String {
        terminal::problems(&self.view) + &self.closing_notes()
    }

    fn annotations(&self) -> Vec<Annotation> {
        let errors = self.collection_errors.iter().map(Annotation::of_problem);
        errors
            .chain(self.view.findings.iter().map(Annotation::of_note))
            .collect()
    }
}

impl Serialize for Receipts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        // A failure to write keeps its own type, so that a closed pipe can be told from the rest.
        let mut written = Ok(());
        let read = self.store.call_blocking(|store| {
            store.each_receipt(&store.find_run(&self.run)?, Tries::Counting, |stored| {
                if written.is_ok() {
                    let mut json = stored.to_json();
                    // A result is shown to its reader, so it has the causes in words too.
                    if json.contains("\"likely_causes\"") {
                        let mut receipt = stored.parse()?;
                        receipt.discovery.causes = receipt.causes_in_words();
                        json = serde_json::to_string(&receipt)?.into();
                    }
                    written = list.serialize_element(serde_json::from_str::<&RawValue>(&json)?);
                }
                Ok(())
            })
        });
        written?;
        read.map_err(S::Error::custom)?;
        list.end()
    }
}
