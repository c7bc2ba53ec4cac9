//! One launch of a host: stage its set-up, run it, have its work judged, and record all of that.
//!
//! A [`Trial`] is run on a `target`, and `launch` has its steps in order. `plugins` has the host
//! install the set-up's plugins, once for all trials. `prepare` writes the trial's folder, and
//! builds the host's `command` with a process for each of its `turns`. While the host runs, the
//! `recorder` takes the gateway's events and the host's log, and feeds them to `evidence/`.
//!
//! If the agent finished, `verifier` judges its work, after `protect` has put the tests back;
//! `crash` tells a broken verifier from wrong work. Last, `conclude` makes the [`TrialResult`], and
//! `keep` saves the content that the user asked for. `workspace_setup` runs before any of this,
//! once for each workspace.

mod command;
mod conclude;
mod crash;
mod host_skills;
mod keep;
mod launch;
mod plugins;
mod prepare;
mod protect;
mod recorder;
pub mod target;
mod turns;
pub mod verifier;
pub mod workspace_setup;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::blocking;
use crate::case::Case;
use crate::case::workspace::Workspace;
use crate::checks::{Check, LaunchCapture, Prompt};
use crate::evidence::{ListingSource, SkillIndex};
use crate::files::originals::Originals;
use crate::files::scratch::Scratch;
use crate::files::tree::Tree;
use crate::gateway::script::{Action, Script};
use crate::sandbox::Sandbox;
use crate::setup::WorkspaceCopy;
use crate::transcript::mask::public_line;
use crate::verdict::codes::{Confinement, DetailCode, Mode, Reason};
use crate::verdict::evidence::{Evidence, Question};
use crate::verdict::receipt::Observation;
use crate::verdict::timeline::Refusal;
pub use keep::FinishedWorkspace;
use target::{ModelAccess, Target};

const DISCOVERY_PROMPT: &str = "This is a check of your set-up. There is no task.";
const ROLL_CALL_PROMPT: &str =
    "List the name of every skill that is available to you, one a line. Do not call any tool.";

/// What all trials of a command share.
pub struct TrialContext {
    pub sandbox: Sandbox,
    pub originals: Originals,
    pub scratch: Scratch,
    pub cancel: CancellationToken,
    pub settings: TrialSettings,
}

/// What the user has chosen for every trial.
#[derive(Debug, Clone)]
pub struct TrialSettings {
    /// `--timeout`. It wins over a canary's own `timeout`.
    pub forced_timeout: Option<Duration>,
    /// For a trial that has neither of those.
    pub usual_timeout: Duration,
    pub max_turns: u32,
    /// `--keep`: the folder in which every launch is kept.
    pub keep: Option<PathBuf>,
    /// A trial that does not pass leaves its content in the store's folder.
    pub keep_failed: bool,
    /// The same for the trials of a probe. Only `--keep-failed` turns this on, and the config does
    /// not, because a probe's prompt may be private.
    pub keep_failed_probes: bool,
    /// The user's variables that a canary's `setup` command gets.
    pub setup_env: BTreeMap<String, String>,
}

/// What a trial is for.
#[derive(Debug, Clone)]
pub enum TrialKind {
    /// Are the skills listed, and do they load?
    Discovery,
    /// Discovery in direct mode: the live model is asked to name its skills.
    RollCall,
    /// One of the other checks of `discover`. It gets no receipt of its own.
    Check(Arc<Check>),
    Case(Arc<Case>),
    /// The same case, without the collection.
    Baseline(Arc<Case>),
}

/// Who answers the host.
#[derive(Clone)]
pub enum ModelSource {
    Scripted(Script),
    Live(ModelAccess),
}

/// One launch to make.
#[derive(Clone)]
pub struct Trial {
    pub kind: TrialKind,
    pub model: ModelSource,
    /// Its number in its case. `None` for a check that gets no receipt of its own.
    pub number: Option<u32>,
    pub listing_source: ListingSource,
    /// The collection's index, or one that also knows the host's own skills.
    pub skills: Arc<SkillIndex>,
    /// Its result is to have a capture.
    pub is_captured: bool,
    /// Its result is to have the agent's changes, if it passes.
    pub keeps_passing_work: bool,
}

