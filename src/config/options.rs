//! The one place where flags, the project's config, the user's config and the defaults are joined,
//! in that order of precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Repeat;
use super::file::{Config, HostEntry, LayoutChoice};
use super::flags::{Flags, RerunValue};
use super::project::{NeedsTrust, Project};
use super::provider::ProviderEntry;
use crate::case::case_files::CaseFileName;
use crate::collection::is_home_or_above;
use crate::collection::problem::Waiver;
use crate::files;
use crate::gateway::endpoint::Endpoint;
use crate::host::catalog::Catalog;
use crate::host::spec::HostSpec;
use crate::sandbox::Bounds;
use crate::stats::known::KnownFailures;
use crate::trial::TrialSettings;
use crate::verdict::Names;
use crate::verdict::codes::{Confinement, Layout};

const DEFAULT_STORE: &str = ".skill-canary";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const DEFAULT_MAX_TURNS: u32 = 50;
const MOST_DEFAULT_JOBS: usize = 8;
/// A higher `--jobs` counts as this, because a semaphore panics on a huge number.
const MOST_JOBS: usize = 65_536;
const DEFAULT_PROVIDER_JOBS: usize = 4;
const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_PASS_RATE: f64 = 2.0 / 3.0;
/// The variables that tell a package manager how to reach its registry.
const REGISTRY_VARIABLES: [&str; 9] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "NPM_CONFIG_REGISTRY",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "PIP_CERT",
];

#[derive(Debug)]
pub struct Options {
    pub current_folder: PathBuf,
    /// The config's folder, else the current one.
    pub project_folder: PathBuf,
    pub store_folder: PathBuf,
    /// The user named the store, so it should be there.
    pub is_store_named: bool,
    pub catalog: Catalog,
    /// What the project asks for, and does not get without `--trust`.
    pub withheld: BTreeSet<NeedsTrust>,
    /// `--trust` was given, or the project is the user's own config folder.
    pub is_trusted: bool,
    /// `-v`: results show whole tables, not only the exceptions.
    pub is_verbose: bool,
    pub collection: CollectionChoice,
    /// The user's own installation takes the collection's place.
    pub is_mine: bool,
    /// `None` is `auto`.
    pub layout: Option<Layout>,
    pub neighbours: Vec<Neighbour>,
    /// The plugins of a marketplace to install together. Empty leaves that to the command.
    pub plugins: Names,
    pub exclude: Names,
    pub waivers: Vec<Waiver>,
    pub known: KnownFailures,
    pub cases: CaseOptions,
    pub hosts: HostOptions,
    pub live: LiveOptions,
    pub trials: TrialSettings,
    /// Trials at once.
    pub jobs: usize,
    /// `None` takes the strongest level that works.
    pub confinement: Option<Confinement>,
    pub bounds: Bounds,
    pub allow_read: Vec<PathBuf>,
    /// The flags that a command has to repeat, to run any of this one's cases again.
    pub rerun_flags: Vec<(&'static str, RerunValue)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CollectionChoice {
    Starter,
    /// `--collection`. A path counts from the current folder.
    Named(String),
    /// The config's. A path counts from the project's folder.
    Configured(String),
    ProjectFolder,
}

/// One `--with`.
#[derive(Debug)]
pub struct Neighbour {
    /// A folder or a git URL.
    pub text: String,
    /// What a folder counts from.
    pub base: PathBuf,
}

#[derive(Debug)]
pub struct CaseOptions {
    /// `None` takes the built-in canaries whose skill the collection has.
    pub canaries: Option<Vec<String>>,
    pub files: Vec<CaseFileName>,
    /// The config's case files, whether or not this command takes them.
    pub configured_files: Vec<CaseFileName>,
    /// The config's canaries, also where the command line names others.
    pub configured_canaries: Vec<String>,
    /// The canaries and files are the command line's, not the config's.
    pub are_named: bool,
    /// `--case`.
    pub only: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct HostOptions {
    /// `--host`.
    pub named: Vec<HostSpec>,
    /// `--model`.
    pub models: Vec<String>,
    /// `--entry`.
    pub entry: Option<NonZero<usize>>,
    /// `--endpoint`, which wins over every other.
    pub endpoint: Option<Endpoint>,
    /// `--provider`, which wins over the config's.
    pub provider: Option<String>,
    /// The project's, then the user's own.
    pub providers: Vec<ProviderEntry>,
    /// The config's endpoint, for the entries that have none of their own.
    pub usual_endpoint: Option<Endpoint>,
    pub direct: bool,
    pub pass_env: Vec<String>,
    /// A host with no version takes the one that its file was proven on, not the latest.
    pub takes_tested_versions: bool,
    project_entries: Vec<HostEntry>,
    user_entries: Vec<HostEntry>,
}

#[derive(Debug)]
pub struct LiveOptions {
    /// Trials of each case, unless `--repeat` or a plan says otherwise.
    pub repeats: Repeat,
    /// For the cases that have none of their own.
    pub min_pass_rate: f64,
    /// `None` takes a cap that grows with the plan.
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub provider_jobs: usize,
    pub retries: u32,
}

impl Options {
    pub fn resolve(flags: &Flags) -> Result<Self> {
        let current_folder = std::env::current_dir()?;
        let project = match Project::load(&current_folder, flags.config.as_deref(), flags.trust) {
            Err(_) if flags.needs_no_config => Project::load(Path::new("/"), None, false)?,
            loaded => loaded?,
        };
        Self::join(flags, project, current_folder)
    }

