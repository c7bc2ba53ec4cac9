//! The process that shims are forked from: this binary, run again, with one thread and no secrets.
//!
//! Loading the binary anew for each shim would be a quarter of what a trial costs.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rustix::process::{Pid, WaitOptions, wait};

use super::descriptors;
use super::platform::Confiner;
use super::shim::{self, Streams};
use crate::verdict::codes::Confinement;

pub const COMMAND: &str = "__sandbox";
const LAST_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Spawner {
    process: tokio::process::Child,
    requests: UnixStream,
}

impl Spawner {
    pub fn start(binary: &Path, level: Confinement) -> io::Result<Self> {
        let (requests, theirs) = UnixStream::pair()?;
        let mut command = tokio::process::Command::new(binary);
        command
            .args([COMMAND, &level.to_string()])
            .env_clear()
            .current_dir("/")
            .process_group(0);
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self {
            process: command.spawn()?,
            requests,
        })
    }

    /// Starts a shim. Its process ID comes back on the control socket.
    pub fn fork(&self, streams: Streams) -> io::Result<()> {
        descriptors::send(&self.requests, &streams.each_ref().map(AsFd::as_fd))
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        let _ = self.requests.shutdown(std::net::Shutdown::Both);
        let started = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) && started.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Must be called while the process has one thread. It returns in each shim, and at last in the spawner.
pub fn serve(level: &str) -> ExitCode {
    let Ok(level) = level.parse() else {
        return ExitCode::FAILURE;
    };
    let confiner = Confiner::prepare(level);
    while let Ok(Ok([input, output, errors, control])) =
        descriptors::receive(io::stdin()).map(Streams::try_from)
    {
        let forked = match &confiner {
            Ok(confiner) => confiner.fork().map(|shim| (confiner, shim)),
            Err(error) => Err(anyhow!("{error:#}")),
        };
        // If the harness has gone, the shim sees it.
        let _ = match forked {
            Ok((_, Some(shim))) => {
                UnixStream::from(control).write_all(&shim.as_raw_pid().to_be_bytes())
            }
            Ok((confiner, None)) => {
                return shim::supervise(confiner, [input, output, errors, control]);
            }
            Err(error) => writeln!(File::from(errors), "{error:#}"),
        };
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
    while wait(WaitOptions::empty()).is_ok() {}
    ExitCode::SUCCESS
}

/// `None` in the child.
pub(super) fn plain_fork() -> io::Result<Option<Pid>> {
    // SAFETY: the spawner has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}
