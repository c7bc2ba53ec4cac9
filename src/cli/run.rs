//! `run`, and what it shares with `rehearse` and `discover`: planning, sharding and resuming a run.

use std::collections::BTreeMap;
use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global};
use super::output::{self, Exit, note};
use super::workshop::Workshop;
use crate::campaign::matrix::{self, Choice};
use crate::campaign::plan::{Plan, Row};
use crate::campaign::shard::Shard;
use crate::case::boundaries::rank_case;
use crate::case::ranker::{Method, Ranker};
use crate::files::text::{Document, counted};
use crate::report::Report;
use crate::report::terminal::columns;
use crate::report::words::{case_name, some_of};
use crate::store::{Run, Store};
use crate::verdict::codes::Mode;

const LIVE_REPEATS: u32 = 3;
const MAX_RUN_ID: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    #[command(flatten)]
    cases: args::Cases,
    /// Of the case files, only the cases that `boundaries` flags
    #[arg(long)]
    close_calls: bool,
    /// The ranker for --close-calls
    #[arg(long, default_value = "bm25", requires = "close_calls")]
    ranker: Method,
    /// Also run each canary without the collection, to show what the skills add
    #[arg(long)]
    baseline: bool,
    #[command(flatten)]
    live: args::Live,
    #[command(flatten)]
    runs: args::Runs,
    #[command(flatten)]
    trials: args::Trials,
}

/// Of what `--dry-run --json` prints, the part that shards must share.
#[derive(Default, Deserialize)]
struct Agreed {
    run: Option<String>,
    repeats: Option<NonZero<u32>>,
    latest: BTreeMap<String, String>,
}

pub struct Job<'a> {
    pub mode: Mode,
    pub choices: &'a [Choice<'a>],
    pub rows: Vec<Row<'a>>,
    pub hosts: &'a args::Hosts,
    pub runs: &'a args::Runs,
}

pub async fn run(global: &Global, args: &Args, cancel: CancellationToken) -> Result<Exit> {
    let project = global.project_for_hosts()?;
    let collection = args.source.load(&project)?;
    let choices = matrix::choose(
        &project,
        &args::asked(&args.source, &args.hosts, &args.live),
        Mode::Live,
    )?;
    let cases = if args.close_calls {
        let (ranker, mut cases) = (
            Ranker::new(args.ranker, &collection),
            args.cases.labelled(&project, &collection)?,
        );
        ensure!(
            !cases.is_empty(),
            "--close-calls needs a case file; name one with --cases"
        );
        cases.retain(|case| rank_case(&ranker, case).close_call);
        ensure!(
            !cases.is_empty() || collection.fault().is_some(),
            "nothing to run: no case is a close call"
        );
        args.cases.select(cases)?
    } else {
        args.cases.all(&project, &collection, true)?
    };
    let mut rows: Vec<_> = cases.iter().map(Row::of).collect();
    if args.baseline {
        ensure!(
            cases.iter().any(|case| case.work().is_asked_for()),
            "--baseline needs a canary with artifacts or a verifier"
        );
        rows.extend(
            cases
                .iter()
                .filter(|case| case.work().is_asked_for())
                .map(|case| Row {
                    case: Some(case),
                    baseline: true,
                }),
        );
    }
    let workshop = Workshop::open(
        global,
        &project,
        collection,
        &args.trials,
        &args.live,
        cancel,
    )
    .await?;
    let job = Job {
        mode: Mode::Live,
        choices: &choices,
        rows,
        hosts: &args.hosts,
        runs: &args.runs,
    };
    job.carry_out(&workshop)
        .await?
        .map_or(Ok(workshop.dry_exit()), |(store, report)| {
            workshop.show(&store, &report)
        })
}

