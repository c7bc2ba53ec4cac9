//! What each host showed the model of each skill.

use super::Table;
use crate::stats::cell::Grid;
use crate::stats::changes::{Delivered, Shown};
use crate::verdict::Names;
use crate::verdict::codes::Status;
use crate::verdict::receipt::Receipt;

/// Skills by the columns of the run's table.
#[derive(Debug)]
pub struct ListingTable {
    pub rows: Vec<(String, Vec<SkillFate>)>,
}

/// What became of one skill on one host. `None` is not observed.
#[derive(Debug, Clone, Copy, Default)]
pub struct SkillFate {
    pub shown: Option<Shown>,
    pub delivered: Option<Delivered>,
}

/// For each column, a receipt that saw its listing.
pub(super) fn by_column<'a>(grid: &'a Grid, table: &Table) -> Vec<Option<&'a Receipt>> {
    let mut listings = vec![None; table.targets.len()];
    for (key, cell) in grid.judged() {
        let mut receipts = std::iter::once(cell.typical()).chain(cell.examples());
        if let Some(receipt) = receipts.find(|receipt| receipt.discovery.status != Status::Unknown)
        {
            listings[table.column_of(&key.variant)].get_or_insert(receipt);
        }
    }
    listings
}

impl ListingTable {
    pub(super) fn new(listings: &[Option<&Receipt>]) -> Self {
        let skills: Names = listings
            .iter()
            .flatten()
            .flat_map(|receipt| receipt.skills())
            .collect();
        let mut rows = Vec::new();
        for skill in skills {
            let fates = listings.iter().map(|receipt| match receipt {
                Some(receipt) => SkillFate {
                    shown: receipt.shown(&skill),
                    delivered: receipt.delivered(&skill),
                },
                None => SkillFate::default(),
            });
            let fates = fates.collect();
            rows.push((skill, fates));
        }
        Self { rows }
    }

    /// Whether any host cut or dropped any description.
    pub fn has_lost_description(&self) -> bool {
        let mut fates = self.rows.iter().flat_map(|(_, fates)| fates);
        fates.any(|fate| matches!(fate.shown, Some(Shown::Dropped | Shown::Cut(_))))
    }
}

impl SkillFate {
    /// How much of the description reached the model, where the skill was listed.
    pub fn percent(self) -> Option<u8> {
        match self.shown? {
            Shown::Whole => Some(100),
            Shown::Cut(percent) => Some(percent),
            Shown::Dropped => Some(0),
            Shown::Missing | Shown::Shadowed | Shown::Hidden => None,
        }
    }
}
