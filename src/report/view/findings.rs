//! The ways in which skills do not work, on each host.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Table;
use crate::stats::cell::Grid;
use crate::verdict::ways::{Finding, Sample, Way};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct HostFinding {
    pub host: String,
    /// What reports call the host at its version.
    pub target: String,
    #[serde(flatten)]
    pub finding: Finding,
}

pub(super) fn of(grid: &Grid, table: &Table) -> Vec<HostFinding> {
    let mut findings = BTreeSet::new();
    for (key, cell) in grid.judged() {
        let receipt = cell.typical();
        for finding in &receipt.load_findings() | &receipt.findings {
            findings.insert(HostFinding {
                host: key.variant.host.clone(),
                target: table.targets[table.column_of(&key.variant)].clone(),
                finding,
            });
        }
    }
    findings.into_iter().collect()
}

/// For each way, the smallest sample on any host. A marketplace's plugins count together.
pub(super) fn sampled(grid: &Grid, table: &Table) -> BTreeMap<Way, Sample> {
    let mut by_column = BTreeMap::<_, Sample>::new();
    for (key, cell) in grid.judged() {
        for (way, sample) in &cell.typical().sampled {
            let sum = by_column
                .entry((*way, table.column_of(&key.variant)))
                .or_default();
            sum.taken += sample.taken;
            sum.of += sample.of;
        }
    }
    let mut smallest = BTreeMap::<_, Sample>::new();
    for ((way, _), sample) in by_column {
        let least = smallest.entry(way).or_insert(sample);
        if sample.taken < least.taken {
            *least = sample;
        }
    }
    smallest
}
