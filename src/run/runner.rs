//! Running a plan: the free checks first, then the trials, a few at a time. Every trial gets a
//! receipt.
//!
//! This is the task that drives trials. It only waits: each trial runs in a task of its own, and
//! the store is written on another thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::sync::{OnceCell, Semaphore};

use super::inspect::{Inspection, Inspector};
use super::plan::{Plan, Slot};
use super::preflight::{self, HostFacts};
use super::refusal;
use super::solutions::{self, Pass, Passes};
use crate::case::Case;
use crate::gateway::budget::Budget;
use crate::store::SharedStore;
use crate::trial::target::Target;
use crate::trial::workspace_setup;
use crate::trial::{
    self, FinishedWorkspace, ModelSource, SetupError, TrialContext, TrialKind, TrialResult,
    Unstored,
};
use crate::verdict::Names;
use crate::verdict::codes::{Mode, Reason};
use crate::verdict::evidence::Evidence;
use crate::verdict::receipt::{Receipt, TrialMeta};
use crate::verdict::usage::Usage;
use crate::verdict::variant::CaseOnHostKey;

/// How many different errors of one target's provider are shown.
const MOST_PROVIDER_MESSAGES: usize = 3;

/// Is told of the trials as they are planned and as they end.
pub trait Listener {
    fn planned(&self, trials: u64);
    /// `label` is what reports call the trial's target.
    fn ended(&self, receipt: &Receipt, label: &str);
    /// Takes the provider's own words about a trial that has no verdict.
    fn provider_said(&self, words: &str, label: &str);
}

#[derive(Clone, Copy)]
pub struct RunnerConfig<'a> {
    pub context: &'a Arc<TrialContext>,
    pub store: &'a SharedStore,
    pub budget: &'a Budget,
    pub listener: &'a dyn Listener,
    pub jobs: usize,
    pub provider_jobs: usize,
    /// `discover --allow-invalid`: launch although the manifest is red.
    pub allows_invalid: bool,
    pub inspector: &'a Inspector,
    /// For a probe: where the start of the model's answer in each case goes.
    pub first_words: Option<&'a RefCell<BTreeMap<CaseOnHostKey, String>>>,
    /// For `--save-solution`: where the passes of canaries that have none go.
    pub passes: Option<&'a RefCell<Passes>>,
}

pub struct Runner<'a> {
    pub config: RunnerConfig<'a>,
    pub plan: &'a Plan,
    /// In the order of the plan's targets.
    targets: Vec<TargetState>,
    /// Each row of each revision, once its workspace is ready and its verifier checked.
    rows: BTreeMap<Option<&'a str>, Vec<PreparedRow>>,
    /// Limits the trials at once against each provider.
    providers: BTreeMap<String, Semaphore>,
}

type PreparedRow = OnceCell<Result<TrialKind, SetupError>>;

#[derive(Default)]
struct TargetState {
    check: OnceCell<Result<HostFacts, TrialResult>>,
    /// Why the provider would refuse every further trial too.
    refusal: RefCell<Option<SetupError>>,
    provider_message: RefCell<Names>,
}

/// One try of a trial, once it is stored.
pub struct FinishedTry {
    pub receipt: Receipt,
    /// For a discovery that was launched.
    pub inspection: Option<Inspection>,
    /// For a writer's pass: the files that it made. They may have keys.
    pub work: Option<FinishedWorkspace>,
    /// A reply broke off after the host may have acted on it.
    has_dropped_stream: bool,
}

/// What tells the providers of a run apart.
fn provider_of(target: &Target) -> String {
    match target.endpoint() {
        Some(endpoint) => endpoint.to_string(),
        None => target.variant.host.clone(),
    }
}

