//! Loading a command's collection and its neighbours, as the config and the lock say.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::case::answers::Answers;
use crate::case::case_files;
use crate::collection::lock::Lock;
use crate::collection::problem::{Code, Problem, Severity};
use crate::collection::skill::Quirk;
use crate::collection::source::Source;
use crate::collection::withheld::Withheld;
use crate::collection::{Collection, ReadOptions};
use crate::config::CollectionChoice;
use crate::files::text::{comma_separated, suggestion};
use crate::report::findings;
use crate::report::words::{printable, some_of};
use crate::setup::Sources;
use crate::verdict::codes::Layout;
use crate::workflows::Invocation;

impl Invocation<'_> {
    pub(in crate::workflows) fn note_errors(&self, collection: &Collection) {
        let errors: Vec<_> = collection.problems(Severity::Error).collect();
        self.console
            .note(findings::listed(&errors, self.options.is_verbose).trim_end());
        self.console.note(&findings::workarounds(&errors));
    }

    /// Names the skills that go to the model although git ignores them.
    pub(in crate::workflows) fn note_ignored_skills(&self, collection: &Collection) {
        if !collection.is_more_than_skills() {
            return;
        }
        let Ok(repository) = collection.repository() else {
            return;
        };
        let ignored = collection
            .skills
            .values()
            .filter(|skill| !repository.has(&skill.file));
        let names = some_of(ignored.map(|skill| &skill.id));
        if !names.is_empty() {
            self.console.note(&printable(&format!(
                "Tested although git ignores them: {names}. --exclude leaves one out."
            )));
        }
    }

    pub(in crate::workflows) fn source(&self) -> Result<Source> {
        let options = self.options;
        match &options.collection {
            CollectionChoice::Starter => Ok(Source::Starter),
            CollectionChoice::Named(text) => Source::parse(text, &options.current_folder),
            CollectionChoice::Configured(text) => Source::parse(text, &options.project_folder),
            CollectionChoice::ProjectFolder => Source::parse(".", &options.project_folder),
        }
    }

    /// Loads the collection, and checks it against its lock where it has one.
    pub(in crate::workflows) fn collection(&self) -> Result<Collection> {
        if self.options.is_mine {
            let collection = self.apply_config(self.read_mine(&self.read_options())?, None)?;
            self.refuse_if_nothing_is_installed(&collection)?;
            return Ok(collection);
        }
        let collection = self.collection_even_if_empty()?;
        self.refuse_if_empty(&collection)?;
        Ok(collection)
    }

    pub(in crate::workflows) fn refuse_if_empty(&self, collection: &Collection) -> Result<()> {
        if collection.is_empty() {
            ensure!(
                collection.excluded.is_empty(),
                "every skill is excluded; take one out of --exclude or the config's `exclude`"
            );
            bail!("{}", collection.where_it_looked());
        }
        Ok(())
    }

    /// For `diff`, in which a change may have lost every skill.
    pub(in crate::workflows) fn collection_even_if_empty(&self) -> Result<Collection> {
        let source = self.source()?;
        let lock = self.lock_for(&source)?;
        self.read_collection(&source, lock.as_ref())
    }

    /// Loads a collection, without the findings that the config waives.
    pub(in crate::workflows) fn read_collection(
        &self,
        source: &Source,
        lock: Option<&Lock>,
    ) -> Result<Collection> {
        let pinned_commit = lock
            .filter(|lock| lock.is_for(source))
            .and_then(Lock::commit);
        self.apply_config(source.load(&self.read_options(), pinned_commit)?, lock)
    }

    /// Loads the collection in a folder that has exactly the files of a commit.
    pub(in crate::workflows) fn read_commit(
        &self,
        root: &Path,
        commit: &str,
    ) -> Result<Collection> {
        let collection =
            crate::collection::read(root, Some(commit.to_owned()), &self.read_options())?;
        self.apply_config(collection, None)
    }

    pub(in crate::workflows) fn read_options(&self) -> ReadOptions {
        ReadOptions {
            conventions: Arc::new(self.options.catalog.conventions()),
            layout: self.options.layout,
            exclude: self.options.exclude.clone(),
        }
    }

    fn apply_config(&self, mut collection: Collection, lock: Option<&Lock>) -> Result<Collection> {
        let options = self.options;
        collection.case_files =
            case_files::real_paths(&options.cases.configured_files, &collection.root);
        if options.cases.are_named {
            collection.named_case_files =
                case_files::real_paths(&options.cases.files, &collection.root);
        }
        for name in &options.exclude {
            if !collection.has_skill_to_exclude(name) {
                let nearest = suggestion(name, collection.ids());
                self.console.note(&format!(
                    "warning: there is no skill `{name}` to exclude{nearest}"
                ));
            }
        }
        if let Some(lock) = lock {
            let differences = lock.differences(&collection)?;
            collection.problems.extend(differences);
        }
        let is_waived = |problem: &Problem| {
            options
                .waivers
                .iter()
                .any(|waiver| waiver.covers(&problem.code.to_string(), &problem.file))
        };
        collection.problems.retain(|problem| !is_waived(problem));
        self.add_effects(&mut collection);
        Ok(collection)
    }

    /// Adds to each warning about a quirk what the hosts do about it.
    fn add_effects(&self, collection: &mut Collection) {
        let catalog = &self.options.catalog;
        for problem in &mut collection.problems {
            let skill = problem
                .skill
                .as_ref()
                .and_then(|id| collection.skills.get(id));
            match (problem.code, skill) {
                (Code::Quirk(Quirk::ManualOnly), Some(skill)) => {
                    let hosts = comma_separated(catalog.offering(skill));
                    problem.message +=
                        &format!(", and these hosts still offer it to the model: {hosts}");
                }
                (Code::Quirk(quirk), _) if problem.skill.is_some() => {
                    problem.message += &format!(" ({})", catalog.effects_of(quirk))
                }
                _ => {}
            }
        }
    }

    /// The collection and its neighbours, for a command that launches hosts.
    pub(in crate::workflows) fn sources(&self, mut collection: Collection) -> Result<Sources> {
        let options = self.options;
        let read_options = ReadOptions {
            conventions: Arc::new(options.catalog.conventions()),
            ..ReadOptions::default()
        };
        let mut neighbours = Vec::<Collection>::new();
        for neighbour in &options.neighbours {
            let source = Source::parse(&neighbour.text, &neighbour.base).context("--with")?;
            let found = source.load(&read_options, None).context("--with")?;
            ensure!(
                !found.skills.is_empty() || !found.plugins.is_empty(),
                "--with: {}",
                found.where_it_looked()
            );
            ensure!(
                found.root != collection.root,
                "--with names the collection itself"
            );
            if neighbours.iter().all(|other| other.root != found.root) {
                neighbours.push(found);
            }
        }
        let mut private = withhold_answers(&mut collection, options.layout, None)?;
        private.extend(collection.all_case_files().map(Path::to_owned));
        for neighbour in &mut neighbours {
            // A neighbour's repository is never the workspace.
            let layout = neighbour.lies_in_place.then_some(Layout::Project);
            private.extend(withhold_answers(neighbour, layout, Some(&collection))?);
        }
        Ok(Sources {
            private,
            collection: Arc::new(collection),
            neighbours: neighbours.into_iter().map(Arc::new).collect(),
            layout: options.layout,
        })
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
                "warning: this project's lock is for `{}`, and is not applied here. \
                 `skill-canary pin` with this --collection replaces it",
                lock.collection()
            ));
        }
        match source {
            Source::Folder(root) => Ok(Lock::read(root)?.filter(|lock| lock.is_for(source))),
            _ => Ok(None),
        }
    }
}

