//! The harness's view of what the sandbox refuses a command.
//!
//! The shim hands over descriptors that the harness can read at any moment. A refusal is there
//! before the refused call returns, so it is never taken for part of what the command did later.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use crate::verdict::codes::Confinement;
use crate::verdict::timeline::Refusal;

/// Both counters stand well within this much of the start of their files.
const COUNTER_BYTES: usize = 2048;

/// Tells what a command has been refused since the last look.
#[derive(Debug, Default)]
pub enum RefusalWatch {
    /// The level sees no refusals, or the command has the network.
    #[default]
    Blind,
    /// At `full`: `/proc/net/snmp` and `snmp6` of the command's network namespace.
    Counters { files: Vec<File>, count: u64 },
    /// At `partial`: a pipe that does not block, with a byte from the shim for each refusal.
    Pipe(File),
}

impl RefusalWatch {
    /// `descriptors` are those that the shim sent for this.
    pub(super) fn new(level: Confinement, descriptors: Vec<OwnedFd>) -> Self {
        let mut files: Vec<File> = descriptors.into_iter().map(File::from).collect();
        match level {
            Confinement::Full => Self::Counters { files, count: 0 },
            Confinement::Partial => files.pop().map_or(Self::Blind, Self::Pipe),
            Confinement::Unconfined => Self::Blind,
        }
    }

    /// Returns the first refusal since the last look, if there was one.
    pub fn take_new(&mut self) -> Option<Refusal> {
        match self {
            Self::Blind => None,
            Self::Counters { files, count } => {
                let before = *count;
                *count = before.max(files.iter().filter_map(read_counter).sum());
                (*count > before).then_some(Refusal::Network)
            }
            Self::Pipe(pipe) => {
                let mut bytes = Vec::new();
                // This ends in an error once the pipe is empty, and keeps what it has read.
                let _ = pipe.read_to_end(&mut bytes);
                Refusal::from_repr(*bytes.first()?)
            }
        }
    }
}

fn read_counter(file: &File) -> Option<u64> {
    let mut start = [0; COUNTER_BYTES];
    let length = file.read_at(&mut start, 0).ok()?;
    packets_without_route(str::from_utf8(&start[..length]).ok()?)
}

/// Reads the kernel's count of connections and packets that had no route. For IPv4 it has a row of
/// names above a row of values, and for IPv6 a name and a value on each line.
fn packets_without_route(text: &str) -> Option<u64> {
    let mut lines = text.lines();
    if let Some(value) = lines
        .clone()
        .find_map(|line| line.strip_prefix("Ip6OutNoRoutes"))
    {
        return value.trim().parse().ok();
    }
    let (names, values) = (lines.next()?.split(' '), lines.next()?.split(' '));
    let (_, value) = names.zip(values).find(|(name, _)| *name == "OutNoRoutes")?;
    value.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_read_in_both_of_the_kernels_forms() {
        let ipv4 = "Ip: OutDiscards OutNoRoutes ReasmTimeout\nIp: 1 2 3\nIcmp: InMsgs\nIcmp: 4\n";
        let ipv6 = "Ip6InNoRoutes   \t5\nIp6OutNoRoutes  \t6\n";
        assert_eq!(packets_without_route(ipv4), Some(2));
        assert_eq!(packets_without_route(ipv6), Some(6));
        assert_eq!(packets_without_route(""), None);
    }
}
