//! `bisect`: which version of a host first had the loss that the bad version has?

use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::session::Session;
use super::versions::{TestedVersion, VersionTester, only_choice};
use super::{CommandResult, Invocation};
use crate::error::EnvironmentError;
use crate::files::text::comma_separated;
use crate::host::install::package_of;
use crate::host::npm::{self, Unavailable};
use crate::host::spec::Release;
use crate::report::words::some_of;
use crate::report::{changes, markdown};
use crate::stats::bisection::{Bisection, judge_by_losses};
use crate::stats::changes::Change;
use crate::verdict::codes::{Mode, Outcome};

#[derive(Default, Serialize, JsonSchema)]
pub struct BisectResult {
    /// Null, like `first_bad`, where no version can be named.
    last_good: Option<String>,
    first_bad: Option<String>,
    /// Untestable versions between those two.
    skipped: Vec<String>,
    tried: Vec<String>,
    /// What the first bad version lost.
    changes: Vec<Change>,
    /// In Markdown. It holds versions, skill IDs and codes, and nothing else of the user's.
    report: String,
}

pub async fn bisect(
    invocation: &Invocation<'_>,
    good: &Release,
    bad: &Release,
) -> Result<BisectResult> {
    invocation.warn_of_withheld();
    let collection = invocation.collection()?;
    let choice = only_choice(invocation, Mode::Scripted)?;
    let canaries = invocation
        .cases(&collection, Mode::Scripted)?
        .into_iter()
        .map(Arc::new)
        .collect();
    if let (Release::Exact(good), Release::Exact(bad)) = (good, bad) {
        ensure!(good < bad, "--good must be older than --bad");
    }
    let published =
        npm::releases(&package_of(choice.file)?.package, &invocation.cancel).map_err(|error| {
            if error.is::<Unavailable>() {
                error
            } else {
                EnvironmentError(format!("{error:#}")).into()
            }
        })?;
    let session = Session::open(invocation, collection).await?;
    let tester = VersionTester {
        session: &session,
        store: session.create_store().await?,
        choice,
        canaries,
    };
    let mut search = Search {
        tester: &tester,
        result: BisectResult::default(),
    };
    search.run(good, bad, &published).await?;
    Ok(search.result)
}

struct Search<'a> {
    tester: &'a VersionTester<'a>,
    result: BisectResult,
}

impl Search<'_> {
    async fn run(&mut self, good: &Release, bad: &Release, published: &[Version]) -> Result<()> {
        let good = self.tester.test(good).await?;
        self.result.tried.push(good.version.clone());
        if !good.shows_a_skill() {
            self.give_up(&good, "was not seen to show the model any skill");
            return Ok(());
        }
        let bad = self.tester.test(bad).await?;
        self.result.tried.push(bad.version.clone());
        match bad.compared_with(&good).outcome {
            Outcome::Failed => self.narrow(&good, bad, published).await?,
            Outcome::Held => self.give_up(&bad, "does not regress against the good version"),
            Outcome::Undecided => self.give_up(&bad, "could not be compared with the good version"),
        }
        Ok(())
    }

    fn give_up(&mut self, tested: &TestedVersion, why: &str) {
        self.note(tested.problems().trim_end());
        self.result.report = format!("No version can be named: {} {why}.\n", tested.version);
    }

    /// Halves the versions between the two ends, until the first with a loss of `bad`'s is found.
    async fn narrow(
        &mut self,
        good: &TestedVersion,
        mut bad: TestedVersion,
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

        let losses = regressions(&bad, good);
        let mut bisection = Bisection::over(versions.len());
        while let Some(index) = bisection.next()
            && !self.tester.session.invocation.cancel.is_cancelled()
        {
            let tested = self.test_if_available(versions[index]).await?;
            let outcome = tested.as_ref().map_or(Outcome::Undecided, |tested| {
                judge_by_losses(&tested.receipts, &losses)
            });
            let in_words = match outcome {
                Outcome::Held => "good",
                Outcome::Failed => "bad",
                Outcome::Undecided => "untestable, and is skipped",
            };
            self.note(&format!("{} is {in_words}", versions[index]));
            bisection.record(index, outcome);
            if let (Outcome::Failed, Some(tested)) = (outcome, tested) {
                bad = tested;
            }
        }
        self.result.last_good = Some(versions[bisection.last_good].to_string());
        self.result.first_bad = Some(bad.version.clone());
        self.result.skipped = bisection
            .between()
            .map(|index| versions[index].to_string())
            .collect();
        self.result.changes = regressions(&bad, good);
        // An older loss that the bad end does not have is not what this version broke.
        self.result
            .changes
            .retain(|change| losses.iter().any(|loss| loss.subject == change.subject));
        self.result.report = self.bug_report(&bad);
        Ok(())
    }

    /// `None` where the version cannot be installed on this machine.
    async fn test_if_available(&mut self, version: &Version) -> Result<Option<TestedVersion>> {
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

    fn bug_report(&self, bad: &TestedVersion) -> String {
        let (file, result) = (self.tester.choice.file, &self.result);
        let (name, title) = (
            markdown::escaped(&file.name),
            markdown::escaped(&file.base.title),
        );
        let (last_good, first_bad) = (
            result.last_good.as_deref().unwrap_or_default(),
            &bad.version,
        );
        let mut text = if result.skipped.is_empty() {
            format!("## {title} {first_bad} breaks skills that work in {last_good}\n\n")
        } else {
            format!(
                "## {title} breaks skills after {last_good}, by {first_bad}\n\n\
                 It may be any of these, which could not be tested: {}.\n\n",
                comma_separated(&result.skipped)
            )
        };
        text += &markdown::bullets(&changes::grouped(&result.changes));
        for (cause, skills) in bad
            .receipts
            .iter()
            .take(1)
            .flat_map(|receipt| &receipt.discovery.causes)
        {
            let lost = skills.iter().filter(|skill| {
                result
                    .changes
                    .iter()
                    .any(|change| change.subject == **skill)
            });
            let lost = some_of(lost);
            if !lost.is_empty() {
                text += &format!(
                    "\nLikely cause for {}: {cause}.\n",
                    markdown::escaped(&lost)
                );
            }
        }
        text + &format!(
            "\nThis was read from the requests that the host sent to a scripted model, on {} {}. \
             Versions tried: {}.\n\n\
             To reproduce it, in the folder of the skills:\n\n    \
             skill-canary upgrade --host {name} --from {last_good} --to {first_bad}\n",
            std::env::consts::OS,
            std::env::consts::ARCH,
            comma_separated(&result.tried)
        )
    }
}

fn regressions(new: &TestedVersion, old: &TestedVersion) -> Vec<Change> {
    let mut changes = new.compared_with(old).changes;
    changes.retain(|change| change.regression);
    changes
}

impl CommandResult for BisectResult {
    fn text(&self) -> String {
        self.report.clone()
    }

    fn outcome(&self) -> Outcome {
        if self.first_bad.is_some() && self.skipped.is_empty() {
            Outcome::Held
        } else {
            Outcome::Undecided
        }
    }
}
