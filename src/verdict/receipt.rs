//! The record of one trial: IDs, digests, codes and counts, and nothing private.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Names;
use super::cause::{Causes, LikelyCause};
use super::check_kind::{CheckKind, Sample};
use super::codes::{
    Confinement, DetailCode, Layer, Layout, Mode, Outcome, Reason, RunKind, State, Status, Witness,
};
use super::coverage::NotCovered;
use super::evidence::{Evidence, Question};
use super::finding::Finding;
use super::listing_fit::ListingFit;
use super::models::ModelChange;
use super::parts::{Checkout, Parts};
use super::policy::Policy;
use super::settle::settle;
use super::timeline::TimelineEvent;
use super::usage::Usage;

/// The format of receipts and of `--json`. Adding a field does not raise it.
pub const SCHEMA: u32 = 1;
/// The two values of `version_asked` that are not a version.
pub const LATEST: &str = "latest";
pub const INSTALLED: &str = "installed";

/// Whether a run's ID has only characters that need no quoting in a shell or in Markdown.
pub fn is_plain_run_id(id: &str) -> bool {
    id.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

/// The stored record of one trial.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub schema: u32,
    #[serde(flatten)]
    pub meta: TrialMeta,
    pub manifest: ManifestLayer,
    pub discovery: DiscoveryLayer,
    pub activation: ActivationLayer,
    pub artifact: ArtifactLayer,
    pub verifier: VerifierLayer,
    pub state: State,
    pub reason: Option<Reason>,
    /// True, false, or null for a trial that is undecided.
    #[serde(rename = "held")]
    pub passed: Option<bool>,
    /// Whether a host was started for the trial. Formats 1 and 2 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launched: Option<bool>,
    pub duration_ms: u64,
    pub usage: Usage,
    /// More on the reason, such as the HTTP status or how the host ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail_code: Option<DetailCode>,
    /// What the set-up has, and the trial could not exercise.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub not_covered: BTreeSet<NotCovered>,
    /// For `discover`: what does not work.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub findings: BTreeSet<Finding>,
    /// `findings` has those of the listing and the loads too, which formats 1 and 2 left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_every_finding: bool,
    /// For `discover`: the checks that were made on only some of the skills.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sampled: BTreeMap<CheckKind, Sample>,
    /// The trial's content was kept on the machine that ran it, by `--keep` or `--keep-failed`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    /// What `scope.collection_digest` covers. The store keeps it apart, and `export` gives it with
    /// the first receipt of each set-up of a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
    /// What happened, in order. It is last, because the store keeps it apart and appends it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<TimelineEvent>,
}

/// Which trial a receipt is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialMeta {
    pub id: String,
    pub run: String,
    #[schemars(with = "String")]
    pub started: Timestamp,
    pub mode: Mode,
    /// Formats 1 and 2 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<RunKind>,
    /// Null for `discover`.
    pub case: Option<String>,
    /// Counts from 1.
    pub trial: u32,
    /// The trial ran without the collection.
    pub baseline: bool,
    pub plan: Planned,
    pub scope: Scope,
    /// Left out where the collection is in no repository, or git cannot tell. It is no part of the
    /// scope, so a run goes on after a commit that changes nothing installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Checkout>,
    /// The arguments that run this case again, from the project's folder. A path outside the
    /// project or an endpoint is given as `@DIGEST`, which only the machine that ran it knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rerun: Vec<String>,
}

/// What the run set out to do, so that receipts alone tell whether any are missing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Planned {
    /// The trials of this case. With `auto`, those that it has had so far.
    pub repeats: u32,
    /// The case gets as many trials as its results call for. `trials` then counts each case once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto: bool,
    /// With `auto`, for a case that had been failing: by how many its passes must lead. Default: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<u32>,
    pub min_pass_rate: f64,
    /// The trials of the whole run, on all of its shards, baselines apart.
    pub trials: u64,
    /// Covers the scope and repeats of every case of the run.
    pub digest: String,
    /// An exact version, `latest` or `installed`. It lines a case up with those of other runs.
    pub version_asked: String,
    /// The marketplace's plugins that `--plugin` named, or the one that was tested alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins_asked: Vec<String>,
}

