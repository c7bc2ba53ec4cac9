//! The trials of a run, and what each one's receipt says about which trial it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::rerun;
use super::shard::Shard;
use crate::collection::checkout::Checkouts;
use crate::config::{Options, Repeat};
use crate::files;
use crate::stats::auto_repeat::RepeatRule;
use crate::trial::target::Target;
use crate::trial::{TrialContext, TrialKind};
use crate::verdict::codes::{Mode, RunKind};
use crate::verdict::parts::{Checkout, Parts};
use crate::verdict::receipt::{LATEST, Planned, Scope, TrialMeta};
use crate::verdict::variant::{CaseOnHostKey, VariantLabels};

/// One trial of a plan.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    pub row: usize,
    pub target: usize,
    /// Counts from 1.
    pub trial: u32,
}

/// A grid of rows by targets, with some trials in each cell.
pub struct Plan {
    pub run: String,
    pub kind: RunKind,
    pub mode: Mode,
    pub targets: Vec<Arc<Target>>,
    pub rows: Vec<TrialKind>,
    pub repeats: Repeat,
    pub shard: Shard,
    /// For a dry run, which starts no host and so cannot ask an installed one for its version: the
    /// version that each had in the stored run that it goes on with.
    pub assumed_versions: BTreeMap<String, String>,
    labels: VariantLabels,
    /// One for each target.
    checkouts: Vec<Option<Checkout>>,
    /// Row by row.
    cases_on_hosts: Vec<PlannedCaseOnHost>,
    /// Covers all that must be the same in each shard and each resume of the run, but the repeats.
    cases_on_hosts_digest: String,
}

struct PlannedCaseOnHost {
    scope: Scope,
    rule: RepeatRule,
    rerun: Vec<String>,
}

/// A new ID for a run. It sorts by time, and is short enough to type.
fn new_run_id() -> String {
    let random = uuid::Uuid::new_v4().simple().to_string();
    format!(
        "{}-{}",
        Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        &random[..6]
    )
}

impl Plan {
    /// A new run, with one trial of each row on each target.
    pub fn new(
        options: &Options,
        context: &TrialContext,
        kind: RunKind,
        mode: Mode,
        targets: Vec<Arc<Target>>,
        rows: Vec<TrialKind>,
    ) -> Self {
        let mut cases_on_hosts = Vec::new();
        let mut covered = Vec::new();
        for row in &rows {
            let command = rerun::command_and_flags(options, row, mode);
            let case_digest = row.case().map(|case| case.digest());
            let own_rate = row.case().and_then(|case| case.min_pass_rate);
            let min_pass_rate = match mode {
                Mode::Scripted => 1.0,
                Mode::Live => own_rate.unwrap_or(options.live.min_pass_rate),
            };
            for target in &targets {
                let scope = scope_of(context, row, target, case_digest.clone());
                covered.push(what_must_stay(row, target, &scope, min_pass_rate));
                let mut rerun = [&command[..], &target.rerun_flags].concat();
                // The text is stored nowhere, so the user has to give it again. Only `probe` has
                // this flag: a case of `tune` is run again by `run`, with the description on disk.
                if kind == RunKind::Probe && target.variant.has_new_description() {
                    rerun.push("--describe=SKILL=TEXT".to_owned());
                }
                cases_on_hosts.push(PlannedCaseOnHost {
                    scope,
                    rule: RepeatRule {
                        min_pass_rate,
                        lead: 1,
                    },
                    rerun,
                });
            }
        }
        let variants = targets
            .iter()
            .map(|target| (target.variant.clone(), &*target.version));
        Self {
            run: new_run_id(),
            kind,
            mode,
            labels: VariantLabels::new(variants),
            checkouts: checkouts_of(&targets),
            targets,
            rows,
            repeats: Repeat::ONCE,
            shard: Shard::WHOLE,
            assumed_versions: BTreeMap::new(),
            cases_on_hosts,
            cases_on_hosts_digest: files::digest(covered),
        }
    }

    /// Covers all that must be the same in each shard and each resume of the run.
    pub fn digest(&self) -> String {
        files::digest([&self.cases_on_hosts_digest, &self.repeats.to_string()])
    }

    /// What reports call a target.
    pub fn label(&self, target: &Target) -> String {
        self.labels.get(&target.variant)
    }