#[derive(Debug, Clone)]
pub struct TrialResult {
    pub observation: Observation,
    /// The files for `--keep-failed`, where that is on and the trial did not pass.
    pub content: Option<Tree>,
    /// The host's own skills. Only the check of a host reads them.
    pub host_skills: host_skills::HostSkills,
    /// All that was seen of the launch, where that was asked for.
    pub capture: Option<Arc<LaunchCapture>>,
    pub unstored: Unstored,
}

/// What a trial has for the running command alone. It goes into no receipt and no file.
#[derive(Debug, Clone, Default)]
pub struct Unstored {
    /// The skills during whose load the sandbox refused something.
    pub refused_loads: BTreeMap<String, Refusal>,
    /// What the provider said in its last error, without keys and prompts.
    pub provider_message: Option<String>,
    /// The start of the model's answer.
    pub first_words: String,
    /// A reply broke off after the host had got a part of it.
    pub has_dropped_stream: bool,
    /// What the agent changed in a pass, where that was asked for. It may have keys.
    pub passing_work: Option<FinishedWorkspace>,
}

/// Why a trial does not get as far as the model.
#[derive(Debug, Clone)]
pub struct SetupError {
    pub reason: Reason,
    /// It may hold paths and URLs, so it is masked before it goes into a receipt.
    pub detail: Option<String>,
    pub code: Option<DetailCode>,
}

/// Makes a trial in a task of its own, so that no other work can delay the watch on its process.
pub async fn run(context: &Arc<TrialContext>, target: &Arc<Target>, trial: Trial) -> TrialResult {
    blocking::join(tokio::spawn(launch::run(
        context.clone(),
        target.clone(),
        trial,
    )))
    .await
}

impl TrialContext {
    fn is_confined(&self) -> bool {
        self.sandbox.confinement != Confinement::Unconfined
    }

    fn copy_of<'a>(&'a self, workspace: &'a Workspace, has_task: bool) -> WorkspaceCopy<'a> {
        WorkspaceCopy {
            workspace,
            originals: &self.originals,
            sandbox: &self.sandbox,
            scratch: &self.scratch,
            has_task,
        }
    }

    /// The time that a case's host gets, and its verifier again.
    fn timeout(&self, case: Option<&Case>) -> Duration {
        let of_case = case.and_then(|case| case.timeout);
        self.settings
            .forced_timeout
            .or(of_case)
            .unwrap_or(self.settings.usual_timeout)
    }
}

impl Target {
    /// A trial of this kind, with the listing read from its requests.
    pub fn trial(&self, kind: TrialKind, model: ModelSource) -> Trial {
        let listing_source = match kind {
            TrialKind::RollCall => ListingSource::RollCall,
            _ => ListingSource::Requests,
        };
        Trial {
            kind,
            model,
            number: None,
            listing_source,
            is_captured: false,
            keeps_passing_work: false,
            skills: self.set_up.skills.clone(),
        }
    }
}

impl Trial {
    /// Names the launch for logs and kept folders, such as `codex-0.177.4-invoice-trial-2`.
    fn name(&self, target: &Target) -> String {
        let subject = match &self.kind {
            TrialKind::Discovery => "discovery".to_owned(),
            TrialKind::RollCall => "roll-call".to_owned(),
            TrialKind::Check(check) => check.check_kind.to_string(),
            TrialKind::Case(case) => case.id.clone(),
            TrialKind::Baseline(case) => format!("{}-baseline", case.id),
        };
        let which = self
            .number
            .map_or("check".to_owned(), |number| format!("trial-{number}"));
        format!(
            "{}-{}-{subject}-{which}",
            target.variant.host, target.version
        )
    }

    /// What the agent starts with.
    fn workspace<'a>(&'a self, target: &'a Target) -> &'a Workspace {
        let of_case = self.kind.case().map(|case| &case.workspace);
        of_case.unwrap_or(&target.set_up.workspace)
    }
}

