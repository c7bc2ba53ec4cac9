//! The two ends of a search, made ready to run again: from stored runs, or from `--good` and
//! `--bad`.

use std::rc::Rc;

use anyhow::{Context, Result};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use super::conditions::{CasePlanner, Conditions, Files, WORKING_TREE};
use super::nights::Nights;
use crate::case::workspace::BaseIdentity;
use crate::config::file::HostEntry;
use crate::host::spec::Release;
use crate::run::targets::{Effort, settings_digest};
use crate::stats::cause_search::Factor;
use crate::stats::scope::Field;
use crate::store::SharedStore;
use crate::verdict::codes::{Layout, Mode};
use crate::verdict::parts::Checkout;
use crate::verdict::parts::Parts;
use crate::verdict::receipt::{INSTALLED, Receipt, Scope, TrialMeta};

pub struct End {
    pub conditions: Conditions,
    pub summary: EndSummary,
    /// What its trials will have in their receipts.
    scope: Scope,
}

/// One end of a live search.
#[derive(Clone, Serialize, JsonSchema)]
pub struct EndSummary {
    /// The stored run that it stands for.
    pub run: Option<String>,
    pub host_version: String,
    /// The model that was asked for, or else the one that the host chose.
    pub model: Option<String>,
    /// Null where the collection is in no repository.
    pub commit: Option<String>,
    /// Its files were not exactly those of the commit.
    pub uncommitted_changes: bool,
    /// What that run had, and could not be brought back.
    pub not_restored: Vec<Field>,
    /// The skills and files of that run's collection that are not as they were.
    #[serde(skip)]
    pub other_parts: Vec<String>,
    /// All that no commit has of its files is what git ignores.
    #[serde(skip)]
    pub only_ignored: bool,
    /// That run's requests went to another endpoint than today's do.
    #[serde(skip)]
    pub has_other_endpoint: bool,
}

