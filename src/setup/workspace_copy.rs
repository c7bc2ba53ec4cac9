//! Putting a workspace on disk, for a trial or for a verifier.

use std::io;
use std::path::Path;

use super::git_stub::{FirstCommit, GitStub};
use crate::case::workspace::Workspace;
use crate::files;
use crate::files::originals::{FEWEST_FILES_TO_SHARE, Identity, Originals};
use crate::files::scratch::Scratch;
use crate::sandbox::{Overlay, Sandbox};

#[derive(Clone, Copy)]
pub struct WorkspaceCopy<'a> {
    pub workspace: &'a Workspace,
    pub originals: &'a Originals,
    pub sandbox: &'a Sandbox,
    pub scratch: &'a Scratch,
    /// The agent is to work in it, and may look at its changes with git.
    pub has_task: bool,
}

impl WorkspaceCopy<'_> {
    /// Whether it is made a git repository with all of its files in one commit.
    pub fn is_committed(&self) -> bool {
        self.has_task && self.workspace.is_repository() && !self.workspace.has(Path::new(".git"))
    }

    /// Makes a workspace that nothing has used before. It is a copy at `folder`, unless this
    /// returns an overlay, which has a folder of its own.
    pub fn write(&self, folder: &Path) -> io::Result<Option<Overlay>> {
        let (listed, files) = (self.workspace.listed(), &self.workspace.files);
        if listed.is_none() && files.0.len() < FEWEST_FILES_TO_SHARE {
            return self.write_anew(folder, || {}).map(|()| None);
        }
        let mut parts = vec![self.is_committed().to_string()];
        parts.extend(self.workspace.structure.digest());
        let identity = Identity {
            listed,
            files,
            digest: files::digest(parts),
        };
        let write = |original: &Path| self.write_anew(original, || {});
        let original = self.originals.get(self.scratch, identity, write)?;
        if original.entry_count >= FEWEST_FILES_TO_SHARE
            && let Some(overlay) = self.sandbox.overlay(&original, self.scratch)
        {
            return Ok(Some(overlay));
        }
        original.copy_to(folder).map(|()| None)
    }

    /// Writes every file to `folder`, and lets `edit` change them before they are committed.
    pub fn write_anew(&self, folder: &Path, edit: impl FnOnce()) -> io::Result<()> {
        self.workspace.write(folder)?;
        edit();
        if self.is_committed() {
            GitStub::init(folder, FirstCommit::OfEverything)?;
        }
        Ok(())
    }
}
