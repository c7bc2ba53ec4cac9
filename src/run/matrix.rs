//! Which hosts, versions and models a command is about.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::collection::Collection;
use crate::config::file::HostEntry;
use crate::config::provider::ProviderEntry;
use crate::config::{HostOptions, NeedsTrust, Options};
use crate::files::text::{comma_separated, suggestion};
use crate::gateway::endpoint::Endpoint;
use crate::host::catalog::HostFile;
use crate::host::install::find_local;
use crate::host::spec::{HostSpec, Release};
use crate::transcript::mask::{is_model_path, storable_model};
use crate::verdict::codes::Mode;

/// One host, release and model that the user asked for. Nothing of it is resolved or installed yet.
#[derive(Debug, Clone)]
pub struct Choice<'a> {
    pub file: &'a HostFile,
    pub release: Release,
    pub model: Option<String>,
    pub entry: HostEntry,
    /// The entry's place among the config's entries for this host, from 1, where it has several.
    pub entry_number: Option<usize>,
    /// The `[[provider]]` that a live trial goes to.
    pub provider: Option<&'a ProviderEntry>,
    /// That provider's, else from a flag or the config.
    pub endpoint: Option<Endpoint>,
    pub direct: bool,
}

impl Choice<'_> {
    /// What receipts call its model. They hold no path, so a digest tells two files of one name
    /// apart.
    pub fn stored_model(&self) -> Option<String> {
        let model = self.model.as_ref()?;
        Some(if is_model_path(model) {
            format!(
                "{} ({})",
                storable_model(model),
                &crate::files::digest([model])[..6]
            )
        } else {
            model.clone()
        })
    }
}

/// Every choice that the options name.
pub fn choose<'a>(
    options: &'a Options,
    collection: &Collection,
    mode: Mode,
) -> Result<Vec<Choice<'a>>> {
    choose_among(options, &host_specs(options, collection, mode)?, mode)
}

/// Every choice that the options name for these hosts.
pub fn choose_among<'a>(
    options: &'a Options,
    specs: &[HostSpec],
    mode: Mode,
) -> Result<Vec<Choice<'a>>> {
    let mut choices = Vec::new();
    for spec in specs {
        let file = options.catalog.get(&spec.name)?;
        let entries = options.hosts.entries_for(&spec.name);
        let count = entries.len();
        let wanted = options.hosts.entry.map(|number| number.get());
        ensure!(
            wanted.is_none_or(|number| number <= count),
            "--entry is too high: the config has {count} [[host]] for {}",
            spec.name
        );
        for (entry, number) in entries.into_iter().zip(1..) {
            if wanted.is_none_or(|wanted| wanted == number) {
                let number = if count > 1 { Some(number) } else { None };
                choices.extend(choices_of_entry(options, file, spec, &entry, number, mode)?);
            }
        }
    }
    check_what_is_shared(&options.hosts, &choices, mode)?;
    Ok(choices)
}

/// The hosts of the command line, else of the config, else those that the collection is set up for.
fn host_specs(options: &Options, collection: &Collection, mode: Mode) -> Result<Vec<HostSpec>> {
    if !options.hosts.named.is_empty() {
        return Ok(options.hosts.named.clone());
    }
    let catalog = &options.catalog;
    let mut names = options.hosts.configured_names();
    if options.is_mine {
        let mut hosts = hosts_of_user(options)?;
        hosts.retain(|file| has_installed(collection, file) || !options.neighbours.is_empty());
        names = hosts.iter().map(|file| file.name.as_str()).collect();
    }
    if names.is_empty() {
        ensure!(
            mode == Mode::Scripted,
            "a live run costs money, so name its hosts with --host: {}",
            comma_separated(catalog.0.keys())
        );
        let defaults = super::default_hosts::of(catalog, collection).into_iter();
        names = defaults.map(|file| file.name.as_str()).collect();
    }
    // A config that is for live runs too may name a host that no script can drive, such as Cursor.
    let takes_no_script = |name: &str| {
        catalog
            .get(name)
            .is_ok_and(|file| file.base.provider.is_none())
    };
    if mode == Mode::Scripted && !names.iter().all(|name| takes_no_script(name)) {
        names.retain(|name| !takes_no_script(name));
    }
    Ok(names
        .into_iter()
        .map(|name| HostSpec {
            name: name.to_owned(),
            release: None,
        })
        .collect())
}