    fn join(flags: &Flags, project: Project, current_folder: PathBuf) -> Result<Self> {
        let (config, users) = (&project.config, &project.user_config);
        // The flag goes into every receipt, so the message must not repeat it either.
        ensure!(
            !flags.pass_env.iter().any(|name| name.contains('=')),
            "--pass-env takes the name of a variable that is set, and not NAME=VALUE"
        );
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let jobs = flags.jobs.or(config.jobs).or(users.jobs);
        let mut confinement = flags.confinement;
        if confinement.is_none() && (flags.unconfined || config.unconfined || users.unconfined) {
            confinement = Some(Confinement::Unconfined);
        }
        let no_config = Config::default();
        let mut layout = flags.layout.or(config.layout).or(users.layout);
        let mut neighbours = neighbours(flags, &project, &current_folder);
        if flags.is_about_hosts {
            layout = None;
            neighbours.clear();
        }
        let is_mine = is_mine(flags, &project, &current_folder);
        if is_mine {
            layout = None;
        }
        // The config's `plugins` and `exclude` are about its own collection, and no other.
        let for_collection = if flags.starter || flags.is_about_hosts || is_mine {
            &no_config
        } else {
            config
        };
        let plugins = if flags.plugins.is_empty() {
            &for_collection.plugins
        } else {
            &flags.plugins
        };
        Ok(Self {
            is_trusted: project.is_trusted,
            is_verbose: flags.verbose,
            layout: layout.and_then(LayoutChoice::layout),
            neighbours,
            plugins: plugins.iter().cloned().collect(),
            exclude: flags
                .exclude
                .iter()
                .chain(&for_collection.exclude)
                .cloned()
                .collect(),
            waivers: config.ignore.clone(),
            known: KnownFailures {
                entries: config.known.clone(),
                today: Timestamp::now().to_zoned_datetime(TimeZone::UTC).date(),
            },
            current_folder,
            store_folder: flags
                .store
                .clone()
                .unwrap_or_else(|| default_store(&project)),
            is_store_named: flags.store.is_some(),
            collection: collection(flags, config),
            is_mine,
            cases: cases(flags, config, &project.folder),
            hosts: hosts(flags, config, users)?,
            live: live(flags, config, users),
            trials: trials(flags, config, users),
            jobs: jobs
                .map_or(cores.min(MOST_DEFAULT_JOBS), NonZero::get)
                .min(MOST_JOBS),
            confinement,
            bounds: bounds(flags),
            allow_read: [&flags.allow_read[..], &config.allow_read, &users.allow_read].concat(),
            rerun_flags: flags.for_rerun(),
            project_folder: project.folder,
            catalog: project.catalog,
            withheld: project.withheld,
        })
    }

