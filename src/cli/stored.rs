//! The commands that read or move stored receipts.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::args::Global;
use super::output::{self, Exit};
use crate::files::text::counted;
use crate::report::{self, RUNS_SHOWN, Report, changes, terminal};
use crate::store::Store;
use crate::verdict::codes::Mode;
use crate::verdict::compare;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Terminal,
    Json,
    Junit,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A run's ID or the start of one, `latest` or `previous`
    #[arg(default_value = "latest")]
    run: String,
    #[arg(long, default_value = "terminal", ignore_case = true)]
    format: Format,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// How many runs of each mode to show
    #[arg(long, value_name = "N", default_value_t = RUNS_SHOWN)]
    limit: u32,
}

#[derive(clap::Args)]
pub struct CompareArgs {
    /// The earlier run: its ID or the start of one, or `previous`
    before: String,
    /// The later run
    #[arg(default_value = "latest")]
    after: String,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// One run [default: all]
    run: Option<String>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// What `export` printed; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn open(global: &Global) -> Result<Store> {
    let folder = global.store_folder(&global.project()?);
    Store::open(&folder)?.with_context(|| {
        format!(
            "no runs are stored in {}; `skill-canary discover` makes a first",
            folder.display()
        )
    })
}

pub fn report(global: &Global, args: &ReportArgs) -> Result<Exit> {
    let store = open(global)?;
    let report = Report::with_history(&store, store.find_run(&args.run)?)?;
    match if global.json {
        Format::Json
    } else {
        args.format
    } {
        Format::Terminal => output::print(&terminal::render(&report)),
        Format::Json => output::emit(|out| report::json::write(&report, &store, &[], out)),
        Format::Junit => output::print_verbatim(&report::junit::render(&report)?),
        Format::Markdown => output::print_verbatim(&report::markdown::render(&report)),
        Format::Html => output::print_verbatim(&report::html::render(&report)?),
    }?;
    Ok(report.grid.outcome().into())
}

pub fn history(global: &Global, args: &HistoryArgs) -> Result<Exit> {
    let store = open(global)?;
    let (mut runs, mut sections) = (Vec::new(), Vec::new());
    for (mode, title) in [
        (Mode::Scripted, "With a scripted model"),
        (Mode::Live, "With a live model"),
    ] {
        let past = store
            .recent(mode, args.limit)?
            .into_iter()
            .map(|run| store.past(run))
            .collect::<Result<Vec<_>>>()?;
        if global.json {
            runs.extend(report::history::as_json(&past));
        } else if !past.is_empty() {
            sections.push(format!("{title}\n\n{}", report::history::as_text(&past)));
        }
    }
    let text = if sections.is_empty() {
        "No runs are stored.\n".into()
    } else {
        sections.join("\n")
    };
    output::show(global.json, &[("runs", runs)].into_iter().collect(), &text)?;
    Ok(Exit::Held)
}

pub fn compare(global: &Global, args: &CompareArgs) -> Result<Exit> {
    let store = open(global)?;
    let (before, after) = (
        store.past(store.find_run(&args.before)?)?,
        store.past(store.find_run(&args.after)?)?,
    );
    ensure!(
        before.run.mode == after.run.mode,
        "one run is scripted and the other live, and those are never compared"
    );
    let comparison = compare::compare(&before.cells, &after.cells);
    let outcome = comparison.outcome();
    let fields = json!({
        "before": before.run.id, "after": after.run.id, "mode": after.run.mode, "outcome": outcome,
        "cells": comparison.cells, "skills": comparison.skills,
    });
    let text = format!(
        "{} → {}, {} model\n{}",
        before.run.id,
        after.run.id,
        after.run.mode,
        terminal::bullets(&changes::all(&comparison))
    );
    output::show(global.json, &fields, &text)?;
    Ok(outcome.into())
}

pub fn export(global: &Global, args: &ExportArgs) -> Result<Exit> {
    let Some(store) = Store::open(&global.store_folder(&global.project()?))? else {
        ensure!(
            args.run.is_none() && global.store.is_none(),
            "no runs are stored there"
        );
        output::note("No runs are stored.");
        return Ok(Exit::Held);
    };
    let run = args
        .run
        .as_ref()
        .map(|name| store.find_run(name))
        .transpose()?;
    output::emit(|out| store.export(run.as_ref(), out))?;
    Ok(Exit::Held)
}

pub fn import(global: &Global, args: &ImportArgs) -> Result<Exit> {
    let store = Store::create(&global.store_folder(&global.project()?))?;
    let counts = store.import(args.files.iter().map(|path| {
        let source: Box<dyn Read> = match path.as_os_str() == "-" {
            true => Box::new(std::io::stdin()),
            false => Box::new(File::open(path).with_context(|| {
                format!("nothing was imported: cannot read {}", path.display())
            })?),
        };
        Ok((path.display().to_string(), source))
    }))?;
    let text = format!(
        "Imported {}; {} already there.\n",
        counted(counts.imported as usize, "receipt"),
        counts.known
    );
    output::show(global.json, &json!(counts), &text)?;
    Ok(Exit::Held)
}
