//! The live half of `diff`: pairs of trials on both revisions, and the new skills' cases on the
//! head.

use std::sync::Arc;

use anyhow::Result;

use super::affected;
use super::result::DiffResult;
use super::skills::SkillChanges;
use crate::case::Case;
use crate::collection::Collection;
use crate::config::Repeat;
use crate::files::text::counted;
use crate::run::pairs::Pooling;
use crate::run::plan::Plan;
use crate::stats::auto_repeat::MOST_TRIALS;
use crate::trial::TrialKind;
use crate::verdict::Names;
use crate::verdict::codes::Mode;
use crate::workflows::report;
use crate::workflows::session::Revision;
use crate::workflows::sides::SideTester;

pub struct LiveCases {
    base: Revision,
    for_pairs: Vec<Arc<Case>>,
    /// Those of them that get one pair, unless that is lost.
    distant: Names,
    /// The cases about new skills, which the base cannot pass.
    for_head: Vec<Arc<Case>>,
}

impl LiveCases {
    pub fn new(base: Revision, for_pairs: Vec<Case>, for_head: Vec<Arc<Case>>) -> Self {
        Self {
            base,
            for_pairs: for_pairs.into_iter().map(Arc::new).collect(),
            distant: Names::new(),
            for_head,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.for_pairs.is_empty() && self.for_head.is_empty()
    }

    /// Saves tokens on the cases that the changed skills are far from. None is left out, since any
    /// description can take any prompt, and any skill can use another's files.
    pub fn limit_distant_cases(&mut self, skills: &SkillChanges, new: &Collection) {
        self.distant = affected::distant_cases(&self.for_pairs, skills, new);
    }

    /// Runs the cases on the tester's host, and adds what they show to the result.
    pub async fn compare(
        &self,
        tester: &SideTester<'_>,
        head: &Revision,
        target: &str,
        result: &mut DiffResult,
    ) -> Result<()> {
        let session = &tester.session;
        if self.is_empty() {
            let why =
                "There is no case, so no live model was asked. `skill-canary init` writes a first.";
            result.comparison.explain(None, why);
        }
        if !self.for_pairs.is_empty() {
            let how = "on both revisions, live, in pairs until there are enough for a verdict";
            let plan = plan_of(tester, &[&self.base, head], &self.for_pairs, how).await?;
            session.cap_tokens_of_pairs(&plan);
            let distant = &self.distant;
            let live = tester
                .run_pairs(&plan, Pooling::BySkill { distant })
                .await?;
            let has_had_one_pair = |id: &&String| live.cases.iter().all(|case| case.case != **id);
            result
                .cases_skipped
                .extend(distant.iter().filter(has_had_one_pair).cloned());
            result.comparison.add_live(target, live);
        }
        if !self.for_head.is_empty() {
            let how = "about new skills, live, on the head alone";
            let mut plan = plan_of(tester, &[head], &self.for_head, how).await?;
            plan.repeats = Repeat::Auto;
            // A case seldom takes half of the trials that it may.
            let rows = plan.rows.iter();
            session.cap_tokens(
                rows.flat_map(|row| std::iter::repeat_n(row, MOST_TRIALS as usize / 2)),
            );
            let slots: Vec<_> = plan.slots().collect();
            let mut data = session.run_slots(&tester.store, &plan, &slots).await?;
            data.known = session.invocation.options.known.clone();
            result
                .comparison
                .add_new_cases(target, &report::view_of(&tester.store, data));
            result.has_run_new_cases = true;
        }
        Ok(())
    }
}

/// The plan of these cases on these revisions, announced.
async fn plan_of(
    tester: &SideTester<'_>,
    revisions: &[&Revision],
    cases: &[Arc<Case>],
    how: &str,
) -> Result<Plan> {
    let session = &tester.session;
    let named: Vec<_> = cases.iter().map(Arc::as_ref).collect();
    let choices = [tester.choice.clone()];
    let mut targets = Vec::new();
    for revision in revisions {
        let mut resolver = session.resolver_at(Mode::Live, &named, Some(revision));
        targets.extend(resolver.targets(&choices).await?);
    }
    let rows = cases.iter().cloned().map(TrialKind::Case).collect();
    let plan = session.plan(Mode::Live, targets, rows);
    let cases = counted(cases.len(), "case");
    session.announce_run(&plan, &format!("{cases} {how}"))?;
    Ok(plan)
}
