//! The parts of a host file that say how to hold a conversation, and how to make each kind of
//! check.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::Pattern;
use super::file::{ListingRule, Part, Tool};
use super::hooks::HooksRecipe;
use crate::verdict::Names;
use crate::verdict::codes::codes;
use crate::verdict::coverage::{Gap, PartKind};

/// How a host is given a further prompt.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Turns {
    /// Set where one process takes several prompts.
    pub stream: Option<Stream>,
    /// Its `args` and `env` are added for a new process that takes up the last conversation.
    pub resume: Option<Part>,
    /// Its `args` and `env` are added for the first process, if a later one will take it up.
    pub before_resume: Option<Part>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub args: Vec<String>,
    /// What is written to standard input for each prompt, as one line of JSON. Takes `{prompt}`.
    pub line: Value,
}

/// A check that has no recipe here is not covered on this host.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipes {
    pub name: Option<NameRecipe>,
    pub files: Option<FilesRecipe>,
    pub front_matter: Option<FrontMatterRecipe>,
    pub hooks: Option<HooksRecipe>,
    pub permissions: Option<PermissionsRecipe>,
    pub compaction: Option<CompactionRecipe>,
    pub commands: Option<CommandsRecipe>,
    pub agents: Option<AgentsRecipe>,
    pub instructions: InstructionsRecipe,
    pub settings: SettingsRecipe,
    pub switches: Vec<Switch>,
    /// Finds the `names` of the tools that the host only mentions, until the model asks for them.
    pub deferred_tools: Option<Pattern>,
    /// Prints the name of each tool, one a line, where no request names the tools of servers.
    pub list_tools: Vec<Tool>,
    /// Matches the lines of its instructions, and the names of tools, that are not worth comparing.
    pub changeable: Option<Pattern>,
}

/// The settings that bring the model a text.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsRecipe {
    /// Their keys, at the top of a file of settings.
    pub keys: Names,
    pub files: Vec<FileSetting>,
}

/// A setting whose value names a file.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSetting {
    #[schemars(with = "String")]
    pub select: JsonPath,
    /// Relative to the repository. Takes `{value}`.
    pub path: String,
    /// The value may also name something that the host or the user has.
    #[serde(default)]
    pub may_be_built_in: bool,
}

/// A setting by which users turn parts of their set-up off.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub kind: PartKind,
    /// A JSON pointer to a list of names, or to a table in which each name that is not `on` counts.
    pub at: String,
    /// Finds the `name` in an entry. Default: the whole entry.
    pub entry: Option<Pattern>,
    /// What it does to a part. Default: `turned_off`.
    pub effect: Option<Gap>,
    /// The states in a table that have another effect.
    #[serde(default)]
    pub states: BTreeMap<String, Gap>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesRecipe {
    /// Finds the `path` of a skill's folder in what a load sends, where the listing has none.
    pub folder: Option<Pattern>,
}

/// How a user calls a skill.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NameRecipe {
    /// What the prompt starts with. Takes `{name}`.
    pub call: Option<String>,
    /// For a host that takes the call as arguments instead. They take `{name}`.
    #[serde(default)]
    pub args: Vec<String>,
    /// One prompt may call many skills.
    #[serde(default)]
    pub takes_many: bool,
    /// Where the prompt brings no body, the model goes on to ask the skill tool for it.
    #[serde(default)]
    pub model_asks: bool,
    /// A plugin's skill also answers to its name without the plugin's in front.
    #[serde(default)]
    pub takes_short: bool,
    /// It registers a skill under its folder's name, whatever its `name` is.
    #[serde(default)]
    pub goes_by_folder: bool,
}