    /// What tells these neighbours from others: their names, so that they can change or move.
    pub fn neighbours_digest(&self) -> Option<String> {
        if self.neighbours.is_empty() {
            return None;
        }
        let name_of = |neighbour: &Neighbour| {
            let path = neighbour
                .base
                .join(neighbour.text.split('#').next().unwrap_or_default());
            files::name_of(&path.canonicalize().unwrap_or(path))
        };
        Some(files::digest(self.neighbours.iter().map(name_of).sorted()))
    }
}

/// The home folder as the collection implies `--mine`, unless a layout is named.
fn is_mine(flags: &Flags, project: &Project, current_folder: &Path) -> bool {
    let folder = match collection(flags, &project.config) {
        CollectionChoice::Starter => return false,
        CollectionChoice::Named(text) => current_folder.join(text),
        CollectionChoice::Configured(text) => project.folder.join(text),
        CollectionChoice::ProjectFolder => project.folder.clone(),
    };
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_home = home.is_some() && folder.canonicalize().ok() == home;
    let has_layout = flags
        .layout
        .or(project.config.layout)
        .and_then(LayoutChoice::layout)
        .is_some();
    flags
        .mine
        .is_some_and(|is_asked| is_asked || (is_home && !has_layout))
}

/// The store lies in the project. The home folder and a host's folders are only read, so there it
/// goes into the cache, unless they have one already.
fn default_store(project: &Project) -> PathBuf {
    let (folder, mut hosts) = (&project.folder, project.catalog.0.values());
    let in_project = folder.join(DEFAULT_STORE);
    let is_read_only = is_home_or_above(folder) || hosts.any(|file| file.keeps_files_in(folder));
    match files::cache_folder() {
        Ok(cache) if is_read_only && !in_project.exists() => cache.join("store"),
        _ => in_project,
    }
}

fn neighbours(flags: &Flags, project: &Project, current_folder: &Path) -> Vec<Neighbour> {
    let named = flags.with.iter().map(|text| (text, current_folder));
    let configured = project
        .config
        .with
        .iter()
        .map(|text| (text, &*project.folder));
    let neighbour = |(text, base): (&String, &Path)| Neighbour {
        text: text.clone(),
        base: base.to_owned(),
    };
    named.chain(configured).map(neighbour).collect()
}

/// What a canary's `setup` gets of the user's variables: where packages come from, unless that has
/// a password in it, and those that the user passes on.
fn setup_env(pass_env: &[String]) -> BTreeMap<String, String> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, value)| {
        let is_for_registry =
            REGISTRY_VARIABLES.contains(&&*name.to_uppercase()) && !value.contains('@');
        is_for_registry || pass_env.contains(name)
    })
    .collect()
}

// The user's own config names no collection, canaries or cases.
fn collection(flags: &Flags, config: &Config) -> CollectionChoice {
    if flags.starter {
        CollectionChoice::Starter
    } else if let Some(named) = &flags.collection {
        CollectionChoice::Named(named.clone())
    } else if let Some(configured) = &config.collection {
        CollectionChoice::Configured(configured.clone())
    } else {
        CollectionChoice::ProjectFolder
    }
}

pub(super) fn case_file_names(texts: &[String], base: &Path) -> Vec<CaseFileName> {
    let name = |text: &String| CaseFileName {
        text: text.clone(),
        base: base.to_owned(),
    };
    texts.iter().map(name).collect()
}

