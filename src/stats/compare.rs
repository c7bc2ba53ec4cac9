//! Two runs, cell by cell: which differences are real, and what else differs.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::cell::Tally;
use super::changes::{self, Change};
use super::pairing::{self, Candidate, Models};
use super::rates::chance_of_drop;
use super::scope::{Difference, differences};
use super::summary::CellSummary;
use crate::verdict::codes::{Outcome, codes};
use crate::verdict::variant::{CellKey, Labels};

/// The chance that a comparison of two unchanged runs finds anything at all.
const FALSE_ALARMS: f64 = 0.05;

codes! {
    /// What became of one cell.
    Finding {
        Regressed,
        Improved,
        /// One of the two cells is undecided.
        Undecided,
        /// The later run lacks it.
        Gone,
        /// The rates differ by no more than chance would make them.
        Noise,
        Same,
        /// The earlier run lacks it.
        New,
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CellComparison {
    #[serde(flatten)]
    pub key: CellKey,
    /// What reports call the cell's variant.
    pub target: String,
    pub before: Option<Tally>,
    pub after: Option<Tally>,
    pub finding: Finding,
    pub flaky: bool,
    pub scope: Vec<Difference>,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Comparison {
    /// The worst findings come first.
    pub cells: Vec<CellComparison>,
    /// What became of single skills, by target.
    pub skills: BTreeMap<String, BTreeSet<Change>>,
}

/// Compares two runs of one mode. Baselines are left out.
pub fn compare(before: &[CellSummary], after: &[CellSummary]) -> Comparison {
    let candidates: Vec<_> = before
        .iter()
        .map(|cell| Candidate {
            cell,
            needs_same_variant: false,
        })
        .collect();
    let indexes = pairing::partners(&candidates, after, Models::MayDiffer);
    let partners: Vec<_> = indexes
        .iter()
        .map(|index| index.map(|index| &before[index]))
        .collect();
    let mut comparison = Comparison::of_pairs(&partners, after);

    let paired: BTreeSet<_> = indexes.into_iter().flatten().collect();
    let labels = labels_of(before);
    for (index, cell) in before.iter().enumerate() {
        if !paired.contains(&index) && !cell.key.baseline {
            comparison.cells.push(CellComparison {
                key: cell.key.clone(),
                target: labels.get(&cell.key.variant),
                before: Some(cell.tally),
                after: None,
                finding: Finding::Gone,
                flaky: false,
                scope: Vec::new(),
            });
        }
    }
    comparison.cells.sort_by_key(|cell| cell.finding);
    comparison
}

fn labels_of(cells: &[CellSummary]) -> Labels {
    Labels::of_trials(cells.iter().map(|cell| &cell.example.meta))
}

impl Comparison {
    /// Compares each cell with its partner, which is at the same index.
    pub(super) fn of_pairs(partners: &[Option<&CellSummary>], cells: &[CellSummary]) -> Self {
        let pairs: Vec<_> = partners
            .iter()
            .zip(cells)
            .filter(|(_, new)| !new.key.baseline)
            .collect();
        // The chance of a false alarm is shared out over the cells, and over both directions.
        let tests = 2 * pairs.iter().filter(|(old, _)| old.is_some()).count().max(1);
        let level = FALSE_ALARMS / tests as f64;
        let labels = labels_of(cells);
        let mut comparison = Self::default();
        for (old, new) in pairs {
            let mut cell = CellComparison {
                key: new.key.clone(),
                target: labels.get(&new.key.variant),
                before: None,
                after: Some(new.tally),
                finding: Finding::New,
                flaky: new.is_flaky(),
                scope: Vec::new(),
            };
            if let Some(old) = old {
                cell.before = Some(old.tally);
                cell.finding = finding(old, new, level);
                cell.scope = differences(old.scope(), new.scope());
                let changes = changes::of_skills(&old.example, &new.example);
                if !changes.is_empty() {
                    comparison
                        .skills
                        .entry(cell.target.clone())
                        .or_default()
                        .extend(changes);
                }
            }
            comparison.cells.push(cell);
        }
        comparison.cells.sort_by_key(|cell| cell.finding);
        comparison
    }

    pub fn outcome(&self) -> Outcome {
        if self
            .skills
            .values()
            .flatten()
            .any(|change| change.regression)
        {
            return Outcome::Failed;
        }
        Outcome::overall(self.cells.iter().filter_map(|cell| match cell.finding {
            Finding::Regressed => Some(Outcome::Failed),
            Finding::Undecided | Finding::Gone => Some(Outcome::Undecided),
            Finding::Improved | Finding::Noise | Finding::Same => Some(Outcome::Held),
            Finding::New => None,
        }))
    }
}

fn finding(old: &CellSummary, new: &CellSummary, level: f64) -> Finding {
    match (old.outcome(), new.outcome()) {
        (Outcome::Undecided, _) | (_, Outcome::Undecided) => return Finding::Undecided,
        (Outcome::Held, Outcome::Failed) if new.fails_for_certain() => return Finding::Regressed,
        (Outcome::Failed, Outcome::Held) if old.fails_for_certain() => return Finding::Improved,
        _ => {}
    }
    if old.tally.rate() == new.tally.rate() {
        Finding::Same
    } else if chance_of_drop(old.tally, new.tally) <= level {
        Finding::Regressed
    } else if chance_of_drop(new.tally, old.tally) <= level {
        Finding::Improved
    } else {
        Finding::Noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_with_no_partner_is_new_or_gone() {
        let of_model = |held, model: &str| {
            CellSummary::example(held, 20, |meta| meta.scope.model_asked = Some(model.into()))
        };
        let (one, both) = (
            [of_model(20, "old")],
            [of_model(0, "added"), of_model(20, "old")],
        );
        let findings = |comparison: &Comparison| {
            comparison
                .cells
                .iter()
                .map(|cell| cell.finding)
                .collect::<Vec<_>>()
        };
        let added = compare(&one, &both);
        assert_eq!(
            (findings(&added), added.outcome()),
            (vec![Finding::Same, Finding::New], Outcome::Held)
        );
        let removed = compare(&both, &one);
        assert_eq!(findings(&removed), [Finding::Gone, Finding::Same]);
        assert_eq!(removed.outcome(), Outcome::Undecided);
    }

    /// The share of seeded pairs of runs in which some cell's finding is one that `counts`. Each
    /// run has ten cells of twenty trials at `rate`, but for the later run's first, which has
    /// `later`.
    fn share_found(rate: f64, later: f64, counts: impl Fn(&CellComparison) -> bool) -> f64 {
        const PAIRS: u32 = 1000;
        let mut random = fastrand::Rng::with_seed(11);
        let of_case =
            |case: u32| CellSummary::example(0, 20, |meta| meta.case = Some(case.to_string()));
        let cells: Vec<_> = (0..10).map(of_case).collect();
        let mut run = |first_rate: f64| {
            let mut cells = cells.clone();
            for (index, cell) in cells.iter_mut().enumerate() {
                let rate = if index == 0 { first_rate } else { rate };
                cell.tally.held = (0..20).filter(|_| random.f64() < rate).count() as u32;
                cell.tally.failed = 20 - cell.tally.held;
            }
            cells
        };
        let found =
            (0..PAIRS).filter(|_| compare(&run(rate), &run(later)).cells.iter().any(&counts));
        found.count() as f64 / f64::from(PAIRS)
    }

    #[test]
    fn a_comparison_seldom_gives_a_false_alarm_and_finds_a_real_drop() {
        let is_change =
            |cell: &CellComparison| matches!(cell.finding, Finding::Regressed | Finding::Improved);
        let false_alarms = [0.5, 0.7, 0.9].map(|rate| share_found(rate, rate, is_change));
        let power = share_found(0.9, 0.3, |cell| {
            cell.key.case.as_deref() == Some("0") && cell.finding == Finding::Regressed
        });
        println!("false alarms {false_alarms:?}, power {power}");
        assert!(false_alarms.iter().all(|share| *share <= 0.05) && power >= 0.8);
    }
}
