//! Judging a finished workspace: its artifacts, then a verifier in a sandbox of its own.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::{Bench, Obstacle};
use crate::case::{Case, Program, Verifier};
use crate::files::MIB;
use crate::files::tree::{File, Tree};
use crate::sandbox::{Exit, ProcessOutput};
use crate::verdict::codes::{Mode, Reason};
use crate::verdict::evidence::Verification;

/// The hidden command that runs a built-in verifier.
pub const BUILT_IN_COMMAND: &str = "__verifier";
const MAX_ARTIFACT_BYTES: u64 = 256 * MIB;
/// A built-in verifier bounds the agent's code itself, so a short limit for the host need not bind it.
const BUILT_IN_TIME: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Judgement {
    pub missing: Vec<String>,
    pub verification: Verification,
    /// What the verifier printed. It may quote the agent's work.
    pub output: String,
    /// Why the verifier counts as broken.
    pub trouble: Option<String>,
}

impl Bench {
    pub(super) async fn judge(&self, case: &Case, workspace: &Path) -> Result<Judgement, Obstacle> {
        let mut judgement = Judgement {
            missing: Vec::new(),
            verification: Verification::NotRun,
            output: String::new(),
            trouble: None,
        };
        for artifact in &case.artifacts {
            match workspace.join(artifact).metadata() {
                Ok(found) if found.len() > MAX_ARTIFACT_BYTES => {
                    return Err(Obstacle::new(
                        Reason::OutputLimit,
                        "an artifact is over the limit of 256 MiB",
                    ));
                }
                Ok(_) => {}
                Err(_) => judgement.missing.push(artifact.clone()),
            }
        }
        let Some(verifier) = case
            .verifier
            .as_ref()
            .filter(|_| judgement.missing.is_empty())
        else {
            return Ok(judgement);
        };
        let ended = self.run_verifier(case, verifier, workspace).await;
        judgement.verification = match ended.as_ref().map(|ended| ended.exit) {
            Ok(Exit::Cancelled) => {
                return Err(Obstacle::new(
                    Reason::Interrupted,
                    "the verifier was interrupted",
                ));
            }
            Ok(Exit::Code(0)) => Verification::Passed,
            _ if self.scratch.is_full() => {
                return Err(Obstacle::new(Reason::DiskFull, "the disk is full"));
            }
            Ok(Exit::Code(code)) if verifier.fail_codes.contains(&code) => {
                Verification::Failed(code)
            }
            Ok(Exit::Code(code)) => Verification::Broken(Some(code)),
            _ => Verification::Broken(None),
        };
        let (trouble, output) = match ended {
            Ok(ended) => (
                format!("the verifier {}", ended.exit),
                ended.stdout + &ended.stderr,
            ),
            Err(error) => (
                format!(
                    "the verifier could not start: {}",
                    error.to_string().rsplit(": ").next().unwrap_or_default()
                ),
                format!("{error:#}"),
            ),
        };
        judgement.trouble =
            matches!(judgement.verification, Verification::Broken(_)).then_some(trouble);
        Ok(Judgement {
            output,
            ..judgement
        })
    }

