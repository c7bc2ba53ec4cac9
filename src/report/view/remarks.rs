//! What a passing grid does not show.

use std::collections::BTreeSet;

use crate::files::text::counted;
use crate::report::advice::likely_causes;
use crate::report::words::some_of;
use crate::stats::cell::{Grid, OtherTries};
use crate::verdict::codes::{Confinement, Mode, Reason};
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::Labels;

/// The remarks on a run. `listings` has a receipt for each target whose listing was seen.
pub(super) fn of(grid: &Grid, labels: &Labels, listings: &[Option<&Receipt>]) -> Vec<String> {
    let mut remarks = Vec::new();
    for receipt in listings.iter().flatten() {
        remarks.extend(on_descriptions(
            receipt,
            &labels.get(&receipt.meta.variant()),
        ));
    }
    let mut on_trials = BTreeSet::new();
    for (key, cell) in grid.judged() {
        let target = labels.get(&key.variant);
        on_trials.extend(
            cell.examples()
                .flat_map(|receipt| on_trial(receipt, &target)),
        );
    }
    remarks.extend(on_trials);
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
    if !dropped.is_empty() {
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
            "{target} {loss}{}.",
            likely_causes(receipt, dropped)
        ));
    }
    if !cut.is_empty() {
        let loss = format!(
            "cut {} short: {}",
            counted(cut.len(), "description"),
            some_of(cut)
        );
        remarks.push(format!("{target} {loss}{}.", likely_causes(receipt, cut)));
    }
    remarks
}

fn on_trial(receipt: &Receipt, target: &str) -> Vec<String> {
    let mut remarks = Vec::new();
    let (partial, not_offered) = (
        &receipt.discovery.load_partial,
        &receipt.activation.not_offered,
    );
    if !partial.is_empty() {
        // A script asks for all of a skill, and a live model may not.
        let why = match receipt.meta.mode {
            Mode::Scripted => "move detail into reference files",
            Mode::Live => "it read only part, or the host cut it, which `discover` would show",
        };
        remarks.push(format!(
            "On {target}, only part of {} reached the model; {why}.",
            some_of(partial)
        ));
    }
    if !not_offered.is_empty() && receipt.reason != Some(Reason::NotOffered) {
        remarks.push(format!(
            "On {target}, the model could not have chosen {}, so that was not tested.",
            some_of(not_offered)
        ));
    }
    if receipt.activation.log_disagrees && receipt.held.is_some() {
        remarks.push(format!(
            "On {target}, the log and the requests disagreed about a load; the requests decided."
        ));
    }
    if receipt.meta.scope.confinement == Confinement::Unconfined {
        remarks.push("The trials ran without a sandbox.".to_owned());
    }
    remarks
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
