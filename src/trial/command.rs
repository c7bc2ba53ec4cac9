//! A host's arguments, variables and settings files for one launch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::target::{ModelAccess, Target};
use crate::files::tree::Tree;
use crate::host::file::Part;
use crate::host::template::{fill, fill_value, overlay};
use crate::sandbox::{Command, Network};
use crate::verdict::codes::Layout;

/// The model that a rehearsal names on a host that has no default.
const SCRIPTED_MODEL: &str = "scripted";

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
    pub plugin_folder: &'a Path,
}

impl HostLaunch<'_> {
    /// Adds to `command` the parts of the host file that apply, over the user's own variables and
    /// settings, and writes the settings files into its home folder.
    pub fn configure(&self, command: &mut Command) -> Result<()> {
        let target = self.target;
        // The sandbox's own variables win over the user's.
        let sandbox_env = std::mem::replace(&mut command.env, target.env.clone());
        command.env.extend(sandbox_env.clone());
        let url = self
            .gateway
            .map(|gateway| format!("http://127.0.0.1:{}", gateway.port));
        let fillings = [
            ("url", url.as_deref().unwrap_or_default()),
            (
                "key",
                self.gateway.map_or("", |gateway| &gateway.placeholder),
            ),
            ("model", self.model().unwrap_or_default()),
            ("max_turns", &self.max_turns.to_string()),
            ("home", &sandbox_env["HOME"]),
            ("tmp", &sandbox_env["TMPDIR"]),
            ("workspace", &sandbox_env["PWD"]),
            ("plugin", &self.plugin_folder.to_string_lossy()),
        ];
        let mut files = BTreeMap::new();
        if let (Some(path), Some(settings)) = (&target.host.launch.settings_file, &target.settings)
        {
            files.insert(path, settings.clone());
        }
        for part in self.parts() {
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
        }
        if target.variant.layout == Layout::Plugin {
            command.access.readable.push(self.plugin_folder.to_owned());
        }
        self.give_access_to_model(command);

        let mut home = Tree::default();
        for (path, table) in files {
            let text = if path.ends_with(".toml") {
                toml::to_string(&table)?
            } else {
                table.to_string()
            };
            home.insert(path, text);
        }
        Ok(home.write(Path::new(&sandbox_env["HOME"]))?)
    }

    fn model(&self) -> Option<&str> {
        let provider = self.target.host.provider.as_ref();
        let needs_model = provider.is_some_and(|provider| provider.needs_model);
        self.target
            .variant
            .model_asked
            .as_deref()
            .or(needs_model.then_some(SCRIPTED_MODEL))
    }

    /// The parts of the host file's `launch` table that apply, in order.
    fn parts(&self) -> Vec<&Part> {
        let launch = &self.target.host.launch;
        let mut parts = vec![&launch.always];
        parts.extend(if self.gateway.is_some() {
            &launch.gateway
        } else {
            &launch.direct
        });
        parts.extend(if self.is_confined {
            &launch.confined
        } else {
            &launch.unconfined
        });
        if self.model().is_some() {
            parts.extend(&launch.model);
        }
        if self.target.variant.layout == Layout::Plugin {
            parts.extend(&launch.plugin);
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
        // Claude Code has another default model for a subscription's token than for a key, so the
        // placeholder goes into the variable that the user has set.
        let variable = match &self.target.access {
            Some(ModelAccess::Gateway { variable, .. }) => Some(variable),
            _ => self
                .target
                .host
                .provider
                .as_ref()
                .map(|provider| &provider.key_variables[0]),
        };
        if let Some(variable) = variable {
            command
                .env
                .insert(variable.clone(), gateway.placeholder.clone());
        }
    }
}
