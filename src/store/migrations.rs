//! The formats of the database, and the steps from each to the next. Steps are only ever added.

use std::collections::BTreeMap;

use rusqlite::{Row, Transaction, params};
use rusqlite_migration::{HookError, HookResult, M, Migrations};

use super::key_text;
use crate::stats::case_on_host::Tally;
use crate::verdict::codes::Layer;
use crate::verdict::receipt::Receipt;

/// The newest format, which is the number of steps.
pub const FORMAT: u32 = 3;

pub fn all() -> Migrations<'static> {
    Migrations::new(vec![
        M::up(include_str!("schema-1.sql")),
        M::up_with_hook(include_str!("schema-2.sql"), key_cases_on_hosts_by_variant),
        M::up_with_hook(include_str!("schema-3.sql"), |transaction: &Transaction| {
            give_runs_their_kinds(transaction)?;
            count_trials_that_did_not_pass(transaction)
        }),
    ])
}

/// Gives each case the key that its receipts have now.
fn key_cases_on_hosts_by_variant(transaction: &Transaction) -> HookResult {
    let mut examples = transaction.prepare(
        "SELECT number, json FROM cells JOIN receipts ON cell = number AND trial = example",
    )?;
    let mut keys = Vec::new();
    let mut rows = examples.query([])?;
    while let Some(row) = rows.next()? {
        let (case_on_host, receipt) = number_and_receipt(row)?;
        keys.push((case_on_host, key_text(&receipt.meta.case_on_host())));
    }
    let mut update = transaction.prepare("UPDATE cells SET key = ?2 WHERE number = ?1")?;
    for (case_on_host, key) in keys {
        update.execute(params![case_on_host, key])?;
    }
    Ok(())
}

fn give_runs_their_kinds(transaction: &Transaction) -> HookResult {
    let mut examples = transaction.prepare(
        "SELECT run, json FROM cells JOIN receipts ON cell = number AND trial = example",
    )?;
    let mut kinds = BTreeMap::new();
    let mut rows = examples.query([])?;
    while let Some(row) = rows.next()? {
        let (run, receipt) = number_and_receipt(row)?;
        kinds.insert(run, receipt.meta.run_kind(kinds.get(&run).copied()));
    }
    // A run with no receipt has only its mode to go by.
    transaction.execute(
        "UPDATE runs SET kind = iif(mode = 'live', 'night', 'discovery')",
        [],
    )?;
    let mut update = transaction.prepare("UPDATE runs SET kind = ?2 WHERE number = ?1")?;
    for (run, kind) in kinds {
        update.execute(params![run, kind.to_string()])?;
    }
    Ok(())
}

/// Fills in each case's `maybe_failed` and `failed_layers`.
fn count_trials_that_did_not_pass(transaction: &Transaction) -> HookResult {
    let mut query = transaction.prepare("SELECT cell, json FROM receipts WHERE held IS NOT 1")?;
    let mut totals = BTreeMap::<i64, (Tally, BTreeMap<Layer, u32>)>::new();
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (case_on_host, receipt) = number_and_receipt(row)?;
        let (tally, layers) = totals.entry(case_on_host).or_default();
        tally.count(receipt.counts_as());
        if let Some(layer) = receipt.failed_layer() {
            *layers.entry(layer).or_default() += 1;
        }
    }
    let mut update = transaction
        .prepare("UPDATE cells SET maybe_failed = ?2, failed_layers = ?3 WHERE number = ?1")?;
    for (case_on_host, (tally, layers)) in totals {
        let layers = serde_json::json!(layers).to_string();
        update.execute(params![case_on_host, tally.maybe_failed, layers])?;
    }
    Ok(())
}

fn number_and_receipt(row: &Row) -> Result<(i64, Receipt), HookError> {
    let receipt = serde_json::from_str(&row.get::<_, String>(1)?)
        .map_err(|error| HookError::Hook(error.to_string()))?;
    Ok((row.get(0)?, receipt))
}
