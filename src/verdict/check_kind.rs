//! The kinds of check: each is one use that a skill or a set-up is put to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::codes::codes;

codes! {
    /// What a check tries: how a skill, or the rest of a set-up, reaches the model or takes effect.
    CheckKind {
        /// Its name and description are listed.
        Listing,
        /// The model loads it, and its text arrives as written.
        Tool,
        /// The user calls it by name, with arguments.
        Name,
        /// Its references can be read, and its scripts started.
        Files,
        /// What its front matter asks for happens.
        FrontMatter,
        /// It loads under the set-up's own permissions.
        Permissions,
        /// A subagent is shown it, or gets it where its definition names it.
        Subagent,
        /// It is still there after the conversation has been summarised.
        Compaction,
        /// It is still there in a conversation that is taken up again.
        Resume,
        /// The set-up's other text arrives: instructions, hook output, commands, agents and tools.
        Context,
        /// Its files are valid, as `check` reads them.
        #[serde(rename = "check")]
        #[strum(serialize = "check")]
        Validation,
        /// A canary passes when a script plays its solution.
        Rehearsal,
    }
}

/// How many skills a check was made on. Only one that costs a launch for every few skills takes
/// a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub taken: usize,
    /// The skills that the check applies to.
    pub of: usize,
}
