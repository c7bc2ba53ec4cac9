//! `hosts list`, `install`, `test` and `prune`.

use anyhow::{Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global, Live};
use super::output::{self, Exit};
use super::workshop::{Workshop, with_trials};
use crate::campaign::{controls, matrix};
use crate::files::text::comma_separated;
use crate::host::cache;
use crate::host::spec::{HostSpec, Release};
use crate::report::terminal::columns;
use crate::report::words::mark;
use crate::verdict::codes::{Mode, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the known hosts, and their cached versions
    #[command(after_help = "Example:\n  skill-canary hosts list")]
    List,
    /// Install hosts from npm now, not at first use
    #[command(after_help = "Example:\n  skill-canary hosts install claude-code@2.1.358 codex")]
    Install(Args),
    /// Prove a host file on the real host, with launches whose right answer is known
    #[command(after_help = "Example:\n  skill-canary hosts test gemini-cli@latest")]
    Test(Args),
    /// Remove hosts from the cache
    #[command(after_help = "Example:\n  skill-canary hosts prune codex@0.172.0")]
    Prune {
        /// NAME[@VERSION] [default: all]
        #[arg(value_name = "HOST")]
        hosts: Vec<HostSpec>,
    },
}

#[derive(clap::Args)]
pub struct Args {
    /// NAME[@VERSION] or NAME=PATH [default: the config's]
    #[arg(value_name = "HOST")]
    hosts: Vec<HostSpec>,
    /// The model to name; hosts offer other tools to other models
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    trials: args::Trials,
}

pub fn run(global: &Global, command: &Command) -> Result<Exit> {
    match command {
        Command::List => list(global),
        Command::Install(args) => {
            with_trials(async |cancel| install_and_test(global, args, false, cancel).await)
        }
        Command::Test(args) => {
            with_trials(async |cancel| install_and_test(global, args, true, cancel).await)
        }
        Command::Prune { hosts } => prune(global, hosts),
    }
}

fn list(global: &Global) -> Result<Exit> {
    let project = global.project_for_hosts()?;
    let (mut hosts, mut rows) = (
        Vec::new(),
        vec![["host", "npm package", "proven on", "cached", ""].map(String::from)],
    );
    for file in project.catalog.0.values() {
        let (host, cached) = (&file.base, cache::versions(&file.name)?);
        let package = host.install.as_ref().map(|install| install.package.clone());
        let remarks = [
            host.provider.is_none().then(|| "needs --direct".to_owned()),
            host.note.clone(),
            file.path
                .as_ref()
                .map(|path| format!("from {}", path.display())),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        hosts.push(json!({"name": file.name, "title": host.title, "package": package, "tested": host.tested, "cached": cached, "note": remarks}));
        rows.push([
            file.name.clone(),
            package.unwrap_or("none".into()),
            host.tested.clone().unwrap_or("none".into()),
            comma_separated(cached),
            remarks,
        ]);
    }
    output::show(global.json, &json!({"hosts": hosts}), &columns(rows))?;
    Ok(Exit::Held)
}

async fn install_and_test(
    global: &Global,
    args: &Args,
    with_controls: bool,
    cancel: CancellationToken,
) -> Result<Exit> {
    let (project, live) = (global.project_for_hosts()?, Live::default());
    let named = args::Hosts {
        hosts: args.hosts.clone(),
        models: args.models.clone(),
        layout: None,
    };
    let choices = matrix::choose(
        &project,
        &args::asked(&args::Source::default(), &named, &live),
        Mode::Scripted,
    )?;
    let collection = args::Source {
        starter: true,
        collection: None,
    }
    .load(&project)?;
    let workshop =
        Workshop::open(global, &project, collection, &args.trials, &live, cancel).await?;
    let (mut hosts, mut text, mut outcomes) = (Vec::new(), String::new(), Vec::new());
    for target in workshop
        .outfitter(Mode::Scripted, &named)
        .targets(&choices)
        .await?
    {
        let (outcome, state) = match &target.install {
            Ok(_) => (Outcome::Held, "installed".to_owned()),
            Err(obstacle) => (
                Outcome::Undecided,
                format!("{}: {}", obstacle.reason, obstacle.detail),
            ),
        };
        text += &format!("{} {}: {state}\n", mark(outcome), target.label());
        let controls = if with_controls && outcome == Outcome::Held {
            controls::run(&workshop.bench, &target).await
        } else {
            Vec::new()
        };
        for control in &controls {
            let seen = if control.outcome == Outcome::Held {
                String::new()
            } else {
                format!(": saw {}", control.seen)
            };
            text += &format!("  {} {}{seen}\n", mark(control.outcome), control.control);
        }
        let outcome = Outcome::overall(
            controls
                .iter()
                .map(|control| control.outcome)
                .chain([outcome]),
        );
        hosts.push(json!({"host": target.name, "host_version": target.version, "outcome": outcome, "install": state, "controls": controls}));
        outcomes.push(outcome);
    }
    output::show(global.json, &json!({"hosts": hosts}), &text)?;
    Ok(Outcome::overall(outcomes).into())
}

fn prune(global: &Global, hosts: &[HostSpec]) -> Result<Exit> {
    let catalog = global.project()?.catalog;
    let mut freed = if hosts.is_empty() {
        cache::prune(None, None)?
    } else {
        0
    };
    for HostSpec { name, release } in hosts {
        catalog.get(name)?;
        freed += match release {
            None => cache::prune(Some(name), None)?,
            Some(Release::Exact(version)) => cache::prune(Some(name), Some(version))?,
            Some(_) => bail!("name an exact version of {name}, or none"),
        };
    }
    output::show(
        global.json,
        &json!({"freed_bytes": freed}),
        &format!("Freed {}.\n", indicatif::HumanBytes(freed)),
    )?;
    Ok(Exit::Held)
}
