//! Running a plan: the free checks first, then the trials, a few at a time. Every trial gets a receipt.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::sync::{OnceCell, Semaphore};

use super::plan::{Plan, Slot};
use crate::gateway::budget::Budget;
use crate::gateway::script::{Action, Script};
use crate::store::Store;
use crate::trial::target::Target;
use crate::trial::{Bench, Observation, Obstacle, question_of};
use crate::verdict::codes::{Mode, Outcome, Reason};
use crate::verdict::evidence::{Discovery, Evidence, Question};
use crate::verdict::receipt::{Heading, Receipt};
use crate::verdict::settle::settle;

/// Hears of each trial as it ends.
pub trait Listener {
    fn planned(&self, trials: u64);
    /// `detail` is for the user's eyes, and is stored nowhere.
    fn ended(&self, receipt: &Receipt, detail: Option<&str>);
}

#[derive(Clone, Copy)]
pub struct Rig<'a> {
    pub bench: &'a Bench,
    pub store: &'a Store,
    pub budget: &'a Budget,
    pub listener: &'a dyn Listener,
    pub jobs: usize,
    pub provider_jobs: usize,
}

pub struct Runner<'a> {
    pub rig: Rig<'a>,
    pub plan: &'a Plan<'a>,
    /// By target: what a scripted launch or a roll call found before any token was spent on a case.
    host_checks: Vec<OnceCell<Result<Discovery, Observation>>>,
    /// By row.
    verifier_checks: Vec<OnceCell<Result<(), Obstacle>>>,
    providers: BTreeMap<&'a str, Semaphore>,
    /// The hosts and models whose key was refused.
    locked_out: RefCell<BTreeSet<(&'a str, Option<&'a str>)>>,
}

fn provider_of(target: &Target) -> &str {
    target
        .host
        .provider
        .as_ref()
        .map_or(&target.name, |provider| &provider.name)
}

impl<'a> Runner<'a> {
    pub fn begin(rig: Rig<'a>, plan: &'a Plan<'a>) -> Result<Self> {
        rig.store.begin(plan.opening())?;
        let at_once = if plan.mode == Mode::Live {
            rig.provider_jobs.min(rig.jobs)
        } else {
            rig.jobs
        };
        Ok(Self {
            rig,
            plan,
            host_checks: plan.targets.iter().map(|_| OnceCell::new()).collect(),
            verifier_checks: plan.rows.iter().map(|_| OnceCell::new()).collect(),
            providers: plan
                .targets
                .iter()
                .map(|target| (provider_of(target), Semaphore::new(at_once)))
                .collect(),
            locked_out: RefCell::default(),
        })
    }

    /// Runs each of the plan's trials that has no verdict yet.
    pub async fn run(&self) -> Result<()> {
        let is_open = |slot: &Slot| {
            !self
                .rig
                .store
                .is_decided(&self.plan.heading(*slot))
                .unwrap_or(false)
        };
        self.rig
            .listener
            .planned(self.plan.slots().filter(is_open).count() as u64);
        let trials =
            stream::iter(self.plan.slots().filter(is_open)).map(|slot| self.trial(slot, |_| {}));
        // After a failure to store, the rest are wound down, not dropped, so that nothing is left running.
        trials
            .buffer_unordered(self.rig.jobs)
            .fold(Ok(()), async |result, next| result.and(next.map(drop)))
            .await
    }

    /// `amend` is for a plan that grows as it goes.
    pub async fn trial(&self, slot: Slot, amend: impl FnOnce(&mut Heading)) -> Result<Receipt> {
        let target = &self.plan.targets[slot.target];
        let _turn = self.providers[provider_of(target)].acquire().await?;
        let clearance = self.clearance(slot).await;
        let (mut heading, started) = (self.plan.heading(slot), Instant::now());
        let row = self.plan.rows[slot.row];
        let observation = match (clearance, row.case) {
            (Err(observation), _) => observation,
            (Ok(_), None) => {
                let lanes = self.rig.jobs / self.plan.slots().take(self.rig.jobs).count().max(1);
                let mut observation = self.rig.bench.discover(target, lanes).await;
                observation.evidence.manifest_fault = self.rig.bench.subject.collection.fault();
                observation
            }
            (Ok(roll_call), Some(case)) => {
                self.rig
                    .bench
                    .try_case(target, case, self.plan.mode, row.baseline, &roll_call)
                    .await
            }
        };
        self.count_direct_tokens(target, &observation);
        heading.scope.model = observation.model.or(heading.scope.model);
        amend(&mut heading);
        let receipt = Receipt::new(
            heading,
            &observation.evidence,
            started.elapsed().as_millis() as u64,
            observation.usage,
        );
        if receipt.reason == Some(Reason::AuthFailed) {
            self.locked_out
                .borrow_mut()
                .insert((&target.name, target.model.as_deref()));
        }
        tracing::debug!(host = %target.label(), trial = slot.trial, state = %receipt.state, ms = receipt.duration_ms, "a trial ended");
        self.rig
            .store
            .add(&receipt)
            .context("cannot store a receipt")
            .inspect_err(|_| self.rig.bench.cancel.cancel())?;
        self.rig
            .listener
            .ended(&receipt, observation.detail.as_deref());
        Ok(receipt)
    }

