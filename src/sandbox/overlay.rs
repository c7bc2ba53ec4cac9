//! Overlays: at `full`, a trial's workspace is an original that it cannot change, below a layer of
//! its own that takes every write. Nothing is copied, and the layer goes with the trial.
//!
//! Only a user namespace may mount one, so it is mounted in the spawner's, and the shims inherit
//! it. The harness reaches it through `/proc/SPAWNER/root`. `canonicalize` and git both lose their
//! way on such a path, so use [`resolve_within`](crate::files::tree::resolve_within), and run
//! programs there only in the sandbox.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Command, Sandbox, platform};
use crate::files::originals::Original;
use crate::files::scratch::Scratch;
use crate::verdict::codes::Confinement;

/// The names in an overlay's temporary folder. The first is a link to the original, so that no
/// path has to be escaped for the kernel.
pub(super) const LOWER: &str = "lower";
pub(super) const UPPER: &str = "upper";
pub(super) const WORK: &str = "work";
pub(super) const MERGED: &str = "merged";

/// A mounted overlay. Dropping it unmounts it, and removes what was written to it.
#[derive(Debug)]
pub struct Overlay {
    folder: PathBuf,
    layers: Scratch,
    _original: Arc<Original>,
}

impl Overlay {
    /// The path by which the harness reaches it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether `path`, and all that is below it, is still the original's.
    pub fn is_untouched(&self, path: &Path) -> bool {
        path.strip_prefix(&self.folder).is_ok_and(|inner| {
            let written = self
                .layers
                .path()
                .join(UPPER)
                .join(inner)
                .symlink_metadata();
            written.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        })
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        // Removing a folder unmounts what another namespace has mounted on it.
        let _ = std::fs::remove_dir(self.layers.path().join(MERGED));
    }
}

/// The spawner's side: reads the folder of the layers from `socket`, mounts their overlay, and
/// answers with the error, if there is one. It runs in a child of the spawner's.
pub(super) fn serve(mut socket: UnixStream) -> io::Result<()> {
    let mut layers = Vec::new();
    socket.read_to_end(&mut layers)?;
    match platform::mount_overlay(Path::new(OsStr::from_bytes(&layers))) {
        Ok(()) => Ok(()),
        Err(error) => write!(socket, "{error:#}"),
    }
}

impl Sandbox {
    /// Mounts a new overlay on `original`. Returns `None` where the level, the kernel or the disk
    /// of the temporary folder allows none. This may block.
    pub fn overlay(&self, original: &Arc<Original>, scratch: &Scratch) -> Option<Overlay> {
        if self.confinement != Confinement::Full {
            return None;
        }
        self.mount_overlay(original, scratch)
            .inspect_err(|error| tracing::debug!("no overlay, so the workspace is copied: {error}"))
            .ok()
    }

    fn mount_overlay(&self, original: &Arc<Original>, scratch: &Scratch) -> io::Result<Overlay> {
        let layers = scratch.child()?;
        symlink(original.folder(), layers.path().join(LOWER))?;
        layers.folder(UPPER)?;
        layers.folder(WORK)?;
        let mount_point = layers.folder(MERGED)?;
        let overlay = Overlay {
            folder: self
                .spawner
                .root()
                .join(mount_point.strip_prefix("/").unwrap_or(&mount_point)),
            layers,
            _original: original.clone(),
        };

        let (mut socket, helpers_end) = UnixStream::pair()?;
        self.spawner.mount_overlay(helpers_end)?;
        socket.write_all(overlay.layers.path().as_os_str().as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        let mut error = String::new();
        socket.read_to_string(&mut error)?;
        // An overlay is a device of its own. This also shows that `/proc` leads there.
        if !error.is_empty() || overlay.folder.metadata()?.dev() == mount_point.metadata()?.dev() {
            return Err(io::Error::other(error));
        }
        Ok(overlay)
    }

    /// Where a command is to work in an overlay, names that as the shim knows it.
    pub(super) fn name_overlay_for_shim(&self, command: &mut Command) {
        let Ok(inner) = command.folder.strip_prefix(self.spawner.root()) else {
            return;
        };
        let for_shim = Path::new("/").join(inner);
        self.set_workspace(command, &for_shim);
        command.is_in_overlay = true;
    }
}
