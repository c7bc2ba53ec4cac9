//! `diff`: the check of an upgrade, between two revisions of the collection.

mod affected;
mod base;
mod leftovers;
mod result;
mod skills;

use std::sync::Arc;

use anyhow::Result;

use super::Invocation;
use super::session::Revision;
use super::sides::{Side, SideTester};
use crate::case::Case;
use crate::checks::Depth;
use crate::facts::compare::Sides;
use crate::files::text::counted;
use crate::report::comparison::{ComparisonView, on_host};
use crate::run::pairs::Pooling;
use crate::trial::TrialKind;
use crate::verdict::Names;
use crate::verdict::codes::{Mode, Outcome};
pub use result::DiffResult;
use result::ListingSize;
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
    /// A new warning fails the comparison too.
    pub strict: bool,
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

    let mut tester = SideTester::open_on(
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
    let mut result = DiffResult {
        comparison: ComparisonView::new(invocation.options.is_verbose),
        base: base.name.clone(),
        skills,
        listings: Vec::new(),
        cases_not_compared: for_new_skills.iter().map(|case| case.id.clone()).collect(),
        cases_skipped: Names::new(),
    };
    let mut for_pairs = cases;
    if request.live && !request.all_cases {
        let sides = [&base.sources, &head.sources];
        let skipped = affected::take_unaffected(&mut for_pairs, &result.skills, sides)?;
        result.cases_skipped = skipped;
    }
    for choice in choices {
        tester.choice = choice;
        let [old, new] =
            compare_scripted(&mut tester, [&base, &head], request, &mut result).await?;
        if !request.live {
            continue;
        }
        if old.facts.shows_a_skill() && new.facts.shows_a_skill() {
            let view = &mut result.comparison;
            compare_live(&tester, [&base, &head], &for_pairs, &new.name(), view).await?;
        } else if !for_pairs.is_empty() {
            let why = format!(
                "{} did not show a skill on both revisions, so no live model was asked.",
                new.name()
            );
            result.comparison.explain(Some(Outcome::Undecided), why);
            result.comparison.add_outcome(Outcome::Undecided);
        }
    }
    Ok(result)
}

/// Tests both revisions on the tester's host, and adds what they show to the result.
async fn compare_scripted(
    tester: &mut SideTester<'_>,
    [base, head]: [&Revision; 2],
    request: &DiffRequest,
    result: &mut DiffResult,
) -> Result<[Side; 2]> {
    // An error that the base has too is no loss, and must not keep the rest from being compared.
    tester.session.allows_invalid = true;
    let old = tester
        .test_revision(&tester.choice.release, Some(base))
        .await?;
    tester.choice.release = old.fixed(&tester.choice.release)?;
    let mut new = tester
        .test_revision(&tester.choice.release, Some(head))
        .await?;
    tester.session.allows_invalid = false;

    leftovers::add_faults(&result.skills, &old.facts, &mut new.facts);
    new.facts.waive(&tester.session.invocation.options.waivers);
    result
        .comparison
        .add_sides([&old, &new], Sides::Revisions, request.strict);
    let size = ListingSize {
        chars_from: old.listing_chars(),
        chars_to: new.listing_chars(),
    };
    result.listings.extend(on_host(&new.name(), [size]));
    Ok([old, new])
}

/// Runs these cases in pairs on the tester's host, and adds what they show to the result.
async fn compare_live(
    tester: &SideTester<'_>,
    revisions: [&Revision; 2],
    cases: &[Arc<Case>],
    target: &str,
    result: &mut ComparisonView,
) -> Result<()> {
    let session = &tester.session;
    if cases.is_empty() {
        result.explain(
            None,
            "No case is about a changed skill or its rivals, so no live model was asked.",
        );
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
    result.add_live(target, tester.run_pairs(&plan, Pooling::BySkill).await?);
    Ok(())
}
