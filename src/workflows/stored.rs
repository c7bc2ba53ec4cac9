//! `history`, `compare`, `export` and `import`: the commands that read or move many receipts.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::report::{EarlierRuns, read_run};
use super::{CommandResult, Invocation};
use crate::files::text::counted;
use crate::report::view::CaseOnHostCounts;
use crate::report::words::printable;
use crate::report::{self, changes, terminal};
use crate::stats::compare::{self, Comparison};
use crate::stats::history::History;
use crate::stats::summary::RunSummary;
use crate::store::{ImportCounts, Run, Store};
use crate::verdict::codes::{Mode, Outcome, RunKind};
use crate::verdict::variant::VariantLabels;

/// These try something out, and say nothing about how the cases go over time. The text of `history`
/// only counts them, by these names.
const KINDS_LEFT_OUT: [(RunKind, &str); 2] = [
    (RunKind::Probe, "probe"),
    (RunKind::Comparison, "comparison run"),
];

#[derive(Serialize, JsonSchema)]
pub struct HistoryResult {
    /// The scripted runs and then the live ones, each oldest first.
    runs: Vec<PastRun>,
    #[serde(skip)]
    by_mode: Vec<(Mode, History)>,
}

#[derive(Serialize, JsonSchema)]
struct PastRun {
    run: String,
    #[schemars(with = "String")]
    started: Timestamp,
    mode: Mode,
    kind: RunKind,
    #[serde(rename = "cells")]
    cases_on_hosts: Vec<CaseOnHostCounts>,
    /// Against the runs of its kind before it.
    changes: Comparison,
}

#[derive(Serialize, JsonSchema)]
pub struct CompareResult {
    before: String,
    after: String,
    mode: Mode,
    outcome: Outcome,
    #[serde(flatten)]
    comparison: Comparison,
}

/// Opens the store of a command that has nothing to do without one.
pub(super) fn open(invocation: &Invocation) -> Result<Store> {
    let folder = &invocation.options.store_folder;
    Store::open(folder)?.with_context(|| {
        format!(
            "no runs are stored in {}; `skill-canary discover` makes a first",
            folder.display()
        )
    })
}

/// Finds the run that a user names. Where `latest` is not a night, it also points to the last
/// night if that did not pass, so that a green answer is not taken for that one's.
pub(super) fn find_run(invocation: &Invocation, store: &Store, name: &str) -> Result<Run> {
    let run = store.find_run(name)?;
    if name.eq_ignore_ascii_case("latest")
        && let Some(live) = store.recent(Mode::Live, 1)?.pop()
        && live.id != run.id
        && outcome_of(invocation, store, &live)? != Outcome::Passed
    {
        let kind = match run.kind {
            RunKind::Discovery | RunKind::Rehearsal => "scripted",
            RunKind::Night => "another night",
            RunKind::Probe => "a probe",
            RunKind::Comparison => "part of a comparison",
        };
        invocation.console.note(&format!(
            "warning: the latest run was {kind}. The last live run of your cases did not pass: \
             see `skill-canary report {}`",
            printable(&live.id)
        ));
    }
    Ok(run)
}

fn outcome_of(invocation: &Invocation, store: &Store, run: &Run) -> Result<Outcome> {
    let mut data = read_run(store, run, EarlierRuns::Included)?;
    data.known = invocation.options.known.clone();
    Ok(data.grid.outcome(&data.accepted()))
}

/// The last `limit` runs of each mode, and apart from them as many probes and comparisons.
pub fn history(invocation: &Invocation, limit: u32) -> Result<HistoryResult> {
    let store = open(invocation)?;
    let history_of = |runs: &[Run]| -> Result<History> {
        let summaries = runs.iter().map(|run| store.summary(run));
        Ok(History::new(summaries.try_collect()?))
    };
    let mut result = HistoryResult {
        runs: Vec::new(),
        by_mode: Vec::new(),
    };
    for mode in [Mode::Scripted, Mode::Live] {
        for (kind, _) in KINDS_LEFT_OUT {
            let runs = store.recent_of_kind(kind, mode, limit)?;
            result.add_runs(&runs, &history_of(&runs)?);
        }
        let runs = store.recent(mode, limit)?;
        let mut history = history_of(&runs)?;
        if let Some(latest) = history.changes.last_mut() {
            latest.accept(&invocation.options.known);
            result.add_runs(&runs, &history);
            result.by_mode.push((mode, history));
        }
    }
    result
        .runs
        .sort_by_key(|run| (run.mode == Mode::Live, run.started));
    Ok(result)
}

