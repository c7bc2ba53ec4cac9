//! `upgrade`: is a new version of a host safe for this collection?

mod result;
mod text;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::plan::PlanResult;
use super::versions::{VersionTester, only_choice};
use super::{Invocation, report};
use crate::case::Case;
use crate::config::Repeat;
use crate::files::text::counted;
use crate::host::spec::Release;
use crate::report::RunView;
use crate::run::matrix::Choice;
use crate::run::pairs::{self, PairedComparison, Pooling};
use crate::run::plan::Plan;
use crate::run::runner::Runner;
use crate::run::targets::Effort;
use crate::stats::sequential::Rule;
use crate::trial::TrialKind;
use crate::verdict::codes::Mode;
use crate::ways::Depth;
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
    tester: VersionTester<'a>,
    /// The host for `--live`, and its cases.
    live: Option<(Choice<'a>, Vec<Arc<Case>>)>,
}

pub async fn upgrade(
    invocation: &Invocation<'_>,
    request: &UpgradeRequest,
) -> Result<UpgradeResult> {
    let Prepared { tester, live } = prepare(invocation, request).await?;
    let old = tester.test(&request.from).await?;
    let new = tester.test(&request.to).await?;
    let mut result = UpgradeResult::of_scripts(&tester, &old, &new);
    if let Some((choice, cases)) = live
        && old.shows_a_skill()
    {
        let releases = [old.fixed(&request.from)?, new.fixed(&request.to)?];
        // Unless the user names a model, each version takes its own default, as it will for them.
        let (view, compared) = compare_live(&tester, &choice, &releases, cases.clone()).await?;
        result.add_live(&tester, &view, compared);
        let regressed: Vec<_> = cases
            .into_iter()
            .filter(|case| result.has_regressed(&case.id))
            .collect();
        if old.model() == new.model() {
            result.blame_host();
        } else if let Some(model) = old.model()
            && !regressed.is_empty()
        {
            // The model is to blame where the regression goes away with the old one put back.
            let choice = Choice {
                model: Some(model.to_owned()),
                ..choice
            };
            let (view, compared) = compare_live(&tester, &choice, &releases, regressed).await?;
            result.add_live_with_old_model(model, &view, &compared);
        }
    } else if request.strict {
        result.apply_strict();
    }
    Ok(result)
}

/// Runs these cases in pairs on both releases.
async fn compare_live(
    tester: &VersionTester<'_>,
    choice: &Choice<'_>,
    releases: &[Release; 2],
    cases: Vec<Arc<Case>>,
) -> Result<(RunView, Vec<PairedComparison>)> {
    let (plan, _) = live_plan(tester, choice, releases.clone(), cases, Effort::Install).await?;
    let drive = async |runner: &Runner| pairs::run(runner, Pooling::EachCaseAlone).await;
    let (data, compared) = tester.session.run_with(&tester.store, &plan, drive).await?;
    Ok((report::view_of(&tester.store, data), compared))
}

/// The plan of the live pairs, at their most, or without `--live` that of the scripted trials.
pub async fn dry_run(invocation: &Invocation<'_>, request: &UpgradeRequest) -> Result<PlanResult> {
    let Prepared { tester, live } = prepare(invocation, request).await?;
    let (plan, max_tokens) = match live {
        Some((choice, cases)) => {
            let releases = [request.from.clone(), request.to.clone()];
            let (mut plan, cap) =
                live_plan(&tester, &choice, releases, cases, Effort::ResolveVersions).await?;
            let most_pairs = NonZero::new(Rule::for_suite(plan.rows.len()).most_pairs);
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
    let cases: Vec<_> = cases.into_iter().map(Arc::new).collect();
    ensure!(
        !request.live || !cases.is_empty(),
        "--live needs a canary or a case file; `skill-canary init` writes a first canary"
    );
    let mut canaries = cases.clone();
    if request.live {
        canaries.retain(|case| case.work().is_asked_for());
    }
    let tester = VersionTester::open(invocation, collection, canaries, Depth::Everything).await?;
    tester.refuse_if_unusable([&request.from, &request.to])?;
    Ok(Prepared {
        tester,
        live: choice.map(|choice| (choice, cases)),
    })
}

/// The plan of the live pairs, announced, and the cap on its tokens.
async fn live_plan(
    tester: &VersionTester<'_>,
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
        "both are version {version}, so there is nothing to compare live"
    );
    let plan = session.plan(
        Mode::Live,
        targets,
        cases.into_iter().map(TrialKind::Case).collect(),
    );
    let most_pairs = Rule::for_suite(plan.rows.len()).most_pairs;
    session.invocation.console.note(&format!(
        "Run {}: {} on both versions, live, up to {} pairs each",
        plan.run,
        counted(plan.rows.len(), "case"),
        most_pairs
    ));
    session.announce(&plan)?;
    let cap = session.cap_tokens_of_pairs(&plan);
    Ok((plan, cap))
}
