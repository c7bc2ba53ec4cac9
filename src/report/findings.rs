//! What did not hold, grouped by cause, and what was lost on the way to the model.

use std::collections::BTreeMap;

use super::advice::cause_and_next_step;
use super::words::{self, case_name, some_of};
use super::{Notes, Report};
use crate::files::text::counted;
use crate::verdict::Names;
use crate::verdict::changes::Shown;
use crate::verdict::codes::{Outcome, Reason, Status};
use crate::verdict::receipt::Receipt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub outcome: Outcome,
    pub target: String,
    pub ending: String,
    pub cause: String,
    pub next_step: &'static str,
}

impl Problem {
    /// None for a trial that held.
    pub fn of(receipt: &Receipt, notes: &Notes) -> Option<Self> {
        let reason = receipt
            .reason
            .filter(|_| receipt.outcome() != Outcome::Held)?;
        let (mut cause, next_step) = cause_and_next_step(receipt, reason);
        let target = receipt.heading.scope.target();
        if let Some(detail) = notes.details.get(&(receipt.heading.cell(), receipt.reason)) {
            cause += &format!(": {detail}");
        }
        let is_miss = matches!(
            reason,
            Reason::NoSkill
                | Reason::WrongSkill
                | Reason::RejectedSkill
                | Reason::UndeclaredCombination
        );
        let shown = receipt
            .activation
            .expected
            .as_ref()
            .and_then(|skill| receipt.shown(skill));
        if let Some(shown @ (Shown::Dropped | Shown::Cut(_))) = shown.filter(|_| is_miss) {
            cause += &format!(". The host listed the expected skill with its {shown}");
        }
        if reason == Reason::NotDiscovered {
            cause += &notes.causes_of(&target, &receipt.discovery.missing);
        }
        Some(Self {
            outcome: receipt.outcome(),
            target,
            ending: words::ending(receipt),
            cause,
            next_step,
        })
    }
}

impl Notes {
    /// ". Likely cause: ..." for each distinct cause that is known.
    fn causes_of(&self, target: &str, skills: &Names) -> String {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for skill in skills {
            if let Some(cause) = self.causes.get(&(target.to_owned(), skill.clone())) {
                by_cause.entry(cause).or_default().push(skill);
            }
        }
        let sentence = |(cause, these): (&String, Vec<_>)| match these.len() == skills.len() {
            true => format!(". Likely cause: {cause}"),
            false => format!(". Likely cause for {}: {cause}", some_of(these)),
        };
        by_cause.into_iter().map(sentence).collect()
    }
}

impl Report {
    /// Each problem, with the cases that had it.
    pub fn problems(&self) -> Vec<(Problem, String)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (key, cell) in self.judged() {
            for ending in cell.endings.values() {
                let case = case_name(&key.series.case);
                let which = if ending.count == cell.tally.planned {
                    case.to_owned()
                } else {
                    format!("{case} ({} of {})", ending.count, cell.tally.planned)
                };
                if let Some(problem) = Problem::of(&ending.example, &self.notes) {
                    groups.entry(problem).or_default().push(which);
                }
            }
        }
        groups
            .into_iter()
            .map(|(problem, cases)| (problem, some_of(cases)))
            .collect()
    }

    /// For each target, a receipt that saw its listing.
    pub fn listings(&self) -> BTreeMap<String, &Receipt> {
        let receipts = self
            .judged()
            .flat_map(|(_, cell)| cell.endings.values().map(|ending| &ending.example));
        let seen = receipts.filter(|receipt| receipt.discovery.status != Status::Unknown);
        seen.map(|receipt| (receipt.heading.scope.target(), receipt))
            .collect()
    }

    /// What a passing grid does not show.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for (target, receipt) in self.listings() {
            let (seen, total) = (
                &receipt.discovery,
                receipt.discovery.description_percent.len(),
            );
            let (dropped, cut) = (&seen.description_dropped, &seen.description_cut);
            let mut remark = |skills: &Names, what: String| {
                if !skills.is_empty() {
                    remarks.push(format!(
                        "{target} {what}{}.",
                        self.notes.causes_of(&target, skills)
                    ));
                }
            };
            remark(
                dropped,
                match dropped.len() == total {
                    true => format!(
                        "showed the model none of the {}",
                        counted(total, "description")
                    ),
                    false => format!(
                        "dropped {} of the {}: {}",
                        dropped.len(),
                        counted(total, "description"),
                        some_of(dropped)
                    ),
                },
            );
            remark(
                cut,
                format!(
                    "cut {} short: {}",
                    counted(cut.len(), "description"),
                    some_of(cut)
                ),
            );
        }
        let mut more = std::collections::BTreeSet::new();
        for receipt in self
            .judged()
            .flat_map(|(_, cell)| cell.endings.values().map(|ending| &ending.example))
        {
            let (target, partial) = (
                receipt.heading.scope.target(),
                &receipt.discovery.load_partial,
            );
            more.extend((!partial.is_empty()).then(|| {
                format!(
                    "On {target}, only part of {} reached the model; move detail into reference files.",
                    some_of(partial)
                )
            }));
            let disagreed = receipt.activation.log_disagrees && receipt.held.is_some();
            more.extend(disagreed.then(|| {
                format!("On {target}, the log and the requests disagreed about a load; the requests decided.")
            }));
            let is_unconfined =
                receipt.heading.scope.confinement == crate::verdict::codes::Confinement::Unconfined;
            more.extend(is_unconfined.then(|| "The trials ran without a sandbox.".to_owned()));
        }
        remarks.extend(more);
        remarks
    }
}
