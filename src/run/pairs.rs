//! The one live comparison of two sides: each case in pairs of trials, one on each side, until the
//! evidence is enough. The plan's two targets are the old side and the new.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::{self, join_all};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::in_order::in_order;
use super::plan::Slot;
use super::runner::Runner;
use crate::facts::compare::Change;
use crate::stats::pairs::{self, PairCounts};
use crate::stats::sequential::{Decision, StoppingRule};
use crate::store::{Store, Tries};
use crate::verdict::Names;
use crate::verdict::codes::{Layer, Outcome, State, Status, codes};
use crate::verdict::receipt::Receipt;

/// This many dropped pairs in a row are an outage, not bad luck.
const MAX_DROPPED_IN_A_ROW: u32 = 3;
/// A pool of many cases is clear after one pair of each, which a broken case may pass by luck.
const FEWEST_PAIRS_IN_POOL: u32 = 3;
const OLD: usize = 0;
const NEW: usize = 1;

codes! {
    /// What made a case regress.
    RegressionCause { Host, Model }
}

/// Which cases are counted together.
#[derive(Clone, Copy)]
pub enum Pooling<'a> {
    EachCaseAlone,
    /// One edit affects all of a skill's prompts, so a few pairs of each tell as much as many of
    /// one.
    BySkill {
        /// The cases that the edit is far from. Each gets one pair, and more only if that is lost.
        /// One that gets no more is left out of the result.
        distant: &'a Names,
    },
}

/// What the pairs of one case showed.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PairedComparison {
    pub case: String,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub counts: PairCounts,
    /// The skills that loaded in place of the expected one, on the new side.
    pub taken_by: Names,
    /// For a regression in `upgrade`: what caused it. Null where that could not be told.
    pub cause: Option<RegressionCause>,
    #[serde(skip)]
    row: usize,
    #[serde(skip)]
    dropped_in_a_row: u32,
    /// The manifest is red on one side. No model is asked then, so more pairs would say nothing.
    #[serde(skip)]
    is_invalid: bool,
    /// The layer at which the new side last failed.
    #[serde(skip)]
    layer: Layer,
    /// By skill: the failed trials in which it was loaded or tried, on each side.
    #[serde(skip)]
    loads_in_failures: HashMap<String, [u32; 2]>,
    /// For `run_chosen`: it can have no more pairs.
    #[serde(skip)]
    pub is_exhausted: bool,
}

/// Launches the pairs of one plan.
struct Pairing<'a> {
    runner: &'a Runner<'a>,
    rule: StoppingRule,
    launched: Cell<u64>,
    /// The trials that the run already has, by their target and number. For a plan of one case.
    stored: HashMap<(usize, u32), Receipt>,
}

/// Compares every case of the plan.
pub async fn run(runner: &Runner<'_>, pooling: Pooling<'_>) -> Result<Vec<PairedComparison>> {
    let rows = &runner.plan.rows;
    let pairing = Pairing::new(runner);
    let cases = rows.iter().enumerate();
    let cases = cases.map(|(row, kind)| PairedComparison::new(kind.case_id(), row));
    match pooling {
        Pooling::EachCaseAlone => {
            let compared =
                cases.map(async |mut case| pairing.settle_alone(&mut case).await.map(|()| case));
            let at_once = runner.config.jobs.div_ceil(2);
            let compared: Vec<_> = in_order(compared, at_once).collect().await;
            compared.into_iter().collect()
        }
        Pooling::BySkill { distant } => {
            let (distant, cases): (Vec<_>, Vec<_>) =
                cases.partition(|case| distant.contains(&case.case));
            let expected = |case: &PairedComparison| rows[case.row].case()?.routing.expect.as_ref();
            let pools = cases.into_iter().into_group_map_by(expected).into_values();
            let compared = join_all(pools.map(|pool| pairing.settle_pool(pool))).await;
            let mut compared: Vec<_> = compared.into_iter().flatten_ok().try_collect()?;
            for case in join_all(distant.into_iter().map(|case| pairing.screen(case))).await {
                compared.extend(case?);
            }
            compared.sort_by(|one, other| one.case.cmp(&other.case));
            Ok(compared)
        }
    }
}

