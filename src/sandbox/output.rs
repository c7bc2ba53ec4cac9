//! Reading a command's standard output and standard error, within limits on their size.

use std::io;

use bytes::BytesMut;
use rustix::io::Errno;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use super::Watcher;
use crate::files::MIB;

const MAX_LINE_BYTES: usize = 64 * MIB as usize;
const MAX_OUTPUT_BYTES: usize = 256 * MIB as usize;
/// How much of each stream is kept, for messages to the user.
const KEPT_BYTES: usize = 16 * 1024;
const CHUNK_BYTES: usize = 16 * 1024;
/// More than a pipe can hold. It bounds `drain` for a command that never stops printing.
const MAX_DRAIN_BYTES: usize = 2 * MIB as usize;

/// Reads both of a command's output pipes, and passes each line of standard output to a watcher.
pub struct OutputReader {
    stdout: Receiver,
    stderr: Receiver,
    stdout_open: bool,
    stderr_open: bool,
    stdout_chunk: Vec<u8>,
    stderr_chunk: Vec<u8>,
    line_splitter: AnyDelimiterCodec,
    partial_line: BytesMut,
    /// A line was too long, or the pipe failed, so standard output is no longer read.
    stdout_abandoned: bool,
    bytes_read: usize,
    stdout_head: Vec<u8>,
    stderr_tail: Vec<u8>,
}

impl OutputReader {
    /// Creates a reader of the two pipes.
    pub fn new(stdout: Receiver, stderr: Receiver) -> Self {
        Self {
            stdout,
            stderr,
            stdout_open: true,
            stderr_open: true,
            stdout_chunk: vec![0; CHUNK_BYTES],
            stderr_chunk: vec![0; CHUNK_BYTES],
            line_splitter: AnyDelimiterCodec::new_with_max_length(
                b"\n".into(),
                Vec::new(),
                MAX_LINE_BYTES,
            ),
            partial_line: BytesMut::new(),
            stdout_abandoned: false,
            bytes_read: 0,
            stdout_head: Vec::new(),
            stderr_tail: Vec::new(),
        }
    }

    /// Returns whether more output can come.
    pub fn is_open(&self) -> bool {
        self.stdout_open || self.stderr_open
    }

    /// Returns whether a line, or the output as a whole, was over its limit.
    pub fn is_flooded(&self) -> bool {
        self.stdout_abandoned || self.bytes_read > MAX_OUTPUT_BYTES
    }

    /// Returns how many bytes both pipes have given so far.
    pub fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    /// Waits until either pipe has output or ends, and handles that. Cancelling it loses nothing.
    pub async fn read_next(&mut self, watcher: &mut impl Watcher) {
        tokio::select! {
            read = self.stdout.read(&mut self.stdout_chunk), if self.stdout_open => {
                self.handle_stdout(read, watcher);
            }
            read = self.stderr.read(&mut self.stderr_chunk), if self.stderr_open => {
                self.handle_stderr(read);
            }
            else => {}
        }
    }

    /// Reads until both pipes have ended.
    pub async fn read_to_end(&mut self, watcher: &mut impl Watcher) {
        while self.is_open() {
            self.read_next(watcher).await;
        }
    }

    /// Handles what is in the pipes now, their end included, without waiting.
    pub fn drain(&mut self, watcher: &mut impl Watcher) {
        let limit = self.bytes_read + MAX_DRAIN_BYTES;
        while self.stdout_open && self.bytes_read < limit {
            let Some(read) = read_now(&self.stdout, &mut self.stdout_chunk) else {
                break;
            };
            self.handle_stdout(read, watcher);
        }
        let limit = self.bytes_read + MAX_DRAIN_BYTES;
        while self.stderr_open && self.bytes_read < limit {
            let Some(read) = read_now(&self.stderr, &mut self.stderr_chunk) else {
                break;
            };
            self.handle_stderr(read);
        }
    }

    /// Returns the start of standard output.
    pub fn stdout_head(&self) -> String {
        String::from_utf8_lossy(&self.stdout_head).into_owned()
    }

    /// Returns the end of standard error.
    pub fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(&self.stderr_tail).into_owned()
    }

    fn handle_stdout(&mut self, read: io::Result<usize>, watcher: &mut impl Watcher) {
        let Ok(count) = read else {
            self.abandon_stdout();
            return;
        };
        self.bytes_read += count;
        self.stdout_open = count > 0;
        self.partial_line
            .extend_from_slice(&self.stdout_chunk[..count]);
        loop {
            let next = if self.stdout_open {
                self.line_splitter.decode(&mut self.partial_line)
            } else {
                self.line_splitter.decode_eof(&mut self.partial_line)
            };
            match next {
                Ok(Some(line)) => {
                    let space = KEPT_BYTES.saturating_sub(self.stdout_head.len());
                    self.stdout_head
                        .extend(line.iter().chain(b"\n").take(space));
                    watcher.line(&line);
                }
                Ok(None) => break,
                Err(_) => {
                    self.abandon_stdout();
                    break;
                }
            }
        }
    }

    fn abandon_stdout(&mut self) {
        self.stdout_open = false;
        self.stdout_abandoned = true;
    }

    fn handle_stderr(&mut self, read: io::Result<usize>) {
        let count = read.unwrap_or(0);
        self.bytes_read += count;
        self.stderr_open = count > 0;
        self.stderr_tail
            .extend_from_slice(&self.stderr_chunk[..count]);
        // Trimming only now and then saves moving the bytes after every read.
        if self.stderr_tail.len() > 4 * KEPT_BYTES {
            self.stderr_tail
                .drain(..self.stderr_tail.len() - KEPT_BYTES);
        }
    }
}

/// Reads from a pipe, or returns `None` if it is empty and still open.
///
/// It asks the kernel. Tokio's `try_read` trusts what the runtime last saw, which may be stale.
fn read_now(pipe: &Receiver, chunk: &mut [u8]) -> Option<io::Result<usize>> {
    match rustix::io::retry_on_intr(|| rustix::io::read(pipe, &mut *chunk)) {
        Err(Errno::AGAIN) => None,
        read => Some(read.map_err(io::Error::from)),
    }
}
