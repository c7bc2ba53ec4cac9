//! The cells that are tested together too, because one cause would bring them all down.

use std::collections::BTreeMap;

use super::summary::CellSummary;

/// Some cells of one variant.
#[derive(Debug)]
pub struct Pool {
    /// "the cases of SKILL", or "all cases of this host".
    pub name: String,
    /// Indexes into the run's cells.
    pub cells: Vec<usize>,
}

/// The pools among these cells: those that expect one skill, and then those of one host.
pub fn of<'a>(cells: impl IntoIterator<Item = (usize, &'a CellSummary)>) -> Vec<Pool> {
    let (mut by_skill, mut by_host) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, cell) in cells {
        by_host.entry(&cell.key.variant).or_default().push(index);
        if let Some(skill) = &cell.example.activation.expected {
            by_skill
                .entry((&cell.key.variant, skill))
                .or_default()
                .push(index);
        }
    }
    let mut pools = Vec::new();
    for ((_, skill), cells) in by_skill {
        pools.push(Pool {
            name: format!("the cases of {skill}"),
            cells,
        });
    }
    for cells in by_host.into_values() {
        if pools.iter().all(|pool| pool.cells != cells) {
            pools.push(Pool {
                name: "all cases of this host".into(),
                cells,
            });
        }
    }
    pools.retain(|pool| pool.cells.len() > 1);
    pools
}
