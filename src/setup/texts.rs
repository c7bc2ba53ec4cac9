//! The text of a set-up beside its skills, and the names by which a host knows its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::SetUp;
use crate::collection::components::Component;
use crate::collection::plugin::Plugin;
use crate::collection::skill::Skill;
use crate::files::json::strings;
use crate::files::{MIB, relative_inside, text};
use crate::host::Host;
use crate::verdict::coverage::PartKind;

/// No host passes on a larger file, and a plugin with more text than this is mostly other things.
const LARGEST_FILE: u64 = MIB / 2;
const MOST_BYTES: usize = 64 * MIB as usize;

/// The file of a command, of an agent or of instructions, with what a host makes its name of.
#[derive(Debug)]
pub struct PartFile {
    /// Relative to the collection.
    pub path: String,
    pub text: String,
    /// The file's name without its ending.
    pub stem: String,
    /// The folders between that of its kind and the file.
    pub folders: Vec<String>,
    /// What a host may put in front of the names in its plugin.
    pub plugin: Option<String>,
    /// That plugin's folder, relative to the collection.
    pub plugin_folder: Option<PathBuf>,
}

impl SetUp {
    /// The name under which a host knows a skill, whether or not it lists it.
    pub fn name_of(&self, skill: &Skill, host: &Host) -> String {
        self.own.name_of(skill, host)
    }

    /// The collection's hooks, commands and the like that this host finds.
    pub(super) fn own_components(&self) -> BTreeSet<Component> {
        &self.workspace.components(&self.conventions.components) | &self.own.components
    }

    /// The text of the files that have those, by their path.
    pub fn component_texts(&self) -> BTreeMap<String, String> {
        self.read_texts(self.own_components().into_iter().map(|part| part.file))
    }

    /// The same for the files of settings alone.
    pub fn settings_texts(&self) -> BTreeMap<String, String> {
        let parts = self.own_components().into_iter();
        let settings = parts.filter(|part| part.kind == PartKind::Settings);
        self.read_texts(settings.map(|part| part.file))
    }

    /// The commands, agents or files of instructions that this host is to get, by their path.
    pub fn part_files(&self, kind: PartKind) -> Vec<PartFile> {
        // Under a manifest of our making, they were written for another host.
        if self.own.plugins.iter().any(|folder| !folder.is_read) {
            return Vec::new();
        }
        let parts = self.own_components().into_iter();
        let paths = parts.filter(|part| part.kind == kind).map(|part| part.file);
        // A manifest that defines one in place has no text of it.
        let paths = paths.filter(|path| path.extension().is_none_or(|ending| ending != "json"));
        let files = self.read_texts(paths).into_iter();
        files
            .map(|(path, text)| self.part_file(kind, path, text))
            .collect()
    }

    fn part_file(&self, kind: PartKind, path: String, text: String) -> PartFile {
        let file = Path::new(&path);
        let plugins = self.own.plugins.iter().map(|folder| &folder.plugin);
        let plugin = plugins
            .filter(|plugin| file.starts_with(&plugin.folder))
            .max_by_key(|plugin| plugin.folder.as_os_str().len());
        let base = plugin.map_or(Path::new(""), |plugin| &plugin.folder);
        let inner = file.strip_prefix(base).unwrap_or(file);
        let rules = self.conventions.components.iter();
        let mut fields = rules
            .filter(|rule| rule.kind == kind)
            .flat_map(|rule| &rule.field);
        // Where a manifest names the file or a folder above it, its name counts from there.
        let below_declared = fields.find_map(|field| {
            let declarations = plugin.into_iter().flat_map(Plugin::declarations);
            let declared = declarations.flat_map(|declaration| strings(&declaration.fields[field]));
            let mut declared = declared.filter_map(relative_inside);
            declared.find_map(|declared| inner.strip_prefix(declared).ok())
        });
        // The kind's own folder is `commands` in a plugin, and `.claude/commands` in a repository.
        let depth = if plugin.is_some() { 1 } else { 2 };
        let below = below_declared.map_or(inner.iter().skip(depth).collect(), Path::to_owned);
        let folders = below.parent().into_iter().flatten();
        let as_text = |name: &OsStr| name.to_string_lossy().into_owned();
        PartFile {
            stem: as_text(file.file_stem().unwrap_or_default()),
            folders: folders.map(as_text).collect(),
            plugin: plugin.map(|plugin| plugin.prefix().to_owned()),
            plugin_folder: plugin.map(|plugin| plugin.folder.clone()),
            path,
            text,
        }
    }

    /// A file of the repository for which `is_wanted` returns true, and which a host's tool for
    /// reading is likeliest to take: a small text.
    pub fn file_to_read(&self, is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let source = &self.own.source;
        let repository = source.repository().ok()?;
        let wanted = repository.files.files().filter(|path| is_wanted(path));
        let size = |path: &&Path| {
            source
                .root
                .join(path)
                .metadata()
                .map_or(0, |found| found.len())
        };
        let by_size: Vec<_> = wanted.sorted_by_cached_key(size).collect();
        let is_text = |path: &&&Path| self.read_text(path).is_some_and(|text| !text.is_empty());
        let best = by_size.iter().find(is_text).or(by_size.first());
        best.map(|path| path.to_path_buf())
    }

    /// Whether a copy of the repository has this file.
    pub(super) fn has_file(&self, path: &Path) -> bool {
        let repository = self.own.source.repository();
        repository.is_ok_and(|repository| repository.has(path))
    }

    /// The text of a file of the repository, unless it is too large or is no text.
    pub(super) fn read_text(&self, path: &Path) -> Option<String> {
        let file = self.own.source.root.join(path);
        if !self.has_file(path) || file.metadata().ok()?.len() > LARGEST_FILE {
            return None;
        }
        let bytes = text::read_bytes(&file).ok()?;
        // Hosts pass on a text in another encoding with its odd letters replaced.
        let as_hosts_do = |_| String::from_utf8_lossy(&bytes).into_owned();
        let text = text::decode(&bytes).unwrap_or_else(as_hosts_do);
        Some(text).filter(|text| !text.contains('\0'))
    }

    fn read_texts(&self, paths: impl IntoIterator<Item = PathBuf>) -> BTreeMap<String, String> {
        let (mut texts, mut bytes) = (BTreeMap::new(), 0);
        for path in paths {
            if bytes < MOST_BYTES
                && let Some(text) = self.read_text(&path)
            {
                bytes += text.len();
                texts.insert(path.display().to_string(), text);
            }
        }
        texts
    }
}
