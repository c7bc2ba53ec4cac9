//! A cell is one case on one host version and model: its trials, tallied and judged together.

use std::collections::BTreeMap;

use serde::Serialize;

use super::codes::{Outcome, Reason, State, Status};
use super::receipt::{Heading, INSTALLED, Receipt};

pub const LIVE_PASS_RATE: f64 = 2.0 / 3.0;

/// Lets 2 of 3 reach a rate of two thirds, whatever the rounding.
const SLACK: f64 = 1e-9;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Tally {
    pub planned: u32,
    pub held: u32,
    pub failed: u32,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            planned: self.planned.saturating_add(other.planned),
            held: self.held.saturating_add(other.held),
            failed: self.failed.saturating_add(other.failed),
        }
    }
}

impl Tally {
    pub fn decided(self) -> u32 {
        self.held + self.failed
    }

    /// Trials with no receipt count here too.
    pub fn undecided(self) -> u32 {
        self.planned.saturating_sub(self.decided())
    }

    pub fn rate(self) -> Option<f64> {
        (self.decided() > 0).then(|| f64::from(self.held) / f64::from(self.decided()))
    }

    pub fn is_flaky(self, min_pass_rate: f64) -> bool {
        self.outcome(min_pass_rate) == Outcome::Held && self.failed > 0
    }

    pub fn outcome(self, min_pass_rate: f64) -> Outcome {
        let reaches = |held: u32, of: u32| f64::from(held) / f64::from(of) + SLACK >= min_pass_rate;
        if self.decided() > 0 && u64::from(self.decided()) * 3 >= u64::from(self.planned) * 2 {
            if reaches(self.held, self.decided()) {
                Outcome::Held
            } else {
                Outcome::Failed
            }
        } else if self.failed > 0 && !reaches(self.planned - self.failed, self.planned) {
            Outcome::Failed
        } else {
            Outcome::Undecided
        }
    }
}

/// The trials of a cell that ended the same way.
#[derive(Debug, Clone)]
pub struct Ending {
    pub count: u32,
    /// The one with the lowest trial number.
    pub example: Receipt,
}

#[derive(Debug, Clone)]
pub struct Cell {
    pub tally: Tally,
    /// Never empty.
    pub endings: BTreeMap<(State, Option<Reason>), Ending>,
    /// In how many decided trials each skill was loaded.
    pub loads: BTreeMap<String, u32>,
    /// Decided trials in which none was.
    pub no_load: u32,
    pub tokens: u64,
}

impl Cell {
    fn empty() -> Self {
        Self {
            tally: Tally::default(),
            endings: BTreeMap::new(),
            loads: BTreeMap::new(),
            no_load: 0,
            tokens: 0,
        }
    }

    fn add(&mut self, receipt: &Receipt) {
        self.tally.planned = self.tally.planned.max(receipt.heading.plan.repeats);
        match receipt.outcome() {
            Outcome::Held => self.tally.held += 1,
            Outcome::Failed => self.tally.failed += 1,
            Outcome::Undecided => {}
        }
        if receipt.activation.status != Status::Unknown {
            self.no_load += u32::from(receipt.activation.loaded.is_empty());
            for skill in &receipt.activation.loaded {
                *self.loads.entry(skill.clone()).or_default() += 1;
            }
        }
        self.tokens = self.tokens.saturating_add(receipt.usage.tokens());
        let ending = self
            .endings
            .entry((receipt.state, receipt.reason))
            .or_insert_with(|| Ending {
                count: 0,
                example: receipt.clone(),
            });
        ending.count += 1;
        if receipt.heading.trial < ending.example.heading.trial {
            ending.example = receipt.clone();
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.tally.outcome(self.first().heading.plan.min_pass_rate)
    }

    pub fn is_flaky(&self) -> bool {
        self.tally.is_flaky(self.first().heading.plan.min_pass_rate)
    }

    fn first(&self) -> &Receipt {
        &self
            .endings
            .values()
            .next()
            .expect("a cell starts with a receipt")
            .example
    }

    /// A receipt of the commonest ending that agrees with the cell's outcome.
    pub fn typical(&self) -> &Receipt {
        let outcome = self.outcome();
        let endings = self.endings.values();
        let best = endings.max_by_key(|ending| (ending.example.outcome() == outcome, ending.count));
        best.map_or(self.first(), |ending| &ending.example)
    }
}

/// What makes cells of different runs the same cell, though `latest` moves on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Series {
    pub case: Option<String>,
    pub baseline: bool,
    pub host: String,
    pub version_asked: String,
    pub model_asked: Option<String>,
}

