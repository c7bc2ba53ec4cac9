//! What lies at a path that a skill's text names, outside the files that the skill was read with.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::SetUp;
use crate::collection::skill::Skill;
use crate::collection::withheld::Kind;
use crate::files::text::read_bytes;
use crate::files::tree::File;

/// No script that a skill starts is larger, so of a larger file only the mode is read.
const LARGEST_READ: u64 = crate::files::MIB;

pub enum AtPath {
    File(File),
    /// A folder, or a file that trials are not given, such as one of keys or of cases.
    NotJudged,
    /// It is on this disk, and nobody who clones the repository has it.
    IgnoredByGit,
    Nothing,
}

impl SetUp {
    /// The folder of the plugin that has a skill, relative to the collection.
    pub fn plugin_folder_of(&self, skill: &Skill) -> Option<&Path> {
        let mut plugins = self.own.source.plugins.values().flatten();
        Some(&plugins.find(|plugin| plugin.has_skill(skill))?.folder)
    }

    /// Whether the skills are a repository's own, so that a path may count from its root.
    pub fn is_a_project(&self) -> bool {
        self.own.source.lies_in_place
    }

    /// Looks at a path that is relative to the collection.
    pub fn at_path(&self, path: &Path) -> AtPath {
        let source = &self.own.source;
        // The starter collection is on no disk.
        if source.root.as_os_str().is_empty() {
            return AtPath::Nothing;
        }
        let Ok(real) = source.root.join(path).canonicalize() else {
            return AtPath::Nothing;
        };
        let (Ok(repository), Ok(metadata)) = (source.repository(), real.metadata()) else {
            return AtPath::NotJudged;
        };
        let mut inside = real.ancestors();
        let is_withheld = inside.any(|place| {
            place.starts_with(&source.root)
                && (repository.withheld.0.contains_key(place) || Kind::of_path(place).is_some())
        });
        if !metadata.is_file() || is_withheld || !real.starts_with(&source.root) {
            return AtPath::NotJudged;
        }
        if !repository.has(path) {
            return AtPath::IgnoredByGit;
        }
        let bytes = (metadata.len() <= LARGEST_READ).then(|| read_bytes(&real).ok());
        AtPath::File(File {
            bytes: bytes.flatten().unwrap_or_default().into(),
            executable: metadata.permissions().mode() & 0o100 != 0,
        })
    }
}
