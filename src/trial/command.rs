//! A host's arguments, variables and settings files for one launch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::target::{ModelAccess, Target};
use crate::checks::{Check, Grants};
use crate::collection::components;
use crate::files::text::settings_text;
use crate::files::tree::{Tree, resolve_within};
use crate::host::file::Part;
use crate::host::template::{fill, fill_value, overlay};
use crate::model_api::Api;
use crate::sandbox::{Command, Network, View};
use crate::setup::StagedPlugin;

/// The model that a rehearsal names on a host that has no default.
const SCRIPTED_MODEL: &str = "scripted";

/// Left to their retries, these take over a minute to find that there is no network. A hook that
/// runs `npx` would take that long at every tool call.
pub(super) const RETRY_VARIABLES: [&str; 3] =
    ["npm_config_fetch_retries", "PIP_RETRIES", "UV_HTTP_RETRIES"];

/// How a host reaches its gateway.
pub struct GatewayAddress {
    pub port: u16,
    /// What the host gets in place of the key.
    pub placeholder: String,
}

/// The facts of one launch that a host file's `launch` table depends on.
pub struct HostLaunch<'a> {
    pub target: &'a Target,
    /// `None` in direct mode.
    pub gateway: Option<&'a GatewayAddress>,
    pub is_confined: bool,
    pub max_turns: u32,
    /// The host finds hooks, settings or the like, which it heeds only once they are trusted.
    pub has_components: bool,
    pub plugins: &'a [StagedPlugin],
    /// The real path of the host's home folder.
    pub home: &'a Path,
    pub check: Option<&'a Check>,
}

/// A part of the host file's `launch` table that applies, and the plugin that it is for.
type AppliedPart<'a> = (&'a Part, Option<&'a StagedPlugin>);

