//! What the command line says, as plain data. `cli/args.rs` describes each flag.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use super::file::LayoutChoice;
use crate::gateway::endpoint::Endpoint;
use crate::host::spec::HostSpec;
use crate::verdict::codes::Confinement;

#[derive(Debug, Clone, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub trust: bool,
    pub verbose: bool,
    /// The command is about hosts alone, and the config's set-up has no bearing on it.
    pub is_about_hosts: bool,
    /// The command needs nothing of the project's config, so a broken one must not stop it.
    pub needs_no_config: bool,
    pub store: Option<PathBuf>,

    pub collection: Option<String>,
    pub starter: bool,
    /// `None` for a command that has no `--mine`.
    pub mine: Option<bool>,
    pub exclude: Vec<String>,

    pub hosts: Vec<HostSpec>,
    pub models: Vec<String>,
    pub entry: Option<NonZero<usize>>,
    pub layout: Option<LayoutChoice>,
    pub with: Vec<String>,
    pub plugins: Vec<String>,

    pub canaries: Vec<String>,
    pub case_files: Vec<String>,
    pub only_cases: Vec<String>,

    pub endpoint: Option<Endpoint>,
    pub provider: Option<String>,
    pub direct: bool,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub provider_jobs: Option<NonZero<usize>>,
    pub retries: Option<u32>,

    pub jobs: Option<NonZero<usize>>,
    pub timeout: Option<Duration>,
    pub max_turns: Option<NonZero<u32>>,
    pub max_memory: Option<NonZero<u64>>,
    pub max_processes: Option<NonZero<u64>>,
    pub max_disk: Option<NonZero<u64>>,
    pub keep: Option<PathBuf>,
    pub keep_failed: bool,
    pub confinement: Option<Confinement>,
    pub unconfined: bool,
    pub allow_read: Vec<PathBuf>,
    pub pass_env: Vec<String>,
}

/// The value of a flag that a command has to repeat, to run a case again.
#[derive(Debug, Clone, PartialEq)]
pub enum RerunValue {
    /// The flag takes no value.
    None,
    /// It may go into a receipt as it is.
    Public(String),
    /// A path, or for `--collection` a URL. It may go into a receipt only if it is in the project.
    Place(PathBuf),
}

impl Flags {
    /// The given flags that bear on how every trial goes. Hosts and cases have flags of their own.
    pub(super) fn for_rerun(&self) -> Vec<(&'static str, RerunValue)> {
        let mut flags = Vec::new();
        let switches = [
            ("trust", self.trust),
            ("starter", self.starter),
            ("mine", self.mine == Some(true)),
            ("unconfined", self.unconfined),
        ];
        for (name, is_given) in switches {
            if is_given {
                flags.push((name, RerunValue::None));
            }
        }
        let mut public = |name, value: Option<String>| {
            flags.extend(value.map(|value| (name, RerunValue::Public(value))));
        };
        public("layout", self.layout.map(|layout| layout.to_string()));
        public(
            "confinement",
            self.confinement.map(|level| level.to_string()),
        );
        public(
            "timeout",
            self.timeout
                .map(|time| humantime::format_duration(time).to_string()),
        );
        public("max-turns", self.max_turns.map(|turns| turns.to_string()));
        public(
            "max-tokens",
            self.max_tokens.map(|tokens| tokens.to_string()),
        );
        public("max-cost", self.max_cost.map(|dollars| dollars.to_string()));
        for (name, bound) in [
            ("max-memory", self.max_memory),
            ("max-processes", self.max_processes),
            ("max-disk", self.max_disk),
        ] {
            public(name, bound.map(|bound| bound.to_string()));
        }
        // An absolute path may hold the user's name, so it is masked as the other paths below are.
        let (excluded_paths, excluded_names): (Vec<_>, Vec<_>) =
            self.exclude.iter().partition(|name| name.starts_with('/'));
        for name in excluded_names {
            public("exclude", Some(name.clone()));
        }
        for name in &self.pass_env {
            public("pass-env", Some(name.clone()));
        }
        let places = itertools::chain!(
            self.config.iter().map(|path| ("config", path.clone())),
            self.collection
                .iter()
                .map(|text| ("collection", text.into())),
            self.with.iter().map(|text| ("with", text.into())),
            excluded_paths
                .into_iter()
                .map(|text| ("exclude", text.into())),
            self.allow_read
                .iter()
                .map(|path| ("allow-read", path.clone())),
        );
        flags.extend(places.map(|(name, place)| (name, RerunValue::Place(place))));
        flags
    }
}
