//! Receipts as JSON Lines, to carry them between stores.

use std::io::{BufReader, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rusqlite::Connection;
use serde::Deserialize;

use super::{Run, Store, Tries, write};
use crate::files::MIB;
use crate::files::text::{ParseError, parse_json, read_line};
use crate::verdict::codes::{Mode, RunKind, State};
use crate::verdict::receipt::{Receipt, SCHEMA};

const MAX_LINE_BYTES: usize = 16 * MIB as usize;

#[derive(Debug, Default, serde::Serialize, schemars::JsonSchema)]
pub struct ImportCounts {
    pub imported: u64,
    /// The store had these already.
    pub known: u64,
}

impl Store {
    /// Writes every try of every trial of one run, or of all runs. The parts of a set-up go
    /// with its first receipt of each run, so that every line is a receipt.
    pub fn export(&self, run: Option<Run>, out: &mut dyn Write) -> Result<()> {
        let runs = match run {
            Some(run) => vec![run],
            None => self.runs("ORDER BY started, id", [])?,
        };
        for run in runs {
            let mut unwritten = self.parts(&run)?;
            self.each_receipt(&run, Tries::All, |stored| {
                let mut line = stored.to_json();
                // Searching the text spares parsing all the other receipts.
                if unwritten.keys().any(|digest| line.contains(digest)) {
                    let mut receipt = stored.parse()?;
                    receipt.parts = unwritten.remove(&receipt.meta.scope.collection_digest);
                    line = serde_json::to_string(&receipt)?.into();
                }
                Ok(writeln!(out, "{line}")?)
            })?;
        }
        Ok(())
    }

    /// Adds the receipts of some named sources. One bad line in any of them imports nothing.
    pub fn import(
        &self,
        sources: impl IntoIterator<Item = Result<(String, impl Read)>>,
    ) -> Result<ImportCounts> {
        self.in_transaction(|connection| {
            let mut counts = ImportCounts::default();
            for source in sources {
                let (name, bytes) = source?;
                import_lines(connection, &name, bytes, &mut counts)?;
            }
            Ok(counts)
        })
    }
}

fn import_lines(
    connection: &Connection,
    name: &str,
    bytes: impl Read,
    counts: &mut ImportCounts,
) -> Result<()> {
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes));
    for number in 1.. {
        let place = || format!("nothing was imported: {name}:{number}");
        let Some(line) = read_line(&mut text, MAX_LINE_BYTES).with_context(place)? else {
            break;
        };
        let line = String::from_utf8(line).with_context(place)?;
        if line.trim().is_empty() {
            continue;
        }
        let receipt = parse(&line).with_context(place)?;
        if write::add(connection, receipt).with_context(place)? {
            counts.imported += 1;
        } else {
            counts.known += 1;
        }
    }
    Ok(())
}

fn parse(line: &str) -> Result<Receipt> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    ensure!(
        line.len() < MAX_LINE_BYTES,
        "the line is over the limit of 16 MiB"
    );
    let not_a_receipt = |error: ParseError| anyhow!("this is not a receipt: {}", error.message);
    let Versioned { schema } = parse_json(line).map_err(not_a_receipt)?;
    ensure!(
        schema <= SCHEMA,
        "a newer skill-canary wrote this; upgrade to read it"
    );
    let receipt: Receipt = parse_json(line).map_err(not_a_receipt)?;
    let meta = &receipt.meta;
    ensure!(
        (1..=meta.plan.repeats).contains(&meta.trial),
        "its trial is not one of the planned ones"
    );
    let fits_its_mode = match meta.kind {
        Some(RunKind::Discovery | RunKind::Rehearsal) => meta.mode == Mode::Scripted,
        Some(RunKind::Night | RunKind::Probe) => meta.mode == Mode::Live,
        Some(RunKind::Comparison) | None => true,
    };
    ensure!(fits_its_mode, "its `kind` does not fit its `mode`");
    let fits = match receipt.state {
        State::HealthyForCase => meta.mode == Mode::Live && receipt.passed == Some(true),
        State::Rehearsed => meta.mode == Mode::Scripted && receipt.passed == Some(true),
        State::ManifestInvalid | State::RoutingAmbiguous | State::OutcomeFailed => {
            receipt.passed == Some(false)
        }
        State::Unknown => receipt.passed.is_none(),
        State::Discoverable | State::LoadedUnverified | State::Baseline => true,
    };
    ensure!(fits, "its state does not fit its `held` and `mode`");
    Ok(receipt)
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;

    use super::*;
    use crate::files::fuzz::mutations;

    #[test]
    fn a_damaged_export_is_imported_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let valid = include_str!("../../tests/stored/1/receipts.jsonl");
        let stored = || {
            let mut lines = Vec::new();
            store.export(None, &mut lines).unwrap();
            lines.lines().count() as u64
        };
        let mut refused = 0;
        for bytes in mutations(valid).take(300) {
            let before = stored();
            match store.import([Ok(("input".to_owned(), &bytes[..]))]) {
                Ok(counts) => assert!(stored() <= before + counts.imported),
                Err(error) => {
                    assert!(
                        error
                            .to_string()
                            .starts_with("nothing was imported: input:"),
                        "{error}"
                    );
                    assert_eq!(stored(), before);
                    refused += 1;
                }
            }
        }
        assert!(refused > 0);
    }
}
