//! From a choice of host to a target: its key found, its version resolved, its package installed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::credentials::{self, variable};
use super::matrix::Choice;
use crate::files;
use crate::gateway::budget::Budget;
use crate::host::install::{Install, Installer};
use crate::host::npm::Unavailable;
use crate::host::spec::Release;
use crate::trial::target::{Line, Target};
use crate::trial::{Bench, Obstacle};
use crate::verdict::codes::{Confinement, Layout, Mode, Reason};

pub struct Outfitter<'a> {
    pub bench: &'a Bench,
    pub mode: Mode,
    pub layout: Layout,
    pub pass_env: Vec<String>,
    pub budget: Arc<Budget>,
    pub retries: u32,
    /// What `latest` means in this run, by host.
    pub latest: BTreeMap<String, String>,
    /// For `--dry-run`: resolve versions, and install nothing.
    pub is_dry: bool,
}

impl Outfitter<'_> {
    pub async fn targets(&mut self, choices: &[Choice<'_>]) -> Result<Vec<Target>> {
        let mut targets: Vec<Target> = Vec::new();
        for choice in choices {
            let target = self.target(choice).await?;
            // `latest` is often also named by its number.
            let is_twin =
                |other: &Target| (other.label(), &other.digest) == (target.label(), &target.digest);
            if !targets.iter().any(is_twin) {
                targets.push(target);
            }
        }
        Ok(targets)
    }

    pub async fn target(&mut self, choice: &Choice<'_>) -> Result<Target> {
        let entry = &choice.entry;
        let is_exposed = choice.direct || self.bench.sandbox.confinement == Confinement::Unconfined;
        ensure!(
            entry.is_trusted || !is_exposed || (entry.env.is_empty() && entry.settings.is_none()),
            "in direct or unconfined mode, the config's `env` and `settings` could move your key or run a program. If you trust it, pass --trust"
        );
        let line = match self.mode {
            // A scripted command reads no key.
            Mode::Scripted => Ok(Line::None),
            Mode::Live => credentials::line(choice, &self.budget, self.retries)?,
        };
        let mut release = choice.release.clone();
        let install = match &line {
            _ if self.bench.subject.collection.fault().is_some()
                && self.bench.stops_at_red_manifest =>
            {
                Err(Obstacle::new(Reason::LaunchFailed, ""))
            }
            Err(obstacle) if !self.is_dry => {
                release = self.known_latest(choice)?.unwrap_or(release);
                Err(obstacle.clone())
            }
            _ => match self.install(choice, &mut release).await {
                Err(error) if error.is::<Unavailable>() => return Err(error),
                Err(_) if self.bench.cancel.is_cancelled() => {
                    Err(Obstacle::new(Reason::Interrupted, ""))
                }
                Err(error) => Err(Obstacle::new(Reason::InstallFailed, error)),
                Ok(install) => install,
            },
        };
        let version = install
            .as_ref()
            .map_or(release.to_string(), |install| install.version.clone());
        let (host, file_digest) = choice.file.at(&version)?;
        let mut env = entry.env.clone();
        env.extend(
            self.pass_env
                .iter()
                .filter_map(|name| Some((name.clone(), variable(name)?))),
        );
        let settings = entry.settings.clone().map(serde_json::Value::Object);
        // A passed variable counts by its name: its value may be a secret.
        let digest = files::digest([
            file_digest,
            serde_json::json!([entry.env, settings, self.pass_env]).to_string(),
        ]);
        Ok(Target {
            name: choice.file.name.clone(),
            version,
            version_asked: choice.release.to_string(),
            digest,
            model: choice.model.clone(),
            env,
            settings,
            layout: if host.launch.plugin.is_some() {
                self.layout
            } else {
                Layout::Project
            },
            line: line.unwrap_or(Line::None),
            is_direct: choice.direct,
            host: Arc::new(host),
            install,
        })
    }

    fn known_latest(&self, choice: &Choice) -> Result<Option<Release>> {
        self.latest
            .get(&choice.file.name)
            .filter(|_| choice.release == Release::Latest)
            .map(|version| version.parse())
            .transpose()
    }

    /// Leaves in `release` what `latest` turned out to be.
    async fn install(
        &mut self,
        choice: &Choice<'_>,
        release: &mut Release,
    ) -> Result<Result<Install, Obstacle>> {
        let installer = Installer {
            sandbox: &self.bench.sandbox,
            scratch: &self.bench.scratch,
            cancel: &self.bench.cancel,
        };
        if *release == Release::Latest {
            *release = self
                .known_latest(choice)?
                .map_or_else(|| installer.resolve(choice.file, release), Ok)?;
            self.latest
                .insert(choice.file.name.clone(), release.to_string());
        }
        if self.is_dry {
            return Ok(Err(Obstacle::new(Reason::LaunchFailed, "")));
        }
        let install = installer.obtain(choice.file, release).await?;
        Ok(match release {
            Release::Exact(version) if version.to_string() != install.version => {
                Err(Obstacle::new(
                    Reason::VersionDiffers,
                    format!("it says that it is {}", install.version),
                ))
            }
            _ => Ok(install),
        })
    }
}
