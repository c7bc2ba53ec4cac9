//! The text of a set-up beside its skills, and the names by which a host knows its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::SetUp;
use crate::collection::components::Component;
use crate::collection::front_matter::{self, FrontMatter};
use crate::collection::skill::Skill;
use crate::files::json::strings;
use crate::files::{MIB, text};
use crate::host::Host;
use crate::verdict::coverage::PartKind;

/// No host passes on a larger file, and a plugin with more text than this is mostly other things.
const LARGEST_FILE: u64 = MIB / 2;
const MOST_BYTES: usize = 8 * MIB as usize;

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

    /// The text of each file of instructions, by its path.
    pub fn instructions(&self) -> BTreeMap<String, String> {
        let parts = self.own_components().into_iter();
        let parts = parts.filter(|part| part.kind == PartKind::Instructions);
        self.read_texts(parts.map(|part| part.file))
    }

    fn read_texts(&self, paths: impl IntoIterator<Item = PathBuf>) -> BTreeMap<String, String> {
        let source = &self.own.source;
        let (mut texts, mut bytes) = (BTreeMap::new(), 0);
        for path in paths {
            let file = source.root.join(&path);
            let is_small = file
                .metadata()
                .is_ok_and(|found| found.len() <= LARGEST_FILE);
            if is_small
                && bytes < MOST_BYTES
                && source
                    .repository()
                    .is_ok_and(|repository| repository.has(&path))
                && let Ok(Ok(text)) = text::read_bytes(&file).map(|bytes| text::decode(&bytes))
            {
                bytes += text.len();
                texts.insert(path.display().to_string(), text);
            }
        }
        texts
    }

    /// Each agent whose definition names some of the skills: what the host calls it, and their IDs.
    pub fn agents_with_skills(&self, host: &Host) -> Vec<(String, Vec<String>)> {
        let mut parts = self.own_components();
        parts.retain(|part| part.kind == PartKind::Agent);
        let texts = self.read_texts(parts.iter().map(|part| part.file.clone()));
        let mut agents = Vec::new();
        for part in parts {
            let text = texts.get(&part.file.display().to_string());
            let yaml = text.and_then(|text| front_matter::split(text).ok());
            let Some(Ok(front)) = yaml.map(|(yaml, _)| FrontMatter::parse(yaml)) else {
                continue;
            };
            let named = front.value("skills").map(strings).unwrap_or_default();
            let names = named.iter().flat_map(|names| names.split([',', ' ']));
            let skills = names.filter_map(|name| self.collection().resolve(name));
            let skills: Vec<_> = skills.map(|skill| skill.id.clone()).collect();
            let mut name = front.text("name").unwrap_or(part.name);
            let mut plugins = self.own.plugins.iter().map(|folder| &folder.plugin);
            if let Some(plugin) = plugins.find(|plugin| part.file.starts_with(&plugin.folder))
                && host.plugins.prefixes_names
            {
                name = format!("{}:{name}", plugin.prefix());
            }
            if !skills.is_empty() {
                agents.push((name, skills));
            }
        }
        agents
    }
}
