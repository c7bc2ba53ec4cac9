//! The `skill-canary` program.

fn main() -> std::process::ExitCode {
    skill_canary::main()
}
