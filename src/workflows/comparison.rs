//! Filling the result of a comparison from two tested sides, and from pairs of live trials.

use std::collections::BTreeSet;

use super::sides::{Side, SideTester};
use crate::facts::compare::{Change, Comparison, Difference, Sides};
use crate::facts::{Code, Fact, Fault, Key};
use crate::report::RunView;
use crate::report::comparison::{ComparisonView, on_host};
use crate::report::lost_cases::{self, LostCase};
use crate::report::note::Note;
use crate::report::view::LayerMark;
use crate::report::words::some_of;
use crate::run::pairs::{self, PairedComparison, Pooling};
use crate::run::plan::Plan;
use crate::run::runner::Runner;
use crate::store::Store;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::{Layer, Outcome};
use crate::verdict::coverage::{Gap, NotCovered};
use crate::verdict::finding::FindingCode;

/// Compares the facts of two sides.
pub fn compare<'a>(old: &'a Side, new: &'a Side, sides: Sides) -> Comparison<'a> {
    let mut comparison = Comparison::of(&old.facts, &new.facts, sides);
    // A signed-in user has a larger budget than this version gives behind our gateway.
    if sides == Sides::HostVersions && new.gateway_gaps().shrink_listing {
        comparison.downgrade_losses(|key, fault| is_lost_to_the_budget(new, key, fault));
    }
    comparison
}

fn is_lost_to_the_budget(side: &Side, key: &Key, fault: &Fault) -> bool {
    let has_own_cause = side.targets.iter().any(|target| {
        let skill = target.set_up.collection().skills.get(&key.subject.name);
        skill.is_some_and(|skill| !skill.quirks.is_disjoint(&target.host.skills.cuts))
    });
    match fault.code {
        Code::Seen(FindingCode::DescriptionDropped) => true,
        Code::Seen(FindingCode::DescriptionCut) => !has_own_cause,
        _ => false,
    }
}

impl ComparisonView {
    /// Adds what the scripts showed on one host. With `is_strict`, a new warning fails too.
    pub(super) fn add_sides(&mut self, [old, new]: [&Side; 2], sides: Sides, is_strict: bool) {
        let comparison = compare(old, new, sides);
        let (host, target) = (&new.targets[0].variant.host, new.name());
        // What `check` has read is the same on every host, and is given for the first.
        let is_first_host = self.runs.is_empty() && self.changes.is_empty();
        let mut changes = comparison.changes();
        changes.retain(|change| is_first_host || change.check_kind != Some(CheckKind::Validation));
        self.changes.extend(on_host(&target, changes));
        for (notes, difference) in [
            (&mut self.findings, Difference::NewWarning),
            (&mut self.already_broken, Difference::StillBroken),
        ] {
            let keys = comparison.keys(difference);
            let keys = keys.filter(|key| is_first_host || key.check_kind != CheckKind::Validation);
            let found = keys.filter_map(|key| Note::of_key(&new.facts, key));
            notes.extend(found.map(|note| note.on(host, &target)));
        }
        self.removed
            .extend(comparison.removed().map(ToString::to_string));
        // A part that is another host's is covered where that host is compared too.
        let (mut gaps, earlier) = (new.not_covered(), std::mem::take(&mut self.not_covered));
        let is_for_another_host = |gap: &NotCovered| gap.why == Gap::ForAnotherHost;
        gaps.retain(|gap| !is_for_another_host(gap) || is_first_host || earlier.contains(gap));
        self.not_covered
            .extend(earlier.into_iter().filter(|gap| !is_for_another_host(gap)));
        self.not_covered.extend(gaps);
        self.not_covered.extend(old.gateway_gaps().not_covered);
        self.sampled
            .extend(new.views.iter().flat_map(|view| view.sampled.clone()));
        self.runs
            .extend([old, new].iter().flat_map(|side| side.runs()));

        self.add_outcome(comparison.outcome(is_strict));
        if self.not_covered.iter().any(NotCovered::leaves_undecided) {
            self.add_outcome(Outcome::Undecided);
        }
        self.explain_unknowns(&comparison, [old, new]);
        if comparison
            .keys(Difference::Lost)
            .any(|key| key.check_kind == CheckKind::Rehearsal)
        {
            for view in &new.views {
                self.explain_cases(view, Outcome::Failed);
            }
        }
    }

