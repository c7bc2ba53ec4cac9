//! `upgrade`: is a new version of a host safe for this collection?

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::session::Session;
use super::versions::{TestedVersion, VersionTester, only_choice};
use super::{CommandResult, Invocation, report};
use crate::case::Case;
use crate::files::text::counted;
use crate::host::spec::Release;
use crate::report::changes::{self, Bullet};
use crate::report::words::mark;
use crate::report::{RunView, terminal};
use crate::run::matrix::Choice;
use crate::run::pairs::{self, PairedComparison};
use crate::stats::changes::{Change, Shown, Standing};
use crate::stats::sequential::Rule;
use crate::trial::TrialKind;
use crate::verdict::codes::{Mode, Outcome, codes};
use crate::verdict::coverage::NotCovered;

pub struct UpgradeRequest {
    pub from: Release,
    pub to: Release,
    /// Also compare a live model's results on both.
    pub live: bool,
}

codes! {
    UpgradeVerdict { Safe, Regressed, Unknown }
}

#[derive(Serialize, JsonSchema)]
pub struct UpgradeResult {
    verdict: UpgradeVerdict,
    host: String,
    from: String,
    to: String,
    /// What the verdict rests on, in words.
    covered: String,
    changes: Vec<Change>,
    /// One entry for each case of `--live`.
    live: Vec<PairedComparison>,
    /// The stored runs: the old version's, the new one's, and the live one.
    runs: Vec<String>,
    /// What the set-up has, and the comparison could not exercise.
    not_covered: BTreeSet<NotCovered>,
    /// The causes of what did not hold, as text.
    #[serde(skip)]
    problems: String,
}

pub async fn upgrade(
    invocation: &Invocation<'_>,
    request: &UpgradeRequest,
) -> Result<UpgradeResult> {
    invocation.warn_of_withheld();
    let collection = invocation.collection()?;
    let live_choice = if request.live {
        Some(only_choice(invocation, Mode::Live)?)
    } else {
        None
    };
    let choice = only_choice(invocation, Mode::Scripted)?;
    let mode = if request.live {
        Mode::Live
    } else {
        Mode::Scripted
    };
    let cases: Vec<_> = invocation
        .cases(&collection, mode)?
        .into_iter()
        .map(Arc::new)
        .collect();
    ensure!(
        !request.live || !cases.is_empty(),
        "--live needs a canary or a case file; `skill-canary init` writes a first canary"
    );
    let mut canaries = cases.clone();
    if request.live {
        canaries.retain(|case| case.work().is_asked_for());
    }
    let session = Session::open(invocation, collection).await?;
    let tester = VersionTester {
        session: &session,
        store: session.create_store().await?,
        choice,
        canaries,
    };

    let old = tester.test(&request.from).await?;
    let new = tester.test(&request.to).await?;
    let mut result = UpgradeResult::of_scripts(&tester, &old, &new);
    if let Some(choice) = live_choice
        && old.shows_a_skill()
    {
        let releases = [fixed(&request.from, &old)?, fixed(&request.to, &new)?];
        let (view, compared) = compare_live(&tester, &choice, releases, cases).await?;
        result.add_live(&tester, &view, compared);
    }
    Ok(result)
}

/// The release that was tested. `latest` must not move between the scripted trials and the live.
fn fixed(release: &Release, tested: &TestedVersion) -> Result<Release> {
    if *release == Release::Latest {
        tested.version.parse()
    } else {
        Ok(release.clone())
    }
}

async fn compare_live(
    tester: &VersionTester<'_>,
    choice: &Choice<'_>,
    releases: [Release; 2],
    cases: Vec<Arc<Case>>,
) -> Result<(RunView, Vec<PairedComparison>)> {
    let session = tester.session;
    let named: Vec<_> = cases.iter().map(Arc::as_ref).collect();
    let mut resolver = session.resolver(Mode::Live, &named);
    let mut targets = Vec::new();
    for release in releases {
        let choice = Choice {
            release,
            ..choice.clone()
        };
        targets.extend(resolver.targets(&[choice]).await?);
    }
    let version = &targets[0].version;
    ensure!(
        *version != targets[1].version,
        "both are version {version}, so there is nothing to compare live"
    );
    let plan = session.plan(
        Mode::Live,
        targets,
        cases.into_iter().map(TrialKind::Case).collect(),
    );
    let most_pairs = Rule::for_suite(plan.rows.len()).most_pairs;
    session.invocation.console.note(&format!(
        "Run {}: {} on both versions, live, up to {} pairs each",
        plan.run,
        counted(plan.rows.len(), "case"),
        most_pairs
    ));
    session.announce(&plan);
    // A case seldom takes half of the pairs that it may, and a pair is two trials.
    session.cap_tokens(
        plan.rows
            .iter()
            .flat_map(|row| std::iter::repeat_n(row, most_pairs as usize)),
    );
    let (data, compared) = session
        .run_with(&tester.store, &plan, async |runner| {
            pairs::run(runner).await
        })
        .await?;
    Ok((report::view_of(&tester.store, data), compared))
}

