//! A git repository for a workspace that has none. A project's own history stays out, because it
//! holds the canaries' answers.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::collection::git;
use crate::files::scratch;
use crate::files::tree::Tree;

/// An agent's own use of git changes one of these. A host's notes and a `git status` change none.
const CHANGED_BY_USE: [&str; 5] = ["HEAD", "config", "hooks", "objects", "refs"];

/// With these, the index holds for every copy of the folder, so that no trial reads each file
/// anew, and `git show` and `git log -p` do not print the first commit, which has every skill.
const CONFIG: &str =
    "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[log]\n\tshowRoot = false\n";
/// No other diff prints a skill's text either, which would count as a load. The skills are still
/// tracked and not ignored, because some hosts pass over what git ignores.
const SKILLS_IN_NO_DIFF: &str = "SKILL.md -diff\n.linked.md -diff\n";

/// What the repository's history has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FirstCommit {
    None,
    Empty,
    /// The workspace is a project, which the verifier too gets as a repository.
    OfEverything,
}

pub struct GitStub {
    pub folder: PathBuf,
    /// `None` where it is to stay.
    digest: Option<String>,
}

impl GitStub {
    pub fn init(workspace: &Path, first_commit: FirstCommit) -> io::Result<Self> {
        let folder = workspace.join(".git");
        fs::create_dir_all(folder.join("objects"))?;
        fs::create_dir_all(folder.join("refs"))?;
        fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(folder.join("config"), CONFIG)?;
        // The user's own filters, such as Git LFS, must not run on a stranger's files.
        let attributes = [git::NO_CONVERSIONS, SKILLS_IN_NO_DIFF].concat();
        fs::create_dir_all(folder.join("info"))?;
        fs::write(folder.join("info/attributes"), attributes)?;
        // Where git is missing, a skill that runs it fails for its users too.
        if first_commit == FirstCommit::OfEverything {
            let _ = git::add_everything(workspace).and_then(|()| git::commit(workspace));
            return Ok(Self::of_project(workspace));
        }
        if first_commit == FirstCommit::Empty {
            let _ = git::commit(workspace);
        }
        Ok(Self {
            digest: digest(&folder),
            folder,
        })
    }

    /// The repository that was made of the whole workspace, and that stays in it.
    pub fn of_project(workspace: &Path) -> Self {
        Self {
            folder: workspace.join(".git"),
            digest: None,
        }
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
