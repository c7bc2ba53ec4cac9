//! Comparisons, as sentences.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{case_name, rate, some_of};
use super::{headlines, note, suspects};
use crate::facts::compare::Change;
use crate::files::text::counted;
use crate::stats::case_on_host::Tally;
use crate::stats::compare::{CaseOnHostComparison, Comparison, Finding};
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
        let order = (!change.regression, change.check_kind, change.layer);
        let kind = (order, &change.from, &change.to, &change.cause);
        groups.entry(kind).or_default().push(change);
    }
    groups.values().map(|alike| in_a_bullet(alike)).collect()
}

/// Changes that differ only in their subject, with the place, the cause and the next step.
pub(super) fn in_a_bullet(alike: &[&Change]) -> Bullet {
    let change = alike[0];
    let Change { from, to, .. } = change;
    let check_kind = change
        .check_kind
        .map_or(change.layer.to_string(), |check_kind| {
            check_kind.to_string()
        });
    let subjects = some_of(alike.iter().map(|change| &change.subject));
    let mut text = match (
        alike.len(),
        note::place(change.file.as_deref(), change.line),
    ) {
        (1, Some(place)) => format!("{check_kind}: {from} → {to}: {subjects}, in {place}"),
        (1, None) => format!("{check_kind}: {from} → {to}: {subjects}"),
        (count, _) => format!("{check_kind}: {from} → {to} ({count}): {subjects}"),
    };
    text.extend(change.code.iter().map(|code| format!(" [{code}]")));
    text.extend(
        change
            .cause
            .iter()
            .map(|cause| format!(". {}", note::cause_in_words(cause))),
    );
    text.extend(change.next_step.map(|step| format!(". Next: {step}.")));
    Bullet {
        outcome: change.regression.then_some(Outcome::Failed),
        text,
    }
}

/// The changes that are more than noise.
pub fn real(comparison: &Comparison) -> Vec<Bullet> {
    let mut bullets: Vec<_> = comparison
        .cases_on_hosts
        .iter()
        .filter_map(real_change)
        .collect();
    for (target, changes) in &comparison.skills {
        // The earlier run may have had a later version, as before a check of an upgrade.
        let against = match earlier_version(comparison, target) {
            Some(version) => format!(" against {version}"),
            None => String::new(),
        };
        for bullet in grouped(changes) {
            bullets.push(Bullet {
                text: format!("{target}{against}, {}", bullet.text),
                ..bullet
            });
        }
    }
    bullets
}

/// The version of the host that a target is compared with, where that is another.
fn earlier_version<'a>(comparison: &'a Comparison, target: &str) -> Option<&'a str> {
    let cases_on_hosts = comparison
        .cases_on_hosts
        .iter()
        .filter(|case| case.target == target);
    let mut differences = cases_on_hosts.flat_map(|case| &case.scope);
    let difference = differences.find(|difference| difference.field == Field::HostVersion)?;
    Some(&difference.from)
}

/// The cases that fail, and those that pass after failing.
pub fn streaks(comparison: &Comparison) -> Vec<Bullet> {
    let cases_on_hosts = comparison
        .cases_on_hosts
        .iter()
        .filter(|case| !case.accepted);
    headlines::of_streaks(cases_on_hosts.filter_map(|case_on_host| {
        Some((
            case_on_host.key.case.as_deref(),
            &*case_on_host.target,
            case_on_host.streak.as_ref()?,
        ))
    }))
}

/// What `compare` says: what was seen, then what statistics make of it.
pub fn of_two_runs(comparison: &Comparison) -> Vec<Bullet> {
    let mut bullets = streaks(comparison);
    bullets.extend(all(comparison));
    bullets.extend(mention(
        comparison,
        None,
        "failed, as [[known]] accepts",
        |case| case.accepted,
    ));
    bullets.extend(mention(comparison, None, "passed, but flaky", |case| {
        case.flaky
    }));
    bullets
}

/// A bullet that names the cases for which `is_one` returns true, if there are any.
fn mention(
    comparison: &Comparison,
    outcome: Option<Outcome>,
    what: &str,
    is_one: fn(&CaseOnHostComparison) -> bool,
) -> Option<Bullet> {
    let mut cases_on_hosts: Vec<_> = comparison
        .cases_on_hosts
        .iter()
        .filter(|case| is_one(case))
        .collect();
    if cases_on_hosts.is_empty() {
        return None;
    }
    cases_on_hosts.sort_by(|one, other| fall(other).total_cmp(&fall(one)));
    let count = counted(cases_on_hosts.len(), "case");
    let text = format!(
        "{count} {what}: {}.",
        some_of(cases_on_hosts.into_iter().map(name))
    );
    Some(Bullet { outcome, text })
}