impl<'a> Runner<'a> {
    /// Records the run in the store, which refuses a plan that is not the one that was begun.
    pub async fn begin(config: RunnerConfig<'a>, plan: &'a Plan) -> Result<Self> {
        let (first_trials, parts) = (plan.first_trials(), plan.parts());
        config
            .store
            .call(move |store| store.begin(&first_trials, &parts))
            .await?;
        let at_once = match plan.mode {
            Mode::Live => config.provider_jobs.min(config.jobs),
            Mode::Scripted => config.jobs,
        };
        let providers = plan
            .targets
            .iter()
            .map(|target| (provider_of(target), Semaphore::new(at_once)));
        let revisions = plan
            .targets
            .iter()
            .map(|target| target.variant.revision.as_deref());
        Ok(Self {
            config,
            plan,
            targets: plan
                .targets
                .iter()
                .map(|_| TargetState::default())
                .collect(),
            rows: revisions
                .map(|revision| {
                    (
                        revision,
                        plan.rows.iter().map(|_| OnceCell::new()).collect(),
                    )
                })
                .collect(),
            providers: providers.collect(),
        })
    }

    /// Runs these trials of the plan.
    pub async fn run(&self, slots: &[Slot]) -> Result<()> {
        self.run_each(slots, |_, _| {}).await
    }

    /// The same, and hands each trial to `take` as it ends.
    pub async fn run_each(
        &self,
        slots: &[Slot],
        mut take: impl FnMut(Slot, FinishedTry),
    ) -> Result<()> {
        self.config.listener.planned(slots.len() as u64);
        let trials =
            stream::iter(slots).map(async |slot| (*slot, self.finish_trial(*slot, |_| {}).await));
        let mut trials = trials.buffer_unordered(self.config.jobs);
        // After a failure to store, the rest are cancelled and waited for, so that none is left
        // running.
        let mut first_error = None;
        while let Some((slot, stored)) = trials.next().await {
            first_error = first_error.or(stored.map(|finished| take(slot, finished)).err());
        }
        first_error.map_or(Ok(()), Err)
    }

    /// Runs one trial, and stores its receipt. `amend` is for a plan that grows as it goes.
    pub async fn trial(&self, slot: Slot, amend: impl Fn(&mut TrialMeta)) -> Result<Receipt> {
        Ok(self.finish_trial(slot, amend).await?.receipt)
    }

    /// A stream that broke off half way cannot be sent again, because the host has acted on it. So
    /// the whole trial is made once more, in a fresh workspace, and both tries stay on record.
    async fn finish_trial(
        &self,
        slot: Slot,
        amend: impl Fn(&mut TrialMeta),
    ) -> Result<FinishedTry> {
        let first = self.try_trial(slot, &amend).await?;
        let upstream = self.plan.targets[slot.target].upstream();
        let may_retry = upstream.is_some_and(|upstream| upstream.retries > 0);
        let is_provider_error = first.receipt.reason == Some(Reason::ProviderError);
        if first.has_dropped_stream && is_provider_error && may_retry {
            self.config.listener.planned(1);
            return self.try_trial(slot, &amend).await;
        }
        Ok(first)
    }

