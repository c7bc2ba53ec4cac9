//! One JSON document. Receipts are streamed from the store, so a large run takes no more memory.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::Report;
use crate::store::Store;
use crate::verdict::cell::Tally;
use crate::verdict::receipt::{Receipt, SCHEMA};

pub fn cell(tally: Tally, example: &Receipt) -> Value {
    let (heading, scope) = (&example.heading, &example.heading.scope);
    let outcome = tally.outcome(heading.plan.min_pass_rate);
    json!({
        "case": heading.case, "baseline": heading.baseline,
        "host": scope.host, "host_version": scope.host_version, "model": scope.model,
        "outcome": outcome, "flaky": tally.is_flaky(heading.plan.min_pass_rate),
        "planned": tally.planned, "held": tally.held, "failed": tally.failed, "undecided": tally.undecided(),
        "rate": tally.rate(), "interval": tally.interval(),
    })
}

/// `more` holds fields of the command's own.
pub fn write(
    report: &Report,
    store: &Store,
    more: &[(&str, Value)],
    out: &mut impl Write,
) -> Result<()> {
    let cells = report
        .grid
        .cells
        .values()
        .map(|found| cell(found.tally, found.typical()));
    let fields = [
        ("run", json!(report.run.id)),
        ("mode", json!(report.run.mode)),
        ("outcome", json!(report.grid.outcome())),
        ("missing", json!(report.grid.missing())),
        ("cells", cells.collect()),
        ("changes", json!(report.changes)),
    ];
    write!(out, "{{\"schema\":{SCHEMA}")?;
    for (name, value) in fields.iter().chain(more) {
        write!(out, ",\"{name}\":{value}")?;
    }
    write!(out, ",\"receipts\":[")?;
    let mut separator = "";
    store.each_receipt(Some(&report.run), |json| {
        Ok(write!(
            out,
            "{}\n{json}",
            std::mem::replace(&mut separator, ",")
        )?)
    })?;
    Ok(writeln!(out, "]}}")?)
}
