//! Inspecting a target: it goes in, and its table of facts comes out.
//!
//! The first launches have the host load every skill. They are the trial of `discover`, and its
//! receipt's evidence. Then come the launches of the other checks, which only fill the table.
//! Last, each fault that has a suspect is tried on edited copies, to find its cause.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::task::block_in_place;

use super::captured;
use super::causes;
use super::control::Controls;
use super::fitting;
use super::in_order::in_order;
use super::loads::{self, Loaded};
use crate::checks::host_profile::HostProfile;
use crate::checks::{self, Check, CheckPlan, Depth, Hints, HostWarnings, LaunchCapture};
use crate::collection::problem::Waiver;
use crate::facts::{Aspect, Code, Fact, Facts, Key, Subject};
use crate::gateway::script::NO_TOOL;
use crate::trial::target::Target;
use crate::trial::{self, TrialContext, TrialKind, TrialResult};
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::RunKind;
use crate::verdict::coverage::{Gap, NotCovered};
use crate::verdict::evidence::Checks;
use crate::verdict::receipt::{Receipt, TrialMeta};

/// What all inspections of a command share.
pub struct Inspector {
    context: Arc<TrialContext>,
    waivers: Vec<Waiver>,
    /// How many of the checks are made.
    pub depth: Cell<Depth>,
    /// The IDs of the skills that differ between two sides. Where a check samples, they come first.
    pub changed: RefCell<Names>,
    controls: Controls,
}

/// What one target was seen to do.
pub struct Inspection {
    pub facts: Facts,
    /// What the host does of its own with this set-up, where that was seen.
    pub profile: Option<HostProfile>,
}

impl Inspector {
    pub fn new(context: Arc<TrialContext>, waivers: Vec<Waiver>) -> Self {
        Self {
            context,
            waivers,
            depth: Cell::new(Depth::Everything),
            changed: RefCell::default(),
            controls: Controls::default(),
        }
    }

    /// The table of a target that was not launched: its claims, none of them observed.
    pub fn claims_of(&self, target: &Target) -> Facts {
        self.plan(target, None).claims
    }

    /// `first` is a launch that shows what the host calls each skill.
    fn plan(&self, target: &Target, first: Option<&LaunchCapture>) -> CheckPlan {
        let listed = first.iter().flat_map(|capture| &capture.listed);
        let names = listed.map(|(id, listed)| (id.clone(), listed.name.clone()));
        let hints = Hints {
            changed: self.changed.borrow().clone(),
            listed_names: names.collect(),
        };
        block_in_place(|| checks::plan(&target.host, &target.set_up, self.depth.get(), &hints))
    }

    /// Makes the trial that `meta` names, with `at_once` launches at a time.
    pub async fn inspect(
        &self,
        target: &Arc<Target>,
        meta: &TrialMeta,
        at_once: usize,
    ) -> (TrialResult, Inspection) {
        let (mut result, mut inspection, warnings) =
            self.launch_all(target, meta, None, at_once).await;
        let Inspection { facts, profile } = &mut inspection;
        let switched = checks::switch_effects(&target.host, &target.set_up, facts);
        let not_applicable = facts.mark_turned_off(&switched.keys().cloned().collect());
        let may_be_host_fault = facts
            .faults()
            .any(|(_, fault)| matches!(fault.code, Code::Seen(code) if code.can_be_the_hosts()));
        if may_be_host_fault {
            let inspect =
                async |control| self.launch_all(&control, meta, None, at_once).await.1.facts;
            let asked = (target.as_ref(), profile.as_ref(), self.depth.get());
            facts.blame_host(&self.controls.faults(&self.context, asked, inspect).await);
        }
        let waived = facts.waive(&self.waivers).into_iter().chain(not_applicable);
        let waived = waived.filter(|key| {
            key.check_kind == CheckKind::Listing
                || (key.check_kind, &key.aspect) == (CheckKind::Tool, &Aspect::Loads)
        });
        let observation = &mut result.observation;
        let launch = async |copy: &Arc<Target>, check_kinds: &BTreeSet<CheckKind>| {
            self.facts_in(copy, meta, check_kinds, at_once).await
        };
        // A search edits a copy of a repository, for its author. An installation has neither.
        let searches = match target.set_up.installed() {
            Some(_) => Default::default(),
            None => causes::search(&self.context, target, facts, launch).await,
        };
        causes::record(target, (searches, &warnings), facts, observation);
        observation.evidence.checks = Some(Checks {
            outcome: facts.outcome(),
            waived: waived.map(|key| key.subject.name).collect(),
        });
        let gaps = switched
            .into_iter()
            .map(|(part, why)| NotCovered::new(part.kind, part.name, why));
        observation.not_covered.extend(gaps);
        observation.findings = facts.findings();
        // Where the first launch did not get as far as a listing, its receipt says why.
        if facts.shows_a_skill() {
            // The table says more of a hook or a server than the host's log does.
            observation.not_covered.retain(|gap| {
                let subject = Subject::new(gap.kind, &gap.name);
                gap.why != Gap::DidNotStart || facts.of_subject(&subject).next().is_none()
            });
            observation.not_covered.extend(facts.not_covered());
        }
        (result, inspection)
    }

