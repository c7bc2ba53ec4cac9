//! The digests of what is installed beside the skills, for the pin and for a result's scope.
//!
//! The rest of a repository is left out, so that an unrelated commit changes neither.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::plugin::Plugin;
use super::skill::Skill;
use super::{Collection, components, own_output};
use crate::files;
use crate::files::listed_folder::file_digest;
use crate::verdict::coverage::PartKind;

/// A plugin's files for people and for its repository's upkeep start like this. No host reads them.
const NOT_FOR_HOSTS: [&str; 7] = [
    "readme",
    "license",
    "changelog",
    "contributing",
    "code_of_conduct",
    "release",
    ".git",
];

/// A digest for each file, by its path in the collection.
pub type FileDigests = BTreeMap<PathBuf, String>;

impl Collection {
    /// What any host gets beside the skills in `skills`.
    pub fn installed_files(&self) -> Result<FileDigests> {
        let mut digests = self.plugin_files(self.plugins.values().flatten())?;
        if self.lies_in_place {
            digests.extend(self.repository_settings()?);
        }
        for copy in self.copies.values().flatten() {
            if copy.digest != self.skills[&copy.id].digest {
                digests.insert(copy.folder().to_owned(), copy.digest.clone());
            }
        }
        Ok(digests)
    }

    /// The files of these plugins that are in no skill.
    pub fn plugin_files<'a>(
        &self,
        plugins: impl IntoIterator<Item = &'a Plugin>,
    ) -> Result<FileDigests> {
        let plugins: BTreeMap<_, _> = plugins
            .into_iter()
            .map(|plugin| (&plugin.folder, plugin))
            .collect();
        let mut paths = BTreeSet::new();
        for (folder, plugin) in plugins {
            for inner in self.repository()?.files.part(folder).files() {
                let first = inner.iter().next().unwrap_or_default();
                let first = first.to_string_lossy().to_lowercase();
                if !NOT_FOR_HOSTS.iter().any(|start| first.starts_with(start)) {
                    paths.insert(folder.join(inner));
                }
            }
            paths.extend(plugin.manifest.iter().map(|manifest| manifest.file.clone()));
        }
        self.digests_of(paths)
    }

    /// The repository's instructions, settings, hooks, commands and agents, and the scripts that
    /// its hooks and servers start.
    pub fn repository_settings(&self) -> Result<FileDigests> {
        let files = &self.repository()?.files;
        let mut paths = BTreeSet::new();
        for host in &self.conventions.hosts {
            for component in components::in_repository(&self.root, &host.components) {
                if matches!(component.kind, PartKind::Hook | PartKind::McpServer) {
                    paths.extend(paths_named_in(&self.root.join(&component.file)));
                }
                paths.insert(component.file);
            }
        }
        paths.retain(|path| files.contains(path) && self.root.join(path).is_file());
        self.digests_of(paths)
    }

    fn digests_of(&self, paths: BTreeSet<PathBuf>) -> Result<FileDigests> {
        let excluded = self.excluded.keys().map(PathBuf::as_path);
        let skills: BTreeSet<_> = self
            .every_copy()
            .map(Skill::folder)
            .chain(excluded)
            .collect();
        let mut digests = FileDigests::new();
        for path in paths {
            let file = self.root.join(&path);
            let is_in_skill = path.ancestors().any(|above| skills.contains(above));
            if is_in_skill || self.case_files.iter().any(|cases| file.starts_with(cases)) {
                continue;
            }
            let unreadable = || format!("cannot read {}", file.display());
            let bytes = fs::read(&file).with_context(unreadable)?;
            if !own_output::is_result(&file, &bytes)
                && !own_output::may_be_about_to_be_written(&file, &bytes)
            {
                digests.insert(path, file_digest(&file, &bytes).with_context(unreadable)?);
            }
        }
        Ok(digests)
    }
}

/// The words in a file of settings that may be paths in the repository.
fn paths_named_in(file: &Path) -> Vec<PathBuf> {
    let settings = components::read_settings(file).unwrap_or_default();
    let texts = files::json::strings(&settings);
    let words = texts.iter().flat_map(|text| text.split_whitespace());
    words
        .filter_map(|word| {
            let word = word.replace(['"', '\''], "");
            // A variable in front stands for the repository's own folder.
            match word.split_once('/') {
                Some((first, rest)) if first.contains(['$', ')']) => files::relative_inside(rest),
                _ => files::relative_inside(&word),
            }
        })
        .collect()
}
