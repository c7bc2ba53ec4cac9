//! Taking out of a finished workspace what could stall or fool a verifier: a pipe would block it,
//! and a link could show it its own answers. All else stays as the agent left it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::files::link_stays_inside;
use crate::files::tree::resolve_within;
use crate::sandbox::View;

const MAX_ENTRIES: usize = 1_000_000;
const OWNER_MAY_DO_ALL: u32 = 0o700;

/// Leaves only files, folders, links that stay inside the workspace, and links that the agent was
/// given. `given_link` returns the target that the link at a path had at the start. `view` is
/// the agent's. A folder that `is_untouched` is not looked into.
pub fn remove<'a>(
    workspace: &Path,
    view: &View,
    given_link: impl Fn(&Path) -> Option<&'a Path>,
    is_untouched: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    if !workspace.symlink_metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let mut pending = vec![workspace.to_owned()];
    let mut opened: Vec<(PathBuf, Permissions)> = Vec::new();
    let mut links = Vec::new();
    let mut count = 0;
    while let Some(folder) = pending.pop() {
        if is_untouched(&folder) {
            continue;
        }
        let permissions = folder.metadata()?.permissions();
        if permissions.mode() & OWNER_MAY_DO_ALL != OWNER_MAY_DO_ALL {
            fs::set_permissions(&folder, Permissions::from_mode(OWNER_MAY_DO_ALL))?;
            opened.push((folder.clone(), permissions));
        }
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            count += 1;
            if count > MAX_ENTRIES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let kind = entry.file_type()?;
            if kind.is_dir() {
                pending.push(entry.path());
            } else if kind.is_symlink() {
                links.push(entry.path());
            } else if !kind.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    let mut agents_links = Vec::new();
    for link in links {
        let target = fs::read_link(&link)?;
        if link.strip_prefix(workspace).ok().and_then(&given_link) == Some(&target) {
            continue;
        }
        // One link may lead to another, so all get real paths before any is followed.
        let real_target = view.outside(&target);
        if real_target != target {
            fs::remove_file(&link)?;
            symlink(real_target, &link)?;
        }
        agents_links.push(link);
    }
    for link in agents_links {
        keep_inside(&link, workspace)?;
    }
    // The verifier has to start in the workspace itself, so that one stays open.
    for (folder, permissions) in opened.into_iter().rev() {
        if folder != workspace {
            fs::set_permissions(folder, permissions)?;
        }
    }
    Ok(())
}

/// Leaves a link that cannot lead outside as it is. Any other is rewritten as such a link, or
/// removed: a path through `/proc` means one thing to us and another to the verifier.
fn keep_inside(link: &Path, workspace: &Path) -> io::Result<()> {
    let folder = link.parent().unwrap_or(workspace);
    let depth = folder
        .strip_prefix(workspace)
        .map_or(0, |inside| inside.iter().count());
    if link_stays_inside(&fs::read_link(link)?, depth) {
        return Ok(());
    }
    let real = resolve_within(link, workspace);
    fs::remove_file(link)?;
    match real
        .ok()
        .and_then(|real| pathdiff::diff_paths(real, folder))
    {
        Some(target) => symlink(Path::new(".").join(target), link),
        None => Ok(()),
    }
}
