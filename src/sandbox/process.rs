//! The harness's end of a confined command: starting it, reading it, and stopping it in steps.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

use super::{Command, Sandbox, descriptors};
use crate::files::MIB;

const MAX_LINE_BYTES: usize = 64 * MIB as usize;
const MAX_OUTPUT_BYTES: usize = 256 * MIB as usize;
/// Of each stream, for a message to the user.
const KEPT_BYTES: usize = 16 * 1024;
/// How long a command may stay on once its work is done.
const GRACE: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(250);
/// How long the shim gets to end everything. It sends KILL well before.
const STOP_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Exit {
    #[strum(to_string = "exited with {0}")]
    Code(i32),
    #[strum(to_string = "was ended by a signal")]
    Signal,
    #[strum(to_string = "ran out of time")]
    Timeout,
    #[strum(to_string = "printed more than the limit")]
    Flooded,
    #[strum(to_string = "was interrupted")]
    Cancelled,
    #[strum(to_string = "stayed on after its work, and was ended")]
    Lingered,
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub exit: Exit,
    /// Its first lines.
    pub stdout: String,
    /// Its last lines.
    pub stderr: String,
}

/// Follows a command's standard output.
pub trait Watcher {
    fn line(&mut self, _line: &[u8]) {}

    /// Once this has held for a short grace, the command is ended.
    fn is_done(&self) -> bool {
        false
    }
}

impl Watcher for () {}

pub struct Process {
    shim: Pid,
    control: UnixStream,
    stdout: Receiver,
    stderr: Receiver,
    /// The gateway's socket, where the command has a network of its own.
    pub listener: Option<TcpListener>,
}

impl Sandbox {
    pub async fn spawn(&self, command: Command) -> Result<Process> {
        let (mut control, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let (their_stdin, stdin) = std::io::pipe()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (std::io::pipe()?, std::io::pipe()?);
        let (stdout, mut stderr) = (
            Receiver::from_owned_fd(stdout.into())?,
            Receiver::from_owned_fd(stderr.into())?,
        );
        self.spawner
            .fork([
                their_stdin.into(),
                their_stdout.into(),
                their_stderr.into(),
                theirs.into(),
            ])
            .context("cannot start the sandbox")?;

        let mut line = serde_json::to_vec(&command)?;
        line.push(b'\n');
        let mut stdin = Sender::from_owned_fd(stdin.into())?;
        tokio::spawn(async move { stdin.write_all(command.stdin.as_bytes()).await });
        let started = async {
            let shim = Pid::from_raw(control.read_i32().await.ok()?)?;
            control.write_all(&line).await.ok()?;
            Some((
                shim,
                control
                    .async_io(Interest::READABLE, || descriptors::receive(&control))
                    .await
                    .ok()?,
            ))
        };
        let Some((shim, mut passed)) = started.await else {
            let mut complaint = String::new();
            stderr.read_to_string(&mut complaint).await?;
            bail!("{}", complaint.trim());
        };
        Ok(Process {
            shim,
            control,
            stdout,
            stderr,
            listener: passed.pop().map(TcpListener::from),
        })
    }
}

impl Process {
    /// When this returns, nothing that the command started is left.
    pub async fn wait(
        mut self,
        limit: Duration,
        cancel: &CancellationToken,
        watcher: &mut impl Watcher,
    ) -> ProcessOutput {
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
        let mut lines = FramedRead::new(&mut self.stdout, codec);

        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let (mut stdout_open, mut stderr_open, mut printed) = (true, true, 0);
        let mut deadline = Instant::now() + limit.min(Duration::from_secs(365 * 24 * 3600));
        let (mut busy_at, mut tick_at) = (Instant::now(), Instant::now() + TICK);
        let mut stopped = None;
        while stdout_open || stderr_open {
            let mut cause = None;
            tokio::select! {
                line = lines.next(), if stdout_open => match line {
                    Some(Ok(line)) => {
                        printed += line.len() + 1;
                        stdout.extend(line.iter().chain(b"\n").take(KEPT_BYTES.saturating_sub(stdout.len())));
                        watcher.line(&line);
                    }
                    Some(Err(_)) => (cause, stdout_open) = (Some(Exit::Flooded), false),
                    None => stdout_open = false,
                },
                read = self.stderr.read_buf(&mut stderr), if stderr_open => {
                    let read = read.unwrap_or(0);
                    (printed, stderr_open) = (printed + read, read > 0);
                    if stderr.len() > 4 * KEPT_BYTES {
                        stderr.drain(..stderr.len() - KEPT_BYTES);
                    }
                }
                () = cancel.cancelled(), if stopped.is_none() => cause = Some(Exit::Cancelled),
                () = sleep_until(tick_at) => {}
            }
            let now = Instant::now();
            if now >= tick_at {
                tick_at = now + TICK;
                busy_at = if watcher.is_done() { busy_at } else { now };
            }
            let limits = [
                (printed > MAX_OUTPUT_BYTES, Exit::Flooded),
                (now >= deadline, Exit::Timeout),
                (now > busy_at + GRACE, Exit::Lingered),
            ];
            cause = cause.or(limits
                .into_iter()
                .find_map(|(is_met, exit)| is_met.then_some(exit)));
            if stopped.is_none() && cause.is_some() {
                (stopped, deadline) = (cause, now + STOP_LIMIT);
                let _ = self.control.shutdown().await;
            } else if now >= deadline {
                break;
            }
        }
        let exit = self.reap().await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        ProcessOutput {
            exit: stopped.unwrap_or(exit),
            stdout: text(&stdout),
            stderr: text(&stderr),
        }
    }

    async fn reap(mut self) -> Exit {
        let mut code = Vec::new();
        // The socket closes when the shim ends, so until then the ID is still the shim's.
        if timeout(STOP_LIMIT, self.control.read_to_end(&mut code))
            .await
            .is_err()
        {
            let _ = kill_process(self.shim, Signal::KILL);
        }
        code.try_into()
            .map(i32::from_be_bytes)
            .map_or(Exit::Signal, Exit::Code)
    }
}

impl ProcessOutput {
    /// The line that best says what went wrong.
    pub fn error_line(&self) -> String {
        let first_said = || self.stdout.lines().find(|line| !line.trim().is_empty());
        let complaints = || self.stderr.lines().filter(|line| !line.trim().is_empty());
        let line = complaints()
            .find(|line| line.to_lowercase().contains("error"))
            .or(complaints().next_back())
            .or_else(first_said);
        line.unwrap_or("it printed nothing")
            .trim()
            .chars()
            .take(300)
            .collect()
    }
}
