//! `discover` and `rehearse`: real hosts, a scripted model, no key.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global, Live};
use super::output::{Exit, note};
use super::run::Job;
use super::workshop::Workshop;
use crate::campaign::matrix;
use crate::campaign::plan::Row;
use crate::verdict::codes::Mode;

#[derive(clap::Args)]
pub struct Discover {
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    /// Also fail when a description is cut or dropped
    #[arg(long)]
    strict: bool,
    /// Launch although `check` fails, to see what hosts make of invalid skills. The verdict stays a failure
    #[arg(long)]
    allow_invalid: bool,
    #[command(flatten)]
    runs: args::Runs,
    #[command(flatten)]
    trials: args::Trials,
}

#[derive(clap::Args)]
pub struct Rehearse {
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    #[command(flatten)]
    cases: args::Cases,
    #[command(flatten)]
    runs: args::Runs,
    #[command(flatten)]
    trials: args::Trials,
}

pub async fn discover(global: &Global, args: &Discover, cancel: CancellationToken) -> Result<Exit> {
    let (project, live) = (global.project_for_hosts()?, Live::default());
    let collection = args.source.load(&project)?;
    let choices = matrix::choose(
        &project,
        &args::asked(&args.source, &args.hosts, &live),
        Mode::Scripted,
    )?;
    let mut workshop =
        Workshop::open(global, &project, collection, &args.trials, &live, cancel).await?;
    workshop.bench.stops_at_red_manifest = !args.allow_invalid;
    let job = Job {
        mode: Mode::Scripted,
        choices: &choices,
        rows: vec![Row::DISCOVERY],
        hosts: &args.hosts,
        runs: &args.runs,
    };
    let Some((store, report)) = job.carry_out(&workshop).await? else {
        return Ok(workshop.dry_exit());
    };
    let exit = workshop.show(&store, &report)?;
    let has_lost = report.listings().values().any(|receipt| {
        receipt
            .discovery
            .description_percent
            .values()
            .any(|percent| *percent < 100)
    });
    if args.strict && has_lost {
        note("A description was cut or dropped, which fails with --strict.");
        return Ok(Exit::Failed);
    }
    Ok(exit)
}

pub async fn rehearse(global: &Global, args: &Rehearse, cancel: CancellationToken) -> Result<Exit> {
    let (project, live) = (global.project_for_hosts()?, Live::default());
    let collection = args.source.load(&project)?;
    let choices = matrix::choose(
        &project,
        &args::asked(&args.source, &args.hosts, &live),
        Mode::Scripted,
    )?;
    let cases = args.cases.all(&project, &collection, false)?;
    let workshop =
        Workshop::open(global, &project, collection, &args.trials, &live, cancel).await?;
    let job = Job {
        mode: Mode::Scripted,
        choices: &choices,
        rows: cases.iter().map(Row::of).collect(),
        hosts: &args.hosts,
        runs: &args.runs,
    };
    job.carry_out(&workshop)
        .await?
        .map_or(Ok(workshop.dry_exit()), |(store, report)| {
            workshop.show(&store, &report)
        })
}
