//! What the commands that launch something share: the sandbox, the budget, and running a plan.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Invocation;
use super::report::{self, EarlierRuns};
use crate::blocking;
use crate::case::Case;
use crate::collection::Collection;
use crate::collection::problem::{Problem, Severity};
use crate::config::Repeat;
use crate::files::originals::Originals;
use crate::files::scratch::Scratch;
use crate::files::text::comma_separated;
use crate::gateway::budget::Budget;
use crate::host::log::LogRule;
use crate::report::view::RunData;
use crate::report::words::{dollars, printable};
use crate::run::inspect::Inspector;
use crate::run::plan::{Plan, Slot};
use crate::run::runner::{Runner, RunnerConfig};
use crate::run::shard::Shard;
use crate::run::solutions::Passes;
use crate::run::targets::{Effort, TargetResolver};
use crate::run::{auto_trials, estimate};
use crate::sandbox::Sandbox;
use crate::setup::Sources;
use crate::stats::sequential::StoppingRule;
use crate::store::{SharedStore, Store};
use crate::trial::target::{ModelAccess, Target};
use crate::trial::{TrialContext, TrialKind};
use crate::verdict::Names;
use crate::verdict::codes::{Mode, RunKind};
use crate::verdict::variant::CaseOnHostKey;

pub struct Session<'a> {
    pub invocation: &'a Invocation<'a>,
    pub context: Arc<TrialContext>,
    sources: Sources,
    /// `discover --allow-invalid`: launch although the manifest is red.
    pub allows_invalid: bool,
    pub inspector: Inspector,
    /// Whether a finished run is read together with the runs before it.
    pub earlier_runs: EarlierRuns,
    /// For a probe: the start of the model's answer in each case.
    pub first_words: Option<RefCell<BTreeMap<CaseOnHostKey, String>>>,
    /// For `--save-solution`.
    pub passes: Option<RefCell<Passes>>,
    budget: Arc<Budget>,
}

/// One of two revisions of what the user has.
pub struct Revision {
    /// A commit, or a word for the working tree.
    pub name: String,
    pub sources: Sources,
}

impl<'a> Session<'a> {
    /// Starts the sandbox in which this collection's trials will run.
    pub async fn open(invocation: &'a Invocation<'a>, collection: Collection) -> Result<Self> {
        let options = invocation.options;
        invocation.note_errors(&collection);
        invocation.note_ignored_skills(&collection);
        let sources = invocation.sources(collection)?;
        let mut readable = Vec::new();
        for path in &options.allow_read {
            readable.push(
                path.canonicalize()
                    .with_context(|| format!("cannot let in {}", path.display()))?,
            );
        }
        let mut private = vec![
            options.project_folder.clone(),
            options.current_folder.clone(),
            options.store_folder.clone(),
            sources.collection.root.clone(),
        ];
        private.extend(
            sources
                .neighbours
                .iter()
                .map(|neighbour| neighbour.root.clone()),
        );
        if let Some(folder) = &options.trials.keep {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            private.push(folder.clone());
        }
        let scratch = Scratch::for_process().context("cannot make a temporary folder")?;
        let mut sandbox = Sandbox::new(options.confinement, &readable, &private, &scratch).await?;
        sandbox.bounds = options.bounds;
        let context = TrialContext {
            sandbox,
            originals: Originals::default(),
            scratch,
            cancel: invocation.cancel.clone(),
            settings: options.trials.clone(),
        };
        let context = Arc::new(context);
        Ok(Self {
            invocation,
            inspector: Inspector::new(context.clone(), options.waivers.clone()),
            context,
            sources,
            allows_invalid: false,
            earlier_runs: EarlierRuns::LeftOut,
            first_words: None,
            passes: None,
            budget: Arc::new(Budget::new(options.live.max_cost)),
        })
    }

