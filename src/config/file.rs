//! The format of `skill-canary.toml`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Repeat;
use super::provider::ProviderEntry;
use crate::collection::problem::Waiver;
use crate::files::text::{Document, line_near};
use crate::gateway::endpoint::Endpoint;
use crate::host::catalog::Catalog;
use crate::host::spec::Release;
use crate::stats::known::KnownFailure;
use crate::verdict::codes::{Layout, codes};

codes! {
    /// A layout, or the choice of one that is left to skill-canary.
    LayoutChoice {
        Auto,
        Plugin,
        #[serde(rename = "in-place", alias = "in_place")]
        #[strum(to_string = "in-place", serialize = "in_place")]
        InPlace,
        Project,
        User,
    }
}

impl LayoutChoice {
    /// `None` for `auto`.
    pub fn layout(self) -> Option<Layout> {
        match self {
            Self::Auto => None,
            Self::Plugin => Some(Layout::Plugin),
            Self::InPlace => Some(Layout::InPlace),
            Self::Project => Some(Layout::Project),
            Self::User => Some(Layout::User),
        }
    }
}

/// A `skill-canary.toml`. Paths count from its folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A folder, or a git URL with an optional `#REVISION`.
    pub collection: Option<String>,
    /// Built-in IDs, folders, or patterns of folders.
    pub canaries: Option<Vec<String>>,
    /// Files of labelled prompts, patterns or folders of them, or `auto` for the collection's own.
    pub cases: Vec<String>,
    /// Live trials of each case, or `auto`.
    pub repeat: Option<Repeat>,
    /// The share of a case's live trials that must pass.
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
    /// The dollars that a command may spend.
    pub max_cost: Option<f64>,
    pub layout: Option<LayoutChoice>,
    /// Neighbours: folders or git URLs whose skills are installed too, and not judged.
    pub with: Vec<String>,
    /// The plugins of a marketplace to install together.
    pub plugins: Vec<String>,
    /// Skills to leave out, by name or by folder.
    pub exclude: Vec<String>,
    /// Findings to waive.
    pub ignore: Vec<Waiver>,
    /// Keep the transcript and the files of each trial that does not pass, in the store's folder.
    pub keep_failed: Option<bool>,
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
    /// Needs trust.
    pub provider: Vec<ProviderEntry>,
    pub host: Vec<HostEntry>,
    /// Failures that are accepted: shown, and not red.
    pub known: Vec<KnownFailure>,
}

/// One `[[host]]`.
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
    /// The name of a `[[provider]]`, in this config or in the user's own.
    pub provider: Option<String>,
    /// The file and the line of `provider`. Only a live command needs it to exist.
    #[serde(skip)]
    pub provider_place: String,
    /// An executable, in place of `versions`. Needs trust.
    pub path: Option<PathBuf>,
    /// Needs trust.
    #[serde(default)]
    pub direct: bool,
    #[serde(skip)]
    pub is_trusted: bool,
}

impl Config {
    /// Reads and checks a config. With a catalog, each host that it names must be in there.
    pub(super) fn read(path: &Path, catalog: Option<&Catalog>) -> Result<Self> {
        let document = Document::read(path)?;
        let mut config: Self = document.toml()?;
        let folder = path.parent().unwrap_or(path);
        if config
            .min_pass_rate
            .is_some_and(|rate| !(rate > 0.0 && rate <= 1.0))
        {
            let message = "`min_pass_rate` must be above 0 and at most 1";
            return Err(document.error_near("min_pass_rate", message));
        }
        if config
            .max_cost
            .is_some_and(|dollars| !is_valid_cap(dollars))
        {
            return Err(document.error_near("max_cost", "`max_cost` must be dollars above 0"));
        }
        for (index, provider) in config.provider.iter().enumerate() {
            provider.check(&document)?;
            if config.provider[..index]
                .iter()
                .any(|other| other.is_called(&provider.name))
            {
                let message = format!("two providers have the name `{}`", provider.name);
                return Err(document.error_near(&provider.name, message));
            }
        }
        for waiver in &config.ignore {
            if let Some(mistake) = waiver.mistake() {
                return Err(document.error_near(&waiver.code, mistake));
            }
        }
        for host in config.known.iter().flat_map(|known| &known.host) {
            if host.contains('@') {
                return Err(
                    document.error_near(host, "in [[known]], name the host without a version")
                );
            }
        }
        let host_endpoints = config.host.iter().flat_map(|host| &host.endpoint);
        for endpoint in config.endpoint.iter().chain(host_endpoints) {
            endpoint
                .parse::<Endpoint>()
                .map_err(|error| document.error_near(endpoint, error))?;
        }
        for path in &mut config.allow_read {
            *path = folder.join(&path);
        }
        for host in &mut config.host {
            host.check(&document, catalog)?;
            host.path = host.path.take().map(|path| folder.join(path));
        }
        Ok(config)
    }
}

impl HostEntry {
    /// Refuses an entry that cannot work, and fills in what the file does not say.
    fn check(&mut self, document: &Document, catalog: Option<&Catalog>) -> Result<()> {
        let name = self.name.trim().to_lowercase();
        if let Some(catalog) = catalog {
            catalog
                .get(&name)
                .map_err(|error| document.error_near(&self.name, error))?;
        }
        for version in &self.versions {
            version
                .parse::<Release>()
                .map_err(|error| document.error_near(version, error))?;
        }
        if let Some(provider) = &self.provider {
            if let Some(endpoint) = &self.endpoint {
                let message = "a [[host]] takes `provider` or `endpoint`, not both";
                return Err(document.error_near(endpoint, message));
            }
            self.provider_place =
                format!("{}:{}", document.name, line_near(&document.text, provider));
        }
        self.name = name;
        self.is_trusted = true;
        Ok(())
    }
}

/// Whether these dollars can be the cap on a command.
pub fn is_valid_cap(dollars: f64) -> bool {
    dollars.is_finite() && dollars > 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_providers_whose_names_differ_only_in_case_are_refused() {
        let entry = |name| format!("[[provider]]\nname = '{name}'\nurl = 'http://localhost:1'\n");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, entry("Proxy") + &entry("proxy")).unwrap();
        let error = Config::read(file.path(), None).unwrap_err();
        assert!(error.to_string().contains("two providers"), "{error}");
    }
}
