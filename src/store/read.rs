//! Reading runs, cells and receipts back.

use std::collections::BTreeMap;
use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Params, params};

use super::{Past, Run, Store, subject};
use crate::verdict::cell::{Grid, Tally};
use crate::verdict::codes::Mode;
use crate::verdict::compare::Summary;
use crate::verdict::receipt::{Heading, Receipt};

const NEWEST_FIRST: &str = "ORDER BY started DESC, id DESC";
/// How many of a cell's runs its likely cost is taken from.
const RUNS_FOR_COST: u32 = 50;

impl Store {
    fn runs(&self, condition: &str, parameters: impl Params) -> Result<Vec<Run>> {
        let mut query = self.0.prepare(&format!(
            "SELECT number, id, started, mode FROM runs {condition}"
        ))?;
        let rows = query.query_and_then(parameters, |row| {
            let (number, id, started, mode): (i64, String, i64, String) = row.try_into()?;
            Ok(Run {
                number,
                id,
                started: Timestamp::from_millisecond(started)?,
                mode: mode.parse()?,
            })
        })?;
        rows.collect()
    }

    pub fn run_with_id(&self, id: &str) -> Result<Option<Run>> {
        Ok(self.runs("WHERE id = ?1", [id])?.pop())
    }

    /// Takes an ID, the start of one, `latest`, or `previous`: the one before the latest that it compares with.
    pub fn find_run(&self, name: &str) -> Result<Run> {
        if let Some(run) = self.run_with_id(name)? {
            return Ok(run);
        }
        let latest = || {
            self.runs(&format!("{NEWEST_FIRST} LIMIT 1"), [])?
                .pop()
                .context("the store holds no runs")
        };
        match &*name.to_lowercase() {
            "latest" => latest(),
            "previous" => self
                .related(&latest()?, 1)?
                .pop()
                .context("no earlier run has a cell in common with the latest"),
            _ => {
                let mut found =
                    self.runs("WHERE substr(id, 1, length(?1)) = ?1 LIMIT 2", [name])?;
                ensure!(found.len() < 2, "more than one run starts with `{name}`");
                found.pop().with_context(|| {
                    format!("the store has no run `{name}`; `skill-canary history` lists them")
                })
            }
        }
    }

    /// Oldest first.
    pub fn recent(&self, mode: Mode, limit: u32) -> Result<Vec<Run>> {
        let mut runs = self.runs(
            &format!("WHERE mode = ?1 {NEWEST_FIRST} LIMIT ?2"),
            params![mode.to_string(), limit],
        )?;
        runs.reverse();
        Ok(runs)
    }

    /// The runs before `run`, of its mode, that have one of its cases on one of its hosts. Oldest first.
    pub fn related(&self, run: &Run, limit: u32) -> Result<Vec<Run>> {
        let condition = format!(
            "WHERE mode = ?1 AND (started, id) < (?2, ?3) AND EXISTS (
                 SELECT 1 FROM cells WHERE cells.run = runs.number AND +subject IN (SELECT subject FROM cells WHERE run = ?4)
             ) {NEWEST_FIRST} LIMIT ?5"
        );
        let mut runs = self.runs(
            &condition,
            params![
                run.mode.to_string(),
                run.started.as_millisecond(),
                run.id,
                run.number,
                limit
            ],
        )?;
        runs.reverse();
        Ok(runs)
    }

    /// The newest run of this mode that has one of these cases on its host, or that got no receipt at all.
    pub fn latest_with<'a>(
        &self,
        mode: Mode,
        cells: impl Iterator<Item = (Option<String>, &'a str)>,
    ) -> Result<Option<Run>> {
        let subjects: serde_json::Value = cells
            .map(|(case, host)| subject(case.as_deref(), host))
            .collect();
        let condition = format!(
            "WHERE mode = ?1 AND (
                 SELECT coalesce(max(subject IN (SELECT value FROM json_each(?2))), true) FROM cells WHERE run = runs.number
             ) {NEWEST_FIRST} LIMIT 1"
);
        Ok(self
            .runs(&condition, [mode.to_string(), subjects.to_string()])?
            .pop())
    }

    pub fn repeats(&self, run: &Run) -> Result<Option<NonZero<u32>>> {
        Ok(self.0.query_one(
            "SELECT max(planned) FROM cells WHERE run = ?1",
            [run.number],
            |row| row.get(0),
        )?)
    }

    pub fn past(&self, run: Run) -> Result<Past> {
        let mut query = self.0.prepare_cached(
            "SELECT planned, cells.held, failed, tokens, json FROM cells
             JOIN receipts ON cell = number AND trial = example WHERE run = ?1 ORDER BY key",
        )?;
        let cells = query.query_and_then([run.number], |row| {
            let tally = Tally {
                planned: row.get(0)?,
                held: row.get(1)?,
                failed: row.get(2)?,
            };
            let example = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
            Ok(Summary {
                tally,
                tokens: row.get::<_, i64>(3)?.unsigned_abs(),
                example,
            })
        })?;
        Ok(Past {
            cells: cells.collect::<Result<_>>()?,
            run,
        })
    }

    /// Gives each receipt of a run, or of every run, as the JSON that it was stored as.
    pub fn each_receipt(
        &self,
        run: Option<&Run>,
        mut take: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let runs = match run {
            Some(run) => vec![run.clone()],
            None => self.runs("ORDER BY started, id", [])?,
        };
        let mut query = self.0.prepare_cached(
            "SELECT json FROM cells JOIN receipts ON cell = number WHERE run = ?1 ORDER BY key, trial",
        )?;
        for run in runs {
            let mut rows = query.query([run.number])?;
            while let Some(row) = rows.next()? {
                take(row.get_ref(0)?.as_str()?)?;
            }
        }
        Ok(())
    }

    pub fn grid(&self, run: &Run) -> Result<Grid> {
        let mut grid = Grid::default();
        self.each_receipt(Some(run), |json| {
            grid.add(&serde_json::from_str::<Receipt>(json)?);
            Ok(())
        })?;
        Ok(grid)
    }

    /// What `latest` meant in a run, by host.
    pub fn latest_versions(&self, run: &Run) -> Result<BTreeMap<String, String>> {
        let mut query = self
            .0
            .prepare("SELECT host, version FROM latest WHERE run = ?1")?;
        Ok(query
            .query_map([run.number], |row| row.try_into())?
            .collect::<Result<_, _>>()?)
    }

    pub fn is_decided(&self, heading: &Heading) -> Result<bool> {
        let mut query = self.0.prepare_cached(
            "SELECT receipts.held IS NOT NULL FROM runs JOIN cells ON run = runs.number JOIN receipts ON cell = cells.number
             WHERE runs.id = ?1 AND key = ?2 AND trial = ?3",
        )?;
        let key = serde_json::to_string(&heading.cell())?;
        Ok(query
            .query_one(params![heading.run, key, heading.trial], |row| row.get(0))
            .optional()?
            .unwrap_or(false))
    }

    /// The mean tokens of a decided live trial of this case on this host, where there has been one.
    pub fn usual_tokens(&self, case: &str, host: &str) -> Result<Option<f64>> {
        let mut query = self.0.prepare_cached(
            "SELECT 1.0 * sum(tokens) / sum(held + failed)
             FROM (SELECT * FROM cells WHERE subject = ?1 AND tokens > 0 ORDER BY run DESC LIMIT ?2)",
        )?;
        Ok(
            query.query_one(params![subject(Some(case), host), RUNS_FOR_COST], |row| {
                row.get(0)
            })?,
        )
    }
}
