//! The flags that several commands share, and how they become [`Flags`].

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};

use crate::case::ranker::Method;
use crate::config::file::{LayoutChoice, is_valid_cap};
use crate::config::{Flags, Repeat};
use crate::gateway::endpoint::Endpoint;
use crate::host::spec::HostSpec;
use crate::report::markdown::VerifierOutput;
use crate::run::resume::RunRequest;
use crate::run::shard::Shard;
use crate::verdict::codes::Confinement;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The config [default: skill-canary.toml, here or above]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Let the project move your key, widen the sandbox, bring host files and run `setup`
    #[arg(long, global = true)]
    pub trust: bool,
    /// Where receipts are kept [default: .skill-canary]
    #[arg(long, global = true, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// Print one JSON document, and nothing else, on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Show whole tables and lists. -vv also logs each step to standard error
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Args)]
pub struct Markdown {
    /// In Markdown, quote each failed verifier's last lines, where --keep-failed kept them. They
    /// may hold your files
    #[arg(long)]
    verifier_output: bool,
}

impl Markdown {
    pub fn verifier_output(&self) -> VerifierOutput {
        if self.verifier_output {
            VerifierOutput::Shown
        } else {
            VerifierOutput::LeftOut
        }
    }
}

#[derive(Args)]
pub struct CollectionFlags {
    /// A folder, or GIT_URL[#REV] [default: the config's, else this folder]
    #[arg(long, value_name = "PATH|URL")]
    pub collection: Option<String>,
    /// Use the built-in collection of six skills
    #[arg(long, conflicts_with = "collection")]
    pub starter: bool,
    /// How hosts get the skills: `auto`, `plugin`, `in-place`, `project` or `user` [default: auto]
    #[arg(long)]
    pub layout: Option<LayoutChoice>,
    /// Leave out the skills with this name, in this folder, or that fit this pattern. Repeatable
    #[arg(long, value_name = "SKILL")]
    pub exclude: Vec<String>,
}

#[derive(Args)]
#[group(id = "installation")]
pub struct Mine {
    /// Test a copy of your own installation: your plugins, skills and settings, in this project
    #[arg(long, conflicts_with_all = ["collection", "starter", "layout", "plugins"])]
    pub mine: bool,
}

#[derive(Args)]
pub struct NoQuick {
    /// Refused with the reason. `discover` has this flag, so people try it on a comparison too
    #[arg(long, hide = true)]
    quick: bool,
}

impl NoQuick {
    pub fn refuse(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.quick,
            "a comparison has no --quick: a loss in the checks that it leaves out would pass for \
             safe. Leave it out, or for a quick look at the listing and the loads alone, run \
             `skill-canary discover --quick`, which takes --host NAME@VERSION for each version"
        );
        Ok(())
    }
}

#[derive(Args)]
pub struct Hosts {
    /// NAME[@VERSION] or NAME=PATH, where VERSION is exact, `latest` or `installed`. Repeatable
    #[arg(long = "host", value_name = "HOST")]
    pub hosts: Vec<HostSpec>,
    /// The model to ask for [default: the host's]. Repeatable
    #[arg(long = "model", value_name = "MODEL")]
    pub models: Vec<String>,
    /// Only the Nth of the config's [[host]] entries for a host
    #[arg(long, value_name = "N")]
    pub entry: Option<NonZero<usize>>,
    /// Also install these skills, which compete for prompts and are not judged. Repeatable
    #[arg(long, value_name = "PATH|URL")]
    pub with: Vec<String>,
    /// Install this plugin of a marketplace [default: one at a time, or those that the cases name].
    /// Repeatable
    #[arg(long = "plugin", value_name = "NAME")]
    pub plugins: Vec<String>,
}

