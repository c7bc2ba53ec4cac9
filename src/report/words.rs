//! The short phrases and marks that every format shares.

use std::borrow::Cow;
use std::fmt::Display;

use indicatif::HumanCount;

use crate::files::text::comma_separated;
use crate::stats::case_on_host::Tally;
use crate::verdict::codes::{Outcome, Reason, State};
use crate::verdict::receipt::Receipt;
use crate::verdict::usage::Spending;

pub const LEGEND: &str = "Marks, in order: manifest, discovery, activation, artifact, verifier. \
                          ✓ pass  ✗ fail  ~ mixed  ? not observed  · not asked";
const NAMES_SHOWN: usize = 8;
const LONG_NAMES_SHOWN: usize = 3;

/// Escapes each character that a terminal would obey, or that would reorder the text around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unprintable(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

fn is_unprintable(c: char) -> bool {
    let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_invalid_in_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
    c.is_control() || sets_direction || is_invalid_in_xml
}

/// The text, cut after `most_chars` characters with an ellipsis where it is longer.
pub fn shortened(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A case's ID, or what stands for `discover`, which has none.
pub fn case_name(case: Option<&str>) -> &str {
    case.unwrap_or("discovery")
}

/// The first few names, and how many more there are.
pub fn some_of<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    first_of(names, NAMES_SHOWN)
}

/// The same with fewer, for names that are long.
pub fn a_few_of<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    first_of(names, LONG_NAMES_SHOWN)
}

/// The first `most` names, and how many more there are.
pub fn first_of<T: Display>(names: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut names = names.into_iter();
    let first = comma_separated(names.by_ref().take(most));
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// A name or a path as one word of a command line.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

pub fn mark(outcome: Outcome) -> char {
    match outcome {
        Outcome::Passed => '✓',
        Outcome::Failed => '✗',
        Outcome::Undecided => '?',
    }
}

/// "state" or "state: reason".
pub fn verdict(receipt: &Receipt) -> String {
    match receipt.reason {
        Some(reason) => format!("{}: {reason}", receipt.state),
        None => receipt.state.to_string(),
    }
}

/// What happened in a trial, in a few words that need no manual.
pub fn in_plain_words(receipt: &Receipt) -> String {
    let loaded = some_of(&receipt.activation.loaded);
    let words = match (receipt.state, receipt.reason) {
        (State::Rehearsed, _) => "rehearsed",
        (State::HealthyForCase | State::Baseline, _) => "work is right",
        (State::Unknown, _) => "no verdict",
        (_, Some(Reason::NotDiscovered)) => "skill not listed",
        (_, Some(Reason::Shadowed)) => "name is taken",
        (State::ManifestInvalid, _) => "`check` fails",
        (_, Some(Reason::NoSkill | Reason::StayedOut)) if loaded.is_empty() => "loaded no skill",
        (_, Some(Reason::LoadFailed)) => "skill did not load",
        (_, Some(Reason::PartBroken)) => "a part does not work",
        (_, Some(Reason::RejectedSkill)) => "tried a rejected skill",
        (_, Some(Reason::WrongSkill)) if !loaded.is_empty() => {
            return format!("loaded {loaded} instead");
        }
        (State::RoutingAmbiguous, _) | (_, Some(Reason::WrongSkill | Reason::NoSkill)) => {
            "wrong choice of skills"
        }
        (_, Some(Reason::ArtifactMissing)) => "a file is missing",
        (State::OutcomeFailed, _) => "work is wrong",
        (State::Discoverable, _) if receipt.meta.case.is_none() => "listed",
        (State::Discoverable | State::LoadedUnverified, _) if loaded.is_empty() => {
            "loaded no skill"
        }
        (State::Discoverable | State::LoadedUnverified, _) => return format!("loaded {loaded}"),
    };
    words.to_owned()
}

/// "$1.20", or "$0.0031" for a small sum.
pub fn dollars(amount: f64) -> String {
    if amount == 0.0 || amount >= 0.1 {
        format!("${amount:.2}")
    } else {
        format!("${amount:.4}")
    }
}

/// "12,000 tokens (9,000 of them cached), $0.12". `None` where nothing was spent.
pub fn spending(spent: Spending) -> Option<String> {
    if spent.tokens == 0 {
        return None;
    }
    let mut text = format!("{} tokens", HumanCount(spent.tokens));
    if spent.cached_tokens > 0 {
        text += &format!(" ({} of them cached)", HumanCount(spent.cached_tokens));
    }
    if let Some(cost) = spent.cost_usd {
        text += &format!(", {}", dollars(cost));
        if spent.tokens_without_cost > 0 {
            text += &format!(
                " for all but {} that have no price",
                HumanCount(spent.tokens_without_cost)
            );
        }
    }
    Some(text)
}

/// "2/3 (21-94%), 1 unknown".
pub fn rate(tally: Tally) -> String {
    let mut parts = Vec::new();
    if let Some(interval) = tally.interval() {
        let [low, high] = interval.map(|share| share * 100.0);
        parts.push(format!(
            "{}/{} ({low:.0}-{high:.0}%)",
            tally.passed,
            tally.decided()
        ));
    }
    if tally.undecided() > 0 {
        parts.push(format!("{} unknown", tally.undecided()));
    }
    comma_separated(parts)
}

/// Says which of the agent's changes were undone for the verifier, if any were.
pub fn put_back(undone: &crate::verdict::receipt::PutBack) -> Option<String> {
    let mut parts = undone.files.clone();
    if undone.count > parts.len() {
        parts.push(format!("{} more", undone.count - parts.len()));
    }
    if undone.added > 0 {
        parts.push(crate::files::text::counted(undone.added, "added file"));
    }
    (!parts.is_empty()).then(|| {
        format!(
            "changes to the tests or their command were undone before the verifier ran: {}. If \
             the task is to change those, name them in `artifacts`, or as `!FILE` in `protect`",
            parts.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(printable("naïve ✓"), "naïve ✓");
        assert_eq!(printable("a\u{1b}[2J\n\u{202e}"), r"a\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn a_rate_counts_decided_trials_and_names_the_rest() {
        assert_eq!(
            rate(Tally {
                planned: 4,
                passed: 2,
                failed: 1,
                maybe_failed: 0,
            }),
            "2/3 (21-94%), 1 unknown"
        );
        assert_eq!(
            rate(Tally {
                planned: 2,
                passed: 0,
                failed: 0,
                maybe_failed: 0,
            }),
            "2 unknown"
        );
    }
}
