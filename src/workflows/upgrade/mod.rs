//! `upgrade`: is a new version of a host safe for this collection?
//!
//! Both versions get the same scripted launches, and their facts are compared. With `--live` the
//! cases then run in pairs. Where one regresses and the default model has changed too, it runs
//! again with the old model, to tell the two causes apart. Where both versions turn out to be the
//! same, nothing is launched. `result` words it all.

mod result;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::comparison::LiveRun;
use super::plan::PlanResult;
use super::sides::{Side, SideTester, only_choice};
use super::{Invocation, host_changes};
use crate::case::Case;
use crate::checks::Depth;
use crate::config::Repeat;
use crate::facts::compare::Sides;
use crate::files::text::counted;
use crate::host::spec::Release;
use crate::report::comparison::ComparisonView;
use crate::run::matrix::Choice;
use crate::run::pairs::{Pooling, RegressionCause};
use crate::run::plan::Plan;
use crate::run::targets::Effort;
use crate::stats::sequential::StoppingRule;
use crate::trial::TrialKind;
use crate::verdict::codes::{Mode, Outcome};
pub use result::UpgradeResult;

pub struct UpgradeRequest {
    pub from: Release,
    pub to: Release,
    /// Also compare a live model's results on both.
    pub live: bool,
    /// A change of the host's own makes the verdict `unknown`, unless a live model has been tried.
    pub strict: bool,
}

/// What a check of an upgrade is about to run.
struct Prepared<'a> {
    tester: SideTester<'a>,
    /// The host for `--live`, and its cases.
    live: Option<(Choice<'a>, Vec<Arc<Case>>)>,
}

pub async fn upgrade(
    invocation: &Invocation<'_>,
    request: &UpgradeRequest,
) -> Result<UpgradeResult> {
    let Prepared { tester, live } = prepare(invocation, request).await?;
    let old_plans = tester.plans(&request.from, Effort::Install, None).await?;
    let old_target = &old_plans[0].targets[0];
    // Without an install, the launches say what is wrong, and the verdict is `unknown`.
    if old_target.install.is_ok() && is_same_build(&tester, request, &old_target.version).await? {
        let host = &tester.choice.file.name;
        return Ok(UpgradeResult::of_same_version(
            host,
            &old_target.version,
            invocation.options,
        ));
    }
    let old = tester.test_planned(&old_plans).await?;
    let new = tester.test(&request.to).await?;
    let mut comparison = ComparisonView::new(invocation.options.is_verbose);
    comparison.add_sides([&old, &new], Sides::HostVersions, false);
    let rehearsals = counted(tester.canaries.len(), "rehearsal");
    let mut result = UpgradeResult {
        comparison,
        host: tester.choice.file.name.clone(),
        from: old.version.clone(),
        to: new.version.clone(),
        same_version: false,
        covered: format!(
            "every check and {rehearsals} with a scripted model: what the host \
             sends, not a model's choices"
        ),
        host_changes: host_changes::between(&old, &new, tester.session.collection()),
        live_model: None,
    };
    let comparison = &mut result.comparison;
    let installed = tester.session.collection().installed_for(&result.host);
    if let Some(why) = installed.and_then(|installed| installed.untested()) {
        comparison.explain(Some(Outcome::Undecided), &why);
        comparison.add_outcome(Outcome::Undecided);
    }
    if !old.facts.shows_a_skill() {
        let why = "The old version showed no skill, so there is nothing to compare with.";
        comparison.explain(Some(Outcome::Undecided), why);
        comparison.explain_side(&old);
        comparison.add_outcome(Outcome::Undecided);
    } else if let Some((choice, cases)) = live {
        result.covered = format!(
            "every check, {rehearsals}, and a live model on {}, looking for a drop \
             of 0.4 in a pass rate",
            counted(cases.len(), "case")
        );
        let releases = [old.fixed(&request.from)?, new.fixed(&request.to)?];
        compare_live(
            &tester,
            (choice, cases),
            [&old, &new],
            releases,
            &mut result,
        )
        .await?;
    } else if request.strict && !result.host_changes.is_empty() {
        let why = "The host itself has changed, which is `unknown` with --strict.";
        comparison.explain(Some(Outcome::Undecided), why);
        comparison.add_outcome(Outcome::Undecided);
    }
    Ok(result)
}

/// Whether `--to` names what `--from` does, which is at `old_version`. Downloads nothing.
async fn is_same_build(
    tester: &SideTester<'_>,
    request: &UpgradeRequest,
    old_version: &str,
) -> Result<bool> {
    let effort = match (&request.from, &request.to) {
        (from, to) if from == to => return Ok(true),
        // A build of the user's own may differ from the release whose number it gives.
        (Release::Executable(_), _) | (_, Release::Executable(_)) => return Ok(false),
        (_, Release::Exact(version)) => return Ok(version.to_string() == old_version),
        (_, Release::Latest) => Effort::ResolveVersions,
        (_, Release::Installed) => Effort::Install,
    };
    let plans = tester.plans(&request.to, effort, None).await?;
    Ok(plans[0].targets[0].version == old_version)
}

