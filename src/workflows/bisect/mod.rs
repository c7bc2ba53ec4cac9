//! `bisect`: which version of a host first had the loss, or the change, that the bad version has?
//! [`live`] asks a live model, and looks beyond the host.
//!
//! Both ends are tested first, and what differs between them becomes the `goal`. Each release that
//! the bisection picks is judged by that goal alone, and `bug_report` writes up the first bad one.

mod bug_report;
mod goal;
pub mod live;

use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::comparison::compare;
use super::sides::{Side, SideTester};
use super::{CommandResult, Invocation, host_changes};
use crate::checks::Depth;
use crate::checks::host_profile::HostChange;
use crate::collection::Collection;
use crate::error::EnvironmentError;
use crate::facts::compare::{Change, Comparison, Difference, Sides};
use crate::host::catalog::HostFile;
use crate::host::install::package_of;
use crate::host::npm::{self, Unavailable};
use crate::host::spec::Release;
use crate::report::terminal;
use crate::stats::bisection::Bisection;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::{Mode, Outcome};
use crate::verdict::coverage::{NotCovered, PartKind};
use goal::BisectGoal;
pub use goal::SoughtChange;

#[derive(Default, Serialize, JsonSchema)]
pub struct BisectResult {
    /// A version. With `--live` it may be a commit, a model or a digest of settings, as `cause`
    /// says. Null, like `first_bad`, where none can be named.
    last_good: Option<String>,
    first_bad: Option<String>,
    /// Untestable versions between those two.
    skipped: Vec<String>,
    tried: Vec<String>,
    /// What the first bad version lost.
    changes: Vec<Change>,
    /// For `--on`: what the first bad version has changed of that kind.
    host_changes: Vec<HostChange>,
    /// What the set-up has, and the comparisons could not exercise.
    not_covered: Vec<NotCovered>,
    /// In Markdown. It holds versions, codes, and the names of skills and files, and nothing else
    /// of the user's. With `--live` it is the plain text of the result.
    report: String,
    #[serde(flatten)]
    live: Option<live::LiveSearch>,
}

pub async fn bisect(
    invocation: &Invocation<'_>,
    good: &Release,
    bad: &Release,
    on: Option<&SoughtChange>,
) -> Result<BisectResult> {
    invocation.warn_of_withheld();
    let mut collection = invocation.collection()?;
    // What a host does of its own shows in its first request.
    let (canaries, depth) = match on {
        Some(_) => (Vec::new(), Depth::Loads),
        None => (
            invocation.cases(&mut collection, Mode::Scripted)?,
            Depth::Everything,
        ),
    };
    if let (Release::Exact(good), Release::Exact(bad)) = (good, bad) {
        ensure!(good < bad, "--good must be older than --bad");
    }
    let canaries = canaries.into_iter().map(Arc::new).collect();
    let tester = SideTester::open(invocation, collection, canaries, depth).await?;
    tester.refuse_if_unusable([good, bad])?;
    let published = published_releases(invocation, tester.choice.file)?;
    let mut search = ReleaseSearch {
        tester: &tester,
        on,
        result: BisectResult::default(),
    };
    search.run(good, bad, &published).await?;
    Ok(search.result)
}

/// The releases of a host that are on npm, the oldest first.
fn published_releases(invocation: &Invocation, file: &HostFile) -> Result<Vec<Version>> {
    npm::releases(&package_of(file)?.package, &invocation.cancel).map_err(|error| {
        if error.is::<Unavailable>() {
            error
        } else {
            EnvironmentError(format!("{error:#}")).into()
        }
    })
}

struct ReleaseSearch<'a> {
    tester: &'a SideTester<'a>,
    on: Option<&'a SoughtChange>,
    result: BisectResult,
}

impl<'a> ReleaseSearch<'a> {
    async fn run(&mut self, good: &Release, bad: &Release, published: &[Version]) -> Result<()> {
        let good = self.tester.test(good).await?;
        self.result.tried.push(good.version.clone());
        if !good.facts.shows_a_skill() {
            self.give_up(&good, "was not seen to show the model any skill");
            return Ok(());
        }
        let bad = self.tester.test(bad).await?;
        self.result.tried.push(bad.version.clone());
        let compared = compare(&good, &bad, Sides::HostVersions);
        self.result.not_covered = bad.not_covered().into_iter().collect();
        self.result
            .not_covered
            .retain(|gap| gap.kind != PartKind::SignIn);
        match self.goal(&good, &bad, &compared) {
            Ok(goal) => self.narrow(&good, bad, &goal, published).await?,
            Err(why) => self.give_up(&bad, why),
        }
        Ok(())
    }