    /// The gateway counts all others.
    fn count_direct_tokens(&self, target: &Target, observation: &Observation) {
        if target.is_direct {
            self.rig.budget.spend(observation.usage.tokens());
        }
    }

    /// What stands in the way of launching, if anything does; else what a roll call found.
    async fn clearance(&self, slot: Slot) -> Result<Discovery, Observation> {
        let (bench, mode) = (self.rig.bench, self.plan.mode);
        let (row, target) = (self.plan.rows[slot.row], &self.plan.targets[slot.target]);
        let question = || {
            row.case
                .map_or(Question::Discovery, |case| question_of(case, row.baseline))
        };
        let blocked = |obstacle: Obstacle| Observation::blocked(mode, question(), obstacle);
        if let Some(fault) = bench
            .subject
            .collection
            .fault()
            .filter(|_| bench.stops_at_red_manifest)
        {
            return Err(Observation::of(Evidence {
                manifest_fault: Some(fault),
                ..Evidence::none(mode, question())
            }));
        }
        target
            .install
            .as_ref()
            .map_err(|obstacle| blocked(obstacle.clone()))?;
        self.may_go_on(target).map_err(blocked)?;
        if let Some(case) = row.case {
            self.verifier_checks[slot.row]
                .get_or_init(|| bench.check_verifier(case, mode))
                .await
                .clone()
                .map_err(blocked)?;
        }
        if mode == Mode::Scripted {
            return Ok(Discovery::Unobserved);
        }
        let found = self.host_checks[slot.target]
            .get_or_init(|| self.check_host(target))
            .await
            .clone();
        let found = found.map_err(
            |Observation {
                 evidence,
                 model,
                 detail,
                 ..
             }| {
                let discovery = if row.baseline {
                    Discovery::Unobserved
                } else {
                    evidence.discovery
                };
                let obstacle = evidence
                    .obstacle
                    .or(row.baseline.then_some(Reason::DiscoveryUnobserved));
                let mut carried = Evidence {
                    obstacle,
                    discovery,
                    ..Evidence::none(mode, question())
                };
                if evidence.turn != crate::verdict::evidence::Turn::Finished {
                    carried.turn = evidence.turn;
                }
                Observation {
                    model,
                    detail,
                    ..Observation::of(carried)
                }
            },
        )?;
        self.may_go_on(target).map_err(blocked).map(|()| found)
    }

    fn may_go_on(&self, target: &Target) -> Result<(), Obstacle> {
        let stops = [
            (self.rig.bench.cancel.is_cancelled(), Reason::Interrupted),
            (
                self.locked_out
                    .borrow()
                    .contains(&(&target.name, target.model.as_deref())),
                Reason::AuthFailed,
            ),
            (
                self.plan.mode == Mode::Live && self.rig.budget.is_spent(),
                Reason::BudgetSpent,
            ),
        ];
        stops
            .into_iter()
            .find(|(holds, _)| *holds)
            .map_or(Ok(()), |(_, reason)| Err(Obstacle::new(reason, "")))
    }

    async fn check_host(&self, target: &Target) -> Result<Discovery, Observation> {
        let bench = self.rig.bench;
        let has_passed = |observation: &Observation| {
            let verdict = settle(&observation.evidence);
            verdict.outcome == Outcome::Held || verdict.reason == Some(Reason::LoadFailed)
        };
        if target.host.provider.is_some() {
            // A log that will be the only witness must first be seen to show a load.
            let loads = bench
                .loadable()
                .take(usize::from(target.is_direct))
                .map(|skill| Action::Load(skill.to_owned()));
            let scripted = bench
                .run_script(target, Script::of([loads.collect()]))
                .await;
            if !has_passed(&scripted) {
                return Err(scripted);
            }
        }
        if !target.is_direct {
            return Ok(Discovery::Unobserved);
        }
        let roll_call = bench.roll_call(target).await;
        self.count_direct_tokens(target, &roll_call);
        if has_passed(&roll_call) {
            Ok(roll_call.evidence.discovery)
        } else {
            Err(roll_call)
        }
    }
}
