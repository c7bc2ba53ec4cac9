//! `check` and `pin`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{CommandResult, Invocation};
use crate::collection::Collection;
use crate::collection::lock::Lock;
use crate::collection::problem::{Code, Problem, Severity};
use crate::files::text::counted;
use crate::report::github::Annotation;
use crate::report::words::mark;
use crate::report::{coverage, findings};
use crate::verdict::codes::{Outcome, Reason, Status};
use crate::verdict::coverage::NotCovered;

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
    /// The skills and plugins that were seen, and do not count.
    not_covered: BTreeSet<NotCovered>,
    #[serde(skip)]
    is_verbose: bool,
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

/// With `is_strict`, a warning fails the check too.
pub fn check(invocation: &Invocation, is_strict: bool) -> Result<CheckResult> {
    let mut result = CheckResult::of(&invocation.collection()?, invocation);
    // Nothing is wrong with a marketplace that lists other repositories.
    let mut warnings = result.warnings.iter();
    if is_strict && warnings.any(|warning| warning.code != Code::RemotePlugin) {
        result.status = Status::Fail;
        result.reason.get_or_insert(Reason::InvalidSkill);
    }
    Ok(result)
}

pub fn pin(invocation: &Invocation) -> Result<PinResult> {
    let project_folder = &invocation.options.project_folder;
    let source = invocation.source()?;
    let collection = invocation.read_collection(&source, None)?;
    invocation.refuse_if_empty(&collection)?;
    if collection.fault().is_some() {
        invocation
            .console
            .note("Nothing was pinned: fix the errors first.");
        return Ok(PinResult::Invalid(CheckResult::of(&collection, invocation)));
    }
    if let Ok(Some(lock)) = Lock::read(project_folder)
        && !lock.is_for(&source)
    {
        invocation.console.note(&format!(
            "warning: this replaces the lock for `{}`. To keep both, pin each in a folder of its own",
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
    fn of(collection: &Collection, invocation: &Invocation) -> Self {
        let errors: Vec<_> = collection.problems(Severity::Error).cloned().collect();
        Self {
            status: Status::of(errors.is_empty()),
            reason: collection.fault(),
            skills: collection.skills.keys().cloned().collect(),
            errors,
            warnings: collection.problems(Severity::Warning).cloned().collect(),
            collection_commit: collection.commit.clone(),
            collection_digest: collection.digest(),
            not_covered: collection.not_covered.clone(),
            is_verbose: invocation.options.is_verbose,
        }
    }
}

impl CommandResult for CheckResult {
    fn text(&self) -> String {
        let errors: Vec<_> = self.errors.iter().collect();
        let all: Vec<_> = self.warnings.iter().chain(&self.errors).collect();
        let mut text = findings::listed(&all, self.is_verbose);
        let left_out = coverage::sentences(&self.not_covered, self.is_verbose);
        text.extend(left_out.iter().map(|sentence| format!("{sentence}\n")));
        if !errors.is_empty() {
            text += &format!("{}\n", findings::workarounds(&errors));
        } else if self.status == Status::Fail {
            text += "Warnings fail with --strict. An [[ignore]] in the config waives one.\n";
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
        if self.status == Status::Pass {
            Outcome::Passed
        } else {
            Outcome::Failed
        }
    }

    fn annotations(&self) -> Vec<Annotation> {
        let all = self.errors.iter().chain(&self.warnings);
        all.map(Annotation::of_problem).collect()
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
            Self::Pinned { .. } => Outcome::Passed,
            Self::Invalid(checked) => checked.outcome(),
        }
    }
}
