//! The verifiers of the built-in canaries.
//!
//! Each runs as its own process, in a copy of the finished workspace, and shares no code with the
//! harness. The agent can edit that workspace, so only the artifacts are read from it: the task's
//! fixed inputs are compiled in.

mod agent_code;
mod artifact;
mod error;
mod fixed_input;
mod multi_agent_topology;
mod quality_gate;
mod random;
mod tool_consolidation;

use std::io::Write;
use std::process::ExitCode;

use error::VerifyError;

/// Judges the current folder with the verifier called `name`.
///
/// Exits 0 if the answer is right, 1 if it is wrong and 2 if it could not be judged. The last two
/// print one line on standard output that says why.
pub fn run(name: &str) -> ExitCode {
    let judgement = match name {
        "multi-agent-topology" => multi_agent_topology::verify(),
        "quality-gate" => quality_gate::verify(),
        "tool-consolidation" => tool_consolidation::verify(),
        _ => Err(VerifyError::CannotJudge(format!(
            "there is no built-in verifier called {name:?}"
        ))),
    };
    match judgement {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The exit code is the verdict, so a closed pipe must not turn it into a panic.
            let _ = writeln!(std::io::stdout(), "{}", error.line());
            error.exit_code()
        }
    }
}
