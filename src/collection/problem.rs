//! What `check` reports.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::skill::Quirk;
use crate::files::tree::{ReadError, ReadProblem};
use crate::verdict::codes::Reason;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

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
    /// The reason that a receipt gives for it; none for a warning.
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

    pub fn severity(self) -> Severity {
        self.fault().map_or(Severity::Warning, |_| Severity::Error)
    }
}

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

    pub fn of(self, skill: &str) -> Self {
        Self {
            skill: Some(skill.to_owned()),
            ..self
        }
    }

    pub fn refused(root: &Path, refused: &ReadError) -> Self {
        let code = match refused.why {
            ReadProblem::LinkLeaves | ReadProblem::LinkBroken => Code::UnsafeLink,
            ReadProblem::TooLarge => Code::TooLarge,
            ReadProblem::Special | ReadProblem::Unreadable(_) => Code::Unreadable,
        };
        Self::new(
            code,
            refused.path.strip_prefix(root).unwrap_or(&refused.path),
            1,
            refused.why.to_string(),
        )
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
