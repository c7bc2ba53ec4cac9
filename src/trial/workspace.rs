//! Putting skills where a host finds them, and making what it leaves safe to read.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::target::Target;
use crate::collection::Collection;
use crate::collection::skill::Quirk;
use crate::files::tree::{Tree, resolve_within};
use crate::files::{name_of, scratch};
use crate::verdict::codes::Layout;

const MAX_ENTRIES: usize = 1_000_000;

/// Returns the folder that the skills are below.
pub fn install_skills(
    collection: &Collection,
    target: &Target,
    workspace: &Path,
    plugin: &Path,
) -> io::Result<PathBuf> {
    let root = match target.layout {
        Layout::Project => workspace.join(&target.host.skills.root),
        Layout::Plugin => {
            let name = collection.plugin_name.as_deref().unwrap_or("collection");
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let mut files = Tree::default();
            let manifest = serde_json::json!({"name": name, "version": "0.0.0"}).to_string();
            files.insert(
                target
                    .host
                    .skills
                    .manifest
                    .as_deref()
                    .unwrap_or(".plugin/plugin.json"),
                manifest,
            );
            files.write(plugin)?;
            plugin.join("skills")
        }
    };
    for skill in collection.skills.values() {
        // A plugin's manifest can name any folder, so groups do not matter there.
        let folder = root.join(if target.layout == Layout::Plugin {
            name_of(&skill.place).into()
        } else {
            skill.place.clone()
        });
        skill.files.write(&folder)?;
        if skill.quirks.contains(&Quirk::LinkedFile) {
            // Some hosts drop a link, so it has to stay one.
            let file = folder.join(name_of(&skill.file));
            fs::rename(&file, folder.join(".linked.md"))?;
            symlink(".linked.md", file)?;
        }
    }
    Ok(root)
}

/// Leaves only files, folders and links among them, without the skills. No process may be using it.
pub fn make_inert(
    workspace: &Path,
    skill_root: &Path,
    collection: &Collection,
    artifacts: &[String],
) -> io::Result<()> {
    disarm(workspace)?;
    for skill in collection.skills.values() {
        let folder = skill_root.join(&skill.place);
        let is_asked_for = artifacts
            .iter()
            .any(|artifact| workspace.join(artifact).starts_with(&folder));
        if !is_asked_for && resolve_within(&folder, workspace).is_ok_and(|real| real == folder) {
            scratch::remove(&folder);
            let _ = folder
                .ancestors()
                .skip(1)
                .take_while(|above| *above != workspace)
                .try_for_each(fs::remove_dir);
        }
    }
    Ok(())
}

/// A pipe would stall a verifier, and a link could show it its own answers.
fn disarm(workspace: &Path) -> io::Result<()> {
    if !workspace.symlink_metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let (mut folders, mut links, mut entries) = (vec![workspace.to_owned()], Vec::new(), 0);
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            entries += 1;
            match entry.file_type()? {
                _ if entries > MAX_ENTRIES => return Err(io::ErrorKind::FileTooLarge.into()),
                kind if kind.is_dir() => folders.push(entry.path()),
                kind if kind.is_symlink() => links.push(entry.path()),
                kind if kind.is_file() => {}
                _ => fs::remove_file(entry.path())?,
            }
        }
    }
    for link in links {
        // Rewritten, because a path through /proc means one thing to us and another to the verifier.
        let target = resolve_within(&link, workspace)
            .ok()
            .and_then(|real| pathdiff::diff_paths(real, link.parent()?));
        fs::remove_file(&link)?;
        if let Some(target) = target {
            symlink(Path::new(".").join(target), &link)?;
        }
    }
    Ok(())
}