impl UpgradeResult {
    fn of_scripts(tester: &VersionTester, old: &TestedVersion, new: &TestedVersion) -> Self {
        let comparison = new.compared_with(old);
        let views = || old.views.iter().chain(&new.views);
        let mut problems = String::new();
        if comparison.outcome == Outcome::Undecided {
            problems += &old.problems();
        }
        if comparison.outcome != Outcome::Held {
            problems += &new.problems();
        }
        if !old.shows_a_skill() && tester.session.collection().fault().is_none() {
            problems +=
                "\n? The old version showed no skill, so there is nothing to compare with.\n";
        }
        Self {
            verdict: comparison.outcome.into(),
            host: tester.choice.file.name.clone(),
            from: old.version.clone(),
            to: new.version.clone(),
            covered: format!(
                "discovery and {} with a scripted model: the plumbing, not a model's choices",
                counted(tester.canaries.len(), "rehearsal")
            ),
            changes: comparison.changes,
            live: Vec::new(),
            runs: views().map(|view| view.run.clone()).collect(),
            not_covered: views()
                .flat_map(|view| view.not_covered.iter().cloned())
                .collect(),
            problems,
        }
    }

    fn add_live(
        &mut self,
        tester: &VersionTester,
        view: &RunView,
        compared: Vec<PairedComparison>,
    ) {
        self.changes
            .extend(compared.iter().filter_map(PairedComparison::regression));
        let outcomes = compared.iter().map(|case| case.outcome);
        self.verdict = Outcome::overall(outcomes.chain([self.outcome()])).into();
        self.covered = format!(
            "discovery, {}, and a live model on {}, looking for a drop of 0.4 in a pass rate",
            counted(tester.canaries.len(), "rehearsal"),
            counted(compared.len(), "case")
        );
        if compared
            .iter()
            .any(|case| case.outcome != Outcome::Held || case.held_from == 0)
        {
            self.problems += &terminal::problems(view);
        }
        for case in compared
            .iter()
            .filter(|case| case.pairs > 0 && case.held_from == 0)
        {
            self.problems += &format!(
                "\n! {} never held on the old version, so it had nothing to lose.\n",
                case.case
            );
        }
        self.runs.push(view.run.clone());
        self.live = compared;
    }

    /// ", 17 descriptions lost".
    fn losses(&self) -> String {
        let (mut skills, mut descriptions) = (0, 0);
        for change in self.changes.iter().filter(|change| change.regression) {
            match change.to {
                Standing::Shown(Shown::Missing | Shown::Shadowed) => skills += 1,
                Standing::Shown(Shown::Dropped | Shown::Cut(_)) => descriptions += 1,
                _ => {}
            }
        }
        let mut text = String::new();
        for (count, noun) in [(skills, "skill"), (descriptions, "description")] {
            if count > 0 {
                text += &format!(", {} lost", counted(count, noun));
            }
        }
        text
    }
}

impl From<Outcome> for UpgradeVerdict {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Held => Self::Safe,
            Outcome::Failed => Self::Regressed,
            Outcome::Undecided => Self::Unknown,
        }
    }
}

impl CommandResult for UpgradeResult {
    fn text(&self) -> String {
        let mut bullets = changes::grouped(&self.changes);
        let not_regressed = self
            .live
            .iter()
            .filter(|case| case.outcome != Outcome::Failed);
        bullets.extend(not_regressed.map(pairs_in_words));
        let mut text = terminal::bullets(&bullets);
        if bullets.is_empty() && self.verdict == UpgradeVerdict::Safe {
            text += "No change was seen.\n";
        }
        let Self {
            host,
            from,
            to,
            verdict,
            covered,
            problems,
            ..
        } = self;
        let (mark, losses) = (mark(self.outcome()), self.losses());
        format!(
            "{text}{problems}\n{mark} {host} {from} → {to}: {verdict}{losses}\nThis covered \
             {covered}.\n"
        )
    }

    fn outcome(&self) -> Outcome {
        match self.verdict {
            UpgradeVerdict::Safe => Outcome::Held,
            UpgradeVerdict::Regressed => Outcome::Failed,
            UpgradeVerdict::Unknown => Outcome::Undecided,
        }
    }

    fn beside_json(&self) -> String {
        self.problems.clone()
    }
}

fn pairs_in_words(case: &PairedComparison) -> Bullet {
    let pairs = counted(case.pairs as usize, "pair");
    let mut text = format!(
        "live, {}: held {} → {} of {pairs}",
        case.case, case.held_from, case.held_to
    );
    if case.unfinished_from > 0 || case.unfinished_to > 0 {
        text += &format!(
            ", unfinished {} → {}",
            case.unfinished_from, case.unfinished_to
        );
    }
    Bullet::neutral(text)
}