#[derive(Args)]
pub struct Cases {
    /// A built-in canary's ID, or a canary's folder. Repeatable
    #[arg(long = "canary", value_name = "ID|DIR")]
    pub canaries: Vec<String>,
    /// Files of labelled prompts, patterns or folders of them, or `auto` for the collection's own
    #[arg(long = "cases", value_name = "FILE|auto", num_args = 1..)]
    pub files: Vec<String>,
    /// Only the canary or case with this ID. Repeatable
    #[arg(long = "case", value_name = "ID")]
    pub only: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Live model")]
pub struct Live {
    /// The provider's root, without /v1, where it is not the host's own
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<Endpoint>,
    /// One of the config's [[provider]] entries [default: the one that the [[host]] names]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["endpoint", "direct"])]
    pub provider: Option<String>,
    /// No gateway: the host gets your key and the network, and its log is the only witness
    #[arg(long)]
    pub direct: bool,
    /// Send no more requests once the command has spent this many tokens [default: from the plan]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// Send no more requests once the command has spent this many dollars
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    pub max_cost: Option<f64>,
    /// Trials at once against one provider [default: 4]
    #[arg(long, value_name = "N")]
    pub provider_jobs: Option<NonZero<usize>>,
    /// Further tries of a request after a rate limit, a server error or a dropped stream [default:
    /// 3]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "Trials")]
pub struct Trials {
    /// Trials at once [default: the number of cores, at most 8]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZero<usize>>,
    /// The time that a trial gets, such as 90s or 10m [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The model turns that a trial gets [default: 50]
    #[arg(long, value_name = "N")]
    pub max_turns: Option<NonZero<u32>>,
    /// The memory that a trial may use [default: 8192]
    #[arg(long, value_name = "MIB")]
    pub max_memory: Option<NonZero<u64>>,
    /// The processes that a trial may have at once [default: 1024]
    #[arg(long, value_name = "N")]
    pub max_processes: Option<NonZero<u64>>,
    /// The disk that a trial may use [default: 8192]
    #[arg(long, value_name = "MIB")]
    pub max_disk: Option<NonZero<u64>>,
    /// Keep workspaces, logs and requests here. They hold your prompts and files
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
    /// Keep what was said and written in each trial that does not pass, for `explain`
    #[arg(long)]
    pub keep_failed: bool,
    /// Insist on `full` or `partial` [default: the strongest that works]
    #[arg(long, value_name = "LEVEL")]
    pub confinement: Option<Confinement>,
    /// Run hosts and verifiers with no sandbox
    #[arg(long, conflicts_with = "confinement")]
    pub unconfined: bool,
    /// Let hosts and verifiers read this path too. Repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// Give hosts this variable of yours. Repeatable
    #[arg(long, value_name = "NAME")]
    pub pass_env: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Runs")]
pub struct Runs {
    /// Trials of each case on each host. `auto` takes one, and more after a failure in this run or
    /// a recent one [default: 3 live, 1 scripted]
    #[arg(long, value_name = "N|auto")]
    pub repeat: Option<Repeat>,
    /// Print the plan and its likely cost, and launch nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Run only this share of the trials; K counts from 1
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// The run's ID, for shards to share
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// What `--dry-run --json` printed: the run's ID, and what `latest` means in it
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Run what is undecided of a stored run: its ID, or `latest`
    #[arg(long, value_name = "RUN", conflicts_with_all = ["run_id", "plan"])]
    pub resume: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ranker {
    /// BM25 over what a host shows the model: name and description
    Bm25,
    /// The share of the prompt's terms in the description and "When to Activate"
    Overlap,
}

/// Parses a length of time. A bare number is seconds.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    match text.parse() {
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(_) => humantime::parse_duration(text),
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_start_matches('$').parse() {
        Ok(dollars) if is_valid_cap(dollars) => Ok(dollars),
        _ => Err("give dollars above 0, such as 2.50"),
    }
}

/// A group of flags that has a bearing on the options.
pub trait FlagGroup {
    fn copy_to(&self, flags: &mut Flags);
}

impl FlagGroup for Global {
    fn copy_to(&self, flags: &mut Flags) {
        flags.config = self.config.clone();
        flags.trust = self.trust;
        flags.verbose = self.verbose > 0;
        flags.store = self.store.clone();
    }
}

impl FlagGroup for CollectionFlags {
    fn copy_to(&self, flags: &mut Flags) {
        flags.collection = self.collection.clone();
        flags.starter = self.starter;
        flags.layout = self.layout;
        flags.exclude = self.exclude.clone();
    }
}

impl FlagGroup for Mine {
    fn copy_to(&self, flags: &mut Flags) {
        flags.mine = Some(self.mine);
    }
}

impl FlagGroup for Hosts {
    fn copy_to(&self, flags: &mut Flags) {
        flags.hosts = self.hosts.clone();
        flags.models = self.models.clone();
        flags.entry = self.entry;
        flags.with = self.with.clone();
        flags.plugins = self.plugins.clone();
    }
}

impl FlagGroup for Cases {
    fn copy_to(&self, flags: &mut Flags) {
        flags.canaries = self.canaries.clone();
        flags.case_files = self.files.clone();
        flags.only_cases = self.only.clone();
    }
}

impl FlagGroup for Live {
    fn copy_to(&self, flags: &mut Flags) {
        flags.endpoint = self.endpoint.clone();
        flags.direct = self.direct;
        flags.provider = self.provider.clone();
        flags.max_tokens = self.max_tokens;
        flags.max_cost = self.max_cost;
        flags.provider_jobs = self.provider_jobs;
        flags.retries = self.retries;
    }
}

impl FlagGroup for Trials {
    fn copy_to(&self, flags: &mut Flags) {
        flags.jobs = self.jobs;
        flags.timeout = self.timeout;
        flags.max_turns = self.max_turns;
        flags.max_memory = self.max_memory;
        flags.max_processes = self.max_processes;
        flags.max_disk = self.max_disk;
        flags.keep = self.keep.clone();
        flags.keep_failed = self.keep_failed;
        flags.confinement = self.confinement;
        flags.unconfined = self.unconfined;
        flags.allow_read = self.allow_read.clone();
        flags.pass_env = self.pass_env.clone();
    }
}

impl From<&Runs> for RunRequest {
    fn from(runs: &Runs) -> Self {
        Self {
            repeat: runs.repeat,
            dry_run: runs.dry_run,
            shard: runs.shard,
            run_id: runs.run_id.clone(),
            plan_file: runs.plan.clone(),
            resume: runs.resume.clone(),
        }
    }
}

impl From<Ranker> for Method {
    fn from(ranker: Ranker) -> Self {
        match ranker {
            Ranker::Bm25 => Self::Bm25,
            Ranker::Overlap => Self::Overlap,
        }
    }
}