    /// Makes one try, and stores its receipt.
    async fn try_trial(&self, slot: Slot, amend: impl Fn(&mut TrialMeta)) -> Result<FinishedTry> {
        let target = &self.plan.targets[slot.target];
        let permit = self.providers[&provider_of(target)].acquire().await?;
        let checked = self.check(slot).await;
        let mut meta = self.plan.meta(slot);
        let started = Instant::now();
        let (mut result, inspection) = match checked {
            Ok((kind, facts)) => match kind.case() {
                Some(case) => (self.launch(slot, kind, case, facts).await, None),
                None => self.inspect(slot, &meta).await,
            },
            Err(result) => (result, None),
        };
        let not_covered = &mut result.observation.not_covered;
        // A server that needs the network fails to start too, and the first says more.
        let known = &target.set_up.not_covered;
        not_covered.retain(|gap| {
            !known
                .iter()
                .any(|one| (one.kind, &one.name) == (gap.kind, &gap.name))
        });
        not_covered.extend(known.iter().cloned());
        self.spend_what_no_gateway_counted(target, result.observation.usage);
        amend(&mut meta);
        let mut receipt = Receipt::new(
            meta,
            result.observation,
            started.elapsed().as_millis() as u64,
        );
        receipt.drop_built_in_notes();
        let is_in_keep_folder =
            self.config.context.settings.keep.is_some() && receipt.was_launched();
        receipt.kept = is_in_keep_folder || result.content.is_some();
        if let Some(refusal) = refusal::shown_by(&receipt, target) {
            self.targets[slot.target].refusal.replace(Some(refusal));
        }
        drop(permit);
        let label = self.plan.label(target);
        tracing::debug!(host = %label, trial = slot.trial, state = %receipt.state, "a trial ended");

        let content = result.content;
        let stored = self
            .config
            .store
            .call(move |store| store.add(&receipt, content.as_ref()).map(|()| receipt));
        let receipt = stored
            .await
            .context("cannot store a receipt")
            .inspect_err(|_| self.config.context.cancel.cancel())?;
        self.config.listener.ended(&receipt, &label);
        self.pass_on_words(slot, &receipt, &result.unstored);
        Ok(FinishedTry {
            receipt,
            inspection,
            work: result.unstored.passing_work,
            has_dropped_stream: result.unstored.has_dropped_stream,
        })
    }

    /// Counts a direct trial's tokens, and the host's own figure where the config has no prices.
    fn spend_what_no_gateway_counted(&self, target: &Target, usage: Usage) {
        match target.upstream() {
            None => self.config.budget.spend(usage),
            Some(upstream) if upstream.account.prices.is_empty() => {
                let counted = Usage {
                    cost_usd: None,
                    ..usage
                };
                self.config.budget.correct(counted, usage);
            }
            Some(_) => {}
        }
    }

    /// Hands on what the provider and the model said, which is not stored.
    fn pass_on_words(&self, slot: Slot, receipt: &Receipt, unstored: &Unstored) {
        if let Some(words) = &unstored.provider_message
            && receipt.passed.is_none()
        {
            let mut shown = self.targets[slot.target].provider_message.borrow_mut();
            if shown.len() < MOST_PROVIDER_MESSAGES && shown.insert(words.clone()) {
                let label = self.plan.label(&self.plan.targets[slot.target]);
                self.config.listener.provider_said(words, &label);
            }
        }
        if let Some(by_case_on_host) = self.config.first_words
            && !unstored.first_words.is_empty()
        {
            let mut by_case_on_host = by_case_on_host.borrow_mut();
            by_case_on_host
                .entry(self.plan.case_on_host_key(slot))
                .or_insert(unstored.first_words.clone());
        }
    }

    async fn launch(
        &self,
        slot: Slot,
        kind: &TrialKind,
        case: &Case,
        facts: HostFacts,
    ) -> TrialResult {
        let (context, target) = (self.config.context, &self.plan.targets[slot.target]);
        let model = match (self.plan.mode, &target.access) {
            (Mode::Scripted, _) => ModelSource::rehearsing(case),
            (Mode::Live, Some(access)) => ModelSource::Live(access.clone()),
            (Mode::Live, None) => {
                return TrialResult::blocked(Mode::Live, kind, &Reason::NoCredentials.into());
            }
        };
        let mut trial = target.trial(kind.clone(), model);
        trial.number = Some(slot.trial);
        trial.listing_source = facts.listing_source;
        trial.skills = facts.skills;
        trial.keeps_passing_work = case.is_writer;
        let (Some(passes), TrialKind::Case(case)) = (self.config.passes, kind) else {
            return trial::run(context, target, trial).await;
        };
        trial.keeps_passing_work = solutions::missing_folder(case).is_some();
        let mut result = trial::run(context, target, trial).await;
        if let Some(work) = result.unstored.passing_work.take() {
            passes.borrow_mut().add(Pass {
                case: case.clone(),
                work,
                secrets: target.secrets().to_vec(),
            });
        }
        result
    }