/// Adds pairs to the one case of the plan until they are enough, or no more can be had. The trials
/// that the run has in the store are not made again.
///
/// Here a red manifest is a failure like any other, since a commit that brought it in is the cause.
pub async fn run_until(
    runner: &Runner<'_>,
    is_enough: &dyn Fn(&PairCounts) -> bool,
) -> Result<PairCounts> {
    let mut pairing = Pairing::new(runner);
    let store = runner.config.store;
    store.call_blocking(|store| pairing.read_stored(store))?;
    let mut case = PairedComparison::new(None, 0);
    while !is_enough(&case.counts) && pairing.can_go_on(&case) {
        let (old, new) = pairing.next_pair(&case).await?;
        case.add(&old, &new);
    }
    Ok(case.counts)
}

/// Adds a pair to each row that `choose` names, until it names none that can have one.
pub async fn run_chosen(
    runner: &Runner<'_>,
    choose: &dyn Fn(&[PairedComparison]) -> BTreeSet<usize>,
) -> Result<Vec<PairedComparison>> {
    let pairing = Pairing::new(runner);
    let rows = runner.plan.rows.iter().enumerate();
    let cases = rows.map(|(row, kind)| PairedComparison::new(kind.case_id(), row));
    let mut cases: Vec<_> = cases.collect();
    loop {
        let chosen = choose(&cases);
        let open = cases.iter_mut().filter(|case| !case.is_exhausted);
        let chosen = open.filter(|case| chosen.contains(&case.row));
        let round = join_all(chosen.map(|case| pairing.add_pair(case))).await;
        if round.is_empty() {
            return Ok(cases);
        }
        round.into_iter().collect::<Result<()>>()?;
        for case in &mut cases {
            case.is_exhausted = !pairing.can_go_on(case);
        }
    }
}

impl<'a> Pairing<'a> {
    fn new(runner: &'a Runner<'a>) -> Self {
        Self {
            runner,
            rule: StoppingRule::for_suite(runner.plan.rows.len()),
            launched: Cell::new(0),
            stored: HashMap::new(),
        }
    }

    /// Reads the run's trials, without those that say nothing, such as the ones that a cap stopped.
    fn read_stored(&mut self, store: &Store) -> Result<()> {
        let plan = self.runner.plan;
        store.each_receipt(&store.find_run(&plan.run)?, Tries::Counting, |stored| {
            let receipt = stored.parse()?;
            let is_old = receipt.meta.variant() == plan.targets[OLD].variant;
            if pairs::reason_to_drop(&receipt).is_none() {
                let target = if is_old { OLD } else { NEW };
                self.stored.insert((target, receipt.meta.trial), receipt);
            }
            Ok(())
        })
    }

    /// Adds pairs until the rule has seen enough of this case, or no more can be had.
    async fn settle_alone(&self, case: &mut PairedComparison) -> Result<()> {
        loop {
            if let Some(outcome) = case.counts.outcome(self.rule) {
                case.outcome = outcome;
                return Ok(());
            }
            if !self.can_go_on(case) {
                return Ok(());
            }
            self.add_pair(case).await?;
        }
    }

    /// Tries one pair. Returns the case, settled, unless that pair shows no loss.
    async fn screen(&self, mut case: PairedComparison) -> Result<Option<PairedComparison>> {
        while case.counts.pairs == 0 && self.can_go_on(&case) {
            self.add_pair(&mut case).await?;
        }
        if case.counts.pairs > 0 && !case.counts.may_be_down() {
            return Ok(None);
        }
        self.settle_alone(&mut case).await?;
        Ok(Some(case))
    }

    /// Adds a pair to each case in turn, until the rule has seen enough of them together.
    async fn settle_pool(&self, mut cases: Vec<PairedComparison>) -> Result<Vec<PairedComparison>> {
        let mut decision = None;
        while decision.is_none() && cases.iter().any(|case| self.can_go_on(case)) {
            let open = cases.iter_mut().filter(|case| self.can_go_on(case));
            let round = join_all(open.map(|case| self.add_pair(case))).await;
            round.into_iter().collect::<Result<()>>()?;
            decision = pairs::decide(cases.iter().map(|case| &case.counts), self.rule);
            let is_barely_tried = |case: &PairedComparison| {
                case.counts.pairs < FEWEST_PAIRS_IN_POOL && self.can_go_on(case)
            };
            if decision != Some(Decision::Dropped) && cases.iter().any(is_barely_tried) {
                decision = None;
            }
        }
        let settled = cases
            .iter_mut()
            .map(|case| self.settle_in_pool(case, decision));
        join_all(settled)
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(cases)
    }

