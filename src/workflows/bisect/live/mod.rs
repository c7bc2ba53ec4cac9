//! `bisect --live`: why did a case begin to fail?
//!
//! [`nights`] finds the last pass and the first failure in the store, and [`ends`] makes them, or
//! `--good` and `--bad`, ready to run again. The search in [`cause_search`] decides what to try.
//! [`experiments`] runs that in pairs, and [`result`] says what it showed.

mod conditions;
mod ends;
mod experiments;
mod nights;
mod result;
mod steps;

use std::collections::BTreeMap;
use std::num::NonZero;

use anyhow::{Context, Result, bail, ensure};

use super::BisectResult;
use crate::config::Repeat;
use crate::files::{self, text::comma_separated};
use crate::host::spec::HostSpec;
use crate::report::terminal;
use crate::run::matrix::{self, Choice};
use crate::run::plan::Plan;
use crate::run::targets::{Effort, settings_digest};
use crate::stats::cause_search::{self, Conclusion, Factor, Mix};
use crate::store::SharedStore;
use crate::verdict::codes::Mode;
use crate::verdict::receipt::TrialMeta;
use crate::verdict::usage::Spending;
use crate::workflows::Invocation;
use crate::workflows::plan::PlanResult;
use crate::workflows::session::Session;
use conditions::CasePlanner;
use ends::End;
use experiments::{LiveExperiments, Stopped};
use nights::{CaseOnHostFilter, Nights};
pub use result::LiveSearch;

/// About what a search among 30 steps takes, and what each further factor adds to that. The plan
/// and the default cap are made for so many pairs.
const USUAL_PAIRS: u32 = 25;
const PAIRS_FOR_A_FACTOR: u32 = 10;

/// Each end is a version of the host, or a commit. Without `good`, both come from the store.
pub struct NamedEnds {
    pub good: Option<String>,
    pub bad: Option<String>,
}

pub async fn bisect(invocation: &Invocation<'_>, request: &NamedEnds) -> Result<BisectResult> {
    let (planner, store, ends) = prepare(invocation, request, Effort::Install).await?;
    let mut search = LiveExperiments::new(&planner, &store, ends);
    let (plan, _) = search.announce().await?;
    // Another endpoint may have another model behind it, so its trials are of another search.
    let endpoint = plan.targets[0].endpoint().map(|endpoint| endpoint.digest());
    let digest = files::digest([plan.digest(), endpoint.unwrap_or_default()]);
    search.id = store.call_blocking(|store| store.begin_search(&digest, &plan.run))?;
    if search.id != plan.run {
        let note = format!("Going on from the stored trials of {}", search.id);
        invocation.console.note(&note);
    }
    let factors = search.factors.clone();
    let conclusion = match cause_search::search(&mut search, &factors).await {
        Ok(conclusion) => {
            store.call_blocking(|store| store.end_search(&digest));
            Ok(conclusion)
        }
        Err(error) => Err(error.downcast::<Stopped>()?),
    };
    if let Ok(Conclusion::Step {
        factor: Factor::Model,
        ..
    }) = conclusion
    {
        search.commit_of_model = search.find_commit_of_model().await;
    }
    Ok(result::of(&search, &conclusion))
}

/// The two ends, with as many pairs as a whole search usually takes.
pub async fn dry_run(invocation: &Invocation<'_>, request: &NamedEnds) -> Result<PlanResult> {
    let (planner, store, ends) = prepare(invocation, request, Effort::ResolveVersions).await?;
    let search = LiveExperiments::new(&planner, &store, ends);
    let (plan, cap) = search.announce().await?;
    let notes = terminal::notes(&result::notes_on_ends(&search));
    invocation.console.note(notes.trim());
    let slots: Vec<_> = plan.slots().collect();
    let read = |store: &_| PlanResult::new(&plan, &slots, BTreeMap::new(), Some(store), true);
    let mut result = store.call_blocking(read)?;
    result.max_tokens = Some(cap);
    Ok(result)
}

