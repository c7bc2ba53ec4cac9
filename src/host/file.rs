//! The format of a host file.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Pattern;
use super::log::LogRule;
use crate::collection::skill::{Quirk, Skill};
use crate::model_api::Api;

/// A host file. The host's name is the file's, without `.toml`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub title: String,
    /// Its name on PATH, for `@installed`.
    pub command: String,
    /// The version that this file was last proven on, which `--starter` takes.
    pub tested: Option<String>,
    /// Scripted commands take it when no host is named.
    #[serde(default)]
    pub default: bool,
    /// Shown by `hosts list`.
    pub note: Option<String>,
    pub install: Option<Package>,
    pub skills: Skills,
    /// Absent where no gateway can stand between the host and its model.
    pub provider: Option<Provider>,
    pub direct: Option<Direct>,
    pub launch: Launch,
    #[serde(default)]
    pub tools: Tools,
    #[serde(default)]
    pub listing: Vec<ListingRule>,
    pub log: Vec<LogRule>,
    /// Laid over the rest, in order, for the versions that each is for. `drops` and `cuts` add up.
    #[serde(default)]
    pub when: Vec<Override>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Override {
    /// A range such as `>=2.0.77, <2.1.69`.
    #[schemars(with = "String")]
    pub versions: semver::VersionReq,
    #[serde(flatten)]
    pub fields: serde_json::Map<String, Value>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// On npm.
    pub package: String,
    /// Patterns below `node_modules`, with `{os}` and `{arch}`. The first that matches is run.
    pub executable: Vec<String>,
    #[serde(default)]
    pub companions: Vec<Companion>,
    /// For a host that unpacks itself at first start: the variable that says where.
    pub unpack_variable: Option<String>,
}

/// Another npm package, whose executable goes on the host's PATH.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Companion {
    /// With its version.
    pub package: String,
    pub executable: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skills {
    /// Where skills are put in the workspace.
    pub root: String,
    /// Where else a repository may keep skills for this host.
    #[serde(default)]
    pub other_roots: Vec<String>,
    /// Its plugin manifest, relative to a plugin.
    pub manifest: Option<String>,
    pub marketplace: Option<String>,
    /// Where this finds a skill's `name` in a prompt, the host sends that skill unasked.
    pub summons: Option<Pattern>,
    /// What makes it lose a skill. This explains what was observed, and settles nothing.
    #[serde(default)]
    pub drops: BTreeSet<Quirk>,
    /// What makes it cut a description.
    #[serde(default)]
    pub cuts: BTreeSet<Quirk>,
    /// What makes it keep a skill from the model on purpose.
    #[serde(default)]
    pub hides: BTreeSet<Quirk>,
    /// What its listing's budget is, and the remedy for going over it.
    pub budget: Option<String>,
    /// Set where it leaves every description out, unless a setting says otherwise.
    pub omission: Option<Omission>,
    /// Patterns for the `SKILL.md` of each of its own skills, below its home folder or its install.
    #[serde(default)]
    pub own_files: Vec<String>,
    /// Its listing has a skill's `when_to_use` after the description.
    #[serde(default)]
    pub lists_when_to_use: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Omission {
    /// A JSON pointer to the setting that turns it off, when it is false.
    pub setting: String,
    /// The cause and the remedy, in words.
    pub cause: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// Hosts with one provider may share `--endpoint` and `--model`.
    pub name: String,
    pub api: Api,
    /// Its root, without `/v1`.
    pub url: String,
    pub url_variable: Option<String>,
    /// The first that is set holds the key. The host gets its placeholder in the same one.
    #[schemars(length(min = 1))]
    pub key_variables: Vec<String>,
    /// A token for a proxy. The host ranks it above the rest, and so a personal key never goes to
    /// that proxy.
    pub proxy_key_variable: Option<String>,
    /// The host has no default model.
    #[serde(default)]
    pub needs_model: bool,
    /// What the scripted model answers outside the conversation.
    pub side_reply: Option<String>,
    /// The header in which the host names the conversation that a request belongs to. Without one,
    /// a subagent is told by the content of its requests.
    pub thread_header: Option<String>,
}

/// The user's variables that the host gets in direct mode.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Direct {
    /// One of them must be set.
    pub key_variables: Vec<String>,
    /// Those of a cloud. One that names a file lets that file in.
    #[serde(default)]
    pub variables: Vec<String>,
    /// Takes `--endpoint`.
    pub url_variable: Option<String>,
}

/// The parts that apply are joined, in this order. The prompt goes to standard input.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    /// Where a config's `settings` go, relative to the home folder.
    pub settings_file: Option<String>,
    pub always: Part,
    pub gateway: Option<Part>,
    pub direct: Option<Part>,
    pub confined: Option<Part>,
    pub unconfined: Option<Part>,
    /// With a model named.
    pub model: Option<Part>,
    /// With `--layout plugin`.
    pub plugin: Option<Part>,
}

/// `{url}`, `{key}`, `{model}`, `{max_turns}`, `{home}`, `{tmp}`, `{workspace}` and `{plugin}` are
/// filled in.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Part {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Tables to write below the home folder, as TOML or JSON by the file's ending.
    pub files: BTreeMap<String, Value>,
}

/// The calls that the scripted model makes. Of each kind it takes the first that the host offers.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// Takes `{name}`. With none, a skill's file is read through the shell.
    pub skill: Vec<Tool>,
    /// Takes `{command}`, or `{command_json}`, which is the command as a JSON string.
    pub shell: Vec<Tool>,
    /// Takes `{path}` and `{content}`. With none, files are written through the shell.
    pub write: Vec<Tool>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    /// A table, or a text for a tool that takes free text.
    pub input: Value,
}

/// One form that a host's listing takes.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListingRule {
    pub start: Pattern,
    /// Without it, or where it does not match, the listing runs to the end of its text.
    pub end: Option<Pattern>,
    /// Matches up to where a description would start. Its groups are `name`, and optionally
    /// `alias`.
    pub entry: Pattern,
    /// Matches in the entry of one of the host's own skills, which may have the name of one of
    /// ours.
    pub built_in: Option<Pattern>,
    /// Matches where the host gives a folder a short name for its entries to use. Its groups are
    /// `alias` and `path`.
    pub root: Option<Pattern>,
}

impl Host {
    /// Whether the host keeps this skill from the model, as the skill asks.
    pub fn hides(&self, skill: &Skill) -> bool {
        !self.skills.hides.is_disjoint(&skill.quirks)
    }
}

impl Tools {
    /// The name that a call asks for, if it is a call of the skill tool.
    pub fn skill_asked_for<'a>(&self, tool: &str, input: &'a Value) -> Option<&'a str> {
        let tool = self.skill.iter().find(|candidate| candidate.name == tool)?;
        let (field, _) = tool
            .input
            .as_object()?
            .iter()
            .find(|(_, template)| *template == "{name}")?;
        Some(input[field].as_str().unwrap_or_default())
    }
}