/// What a result holds for. Two results are comparable where this is the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub host: String,
    pub host_version: String,
    /// The first model that answered a turn, else the one that was asked for.
    pub model: Option<String>,
    /// Every model that answered a turn, subagents' included, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    /// The model that the conversation's first request named. A provider may answer as another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_requested: Option<String>,
    /// Where the host or the provider put another model in that one's place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub model_changes: Vec<ModelChange>,
    /// Null where the choice was left to the host.
    pub model_asked: Option<String>,
    pub policy: Option<Policy>,
    /// The model turns that a case about routing alone was judged over.
    pub window: Option<u32>,
    pub layout: Layout,
    /// The collection's plugins that were installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<String>,
    /// Covers which neighbours were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub neighbours: Option<String>,
    pub collection_commit: Option<String>,
    /// Covers the skills, and all else that was installed with them.
    pub collection_digest: String,
    pub case_digest: Option<String>,
    pub verifier_digest: Option<String>,
    /// Covers the host file, and the user's own variables and settings.
    pub host_digest: String,
    pub confinement: Confinement,
    /// The host spoke to its provider itself, so its log was the only witness.
    pub direct: bool,
    /// Covers the user's own variables and settings alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_digest: Option<String>,
    /// Covers the endpoint that a live trial's requests went to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint_digest: Option<String>,
    /// Tells this provider from the others that the config has for the same host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// Tells this revision of the collection from another in the same run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManifestLayer {
    pub status: Status,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiscoveryLayer {
    pub status: Status,
    pub listed: usize,
    pub missing: Names,
    pub hidden: Names,
    pub description_cut: Names,
    pub description_dropped: Names,
    pub description_percent: BTreeMap<String, u8>,
    pub load_failed: Names,
    pub load_partial: Names,
    pub others: Names,
    /// The host lists another skill under the name of each of these.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub shadowed: Names,
    /// Each likely cause of a lost skill or description, with the skills that it befell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub likely_causes: Vec<LikelyCause>,
    /// The same in words. A result's `receipts` have them, and formats 1 and 2 stored only these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub causes: BTreeMap<String, Names>,
    /// The characters of the whole listing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listing_chars: Option<usize>,
    /// Of those, the characters of the collection's entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_listing_chars: Option<usize>,
    /// For `discover`: the skills with the largest descriptions, each with its characters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub largest_descriptions: BTreeMap<String, usize>,
    /// For `discover`: what each part costs, and what it takes to fit the listing.
    #[serde(default, skip_serializing_if = "ListingFit::is_empty")]
    pub listing_fit: ListingFit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActivationLayer {
    pub status: Status,
    pub expected: Option<String>,
    pub loaded: Names,
    pub attempted: Names,
    /// The host's own skills that were loaded or tried.
    pub others: Names,
    /// Calls for skills that do not exist.
    pub made_up: usize,
    /// Those that saw exactly these loads.
    pub witnesses: Vec<Witness>,
    pub log_disagrees: bool,
    /// The skills that the case names, and that the model could not have chosen.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub not_offered: Names,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArtifactLayer {
    pub status: Status,
    pub missing: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifierLayer {
    pub status: Status,
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "PutBack::is_empty")]
    pub put_back: PutBack,
}

/// The agent's changes to the tests, or to their command, that were undone for the verifier.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PutBack {
    /// How many of the workspace's own files were put back.
    pub count: usize,
    /// The first ten of those.
    pub files: Vec<String>,
    /// How many files that the agent added were taken out, or had settings taken out. Their names
    /// are the model's text, so they are not kept.
    pub added: usize,
}

impl PutBack {
    const MOST_NAMES: usize = 10;

    pub fn is_empty(&self) -> bool {
        self.count + self.added == 0
    }

    pub fn add(&mut self, file: &std::path::Path) {
        self.count += 1;
        if self.files.len() < Self::MOST_NAMES {
            self.files.push(file.display().to_string());
        }
    }
}

/// What one trial showed. A receipt is made from it.
#[derive(Debug, Clone)]
pub struct Observation {
    pub evidence: Evidence,
    pub usage: Usage,
    /// The model that the conversation's first request named.
    pub model_named: Option<String>,
    /// Every model that answered a turn, in order.
    pub models: Vec<String>,
    pub model_changes: Vec<ModelChange>,
    pub launched: bool,
    pub detail: Option<String>,
    pub detail_code: Option<DetailCode>,
    pub causes: Causes,
    pub largest_descriptions: BTreeMap<String, usize>,
    pub listing_fit: ListingFit,
    pub not_covered: BTreeSet<NotCovered>,
    pub findings: BTreeSet<Finding>,
    pub sampled: BTreeMap<CheckKind, Sample>,
    pub put_back: PutBack,
    pub timeline: Vec<TimelineEvent>,
}

impl Observation {
    /// The observation of a trial that has this evidence and was not launched.
    pub fn of(evidence: Evidence) -> Self {
        Self {
            evidence,
            usage: Usage::default(),
            model_named: None,
            models: Vec::new(),
            model_changes: Vec::new(),
            launched: false,
            detail: None,
            detail_code: None,
            causes: BTreeMap::new(),
            largest_descriptions: BTreeMap::new(),
            listing_fit: ListingFit::default(),
            not_covered: BTreeSet::new(),
            findings: BTreeSet::new(),
            sampled: BTreeMap::new(),
            put_back: PutBack::default(),
            timeline: Vec::new(),
        }
    }
}

