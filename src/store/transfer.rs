//! Receipts as JSON Lines, to carry them between stores.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::{Run, Store, write};
use crate::files::MIB;
use crate::files::text::{ParseError, parse_json};
use crate::verdict::codes::{Mode, State};
use crate::verdict::receipt::{Receipt, SCHEMA};

const MAX_LINE_BYTES: u64 = 16 * MIB;

#[derive(Debug, Default, serde::Serialize)]
pub struct Imported {
    pub imported: u64,
    /// The store had these, or a later try of the same trial.
    pub known: u64,
}

impl Store {
    pub fn export(&self, run: Option<&Run>, out: &mut impl Write) -> Result<()> {
        self.each_receipt(run, |json| Ok(writeln!(out, "{json}")?))
    }

    /// Takes named sources. One bad line in any of them imports nothing.
    pub fn import(
        &self,
        sources: impl IntoIterator<Item = Result<(String, impl Read)>>,
    ) -> Result<Imported> {
        self.write(|connection| {
            let mut counts = Imported::default();
            for source in sources {
                let (name, bytes) = source?;
                let mut text = std::io::BufReader::new(
                    encoding_rs_io::DecodeReaderBytesBuilder::new()
                        .strip_bom(true)
                        .build(bytes),
                );
                for number in 1.. {
                    let mut line = String::new();
                    let place = || format!("nothing was imported: {name}:{number}");
                    if text
                        .by_ref()
                        .take(MAX_LINE_BYTES)
                        .read_line(&mut line)
                        .with_context(place)?
                        == 0
                    {
                        break;
                    }
                    if !line.trim().is_empty() {
                        let is_new = parse(&line)
                            .and_then(|receipt| write::add(connection, &receipt))
                            .with_context(place)?;
                        *if is_new {
                            &mut counts.imported
                        } else {
                            &mut counts.known
                        } += 1;
                    }
                }
            }
            Ok(counts)
        })
    }
}

fn parse(line: &str) -> Result<Receipt> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    ensure!(
        (line.len() as u64) < MAX_LINE_BYTES,
        "the line is over the limit of 16 MiB"
    );
    let not_one = |error: ParseError| anyhow!("this is not a receipt: {}", error.message);
    ensure!(
        parse_json::<Versioned>(line).map_err(not_one)?.schema <= SCHEMA,
        "a newer skill-canary wrote this; upgrade to read it"
    );
    let receipt: Receipt = parse_json(line).map_err(not_one)?;
    let heading = &receipt.heading;
    ensure!(
        (1..=heading.plan.repeats).contains(&heading.trial),
        "its trial is not one of the planned ones"
    );
    let fits = match receipt.state {
        State::HealthyForCase => heading.mode == Mode::Live && receipt.held == Some(true),
        State::Rehearsed => heading.mode == Mode::Scripted && receipt.held == Some(true),
        State::ManifestInvalid | State::RoutingAmbiguous | State::OutcomeFailed => {
            receipt.held == Some(false)
        }
        State::Unknown => receipt.held.is_none(),
        State::Discoverable | State::LoadedUnverified | State::Baseline => true,
    };
    ensure!(fits, "its state does not fit its `held` and `mode`");
    Ok(receipt)
}
