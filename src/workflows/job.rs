//! One run, for `discover`, `rehearse`, `run` and `probe`: plan it, or the rest of it, and carry
//! that out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::HumanCount;
use itertools::Itertools;

use super::plan::PlanResult;
use super::report::RunResult;
use super::run::RunOrPlan;
use super::session::{Revision, Session};
use crate::config::Repeat;
use crate::files::text::counted;
use crate::run::matrix::Choice;
use crate::run::plan::{Plan, Slot};
use crate::run::resume::{PlanFile, RunRequest};
use crate::run::shard::Shard;
use crate::run::solutions::SavedSolution;
use crate::run::targets::Effort;
use crate::run::{estimate, leads};
use crate::stats::auto_repeat::FAILURES_TO_FAIL;
use crate::store::{RunLock, RunProgress, SharedStore, Store};
use crate::trial::TrialKind;
use crate::verdict::codes::{Mode, RunKind};
use crate::verdict::variant::Variant;

const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// Some rows to run on some hosts.
pub(super) struct Job<'a> {
    pub session: &'a Session<'a>,
    pub kind: RunKind,
    pub mode: Mode,
    pub choices: Vec<Choice<'a>>,
    pub rows: Vec<TrialKind>,
    /// Each host gets this too, beside the session's own sources.
    pub other_revision: Option<&'a Revision>,
    pub request: &'a RunRequest,
}

