//! The control: a plain skill on the same host, which shows what fails for everybody.
//!
//! Its faults are kept in the cache, as codes, so each version of a host pays for them once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use strum::VariantArray;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::captured;
use crate::checks::Depth;
use crate::checks::host_profile::HostProfile;
use crate::collection::source::Source;
use crate::collection::{Collection, ReadOptions};
use crate::facts::{Code, Facts};
use crate::files::tree::Tree;
use crate::files::{self, cached};
use crate::gateway::script::Script;
use crate::setup::selection::Selection;
use crate::setup::{SetUp, Sources};
use crate::trial::target::Target;
use crate::trial::{self, TrialContext, TrialKind};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::{Layout, Outcome};
use crate::verdict::finding::FindingCode;

const SKILL: &str = include_str!("../../templates/control/SKILL.md");
const REFERENCE: &str = include_str!("../../templates/control/notes.md");

type Faults = BTreeSet<(CheckKind, FindingCode)>;

/// The controls of one command, by a digest of all that they depend on.
#[derive(Default)]
pub struct Controls(RefCell<BTreeMap<String, Rc<OnceCell<Faults>>>>);

impl Controls {
    /// The faults that a plain skill has on a target's host. `inspect` is called only where neither
    /// this command nor the cache has them.
    pub async fn faults(
        &self,
        context: &TrialContext,
        (target, profile, depth): (&Target, Option<&HostProfile>, Depth),
        inspect: impl AsyncFnOnce(Arc<Target>) -> Facts,
    ) -> Faults {
        let name = files::digest([format!(
            "{:?}",
            (
                (&target.install, &target.host_digest),
                (model_for(target, profile), layout_for(target), depth),
                context.sandbox.confinement,
                // Another release may try other things.
                (env!("CARGO_PKG_VERSION"), FindingCode::VARIANTS, SKILL),
            )
        )]);
        let once = self.0.borrow_mut().entry(name.clone()).or_default().clone();
        let find = async || {
            if let Some(faults) = block_in_place(|| cached::read("controls", &name)) {
                return faults;
            }
            let Ok(control) = block_in_place(|| target_of(context, target, profile))
                .inspect_err(|error| tracing::warn!("the control was not tried: {error:#}"))
            else {
                return Faults::new();
            };
            let facts = inspect(Arc::new(control)).await;
            let faults = facts.faults().filter_map(|(key, fault)| match fault.code {
                Code::Seen(code) => Some((key.check_kind, code)),
                Code::Read(_) => None,
            });
            let faults = faults.collect();
            // A launch that did not finish may do so next time.
            if facts.outcome() == Outcome::Passed {
                block_in_place(|| cached::write("controls", &name, &faults));
            }
            faults
        };
        once.get_or_init(find).await.clone()
    }
}

/// What a target's host sends with nothing of the user's. It is given the plain skill, because a
/// host with none says nothing about skills.
pub async fn bare_profile(
    context: &Arc<TrialContext>,
    target: &Target,
    profile: &HostProfile,
) -> Result<Option<HostProfile>> {
    let bare = Arc::new(block_in_place(|| {
        target_of(context, target, Some(profile))
    })?);
    let trial = captured::trial(&bare, TrialKind::Discovery, Script::default());
    let capture = trial::run(context, &bare, trial).await.capture;
    Ok(capture.and_then(|capture| HostProfile::of(&capture)))
}

/// The target with nothing of the user's set-up, for a trial that must not see it.
pub fn plain_target(context: &TrialContext, target: &Target) -> Result<Target> {
    target_of(context, target, None)
}

/// The target with the plain skill in place of the user's set-up.
fn target_of(
    context: &TrialContext,
    target: &Target,
    profile: Option<&HostProfile>,
) -> Result<Target> {
    let folder = context.scratch.path().join("control");
    if !folder.exists() {
        let mut files = Tree::default();
        files.insert("skills/tide-tables/SKILL.md", SKILL);
        files.insert("skills/tide-tables/notes.md", REFERENCE);
        fs::create_dir(&folder)?;
        files.write(&folder)?;
    }
    let plain = Source::Folder(folder).load(&ReadOptions::default(), None)?;
    let mut control = target_with(plain, target)?;
    control.variant.model_asked = model_for(target, profile);
    Ok(control)
}

/// The target with only these skills in place of the user's set-up.
pub(super) fn target_with(collection: Collection, target: &Target) -> Result<Target> {
    let sources = Sources {
        collection: Arc::new(collection),
        layout: Some(layout_for(target)),
        ..Sources::default()
    };
    let host = (target.variant.host.as_str(), &*target.host);
    Ok(Target {
        set_up: Arc::new(SetUp::new(&sources, host, &Selection::ALL, false)?),
        ..target.clone()
    })
}

/// A host may treat a plugin's skills otherwise than a project's.
fn layout_for(target: &Target) -> Layout {
    match target.variant.layout {
        Layout::InPlace => Layout::Project,
        layout => layout,
    }
}

/// The model that was asked for, or else the one that the user's repository chooses.
fn model_for(target: &Target, profile: Option<&HostProfile>) -> Option<String> {
    let provider = target.host.provider.as_ref();
    let is_chosen_by_repository = (target.variant.layout == Layout::InPlace
        || target.set_up.installed().is_some())
        && provider.is_some_and(|provider| !provider.needs_model);
    let chosen = profile.and_then(|profile| profile.model.clone());
    target
        .variant
        .model_asked
        .clone()
        .or(chosen.filter(|_| is_chosen_by_repository))
}
