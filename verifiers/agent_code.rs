//! The only place where code that the agent wrote is run.

use std::env;
use std::fs;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::artifact;
use super::error::{VerifyError, VerifyResult, fail};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 1024 * 1024;
/// How often a running script is held against those two limits.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// Names a wrapper that shows a command only its current folder and the system's folders.
const CONFINE_VARIABLE: &str = "CANARY_CONFINE";

/// A Node script of the agent's, on a machine that is known to be able to run it.
pub struct Script {
    name: &'static str,
    source: String,
}

/// What a script left behind when it exited by itself.
pub struct Output {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

enum ScriptEnd {
    Exited(Output),
    Signalled,
    OutOfTime,
    TooMuchOutput,
}

impl Script {
    /// Reads the artifact `name`, and makes sure that Node starts.
    pub fn load(name: &'static str) -> VerifyResult<Self> {
        let source = artifact::read_text(name)?;
        // A script can imitate any exit code of the wrapper's, so the machine is tried without it.
        let problem = match launch_node(&["--version"], &[]) {
            Ok(ScriptEnd::Exited(Output { exit_code: 0, .. })) => return Ok(Self { name, source }),
            Ok(ScriptEnd::Exited(output)) => format!(
                "`node --version` exited {} {}",
                output.exit_code,
                String::from_utf8_lossy(&output.stderr).trim()
            ),
            Ok(_) => "`node --version` did not finish".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(cannot_run_node(problem.trim_end()))
    }

    /// Runs the script with one path for each input. `None` is a path with no file behind it.
    pub fn run(&self, inputs: &[Option<&str>]) -> VerifyResult<Output> {
        let name = self.name;
        // Neutral names, so that they tell the script nothing about the expected result.
        let paths: Vec<_> = (1..=inputs.len())
            .map(|position| format!("input-{position}.json"))
            .collect();
        let mut args = vec![name];
        let mut files = vec![(name, self.source.as_str())];
        for (path, content) in paths.iter().zip(inputs) {
            args.push(path);
            files.extend(content.map(|text| (path.as_str(), text)));
        }

        match launch_node(&args, &files).map_err(cannot_run_node)? {
            ScriptEnd::Exited(output) => Ok(output),
            ScriptEnd::Signalled => fail!("{name} was ended by a signal"),
            ScriptEnd::OutOfTime => fail!("{name} did not finish in {TIME_LIMIT:?}"),
            ScriptEnd::TooMuchOutput => fail!("{name} printed more than 1 MiB"),
        }
    }
}

impl Output {
    /// The error that Node reported, if any, ready to be appended to a reason.
    pub fn error_note(&self) -> String {
        String::from_utf8_lossy(&self.stderr)
            .lines()
            .find(|line| {
                let mut words = line.split([' ', ':']);
                words.next().is_some_and(|word| word.ends_with("Error"))
            })
            .map(|line| format!(" ({line})"))
            .unwrap_or_default()
    }
}

fn cannot_run_node(problem: impl std::fmt::Display) -> VerifyError {
    VerifyError::CannotJudge(format!("cannot run node: {problem}"))
}

/// Runs `node ARGS` in a fresh folder that holds only `files`, each a name and its content.
fn launch_node(args: &[&str], files: &[(&str, &str)]) -> io::Result<ScriptEnd> {
    let folder = tempfile::tempdir()?;
    for (name, content) in files {
        fs::write(folder.path().join(name), content)?;
    }
    // Files, because a grandchild that kept a pipe open would stall the reader.
    let stdout = NamedTempFile::new()?;
    let stderr = NamedTempFile::new()?;

    let command = match env::var_os(CONFINE_VARIABLE) {
        Some(wrapper) => duct::cmd(wrapper, ["node"].iter().chain(args)),
        None => duct::cmd("node", args),
    };
    let node = command
        .dir(folder.path())
        .full_env(env::var_os("PATH").map(|path| ("PATH", path)))
        .stdin_null()
        .stdout_file(stdout.reopen()?)
        .stderr_file(stderr.reopen()?)
        .unchecked()
        .start()?;

    let ending = watch(&node, &stdout, &stderr);
    if node.try_wait()?.is_none() {
        node.kill()?;
        node.wait()?;
    }
    ending
}

/// Waits until the process exits or passes a limit.
fn watch(
    node: &duct::Handle,
    stdout: &NamedTempFile,
    stderr: &NamedTempFile,
) -> io::Result<ScriptEnd> {
    let deadline = Instant::now() + TIME_LIMIT;
    loop {
        let finished = node.wait_timeout(WATCH_INTERVAL)?;
        let printed = stdout.as_file().metadata()?.len() + stderr.as_file().metadata()?.len();
        if printed > MAX_OUTPUT_BYTES {
            return Ok(ScriptEnd::TooMuchOutput);
        }
        match finished.map(|output| output.status.code()) {
            Some(Some(exit_code)) => {
                return Ok(ScriptEnd::Exited(Output {
                    exit_code,
                    stdout: read_capture(stdout)?,
                    stderr: read_capture(stderr)?,
                }));
            }
            Some(None) => return Ok(ScriptEnd::Signalled),
            None if Instant::now() >= deadline => return Ok(ScriptEnd::OutOfTime),
            None => {}
        }
    }
}

/// Capped again, because a grandchild may still be writing.
fn read_capture(capture: &NamedTempFile) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    capture.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