impl CasePlanner<'_> {
    /// The end that a stored trial stands for.
    pub async fn stored_end(
        &self,
        store: &SharedStore,
        trial: &Receipt,
        effort: Effort,
    ) -> Result<End> {
        let TrialMeta {
            scope, checkout, ..
        } = &trial.meta;
        let mut conditions = Conditions {
            release: self.release_of(&trial.meta, effort).await?,
            model: scope.model_asked.clone(),
            ..self.today()
        };
        let at_commit;
        (conditions.files, at_commit) = self.stored_files(&trial.meta, &conditions).await?;
        let is_dirty = has_uncommitted_files(checkout.as_ref());
        let mut entries = vec![conditions.entry.clone(), HostEntry::default()];
        entries.extend(at_commit.iter().flat_map(|files| files.entries.clone()));
        // The store has only a digest of the settings, so they are looked for where they may be.
        let hosts = &self.session.invocation.options.hosts;
        let has_stored_digest =
            |entry: &HostEntry| Some(settings_digest(entry, hosts)) == scope.settings_digest;
        conditions.entry = entries
            .into_iter()
            .find(has_stored_digest)
            .unwrap_or(conditions.entry);
        let restored = self.meta_of(&conditions).await?.scope;
        let mut not_restored = not_restored(scope, &restored);
        // No digest covers the files that are not installed, so only a commit brings those back.
        let is_its_commit = at_commit.is_some() && !is_dirty;
        if self.sees_repository(scope)
            && !is_its_commit
            && !not_restored.contains(&Field::Collection)
        {
            not_restored.push(Field::Collection);
        }
        let mut stored =
            store.call_blocking(|store| store.parts(&store.find_run(&trial.meta.run)?))?;
        let then = stored.remove(&scope.collection_digest);
        let plan = self.plan([&conditions; 2], Effort::Nothing).await?;
        let now = plan.parts().into_values().next();
        let models = [&scope.model_asked, &scope.model_requested, &scope.model];
        Ok(End {
            summary: EndSummary {
                run: Some(trial.meta.run.clone()),
                host_version: scope.host_version.clone(),
                model: models.into_iter().find_map(Option::clone),
                commit: commit_of(&trial.meta).cloned(),
                uncommitted_changes: is_dirty,
                not_restored,
                other_parts: then
                    .zip(now)
                    .map_or(Vec::new(), |(then, now)| other_parts(&then, &now)),
                only_ignored: checkout.as_ref().is_some_and(|one| one.only_ignored),
                has_other_endpoint: Field::Endpoint.has_changed(scope, &restored),
            },
            conditions,
            scope: restored,
        })
    }

    /// The files that come closest to a stored trial's, and those of its commit where git has it.
    async fn stored_files(
        &self,
        trial: &TrialMeta,
        today: &Conditions,
    ) -> Result<(Rc<Files>, Option<Rc<Files>>)> {
        let installs_the_same =
            |other: &TrialMeta| other.scope.collection_digest == trial.scope.collection_digest;
        let on_disk = self.meta_of(today).await?;
        let at_commit = match commit_of(trial).map(|commit| self.files_at(commit)) {
            Some(Ok(files)) => files,
            Some(Err(error)) if !installs_the_same(&on_disk) => {
                return Err(error.context(format!("cannot go back to run {}", trial.run)));
            }
            _ => return Ok((today.files.clone(), None)),
        };
        let committed = Conditions {
            files: at_commit.clone(),
            ..today.clone()
        };
        // Uncommitted changes can be had again only while they are still on disk.
        let is_dirty = has_uncommitted_files(trial.checkout.as_ref());
        let is_disk_closer = is_dirty
            && installs_the_same(&on_disk)
            && (on_disk.checkout == trial.checkout
                || !installs_the_same(&self.meta_of(&committed).await?));
        let closest = if is_disk_closer { today } else { &committed };
        Ok((closest.files.clone(), Some(at_commit)))
    }

    /// Whether the agent works in a repository, and so sees files that are not installed too.
    fn sees_repository(&self, scope: &Scope) -> bool {
        let base = self.case.workspace.base.as_ref();
        scope.layout == Layout::InPlace
            || base.is_some_and(|base| !matches!(base.identity, BaseIdentity::Content(_)))
    }

    /// The stored trial's version of the host: the local one if that is still it, else npm's.
    async fn release_of(&self, trial: &TrialMeta, effort: Effort) -> Result<Release> {
        let today = self.today();
        let is_local = matches!(today.release, Release::Installed | Release::Executable(_));
        if is_local && trial.plan.version_asked == INSTALLED {
            let version = self.target(&today, Mode::Scripted, effort).await?.version;
            if version == trial.scope.host_version || version == INSTALLED {
                return Ok(today.release);
            }
        }
        trial.scope.host_version.parse()
    }

    /// The ends that `--good` and `--bad` name. What they do not name is as it is today.
    pub async fn named_ends(
        &self,
        (good, bad): (&str, Option<&str>),
        nights: &Nights,
        effort: Effort,
    ) -> Result<[End; 2]> {
        let is_version = good.parse::<Release>().is_ok();
        let bad = bad.or(is_version.then_some("latest"));
        let bad = self.named_end(bad, self.today(), effort).await?;
        let mut today = self.today();
        if !is_version && today.release == Release::Latest {
            // `latest` must not move between the two.
            today.release = bad.conditions.release.clone();
        }
        let mut good = self.named_end(Some(good), today, effort).await?;
        let mut passes = nights.passes().map(|trial| &trial.meta);
        let same = passes.find(|TrialMeta { scope, .. }| {
            (&scope.host, &scope.host_version) == (&good.scope.host, &good.summary.host_version)
                && scope.model_asked == good.scope.model_asked
                && not_restored(scope, &good.scope).is_empty()
        });
        if let Some(trial) = same {
            good.summary.run = Some(trial.run.clone());
            good.summary.has_other_endpoint =
                Field::Endpoint.has_changed(&trial.scope, &good.scope);
        }
        Ok([good, bad])
    }

    async fn named_end(
        &self,
        name: Option<&str>,
        mut conditions: Conditions,
        effort: Effort,
    ) -> Result<End> {
        match name.map(|name| (name, name.parse::<Release>())) {
            Some((_, Ok(release))) => conditions.release = release,
            Some((name, Err(_))) => {
                conditions.files = self.files_at(name.trim()).with_context(|| {
                    format!("`{name}` is neither a version such as 1.2.3 nor a commit with skills")
                })?;
            }
            None => {}
        }
        let target = self.target(&conditions, Mode::Scripted, effort).await?;
        let host_version = target.version.clone();
        if conditions.release == Release::Latest {
            conditions.release = host_version.parse()?;
        }
        let mut model = conditions.model.clone();
        if model.is_none() {
            model = self.first_request(target).await.and_then(|sent| sent.model);
        }
        let TrialMeta {
            scope, checkout, ..
        } = self.meta_of(&conditions).await?;
        Ok(End {
            summary: EndSummary {
                run: None,
                host_version,
                model,
                uncommitted_changes: has_uncommitted_files(checkout.as_ref()),
                only_ignored: checkout.as_ref().is_some_and(|one| one.only_ignored),
                other_parts: Vec::new(),
                commit: checkout.map(|checkout| checkout.commit),
                not_restored: Vec::new(),
                has_other_endpoint: false,
            },
            conditions,
            scope,
        })
    }

    /// What a trial under these conditions would say of itself. Nothing is installed for it.
    async fn meta_of(&self, conditions: &Conditions) -> Result<TrialMeta> {
        let plan = self.plan([conditions; 2], Effort::Nothing).await?;
        Ok(plan.first_trials().swap_remove(0))
    }

    /// What differs between the ends as they can be run today.
    pub fn factors(&self, [good, bad]: &[End; 2]) -> Vec<Factor> {
        let has_other_files = good.scope.collection_digest != bad.scope.collection_digest
            || (self.sees_repository(&bad.scope) && good.files_name() != bad.files_name());
        let has_other_model = match (&good.summary.model, &bad.summary.model) {
            (Some(good), Some(bad)) => good != bad,
            _ => good.conditions.model != bad.conditions.model,
        };
        let has_other_host = good.summary.host_version != bad.summary.host_version;
        let has_other_settings = good.scope.settings_digest != bad.scope.settings_digest;
        let factors = [
            (Factor::Host, has_other_host),
            (Factor::Revision, has_other_files),
            (Factor::Model, has_other_model),
            (Factor::Settings, has_other_settings),
        ];
        let differing = factors.into_iter().filter(|(_, differs)| *differs);
        differing.map(|(factor, _)| factor).collect()
    }
}

