//! From a choice of host to a target: its key found, its version resolved, its package installed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::credentials;
use super::matrix::Choice;
use super::rerun;
use super::variables::variable;
use crate::case::Case;
use crate::config::file::HostEntry;
use crate::config::{HostOptions, Options};
use crate::files;
use crate::gateway::budget::Budget;
use crate::gateway::endpoint::Endpoint;
use crate::host::Host;
use crate::host::install::{Install, Installer};
use crate::host::npm::Unavailable;
use crate::host::spec::Release;
use crate::setup::selection::{self, Selection, SelectionRequest};
use crate::setup::{SetUp, Sources};
use crate::transcript::mask::is_model_path;
use crate::trial::target::{ModelAccess, Target};
use crate::trial::{SetupError, TrialContext};
use crate::verdict::codes::{Confinement, Mode, Reason};
use crate::verdict::coverage::PartKind;
use crate::verdict::receipt::INSTALLED;
use crate::verdict::variant::Variant;

/// How far a [`TargetResolver`] goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// The manifest is red, so nothing will be launched.
    Nothing,
    /// For `--dry-run`: find out what `latest` is.
    ResolveVersions,
    Install,
}

pub struct TargetResolver<'a> {
    pub options: &'a Options,
    pub context: &'a TrialContext,
    pub sources: &'a Sources,
    /// The cases that the targets are for, which decide the plugins to install.
    pub cases: &'a [&'a Case],
    pub budget: Arc<Budget>,
    pub mode: Mode,
    /// Which revision the sources are, where two are compared.
    pub revision: Option<&'a str>,
    pub effort: Effort,
    /// What `latest` means in this run, by host.
    pub latest: BTreeMap<String, String>,
}