    async fn inspect(&self, slot: Slot, meta: &TrialMeta) -> (TrialResult, Option<Inspection>) {
        let (config, target) = (self.config, &self.plan.targets[slot.target]);
        // The jobs are shared out among the plan's discoveries, each of which has several launches.
        // A rehearsal gets no share, because it is one launch and is soon over.
        let repeats = self.plan.repeats.fewest() as usize;
        let discoveries = self.plan.targets.len().saturating_mul(repeats);
        let at_once = (config.jobs / discoveries).max(1);
        let (result, inspection) = config.inspector.inspect(target, meta, at_once).await;
        (result, Some(inspection))
    }

    /// Checks that a trial may be launched. The error is its result where it may not.
    async fn check(&self, slot: Slot) -> Result<(&TrialKind, HostFacts), TrialResult> {
        let (context, mode) = (self.config.context, self.plan.mode);
        let (kind, target) = (&self.plan.rows[slot.row], &self.plan.targets[slot.target]);
        let blocked = |error: &SetupError| TrialResult::blocked(mode, kind, error);
        let manifest_fault = target.set_up.fault();
        if manifest_fault.is_some() && !self.config.allows_invalid {
            let evidence = Evidence {
                manifest_fault,
                ..Evidence::none(mode, kind.question())
            };
            return Err(TrialResult::unlaunched(evidence));
        }
        target.install.as_ref().map_err(blocked)?;
        self.may_go_on(slot).map_err(|error| blocked(&error))?;
        let row = &self.rows[&target.variant.revision.as_deref()][slot.row];
        let prepared = row.get_or_init(|| self.prepare(kind, target)).await;
        let kind = prepared.as_ref().map_err(blocked)?;
        if mode == Mode::Scripted {
            return Ok((kind, HostFacts::unchecked(target)));
        }
        let check = || preflight::check_host(context, target, &self.plan.rows, self.config.budget);
        let facts = self.targets[slot.target]
            .check
            .get_or_init(check)
            .await
            .clone();
        let facts = facts.map_err(|failed| preflight::stopped_by_check(kind, failed))?;
        // The checks took time, in which things may have changed.
        self.may_go_on(slot).map_err(|error| blocked(&error))?;
        Ok((kind, facts))
    }

    /// The row with its workspace ready, once its verifier has been checked.
    async fn prepare(&self, kind: &TrialKind, target: &Target) -> Result<TrialKind, SetupError> {
        let Some(case) = kind.case() else {
            return Ok(kind.clone());
        };
        let mut case = case.clone();
        if let Some((revision, base)) = case.workspace.earlier.clone()
            && target.variant.revision == Some(revision)
        {
            Arc::make_mut(&mut case).workspace.base = Some(base);
        }
        let case = workspace_setup::prepare(self.config.context, &case).await?;
        let case = preflight::check_verifier(self.config.context, &case, self.plan.mode).await?;
        Ok(if kind.is_baseline() {
            TrialKind::Baseline(case)
        } else {
            TrialKind::Case(case)
        })
    }

    fn may_go_on(&self, slot: Slot) -> Result<(), SetupError> {
        if self.config.context.cancel.is_cancelled() {
            Err(Reason::Interrupted.into())
        } else if let Some(refusal) = self.targets[slot.target].refusal.borrow().clone() {
            Err(refusal)
        } else if let Some(refusal) = refusal::known_for(&self.plan.targets[slot.target]) {
            Err(refusal)
        } else if self.plan.mode == Mode::Live
            && let Some(cap) = self.config.budget.reached_cap()
        {
            Err(SetupError::new(Reason::BudgetSpent, cap))
        } else {
            Ok(())
        }
    }
}
