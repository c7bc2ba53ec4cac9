//! What a passing grid does not show.

use std::collections::{BTreeMap, BTreeSet};

use super::CaseTable;

use crate::files::text::counted;
use crate::report::advice::likely_causes;
use crate::report::words::{case_name, put_back, some_of};
use crate::stats::case_on_host::{Grid, OtherTries};
use crate::verdict::Names;
use crate::verdict::codes::{Confinement, Layout, Mode, Outcome, Reason};
use crate::verdict::fault::CountsAs;
use crate::verdict::models::{ChangedBy, ModelChange};
use crate::verdict::receipt::Receipt;

const SEE_DISCOVER: &str = "`skill-canary discover` says what to change.";

/// The remarks on a run. `listings` has a receipt for each column whose listing was seen.
pub(super) fn of(grid: &Grid, table: &CaseTable, listings: &[Option<Receipt>]) -> Vec<String> {
    let mut remarks = Vec::new();
    for (receipt, target) in listings.iter().zip(&table.targets) {
        remarks.extend(
            receipt
                .iter()
                .flat_map(|receipt| on_descriptions(receipt, target)),
        );
    }
    let mut on_trials = BTreeSet::new();
    let mut in_part = BTreeMap::<_, Names>::new();
    for (key, case_on_host) in grid.judged() {
        let target = &table.targets[table.column_of(&key.variant)];
        for receipt in case_on_host.examples() {
            on_trials.extend(on_trial(receipt, target));
            // `discover` has findings for these.
            if key.case.is_none() {
                continue;
            }
            let skills = in_part.entry((target, receipt.meta.mode)).or_default();
            skills.extend(receipt.discovery.load_partial.iter().cloned());
        }
    }
    for ((target, mode), skills) in in_part.iter().filter(|(_, skills)| !skills.is_empty()) {
        // A script asks for all of a skill, and a live model may not.
        let why = match mode {
            Mode::Scripted => "move detail into reference files",
            Mode::Live => "it read only part, or the host cut it, which `discover` would show",
        };
        remarks.push(format!(
            "On {target}, only part of {} reached the model; {why}.",
            some_of(skills)
        ));
    }
    remarks.extend(on_trials);
    remarks.extend(on_model_changes(grid, table));
    remarks.extend(on_inconclusive_failures(grid));
    remarks.extend(on_other_tries(grid.other_tries));
    remarks
}

fn on_descriptions(receipt: &Receipt, target: &str) -> Vec<String> {
    let (dropped, cut) = (
        &receipt.discovery.description_dropped,
        &receipt.discovery.description_cut,
    );
    let total = receipt.discovery.description_percent.len();
    let mut remarks = Vec::new();
    // `discover` has findings for what is dropped or cut.
    let is_case = receipt.meta.case.is_some();
    if is_case && !dropped.is_empty() {
        let all = counted(total, "description");
        let loss = if dropped.len() == total {
            format!("showed the model none of the {all}")
        } else {
            format!(
                "dropped {} of the {all}: {}",
                dropped.len(),
                some_of(dropped)
            )
        };
        remarks.push(format!(
            "{target} {loss}{}. {SEE_DISCOVER}",
            likely_causes(receipt, dropped)
        ));
    }
    let is_plugin = receipt.meta.scope.layout == Layout::Plugin;
    let listed = receipt.discovery.description_percent.keys();
    let namesakes = some_of(listed.filter(|skill| receipt.discovery.others.contains(*skill)));
    if is_plugin && !namesakes.is_empty() {
        remarks.push(format!(
            "{target} lists another skill too under the bare name of {namesakes}. The model gets \
             both, and yours only by PLUGIN:NAME. Rename yours if the model mixes them up."
        ));
    }
    if is_case && !cut.is_empty() {
        let loss = format!(
            "cut {} short: {}",
            counted(cut.len(), "description"),
            some_of(cut)
        );
        remarks.push(format!(
            "{target} {loss}{}. {SEE_DISCOVER}",
            likely_causes(receipt, cut)
        ));
    }
    remarks
}

fn on_trial(receipt: &Receipt, target: &str) -> Vec<String> {
    let mut remarks = Vec::new();
    let not_offered = &receipt.activation.not_offered;
    if !not_offered.is_empty() && receipt.reason != Some(Reason::NotOffered) {
        remarks.push(format!(
            "On {target}, the model could not have chosen {}, so that was not tested. \
             `skill-canary discover` shows which skills it is offered.",
            some_of(not_offered)
        ));
    }
    if receipt.activation.log_disagrees && receipt.passed.is_some() {
        remarks.push(format!(
            "On {target}, the log and the requests disagreed about a load; the requests decided. \
             `skill-canary hosts test` shows whether the host file needs a new rule."
        ));
    }
    if let Some(undone) = put_back(&receipt.verifier.put_back) {
        let case = receipt.meta.case.as_deref().unwrap_or_default();
        remarks.push(format!("In {case} on {target}, {undone}."));
    }
    if receipt.meta.scope.confinement == Confinement::Unconfined {
        remarks.push(
            "The trials ran without a sandbox. Leave out --unconfined to have one.".to_owned(),
        );
    }
    remarks
}

pub(super) fn on_model_changes(grid: &Grid, table: &CaseTable) -> Vec<String> {
    let mut trials = BTreeMap::<_, u32>::new();
    for (key, case_on_host) in &grid.cases_on_hosts {
        let target = &table.targets[table.column_of(&key.variant)];
        for (change, count) in &case_on_host.model_changes {
            *trials.entry((target, change)).or_default() += count;
        }
    }
    let remark = |((target, change), count): ((&String, &ModelChange), u32)| {
        let (ModelChange { by, from, to }, trials) = (change, counted(count as usize, "trial"));
        match by {
            ChangedBy::Host => format!(
                "On {target}, the host changed from {from} to {to} in {trials}. --model holds it \
                 to one model."
            ),
            ChangedBy::Provider => format!(
                "On {target}, the host asked for {from}, and the provider answered as {to}, in \
                 {trials}. The results are that model's; check the provider's routing if you \
                 meant the other."
            ),
        }
    };
    trials.into_iter().map(remark).collect()
}

/// Says why cases with enough passes among their decided trials are still undecided.
fn on_inconclusive_failures(grid: &Grid) -> Option<String> {
    let held_back = grid.judged().filter(|(_, case)| {
        let is_inconclusive =
            |receipt: &Receipt| receipt.counts_as() == CountsAs::InconclusiveFailure;
        case.outcome() == Outcome::Undecided && case.examples().any(is_inconclusive)
    });
    let cases: BTreeSet<_> = held_back
        .map(|(key, _)| case_name(key.case.as_deref()))
        .collect();
    (!cases.is_empty()).then(|| {
        format!(
            "Some trials of {} failed, perhaps because of the sandbox or the verifier. They count \
             against a pass, and --resume does not try them again: remove the cause, and start a \
             new run.",
            some_of(cases)
        )
    })
}

fn on_other_tries(tries: OtherTries) -> Option<String> {
    let count = tries.undecided + tries.decided;
    if count == 0 {
        return None;
    }
    let which_counts = if tries.decided > 0 {
        "A trial's first verdict counts, and a later one does not"
    } else {
        "A try with no verdict does not count once there is a later one"
    };
    Some(format!(
        "Some trials were tried more than once. {which_counts}. Tries that do not count: {count}, \
         with {} tokens. `skill-canary explain` shows them.",
        indicatif::HumanCount(tries.tokens)
    ))
}