    async fn run_verifier(
        &self,
        case: &Case,
        verifier: &Verifier,
        workspace: &Path,
    ) -> Result<ProcessOutput> {
        let room = self.scratch.child()?;
        let (own, tools) = (room.folder("canary")?, room.folder("tools")?);
        let mut limit = self.timeout(Some(case));
        let words = match &verifier.program {
            Program::BuiltIn(name) => {
                limit = limit.max(BUILT_IN_TIME);
                vec![
                    self.sandbox.shim.display().to_string(),
                    BUILT_IN_COMMAND.into(),
                    name.clone(),
                ]
            }
            Program::Command(words) => {
                verifier.files.write(&own)?;
                // `./x` is the canary's where it has one; else it means the workspace, as it does to the program.
                let in_canary = |word: &String| {
                    word.strip_prefix("./")
                        .map(|rest| own.join(rest))
                        .filter(|path| path.exists())
                };
                words
                    .iter()
                    .map(|word| {
                        in_canary(word).map_or(word.clone(), |path| path.display().to_string())
                    })
                    .collect()
            }
        };
        let mut command = self.sandbox.command(Path::new(&words[0]), &room, &[])?;
        command.args = words[1..].to_vec();
        command.folder = workspace.to_owned();
        command.access.writable.push(workspace.to_owned());
        command
            .access
            .readable
            .extend([own.clone(), tools.clone(), self.sandbox.shim.clone()]);
        command.env.extend(
            [("PWD", workspace), ("CANARY_DIR", &own)]
                .map(|(name, path)| (name.into(), path.display().to_string())),
        );
        if let Some(script) = self.sandbox.nested_script()? {
            Tree(
                [(
                    "confine".into(),
                    File {
                        bytes: script.into(),
                        executable: true,
                    },
                )]
                .into(),
            )
            .write(&tools)?;
            command.env.insert(
                "CANARY_CONFINE".into(),
                tools.join("confine").display().to_string(),
            );
        }
        self.sandbox.run(command, limit, &self.cancel).await
    }

    /// Judges `answer`, laid over the case's workspace.
    pub async fn judge_answer(&self, case: &Case, answer: &Tree) -> Result<Judgement, Obstacle> {
        let unwritable = |error| Obstacle::new(Reason::VerifierBroken, error);
        let room = self.scratch.child().map_err(unwritable)?;
        let workspace = room.folder("workspace").map_err(unwritable)?;
        case.workspace
            .overlaid(answer)
            .write(&workspace)
            .map_err(unwritable)?;
        self.judge(case, &workspace).await
    }

    /// Before a live run, a verifier must pass the solution and fail the rest. A rehearsal finds out about the
    /// solution itself, and stops only for a verifier that passes what is wrong.
    pub async fn check_verifier(&self, case: &Case, mode: Mode) -> Result<(), Obstacle> {
        let Some(verifier) = case
            .verifier
            .as_ref()
            .filter(|_| mode == Mode::Live || case.solution.is_some())
        else {
            return Ok(());
        };
        // The verifier itself is on trial, so a missing artifact must not spare it.
        let bare = Case {
            artifacts: Vec::new(),
            ..case.clone()
        };
        let untouched = Tree::default();
        let mut answers = vec![("the untouched workspace".to_owned(), &untouched, false)];
        if matches!(verifier.program, Program::Command(_)) {
            answers.extend(
                case.near_misses
                    .iter()
                    .map(|(name, answer)| (format!("wrong/{name}"), answer, false)),
            );
        }
        answers.extend(
            case.solution
                .iter()
                .filter(|_| mode == Mode::Live)
                .map(|answer| ("solution/".to_owned(), answer, true)),
        );
        for (name, answer, is_right) in answers {
            let lacking = case.artifacts.iter().find(|artifact| {
                case.workspace
                    .overlaid(answer)
                    .subtree(artifact)
                    .0
                    .is_empty()
            });
            let judgement = self.judge_answer(&bare, answer).await?;
            let complaint = match judgement.verification {
                Verification::Passed if !is_right => format!("the verifier passes {name}"),
                Verification::Failed(_) if is_right => format!("the verifier fails {name}"),
                _ if is_right && let Some(artifact) = lacking => {
                    format!("{name} lacks the artifact {artifact}")
                }
                // In a trial it is not run without the artifacts, so it need not cope with that.
                Verification::Broken(_) if mode == Mode::Live && lacking.is_none() => {
                    format!("on {name}, {}", judgement.trouble.unwrap_or_default())
                }
                _ => continue,
            };
            return Err(Obstacle::new(Reason::VerifierBroken, complaint));
        }
        Ok(())
    }
}
