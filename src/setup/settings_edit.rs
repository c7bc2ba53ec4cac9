//! The set-up's tables of hooks and servers, and changing their installed copies for a check.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{SetUp, Staged};
use crate::collection::components::read_settings;
use crate::collection::front_matter::{self, FrontMatter};
use crate::collection::tables::{self, Table};
use crate::files::text::Document;
use crate::files::tree::resolve_within;
use crate::verdict::Names;
use crate::verdict::codes::Layout;
use crate::verdict::coverage::PartKind;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Where a file of settings is installed.
#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    Workspace(PathBuf),
    /// In the collection's plugin with this number.
    Plugin(usize, PathBuf),
    /// The front matter of the skill with this ID, in the file of this name.
    Skill(String, PathBuf),
}

/// Changes one value in an installed file. It does nothing where the file lacks that value.
#[derive(Debug, Clone)]
pub struct SettingsEdit {
    pub place: Place,
    pub pointer: String,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub enum Change {
    Replace(Value),
    /// Adds to the list that a table has under this key, or begins that list.
    Append(String, Value),
}

impl SetUp {
    /// The collection's tables of hooks, or of servers, that this host gets.
    pub fn tables(&self, kind: PartKind) -> Vec<(Place, Table)> {
        let source = &self.own.source;
        let mut found = Vec::new();
        let rules = self.conventions.components.iter();
        for rule in rules.filter(|rule| rule.kind == kind) {
            if self.own.layout == Layout::InPlace {
                let tables = tables::in_repository(&source.root, rule).into_iter();
                found.extend(tables.map(|table| (Place::Workspace(table.file.clone()), table)));
            }
            let plugins = self.own.plugins.iter().enumerate();
            for (number, folder) in plugins.filter(|(_, folder)| folder.is_read) {
                for table in tables::in_plugin(&source.root, &folder.plugin, rule) {
                    let inner = table.file.strip_prefix(&folder.plugin.folder);
                    let inner = inner.unwrap_or(&table.file).to_owned();
                    found.push((Place::Plugin(number, inner), table));
                }
            }
        }
        // What git ignores is not installed. A folder on the way may be a link.
        let is_installed = |file: &Path| {
            let real = resolve_within(&source.root.join(file), &source.root).unwrap_or_default();
            let real = real.strip_prefix(&source.root).unwrap_or(file);
            source
                .repository()
                .is_ok_and(|repository| repository.has(file) || repository.has(real))
        };
        found.retain(|(_, table)| is_installed(&table.file));
        found
    }

    /// Whether a command in this file may count on the project that it runs in to have `path`: it
    /// is the collection's repository, or the collection has that path at or above the file.
    pub fn ships(&self, file: &Path, path: &str) -> bool {
        let mut folders = file.ancestors().skip(1);
        let has_it = |folder: &Path| self.own.source.root.join(folder).join(path).exists();
        self.own.layout == Layout::InPlace || folders.any(has_it)
    }

    /// The names of the parts of one kind that this host finds, such as the events of hooks.
    pub fn names_of(&self, kind: PartKind) -> Names {
        let parts = self.own_components().into_iter();
        let parts = parts.filter(|part| part.kind == kind && part.mistake.is_none());
        parts.map(|part| part.name).collect()
    }

    /// The events, tools and the like that the hooks of any host can name.
    pub fn hook_words_of_any_host(&self) -> Names {
        let hosts = self.own.source.conventions.hosts.iter();
        hosts.flat_map(|host| host.hook_words.clone()).collect()
    }
}

impl Staged {
    /// Makes the edits, with one write for each run of them that has one place.
    pub fn edit_settings(&self, edits: &[SettingsEdit]) -> Result<()> {
        for edits in edits.chunk_by(|one, next| one.place == next.place) {
            let (folder, file) = match &edits[0].place {
                Place::Workspace(file) => (Some(&self.workspace), file),
                Place::Plugin(number, file) => {
                    (self.plugins.get(*number).map(|plugin| &plugin.folder), file)
                }
                Place::Skill(id, file) => (self.placement.folders.get(id), file),
            };
            let Some(folder) = folder else { continue };
            // A link must not lead the edit out of the trial. A skill's may lead to the workspace.
            let path = folder.join(file);
            let mut inside = [folder, &self.workspace].into_iter();
            if let Some(path) = inside.find_map(|boundary| resolve_within(&path, boundary).ok())
                && let Some(text) = edited(&path, edits)
            {
                // Some hosts refuse a file with this mark, so it stays.
                let has_mark = fs::read(&path)?.starts_with(BYTE_ORDER_MARK.as_bytes());
                let mark = if has_mark { BYTE_ORDER_MARK } else { "" };
                for copy in self.every_copy_of(&path) {
                    fs::remove_file(&copy)?;
                    fs::write(&copy, format!("{mark}{text}"))?;
                }
            }
        }
        Ok(())
    }
}

/// The text of a file after the edits. `None` where it does not parse.
fn edited(path: &Path, edits: &[SettingsEdit]) -> Option<String> {
    if let Place::Skill(..) = edits[0].place {
        let text = Document::read(path).ok()?.text;
        let front = FrontMatter::parse(front_matter::split(&text).ok()?.0).ok()?;
        let mut fields = serde_json::json!({"hooks": front.value("hooks")?});
        apply(edits, &mut fields);
        return Some(front_matter::with_values(
            &text,
            &[("hooks", fields["hooks"].take())],
        ));
    }
    let mut settings = read_settings(path)?;
    apply(edits, &mut settings);
    if path.extension()? == "toml" {
        toml::to_string(&settings).ok()
    } else {
        Some(settings.to_string())
    }
}

fn apply(edits: &[SettingsEdit], settings: &mut Value) {
    for edit in edits {
        match (settings.pointer_mut(&edit.pointer), &edit.change) {
            (Some(old), Change::Replace(new)) => old.clone_from(new),
            (Some(Value::Object(table)), Change::Append(key, item)) => {
                if let Value::Array(list) = table.entry(key).or_insert(Value::Array(Vec::new())) {
                    list.push(item.clone());
                }
            }
            _ => {}
        }
    }
}
