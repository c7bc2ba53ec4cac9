//! The ways in which a skill is used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::codes::codes;

codes! {
    /// A way in which a skill, or the rest of a set-up, reaches the model or takes effect.
    Way {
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
        Check,
        /// A canary passes when a script plays its solution.
        Rehearsal,
    }
}

/// How many skills a way was tried on. Only a check that costs a launch for every few skills takes
/// a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub taken: usize,
    /// The skills that the way applies to.
    pub of: usize,
}