    /// What the listing, the loads and some further checks show of a target. It gets no
    /// receipt. `None` where the host did not get through a launch.
    pub async fn facts_in(
        &self,
        target: &Arc<Target>,
        meta: &TrialMeta,
        check_kinds: &BTreeSet<CheckKind>,
        at_once: usize,
    ) -> Option<Facts> {
        let (_, inspection, _) = self
            .launch_all(target, meta, Some(check_kinds), at_once)
            .await;
        inspection.profile.map(|_| inspection.facts)
    }

    /// Makes the launches of some checks, or of all.
    async fn launch_all(
        &self,
        target: &Arc<Target>,
        meta: &TrialMeta,
        check_kinds: Option<&BTreeSet<CheckKind>>,
        at_once: usize,
    ) -> (TrialResult, Inspection, HostWarnings) {
        let Loaded {
            mut result,
            captures,
            set_aside,
        } = loads::run(&self.context, target, meta.trial, at_once).await;
        let mut plan = self.plan(target, captures.first().map(Arc::as_ref));
        plan.checks.retain(|check| {
            check_kinds.is_none_or(|check_kinds| check_kinds.contains(&check.check_kind))
        });
        let mut warnings = HostWarnings::default();
        for capture in &captures {
            warnings.add(CheckKind::Tool, capture);
        }
        let mut facts = plan.claims;
        if let (Some(first), Some(RunKind::Discovery), None) =
            (captures.first(), meta.kind, check_kinds)
        {
            let observation = &mut result.observation;
            fitting::measure(&self.context, target, (first, &facts), observation).await;
        }
        facts.add_listing_and_loads(&Receipt::new(meta.clone(), result.observation.clone(), 0));
        for (skill, why) in set_aside {
            let load = Key::of_skill(&skill, CheckKind::Tool, Aspect::Loads);
            facts.record(load, Fact::NotObserved(why));
        }
        let profile = block_in_place(|| {
            for (capture, reader) in itertools::iproduct!(&captures, &plan.readers_of_loads) {
                reader.read(capture, &mut facts);
            }
            HostProfile::of(captures.first()?)
        });
        drop(captures);
        // A host that does not get through one launch would only waste the others.
        if profile.is_some() {
            self.run_checks(target, plan.checks, at_once, (&mut facts, &mut warnings))
                .await;
            result.observation.sampled = plan.sampled;
            result.observation.not_covered.extend(plan.not_covered);
        }
        facts.close();
        (result, Inspection { facts, profile }, warnings)
    }

    /// Reads the launches in the order of the plan, so that a reader can rely on the earlier ones.
    async fn run_checks(
        &self,
        target: &Arc<Target>,
        checks: Vec<Check>,
        at_once: usize,
        (facts, warnings): (&mut Facts, &mut HostWarnings),
    ) {
        let launches = checks.into_iter().map(async |check| {
            let check = Arc::new(check);
            let kind = TrialKind::Check(check.clone());
            let trial = captured::trial(target, kind, check.script.clone());
            let result = trial::run(&self.context, target, trial).await;
            let lacked_tool = result.observation.detail.as_deref() == Some(NO_TOOL);
            (check, result.capture, lacked_tool)
        });
        let mut launches = pin!(in_order(launches, at_once));
        // Some versions and models have no subagents. Any other tool that is missing has more
        // likely been renamed, and so leaves its check unfinished. So does one launch that had the
        // tool, since an open claim may be that of a launch that hung.
        let mut lacks_subagents = None;
        while let Some((check, capture, lacked_tool)) = launches.next().await {
            if check.check_kind == CheckKind::Subagent {
                *lacks_subagents.get_or_insert(true) &= lacked_tool;
            }
            match capture {
                Some(capture) => block_in_place(|| {
                    warnings.add(check.check_kind, &capture);
                    check.reader.read(&capture, facts);
                }),
                None => tracing::debug!("a check of `{}` did not finish", check.check_kind),
            }
        }
        if lacks_subagents == Some(true) {
            facts.mark_out_of_reach(CheckKind::Subagent);
        }
    }
}
