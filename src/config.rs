//! `skill-canary.toml`, and how far it is trusted.
//!
//! A project's file may have come with a stranger's repository. What can move a key or widen the
//! sandbox counts only from the user's own config folder, or with `--trust`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::files::{self, text::Document};
use crate::gateway::endpoint::Endpoint;
use crate::host::catalog::Catalog;
use crate::host::spec::Release;
use crate::verdict::codes::Layout;

pub const FILE_NAME: &str = "skill-canary.toml";

/// A `skill-canary.toml`. Paths count from its folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A folder, or a git URL with an optional `#REVISION`.
    pub collection: Option<String>,
    /// Built-in IDs, folders, or patterns of folders.
    pub canaries: Option<Vec<String>>,
    /// Files of labelled prompts.
    pub cases: Vec<PathBuf>,
    /// Live trials of each cell.
    pub repeat: Option<NonZero<u32>>,
    /// The share of a cell's live trials that must hold.
    pub min_pass_rate: Option<f64>,
    pub jobs: Option<NonZero<usize>>,
    /// Live trials at once against one provider.
    pub provider_jobs: Option<NonZero<usize>>,
    /// Further tries of a request after a rate limit or a server error.
    pub retries: Option<u32>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    pub max_turns: Option<NonZero<u32>>,
    pub max_tokens: Option<u64>,
    pub layout: Option<Layout>,
    /// Needs trust.
    pub endpoint: Option<String>,
    /// Needs trust.
    pub direct: bool,
    /// Needs trust.
    pub unconfined: bool,
    /// More paths that hosts and verifiers may read. Needs trust.
    pub allow_read: Vec<PathBuf>,
    /// Variables of the user's that hosts get. Needs trust.
    pub pass_env: Vec<String>,
    host: Vec<HostEntry>,
    #[serde(skip)]
    users_hosts: Vec<HostEntry>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostEntry {
    pub name: String,
    /// Each is exact, `latest` or `installed`.
    #[serde(default)]
    pub versions: Vec<String>,
    #[serde(default)]
    pub models: Vec<String>,
    /// Fixed values for the host's environment.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Merged into the host's own settings file.
    pub settings: Option<serde_json::Map<String, Value>>,
    /// Needs trust.
    pub endpoint: Option<String>,
    /// An executable, in place of `versions`. Needs trust.
    pub path: Option<PathBuf>,
    /// Needs trust.
    #[serde(default)]
    pub direct: bool,
    #[serde(skip)]
    pub is_trusted: bool,
}

#[derive(Debug)]
pub struct Project {
    /// The config's folder, else the current one.
    pub folder: PathBuf,
    pub config: Config,
    pub catalog: Catalog,
    /// What the project asks for and does not get without `--trust`.
    pub withheld: Vec<Withheld>,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Withheld {
    #[strum(to_string = "`endpoint`")]
    Endpoint,
    #[strum(to_string = "`path`")]
    Executable,
    #[strum(to_string = "`direct`")]
    Direct,
    #[strum(to_string = "`unconfined`")]
    Unconfined,
    #[strum(to_string = "`allow_read`")]
    AllowRead,
    #[strum(to_string = "`pass_env`")]
    PassEnv,
    #[strum(to_string = "the files in hosts/")]
    HostFiles,
}

impl Project {
    pub fn load(named: Option<&Path>, trust: bool) -> Result<Self> {
        let here = std::env::current_dir()?;
        let found = || {
            here.ancestors()
                .map(|folder| folder.join(FILE_NAME))
                .find(|path| path.exists())
        };
        let path = named.map(|path| here.join(path)).or_else(found);
        let folder = path
            .as_deref()
            .and_then(Path::parent)
            .map_or(here.clone(), |folder| {
                folder.canonicalize().unwrap_or(folder.into())
            });
        let user_folder = files::user_config_folder().and_then(|folder| folder.canonicalize().ok());
        let trust = trust || user_folder.as_ref() == Some(&folder);

        let mut withheld = Vec::new();
        let mut host_folders: Vec<_> = user_folder
            .iter()
            .map(|folder| folder.join("hosts"))
            .collect();
        let own_hosts = Catalog::new_files_in(&folder.join("hosts"))?;
        match trust {
            true => host_folders.push(folder.join("hosts")),
            false => withheld.extend(own_hosts.then_some(Withheld::HostFiles)),
        }
        let catalog = Catalog::load(&host_folders)?;

        let user_path = user_folder
            .map(|folder| folder.join(FILE_NAME))
            .filter(|path| path.exists());
        let users = user_path
            .map(|path| Config::read(&path, Some(&catalog)))
            .transpose()?
            .unwrap_or_default();
        let known = (!withheld.contains(&Withheld::HostFiles)).then_some(&catalog);
        let mut config = path
            .map(|path| Config::read(&path, known))
            .transpose()?
            .unwrap_or_default();
        if !trust {
            withheld.extend(config.distrust());
        }
        Ok(Self {
            folder,
            config: config.over(users),
            catalog,
            withheld,
        })
    }
}

impl Config {
    fn read(path: &Path, catalog: Option<&Catalog>) -> Result<Self> {
        let document = Document::read(path)?;
        let mut config: Self = document.toml()?;
        let folder = path.parent().unwrap_or(path);
        if config
            .min_pass_rate
            .is_some_and(|rate| !(rate > 0.0 && rate <= 1.0))
        {
            return Err(document.error_near(
                "min_pass_rate",
                "`min_pass_rate` must be above 0 and at most 1",
            ));
        }
        for endpoint in config
            .endpoint
            .iter()
            .chain(config.host.iter().flat_map(|host| &host.endpoint))
        {
            endpoint
                .parse::<Endpoint>()
                .map_err(|error| document.error_near(endpoint, error))?;
        }
        for path in config.cases.iter_mut().chain(&mut config.allow_read) {
            *path = folder.join(&path);
        }
        for host in &mut config.host {
            let name = host.name.trim().to_lowercase();
            catalog
                .map(|catalog| catalog.get(&name))
                .transpose()
                .map_err(|error| document.error_near(&host.name, error))?;
            for version in &host.versions {
                version
                    .parse::<Release>()
                    .map_err(|error| document.error_near(version, error))?;
            }
            (host.name, host.is_trusted) = (name, true);
            host.path = host.path.take().map(|path| folder.join(path));
        }
        Ok(config)
    }

