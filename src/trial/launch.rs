//! Starting a host in a fresh room, behind a gateway of its own, and waiting for its end.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::keep::Kept;
use super::repository::Repository;
use super::target::{Line, Target};
use super::witness::Witnesses;
use super::{Bench, Observation, Obstacle, workspace};
use crate::case::Case;
use crate::files::scratch::Scratch;
use crate::files::tree::Tree;
use crate::gateway::script::Script;
use crate::gateway::wire::{Terms, Wire};
use crate::gateway::{Backend, Gateway};
use crate::host::calls::{Subject, Surroundings};
use crate::host::install::Install;
use crate::host::log::Log;
use crate::host::template::{fill, fill_value, overlay};
use crate::sandbox::{Command, Network, Watcher};
use crate::verdict::codes::{Confinement, Layout, Mode, Reason};
use crate::verdict::evidence::{Question, Turn};

/// For a rehearsal on a host that has no default.
const SCRIPTED_MODEL: &str = "scripted";

pub struct Task<'a> {
    pub question: Question,
    pub prompt: &'a str,
    pub case: Option<&'a Case>,
    /// With none, the trial is live.
    pub script: Option<Script>,
}

/// What a host left behind. It goes away with this.
pub struct Finished {
    pub workspace: PathBuf,
    pub log: Log,
    pub kept: Kept,
    _room: Scratch,
}

struct Following<'a> {
    log: Log,
    target: &'a Target,
    subject: &'a Subject,
    gateway: Option<&'a Gateway>,
    kept: &'a Kept,
}

impl Watcher for Following<'_> {
    fn line(&mut self, line: &[u8]) {
        self.kept.append("log.jsonl", line);
        self.log
            .read_line(line, &self.target.host.log, &self.subject.bodies);
    }

    fn is_done(&self) -> bool {
        let wire = self.gateway.map(Gateway::wire);
        wire.as_ref().is_some_and(|wire| wire.halted.is_some())
            || (self.log.end.is_some() && wire.is_none_or(|wire| wire.in_flight == 0))
    }
}

impl Bench {
    pub async fn launch(&self, target: &Target, task: Task<'_>) -> (Observation, Option<Finished>) {
        let mode = if task.script.is_some() {
            Mode::Scripted
        } else {
            Mode::Live
        };
        let question = task.question.clone();
        let launched = match &target.install {
            Ok(install) if install.has_changed() => Err(Obstacle::new(
                Reason::VersionDiffers,
                "its executable has changed",
            )),
            Ok(install) => self
                .try_launch(target, install, task)
                .await
                .map_err(|error| Obstacle::new(Reason::LaunchFailed, error)),
            Err(obstacle) => Err(obstacle.clone()),
        };
        match launched {
            Ok((observation, finished)) => (observation, Some(finished)),
            Err(obstacle) => (Observation::blocked(mode, question, obstacle), None),
        }
    }

    async fn try_launch(
        &self,
        target: &Target,
        install: &Install,
        task: Task<'_>,
    ) -> Result<(Observation, Finished)> {
        let room = self
            .scratch
            .child()
            .context("cannot make a temporary folder")?;
        let kept = Kept::new(self.keep.as_deref(), target, task.case)?;
        let mut command = install.command(&self.sandbox, &room)?;
        let workspace = command.folder.clone();
        let subject = if matches!(task.question, Question::Baseline(_)) {
            Arc::default()
        } else {
            self.subject.clone()
        };
        let plugin = room.path().join("plugin");
        let is_wanted =
            self.subject.runs_git || self.sandbox.confinement == Confinement::Unconfined;
        let repository = is_wanted
            .then(|| Repository::lend(&workspace, self.subject.runs_git))
            .transpose()?;
        let given = task
            .case
            .map(|case| &case.workspace)
            .cloned()
            .unwrap_or_default();
        given.write(&workspace)?;
        let surroundings = subject.surroundings(&target.host, task.prompt, &given);
        let skill_root =
            workspace::install_skills(&subject.collection, target, &workspace, &plugin)?;
        command
            .access
            .readable
            .extend((target.layout == Layout::Plugin).then(|| plugin.clone()));
        task.prompt.clone_into(&mut command.stdin);

        let script = task.script.clone().map(|script| Script {
            workspace: workspace.clone(),
            skill_root: skill_root.clone(),
            ..script
        });
        let gateway = self.gateway_for(target, &task, script, &subject, &surroundings, &kept)?;
        let outer_listener = gateway
            .as_ref()
            .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .transpose()?;
        command.access.network = match &outer_listener {
            Some(listener) => Network::Gateway(listener.local_addr()?.port()),
            None => Network::Open,
        };
        self.configure(&mut command, target, gateway.as_deref(), &plugin)?;

        let mut process = self.sandbox.spawn(command).await?;
        let listener = process.listener.take().or(outer_listener);
        let serving = gateway.clone().zip(listener).map(|(gateway, listener)| {
            AbortOnDropHandle::new(tokio::spawn(gateway.serve(listener)))
        });
        let mut following = Following {
            log: Log::default(),
            target,
            subject: &subject,
            gateway: gateway.as_deref(),
            kept: &kept,
        };
        let ended = process
            .wait(self.timeout(task.case), &self.cancel, &mut following)
            .await;
        let log = following.log;
        drop(serving);

        let wire = gateway.as_deref().map(Gateway::wire);
        let witnesses = Witnesses {
            task: &task,
            subject: &subject,
            surroundings: &surroundings,
            install,
            wire: wire.as_deref(),
            log: &log,
            ended: &ended,
        };
        let mut observation = witnesses.observation();
        drop(wire);
        observation.evidence.obstacle = room
            .is_full()
            .then_some(Reason::DiskFull)
            .or(observation.evidence.obstacle);
        observation.detail = observation
            .detail
            .map(|detail| kept.public(&detail, &[task.prompt, &room.path().to_string_lossy()]));
        if self.keep.is_some() || task.case.is_some_and(|case| case.work().is_asked_for()) {
            let artifacts = task.case.map_or(&[][..], |case| &case.artifacts);
            if workspace::make_inert(&workspace, &skill_root, &subject.collection, artifacts)
                .is_err()
            {
                observation.evidence.turn = Turn::Unfinished(Reason::OutputLimit);
                observation.detail =
                    Some("the workspace is too large or too deep to be judged".into());
            } else {
                repository.into_iter().for_each(Repository::take_back);
                kept.save_folder("workspace", &workspace);
            }
            kept.save("stderr.txt", ended.stderr.as_bytes());
        }
        Ok((
            observation,
            Finished {
                workspace,
                log,
                kept,
                _room: room,
            },
        ))
    }

