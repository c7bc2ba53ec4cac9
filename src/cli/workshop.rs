//! What the commands that launch something share: the sandbox, the store, and running a plan.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::{Global, Hosts, Live, Trials};
use super::output::{self, Exit, note};
use super::progress::Progress;
use crate::campaign::plan::Plan;
use crate::campaign::runner::{Rig, Runner};
use crate::campaign::shard::Shard;
use crate::campaign::targets::Outfitter;
use crate::collection::Collection;
use crate::collection::problem::Severity;
use crate::config::Project;
use crate::files::scratch::Scratch;
use crate::gateway::budget::Budget;
use crate::host::calls::Subject;
use crate::report::{self, Report};
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::trial::target::{Line, Target};
use crate::trial::{Bench, DEFAULT_MAX_TURNS};
use crate::verdict::codes::{Confinement, Layout, Mode};

const MOST_DEFAULT_JOBS: usize = 8;
const DEFAULT_PROVIDER_JOBS: usize = 4;
const DEFAULT_RETRIES: u32 = 3;

/// Runs a command that starts processes. One signal winds it down; a second ends it at once.
pub fn with_trials(command: impl AsyncFnOnce(CancellationToken) -> Result<Exit>) -> Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let cancel = CancellationToken::new();
    let result = runtime.block_on(async {
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signals, cancel) = (signal(kind)?, cancel.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    if cancel.is_cancelled() {
                        std::process::exit(Exit::Interrupted as i32);
                    }
                    cancel.cancel();
                }
            });
        }
        command(cancel.child_token()).await
    });
    runtime.shutdown_background();
    if cancel.is_cancelled() {
        Ok(Exit::Interrupted)
    } else {
        result
    }
}

pub struct Workshop<'a> {
    pub global: &'a Global,
    pub project: &'a Project,
    pub bench: Bench,
    trials: &'a Trials,
    live: &'a Live,
    budget: Arc<Budget>,
}

impl<'a> Workshop<'a> {
    pub async fn open(
        global: &'a Global,
        project: &'a Project,
        collection: Collection,
        trials: &'a Trials,
        live: &'a Live,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let config = &project.config;
        collection
            .problems(Severity::Error)
            .for_each(|problem| note(&problem.to_string()));
        let real = |path: &PathBuf| {
            path.canonicalize()
                .with_context(|| format!("cannot let in {}", path.display()))
        };
        let let_in = trials
            .allow_read
            .iter()
            .chain(&config.allow_read)
            .map(real)
            .collect::<Result<Vec<_>>>()?;
        if let Some(folder) = &trials.keep {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        let private = [
            project.folder.clone(),
            std::env::current_dir()?,
            global.store_folder(project),
            collection.root.clone(),
        ];
        let private: Vec<_> = private.into_iter().chain(trials.keep.clone()).collect();
        let asked = trials
            .confinement
            .or((trials.unconfined || config.unconfined).then_some(Confinement::Unconfined));
        let scratch = Scratch::for_process().context("cannot make a temporary folder")?;
        let bench = Bench {
            sandbox: Sandbox::new(asked, &let_in, &private, &scratch).await?,
            subject: Arc::new(Subject::new(collection)),
            scratch,
            cancel,
            keep: trials.keep.clone(),
            forced_timeout: trials.timeout,
            usual_timeout: config.timeout,
            max_turns: trials
                .max_turns
                .or(config.max_turns)
                .map_or(DEFAULT_MAX_TURNS, NonZero::get),
            stops_at_red_manifest: true,
        };
        let budget = Arc::new(Budget::new(live.max_tokens.or(config.max_tokens)));
        Ok(Self {
            global,
            project,
            bench,
            trials,
            live,
            budget,
        })
    }

    pub fn collection(&self) -> &Collection {
        &self.bench.subject.collection
    }

    /// A dry run has a verdict on the manifest alone.
    pub fn dry_exit(&self) -> Exit {
        self.collection()
            .fault()
            .map_or(Exit::Held, |_| Exit::Failed)
    }

    pub fn store(&self) -> Result<Store> {
        Store::create(&self.global.store_folder(self.project))
    }

    pub fn outfitter(&self, mode: Mode, hosts: &Hosts) -> Outfitter<'_> {
        let config = &self.project.config;
        Outfitter {
            bench: &self.bench,
            mode,
            layout: hosts.layout.or(config.layout).unwrap_or(Layout::Project),
            pass_env: [&self.trials.pass_env[..], &config.pass_env].concat(),
            budget: self.budget.clone(),
            retries: self
                .live
                .retries
                .or(config.retries)
                .unwrap_or(DEFAULT_RETRIES),
            latest: BTreeMap::new(),
            is_dry: false,
        }
    }

    /// Where each key is about to go.
    pub fn announce(&self, targets: &[Target]) {
        for target in targets {
            match &target.line {
                Line::Gateway { variable, upstream } => note(&format!(
                    "  {}: the gateway sends {variable} to {}",
                    target.label(),
                    upstream.endpoint
                )),
                Line::Direct { env, .. } => {
                    note(&format!(
                        "  {}: the host itself gets the network and {}",
                        target.label(),
                        crate::files::text::comma_separated(env.keys())
                    ));
                }
                Line::None => {}
            }
        }
    }

    pub async fn execute(&self, store: &Store, plan: &Plan<'_>) -> Result<Report> {
        Ok(self
            .execute_with(store, plan, async |runner| runner.run().await)
            .await?
            .0)
    }

    /// Lets `drive` choose the trials.
    pub async fn execute_with<T>(
        &self,
        store: &Store,
        plan: &Plan<'_>,
        drive: impl AsyncFnOnce(&Runner) -> Result<T>,
    ) -> Result<(Report, T)> {
        let (config, progress) = (&self.project.config, Progress::new());
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let rig = Rig {
            bench: &self.bench,
            store,
            budget: &self.budget,
            listener: &progress,
            jobs: self
                .trials
                .jobs
                .or(config.jobs)
                .map_or(cores.min(MOST_DEFAULT_JOBS), NonZero::get),
            provider_jobs: self
                .live
                .provider_jobs
                .or(config.provider_jobs)
                .map_or(DEFAULT_PROVIDER_JOBS, NonZero::get),
        };
        let driven = drive(&Runner::begin(rig, plan)?).await;
        let mut notes = progress.finish();
        let driven = driven?;
        let mut report = Report::alone(store, store.find_run(&plan.run)?)?;
        if plan.shard != Shard::WHOLE {
            report.grid = report.grid.into_share();
        }
        for (label, receipt) in report.listings() {
            let host = plan
                .targets
                .iter()
                .find(|target| target.label() == label)
                .map(|target| &target.host);
            for skill in self.collection().skills.values() {
                let cause = host
                    .zip(receipt.shown(&skill.id))
                    .and_then(|(host, shown)| host.likely_cause(skill, shown));
                notes
                    .causes
                    .extend(cause.map(|cause| ((label.clone(), skill.id.clone()), cause)));
            }
        }
        Ok((Report { notes, ..report }, driven))
    }

    pub fn show(&self, store: &Store, report: &Report) -> Result<Exit> {
        match self.global.json {
            true => {
                note(report::terminal::problems(report).trim_end());
                output::emit(|out| report::json::write(report, store, &[], out))?;
            }
            false => output::print(&report::terminal::render(report))?,
        }
        Ok(report.grid.outcome().into())
    }
}
