//! Having a host install a set-up's plugins with its own commands, once for all launches of a target.
//!
//! The commands get neither the network nor a key. They are given an `https` address, as users give
//! one, and git's `insteadOf` leads that to a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::task::block_in_place;

use super::command::{RETRY_VARIABLES, plugin_values, write_settings};
use super::target::Target;
use super::{SetupError, TrialContext};
use crate::files::{self, scratch};
use crate::host::Host;
use crate::host::install::Install;
use crate::host::template::{fill, fill_value, overlay};
use crate::sandbox::{Command, HOME};
use crate::setup::{Installation, Publishing, StagedPlugin};
use crate::verdict::Names;
use crate::verdict::codes::Reason;
use crate::verdict::timeline::Exit;

/// No name in `.invalid` ever resolves.
const ADDRESS: &str = "https://git.invalid/published/";
const PUBLISHED: &str = "published";
const GIT_CONFIG: &str = ".gitconfig";

/// The installation that a target's launches start with. `None` where the host installs nothing.
pub async fn installation(
    context: &TrialContext,
    target: &Target,
    is_baseline: bool,
) -> Result<Option<Arc<Installation>>, SetupError> {
    let Some(slot) = target.set_up.installation(&target.host, is_baseline) else {
        return Ok(None);
    };
    let installer = PluginInstaller {
        context,
        target,
        install: &target.install.clone()?,
        is_baseline,
    };
    let made = slot.get_or_try_init(async || installer.install().await.map(Arc::new));
    match made.await {
        Ok(installation) => Ok(Some(installation.clone())),
        Err(_) if context.cancel.is_cancelled() => Err(Reason::Interrupted.into()),
        Err(error) => Err(SetupError::from_error(Reason::LaunchFailed, &error)),
    }
}

struct PluginInstaller<'a> {
    context: &'a TrialContext,
    target: &'a Target,
    install: &'a Install,
    is_baseline: bool,
}