/// Runs the cases in pairs on both releases, and finds what caused each regression.
async fn compare_live(
    tester: &SideTester<'_>,
    (choice, mut cases): (Choice<'_>, Vec<Arc<Case>>),
    [old, new]: [&Side; 2],
    releases: [Release; 2],
    result: &mut UpgradeResult,
) -> Result<()> {
    let run_pairs = async |choice: &Choice<'_>, cases| {
        let (plan, _) = live_plan(tester, choice, releases.clone(), cases, Effort::Install).await?;
        tester.run_pairs(&plan, Pooling::EachCaseAlone).await
    };
    // Unless the user names a model, each version takes its own default, as it will for them.
    let live = run_pairs(&choice, cases.clone()).await?;
    cases.retain(|case| outcome_of(&live, &case.id) == Outcome::Failed);
    result.comparison.add_live(&new.name(), live);
    match old.model() {
        _ if cases.is_empty() => {}
        None => result.add_causes(|_| None),
        model if model == new.model() => result.add_causes(|_| Some(RegressionCause::Host)),
        Some(model) => {
            // The model is to blame where the regression goes away with the old one put back.
            result.live_model = Some(model.to_owned());
            let model = result.live_model.clone();
            let again = run_pairs(&Choice { model, ..choice }, cases).await?;
            result.comparison.add_cost_of(&again.view);
            result.add_causes(|case| match outcome_of(&again, case) {
                Outcome::Failed => Some(RegressionCause::Host),
                Outcome::Passed => Some(RegressionCause::Model),
                Outcome::Undecided => None,
            });
        }
    }
    Ok(())
}

fn outcome_of(live: &LiveRun, case: &str) -> Outcome {
    let compared = live.cases.iter().find(|one| one.case == case);
    compared.map_or(Outcome::Undecided, |one| one.outcome)
}

/// The plan of the live pairs, at their most, or without `--live` that of the scripted trials.
pub async fn dry_run(invocation: &Invocation<'_>, request: &UpgradeRequest) -> Result<PlanResult> {
    let Prepared { tester, live } = prepare(invocation, request).await?;
    let (plan, max_tokens) = match live {
        Some((choice, cases)) => {
            let releases = [request.from.clone(), request.to.clone()];
            let (mut plan, cap) =
                live_plan(&tester, &choice, releases, cases, Effort::ResolveVersions).await?;
            let most_pairs = NonZero::new(StoppingRule::for_suite(plan.rows.len()).most_pairs);
            plan.repeats = most_pairs.map_or(Repeat::ONCE, Repeat::Times);
            (plan, Some(cap))
        }
        None => {
            let mut old = tester
                .plans(&request.from, Effort::ResolveVersions, None)
                .await?
                .swap_remove(0);
            let new = tester
                .plans(&request.to, Effort::ResolveVersions, None)
                .await?
                .swap_remove(0);
            old.targets.extend(new.targets);
            (
                tester.session.plan(Mode::Scripted, old.targets, old.rows),
                None,
            )
        }
    };
    // A dry run starts no host, so it does not know the version of one that is installed.
    let old_version = &plan.targets[0].version;
    if request.to != Release::Installed && is_same_build(&tester, request, old_version).await? {
        let note =
            format!("Both are {old_version}, so without --dry-run nothing would be launched.");
        invocation.console.note(&note);
    }
    let slots: Vec<_> = plan.slots().collect();
    let is_valid = tester.session.collection().fault().is_none();
    let read = |store: &_| PlanResult::new(&plan, &slots, BTreeMap::new(), Some(store), is_valid);
    let mut result = tester.store.call_blocking(read)?;
    result.max_tokens = max_tokens;
    Ok(result)
}

async fn prepare<'a>(
    invocation: &'a Invocation<'a>,
    request: &UpgradeRequest,
) -> Result<Prepared<'a>> {
    invocation.warn_of_withheld();
    let mut collection = invocation.collection()?;
    let mode = if request.live {
        Mode::Live
    } else {
        Mode::Scripted
    };
    let mut choice = None;
    if request.live {
        choice = Some(only_choice(invocation, mode)?);
    }
    let cases = invocation.cases(&mut collection, mode)?;
    if request.live {
        invocation.prepare_for_live_model(&mut collection, &cases)?;
    }
    let cases: Vec<_> = cases.into_iter().map(Arc::new).collect();
    ensure!(
        !request.live || !cases.is_empty(),
        "--live needs a canary or a case file; `skill-canary init` writes a first canary"
    );
    let mut canaries = cases.clone();
    if request.live {
        canaries.retain(|case| case.work().is_asked_for());
    }
    let tester = SideTester::open(invocation, collection, canaries, Depth::Everything).await?;
    tester.refuse_if_unusable([&request.from, &request.to])?;
    Ok(Prepared {
        tester,
        live: choice.map(|choice| (choice, cases)),
    })
}

/// The plan of the live pairs, announced, and the cap on its tokens.
async fn live_plan(
    tester: &SideTester<'_>,
    choice: &Choice<'_>,
    releases: [Release; 2],
    cases: Vec<Arc<Case>>,
    effort: Effort,
) -> Result<(Plan, u64)> {
    let session = &tester.session;
    let named: Vec<_> = cases.iter().map(Arc::as_ref).collect();
    let mut resolver = session.resolver(Mode::Live, &named);
    resolver.effort = resolver.effort.min(effort);
    let mut targets = Vec::new();
    for release in releases {
        let choice = Choice {
            release,
            ..choice.clone()
        };
        targets.extend(resolver.targets(&[choice]).await?);
    }
    let version = &targets[0].version;
    ensure!(
        *version != targets[1].version || effort != Effort::Install,
        "both say that they are version {version}, and live trials tell the two sides apart by \
         that. Leave out --live, or name another version with --to"
    );
    let plan = session.plan(
        Mode::Live,
        targets,
        cases.into_iter().map(TrialKind::Case).collect(),
    );
    let most_pairs = StoppingRule::for_suite(plan.rows.len()).most_pairs;
    let cases = counted(plan.rows.len(), "case");
    let what = format!("{cases} on both versions, live, up to {most_pairs} pairs each");
    session.announce_run(&plan, &what)?;
    let cap = session.cap_tokens_of_pairs(&plan);
    Ok((plan, cap))
}