impl Job<'_> {
    pub async fn run_or_plan(&self) -> Result<RunOrPlan> {
        if self.request.dry_run {
            Ok(RunOrPlan::Plan(Box::new(self.dry_run().await?)))
        } else {
            Ok(RunOrPlan::Run(Box::new(self.run().await?)))
        }
    }

    pub async fn run(&self) -> Result<RunResult> {
        let session = self.session;
        let store = session.create_store().await?;
        let settled = store.call_blocking(|store| self.settled(Some(store)))?;
        let (mut plan, settled) = self.plan(settled).await?;
        let _lock = self.wait_for_lock(&store, &plan).await?;
        let stored = store.call_blocking(|store| {
            leads::set(&mut plan, settled.leads.as_deref(), Some(store))?;
            store.progress(&plan.run)
        })?;
        let slots = self.slots_to_run(&plan, &stored)?;
        self.announce(&plan)?;
        self.cap_tokens(&plan, &leads::fewest_trials(&plan, &slots, &stored));
        let data = session.run_slots(&store, &plan, &slots).await?;
        let mut result = RunResult::new(&store, data, session.invocation.options);
        result.view.follow_printed_errors();
        if self.kind == RunKind::Discovery && !session.invocation.cancel.is_cancelled() {
            result.mine = super::mine::views(session, &plan.targets).await?;
        }
        result
            .keep_folder
            .clone_from(&session.context.settings.keep);
        Ok(result)
    }

    /// What became of each canary with work to do. `None` without `--save-solution`.
    pub async fn save_solutions(&self) -> Option<Vec<SavedSolution>> {
        let mut passes = self.session.passes.as_ref()?.take();
        let mut saved = Vec::new();
        for row in &self.rows {
            if let TrialKind::Case(case) = row
                && case.work().is_asked_for()
            {
                saved.push(passes.save(&self.session.context, case).await);
            }
        }
        Some(saved)
    }

    async fn dry_run(&self) -> Result<PlanResult> {
        let store = Store::open(&self.session.invocation.options.store_folder)?;
        let (mut plan, settled) = self.plan(self.settled(store.as_ref())?).await?;
        if let Some(store) = &store {
            plan.assumed_versions = store.installed_versions(&plan.run)?;
        }
        leads::set(&mut plan, settled.leads.as_deref(), store.as_ref())?;
        let stored = store.as_ref().map(|store| store.progress(&plan.run));
        let stored = stored.transpose()?.unwrap_or_default();
        let slots = leads::fewest_trials(&plan, &self.slots_to_run(&plan, &stored)?, &stored);
        self.announce(&plan)?;
        let is_valid = plan
            .targets
            .iter()
            .all(|target| target.set_up.fault().is_none());
        let mut result = PlanResult::new(&plan, &slots, settled.latest, store.as_ref(), is_valid)?;
        result.max_tokens = self.cap_tokens(&plan, &slots);
        Ok(result)
    }

    fn settled(&self, store: Option<&Store>) -> Result<PlanFile> {
        let hosts = self.choices.iter().map(|choice| choice.file.name.clone());
        let cases_on_hosts: Vec<_> = self
            .rows
            .iter()
            .map(TrialKind::case_id)
            .cartesian_product(hosts)
            .collect();
        self.request.settled(store, self.mode, &cases_on_hosts)
    }

    /// Resolves the hosts, and plans the run. What `latest` means is added to `settled`.
    async fn plan(&self, mut settled: PlanFile) -> Result<(Plan, PlanFile)> {
        let repeats = match (settled.repeats, self.mode) {
            // A script does the same each time.
            (None | Some(Repeat::Auto), Mode::Scripted) => Repeat::ONCE,
            (None, Mode::Live) => self.session.invocation.options.live.repeats,
            (Some(repeats), _) => repeats,
        };
        // Before any install. A choice may turn out to be several targets.
        repeats.check_size(self.rows.len(), self.choices.len())?;
        let cases: Vec<_> = self
            .rows
            .iter()
            .filter_map(TrialKind::case)
            .map(Arc::as_ref)
            .collect();
        let mut resolver = self.session.resolver(self.mode, &cases);
        resolver.latest = settled.latest;
        if self.request.dry_run && resolver.effort == Effort::Install {
            resolver.effort = Effort::ResolveVersions;
        }
        let mut targets = resolver.targets(&self.choices).await?;
        settled.latest = resolver.latest;
        if self.other_revision.is_some() {
            let mut resolver = self
                .session
                .resolver_at(self.mode, &cases, self.other_revision);
            resolver.latest.clone_from(&settled.latest);
            targets.extend(resolver.targets(&self.choices).await?);
        }

        repeats.check_size(self.rows.len(), targets.len())?;
        let mut plan = self
            .session
            .plan_of(self.kind, self.mode, targets, self.rows.clone());
        if let Some(id) = &settled.run {
            plan.run.clone_from(id);
        }
        plan.shard = self.request.shard.unwrap_or(Shard::WHOLE);
        plan.repeats = repeats;
        Ok((plan, settled))
    }

    /// Waits until no other command is running these trials, so that none is paid for twice.
    async fn wait_for_lock(&self, store: &SharedStore, plan: &Plan) -> Result<RunLock> {
        let invocation = self.session.invocation;
        let share = format!("{}/{}", plan.shard.number, plan.shard.of);
        let mut has_said_so = false;
        loop {
            if let Some(lock) = store.call_blocking(|store| store.try_lock(&plan.run, &share))? {
                return Ok(lock);
            }
            if !has_said_so {
                invocation.console.note(&format!(
                    "Waiting for another command that is running {}",
                    plan.run
                ));
                has_said_so = true;
            }
            if invocation.cancel.is_cancelled() {
                bail!("interrupted");
            }
            tokio::time::sleep(LOCK_RETRY_INTERVAL).await;
        }
    }

    /// The plan's trials that have no verdict yet. Only `--resume` may find that some have one.
    fn slots_to_run(&self, plan: &Plan, stored: &RunProgress) -> Result<Vec<Slot>> {
        let has_verdict = |slot: &Slot| {
            let case_on_host = stored.of(&plan.case_on_host_key(*slot));
            case_on_host.is_some_and(|case| match plan.repeats {
                Repeat::Auto => case.has_final_trial(),
                Repeat::Times(_) => case.is_final(slot.trial),
            })
        };
        let is_open = |slot: &Slot| match plan.repeats {
            Repeat::Auto => stored
                .of(&plan.case_on_host_key(*slot))
                .is_none_or(|case| case.needs_another_trial(plan.rule(*slot))),
            Repeat::Times(_) => !has_verdict(slot),
        };
        // Otherwise a job with a fixed ID would show its first night's verdicts for ever.
        ensure!(
            self.request.resume.is_some() || !plan.slots().any(|slot| has_verdict(&slot)),
            "run {0} has verdicts for these trials; give a new ID, or go on with --resume {0}",
            plan.run
        );
        Ok(plan.slots().filter(is_open).collect())
    }

    /// `None` for a scripted run, which spends no tokens.
    fn cap_tokens(&self, plan: &Plan, slots: &[Slot]) -> Option<u64> {
        if self.mode == Mode::Scripted {
            return None;
        }
        let trials_each = if plan.repeats == Repeat::Auto {
            FAILURES_TO_FAIL
        } else {
            1
        };
        let trials = slots
            .iter()
            .flat_map(|slot| std::iter::repeat_n(&plan.rows[slot.row], trials_each as usize));
        let cap = self.session.cap_tokens(trials);
        let least = estimate::least_tokens_each(plan, slots);
        if let Some(share) = cap.checked_div(slots.len() as u64)
            && share < least
        {
            self.session.invocation.console.note(&format!(
                "warning: the cap leaves {} tokens for each trial, and on most hosts one takes over \
                 {}. The trials past the cap stay undecided: raise `max_tokens`, or name fewer \
                 cases with --cases",
                HumanCount(share),
                HumanCount(least)
            ));
        }
        Some(cap)
    }

    fn announce(&self, plan: &Plan) -> Result<()> {
        let console = self.session.invocation.console;
        let trials = plan.slots().count();
        let hosts = plan
            .targets
            .iter()
            .map(|target| Variant {
                revision: None,
                ..target.variant.without_plugins()
            })
            .unique();
        let mut size = format!(
            "{} × {} × {}",
            counted(plan.rows.len(), "case"),
            counted(hosts.count(), "host"),
            match plan.repeats {
                Repeat::Auto => "1 repeat, and more after a failure".to_owned(),
                Repeat::Times(times) => counted(times.get() as usize, "repeat"),
            }
        );
        if plan
            .targets
            .iter()
            .map(|target| &target.variant.plugins)
            .unique()
            .count()
            > 1
        {
            size += ", one plugin at a time";
        }
        if let failing @ 1.. = leads::of(plan).len() {
            size += &format!(", or for the {failing} that failed lately");
        }
        if self.other_revision.is_some() {
            size += ", with both descriptions";
        }
        if let Some(Shard { number, of }) = self.request.shard {
            size += &format!(", shard {number} of {of}");
        }
        console.note(&format!(
            "Run {}: {} ({size}), {} model",
            plan.run,
            counted(trials, "trial"),
            plan.mode
        ));
        // An empty share is no fault of a matrix of shards, and no verdict either.
        if trials == 0 {
            console.note("This shard has no trials, so fewer shards would do.");
        }
        self.session.announce(plan)
    }
}