impl End {
    /// The commit whose files it runs with, or the working tree where that has changes.
    pub fn files_name(&self) -> &str {
        let name = &self.conditions.files.revision.name;
        match &self.summary.commit {
            Some(commit) if name == WORKING_TREE && !self.summary.uncommitted_changes => commit,
            _ => name,
        }
    }

    pub fn settings_digest(&self) -> &str {
        self.scope.settings_digest.as_deref().unwrap_or_default()
    }
}

/// Whether what was tested was not exactly its commit, be it only for files that git ignores.
fn has_uncommitted_files(checkout: Option<&Checkout>) -> bool {
    checkout.is_some_and(|checkout| !checkout.clean)
}

fn commit_of(trial: &TrialMeta) -> Option<&String> {
    let of_checkout = trial.checkout.as_ref().map(|checkout| &checkout.commit);
    of_checkout.or(trial.scope.collection_commit.as_ref())
}

/// The skills and files that differ between two set-ups.
pub fn other_parts(then: &Parts, now: &Parts) -> Vec<String> {
    let kinds = [
        ("skill ", &then.skills, &now.skills),
        ("", &then.files, &now.files),
    ];
    let mut parts = Vec::new();
    for (kind, then, now) in kinds {
        let names = then.keys().chain(now.keys()).unique();
        let differing = names.filter(|name| then.get(*name) != now.get(*name));
        parts.extend(differing.map(|name| format!("{kind}{name}")));
    }
    parts
}

/// What a stored trial had, and a trial of today has not. The version and the model are asked for
/// by name, and the endpoint stands for the provider.
fn not_restored(stored: &Scope, today: &Scope) -> Vec<Field> {
    let fields = Field::VARIANTS.iter().copied();
    fields
        .filter(|field| !matches!(field, Field::HostVersion | Field::Model | Field::Endpoint))
        .filter(|field| field.has_changed(stored, today))
        .collect()
}
