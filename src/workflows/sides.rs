//! What `upgrade`, `bisect` and `diff` share: the same scripted launches, on one side after
//! another. A side is a version of a host with a revision of the set-up.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::session::{Revision, Session};
use super::{Invocation, report};
use crate::case::Case;
use crate::checks::Depth;
use crate::checks::host_profile::HostProfile;
use crate::collection::Collection;
use crate::facts::Facts;
use crate::host::install::find_local;
use crate::host::spec::{HostSpec, Release};
use crate::report::RunView;
use crate::run::control;
use crate::run::matrix::{self, Choice};
use crate::run::plan::{Plan, Slot};
use crate::run::runner::{FinishedTry, Runner};
use crate::run::targets::Effort;
use crate::store::SharedStore;
use crate::trial::TrialKind;
use crate::trial::target::Target;
use crate::verdict::codes::Mode;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};

/// The one host and model whose versions are compared.
pub fn only_choice<'a>(invocation: &Invocation<'a>, mode: Mode) -> Result<Choice<'a>> {
    let options = invocation.options;
    let name = match (
        &options.hosts.named[..],
        &options.hosts.configured_names()[..],
    ) {
        ([spec], _) if spec.release.is_none() => spec.name.clone(),
        ([], _) if options.is_mine => match &invocation.hosts_with_skills()?[..] {
            [name] => name.clone(),
            names => bail!("name one of your hosts: --host {}", names.join("|")),
        },
        ([], [name]) => (*name).to_owned(),
        _ => bail!(
            "name one host, without a version: --host {}",
            options.catalog.0.keys().join("|")
        ),
    };
    ensure!(options.hosts.models.len() <= 1, "name one model");
    let spec = HostSpec {
        name,
        release: Some(Release::Latest),
    };
    let mut choices = matrix::choose_among(options, &[spec], mode)?;
    if choices.len() > 1 {
        invocation.console.note(
            "The config has several models or entries for this host, and the first is taken. \
             --model or --entry names another.",
        );
    }
    Ok(choices.swap_remove(0))
}

/// Runs the same scripted trials on any version of one host.
pub struct SideTester<'a> {
    pub session: Session<'a>,
    pub store: SharedStore,
    pub choice: Choice<'a>,
    pub canaries: Vec<Arc<Case>>,
}

/// What one side was seen to do.
pub struct Side {
    pub version: String,
    /// A marketplace has one for each plugin.
    pub targets: Vec<Arc<Target>>,
    pub facts: Facts,
    /// The characters of the longest listing.
    pub listing_chars: Option<usize>,
    /// Its stored runs. A side that comes from the cache has none.
    pub views: Vec<RunView>,
    /// What the host does of its own with this set-up, where that was seen.
    pub profile: Option<HostProfile>,
}

/// How a version differs behind our gateway from what a signed-in user has.
pub struct GatewayGaps {
    pub not_covered: BTreeSet<NotCovered>,
    /// They make the listing's budget smaller.
    pub shrink_listing: bool,
}

impl<'a> SideTester<'a> {
    pub async fn open(
        invocation: &'a Invocation<'a>,
        collection: Collection,
        canaries: Vec<Arc<Case>>,
        depth: Depth,
    ) -> Result<Self> {
        let choice = only_choice(invocation, Mode::Scripted)?;
        Self::open_on(invocation, choice, collection, canaries, depth).await
    }

    pub async fn open_on(
        invocation: &'a Invocation<'a>,
        choice: Choice<'a>,
        collection: Collection,
        canaries: Vec<Arc<Case>>,
        depth: Depth,
    ) -> Result<Self> {
        let session = Session::open(invocation, collection).await?;
        session.inspector.depth.set(depth);
        Ok(Self {
            store: session.create_store().await?,
            session,
            choice,
            canaries,
        })
    }

    /// Refuses a version that is too old, and a local host that is not there, before anything is
    /// installed or launched.
    pub fn refuse_if_unusable(&self, releases: [&Release; 2]) -> Result<()> {
        for release in releases {
            self.choice.file.refuse_if_too_old(&release.to_string())?;
            if matches!(release, Release::Installed | Release::Executable(_)) {
                find_local(self.choice.file, release)?;
            }
        }
        Ok(())
    }

    /// The runs that test a version. A marketplace is discovered one plugin at a time, and its
    /// canaries need their plugins together, so that takes two.
    pub async fn plans(
        &self,
        release: &Release,
        effort: Effort,
        revision: Option<&Revision>,
    ) -> Result<Vec<Plan>> {
        let choices = [Choice {
            release: release.clone(),
            ..self.choice.clone()
        }];
        let cases: Vec<_> = self.canaries.iter().map(Arc::as_ref).collect();
        let mut resolver = self.session.resolver_at(Mode::Scripted, &[], revision);
        resolver.effort = resolver.effort.min(effort);
        let targets = resolver.targets(&choices).await?;
        let plan = |targets, rows| self.session.plan(Mode::Scripted, targets, rows);
        let mut rows: Vec<_> = self.canaries.iter().cloned().map(TrialKind::Case).collect();
        if rows.is_empty() {
            return Ok(vec![plan(targets, vec![TrialKind::Discovery])]);
        }
        resolver.cases = &cases;
        let for_cases = resolver.targets(&choices).await?;
        if targets.len() > 1 {
            return Ok(vec![
                plan(targets, vec![TrialKind::Discovery]),
                plan(for_cases, rows),
            ]);
        }
        rows.insert(0, TrialKind::Discovery);
        Ok(vec![plan(targets, rows)])
    }

