//! The command line: one module for each command, and a few for what they share.

mod args;
mod bisect;
mod boundaries;
mod check;
mod doctor;
mod generate;
mod hosts;
mod init;
mod inputs;
mod output;
mod probe;
mod progress;
mod run;
mod scripted;
mod stored;
mod upgrade;
mod verify;
mod workshop;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use args::Global;
use output::Exit;

/// Checks that Agent Skills really work on real agent hosts. What was not observed is `unknown`
#[derive(Parser)]
#[command(
    name = "skill-canary",
    version,
    max_term_width = 110,
    after_help = "\
Example:\n  skill-canary rehearse --starter\n\n\
Exit codes: 0 everything held, 1 something failed, 2 wrong usage or input, 3 something is undecided, 130 interrupted"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config and a first canary for the skills here
    #[command(after_help = "Example:\n  skill-canary init --workflow")]
    Init(init::Args),
    /// Validate a collection of skills
    #[command(after_help = "Example:\n  skill-canary check --collection ./my-skills")]
    Check(args::Source),
    /// Write skill-canary.lock, after which any edited, added or lost skill is an error
    #[command(after_help = "Example:\n  skill-canary pin")]
    Pin(args::Source),
    /// Rank skills for each prompt, to find the prompts that are worth a live trial
    #[command(after_help = "Example:\n  skill-canary boundaries --cases evals/boundaries.jsonl")]
    Boundaries(boundaries::Args),
    /// Is each skill listed, with how much of its description, and does it load? Needs no key
    #[command(after_help = "Example:\n  skill-canary discover --host codex --host gemini-cli")]
    Discover(scripted::Discover),
    /// Run the canaries on real hosts with a scripted model. Needs no key
    #[command(after_help = "Example:\n  skill-canary rehearse --starter")]
    Rehearse(scripted::Rehearse),
    /// Run the canaries and cases on real hosts with a live model
    #[command(
        after_help = "Example:\n  skill-canary run --host claude-code --repeat 5 --max-tokens 2000000"
    )]
    Run(run::Args),
    /// See which skill a new prompt loads, on a live model
    #[command(
        after_help = "Example:\n  skill-canary probe \"Grade these two answers\" --host claude-code --expect evaluation"
    )]
    Probe(probe::Args),
    /// Is a new version of a host safe for this collection?
    #[command(
        after_help = "Example:\n  skill-canary upgrade --host codex --from 0.172.0 --to latest"
    )]
    Upgrade(upgrade::Args),
    /// Find the first version of a host that broke this collection
    #[command(
        after_help = "Example:\n  skill-canary bisect --host claude-code --good 2.0.60 --bad 2.1.9"
    )]
    Bisect(bisect::Args),
    /// Run a canary's verifier on a folder of artifacts
    #[command(
        after_help = "Example:\n  skill-canary verify canaries/first canaries/first/solution"
    )]
    Verify(verify::Args),
    /// Show a stored run, and exit by its cells
    #[command(after_help = "Example:\n  skill-canary report --format html > report.html")]
    Report(stored::ReportArgs),
    /// List the stored runs, and the real changes among them
    #[command(after_help = "Example:\n  skill-canary history --limit 60")]
    History(stored::HistoryArgs),
    /// Tell a real change between two runs from noise
    #[command(after_help = "Example:\n  skill-canary compare previous latest")]
    Compare(stored::CompareArgs),
    /// Print stored receipts, one a line
    #[command(after_help = "Example:\n  skill-canary export > receipts.jsonl")]
    Export(stored::ExportArgs),
    /// Add exported receipts to the store
    #[command(after_help = "Example:\n  skill-canary import shard-*.jsonl")]
    Import(stored::ImportArgs),
    /// List, install, test or remove hosts
    #[command(
        subcommand,
        after_help = "Example:\n  skill-canary hosts install codex@0.177.4"
    )]
    Hosts(hosts::Command),
    /// Show what this machine has: Node, npm, confinement, the cache and keys
    #[command(after_help = "Example:\n  skill-canary doctor")]
    Doctor,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  skill-canary completions zsh > ~/.zfunc/_skill-canary")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    #[command(after_help = "Example:\n  skill-canary man ~/.local/share/man/man1")]
    Man { folder: Option<std::path::PathBuf> },
    /// Print the JSON Schema of a file format
    #[command(after_help = "Example:\n  skill-canary schema receipt")]
    Schema { format: generate::Format },
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    output::start_logging(global.verbose);
    let exit = dispatch(command, &global).unwrap_or_else(|error| output::complain(&error));
    ExitCode::from(exit as u8)
}

fn dispatch(command: Command, global: &Global) -> Result<Exit> {
    use workshop::with_trials;
    match command {
        Command::Init(args) => init::run(global, &args),
        Command::Check(source) => check::check(global, &source),
        Command::Pin(source) => check::pin(global, &source),
        Command::Boundaries(args) => boundaries::run(global, &args),
        Command::Discover(args) => {
            with_trials(async |cancel| scripted::discover(global, &args, cancel).await)
        }
        Command::Rehearse(args) => {
            with_trials(async |cancel| scripted::rehearse(global, &args, cancel).await)
        }
        Command::Run(args) => with_trials(async |cancel| run::run(global, &args, cancel).await),
        Command::Probe(args) => {
            let prompt = args.read_prompt()?;
            with_trials(async |cancel| probe::run(global, &args, prompt, cancel).await)
        }
        Command::Upgrade(args) => {
            with_trials(async |cancel| upgrade::run(global, &args, cancel).await)
        }
        Command::Bisect(args) => {
            with_trials(async |cancel| bisect::run(global, &args, cancel).await)
        }
        Command::Verify(args) => {
            with_trials(async |cancel| verify::run(global, &args, cancel).await)
        }
        Command::Report(args) => stored::report(global, &args),
        Command::History(args) => stored::history(global, &args),
        Command::Compare(args) => stored::compare(global, &args),
        Command::Export(args) => stored::export(global, &args),
        Command::Import(args) => stored::import(global, &args),
        Command::Hosts(command) => hosts::run(global, &command),
        Command::Doctor => with_trials(async |_| doctor::run(global).await),
        Command::Completions { shell } => generate::completions(shell),
        Command::Man { folder } => generate::man(folder.as_deref()),
        Command::Schema { format } => generate::schema(format),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_help_has_an_example_that_parses() {
        let mut pending = vec![Cli::command()];
        while let Some(command) = pending.pop() {
            let help = command
                .get_after_help()
                .unwrap_or_else(|| panic!("{} has no example", command.get_name()))
                .to_string();
            let example = help.lines().nth(1).unwrap().split(" > ").next().unwrap();
            assert!(
                Cli::try_parse_from(shlex::split(example).unwrap()).is_ok(),
                "{example}"
            );
            pending.extend(command.get_subcommands().cloned());
        }
    }
}
