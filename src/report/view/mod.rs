//! The view model: everything that any format says about one run, worked out once.
//!
//! Fields marked `serde(skip)` are the same facts arranged for people, or are this machine's alone.
//!
//! Each `case_on_host` of the stored grid gets a view, which `table` lays out.
//! The rest goes by that table's columns: `listing` merges what each host listed, `summary` and
//! `cost` sum that up, and `findings`, `routing` and `remarks` add what a passing grid does not
//! show. `problem` groups the trials that did not pass by their cause.

mod case_on_host;
mod cost;
mod findings;
mod listing;
mod problem;
mod remarks;
mod routing;
mod summary;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::advice;
use super::changes::Bullet;
use super::note::{self, Note};
use super::{coverage, headlines, words};
use crate::collection::{Collection, problem as problem_of_check};
use crate::facts::Facts;
use crate::files::text::{comma_separated, counted};
use crate::stats::case_on_host::{CaseOnHost, Grid, OtherTries};
use crate::stats::compare::Comparison;
use crate::stats::history::History;
use crate::stats::known::{FailedLayers, KnownFailures};
use crate::transcript::kept::KeptContent;
use crate::verdict::check_kind::{CheckKind, Sample};
use crate::verdict::codes::{Mode, Outcome, RunKind};
use crate::verdict::coverage::{Gap, NotCovered};
use crate::verdict::receipt::Receipt;
use crate::verdict::usage::Spending;
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};
pub use case_on_host::{CaseOnHostCounts, CaseOnHostView, LayerMark, advice_for};
pub use listing::{ListingTable, SkillFate};
pub use problem::FailureGroup;
pub use routing::RoutingRow;
pub use summary::{HostSummary, largest_in_words};
pub use table::CaseTable;

/// What only the machine that made a run knows about it.
pub trait LocalData {
    fn kept(&self, receipt: &Receipt) -> Option<KeptContent>;
    /// An argument of a receipt's `rerun`, with its `@DIGEST` filled in where that is not private.
    fn reveal(&self, argument: &str) -> String;
}

/// What the store has of one run.
pub struct RunData {
    pub id: String,
    pub started: Timestamp,
    pub mode: Mode,
    pub kind: RunKind,
    pub grid: Grid,
    /// The related runs with this one last, or none at all.
    pub history: History,
    pub known: KnownFailures,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RunView {
    pub run: String,
    pub mode: Mode,
    pub outcome: Outcome,
    /// Planned trials that have no receipt.
    pub missing: u64,
    #[serde(rename = "cells")]
    pub cases_on_hosts: Vec<CaseOnHostView>,
    /// "CASE on TARGET" for each case that fails, did not in its run before, and is not accepted.
    pub newly_failing: Vec<String>,
    /// Against the runs before. Null for a first run, and right after a scripted run or a shard.
    pub changes: Option<Comparison>,
    #[schemars(with = "String")]
    pub started: Timestamp,
    /// All that the run spent, on every try of every trial.
    #[serde(flatten)]
    pub spending: Spending,
    pub other_tries: OtherTries,
    /// What did not pass, grouped by cause.
    pub problems: Vec<FailureGroup>,
    /// What a passing grid does not show.
    pub remarks: Vec<String>,
    /// What the set-up has, and no trial of some host could exercise.
    pub not_covered: BTreeSet<NotCovered>,
    /// For `discover`: what each host made of the collection.
    pub hosts: Vec<HostSummary>,
    /// For `discover`: each part that does not work on a host, and the warnings of `check`.
    pub findings: Vec<Note>,
    /// For `discover`: the checks that were made on only some of the skills.
    pub sampled: BTreeMap<CheckKind, Sample>,
    /// Those of the remarks that are about a change of model.
    #[serde(skip)]
    pub model_remarks: Vec<String>,
    /// What broke and since when, and after that the lesser news.
    #[serde(skip)]
    pub headlines: Vec<Bullet>,
    #[serde(skip)]
    pub table: CaseTable,
    #[serde(skip)]
    pub listings: ListingTable,
    #[serde(skip)]
    pub routing: Vec<RoutingRow>,
    #[serde(skip)]
    pub history: History,
}

impl RunData {
    /// The layers at which each failed case fails, and first did.
    fn failures(&self) -> BTreeMap<CaseOnHostKey, FailedLayers> {
        let failed = self.grid.judged();
        let failed = failed.filter(|(_, case)| case.outcome() == Outcome::Failed);
        let mut failures: BTreeMap<_, _> = failed
            .map(|(key, case)| (key.clone(), FailedLayers::first(case.failed_layers())))
            .collect();
        for case_on_host in self
            .history
            .changes
            .last()
            .into_iter()
            .flat_map(|latest| &latest.cases_on_hosts)
        {
            if let Some(layers) = failures.get_mut(&case_on_host.key) {
                layers
                    .at_first
                    .clone_from(&case_on_host.failed_layers.at_first);
            }
        }
        failures
    }

