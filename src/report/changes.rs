//! Comparisons, as sentences.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{case_name, rate, some_of};
use crate::files::text::{comma_separated, counted};
use crate::stats::cell::Tally;
use crate::stats::changes::Change;
use crate::stats::compare::{CellComparison, Comparison, Finding};
use crate::stats::scope::{Difference, Field};
use crate::verdict::codes::Outcome;

/// One point of a list.
#[derive(Debug, Clone)]
pub struct Bullet {
    /// Whether it is good, bad or undecided. `None` is neither.
    pub outcome: Option<Outcome>,
    pub text: String,
}

impl Bullet {
    pub fn neutral(text: impl Into<String>) -> Self {
        Self {
            outcome: None,
            text: text.into(),
        }
    }
}

/// One bullet for each kind of change, with the skills or cases that had it. Regressions are first.
pub fn grouped<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Bullet> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        let kind = (
            !change.regression,
            change.way,
            change.layer,
            &change.from,
            &change.to,
        );
        groups.entry(kind).or_default().push(&change.subject);
    }
    let mut bullets = Vec::new();
    for ((is_harmless, way, layer, from, to), subjects) in groups {
        let place = way.map_or(layer.to_string(), |way| way.to_string());
        let count = if subjects.len() > 1 {
            format!(" ({})", subjects.len())
        } else {
            String::new()
        };
        bullets.push(Bullet {
            outcome: if is_harmless {
                None
            } else {
                Some(Outcome::Failed)
            },
            text: format!("{place}: {from} → {to}{count}: {}", some_of(subjects)),
        });
    }
    bullets
}

/// The changes that are more than noise.
pub fn real(comparison: &Comparison) -> Vec<Bullet> {
    let mut bullets: Vec<_> = comparison.cells.iter().filter_map(real_change).collect();
    for (target, changes) in &comparison.skills {
        for bullet in grouped(changes) {
            bullets.push(Bullet {
                text: format!("{target}, {}", bullet.text),
                ..bullet
            });
        }
    }
    bullets
}

/// The real changes, then all else that a reader should know of a comparison.
pub fn all(comparison: &Comparison) -> Vec<Bullet> {
    let mut bullets = real(comparison);
    if bullets.is_empty() {
        bullets.push(Bullet::neutral("No change that is more than noise."));
    }
    let mut mention = |outcome, what: &str, is_one: fn(&CellComparison) -> bool| {
        let mut cells: Vec<_> = comparison
            .cells
            .iter()
            .filter(|cell| is_one(cell))
            .collect();
        cells.sort_by(|one, other| fall(other).total_cmp(&fall(one)));
        if !cells.is_empty() {
            let count = counted(cells.len(), "cell");
            let text = format!("{count} {what}: {}.", some_of(cells.into_iter().map(name)));
            bullets.push(Bullet { outcome, text });
        }
    };
    let undecided = Some(Outcome::Undecided);
    mention(
        undecided,
        "cannot be compared, for want of verdicts",
        |cell| cell.finding == Finding::Undecided,
    );
    mention(undecided, "gone from the later run", |cell| {
        cell.finding == Finding::Gone
    });
    mention(None, "dipped, within noise", |cell| {
        cell.finding == Finding::Noise && fall(cell) > 0.0
    });
    mention(None, "held, but flaky", |cell| cell.flaky);
    mention(None, "new", |cell| cell.finding == Finding::New);

    let mut differences = BTreeSet::new();
    for cell in &comparison.cells {
        differences.extend(
            cell.scope
                .iter()
                .map(|difference| difference_in(cell, difference)),
        );
    }
    if !differences.is_empty() {
        bullets.push(Bullet::neutral(format!(
            "The scope differs: {}.",
            some_of(differences)
        )));
    }
    bullets
}

fn real_change(cell: &CellComparison) -> Option<Bullet> {
    let outcome = match cell.finding {
        Finding::Regressed => Outcome::Failed,
        Finding::Improved => Outcome::Held,
        _ => return None,
    };
    let (before, after) = (result_in_words(cell.before?), result_in_words(cell.after?));
    let differences = cell
        .scope
        .iter()
        .map(|Difference { field, from, to }| format!("{field} {from} → {to}"));
    let cause = if cell.scope.is_empty() {
        "Nothing in its scope changed".to_owned()
    } else {
        format!("What changed: {}", comma_separated(differences))
    };
    let text = format!(
        "{} {}: {before} → {after}. {cause}.",
        name(cell),
        cell.finding
    );
    Some(Bullet {
        outcome: Some(outcome),
        text,
    })
}

fn result_in_words(tally: Tally) -> String {
    match (tally.planned, tally.held) {
        (1, 1) => "held".to_owned(),
        (1, _) => "failed".to_owned(),
        _ => rate(tally),
    }
}

fn name(cell: &CellComparison) -> String {
    format!("{} on {}", case_name(cell.key.case.as_deref()), cell.target)
}

/// By how much a cell's pass rate fell.
fn fall(cell: &CellComparison) -> f64 {
    let rate = |tally: Option<Tally>| tally.and_then(Tally::rate).unwrap_or(0.0);
    rate(cell.before) - rate(cell.after)
}

/// A difference of scope, with the case or the host that it belongs to.
fn difference_in(cell: &CellComparison, Difference { field, from, to }: &Difference) -> String {
    if *field == Field::Collection {
        format!("{field} {from} → {to}")
    } else if field.is_part_of_the_case() {
        format!(
            "{field} of {} {from} → {to}",
            case_name(cell.key.case.as_deref())
        )
    } else {
        format!("{field} of {} {from} → {to}", cell.key.variant.host)
    }
}