    pub fn collection(&self) -> &Collection {
        &self.sources.collection
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    pub async fn create_store(&self) -> Result<SharedStore> {
        let folder = self.invocation.options.store_folder.clone();
        Ok(SharedStore::new(
            blocking::run(move || Store::create(&folder)).await?,
        ))
    }

    /// A resolver for targets that are to run these cases. It installs hosts, unless the manifest
    /// is red and nothing will be launched.
    pub fn resolver<'s>(&'s self, mode: Mode, cases: &'s [&'s Case]) -> TargetResolver<'s> {
        self.resolver_at(mode, cases, None)
    }

    /// The same for a revision, in place of the session's own sources.
    pub fn resolver_at<'s>(
        &'s self,
        mode: Mode,
        cases: &'s [&'s Case],
        revision: Option<&'s Revision>,
    ) -> TargetResolver<'s> {
        let sources = revision.map_or(&self.sources, |revision| &revision.sources);
        // An error in one plugin, or in one host's copy of a skill, does not stop the others.
        let collection = &sources.collection;
        let has_several = collection.plugin_names().len() > 1 || !collection.copies.is_empty();
        let is_stopped = collection.fault().is_some() && !has_several && !self.allows_invalid;
        TargetResolver {
            options: self.invocation.options,
            context: &self.context,
            sources,
            revision: revision.map(|revision| revision.name.as_str()),
            cases,
            budget: self.budget.clone(),
            mode,
            effort: if is_stopped {
                Effort::Nothing
            } else {
                Effort::Install
            },
            latest: BTreeMap::new(),
        }
    }

    /// The plan of one of a comparison's runs.
    pub fn plan(&self, mode: Mode, targets: Vec<Arc<Target>>, rows: Vec<TrialKind>) -> Plan {
        self.plan_of(RunKind::Comparison, mode, targets, rows)
    }

    pub fn plan_of(
        &self,
        kind: RunKind,
        mode: Mode,
        targets: Vec<Arc<Target>>,
        rows: Vec<TrialKind>,
    ) -> Plan {
        Plan::new(
            self.invocation.options,
            &self.context,
            kind,
            mode,
            targets,
            rows,
        )
    }

    /// Says that a run begins, and `what` it is for, then announces its plan.
    pub fn announce_run(&self, plan: &Plan, what: &str) -> Result<()> {
        self.invocation
            .console
            .note(&format!("Run {}: {what}", plan.run));
        self.announce(plan)
    }

    /// Says where each key is about to go. Refuses a target whose cost `--max-cost` cannot count.
    pub fn announce(&self, plan: &Plan) -> Result<()> {
        for target in &plan.targets {
            let (label, console) = (plan.label(target), self.invocation.console);
            let Some(access) = &target.access else {
                if plan.mode == Mode::Live {
                    console.note(&format!(
                        "  {label}: no key is set, so no trial can run; `skill-canary doctor` \
                         names the variables"
                    ));
                }
                continue;
            };
            console.note(&format!("  {label}: {}", route_in_words(access)));
            ensure!(
                self.budget.max_cost.is_none() || can_count_cost(target),
                "--max-cost cannot count what {label} spends. Give its model `prices` in a \
                 [[provider]] of the config, or cap the run with --max-tokens"
            );
        }
        Ok(())
    }

    /// Prints the errors that only a set-up has, such as two plugins' skills in one folder.
    fn note_clashes(&self, plan: &Plan) {
        let mut said: Names = self
            .collection()
            .problems
            .iter()
            .map(Problem::to_string)
            .collect();
        for target in &plan.targets {
            for problem in target.set_up.collection().problems(Severity::Error) {
                if said.insert(problem.to_string()) {
                    self.invocation
                        .console
                        .note(&printable(&problem.to_string()));
                }
            }
        }
    }

    /// Caps the tokens of a plan whose cases run in pairs, says so, and returns the cap.
    pub fn cap_tokens_of_pairs(&self, plan: &Plan) -> u64 {
        // A case seldom takes half of the pairs that it may, and a pair is two trials.
        let most_pairs = StoppingRule::for_suite(plan.rows.len()).most_pairs as usize;
        let rows = plan.rows.iter();
        self.cap_tokens(rows.flat_map(|row| std::iter::repeat_n(row, most_pairs)))
    }

    /// Caps the tokens of a live run that has these trials, says so, and returns the cap.
    pub fn cap_tokens<'t>(&self, trials: impl IntoIterator<Item = &'t TrialKind>) -> u64 {
        let (cap, remark) = match self.invocation.options.live.max_tokens {
            Some(cap) => {
                self.budget.set_max_tokens(cap);
                (cap, "")
            }
            None => {
                let cap = estimate::default_cap(trials);
                self.budget.allow_more_tokens(cap);
                (
                    cap,
                    ", the default for this plan; --max-tokens sets another",
                )
            }
        };
        let in_dollars = self
            .budget
            .max_cost
            .map(|cost| format!("{}, and ", dollars(cost)));
        self.invocation.console.note(&format!(
            "  The cap is {}{} tokens{remark}",
            in_dollars.unwrap_or_default(),
            indicatif::HumanCount(cap)
        ));
        cap
    }

    /// Runs these trials of a plan, and returns the whole run.
    pub async fn run_slots(
        &self,
        store: &SharedStore,
        plan: &Plan,
        slots: &[Slot],
    ) -> Result<RunData> {
        let drive = async |runner: &Runner| match plan.repeats {
            Repeat::Times(_) => runner.run(slots).await,
            Repeat::Auto => {
                let stored = store.call_blocking(|store| store.progress(&plan.run))?;
                auto_trials::run(runner, slots, &stored).await
            }
        };
        let (data, ()) = self.run_with(store, plan, drive).await?;
        Ok(data)
    }

    /// Lets `drive` choose the trials of a plan. Returns the whole run, and what `drive` returns.
    pub async fn run_with<T>(
        &self,
        store: &SharedStore,
        plan: &Plan,
        drive: impl AsyncFnOnce(&Runner) -> Result<T>,
    ) -> Result<(RunData, T)> {
        self.note_clashes(plan);
        let options = self.invocation.options;
        let progress = self.invocation.console.progress();
        let config = RunnerConfig {
            context: &self.context,
            store,
            budget: &self.budget,
            listener: &*progress,
            jobs: options.jobs,
            provider_jobs: options.live.provider_jobs,
            allows_invalid: self.allows_invalid,
            inspector: &self.inspector,
            first_words: self.first_words.as_ref(),
            passes: self.passes.as_ref(),
        };
        let result = drive(&Runner::begin(config, plan).await?).await?;
        drop(progress);
        let (run, earlier_runs) = (plan.run.clone(), self.earlier_runs);
        let read = move |store: &Store| {
            store.prune_kept();
            report::read_run(store, &store.find_run(&run)?, earlier_runs)
        };
        let mut data = store.call(read).await?;
        if plan.shard != Shard::WHOLE {
            data.grid.limit_to_present_trials();
        }
        Ok((data, result))
    }
}

fn route_in_words(access: &ModelAccess) -> String {
    match access {
        ModelAccess::Gateway {
            variables,
            ignored,
            upstream,
            ..
        } => {
            let mut sent = comma_separated(variables);
            if sent.is_empty() {
                sent = "no key".to_owned();
            }
            let mut route = format!("the gateway sends {sent} to {}", upstream.account.endpoint);
            if !ignored.is_empty() {
                route += &format!("; it does not follow your {}", comma_separated(ignored));
            }
            route
        }
        ModelAccess::Direct { env, .. } => {
            format!(
                "the host itself gets the network and {}",
                comma_separated(env.keys())
            )
        }
    }
}

/// Whether the config has prices for a target, or else its host reports a cost that holds.
fn can_count_cost(target: &Target) -> bool {
    match target.upstream() {
        Some(upstream) if !upstream.account.prices.is_empty() => {
            let model = target.model_asked();
            !model.is_some_and(|model| upstream.lacks_price_for(model))
        }
        _ => target.has_own_provider() && target.host.log.iter().any(LogRule::reports_cost),
    }
}
