//! What a command works on: the collection and the cases.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::Invocation;
use crate::case::{Case, canary, case_file};
use crate::collection::Collection;
use crate::collection::lock::Lock;
use crate::collection::problem::{Code, Severity};
use crate::collection::source::Source;
use crate::config::CollectionChoice;
use crate::files::text::{comma_separated, suggestion};
use crate::verdict::codes::Mode;

impl Invocation<'_> {
    /// Says what was ignored of an untrusted config, for a command on which that has a bearing.
    pub(super) fn warn_of_withheld(&self) {
        if !self.options.withheld.is_empty() {
            self.console.note(&format!(
                "warning: without --trust, this is ignored of the project's config: {}",
                comma_separated(&self.options.withheld)
            ));
        }
    }

    pub(super) fn note_errors(&self, collection: &Collection) {
        for problem in collection.problems(Severity::Error) {
            self.console.note(&problem.to_string());
        }
    }

    pub(super) fn source(&self) -> Result<Source> {
        let options = self.options;
        match &options.collection {
            CollectionChoice::Starter => Ok(Source::Starter),
            CollectionChoice::Named(text) => Source::parse(text, &options.current_folder),
            CollectionChoice::Configured(text) => Source::parse(text, &options.project_folder),
            CollectionChoice::ProjectFolder => Source::parse(".", &options.project_folder),
        }
    }

    /// Loads the collection, and checks it against its lock where it has one.
    pub(super) fn collection(&self) -> Result<Collection> {
        let catalog = &self.options.catalog;
        let source = self.source()?;
        let lock = self.lock_for(&source)?;
        let pinned_commit = lock
            .as_ref()
            .filter(|lock| lock.is_for(&source))
            .and_then(Lock::commit);
        let mut collection = source.load(&catalog.conventions(), pinned_commit)?;
        if let Some(lock) = lock {
            let differences = lock.differences(&collection);
            collection.problems.extend(differences);
        }
        if collection.skills.is_empty() && collection.fault().is_none() {
            bail!("{}", collection.where_it_looked(&catalog.conventions()));
        }
        for problem in &mut collection.problems {
            if let Code::Quirk(quirk) = problem.code {
                problem.message += &format!(" ({})", catalog.effects_of(quirk));
            }
        }
        Ok(collection)
    }

    /// The project's lock, else the one in the collection's own folder.
    fn lock_for(&self, source: &Source) -> Result<Option<Lock>> {
        if *source == Source::Starter {
            return Ok(None);
        }
        if let Some(lock) = Lock::read(&self.options.project_folder)? {
            // A config that names another collection than its lock does has broken the pin.
            let is_configured = matches!(self.options.collection, CollectionChoice::Configured(_));
            if is_configured || lock.is_for(source) {
                return Ok(Some(lock));
            }
            self.console.note(&format!(
                "warning: this project's lock is for `{}`, and is not applied here",
                lock.collection()
            ));
        }
        match source {
            Source::Folder(root) => Ok(Lock::read(root)?.filter(|lock| lock.is_for(source))),
            _ => Ok(None),
        }
    }

    /// The cases of a command, by ID. A script can do nothing with a labelled prompt, so a
    /// scripted command takes the config's case files only where `--case` asks for a case.
    pub(super) fn cases(&self, collection: &Collection, mode: Mode) -> Result<Vec<Case>> {
        let wanted = &self.options.cases;
        let mut cases = self.canaries(collection)?;
        if mode == Mode::Live || wanted.are_named || !wanted.only.is_empty() {
            cases.extend(self.labelled_prompts(collection)?);
        }
        // `--case` also finds a canary in `canaries/` that the config does not name.
        for id in &wanted.only {
            let folder = self.options.project_folder.join("canaries").join(id);
            if !cases.iter().any(|case| case.id == *id) && folder.join(canary::FILE_NAME).is_file()
            {
                cases.extend(canary::find(
                    &format!("canaries/{id}"),
                    &[&self.options.project_folder],
                    Some(collection),
                )?);
            }
        }
        self.select(cases)
    }

    fn canaries(&self, collection: &Collection) -> Result<Vec<Case>> {
        let options = self.options;
        let Some(names) = &options.cases.canaries else {
            return canary::built_in_for(collection);
        };
        let base = if options.cases.are_named {
            &options.current_folder
        } else {
            &options.project_folder
        };
        let mut cases = Vec::new();
        for name in names {
            cases.extend(canary::find(
                name,
                &[base, &options.project_folder],
                Some(collection),
            )?);
        }
        Ok(cases)
    }

    pub(super) fn labelled_prompts(&self, collection: &Collection) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for path in &self.options.cases.files {
            cases.extend(case_file::read(path, collection)?);
        }
        Ok(cases)
    }

    /// Applies `--case`, and refuses two different cases with one ID.
    pub(super) fn select(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        let only = &self.options.cases.only;
        let mut seen = HashSet::new();
        cases.retain(|case| seen.insert((case.id.clone(), case.digest())));
        let mut ids = HashSet::new();
        for case in &cases {
            ensure!(
                ids.insert(case.id.clone()),
                "two different cases have the ID `{}`; rename one",
                case.id
            );
        }
        for id in only {
            ensure!(
                ids.contains(id),
                "no case `{id}`{}",
                suggestion(id, ids.iter().map(String::as_str))
            );
        }
        if !only.is_empty() {
            cases.retain(|case| only.contains(&case.id));
        }
        // Shards must agree on the order, whatever the order of their flags.
        cases.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(cases)
    }
}