    fn distrust(&mut self) -> Vec<Withheld> {
        use std::mem::take;
        let (mut endpoint, mut direct, mut executable) = (
            self.endpoint.take().is_some(),
            take(&mut self.direct),
            false,
        );
        for host in &mut self.host {
            endpoint |= host.endpoint.take().is_some();
            direct |= take(&mut host.direct);
            executable |= host.path.take().is_some();
            host.is_trusted = false;
        }
        let asked = [
            (endpoint, Withheld::Endpoint),
            (executable, Withheld::Executable),
            (direct, Withheld::Direct),
            (take(&mut self.unconfined), Withheld::Unconfined),
            (!take(&mut self.allow_read).is_empty(), Withheld::AllowRead),
            (!take(&mut self.pass_env).is_empty(), Withheld::PassEnv),
        ];
        asked
            .into_iter()
            .filter_map(|(is_asked, what)| is_asked.then_some(what))
            .collect()
    }

    /// The user's own file fills the gaps, but names no collection, canaries or cases.
    fn over(mut self, users: Self) -> Self {
        for host in &mut self.host {
            if let Some(theirs) = users.host.iter().find(|theirs| theirs.name == host.name) {
                host.endpoint = host.endpoint.take().or(theirs.endpoint.clone());
                host.direct |= theirs.direct;
            }
        }
        Self {
            repeat: self.repeat.or(users.repeat),
            min_pass_rate: self.min_pass_rate.or(users.min_pass_rate),
            jobs: self.jobs.or(users.jobs),
            provider_jobs: self.provider_jobs.or(users.provider_jobs),
            retries: self.retries.or(users.retries),
            timeout: self.timeout.or(users.timeout),
            max_turns: self.max_turns.or(users.max_turns),
            // A project cannot raise its user's cap.
            max_tokens: self.max_tokens.into_iter().chain(users.max_tokens).min(),
            layout: self.layout.or(users.layout),
            endpoint: self.endpoint.or(users.endpoint),
            direct: self.direct || users.direct,
            unconfined: self.unconfined || users.unconfined,
            allow_read: [self.allow_read, users.allow_read].concat(),
            pass_env: [self.pass_env, users.pass_env].concat(),
            users_hosts: users.host,
            ..self
        }
    }

    /// The entries for a host: the project's, else the user's.
    pub fn entries_for(&self, name: &str) -> Vec<HostEntry> {
        let named = |entries: &[HostEntry]| {
            entries
                .iter()
                .filter(|entry| entry.name == name)
                .cloned()
                .collect::<Vec<_>>()
        };
        let bare = || {
            vec![HostEntry {
                name: name.to_owned(),
                ..HostEntry::default()
            }]
        };
        [named(&self.host), named(&self.users_hosts)]
            .into_iter()
            .find(|entries| !entries.is_empty())
            .unwrap_or_else(bare)
    }

    /// The hosts that are named, in order, once each.
    pub fn host_names(&self) -> Vec<&str> {
        let entries = if self.host.is_empty() {
            &self.users_hosts
        } else {
            &self.host
        };
        let names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
        names
            .iter()
            .enumerate()
            .filter(|(at, name)| !names[..*at].contains(name))
            .map(|(_, name)| *name)
            .collect()
    }
}