    /// Tests a version of the host, with what it does of its own in place of the set-up's texts.
    pub async fn test(&self, release: &Release) -> Result<Side> {
        let plans = self.plans(release, Effort::Install, None).await?;
        self.test_planned(&plans).await
    }

    /// The same, for what `plans` has returned.
    pub async fn test_planned(&self, plans: &[Plan]) -> Result<Side> {
        let mut side = self.run_plans(plans, None).await?;
        if let Some(with_set_up) = &side.profile {
            let bare = control::bare_profile(&self.session.context, &side.targets[0], with_set_up);
            side.profile = bare.await?.map(|bare| with_set_up.with_texts_of(&bare));
        }
        Ok(side)
    }

    pub async fn test_revision(
        &self,
        release: &Release,
        revision: Option<&Revision>,
    ) -> Result<Side> {
        let plans = self.plans(release, Effort::Install, revision).await?;
        self.run_plans(&plans, revision).await
    }

    /// Runs what `plans` has returned for this revision.
    pub async fn run_plans(&self, plans: &[Plan], revision: Option<&Revision>) -> Result<Side> {
        let mut side = Side::untested(plans);
        for plan in plans {
            let slots: Vec<_> = plan.slots().collect();
            let add = |slot, finished| self.add_trial(&mut side, plan, slot, finished);
            let drive = async |runner: &Runner| runner.run_each(&slots, add).await;
            let (data, ()) = self.session.run_with(&self.store, plan, drive).await?;
            let mut view = report::view_of(&self.store, data);
            // The errors of another revision than the session's are not printed.
            if revision.is_none() {
                view.follow_printed_errors();
            }
            side.views.push(view);
        }
        let hosts = side.views.iter().flat_map(|view| &view.hosts);
        side.listing_chars = hosts.filter_map(|host| host.listing_chars).max();
        let sources = revision.map_or(self.session.sources(), |revision| &revision.sources);
        // A set-up can have errors of its own, such as two plugins' skills in one folder.
        let of_set_ups = side
            .targets
            .iter()
            .flat_map(|target| &target.set_up.collection().problems);
        let problems = sources.collection.problems.iter().chain(of_set_ups);
        side.facts
            .add_problems(problems.unique_by(ToString::to_string));
        Ok(side)
    }

    fn add_trial(&self, side: &mut Side, plan: &Plan, slot: Slot, finished: FinishedTry) {
        let FinishedTry {
            receipt,
            inspection,
            ..
        } = finished;
        match (&receipt.meta.case, inspection) {
            (Some(case), _) => side.facts.add_rehearsal(case, &receipt),
            (None, Some(inspection)) => {
                side.facts.merge(inspection.facts);
                if slot.target == 0 {
                    side.profile = inspection.profile;
                }
            }
            (None, None) => {
                let target = &plan.targets[slot.target];
                side.facts.merge(self.session.inspector.claims_of(target));
            }
        }
    }
}

impl Side {
    /// The side that these plans are for, with nothing seen yet.
    pub fn untested(plans: &[Plan]) -> Self {
        Self {
            version: plans[0].targets[0].version.clone(),
            targets: plans[0].targets.clone(),
            facts: Facts::default(),
            listing_chars: None,
            views: Vec::new(),
            profile: None,
        }
    }

    /// The release that was tested when `asked` was named. `latest` must not move in between.
    pub fn fixed(&self, asked: &Release) -> Result<Release> {
        if *asked == Release::Latest {
            self.version.parse()
        } else {
            Ok(asked.clone())
        }
    }

    /// What reports call the host at this version.
    pub fn name(&self) -> String {
        self.targets[0].variant.name_at(&self.version)
    }

    pub fn runs(&self) -> impl Iterator<Item = String> {
        self.views.iter().map(|view| view.run.clone())
    }

    /// Whether the host got as far as a listing.
    pub fn was_launched(&self) -> bool {
        self.listing_chars.is_some() || self.facts.shows_a_skill()
    }

    /// The model that the host asked for.
    pub fn model(&self) -> Option<&str> {
        self.profile.as_ref()?.model.as_deref()
    }

    /// What the set-up or a signed-in user has, and no launch could exercise.
    pub fn not_covered(&self) -> BTreeSet<NotCovered> {
        let of_views = self
            .views
            .iter()
            .flat_map(|view| view.not_covered.iter().cloned());
        of_views.chain(self.gateway_gaps().not_covered).collect()
    }

    pub fn gateway_gaps(&self) -> GatewayGaps {
        let target = &self.targets[0];
        let asked = target.variant.model_asked.as_deref();
        let mut gaps: Vec<_> = target.host.gateway_gap.iter().collect();
        gaps.retain(|gap| gap.holds_for(&self.version, self.model(), asked));
        let named = gaps
            .iter()
            .map(|gap| NotCovered::new(PartKind::SignIn, &gap.what, Gap::BehindGateway));
        GatewayGaps {
            not_covered: named.collect(),
            shrink_listing: gaps.iter().any(|gap| gap.shrinks_listing),
        }
    }
}
