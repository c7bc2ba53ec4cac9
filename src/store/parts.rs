//! The digests of each set-up's parts. They can be thousands, so no stored receipt has them.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::{Run, Store};
use crate::files;
use crate::verdict::parts::Parts;

impl Store {
    /// The parts of each of a run's set-ups, by `collection_digest`. Formats 1 and 2 have none.
    pub fn parts(&self, run: &Run) -> Result<BTreeMap<String, Parts>> {
        let mut query = self.connection.prepare_cached(
            "SELECT collection_digest, json FROM set_ups JOIN parts ON digest = set_ups.parts
             WHERE run = ?1",
        )?;
        let set_ups = query.query_and_then([run.number], |row| {
            let parts = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
            Ok((row.get(0)?, parts))
        })?;
        set_ups.collect()
    }
}

/// Records the parts of one of a run's set-ups, unless the run has them.
pub(super) fn add(
    connection: &Connection,
    run_id: &str,
    collection_digest: &str,
    parts: &Parts,
) -> Result<()> {
    let json = serde_json::to_string(parts)?;
    let digest = files::digest([&json]);
    connection
        .prepare_cached("INSERT OR IGNORE INTO parts VALUES (?1, ?2)")?
        .execute([&digest, &json])?;
    connection
        .prepare_cached(
            "INSERT OR IGNORE INTO set_ups SELECT number, ?2, ?3 FROM runs WHERE id = ?1",
        )?
        .execute(params![run_id, collection_digest, digest])?;
    Ok(())
}
