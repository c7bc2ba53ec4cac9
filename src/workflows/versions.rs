//! What `upgrade` and `bisect` share: discovery and the rehearsals, on one version after another.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::session::Session;
use super::{Invocation, report};
use crate::case::Case;
use crate::host::spec::{HostSpec, Release};
use crate::report::{RunView, terminal};
use crate::run::matrix::{self, Choice};
use crate::stats::changes::{VersionComparison, between_versions};
use crate::store::SharedStore;
use crate::trial::TrialKind;
use crate::verdict::codes::Mode;
use crate::verdict::receipt::Receipt;

/// The one host and model whose versions are compared.
pub fn only_choice<'a>(invocation: &Invocation<'a>, mode: Mode) -> Result<Choice<'a>> {
    let options = invocation.options;
    let name = match (
        &options.hosts.named[..],
        &options.hosts.configured_names()[..],
    ) {
        ([spec], _) if spec.release.is_none() => spec.name.clone(),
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
pub struct VersionTester<'a> {
    pub session: &'a Session<'a>,
    pub store: SharedStore,
    pub choice: Choice<'a>,
    pub canaries: Vec<Arc<Case>>,
}

pub struct TestedVersion {
    pub version: String,
    /// Discovery first, then the canaries by ID.
    pub receipts: Vec<Receipt>,
    pub views: Vec<RunView>,
}

impl VersionTester<'_> {
    pub async fn test(&self, release: &Release) -> Result<TestedVersion> {
        let choice = Choice {
            release: release.clone(),
            ..self.choice.clone()
        };
        let cases: Vec<_> = self.canaries.iter().map(Arc::as_ref).collect();
        let choices = [choice];
        let mut resolver = self.session.resolver(Mode::Scripted, &[]);
        let targets = resolver.targets(&choices).await?;
        let version = targets[0].version.clone();
        let mut rows: Vec<_> = self.canaries.iter().cloned().map(TrialKind::Case).collect();
        let mut plans = Vec::new();
        if targets.len() == 1 {
            rows.insert(0, TrialKind::Discovery);
            plans.push((targets, rows));
        } else {
            // A marketplace is discovered one plugin at a time, and its canaries need theirs
            // together.
            plans.push((targets, vec![TrialKind::Discovery]));
            if !rows.is_empty() {
                resolver.cases = &cases;
                plans.push((resolver.targets(&choices).await?, rows));
            }
        }
        let mut tested = TestedVersion {
            version,
            receipts: Vec::new(),
            views: Vec::new(),
        };
        for (targets, rows) in plans {
            let plan = self.session.plan(Mode::Scripted, targets, rows);
            let slots: Vec<_> = plan.slots().collect();
            let data = self.session.run_slots(&self.store, &plan, &slots).await?;
            let cells = data.grid.cells.values();
            tested
                .receipts
                .extend(cells.map(|cell| cell.typical().clone()));
            tested.views.push(report::view_of(&self.store, data));
        }
        Ok(tested)
    }
}

impl TestedVersion {
    /// The causes of what did not hold, as text.
    pub fn problems(&self) -> String {
        self.views.iter().map(terminal::problems).collect()
    }

    pub fn shows_a_skill(&self) -> bool {
        self.receipts
            .iter()
            .any(|receipt| receipt.discovery.listed > 0)
    }

    pub fn compared_with(&self, old: &Self) -> VersionComparison {
        between_versions(old.receipts.iter().zip(&self.receipts))
    }
}