impl PluginInstaller<'_> {
    /// A host keeps some marketplaces' names for their owner's address, and ours is never that. So
    /// those get another name in a second try.
    async fn install(&self) -> Result<Installation> {
        let first = self.install_without(&Names::new()).await?;
        let is_reserved = |plugin: &&StagedPlugin| {
            let pattern = self.target.host.plugins.reserved_name.as_ref();
            let said = first.refusals.get(&plugin.name);
            pattern
                .zip(said)
                .is_some_and(|(pattern, said)| pattern.is_match(said))
        };
        let reserved = first.plugins.values().filter(is_reserved);
        let reserved: Names = reserved
            .flat_map(|one| one.marketplace_name.clone())
            .collect();
        if reserved.is_empty() {
            return Ok(first);
        }
        self.install_without(&reserved).await
    }

    async fn install_without(&self, reserved_names: &Names) -> Result<Installation> {
        let (sandbox, host) = (&self.context.sandbox, &*self.target.host);
        let folder = self.context.scratch.child()?;
        let mut command = self.install.command(sandbox, &folder)?;
        let (home, published) = (folder.path().join(HOME), folder.folder(PUBLISHED)?);
        let publishing = Publishing {
            set_up: &self.target.set_up,
            host,
            is_baseline: self.is_baseline,
            reserved_names,
            folder: &published,
        };
        let mut plugins = block_in_place(|| publishing.publish())?;
        let published_for_host = sandbox.let_write(&mut command, &published, PUBLISHED);
        let git_config = format!(
            "[url {}]\n\tinsteadOf = {ADDRESS}\n",
            Value::from(format!("file://{published_for_host}/"))
        );
        fs::write(home.join(GIT_CONFIG), git_config)?;

        let mut refusals = BTreeMap::new();
        // The plugins of one marketplace share the command that adds it.
        let mut answers = BTreeMap::new();
        for plugin in plugins.values_mut() {
            for step in self.commands(&command, plugin, &home, &published_for_host)? {
                let args = step.args.clone();
                if !answers.contains_key(&args) {
                    answers.insert(args.clone(), self.refusal_of(step).await?);
                }
                if let Some(said) = &answers[&args] {
                    refusals.insert(plugin.name.clone(), said.clone());
                    break;
                }
            }
            let mut folders = installed_folders(host, plugin, &home).into_iter();
            plugin.folder = folders.next().unwrap_or_default();
            plugin.other_folders = folders.collect();
        }
        block_in_place(|| {
            scratch::remove(&published);
            scratch::remove(&home.join(GIT_CONFIG));
        });
        Ok(Installation {
            _scratch: folder,
            home,
            home_for_host: command.env["HOME"].clone(),
            plugins,
            refusals,
        })
    }

    /// The commands that install one plugin. This also writes the settings that they need.
    fn commands(
        &self,
        bare: &Command,
        plugin: &StagedPlugin,
        home: &Path,
        published: &str,
    ) -> Result<Vec<Command>> {
        let launch = &self.target.host.launch;
        let part = match plugin.marketplace_name {
            Some(_) => &launch.marketplace,
            None => &launch.package,
        };
        let Some(part) = part else {
            return Ok(Vec::new());
        };
        let repository = format!(
            "{}.git",
            plugin.repository_name.as_deref().unwrap_or_default()
        );
        let mut values = plugin_values(plugin);
        values.extend([
            ("repository", format!("{ADDRESS}{repository}")),
            ("marketplace", format!("{published}/{repository}")),
            ("home", bare.env["HOME"].clone()),
            ("tmp", bare.env["TMPDIR"].clone()),
            ("workspace", bare.env["PWD"].clone()),
        ]);
        let fillings: Vec<_> = values.iter().map(|(name, text)| (*name, &**text)).collect();
        let mut command = bare.clone();
        command.env = self.target.env.clone();
        command.env.extend(bare.env.clone());
        command
            .env
            .extend(RETRY_VARIABLES.map(|name| (name.to_owned(), "0".to_owned())));
        let mut settings = BTreeMap::new();
        for part in [&launch.always, part] {
            for (name, value) in &part.env {
                command.env.insert(name.clone(), fill(value, &fillings));
            }
            for (path, table) in &part.files {
                let merged = settings.entry(path).or_insert(Value::Null);
                overlay(merged, &fill_value(table, &fillings));
            }
        }
        write_settings(settings, home)?;
        let with_args = |args: &Vec<String>| Command {
            args: args.iter().map(|arg| fill(arg, &fillings)).collect(),
            ..command.clone()
        };
        Ok(part.before.iter().map(with_args).collect())
    }

    /// Runs one command, and returns the host's words if it refuses. The launches then go on, and
    /// show what its users get.
    async fn refusal_of(&self, command: Command) -> Result<Option<String>> {
        let context = self.context;
        tracing::debug!("installing a plugin: {:?}", command.args);
        let run = context
            .sandbox
            .run(command, context.timeout(None), &context.cancel);
        let output = run.await?;
        match output.exit {
            Exit::Code(0) => Ok(None),
            Exit::Code(_) if output.shortage.is_none() => Ok(Some(output.best_line().to_owned())),
            exit => bail!("the command that installs a plugin {exit}"),
        }
    }
}

/// The folders that the host has put a plugin in, from its home folder.
fn installed_folders(host: &Host, plugin: &StagedPlugin, home: &Path) -> Vec<PathBuf> {
    let path = ("plugin_path", plugin.folder.display().to_string());
    let values = plugin_values(plugin).into_iter().chain([path]);
    let escaped: Vec<_> = values
        .map(|(name, text)| (name, glob::Pattern::escape(&text)))
        .collect();
    let fillings: Vec<_> = escaped
        .iter()
        .map(|(name, text)| (*name, &**text))
        .collect();
    let patterns = host.plugins.installed_in.iter();
    let found = patterns.flat_map(|pattern| files::matching(home, &fill(pattern, &fillings)));
    let found: Vec<_> = found.flatten().collect();
    // A name may be written like a path, and no edit must be laid over what that leads to.
    let inside = |folder: &PathBuf| files::tree::resolve_within(folder, home).ok();
    let folders = found
        .iter()
        .filter_map(inside)
        .filter(|folder| folder.is_dir());
    folders
        .filter_map(|folder| Some(folder.strip_prefix(home).ok()?.to_owned()))
        .collect()
}
