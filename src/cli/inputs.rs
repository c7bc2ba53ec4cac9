//! What a command works on: the project, the collection and the cases.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::args::{self, Global};
use super::output::note;
use crate::case::{Case, canary, case_file};
use crate::collection::Collection;
use crate::collection::lock::Lock;
use crate::collection::problem::Code;
use crate::collection::source::Source;
use crate::config::Project;
use crate::files::text::{comma_separated, suggestion};
use crate::store;

impl Global {
    pub fn project(&self) -> Result<Project> {
        Project::load(self.config.as_deref(), self.trust)
    }

    /// For a command on which the config's untrusted parts would have had a bearing.
    pub fn project_for_hosts(&self) -> Result<Project> {
        let project = self.project()?;
        if !project.withheld.is_empty() {
            note(&format!(
                "warning: without --trust, this is ignored of the project's config: {}",
                comma_separated(&project.withheld)
            ));
        }
        Ok(project)
    }

    pub fn store_folder(&self, project: &Project) -> PathBuf {
        self.store
            .clone()
            .unwrap_or_else(|| project.folder.join(store::DEFAULT_FOLDER))
    }
}

impl args::Source {
    pub fn resolve(&self, project: &Project) -> Result<Source> {
        match (&self.collection, &project.config.collection) {
            _ if self.starter => Ok(Source::Starter),
            (Some(named), _) => Source::parse(named, &std::env::current_dir()?),
            (None, named) => Source::parse(named.as_deref().unwrap_or("."), &project.folder),
        }
    }

    fn lock_for(&self, source: &Source, project: &Project) -> Result<Option<Lock>> {
        if *source == Source::Starter {
            return Ok(None);
        }
        // A config that names another collection than its lock does has broken the pin.
        let is_configured = self.collection.is_none() && project.config.collection.is_some();
        let mut projects = Lock::read(&project.folder)?;
        if let Some(other) = projects.take_if(|lock| !is_configured && !lock.is_for(source)) {
            note(&format!(
                "warning: this project's lock is for `{}`, and is not applied here",
                other.collection()
            ));
        }
        match (projects, source) {
            (None, Source::Folder(root)) => {
                Ok(Lock::read(root)?.filter(|lock| lock.is_for(source)))
            }
            (lock, _) => Ok(lock),
        }
    }

    /// The collection, held against its lock where it has one.
    pub fn load(&self, project: &Project) -> Result<Collection> {
        let source = self.resolve(project)?;
        let lock = self.lock_for(&source, project)?;
        let pinned = lock
            .as_ref()
            .filter(|lock| lock.is_for(&source))
            .and_then(Lock::commit);
        let mut collection = source.load(&project.catalog.conventions(), pinned)?;
        collection.problems.extend(
            lock.map(|lock| lock.differences(&collection))
                .unwrap_or_default(),
        );
        if collection.skills.is_empty() && collection.fault().is_none() {
            bail!(
                "{}",
                collection.where_it_looked(&project.catalog.conventions())
            );
        }
        for problem in &mut collection.problems {
            if let Code::Quirk(quirk) = problem.code {
                problem.message += &format!(" ({})", project.catalog.effects_of(quirk));
            }
        }
        Ok(collection)
    }
}

impl args::Cases {
    fn are_named(&self) -> bool {
        !self.canaries.is_empty() || !self.files.is_empty()
    }

    pub fn canaries(&self, project: &Project, collection: &Collection) -> Result<Vec<Case>> {
        let (names, base) = match &project.config.canaries {
            _ if self.are_named() => (&self.canaries, std::env::current_dir()?),
            // The config's canaries are for the config's collection.
            Some(names) if !collection.is_starter() => (names, project.folder.clone()),
            _ => return canary::built_in_for(collection),
        };
        let found = names
            .iter()
            .map(|name| canary::find(name, &[&base, &project.folder], Some(collection)));
        Ok(found
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn labelled(&self, project: &Project, collection: &Collection) -> Result<Vec<Case>> {
        let files = if self.are_named() || collection.is_starter() {
            &self.files
        } else {
            &project.config.cases
        };
        let found = files.iter().map(|path| case_file::read(path, collection));
        Ok(found
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Applies `--case`, and refuses two different cases with one ID.
    pub fn select(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        let mut seen = HashSet::new();
        cases.retain(|case| seen.insert((case.id.clone(), case.digest())));
        let mut ids = HashSet::new();
        if let Some(twin) = cases.iter().find(|case| !ids.insert(case.id.clone())) {
            bail!("two different cases have the ID `{}`; rename one", twin.id);
        }
        for id in &self.only {
            ensure!(
                ids.contains(id),
                "no case `{id}`{}",
                suggestion(id, ids.iter().map(String::as_str))
            );
        }
        cases.retain(|case| self.only.is_empty() || self.only.contains(&case.id));
        // Shards must agree on the order, whatever the order of their flags.
        cases.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(cases)
    }

    /// The canaries, and the case files of a live command or of the command line.
    pub fn all(
        &self,
        project: &Project,
        collection: &Collection,
        is_live: bool,
    ) -> Result<Vec<Case>> {
        let mut cases = self.canaries(project, collection)?;
        if is_live || self.are_named() || !self.only.is_empty() {
            cases.extend(self.labelled(project, collection)?);
        }
        self.select(cases)
    }
}