/// For `--mine`: the hosts that are named, else those on PATH that a gateway can stand behind.
pub fn hosts_of_user(options: &Options) -> Result<Vec<&HostFile>> {
    let (catalog, named) = (&options.catalog, &options.hosts.named);
    if !named.is_empty() {
        let names: BTreeSet<_> = named.iter().map(|spec| &spec.name).collect();
        return names.into_iter().map(|name| catalog.get(name)).collect();
    }
    let usable = catalog
        .0
        .values()
        .filter(|file| file.base.provider.is_some());
    let found: Vec<_> = usable.clone().filter(|file| is_on_path(file)).collect();
    ensure!(
        !found.is_empty(),
        "--mine finds no host on PATH ({}). Name one, as in `--host claude-code@latest`",
        comma_separated(usable.map(|file| &file.base.command))
    );
    Ok(found)
}

fn is_on_path(file: &HostFile) -> bool {
    find_local(file, &Release::Installed).is_ok()
}

/// Whether the user's installation has a skill or a plugin for a host.
pub fn has_installed(collection: &Collection, file: &HostFile) -> bool {
    collection.plugins.contains_key(&file.name)
        || !collection.skills_installed_for(&file.name).is_empty()
}

fn choices_of_entry<'a>(
    options: &'a Options,
    file: &'a HostFile,
    spec: &HostSpec,
    entry: &HostEntry,
    entry_number: Option<usize>,
    mode: Mode,
) -> Result<Vec<Choice<'a>>> {
    let hosts = &options.hosts;
    let provider = provider_entry(options, entry, mode)?;
    let own_url = provider
        .map(|provider| &provider.url)
        .or(entry.endpoint.as_ref());
    let own_endpoint = own_url.map(|url| url.parse()).transpose()?;
    let endpoint = hosts
        .endpoint
        .clone()
        .or(own_endpoint)
        .or(hosts.usual_endpoint.clone());
    let named_models = if hosts.models.is_empty() {
        &entry.models
    } else {
        &hosts.models
    };
    let mut models: Vec<_> = named_models.iter().cloned().map(Some).collect();
    if models.is_empty() {
        models.push(None);
    }
    let mut choices = Vec::new();
    for release in releases(options, file, spec, entry)? {
        for model in &models {
            let choice = Choice {
                file,
                release: release.clone(),
                model: model.clone(),
                entry: entry.clone(),
                entry_number,
                provider,
                endpoint: endpoint.clone(),
                direct: mode == Mode::Live && (hosts.direct || entry.direct),
            };
            choice.check(options, mode)?;
            choices.push(choice);
        }
    }
    Ok(choices)
}

/// The provider that `--provider` or the entry names.
///
/// Its key and its headers are for its own URL alone, so another `--endpoint` sets it aside.
fn provider_entry<'a>(
    options: &'a Options,
    entry: &HostEntry,
    mode: Mode,
) -> Result<Option<&'a ProviderEntry>> {
    let hosts = &options.hosts;
    let (name, place) = match (&hosts.provider, &entry.provider) {
        (Some(name), _) => (name, "--provider"),
        (None, Some(name)) => (name, &*entry.provider_place),
        (None, None) => return Ok(None),
    };
    let mut providers = hosts.providers.iter();
    let found = providers.find(|provider| provider.is_called(name));
    match (found, &hosts.endpoint) {
        (Some(provider), Some(endpoint)) if provider.endpoint()? != *endpoint => Ok(None),
        (Some(provider), _) => Ok(Some(provider)),
        (None, Some(_)) => Ok(None),
        (None, None) if mode == Mode::Scripted => Ok(None),
        (None, None) if options.withheld.contains(&NeedsTrust::Provider) => bail!(
            "the config's [[provider]] would get your key and your prompts. If you trust it, \
             pass --trust; else name an --endpoint"
        ),
        (None, None) => {
            let names = hosts
                .providers
                .iter()
                .map(|provider| provider.name.as_str());
            bail!(
                "{place}: there is no [[provider]] `{name}`{}",
                suggestion(name, names)
            )
        }
    }
}

