//! Why the new side of a live comparison lost a case.

use schemars::JsonSchema;
use serde::Serialize;

use super::changes::Bullet;
use super::view::{LocalData, advice_for};
use super::words;
use crate::stats::case_on_host::{CaseOnHost, Grid};
use crate::transcript::kept::KeptContent;
use crate::verdict::codes::{Reason, State};
use crate::verdict::variant::{CaseOnHostKey, Variant};

/// One way in which a lost case failed on the new side.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LostCase {
    pub case: String,
    pub state: State,
    pub reason: Option<Reason>,
    /// The trials that ended so on the old side.
    pub trials_from: u32,
    /// The trials that ended so on the new side.
    pub trials_to: u32,
    pub cause: String,
    pub next_step: String,
    /// What `--keep-failed` kept of the first of them.
    #[serde(skip)]
    pub kept: Option<KeptContent>,
    #[serde(skip)]
    verdict: String,
}

/// Why each of these cases was lost, from the old variant to the new.
pub fn in_grid<'a>(
    grid: &Grid,
    cases: impl IntoIterator<Item = &'a String>,
    variants: [&Variant; 2],
    local: &dyn LocalData,
) -> Vec<LostCase> {
    let losses = cases.into_iter().filter_map(|case| {
        let [old, new] = variants.map(|variant| {
            grid.cases_on_hosts.get(&CaseOnHostKey {
                case: Some(case.clone()),
                baseline: false,
                variant: variant.clone(),
            })
        });
        Some(between([old?, new?], local))
    });
    losses.flatten().collect()
}

/// The ways of failing that the new side has more often than the old, the commonest first. One that
/// the old side had as often is not why the case was lost.
fn between([old, new]: [&CaseOnHost; 2], local: &dyn LocalData) -> Vec<LostCase> {
    let mut losses = Vec::new();
    for (ending, group) in &new.groups {
        let receipt = &group.example;
        let trials_from = old.groups.get(ending).map_or(0, |group| group.count);
        let Some(advice) = advice_for(receipt).filter(|_| group.count > trials_from) else {
            continue;
        };
        losses.push(LostCase {
            case: words::case_name(receipt.meta.case.as_deref()).to_owned(),
            state: receipt.state,
            reason: receipt.reason,
            trials_from,
            trials_to: group.count,
            cause: advice.cause,
            next_step: advice.next_step,
            kept: local.kept(receipt),
            verdict: words::verdict(receipt),
        });
    }
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.trials_to - loss.trials_from));
    losses
}

pub fn bullets(losses: Vec<&LostCase>) -> Vec<Bullet> {
    let bullet = |loss: &LostCase| {
        Bullet::neutral(format!(
            "why {} was lost: {} [{}, {} → {} trials]. Next: {}.",
            loss.case, loss.cause, loss.verdict, loss.trials_from, loss.trials_to, loss.next_step
        ))
    };
    losses.into_iter().map(bullet).collect()
}
