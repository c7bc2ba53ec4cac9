//! The trials of a run, and the heading of each one's receipt.

use jiff::Timestamp;

use super::shard::Shard;
use crate::case::Case;
use crate::files;
use crate::trial::Bench;
use crate::trial::target::Target;
use crate::verdict::cell::LIVE_PASS_RATE;
use crate::verdict::codes::Mode;
use crate::verdict::receipt::{Heading, Planned, Scope};

/// One row of the grid.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// None asks about discovery alone.
    pub case: Option<&'a Case>,
    pub baseline: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    pub row: usize,
    pub target: usize,
    /// Counts from 1.
    pub trial: u32,
}

pub struct Plan<'a> {
    pub run: String,
    pub mode: Mode,
    pub targets: &'a [Target],
    pub rows: Vec<Row<'a>>,
    pub repeats: u32,
    pub min_pass_rate: Option<f64>,
    pub shard: Shard,
    /// Of each cell, row by row.
    scopes: Vec<Scope>,
    scopes_digest: String,
}

/// It sorts by time, and is short enough to type.
pub fn new_run_id() -> String {
    format!(
        "{}-{}",
        Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        &uuid::Uuid::new_v4().simple().to_string()[..6]
    )
}

impl<'a> Row<'a> {
    pub const DISCOVERY: Self = Self {
        case: None,
        baseline: false,
    };

    pub fn of(case: &'a Case) -> Self {
        Self {
            case: Some(case),
            baseline: false,
        }
    }

    pub fn id(self) -> Option<String> {
        self.case.map(|case| case.id.clone())
    }
}

impl<'a> Plan<'a> {
    /// One trial of each row on each target.
    pub fn new(bench: &Bench, mode: Mode, targets: &'a [Target], rows: Vec<Row<'a>>) -> Self {
        let collection = &bench.subject.collection;
        let collection_digest = collection.digest();
        let mut scopes = Vec::new();
        let mut covered = Vec::new();
        for row in &rows {
            let case_digest = row.case.map(Case::digest);
            for target in targets {
                let scope = Scope {
                    host: target.name.clone(),
                    host_version: target.version.clone(),
                    model: target.model.clone(),
                    model_asked: target.model.clone(),
                    policy: row.case.map(|case| case.routing.policy),
                    window: row.case.and_then(|case| case.routing.window),
                    layout: target.layout,
                    collection_commit: collection.commit.clone(),
                    collection_digest: collection_digest.clone(),
                    case_digest: case_digest.clone(),
                    verifier_digest: row
                        .case
                        .and_then(|case| Some(case.verifier.as_ref()?.digest.clone())),
                    host_digest: target.digest.clone(),
                    confinement: bench.sandbox.confinement,
                    direct: target.is_direct,
                };
                // `latest` may be resolved only when a run is resumed; the store holds it to one version.
                let version = Some(&target.version)
                    .filter(|_| target.version_asked != crate::verdict::receipt::LATEST);
                let unversioned = Scope {
                    host_version: String::new(),
                    ..scope.clone()
                };
                covered.push(
                    serde_json::json!([
                        row.id(),
                        row.baseline,
                        row.case.map(|case| case.min_pass_rate),
                        version,
                        unversioned
                    ])
                    .to_string(),
                );
                scopes.push(scope);
            }
        }
        let scopes_digest = files::digest(covered);
        Self {
            run: new_run_id(),
            mode,
            targets,
            rows,
            repeats: 1,
            min_pass_rate: None,
            shard: Shard::WHOLE,
            scopes,
            scopes_digest,
        }
    }

    /// Every cell has its first trial before any has its second, so that a spent budget is spread evenly.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let cells = move |trial| {
            (0..self.rows.len()).flat_map(move |row| {
                (0..self.targets.len()).map(move |target| Slot { row, target, trial })
            })
        };
        (1..=self.repeats)
            .flat_map(cells)
            .filter(|slot| self.shard.holds(self.cell(*slot), self.repeats, slot.trial))
    }

    fn cell(&self, slot: Slot) -> usize {
        slot.row * self.targets.len() + slot.target
    }

    /// A heading for each target, which together say what the run is.
    pub fn opening(&self) -> impl Iterator<Item = Heading> {
        (0..self.targets.len()).map(|target| {
            self.heading(Slot {
                row: 0,
                target,
                trial: 1,
            })
        })
    }

    pub fn heading(&self, slot: Slot) -> Heading {
        let row = self.rows[slot.row];
        let min_pass_rate = match self.mode {
            Mode::Scripted => 1.0,
            Mode::Live => row
                .case
                .and_then(|case| case.min_pass_rate)
                .or(self.min_pass_rate)
                .unwrap_or(LIVE_PASS_RATE),
        };
        // Baselines come last.
        let judged_cells = self.rows.partition_point(|row| !row.baseline) * self.targets.len();
        Heading {
            id: uuid::Uuid::now_v7().to_string(),
            run: self.run.clone(),
            started: Timestamp::now()
                .round(jiff::Unit::Millisecond)
                .unwrap_or_default(),
            mode: self.mode,
            case: row.id(),
            trial: slot.trial,
            baseline: row.baseline,
            plan: Planned {
                repeats: self.repeats,
                min_pass_rate,
                trials: judged_cells as u64 * u64::from(self.repeats),
                digest: files::digest([
                    &self.scopes_digest,
                    &serde_json::json!([self.repeats, self.min_pass_rate]).to_string(),
                ]),
                version_asked: self.targets[slot.target].version_asked.clone(),
            },
            scope: self.scopes[self.cell(slot)].clone(),
        }
    }
}
