//! `history` as text: the recent runs of one mode, and the real changes among them.

use itertools::Itertools;

use super::changes;
use super::terminal::{bullets, table};
use super::words::{self, case_name, mark, printable};
use crate::stats::case_on_host::Tally;
use crate::stats::history::{History, LinePoint};
use crate::stats::summary::RunSummary;
use crate::verdict::codes::Outcome;
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};

const LEGEND: &str = "✓ passed  ~ passed, but flaky  ✗ failed  ? undecided";

pub fn render(history: &History) -> String {
    let runs = table(
        ["run", "started", "passed", "failed", "undecided"],
        history.runs.iter().map(run_row),
    );
    let mut news = String::new();
    for (run, comparison) in history.runs.iter().zip(&history.changes) {
        let changes = changes::real(comparison);
        if !changes.is_empty() {
            news += &format!("\nIn {}:\n{}", printable(&run.id), bullets(&changes));
        }
    }
    let streaks = history
        .changes
        .last()
        .map(changes::streaks)
        .unwrap_or_default();
    let mut latest = bullets(&streaks);
    if !latest.is_empty() {
        latest += "\n";
    } else if news.is_empty() {
        news += "\nNo change that is more than noise.\n";
    }
    format!("{latest}{runs}\n{}{LEGEND}\n{news}", lines_table(history))
}

fn run_row(run: &RunSummary) -> [String; 5] {
    let judged = run.cases_on_hosts.iter().filter(|case| !case.key.baseline);
    let counts = judged.counts_by(|case| case.outcome());
    let count = |outcome| counts.get(&outcome).unwrap_or(&0).to_string();
    let started = run.started.strftime("%F %R UTC").to_string();
    [
        run.id.clone(),
        started,
        count(Outcome::Passed),
        count(Outcome::Failed),
        count(Outcome::Undecided),
    ]
}

/// One row for each line, with one mark for each run.
fn lines_table(history: &History) -> String {
    let mut lines: Vec<_> = history
        .lines()
        .filter(|line| !latest_key(line).baseline)
        .collect();
    lines.sort_by_key(|line| latest_key(line));
    let labels = VariantLabels::as_asked(lines.iter().map(|line| &latest_key(line).variant));
    let rows = lines.iter().map(|line| {
        let mut marks = vec![' '; history.runs.len()];
        let mut total = Tally::default();
        for LinePoint { run, case_on_host } in line {
            marks[*run] = if case_on_host.is_flaky() {
                '~'
            } else {
                mark(case_on_host.outcome())
            };
            total = total + case_on_host.tally;
        }
        let mut rate = words::rate(total);
        let is_failing = line
            .iter()
            .map(|point| point.case_on_host.outcome())
            .rfind(|outcome| *outcome != Outcome::Undecided)
            == Some(Outcome::Failed);
        if is_failing {
            rate += ", failing";
        } else if line.iter().any(|point| point.case_on_host.is_flaky()) {
            rate += ", flaky";
        }
        let key = latest_key(line);
        [
            case_name(key.case.as_deref()).to_owned(),
            labels.get(&key.variant),
            marks.into_iter().collect(),
            rate,
        ]
    });
    table(["case", "host", "oldest first", "trials that passed"], rows)
}

fn latest_key<'a>(line: &[LinePoint<'a>]) -> &'a CaseOnHostKey {
    &line
        .last()
        .expect("a line starts with a case")
        .case_on_host
        .key
}
