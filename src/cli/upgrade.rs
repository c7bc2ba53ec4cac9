//! `upgrade`, and the scripted comparison of two versions that `bisect` repeats.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global};
use super::output::{self, Exit, note};
use super::workshop::Workshop;
use crate::campaign::matrix::{self, Asked, Choice};
use crate::campaign::paired::{self, Duel};
use crate::campaign::plan::{Plan, Row};
use crate::case::Case;
use crate::config::Project;
use crate::files::text::{comma_separated, counted};
use crate::host::spec::{HostSpec, Release};
use crate::report::words::mark;
use crate::report::{Report, changes, terminal};
use crate::store::Store;
use crate::verdict::changes::{Change, between_versions};
use crate::verdict::codes::{Mode, Outcome};
use crate::verdict::receipt::Receipt;

#[derive(clap::Args)]
pub struct Args {
    /// The version that you have: exact, `installed`, or the path of an executable
    #[arg(long, default_value = "installed", value_name = "VERSION", value_parser = release_or_path)]
    from: Release,
    /// The version that you want
    #[arg(long, default_value = "latest", value_name = "VERSION", value_parser = release_or_path)]
    to: Release,
    /// Also compare a live model's results on both, until the evidence is enough
    #[arg(long = "live")]
    is_live: bool,
    #[command(flatten)]
    source: args::Source,
    #[command(flatten)]
    hosts: args::Hosts,
    #[command(flatten)]
    cases: args::Cases,
    #[command(flatten)]
    live: args::Live,
    #[command(flatten)]
    trials: args::Trials,
}

fn release_or_path(text: &str) -> Result<Release> {
    if text.contains('/') {
        Ok(Release::Executable(std::path::absolute(text)?))
    } else {
        text.parse()
    }
}

/// The one host and model whose versions are compared.
pub fn the_choice<'a>(project: &'a Project, mut asked: Asked, mode: Mode) -> Result<Choice<'a>> {
    let name = match (&asked.hosts[..], &project.config.host_names()[..]) {
        (
            [
                HostSpec {
                    name,
                    release: None,
                },
            ],
            _,
        ) => name.clone(),
        ([], [name]) => (*name).to_owned(),
        _ => bail!(
            "name one host, without a version: --host {}",
            comma_separated(project.catalog.0.keys()).replace(", ", "|")
        ),
    };
    asked.hosts = vec![HostSpec {
        name,
        release: Some(Release::Latest),
    }];
    let mut choices = matrix::choose(project, &asked, mode)?;
    ensure!(
        choices.len() == 1 || asked.models.len() <= 1,
        "name one model"
    );
    if choices.len() > 1 {
        note(
            "The config has several models or entries for this host, and the first is taken. --model names another.",
        );
    }
    Ok(choices.swap_remove(0))
}

/// Discovery and the rehearsals, on one version after another.
pub struct Survey<'a> {
    pub workshop: &'a Workshop<'a>,
    pub store: &'a Store,
    pub choice: &'a Choice<'a>,
    pub hosts: &'a args::Hosts,
    pub canaries: &'a [Case],
}

pub struct Surveyed {
    pub version: String,
    pub report: Report,
}

impl Survey<'_> {
    pub async fn of(&self, release: &Release) -> Result<Surveyed> {
        let choice = Choice {
            release: release.clone(),
            ..self.choice.clone()
        };
        let targets = [self
            .workshop
            .outfitter(Mode::Scripted, self.hosts)
            .target(&choice)
            .await?];
        let rows = std::iter::once(Row::DISCOVERY)
            .chain(self.canaries.iter().map(Row::of))
            .collect();
        let report = self
            .workshop
            .execute(
                self.store,
                &Plan::new(&self.workshop.bench, Mode::Scripted, &targets, rows),
            )
            .await?;
        Ok(Surveyed {
            version: targets[0].version.clone(),
            report,
        })
    }
}

impl Surveyed {
    /// Discovery first, then the cases by ID.
    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.report.grid.cells.values().map(|cell| cell.typical())
    }

    pub fn shows_a_skill(&self) -> bool {
        self.receipts().any(|receipt| receipt.discovery.listed > 0)
    }

    pub fn against(&self, old: &Self) -> (Vec<Change>, Outcome) {
        between_versions(old.receipts().zip(self.receipts()))
    }
}

