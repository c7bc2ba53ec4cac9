//! The format of a host file.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Pattern;
use super::conversations::Conversations;
use super::hooks::HooksRecipe;
use super::log::LogRule;
use super::mine::MineRules;
use super::recipes::{GatewayGap, Recipes, Turns};
use crate::collection::components::ComponentRule;
use crate::collection::conventions::HostConventions;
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
    /// The oldest version that works with this file. An older one is refused.
    #[schemars(with = "Option<String>")]
    pub oldest: Option<semver::Version>,
    /// Scripted commands take it when no host is named.
    #[serde(default)]
    pub default: bool,
    /// Shown by `hosts list`, and where another version than `tested` does not start.
    pub note: Option<String>,
    /// How a user with no API key gets a token. It is shown where no key is set, and an address
    /// in it would be left out.
    pub token_hint: Option<String>,
    pub install: Option<Package>,
    pub skills: Skills,
    #[serde(default)]
    pub plugins: Plugins,
    /// What `--mine` may copy of a user's own installation.
    #[serde(default)]
    pub mine: MineRules,
    /// Where it finds what a set-up has beside skills.
    #[serde(default)]
    pub component: Vec<ComponentRule>,
    /// Absent where no gateway can stand between the host and its model.
    pub provider: Option<Provider>,
    pub direct: Option<Direct>,
    pub launch: Launch,
    #[serde(default)]
    pub tools: Tools,
    #[serde(default)]
    pub turns: Turns,
    #[serde(default)]
    #[serde(rename = "ways")]
    pub recipes: Recipes,
    #[serde(default)]
    pub gateway_gap: Vec<GatewayGap>,
    #[serde(default)]
    pub listing: Vec<ListingRule>,
    pub log: Vec<LogRule>,
    /// The logs that it keeps in real use, for `usage`.
    pub conversations: Option<Conversations>,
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
    /// Where it looks for skills in the home folder, its own folder first. Default: `root`.
    #[serde(default)]
    pub user_roots: Vec<String>,
    /// Its plugin manifest, relative to a plugin.
    pub manifest: Option<String>,
    /// The manifests that it reads where a plugin lacks that one, in order.
    #[serde(default)]
    pub other_manifests: Vec<String>,
    pub marketplace: Option<String>,
    #[serde(default)]
    pub other_marketplaces: Vec<String>,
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
    /// The fewest characters that this budget has by default. A listing that would be well below
    /// that is not said to be over it, unless the host says so.
    pub least_budget_chars: Option<usize>,
    /// Where that budget depends on the model: one that gets less than the default does.
    pub smaller_budget: Option<BudgetOfModel>,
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
pub struct BudgetOfModel {
    pub model: String,
    /// The characters of its listing. A listing that is well below this is not tried on it.
    pub chars: usize,
}

/// How a host treats plugins. `launch.plugin`, `launch.marketplace` and `launch.package` say how it
/// is given one.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plugins {
    /// For a `[[when]]`: these versions take no plugin.
    pub unsupported: bool,
    /// The paths in a manifest's `skills` add to the plugin's `skills` folder. Otherwise they
    /// replace it.
    pub adds_declared_skills: bool,
    /// It lists a plugin's skill as `plugin:name`.
    pub prefixes_names: bool,
    /// The folder in the home whose every folder it takes for an installed plugin.
    pub home_folder: Option<String>,
    /// Patterns for the folder in the home that `launch.marketplace` or `launch.package` leaves a
    /// plugin in. The first that matches is its folder, and a check's edits go into all.
    /// `{plugin_path}` is its folder in its repository.
    pub installed_in: Vec<String>,
    /// Matches what it says of a marketplace whose name only one owner's address may have.
    pub reserved_name: Option<Pattern>,
    /// Where its manifest is `package.json`: its own table in that.
    pub package_table: Option<String>,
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
    /// Holds headers for the provider, one `Name: value` a line. The gateway adds them.
    pub headers_variable: Option<String>,
    /// Each of these variables holds the value of one header, which the gateway adds too.
    #[serde(default)]
    pub header_variables: BTreeMap<String, String>,
    /// Each of these takes the host another way to its model, which the gateway does not follow.
    #[serde(default)]
    pub route_variables: Vec<String>,
    /// For a host that speaks both of OpenAI's APIs: the models that get `launch.responses`.
    pub responses_models: Option<Pattern>,
    /// The models that the host's own entry for this provider is for. They get `launch.own_model`.
    pub own_models: Option<Pattern>,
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
    /// Holds headers for the provider, one `Name: value` a line.
    pub headers_variable: Option<String>,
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
    /// Behind a gateway: what makes it speak the Responses API in place of chat completions.
    pub responses: Option<Part>,
    /// Behind a gateway that has the script or the host's own provider behind it: what makes the
    /// host behave as it does without one. Another provider may not take that.
    pub first_party: Option<Part>,
    /// What lets it work without asking. The check `permissions` goes without this and `confined`.
    pub grants: Option<Part>,
    pub confined: Option<Part>,
    pub unconfined: Option<Part>,
    /// With a model named.
    pub model: Option<Part>,
    /// In place of `model`, for one of `provider.own_models`: what points the host's own entry for
    /// its provider at the gateway. That entry speaks the Responses API, and has what the host
    /// knows of each model, which an entry of ours would hide.
    pub own_model: Option<Part>,
    /// Where the workspace has a set-up of its own, which its developer has trusted.
    pub trusted: Option<Part>,
    /// For each plugin that it takes as a folder.
    pub plugin: Option<Part>,
    /// What installs a plugin from a marketplace. That is each one that has a marketplace, and
    /// every one where there is no other way. It is run once, and each launch gets the home that it
    /// leaves.
    pub marketplace: Option<Part>,
    /// Likewise, what installs a repository that is one plugin.
    pub package: Option<Part>,
    /// For each plugin that one of those two has installed.
    pub installed: Option<Part>,
    /// For each package whose code needs others, which no trial can fetch.
    pub without_dependencies: Option<Part>,
}