impl HostLaunch<'_> {
    /// Adds to `command` the parts of the host file that apply, over the user's own variables and
    /// settings, and writes the settings files into its home folder.
    pub fn configure(&self, command: &mut Command) -> Result<()> {
        let target = self.target;
        // The sandbox's own variables win over the user's.
        let sandbox_env = std::mem::replace(&mut command.env, target.env.clone());
        command.env.extend(sandbox_env.clone());
        self.add_user_installation(command, &sandbox_env)?;
        let mut files = BTreeMap::new();
        if let (Some(path), Some(settings)) = (&target.host.launch.settings_file, &target.settings)
        {
            files.insert(path, settings.clone());
        }
        for (part, plugin) in self.parts() {
            let values = self.values(&sandbox_env, &command.access.view, plugin);
            let fillings: Vec<_> = values.iter().map(|(name, text)| (*name, &**text)).collect();
            command
                .args
                .extend(part.args.iter().map(|arg| fill(arg, &fillings)));
            for (name, value) in &part.env {
                command.env.insert(name.clone(), fill(value, &fillings));
            }
            for (path, table) in &part.files {
                overlay(
                    files.entry(path).or_insert(Value::Null),
                    &fill_value(table, &fillings),
                );
            }
            for (path, values) in &part.replaces {
                replace_settings(&command.folder, path, values)?;
            }
        }
        write_settings(files, self.home)?;
        self.give_access_to_model(command);
        Ok(())
    }

    /// Writes the settings of the user's own installation, and sets its variables. What a
    /// neighbour's install has written comes after them, as it would for the user.
    fn add_user_installation(
        &self,
        command: &mut Command,
        sandbox_env: &BTreeMap<String, String>,
    ) -> Result<()> {
        let Some(installed) = self.target.set_up.installed() else {
            return Ok(());
        };
        for (name, value) in &installed.env {
            command.env.entry(name.clone()).or_insert(value.clone());
        }
        let fillings = [
            ("home", &*sandbox_env["HOME"]),
            ("workspace", &*sandbox_env["PWD"]),
        ];
        let mut files = Tree::default();
        for (path, table) in &installed.settings {
            let mut table = fill_value(table, &fillings);
            if let Some(present) = components::read_settings(&self.home.join(path)) {
                overlay(&mut table, &present);
            }
            files.insert(path, settings_text(path, &table)?);
        }
        Ok(files.write(self.home)?)
    }

    /// What each placeholder stands for.
    fn values(
        &self,
        sandbox_env: &BTreeMap<String, String>,
        view: &View,
        plugin: Option<&StagedPlugin>,
    ) -> Vec<(&'static str, String)> {
        let mut values = vec![
            ("model", self.model().unwrap_or_default().to_owned()),
            ("max_turns", self.max_turns.to_string()),
            ("home", sandbox_env["HOME"].clone()),
            ("tmp", sandbox_env["TMPDIR"].clone()),
            ("workspace", sandbox_env["PWD"].clone()),
        ];
        let (url, key) = match self.gateway {
            Some(gateway) => (
                format!("http://127.0.0.1:{}", gateway.port),
                gateway.placeholder.clone(),
            ),
            None => Default::default(),
        };
        values.extend([("url", url), ("key", key)]);
        if let Some(name) = self.key_variable() {
            values.push(("key_variable", name.clone()));
        }
        if let Some(plugin) = plugin {
            values.push(("plugin", view.inside(&plugin.folder).display().to_string()));
            values.extend(plugin_values(plugin));
        }
        values
    }

    /// The variable in which the host gets the gateway's placeholder.
    ///
    /// Claude Code has another default model for a subscription's token than for a key, so it is
    /// the one that the user has set.
    fn key_variable(&self) -> Option<&String> {
        match &self.target.access {
            Some(ModelAccess::Gateway {
                placeholder_variable,
                ..
            }) => Some(placeholder_variable),
            _ => self.target.host.provider.as_ref()?.key_variables.first(),
        }
    }

    /// Whether the script or the host's own provider is behind the gateway.
    fn is_first_party(&self) -> bool {
        self.target.endpoint().is_none() || self.target.has_own_provider()
    }

    fn model(&self) -> Option<&str> {
        let provider = self.target.host.provider.as_ref();
        let needs_model =
            self.gateway.is_some() && provider.is_some_and(|provider| provider.needs_model);
        match self.target.model_asked() {
            Some(model) => Some(model),
            None if needs_model => Some(SCRIPTED_MODEL),
            None => None,
        }
    }

    /// The parts of the host file's `launch` table that apply, in order.
    fn parts(&self) -> Vec<AppliedPart<'_>> {
        let launch = &self.target.host.launch;
        let mut parts = vec![&launch.always];
        parts.extend(if self.gateway.is_some() {
            &launch.gateway
        } else {
            &launch.direct
        });
        let api = self
            .target
            .host
            .provider
            .as_ref()
            .map(|provider| provider.api);
        if self.gateway.is_some() && api == Some(Api::OpenaiResponses) {
            parts.extend(&launch.responses);
        }
        if self.gateway.is_some() && self.is_first_party() {
            parts.extend(&launch.first_party);
        }
        let grants = self.check.map_or(Grants::Everything, |check| check.grants);
        if grants == Grants::Everything {
            parts.extend(&launch.grants);
            parts.extend(if self.is_confined {
                &launch.confined
            } else {
                &launch.unconfined
            });
        }
        if self.model().is_some() {
            parts.extend(&launch.model);
        }
        if self.has_components {
            parts.extend(&launch.trusted);
        }
        match (&self.target.host.recipes.permissions, grants) {
            (Some(recipe), Grants::Nothing) => parts.push(&recipe.nothing),
            (Some(recipe), Grants::SkillTool) => parts.extend(&recipe.skill_tool),
            _ => {}
        }
        parts.extend(self.check.and_then(|check| check.first.as_ref()));
        // The parts so far apply once. Those for plugins apply once for each, with its own values.
        let mut parts: Vec<_> = parts.into_iter().map(|part| (part, None)).collect();
        for plugin in self.plugins {
            let part = match plugin.repository_name {
                Some(_) => &launch.installed,
                None => &launch.plugin,
            };
            let lacking = launch
                .without_dependencies
                .iter()
                .filter(|_| plugin.lacks_dependencies);
            parts.extend(part.iter().chain(lacking).map(|part| (part, Some(plugin))));
        }
        parts
    }

    fn give_access_to_model(&self, command: &mut Command) {
        let Some(gateway) = self.gateway else {
            command.access.network = Network::Open;
            if let Some(ModelAccess::Direct { env, .. }) = &self.target.access {
                // A cloud's variable may name a file of credentials.
                let paths = env.values().map(PathBuf::from);
                command
                    .access
                    .readable
                    .extend(paths.filter(|path| path.is_absolute() && path.is_file()));
                command.env.extend(env.clone());
            }
            return;
        };
        command.access.network = Network::Gateway(gateway.port);
        if self.is_confined {
            for name in RETRY_VARIABLES {
                command.env.entry(name.to_owned()).or_insert("0".to_owned());
            }
        }
        if let Some(variable) = self.key_variable() {
            command
                .env
                .insert(variable.clone(), gateway.placeholder.clone());
        }
    }
}

/// What the placeholders for a plugin's names stand for.
pub(super) fn plugin_values(plugin: &StagedPlugin) -> Vec<(&'static str, String)> {
    let mut values = vec![("plugin_name", plugin.name.clone())];
    values.extend(
        plugin
            .marketplace_name
            .clone()
            .map(|name| ("marketplace_name", name)),
    );
    values.extend(
        plugin
            .repository_name
            .clone()
            .map(|name| ("repository_name", name)),
    );
    values
}

/// Replaces those of these values that a JSON file of the workspace has set.
fn replace_settings(workspace: &Path, path: &str, values: &BTreeMap<String, Value>) -> Result<()> {
    let Ok(file) = resolve_within(&workspace.join(path), workspace) else {
        return Ok(());
    };
    let given = components::read_settings(&file).unwrap_or_default();
    let mut settings = given.clone();
    for (pointer, value) in values {
        if let Some(present) = settings.pointer_mut(pointer) {
            present.clone_from(value);
        }
    }
    if settings != given {
        std::fs::write(file, format!("{settings:#}"))?;
    }
    Ok(())
}

/// Writes each table below the home folder, as TOML or JSON by its file's ending. What the
/// install of a plugin has left in such a file stays.
pub(super) fn write_settings(tables: BTreeMap<&String, Value>, home: &Path) -> Result<()> {
    let mut files = Tree::default();
    for (path, own) in tables {
        let mut table = components::read_settings(&home.join(path)).unwrap_or_default();
        overlay(&mut table, &own);
        files.insert(path, settings_text(path, &table)?);
    }
    Ok(files.write(home)?)
}
