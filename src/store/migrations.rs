//! The formats of the database, and the steps from each to the next. Steps are only ever added.

use rusqlite::{Transaction, params};
use rusqlite_migration::{HookError, HookResult, M, Migrations};

use super::key_text;
use crate::verdict::receipt::Receipt;

/// The newest format, which is the number of steps.
pub const FORMAT: u32 = 2;

pub fn all() -> Migrations<'static> {
    Migrations::new(vec![
        M::up(include_str!("schema-1.sql")),
        M::up_with_hook(include_str!("schema-2.sql"), key_cells_by_variant),
    ])
}

/// Gives each cell the key that its receipts have now.
fn key_cells_by_variant(transaction: &Transaction) -> HookResult {
    let mut examples = transaction.prepare(
        "SELECT number, json FROM cells JOIN receipts ON cell = number AND trial = example",
    )?;
    let mut keys = Vec::new();
    let mut rows = examples.query([])?;
    while let Some(row) = rows.next()? {
        let receipt: Receipt = serde_json::from_str(&row.get::<_, String>(1)?)
            .map_err(|error| HookError::Hook(error.to_string()))?;
        keys.push((row.get::<_, i64>(0)?, key_text(&receipt.meta.cell())));
    }
    let mut update = transaction.prepare("UPDATE cells SET key = ?2 WHERE number = ?1")?;
    for (cell, key) in keys {
        update.execute(params![cell, key])?;
    }
    Ok(())
}