async fn prepare<'a>(
    invocation: &'a Invocation<'a>,
    request: &NamedEnds,
    effort: Effort,
) -> Result<(CasePlanner<'a>, SharedStore, [End; 2])> {
    invocation.warn_of_withheld();
    let hosts = &invocation.options.hosts;
    ensure!(hosts.named.len() <= 1, "name one host");
    ensure!(hosts.models.len() <= 1, "name one model");
    let mut collection = invocation.collection()?;
    let cases = invocation.cases(&mut collection, Mode::Live)?;
    let Ok([case]) = <[_; 1]>::try_from(cases) else {
        bail!("--live follows one case; name it with --case ID");
    };
    let session = Session::open(invocation, collection).await?;
    let store = session.create_store().await?;
    let nights = store.call_blocking(|store| Nights::read(store, &case.id, &hosts.named))?;
    let planner = |failing| -> Result<_> {
        Ok(CasePlanner {
            choice: choose(invocation, failing)?,
            session,
            case,
        })
    };
    if let Some(good) = &request.good {
        let (planner, named) = (planner(None)?, (good.as_str(), request.bad.as_deref()));
        let ends = planner.named_ends(named, &nights, effort).await?;
        ensure!(
            !planner.factors(&ends).is_empty(),
            "--good and --bad have the same version of the host and the same skills, so there is \
             nothing to search"
        );
        return Ok((planner, store, ends));
    }
    let [good, bad] = nights.ends(&CaseOnHostFilter {
        release: hosts.named.first().and_then(|spec| spec.release.as_ref()),
        model: hosts.models.first(),
        entry: hosts.entry.map(NonZero::get),
    })?;
    let planner = planner(Some(&bad.meta))?;
    let good = planner.stored_end(&store, &good, effort).await?;
    let bad = planner.stored_end(&store, &bad, effort).await?;
    Ok((planner, store, [good, bad]))
}

/// The host, and of the config's entries and models for it the one most like the failing trial's.
fn choose<'a>(invocation: &Invocation<'a>, failing: Option<&TrialMeta>) -> Result<Choice<'a>> {
    let hosts = &invocation.options.hosts;
    let spec = |name: &str| HostSpec {
        name: name.to_owned(),
        release: None,
    };
    let spec = match (&hosts.named[..], failing, &hosts.configured_names()[..]) {
        ([named], ..) => named.clone(),
        (_, Some(trial), _) => spec(&trial.scope.host),
        (_, _, [name]) => spec(name),
        _ => bail!("name one host with --host"),
    };
    let choices = matrix::choose_among(invocation.options, &[spec], Mode::Live)?;
    let unlikeness = |choice: &Choice| {
        failing.map(|trial @ TrialMeta { scope, .. }| {
            let settings = Some(settings_digest(&choice.entry, hosts));
            (
                choice.entry_number != nights::entry_of(trial),
                choice.stored_model() != scope.model_asked,
                settings != scope.settings_digest,
            )
        })
    };
    let choice = choices.into_iter().min_by_key(unlikeness);
    choice.context("the config has no entry for the host")
}

impl<'a> LiveExperiments<'a> {
    fn new(planner: &'a CasePlanner<'a>, store: &'a SharedStore, ends: [End; 2]) -> Self {
        Self {
            planner,
            store,
            factors: planner.factors(&ends),
            ends,
            id: String::new(),
            steps: BTreeMap::new(),
            comparisons: Vec::new(),
            spending: Spending::default(),
            commit_of_model: None,
        }
    }

    /// Says what the ends are and where the key goes, and sets the cap. Returns the plan of the two
    /// ends, and that cap.
    async fn announce(&self) -> Result<(Plan, u64)> {
        let session = &self.planner.session;

        let mixes = [("Good", Mix::GOOD), ("Bad", Mix::BAD)];
        for ((name, mix), end) in mixes.into_iter().zip(&self.ends) {
            let run = end.summary.run.as_ref();
            let run = run.map_or(String::new(), |run| format!(", as in run {run}"));
            self.note(&format!("{name} end: {}{run}", self.label(mix)));
        }
        let pairs = USUAL_PAIRS + PAIRS_FOR_A_FACTOR * self.factors.len().saturating_sub(1) as u32;
        let factors = match &self.factors[..] {
            [] => "nothing that can be put back".to_owned(),
            factors => comma_separated(factors),
        };
        self.note(&format!(
            "They differ in: {factors}. A search takes about {} live trials.",
            2 * pairs
        ));
        let sides = [&self.conditions(Mix::GOOD)?, &self.conditions(Mix::BAD)?];
        let mut plan = self.planner.plan(sides, Effort::Nothing).await?;
        plan.repeats = NonZero::new(pairs).map_or(Repeat::ONCE, Repeat::Times);
        session.announce(&plan)?;
        let cap = session.cap_tokens(plan.slots().map(|slot| &plan.rows[slot.row]));
        Ok((plan, cap))
    }
}
