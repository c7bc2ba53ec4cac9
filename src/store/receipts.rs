//! Reading a run's receipts back, one at a time.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::{Run, Store, key_text};
use crate::stats::cell::{Grid, Tally};
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::CellKey;

/// Which tries of each trial to read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tries {
    Counting,
    All,
}

/// A receipt as it lies in the database.
pub struct StoredReceipt<'a> {
    json: &'a str,
    timeline: Option<&'a str>,
    /// False for a try whose trial is judged by another try.
    pub counts: bool,
}

impl StoredReceipt<'_> {
    /// The whole receipt, as the JSON that it was stored as.
    pub fn to_json(&self) -> Cow<'_, str> {
        match (self.timeline, self.json.strip_suffix('}')) {
            (Some(timeline), Some(fields)) => format!("{fields},\"timeline\":{timeline}}}").into(),
            _ => self.json.into(),
        }
    }

    pub fn parse(&self) -> Result<Receipt> {
        Ok(serde_json::from_str(&self.to_json())?)
    }

    pub fn parse_without_timeline(&self) -> Result<Receipt> {
        Ok(serde_json::from_str(self.json)?)
    }
}

/// The trials of one run that have a verdict.
#[derive(Debug, Default)]
pub struct DecidedTrials(HashMap<String, (Tally, BTreeSet<u32>)>);

impl DecidedTrials {
    pub fn contains(&self, cell: &CellKey, trial: u32) -> bool {
        !self.0.is_empty()
            && self
                .0
                .get(&key_text(cell))
                .is_some_and(|(_, trials)| trials.contains(&trial))
    }

    /// A cell's counts. Its trials with no verdict are among the planned ones.
    pub fn tally(&self, cell: &CellKey) -> Tally {
        self.0
            .get(&key_text(cell))
            .map_or(Tally::default(), |(tally, _)| *tally)
    }
}

impl Store {
    /// Gives the receipts of a run by cell and trial. The tries that do not count come last.
    pub fn each_receipt(
        &self,
        run: &Run,
        tries: Tries,
        mut take: impl FnMut(StoredReceipt) -> Result<()>,
    ) -> Result<()> {
        let mut tables = vec![("receipts", true)];
        if tries == Tries::All {
            tables.push(("other_tries", false));
        }
        for (table, counts) in tables {
            let mut query = self.connection.prepare_cached(&format!(
                "SELECT json, timeline FROM cells JOIN {table} ON cell = number
                 WHERE run = ?1 ORDER BY key, trial, id"
            ))?;
            let mut rows = query.query([run.number])?;
            while let Some(row) = rows.next()? {
                let (json, timeline) =
                    (row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str_or_null()?);
                take(StoredReceipt {
                    json,
                    timeline,
                    counts,
                })?;
            }
        }
        Ok(())
    }

    /// The cells of a run. Only the examples that did not hold have their timelines.
    pub fn grid(&self, run: &Run) -> Result<Grid> {
        let mut grid = Grid::default();
        self.each_receipt(run, Tries::All, |stored| {
            let receipt = stored.parse_without_timeline()?;
            if !stored.counts {
                grid.add_other_try(&receipt);
            } else if receipt.held != Some(true) && !grid.has_example_for(&receipt) {
                grid.add(stored.parse()?);
            } else {
                grid.add(receipt);
            }
            Ok(())
        })?;
        Ok(grid)
    }

    pub fn decided_trials(&self, run_id: &str) -> Result<DecidedTrials> {
        let mut query = self.connection.prepare(
            "SELECT key, trial, planned, cells.held, failed FROM runs
             JOIN cells ON run = runs.number
             LEFT JOIN receipts ON cell = cells.number AND receipts.held IS NOT NULL
             WHERE runs.id = ?1",
        )?;
        let mut decided = DecidedTrials::default();
        let mut rows = query.query([run_id])?;
        while let Some(row) = rows.next()? {
            let (key, trial, planned, held, failed): (_, Option<u32>, _, _, _) = row.try_into()?;
            let (tally, trials) = decided.0.entry(key).or_default();
            *tally = Tally {
                planned,
                held,
                failed,
            };
            trials.extend(trial);
        }
        Ok(decided)
    }
}
