//! What one trial of the case runs on: a release, the user's files, a model and settings.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::case::Case;
use crate::case::workspace::Base;
use crate::checks::host_profile::{self, HostProfile};
use crate::config::file::HostEntry;
use crate::gateway::script::Script;
use crate::host::spec::Release;
use crate::run::captured;
use crate::run::matrix::Choice;
use crate::run::plan::Plan;
use crate::run::targets::Effort;
use crate::trial::target::Target;
use crate::trial::{self, TrialKind};
use crate::verdict::codes::Mode;
use crate::workflows::diff::base;
use crate::workflows::session::{Revision, Session};

/// What results call the files as they are on disk.
pub const WORKING_TREE: &str = "working tree";
/// What receipts call the two sides of a pair.
const SIDES: [&str; 2] = ["old", "new"];

#[derive(Clone)]
pub struct Conditions {
    pub release: Release,
    pub files: Rc<Files>,
    /// `None` leaves the choice to the host.
    pub model: Option<String>,
    /// For its `env` and `settings`.
    pub entry: HostEntry,
}

/// The user's files at a commit, or in the working tree.
pub struct Files {
    pub revision: Revision,
    /// What the case's own files are laid on.
    workspace: Option<Base>,
    /// The config's entries for the host. Empty for the working tree, whose entry is the choice's.
    pub entries: Vec<HostEntry>,
}

/// What a host sends first, to a scripted model.
pub struct FirstRequest {
    pub digest: String,
    pub model: Option<String>,
}

/// Makes targets and plans for one case on one host, under any conditions.
pub struct CasePlanner<'a> {
    pub session: Session<'a>,
    /// The host, with today's model, settings and provider.
    pub choice: Choice<'a>,
    /// Today's. It asks the same of every commit.
    pub case: Case,
}

impl CasePlanner<'_> {
    /// The conditions that `run` would have now.
    pub fn today(&self) -> Conditions {
        let revision = Revision {
            name: WORKING_TREE.to_owned(),
            sources: self.session.sources().clone(),
        };
        Conditions {
            release: self.choice.release.clone(),
            files: Rc::new(Files {
                revision,
                workspace: self.case.workspace.base.clone(),
                entries: Vec::new(),
            }),
            model: self.choice.model.clone(),
            entry: self.choice.entry.clone(),
        }
    }

    /// `revision` is anything that git takes for a commit.
    pub fn files_at(&self, revision: &str) -> Result<Rc<Files>> {
        let invocation = self.session.invocation;
        let commit = base::read(invocation, revision)?;
        let mut cases = [self.case.clone()];
        commit.add_workspaces(&mut cases)?;
        let revision = commit.for_a_live_model(&mut cases)?;
        let [Case { workspace, .. }] = cases;
        let project = commit.copy_of(&invocation.options.project_folder);
        let mut entries = project.map_or(Vec::new(), |folder| crate::config::hosts_in(&folder));
        entries.retain(|entry| entry.name == self.choice.file.name);
        Ok(Rc::new(Files {
            revision,
            workspace: workspace.earlier.map(|(_, then)| then).or(workspace.base),
            entries,
        }))
    }

    pub async fn target(
        &self,
        conditions: &Conditions,
        mode: Mode,
        effort: Effort,
    ) -> Result<Target> {
        let mut choice = Choice {
            release: conditions.release.clone(),
            model: conditions.model.clone(),
            direct: self.choice.direct && mode == Mode::Live,
            ..self.choice.clone()
        };
        // Where the key goes is never taken from an earlier commit, nor how far the entry is
        // trusted.
        let entry = &mut choice.entry;
        if (&entry.env, &entry.settings) != (&conditions.entry.env, &conditions.entry.settings) {
            entry.env.clone_from(&conditions.entry.env);
            entry.settings.clone_from(&conditions.entry.settings);
            entry.is_trusted = self.session.invocation.options.is_trusted;
        }
        let cases = [&self.case];
        let revision = Some(&conditions.files.revision);
        let mut resolver = self.session.resolver_at(mode, &cases, revision);
        // The version is needed also where the manifest is red, to tell that it has not changed.
        resolver.effort = effort;
        let targets = resolver.targets_of(&choice).await?;
        let target = targets.into_iter().next();
        target.context("there is nothing to install for the case")
    }

    /// The plan of the case's pairs on an old side and a new.
    pub async fn plan(&self, sides: [&Conditions; 2], effort: Effort) -> Result<Plan> {
        let mut targets = Vec::new();
        for (conditions, name) in sides.into_iter().zip(SIDES) {
            let mut target = self.target(conditions, Mode::Live, effort).await?;
            // The store has to tell the sides apart even where all else is the same.
            target.variant.revision = Some(name.to_owned());
            targets.push(Arc::new(target));
        }
        let [old, new] = sides.map(|side| side.files.workspace.clone());
        let mut case = self.case.clone();
        case.workspace.earlier = old.map(|base| (SIDES[0].to_owned(), base));
        case.workspace.base = new;
        let rows = vec![TrialKind::Case(Arc::new(case))];
        Ok(self.session.plan(Mode::Live, targets, rows))
    }

    /// Launches a scripted target once, for free. `None` where it sent nothing.
    pub async fn first_request(&self, target: Target) -> Option<FirstRequest> {
        if target.install.is_err() || target.host.provider.is_none() {
            return None;
        }
        let target = Arc::new(target);
        let trial = captured::trial(&target, TrialKind::Discovery, Script::default());
        let result = trial::run(&self.session.context, &target, trial).await;
        let capture = result.capture?;
        Some(FirstRequest {
            digest: host_profile::request_digest(&capture)?,
            model: HostProfile::of(&capture)?.model,
        })
    }
}
