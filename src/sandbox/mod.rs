//! Confinement and the process tree.
//!
//! Every host and verifier is started by a shim, which the spawner forks. The shim confines the
//! command, and ends all that the command started when it exits or when the harness goes away.

mod descriptors;
mod process;
pub mod shim;
pub mod spawner;
mod toolchain;

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "macos.rs"]
mod platform;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::files::scratch::Scratch;
use crate::verdict::codes::Confinement;
pub use process::{Exit, Process, ProcessOutput, Watcher};
use spawner::Spawner;
use toolchain::Toolchain;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// All of its environment.
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
    #[serde(skip)]
    pub stdin: String,
    pub access: Access,
}

/// Nothing else is there for a confined command.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Access {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Kept out, also where they lie in a readable folder. What is named below them is let in.
    pub hidden: Vec<PathBuf>,
    pub network: Network,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    Closed,
    /// This port on loopback.
    Gateway(u16),
    Open,
}

#[derive(Debug)]
pub struct Sandbox {
    pub confinement: Confinement,
    /// This binary.
    pub shim: PathBuf,
    spawner: Spawner,
    toolchain: Toolchain,
    hidden: Vec<PathBuf>,
}

impl Sandbox {
    /// Takes the strongest level that works here, unless one is asked for.
    pub async fn new(
        asked: Option<Confinement>,
        let_in: &[PathBuf],
        private: &[PathBuf],
        scratch: &Scratch,
    ) -> Result<Self> {
        let shim = std::env::current_exe()
            .and_then(|path| path.canonicalize())
            .context("cannot find this program's file")?;
        // The binary holds the built-in canaries' solutions.
        let own = [
            std::env::home_dir(),
            Some(std::env::temp_dir()),
            Some(shim.clone()),
        ];
        let hidden = own
            .iter()
            .flatten()
            .chain(private)
            .filter_map(|path| path.canonicalize().ok());
        let hidden: Vec<_> = hidden
            .filter(|path| !toolchain::holds_system_folder(path))
            .collect();
        let mut toolchain = Toolchain::find(&hidden);
        toolchain.readable.extend_from_slice(let_in);
        let mut refusals = String::new();
        for &level in asked
            .as_ref()
            .map_or(platform::LEVELS, std::slice::from_ref)
        {
            let spawner = Spawner::start(&shim, level).context("cannot start the sandbox")?;
            let (shim, toolchain, hidden) = (shim.clone(), toolchain.clone(), hidden.clone());
            let sandbox = Self {
                confinement: level,
                shim,
                spawner,
                toolchain,
                hidden,
            };
            let room = scratch.child()?;
            let mut nothing = sandbox.command(Path::new("/bin/sh"), &room, &[])?;
            nothing.args = vec!["-c".into(), ":".into()];
            match sandbox
                .run(nothing, Duration::from_secs(60), &CancellationToken::new())
                .await
            {
                Ok(ended) if ended.exit == Exit::Code(0) => return Ok(sandbox),
                Ok(ended) => {
                    refusals += &format!(
                        "\n  {level}: a shell {}: {}",
                        ended.exit,
                        ended.error_line()
                    )
                }
                Err(error) => refusals += &format!("\n  {level}: {error:#}"),
            }
        }
        bail!(
            "this machine cannot confine a host:{refusals}\nIn a machine that you can throw away, pass --unconfined"
        )
    }

    /// A command with a bare environment, and a fresh home, temp folder and workspace in `room`.
    pub fn command(
        &self,
        program: &Path,
        room: &Scratch,
        first_on_path: &[PathBuf],
    ) -> Result<Command> {
        let folder = room.folder("workspace")?;
        let (home, temp) = (room.folder("home")?, room.folder("tmp")?);
        let path = std::env::join_paths(first_on_path.iter().chain(&self.toolchain.path))?;
        let places = [
            ("HOME", home.as_os_str()),
            ("TMPDIR", temp.as_os_str()),
            ("PWD", folder.as_os_str()),
            ("PATH", &path),
        ];
        let mut env = self.toolchain.env.clone();
        env.extend(
            places.map(|(name, value)| (name.to_owned(), value.to_string_lossy().into_owned())),
        );
        env.extend(
            [("LANG", "C.UTF-8"), ("TERM", "dumb")]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        let access = Access {
            readable: self.toolchain.readable.clone(),
            writable: vec![folder.clone(), home, temp],
            hidden: self.hidden.clone(),
            network: Network::Closed,
        };
        Ok(Command {
            program: program.to_owned(),
            env,
            folder,
            access,
            ..Command::default()
        })
    }

    /// Runs a command to its end, keeping the start of its output.
    pub async fn run(
        &self,
        command: Command,
        limit: Duration,
        cancel: &CancellationToken,
    ) -> Result<ProcessOutput> {
        Ok(self
            .spawn(command)
            .await?
            .wait(limit, cancel, &mut ())
            .await)
    }

    /// A script that runs its arguments with no access but to the current folder and the toolchain.
    /// A verifier starts the agent's code through it. None where sandboxes do not nest.
    pub fn nested_script(&self) -> Result<Option<String>> {
        if self.confinement == Confinement::Unconfined || !platform::can_nest() {
            return Ok(None);
        }
        let access = Access {
            readable: self.toolchain.readable.clone(),
            hidden: vec![self.shim.clone()],
            ..Access::default()
        };
        let words = [
            &*self.shim.to_string_lossy(),
            shim::NEST,
            &serde_json::to_string(&access)?,
        ]
        .map(str::to_owned);
        Ok(Some(format!(
            "#!/bin/sh\nexec {} \"$@\"\n",
            shlex::try_join(words.iter().map(String::as_str))?
        )))
    }
}
