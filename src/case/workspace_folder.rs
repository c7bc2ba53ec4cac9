//! Reading a canary's `workspace/` as it lies: with its empty folders, its links and its `.git`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use walkdir::WalkDir;

use crate::files::link_stays_inside;
use crate::files::tree::{ReadError, Tree};

/// The parts of a workspace that are not regular files. Each path counts from the workspace.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Structure {
    empty_folders: BTreeSet<PathBuf>,
    /// Each relative link that stays inside the workspace, with its target.
    links: BTreeMap<PathBuf, PathBuf>,
}

/// Reads the workspace in `folder`, if there is one.
///
/// Any other link is replaced by a copy of what it leads to, which must be inside `canary_folder`.
pub fn read(folder: &Path, canary_folder: &Path) -> Result<(Tree, Structure)> {
    let mut structure = Structure::default();
    if !folder.is_dir() {
        return Ok((Tree::default(), structure));
    }
    let folder = &crate::files::tree::resolve_within(folder, canary_folder)?;
    let mut repositories = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).into_iter().flatten() {
        let (path, inner) = (entry.path(), entry.path().strip_prefix(folder)?.to_owned());
        let unreadable = |error| ReadError::unreadable(path, &error);
        if entry.file_type().is_symlink() {
            let target = fs::read_link(path).map_err(unreadable)?;
            if link_stays_inside(&target, entry.depth() - 1) {
                structure.links.insert(inner, target);
            }
        } else if entry.file_type().is_dir() {
            if fs::read_dir(path).map_err(unreadable)?.next().is_none() {
                structure.empty_folders.insert(inner);
            } else if entry.file_name() == ".git" {
                repositories.push(inner);
            }
        }
    }
    let is_link = |path: &Path| {
        path.strip_prefix(folder)
            .is_ok_and(|inner| structure.links.contains_key(inner))
    };
    let mut files = Tree::read(folder, canary_folder, is_link)?;
    for repository in repositories {
        let history = Tree::read(&folder.join(&repository), canary_folder, is_link)?;
        files.insert_tree(&repository, history);
    }
    Ok((files, structure))
}

impl Structure {
    /// Each link, with its target.
    pub fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let links = self.links.iter();
        links.map(|(link, target)| (link.as_path(), target.as_path()))
    }

    /// Makes the empty folders and the links below `workspace`.
    pub fn write(&self, workspace: &Path) -> io::Result<()> {
        for folder in &self.empty_folders {
            fs::create_dir_all(workspace.join(folder))?;
        }
        for (link, target) in &self.links {
            let link = workspace.join(link);
            fs::create_dir_all(link.parent().unwrap_or(workspace))?;
            // A project that the workspace is laid on may have something there.
            crate::files::scratch::remove(&link);
            symlink(target, link)?;
        }
        Ok(())
    }

    /// What a digest of the workspace has to cover beside its files. `None` where that is nothing.
    pub fn digest(&self) -> Option<String> {
        if *self == Self::default() {
            return None;
        }
        let folders = self
            .empty_folders
            .iter()
            .flat_map(|folder| [folder.as_path(), Path::new("")]);
        let links = self
            .links
            .iter()
            .flat_map(|(link, target)| [link.as_path(), target.as_path()]);
        Some(crate::files::digest(
            folders
                .chain(links)
                .map(|path| path.as_os_str().as_encoded_bytes()),
        ))
    }
}
