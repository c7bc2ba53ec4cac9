//! Reading the set-up as an earlier commit has it, and which files have changed since.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::case::answers::Answers;
use crate::case::workspace::{Base, Workspace};
use crate::case::{Case, case_files};
use crate::collection::repository::{Origin, Repository};
use crate::collection::source::Source;
use crate::collection::{SKILL_FILE, earlier, git, lock};
use crate::config;
use crate::setup::Sources;
use crate::workflows::Invocation;
use crate::workflows::session::Revision;

pub struct EarlierCommit {
    pub revision: Revision,
    /// The top of the user's repository, and the cached copy of that commit. `None` for a URL.
    tops: Option<[PathBuf; 2]>,
    /// The submodules that are not checked out, each with whether it is at another commit now.
    pub missing_submodules: Vec<(PathBuf, bool)>,
}

pub fn read(invocation: &Invocation, revision: &str) -> Result<EarlierCommit> {
    let mut missing_submodules = Vec::new();
    let (checkout, commit, inner, top) = match invocation.source()? {
        Source::Starter => bail!("the starter has no other revision; run this in a repository"),
        Source::Git { url, .. } => {
            let (checkout, commit) = git::checkout(&url, Some(revision))?;
            (checkout, commit, PathBuf::new(), None)
        }
        Source::Folder(folder) => {
            let (top, commit) = git::resolve(&folder, revision)?;
            let checkout = earlier::checkout(&top, &commit)?;
            missing_submodules = checkout.missing_submodules;
            missing_submodules.retain(|(place, _)| top.join(place).starts_with(&folder));
            let inner = folder.strip_prefix(&top)?.to_owned();
            (checkout.folder, commit, inner, Some(top))
        }
    };
    let root = checkout.join(inner).canonicalize().ok();
    let root = root.filter(|root| root.starts_with(&checkout));
    let root =
        root.with_context(|| format!("`{revision}` does not have the collection's folder"))?;
    let mut collection = invocation
        .read_commit(&root, &commit)
        .with_context(|| format!("at `{revision}`"))?;
    // The earlier commit has its own copy of each case file, with the labels in it, and its config
    // may name others.
    if let Some(top) = &top {
        let todays = collection
            .all_case_files()
            .filter_map(|path| path.strip_prefix(top).ok());
        let mut copies: Vec<_> = todays.map(|path| checkout.join(path)).collect();
        if let Ok(project) = invocation.options.project_folder.strip_prefix(top) {
            let names = config::case_files_in(&checkout.join(project));
            copies.extend(case_files::real_paths(&names, &root));
        }
        collection.case_files.extend(copies);
    }
    let sources = invocation.sources(collection)?;
    Ok(EarlierCommit {
        revision: Revision {
            name: commit,
            sources,
        },
        tops: top.map(|top| [top, checkout]),
        missing_submodules,
    })
}

impl EarlierCommit {
    /// Where the commit's copy has a folder of the user's repository.
    pub fn copy_of(&self, folder: &Path) -> Option<PathBuf> {
        let [top, copy] = self.tops.as_ref()?;
        Some(copy.join(folder.strip_prefix(top).ok()?))
    }

    /// The revision as a live model may get it: without the files that git ignores today, such as a
    /// key that was committed once. They are taken out of the cases' workspaces too.
    ///
    /// The scripted checks keep them, so that they see what a new ignore rule has lost.
    pub fn for_a_live_model(&self, cases: &mut [Case]) -> Result<Revision> {
        let mut sources = self.revision.sources.clone();
        let ignored = self.ignored_today()?;
        let collection = Arc::make_mut(&mut sources.collection);
        let copies = collection.copies.values_mut().flatten();
        for skill in collection.skills.values_mut().chain(copies) {
            let folder = collection.root.join(&skill.real_folder);
            // A skill that is ignored as a whole is tested all the same.
            if !ignored.contains(&folder.join(SKILL_FILE)) {
                skill
                    .files
                    .0
                    .retain(|inner, _| !ignored.contains(&folder.join(inner)));
            }
        }
        let ignored = Vec::from_iter(ignored);
        for (_, base) in cases
            .iter_mut()
            .filter_map(|case| case.workspace.earlier.as_mut())
        {
            if ignored
                .iter()
                .any(|path| path.starts_with(&base.files.root))
            {
                Arc::make_mut(&mut base.files).leave_out(&ignored);
            }
        }
        sources.private.extend(ignored);
        Ok(Revision {
            name: self.revision.name.clone(),
            sources,
        })
    }

