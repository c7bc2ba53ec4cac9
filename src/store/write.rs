//! Adding receipts.
//!
//! A trial can have several tries, as after `--resume` or a shard's second run. The earliest try
//! with a verdict or an inconclusive failure counts, so that trying again cannot turn a failure
//! into a pass. With neither, the latest try counts. The order in which they reach the store makes
//! no difference.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::receipts::{StoredReceipt, counts_as};
use super::{Store, key_text, parts, subject_text};
use crate::files::tree::Tree;
use crate::stats::case_on_host::Tally;
use crate::verdict::codes::RunKind;
use crate::verdict::parts::Parts;
use crate::verdict::receipt::{LATEST, Receipt, TrialMeta};

impl Store {
    /// Records a run before any of its trials ends, and refuses one whose plan has changed.
    /// `set_ups` has the parts for each `collection_digest`.
    pub fn begin(
        &self,
        trials: &[TrialMeta],
        set_ups: &BTreeMap<String, Arc<Parts>>,
    ) -> Result<()> {
        self.in_transaction(|connection| {
            for meta in trials {
                join_run(connection, meta)?;
                let digest = &meta.scope.collection_digest;
                parts::add(connection, &meta.run, digest, &set_ups[digest])?;
            }
            Ok(())
        })
    }

    /// Stores a receipt, and beside it the trial's content where there is any to keep.
    pub fn add(&self, receipt: &Receipt, content: Option<&Tree>) -> Result<()> {
        self.in_transaction(|connection| add(connection, receipt.clone()))?;
        if let Some(content) = content
            && let Err(error) = self.keep(receipt, content)
        {
            tracing::warn!("a failed trial was not kept: {error}");
        }
        Ok(())
    }

    pub(super) fn in_transaction<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}

/// Returns the number of a trial's run, which is added if it is new.
fn join_run(connection: &Connection, meta: &TrialMeta) -> Result<i64> {
    let (id, scope) = (&meta.run, &meta.scope);
    let mut upsert = connection.prepare_cached(
        "INSERT INTO runs (id, started, mode, plan, kind) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (id) DO UPDATE SET started = min(started, ?2)
         RETURNING number, mode = ?3 AND plan = ?4, kind",
    )?;
    let values = params![
        id,
        meta.started.as_millisecond(),
        meta.mode.to_string(),
        meta.plan.digest,
        meta.run_kind(None).to_string()
    ];
    let (run, has_same_plan, kind): (i64, bool, String) =
        upsert.query_one(values, |row| row.try_into())?;
    ensure!(
        has_same_plan,
        "the scope has changed: run {id} had other hosts, models, skills, cases, settings or \
         repeats. To continue it, use the flags and the config that it began with"
    );
    settle_kind(connection, run, kind.parse()?, meta)?;
    if meta.plan.version_asked == LATEST && scope.host_version != LATEST {
        let mut upsert = connection.prepare_cached(
            "INSERT INTO latest VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET version = version RETURNING version",
        )?;
        let version: String = upsert
            .query_one(params![run, scope.host, scope.host_version], |row| {
                row.get(0)
            })?;
        ensure!(
            version == scope.host_version,
            "in run {id}, {}@latest is {version}, not {}; give every shard the same --plan",
            scope.host,
            scope.host_version
        );
    }
    Ok(run)
}

/// Brings a run's kind into line with one more of its trials. No kind is a reason to refuse one.
fn settle_kind(connection: &Connection, run: i64, stored: RunKind, meta: &TrialMeta) -> Result<()> {
    if meta.run_kind(None) == stored {
        return Ok(());
    }
    // The migration could only guess the kind of a run that had no receipt.
    let has_receipts = connection
        .prepare_cached("SELECT 1 FROM cells WHERE run = ?1")?
        .exists([run])?;
    let kind = meta.run_kind(has_receipts.then_some(stored));
    connection
        .prepare_cached("UPDATE runs SET kind = ?2 WHERE number = ?1")?
        .execute(params![run, kind.to_string()])?;
    Ok(())
}

/// Returns the number of a trial's case, which is added if it is new.
fn join_case_on_host(connection: &Connection, meta: &TrialMeta) -> Result<i64> {
    let run = join_run(connection, meta)?;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO cells (run, key, subject, example, planned) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (run, key) DO UPDATE SET planned = max(planned, ?5) RETURNING number",
    )?;
    let subject = subject_text(meta.case.as_deref(), &meta.scope.host);
    let values = params![
        run,
        key_text(&meta.case_on_host()),
        subject,
        meta.trial,
        meta.plan.repeats
    ];
    Ok(upsert.query_one(values, |row| row.get(0))?)
}

/// One try of a trial, as a row of `receipts` or of `other_tries`.
struct TryRow {
    id: String,
    passed: Option<bool>,
    json: String,
    timeline: Option<String>,
}