/// Takes the answers out of a collection's skills, and returns the paths of those in what else a
/// host gets of it. For a neighbour, `tested` is the collection that the command's cases are about.
fn withhold_answers(
    collection: &mut Collection,
    layout: Option<Layout>,
    tested: Option<&Collection>,
) -> Result<Vec<PathBuf>> {
    let (mut skills, mut copies) = (collection.skills.clone(), collection.copies.clone());
    let mut paths = Vec::new();
    let mut in_skills = Withheld::default();
    for answers in [&*collection].into_iter().chain(tested).map(Answers::of) {
        match layout {
            Some(Layout::Project | Layout::User) => {}
            _ if collection.lies_in_place => {
                paths.extend(answers.in_folder(collection.repository()?));
            }
            _ => {
                let plugins = collection.plugins.values().flatten();
                for plugin in plugins.unique_by(|plugin| &plugin.folder) {
                    paths.extend(answers.in_folder(&collection.plugin_folder(plugin)?));
                }
            }
        }
        for skill in skills.values_mut().chain(copies.values_mut().flatten()) {
            let folder = collection.root.join(&skill.real_folder);
            in_skills.0.extend(skill.withheld.0.clone());
            in_skills
                .0
                .extend(answers.remove_from_skill(&mut skill.files, &folder).0);
        }
    }
    in_skills.announce();
    (collection.skills, collection.copies) = (skills, copies);
    Ok(paths)
}