    /// The cases whose failure `[[known]]` accepts.
    pub fn accepted(&self) -> BTreeSet<CaseOnHostKey> {
        let failures = self.failures().into_iter();
        let accepted = failures.filter(|(key, layers)| self.known.accepts(key, layers));
        accepted.map(|(key, _)| key).collect()
    }
}

impl RunView {
    pub fn new(data: RunData, local: &dyn LocalData) -> Self {
        let (failures, accepted) = (data.failures(), data.accepted());
        let RunData {
            id,
            started,
            mode,
            kind,
            grid,
            mut history,
            known,
        } = data;
        let labels = VariantLabels::of_trials(
            grid.cases_on_hosts
                .values()
                .map(|case| &case.typical().meta),
        );
        let mut cases_on_hosts: Vec<_> = grid
            .cases_on_hosts
            .iter()
            .map(|(key, case_on_host)| {
                CaseOnHostView::new(
                    key,
                    case_on_host,
                    &labels,
                    (&known, failures.get(key)),
                    local,
                )
            })
            .collect();
        if let Some(latest) = history.changes.last_mut() {
            latest.accept(&known);
            let streaks: BTreeMap<_, _> = latest
                .cases_on_hosts
                .iter()
                .map(|case| (&case.key, &case.streak))
                .collect();
            for case_on_host in &mut cases_on_hosts {
                case_on_host.streak = streaks.get(&case_on_host.key).copied().cloned().flatten();
            }
        }
        for case_on_host in cases_on_hosts.iter_mut().filter(|_| kind == RunKind::Night) {
            if case_on_host.has_stopped_passing(&history) {
                case_on_host.bisect = super::rerun::bisect_command(
                    &grid.cases_on_hosts[&case_on_host.key].typical().meta,
                    local,
                );
            }
        }
        let judged: Vec<_> = cases_on_hosts
            .iter()
            .filter(|case| !case.counts.baseline)
            .collect();
        let table = CaseTable::new(&cases_on_hosts, mode);
        let listings = listing::by_column(&grid, &table);
        Self {
            run: id,
            mode,
            outcome: grid.outcome(&accepted),
            newly_failing: judged
                .iter()
                .filter(|case| case.is_newly_failing())
                .map(|case| case.name())
                .collect(),
            headlines: headlines::of_run(&judged, &known),
            missing: grid.missing(),
            changes: if history.runs.len() > 1 {
                history.changes.last().cloned()
            } else {
                None
            },
            started,
            spending: grid.spending,
            other_tries: grid.other_tries,
            problems: problem::grouped(&grid, &labels, &accepted, local),
            remarks: remarks::of(&grid, &table, &listings),
            model_remarks: remarks::on_model_changes(&grid, &table),
            not_covered: not_covered(&grid),
            hosts: summaries(&grid, &table, &listings),
            findings: findings::of(&grid, &table),
            sampled: findings::sampled(&grid, &table),
            listings: ListingTable::new(&listings),
            routing: routing::rows(&grid, &table),
            table,
            cases_on_hosts,
            history,
        }
    }

    /// The cases that decide the run, which are all but the baselines.
    pub fn judged(&self) -> impl Iterator<Item = &CaseOnHostView> {
        self.cases_on_hosts
            .iter()
            .filter(|case| !case.counts.baseline)
    }

    /// Each row of the table: its title, and its cell in each column.
    pub fn rows(&self) -> impl Iterator<Item = (&str, Vec<Option<&CaseOnHostView>>)> {
        self.table.rows.iter().map(|row| {
            let cases_on_hosts = row
                .by_column
                .iter()
                .map(|index| index.map(|index| &self.cases_on_hosts[index]));
            (row.title.as_str(), cases_on_hosts.collect())
        })
    }

    /// Adds the warnings of `check`, but for those that a launch has shown too, or has
    /// proven to be a cause.
    pub fn add_warnings(&mut self, collection: &Collection) {
        let mut facts = Facts::default();
        facts.add_problems(collection.problems(problem_of_check::Severity::Warning));
        let shown = self
            .findings
            .iter()
            .map(|note| (note.subject.clone(), note.code.clone()));
        let shown: BTreeSet<_> = shown.collect();
        let notes = facts
            .iter()
            .filter_map(|(key, _)| Note::of_key(&facts, key));
        let causes = self.findings.iter().flat_map(|note| note.suspects.clone());
        let causes = causes.into_group_map_by(|cause| cause.file.clone());
        let is_shown = |note: &Note| {
            let mut in_file = note
                .file
                .iter()
                .filter_map(|file| causes.get(file))
                .flatten();
            shown.contains(&(note.subject.clone(), note.code.clone()))
                || in_file.any(|cause| cause.is_problem(&note.code, note.line))
        };
        self.findings.extend(notes.filter(|note| !is_shown(note)));
    }