impl Receipt {
    /// Settles the observation, and writes it down.
    pub fn new(mut meta: TrialMeta, observation: Observation, duration_ms: u64) -> Self {
        let evidence = &observation.evidence;
        let verdict = settle(evidence);
        let first_model = observation.models.first().cloned();
        meta.scope
            .model_requested
            .clone_from(&observation.model_named);
        meta.scope.model_changes = observation.model_changes;
        meta.scope.model = first_model.or(observation.model_named).or(meta.scope.model);
        meta.scope.models = observation.models;
        Self {
            schema: SCHEMA,
            meta,
            manifest: ManifestLayer {
                status: evidence.manifest_status(),
            },
            discovery: DiscoveryLayer {
                largest_descriptions: observation.largest_descriptions,
                listing_fit: observation.listing_fit,
                ..DiscoveryLayer::of(evidence, observation.causes)
            },
            activation: ActivationLayer::of(evidence),
            artifact: ArtifactLayer {
                status: evidence.artifact_status(),
                missing: evidence.missing_artifacts.clone().unwrap_or_default(),
            },
            verifier: VerifierLayer {
                status: evidence.verifier_status(),
                exit_code: evidence.verification.exit_code(),
                put_back: observation.put_back,
            },
            state: verdict.state,
            reason: verdict.reason,
            passed: verdict.outcome.passed(),
            launched: Some(observation.launched),
            duration_ms,
            usage: observation.usage,
            detail: observation.detail,
            detail_code: observation.detail_code,
            not_covered: observation.not_covered,
            has_every_finding: evidence.checks.is_some(),
            findings: observation.findings,
            sampled: observation.sampled,
            kept: false,
            parts: None,
            timeline: observation.timeline,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.passed {
            Some(true) => Outcome::Passed,
            Some(false) => Outcome::Failed,
            None => Outcome::Undecided,
        }
    }

    /// Each layer with its status, in order.
    pub fn layers(&self) -> [(Layer, Status); 5] {
        [
            (Layer::Manifest, self.manifest.status),
            (Layer::Discovery, self.discovery.status),
            (Layer::Activation, self.activation.status),
            (Layer::Artifact, self.artifact.status),
            (Layer::Verifier, self.verifier.status),
        ]
    }
}

impl DiscoveryLayer {
    fn of(evidence: &Evidence, causes: Causes) -> Self {
        let listing = evidence.discovery.listing().cloned().unwrap_or_default();
        let loads = evidence.loads.clone().unwrap_or_default();
        let mut description_cut = Names::new();
        let mut description_dropped = Names::new();
        for (skill, percent) in &listing.description_percent {
            if *percent == 0 {
                description_dropped.insert(skill.clone());
            } else if *percent < 100 {
                description_cut.insert(skill.clone());
            }
        }
        // In a case, a failed call is the model's choice and belongs to the activation layer.
        let load_failed = match evidence.question {
            Question::Discovery => loads.attempted,
            Question::Case { .. } | Question::Baseline(_) => Names::new(),
        };
        Self {
            status: evidence.discovery_status(),
            listed: listing.listed.len(),
            missing: listing.missing,
            hidden: listing.hidden,
            description_cut,
            description_dropped,
            description_percent: listing.description_percent,
            load_failed,
            load_partial: loads.partial,
            others: listing.others,
            shadowed: listing.shadowed,
            likely_causes: causes
                .into_iter()
                .map(|(cause, skills)| LikelyCause { cause, skills })
                .collect(),
            causes: BTreeMap::new(),
            listing_chars: (listing.chars > 0).then_some(listing.chars),
            own_listing_chars: (listing.chars > 0).then_some(listing.own_chars),
            largest_descriptions: BTreeMap::new(),
            listing_fit: ListingFit::default(),
        }
    }
}

impl ActivationLayer {
    fn of(evidence: &Evidence) -> Self {
        let loads = evidence.loads.clone().unwrap_or_default();
        Self {
            status: evidence.activation_status(),
            expected: evidence
                .question
                .routing()
                .and_then(|routing| routing.expect.clone()),
            loaded: loads.loaded,
            attempted: loads.attempted,
            others: loads.others,
            made_up: loads.made_up,
            witnesses: loads.witnesses,
            log_disagrees: loads.log_disagrees,
            not_offered: loads.not_offered,
        }
    }
}

#[cfg(test)]
impl Receipt {
    /// A made-up receipt of a live trial of `task` on `host@1.0.0`, for tests to change.
    pub fn example() -> Self {
        let stored = include_str!("../../tests/stored/1/receipts.jsonl");
        let mut receipt: Self = serde_json::from_str(stored.lines().next().unwrap()).unwrap();
        receipt.meta.mode = Mode::Live;
        receipt.meta.case = Some("task".into());
        receipt.meta.plan.min_pass_rate = 2.0 / 3.0;
        receipt.meta.plan.version_asked = "1.0.0".into();
        receipt.meta.scope.host = "host".into();
        receipt.meta.scope.host_version = "1.0.0".into();
        receipt
    }
}