pub fn compare(invocation: &Invocation, before: &str, after: &str) -> Result<CompareResult> {
    let store = open(invocation)?;
    let after = store.summary(&find_run(invocation, &store, after)?)?;
    let before = store.summary(&find_run(invocation, &store, before)?)?;
    ensure!(
        before.mode == after.mode,
        "one run is scripted and the other live, and those are never compared"
    );
    let mut comparison = compare::compare(&before.cases_on_hosts, &after.cases_on_hosts);
    comparison.accept(&invocation.options.known);
    Ok(CompareResult {
        before: before.id,
        after: after.id,
        mode: after.mode,
        outcome: comparison.outcome(),
        comparison,
    })
}

/// Writes the receipts of one run, or of all. Its result is the lines themselves.
pub fn export(invocation: &Invocation, run: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let options = invocation.options;
    let Some(store) = Store::open(&options.store_folder)? else {
        ensure!(
            run.is_none() && !options.is_store_named,
            "no runs are stored there"
        );
        invocation
            .console
            .note("No runs are stored. --store names another store.");
        return Ok(());
    };
    store.export(run.map(|name| store.find_run(name)).transpose()?, out)
}

pub fn import(invocation: &Invocation, files: &[PathBuf]) -> Result<ImportCounts> {
    let store = Store::create(&invocation.options.store_folder)?;
    store.import(
        files
            .iter()
            .map(|path| Ok((path.display().to_string(), open_input(path)?))),
    )
}

/// Opens a file, or standard input for `-`.
fn open_input(path: &Path) -> Result<Box<dyn Read>> {
    if path.as_os_str() == "-" {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path)
        .with_context(|| format!("nothing was imported: cannot read {}", path.display()))?;
    Ok(Box::new(file))
}

impl HistoryResult {
    fn add_runs(&mut self, runs: &[Run], history: &History) {
        for (run, summary, changes) in itertools::izip!(runs, &history.runs, &history.changes) {
            self.runs
                .push(PastRun::new(summary, run.kind, changes.clone()));
        }
    }
}

impl PastRun {
    fn new(run: &RunSummary, kind: RunKind, changes: Comparison) -> Self {
        let labels =
            VariantLabels::of_trials(run.cases_on_hosts.iter().map(|case| &case.example.meta));
        let cases_on_hosts = run.cases_on_hosts.iter().map(|case_on_host| {
            CaseOnHostCounts::new(
                case_on_host.tally,
                &case_on_host.example,
                labels.get(&case_on_host.key.variant),
            )
        });
        Self {
            run: run.id.clone(),
            started: run.started,
            mode: run.mode,
            kind,
            cases_on_hosts: cases_on_hosts.collect(),
            changes,
        }
    }
}

impl CommandResult for HistoryResult {
    fn text(&self) -> String {
        if self.runs.is_empty() {
            return "No runs are stored.\n".into();
        }
        let section = |(mode, history): &(Mode, History)| {
            format!(
                "With a {mode} model\n\n{}",
                report::history::render(history)
            )
        };
        let mut sections: Vec<_> = self.by_mode.iter().map(section).collect();
        for (kind, name) in KINDS_LEFT_OUT {
            let runs: Vec<_> = self.runs.iter().filter(|run| run.kind == kind).collect();
            if let Some(last) = runs.iter().max_by_key(|run| run.started) {
                sections.push(format!(
                    "Left out: {}. `skill-canary report {}` shows the last.\n",
                    counted(runs.len(), name),
                    printable(&last.run)
                ));
            }
        }
        sections.join("\n")
    }
}

impl CommandResult for CompareResult {
    fn text(&self) -> String {
        let bullets = terminal::bullets(&changes::of_two_runs(&self.comparison));
        format!(
            "{} → {}, {} model\n{bullets}",
            self.before, self.after, self.mode
        )
    }

    fn outcome(&self) -> Outcome {
        self.outcome
    }
}

impl CommandResult for ImportCounts {
    fn text(&self) -> String {
        format!(
            "Imported {}; {} already there.\n",
            counted(self.imported as usize, "receipt"),
            self.known
        )
    }
}
