//! Which skills were loaded where each skill was expected.

use std::collections::BTreeMap;

use super::CaseTable;
use crate::stats::case_on_host::Grid;

const NO_SKILL: &str = "no skill";

/// All the cases that expect one skill.
#[derive(Debug)]
pub struct RoutingRow {
    pub expected: String,
    /// For each column of the run's table, what was loaded. The expected skill comes first.
    pub columns: Vec<Vec<LoadCount>>,
}

#[derive(Debug)]
pub struct LoadCount {
    pub skill: String,
    pub is_expected: bool,
    pub trials: u32,
}

pub(super) fn rows(grid: &Grid, table: &CaseTable) -> Vec<RoutingRow> {
    let mut counts = BTreeMap::<&str, Vec<BTreeMap<&str, u32>>>::new();
    for (key, case_on_host) in grid.judged().filter(|(key, _)| key.case.is_some()) {
        let expected = case_on_host
            .typical()
            .activation
            .expected
            .as_deref()
            .unwrap_or(NO_SKILL);
        let row = counts
            .entry(expected)
            .or_insert_with(|| vec![BTreeMap::new(); table.targets.len()]);
        let loads = &mut row[table.column_of(&key.variant)];
        for (skill, trials) in &case_on_host.loads {
            *loads.entry(skill).or_default() += trials;
        }
        *loads.entry(NO_SKILL).or_default() += case_on_host.no_load;
    }
    let mut rows = Vec::new();
    for (expected, columns) in counts {
        let columns = columns
            .into_iter()
            .map(|loads| load_counts(expected, loads))
            .collect();
        rows.push(RoutingRow {
            expected: expected.to_owned(),
            columns,
        });
    }
    rows
}

fn load_counts(expected: &str, loads: BTreeMap<&str, u32>) -> Vec<LoadCount> {
    let mut counts = Vec::new();
    for (skill, trials) in loads.into_iter().filter(|(_, trials)| *trials > 0) {
        counts.push(LoadCount {
            skill: skill.to_owned(),
            is_expected: skill == expected,
            trials,
        });
    }
    counts.sort_by_key(|count| !count.is_expected);
    counts
}
