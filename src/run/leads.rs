//! `--repeat auto`: which cases of a plan have been failing, and so need more than one pass.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Slot};
use crate::config::Repeat;
use crate::stats::auto_repeat::{GREATEST_LEAD, NIGHTS_REMEMBERED, TrialProgress, lead_after};
use crate::store::{RunProgress, Store};
use crate::verdict::codes::RunKind;
use crate::verdict::variant::{Variant, VariantLabels};

/// A case that has been failing on a target.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CaseLead {
    pub case: String,
    pub target: String,
    /// By how many its passes must lead its failures.
    pub lead: u32,
}

/// Sets the lead of each case of a night. A case that has a receipt keeps the lead that it began
/// with. The others take that of the plan file, since a shard's store has no history, and without
/// one that of the nights before.
pub fn set(plan: &mut Plan, planned: Option<&[CaseLead]>, store: Option<&Store>) -> Result<()> {
    if plan.repeats != Repeat::Auto || plan.kind != RunKind::Night {
        return Ok(());
    }
    let mut by_name = BTreeMap::new();
    for CaseLead { case, target, lead } in planned.unwrap_or_default() {
        ensure!(
            (1..=GREATEST_LEAD).contains(lead),
            "the plan has a `lead` of {lead}, and one is from 1 to {GREATEST_LEAD}; make the plan \
             again with --dry-run --json"
        );
        by_name.insert((case.clone(), target.clone()), *lead);
    }
    for (slot, name) in named_cases_on_hosts(plan) {
        let key = plan.case_on_host_key(slot);
        let begun = store.map(|store| store.rule_of(&plan.run, &key));
        let lead = match (begun.transpose()?.flatten(), planned, store) {
            (Some(rule), ..) => rule.lead,
            (None, None, Some(store)) => {
                let nights = store.nights_before(&plan.run, &key, NIGHTS_REMEMBERED)?;
                lead_after(&nights, plan.rule(slot).min_pass_rate)
            }
            (None, ..) => by_name.get(&name).copied().unwrap_or(1),
        };
        plan.set_lead(slot, lead);
    }
    Ok(())
}

/// The cases of a plan that need more than one pass.
pub fn of(plan: &Plan) -> Vec<CaseLead> {
    let raised = |(slot, (case, target))| {
        let lead = Some(plan.rule(slot).lead).filter(|lead| *lead > 1)?;
        Some(CaseLead { case, target, lead })
    };
    named_cases_on_hosts(plan)
        .into_iter()
        .filter_map(raised)
        .collect()
}

/// Each slot, as many times as it is run if every trial passes.
pub fn fewest_trials(plan: &Plan, slots: &[Slot], stored: &RunProgress) -> Vec<Slot> {
    if plan.repeats != Repeat::Auto {
        return slots.to_vec();
    }
    let not_begun = TrialProgress::default();
    let trials = slots.iter().flat_map(|slot| {
        let progress = stored
            .of(&plan.case_on_host_key(*slot))
            .unwrap_or(&not_begun);
        std::iter::repeat_n(
            *slot,
            progress.fewest_trials_left(plan.rule(*slot)) as usize,
        )
    });
    trials.collect()
}

/// The first slot of each case on a host, with its ID and its target as asked for: a dry run does
/// not know an installed host's version. Baselines are left out, since they are meant to fail.
fn named_cases_on_hosts(plan: &Plan) -> Vec<(Slot, (String, String))> {
    let variants = plan.targets.iter().map(|target| Variant {
        version_installed: None,
        ..target.variant.clone()
    });
    let variants: Vec<_> = variants.collect();
    let labels = VariantLabels::as_asked(&variants);
    let named = |slot: Slot| {
        let row = Some(&plan.rows[slot.row]).filter(|row| !row.is_baseline())?;
        Some((slot, (row.case_id()?, labels.get(&variants[slot.target]))))
    };
    plan.first_slots().filter_map(named).collect()
}
