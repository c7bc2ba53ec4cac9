use std::process::ExitCode;

use skill_canary::sandbox::{shim, spawner};
use skill_canary::trial::verifier::BUILT_IN_COMMAND;

#[path = "../verifiers/mod.rs"]
mod verifiers;

fn main() -> ExitCode {
    // The harness runs this binary again as its own helpers. They start before any thread does.
    let mut args = std::env::args_os().skip(1);
    match args.next().unwrap_or_default().to_str() {
        Some(spawner::COMMAND) => {
            spawner::serve(&args.next().unwrap_or_default().to_string_lossy())
        }
        Some(shim::NEST) => shim::nest(args),
        Some(BUILT_IN_COMMAND) => {
            verifiers::run(&args.next().unwrap_or_default().to_string_lossy())
        }
        _ => skill_canary::cli::main(),
    }
}
