//! An empty git repository that the host gets and the verifier does not.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::collection::git;
use crate::files::scratch;
use crate::files::tree::Tree;

/// An agent's own use of git changes one of these. A host's notes and a `git status` change none.
const CHANGED_BY_USE: [&str; 5] = ["HEAD", "config", "hooks", "objects", "refs"];

pub struct GitStub {
    pub folder: PathBuf,
    digest: Option<String>,
}

impl GitStub {
    pub fn init(workspace: &Path, with_commit: bool) -> io::Result<Self> {
        let folder = workspace.join(".git");
        fs::create_dir_all(folder.join("objects"))?;
        fs::create_dir_all(folder.join("refs"))?;
        fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        if with_commit {
            // Where git is missing, a skill that runs it fails for its users too.
            let _ = git::commit_nothing(workspace);
        }
        Ok(Self {
            digest: digest(&folder),
            folder,
        })
    }

    /// Removes the repository, unless the agent has used it. Special files must be gone by then.
    pub fn remove_unless_used(&self) {
        if !self.folder.is_symlink() && self.digest.is_some() && digest(&self.folder) == self.digest
        {
            scratch::remove(&self.folder);
        }
    }
}

fn digest(folder: &Path) -> Option<String> {
    let is_skipped = |path: &Path| {
        !CHANGED_BY_USE
            .iter()
            .any(|name| path.starts_with(folder.join(name)))
    };
    Tree::read(folder, folder, is_skipped)
        .ok()
        .map(|tree| tree.digest())
}