impl TryRow {
    fn of(mut receipt: Receipt) -> Result<Self> {
        let events = std::mem::take(&mut receipt.timeline);
        let timeline = if events.is_empty() {
            None
        } else {
            Some(serde_json::to_string(&events)?)
        };
        Ok(Self {
            json: serde_json::to_string(&receipt)?,
            id: receipt.meta.id,
            passed: receipt.passed,
            timeline,
        })
    }

    /// Whether this try counts in place of `other`. IDs sort by time.
    fn wins_over(&self, other: &Self) -> Result<bool> {
        let is_final =
            |row: &Self| counts_as(row.passed, &row.json).map(|counts| counts.is_final());
        Ok(match (is_final(self)?, is_final(other)?) {
            (true, true) => self.id < other.id,
            (true, false) => true,
            (false, true) => false,
            (false, false) => self.id > other.id,
        })
    }

    /// False for a try that only says that nothing was launched, as after an interruption.
    fn is_worth_keeping(&self) -> Result<bool> {
        let receipt = StoredReceipt::new(&self.json, self.timeline.as_deref()).parse()?;
        Ok(self.passed.is_some() || receipt.was_launched() || receipt.usage.tokens() > 0)
    }
}

/// One trial of one case.
struct TrialRows<'a> {
    connection: &'a Connection,
    case_on_host: i64,
    trial: u32,
}

/// Adds a receipt. Returns false where it tells the store nothing new.
pub(super) fn add(connection: &Connection, mut receipt: Receipt) -> Result<bool> {
    let case_on_host = join_case_on_host(connection, &receipt.meta)?;
    if let Some(parts) = receipt.parts.take() {
        let meta = &receipt.meta;
        parts::add(connection, &meta.run, &meta.scope.collection_digest, &parts)?;
    }
    let rows = TrialRows {
        connection,
        case_on_host,
        trial: receipt.meta.trial,
    };
    let run = receipt.meta.run.clone();
    let new = TryRow::of(receipt)?;
    let Some(present) = rows.counting_try()? else {
        return rows.set_counting_try(&new).map(|()| true);
    };
    // The same receipt again, as when a file is imported twice.
    if present.id == new.id {
        ensure!(
            present.passed == new.passed,
            "run {run} has this receipt with another verdict"
        );
        return Ok(false);
    }
    if !new.wins_over(&present)? {
        return rows.add_other_try(&new);
    }
    // The new try takes the place of the one that counted, in the totals too.
    rows.change_totals(&present, -1)?;
    rows.add_other_try(&present)?;
    rows.set_counting_try(&new)?;
    Ok(true)
}