    /// None in direct mode.
    fn gateway_for(
        &self,
        target: &Target,
        task: &Task,
        script: Option<Script>,
        subject: &Arc<Subject>,
        surroundings: &Surroundings,
        kept: &Kept,
    ) -> Result<Option<Arc<Gateway>>> {
        let backend = match (script, &target.line) {
            (Some(script), _) => Backend::Scripted(script),
            (None, Line::Gateway { upstream, .. }) => Backend::Forward(upstream.clone()),
            (None, Line::Direct { .. }) => return Ok(None),
            (None, Line::None) => anyhow::bail!("there is no key"),
        };
        let terms = Terms {
            prompt: task.prompt.to_owned(),
            surroundings: surroundings.clone(),
            routing: task.case.map(|case| case.routing.clone()),
            ends_early: task.case.is_some_and(|case| case.ends_early),
            max_turns: self.max_turns,
        };
        let wire = Wire::new(subject.clone(), target.host.clone(), terms);
        let provider = target
            .host
            .provider
            .clone()
            .context("this host takes no gateway")?;
        let kept = kept.clone();
        let keep_request =
            move |number, body: &[u8]| kept.save(&format!("request-{number:03}.json"), body);
        Ok(Some(Gateway::new(
            provider,
            backend,
            wire,
            Box::new(keep_request),
        )))
    }

    /// Joins the parts of the host file that apply, over the user's own variables and settings.
    fn configure(
        &self,
        command: &mut Command,
        target: &Target,
        gateway: Option<&Gateway>,
        plugin: &Path,
    ) -> Result<()> {
        let (launch, provider) = (&target.host.launch, target.host.provider.as_ref());
        let model = target.model.as_deref().or(provider
            .is_some_and(|provider| provider.needs_model)
            .then_some(SCRIPTED_MODEL));
        let is_confined = self.sandbox.confinement != Confinement::Unconfined;
        let parts = [
            if gateway.is_some() {
                &launch.gateway
            } else {
                &launch.direct
            },
            if is_confined {
                &launch.confined
            } else {
                &launch.unconfined
            },
            if model.is_some() {
                &launch.model
            } else {
                &None
            },
            if target.layout == Layout::Plugin {
                &launch.plugin
            } else {
                &None
            },
        ];
        let url = match command.access.network {
            Network::Gateway(port) => format!("http://127.0.0.1:{port}"),
            Network::Closed | Network::Open => String::new(),
        };
        let ours = std::mem::replace(&mut command.env, target.env.clone());
        let fillings = [
            ("url", url.as_str()),
            ("key", gateway.map_or("", |gateway| &gateway.placeholder)),
            ("model", model.unwrap_or_default()),
            ("max_turns", &self.max_turns.to_string()),
            ("home", &ours["HOME"]),
            ("tmp", &ours["TMPDIR"]),
            ("workspace", &ours["PWD"]),
            ("plugin", &plugin.to_string_lossy()),
        ];
        let mut files: BTreeMap<_, _> = launch
            .settings_file
            .iter()
            .zip(target.settings.clone())
            .collect();
        command.env.extend(ours.clone());
        for part in std::iter::once(&launch.always).chain(parts.into_iter().flatten()) {
            command
                .args
                .extend(part.args.iter().map(|arg| fill(arg, &fillings)));
            command.env.extend(
                part.env
                    .iter()
                    .map(|(name, value)| (name.clone(), fill(value, &fillings))),
            );
            for (path, table) in &part.files {
                overlay(
                    files.entry(path).or_insert(Value::Null),
                    &fill_value(table, &fillings),
                );
            }
        }
        match (gateway, &target.line) {
            // Which variable it is can change the host's default model, so the user's is kept.
            (Some(gateway), Line::Gateway { variable, .. }) => command
                .env
                .extend([(variable.clone(), gateway.placeholder.clone())]),
            (Some(gateway), _) => command.env.extend(provider.map(|provider| {
                (
                    provider.key_variables[0].clone(),
                    gateway.placeholder.clone(),
                )
            })),
            (None, Line::Direct { env, .. }) => {
                command.access.readable.extend(
                    env.values()
                        .map(PathBuf::from)
                        .filter(|path| path.is_absolute() && path.is_file()),
                );
                command.env.extend(env.clone());
            }
            (None, _) => {}
        }
        let mut home = Tree::default();
        for (path, table) in files {
            home.insert(
                path,
                if path.ends_with(".toml") {
                    toml::to_string(&table)?
                } else {
                    table.to_string()
                },
            );
        }
        Ok(home.write(Path::new(&ours["HOME"]))?)
    }
}
