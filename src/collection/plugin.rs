//! A plugin, as the manifests that one host reads describe it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::skill::Skill;
use crate::verdict::Names;

/// The fields with which a marketplace's entry adds to its plugin, or stands in for its manifest.
const COMPONENT_FIELDS: [&str; 7] = [
    "skills",
    "commands",
    "agents",
    "hooks",
    "mcpServers",
    "lspServers",
    "outputStyles",
];

#[derive(Debug, Clone, Default)]
pub struct Plugin {
    /// What users install it by: its entry's name, else its manifest's, else its folder's.
    pub name: String,
    /// Relative to the collection.
    pub folder: PathBuf,
    pub manifest: Option<Declaration>,
    /// Its entry in a marketplace.
    pub entry: Option<Declaration>,
    /// Relative to the collection.
    pub skill_folders: Vec<PathBuf>,
    /// The files in which reading it found a problem. Another host may read other files.
    pub files_at_fault: Names,
}

/// What one file says about a plugin.
#[derive(Debug, Clone)]
pub struct Declaration {
    /// Where hosts look for such a file, as in `.claude-plugin/plugin.json`.
    pub convention: String,
    /// Relative to the collection.
    pub file: PathBuf,
    pub fields: Value,
    /// Codex refuses such a file.
    pub has_byte_order_mark: bool,
}

impl Plugin {
    pub fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.manifest.iter().chain(&self.entry)
    }

    /// The names that a host may put in front of its skills' names.
    pub fn prefixes(&self) -> Names {
        let declared = self.declarations().filter_map(Declaration::name);
        declared.chain([&*self.name]).map(str::to_owned).collect()
    }

    /// The name that Claude Code and Codex put there.
    pub fn prefix(&self) -> &str {
        self.declarations()
            .find_map(Declaration::name)
            .unwrap_or(&self.name)
    }

    pub fn has_skill(&self, skill: &Skill) -> bool {
        self.skill_folders
            .iter()
            .any(|folder| folder == skill.folder())
    }

    /// Whether a host that is given only its folder would get less than its users do.
    pub fn needs_its_entry(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| {
            let has_field = |field: &&str| entry.fields.get(field).is_some();
            self.manifest.is_none() || COMPONENT_FIELDS.iter().any(has_field)
        })
    }

    /// Whether it is some of the skills of a marketplace's own folder, which its entry picks.
    pub fn is_picked_from_root(&self) -> bool {
        let entry = self.entry.as_ref();
        self.folder == Path::new("") && entry.is_some_and(|entry| !entry.skill_paths().is_empty())
    }
}

impl Declaration {
    pub fn name(&self) -> Option<&str> {
        self.fields["name"].as_str().filter(|name| !name.is_empty())
    }

    /// The paths in its `skills`.
    pub fn skill_paths(&self) -> Vec<&str> {
        crate::files::json::strings(&self.fields["skills"])
    }
}
