//! A plugin's folder as it is published, and putting it where a host installs it from.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use crate::collection::Collection;
use crate::collection::plugin::Plugin;
use crate::collection::skill::Skill;
use crate::files::listed_folder::ListedFolder;
use crate::files::tree::Tree;
use crate::files::{name_of, scratch};
use crate::host::Host;

/// The plugin that `--layout plugin` makes of skills that are in none.
const MADE_UP_NAME: &str = "collection";

pub struct PluginFolder {
    pub plugin: Plugin,
    files: Arc<ListedFolder>,
    /// The host finds the plugin by itself. Otherwise it gets a manifest that has only a name.
    pub is_read: bool,
}

/// A plugin on disk, as a host file's `launch.plugin` or `launch.marketplace` needs it.
#[derive(Debug, Clone)]
pub struct StagedPlugin {
    pub name: String,
    pub folder: PathBuf,
    /// The folder and the name of a marketplace that has this plugin alone, where it needs one.
    pub marketplace: Option<(PathBuf, String)>,
}

impl PluginFolder {
    pub fn new(
        source: &Collection,
        plugin: &Plugin,
        is_read: bool,
        private: &[PathBuf],
    ) -> Result<Self> {
        let mut files = source.plugin_folder(plugin)?.files;
        files.leave_out(&source.hidden_paths(private));
        Ok(Self {
            plugin: plugin.clone(),
            files: Arc::new(files),
            is_read,
        })
    }

    /// A plugin for skills that have none. It has each in its `skills` folder.
    pub fn made_for(skills: &mut [Skill]) -> Self {
        for skill in skills.iter_mut() {
            skill.plugins.insert(MADE_UP_NAME.to_owned());
        }
        let plugin = Plugin {
            name: MADE_UP_NAME.to_owned(),
            skill_folders: skills
                .iter()
                .map(|skill| skill.folder().to_owned())
                .collect(),
            ..Plugin::default()
        };
        Self {
            plugin,
            files: Arc::default(),
            is_read: false,
        }
    }

    /// Where a skill is, from the plugin's folder. `None` for one that a manifest names outside it.
    pub fn place_of(&self, skill: &Skill) -> Option<PathBuf> {
        if !self.is_read {
            return Some(Path::new("skills").join(name_of(&skill.place)));
        }
        let inner = skill.folder().strip_prefix(&self.plugin.folder);
        inner.ok().map(Path::to_owned)
    }

    fn folder_name(&self) -> String {
        self.plugin
            .name
            .replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
    }

    /// Where the plugin goes: below `parent`, which is its own, or else below the host's `home`.
    pub fn place(&self, host: &Host, parent: &Path, home: &Path) -> PathBuf {
        match &host.plugins.home_folder {
            Some(folder) => home.join(folder).join(self.folder_name()),
            None => parent.join(self.folder_name()),
        }
    }

    pub fn copy_to(&self, place: &Path) -> io::Result<()> {
        self.files.copy_to(place)
    }

    /// Writes the manifest or the marketplace that a host needs to install the copy at `place`.
    pub fn declare(&self, host: &Host, parent: &Path, place: PathBuf) -> io::Result<StagedPlugin> {
        let (plugin, folder_name) = (&self.plugin, self.folder_name());
        let launch = &host.launch;
        let needs_marketplace = launch.marketplace.is_some()
            && (launch.plugin.is_none() || (self.is_read && plugin.needs_its_entry()));
        let mut staged = StagedPlugin {
            name: plugin.name.clone(),
            folder: place,
            marketplace: None,
        };
        if !self.is_read {
            let path = host
                .skills
                .manifest
                .as_deref()
                .unwrap_or(".plugin/plugin.json");
            let manifest = json!({"name": folder_name, "version": "0.0.0"});
            staged.name.clone_from(&folder_name);
            write_over(&staged.folder, path, manifest.to_string())?;
        }
        if needs_marketplace {
            // Claude Code reads an entry's `skills` in another way for the marketplace's own
            // folder.
            let (folder, source) = if self.is_read && plugin.is_picked_from_root() {
                (staged.folder.clone(), "./".to_owned())
            } else {
                (parent.to_owned(), format!("./{folder_name}"))
            };
            // Claude Code refuses a local marketplace that has the name of an official one.
            let name = format!("trial-{}", name_of(parent));
            self.write_marketplace(host, &folder, &name, (&staged.name, &source))?;
            staged.marketplace = Some((folder, name));
        }
        Ok(staged)
    }

    /// Writes a marketplace that has the plugin's own entry, with `source` for its folder.
    fn write_marketplace(
        &self,
        host: &Host,
        folder: &Path,
        name: &str,
        (plugin_name, source): (&str, &str),
    ) -> io::Result<()> {
        let entry = if self.is_read {
            self.plugin.entry.as_ref()
        } else {
            None
        };
        let mut fields = entry.map_or(json!({}), |entry| entry.fields.clone());
        fields["name"] = plugin_name.into();
        fields["source"] = source.into();
        let path = entry
            .map(|entry| &entry.convention)
            .or(host.skills.marketplace.as_ref());
        let marketplace = json!({"name": name, "owner": {"name": name}, "plugins": [fields]});
        let has_mark = entry.is_some_and(|entry| entry.has_byte_order_mark);
        let mark = if has_mark { "\u{feff}" } else { "" };
        write_over(
            folder,
            path.map_or("marketplace.json", String::as_str),
            format!("{mark}{marketplace}"),
        )
    }
}

/// Writes a file in place of whatever is there, which may be a link to another host's manifest.
fn write_over(folder: &Path, path: &str, text: String) -> io::Result<()> {
    scratch::remove(&folder.join(path));
    let mut files = Tree::default();
    files.insert(path, text);
    files.write(folder)
}
