//! The digest of all that a set-up installs, and one for each of its parts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::member::Member;
use crate::collection::FileDigests;
use crate::files;
use crate::verdict::parts::Parts;

/// A part's digest is only compared with the same part's of another run.
const DIGEST_CHARS: usize = 16;
/// The parts are exported on one line, which has a limit.
const MOST_FILES: usize = 10_000;

pub struct Digests {
    pub whole: String,
    pub parts: Parts,
    pub files_beside_skills: Vec<PathBuf>,
}

impl Digests {
    pub fn of(own: &Member, neighbours: &[Member]) -> Result<Self> {
        let beside = own.files_beside()?;
        let mut whole = own.digest(beside.as_ref());
        let mut parts = Parts::default();
        for skill in own.skills.skills.values() {
            let place = skill.place.as_os_str().as_encoded_bytes();
            let digest = short([place, skill.digest.as_bytes()]);
            parts.skills.insert(skill.id.clone(), digest);
        }
        if let Some(beside) = &beside {
            parts.files = by_path(beside, MOST_FILES);
            for plugin in &own.selected {
                if let Some(entry) = &plugin.entry {
                    let fields = serde_json::json!(entry.fields).to_string();
                    parts.entries.insert(plugin.name.clone(), short([fields]));
                }
            }
        }
        if !neighbours.is_empty() {
            let mut all = vec![whole];
            for member in neighbours {
                all.push(member.digest(member.files_beside()?.as_ref()));
            }
            parts.neighbours = Some(short(&all[1..]));
            whole = files::digest(all);
        }
        Ok(Self {
            whole,
            parts,
            files_beside_skills: beside.unwrap_or_default().into_keys().collect(),
        })
    }
}

fn short<P: AsRef<[u8]>>(pieces: impl IntoIterator<Item = P>) -> String {
    files::digest(pieces)[..DIGEST_CHARS].to_owned()
}

/// A digest for each file. Where that would be more than `most`, paths are cut to the greatest
/// depth at which they fit, and a folder's digest covers all below it.
fn by_path(digests: &FileDigests, most: usize) -> BTreeMap<String, String> {
    let depths = digests.keys().map(|path| path.iter().count());
    let mut depth = depths.max().unwrap_or(0);
    loop {
        let mut groups = BTreeMap::<String, Vec<&[u8]>>::new();
        for (path, digest) in digests {
            let start: PathBuf = path.iter().take(depth).collect();
            let group = groups.entry(start.display().to_string()).or_default();
            group.extend([path.as_os_str().as_encoded_bytes(), digest.as_bytes()]);
        }
        if groups.len() <= most || depth == 0 {
            let groups = groups.into_iter();
            return groups.map(|(path, all)| (path, short(all))).collect();
        }
        depth -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_files_are_covered_by_their_folders() {
        let paths = ["AGENTS.md", "hooks/a.sh", "lib/x/a.js", "lib/x/b.js"];
        let mut digests: FileDigests = paths.map(|path| (path.into(), "1".into())).into();
        assert!(by_path(&digests, 4).keys().eq(paths));
        let before = by_path(&digests, 3);
        assert!(before.keys().eq(["AGENTS.md", "hooks/a.sh", "lib/x"]));
        digests.insert("lib/x/b.js".into(), "2".into());
        let after = by_path(&digests, 3);
        let changed = before.keys().filter(|path| before[*path] != after[*path]);
        assert!(changed.eq(["lib/x"]));
    }
}
