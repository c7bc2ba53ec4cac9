//! The record of one trial: IDs, digests, codes and counts, and nothing private.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Names;
use super::codes::{Confinement, Layout, Mode, Outcome, Reason, State, Status, Witness};
use super::evidence::{Evidence, Question};
use super::policy::Policy;
use super::settle::settle;

pub const SCHEMA: u32 = 1;
/// The two values of `version_asked` that are not a version.
pub const LATEST: &str = "latest";
pub const INSTALLED: &str = "installed";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub schema: u32,
    #[serde(flatten)]
    pub heading: Heading,
    pub manifest: ManifestLayer,
    pub discovery: DiscoveryLayer,
    pub activation: ActivationLayer,
    pub artifact: ArtifactLayer,
    pub verifier: VerifierLayer,
    pub state: State,
    pub reason: Option<Reason>,
    /// True, false, or null for a trial that is undecided.
    pub held: Option<bool>,
    pub duration_ms: u64,
    pub usage: Usage,
}

/// Which trial a receipt is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heading {
    pub id: String,
    pub run: String,
    #[schemars(with = "String")]
    pub started: Timestamp,
    pub mode: Mode,
    /// Null for `discover`.
    pub case: Option<String>,
    /// Counts from 1.
    pub trial: u32,
    /// The trial ran without the collection.
    pub baseline: bool,
    pub plan: Planned,
    pub scope: Scope,
}

/// What the run set out to do, so that receipts alone tell whether any are missing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Planned {
    /// The trials of this cell.
    pub repeats: u32,
    pub min_pass_rate: f64,
    /// The trials of the whole run, on all of its shards, baselines apart.
    pub trials: u64,
    /// Covers the scope and repeats of every cell of the run.
    pub digest: String,
    /// An exact version, `latest` or `installed`. It lines a cell up with those of other runs.
    pub version_asked: String,
}

/// What a result holds for. Two results are comparable where this is the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub host: String,
    pub host_version: String,
    /// The model that the host's requests named, else the one asked for.
    pub model: Option<String>,
    /// Null where the choice was left to the host.
    pub model_asked: Option<String>,
    pub policy: Option<Policy>,
    /// The model turns that a case about routing alone was judged over.
    pub window: Option<u32>,
    pub layout: Layout,
    pub collection_commit: Option<String>,
    pub collection_digest: String,
    pub case_digest: Option<String>,
    pub verifier_digest: Option<String>,
    /// Covers the host file, and the user's own variables and settings.
    pub host_digest: String,
    pub confinement: Confinement,
    /// The host spoke to its provider itself, so its log was the only witness.
    pub direct: bool,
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
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Cached input counts too.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The host's own estimate, on a live trial.
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Receipt {
    pub fn new(heading: Heading, evidence: &Evidence, duration_ms: u64, usage: Usage) -> Self {
        let verdict = settle(evidence);
        let listing = evidence.discovery.listing().cloned().unwrap_or_default();
        let loads = evidence.loads.clone().unwrap_or_default();
        let shown = |range: std::ops::Range<u8>| -> Names {
            let within = listing
                .description_percent
                .iter()
                .filter(|(_, percent)| range.contains(percent));
            within.map(|(skill, _)| skill.clone()).collect()
        };
        let (expected, load_failed) = match &evidence.question {
            Question::Discovery => (None, loads.attempted.clone()),
            Question::Baseline(_) => (None, Names::new()),
            Question::Case { routing, .. } => (routing.expect.clone(), Names::new()),
        };
        Self {
            schema: SCHEMA,
            heading,
            manifest: ManifestLayer {
                status: evidence.manifest_status(),
            },
            discovery: DiscoveryLayer {
                status: evidence.discovery_status(),
                listed: listing.listed.len(),
                description_cut: shown(1..100),
                description_dropped: shown(0..1),
                missing: listing.missing,
                hidden: listing.hidden,
                description_percent: listing.description_percent,
                load_failed,
                load_partial: loads.partial,
                others: listing.others,
            },
            activation: ActivationLayer {
                status: evidence.activation_status(),
                expected,
                loaded: loads.loaded,
                attempted: loads.attempted,
                others: loads.others,
                made_up: loads.made_up,
                witnesses: loads.witnesses,
                log_disagrees: loads.log_disagrees,
            },
            artifact: ArtifactLayer {
                status: evidence.artifact_status(),
                missing: evidence.missing_artifacts.clone().unwrap_or_default(),
            },
            verifier: VerifierLayer {
                status: evidence.verifier_status(),
                exit_code: evidence.verification.exit_code(),
            },
            state: verdict.state,
            reason: verdict.reason,
            held: verdict.outcome.held(),
            duration_ms,
            usage,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.held {
            Some(true) => Outcome::Held,
            Some(false) => Outcome::Failed,
            None => Outcome::Undecided,
        }
    }

    /// In the order of [`LAYERS`].
    pub fn layers(&self) -> [Status; 5] {
        [
            self.manifest.status,
            self.discovery.status,
            self.activation.status,
            self.artifact.status,
            self.verifier.status,
        ]
    }
}

super::codes::codes! {
    Layer { Manifest, Discovery, Activation, Artifact, Verifier }
}

pub const LAYERS: [Layer; 5] = [
    Layer::Manifest,
    Layer::Discovery,
    Layer::Activation,
    Layer::Artifact,
    Layer::Verifier,
];

/// The host, its version and any model that was asked for.
pub fn target_label(host: &str, version: &str, model: Option<&str>) -> String {
    match model {
        Some(model) => format!("{host}@{version} {model}"),
        None => format!("{host}@{version}"),
    }
}

impl Scope {
    pub fn target(&self) -> String {
        target_label(&self.host, &self.host_version, self.model_asked.as_deref())
    }
}