fn unconfirmed_drop(case_on_host: &CaseOnHostComparison) -> Option<Bullet> {
    if case_on_host.finding != Finding::Unconfirmed || case_on_host.accepted {
        return None;
    }
    let next = match case_on_host.more_trials {
        Some(more) => format!(
            "At these rates, {} in each run would confirm it; --repeat sets that",
            counted(more as usize, "more trial")
        ),
        None => "The next runs will tell".to_owned(),
    };
    let (before, after) = (rate(case_on_host.before?), rate(case_on_host.after?));
    Some(Bullet {
        outcome: Some(Outcome::Undecided),
        text: format!(
            "{} fell from {before} to {after}, in too few trials to rule out chance. {next}.",
            name(case_on_host)
        ),
    })
}

/// The real changes, then all else that statistics say of a comparison.
pub fn all(comparison: &Comparison) -> Vec<Bullet> {
    let mut bullets = real(comparison);
    bullets.extend(
        comparison
            .cases_on_hosts
            .iter()
            .filter_map(unconfirmed_drop),
    );
    if bullets.is_empty()
        && comparison
            .cases_on_hosts
            .iter()
            .all(|case| case.streak.is_none())
    {
        bullets.push(Bullet::neutral("No change that is more than noise."));
    }
    let mut mention = |outcome, what: &str, is_one: fn(&CaseOnHostComparison) -> bool| {
        bullets.extend(mention(comparison, outcome, what, is_one))
    };
    let undecided = Some(Outcome::Undecided);
    mention(
        undecided,
        "cannot be compared, for want of verdicts",
        |case| case.finding == Finding::Undecided,
    );
    mention(undecided, "gone from the later run", |case| {
        case.finding == Finding::Gone
    });
    mention(None, "dipped, within noise", |case| {
        case.finding == Finding::Noise && fall(case) > 0.0
    });
    mention(None, "new", |case| case.finding == Finding::New);

    let mut differences = BTreeSet::new();
    for case_on_host in &comparison.cases_on_hosts {
        differences.extend(
            case_on_host
                .scope
                .iter()
                .map(|difference| difference_in(case_on_host, difference)),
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

fn real_change(case_on_host: &CaseOnHostComparison) -> Option<Bullet> {
    let outcome = match case_on_host.finding {
        _ if case_on_host.accepted => return None,
        Finding::Regressed => Outcome::Failed,
        Finding::Improved => Outcome::Passed,
        _ => return None,
    };
    let (before, after) = (
        result_in_words(case_on_host.before?),
        result_in_words(case_on_host.after?),
    );
    let cause = suspects::sentence(&case_on_host.scope);
    let day = case_on_host.since.map_or(String::new(), |since| {
        format!(", from {} on", since.strftime("%F"))
    });
    let pool = case_on_host
        .pooled_with
        .as_ref()
        .map_or(String::new(), |pool| format!(", confirmed over {pool}"));
    let text = format!(
        "{} {}: {before} → {after}{day}{pool}. {cause}.",
        name(case_on_host),
        case_on_host.finding
    );
    Some(Bullet {
        outcome: Some(outcome),
        text,
    })
}

fn result_in_words(tally: Tally) -> String {
    match (tally.planned, tally.passed) {
        (1, 1) => "passed".to_owned(),
        (1, _) => "failed".to_owned(),
        _ => rate(tally),
    }
}

fn name(case_on_host: &CaseOnHostComparison) -> String {
    format!(
        "{} on {}",
        case_name(case_on_host.key.case.as_deref()),
        case_on_host.target
    )
}

/// By how much a case's pass rate fell.
fn fall(case_on_host: &CaseOnHostComparison) -> f64 {
    let rate = |tally: Option<Tally>| tally.and_then(Tally::rate).unwrap_or(0.0);
    rate(case_on_host.before) - rate(case_on_host.after)
}

/// A difference of scope, with the case or the host that it belongs to.
fn difference_in(case_on_host: &CaseOnHostComparison, difference: &Difference) -> String {
    let Difference {
        field,
        from,
        to,
        edit,
    } = difference;
    if let Some(edit) = edit {
        suspects::edit_in_words(edit)
    } else if field.is_part_of_the_case() {
        format!(
            "{field} of {} {from} → {to}",
            case_name(case_on_host.key.case.as_deref())
        )
    } else {
        format!("{field} of {} {from} → {to}", case_on_host.key.variant.host)
    }
}
