//! Runs in order, with what was seen of each case, and the changes that last.
//!
//! `trend` works those out run by run, and [`History`] keeps them for reports.

mod trend;

use std::collections::BTreeMap;

use super::compare::Comparison;
use super::summary::{CaseOnHostSummary, RunSummary};
use crate::verdict::variant::CaseOnHostKey;
use trend::Trend;

/// Numbers the cases of different runs that are one row of a history, or one line of a chart.
type LineId = usize;

/// Some runs of one mode, and what changed in each.
#[derive(Debug, Default)]
pub struct History {
    /// Oldest first.
    pub runs: Vec<RunSummary>,
    /// Each run against those before it.
    pub changes: Vec<Comparison>,
    line_by_key: BTreeMap<CaseOnHostKey, LineId>,
    /// The cases of each line, each as the index of its run and its index in that run.
    lines: BTreeMap<LineId, Vec<(usize, usize)>>,
    /// The line of another model that each of these took over from.
    earlier_lines: BTreeMap<LineId, LineId>,
}

impl History {
    pub fn new(runs: Vec<RunSummary>) -> Self {
        let mut trend = Trend::default();
        let mut history = Self::default();
        for (run_index, run) in runs.iter().enumerate() {
            let step = trend.next(&run.cases_on_hosts);
            history.changes.push(step.comparison);
            for (index, line) in step.lines.into_iter().enumerate() {
                history
                    .lines
                    .entry(line)
                    .or_default()
                    .push((run_index, index));
            }
        }
        Self {
            runs,
            line_by_key: trend.lines,
            earlier_lines: trend.earlier_lines,
            ..history
        }
    }

    /// Each line, oldest case first.
    pub fn lines(&self) -> impl Iterator<Item = Vec<LinePoint<'_>>> {
        self.lines.values().map(|places| self.points(places))
    }

    /// The line that a case is on, and before its start those of the models that it took over from.
    pub fn line_of(&self, key: &CaseOnHostKey) -> Vec<LinePoint<'_>> {
        let first = self.line_by_key.get(key);
        let mut places: Vec<(usize, usize)> = Vec::new();
        for line in std::iter::successors(first, |line| self.earlier_lines.get(line)) {
            let end = places.first().map_or(usize::MAX, |(run, _)| *run);
            let earlier = self.lines[line].iter().filter(|(run, _)| *run < end);
            places.splice(..0, earlier.copied());
        }
        self.points(&places)
    }

    fn points(&self, places: &[(usize, usize)]) -> Vec<LinePoint<'_>> {
        places
            .iter()
            .map(|&(run, index)| LinePoint {
                run,
                case_on_host: &self.runs[run].cases_on_hosts[index],
            })
            .collect()
    }
}

/// One case of a line.
#[derive(Debug, Clone, Copy)]
pub struct LinePoint<'a> {
    /// The index of its run.
    pub run: usize,
    pub case_on_host: &'a CaseOnHostSummary,
}
