//! `check` and `pin`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::{CommandResult, Invocation};
use crate::collection::Collection;
use crate::collection::lock::Lock;
use crate::collection::problem::{Problem, Severity};
use crate::files::text::counted;
use crate::report::words::{mark, some_of};
use crate::verdict::codes::{Outcome, Reason, Status};

#[derive(Serialize, JsonSchema)]
pub struct CheckResult {
    status: Status,
    /// Why the manifest is red.
    reason: Option<Reason>,
    skills: Vec<String>,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    collection_commit: Option<String>,
    collection_digest: String,
    /// Each `SKILL.md` that is inside a skill, and so is not one itself.
    #[serde(skip)]
    nested_files: Vec<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum PinResult {
    Pinned {
        lock: PathBuf,
        skills: Vec<String>,
        collection_digest: String,
    },
    /// The collection has errors, so nothing was pinned.
    Invalid(CheckResult),
}

pub fn check(invocation: &Invocation) -> Result<CheckResult> {
    Ok(CheckResult::of(&invocation.collection()?))
}

pub fn pin(invocation: &Invocation) -> Result<PinResult> {
    let project_folder = &invocation.options.project_folder;
    let conventions = invocation.options.catalog.conventions();
    let source = invocation.source()?;
    let collection = source.load(&conventions, None)?;
    if collection.fault().is_some() {
        invocation
            .console
            .note("Nothing was pinned: mend the errors first.");
        return Ok(PinResult::Invalid(CheckResult::of(&collection)));
    }
    ensure!(
        !collection.skills.is_empty(),
        collection.where_it_looked(&conventions)
    );
    if let Ok(Some(lock)) = Lock::read(project_folder)
        && !lock.is_for(&source)
    {
        invocation.console.note(&format!(
            "warning: this replaces the lock for `{}`",
            lock.collection()
        ));
    }
    Ok(PinResult::Pinned {
        lock: Lock::write(project_folder, &source, &collection)?,
        skills: collection.skills.keys().cloned().collect(),
        collection_digest: collection.digest(),
    })
}

impl CheckResult {
    fn of(collection: &Collection) -> Self {
        let errors: Vec<_> = collection.problems(Severity::Error).cloned().collect();
        Self {
            status: Status::of(errors.is_empty()),
            reason: collection.fault(),
            skills: collection.skills.keys().cloned().collect(),
            errors,
            warnings: collection.problems(Severity::Warning).cloned().collect(),
            collection_commit: collection.commit.clone(),
            collection_digest: collection.digest(),
            nested_files: collection.nested_files().collect(),
        }
    }
}

impl CommandResult for CheckResult {
    fn text(&self) -> String {
        let mut text = String::new();
        for problem in self.warnings.iter().chain(&self.errors) {
            text += &format!("{problem}\n");
        }
        if !self.nested_files.is_empty() {
            let paths = some_of(self.nested_files.iter().map(|path| path.display()));
            text += &format!("Inside a skill, and so not counted or checked: {paths}\n");
        }
        text + &format!(
            "{} {}, {}, {}\n",
            mark(self.outcome()),
            counted(self.skills.len(), "skill"),
            counted(self.errors.len(), "error"),
            counted(self.warnings.len(), "warning")
        )
    }

    fn outcome(&self) -> Outcome {
        if self.errors.is_empty() {
            Outcome::Held
        } else {
            Outcome::Failed
        }
    }
}

impl CommandResult for PinResult {
    fn text(&self) -> String {
        match self {
            Self::Pinned { lock, skills, .. } => format!(
                "Pinned {} in {}\n",
                counted(skills.len(), "skill"),
                lock.display()
            ),
            Self::Invalid(checked) => checked.text(),
        }
    }

    fn outcome(&self) -> Outcome {
        match self {
            Self::Pinned { .. } => Outcome::Held,
            Self::Invalid(checked) => checked.outcome(),
        }
    }
}
