//! The sandbox's end: a process that confines one command and outlives all that it starts.
//!
//! The command comes in on a control socket, as one line. One byte goes back when it has started, and its exit code
//! when all is over. The end of input means "stop".

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions};

use super::platform::{self, Confiner};
use super::{Access, Command, descriptors};

pub const NEST: &str = "__confine";
/// Between TERM and KILL.
const PATIENCE: Duration = Duration::from_millis(500);
/// As `env` and `timeout` do when it is they that fail.
const CANNOT_START: u8 = 125;

/// The command's standard input, output and error, and the control socket.
pub(super) type Streams = [OwnedFd; 4];

fn exit_code(result: Result<()>) -> ExitCode {
    result.map_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "{error:#}");
            ExitCode::from(CANNOT_START)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Must be called while the process has one thread.
pub(super) fn supervise(confiner: &Confiner, streams: Streams) -> ExitCode {
    exit_code(adopt(streams).and_then(|control| run_command(confiner, control)))
}

/// Takes the access as JSON, then a program and its arguments.
pub fn nest(mut args: impl Iterator<Item = std::ffi::OsString>) -> ExitCode {
    exit_code((|| {
        let mut access: Access =
            serde_json::from_slice(args.next().context("no access")?.as_encoded_bytes())?;
        access.writable.push(std::env::current_dir()?);
        platform::nest(&access)?;
        let mut command = std::process::Command::new(args.next().context("no program")?);
        Err(std::os::unix::process::CommandExt::exec(command.args(args)).into())
    })())
}

/// Returns the control socket, as a copy that the command does not inherit.
fn adopt([input, output, errors, control]: Streams) -> Result<UnixStream> {
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(errors)?;
    Ok(control.try_clone()?.into())
}

fn run_command(confiner: &Confiner, mut control: UnixStream) -> Result<()> {
    // With no terminal, the command cannot type into the user's, and Ctrl-C reaches only the harness.
    rustix::process::setsid()?;
    let mut line = String::new();
    BufReader::new(&control).read_line(&mut line)?;
    let command: Command = serde_json::from_str(&line)?;
    let (mut starter, listener) = confiner.enter(&command)?;
    starter
        .args(&command.args)
        .env_clear()
        .envs(&command.env)
        .current_dir(&command.folder);
    std::os::unix::process::CommandExt::process_group(&mut starter, 0);
    let child = starter
        .spawn()
        .with_context(|| format!("cannot start {}", command.program.display()))?;
    let leader = Pid::from_child(&child);
    // If the harness has gone, the watch below sees it.
    let _ = descriptors::send(&control, listener.as_ref().map(AsFd::as_fd).as_slice());
    drop(listener);
    let mut watched = control.try_clone()?;
    thread::spawn(move || {
        let _ = watched.read(&mut [0]);
        let _ = rustix::process::kill_process_group(leader, Signal::TERM);
        thread::sleep(PATIENCE);
        let _ = rustix::process::kill_process(leader, Signal::KILL);
    });
    let status = loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == leader => break status,
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    };
    let _ = rustix::process::kill_process_group(leader, Signal::KILL);
    platform::end_descendants();
    if let Some(code) = status.exit_status() {
        let _ = control.write_all(&code.to_be_bytes());
    }
    Ok(())
}
