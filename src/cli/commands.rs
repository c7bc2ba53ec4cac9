//! The commands, and the flags that are each one's own. A doc comment here is its help.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};

use super::args::{self, Ranker};
use super::generate::SchemaName;
use crate::host::spec::{HostSpec, Release};
use crate::workflows::bisect::SoughtChange;
use crate::workflows::github_workflow::{Action, WorkflowKind};
use crate::workflows::report::RUNS_SHOWN;

#[derive(Subcommand)]
pub enum Command {
    /// Write a config and a first canary for the skills here
    #[command(after_help = "Example:\n  skill-canary init --workflow")]
    Init(Init),
    /// Validate a collection of skills
    #[command(after_help = "Example:\n  skill-canary check --collection ./my-skills")]
    Check(Check),
    /// Write skill-canary.lock, after which any edited, added or lost skill is an error
    #[command(after_help = "Example:\n  skill-canary pin")]
    Pin(args::CollectionFlags),
    /// Rank skills for each prompt, to find the prompts that are worth a live trial
    #[command(after_help = "Example:\n  skill-canary boundaries --cases auto")]
    Boundaries(Boundaries),
    /// Is each skill listed, with how much of its description, and does it load? Needs no key
    #[command(after_help = "Example:\n  skill-canary discover --host codex --host gemini-cli")]
    Discover(Discover),
    /// Run the canaries on real hosts with a scripted model. Needs no key
    #[command(after_help = "Example:\n  skill-canary rehearse --starter")]
    Rehearse(Rehearse),
    /// Run the canaries and cases on real hosts with a live model
    #[command(
        after_help = "Example:\n  skill-canary run --host claude-code --repeat 5 \
                      --max-tokens 2000000"
    )]
    Run(Run),
    /// See which skills new prompts load, on a live model
    #[command(
        after_help = "Example:\n  skill-canary probe \"Grade these two answers\" \
                      --host claude-code --expect evaluation"
    )]
    Probe(Probe),
    /// Have a live model write cases for the skills that have none
    #[command(after_help = "Example:\n  skill-canary draft refunds --host claude-code")]
    Draft(Draft),
    /// Have a live model rewrite a description, and test that on prompts which it never saw
    #[command(
        after_help = "Examples:\n  skill-canary tune refunds --host claude-code --write\n  skill-canary tune --fit --host claude-code"
    )]
    Tune(Tune),
    /// Is a new version of a host safe for this collection?
    #[command(
        after_help = "Example:\n  skill-canary upgrade --host codex --from 0.172.0 --to latest"
    )]
    Upgrade(Upgrade),
    /// What does a change to the skills break, against an earlier commit? Needs no key
    #[command(after_help = "Example:\n  skill-canary diff --base main --format markdown")]
    Diff(Diff),
    /// Find the release of a host that broke this collection, or why a case began to fail
    #[command(
        after_help = "Examples:\n  skill-canary bisect --host claude-code --good 2.0.60 --bad 2.1.9\n  skill-canary bisect --live --case refund"
    )]
    Bisect(Bisect),
    /// Which skills were listed and loaded in your real conversations? Needs no key
    #[command(after_help = "Example:\n  skill-canary usage --skill refunds --since 2d")]
    Usage(Usage),
    /// Run a canary's verifier on a folder of artifacts
    #[command(
        after_help = "Example:\n  skill-canary verify canaries/first canaries/first/solution"
    )]
    Verify(Verify),
    /// Show a stored run, and exit by its verdict
    #[command(after_help = "Example:\n  skill-canary report --format html > report.html")]
    Report(Report),
    /// Show what happened in the trials that did not pass, or in the ones named
    #[command(after_help = "Example:\n  skill-canary explain --case first --trial 2")]
    Explain(Explain),
    /// List the stored runs, and the real changes among them
    #[command(after_help = "Example:\n  skill-canary history --limit 60")]
    History(History),
    /// Tell a real change between two runs from noise
    #[command(after_help = "Example:\n  skill-canary compare previous latest")]
    Compare(Compare),
    /// Print stored receipts, one a line
    #[command(after_help = "Example:\n  skill-canary export > receipts.jsonl")]
    Export(Export),
    /// Add exported receipts to the store
    #[command(after_help = "Example:\n  skill-canary import shard-*.jsonl")]
    Import(Import),
    /// List, install, test or remove hosts
    #[command(
        subcommand,
        after_help = "Example:\n  skill-canary hosts install codex@0.177.4"
    )]
    Hosts(HostsCommand),
    /// Show what this machine has: Node, npm, confinement, the cache and keys
    #[command(after_help = "Example:\n  skill-canary doctor")]
    Doctor,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  skill-canary completions zsh > ~/.zfunc/_skill-canary")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    #[command(after_help = "Example:\n  skill-canary man ~/.local/share/man/man1")]
    Man { folder: Option<PathBuf> },
    /// Print the JSON Schema of a file format, or of a command's --json
    #[command(after_help = "Example:\n  skill-canary schema receipt")]
    Schema { format: SchemaName },
}

