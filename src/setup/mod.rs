//! What a trial is given: its workspace, and the skills where its host finds them.
//!
//! Everything here works on files, and so may block.

mod git_stub;
mod special_files;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::case::workspace::Structure;
use crate::collection::Collection;
use crate::collection::skill::{Quirk, Skill};
use crate::evidence::Placement;
use crate::files::tree::{Tree, resolve_within};
use crate::files::{name_of, scratch};
use crate::host::Host;
use crate::verdict::codes::Layout;
use git_stub::GitStub;

/// What to put into a trial's folder.
pub struct SetUp<'a> {
    pub host: &'a Host,
    pub collection: &'a Collection,
    /// `None` for a baseline, which gets none of the collection's skills.
    pub layout: Option<Layout>,
    /// The case's own files.
    pub files: &'a Tree,
    pub structure: &'a Structure,
    pub is_confined: bool,
}

/// A set-up that is on disk.
pub struct Staged {
    pub workspace: PathBuf,
    pub placement: Placement,
    /// The folder of each installed skill.
    skill_folders: Vec<PathBuf>,
    git_stub: Option<GitStub>,
}

impl SetUp<'_> {
    /// Fills `workspace`, and `plugin_folder` too where the skills are installed as a plugin.
    pub fn stage(&self, workspace: &Path, plugin_folder: &Path) -> io::Result<Staged> {
        self.structure.write(workspace)?;
        self.files.write(workspace)?;
        // Without a sandbox, a repository is where a host stops looking for skills in the folders
        // above. And a skill that runs git as it loads fails without a commit.
        let runs_git = self.collection.skills.values().any(Skill::runs_git);
        let mut git_stub = None;
        if (runs_git || !self.is_confined) && !workspace.join(".git").exists() {
            git_stub = Some(GitStub::init(workspace, runs_git)?);
        }
        let placement = match self.layout {
            Some(Layout::Plugin) => self.write_plugin_manifest(plugin_folder)?,
            Some(Layout::Project) | None => Placement {
                root: workspace.join(&self.host.skills.root),
                plugin: None,
            },
        };
        let mut skill_folders = Vec::new();
        if self.layout.is_some() {
            for skill in self.collection.skills.values() {
                let folder = placement.folder_of(skill);
                install(skill, &folder)?;
                skill_folders.push(folder);
            }
        } else {
            self.remove_workspaces_copies(workspace);
        }
        Ok(Staged {
            workspace: workspace.to_owned(),
            placement,
            skill_folders,
            git_stub,
        })
    }

    fn write_plugin_manifest(&self, folder: &Path) -> io::Result<Placement> {
        let name = self
            .collection
            .plugin_name
            .as_deref()
            .unwrap_or("collection");
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = self
            .host
            .skills
            .manifest
            .as_deref()
            .unwrap_or(".plugin/plugin.json");
        let mut files = Tree::default();
        files.insert(
            path,
            serde_json::json!({"name": name, "version": "0.0.0"}).to_string(),
        );
        files.write(folder)?;
        Ok(Placement {
            root: folder.join("skills"),
            plugin: Some(name),
        })
    }

    /// Removes the collection's skills from the skill roots that the case's own files have.
    fn remove_workspaces_copies(&self, workspace: &Path) {
        let skills = &self.host.skills;
        for root in skills.other_roots.iter().chain([&skills.root]) {
            let entries = walkdir::WalkDir::new(workspace.join(root)).min_depth(1);
            let paths: Vec<_> = entries
                .into_iter()
                .flatten()
                .map(|entry| entry.into_path())
                .collect();
            for path in paths {
                if path.join("SKILL.md").exists()
                    && self.collection.resolve(&name_of(&path)).is_some()
                {
                    scratch::remove(&path);
                }
            }
        }
    }
}

fn install(skill: &Skill, folder: &Path) -> io::Result<()> {
    // The case's own files may have a copy of the skill, or a link to one.
    scratch::remove(folder);
    skill.files.write(folder)?;
    if skill.quirks.contains(&Quirk::LinkedFile) {
        // Codex drops a skill whose file is a link, so it has to stay one.
        let file = folder.join(name_of(&skill.file));
        fs::rename(&file, folder.join(".linked.md"))?;
        symlink(".linked.md", file)?;
    }
    Ok(())
}

impl Staged {
    /// Whether a path in the workspace is one that we put there for the host.
    pub fn is_ours(&self, path: &Path) -> bool {
        self.skill_folders.iter().any(|folder| folder == path)
            || self
                .git_stub
                .as_ref()
                .is_some_and(|stub| stub.folder == path)
    }

    /// Makes the finished workspace safe for a verifier to read, and takes out what we put there
    /// for the host. No process may be using it.
    pub fn clean_for_verifier(&self, artifacts: &[String]) -> io::Result<()> {
        let workspace = &self.workspace;
        special_files::remove(workspace)?;
        for folder in &self.skill_folders {
            let is_asked_for = artifacts
                .iter()
                .any(|path| workspace.join(path).starts_with(folder));
            let is_in_place = resolve_within(folder, workspace).is_ok_and(|real| real == *folder);
            if is_in_place && !is_asked_for {
                scratch::remove(folder);
                // The folders that we made above it go too, as far as they are empty.
                let mut above = folder
                    .ancestors()
                    .skip(1)
                    .take_while(|above| above != workspace);
                let _ = above.try_for_each(fs::remove_dir);
            }
        }
        if let Some(stub) = &self.git_stub {
            stub.remove_unless_used();
        }
        Ok(())
    }
}
