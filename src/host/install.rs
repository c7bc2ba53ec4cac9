//! Getting one version of a host onto this machine, and confirming that it is that version.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::cache;
use super::catalog::HostFile;
use super::file::{Host, Package};
use super::npm::{self, Unavailable};
use super::spec::Release;
use super::template::fill;
use crate::files::{self, AtomicFolder, scratch::Scratch};
use crate::sandbox::{Command, Exit, Sandbox};

const VERSION_LIMIT: Duration = Duration::from_secs(120);

static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9]+\.[0-9]+\.[0-9]+(?:-[0-9A-Za-z.-]*[0-9A-Za-z])?").expect("a fixed pattern")
});

#[derive(Debug, Clone)]
pub struct Install {
    /// As the executable itself says.
    pub version: String,
    executable: PathBuf,
    /// The path that the user or PATH gave, which an updater may point elsewhere.
    entry: PathBuf,
    stamp: Option<Stamp>,
    readable: Vec<PathBuf>,
    /// Folders to put first on the host's PATH.
    companions: Vec<PathBuf>,
    env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

pub struct Installer<'a> {
    pub sandbox: &'a Sandbox,
    pub scratch: &'a Scratch,
    pub cancel: &'a CancellationToken,
}

pub fn package_of(file: &HostFile) -> Result<&Package> {
    let name = &file.name;
    let missing = || {
        Unavailable(format!(
            "{name} is not on npm; install it yourself, and use `{name}@installed`"
        ))
    };
    Ok(file.base.install.as_ref().ok_or_else(missing)?)
}

impl Installer<'_> {
    /// Turns `latest` into a version.
    pub fn resolve(&self, file: &HostFile, release: &Release) -> Result<Release> {
        match release {
            Release::Latest => Ok(Release::Exact(block_in_place(|| {
                npm::latest(&package_of(file)?.package, self.cancel)
            })?)),
            other => Ok(other.clone()),
        }
    }

    pub async fn obtain(&self, file: &HostFile, release: &Release) -> Result<Install> {
        let folder = cache::folder()?.join(&file.name);
        let (host, entry, folder) = match self.resolve(file, release)? {
            Release::Exact(version) => {
                package_of(file)?;
                let (host, _) = file.at(&version.to_string())?;
                let package = host.install.as_ref().context("no package")?;
                let folder = folder.join(version.to_string());
                let entry = self.fetch(
                    &folder,
                    &format!("{}@{version}", package.package),
                    &package.executable,
                )?;
                (host, entry, folder)
            }
            Release::Executable(path) if path.is_file() => {
                (file.base.clone(), path, folder.join("local"))
            }
            Release::Executable(path) => {
                bail!(Unavailable(format!("{} is not a file", path.display())))
            }
            Release::Installed | Release::Latest => {
                let absent = Unavailable(format!(
                    "`{}` is not on PATH; name a version of {}",
                    file.base.command, file.name
                ));
                (
                    file.base.clone(),
                    which::which(&file.base.command).map_err(|_| absent)?,
                    folder.join("local"),
                )
            }
        };
        let mut install = Install::at(entry, &host)?;
        if let Some(package) = &host.install {
            self.equip(&mut install, package, &folder).await?;
        }
        install.version = self.ask_version(&install, &[]).await?;
        Ok(install)
    }

    /// Adds what the host needs beside its own package.
    async fn equip(&self, install: &mut Install, package: &Package, folder: &Path) -> Result<()> {
        for companion in &package.companions {
            let shared = folder.with_file_name("companions");
            let program = self.fetch(
                &shared,
                &companion.package,
                std::slice::from_ref(&companion.executable),
            )?;
            install
                .companions
                .extend(program.parent().map(Path::to_owned));
        }
        if let Some(variable) = &package.unpack_variable {
            let of = files::digest([format!("{:?} {:?}", install.executable, install.stamp)]);
            let unpacked = folder.join(format!("unpacked-{}", &of[..12]));
            if let Some(making) = block_in_place(|| AtomicFolder::begin(&unpacked))? {
                install
                    .env
                    .insert(variable.clone(), making.staging.display().to_string());
                self.ask_version(install, std::slice::from_ref(&making.staging))
                    .await?;
                making.commit()?;
            }
            install
                .env
                .insert(variable.clone(), unpacked.display().to_string());
            install.readable.push(unpacked);
        }
        Ok(())
    }

    /// The executable of an npm package, which is installed unless it is there.
    fn fetch(&self, parent: &Path, spec: &str, patterns: &[String]) -> Result<PathBuf> {
        let folder = parent.join(format!(
            "npm-{}",
            &files::digest([spec, std::env::consts::ARCH])[..12]
        ));
        block_in_place(|| {
            if let Some(making) = AtomicFolder::begin(&folder)? {
                tracing::info!("Installing {spec}");
                npm::install(spec, &making.staging, self.cancel)?;
                // npm ignores a platform package that it fails to download.
                find_executable(&making.staging, patterns)
                    .with_context(|| format!("{spec} is incomplete"))?;
                making.commit()?;
            }
            find_executable(&folder, patterns)
        })
    }

    async fn ask_version(&self, install: &Install, also_writable: &[PathBuf]) -> Result<String> {
        let room = self.scratch.child()?;
        let mut command = install.command(self.sandbox, &room)?;
        command.args.push("--version".into());
        command.access.writable.extend_from_slice(also_writable);
        let ended = self
            .sandbox
            .run(command, VERSION_LIMIT, self.cancel)
            .await?;
        ensure!(
            ended.exit == Exit::Code(0),
            "`--version` {}: {}",
            ended.exit,
            ended.error_line()
        );
        let version = VERSION
            .find(&ended.stdout)
            .context("`--version` printed no version")?;
        Ok(version.as_str().to_owned())
    }
}

