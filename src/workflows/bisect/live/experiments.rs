//! Making the experiments that the search asks for. Each comparison is a stored run of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::conditions::{CasePlanner, Conditions, WORKING_TREE};
use super::ends::{End, other_parts};
use super::result::PairedRun;
use super::steps;
use crate::report::RunView;
use crate::report::words::printable;
use crate::run::pairs;
use crate::run::runner::Runner;
use crate::run::targets::Effort;
use crate::stats::cause_search::{Experiments, Factor, Fate, Mix, Position};
use crate::stats::noisy_bisection::Preview;
use crate::stats::pairs::PairCounts;
use crate::store::SharedStore;
use crate::verdict::codes::{Mode, Outcome, Reason};
use crate::verdict::parts::Parts;
use crate::verdict::usage::Spending;
use crate::workflows::report;

/// No more trials can be had, as at a cap or in an outage. It holds the reasons, as sentences.
#[derive(Debug)]
pub struct Stopped(pub Vec<String>);

impl Stopped {
    /// Why the trials of a run got no verdict.
    fn by(view: &RunView) -> Self {
        let problems = view.problems.iter();
        let undecided = problems.filter(|problem| problem.outcome == Outcome::Undecided);
        let sentences = undecided.map(|problem| match problem.reason {
            // Their next step is `run --resume`, which is not how a search goes on.
            Some(Reason::BudgetSpent | Reason::Interrupted) => {
                format!("No verdict: {} [{}].", problem.cause, problem.verdict)
            }
            _ => problem.in_a_sentence(),
        });
        Self(sentences.unique().collect())
    }
}

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0.join(" "))
    }
}

impl std::error::Error for Stopped {}

pub struct LiveExperiments<'a> {
    pub planner: &'a CasePlanner<'a>,
    pub store: &'a SharedStore,
    pub ends: [End; 2],
    pub factors: Vec<Factor>,
    /// What the IDs of the search's runs start with.
    pub id: String,
    /// The releases or commits between the ends. A factor whose steps cannot be listed has no
    /// entry.
    pub steps: BTreeMap<Factor, Vec<String>>,
    pub comparisons: Vec<PairedRun>,
    pub spending: Spending,
    /// Where the model is the cause: the commit from which on the host chooses it.
    pub commit_of_model: Option<String>,
}

