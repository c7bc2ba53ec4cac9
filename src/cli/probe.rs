//! `probe`.

use std::io::Read;
use std::num::NonZero;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global};
use super::output::{self, Exit, note};
use super::run::Job;
use super::workshop::Workshop;
use crate::campaign::matrix;
use crate::campaign::plan::Row;
use crate::case::ranker::{Method, Ranker};
use crate::case::{Case, Labels, canary};
use crate::files::text::{Document, MAX_TEXT_BYTES, comma_separated};
use crate::report::words::{cell_ending, mark};
use crate::report::{self, Report, terminal};
use crate::verdict::codes::Mode;

#[derive(clap::Args)]
pub struct Args {
    /// The prompt, or `-` to read it from standard input. It is stored nowhere
    prompt: String,
    /// The skill that should load. Without it, the probe only reports
    #[arg(long, value_name = "SKILL")]
    expect: Option<String>,
    /// A skill that may load too. Repeatable
    #[arg(long, value_name = "SKILL", requires = "expect")]
    accept: Vec<String>,
    /// A skill that must not load. Repeatable
    #[arg(long, value_name = "SKILL")]
    reject: Vec<String>,
    /// Also save the prompt as the canary canaries/ID
    #[arg(long, value_name = "ID", requires = "expect")]
    save: Option<String>,
    /// Trials on each host [default: 3]
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<u32>>,
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    #[command(flatten)]
    live: args::Live,
    #[command(flatten)]
    trials: args::Trials,
}

impl Args {
    pub fn read_prompt(&self) -> Result<String> {
        if self.prompt != "-" {
            return Ok(self.prompt.clone());
        }
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(MAX_TEXT_BYTES)
            .read_to_end(&mut bytes)?;
        Ok(Document::new("standard input", &bytes)?.text)
    }
}

pub async fn run(
    global: &Global,
    args: &Args,
    prompt: String,
    cancel: CancellationToken,
) -> Result<Exit> {
    let project = global.project_for_hosts()?;
    let collection = args.source.load(&project)?;
    let choices = matrix::choose(
        &project,
        &args::asked(&args.source, &args.hosts, &args.live),
        Mode::Live,
    )?;
    let labels = Labels {
        // So that history does not take two prompts for one case.
        id: format!("probe-{}", &crate::files::digest([prompt.trim()])[..8]),
        prompt,
        expect: args.expect.clone(),
        accept: args.accept.clone(),
        reject: args.reject.clone(),
        ..Labels::default()
    };
    // Staying out of a skill takes the whole window to show.
    let case = Case {
        ends_early: args.reject.is_empty(),
        ..labels
            .into_probe(Some(&collection))
            .map_err(|error| anyhow!(error.message))?
    };
    if let Some(id) = &args.save {
        save(&project.folder, id, &case)?;
    }
    let ranked = Ranker::new(Method::Bm25, &collection).rank(&case.prompt);
    let guess: Vec<_> = ranked
        .iter()
        .take(3)
        .filter(|entry| entry.score > 0.0)
        .map(|entry| entry.skill.to_owned())
        .collect();

    let workshop = Workshop::open(
        global,
        &project,
        collection,
        &args.trials,
        &args.live,
        cancel,
    )
    .await?;
    let runs = args::Runs {
        repeat: args.repeat,
        ..Default::default()
    };
    let job = Job {
        mode: Mode::Live,
        choices: &choices,
        rows: vec![Row::of(&case)],
        hosts: &args.hosts,
        runs: &runs,
    };
    let (store, report) = job.carry_out(&workshop).await?.context("nothing ran")?;
    if global.json {
        note(terminal::problems(&report).trim_end());
        output::emit(|out| {
            report::json::write(&report, &store, &[("ranker_guess", json!(guess))], out)
        })?;
    } else {
        let guess = if guess.is_empty() {
            "no skill shares a word with it".into()
        } else {
            comma_separated(guess)
        };
        output::print(&format!(
            "{}The ranker's guess, from words alone: {guess}\n{}",
            loads(&report),
            terminal::problems(&report)
        ))?;
    }
    Ok(report.grid.outcome().into())
}

fn loads(report: &Report) -> String {
    let rows = report.grid.cells.values().map(|cell| {
        let mut counts: Vec<_> = cell
            .loads
            .iter()
            .map(|(skill, times)| (skill.as_str(), *times))
            .chain([("no skill", cell.no_load)])
            .collect();
        counts.push(("unknown", cell.tally.undecided()));
        counts.sort_by_key(|(_, times)| std::cmp::Reverse(*times));
        let seen = counts
            .iter()
            .filter(|(_, times)| *times > 0)
            .map(|(skill, times)| format!("{skill} in {times} of {}", cell.tally.planned));
        [
            cell.typical().heading.scope.target(),
            comma_separated(seen),
            format!("{} {}", mark(cell.outcome()), cell_ending(cell)),
        ]
    });
    terminal::columns(std::iter::once(["host", "loaded", "verdict"].map(String::from)).chain(rows))
}

fn save(project: &Path, id: &str, case: &Case) -> Result<()> {
    ensure!(
        !id.is_empty() && id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)),
        "an ID for --save is letters, digits, `-` and `_`"
    );
    let folder = project.join("canaries").join(id);
    ensure!(
        !folder.exists(),
        "{} exists; choose another ID",
        folder.display()
    );
    let routing = &case.routing;
    let file = toml::to_string(
        &json!({"prompt": case.prompt, "expect": routing.expect, "accept": routing.accept, "reject": routing.reject}),
    )?;
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(folder.join(canary::FILE_NAME), file))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    note(&format!(
        "Saved as canaries/{id}. Run it with: skill-canary run --canary {id}"
    ));
    Ok(())
}