    /// What to look for between the two ends. The error says of the bad end why there is nothing.
    fn goal(
        &self,
        good: &Side,
        bad: &Side,
        compared: &Comparison,
    ) -> Result<BisectGoal<'a>, &'static str> {
        let not_compared = "could not be compared with the good version";
        let Some(sought) = self.on else {
            return match compared.outcome(false) {
                Outcome::Failed => Ok(BisectGoal::Losses(
                    compared.keys(Difference::Lost).cloned().collect(),
                    bad.facts.clone(),
                )),
                Outcome::Passed => Err("does not regress against the good version"),
                Outcome::Undecided => Err(not_compared),
            };
        };
        let steps = sought.steps_in(&host_changes::between(good, bad, self.collection()));
        if !steps.is_empty() {
            Ok(BisectGoal::HostChange(sought, steps))
        } else if bad.profile.is_some() {
            Err("has made no such change since the good version; `upgrade` lists what it has")
        } else {
            Err(not_compared)
        }
    }

    fn collection(&self) -> &Collection {
        self.tester.session.collection()
    }

    fn give_up(&mut self, tested: &Side, why: &str) {
        let causes: String = tested.views.iter().map(terminal::causes).collect();
        self.note(causes.trim_end());
        self.result.report = format!("No version can be named: {} {why}.\n", tested.version);
    }

    /// Halves the versions between the two ends, until the first that is bad is found.
    async fn narrow(
        &mut self,
        good: &Side,
        mut bad: Side,
        goal: &BisectGoal<'_>,
        published: &[Version],
    ) -> Result<()> {
        let (first, last): (Version, Version) = (good.version.parse()?, bad.version.parse()?);
        ensure!(first < last, "--good must be older than --bad");
        let mut versions = vec![&first];
        versions.extend(
            published
                .iter()
                .filter(|version| first < **version && **version < last),
        );
        versions.push(&last);

        // A loss in the listing or in a load shows without the other checks, which cost most of the
        // time.
        if let BisectGoal::Losses(losses, _) = &goal
            && losses.iter().all(|loss| {
                matches!(
                    loss.check_kind,
                    CheckKind::Listing | CheckKind::Tool | CheckKind::Rehearsal
                )
            })
        {
            self.tester.session.inspector.depth.set(Depth::Loads);
        }
        let mut bisection = Bisection::over(versions.len());
        let mut last_good = None;
        while let Some(index) = bisection.next()
            && !self.tester.session.invocation.cancel.is_cancelled()
        {
            let tested = self.test_if_available(versions[index]).await?;
            let outcome = tested.as_ref().map_or(Outcome::Undecided, |tested| {
                goal.judge(good, tested, self.collection())
            });
            let in_words = match outcome {
                Outcome::Passed => "good",
                Outcome::Failed => "bad",
                Outcome::Undecided => "untestable, and is skipped",
            };
            self.note(&format!("{} is {in_words}", versions[index]));
            bisection.record(index, outcome);
            match (outcome, tested) {
                (Outcome::Failed, Some(tested)) => bad = tested,
                (Outcome::Passed, tested) => last_good = tested,
                _ => {}
            }
        }
        self.result.last_good = Some(versions[bisection.last_good].to_string());
        self.result.first_bad = Some(bad.version.clone());
        self.result.skipped = bisection
            .between()
            .map(|index| versions[index].to_string())
            .collect();
        match goal {
            // An older loss that the bad end does not have is not what this version broke.
            BisectGoal::Losses(losses, _) => {
                let compared = compare(good, &bad, Sides::HostVersions);
                let lost = compared
                    .keys(Difference::Lost)
                    .filter(|key| losses.contains(key));
                let changes = lost.map(|key| compared.change(key, Difference::Lost));
                self.result.changes = changes.collect();
            }
            BisectGoal::HostChange(sought, _) => {
                let before = last_good.as_ref().unwrap_or(good);
                self.result.host_changes = host_changes::between(before, &bad, self.collection());
                let steps = sought.steps_in(&self.result.host_changes);
                self.result.host_changes.retain(|change| {
                    change.kind == sought.kind
                        && change.steps().iter().any(|step| steps.contains(step))
                });
            }
        }
        let (file, is_mine) = (self.tester.choice.file, self.collection().mine.is_some());
        self.result.report = bug_report::render(&self.result, file, self.on, is_mine);
        Ok(())
    }

    /// `None` where the version cannot be installed on this machine.
    async fn test_if_available(&mut self, version: &Version) -> Result<Option<Side>> {
        self.result.tried.push(version.to_string());
        match self.tester.test(&Release::Exact(version.clone())).await {
            Ok(tested) => Ok(Some(tested)),
            Err(error) if error.is::<Unavailable>() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn note(&self, text: &str) {
        self.tester.session.invocation.console.note(text);
    }
}

impl CommandResult for BisectResult {
    fn text(&self) -> String {
        self.report.clone()
    }

    fn outcome(&self) -> Outcome {
        let is_answered = match &self.live {
            Some(live) => live.is_answered,
            None => self.first_bad.is_some() && self.skipped.is_empty(),
        };
        if is_answered {
            Outcome::Passed
        } else {
            Outcome::Undecided
        }
    }
}
