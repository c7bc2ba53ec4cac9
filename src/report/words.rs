//! The short phrases and marks that every format shares.

use std::borrow::Cow;

use super::Report;
use crate::files::text::{comma_separated, counted};
use crate::verdict::cell::{Cell, Tally};
use crate::verdict::codes::{Mode, Outcome, Status};
use crate::verdict::receipt::{LAYERS, Layer, Receipt};

pub const LEGEND: &str = "Marks, in order: manifest, discovery, activation, artifact, verifier. ✓ pass  ✗ fail  ? not observed  · not asked";
const NAMES_SHOWN: usize = 8;

/// Users' text with nothing left in it that a terminal would obey, or that would reorder what is around it.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    match text.contains(is_active) {
        true => text
            .chars()
            .map(|c| {
                if is_active(c) {
                    c.escape_default().to_string()
                } else {
                    c.to_string()
                }
            })
            .collect(),
        false => text.into(),
    }
}

pub fn case_name(case: &Option<String>) -> &str {
    case.as_deref().unwrap_or("discovery")
}

/// The first few, and how many more.
pub fn some_of<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let first = comma_separated(names.by_ref().take(NAMES_SHOWN));
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub fn mark(outcome: Outcome) -> char {
    match outcome {
        Outcome::Held => '✓',
        Outcome::Failed => '✗',
        Outcome::Undecided => '?',
    }
}

/// Each layer with its mark, and the mark in words.
pub fn layers(receipt: &Receipt) -> [(Layer, char, &'static str); 5] {
    let (heading, statuses) = (&receipt.heading, receipt.layers());
    std::array::from_fn(|index| {
        let is_asked = match LAYERS[index] {
            Layer::Manifest | Layer::Discovery | Layer::Activation => !heading.baseline,
            Layer::Artifact => heading.case.is_some() && heading.scope.window.is_none(),
            Layer::Verifier => heading.scope.verifier_digest.is_some(),
        };
        match statuses[index] {
            Status::Pass => (LAYERS[index], '✓', "pass"),
            Status::Fail => (LAYERS[index], '✗', "fail"),
            Status::Unknown if is_asked => (LAYERS[index], '?', "not observed"),
            Status::Unknown => (LAYERS[index], '·', "not asked"),
        }
    })
}

pub fn marks(receipt: &Receipt) -> String {
    layers(receipt).iter().map(|(_, mark, _)| mark).collect()
}

/// "state" or "state: reason".
pub fn ending(receipt: &Receipt) -> String {
    receipt.reason.map_or(receipt.state.to_string(), |reason| {
        format!("{}: {reason}", receipt.state)
    })
}

/// "2/3 (21-94%), 1 unknown".
pub fn rate(tally: Tally) -> String {
    let held = tally.interval().map(|[low, high]| {
        format!(
            "{}/{} ({:.0}-{:.0}%)",
            tally.held,
            tally.decided(),
            low * 100.0,
            high * 100.0
        )
    });
    comma_separated(
        held.into_iter()
            .chain((tally.undecided() > 0).then(|| format!("{} unknown", tally.undecided()))),
    )
}

/// A single scripted trial has no rate to speak of.
pub fn cell_rate(cell: &Cell) -> String {
    match cell.typical().heading.mode {
        Mode::Scripted if cell.tally.planned == 1 => String::new(),
        _ => rate(cell.tally) + if cell.is_flaky() { ", flaky" } else { "" },
    }
}

pub fn cell_ending(cell: &Cell) -> String {
    match cell.outcome() == cell.typical().outcome() {
        true => ending(cell.typical()),
        false => "too few trials".into(),
    }
}

/// The command that runs a cell again, from the folder of its config.
pub fn reproduce(receipt: &Receipt) -> String {
    let (heading, scope) = (&receipt.heading, &receipt.heading.scope);
    let command = match (&heading.case, heading.mode) {
        (None, _) => "discover",
        (Some(_), Mode::Scripted) => "rehearse",
        (Some(_), Mode::Live) => "run",
    };
    let version = if heading.plan.version_asked == crate::verdict::receipt::INSTALLED {
        &heading.plan.version_asked
    } else {
        &scope.host_version
    };
    let valued = [
        ("host", Some(format!("{}@{version}", scope.host))),
        ("model", scope.model_asked.clone()),
        ("case", heading.case.clone()),
        (
            "layout",
            (scope.layout == crate::verdict::codes::Layout::Plugin)
                .then(|| scope.layout.to_string()),
        ),
    ];
    let quoted = |value: &str| {
        shlex::try_quote(&inert(value))
            .unwrap_or_default()
            .into_owned()
    };
    let flags = valued
        .iter()
        .filter_map(|(flag, value)| Some(format!(" --{flag}={}", quoted(value.as_ref()?))));
    let is_starter = scope.collection_digest == *crate::collection::source::STARTER_DIGEST;
    let switches = [
        (is_starter, " --starter"),
        (scope.direct, " --direct"),
        (heading.baseline, " --baseline"),
    ];
    let switches = switches
        .into_iter()
        .filter(|(is_on, _)| *is_on)
        .map(|(_, switch)| switch.to_owned());
    format!(
        "skill-canary {command}{}",
        flags.chain(switches).collect::<String>()
    )
}

impl Report {
    pub fn caveat(&self) -> &'static str {
        match self.run.mode {
            Mode::Scripted => {
                "The model was scripted: this shows the hosts' plumbing, not a model's choices."
            }
            Mode::Live => {
                "The model was live. Rates count decided trials, with 95% Wilson intervals."
            }
        }
    }

    /// "5 cells held, 1 failed."
    pub fn totals(&self) -> String {
        let count = |outcome| {
            self.judged()
                .filter(|(_, cell)| cell.outcome() == outcome)
                .count()
        };
        let flaky = self.judged().filter(|(_, cell)| cell.is_flaky()).count();
        let mut parts = vec![format!("{} held", counted(count(Outcome::Held), "cell"))];
        let others = [
            (flaky, "of them flaky"),
            (count(Outcome::Failed), "failed"),
            (count(Outcome::Undecided), "undecided"),
        ];
        parts.extend(
            others
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, word)| format!("{count} {word}")),
        );
        let tokens = self
            .grid
            .cells
            .values()
            .map(|cell| cell.tokens)
            .fold(0, u64::saturating_add);
        parts.extend((tokens > 0).then(|| format!("{} tokens", indicatif::HumanCount(tokens))));
        let missing = match self.grid.missing() {
            0 => String::new(),
            missing => format!(
                " No receipt for {}: import the missing shard, or use --resume.",
                counted(missing as usize, "planned trial")
            ),
        };
        format!("{}.{missing}", comma_separated(parts))
    }
}
