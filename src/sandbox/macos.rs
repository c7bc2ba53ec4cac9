//! macOS: `sandbox-exec`. It has no namespaces, so its level is `partial`.

use std::net::TcpListener;

use anyhow::{Result, bail};
use rustix::process::Pid;

use super::{Access, Command, seatbelt, spawner};
use crate::verdict::codes::Confinement;

pub const LEVELS: &[Confinement] = &[Confinement::Partial];

pub struct Confiner(Confinement);

impl Confiner {
    pub fn prepare(level: Confinement) -> Result<Self> {
        Ok(Self(level))
    }

    pub fn fork(&self) -> Result<Option<Pid>> {
        Ok(spawner::plain_fork()?)
    }

    pub fn enter(&self, command: &Command) -> Result<(std::process::Command, Option<TcpListener>)> {
        match self.0 {
            Confinement::Full => bail!("only Linux has namespaces"),
            Confinement::Unconfined => Ok((std::process::Command::new(&command.program), None)),
            Confinement::Partial => {
                let mut starter = std::process::Command::new("/usr/bin/sandbox-exec");
                starter
                    .args(seatbelt::arguments(&command.access))
                    .arg(&command.program);
                Ok((starter, None))
            }
        }
    }
}

pub fn can_nest() -> bool {
    false
}

pub fn nest(_: &Access) -> Result<()> {
    bail!("a sandbox cannot start inside another here")
}

/// There is no subreaper, so only the command's process group is ended.
pub fn end_descendants() {}
