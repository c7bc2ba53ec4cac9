//! Runs in order, each compared with all the trials since its cells last changed.
//!
//! Three trials against three can show nothing. Three against the sixty of the nights before can.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Comparison, Finding};
use super::pairing::{self, Candidate, Models};
use super::summary::{CellSummary, RunSummary};
use crate::verdict::codes::{Mode, Outcome};
use crate::verdict::variant::CellKey;

/// Numbers the cells of different runs that are one row of a history, or one line of a chart.
type LineId = usize;

/// Some runs of one mode, and what changed in each.
#[derive(Debug, Default)]
pub struct History {
    /// Oldest first.
    pub runs: Vec<RunSummary>,
    /// Each run against those before it.
    pub changes: Vec<Comparison>,
    line_of_cell: BTreeMap<CellKey, LineId>,
    /// The cells of each line, each as the index of its run and its index in that run.
    lines: BTreeMap<LineId, Vec<(usize, usize)>>,
}

impl History {
    pub fn new(runs: Vec<RunSummary>) -> Self {
        let mut trend = Trend::default();
        let mut history = Self::default();
        for (run_index, run) in runs.iter().enumerate() {
            let step = trend.next(&run.cells);
            history.changes.push(step.comparison);
            for (cell_index, line) in step.lines.into_iter().enumerate() {
                history
                    .lines
                    .entry(line)
                    .or_default()
                    .push((run_index, cell_index));
            }
        }
        Self {
            runs,
            line_of_cell: trend.lines,
            ..history
        }
    }

    /// Each line, oldest cell first.
    pub fn lines(&self) -> impl Iterator<Item = Vec<LinePoint<'_>>> {
        self.lines.values().map(|places| self.points(places))
    }

    /// The line that a cell is on.
    pub fn line_of(&self, cell: &CellKey) -> Vec<LinePoint<'_>> {
        self.line_of_cell
            .get(cell)
            .map_or(Vec::new(), |line| self.points(&self.lines[line]))
    }

    fn points(&self, places: &[(usize, usize)]) -> Vec<LinePoint<'_>> {
        places
            .iter()
            .map(|&(run, cell)| LinePoint {
                run,
                cell: &self.runs[run].cells[cell],
            })
            .collect()
    }
}

/// One cell of a line.
#[derive(Debug, Clone, Copy)]
pub struct LinePoint<'a> {
    /// The index of its run.
    pub run: usize,
    pub cell: &'a CellSummary,
}

/// Takes runs of one mode, oldest first.
#[derive(Debug, Default)]
struct Trend {
    pools: BTreeMap<CellKey, Pool>,
    lines: BTreeMap<CellKey, LineId>,
}

/// A cell's latest decided run, with the trials of the steady runs before it added in.
#[derive(Debug)]
struct Pool {
    cell: CellSummary,
    /// Another variant has followed on from it, such as a newer version.
    has_successor: bool,
}

/// What one run adds to a trend.
#[derive(Debug)]
struct TrendStep {
    comparison: Comparison,
    /// The line of each of the run's cells, in their order.
    lines: Vec<LineId>,
}

impl Trend {
    fn next(&mut self, cells: &[CellSummary]) -> TrendStep {
        let candidates: Vec<_> = self
            .pools
            .values()
            .map(|pool| Candidate {
                cell: &pool.cell,
                needs_same_variant: pool.has_successor,
            })
            .collect();
        // Another model's results are no past of this one's.
        let indexes = pairing::partners(&candidates, cells, Models::MustMatch);
        let partners: Vec<_> = indexes
            .iter()
            .map(|index| index.map(|index| candidates[index].cell))
            .collect();
        let comparison = Comparison::of_pairs(&partners, cells);
        let partner_keys: Vec<_> = partners
            .iter()
            .map(|partner| partner.map(|cell| cell.key.clone()))
            .collect();

        let steady = steady_cells(&comparison);
        let mut lines = Vec::new();
        for (cell, partner) in cells.iter().zip(&partner_keys) {
            // A version that was asked for by its number has a line of its own.
            let predecessor = partner
                .as_ref()
                .filter(|key| key.variant.version_asked == cell.key.variant.version_asked);
            lines.push(self.line_of(&cell.key, predecessor));
            // An undecided run says nothing, so the next one is compared with the same past.
            if cell.outcome() == Outcome::Undecided && partner.is_some() {
                continue;
            }
            let mut pooled = cell.clone();
            if let Some(key) = predecessor
                && steady.contains(&cell.key)
                && cell.example.meta.mode == Mode::Live
            {
                pooled.tally = pooled.tally + self.pools[key].cell.tally;
            }
            if let Some(pool) = partner.as_ref().and_then(|key| self.pools.get_mut(key)) {
                pool.has_successor = true;
            }
            self.pools.insert(
                cell.key.clone(),
                Pool {
                    cell: pooled,
                    has_successor: false,
                },
            );
        }
        TrendStep { comparison, lines }
    }

    fn line_of(&mut self, key: &CellKey, predecessor: Option<&CellKey>) -> LineId {
        if let Some(line) = self.lines.get(key) {
            return *line;
        }
        let line = predecessor.map_or(self.lines.len(), |predecessor| self.lines[predecessor]);
        self.lines.insert(key.clone(), line);
        line
    }
}

/// The cells that ask what they asked before, and whose rate has not really changed.
fn steady_cells(comparison: &Comparison) -> BTreeSet<&CellKey> {
    let mut steady = BTreeSet::new();
    for cell in &comparison.cells {
        let asks_the_same = !cell
            .scope
            .iter()
            .any(|change| change.field.is_part_of_the_case());
        if asks_the_same && matches!(cell.finding, Finding::Same | Finding::Noise) {
            steady.insert(&cell.key);
        }
    }
    steady
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_settings(held: u32, settings: &str) -> CellSummary {
        CellSummary::example(held, 3, |meta| {
            meta.scope.settings_digest = Some(settings.into())
        })
    }

    fn findings(step: &TrendStep) -> Vec<Finding> {
        step.comparison
            .cells
            .iter()
            .map(|cell| cell.finding)
            .collect()
    }

    #[test]
    fn variants_that_differ_only_in_settings_have_histories_of_their_own() {
        let night = [with_settings(3, "good"), with_settings(0, "bad")];
        let mut trend = Trend::default();
        assert_eq!(findings(&trend.next(&night)), [Finding::New; 2]);
        for _ in 0..10 {
            let step = trend.next(&night);
            assert_eq!(
                (findings(&step), step.lines),
                (vec![Finding::Same; 2], vec![0, 1])
            );
        }
    }

    #[test]
    fn steady_nights_add_up_across_a_change_of_settings_and_an_outage() {
        let mut trend = Trend::default();
        for settings in ["first", "first", "second", "second"] {
            assert_eq!(trend.next(&[with_settings(3, settings)]).lines, [0]);
        }
        let mut outage = with_settings(0, "second");
        outage.tally.failed = 0;
        assert_eq!(findings(&trend.next(&[outage])), [Finding::Undecided]);
        let step = trend.next(&[with_settings(0, "second")]);
        assert_eq!(findings(&step), [Finding::Regressed]);
        assert_eq!(step.comparison.cells[0].before.unwrap().held, 12);
    }

    #[test]
    fn another_model_starts_a_new_history() {
        let mut trend = Trend::default();
        trend.next(&[with_settings(3, "first")]);
        let other =
            CellSummary::example(0, 3, |meta| meta.scope.model_asked = Some("other".into()));
        assert_eq!(findings(&trend.next(&[other])), [Finding::New]);
    }
}
