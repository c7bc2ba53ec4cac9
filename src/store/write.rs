//! Adding receipts. A trial has one: a later try replaces an undecided one, and a verdict is final.

use anyhow::{Result, bail, ensure};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::{Store, subject};
use crate::verdict::receipt::{Heading, LATEST, Receipt};

impl Store {
    /// Records a run before any of its trials ends, and refuses one that is not the run that was begun.
    pub fn begin(&self, headings: impl IntoIterator<Item = Heading>) -> Result<()> {
        self.write(|connection| {
            headings
                .into_iter()
                .try_for_each(|heading| join_run(connection, &heading).map(drop))
        })
    }

    pub fn add(&self, receipt: &Receipt) -> Result<()> {
        self.write(|connection| add(connection, receipt).map(drop))
    }

    /// All or nothing.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
        let done = work(&transaction)?;
        transaction.commit()?;
        Ok(done)
    }
}

fn join_run(connection: &Connection, heading: &Heading) -> Result<i64> {
    let Heading {
        run: id,
        plan,
        scope,
        ..
    } = heading;
    let mode = heading.mode.to_string();
    let (run, is_same): (i64, bool) = connection
        .prepare_cached(
            "INSERT INTO runs (id, started, mode, plan) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (id) DO UPDATE SET started = min(started, ?2) RETURNING number, mode = ?3 AND plan = ?4",
        )?
        .query_one(params![id, heading.started.as_millisecond(), mode, plan.digest], |row| row.try_into())?;
    ensure!(
        is_same,
        "the scope has changed: run {id} had other hosts, models, skills, cases, settings or repeats"
    );
    if plan.version_asked == LATEST && scope.host_version != LATEST {
        let version: String = connection
            .prepare_cached(
                "INSERT INTO latest VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET version = version RETURNING version",
            )?
            .query_one(params![run, scope.host, scope.host_version], |row| row.get(0))?;
        ensure!(
            version == scope.host_version,
            "in run {id}, {}@latest is {version}, not {}; give every shard the same --plan",
            scope.host,
            scope.host_version
        );
    }
    Ok(run)
}

/// False where the store has this receipt already, or a better one for its trial.
pub(super) fn add(connection: &Connection, receipt: &Receipt) -> Result<bool> {
    let heading = &receipt.heading;
    let run = join_run(connection, heading)?;
    let key = serde_json::to_string(&heading.cell())?;
    let cell: i64 = connection
        .prepare_cached(
            "INSERT INTO cells (run, key, subject, example) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (run, key) DO UPDATE SET run = run RETURNING number",
        )?
        .query_one(
            params![
                run,
                key,
                subject(heading.case.as_deref(), &heading.scope.host),
                heading.trial
            ],
            |row| row.get(0),
        )?;
    let present: Option<(String, Option<bool>)> = connection
        .prepare_cached("SELECT id, held FROM receipts WHERE cell = ?1 AND trial = ?2")?
        .query_one(params![cell, heading.trial], |row| row.try_into())
        .optional()?;
    match (present, receipt.held) {
        (Some((id, held)), _) if id == heading.id && held == receipt.held => return Ok(false),
        (Some((_, Some(_))), Some(_)) => bail!(
            "run {} already has another verdict for this trial",
            heading.run
        ),
        (Some((_, Some(_))), None) => return Ok(false),
        // IDs sort by time.
        (Some((id, None)), None) if id > heading.id => return Ok(false),
        _ => {}
    }
    connection
        .prepare_cached("INSERT OR REPLACE INTO receipts VALUES (?1, ?2, ?3, ?4, ?5)")?
        .execute(params![
            cell,
            heading.trial,
            heading.id,
            receipt.held,
            serde_json::to_string(receipt)?
        ])?;
    let tokens = receipt
        .held
        .map_or(0, |_| receipt.usage.tokens().min(u32::MAX.into()) as u32);
    connection
        .prepare_cached(
            "UPDATE cells SET planned = max(planned, ?2), held = held + ?3, failed = failed + ?4, tokens = tokens + ?5,
             example = iif(failed = 0 AND (?4 OR (?3 AND held = 0)), ?6, example) WHERE number = ?1",
        )?
        .execute(params![
            cell,
            heading.plan.repeats,
            receipt.held == Some(true),
            receipt.held == Some(false),
            tokens,
            heading.trial
        ])?;
    Ok(true)
}