codes! {
    /// A field of front matter that asks the host to do something.
    Field {
        Model, Effort, Context, Agent, Arguments, Hooks,
        #[serde(rename = "user-invocable")]
        #[strum(to_string = "user-invocable")]
        UserInvocable,
        #[serde(rename = "allowed-tools")]
        #[strum(to_string = "allowed-tools")]
        AllowedTools,
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FrontMatterRecipe {
    /// The fields that the host documents.
    pub fields: BTreeSet<Field>,
    /// An entry of `allowed-tools` that lets the shell run a command. Takes `{command}`.
    pub grant: String,
    /// It runs a body's `` !`command` `` as it loads the skill.
    #[serde(default)]
    pub runs_inline_commands: bool,
    /// Keys that it reads, and that would otherwise be taken for mistyped ones.
    #[serde(default)]
    pub own_keys: BTreeSet<String>,
}

/// What is added to a launch that goes without `launch.grants` and `launch.confined`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PermissionsRecipe {
    /// Where nothing is granted.
    #[serde(default)]
    pub nothing: Part,
    /// Where the skill tool alone is granted.
    pub skill_tool: Option<Part>,
    /// The fields of front matter that make it ask before it loads a skill.
    #[serde(default)]
    pub asks_for: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompactionRecipe {
    /// The prompt that has the host summarise the conversation.
    pub prompt: Option<String>,
    /// Its `args` and `env` are added to each process after the first, for a host that summarises
    /// by a setting.
    pub later: Option<Part>,
    /// Set where it sends loaded skills again after a summary, as far as a budget goes.
    pub keeps: Option<KeptText>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeptText {
    /// About how much it keeps of one skill.
    pub bytes_of_each: usize,
    /// How much surely fits, of all skills together.
    pub bytes_in_all: usize,
}

/// How a host names, lists and takes a set-up's commands.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandsRecipe {
    /// What the prompt starts with. Takes `{name}`.
    pub call: Option<String>,
    /// For a host that takes the call as arguments instead. They take `{name}`.
    pub args: Vec<String>,
    /// They are shown to the model, in the listing of skills.
    pub is_listed: bool,
    /// Matches what the host puts at the start of a description there.
    pub before_description: Option<Pattern>,
    /// What follows a folder in a name. Default: a colon.
    pub separator: Option<String>,
    /// A plugin's name comes in front.
    pub has_prefix: bool,
    /// The field `name` wins over the file's.
    pub named_by_field: bool,
    /// The fields that the host documents.
    pub fields: Names,
}

/// How a host names and lists a set-up's agents. `tools.own_agent` starts one.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentsRecipe {
    pub listing: Option<ListingRule>,
    /// A plugin's name, and the agent's folders, come in front.
    pub has_prefix: bool,
    /// In a plugin, the file's name wins over the field `name`.
    pub named_by_file_in_plugins: bool,
    /// How many one launch may start. Default: 1.
    pub at_once: Option<NonZeroUsize>,
    /// The fields that the host documents.
    pub fields: Names,
    /// Every tool that some version of the host has. With these, what an agent names in `tools`
    /// and `skills` is checked.
    pub tools: Names,
    /// The tools that an agent does not get beside another, which does their work.
    pub replaced_by: BTreeMap<String, String>,
    /// The short names that `model` takes.
    pub models: Names,
}

/// Which files of instructions a host reads, and when.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InstructionsRecipe {
    /// Matches the paths of the files in which `@path` imports a file.
    pub imports_in: Vec<Pattern>,
    /// The files that the host does not always read, each with those that it reads instead.
    pub gives_way: BTreeMap<String, Vec<String>>,
    /// The fields of front matter that limit a file to some paths.
    pub scope_fields: Names,
    /// Such a file is sent once the model reads one of those paths.
    pub sends_scoped_on_read: bool,
}

/// Something that a signed-in user has, and a host behind a gateway does not.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GatewayGap {
    /// What differs, and what closes the gap where something does.
    pub what: String,
    /// The versions that it holds for. Default: all.
    #[schemars(with = "Option<String>")]
    pub versions: Option<semver::VersionReq>,
    /// The models that it holds for, as requests name them. Default: all.
    pub models: Option<Pattern>,
    /// It is closed where `--model` matches this.
    pub closed_by: Option<Pattern>,
    /// It is closed where `launch.own_model` applies.
    #[serde(default)]
    pub closed_by_own_model: bool,
    /// It makes the listing's budget smaller, so a description that is lost to that is no
    /// regression.
    #[serde(default)]
    pub shrinks_listing: bool,
}

impl GatewayGap {
    /// Whether the gap is there. `model` is the one in requests, and `model_asked` is `--model`.
    pub fn holds_for(&self, version: &str, model: Option<&str>, model_asked: Option<&str>) -> bool {
        let is_in_range = |range: &semver::VersionReq| {
            semver::Version::parse(version).is_ok_and(|version| range.matches(&version))
        };
        let matches =
            |pattern: &Pattern, name: Option<&str>| name.is_some_and(|name| pattern.is_match(name));
        let fits_version = self.versions.as_ref().is_none_or(is_in_range);
        let fits_model = self
            .models
            .as_ref()
            .is_none_or(|pattern| matches(pattern, model));
        let is_closed = self
            .closed_by
            .as_ref()
            .is_some_and(|pattern| matches(pattern, model_asked));
        fits_version && fits_model && !is_closed
    }
}