impl LiveExperiments<'_> {
    /// The end that a mix takes a factor from. A step between them is laid over the bad one.
    fn end_at(&self, position: Position) -> &End {
        &self.ends[usize::from(position != Position::Good)]
    }

    /// The version, commit, model or digest of settings that a factor has at a position.
    pub fn value(&self, factor: Factor, position: Position) -> String {
        let end = self.end_at(position);
        match (factor, position) {
            (_, Position::Between(step)) => self.steps[&factor][step].clone(),
            (Factor::Host, _) => end.summary.host_version.clone(),
            (Factor::Revision, _) => end.files_name().to_owned(),
            (Factor::Model, _) => end.summary.model.as_deref().unwrap_or("default").into(),
            (Factor::Settings, _) => format!("{:.8}", end.settings_digest()),
        }
    }

    /// A mix in words, by the factors that differ between the ends.
    pub fn label(&self, mix: Mix) -> String {
        if self.factors.is_empty() {
            return self.value(Factor::Host, Position::Bad);
        }
        let in_words = |&factor: &Factor| {
            let value = self.value(factor, mix.position(factor));
            match factor {
                Factor::Host | Factor::Model => value,
                Factor::Revision => format!("{value:.12}"),
                Factor::Settings => format!("settings {value}"),
            }
        };
        self.factors.iter().map(in_words).join(", ")
    }

    pub fn conditions(&self, mix: Mix) -> Result<Conditions> {
        let end = |factor| self.end_at(mix.position(factor));
        let mut conditions = Conditions {
            release: end(Factor::Host).conditions.release.clone(),
            files: end(Factor::Revision).conditions.files.clone(),
            model: end(Factor::Model).conditions.model.clone(),
            entry: end(Factor::Settings).conditions.entry.clone(),
        };
        // A default model would change with the release, and be blamed on it.
        if self.factors.contains(&Factor::Model) {
            conditions.model = end(Factor::Model).summary.model.clone();
        }
        if let position @ Position::Between(_) = mix.position(Factor::Host) {
            conditions.release = self.value(Factor::Host, position).parse()?;
        }
        if let position @ Position::Between(_) = mix.position(Factor::Revision) {
            let commit = self.value(Factor::Revision, position);
            conditions.files = self.planner.files_at(&commit)?;
        }
        Ok(conditions)
    }

    async fn try_preview(&self, factor: Factor, position: Position) -> Result<Preview> {
        let conditions = self.conditions(Mix::BAD.with(factor, position))?;
        let planner = self.planner;
        let target = |effort| planner.target(&conditions, Mode::Scripted, effort);
        Ok(match factor {
            Factor::Host => {
                let target = target(Effort::Install).await?;
                if let Err(error) = &target.install {
                    anyhow::bail!("{}", error.reason);
                }
                let sent = planner.first_request(target).await;
                sent.map_or(Preview::Broken, |sent| Preview::Digest(sent.digest))
            }
            Factor::Revision => {
                let set_up = target(Effort::Nothing).await?.set_up;
                match set_up.fault() {
                    Some(_) => Preview::Broken,
                    None => Preview::Digest(set_up.digest.clone()),
                }
            }
            Factor::Model | Factor::Settings => Preview::Digest(self.value(factor, position)),
        })
    }

    /// What is installed at a commit, part by part.
    async fn parts_at(&self, position: Position) -> Result<Arc<Parts>> {
        let conditions = self.conditions(Mix::BAD.with(Factor::Revision, position))?;
        let planner = self.planner;
        let target = planner.target(&conditions, Mode::Scripted, Effort::Nothing);
        Ok(target.await?.set_up.parts.clone())
    }

    /// The commit that makes the host choose the bad end's model, as a file of its settings can.
    /// Scripted launches show that, so it costs nothing.
    pub async fn find_commit_of_model(&self) -> Option<String> {
        let [good, bad] = &self.ends;
        if bad.conditions.model.is_some() || !self.factors.contains(&Factor::Revision) {
            return None;
        }
        let model_with = async |files| {
            let conditions = Conditions {
                files,
                ..bad.conditions.clone()
            };
            let target = self
                .planner
                .target(&conditions, Mode::Scripted, Effort::Install);
            self.planner.first_request(target.await.ok()?).await?.model
        };
        let chosen = model_with(bad.conditions.files.clone()).await?;
        if model_with(good.conditions.files.clone()).await? == chosen {
            return None;
        }
        let commits = steps::commits(self.planner.session.invocation, &self.ends).ok()??;
        // A binary search for the first commit at which the host chooses that model.
        let (mut low, mut high) = (0, commits.len());
        while low < high {
            let middle = low.midpoint(high);
            if model_with(self.planner.files_at(&commits[middle]).ok()?).await? == chosen {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        let commit = commits.get(low).map_or(bad.files_name(), String::as_str);
        (commit != WORKING_TREE).then(|| commit.to_owned())
    }

    pub fn note(&self, text: &str) {
        let console = self.planner.session.invocation.console;
        console.note(&printable(text));
    }

    fn stop_if_interrupted(&self) -> Result<()> {
        if self.planner.session.invocation.cancel.is_cancelled() {
            return Err(Stopped(Vec::new()).into());
        }
        Ok(())
    }
}

impl Experiments for LiveExperiments<'_> {
    async fn pairs(
        &mut self,
        sides: [Mix; 2],
        is_enough: &dyn Fn(&PairCounts) -> bool,
    ) -> Result<PairCounts> {
        self.stop_if_interrupted()?;
        let [old, new] = sides.map(|mix| self.conditions(mix));
        let mut plan = self.planner.plan([&old?, &new?], Effort::Install).await?;
        // The same trials lead the search the same way, so one that goes on comes to the same IDs,
        // and finds its trials there.
        let (number, digest) = (self.comparisons.len() + 1, plan.digest());
        plan.run = format!("{}-{number}-{digest:.6}", self.id);
        let [old, new] = sides.map(|mix| self.label(mix));
        self.note(&format!("Comparing {old} with {new}"));
        let drive = async |runner: &Runner| pairs::run_until(runner, is_enough).await;
        let session = &self.planner.session;
        let (data, counts) = session.run_with(self.store, &plan, drive).await?;
        let view = report::view_of(self.store, data);
        self.spending.add(view.spending);
        self.comparisons.push(PairedRun {
            run: plan.run,
            from: old,
            to: new,
            counts: counts.clone(),
            sides,
        });
        if !is_enough(&counts) {
            return Err(Stopped::by(&view).into());
        }
        Ok(counts)
    }

    fn steps_between(&mut self, factor: Factor) -> Result<usize> {
        let invocation = self.planner.session.invocation;
        let steps = match factor {
            Factor::Host => steps::releases(invocation, self.planner.choice.file, &self.ends)?,
            Factor::Revision => steps::commits(invocation, &self.ends)?,
            Factor::Model | Factor::Settings => Some(Vec::new()),
        };
        self.steps.extend(steps.map(|steps| (factor, steps)));
        Ok(self.steps.get(&factor).map_or(0, Vec::len))
    }

    async fn preview(&mut self, factor: Factor, position: Position) -> Result<Preview> {
        let preview = self.try_preview(factor, position).await;
        self.stop_if_interrupted()?;
        Ok(preview.unwrap_or_else(|error| {
            let step = self.value(factor, position);
            self.note(&format!("{step} cannot be tested: {error:#}"));
            Preview::Unavailable
        }))
    }

    async fn fate_of(&mut self, factor: Factor, [old, new]: [Position; 2]) -> Result<Fate> {
        // Only of a commit is it known what it changed.
        let (Factor::Revision, Position::Between(step)) = (factor, new) else {
            return Ok(Fate::default());
        };
        let (before, mut latest) = (self.parts_at(old).await?, self.parts_at(new).await?);
        let at_bad_end = self.parts_at(Position::Bad).await?;
        let changed = other_parts(&before, &latest);
        let changed_among = |one: &Parts, other: &Parts| {
            let differing = other_parts(one, other).into_iter();
            differing.filter(|part| changed.contains(part)).count()
        };
        let mut fate = Fate::default();
        if changed_among(&latest, &at_bad_end) == 0 {
            return Ok(fate);
        }
        fate.is_undone = changed_among(&before, &at_bad_end) < changed.len();
        for later in step + 1..self.steps[&factor].len() {
            self.stop_if_interrupted()?;
            // A commit that cannot be read cannot be tried either.
            if let Ok(parts) = self.parts_at(Position::Between(later)).await {
                if changed_among(&latest, &parts) > 0 {
                    fate.changed_again.push(later);
                }
                latest = parts;
            }
        }
        Ok(fate)
    }
}
