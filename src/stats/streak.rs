//! What was plainly seen of a cell from run to run. This needs no statistics.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::scope::{Difference, differences};
use super::summary::CellSummary;
use crate::verdict::codes::{Outcome, codes};

codes! {
    /// How a cell stands against its last run with a verdict.
    StreakKind { NewlyFailing, StillFailing, Recovered }
}

/// The runs in a row in which a cell has failed.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Streak {
    pub kind: StreakKind,
    /// When the first of them was.
    #[schemars(with = "String")]
    pub since: Timestamp,
    pub runs: u32,
    /// False where none of the runs that were read has it holding before that.
    pub held_before: bool,
    /// Some of its trials held in the latest run, so that run may be bad luck.
    pub has_passes: bool,
    /// What changed as it began to fail, or as it recovered.
    pub scope: Vec<Difference>,
}

impl Streak {
    /// `before` is the cell's last run with a verdict, and `so_far` that run's streak. `None` for a
    /// cell that goes on holding, or has no verdict.
    pub fn of(
        cell: &CellSummary,
        before: Option<&CellSummary>,
        so_far: Option<&Self>,
    ) -> Option<Self> {
        let scope = || {
            before.map_or(Vec::new(), |before| {
                differences(before.scope(), cell.scope())
            })
        };
        let failing = so_far.filter(|streak| streak.kind != StreakKind::Recovered);
        match (cell.outcome(), failing) {
            (Outcome::Failed, None) => Some(Self {
                kind: StreakKind::NewlyFailing,
                since: cell.example.meta.started,
                runs: 1,
                has_passes: cell.tally.held > 0,
                held_before: before.is_some_and(|before| before.outcome() == Outcome::Held),
                scope: scope(),
            }),
            (Outcome::Failed, Some(streak)) => Some(Self {
                kind: StreakKind::StillFailing,
                runs: streak.runs + 1,
                has_passes: cell.tally.held > 0,
                ..streak.clone()
            }),
            (Outcome::Held, Some(streak)) => Some(Self {
                kind: StreakKind::Recovered,
                scope: scope(),
                ..streak.clone()
            }),
            (Outcome::Held, None) | (Outcome::Undecided, _) => None,
        }
    }
}
