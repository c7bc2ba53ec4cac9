//! What a host is asked to do, and how the answer is judged.

pub mod boundaries;
pub mod canary;
pub mod case_file;
mod labels;
pub mod ranker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::files::{self, tree::Tree};
use crate::verdict::evidence::Work;
use crate::verdict::policy::Routing;

pub use labels::Labels;

#[derive(Debug, Clone)]
pub struct Case {
    pub id: String,
    pub origin: Origin,
    pub prompt: String,
    pub routing: Routing,
    /// The share of live trials that must hold, where the case sets its own.
    pub min_pass_rate: Option<f64>,
    pub timeout: Option<Duration>,
    /// A probe: it ends once the model has stopped loading skills.
    pub ends_early: bool,
    pub workspace: Tree,
    pub artifacts: Vec<String>,
    pub verifier: Option<Verifier>,
    pub solution: Option<Tree>,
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

#[derive(Debug, Clone)]
pub struct Verifier {
    pub program: Program,
    pub fail_codes: Vec<i32>,
    /// What `CANARY_DIR` holds.
    pub files: Tree,
    pub digest: String,
}

#[derive(Debug, Clone)]
pub enum Program {
    BuiltIn(String),
    Command(Vec<String>),
}

impl Case {
    pub fn work(&self) -> Work {
        Work {
            has_solution: self.solution.is_some(),
            has_artifacts: !self.artifacts.is_empty(),
            has_verifier: self.verifier.is_some(),
        }
    }

    /// Covers what the agent is given and what is asked of it. Policy and verifier have fields of their own.
    pub fn digest(&self) -> String {
        let Routing {
            expect,
            accept,
            reject,
            ..
        } = &self.routing;
        let demands = serde_json::json!([expect, accept, reject, self.artifacts]);
        files::digest([&self.prompt, &demands.to_string(), &self.workspace.digest()])
    }
}