    /// Gives a case its outcome. `of_pool` is what its pool showed.
    async fn settle_in_pool(
        &self,
        case: &mut PairedComparison,
        of_pool: Option<Decision>,
    ) -> Result<()> {
        let counts = &case.counts;
        let was_seen = counts.unfinished_to <= counts.unfinished_from
            && counts.unfinished_to < counts.pairs
            && (counts.pairs >= FEWEST_PAIRS_IN_POOL || of_pool == Some(Decision::Dropped));
        match of_pool {
            Some(Decision::Dropped) if counts.passed_to < counts.passed_from => {
                case.outcome = Outcome::Failed;
            }
            // One lost prompt among many hardly moves the pool, so it gets pairs of its own.
            _ if counts.may_be_down() => self.settle_alone(case).await?,
            Some(_) if was_seen => case.outcome = Outcome::Passed,
            _ => {}
        }
        Ok(())
    }

    fn can_go_on(&self, case: &PairedComparison) -> bool {
        !case.is_invalid
            && case.counts.tried() < 2 * self.rule.most_pairs
            && case.dropped_in_a_row < MAX_DROPPED_IN_A_ROW
    }

    async fn add_pair(&self, case: &mut PairedComparison) -> Result<()> {
        let (old, new) = self.next_pair(case).await?;
        if old.state == State::ManifestInvalid || new.state == State::ManifestInvalid {
            case.is_invalid = true;
        } else {
            case.add(&old, &new);
        }
        Ok(())
    }

    /// Runs one trial on each side.
    async fn next_pair(&self, case: &PairedComparison) -> Result<(Receipt, Receipt)> {
        let (row, trial, launched) = (case.row, case.counts.tried() + 1, &self.launched);
        launched.set(launched.get() + 2);
        let on = async |target| {
            if let Some(receipt) = self.stored.get(&(target, trial)) {
                return Ok(receipt.clone());
            }
            self.runner.config.listener.planned(1);
            let made = self.runner.trial(Slot { row, target, trial }, move |meta| {
                meta.plan.repeats = trial;
                meta.plan.trials = launched.get();
            });
            made.await
        };
        // Each side goes first in turn.
        let (old, new) = if trial % 2 == 1 {
            future::join(on(OLD), on(NEW)).await
        } else {
            let (new, old) = future::join(on(NEW), on(OLD)).await;
            (old, new)
        };
        Ok((old?, new?))
    }
}

impl PairedComparison {
    fn new(case: Option<String>, row: usize) -> Self {
        Self {
            case: case.unwrap_or_default(),
            outcome: Outcome::Undecided,
            counts: PairCounts::default(),
            taken_by: Names::new(),
            cause: None,
            row,
            dropped_in_a_row: 0,
            is_invalid: false,
            layer: Layer::Activation,
            loads_in_failures: HashMap::new(),
            is_exhausted: false,
        }
    }

    fn add(&mut self, old: &Receipt, new: &Receipt) {
        if !self.counts.add(old, new) {
            self.dropped_in_a_row += 1;
            return;
        }
        self.dropped_in_a_row = 0;
        for (side, receipt) in [(OLD, old), (NEW, new)] {
            if receipt.passed == Some(false) {
                for skill in &receipt.activation.loaded | &receipt.activation.attempted {
                    self.loads_in_failures.entry(skill).or_default()[side] += 1;
                }
            }
        }
        self.layer = new.failed_layer().unwrap_or(self.layer);
        let activation = &new.activation;
        if activation.status == Status::Fail {
            let loaded = activation.loaded.iter().chain(&activation.others);
            let unexpected = loaded.filter(|skill| Some(*skill) != activation.expected.as_ref());
            self.taken_by.extend(unexpected.cloned());
        }
    }

    /// The failed trials in which this skill was loaded or tried, on the old side and the new.
    pub fn loads_in_failures(&self, skill: &str) -> [u32; 2] {
        let loads = self.loads_in_failures.get(skill);
        loads.copied().unwrap_or_default()
    }

    /// The regression, if the pairs showed one.
    pub fn regression(&self) -> Option<Change> {
        let counts = &self.counts;
        let in_words = |(passed, unfinished)| match unfinished {
            0 => format!("passed {passed} of {}", counts.pairs),
            _ => format!(
                "passed {passed} of {}, {unfinished} unfinished",
                counts.pairs
            ),
        };
        let sides = [
            (counts.passed_from, counts.unfinished_from),
            (counts.passed_to, counts.unfinished_to),
        ];
        (self.outcome == Outcome::Failed)
            .then(|| Change::of_live_case(&self.case, self.layer, sides.map(in_words)))
    }
}