    /// This shard's trials. Every case has its first before any has its second, so that a budget
    /// that runs out is spread evenly. With `auto` it is the first of each case, and a case stays
    /// on one shard.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let repeats = self.repeats.fewest();
        let all = itertools::iproduct!(1..=repeats, 0..self.rows.len(), 0..self.targets.len());
        all.map(|(trial, row, target)| Slot { row, target, trial })
            .filter(move |slot| {
                self.shard
                    .holds(self.case_on_host_index(*slot), repeats, slot.trial)
            })
    }

    fn case_on_host_index(&self, slot: Slot) -> usize {
        slot.row * self.targets.len() + slot.target
    }

    /// The first trial of each case, on all shards.
    pub fn first_slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let cases_on_hosts = itertools::iproduct!(0..self.rows.len(), 0..self.targets.len());
        cases_on_hosts.map(|(row, target)| Slot {
            row,
            target,
            trial: 1,
        })
    }

    pub fn rule(&self, slot: Slot) -> RepeatRule {
        self.cases_on_hosts[self.case_on_host_index(slot)].rule
    }

    /// Asks a greater lead of a case under `auto`.
    pub fn set_lead(&mut self, slot: Slot, lead: u32) {
        let index = self.case_on_host_index(slot);
        self.cases_on_hosts[index].rule.lead = lead;
    }

    pub fn case_on_host_key(&self, slot: Slot) -> CaseOnHostKey {
        let row = &self.rows[slot.row];
        let mut variant = self.targets[slot.target].variant.clone();
        if let Some(version) = &mut variant.version_installed
            && let Some(assumed) = self.assumed_versions.get(&variant.host)
        {
            version.clone_from(assumed);
        }
        CaseOnHostKey {
            case: row.case_id(),
            baseline: row.is_baseline(),
            variant,
        }
    }

    /// The first trial on each target. Together they tell the store what the run is.
    pub fn first_trials(&self) -> Vec<TrialMeta> {
        let targets = 0..self.targets.len();
        targets
            .map(|target| {
                self.meta(Slot {
                    row: 0,
                    target,
                    trial: 1,
                })
            })
            .collect()
    }

    /// The parts of each set-up, by the digest that its receipts have for it.
    pub fn parts(&self) -> BTreeMap<String, Arc<Parts>> {
        let set_ups = self.targets.iter().map(|target| &target.set_up);
        set_ups
            .map(|set_up| (set_up.digest.clone(), set_up.parts.clone()))
            .collect()
    }

    /// Says which trial a slot is, with a new ID and the present time.
    pub fn meta(&self, slot: Slot) -> TrialMeta {
        let (row, case_on_host) = (
            &self.rows[slot.row],
            &self.cases_on_hosts[self.case_on_host_index(slot)],
        );
        // Baselines come last.
        let judged_rows = self.rows.partition_point(|row| !row.is_baseline());
        TrialMeta {
            id: uuid::Uuid::now_v7().to_string(),
            run: self.run.clone(),
            started: Timestamp::now()
                .round(jiff::Unit::Millisecond)
                .unwrap_or_default(),
            mode: self.mode,
            kind: Some(self.kind),
            case: row.case_id(),
            trial: slot.trial,
            baseline: row.is_baseline(),
            plan: Planned {
                repeats: self.repeats.fewest().max(slot.trial),
                auto: self.repeats == Repeat::Auto,
                lead: Some(case_on_host.rule.lead).filter(|lead| *lead > 1),
                min_pass_rate: case_on_host.rule.min_pass_rate,
                trials: (judged_rows * self.targets.len()) as u64
                    * u64::from(self.repeats.fewest()),
                digest: self.digest(),
                version_asked: self.targets[slot.target].variant.version_asked.clone(),
                plugins_asked: self.targets[slot.target].variant.plugins.clone(),
            },
            scope: case_on_host.scope.clone(),
            checkout: self.checkouts[slot.target].clone(),
            rerun: case_on_host.rerun.clone(),
        }
    }
}

fn checkouts_of(targets: &[Arc<Target>]) -> Vec<Option<Checkout>> {
    let mut checkouts = Checkouts::default();
    let checkout_of = |target: &Arc<Target>| {
        let set_up = &target.set_up;
        let mut checkout = checkouts.of(set_up.collection(), &set_up.files_beside_skills)?;
        // No commit has a description that was given on the command line.
        checkout.clean &= !target.variant.has_new_description();
        checkout.only_ignored &= !target.variant.has_new_description();
        Some(checkout)
    };
    targets.iter().map(checkout_of).collect()
}

fn scope_of(
    context: &TrialContext,
    row: &TrialKind,
    target: &Target,
    case_digest: Option<String>,
) -> Scope {
    let (case, variant) = (row.case(), &target.variant);
    Scope {
        host: variant.host.clone(),
        host_version: target.version.clone(),
        model: variant.model_asked.clone(),
        models: Vec::new(),
        model_requested: None,
        model_changes: Vec::new(),
        model_asked: variant.model_asked.clone(),
        policy: case.map(|case| case.routing.policy),
        window: case.and_then(|case| case.routing.window),
        layout: variant.layout,
        plugins: target.set_up.plugin_names(),
        neighbours: variant.neighbours.clone(),
        collection_commit: target.set_up.collection().commit.clone(),
        collection_digest: target.set_up.digest.clone(),
        case_digest,
        verifier_digest: case.and_then(|case| Some(case.verifier.as_ref()?.digest.clone())),
        host_digest: target.host_digest.clone(),
        confinement: context.sandbox.confinement,
        direct: variant.direct,
        settings_digest: Some(variant.settings.clone()),
        endpoint_digest: target.endpoint().map(|endpoint| endpoint.digest()),
        provider: variant.provider.clone(),
        revision: variant.revision.clone(),
    }
}

/// What of a case must be the same in each shard and each resume of a run.
fn what_must_stay(row: &TrialKind, target: &Target, scope: &Scope, min_pass_rate: f64) -> String {
    let mut scope = Scope {
        endpoint_digest: None,
        ..scope.clone()
    };
    // `latest` may be resolved only when a run is resumed. The store holds it to one version.
    if target.variant.version_asked == LATEST {
        scope.host_version.clear();
    }
    json!([row.case_id(), row.is_baseline(), min_pass_rate, scope]).to_string()
}