impl TargetResolver<'_> {
    /// A target for each choice and each of its set-ups, without those that turn out to be the same
    /// as an earlier one.
    pub async fn targets(&mut self, choices: &[Choice<'_>]) -> Result<Vec<Arc<Target>>> {
        let mut resolved: Vec<(&Choice, Target)> = Vec::new();
        for choice in choices {
            for mut target in self.targets_of(choice).await? {
                let same_variant: Vec<_> = resolved
                    .iter()
                    .filter(|(_, other)| resolve_to_same_variant(&target, other))
                    .collect();
                let is_other_executable = |other: &Choice| {
                    matches!(choice.release, Release::Executable(_))
                        && choice.release != other.release
                };
                if !same_variant
                    .iter()
                    .all(|(other, _)| is_other_executable(other))
                {
                    continue;
                }
                // Two builds can give one version. Their paths are private, so their order tells
                // them apart.
                if !same_variant.is_empty() {
                    let position = resolved.len().to_string();
                    target.variant.settings = files::digest([&target.variant.settings, &position]);
                }
                resolved.push((choice, target));
            }
        }
        Ok(resolved
            .into_iter()
            .map(|(_, target)| Arc::new(target))
            .collect())
    }

    /// One target, or one for each plugin where a marketplace is tested a plugin at a time.
    pub async fn targets_of(&mut self, choice: &Choice<'_>) -> Result<Vec<Target>> {
        let (entry, hosts) = (&choice.entry, &self.options.hosts);
        ensure!(
            entry.is_trusted
                || !self.is_exposed(choice)
                || (entry.env.is_empty() && entry.settings.is_none()),
            "in direct or unconfined mode, the config's `env` and `settings` could move your key \
             or run a program. If you trust it, pass --trust"
        );
        let request = SelectionRequest {
            named: &self.options.plugins,
            layout: self.sources.layout,
            cases: self.cases,
        };
        let selections = selection::select(&self.sources.collection, &choice.file.name, &request)?;
        // A scripted command reads no key.
        let access = match self.mode {
            Mode::Scripted => Ok(None),
            Mode::Live => {
                credentials::model_access(choice, &self.budget, self.options.live.retries)?
                    .map(Some)
            }
        };
        choice.file.refuse_if_too_old(&choice.release.to_string())?;
        let (version, install) = self.install(choice, &access).await?;
        choice.file.refuse_if_too_old(&version)?;
        let access = access.unwrap_or(None);
        let (mut host, file_digest) = choice.file.at(&version)?;
        let named_api = choice.provider.and_then(|provider| provider.api);
        host.choose_api(named_api, choice.model.as_deref());
        if let Some(model) = &choice.model
            && !choice.direct
        {
            host.prefer_own_entry(named_api, model);
        }
        let host = Arc::new(host);
        let mut env = entry.env.clone();
        for name in &hosts.pass_env {
            env.extend(variable(name).map(|value| (name.clone(), value)));
        }
        let settings = entry.settings.clone().map(Value::Object);
        let users_part = users_part(entry, hosts);
        let mut targets = Vec::new();
        for selection in selections {
            let set_up = self.set_up(choice, &host, &selection)?;
            let mut rerun_flags =
                rerun::target_flags(self.options, choice, &version, access.as_ref());
            rerun_flags.extend(
                selection
                    .plugins
                    .iter()
                    .map(|name| format!("--plugin={name}")),
            );
            let version_asked = choice.release.to_string();
            targets.push(Target {
                variant: Variant {
                    host: choice.file.name.clone(),
                    version_installed: (version_asked == INSTALLED).then(|| version.clone()),
                    version_asked,
                    model_asked: choice.stored_model(),
                    provider: self.provider_of(choice),
                    settings: settings_digest(entry, hosts),
                    layout: set_up.layout(),
                    plugins: selection.identity(),
                    neighbours: self.options.neighbours_digest(),
                    direct: choice.direct,
                    revision: self.revision.map(str::to_owned),
                },
                rerun_flags,
                model_path: choice.model.clone().filter(|model| is_model_path(model)),
                version: version.clone(),
                host: host.clone(),
                host_digest: files::digest([&file_digest, &users_part]),
                set_up: Arc::new(set_up),
                env: env.clone(),
                settings: settings.clone(),
                access: access.clone(),
                install: install.clone(),
            });
        }
        Ok(targets)
    }

    /// Whether the host has the network, and perhaps the key too.
    fn is_exposed(&self, choice: &Choice) -> bool {
        choice.direct || self.context.sandbox.confinement == Confinement::Unconfined
    }

    fn set_up(&self, choice: &Choice, host: &Host, selection: &Selection) -> Result<SetUp> {
        let mut mine = self.sources.collection.mine.iter();
        assert!(
            self.mode != Mode::Live || mine.all(|mine| mine.is_for_live_model.get().is_some()),
            "a live model must not get the whole copy of an installation"
        );
        let is_exposed = self.is_exposed(choice);
        let set_up = block_in_place(|| {
            SetUp::new(
                self.sources,
                (&choice.file.name, host),
                selection,
                is_exposed,
            )
        })?;
        if set_up.installed().is_some()
            && self.context.sandbox.confinement == Confinement::Unconfined
        {
            let mut parts = set_up.components(&set_up.workspace).into_iter();
            if let Some(hook) = parts.find(|part| part.kind == PartKind::Hook) {
                bail!(
                    "--mine runs the hooks in {} only in the sandbox. Leave out --unconfined; \
                     `skill-canary doctor` says what the sandbox needs",
                    hook.file.display()
                );
            }
        }
        if is_exposed && !self.options.is_trusted {
            let cases_own = self.cases.iter().map(|case| &case.workspace);
            let workspaces = cases_own
                .chain([&set_up.workspace])
                .unique_by(|workspace| workspace.folders());
            let mut components = workspaces.flat_map(|workspace| set_up.components(workspace));
            let part = components.find(|part| part.kind.needs_trust());
            let file = part.as_ref().map(|part| part.file.as_path());
            if let Some(file) = file.or(set_up.package_manifests().next()) {
                bail!(
                    "in direct or unconfined mode, {} could run a program or move your key. If you \
                     trust it, pass --trust; --layout project takes the skills alone",
                    file.display()
                );
            }
        }
        Ok(set_up)
    }

    /// What tells this entry's provider from those of the host's other entries.
    ///
    /// A host's only endpoint is no part of its identity, so that a proxy can move, or a mistyped
    /// URL be fixed, without a run or its history coming apart.
    fn provider_of(&self, choice: &Choice) -> Option<String> {
        let hosts = &self.options.hosts;
        let is_from_flag = hosts.endpoint.is_some() || hosts.provider.is_some();
        if self.mode == Mode::Scripted || is_from_flag || choice.entry_number.is_none() {
            return None;
        }
        match (choice.provider, &choice.entry.endpoint) {
            (Some(provider), _) => Some(files::digest([&provider.name])),
            (None, Some(_)) => choice.endpoint.as_ref().map(Endpoint::digest),
            (None, None) => None,
        }
    }

    /// The version as far as it is known, and the install or the reason why there is none.
    async fn install(
        &mut self,
        choice: &Choice<'_>,
        access: &Result<Option<ModelAccess>, SetupError>,
    ) -> Result<(String, Result<Install, SetupError>)> {
        let mut release = choice.release.clone();
        if let (Release::Latest, Some(version)) = (&release, self.latest.get(&choice.file.name)) {
            release = version.parse()?;
        }
        let install = match (self.effort, access) {
            (Effort::Nothing, _) => Err(Reason::LaunchFailed.into()),
            (Effort::Install, Err(no_key)) => Err(no_key.clone()),
            _ => match self.try_install(choice, &mut release).await {
                Ok(install) => install,
                Err(error) if error.is::<Unavailable>() => return Err(error),
                Err(_) if self.context.cancel.is_cancelled() => Err(Reason::Interrupted.into()),
                Err(error) => Err(SetupError::new(Reason::InstallFailed, error)),
            },
        };
        let version = install
            .as_ref()
            .map_or(release.to_string(), |install| install.version.clone());
        Ok((version, install))
    }

    /// Leaves in `release` what `latest` turned out to be.
    async fn try_install(
        &mut self,
        choice: &Choice<'_>,
        release: &mut Release,
    ) -> Result<Result<Install, SetupError>> {
        let context = self.context;
        let installer = Installer {
            sandbox: &context.sandbox,
            scratch: &context.scratch,
            cancel: &context.cancel,
        };
        if *release == Release::Latest {
            *release = installer.resolve(choice.file, release)?;
            self.latest
                .insert(choice.file.name.clone(), release.to_string());
        }
        if self.effort != Effort::Install {
            return Ok(Err(Reason::LaunchFailed.into()));
        }
        let install = installer.obtain(choice.file, release).await?;
        if let Release::Exact(version) = release
            && version.to_string() != install.version
        {
            let detail = format!("it says that it is {}", install.version);
            return Ok(Err(SetupError::new(Reason::VersionDiffers, detail)));
        }
        Ok(Ok(install))
    }
}

/// What receipts have for the user's own variables and settings of a host.
pub fn settings_digest(entry: &HostEntry, hosts: &HostOptions) -> String {
    files::digest([users_part(entry, hosts)])
}

fn users_part(entry: &HostEntry, hosts: &HostOptions) -> String {
    // A passed variable counts by its name, because its value may be a secret.
    json!([entry.env, entry.settings, hosts.pass_env]).to_string()
}

/// Whether two targets differ in nothing but how their version was asked for. `latest` is often
/// also named by its number.
fn resolve_to_same_variant(one: &Target, other: &Target) -> bool {
    let resolved = |target: &Target| Variant {
        version_asked: target.version.clone(),
        version_installed: None,
        ..target.variant.clone()
    };
    resolved(one) == resolved(other)
}
