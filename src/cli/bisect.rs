//! `bisect`.

use anyhow::{Result, ensure};
use semver::Version;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global, Live};
use super::output::{self, Exit, note};
use super::upgrade::{Survey, Surveyed, the_choice};
use super::workshop::Workshop;
use crate::files::text::comma_separated;
use crate::host::install::package_of;
use crate::host::npm::{self, Unavailable};
use crate::host::spec::Release;
use crate::report::{changes, markdown, terminal};
use crate::verdict::bisection::Bisection;
use crate::verdict::changes::Change;
use crate::verdict::codes::{Mode, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// A version that works
    #[arg(long, value_name = "VERSION")]
    good: Release,
    /// A later version that does not
    #[arg(long, value_name = "VERSION", default_value = "latest")]
    bad: Release,
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    #[command(flatten)]
    cases: args::Cases,
    #[command(flatten)]
    trials: args::Trials,
}

#[derive(Default, Serialize)]
struct Found {
    last_good: Option<String>,
    first_bad: Option<String>,
    /// Untestable versions between those two.
    skipped: Vec<String>,
    tried: Vec<String>,
    /// What the first bad version lost.
    changes: Vec<Change>,
    /// In Markdown.
    report: String,
}

pub async fn run(global: &Global, args: &Args, cancel: CancellationToken) -> Result<Exit> {
    let (project, live) = (global.project_for_hosts()?, Live::default());
    let collection = args.source.load(&project)?;
    let choice = the_choice(
        &project,
        args::asked(&args.source, &args.hosts, &live),
        Mode::Scripted,
    )?;
    let canaries = args.cases.all(&project, &collection, false)?;
    if let (Release::Exact(good), Release::Exact(bad)) = (&args.good, &args.bad) {
        ensure!(good < bad, "--good must be older than --bad");
    }
    let published = npm::releases(&package_of(choice.file)?.package, &cancel)?;
    let workshop =
        Workshop::open(global, &project, collection, &args.trials, &live, cancel).await?;
    let store = workshop.store()?;
    let survey = Survey {
        workshop: &workshop,
        store: &store,
        choice: &choice,
        hosts: &args.hosts,
        canaries: &canaries,
    };
    let found = search(&survey, args, &published).await?;
    output::show(global.json, &json!(found), &found.report)?;
    Ok(if found.first_bad.is_some() && found.skipped.is_empty() {
        Exit::Held
    } else {
        Exit::Undecided
    })
}

async fn search(survey: &Survey<'_>, args: &Args, published: &[Version]) -> Result<Found> {
    let good = survey.of(&args.good).await?;
    let mut found = Found {
        tried: vec![good.version.clone()],
        ..Found::default()
    };
    let give_up = |found: Found, why: &str, at: &Surveyed| {
        note(terminal::problems(&at.report).trim_end());
        Ok(Found {
            report: format!("No version can be named: {} {why}.\n", at.version),
            ..found
        })
    };
    if !good.shows_a_skill() {
        return give_up(found, "was not seen to show the model any skill", &good);
    }
    let mut bad = survey.of(&args.bad).await?;
    found.tried.push(bad.version.clone());
    match bad.against(&good).1 {
        Outcome::Failed => {}
        Outcome::Held => return give_up(found, "does not regress against the good version", &bad),
        Outcome::Undecided => {
            return give_up(found, "could not be compared with the good version", &bad);
        }
    }
    let (first, last): (Version, Version) = (good.version.parse()?, bad.version.parse()?);
    ensure!(first < last, "--good must be older than --bad");
    let between = published
        .iter()
        .filter(|version| first < **version && **version < last);
    let versions: Vec<_> = std::iter::once(&first)
        .chain(between)
        .chain([&last])
        .collect();
    let mut bisection = Bisection::over(versions.len());
    while let Some(at) = bisection
        .next()
        .filter(|_| !survey.workshop.bench.cancel.is_cancelled())
    {
        found.tried.push(versions[at].to_string());
        let surveyed = match survey.of(&Release::Exact(versions[at].clone())).await {
            Err(error) if error.is::<Unavailable>() => None,
            other => Some(other?),
        };
        let outcome = surveyed
            .as_ref()
            .map_or(Outcome::Undecided, |surveyed| surveyed.against(&good).1);
        note(&format!(
            "{} is {}",
            versions[at],
            match outcome {
                Outcome::Held => "good",
                Outcome::Failed => "bad",
                Outcome::Undecided => "untestable, and is stepped round",
            }
        ));
        bisection.record(at, outcome);
        bad = surveyed
            .filter(|_| outcome == Outcome::Failed)
            .unwrap_or(bad);
    }
    found.last_good = Some(versions[bisection.last_good].to_string());
    found.first_bad = Some(bad.version.clone());
    found.skipped = bisection
        .between()
        .map(|at| versions[at].to_string())
        .collect();
    found.changes = bad
        .against(&good)
        .0
        .into_iter()
        .filter(|change| change.regression)
        .collect();
    Ok(Found {
        report: bug_report(survey, &found, &bad),
        ..found
    })
}

/// Holds versions, skill IDs and codes, and nothing else of the user's.
fn bug_report(survey: &Survey, found: &Found, bad: &Surveyed) -> String {
    let (name, title) = (
        markdown::escaped(&survey.choice.file.name),
        markdown::escaped(&survey.choice.file.base.title),
    );
    let (last_good, first_bad) = (found.last_good.as_deref().unwrap_or_default(), &bad.version);
    let mut text = match found.skipped.is_empty() {
        true => format!("## {title} {first_bad} breaks skills that work in {last_good}\n\n"),
        false => format!(
            "## {title} breaks skills after {last_good}, by {first_bad}\n\nIt may be any of these, which could not be tested: {}.\n\n",
            comma_separated(&found.skipped)
        ),
    };
    text += &markdown::bullets(&changes::grouped(&found.changes));
    for ((_, skill), cause) in bad
        .report
        .notes
        .causes
        .iter()
        .filter(|((_, skill), _)| found.changes.iter().any(|change| change.subject == *skill))
        .take(8)
    {
        text += &format!(
            "\nLikely cause for {}: {cause}.\n",
            markdown::escaped(skill)
        );
    }
    text + &format!(
        "\nThis was read from the requests that the host sent to a scripted model, on {} {}. Versions tried: {}.\n\n\
         To reproduce it, in the folder of the skills:\n\n    skill-canary upgrade --host {name} --from {last_good} --to {first_bad}\n",
        std::env::consts::OS,
        std::env::consts::ARCH,
        comma_separated(&found.tried)
    )
}
