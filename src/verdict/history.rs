//! Runs in order, each held against all that came since its cells last changed.
//!
//! Three trials against three can show nothing. Three against the sixty of the nights before can.

use std::collections::{BTreeMap, BTreeSet};

use super::cell::{Series, Tally};
use super::codes::{Mode, Outcome};
use super::compare::{Comparison, Finding, Summary, compare};

/// Takes runs of one mode, oldest first.
#[derive(Debug, Default)]
pub struct Trend {
    pools: BTreeMap<Series, Summary>,
}

impl Trend {
    pub fn next(&mut self, cells: &[Summary]) -> Comparison {
        // Another model's results are no past of this one's.
        let models: BTreeSet<_> = cells
            .iter()
            .map(|cell| {
                (
                    &cell.example.heading.scope.host,
                    &cell.example.heading.scope.model_asked,
                )
            })
            .collect();
        let pools = self
            .pools
            .iter()
            .filter(|(series, _)| models.contains(&(&series.host, &series.model_asked)));
        let mut comparison = compare(pools.map(|(_, pool)| pool), cells);
        comparison.cells.retain(|cell| cell.after.is_some());
        let is_new_question = |field: &str| matches!(field, "case" | "verifier" | "policy");
        let steady = comparison.cells.iter().filter(|cell| {
            matches!(cell.finding, Finding::Same | Finding::Noise)
                && !cell
                    .scope
                    .iter()
                    .any(|change| is_new_question(change.field))
        });
        let steady: BTreeSet<_> = steady.map(|cell| &cell.series).collect();
        for cell in cells {
            let series = cell.example.heading.series();
            let pooled = match self.pools.get(&series) {
                Some(_) if cell.outcome() == Outcome::Undecided => continue,
                Some(pool)
                    if steady.contains(&series) && cell.example.heading.mode == Mode::Live =>
                {
                    pool.tally
                }
                _ => Tally::default(),
            };
            self.pools.insert(
                series,
                Summary {
                    tally: pooled + cell.tally,
                    ..cell.clone()
                },
            );
        }
        comparison
    }
}
