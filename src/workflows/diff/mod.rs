//! `diff`: the check of an upgrade, between two revisions of the collection.

mod affected;
mod base;
mod result;
mod skills;
mod text;

use std::sync::Arc;

use anyhow::Result;

use super::comparison::ScriptedComparison;
use super::session::Revision;
use super::versions::VersionTester;
use super::{Invocation, report};
use crate::case::Case;
use crate::files::text::counted;
use crate::run::pairs::{self, Pooling};
use crate::trial::TrialKind;
use crate::verdict::codes::Mode;
use crate::ways::Depth;
pub use result::DiffResult;
use skills::SkillChanges;

/// What a receipt calls the revision that is being checked.
const HEAD: &str = "head";

pub struct DiffRequest {
    /// Anything that git takes for a commit.
    pub base: String,
    /// Also compare a live model's results on both.
    pub live: bool,
    /// Do that for every case, whatever has changed.
    pub all_cases: bool,
}

pub async fn diff(invocation: &Invocation<'_>, request: &DiffRequest) -> Result<DiffResult> {
    invocation.warn_of_withheld();
    let mut collection = invocation.collection()?;
    let base = base::read(invocation, &request.base)?;
    let skills = SkillChanges::between(&base.sources.collection, &collection);
    let mode = if request.live {
        Mode::Live
    } else {
        Mode::Scripted
    };
    let choices = invocation.choices(&collection, mode)?;
    let cases = invocation
        .cases(&mut collection, mode)?
        .into_iter()
        .map(Arc::new);
    // A case about a new skill has nothing to be compared with.
    let (cases, for_new_skills): (Vec<_>, Vec<_>) =
        cases.partition(|case| !skills.needs_a_new_one(case));
    let mut canaries = cases.clone();
    if request.live {
        canaries.retain(|case| case.work().is_asked_for());
    }

    let mut tester = VersionTester::open_on(
        invocation,
        choices[0].clone(),
        collection,
        canaries,
        Depth::Everything,
    )
    .await?;
    let head = Revision {
        name: HEAD.to_owned(),
        sources: tester.session.sources().clone(),
    };
    let mut result = DiffResult::new(&base.name, skills, &for_new_skills);
    let mut for_pairs = cases;
    if request.live && !request.all_cases {
        let sides = [&base.sources, &head.sources];
        let skipped = affected::take_unaffected(&mut for_pairs, &result.skills, sides)?;
        result.cases_skipped = skipped;
    }
    for choice in choices {
        tester.choice = choice;
        let old = tester
            .test_revision(&tester.choice.release, Some(&base))
            .await?;
        tester.choice.release = old.fixed(&tester.choice.release)?;
        let new = tester
            .test_revision(&tester.choice.release, Some(&head))
            .await?;
        let comparison = ScriptedComparison::of(&old, &new, tester.session.collection());
        let target = result.add_scripted(comparison, [&old, &new]);
        if request.live && old.shows_a_skill() && new.shows_a_skill() {
            compare_live(&tester, [&base, &head], &for_pairs, &target, &mut result).await?;
        }
    }
    Ok(result)
}

/// Runs these cases in pairs on the tester's host, and adds what they show to the result.
async fn compare_live(
    tester: &VersionTester<'_>,
    revisions: [&Revision; 2],
    cases: &[Arc<Case>],
    target: &str,
    result: &mut DiffResult,
) -> Result<()> {
    let session = &tester.session;
    if cases.is_empty() {
        result.note_no_case();
        return Ok(());
    }
    let named: Vec<_> = cases.iter().map(Arc::as_ref).collect();
    let choices = [tester.choice.clone()];
    let mut targets = Vec::new();
    for revision in revisions {
        let mut resolver = session.resolver_at(Mode::Live, &named, Some(revision));
        targets.extend(resolver.targets(&choices).await?);
    }
    let plan = session.plan(
        Mode::Live,
        targets,
        cases.iter().cloned().map(TrialKind::Case).collect(),
    );
    session.invocation.console.note(&format!(
        "Run {}: {} on both revisions, live, in pairs until there are enough for a verdict",
        plan.run,
        counted(cases.len(), "case")
    ));
    session.announce(&plan)?;
    session.cap_tokens_of_pairs(&plan);
    let run = session.run_with(&tester.store, &plan, async |runner| {
        pairs::run(runner, Pooling::BySkill).await
    });
    let (data, compared) = run.await?;
    result.add_live(target, compared, &report::view_of(&tester.store, data));
    Ok(())
}