/// What tells the cells of one run apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct CellKey {
    pub series: Series,
    /// Set for an installed host, of which a run may have several.
    version: Option<String>,
    host_digest: String,
}

impl Heading {
    pub fn series(&self) -> Series {
        Series {
            case: self.case.clone(),
            baseline: self.baseline,
            host: self.scope.host.clone(),
            version_asked: self.plan.version_asked.clone(),
            model_asked: self.scope.model_asked.clone(),
        }
    }

    pub fn cell(&self) -> CellKey {
        let version =
            (self.plan.version_asked == INSTALLED).then(|| self.scope.host_version.clone());
        CellKey {
            series: self.series(),
            version,
            host_digest: self.scope.host_digest.clone(),
        }
    }
}

/// The cells of one run. It grows with the cells, not with the trials.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    pub cells: BTreeMap<CellKey, Cell>,
    planned: u64,
    seen: u64,
}

impl Grid {
    pub fn add(&mut self, receipt: &Receipt) {
        self.cells
            .entry(receipt.heading.cell())
            .or_insert_with(Cell::empty)
            .add(receipt);
        self.planned = self.planned.max(receipt.heading.plan.trials);
        self.seen += u64::from(!receipt.heading.baseline);
    }

    /// Planned trials that have no receipt: a shard is missing, or the run was killed.
    pub fn missing(&self) -> u64 {
        self.planned.saturating_sub(self.seen)
    }

    /// Judges one shard by its own trials alone.
    pub fn into_share(mut self) -> Self {
        self.planned = self.seen;
        for cell in self.cells.values_mut() {
            cell.tally.planned = cell.endings.values().map(|ending| ending.count).sum();
        }
        self
    }

    /// Baselines have no say.
    pub fn outcome(&self) -> Outcome {
        let judged = self
            .cells
            .iter()
            .filter(|(key, _)| !key.series.baseline)
            .map(|(_, cell)| cell.outcome());
        Outcome::overall(judged.chain((self.missing() > 0).then_some(Outcome::Undecided)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_needs_two_thirds_decided_unless_failures_settle_it() {
        let outcome = |planned, held, failed, rate| {
            Tally {
                planned,
                held,
                failed,
            }
            .outcome(rate)
        };
        assert_eq!(outcome(3, 2, 1, LIVE_PASS_RATE), Outcome::Held);
        assert_eq!(outcome(3, 2, 0, LIVE_PASS_RATE), Outcome::Held);
        assert_eq!(outcome(3, 1, 1, LIVE_PASS_RATE), Outcome::Failed);
        assert_eq!(outcome(3, 1, 0, LIVE_PASS_RATE), Outcome::Undecided);
        assert_eq!(outcome(3, 0, 1, LIVE_PASS_RATE), Outcome::Undecided);
        assert_eq!(outcome(9, 0, 4, LIVE_PASS_RATE), Outcome::Failed);
        assert_eq!(outcome(3, 0, 1, 1.0), Outcome::Failed);
        assert_eq!(outcome(1, 0, 0, 1.0), Outcome::Undecided);
        assert_eq!(outcome(4, 2, 2, 0.5), Outcome::Held);
    }
}
