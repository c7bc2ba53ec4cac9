//! Comparisons, as sentences.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{case_name, rate, some_of};
use crate::files::text::{comma_separated, counted};
use crate::verdict::cell::Tally;
use crate::verdict::changes::Change;
use crate::verdict::codes::Outcome;
use crate::verdict::compare::{CellComparison, Comparison, Finding};

/// A sentence, and whether it is good news, bad news or neither.
pub type Line = (Option<Outcome>, String);

/// One line for each kind of change, with the skills or cases that it befell.
pub fn grouped<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Line> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        groups
            .entry((!change.regression, change.layer, &change.from, &change.to))
            .or_default()
            .push(&change.subject);
    }
    let line = |((is_harmless, layer, from, to), subjects): ((bool, _, _, _), Vec<_>)| {
        let count = if subjects.len() > 1 {
            format!(" ({})", subjects.len())
        } else {
            String::new()
        };
        (
            (!is_harmless).then_some(Outcome::Failed),
            format!("{layer}: {from} → {to}{count}: {}", some_of(subjects)),
        )
    };
    groups.into_iter().map(line).collect()
}

fn scope_of(cell: &CellComparison) -> String {
    comma_separated(
        cell.scope
            .iter()
            .map(|change| format!("{} {} → {}", change.field, change.from, change.to)),
    )
}

fn fall(cell: &CellComparison) -> f64 {
    let [before, after] =
        [cell.before, cell.after].map(|tally| tally.and_then(Tally::rate).unwrap_or(0.0));
    before - after
}

/// The changes that are more than noise.
pub fn real(comparison: &Comparison) -> Vec<Line> {
    let mut lines = Vec::new();
    for cell in &comparison.cells {
        let outcome = match cell.finding {
            Finding::Regressed => Outcome::Failed,
            Finding::Improved => Outcome::Held,
            _ => continue,
        };
        let [before, after] =
            [cell.before, cell.after].map(|tally| match tally.unwrap_or_default() {
                Tally {
                    planned: 1, held, ..
                } => if held == 1 { "held" } else { "failed" }.to_owned(),
                tally => rate(tally),
            });
        let cause = if cell.scope.is_empty() {
            "Nothing in its scope changed".into()
        } else {
            format!("What changed: {}", scope_of(cell))
        };
        lines.push((
            Some(outcome),
            format!(
                "{} on {} {}: {before} → {after}. {cause}.",
                case_name(&cell.series.case),
                cell.target,
                cell.finding
            ),
        ));
    }
    for (target, changes) in &comparison.skills {
        lines.extend(
            grouped(changes)
                .into_iter()
                .map(|(outcome, line)| (outcome, format!("{target}, {line}"))),
        );
    }
    lines
}

pub fn all(comparison: &Comparison) -> Vec<Line> {
    let mut lines = real(comparison);
    if lines.is_empty() {
        lines.push((None, "No change that is more than noise.".into()));
    }
    let named =
        |cell: &CellComparison| format!("{} on {}", case_name(&cell.series.case), cell.target);
    let mut mention = |outcome, what: &str, mut cells: Vec<&CellComparison>| {
        cells.sort_by(|a, b| fall(b).total_cmp(&fall(a)));
        if !cells.is_empty() {
            lines.push((
                outcome,
                format!(
                    "{} {what}: {}.",
                    counted(cells.len(), "cell"),
                    some_of(cells.into_iter().map(named))
                ),
            ));
        }
    };
    let found = |finding| {
        comparison
            .cells
            .iter()
            .filter(|cell| cell.finding == finding)
            .collect()
    };
    mention(
        Some(Outcome::Undecided),
        "cannot be compared, for want of verdicts",
        found(Finding::Undecided),
    );
    let dipped = comparison
        .cells
        .iter()
        .filter(|cell| cell.finding == Finding::Noise && fall(cell) > 0.0);
    mention(None, "dipped, within noise", dipped.collect());
    mention(
        None,
        "held, but flaky",
        comparison.cells.iter().filter(|cell| cell.flaky).collect(),
    );
    mention(None, "new", found(Finding::New));
    let scopes = comparison.cells.iter().flat_map(|cell| {
        cell.scope.iter().map(move |change| match change.field {
            "collection" => format!("collection {} → {}", change.from, change.to),
            "case" | "verifier" | "policy" => {
                format!(
                    "{} of {} {} → {}",
                    change.field,
                    case_name(&cell.series.case),
                    change.from,
                    change.to
                )
            }
            field => format!(
                "{field} of {} {} → {}",
                cell.series.host, change.from, change.to
            ),
        })
    });
    let scopes: BTreeSet<_> = scopes.collect();
    lines.extend(
        (!scopes.is_empty()).then(|| (None, format!("The scope differs: {}.", some_of(scopes)))),
    );
    lines
}
