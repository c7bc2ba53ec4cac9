//! The errors and warnings that `check` reports about a collection.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::skill::Quirk;
use crate::files::tree::{ReadError, ReadProblem};
use crate::verdict::codes::Reason;

/// Whether a problem fails the check.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// The kind of a problem.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    Unreadable,
    TooLarge,
    UnsafeLink,
    FileName,
    FrontMatter,
    NameMissing,
    NameInvalid,
    NameDiffers,
    DescriptionMissing,
    DescriptionTooLong,
    FieldInvalid,
    BrokenLink,
    DuplicateId,
    ManifestUnreadable,
    PathUnresolved,
    ManifestsDisagree,
    SkillAdded,
    SkillLost,
    SkillEdited,
    CommitDiffers,
    RemotePlugin,
    NotYaml,
    #[serde(untagged)]
    #[strum(transparent)]
    Quirk(Quirk),
}

impl Code {
    /// Returns the reason that a receipt gives for this problem, or `None` for a warning.
    pub fn fault(self) -> Option<Reason> {
        match self {
            Self::RemotePlugin | Self::NotYaml | Self::Quirk(_) => None,
            Self::SkillEdited | Self::CommitDiffers => Some(Reason::PinDiffers),
            Self::SkillAdded | Self::SkillLost | Self::ManifestsDisagree | Self::PathUnresolved => {
                Some(Reason::SkillSetDiffers)
            }
            _ => Some(Reason::InvalidSkill),
        }
    }

    /// Returns whether this is an error or a warning.
    pub fn severity(self) -> Severity {
        match self.fault() {
            Some(_) => Severity::Error,
            None => Severity::Warning,
        }
    }
}

/// An error or a warning about one line of a collection's files.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub code: Code,
    pub skill: Option<String>,
    /// Relative to the collection.
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl Problem {
    /// Creates a problem that belongs to no skill.
    pub fn new(
        code: Code,
        file: impl AsRef<Path>,
        line: usize,
        message: impl Into<String>,
    ) -> Self {
        Self {
            code,
            skill: None,
            file: file.as_ref().display().to_string(),
            line,
            message: message.into(),
        }
    }

    /// Returns the problem, marked as belonging to the skill with this ID.
    pub fn of(self, skill: &str) -> Self {
        Self {
            skill: Some(skill.to_owned()),
            ..self
        }
    }

    /// Creates the problem for a path below `root` that could not be read.
    pub fn refused(root: &Path, error: &ReadError) -> Self {
        let code = match error.why {
            ReadProblem::LinkLeaves | ReadProblem::LinkBroken => Code::UnsafeLink,
            ReadProblem::TooLarge => Code::TooLarge,
            ReadProblem::Special | ReadProblem::Unreadable(_) => Code::Unreadable,
        };
        let file = error.path.strip_prefix(root).unwrap_or(&error.path);
        Self::new(code, file, 1, error.why.to_string())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            code,
            file,
            line,
            message,
            ..
        } = self;
        write!(out, "{file}:{line}: {}[{code}]: {message}", code.severity())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_prints_as_a_compilers_message_does() {
        let printed = |code| Problem::new(code, "a/SKILL.md", 3, "why").to_string();
        assert_eq!(
            printed(Code::BrokenLink),
            "a/SKILL.md:3: error[broken_link]: why"
        );
        assert_eq!(
            printed(Code::Quirk(Quirk::LinkedFile)),
            "a/SKILL.md:3: warning[linked_file]: why"
        );
    }
}