fn releases(
    options: &Options,
    file: &HostFile,
    spec: &HostSpec,
    entry: &HostEntry,
) -> Result<Vec<Release>> {
    if let Some(release) = spec
        .release
        .clone()
        .or(entry.path.clone().map(Release::Executable))
    {
        return Ok(vec![release]);
    }
    if options.is_mine && is_on_path(file) {
        return Ok(vec![Release::Installed]);
    }
    ensure!(
        !options.withheld.contains(&NeedsTrust::Executable),
        "the config names an executable with `path`. If you trust it, pass --trust; \
         else name a version with --host"
    );
    if !entry.versions.is_empty() {
        return entry
            .versions
            .iter()
            .map(|version| version.parse())
            .collect();
    }
    let release = match &file.base.tested {
        _ if file.base.install.is_none() => Release::Installed,
        Some(version) if options.hosts.takes_tested_versions => version.parse()?,
        _ => Release::Latest,
    };
    Ok(vec![release])
}

/// Refuses one model or one endpoint for hosts of different providers.
fn check_what_is_shared(hosts: &HostOptions, choices: &[Choice], mode: Mode) -> Result<()> {
    let check = |flag: &str, sharing: Vec<&Choice>| {
        let providers: BTreeSet<_> = sharing.into_iter().map(Choice::provider_name).collect();
        ensure!(
            providers.len() <= 1,
            "one --{flag} cannot serve hosts of different providers ({}); run them apart, \
             or give each [[host]] its own",
            comma_separated(providers)
        );
        Ok(())
    };
    // A proxy can serve one model through several APIs.
    if !hosts.models.is_empty() && hosts.provider.is_none() {
        check("model", choices.iter().collect())?;
    }
    if hosts.endpoint.is_some() {
        check("endpoint", choices.iter().collect())?;
    } else if hosts.usual_endpoint.is_some() && mode == Mode::Live {
        check(
            "endpoint",
            choices
                .iter()
                .filter(|choice| choice.entry.endpoint.is_none() && choice.provider.is_none())
                .collect(),
        )?;
    }
    Ok(())
}

impl Choice<'_> {
    fn provider_name(&self) -> &str {
        self.file
            .base
            .provider
            .as_ref()
            .map_or(&self.file.name, |provider| &provider.name)
    }

    /// Refuses a choice that the host cannot take.
    fn check(&self, options: &Options, mode: Mode) -> Result<()> {
        let (name, host) = (&self.file.name, &self.file.base);
        if let Some(model) = &self.model {
            let is_usable = !model.trim().is_empty() && !model.starts_with('-');
            ensure!(
                is_usable,
                "a model's name cannot be empty or start with `-`"
            );
        }
        if self.entry.settings.is_some() {
            ensure!(
                host.launch.settings_file.is_some(),
                "{name} takes no `settings`"
            );
        }
        if self.direct {
            let Some(direct) = &host.direct else {
                bail!("{name} has no direct mode")
            };
            ensure!(
                self.provider.is_none(),
                "a [[provider]] needs the gateway, which keeps its key and headers from the \
                 agent; leave out direct mode for {name}"
            );
            let takes_endpoint = self.endpoint.is_none() || direct.url_variable.is_some();
            ensure!(takes_endpoint, "{name} takes no endpoint in direct mode");
        } else if let Some(provider) = &host.provider {
            let lacks_model = mode == Mode::Live && self.model.is_none() && provider.needs_model;
            ensure!(
                !lacks_model,
                "{name} has no default model; name one with --model"
            );
        } else if mode == Mode::Live {
            bail!(
                "no gateway can carry {name}'s sign-in; pass --direct, which gives it your key \
                 and the network"
            );
        } else {
            bail!("{name} takes no scripted model; it runs only live, with --direct");
        }
        // Going on would send a key that is meant for that endpoint to the public provider.
        if mode == Mode::Live && self.endpoint.is_none() {
            ensure!(
                !options.withheld.contains(&NeedsTrust::Endpoint),
                "the config names an `endpoint`, which would get your key. If you trust it, \
                 pass --trust; else name one with --endpoint"
            );
        }
        Ok(())
    }
}
