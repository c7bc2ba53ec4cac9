//! `--repeat auto`: giving each case trials until they settle it.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::plan::Slot;
use super::runner::Runner;
use crate::stats::auto_repeat::MOST_TRIALS;
use crate::store::RunProgress;
use crate::verdict::fault::FaultKind;

/// After this many trials with no verdict, more would hardly bring one. `--resume` tries again.
const MOST_UNDECIDED: u32 = 2;

/// Settles the case of each of these slots. `stored` is what an earlier command has done of the
/// run.
pub async fn run(runner: &Runner<'_>, cases_on_hosts: &[Slot], stored: &RunProgress) -> Result<()> {
    runner.config.listener.planned(cases_on_hosts.len() as u64);
    let cases_on_hosts =
        stream::iter(cases_on_hosts).map(|slot| run_case_on_host(runner, *slot, stored));
    let results: Vec<_> = cases_on_hosts
        .buffer_unordered(runner.config.jobs)
        .collect()
        .await;
    results.into_iter().collect()
}

/// Gives one case trials until it has a verdict, or no more are of use.
async fn run_case_on_host(runner: &Runner<'_>, slot: Slot, stored: &RunProgress) -> Result<()> {
    let (key, rule) = (runner.plan.case_on_host_key(slot), runner.plan.rule(slot));
    let mut progress = stored.of(&key).cloned().unwrap_or_default();
    // The trials that have no verdict are tried again before any is added.
    let mut open: BTreeSet<_> = (1..=MOST_TRIALS)
        .filter(|trial| !progress.is_final(*trial))
        .collect();
    let (mut undecided, mut is_first) = (0, true);
    while progress.needs_another_trial(rule)
        && undecided < MOST_UNDECIDED
        && let Some(trial) = open.pop_first()
    {
        // `run` has already counted each case's first trial.
        if !is_first {
            runner.config.listener.planned(1);
        }
        is_first = false;
        let receipt = runner.trial(Slot { trial, ..slot }, |_| {}).await?;
        progress.add(trial, receipt.counts_as());
        undecided += u32::from(receipt.passed.is_none());
        // What kept this trial from its model would keep the next from it too.
        let was_not_launched = receipt.passed.is_none() && !receipt.was_launched();
        if was_not_launched || matches!(receipt.fault(), FaultKind::Run | FaultKind::Account) {
            break;
        }
    }
    Ok(())
}
