//! Reading a run's receipts back, one at a time.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;

use super::{Run, Store, key_text};
use crate::stats::auto_repeat::TrialProgress;
use crate::stats::case_on_host::Grid;
use crate::verdict::fault::CountsAs;
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::CaseOnHostKey;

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

impl<'a> StoredReceipt<'a> {
    pub(super) fn new(json: &'a str, timeline: Option<&'a str>) -> Self {
        Self {
            json,
            timeline,
            counts: true,
        }
    }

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

/// How far each case of one run has got.
#[derive(Debug, Default)]
pub struct RunProgress(HashMap<String, TrialProgress>);

impl RunProgress {
    /// `None` for a case that has no receipt.
    pub fn of(&self, case_on_host: &CaseOnHostKey) -> Option<&TrialProgress> {
        // A new run asks this for each of its trials, and making a key takes time.
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&key_text(case_on_host))
    }
}

impl Store {
    /// Gives the receipts of a run by case and trial. The tries that do not count come last.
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

    /// The cases of a run. Only the examples that did not pass have their timelines.
    pub fn grid(&self, run: &Run) -> Result<Grid> {
        let mut grid = Grid::default();
        self.each_receipt(run, Tries::All, |stored| {
            let receipt = stored.parse_without_timeline()?;
            if !stored.counts {
                grid.add_other_try(&receipt);
            } else if receipt.passed != Some(true) && !grid.has_example_for(&receipt) {
                grid.add(stored.parse()?);
            } else {
                grid.add(receipt);
            }
            Ok(())
        })?;
        Ok(grid)
    }

    pub fn progress(&self, run_id: &str) -> Result<RunProgress> {
        let mut query = self.connection.prepare(
            "SELECT key, trial, receipts.held, json FROM runs
             JOIN cells ON run = runs.number JOIN receipts ON cell = cells.number
             WHERE runs.id = ?1",
        )?;
        let mut progress = RunProgress::default();
        let mut rows = query.query([run_id])?;
        while let Some(row) = rows.next()? {
            let counts_as = counts_as(row.get(2)?, row.get_ref(3)?.as_str()?)?;
            let case_on_host = progress.0.entry(row.get(0)?).or_default();
            case_on_host.add(row.get(1)?, counts_as);
        }
        Ok(progress)
    }
}

/// How a stored try counts. Only one with no verdict has to be parsed for that.
pub(super) fn counts_as(passed: Option<bool>, json: &str) -> Result<CountsAs> {
    Ok(match passed {
        Some(true) => CountsAs::Pass,
        Some(false) => CountsAs::Failure,
        None => serde_json::from_str::<Receipt>(json)?.counts_as(),
    })
}