    /// The full path of each file in the commit's copy that git would ignore in the working tree.
    fn ignored_today(&self) -> Result<BTreeSet<PathBuf>> {
        let Some([top, copy]) = &self.tops else {
            return Ok(BTreeSet::new());
        };
        let entries = walkdir::WalkDir::new(copy).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        let today = files.filter_map(|entry| Some(top.join(entry.path().strip_prefix(copy).ok()?)));
        let ignored = git::ignored_among(today)?.into_iter();
        Ok(ignored
            .filter_map(|path| Some(copy.join(path.strip_prefix(top).ok()?)))
            .collect())
    }

    /// Gives each case whose workspace lies in the repository that workspace as this commit has it.
    /// Otherwise a change that breaks a case through it would fail on both sides, and be no loss.
    ///
    /// Returns whether any of them has changed, but for the collection's own folder.
    pub fn add_workspaces(&self, cases: &mut [Case]) -> Result<bool> {
        let mut has_changed = false;
        let mut by_folder = std::collections::BTreeMap::new();
        for case in cases {
            let Some(now) = &case.workspace.base else {
                continue;
            };
            if !by_folder.contains_key(&now.files.root) {
                let then = self.workspace_for(&case.workspace)?;
                if let Some(then) = then
                    .as_ref()
                    .filter(|_| !case.workspace.is_collection_repository())
                {
                    has_changed |= !then.files.differences(&now.files).is_empty();
                }
                by_folder.insert(now.files.root.clone(), then);
            }
            let then = by_folder[&now.files.root].clone();
            case.workspace.earlier = then.map(|then| (self.revision.name.clone(), then));
        }
        Ok(has_changed)
    }

    fn workspace_for(&self, workspace: &Workspace) -> Result<Option<Base>> {
        let sources = &self.revision.sources;
        if workspace.is_collection_repository() {
            let mut private =
                Answers::of(&sources.collection).in_folder(sources.collection.repository()?);
            private.extend_from_slice(&sources.private);
            let mut then = Workspace::default();
            then.lay_on_collection(&sources.collection, &private)?;
            return Ok(then.base);
        }
        let (Some(now), Some([_, copy])) = (&workspace.base, &self.tops) else {
            return Ok(None);
        };
        let folder = self.copy_of(&now.files.root);
        let folder = folder.and_then(|folder| folder.canonicalize().ok());
        let Some(folder) = folder.filter(|folder| folder.starts_with(copy) && folder.is_dir())
        else {
            return Ok(None);
        };
        let listed = Repository::list(&folder, Origin::Commit)?;
        let answers = Answers::of(&sources.collection).in_folder(&listed);
        let mut files = listed.files;
        files.leave_out(&[answers, sources.private.clone()].concat());
        Ok(Some(Base {
            files: Arc::new(files),
            identity: now.identity.clone(),
        }))
    }
}

/// The files of the collection's folder that were added, edited or removed. The cases and our
/// config are left out, because both revisions run with today's.
pub fn changed_files(old: &Sources, new: &Sources) -> Result<BTreeSet<PathBuf>> {
    let [old, new] = [old, new].map(|sources| -> Result<_> {
        let mut files = sources.collection.repository()?.files.clone();
        let ours = [config::FILE_NAME, lock::FILE_NAME].map(Path::new);
        files.leave_out(&ours.map(|name| files.root.join(name)));
        files.leave_out(&sources.private);
        Ok(files)
    });
    Ok(old?.differences(&new?))
}
