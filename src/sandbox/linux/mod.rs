//! Linux: namespaces at `full`; Landlock, seccomp and a subreaper at `partial`.

mod landlock;
mod mediator;
mod namespaces;
mod seccomp;

use std::io;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use rustix::process::{
    DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions, getegid, geteuid, getpid,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Access, Command, spawner};
use crate::verdict::codes::Confinement;

pub const LEVELS: &[Confinement] = &[Confinement::Full, Confinement::Partial];

pub struct Confiner {
    level: Confinement,
    user: Uid,
    group: Gid,
}

impl Confiner {
    /// Done once, in the spawner, for all shims to inherit.
    pub fn prepare(level: Confinement) -> Result<Self> {
        if level != Confinement::Unconfined {
            seccompiler::apply_filter(&seccomp::for_both_levels()?).context("no seccomp")?;
        }
        Ok(Self {
            level,
            user: geteuid(),
            group: getegid(),
        })
    }

    /// `None` in the new shim.
    pub fn fork(&self) -> Result<Option<Pid>> {
        match self.level {
            Confinement::Full => namespaces::fork().context("no user namespaces"),
            Confinement::Partial | Confinement::Unconfined => Ok(spawner::plain_fork()?),
        }
    }

    /// Prepares this process to supervise, and returns what starts the command confined.
    pub fn enter(&self, command: &Command) -> Result<(std::process::Command, Option<TcpListener>)> {
        let (level, access) = (self.level, &command.access);
        let (mut listener, mut restrictions) = (None, None);
        match level {
            Confinement::Full => {
                listener = namespaces::enter(access, self.user, self.group)
                    .context("no user namespaces")?
            }
            Confinement::Partial => {
                let rules = landlock::rules(access)
                    .context("no Landlock with network rules (Linux 6.7)")?;
                restrictions = Some((rules, seccomp::for_partial(access.network)?));
                mediator::start(access).context("no seccomp notifications")?;
            }
            Confinement::Unconfined => {}
        }
        rustix::process::set_child_subreaper(Some(getpid()))?;
        // Keeps the command out of this process's memory and descriptors.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let mut starter = std::process::Command::new(&command.program);
        let confine = move || -> io::Result<()> {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if level != Confinement::Unconfined {
                drop_privileges()?;
            }
            let Some((rules, filter)) = restrictions.take() else {
                return Ok(());
            };
            rules.restrict_self().map_err(io::Error::other)?;
            seccompiler::apply_filter(&filter).map_err(io::Error::other)
        };
        // SAFETY: the only lock that the forked child takes is the allocator's, which the C library resets.
        unsafe { starter.pre_exec(confine) };
        Ok((starter, listener))
    }
}

/// Root would otherwise read the harness's environment, where the key is.
fn drop_privileges() -> io::Result<()> {
    let none = CapabilitySet::empty();
    rustix::thread::set_no_new_privs(true)?;
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?)
}

pub fn can_nest() -> bool {
    landlock::is_available()
}

pub fn nest(access: &Access) -> Result<()> {
    landlock::nested_rules(access)?.restrict_self()?;
    Ok(())
}

/// Orphans become this process's children, so killing children until there are none ends the whole tree.
pub fn end_descendants() {
    while rustix::process::wait(WaitOptions::NOHANG).is_ok() {
        let children = std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| {
                let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
                let stat = std::fs::read(entry.path().join("stat")).ok()?;
                let stat = String::from_utf8_lossy(&stat);
                let parent = stat
                    .rsplit_once(')')?
                    .1
                    .split_whitespace()
                    .nth(1)?
                    .parse()
                    .ok();
                (parent == Some(getpid().as_raw_pid())).then_some(pid)
            });
        for child in children.collect::<Vec<_>>() {
            let _ = rustix::process::kill_process_group(child, Signal::KILL);
            let _ = rustix::process::kill_process(child, Signal::KILL);
            let _ = rustix::process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}
