//! Standard output, standard error and the exit code.

use std::io::{self, IsTerminal, Write};

use anstyle::AnsiColor;
use anyhow::Result;
use itertools::Itertools;
use rustix::fs::FileType;
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::collection::own_output::SAVED_TEXT_MARKER;
use crate::error::{ErrorKind, kind_of};
use crate::report::github::{self, Annotation};
use crate::report::words::printable;
use crate::run::variables::variable;
use crate::verdict::codes::Outcome;
use crate::workflows::{CommandResult, JsonDocument};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    /// Wrong usage, config or input, or nothing to run.
    Refused = 2,
    /// Also a fault of the machine, or of skill-canary itself.
    Undecided = 3,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Undecided => Self::Undecided,
        }
    }
}

/// One `-v` asks for the fuller result, which logs would bury. So they start with the second.
pub fn start_logging(verbosity: u8) {
    let wants_logs = verbosity > 1;
    let level = if wants_logs {
        LevelFilter::TRACE
    } else {
        LevelFilter::INFO
    };
    let by_flag = Targets::new().with_default(level);
    let by_variable = variable("RUST_LOG").and_then(|targets| targets.parse().ok());
    let filter = by_variable.unwrap_or(by_flag);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time();
    // At trace level, the HTTP libraries would log what passes through the gateway.
    let is_ours = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    tracing_subscriber::registry()
        .with(filter)
        .with(
            lines
                .with_level(wants_logs)
                .log_internal_errors(false)
                .with_filter(is_ours),
        )
        .init();
}

/// Writes to standard output. A reader that has left is no error, because the exit code still
/// tells the verdict.
pub fn emit(write: impl FnOnce(&mut io::BufWriter<io::StdoutLock>) -> Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let result = write(&mut out).and_then(|()| Ok(out.flush()?));
    let io_error = result
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref::<io::Error>());
    if io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return Ok(());
    }
    result
}

pub fn print_verbatim(text: &str) -> Result<()> {
    emit(|out| Ok(out.write_all(text.as_bytes())?))
}

/// Prints for a person: nothing in `text` can drive the terminal, and marks get their colour.
pub fn print(text: &str) -> Result<()> {
    let mut text = printable_lines(text);
    if anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never {
        for (mark, colour) in [('✓', AnsiColor::Green), ('✗', AnsiColor::Red)] {
            let style = colour.on_default();
            text = text.replace(mark, &format!("{style}{mark}{style:#}"));
        }
    }
    // A result that is saved in the project must be known as ours, to be kept from the agent.
    let output = rustix::fs::fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if output == Ok(FileType::RegularFile) {
        text += &format!("\n{SAVED_TEXT_MARKER}\n");
    }
    print_verbatim(&text)
}

/// Prints a patch byte for byte, unless it goes to a terminal, which its text must not drive.
pub fn print_patch(patch: &str) -> Result<()> {
    if io::stdout().is_terminal() {
        print(patch)
    } else {
        print_verbatim(patch)
    }
}

pub fn print_json(result: &impl CommandResult) -> Result<()> {
    emit(|out| {
        serde_json::to_writer_pretty(&mut *out, &JsonDocument::new(result))
            .map_err(io::Error::from)?;
        Ok(writeln!(out)?)
    })
}

/// Prints a result as JSON or as text, and returns its exit code.
pub fn show(result: &impl CommandResult, as_json: bool) -> Result<Exit> {
    if as_json {
        note(result.beside_json().trim_end());
        print_json(result)?;
    } else {
        print(&result.text())?;
    }
    Ok(result.outcome().into())
}

/// Runs a command that prints as usual, then prints the annotations that it has collected.
///
/// A runner of GitHub Actions obeys workflow commands in any output, and ours quotes the user's
/// files. So it is told to obey none until a token that those files cannot hold.
pub fn with_annotations(
    command: impl FnOnce(&mut Vec<Annotation>) -> Result<Exit>,
) -> Result<Exit> {
    let token = uuid::Uuid::new_v4().simple();
    print_verbatim(&format!("::stop-commands::{token}\n"))?;
    let mut annotations = Vec::new();
    let exit = command(&mut annotations).unwrap_or_else(|error| report_error(&error));
    print_verbatim(&format!("::{token}::\n{}", github::commands(&annotations)))?;
    Ok(exit)
}

/// Writes a line to standard error, unless it is empty.
pub fn note(text: &str) {
    if !text.is_empty() {
        let _ = writeln!(io::stderr(), "{}", printable_lines(text));
    }
}

/// Prints an error with what to do about it, and returns its exit code.
pub fn report_error(error: &anyhow::Error) -> Exit {
    note(&format!("error: {error:#}"));
    match kind_of(error) {
        ErrorKind::Usage => return Exit::Refused,
        ErrorKind::Internal => return report_own_fault(),
        ErrorKind::DiskFull => {
            note("The disk is full. Free some space, then try again or resume the run.");
        }
        ErrorKind::Environment => {
            note("The machine or a service failed. Try again, or resume the run.");
        }
    }
    Exit::Undecided
}

pub fn report_own_fault() -> Exit {
    note(
        "This is a fault in skill-canary, not in your command. Please report it, with the \
         output of -vv.",
    );
    Exit::Undecided
}

fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).join("\n")
}