impl Job<'_> {
    /// None after a dry run.
    pub async fn carry_out(mut self, workshop: &Workshop<'_>) -> Result<Option<(Store, Report)>> {
        if self.rows.is_empty() {
            ensure!(
                workshop.collection().fault().is_some(),
                "nothing to run: no canary or case is named, and no built-in canary expects one of these skills. \
                 `skill-canary init` writes a first canary, and `skill-canary discover` needs none"
            );
            self.rows.push(Row::DISCOVERY);
        }
        let config = &workshop.project.config;
        let stored = match self.runs.dry_run {
            true => Store::open(&workshop.global.store_folder(workshop.project))?,
            false => Some(workshop.store()?),
        };
        let agreed = self.agreed(stored.as_ref())?;
        let mut outfitter = workshop.outfitter(self.mode, self.hosts);
        (outfitter.latest, outfitter.is_dry) = (agreed.latest, self.runs.dry_run);
        let targets = outfitter.targets(self.choices).await?;
        let mut plan = Plan::new(&workshop.bench, self.mode, &targets, self.rows);
        plan.run = agreed.run.unwrap_or(plan.run);
        plan.shard = self.runs.shard.unwrap_or(Shard::WHOLE);
        plan.repeats = agreed.repeats.map_or(1, NonZero::get);
        if self.mode == Mode::Live {
            plan.repeats = agreed
                .repeats
                .or(config.repeat)
                .map_or(LIVE_REPEATS, NonZero::get);
            plan.min_pass_rate = config.min_pass_rate;
        }
        if let Some(store) = stored.as_ref().filter(|_| self.runs.resume.is_none()) {
            // Or a job with a fixed ID would show its first night's verdicts for ever.
            for slot in plan.slots() {
                ensure!(
                    !store.is_decided(&plan.heading(slot))?,
                    "run {0} has verdicts for these trials; give a new ID, or go on with --resume {0}",
                    plan.run
                );
            }
        }
        let trials = plan.slots().count();
        let sizes = [
            (plan.rows.len(), "case"),
            (targets.len(), "host"),
            (plan.repeats as usize, "repeat"),
        ]
        .map(|(count, noun)| counted(count, noun));
        let share = self
            .runs
            .shard
            .map(|Shard { number, of }| format!(", shard {number} of {of}"))
            .unwrap_or_default();
        note(&format!(
            "Run {}: {} ({}{share}), {} model",
            plan.run,
            counted(trials, "trial"),
            sizes.join(" × "),
            self.mode
        ));
        workshop.announce(&targets);
        let Some(store) = stored.filter(|_| !self.runs.dry_run) else {
            return show_plan(workshop, &plan, &outfitter.latest).map(|()| None);
        };
        // An empty share is no fault of a matrix of shards, and no verdict either.
        if trials == 0 {
            note("This shard has no trials.");
        }
        let report = workshop.execute(&store, &plan).await?;
        Ok(Some((store, report)))
    }

    fn agreed(&self, store: Option<&Store>) -> Result<Agreed> {
        let mut agreed: Agreed = self
            .runs
            .plan
            .as_ref()
            .map(|path| Document::read(path)?.json())
            .transpose()?
            .unwrap_or_default();
        if let Some((planned, asked)) = agreed.repeats.zip(self.runs.repeat) {
            ensure!(
                planned == asked,
                "the plan has {planned} repeats, not {asked}"
            );
        }
        agreed.repeats = self.runs.repeat.or(agreed.repeats);
        agreed.run = self.runs.run_id.clone().or(agreed.run);
        let stored = match (&self.runs.resume, &agreed.run) {
            (Some(name), _) => {
                Some(self.run_to_resume(store.context("there is no store to resume from")?, name)?)
            }
            (None, Some(id)) => {
                let is_plain = id
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
                    && (1..=MAX_RUN_ID).contains(&id.len());
                ensure!(
                    is_plain && id != "latest" && id != "previous",
                    "a run's ID is up to 100 letters, digits and `-_.:`, and not `latest` or `previous`"
                );
                store
                    .map(|store| store.run_with_id(id))
                    .transpose()?
                    .flatten()
            }
            (None, None) => None,
        };
        if let Some((store, run)) = store.zip(stored) {
            agreed.latest = store
                .latest_versions(&run)?
                .into_iter()
                .chain(agreed.latest)
                .collect();
            agreed.repeats = agreed.repeats.or(store.repeats(&run)?);
            agreed.run = Some(run.id);
        }
        Ok(agreed)
    }

    /// `latest` passes over runs of other cases, such as a probe in between.
    fn run_to_resume(&self, store: &Store, name: &str) -> Result<Run> {
        let cells = self.rows.iter().flat_map(|row| {
            self.choices
                .iter()
                .map(|choice| (row.id(), &*choice.file.name))
        });
        let latest = name
            .eq_ignore_ascii_case("latest")
            .then(|| store.latest_with(self.mode, cells))
            .transpose()?;
        latest.flatten().map_or_else(|| store.find_run(name), Ok)
    }
}

