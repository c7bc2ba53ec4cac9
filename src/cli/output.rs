//! Standard output, standard error and the exit code.

use std::io::{self, Write};

use anstyle::AnsiColor;
use anyhow::Result;
use serde_json::{Value, json};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

use crate::host::template::overlay;
use crate::report::words::inert;
use crate::verdict::codes::Outcome;
use crate::verdict::receipt::SCHEMA;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Held = 0,
    Failed = 1,
    /// Wrong usage, config or input, or nothing to run.
    Refused = 2,
    Undecided = 3,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Held => Self::Held,
            Outcome::Failed => Self::Failed,
            Outcome::Undecided => Self::Undecided,
        }
    }
}

pub fn start_logging(verbosity: u8) {
    let level = ["info", "debug", "trace"][usize::from(verbosity).min(2)];
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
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
                .with_level(verbosity > 0)
                .log_internal_errors(false)
                .with_filter(is_ours),
        )
        .init();
}

/// Writes to standard output. A reader that has left is no error: the exit code still tells the verdict.
pub fn emit(write: impl FnOnce(&mut io::BufWriter<io::StdoutLock>) -> Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        result => result,
    }
}

pub fn print_verbatim(text: &str) -> Result<()> {
    emit(|out| Ok(out.write_all(text.as_bytes())?))
}

/// Prints for a person: nothing in `text` can drive the terminal, and marks get their colour.
pub fn print(text: &str) -> Result<()> {
    let text = defused(text);
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print_verbatim(&text),
        _ => {
            let colours = [('✓', AnsiColor::Green), ('✗', AnsiColor::Red)]
                .map(|(mark, colour)| (mark, colour.on_default()));
            print_verbatim(&colours.iter().fold(text, |text, (mark, style)| {
                text.replace(*mark, &format!("{style}{mark}{style:#}"))
            }))
        }
    }
}

pub fn print_json(fields: &Value) -> Result<()> {
    let mut document = json!({"schema": SCHEMA});
    overlay(&mut document, fields);
    print_verbatim(&format!("{document:#}\n"))
}

/// Prints the JSON or the text, as the user asked.
pub fn show(as_json: bool, fields: &Value, text: &str) -> Result<()> {
    if as_json {
        print_json(fields)
    } else {
        print(text)
    }
}

/// A line on standard error.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", defused(text));
}

pub fn complain(error: &anyhow::Error) -> Exit {
    note(&format!("error: {error:#}"));
    Exit::Refused
}

fn defused(text: &str) -> String {
    text.split('\n').map(inert).collect::<Vec<_>>().join("\n")
}