pub async fn run(global: &Global, args: &Args, cancel: CancellationToken) -> Result<Exit> {
    let project = global.project_for_hosts()?;
    let collection = args.source.load(&project)?;
    let asked = args::asked(&args.source, &args.hosts, &args.live);
    ensure!(
        args.is_live || (asked.endpoint.is_none() && !asked.direct),
        "--endpoint and --direct are for --live"
    );
    let live_choice = args
        .is_live
        .then(|| the_choice(&project, asked.clone(), Mode::Live))
        .transpose()?;
    let choice = the_choice(&project, asked, Mode::Scripted)?;
    let cases = args.cases.all(&project, &collection, args.is_live)?;
    ensure!(
        !args.is_live || !cases.is_empty(),
        "--live needs a canary or a case file; `skill-canary init` writes a first canary"
    );
    let canaries: Vec<_> = cases
        .iter()
        .filter(|case| !args.is_live || case.work().is_asked_for())
        .cloned()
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
    let store = workshop.store()?;

    let survey = Survey {
        workshop: &workshop,
        store: &store,
        choice: &choice,
        hosts: &args.hosts,
        canaries: &canaries,
    };
    let (old, new) = (survey.of(&args.from).await?, survey.of(&args.to).await?);
    let (mut changes, mut outcome) = new.against(&old);
    let mut covered = format!(
        "discovery and {} with a scripted model: the plumbing, not a model's choices",
        counted(canaries.len(), "rehearsal")
    );
    let mut trouble = if outcome == Outcome::Held {
        String::new()
    } else {
        terminal::problems(&new.report)
    };
    if outcome == Outcome::Undecided {
        trouble = terminal::problems(&old.report) + &trouble;
        trouble += if old.shows_a_skill() || workshop.collection().fault().is_some() {
            ""
        } else {
            "\n? The old version showed no skill, so there is nothing to compare with.\n"
        };
    }
    let mut runs = vec![old.report.run.id.clone(), new.report.run.id.clone()];
    let mut duels = Vec::new();
    if let Some(choice) = live_choice.filter(|_| old.shows_a_skill()) {
        // `latest` must not move between the two halves.
        let fixed = |release: &Release, surveyed: &Surveyed| {
            if *release == Release::Latest {
                surveyed.version.parse()
            } else {
                Ok(release.clone())
            }
        };
        let report;
        (report, duels) = duel(
            &survey,
            &choice,
            [fixed(&args.from, &old)?, fixed(&args.to, &new)?],
            &cases,
        )
        .await?;
        changes.extend(duels.iter().filter_map(Duel::change));
        outcome = Outcome::overall(duels.iter().map(Duel::outcome).chain([outcome]));
        covered = format!(
            "discovery, {}, and a live model on {}, looking for a drop of 0.4 in a pass rate",
            counted(canaries.len(), "rehearsal"),
            counted(cases.len(), "case")
        );
        let never_held: Vec<_> = duels
            .iter()
            .filter(|duel| duel.pairs.count > 0 && duel.pairs.old_held == 0)
            .collect();
        if duels.iter().any(|duel| duel.outcome() != Outcome::Held) || !never_held.is_empty() {
            trouble += &terminal::problems(&report);
        }
        trouble.extend(never_held.iter().map(|duel| {
            format!(
                "\n! {} never held on the old version, so it had nothing to lose.\n",
                duel.case
            )
        }));
        runs.push(report.run.id);
    }

    let verdict = match outcome {
        Outcome::Held => "safe",
        Outcome::Failed => "regressed",
        Outcome::Undecided => "unknown",
    };
    let live = duels.iter().map(|duel| json!({
        "case": duel.case, "outcome": duel.outcome(), "pairs": duel.pairs.count, "held_from": duel.pairs.old_held, "held_to": duel.pairs.new_held,
    }));
    let fields = json!({
        "verdict": verdict, "host": choice.file.name, "from": old.version, "to": new.version, "covered": covered,
        "changes": changes, "live": live.collect::<Vec<_>>(), "runs": runs,
    });
    let mut lines = changes::grouped(&changes);
    lines.extend(duels.iter().filter(|duel| duel.change().is_none()).map(
        |Duel { case, pairs, .. }| {
            (
                None,
                format!(
                    "live, {case}: held {} → {} of {}",
                    pairs.old_held,
                    pairs.new_held,
                    counted(pairs.count as usize, "pair")
                ),
            )
        },
    ));
    let listing = if lines.is_empty() && outcome == Outcome::Held {
        "No change was seen.\n".into()
    } else {
        terminal::bullets(&lines)
    };
    if global.json {
        note(trouble.trim_end());
    }
    let text = format!(
        "{listing}{trouble}\n{} {} {} → {}: {verdict}{}\nThis covered {covered}.\n",
        mark(outcome),
        choice.file.name,
        old.version,
        new.version,
        losses(&changes)
    );
    output::show(global.json, &fields, &text)?;
    Ok(outcome.into())
}

/// ", 17 descriptions lost".
fn losses(changes: &[Change]) -> String {
    let count = |to: &str| {
        changes
            .iter()
            .filter(|change| change.regression && change.to.starts_with(to))
            .count()
    };
    let kinds = [
        (count("not listed"), "skill"),
        (count("description"), "description"),
    ];
    kinds
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| format!(", {} lost", counted(*count, noun)))
        .collect()
}

async fn duel(
    survey: &Survey<'_>,
    choice: &Choice<'_>,
    releases: [Release; 2],
    cases: &[Case],
) -> Result<(Report, Vec<Duel>)> {
    let workshop = survey.workshop;
    let mut outfitter = workshop.outfitter(Mode::Live, survey.hosts);
    let mut targets = Vec::new();
    for release in releases {
        targets.push(
            outfitter
                .target(&Choice {
                    release,
                    ..choice.clone()
                })
                .await?,
        );
    }
    ensure!(
        targets[0].version != targets[1].version,
        "both are version {}, so there is nothing to compare live",
        targets[0].version
    );
    let plan = Plan::new(
        &workshop.bench,
        Mode::Live,
        &targets,
        cases.iter().map(Row::of).collect(),
    );
    let most = crate::verdict::sequential::Rule::for_suite(cases.len()).most_pairs;
    note(&format!(
        "Run {}: {} on both versions, live, up to {most} decided pairs each",
        plan.run,
        counted(cases.len(), "case")
    ));
    workshop.announce(&targets);
    workshop
        .execute_with(survey.store, &plan, async |runner| {
            paired::run(runner).await
        })
        .await
}