fn cases(flags: &Flags, config: &Config, project_folder: &Path) -> CaseOptions {
    let configured_files = case_file_names(&config.cases, project_folder);
    let are_named = !flags.canaries.is_empty() || !flags.case_files.is_empty();
    let (canaries, files) = if are_named {
        (
            Some(flags.canaries.clone()),
            case_file_names(&flags.case_files, Path::new("")),
        )
    } else if flags.starter {
        // The config's canaries and cases are for the config's collection.
        (None, Vec::new())
    } else {
        (config.canaries.clone(), configured_files.clone())
    };
    CaseOptions {
        canaries,
        files,
        configured_files,
        configured_canaries: config.canaries.clone().unwrap_or_default(),
        are_named,
        only: flags.only_cases.clone(),
    }
}

fn hosts(flags: &Flags, config: &Config, users: &Config) -> Result<HostOptions> {
    // A project's entry that does not say how to reach the model takes that from the user's own.
    let mut project_entries = config.host.clone();
    for entry in &mut project_entries {
        if let Some(user_entry) = users.host.iter().find(|other| other.name == entry.name) {
            if entry.endpoint.is_none() && entry.provider.is_none() {
                entry.endpoint.clone_from(&user_entry.endpoint);
                entry.provider.clone_from(&user_entry.provider);
                entry.provider_place.clone_from(&user_entry.provider_place);
            }
            entry.direct |= user_entry.direct;
        }
    }
    let usual_endpoint = config.endpoint.as_ref().or(users.endpoint.as_ref());
    Ok(HostOptions {
        named: flags.hosts.clone(),
        models: flags.models.clone(),
        entry: flags.entry,
        endpoint: flags.endpoint.clone(),
        provider: flags.provider.clone(),
        providers: [&config.provider[..], &users.provider].concat(),
        usual_endpoint: usual_endpoint.map(|url| url.parse()).transpose()?,
        direct: flags.direct || config.direct || users.direct,
        pass_env: [&flags.pass_env[..], &config.pass_env, &users.pass_env].concat(),
        takes_tested_versions: flags.starter,
        project_entries,
        user_entries: users.host.clone(),
    })
}

fn live(flags: &Flags, config: &Config, users: &Config) -> LiveOptions {
    // A project cannot raise its user's cap.
    let lowest_cap = config.max_tokens.into_iter().chain(users.max_tokens).min();
    let lowest_cost = config
        .max_cost
        .into_iter()
        .chain(users.max_cost)
        .reduce(f64::min);
    let provider_jobs = flags
        .provider_jobs
        .or(config.provider_jobs)
        .or(users.provider_jobs);
    LiveOptions {
        repeats: config.repeat.or(users.repeat).unwrap_or(Repeat::USUAL),
        min_pass_rate: config
            .min_pass_rate
            .or(users.min_pass_rate)
            .unwrap_or(DEFAULT_PASS_RATE),
        max_tokens: flags.max_tokens.or(lowest_cap),
        max_cost: flags.max_cost.or(lowest_cost),
        provider_jobs: provider_jobs.map_or(DEFAULT_PROVIDER_JOBS, NonZero::get),
        retries: flags
            .retries
            .or(config.retries)
            .or(users.retries)
            .unwrap_or(DEFAULT_RETRIES),
    }
}

fn bounds(flags: &Flags) -> Bounds {
    let usual = Bounds::default();
    Bounds {
        memory_mib: flags.max_memory.map_or(usual.memory_mib, NonZero::get),
        processes: flags.max_processes.map_or(usual.processes, NonZero::get),
        disk_mib: flags.max_disk.map_or(usual.disk_mib, NonZero::get),
    }
}

fn trials(flags: &Flags, config: &Config, users: &Config) -> TrialSettings {
    let max_turns = flags.max_turns.or(config.max_turns).or(users.max_turns);
    TrialSettings {
        forced_timeout: flags.timeout,
        usual_timeout: config.timeout.or(users.timeout).unwrap_or(DEFAULT_TIMEOUT),
        max_turns: max_turns.map_or(DEFAULT_MAX_TURNS, NonZero::get),
        keep: flags.keep.clone(),
        setup_env: setup_env(&[&flags.pass_env[..], &config.pass_env, &users.pass_env].concat()),
        keep_failed: flags.keep_failed || config.keep_failed.or(users.keep_failed).unwrap_or(false),
        keep_failed_probes: flags.keep_failed,
    }
}

