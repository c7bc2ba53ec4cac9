//! What is wrong with a claim that does not work, and how much that matters.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::collection::problem;
use crate::collection::skill::Quirk;
use crate::verdict::finding::{Amount, FindingCode, Severity};
use crate::verdict::suspect::Diagnosis;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub code: Code,
    pub severity: Severity,
    /// The name that its text needs, such as a file's. It goes into receipts, so it is never
    /// content. For a problem of `check`, which no receipt has, it is the message.
    pub detail: Option<String>,
    pub amount: Option<Amount>,
    /// Set where it is not in the file that defines its subject.
    pub file: Option<String>,
    pub line: Option<usize>,
    pub cause: Option<Cause>,
    /// What the host and the experiments have shown. `cause` has it in words.
    #[serde(default)]
    pub diagnosis: Option<Box<Diagnosis>>,
    /// One side alone cannot tell that it is a fault, as of a missing file that may be the user's
    /// project's. It counts only where the other side of a comparison works.
    pub only_as_a_loss: bool,
}

/// The code that `[[ignore]]` takes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Code {
    /// The checks showed it.
    Seen(FindingCode),
    /// `check` read it from the files.
    Read(problem::Code),
}

/// Why something does not work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub text: String,
    /// The fault went away in a copy without this cause.
    pub proven: bool,
}

impl From<FindingCode> for Fault {
    fn from(code: FindingCode) -> Self {
        Self::new(Code::Seen(code), code.severity())
    }
}

impl Fault {
    pub(super) fn new(code: Code, severity: Severity) -> Self {
        Self {
            code,
            severity,
            detail: None,
            amount: None,
            file: None,
            line: None,
            cause: None,
            diagnosis: None,
            only_as_a_loss: false,
        }
    }

    /// Whether it is a loss to bring in a part that has it.
    pub(super) fn spoils_a_new_part(&self) -> bool {
        self.severity == Severity::Error || self.code.makes_some_host_lose_it()
    }

    pub fn at_line(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }

    pub fn with_amount(self, amount: Amount) -> Self {
        Self {
            amount: Some(amount),
            ..self
        }
    }
}

impl Code {
    /// Whether all else about its subject fails with it.
    pub(super) fn is_fatal(self) -> bool {
        use FindingCode::*;
        match self {
            Self::Seen(SkillHiddenByCommand) => true,
            Self::Seen(code) => matches!(code, NotListed | Shadowed | LoadFailed | NoLongerCounted),
            Self::Read(code) => code.fault() == Some(crate::verdict::codes::Reason::InvalidSkill),
        }
    }

    /// Whether `check` knows of a host that drops such a skill, or cuts its description.
    fn makes_some_host_lose_it(self) -> bool {
        match self {
            Self::Read(problem::Code::Quirk(quirk)) => quirk != Quirk::ManualOnly,
            Self::Read(code) => code == problem::Code::DescriptionTooLong,
            Self::Seen(_) => false,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Seen(code) => code.fmt(out),
            Self::Read(code) => code.fmt(out),
        }
    }
}

impl FindingCode {
    /// A fault of this code, about the file, field or the like that has this name.
    pub fn about(self, name: impl fmt::Display) -> Fault {
        Fault {
            detail: Some(name.to_string()),
            ..self.into()
        }
    }

    /// Its severity, unless it turns out to be the host's.
    fn severity(self) -> Severity {
        use FindingCode::*;
        use Severity::{Error, Warning};
        match self {
            NotListed | Shadowed | LoadFailed | TextOverwritten => Error,
            DescriptionDropped | DescriptionCut | BodyCut | TextChanged => Warning,

            Unreachable => Error,
            CallSendsNoBody | CallFails | ArgumentsLost | ShortNameFails | NameHasSpaces => Warning,
            ArgumentsShifted => Warning,

            FileNotInstalled | ScriptNotExecutable | ScriptHasCrlf => Error,
            FolderUnknown | ReadRefused | FileMissing | FileIgnored | PathNotFilledIn => Warning,
            // The script may be meant for a newer interpreter than this machine has.
            ScriptSyntax => Warning,

            FieldIgnored | FieldIgnoredOnLoad | KeyMistyped | ValueMistyped => Error,
            NeedsApproval | InlineCommandRefused | AgentWithoutFork | GrantIgnored => Warning,

            NotListedLater | BodyLostLater | BodyCutLater => Warning,
            NotListedAfterBoth | BodyLostAfterBoth => Warning,

            AgentNotListed | AgentDoesNotStart | AgentLacksPrompt | AgentLacksSkill => Error,
            AgentSkillMissing | AgentLacksTool | NameUsedTwice => Error,

            CommandNotListed | CommandFails | SkillHiddenByCommand => Error,
            FrontMatterUnread | NameTaken => Error,
            CommandHiddenBySkill | NoDescription | NoText => Warning,

            InstructionsLost | ImportMissing | ImportLost => Error,
            InstructionsCut | InstructionsNotRead | InstructionsReplaced => Warning,
            RuleMatchesNoFile | ImportLeftOut => Warning,

            HookDoesNotRun | HookTextLost | HookEventUnknown | HookMatcherFitsNothing => Error,
            HookDecisionIgnored => Error,
            HookTextCut => Warning,
            ServerNotStarted => Error,
            SettingsUnreadable | SettingsFileMissing | KeyUnknown | SettingInvalid => Error,
            CommandFileMissing | CommandLineEnds | CommandSyntax => Error,

            PluginRefused | PluginHasNoSkill => Error,

            NoLongerCounted | NoLongerShipped | Moved | Renamed | PartlyRemoved | StillNamed => {
                Error
            }
            NeededFileRemoved | RehearsalFailed => Error,
        }
    }

    /// Whether it is put down to the host where a plain skill has it too. A skill that is not
    /// listed or does not load is of no use, whoever is at fault.
    pub fn can_be_the_hosts(self) -> bool {
        use FindingCode::*;
        matches!(
            self,
            DescriptionDropped
                | CallSendsNoBody
                | CallFails
                | ArgumentsLost
                | FolderUnknown
                | ReadRefused
                | NeedsApproval
                | NotListedLater
                | BodyLostLater
                | ShortNameFails
                | NotListedAfterBoth
                | BodyLostAfterBoth
        )
    }
}