fn find_executable(folder: &Path, patterns: &[String]) -> Result<PathBuf> {
    let os = if cfg!(target_os = "macos") {
        "darwin"
    } else {
        std::env::consts::OS
    };
    let arch = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "x64"
    };
    for pattern in patterns {
        let found = files::matching(
            &folder.join("node_modules"),
            &fill(pattern, &[("os", os), ("arch", arch)]),
        )?;
        if let Some(path) = found.into_iter().find(|path| path.is_file()) {
            return Ok(path);
        }
    }
    bail!("it has no executable for this platform; `skill-canary hosts prune` clears the cache")
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
        })
    }
}

impl Install {
    fn at(entry: PathBuf, host: &Host) -> Result<Self> {
        let executable = entry.canonicalize()?;
        // A wrapper may call a cached host, and a script needs the packages around it.
        let mut readable = vec![executable.clone(), cache::folder()?];
        readable.extend(
            executable
                .ancestors()
                .filter(|folder| folder.ends_with("node_modules"))
                .last()
                .map(Path::to_owned),
        );
        // A host with an installer of its own keeps its files beside its executable.
        readable.extend(
            executable
                .parent()
                .filter(|_| host.install.is_none())
                .map(Path::to_owned),
        );
        let stamp = Stamp::of(&entry);
        Ok(Self {
            version: String::new(),
            executable,
            entry,
            stamp,
            readable,
            companions: Vec::new(),
            env: BTreeMap::new(),
        })
    }

    /// True where the executable is no longer the one whose version was confirmed.
    pub fn has_changed(&self) -> bool {
        Stamp::of(&self.entry) != self.stamp
    }

    /// The host with no arguments, in a room of its own.
    pub fn command(&self, sandbox: &Sandbox, room: &Scratch) -> Result<Command> {
        let mut command = sandbox.command(&self.executable, room, &self.companions)?;
        command.access.readable.extend_from_slice(&self.readable);
        command.env.extend(self.env.clone());
        Ok(command)
    }
}
