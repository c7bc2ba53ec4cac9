//! Results as text. Each format is a function from a [`Report`] to bytes.

mod advice;
pub mod changes;
mod chart;
pub mod findings;
pub mod history;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod terminal;
pub mod words;

use std::collections::BTreeMap;

use anyhow::Result;

use crate::store::{Past, Run, Store};
use crate::verdict::cell::{Cell, CellKey, Grid};
use crate::verdict::codes::Reason;
use crate::verdict::compare::Comparison;
use crate::verdict::history::Trend;

/// How many runs a report looks back over, its own included.
pub const RUNS_SHOWN: u32 = 30;

pub struct Report {
    pub run: Run,
    pub grid: Grid,
    /// The related runs, oldest first, and this one last.
    pub history: Vec<Past>,
    /// Against the runs before. None for a first run.
    pub changes: Option<Comparison>,
    pub notes: Notes,
}

/// What only the command that ran the trials knows. None of it is stored.
#[derive(Debug, Default)]
pub struct Notes {
    pub details: BTreeMap<(CellKey, Option<Reason>), String>,
    /// Why a skill or its description was lost, by target and skill.
    pub causes: BTreeMap<(String, String), String>,
}

/// The grid with its rows and columns in order.
pub struct Table<'a> {
    pub targets: Vec<String>,
    pub rows: Vec<(String, Vec<Option<&'a Cell>>)>,
}

impl Report {
    /// With no look at other runs.
    pub fn alone(store: &Store, run: Run) -> Result<Self> {
        Ok(Self {
            grid: store.grid(&run)?,
            run,
            history: Vec::new(),
            changes: None,
            notes: Notes::default(),
        })
    }

    pub fn with_history(store: &Store, run: Run) -> Result<Self> {
        let runs = store
            .related(&run, RUNS_SHOWN - 1)?
            .into_iter()
            .chain([run.clone()]);
        let history = runs
            .map(|run| store.past(run))
            .collect::<Result<Vec<_>>>()?;
        let mut trend = Trend::default();
        let changes = history
            .iter()
            .map(|past| trend.next(&past.cells))
            .reduce(|_, last| last)
            .filter(|_| history.len() > 1);
        Ok(Self {
            history,
            changes,
            ..Self::alone(store, run)?
        })
    }

    /// The cells that decide the run.
    pub fn judged(&self) -> impl Iterator<Item = (&CellKey, &Cell)> {
        self.grid
            .cells
            .iter()
            .filter(|(key, _)| !key.series.baseline)
    }

    pub fn table(&self) -> Table<'_> {
        let column = |cell: &Cell| {
            let scope = &cell.typical().heading.scope;
            (
                scope.host.clone(),
                semver::Version::parse(&scope.host_version).ok(),
                scope.target(),
                scope.host_digest.clone(),
            )
        };
        let columns: std::collections::BTreeSet<_> = self.grid.cells.values().map(column).collect();
        let columns: Vec<_> = columns.into_iter().collect();
        let mut rows = BTreeMap::new();
        for (key, cell) in &self.grid.cells {
            let cells = rows
                .entry((&key.series.case, key.series.baseline))
                .or_insert_with(|| vec![None; columns.len()]);
            cells[columns.partition_point(|other| *other < column(cell))] = Some(cell);
        }
        let title = |(_, _, label, digest): &(_, _, String, String)| match columns
            .iter()
            .filter(|other| other.2 == *label)
            .count()
        {
            1 => label.clone(),
            _ => format!(
                "{label} (settings {})",
                digest.chars().take(6).collect::<String>()
            ),
        };
        let row = |((case, baseline), cells): ((&Option<String>, bool), _)| {
            (
                format!(
                    "{}{}",
                    words::case_name(case),
                    if baseline { " (no skills)" } else { "" }
                ),
                cells,
            )
        };
        Table {
            targets: columns.iter().map(title).collect(),
            rows: rows.into_iter().map(row).collect(),
        }
    }
}
