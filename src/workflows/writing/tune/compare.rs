//! The live comparison of the old descriptions with the new.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::result::{PromptResult, TuneReason, TuneResult, Tuning};
use super::{Tuner, prompts};
use crate::case::ranker::{Method, Ranker};
use crate::files::text::{comma_separated, counted};
use crate::run::pairs::{self, PairedComparison};
use crate::run::runner::Runner;
use crate::stats::tuning::{PromptRole, TuneVerdict, TuningPrompt, TuningStep, next_step};
use crate::store::SharedStore;
use crate::trial::TrialKind;
use crate::verdict::codes::Mode;
use crate::verdict::variant::NEW_DESCRIPTION;
use crate::workflows::session::Revision;
use crate::workflows::writing::LiveCost;

/// What the default cap on tokens allows for each prompt. Few take as many.
const TRIALS_PER_PROMPT: usize = 8;

/// The cases that one skill is judged on, by ID.
type Roles = BTreeMap<String, PromptRole>;

impl Tuner<'_> {
    /// Settles each open skill.
    pub(super) async fn compare(
        &self,
        store: &SharedStore,
        result: &mut TuneResult,
        cost: &mut LiveCost,
    ) -> Result<()> {
        let session = self.session;
        let new = Revision {
            name: NEW_DESCRIPTION.to_owned(),
            sources: self.new_sources(result),
        };
        let ranker = Ranker::new(Method::Bm25, &new.sources.collection);
        let tuned: Vec<&Tuning> = result.open().map(|tuning| &*tuning).collect();
        let roles_of = |tuning: &&Tuning| prompts::roles(tuning, &self.cases, &ranker, &tuned);
        let roles: Vec<_> = tuned.iter().map(roles_of).collect();
        let cases = self.cases.iter();
        let cases = cases.filter(|case| roles.iter().any(|one| one.contains_key(&case.id)));
        let rows = cases.cloned().map(TrialKind::Case).collect();
        let sides = vec![
            self.live_target(None).await?,
            self.live_target(Some(&new)).await?,
        ];
        let plan = session.plan(Mode::Live, sides, rows);
        let prompts = counted(plan.rows.len(), "prompt");
        let what = format!(
            "{prompts} with both descriptions, in pairs until there are enough for a verdict"
        );
        session.announce_run(&plan, &what)?;
        session.cap_tokens((0..TRIALS_PER_PROMPT).flat_map(|_| &plan.rows));

        let choose = |compared: &[PairedComparison]| {
            let needed = tuned.iter().zip(&roles).flat_map(|(tuning, roles)| {
                let (rows, prompts) = prompts_of(&tuning.skill, roles, compared);
                match next_step(tuning.goal, &prompts) {
                    TuningStep::Try(indices) => indices.iter().map(|index| rows[*index]).collect(),
                    TuningStep::Done(_) => Vec::new(),
                }
            });
            needed.collect()
        };
        let drive = async |runner: &Runner| pairs::run_chosen(runner, &choose).await;
        let (run, compared) = session.run_with(store, &plan, drive).await?;
        let pairs: u32 = compared.iter().map(|case| case.counts.tried()).sum();
        cost.add(&run, 2 * pairs as usize);
        for (tuning, roles) in result.open().zip(&roles) {
            settle(tuning, roles, &compared, &run.id);
        }
        Ok(())
    }
}

/// What a skill's prompts have shown, and the row of each.
fn prompts_of(
    skill: &str,
    roles: &Roles,
    compared: &[PairedComparison],
) -> (Vec<usize>, Vec<TuningPrompt>) {
    let prompts = compared.iter().enumerate().filter_map(|(row, case)| {
        let prompt = TuningPrompt {
            role: roles.get(&case.case)?.clone(),
            counts: case.counts.clone(),
            wrong_loads: case.loads_in_failures(skill),
            is_open: !case.is_exhausted,
        };
        Some((row, prompt))
    });
    prompts.unzip()
}

fn settle(tuning: &mut Tuning, roles: &Roles, compared: &[PairedComparison], run: &str) {
    let (rows, prompts) = prompts_of(&tuning.skill, roles, compared);
    for (row, prompt) in rows.iter().zip(&prompts) {
        let case = compared[*row].case.clone();
        if prompt.gain() < 0 || prompt.has_more_wrong_loads() {
            tuning.lost.push(case.clone());
        } else if prompt.gain() > 0 {
            tuning.won.push(case.clone());
        }
        tuning.prompts.push(PromptResult {
            case,
            is_own: prompt.role == PromptRole::Own,
            counts: prompt.counts.clone(),
        });
    }
    let TuningStep::Done(verdict) = next_step(tuning.goal, &prompts) else {
        unreachable!("the pairs go on until no skill asks for more");
    };
    let (reason, why) = match verdict {
        TuneVerdict::Better | TuneVerdict::AsGood => {
            tuning.verdict = Some(verdict);
            return;
        }
        TuneVerdict::NoBetter => (
            TuneReason::NoGain,
            "the held-out prompts do not speak for the new description. Keep the old one, add \
             cases that it misses, or try your own text with --candidate"
                .to_owned(),
        ),
        TuneVerdict::Steals => (
            TuneReason::TakesPrompts,
            "prompts that are not for this skill go wrong more often. Keep the old description, or \
             try a narrower one with --candidate"
                .to_owned(),
        ),
        TuneVerdict::Unknown => (TuneReason::Undecided, undecided(&prompts, run)),
    };
    tuning.settle(verdict, reason, &why);
}

fn undecided(prompts: &[TuningPrompt], run: &str) -> String {
    let reasons = prompts.iter().flat_map(|one| one.counts.dropped_for.keys());
    let mut why = "the trials were not enough for a verdict".to_owned();
    let reasons = comma_separated(reasons.unique());
    if !reasons.is_empty() {
        why += &format!(", since some ended in {reasons}");
    }
    format!("{why}. `skill-canary report {run}` shows them")
}
