//! A run's cases in rows and columns.

use std::collections::BTreeMap;

use itertools::Itertools;
use semver::Version;

use super::CaseOnHostView;
use crate::report::words::case_name;
use crate::verdict::Names;
use crate::verdict::codes::Mode;
use crate::verdict::models::is_same_model;
use crate::verdict::variant::{Variant, VariantLabels};

/// One column for each variant, and one row for each case. Where plugins were tested one at a time,
/// each has a row, and they share their host's column.
#[derive(Debug)]
pub struct CaseTable {
    /// The columns' titles, by host and then by version.
    pub targets: Vec<String>,
    /// The models that answered in each column, but for the one that its title names.
    models: Vec<Names>,
    pub(super) rows: Vec<CaseRow>,
    columns: BTreeMap<Variant, usize>,
}

#[derive(Debug)]
pub(super) struct CaseRow {
    pub title: String,
    /// For each column, an index into the view's cases.
    pub by_column: Vec<Option<usize>>,
}

impl CaseTable {
    pub(super) fn new(cases_on_hosts: &[CaseOnHostView], mode: Mode) -> Self {
        let one_of_each: BTreeMap<_, _> = cases_on_hosts
            .iter()
            .map(|case| (case.key.variant.without_plugins(), &case.counts))
            .collect();
        let versions = one_of_each.iter();
        let labels = VariantLabels::new(
            versions.map(|(variant, counts)| (variant.clone(), &*counts.host_version)),
        );
        let in_order = one_of_each
            .into_iter()
            .sorted_by_cached_key(|(variant, counts)| {
                (
                    &counts.host,
                    Version::parse(&counts.host_version).ok(),
                    labels.get(variant),
                )
            });
        let mut table = Self {
            targets: Vec::new(),
            models: Vec::new(),
            rows: Vec::new(),
            columns: BTreeMap::new(),
        };
        for (variant, _) in in_order {
            table.columns.insert(variant.clone(), table.targets.len());
            table.targets.push(labels.get(&variant));
            table.models.push(Names::new());
        }
        let mut rows = BTreeMap::new();
        for (index, case_on_host) in cases_on_hosts.iter().enumerate() {
            let row = rows
                .entry((
                    &case_on_host.key.case,
                    &case_on_host.key.variant.plugins,
                    case_on_host.key.baseline,
                ))
                .or_insert_with(|| CaseRow {
                    title: row_title(case_on_host),
                    by_column: vec![None; table.targets.len()],
                });
            let column = table.column_of(&case_on_host.key.variant);
            row.by_column[column] = Some(index);
            if mode == Mode::Live {
                let asked = case_on_host.key.variant.model_asked.as_ref();
                let is_news =
                    |model: &&String| !asked.is_some_and(|asked| is_same_model(asked, model));
                let models = case_on_host.models.iter().chain(&case_on_host.counts.model);
                table.models[column].extend(models.filter(is_news).cloned());
            }
        }
        table.rows = rows.into_values().collect();
        table
    }

    /// The columns' titles, each with its model.
    pub fn headings(&self) -> Vec<String> {
        let heading = |(target, models): (&String, &Names)| {
            if models.is_empty() {
                target.clone()
            } else {
                format!("{target} ({})", models.iter().join(", "))
            }
        };
        self.targets.iter().zip(&self.models).map(heading).collect()
    }

    pub(super) fn column_of(&self, variant: &Variant) -> usize {
        self.columns[&variant.without_plugins()]
    }
}

fn row_title(case_on_host: &CaseOnHostView) -> String {
    let case = case_name(case_on_host.key.case.as_deref());
    let plugins = &case_on_host.key.variant.plugins;
    if case_on_host.key.baseline {
        format!("{case} (no skills)")
    } else if case_on_host.key.case.is_none() && !plugins.is_empty() {
        format!("{case} of {}", plugins.join("+"))
    } else {
        case.to_owned()
    }
}
