//! Which hosts, versions and models a command is about: the flags, else the config, else the defaults.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::config::{HostEntry, Project, Withheld};
use crate::files::text::comma_separated;
use crate::gateway::endpoint::Endpoint;
use crate::host::catalog::HostFile;
use crate::host::spec::{HostSpec, Release};
use crate::verdict::codes::Mode;

/// What the command line says.
#[derive(Debug, Clone, Default)]
pub struct Asked {
    pub hosts: Vec<HostSpec>,
    pub models: Vec<String>,
    pub endpoint: Option<Endpoint>,
    pub direct: bool,
    /// Take the version that each host file was proven on, not the latest.
    pub tested_versions: bool,
}

#[derive(Debug, Clone)]
pub struct Choice<'a> {
    pub file: &'a HostFile,
    pub release: Release,
    pub model: Option<String>,
    pub entry: HostEntry,
    pub endpoint: Option<Endpoint>,
    pub direct: bool,
}

pub fn choose<'a>(project: &'a Project, asked: &Asked, mode: Mode) -> Result<Vec<Choice<'a>>> {
    let mut choices = Vec::new();
    for wanted in wanted_hosts(project, asked, mode)? {
        let file = project.catalog.get(&wanted.name)?;
        for entry in project.config.entries_for(&wanted.name) {
            let endpoint = entry
                .endpoint
                .as_ref()
                .or(project.config.endpoint.as_ref())
                .map(|url| url.parse())
                .transpose()?;
            let endpoint = asked.endpoint.clone().or(endpoint);
            let direct =
                mode == Mode::Live && (asked.direct || entry.direct || project.config.direct);
            let models = if asked.models.is_empty() {
                &entry.models
            } else {
                &asked.models
            };
            let models: Vec<_> = if models.is_empty() {
                vec![None]
            } else {
                models.iter().cloned().map(Some).collect()
            };
            for release in releases(file, &wanted, &entry, asked, project)? {
                for model in models.iter().cloned() {
                    let choice = Choice {
                        file,
                        release: release.clone(),
                        model,
                        entry: entry.clone(),
                        endpoint: endpoint.clone(),
                        direct,
                    };
                    choice.check(project, mode)?;
                    choices.push(choice);
                }
            }
        }
    }
    let providers = |is_shared: fn(&Choice) -> bool| -> BTreeSet<_> {
        let sharing = choices.iter().filter(|choice| is_shared(choice));
        sharing
            .map(|choice| {
                choice
                    .file
                    .base
                    .provider
                    .as_ref()
                    .map_or(&choice.file.name, |provider| &provider.name)
            })
            .collect()
    };
    let shared = [
        ("model", !asked.models.is_empty(), providers(|_| true)),
        ("endpoint", asked.endpoint.is_some(), providers(|_| true)),
        (
            "endpoint",
            mode == Mode::Live && project.config.endpoint.is_some(),
            providers(|choice| choice.entry.endpoint.is_none()),
        ),
    ];
    if let Some((what, _, providers)) = shared
        .iter()
        .find(|(_, is_given, providers)| *is_given && providers.len() > 1)
    {
        bail!(
            "one --{what} cannot serve hosts of different providers ({}); run them apart, or give each [[host]] its own",
            comma_separated(providers)
        );
    }
    Ok(choices)
}

fn wanted_hosts(project: &Project, asked: &Asked, mode: Mode) -> Result<Vec<HostSpec>> {
    if !asked.hosts.is_empty() {
        return Ok(asked.hosts.clone());
    }
    let mut names = project.config.host_names();
    if names.is_empty() {
        ensure!(
            mode == Mode::Scripted,
            "a live run costs money, so name its hosts with --host: {}",
            comma_separated(project.catalog.0.keys())
        );
        names = project
            .catalog
            .0
            .values()
            .filter(|file| file.base.default)
            .map(|file| file.name.as_str())
            .collect();
    }
    // A config that is for live runs too may name a host that no script can drive.
    let is_usable = |name: &&str| {
        mode == Mode::Live
            || project
                .catalog
                .get(name)
                .map_or(true, |file| file.base.provider.is_some())
    };
    if names.iter().any(is_usable) {
        names.retain(is_usable);
    }
    Ok(names
        .into_iter()
        .map(|name| HostSpec {
            name: name.to_owned(),
            release: None,
        })
        .collect())
}

fn releases(
    file: &HostFile,
    wanted: &HostSpec,
    entry: &HostEntry,
    asked: &Asked,
    project: &Project,
) -> Result<Vec<Release>> {
    if let Some(release) = wanted
        .release
        .clone()
        .or(entry.path.clone().map(Release::Executable))
    {
        return Ok(vec![release]);
    }
    ensure!(
        !project.withheld.contains(&Withheld::Executable),
        "the config names an executable with `path`. If you trust it, pass --trust; else name a version with --host"
    );
    let fallback = match &file.base.tested {
        _ if file.base.install.is_none() => Release::Installed,
        Some(version) if asked.tested_versions => version.parse()?,
        _ => Release::Latest,
    };
    if entry.versions.is_empty() {
        Ok(vec![fallback])
    } else {
        entry
            .versions
            .iter()
            .map(|version| version.parse())
            .collect()
    }
}

impl Choice<'_> {
    fn check(&self, project: &Project, mode: Mode) -> Result<()> {
        let (name, host) = (&self.file.name, &self.file.base);
        ensure!(
            self.model
                .as_ref()
                .is_none_or(|model| !model.trim().is_empty() && !model.starts_with('-')),
            "a model's name cannot be empty or start with `-`"
        );
        ensure!(
            self.entry.settings.is_none() || host.launch.settings_file.is_some(),
            "{name} takes no `settings`"
        );
        match (&host.provider, mode) {
            _ if self.direct => ensure!(host.direct.is_some(), "{name} has no direct mode"),
            (None, Mode::Live) => {
                bail!(
                    "no gateway can carry {name}'s sign-in; pass --direct, which gives it your key and the network"
                )
            }
            (None, Mode::Scripted) => {
                bail!("{name} takes no scripted model; it runs only live, with --direct")
            }
            (Some(provider), Mode::Live) => ensure!(
                self.model.is_some() || !provider.needs_model,
                "{name} has no default model; name one with --model"
            ),
            (Some(_), Mode::Scripted) => {}
        }
        let takes_endpoint = !self.direct
            || host
                .direct
                .as_ref()
                .is_some_and(|direct| direct.url_variable.is_some());
        ensure!(
            self.endpoint.is_none() || takes_endpoint,
            "{name} takes no endpoint in direct mode"
        );
        // Going on would send a key that is meant for that endpoint to the public provider.
        ensure!(
            mode == Mode::Scripted
                || self.endpoint.is_some()
                || !project.withheld.contains(&Withheld::Endpoint),
            "the config names an `endpoint`, which would get your key. If you trust it, pass --trust; else name one with --endpoint"
        );
        Ok(())
    }
}