fn show_plan(workshop: &Workshop, plan: &Plan, latest: &BTreeMap<String, String>) -> Result<()> {
    let store = Store::open(&workshop.global.store_folder(workshop.project))?;
    let mut counts = BTreeMap::<_, u64>::new();
    for slot in plan.slots().filter(|slot| {
        store
            .as_ref()
            .is_none_or(|store| !store.is_decided(&plan.heading(*slot)).unwrap_or(false))
    }) {
        *counts.entry((slot.target, slot.row)).or_default() += 1;
    }
    let mut totals = vec![(0, 0.0, 0); plan.targets.len()];
    for ((target, row), count) in counts {
        let usual = match (&store, plan.rows[row].case) {
            _ if plan.mode == Mode::Scripted => Some(0.0),
            (Some(store), Some(case)) => {
                store.usual_tokens(&case.id, &plan.targets[target].name)?
            }
            _ => None,
        };
        let (trials, tokens, unpriced) = &mut totals[target];
        *trials += count;
        *tokens += usual.unwrap_or(0.0) * count as f64;
        *unpriced += usual.map_or(count, |_| 0);
    }
    let (trials, tokens, unpriced) = totals.iter().fold((0, 0.0, 0), |sum, each| {
        (sum.0 + each.0, sum.1 + each.1, sum.2 + each.2)
    });
    let cost = |(trials, tokens, unpriced): (u64, f64, u64)| match unpriced {
        0 => format!("{tokens:.0}"),
        _ if unpriced == trials => "unknown: no history yet".to_owned(),
        _ => format!(
            "{tokens:.0}, and {} with no history",
            counted(unpriced as usize, "trial")
        ),
    };
    let rows = plan
        .targets
        .iter()
        .zip(&totals)
        .map(|(target, total)| [target.label(), total.0.to_string(), cost(*total)]);
    let heading = ["host", "trials", "likely tokens"].map(String::from);
    let sum = [
        "in all".into(),
        trials.to_string(),
        cost((trials, tokens, unpriced)),
    ];
    let cases: Vec<_> = plan
        .rows
        .iter()
        .filter(|row| !row.baseline)
        .map(|row| row.id())
        .collect();
    let text = format!(
        "{}Cases: {}\nNothing was launched.\n",
        columns(std::iter::once(heading).chain(rows).chain([sum])),
        some_of(cases.iter().map(case_name))
    );
    let targets: Vec<_> = plan
        .targets
        .iter()
        .map(|target| json!({"host": target.name, "host_version": target.version, "model": target.model}))
        .collect();
    let fields = json!({
        "run": plan.run, "latest": latest, "targets": targets, "cases": cases, "repeats": plan.repeats, "trials": trials,
        "likely_tokens": (unpriced < trials).then_some(tokens.round() as u64), "trials_without_history": unpriced,
    });
    output::show(workshop.global.json, &fields, &text)
}