impl TrialRows<'_> {
    fn counting_try(&self) -> Result<Option<TryRow>> {
        let mut query = self.connection.prepare_cached(
            "SELECT id, held, json, timeline FROM receipts WHERE cell = ?1 AND trial = ?2",
        )?;
        let found = query.query_one(params![self.case_on_host, self.trial], |row| {
            let (id, passed, json, timeline) = row.try_into()?;
            Ok(TryRow {
                id,
                passed,
                json,
                timeline,
            })
        });
        Ok(found.optional()?)
    }

    fn set_counting_try(&self, row: &TryRow) -> Result<()> {
        self.insert(
            "INSERT OR REPLACE INTO receipts VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            row,
        )?;
        self.change_totals(row, 1)?;
        self.choose_example()
    }

    /// Returns false where the try is known, or is not worth keeping.
    fn add_other_try(&self, row: &TryRow) -> Result<bool> {
        if !row.is_worth_keeping()? {
            return Ok(false);
        }
        self.insert(
            "INSERT OR IGNORE INTO other_tries VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            row,
        )
    }

    fn insert(&self, statement: &str, row: &TryRow) -> Result<bool> {
        let values = params![
            self.case_on_host,
            self.trial,
            row.id,
            row.passed,
            row.json,
            row.timeline
        ];
        Ok(self.connection.prepare_cached(statement)?.execute(values)? > 0)
    }

    /// Adds this trial's counting try to its case's totals, or with a `sign` of -1 takes it away.
    fn change_totals(&self, row: &TryRow, sign: i64) -> Result<()> {
        if row.passed.is_some() {
            self.change_decided(row, sign)?;
        }
        if row.passed == Some(true) {
            return Ok(());
        }
        let receipt: Receipt = serde_json::from_str(&row.json)?;
        let mut tally = Tally::default();
        tally.count(receipt.counts_as());
        let mut update = self.connection.prepare_cached(
            "UPDATE cells SET
                 maybe_failed = maybe_failed + ?2 * ?3,
                 failed_layers = iif(?4 IS NULL, failed_layers, json_set(
                     failed_layers, ?4, coalesce(failed_layers ->> ?4, 0) + ?2
                 ))
             WHERE number = ?1",
        )?;
        let layer = receipt.failed_layer().map(|layer| format!("$.{layer}"));
        update.execute(params![self.case_on_host, sign, tally.maybe_failed, layer])?;
        Ok(())
    }

    fn change_decided(&self, row: &TryRow, sign: i64) -> Result<()> {
        // An imported count can be anything, and the cap keeps the sum from overflowing.
        let mut update = self.connection.prepare_cached(
            "UPDATE cells SET
                 held = held + ?2 * ?3,
                 failed = failed + ?2 * (1 - ?3),
                 tokens = tokens + ?2 * min(
                     (?4 ->> '$.usage.input_tokens') + (?4 ->> '$.usage.output_tokens'), ?5
                 )
             WHERE number = ?1",
        )?;
        let values = params![self.case_on_host, sign, row.passed, row.json, u32::MAX];
        update.execute(values)?;
        Ok(())
    }

    /// Makes the case's example a failed trial if it has one, else one that passed.
    fn choose_example(&self) -> Result<()> {
        let mut update = self.connection.prepare_cached(
            "UPDATE cells SET example = (
                 SELECT trial FROM receipts WHERE cell = ?1 AND held = (cells.failed = 0)
                 ORDER BY trial LIMIT 1
             )
             WHERE number = ?1 AND cells.held + cells.failed > 0 AND (cells.failed = 0) IS NOT (
                 SELECT held FROM receipts WHERE cell = ?1 AND trial = example
             )",
        )?;
        update.execute([self.case_on_host])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::stats::case_on_host::OtherTries;
    use crate::verdict::codes::{Layer, Reason};

    fn one_try(id: &str, passed: Option<bool>, tokens: u64) -> Receipt {
        let mut receipt = Receipt::example();
        (receipt.meta.id, receipt.passed) = (id.into(), passed);
        (receipt.usage.input_tokens, receipt.usage.output_tokens) = (tokens, 0);
        receipt
    }

    #[test]
    fn a_later_pass_does_not_take_the_place_of_an_inconclusive_failure() {
        let mut inconclusive = Receipt::ending(Reason::SandboxLimit);
        inconclusive.meta.id = "1-inconclusive".into();
        let tries = [inconclusive, one_try("2-held", Some(true), 3)];
        for order in tries.iter().permutations(tries.len()) {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::create(folder.path()).unwrap();
            for receipt in order {
                store.add(receipt, None).unwrap();
            }
            let run = store.find_run("latest").unwrap();
            let tally = store.summary(&run).unwrap().cases_on_hosts[0].tally;
            assert_eq!((tally.passed, tally.maybe_failed), (0, 1));
        }
    }

    #[test]
    fn the_totals_are_of_the_tries_that_count_in_any_order() {
        let tries = [
            (1, "1", Reason::TurnLimit),
            (1, "2", Reason::WrongSkill),
            (1, "3", Reason::ArtifactMissing),
            (2, "4", Reason::VerifierFailed),
        ];
        for order in tries.iter().permutations(tries.len()) {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::create(folder.path()).unwrap();
            for &(trial, id, reason) in order {
                let mut receipt = Receipt::ending(reason);
                (receipt.meta.trial, receipt.meta.id) = (trial, id.into());
                receipt.meta.plan.repeats = 2;
                store.add(&receipt, None).unwrap();
            }
            let run = store.find_run("latest").unwrap();
            let case_on_host = store.summary(&run).unwrap().cases_on_hosts.remove(0);
            assert_eq!(
                (case_on_host.tally.failed, case_on_host.tally.maybe_failed),
                (2, 0)
            );
            assert_eq!(
                case_on_host.failed_layers,
                [Layer::Activation, Layer::Verifier].into()
            );
        }
    }

    #[test]
    fn the_earliest_verdict_counts_in_any_order_and_every_paid_try_stays() {
        let tries = [
            one_try("1-not-launched", None, 0),
            one_try("2-turn-limit", None, 100),
            one_try("3-failed", Some(false), 20),
            one_try("4-held", Some(true), 3),
        ];
        for order in tries.iter().permutations(tries.len()) {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::create(folder.path()).unwrap();
            for receipt in order.iter().chain(&order) {
                store.add(receipt, None).unwrap();
            }
            let run = store.find_run("latest").unwrap();
            let case_on_host = store.summary(&run).unwrap().cases_on_hosts.remove(0);
            assert_eq!(case_on_host.example.meta.id, "3-failed");
            assert_eq!(
                case_on_host.tally,
                Tally {
                    passed: 0,
                    failed: 1,
                    ..case_on_host.tally
                }
            );
            let recent = store.recent_trials("task", "host").unwrap();
            assert_eq!(
                Vec::from_iter(recent.iter().map(|one| one.usage.tokens())),
                [20]
            );
            let grid = store.grid(&run).unwrap();
            assert_eq!(
                grid.other_tries,
                OtherTries {
                    undecided: 1,
                    decided: 1,
                    tokens: 103
                }
            );
            assert_eq!(grid.spending.tokens, 123);
        }
    }
}