impl TrialKind {
    pub fn case(&self) -> Option<&Arc<Case>> {
        match self {
            Self::Discovery | Self::RollCall | Self::Check(_) => None,
            Self::Case(case) | Self::Baseline(case) => Some(case),
        }
    }

    pub fn case_id(&self) -> Option<String> {
        self.case().map(|case| case.id.clone())
    }

    pub fn is_baseline(&self) -> bool {
        matches!(self, Self::Baseline(_))
    }

    fn check(&self) -> Option<&Check> {
        match self {
            Self::Check(check) => Some(check),
            _ => None,
        }
    }

    /// What the user says, in order. There is at least one.
    fn prompts(&self) -> Vec<Prompt> {
        match self {
            Self::Discovery => vec![Prompt::new(DISCOVERY_PROMPT)],
            Self::RollCall => vec![Prompt::new(ROLL_CALL_PROMPT)],
            Self::Check(check) => check.prompts.clone(),
            Self::Case(case) | Self::Baseline(case) => [&case.prompt]
                .into_iter()
                .chain(&case.then)
                .map(Prompt::new)
                .collect(),
        }
    }

    fn prompt_texts(&self) -> Vec<String> {
        self.prompts()
            .into_iter()
            .map(|prompt| prompt.text)
            .collect()
    }

    pub fn question(&self) -> Question {
        match self {
            Self::Discovery | Self::RollCall | Self::Check(_) => Question::Discovery,
            Self::Case(case) => Question::Case {
                routing: case.routing.clone(),
                work: case.work(),
            },
            Self::Baseline(case) => Question::Baseline(case.work()),
        }
    }
}

impl ModelSource {
    /// The script of a rehearsal: it loads the expected skill, then writes the solution.
    pub fn rehearsing(case: &Case) -> Self {
        let loads = case
            .routing
            .expect
            .iter()
            .cloned()
            .map(Action::Load)
            .collect();
        let mut writes = Vec::new();
        for (path, file) in case.solution.iter().flat_map(|solution| &solution.0) {
            let is_new = !case.workspace.has(path);
            writes.push(Action::Write {
                path: path.clone(),
                file: file.clone(),
                is_new,
            });
        }
        Self::Scripted(Script::of([loads, writes]))
    }

    fn mode(&self) -> Mode {
        match self {
            Self::Scripted(_) => Mode::Scripted,
            Self::Live(_) => Mode::Live,
        }
    }
}

impl SetupError {
    pub fn new(reason: Reason, detail: impl std::fmt::Display) -> Self {
        Self {
            reason,
            detail: Some(format!("{detail:#}")),
            code: None,
        }
    }

    fn executable_changed() -> Self {
        Self::new(Reason::VersionDiffers, "its executable has changed")
    }

    /// An error in preparing a trial. It is `disk_full` where that is its cause, else `reason`.
    fn from_error(reason: Reason, error: &anyhow::Error) -> Self {
        if crate::error::kind_of(error) == crate::error::ErrorKind::DiskFull {
            return Reason::DiskFull.into();
        }
        Self::new(reason, error)
    }
}

impl From<Reason> for SetupError {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            detail: None,
            code: None,
        }
    }
}

impl TrialResult {
    /// The result of a trial that has this evidence, and was not launched.
    pub fn unlaunched(evidence: Evidence) -> Self {
        Self {
            observation: Observation::of(evidence),
            content: None,
            host_skills: Default::default(),
            capture: None,
            unstored: Unstored::default(),
        }
    }

    /// The result of a trial that `error` kept from being launched.
    pub fn blocked(mode: Mode, kind: &TrialKind, error: &SetupError) -> Self {
        let mut evidence = Evidence::none(mode, kind.question());
        evidence.setup_failure = Some(error.reason);
        let mut result = Self::unlaunched(evidence);
        result.observation.detail_code = error.code;
        result.observation.detail = error
            .detail
            .as_ref()
            .map(|detail| public_line(detail, &[], []));
        result
    }
}
