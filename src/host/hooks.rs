//! The part of a host file that says which hooks the host has, and how a script fires them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::file::Tool;
use crate::verdict::Names;
use crate::verdict::codes::codes;

/// For a host whose hooks are a table of events, each with a list of `matcher` and `hooks`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HooksRecipe {
    /// Every event of the host's, by its name.
    pub events: BTreeMap<String, HookEvent>,
    /// Each `type` of hook, with the key that it needs.
    pub types: BTreeMap<String, String>,
    /// What a matcher calls the shell.
    pub shell: String,
    /// The names that a matcher may have, beside those of the tools that a headless run is offered.
    #[serde(default)]
    pub tools: Names,
    /// The calls that the script makes to fire hooks, in order, beside those of the shell.
    #[serde(default)]
    pub calls: Vec<HookCall>,
    /// It passes over a `hookSpecificOutput` that does not name its event in `hookEventName`.
    #[serde(default)]
    pub needs_event_name: bool,
    /// Its files of settings may have comments.
    #[serde(default)]
    pub takes_comments: bool,
    /// It runs a hook only once its user has reviewed it, and no launch can skip that.
    #[serde(default)]
    pub needs_review: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookEvent {
    /// When it comes about, each time with what its matcher is compared with. An empty text stands
    /// for the tool's name where there is a tool, and else for a matcher that does not count.
    pub at: BTreeMap<Occasion, String>,
    /// All that its matcher can be compared with, where that is a fixed list.
    pub values: Names,
    /// Its matcher is compared with a tool's name, though no script brings it about.
    pub is_about_tools: bool,
    /// What the model gets of a hook's output.
    pub text: Option<HookText>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookCall {
    /// What a matcher calls the tool.
    pub names: Names,
    /// The first that the host offers is called. Takes `{path}`, a file that is not there at first.
    pub forms: Vec<Tool>,
}

codes! {
    /// Something that a script can bring about.
    Occasion { Start, Prompt, Tool, FailedTool, Subagent, Stop, End, Compaction, Resume }

    /// `json` is the `additionalContext` in a hook's JSON. `plain` is that, or else all that it
    /// prints.
    HookText { Plain, Json }
}

impl HookEvent {
    pub fn matches_tools(&self) -> bool {
        self.is_about_tools
            || [Occasion::Tool, Occasion::FailedTool]
                .iter()
                .any(|at| self.at.contains_key(at))
    }
}

impl HooksRecipe {
    /// The key that a hook of this `type` needs. `None` for a type that the host lacks.
    pub fn needed_key(&self, kind: &str) -> Option<&str> {
        self.types.get(kind).map(String::as_str)
    }

    pub fn tool_names(&self) -> Names {
        let called = self.calls.iter().flat_map(|call| &call.names);
        self.tools
            .iter()
            .chain(called)
            .chain([&self.shell])
            .cloned()
            .collect()
    }

    /// Every event, type, tool and value that a table of hooks can name on this host.
    pub fn words(&self) -> Names {
        let values = self.events.values().flat_map(|event| &event.values);
        let words = self.events.keys().chain(self.types.keys()).chain(values);
        words.cloned().chain(self.tool_names()).collect()
    }
}
