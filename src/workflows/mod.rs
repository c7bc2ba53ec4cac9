//! One workflow for each command. It takes resolved options, and returns a typed result from which
//! both the text and the JSON come. Nothing here parses a command line or prints.
//!
//! A command reads its collection, hosts and cases through `inputs`. One that launches hosts then
//! opens a `session`, which has the sandbox and the budget, and hands it a plan:
//!
//! - `run` and `probe` make one `job`, and `report` turns its stored receipts into the result.
//! - `upgrade`, `diff` and `bisect` test two `sides`, and `comparison` compares them.
//! - `fix` and `writing` try an edit on a copy, and only then call `replace_file`.
//!
//! `stored`, `explain` and `report` only read the store, and `usage` only the hosts' own logs.

pub mod annotations;
pub mod bisect;
pub mod boundaries;
pub mod check;
mod comparison;
pub mod diff;
pub mod doctor;
mod dropped_descriptions;
pub mod explain;
pub mod fix;
pub mod github_workflow;
mod host_changes;
pub mod hosts;
pub mod init;
mod inputs;
mod job;
pub mod mine;
pub mod plan;
pub mod probe;
mod replace_file;
pub mod report;
pub mod run;
mod session;
mod sides;
mod solutions;
pub mod stored;
pub mod upgrade;
pub mod usage;
pub mod verify;
pub mod writing;

use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::config::Options;
use crate::report::github::Annotation;
use crate::run::runner::Listener;
use crate::verdict::codes::Outcome;
use crate::verdict::receipt::SCHEMA;

/// What every workflow is given.
pub struct Invocation<'a> {
    pub options: &'a Options,
    pub console: &'a dyn Console,
    /// Is cancelled when the user interrupts the command.
    pub cancel: CancellationToken,
}

/// Where a workflow says what it is doing, before it has a result.
pub trait Console {
    fn note(&self, text: &str);
    /// Starts to show the progress of some trials. That ends when the listener is dropped.
    fn progress(&self) -> Box<dyn Listener>;
    /// The same for reading `total` bytes. What it returns takes the bytes that have just been
    /// read.
    fn progress_in_bytes(&self, total: u64) -> Box<dyn Fn(u64) + Sync>;
}

/// What a command has found. Its JSON is its serialised form.
pub trait CommandResult: Serialize {
    /// The result for a person.
    fn text(&self) -> String;

    /// Decides the exit code.
    fn outcome(&self) -> Outcome {
        Outcome::Passed
    }

    /// What a person should still read on standard error, when standard output has the JSON.
    fn beside_json(&self) -> String {
        String::new()
    }

    /// Its findings, for `--format github`.
    fn annotations(&self) -> Vec<Annotation> {
        Vec::new()
    }
}

/// What `--json` prints.
#[derive(Serialize, JsonSchema)]
pub struct JsonDocument<T> {
    /// The version of the format. Adding a field does not raise it.
    schema: u32,
    #[serde(flatten)]
    result: T,
}

impl<T> JsonDocument<T> {
    pub fn new(result: T) -> Self {
        Self {
            schema: SCHEMA,
            result,
        }
    }
}