impl HostOptions {
    /// The `[[host]]` entries for a host: the project's, else the user's, else an empty one.
    pub fn entries_for(&self, name: &str) -> Vec<HostEntry> {
        for entries in [&self.project_entries, &self.user_entries] {
            let found: Vec<_> = entries
                .iter()
                .filter(|entry| entry.name == name)
                .cloned()
                .collect();
            if !found.is_empty() {
                return found;
            }
        }
        vec![HostEntry {
            name: name.to_owned(),
            ..HostEntry::default()
        }]
    }

    /// The hosts that the project's config names, else the user's. Each comes once, in order.
    pub fn configured_names(&self) -> Vec<&str> {
        let has_own = !self.project_entries.is_empty();
        let entries = if has_own {
            &self.project_entries
        } else {
            &self.user_entries
        };
        entries
            .iter()
            .map(|entry| entry.name.as_str())
            .unique()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(config: &str, user_config: &str) -> Project {
        Project {
            is_trusted: false,
            folder: "/project".into(),
            config: toml::from_str(config).unwrap(),
            user_config: toml::from_str(user_config).unwrap(),
            catalog: Catalog::default(),
            withheld: BTreeSet::new(),
        }
    }

    fn joined(flags: &Flags, config: &str, user_config: &str) -> Options {
        Options::join(flags, project(config, user_config), "/project".into()).unwrap()
    }

    #[test]
    fn a_value_in_pass_env_is_refused_and_not_repeated() {
        let flags = Flags {
            pass_env: vec!["TOKEN=secret-123".into()],
            ..Flags::default()
        };
        let error = Options::join(&flags, project("", ""), "/project".into()).unwrap_err();
        assert!(!format!("{error:#}").contains("secret-123"));
    }

    #[test]
    fn a_flag_wins_then_the_project_then_the_user_then_the_default() {
        let flags = Flags {
            retries: Some(1),
            ..Flags::default()
        };
        let options = joined(
            &flags,
            "retries = 2\nrepeat = 5",
            "retries = 9\nrepeat = 9\nmax_turns = 7",
        );
        assert_eq!(
            (options.live.retries, options.live.repeats.fewest()),
            (1, 5)
        );
        assert_eq!(
            (options.trials.max_turns, options.live.provider_jobs),
            (7, 4)
        );
    }

    #[test]
    fn any_number_of_jobs_fits_a_semaphore() {
        let flags = Flags {
            jobs: Some(NonZero::<usize>::MAX),
            ..Flags::default()
        };
        assert!(joined(&flags, "", "").jobs <= tokio::sync::Semaphore::MAX_PERMITS);
    }

    #[test]
    fn only_a_flag_can_raise_the_users_cap() {
        let cap = |flags: &Flags| {
            joined(flags, "max_tokens = 900", "max_tokens = 100")
                .live
                .max_tokens
        };
        assert_eq!(cap(&Flags::default()), Some(100));
        assert_eq!(
            cap(&Flags {
                max_tokens: Some(500),
                ..Flags::default()
            }),
            Some(500)
        );
    }

    #[test]
    fn cases_on_the_command_line_replace_the_configs() {
        let config = "canaries = [\"a\"]\ncases = [\"a.jsonl\"]";
        let named = Flags {
            case_files: vec!["b.jsonl".into()],
            ..Flags::default()
        };
        let cases = joined(&named, config, "").cases;
        assert_eq!(
            (cases.canaries, cases.files),
            (
                Some(vec![]),
                case_file_names(&["b.jsonl".into()], Path::new(""))
            )
        );
        let starter = joined(
            &Flags {
                starter: true,
                ..Flags::default()
            },
            config,
            "",
        )
        .cases;
        assert_eq!((starter.canaries, starter.files), (None, vec![]));
    }
}
