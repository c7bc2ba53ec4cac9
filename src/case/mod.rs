//! What a host is asked to do, and how the answer is judged.
//!
//! A [`Case`] comes from a `canary` folder, from one of the `case_files`, or from the prompt of a
//! probe. Each of them gives its prompt and skills to `labels`, which checks them against the
//! collection. A canary then adds a verifier and a solution. The case's `workspace` is what the
//! agent starts with, once `answers` has taken out all that would give the labels or the solution
//! away.
//!
//! Two things are worked out from cases with no launch: `coverage` names the skills that have none,
//! and `boundaries` finds the prompts that the `ranker` scores nearly alike for two skills.

pub mod answers;
pub mod boundaries;
pub mod canary;
pub mod case_files;
pub mod coverage;
mod labels;
pub mod ranker;
pub mod workspace;
mod workspace_folder;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::files::{self, tree::Tree};
use crate::verdict::evidence::Work;
use crate::verdict::policy::Routing;

pub use labels::Labels;

/// A prompt for a host, the skills that it should load, and the work that it should leave.
#[derive(Debug, Clone)]
pub struct Case {
    pub id: String,
    pub origin: Origin,
    pub prompt: String,
    /// The prompts that follow, each once the host has answered the one before.
    pub then: Vec<String>,
    pub routing: Routing,
    /// Its file does not say that a skill should load, or not which.
    pub is_label_inferred: bool,
    /// The share of live trials that must pass, where the case sets its own.
    pub min_pass_rate: Option<f64>,
    pub timeout: Option<Duration>,
    /// Set for a probe, which stops as soon as the model takes a turn without loading a skill.
    pub ends_early: bool,
    pub workspace: workspace::Workspace,
    /// The files that the agent must leave, relative to its workspace.
    pub artifacts: Vec<String>,
    /// Set for `draft` and `tune`, which get the files that the agent leaves.
    pub is_writer: bool,
    pub verifier: Option<Verifier>,
    /// A right answer, which the verifier must accept.
    pub solution: Option<Tree>,
    /// Wrong answers by name, which the verifier must reject.
    pub near_misses: BTreeMap<String, Tree>,
}

/// Where a case was read from, so that a report can give the command that runs it again.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Origin {
    BuiltIn,
    /// A canary's folder.
    Folder(PathBuf),
    /// A file of labelled prompts.
    File(PathBuf),
    /// The prompt was given to `probe`.
    #[default]
    Probe,
}

/// A program that checks the agent's work.
#[derive(Debug, Clone)]
pub struct Verifier {
    pub program: Program,
    /// The exit codes that mean the work is wrong even if it was never seen to pass.
    pub fail_codes: Vec<i32>,
    /// The canary's own files, which the verifier finds in `$CANARY_DIR`.
    pub files: Tree,
    pub protect: canary::ProtectList,
    /// Covers the program, its settings and its files.
    pub digest: String,
    /// It was seen to pass `solution/` in this run. If it then crashes, the work is the cause.
    pub has_passed_solution: bool,
}

/// What to run as a verifier.
#[derive(Debug, Clone)]
pub enum Program {
    /// The verifier of the built-in canary with this ID.
    BuiltIn(String),
    /// A program and its arguments.
    Command(Vec<String>),
}

impl Case {
    /// Returns which ways of checking the agent's work the case has.
    pub fn work(&self) -> Work {
        Work {
            has_solution: self.solution.is_some(),
            has_artifacts: !self.artifacts.is_empty(),
            has_verifier: self.verifier.is_some(),
        }
    }

    /// Returns a digest of what the agent is given and what is asked of it.
    ///
    /// The policy and the verifier are left out, because a receipt records them separately.
    pub fn digest(&self) -> String {
        let Routing {
            expect,
            accept,
            reject,
            ..
        } = &self.routing;
        let expectations = serde_json::json!([expect, accept, reject, self.artifacts]);
        let mut parts = vec![self.prompt.clone(), expectations.to_string()];
        parts.extend(self.workspace.digest_parts());
        parts.extend(self.then.iter().map(|prompt| format!("then {prompt}")));
        files::digest(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_covers_the_task_but_not_its_id_or_policy() {
        let labels = Labels {
            id: "a".into(),
            prompt: "Go".into(),
            expect: Some("pdf".into()),
            ..Labels::default()
        };
        let mut case = labels.into_case(None).unwrap();
        let expected = files::digest(["Go", r#"["pdf",[],[],[]]"#, &Tree::default().digest()]);
        assert_eq!(case.digest(), expected);
        case.id = "b".into();
        case.routing.policy = crate::verdict::policy::Policy::Exact;
        assert_eq!(case.digest(), expected);
        case.workspace.files.insert("input", "");
        assert_ne!(case.digest(), expected);
    }
}
