//! What a receipt says of a part of a set-up that does not work: codes and names, and no sentence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_kind::CheckKind;
use super::codes::codes;
use super::coverage::PartKind;
use super::suspect::Diagnosis;

codes! {
    /// How much a finding matters, worst first.
    Severity {
        /// The set-up asks for something, and its users do not get it.
        Error,
        /// They get less, or only headless runs suffer.
        Warning,
        /// A plain skill fails in the same way, so it is not the set-up's doing.
        Host,
    }

    /// What a launch can show to be wrong. `facts/words.rs` has the text of each.
    FindingCode {
        // Skills: the listing and the load.
        NotListed, Shadowed, DescriptionDropped, DescriptionCut, LoadFailed, BodyCut,
        TextChanged, TextOverwritten,
        // Skills: a call by name.
        CallSendsNoBody, CallFails, Unreachable, ArgumentsLost, ShortNameFails, NameHasSpaces,
        ArgumentsShifted,
        // Skills: files.
        FolderUnknown, FileNotInstalled, ScriptNotExecutable, ReadRefused, FileMissing, FileIgnored,
        ScriptHasCrlf, ScriptSyntax, PathNotFilledIn,
        // Skills: front matter and permissions.
        FieldIgnored, FieldIgnoredOnLoad,
        NeedsApproval, InlineCommandRefused, KeyMistyped, ValueMistyped,
        AgentWithoutFork, GrantIgnored,
        // Skills: later in a conversation.
        NotListedLater, BodyLostLater, BodyCutLater, NotListedAfterBoth, BodyLostAfterBoth,
        // Agents.
        AgentNotListed, AgentDoesNotStart, AgentLacksPrompt, AgentLacksSkill, AgentSkillMissing,
        AgentLacksTool, NameUsedTwice,
        // Commands, and what they share with agents.
        CommandNotListed, CommandFails, CommandHiddenBySkill, SkillHiddenByCommand,
        FrontMatterUnread, NameTaken, NoDescription, NoText,
        // Instructions.
        InstructionsCut, InstructionsLost, InstructionsNotRead, InstructionsReplaced,
        RuleMatchesNoFile, ImportMissing, ImportLeftOut, ImportLost,
        // Hooks.
        HookDoesNotRun, HookTextCut, HookTextLost, HookEventUnknown,
        HookMatcherFitsNothing, HookDecisionIgnored,
        // Servers.
        ServerNotStarted,
        // Hooks and servers: their settings and their commands.
        SettingsUnreadable, SettingsFileMissing, KeyUnknown, SettingInvalid,
        CommandFileMissing, CommandLineEnds, CommandSyntax,
        // Plugins.
        PluginRefused, PluginHasNoSkill,
        // Between two revisions.
        NoLongerCounted, NoLongerShipped, Moved, Renamed, PartlyRemoved, StillNamed,
        NeededFileRemoved,
        // Rehearsals.
        RehearsalFailed,
    }
}

/// How much of something arrived.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Amount {
    pub got: usize,
    pub of: usize,
}

/// A way in which one part of a set-up does not work on one host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    #[serde(rename = "way")]
    pub check_kind: CheckKind,
    /// The skill's ID, or the name of another part.
    pub skill: String,
    #[serde(flatten)]
    pub what: FindingForm,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum FindingForm {
    Coded {
        kind: PartKind,
        code: FindingCode,
        severity: Severity,
        /// The name of the file, field, agent or the like that the code is about.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        amount: Option<Amount>,
        /// Relative to the collection.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        line: Option<usize>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diagnosis: Option<Box<Diagnosis>>,
    },
    /// As format 2 stored it.
    Sentence { message: String },
}

impl Amount {
    pub fn percent(got: u8) -> Self {
        Self {
            got: got.into(),
            of: 100,
        }
    }

    /// Whether a smaller share arrived than of `other`.
    pub fn is_less_than(self, other: Self) -> bool {
        self.got * other.of < other.got * self.of
    }
}