#[derive(Args)]
pub struct Init {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    /// A host for the config, as NAME[@VERSION] [default: those that it is set up for]. Repeatable
    #[arg(long = "host", value_name = "HOST")]
    pub hosts: Vec<HostSpec>,
    /// Also write a GitHub Actions workflow: `pull-request`, which is free and needs no secret, or
    /// `nightly`, which adds live runs [default: nightly]
    #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "nightly")]
    pub workflow: Option<WorkflowKind>,
    /// The repository and commit that the workflow builds skill-canary from [default: a submodule
    /// in .github/skill-canary]
    #[arg(long, value_name = "OWNER/REPOSITORY@COMMIT", requires = "workflow")]
    pub action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FindingsFormat {
    Terminal,
    Json,
    Github,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    /// Fail on warnings too
    #[arg(long)]
    pub strict: bool,
    /// `github` adds an annotation for each finding, in GitHub Actions
    #[arg(long, default_value = "terminal", ignore_case = true)]
    pub format: FindingsFormat,
}

#[derive(Args)]
pub struct Boundaries {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    /// Files of labelled prompts, patterns or folders of them, or `auto` for the collection's own
    /// [default: the config's]. With none, the most alike skills are listed
    #[arg(long = "cases", value_name = "FILE|auto", num_args = 1..)]
    pub files: Vec<String>,
    #[arg(long, default_value = "bm25", ignore_case = true)]
    pub ranker: Ranker,
}

#[derive(Args)]
pub struct Discover {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub mine: args::Mine,
    #[command(flatten)]
    pub hosts: args::Hosts,
    /// Also fail on a warning, or when a description is cut or dropped
    #[arg(long)]
    pub strict: bool,
    /// Only list and load the skills, and make none of the other checks
    #[arg(long)]
    pub quick: bool,
    /// Launch although `check` fails, to see what hosts make of invalid skills. The verdict stays a
    /// failure
    #[arg(long)]
    pub allow_invalid: bool,
    /// First fix the faults of form that have one meaning, once the hosts have tried that on a
    /// copy. With --dry-run, print the fixes as a patch
    #[arg(long, conflicts_with_all = ["shard", "resume", "plan"])]
    pub fix: bool,
    /// `github` adds an annotation for each finding, in GitHub Actions
    #[arg(
        long,
        default_value = "terminal",
        ignore_case = true,
        conflicts_with = "fix"
    )]
    pub format: FindingsFormat,
    #[command(flatten)]
    pub runs: args::Runs,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Rehearse {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub cases: args::Cases,
    #[command(flatten)]
    pub runs: args::Runs,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub mine: args::Mine,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub cases: args::Cases,
    /// Of the case files, only the cases that `boundaries` flags
    #[arg(long)]
    pub close_calls: bool,
    /// The ranker for --close-calls
    #[arg(long, default_value = "bm25", requires = "close_calls")]
    pub ranker: Ranker,
    /// Also run each canary without the collection, to show what the skills add
    #[arg(long)]
    pub baseline: bool,
    /// Keep the files of a pass as the solution/ of each canary that has none
    #[arg(long)]
    pub save_solution: bool,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub runs: args::Runs,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Probe {
    /// One prompt or several, or `-` to read one from standard input. They are stored nowhere
    #[arg(value_name = "PROMPT", required_unless_present = "prompts_file")]
    pub prompts: Vec<String>,
    /// More prompts: one a line, or a list in JSON or YAML. `-` is standard input
    #[arg(long = "prompts", value_name = "FILE")]
    pub prompts_file: Option<PathBuf>,
    /// Also try this description for a skill, beside its present one. No file is changed.
    /// Repeatable
    #[arg(long, value_name = "SKILL=TEXT")]
    pub describe: Vec<String>,
    /// A follow-up prompt, given once the host has answered. Repeatable
    #[arg(long, value_name = "PROMPT")]
    pub then: Vec<String>,
    /// The skill that should load. Without it, the probe only reports
    #[arg(long, value_name = "SKILL")]
    pub expect: Option<String>,
    /// A skill that may load too. Repeatable
    #[arg(long, value_name = "SKILL", requires = "expect")]
    pub accept: Vec<String>,
    /// A skill that must not load. Repeatable
    #[arg(long, value_name = "SKILL")]
    pub reject: Vec<String>,
    /// A folder or GIT_URL#REV for the agent to work in [default: the repository that has the
    /// skills, where it is tested in place; else an empty folder]
    #[arg(long, value_name = "PATH|URL")]
    pub workspace: Option<String>,
    /// Also save the prompt as the canary canaries/ID
    #[arg(long, value_name = "ID", requires = "expect")]
    pub save: Option<String>,
    /// Trials on each host [default: 3]
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZero<u32>>,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub mine: args::Mine,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Draft {
    /// The skills to write cases for [default: each that has none]
    #[arg(value_name = "SKILL")]
    pub skills: Vec<String>,
    /// Print what would be written, and launch nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Tune {
    /// The skill whose description is to be rewritten
    #[arg(required_unless_present = "fit")]
    pub skill: Option<String>,
    /// Test this description, and ask for no rewrite
    #[arg(long, value_name = "TEXT")]
    pub candidate: Option<String>,
    /// Ask for a description of at most N characters. A shorter one only has to be as good
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub max_chars: Option<u16>,
    /// Shorten each description that is too long for all to fit into the host's listing
    #[arg(long, conflicts_with_all = ["skill", "candidate", "max_chars"])]
    pub fit: bool,
    /// Save each description that is accepted
    #[arg(long)]
    pub write: bool,
    /// Make the free checks and print the plan, and ask no model
    #[arg(long)]
    pub dry_run: bool,
    /// Files of labelled prompts, or patterns or folders of them [default: the config's, else all
    /// that are found]
    #[arg(long = "cases", value_name = "FILE|auto", num_args = 1..)]
    pub files: Vec<String>,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Upgrade {
    /// The version that you have: exact, `installed`, or the path of an executable
    #[arg(long, default_value = "installed", value_name = "VERSION")]
    #[arg(value_parser = release_or_path)]
    pub from: Release,
    /// The version that you want
    #[arg(long, default_value = "latest", value_name = "VERSION", value_parser = release_or_path)]
    pub to: Release,
    /// Also compare a live model's results on both, until the evidence is enough
    #[arg(long = "live")]
    pub is_live: bool,
    /// Call it `unknown` where the host changed something of its own, and --live was not run
    #[arg(long)]
    pub strict: bool,
    /// Print the plan and its likely cost, and launch nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub quick: args::NoQuick,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub mine: args::Mine,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub cases: args::Cases,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DiffFormat {
    Terminal,
    Json,
    #[value(alias = "md")]
    Markdown,
    Github,
}

#[derive(Args)]
pub struct Diff {
    /// The commit, branch or tag to compare with
    #[arg(long, value_name = "REV")]
    pub base: String,
    /// Also compare a live model's results on your cases
    #[arg(long = "live")]
    pub is_live: bool,
    /// With --live, compare every case in full, even where only other skills have changed
    #[arg(long, requires = "is_live")]
    pub all_cases: bool,
    /// Also fail on a warning that the base does not have
    #[arg(long)]
    pub strict: bool,
    /// `github` adds an annotation for each finding, in GitHub Actions
    #[arg(long, default_value = "terminal", ignore_case = true)]
    pub format: DiffFormat,
    #[command(flatten)]
    pub markdown: args::Markdown,
    #[command(flatten)]
    pub quick: args::NoQuick,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub cases: args::Cases,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Bisect {
    /// A version that works. With --live, also a commit [default with --live: the last stored run
    /// in which the case passed]
    #[arg(long, value_name = "VERSION", required_unless_present = "is_live")]
    pub good: Option<String>,
    /// A later one that does not [default: latest; after a commit, the working tree]
    #[arg(long, value_name = "VERSION", requires = "good")]
    pub bad: Option<String>,
    /// Find why the case that --case names began to fail with a live model: a release, a commit,
    /// the model, your settings or the provider
    #[arg(long = "live", conflicts_with = "on")]
    pub is_live: bool,
    /// With --live, print the two ends and the likely cost, and launch nothing
    #[arg(long, requires = "is_live")]
    pub dry_run: bool,
    /// Find the release that made a change of the host's own, such as `model` or `tool:Grep`. The
    /// kinds are model, effort, tool, built_in_skill, skill_instructions, system_prompt and warning
    #[arg(long, value_name = "KIND[:SUBJECT]")]
    pub on: Option<SoughtChange>,
    #[command(flatten)]
    pub quick: args::NoQuick,
    #[command(flatten)]
    pub source: args::CollectionFlags,
    #[command(flatten)]
    pub mine: args::Mine,
    #[command(flatten)]
    pub hosts: args::Hosts,
    #[command(flatten)]
    pub cases: args::Cases,
    #[command(flatten)]
    pub live: args::Live,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Args)]
pub struct Usage {
    /// Read only this host's logs [default: every host's]. Repeatable
    #[arg(long = "host", value_name = "NAME")]
    pub hosts: Vec<String>,
    /// Go back only this far: a time such as 2d or 12h, or a date in UTC such as 2026-03-01
    #[arg(long, value_name = "WHEN", value_parser = crate::workflows::usage::parse_since)]
    pub since: Option<jiff::Timestamp>,
    /// Show this skill, conversation by conversation
    #[arg(long, value_name = "NAME")]
    pub skill: Option<String>,
    /// Write the prompts that led to a skill into a new case file. It holds your own words
    #[arg(long, value_name = "FILE")]
    pub save_cases: Option<PathBuf>,
}

#[derive(Args)]
pub struct Verify {
    /// A built-in canary's ID, or a canary's folder
    pub canary: String,
    /// The artifacts. A copy is laid over the canary's workspace/
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    #[command(flatten)]
    pub trials: args::Trials,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Terminal,
    Json,
    Junit,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(Args)]
pub struct Report {
    /// A run's ID or the start of one, `latest` or `previous`
    #[arg(default_value = "latest")]
    pub run: String,
    #[arg(long, default_value = "terminal", ignore_case = true)]
    pub format: ReportFormat,
    #[command(flatten)]
    pub markdown: args::Markdown,
}

#[derive(Args)]
pub struct Explain {
    /// A run's ID or the start of one, `latest` or `previous`
    #[arg(default_value = "latest")]
    pub run: String,
    /// Only this case, whether it passed or not
    #[arg(long, value_name = "ID")]
    pub case: Option<String>,
    /// Only this host, as NAME[@VERSION]
    #[arg(long, value_name = "HOST")]
    pub host: Option<String>,
    /// Only the trial with this number
    #[arg(long, value_name = "N")]
    pub trial: Option<u32>,
}

#[derive(Args)]
pub struct History {
    /// How many runs of each mode to show
    #[arg(long, value_name = "N", default_value_t = RUNS_SHOWN)]
    pub limit: u32,
}

#[derive(Args)]
pub struct Compare {
    /// The earlier run: its ID or the start of one, or `previous`
    pub before: String,
    /// The later run
    #[arg(default_value = "latest")]
    pub after: String,
}

#[derive(Args)]
pub struct Export {
    /// One run [default: all]
    pub run: Option<String>,
}

#[derive(Args)]
pub struct Import {
    /// What `export` printed; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum HostsCommand {
    /// List the known hosts, and their cached versions
    #[command(after_help = "Example:\n  skill-canary hosts list")]
    List,
    /// Install hosts from npm now, not at first use
    #[command(after_help = "Example:\n  skill-canary hosts install claude-code@2.1.358 codex")]
    Install(InstallHosts),
    /// Prove a host file on the real host, with launches whose right answer is known
    #[command(after_help = "Example:\n  skill-canary hosts test gemini-cli@latest")]
    Test(InstallHosts),
    /// Remove hosts from the cache
    #[command(after_help = "Example:\n  skill-canary hosts prune codex@0.172.0")]
    Prune {
        /// NAME[@VERSION] [default: all]
        #[arg(value_name = "HOST")]
        hosts: Vec<HostSpec>,
    },
}

#[derive(Args)]
pub struct InstallHosts {
    /// NAME[@VERSION] or NAME=PATH [default: the config's]
    #[arg(value_name = "HOST")]
    pub hosts: Vec<HostSpec>,
    /// The model to name; hosts offer other tools to other models
    #[arg(long = "model", value_name = "MODEL")]
    pub models: Vec<String>,
    #[command(flatten)]
    pub trials: args::Trials,
}

/// Parses a version, or the path of an executable.
fn release_or_path(text: &str) -> Result<Release> {
    if text.contains('/') {
        Ok(Release::Executable(std::path::absolute(text)?))
    } else {
        text.parse()
    }
}
