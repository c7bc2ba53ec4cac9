//! One case on one host, as reports show it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::LocalData;
use crate::report::advice::{self, Advice};
use crate::report::{rerun, timeline, words};
use crate::stats::case_on_host::{CaseOnHost, Tally};
use crate::stats::history::History;
use crate::stats::known::{FailedLayers, KnownFailure, KnownFailures};
use crate::stats::streak::{Streak, StreakKind};
use crate::verdict::Names;
use crate::verdict::codes::{Layer, Mode, Outcome, Reason, Status};
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};

/// A case in numbers. `history` gives each case like this too.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CaseOnHostCounts {
    /// Null for `discover`.
    pub case: Option<String>,
    pub baseline: bool,
    pub host: String,
    pub host_version: String,
    pub model: Option<String>,
    /// What reports call the case's variant. No two variants of a run have the same.
    pub target: String,
    pub outcome: Outcome,
    /// It passed, and some of its trials failed.
    pub flaky: bool,
    pub planned: u32,
    #[serde(rename = "held")]
    pub passed: u32,
    pub failed: u32,
    pub undecided: u32,
    /// Of the undecided trials, those that may hide a failure. They count against a pass.
    pub maybe_failed: u32,
    /// The share of the decided trials that passed.
    pub rate: Option<f64>,
    /// The rate's 95% Wilson interval.
    pub interval: Option<[f64; 2]>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CaseOnHostView {
    #[serde(flatten)]
    pub counts: CaseOnHostCounts,
    /// In how many trials each skill was loaded.
    pub loads: BTreeMap<String, u32>,
    /// The trials in which it was seen that none of the collection's skills was loaded.
    pub no_load: u32,
    /// In how many trials each of the host's own skills, or a neighbour's, was loaded or tried.
    pub other_loads: BTreeMap<String, u32>,
    /// The trials in which it was seen that not even one of those was.
    #[serde(skip)]
    pub no_load_at_all: u32,
    /// The characters of the listing that the host showed the model.
    pub listing_chars: Option<usize>,
    /// For a case of `probe --describe`: the skills whose descriptions the model was not shown.
    #[serde(skip)]
    pub without_description: Names,
    /// The skills that are meant for the model, and that the host did not list as themselves.
    #[serde(skip)]
    pub unlisted: Names,
    /// The command that runs this case again.
    pub rerun: String,
    /// For a night's case that fails, and has passed on that host before: the command
    /// that finds the cause.
    pub bisect: Option<String>,
    /// Set from a case's first failure until the run in which it has recovered.
    pub streak: Option<Streak>,
    /// Its entry in `[[known]]`, also one that has expired.
    pub known: Option<KnownFailure>,
    /// It failed, and that entry accepts this.
    #[serde(rename = "accepted")]
    pub is_accepted: bool,
    /// The layers at which it fails, and which that entry is not about.
    #[serde(skip)]
    pub new_layers: BTreeSet<Layer>,
    /// Each model that was the first to answer in one of its trials.
    pub models: Names,
    #[serde(skip)]
    is_scripted: bool,
    /// What happened, in plain words.
    #[serde(skip)]
    pub summary: String,
    /// The timeline of a trial that did not pass, as text. Empty where all passed.
    #[serde(skip)]
    pub timeline: String,
    #[serde(skip)]
    pub key: CaseOnHostKey,
    /// The state and reason that the case's outcome is due to.
    #[serde(skip)]
    pub verdict: String,
    /// The reason of its typical trial.
    #[serde(skip)]
    pub reason: Option<Reason>,
    /// Empty for a single scripted trial, which has no rate to speak of.
    #[serde(skip)]
    pub rate: String,
    #[serde(skip)]
    pub layers: [(Layer, LayerMark); 5],
    /// Each way in which its trials did not pass, with how many did so.
    #[serde(skip)]
    pub failures: Vec<(u32, Advice)>,
    /// The advice for the state and reason in `verdict`.
    #[serde(skip)]
    pub advice: Option<Advice>,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum LayerMark {
    #[strum(to_string = "pass")]
    Pass,
    #[strum(to_string = "fail")]
    Fail,
    #[strum(to_string = "passed in some trials, and failed in others")]
    Mixed,
    #[strum(to_string = "not observed")]
    NotObserved,
    #[strum(to_string = "not asked")]
    NotAsked,
}

impl CaseOnHostCounts {
    pub fn new(tally: Tally, example: &Receipt, target: String) -> Self {
        let meta = &example.meta;
        Self {
            case: meta.case.clone(),
            baseline: meta.baseline,
            host: meta.scope.host.clone(),
            host_version: meta.scope.host_version.clone(),
            model: meta.scope.model.clone(),
            target,
            outcome: tally.outcome_under(&meta.plan),
            flaky: tally.is_flaky(&meta.plan),
            planned: tally.planned,
            passed: tally.passed,
            failed: tally.failed,
            undecided: tally.undecided(),
            maybe_failed: tally.maybe_failed,
            rate: tally.rate(),
            interval: tally.interval(),
        }
    }
}

impl CaseOnHostView {
    pub(super) fn new(
        key: &CaseOnHostKey,
        case_on_host: &CaseOnHost,
        labels: &VariantLabels,
        (known, failure): (&KnownFailures, Option<&FailedLayers>),
        local: &dyn LocalData,
    ) -> Self {
        let typical = case_on_host.typical();
        let entry = known.entry_for(key).filter(|_| !key.baseline);
        let is_typical = case_on_host.outcome() == typical.outcome();
        let failures = case_on_host
            .groups
            .values()
            .filter_map(|group| Some((group.count, advice_for(&group.example)?)));
        let mut not_passed = [typical]
            .into_iter()
            .chain(case_on_host.examples())
            .filter(|receipt| receipt.passed != Some(true));
        let shown_failure = not_passed.find(|receipt| !receipt.timeline.is_empty());
        let unlisted = &typical.discovery.missing | &typical.discovery.shadowed;
        let mark = |(layer, status)| {
            let has_failed = |receipt: &Receipt| receipt.layers().contains(&(layer, Status::Fail));
            if status != Status::Fail && case_on_host.examples().any(has_failed) {
                (layer, LayerMark::Mixed)
            } else {
                (layer, LayerMark::of(typical, layer, status))
            }
        };
        Self {
            counts: CaseOnHostCounts::new(case_on_host.tally, typical, labels.get(&key.variant)),
            loads: case_on_host.loads.clone(),
            no_load: case_on_host.no_load,
            other_loads: case_on_host.other_loads.clone(),
            no_load_at_all: case_on_host.no_load_at_all,
            listing_chars: typical.discovery.listing_chars,
            without_description: if key.variant.has_new_description() {
                &(&typical.discovery.description_dropped | &typical.discovery.hidden) | &unlisted
            } else {
                Names::new()
            },
            unlisted,
            rerun: rerun::command(&typical.meta, local),
            bisect: None,
            streak: None,
            known: entry.cloned(),
            is_accepted: failure.is_some_and(|failure| known.accepts(key, failure)),
            new_layers: entry
                .zip(failure)
                .map(|(entry, failure)| entry.new_layers(failure))
                .unwrap_or_default(),
            models: case_on_host.models.clone(),
            is_scripted: typical.meta.mode == Mode::Scripted,
            summary: if is_typical {
                words::in_plain_words(typical)
            } else {
                "too few trials".into()
            },
            timeline: shown_failure
                .map_or(String::new(), |receipt| timeline::render(&receipt.timeline)),
            key: key.clone(),
            verdict: if is_typical {
                words::verdict(typical)
            } else {
                "too few trials".into()
            },
            reason: typical.reason,
            rate: rate_in_words(case_on_host),
            layers: typical.layers().map(mark),
            failures: failures.collect(),
            advice: advice_for(typical),
        }
    }

    /// Whether it fails, is not accepted, and its case passed on its host in an earlier run.
    pub(super) fn has_stopped_passing(&self, history: &History) -> bool {
        let earlier = history.runs.iter().rev().skip(1);
        let mut earlier = earlier.flat_map(|run| &run.cases_on_hosts);
        self.counts.outcome == Outcome::Failed
            && !self.is_accepted
            && !self.key.baseline
            && earlier.any(|case| {
                (&case.key.case, &case.key.variant.host) == (&self.key.case, &self.counts.host)
                    && !case.key.baseline
                    && case.outcome() == Outcome::Passed
            })
    }

    /// "CASE on TARGET".
    pub fn name(&self) -> String {
        format!(
            "{} on {}",
            words::case_name(self.counts.case.as_deref()),
            self.counts.target
        )
    }

    pub(super) fn is_newly_failing(&self) -> bool {
        let kind = self.streak.as_ref().map(|streak| streak.kind);
        let has_turned = matches!(
            kind,
            Some(StreakKind::NewlyFailing | StreakKind::FailingAgain)
        );
        (has_turned && !self.is_accepted) || !self.new_layers.is_empty()
    }

    /// Whether a grid shows a mark for each layer. It does where one of them did not pass.
    pub fn shows_layers(&self) -> bool {
        self.counts.outcome != Outcome::Passed || self.counts.passed < self.counts.planned
    }

    /// Its cell in a table: its marks, what happened, its rate, and last its code. One in which
    /// every trial passed is short.
    pub fn in_a_line(&self) -> String {
        if !self.shows_layers() {
            return self.passed_in_words();
        }
        let mut line = format!("{} {}", self.marks(), self.summary);
        if self.is_accepted {
            line += " (known)";
        }
        if !self.rate.is_empty() {
            line += &format!(", {}", self.rate);
        }
        if self.verdict != self.summary {
            let last_code = self.verdict.rsplit(' ').next().unwrap_or_default();
            line += &format!(" [{last_code}]");
        }
        line
    }

    fn passed_in_words(&self) -> String {
        let count = format!("{0} of {0}", self.counts.planned);
        match self.reason {
            // A script's result is never worded like a live model's.
            _ if self.is_scripted => format!("✓ {}", self.summary),
            // A probe with no label can neither pass nor fail.
            Some(Reason::Observed) => format!("· {}", self.summary),
            // Only the choice of skills was judged, and not the work.
            Some(_) => format!("✓ {}, {count}", self.summary),
            None => format!("✓ passed {count}"),
        }
    }

    /// One mark for each layer.
    fn marks(&self) -> String {
        self.layers.iter().map(|(_, mark)| mark.sign()).collect()
    }
}

/// `None` for a trial that passed.
pub fn advice_for(receipt: &Receipt) -> Option<Advice> {
    if receipt.outcome() == Outcome::Passed {
        return None;
    }
    Some(advice::of(receipt, receipt.reason?))
}

fn rate_in_words(case_on_host: &CaseOnHost) -> String {
    if case_on_host.typical().meta.mode == Mode::Scripted && case_on_host.tally.planned == 1 {
        String::new()
    } else if case_on_host.is_flaky() {
        words::rate(case_on_host.tally) + ", flaky"
    } else {
        words::rate(case_on_host.tally)
    }
}

impl LayerMark {
    fn of(receipt: &Receipt, layer: Layer, status: Status) -> Self {
        let meta = &receipt.meta;
        let is_asked = match layer {
            Layer::Manifest | Layer::Discovery | Layer::Activation => !meta.baseline,
            Layer::Artifact => meta.case.is_some() && meta.scope.window.is_none(),
            Layer::Verifier => meta.scope.verifier_digest.is_some(),
        };
        match status {
            Status::Pass => Self::Pass,
            Status::Fail => Self::Fail,
            Status::Unknown if is_asked => Self::NotObserved,
            Status::Unknown => Self::NotAsked,
        }
    }

    pub fn sign(self) -> char {
        match self {
            Self::Pass => '✓',
            Self::Fail => '✗',
            Self::Mixed => '~',
            Self::NotObserved => '?',
            Self::NotAsked => '·',
        }
    }
}
