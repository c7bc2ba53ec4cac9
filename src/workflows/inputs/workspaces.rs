//! Finding the folder that each case's `workspace` names, and whether the case may have it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::case::answers::Answers;
use crate::case::workspace::{Base, BaseIdentity, Workspace};
use crate::case::{Case, Origin, canary};
use crate::collection::listing::Listing;
use crate::collection::repository::{self, Repository};
use crate::collection::source::Source;
use crate::collection::withheld::{Kind, Withheld};
use crate::collection::{Collection, git, is_home_or_above};
use crate::workflows::Invocation;

/// Reads each folder once, however many cases name it.
struct Bases<'a> {
    invocation: &'a Invocation<'a>,
    collection: &'a Collection,
    answers: Answers<'a>,
    by_source: BTreeMap<String, Base>,
}

impl Invocation<'_> {
    /// Gives each case the workspace that it names, or else the repository where that runs in
    /// place.
    pub(in crate::workflows) fn assign_workspaces(
        &self,
        cases: &mut [Case],
        collection: &Collection,
    ) -> Result<()> {
        let mut bases = Bases {
            invocation: self,
            collection,
            answers: Answers::of(collection),
            by_source: BTreeMap::new(),
        };
        let mut withheld = Withheld::default();
        for case in cases.iter_mut() {
            withheld
                .0
                .extend(withhold_from_own_files(case, &bases.answers)?.0);
        }
        withheld.announce();
        for case in cases {
            ensure!(
                case.workspace.setup.is_empty() || self.options.is_trusted,
                "{}: its `setup` runs a command with the network. If you trust it, pass --trust",
                case.id
            );
            let source = match &case.workspace.named {
                Some(named) => bases.source_of(named, &case.origin).with_context(|| {
                    format!("{}: the workspace `{}`", case.id, git::public_url(named))
                })?,
                None if collection.lies_in_place => Source::Folder(collection.root.clone()),
                None => continue,
            };
            case.workspace.base = Some(bases.get(&source)?);
        }
        Ok(())
    }
}

impl Bases<'_> {
    /// A folder counts from the file that names it, and else from the project's folder.
    fn source_of(&self, named: &str, origin: &Origin) -> Result<Source> {
        let options = self.invocation.options;
        let beside = match origin {
            Origin::Folder(folder) => folder,
            Origin::File(file) => file.parent().unwrap_or(file),
            Origin::Probe | Origin::BuiltIn => &options.current_folder,
        };
        if let Ok(source @ Source::Git { .. }) = Source::parse(named, beside) {
            return Ok(source);
        }
        let candidates = [beside, &options.project_folder].map(|base| base.join(named));
        let folder = candidates
            .iter()
            .find(|folder| folder.is_dir() && !folder.join(canary::FILE_NAME).exists())
            .context("there is no such folder")?
            .canonicalize()?;
        ensure!(
            !is_home_or_above(&folder),
            "it holds your home folder; name a project's"
        );
        let is_own = folder.starts_with(&options.project_folder)
            || folder.starts_with(beside)
            || folder.starts_with(repository_of(beside))
            || (!self.collection.is_starter() && folder.starts_with(&self.collection.root));
        ensure!(
            is_own || options.is_trusted || *origin == Origin::Probe,
            "it is outside the project, and its files would go to the model. If you trust the \
             case, pass --trust"
        );
        Ok(Source::Folder(folder))
    }

    fn get(&mut self, source: &Source) -> Result<Base> {
        let key = format!("{source:?}");
        if let Some(base) = self.by_source.get(&key) {
            return Ok(base.clone());
        }
        let base = self.read(source)?;
        self.by_source.insert(key, base.clone());
        Ok(base)
    }

    fn read(&self, source: &Source) -> Result<Base> {
        let (folder, origin) = match source {
            Source::Git { url, revision } => (
                git::checkout(url, revision.as_deref())?.0,
                repository::Origin::Commit,
            ),
            Source::Folder(folder) => (folder.clone(), repository::Origin::WorkingTree),
            Source::Starter => unreachable!("no name for a workspace parses as the starter"),
        };
        if folder == self.collection.root {
            let mut workspace = Workspace::default();
            let answers = self.answers.in_folder(self.collection.repository()?);
            workspace.lay_on_collection(self.collection, &answers)?;
            return workspace.base.context("the collection has no folder");
        }
        let listed = Repository::list(&folder, origin)?;
        let answers = self.answers.in_folder(&listed);
        let mut files = listed.files;
        files.leave_out(&answers);
        let identity = if self.invocation.options.project_folder.starts_with(&folder) {
            BaseIdentity::Project
        } else {
            BaseIdentity::Content(files.digest()?)
        };
        Ok(Base {
            files: Arc::new(files),
            identity,
        })
    }
}

/// Takes the answers out of a case's own files, and out of a canary's `workspace/` also what git
/// ignores.
fn withhold_from_own_files(case: &mut Case, answers: &Answers) -> Result<Withheld> {
    let files = &mut case.workspace.files;
    let (canary, folder) = match (&case.origin, &case.workspace.own_folder) {
        (Origin::File(file), _) => {
            // They come from anywhere around the file, so each is named as a part of it.
            return Ok(answers.remove_from_inputs(files, file));
        }
        (Origin::Folder(canary), Some(folder)) => (canary, folder),
        _ => return Ok(Withheld::default()),
    };
    let mut withheld = answers.remove_from_inputs(files, folder);
    if git::is_in_repository(canary) {
        let listing = Listing::keeping(canary, canary, &canary.join(canary::FILE_NAME));
        listing.ensure_complete(canary)?;
        files.0.retain(|inner, _| {
            let path = folder.join(inner);
            let real = path.canonicalize().unwrap_or(path.clone());
            // A repository in the workspace is part of the task, with all that it ignores.
            let is_in_own_repository =
                git::top_of_repository(&real).is_some_and(|top| top.starts_with(folder));
            let stays = listing.has(&real) || is_in_own_repository;
            if !stays {
                withheld.0.insert(path, Kind::Ignored);
            }
            stays
        });
    }
    Ok(withheld)
}

/// The top of the git repository that a folder is in, or else the folder itself.
fn repository_of(folder: &Path) -> &Path {
    let top = git::top_of_repository(folder);
    top.filter(|top| !is_home_or_above(top)).unwrap_or(folder)
}
