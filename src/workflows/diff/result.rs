//! What `diff` has found, gathered from its runs on each host.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::skills::SkillChanges;
use crate::case::Case;
use crate::report::RunView;
use crate::report::changes::Bullet;
use crate::report::words::some_of;
use crate::run::pairs::PairedComparison;
use crate::stats::changes::{Change, Delivered, Shown, Standing};
use crate::verdict::Names;
use crate::verdict::codes::{Layer, Outcome, Status};
use crate::verdict::coverage::NotCovered;
use crate::verdict::usage::Spending;
use crate::verdict::ways::{Finding, Way};
use crate::workflows::comparison::{ScriptedComparison, UpgradeVerdict};
use crate::workflows::versions::TestedVersion;

#[derive(Serialize, JsonSchema)]
pub struct DiffResult {
    pub(super) verdict: UpgradeVerdict,
    /// The commit that `--base` names.
    pub(super) base: String,
    pub(super) skills: SkillChanges,
    /// What works on one revision and not on the other.
    pub(super) changes: Vec<OnHost<Change>>,
    /// What works on neither revision.
    pub(super) already_broken: Vec<OnHost<Finding>>,
    /// The findings that the base did not have, and that `changes` does not already give.
    pub(super) findings: Vec<OnHost<Finding>>,
    pub(super) listings: Vec<OnHost<ListingSize>>,
    /// One entry for each case of `--live`.
    pub(super) live: Vec<OnHost<PairedComparison>>,
    /// The cases about new skills, which have no base to be compared with.
    pub(super) cases_not_compared: Vec<String>,
    /// The cases that `--live` left out, because only other skills changed.
    pub(super) cases_skipped: Names,
    pub(super) not_covered: BTreeSet<NotCovered>,
    /// The stored runs.
    pub(super) runs: Vec<String>,
    #[serde(flatten)]
    pub(super) spending: Spending,
    /// Why something did not hold, or was not seen.
    #[serde(skip)]
    pub(super) causes: Vec<Bullet>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct OnHost<T> {
    /// What reports call the host at its version.
    pub(super) target: String,
    #[serde(flatten)]
    pub(super) item: T,
}

/// The characters of a host's listing. Null where it was not seen.
#[derive(Serialize, JsonSchema)]
pub(super) struct ListingSize {
    pub(super) chars_from: Option<usize>,
    pub(super) chars_to: Option<usize>,
}

fn on_host<T>(target: &str, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = OnHost<T>> {
    items.into_iter().map(|item| OnHost {
        target: target.to_owned(),
        item,
    })
}

impl DiffResult {
    /// A result with no host yet. Each host that is added can only make its verdict worse.
    pub(super) fn new(base: &str, skills: SkillChanges, for_new_skills: &[Arc<Case>]) -> Self {
        Self {
            verdict: UpgradeVerdict::Safe,
            base: base.to_owned(),
            skills,
            changes: Vec::new(),
            already_broken: Vec::new(),
            findings: Vec::new(),
            listings: Vec::new(),
            live: Vec::new(),
            cases_not_compared: for_new_skills.iter().map(|case| case.id.clone()).collect(),
            cases_skipped: Names::new(),
            not_covered: BTreeSet::new(),
            runs: Vec::new(),
            spending: Spending::default(),
            causes: Vec::new(),
        }
    }

    /// Adds what the scripts showed on one host. Returns what the host is called.
    pub(super) fn add_scripted(
        &mut self,
        mut comparison: ScriptedComparison,
        [old, new]: [&TestedVersion; 2],
    ) -> String {
        let target = new.receipts[0].meta.variant().name_at(&new.version);
        comparison
            .changes
            .extend(self.losses_of_whole_skills(old, new));
        let is_invalid = new
            .receipts
            .iter()
            .any(|receipt| receipt.manifest.status == Status::Fail && receipt.timeline.is_empty());
        let mut outcome = comparison.outcome_of_all_asked();
        if is_invalid || comparison.changes.iter().any(|change| change.regression) {
            outcome = Outcome::Failed;
        }
        if outcome == Outcome::Undecided {
            for view in &old.views {
                self.add_causes("at the base, on ", view);
            }
        }
        if outcome != Outcome::Held {
            for view in &new.views {
                self.add_causes("on ", view);
            }
        }
        if !comparison.lost_sight_of.is_empty() {
            self.causes.push(Bullet {
                outcome: Some(Outcome::Undecided),
                text: format!(
                    "{target} did not go through with {}, and did at the base; \
                     --keep DIR keeps those launches.",
                    some_of(&comparison.lost_sight_of)
                ),
            });
        }
        let findings = new
            .views
            .iter()
            .flat_map(|view| &view.findings)
            .map(|one| &one.finding);
        let is_new = |finding: &&Finding| {
            let is_told = |change: &Change| {
                change.subject == finding.skill && change.way == Some(finding.way)
            };
            !comparison.already_broken.contains(finding) && !comparison.changes.iter().any(is_told)
        };
        self.findings
            .extend(on_host(&target, findings.filter(is_new).cloned()));
        let chars = |tested: &TestedVersion| {
            tested
                .receipts
                .iter()
                .filter_map(|receipt| receipt.discovery.listing_chars)
                .max()
        };
        self.listings.extend(on_host(
            &target,
            [ListingSize {
                chars_from: chars(old),
                chars_to: chars(new),
            }],
        ));
        self.changes.extend(on_host(&target, comparison.changes));
        self.already_broken
            .extend(on_host(&target, comparison.already_broken));
        self.not_covered.extend(comparison.not_covered);
        self.runs.extend(
            old.views
                .iter()
                .chain(&new.views)
                .map(|view| view.run.clone()),
        );
        self.add_outcome(outcome);
        target
    }

    /// The skills that no longer count though they are still there, and new ones that a host loses.
    fn losses_of_whole_skills(&self, old: &TestedVersion, new: &TestedVersion) -> Vec<Change> {
        let loss = |way, subject: &String, from, to| Change {
            layer: if way == Way::Listing {
                Layer::Discovery
            } else {
                Layer::Activation
            },
            way: Some(way),
            subject: subject.clone(),
            from,
            to,
            regression: true,
        };
        let mut losses = Vec::new();
        if new.shows_a_skill() {
            for skill in &self.skills.left_out {
                if let Some(shown) = old.receipts.iter().find_map(|receipt| receipt.shown(skill))
                    && shown > Shown::Shadowed
                {
                    let (from, to) = (Standing::Shown(shown), Standing::Shown(Shown::Missing));
                    losses.push(loss(Way::Listing, skill, from, to));
                }
            }
        }
        let as_new = || Standing::Seen("new".into());
        for (receipt, skill) in new
            .receipts
            .iter()
            .filter(|receipt| receipt.meta.case.is_none())
            .cartesian_product(&self.skills.added)
        {
            if let Some(shown @ (Shown::Missing | Shown::Shadowed)) = receipt.shown(skill) {
                losses.push(loss(Way::Listing, skill, as_new(), Standing::Shown(shown)));
            } else if let Some(body @ Delivered::Failed) = receipt.delivered(skill) {
                losses.push(loss(Way::Tool, skill, as_new(), Standing::Delivered(body)));
            }
        }
        losses
    }

    pub(super) fn add_live(
        &mut self,
        target: &str,
        compared: Vec<PairedComparison>,
        view: &RunView,
    ) {
        self.changes.extend(on_host(
            target,
            compared.iter().filter_map(PairedComparison::regression),
        ));
        let outcome = Outcome::overall(compared.iter().map(|case| case.outcome));
        if outcome == Outcome::Undecided {
            self.add_causes("on ", view);
        }
        self.live.extend(on_host(target, compared));
        self.spending.add(view.spending);
        self.runs.push(view.run.clone());
        self.add_outcome(outcome);
    }

    pub(super) fn note_no_case(&mut self) {
        let text = "No case is about a changed skill or its rivals, so no live model was asked.";
        if self.causes.iter().all(|cause| cause.text != text) {
            self.causes.push(Bullet::neutral(text));
        }
    }

    fn add_outcome(&mut self, outcome: Outcome) {
        self.verdict = Outcome::overall([self.verdict.into(), outcome]).into();
    }

    fn add_causes(&mut self, place: &str, view: &RunView) {
        for problem in &view.problems {
            self.causes.push(Bullet {
                outcome: Some(problem.outcome),
                text: format!(
                    "Cause, {place}{}: {}. Next: {}.",
                    problem.title(),
                    problem.cause,
                    problem.next_step
                ),
            });
        }
    }
}
