//! The findings of a run on each host, and the checks that took only a sample.

use std::collections::{BTreeMap, BTreeSet};

use super::CaseTable;
use crate::report::note::Note;
use crate::stats::case_on_host::Grid;
use crate::verdict::check_kind::{CheckKind, Sample};

pub(super) fn of(grid: &Grid, table: &CaseTable) -> Vec<Note> {
    let mut notes = BTreeSet::new();
    for (key, case_on_host) in grid.judged() {
        let (host, target) = (
            &key.variant.host,
            &table.targets[table.column_of(&key.variant)],
        );
        let found = Note::of_receipt(case_on_host.typical()).into_iter();
        notes.extend(found.map(|note| note.on(host, target)));
    }
    notes.into_iter().collect()
}

/// For each check, the smallest sample on any host. A marketplace's plugins count together.
pub(super) fn sampled(grid: &Grid, table: &CaseTable) -> BTreeMap<CheckKind, Sample> {
    let mut by_column = BTreeMap::<_, Sample>::new();
    for (key, case_on_host) in grid.judged() {
        for (check_kind, sample) in &case_on_host.typical().sampled {
            let sum = by_column
                .entry((*check_kind, table.column_of(&key.variant)))
                .or_default();
            sum.taken += sample.taken;
            sum.of += sample.of;
        }
    }
    let mut smallest = BTreeMap::<_, Sample>::new();
    for ((check_kind, _), sample) in by_column {
        let least = smallest.entry(check_kind).or_insert(sample);
        if sample.taken < least.taken {
            *least = sample;
        }
    }
    smallest
}
