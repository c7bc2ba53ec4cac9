//! The one result and the one text of a comparison, for `upgrade` and `diff`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::changes::{self, Bullet};
use super::kept::QUOTED_CASES;
use super::lost_cases::{self, LostCase};
use super::note::{self, Note};
use super::words::{some_of, spending};
use super::{coverage, pairs};
use crate::facts::compare::Change;
use crate::files::text::counted;
use crate::run::pairs::PairedComparison;
use crate::transcript::kept::KeptContent;
use crate::verdict::Names;
use crate::verdict::check_kind::{CheckKind, Sample};
use crate::verdict::codes::{Outcome, codes};
use crate::verdict::coverage::NotCovered;
use crate::verdict::finding::{FindingCode, Severity};
use crate::verdict::usage::Spending;

codes! {
    ComparisonVerdict { Safe, Regressed, Unknown }
}

/// What two sides showed, on one host or several.
#[derive(Serialize, JsonSchema)]
pub struct ComparisonView {
    pub verdict: ComparisonVerdict,
    /// What works on one side and not on the other.
    pub changes: Vec<OnHost<Change>>,
    /// The warnings that only the new side has.
    pub findings: Vec<Note>,
    /// What works on neither side.
    pub already_broken: Vec<Note>,
    /// The parts that the new side no longer has, and that nothing names.
    pub removed: Names,
    /// One entry for each case of `--live`.
    pub live: Vec<OnHost<PairedComparison>>,
    /// Why each case of `--live` that regressed did so.
    pub lost: Vec<OnHost<LostCase>>,
    /// What the set-up or a signed-in user has, and the comparison could not exercise.
    pub not_covered: BTreeSet<NotCovered>,
    /// The checks that were made on only some of the skills.
    pub sampled: BTreeMap<CheckKind, Sample>,
    /// The stored runs: each side's, and the live ones.
    pub runs: Vec<String>,
    #[serde(flatten)]
    pub spending: Spending,
    /// Why something was not seen, or a rehearsal failed.
    #[serde(skip)]
    pub explanations: Vec<Bullet>,
    #[serde(skip)]
    pub is_verbose: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct OnHost<T> {
    /// What reports call the host at its version. For an upgrade, that is the new version.
    pub target: String,
    #[serde(flatten)]
    pub item: T,
}

pub fn on_host<T>(
    target: &str,
    items: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = OnHost<T>> {
    items.into_iter().map(|item| OnHost {
        target: target.to_owned(),
        item,
    })
}

/// The bullets for each host's items, with the host in front.
pub fn by_host<T>(items: &[OnHost<T>], bullets: impl Fn(Vec<&T>) -> Vec<Bullet>) -> Vec<Bullet> {
    let mut all = Vec::new();
    for of_one in items.chunk_by(|one, other| one.target == other.target) {
        for bullet in bullets(of_one.iter().map(|one| &one.item).collect()) {
            all.push(Bullet {
                text: format!("{}, {}", of_one[0].target, bullet.text),
                ..bullet
            });
        }
    }
    all
}

impl ComparisonView {
    /// A result with nothing in it yet. Whatever is added can only make its verdict worse.
    pub fn new(is_verbose: bool) -> Self {
        Self {
            verdict: ComparisonVerdict::Safe,
            changes: Vec::new(),
            findings: Vec::new(),
            already_broken: Vec::new(),
            removed: Names::new(),
            live: Vec::new(),
            lost: Vec::new(),
            not_covered: BTreeSet::new(),
            sampled: BTreeMap::new(),
            runs: Vec::new(),
            spending: Spending::default(),
            explanations: Vec::new(),
            is_verbose,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.verdict {
            ComparisonVerdict::Safe => Outcome::Passed,
            ComparisonVerdict::Regressed => Outcome::Failed,
            ComparisonVerdict::Unknown => Outcome::Undecided,
        }
    }

    pub fn add_outcome(&mut self, outcome: Outcome) {
        self.verdict = match Outcome::overall([self.outcome(), outcome]) {
            Outcome::Passed => ComparisonVerdict::Safe,
            Outcome::Failed => ComparisonVerdict::Regressed,
            Outcome::Undecided => ComparisonVerdict::Unknown,
        };
    }

    /// Adds an explanation, unless it is there already.
    pub fn explain(&mut self, outcome: Option<Outcome>, text: impl Into<String>) {
        let text = text.into();
        if self.explanations.iter().all(|known| known.text != text) {
            self.explanations.push(Bullet { outcome, text });
        }
    }

    /// The verdict in a few words, such as "2 regressions".
    pub fn summary(&self) -> String {
        let changes = self.changes.iter().map(|one| &one.item);
        let regressions: Vec<_> = changes.filter(|change| change.regression).collect();
        let codes = [FindingCode::DescriptionDropped, FindingCode::DescriptionCut];
        let codes = codes.map(|code| Some(code.to_string()));
        match (self.outcome(), regressions.len()) {
            (Outcome::Passed, _) => "nothing was lost".to_owned(),
            (Outcome::Undecided, _) => "not all could be compared".to_owned(),
            (Outcome::Failed, 0) => counted(self.findings.len(), "new warning"),
            (Outcome::Failed, count) if regressions.iter().all(|one| codes.contains(&one.code)) => {
                format!("{} lost", counted(count, "description"))
            }
            (Outcome::Failed, count) => counted(count, "regression"),
        }
    }

    /// The losses first, then the prompts, what was not seen, and the new warnings.
    pub fn news(&self) -> Vec<Bullet> {
        let mut bullets = by_host(&self.changes, |changes| {
            // A live case has its own line.
            let is_live = |change: &&Change| {
                change.regression && change.check_kind.is_none() && change.code.is_none()
            };
            changes::grouped(changes.into_iter().filter(|change| !is_live(change)))
        });
        bullets.extend(by_host(&self.live, pairs::bullets));
        bullets.sort_by_key(|bullet| bullet.outcome != Some(Outcome::Failed));
        bullets.extend(by_host(&self.lost, lost_cases::bullets));
        bullets.extend_from_slice(&self.explanations);
        let warnings = note::sentences(&self.findings, self.is_verbose).into_iter();
        bullets.extend(warnings.map(|warning| Bullet::neutral(format!("New warning: {warning}"))));
        if !self.removed.is_empty() {
            bullets.push(Bullet::neutral(format!(
                "Removed: {}.",
                some_of(&self.removed)
            )));
        }
        bullets
    }

    /// Each lost case of which `--keep-failed` has kept a trial.
    pub fn kept_losses(&self) -> impl Iterator<Item = (&str, &KeptContent)> {
        let losses = self.lost.iter().map(|lost| &lost.item);
        let kept = losses.filter_map(|loss| Some((&*loss.case, loss.kept.as_ref()?)));
        kept.unique_by(|(case, _)| *case).take(QUOTED_CASES)
    }

    /// What was broken before, what was left out, and what it cost.
    pub fn footnotes(&self) -> Vec<Bullet> {
        let mut sentences = self.already_broken_in_words();
        sentences.extend(coverage::sentences(&self.not_covered, self.is_verbose));
        sentences.extend(coverage::sampled(&self.sampled));
        sentences.extend(spending(self.spending).map(|spent| format!("It took {spent}.")));
        sentences.into_iter().map(Bullet::neutral).collect()
    }

    /// One line, since none of it is news. What fails for any skill is not even the user's.
    fn already_broken_in_words(&self) -> Vec<String> {
        if self.is_verbose {
            let sentences = note::sentences(&self.already_broken, true).into_iter();
            return sentences
                .map(|one| format!("Already broken: {one}"))
                .collect();
        }
        let own = self.already_broken.iter();
        let own: Vec<_> = own.filter(|note| note.severity != Severity::Host).collect();
        if own.is_empty() {
            return Vec::new();
        }
        vec![format!(
            "Already broken: {} in {}; -v lists them.",
            counted(own.len(), "finding"),
            some_of(own.iter().map(|note| &note.subject).unique())
        )]
    }
}