    fn explain_unknowns(&mut self, comparison: &Comparison, [old, new]: [&Side; 2]) {
        let is_out_of_reach =
            |key: &&Key| new.facts.get(key) == Some(&Fact::NotObserved(Gap::HostLacks));
        let (out_of_reach, unknown): (Vec<_>, Vec<_>) = comparison
            .keys(Difference::Unknown)
            .partition(is_out_of_reach);
        if !out_of_reach.is_empty() {
            let check_kinds: BTreeSet<_> = out_of_reach.iter().map(|key| key.check_kind).collect();
            let text = format!(
                "These checks passed before, and {} offers no tool for them that a script can \
                 reach: {}. The feature is gone, turned off or renamed: try it by hand. For a new \
                 name, add it to `tools` in the host file.",
                new.name(),
                some_of(check_kinds)
            );
            self.explain(Some(Outcome::Undecided), text);
        }
        if unknown.is_empty() {
            return;
        }
        let check_kinds: BTreeSet<_> = unknown.iter().map(|key| key.check_kind).collect();
        let subjects: BTreeSet<_> = unknown.iter().map(|key| &key.subject).collect();
        let text = format!(
            "On {}, these checks were not seen on both sides: {}, for {}. --keep DIR keeps their launches.",
            new.name(),
            some_of(check_kinds),
            some_of(subjects)
        );
        self.explain(Some(Outcome::Undecided), text);
        self.explain_side(old);
        self.explain_side(new);
    }

    /// Adds why the trials of a side got no verdict, or were not launched.
    pub(super) fn explain_side(&mut self, side: &Side) {
        for problem in side.views.iter().flat_map(|view| &view.problems) {
            if problem.outcome == Outcome::Undecided || !side.was_launched() {
                self.explain(Some(problem.outcome), problem.in_a_sentence());
            }
        }
    }

    /// Adds why the trials of some cases had this outcome.
    fn explain_cases(&mut self, view: &RunView, outcome: Outcome) {
        for problem in &view.problems {
            if problem.outcome == outcome && problem.cases.iter().any(|one| one.case.is_some()) {
                self.explain(Some(outcome), problem.in_a_sentence());
            }
        }
    }

    /// Adds what the pairs of one live run showed.
    pub(super) fn add_live(&mut self, target: &str, live: LiveRun) {
        let LiveRun { view, cases, lost } = live;
        let regressions = cases.iter().filter_map(PairedComparison::regression);
        self.changes.extend(on_host(target, regressions));
        let outcomes = cases.iter().map(|case| case.outcome);
        let outcome = Outcome::overall(outcomes.chain([Outcome::Passed]));
        if outcome != Outcome::Passed {
            self.explain_cases(&view, Outcome::Undecided);
        }
        if cases.iter().any(|case| case.outcome == Outcome::Undecided) {
            self.explain_cases(&view, Outcome::Failed);
        }
        self.lost.extend(on_host(target, lost));
        // Where a provider answered as another model, the comparison is not of what was asked for.
        for remark in &view.model_remarks {
            self.explain(None, remark);
        }
        self.live.extend(on_host(target, cases));
        self.add_cost_of(&view);
        self.add_outcome(outcome);
    }

    /// Adds a live run of cases that only the new side can have. One that fails there is a loss,
    /// as any broken part that a change brings in.
    pub(super) fn add_new_cases(&mut self, target: &str, view: &RunView) {
        let failed = view
            .judged()
            .filter(|case| case.counts.outcome == Outcome::Failed && !case.is_accepted);
        let changes = failed.map(|case_on_host| {
            let counts = &case_on_host.counts;
            let to = format!("passed {} of {}", counts.passed, counts.planned);
            let layer = case_on_host
                .layers
                .iter()
                .find(|(_, mark)| *mark == LayerMark::Fail);
            let layer = layer.map_or(Layer::Activation, |(layer, _)| *layer);
            Change::of_live_case(
                counts.case.as_deref().unwrap_or_default(),
                layer,
                ["new".into(), to],
            )
        });
        self.changes.extend(on_host(target, changes));
        if view.outcome != Outcome::Passed {
            self.explain_cases(view, Outcome::Failed);
            self.explain_cases(view, Outcome::Undecided);
        }
        self.add_cost_of(view);
        self.add_outcome(view.outcome);
    }

    pub(super) fn add_cost_of(&mut self, view: &RunView) {
        self.spending.add(view.spending);
        self.runs.push(view.run.clone());
    }
}

/// A finished run of pairs.
pub struct LiveRun {
    pub view: RunView,
    pub cases: Vec<PairedComparison>,
    pub lost: Vec<LostCase>,
}

impl SideTester<'_> {
    /// Runs the cases of a plan in pairs. Its two targets are the old side and the new.
    pub async fn run_pairs(&self, plan: &Plan, pooling: Pooling<'_>) -> anyhow::Result<LiveRun> {
        let drive = async |runner: &Runner| pairs::run(runner, pooling).await;
        let (data, cases) = self.session.run_with(&self.store, plan, drive).await?;
        let kept = self.store.call_blocking(Store::kept_trials);
        let regressed = cases.iter().filter(|case| case.outcome == Outcome::Failed);
        let regressed = regressed.map(|case| &case.case);
        let variants = [0, 1].map(|side| &plan.targets[side].variant);
        Ok(LiveRun {
            lost: lost_cases::in_grid(&data.grid, regressed, variants, &kept),
            view: RunView::new(data, &kept),
            cases,
        })
    }
}
