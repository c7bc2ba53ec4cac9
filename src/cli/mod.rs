//! The command line: parse it, call a workflow, and print the result.
//!
//! `commands` and `args` declare it, and `help` puts it in order. `dispatch` turns the parsed flags
//! into a `call` of one workflow, whose result `output` prints and turns into an exit code.

mod args;
mod call;
mod commands;
mod dispatch;
mod generate;
mod help;
mod output;
mod progress;
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use clap::{FromArgMatches, Parser};

use crate::collection::withheld;
use crate::config::remembered;
use args::Global;
use commands::Command;
use output::Exit;

const HELP_WIDTH: usize = 110;

/// Checks that Agent Skills really work on real agent hosts. What was not observed is `unknown`
#[derive(Parser)]
#[command(
    name = "skill-canary",
    version,
    max_term_width = HELP_WIDTH,
    after_help = "Example:\n  skill-canary discover --mine\n\n\
                  Exit codes: 0 everything passed, 1 something failed, 2 wrong usage or input, \
                  3 something is undecided, 130 interrupted"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

/// Runs the command that the program's arguments name.
pub fn main() -> ExitCode {
    // A panic has printed its own message. Left alone, it would exit with a code of no meaning.
    let exit = match std::panic::catch_unwind(run) {
        Ok(Ok(exit)) => exit,
        Ok(Err(error)) => output::report_error(&error),
        Err(_) => output::report_own_fault(),
    };
    ExitCode::from(exit as u8)
}

fn run() -> Result<Exit> {
    let arguments = std::env::args_os()
        .map(remembered::expand)
        .collect::<Result<Vec<_>>>()?;
    let Cli { command, global } =
        Cli::from_arg_matches(&help::command().get_matches_from(arguments))?;
    output::start_logging(global.verbose);
    if global.verbose > 0 {
        withheld::name_every_path();
    }
    dispatch::run(&command, &global)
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
