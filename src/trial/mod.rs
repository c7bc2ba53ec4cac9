//! One launch of a host: prepare it, run it, gather the evidence, judge the work.

pub mod discovery;
mod keep;
mod launch;
mod loads;
mod repository;
pub mod target;
pub mod verifier;
mod witness;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::case::Case;
use crate::files::scratch::Scratch;
use crate::gateway::script::{Action, Script};
use crate::host::calls::Subject;
use crate::sandbox::Sandbox;
use crate::verdict::codes::{Mode, Reason};
use crate::verdict::evidence::{Discovery, Evidence, Question, Turn};
use crate::verdict::receipt::Usage;
pub use launch::Task;
use target::Target;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
pub const DEFAULT_MAX_TURNS: u32 = 50;

/// What all trials of a command share.
pub struct Bench {
    pub subject: Arc<Subject>,
    pub sandbox: Sandbox,
    pub scratch: Scratch,
    pub cancel: CancellationToken,
    pub keep: Option<PathBuf>,
    /// From the command line; it outranks a case's own.
    pub forced_timeout: Option<Duration>,
    /// From the config.
    pub usual_timeout: Option<Duration>,
    pub max_turns: u32,
    /// False only for `discover --allow-invalid`.
    pub stops_at_red_manifest: bool,
}

/// Why a trial does not get as far as the model.
#[derive(Debug, Clone)]
pub struct Obstacle {
    pub reason: Reason,
    /// For the user's terminal, never for a receipt.
    pub detail: String,
}

#[derive(Debug, Clone)]
pub struct Observation {
    pub evidence: Evidence,
    pub usage: Usage,
    pub model: Option<String>,
    /// For the user's terminal, never for a receipt.
    pub detail: Option<String>,
}

impl Obstacle {
    pub fn new(reason: Reason, detail: impl std::fmt::Display) -> Self {
        Self {
            reason,
            detail: format!("{detail:#}"),
        }
    }
}

impl Observation {
    pub fn of(evidence: Evidence) -> Self {
        Self {
            evidence,
            usage: Usage::default(),
            model: None,
            detail: None,
        }
    }

    pub fn blocked(mode: Mode, question: Question, obstacle: Obstacle) -> Self {
        let evidence = Evidence {
            obstacle: Some(obstacle.reason),
            ..Evidence::none(mode, question)
        };
        Self {
            detail: Some(obstacle.detail).filter(|detail| !detail.is_empty()),
            ..Self::of(evidence)
        }
    }
}

pub fn question_of(case: &Case, baseline: bool) -> Question {
    match baseline {
        true => Question::Baseline(case.work()),
        false => Question::Case {
            routing: case.routing.clone(),
            work: case.work(),
        },
    }
}

impl Bench {
    fn timeout(&self, case: Option<&Case>) -> Duration {
        self.forced_timeout
            .or(case.and_then(|case| case.timeout))
            .or(self.usual_timeout)
            .unwrap_or(DEFAULT_TIMEOUT)
    }

    /// One trial of a case. In direct mode, `roll_call` stands for the listing that nobody sees.
    pub async fn try_case(
        &self,
        target: &Target,
        case: &Case,
        mode: Mode,
        baseline: bool,
        roll_call: &Discovery,
    ) -> Observation {
        let task = Task {
            question: question_of(case, baseline),
            prompt: &case.prompt,
            case: Some(case),
            script: (mode == Mode::Scripted).then(|| rehearsal(case)),
        };
        let (mut observation, finished) = self.launch(target, task).await;
        let evidence = &mut observation.evidence;
        if mode == Mode::Live && target.is_direct && !baseline {
            evidence.discovery = roll_call.clone();
        }
        let has_work =
            case.work().is_asked_for() && (mode == Mode::Live || case.solution.is_some());
        if let Some(finished) = finished
            .filter(|_| has_work && evidence.turn == Turn::Finished && evidence.obstacle.is_none())
        {
            match self.judge(case, &finished.workspace).await {
                Ok(judgement) => {
                    finished
                        .kept
                        .save("verifier.txt", judgement.output.as_bytes());
                    (evidence.missing_artifacts, evidence.verification) =
                        (Some(judgement.missing), judgement.verification);
                    observation.detail = observation.detail.or(judgement.trouble);
                }
                Err(obstacle) => {
                    evidence.turn = Turn::Unfinished(obstacle.reason);
                    observation.detail = Some(obstacle.detail);
                }
            }
        }
        observation
    }
}

/// Loads the expected skill, then writes the solution.
fn rehearsal(case: &Case) -> Script {
    let writes = case
        .solution
        .iter()
        .flat_map(|solution| &solution.0)
        .map(|(path, file)| Action::Write {
            path: path.clone(),
            file: file.clone(),
            is_new: case.workspace.get(path).is_none(),
        });
    Script::of([
        case.routing
            .expect
            .iter()
            .cloned()
            .map(Action::Load)
            .collect(),
        writes.collect(),
    ])
}
