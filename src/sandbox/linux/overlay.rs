//! Mounting an overlay, and making up for the one thing that it cannot do.
//!
//! An overlay that a user has mounted refuses to rename a folder of its lower layer, which would
//! fail `git mv`. So each rename waits for the shim, which first rebuilds such a folder in the
//! upper layer.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::XattrFlags;
use rustix::mount::MountFlags;

use super::mediator;
use crate::sandbox::overlay::{LOWER, MERGED, UPPER, WORK};

/// Where a folder is while it is rebuilt, beside its own place.
const REBUILT: &str = ".skill-canary-rename";

/// Mounts the overlay whose layers are in this folder. It must be called in a process that then
/// ends.
pub fn mount_overlay(layers: &Path) -> Result<()> {
    std::env::set_current_dir(layers)?;
    // Without these the kernel would still mount it, and then fail to replace a folder.
    rustix::fs::setxattr(WORK, "user.test", b"", XattrFlags::empty())
        .context("the disk has no extended attributes")?;
    // An old kernel refuses this, and so does a container that mediates calls itself.
    mediator::start_for_renames(layers).context("no seccomp notifications")?;
    // Without `volatile`, each unmount would wait until the whole disk is written.
    let options = format!("lowerdir={LOWER},upperdir={UPPER},workdir={WORK},userxattr,volatile");
    let options = std::ffi::CString::new(options)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    rustix::mount::mount("overlay", MERGED, "overlay", flags, &*options).context("cannot mount it")
}

/// If `path` is a folder in the overlay at `workspace`, makes it one that can be renamed.
pub fn make_movable(path: &Path, workspace: &Path) -> io::Result<()> {
    // A slash at the end would have a link followed.
    let found = path.components().as_path().symlink_metadata()?;
    if !found.is_dir() || found.dev() != workspace.metadata()?.dev() {
        return Ok(());
    }
    let folder = path.canonicalize()?;
    let aside = folder.with_file_name(REBUILT);
    if folder == workspace || aside.symlink_metadata().is_ok() {
        return Ok(());
    }
    // Whatever has been moved goes back, also if the disk has filled on the way.
    let moved = move_tree(&folder, &aside);
    move_tree(&aside, &folder).and(moved)
}

/// Renames `from`, piece by piece where it is a folder that cannot be renamed whole.
fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    let Err(error) = fs::rename(from, to) else {
        return Ok(());
    };
    let metadata = from.symlink_metadata()?;
    if !metadata.is_dir() {
        return Err(error);
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        move_tree(&entry.path(), &to.join(entry.file_name()))?;
    }
    File::open(to)?.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
    fs::set_permissions(to, metadata.permissions())?;
    fs::remove_dir(from)
}
