//! A git repository that the host gets and the verifier does not.
//!
//! Without a sandbox, it is where a host stops looking for skills in the folders above. And a skill that runs git as
//! it loads fails without one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::collection::git;
use crate::files::scratch;
use crate::files::tree::Tree;

/// An agent's own use of git changes one of these. A host's notes and a `git status` change none.
const SUBSTANCE: [&str; 5] = ["HEAD", "config", "hooks", "objects", "refs"];

pub struct Repository {
    folder: PathBuf,
    digest: Option<String>,
}

impl Repository {
    pub fn lend(workspace: &Path, with_commit: bool) -> io::Result<Self> {
        let folder = workspace.join(".git");
        fs::create_dir_all(folder.join("objects"))?;
        fs::create_dir_all(folder.join("refs"))?;
        fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        if with_commit {
            // Without git, such a skill fails for its users too.
            let _ = git::commit_nothing(workspace);
        }
        Ok(Self {
            digest: digest(&folder),
            folder,
        })
    }

    /// Unless the agent has made it its own. The workspace must be inert.
    pub fn take_back(self) {
        if !self.folder.is_symlink() && self.digest.is_some() && digest(&self.folder) == self.digest
        {
            scratch::remove(&self.folder);
        }
    }
}

fn digest(folder: &Path) -> Option<String> {
    let is_aside = |path: &Path| {
        !SUBSTANCE
            .iter()
            .any(|name| path.starts_with(folder.join(name)))
    };
    Tree::read(folder, folder, is_aside)
        .ok()
        .map(|tree| tree.digest())
}
