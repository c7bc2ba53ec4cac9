//! What broke and since when, then what recovered, what is known, and last the flakes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::changes::Bullet;
use super::suspects;
use super::view::CaseOnHostView;
use super::words::{case_name, some_of};
use crate::files::text::{comma_separated, counted};
use crate::stats::known::KnownFailures;
use crate::stats::streak::{Streak, StreakKind};
use crate::verdict::codes::{Layer, Outcome};

/// A case's name, its target, and its streak.
pub type CaseOnHostStreak<'a> = (Option<&'a str>, &'a str, &'a Streak);

/// The headlines of a run.
pub fn of_run(cases_on_hosts: &[&CaseOnHostView], known: &KnownFailures) -> Vec<Bullet> {
    let unexpected = cases_on_hosts.iter().filter(|case| !case.is_accepted);
    let mut bullets = of_streaks(unexpected.filter_map(|case_on_host| {
        Some((
            case_on_host.counts.case.as_deref(),
            &*case_on_host.counts.target,
            case_on_host.streak.as_ref()?,
        ))
    }));
    // Cases that fail together often have one cause, so the command is given for the newest alone.
    let with_command = cases_on_hosts.iter().filter(|case| case.bisect.is_some());
    let newest = with_command.min_by_key(|case| case.streak.as_ref().map(|streak| streak.runs));
    if let Some(command) = newest.and_then(|case| case.bisect.as_ref()) {
        bullets.push(Bullet::neutral(format!("To find the cause: {command}")));
    }
    for case_on_host in cases_on_hosts {
        bullets.extend(on_known_failure(case_on_host, known));
    }
    let flaky: Vec<_> = cases_on_hosts
        .iter()
        .filter(|case| case.counts.flaky)
        .collect();
    if !flaky.is_empty() {
        let names = flaky
            .iter()
            .map(|case| (case.counts.case.as_deref(), &*case.counts.target));
        bullets.push(Bullet::neutral(format!(
            "Passed, but some trials failed: {}.",
            by_target(names)
        )));
    }
    bullets
}

/// One bullet for the cases that began to fail together, or recovered together. The newest failures
/// come first, then new ones that may be bad luck, and last what passes again.
pub fn of_streaks<'a>(
    cases_on_hosts: impl IntoIterator<Item = CaseOnHostStreak<'a>>,
) -> Vec<Bullet> {
    let (mut groups, mut below_rate) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (case, target, streak) in cases_on_hosts {
        // One run in which some trials passed may be bad luck, and must not hide a real break.
        let may_be_luck = streak.kind == StreakKind::NewlyFailing && streak.has_passes;
        let is_recovery = streak.kind == StreakKind::Recovered;
        let order = (
            !streak.kind.is_failing(),
            is_recovery,
            may_be_luck,
            streak.runs,
        );
        groups
            .entry((order, around_names(streak)))
            .or_default()
            .push((case, target));
        if streak.is_below_its_rate {
            let (passed, of) = (streak.trials.passed, streak.trials.decided());
            below_rate.push(format!(
                "{} on {target} ({passed} of {of} trials)",
                case_name(case)
            ));
        }
    }
    let mut bullets = Vec::new();
    for (((passes, is_recovery, ..), (start, end)), names) in groups {
        bullets.push(Bullet {
            outcome: match (passes, is_recovery) {
                (false, _) => Some(Outcome::Failed),
                (true, false) => None,
                (true, true) => Some(Outcome::Passed),
            },
            text: format!("{start}: {}{end}.", by_target(names)),
        });
    }
    if !below_rate.is_empty() {
        bullets.push(Bullet::neutral(format!(
            "Below its pass rate since it began to fail: {}.",
            some_of(below_rate)
        )));
    }
    bullets
}

/// What a streak's sentence has before the names of its cases, and after them.
fn around_names(streak: &Streak) -> (String, String) {
    let day = streak.since.strftime("%F");
    let (when, turn) = (
        suspects::when(&streak.scope),
        suspects::when(&streak.last_turn),
    );
    let since = if streak.passed_before {
        format!("since {day}")
    } else {
        format!("since {day} or earlier")
    };
    let runs = counted((streak.runs + streak.passed_runs) as usize, "run");
    let runs = match (streak.passed_runs, streak.passed_before) {
        (0, true) => format!("{runs} in a row"),
        (0, false) => format!("in all {runs} that were read"),
        _ => format!("in {} of {runs}", streak.runs),
    };
    match streak.kind {
        StreakKind::NewlyFailing if streak.passed_before => {
            (format!("Newly failing on {day}"), when)
        }
        StreakKind::NewlyFailing => (
            "Failing".into(),
            ", with no earlier result to compare with".into(),
        ),
        StreakKind::StillFailing | StreakKind::FailingAgain => {
            let again = match &*turn {
                "" => String::new(),
                turn => format!(". It failed again after its last pass{turn}"),
            };
            (
                format!("Failing {since}{when}"),
                format!(" ({runs}){again}"),
            )
        }
        StreakKind::PassedUnconfirmed => (
            match streak.passes_in_a_row {
                1 => "Passed once, not confirmed".into(),
                passes => format!("Passed {passes} times, not confirmed"),
            },
            format!(". It had failed {since}{when}. The next runs will tell"),
        ),
        StreakKind::PassedUncommitted => (
            "Passed on uncommitted changes".into(),
            format!(". It had failed {since}{when}. Commit them, and run again"),
        ),
        StreakKind::Recovered => ("Recovered".into(), format!("{when}; it had failed {since}")),
    }
}

/// "a, b on codex@1.0.0; c on copilot@2.0.0".
fn by_target<'a>(cases_on_hosts: impl IntoIterator<Item = (Option<&'a str>, &'a str)>) -> String {
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for (case, target) in cases_on_hosts {
        cases.entry(target).or_default().push(case_name(case));
    }
    cases
        .iter()
        .map(|(target, cases)| format!("{} on {target}", some_of(cases)))
        .join("; ")
}

fn on_known_failure(case_on_host: &CaseOnHostView, known: &KnownFailures) -> Option<Bullet> {
    let entry = case_on_host.known.as_ref()?;
    let name = case_on_host.name();
    let reason = entry.reason.trim_end_matches('.');
    let until = entry
        .until
        .map_or(String::new(), |day| format!(" until {day}"));
    let text = match (case_on_host.counts.outcome, known.has_expired(entry)) {
        (Outcome::Failed, false) if case_on_host.new_layers.contains(&Layer::Manifest) => format!(
            "Not the known failure: {name} was not run, because `skill-canary check` fails."
        ),
        (Outcome::Failed, false) if !case_on_host.new_layers.is_empty() => format!(
            "Not the known failure: {name} now fails at another layer, {}. Fix that, or name each \
             layer that you accept under `layers` in [[known]].",
            comma_separated(&case_on_host.new_layers)
        ),
        (Outcome::Failed, false) => format!("Known failure, accepted{until}: {name}. {reason}."),
        (Outcome::Failed, true) => format!(
            "Known failure that has expired: {name} was accepted{until}, and counts again. \
             Fix it, or move `until` in [[known]]."
        ),
        (Outcome::Passed, _) => format!(
            "Known failure that now passes: {name}. If that lasts, take it out of [[known]]."
        ),
        (Outcome::Undecided, _) => return None,
    };
    Some(Bullet::neutral(text))
}
