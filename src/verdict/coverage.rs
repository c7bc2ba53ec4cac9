//! What a set-up has, and a trial could not exercise.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::codes::codes;

codes! {
    /// The kinds of thing that a set-up is made of.
    PartKind {
        Skill, Plugin, Hook, Command, Agent, McpServer, LspServer, Instructions, Settings, Link,
        /// A kind of check.
        #[serde(rename = "way")]
        Check,
        /// Something that a host does for a user who is signed in.
        SignIn,
        CaseFile, Case,
        /// A manifest, or another file that `check` has read.
        File,
    }

    /// Why a part of a set-up was not exercised.
    Gap {
        /// A skill that no manifest names, and that lies in none of the folders that count.
        OutsideWhatCounts,
        /// A skill's folder inside another skill.
        InsideSkill,
        /// The user's `exclude` names it.
        Excluded,
        /// The set-up's own settings turn it off.
        TurnedOff,
        /// The set-up's own settings keep its description from the model.
        NameOnly,
        /// The set-up's own settings hide it from the model, and let the user call it.
        UserOnly,
        /// The set-up's own permissions refuse the model's call of it.
        Denied,
        /// A skill with `paths`, which the host offers only once the model has read such a file.
        NeedsMatchingFile,
        /// A hook's `if`. The hook itself is fired without it.
        Conditional,
        /// A file of settings that does not parse, or a skill whose error is waived.
        Unreadable,
        /// Only another host's manifest or folders have it.
        ForAnotherHost,
        /// The layout hands the host the skills alone.
        NotInLayout,
        IgnoredByGit,
        /// A marketplace's plugin that lies in another repository.
        Remote,
        /// A marketplace's plugin that has no skill.
        NoSkills,
        /// A plugin whose manifest leads to none of the skills that lie beside it.
        ReachesNoSkill,
        /// A marketplace's plugin that neither `--plugin` nor a case names.
        NotSelected,
        /// The config's canaries, where `--cases` has taken their place.
        NotNamed,
        NeedsNetwork,
        /// The host tried to start it, and it failed.
        DidNotStart,
        /// A hook whose event no script brings about, or that asks a model or a server.
        NotFired,
        /// A hook that this version of the host runs only once its user has reviewed it.
        NeedsReview,
        /// A file of hooks or servers with comments, which its host may take.
        HasComments,
        /// The host would not take a plugin, or a part of one. The `name` is what it said.
        Refused,
        /// A link that leads out of the repository.
        LeadsOutside,
        /// The host has no such feature, or none that a script can reach.
        HostLacks,
        /// The launch that was to show it was not seen to its end.
        NotObserved,
        /// The check costs a launch for each skill, and others were taken.
        NotSampled,
        /// Its part had failed at an earlier step, such as the listing.
        Blocked,
        /// A skill's inline command takes arguments, and fails with made-up ones.
        NeedsArguments,
        /// A skill's body is too short for its load to be seen.
        TooShort,
        /// Its text is sent only if its inline commands succeed, and in a trial one did not.
        InlineCommandFailed,
        /// An agent needs a server's tools or a worktree, and the trial has none.
        AgentNeedsMore,
        /// The host behaves otherwise behind a gateway.
        BehindGateway,
        /// A case file, or a case in it, could not be read.
        CasesUnreadable,
    }
}

/// One part of a set-up that a trial could not exercise.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NotCovered {
    pub kind: PartKind,
    /// For a skill that was not read, its folder in the collection.
    pub name: String,
    pub why: Gap,
}

impl NotCovered {
    pub fn new(kind: PartKind, name: impl std::fmt::Display, why: Gap) -> Self {
        Self {
            kind,
            name: name.to_string(),
            why,
        }
    }

    /// Whether something that the user asked to have judged was not, so that the whole is no pass.
    pub fn leaves_undecided(&self) -> bool {
        self.why == Gap::CasesUnreadable
    }
}

impl PartKind {
    /// Whether a host starts a program for it, or it can tell the host where to send its key.
    pub fn needs_trust(self) -> bool {
        matches!(
            self,
            Self::Hook | Self::McpServer | Self::LspServer | Self::Settings
        )
    }
}