/// `{url}`, `{key}`, `{key_variable}`, `{model}`, `{max_turns}`, `{home}`, `{tmp}` and
/// `{workspace}` are filled in. For a plugin, so are `{plugin_name}`, `{marketplace_name}` and
/// `{repository_name}`. Its install has `{repository}`, a git URL, and `{marketplace}`, the folder
/// behind that. A launch has `{plugin}`, its folder.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Part {
    /// In `marketplace` and `package`: the arguments of the host's commands that install a plugin.
    pub before: Vec<Vec<String>>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Tables to write below the home folder, as TOML or JSON by the file's ending.
    pub files: BTreeMap<String, Value>,
    /// For JSON files of the workspace: the values to replace where they are set, by JSON pointer.
    pub replaces: BTreeMap<String, BTreeMap<String, Value>>,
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
    /// Takes `{path}`. With none, files are read through the shell.
    pub read: Vec<Tool>,
    /// Starts the host's own subagent for any task. Takes `{brief}`.
    pub agent: Vec<Tool>,
    /// Starts a subagent that the set-up defines. Takes `{agent}` too.
    pub own_agent: Vec<Tool>,
    /// Asks for those tools, where the host holds them back until the model searches for them.
    pub find_agent: Vec<Tool>,
    /// Waits for the subagents, where starting one does not. Takes `{agent_id}`, which is that
    /// field of the JSON that the last start returned.
    pub await_agents: Vec<Tool>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// `NAMESPACE.TOOL` for one that the host offers in a namespace.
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
    pub fn takes_plugins(&self) -> bool {
        let has_check = self.launch.plugin.is_some()
            || self.launch.marketplace.is_some()
            || self.launch.package.is_some()
            || self.plugins.home_folder.is_some();
        has_check && !self.plugins.unsupported
    }

    /// Has the host speak the API that the user's provider names, else the one that `model` needs.
    /// A host that speaks only one stays as it is.
    pub fn choose_api(&mut self, named: Option<Api>, model: Option<&str>) {
        let (Some(provider), Some(_)) = (&mut self.provider, &self.launch.responses) else {
            return;
        };
        let needs_responses = match (named, &provider.responses_models, model) {
            (Some(api), ..) => api == Api::OpenaiResponses,
            (None, Some(pattern), Some(model)) => pattern.is_match(model),
            (None, ..) => false,
        };
        if needs_responses {
            provider.api = Api::OpenaiResponses;
        }
    }

    /// Has the host reach `model` through its own entry for the provider, if that is for this model
    /// and the user's provider names no other API.
    pub fn prefer_own_entry(&mut self, named: Option<Api>, model: &str) {
        let (Some(provider), Some(part)) = (&mut self.provider, &self.launch.own_model) else {
            return;
        };
        let is_own = |models: &Pattern| models.is_match(model);
        if provider.own_models.as_ref().is_some_and(is_own)
            && named.is_none_or(|api| api == Api::OpenaiResponses)
        {
            provider.api = Api::OpenaiResponses;
            self.launch.model = Some(part.clone());
            self.gateway_gap.retain(|gap| !gap.closed_by_own_model);
        }
    }

    /// Where the host of this name looks for things.
    pub fn conventions(&self, name: &str) -> HostConventions {
        let skills = &self.skills;
        let joined = |own: Option<&String>, others: &[String]| -> Vec<String> {
            own.into_iter().chain(others).cloned().collect()
        };
        let mut user_roots = skills.user_roots.clone();
        if user_roots.is_empty() {
            user_roots.push(skills.root.clone());
        }
        let hooks = self.recipes.hooks.as_ref();
        HostConventions {
            name: name.to_owned(),
            roots: joined(Some(&skills.root), &skills.other_roots),
            user_roots,
            manifests: joined(skills.manifest.as_ref(), &skills.other_manifests),
            marketplaces: joined(skills.marketplace.as_ref(), &skills.other_marketplaces),
            package_table: self.plugins.package_table.clone(),
            adds_declared_skills: self.plugins.adds_declared_skills,
            components: self.component.clone(),
            hook_words: hooks.map(HooksRecipe::words).unwrap_or_default(),
            hooks_need_review: hooks.is_some_and(|hooks| hooks.needs_review),
        }
    }

    /// Whether the host keeps this skill from the model, as the skill asks.
    pub fn hides(&self, skill: &Skill) -> bool {
        !self.skills.hides.is_disjoint(&skill.quirks)
    }
}

impl Provider {
    /// The variables that can hold the key, the one that wins first.
    pub fn variables_for_key(&self) -> impl Iterator<Item = &String> {
        self.proxy_key_variable.iter().chain(&self.key_variables)
    }

    pub fn variables_for_headers(&self) -> impl Iterator<Item = &String> {
        self.headers_variable
            .iter()
            .chain(self.header_variables.keys())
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
