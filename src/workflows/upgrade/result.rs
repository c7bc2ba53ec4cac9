//! What `upgrade` has found, gathered from its runs.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use crate::files::text::{comma_separated, counted};
use crate::report::{RunView, terminal};
use crate::run::pairs::{PairedComparison, RegressionCause};
use crate::stats::changes::Change;
use crate::verdict::codes::Outcome;
use crate::verdict::coverage::NotCovered;
use crate::verdict::usage::Spending;
use crate::verdict::ways::{Finding, Sample, Way};
use crate::ways::host_profile::HostChange;
use crate::workflows::comparison::{ScriptedComparison, UpgradeVerdict};
use crate::workflows::host_changes;
use crate::workflows::versions::{TestedVersion, VersionTester};

#[derive(Serialize, JsonSchema)]
pub struct UpgradeResult {
    pub(super) verdict: UpgradeVerdict,
    pub(super) host: String,
    pub(super) from: String,
    pub(super) to: String,
    /// What the verdict rests on, in words.
    pub(super) covered: String,
    /// What of the user's works on one version and not on the other.
    pub(super) changes: Vec<Change>,
    /// What works on neither version.
    pub(super) already_broken: BTreeSet<Finding>,
    /// What the host changed of its own. It may have the host's prompt text, which is not stored.
    pub(super) host_changes: Vec<HostChange>,
    /// One entry for each case of `--live`.
    pub(super) live: Vec<PairedComparison>,
    /// The old version's default model, where both versions were held to it to find what caused a
    /// regression.
    pub(super) live_model: Option<String>,
    /// The stored runs: the old version's, the new one's, and the live ones.
    pub(super) runs: Vec<String>,
    /// What the set-up or a signed-in user has, and the comparison could not exercise.
    pub(super) not_covered: BTreeSet<NotCovered>,
    /// The ways that were tried on only some of the skills.
    pub(super) sampled: BTreeMap<Way, Sample>,
    #[serde(flatten)]
    pub(super) spending: Spending,
    /// The causes of what did not hold, as text.
    #[serde(skip)]
    pub(super) problems: String,
    #[serde(skip)]
    pub(super) is_verbose: bool,
}

impl UpgradeResult {
    pub(super) fn of_scripts(
        tester: &VersionTester,
        old: &TestedVersion,
        new: &TestedVersion,
    ) -> Self {
        let collection = tester.session.collection();
        let comparison = ScriptedComparison::of(old, new, collection);
        let mut problems = String::new();
        if comparison.outcome == Outcome::Undecided {
            problems += &old.problems();
        }
        if comparison.outcome != Outcome::Held {
            problems += &new.problems();
            let remarks: Vec<_> = new
                .views
                .iter()
                .flat_map(|view| view.remarks.clone())
                .collect();
            problems += &terminal::notes(&remarks);
        }
        if !comparison.lost_sight_of.is_empty() {
            problems += &format!(
                "\n? The new version did not go through with these ways, and the old one did: {}. \
                 --keep DIR keeps those launches.\n",
                comma_separated(&comparison.lost_sight_of)
            );
        }
        if !old.shows_a_skill() && collection.fault().is_none() {
            problems +=
                "\n? The old version showed no skill, so there is nothing to compare with.\n";
        }
        let views = old.views.iter().chain(&new.views);
        Self {
            verdict: comparison.outcome_of_all_asked().into(),
            host: tester.choice.file.name.clone(),
            from: old.version.clone(),
            to: new.version.clone(),
            covered: format!(
                "each way of using the skills and {} with a scripted model: what the host \
                 sends, not a model's choices",
                counted(tester.canaries.len(), "rehearsal")
            ),
            changes: comparison.changes,
            already_broken: comparison.already_broken,
            host_changes: host_changes::between(old, new, collection),
            live: Vec::new(),
            live_model: None,
            runs: views.map(|view| view.run.clone()).collect(),
            not_covered: comparison.not_covered,
            sampled: comparison.sampled,
            problems,
            spending: Spending::default(),
            is_verbose: tester.session.invocation.options.is_verbose,
        }
    }

    pub(super) fn add_live(
        &mut self,
        tester: &VersionTester,
        view: &RunView,
        compared: Vec<PairedComparison>,
    ) {
        self.changes
            .extend(compared.iter().filter_map(PairedComparison::regression));
        let outcomes = compared.iter().map(|case| case.outcome);
        self.verdict = Outcome::overall(outcomes.chain([self.verdict.into()])).into();
        self.covered = format!(
            "each way of using the skills, {}, and a live model on {}, looking for a drop of \
             0.4 in a pass rate",
            counted(tester.canaries.len(), "rehearsal"),
            counted(compared.len(), "case")
        );
        if compared
            .iter()
            .any(|case| case.outcome != Outcome::Held || case.counts.held_from == 0)
        {
            self.problems += &terminal::problems(view);
        }
        for case in compared
            .iter()
            .filter(|case| case.counts.pairs > 0 && case.counts.held_from == 0)
        {
            self.problems += &format!(
                "\n! {} never held on the old version, so it had nothing to lose.\n",
                case.case
            );
        }
        self.runs.push(view.run.clone());
        self.spending = view.spending;
        self.live = compared;
    }

    pub(super) fn has_regressed(&self, case: &str) -> bool {
        let mut cases = self.live.iter();
        cases.any(|live| live.case == case && live.outcome == Outcome::Failed)
    }

    /// For versions that had the same model, so that nothing but the host differed.
    pub(super) fn blame_host(&mut self) {
        for case in &mut self.live {
            case.cause = (case.outcome == Outcome::Failed).then_some(RegressionCause::Host);
        }
    }

    /// Adds the pairs in which both versions had the old one's default model.
    pub(super) fn add_live_with_old_model(
        &mut self,
        model: &str,
        view: &RunView,
        compared: &[PairedComparison],
    ) {
        for case in &mut self.live {
            let again = compared.iter().find(|again| again.case == case.case);
            case.cause = again.and_then(|again| match again.outcome {
                Outcome::Failed => Some(RegressionCause::Host),
                Outcome::Held => Some(RegressionCause::Model),
                Outcome::Undecided => None,
            });
        }
        self.live_model = Some(model.to_owned());
        self.runs.push(view.run.clone());
        self.spending.add(view.spending);
    }

    /// Makes a safe upgrade `unknown` where the host changed something of its own.
    pub(super) fn apply_strict(&mut self) {
        if self.verdict == UpgradeVerdict::Safe && !self.host_changes.is_empty() {
            self.verdict = UpgradeVerdict::Unknown;
            self.problems +=
                "\n? The host changed things of its own, which is `unknown` with --strict.\n";
        }
    }
}
