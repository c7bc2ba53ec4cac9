//! Reading the skills that a host brings along, so that their loads are seen as ours are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::{self, name_of, text};
use crate::host::Host;

/// The text of each of a host's own skills, by name.
pub type HostSkills = BTreeMap<String, String>;

/// Reads what the host file's `own_files` find below any of these folders.
///
/// Codex writes its skills into the home folder as it starts, so this comes after a launch.
pub fn read(host: &Host, folders: &[PathBuf]) -> HostSkills {
    let mut skills = HostSkills::new();
    for (folder, pattern) in itertools::iproduct!(folders, &host.skills.own_files) {
        for path in files::matching(folder, pattern).unwrap_or_default() {
            if let (Some(skill_folder), Some(body)) = (path.parent(), body_of(&path)) {
                skills.insert(name_of(skill_folder), body);
            }
        }
    }
    skills
}

/// A `SKILL.md` without its front matter, which the listing shows whether or not it is loaded.
fn body_of(path: &Path) -> Option<String> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let text = text::decode(&text::read_bytes(path).ok()?).ok()?;
    let (_, body) = text.strip_prefix("---")?.split_once("\n---")?;
    Some(body.to_owned())
}