    /// Takes it that the collection's errors have been printed, so that no next step asks for them.
    pub fn follow_printed_errors(&mut self) {
        for problem in &mut self.problems {
            if let Some(step) = problem.reason.and_then(advice::after_printed_errors) {
                problem.next_step = step.to_owned();
            }
        }
    }

    /// What a person should read beside the problems, as sentences.
    pub fn notes(&self, is_verbose: bool) -> Vec<String> {
        [
            note::sentences(&self.findings, is_verbose),
            self.remarks_and_gaps(is_verbose),
        ]
        .concat()
    }

    /// The remarks, and what was left out.
    pub fn remarks_and_gaps(&self, is_verbose: bool) -> Vec<String> {
        [
            self.remarks.clone(),
            coverage::sentences(&self.not_covered, is_verbose),
        ]
        .concat()
    }

    pub fn is_discovery(&self) -> bool {
        !self.cases_on_hosts.is_empty()
            && self
                .cases_on_hosts
                .iter()
                .all(|case| case.counts.case.is_none())
    }

    /// What the run's kind of model can and cannot show.
    pub fn caveat(&self) -> &'static str {
        match self.mode {
            Mode::Scripted => {
                "The model was scripted: this shows what the hosts send, not a model's choices."
            }
            Mode::Live => {
                "The model was live. Rates count decided trials, with 95% Wilson intervals."
            }
        }
    }

    /// What broke and since when, or else the totals.
    pub fn title(&self) -> String {
        match self.headlines.first() {
            Some(first) if first.outcome == Some(Outcome::Failed) => first.text.clone(),
            _ => self.totals(),
        }
    }

    /// The headlines that the title does not have.
    pub fn other_headlines(&self) -> &[Bullet] {
        match &self.headlines[..] {
            [first, others @ ..] if first.outcome == Some(Outcome::Failed) => others,
            all => all,
        }
    }

    /// The line that explains the layers' marks, where the grid has any.
    pub fn legend(&self) -> String {
        if self.cases_on_hosts.iter().any(CaseOnHostView::shows_layers) {
            format!("{}\n", words::LEGEND)
        } else {
            String::new()
        }
    }

    /// "5 passed, 1 failed."
    pub fn totals(&self) -> String {
        let count = |outcome| {
            self.judged()
                .filter(|case| case.counts.outcome == outcome)
                .count()
        };
        let flaky = self.judged().filter(|case| case.counts.flaky).count();
        let accepted = self.judged().filter(|case| case.is_accepted).count();
        let mut parts = vec![format!("{} passed", count(Outcome::Passed))];
        for (count, words) in [
            (flaky, "of them flaky"),
            (count(Outcome::Failed) - accepted, "failed"),
            (accepted, "failed as known"),
            (count(Outcome::Undecided), "undecided"),
        ] {
            if count > 0 {
                parts.push(format!("{count} {words}"));
            }
        }
        parts.extend(words::spending(self.spending));
        let mut text = comma_separated(parts) + ".";
        if self.not_covered.iter().any(NotCovered::leaves_undecided) {
            text += " Some cases could not be read, so this is no plain pass.";
        }
        if self.missing > 0 {
            let trials = counted(self.missing as usize, "planned trial");
            text +=
                &format!(" No receipt for {trials}: import the missing shard, or use --resume.");
        }
        text
    }
}

/// What any trial could not exercise. A part that is another host's is covered where that host ran.
fn not_covered(grid: &Grid) -> BTreeSet<NotCovered> {
    let mut by_host = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, case_on_host) in grid.judged() {
        let gaps = case_on_host
            .examples()
            .flat_map(|receipt| &receipt.not_covered);
        by_host.entry(&key.variant.host).or_default().extend(gaps);
    }
    let is_gap_on_every_host = |gap: &NotCovered| by_host.values().all(|gaps| gaps.contains(gap));
    let gaps = by_host.values().flatten().copied();
    gaps.filter(|gap| gap.why != Gap::ForAnotherHost || is_gap_on_every_host(gap))
        .cloned()
        .collect()
}

/// A summary for each column that has a case of `discover`.
fn summaries(grid: &Grid, table: &CaseTable, listings: &[Option<Receipt>]) -> Vec<HostSummary> {
    let mut by_column = BTreeMap::<_, Vec<_>>::new();
    for (key, case_on_host) in grid.judged().filter(|(key, _)| key.case.is_none()) {
        by_column
            .entry(table.column_of(&key.variant))
            .or_default()
            .push(case_on_host);
    }
    let summary = |(column, cases_on_hosts): (usize, Vec<&CaseOnHost>)| {
        let receipt = listings[column]
            .as_ref()
            .unwrap_or(cases_on_hosts[0].typical());
        let outcomes: Vec<_> = cases_on_hosts.iter().map(|case| case.outcome()).collect();
        HostSummary::new(&table.targets[column], receipt, &outcomes)
    };
    by_column.into_iter().map(summary).collect()
}
