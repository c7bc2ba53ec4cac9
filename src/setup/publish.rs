//! The git repositories that a host installs plugins from.
//!
//! Each has one commit, with the plugins as they lie in the user's repository, links and all. It
//! has only files that the agent may get, and of a marketplace only the plugins that are installed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::member::Member;
use super::plugin_folder::{InstallRoute, PluginFolder, write_over};
use super::{SetUp, StagedPlugin};
use crate::collection::plugin::Declaration;
use crate::collection::{Collection, components, git};
use crate::files::{link_stays_inside, scratch};
use crate::host::Host;
use crate::verdict::Names;

/// The number of a set-up's member, and that of one of its plugins.
pub type PluginNumber = (usize, usize);

/// What to publish, and where.
pub struct Publishing<'a> {
    pub set_up: &'a SetUp,
    pub host: &'a Host,
    /// A baseline gets only the neighbours.
    pub is_baseline: bool,
    /// The names of marketplaces that the host takes only from their owner's own address.
    pub reserved_names: &'a Names,
    /// Gets a folder `NAME.git` for each repository.
    pub folder: &'a Path,
}

impl Publishing<'_> {
    /// Makes the repositories, and returns the plugins, each with its folder in its repository.
    pub fn publish(&self) -> Result<BTreeMap<PluginNumber, StagedPlugin>> {
        let mut published = BTreeMap::new();
        let mut taken_names = self.reserved_names.clone();
        for (number, member) in self.set_up.members(self.is_baseline) {
            let mut marketplace_name = None;
            for (index, plugin) in member.plugins.iter().enumerate() {
                let route = plugin.route(self.host);
                let name = match route {
                    InstallRoute::Folder => continue,
                    InstallRoute::Marketplace => format!("trial-{}", number + 1),
                    _ => format!("trial-{}-{}", number + 1, index + 1),
                };
                let top = self.folder.join(format!("{name}.git"));
                let mut staged = match route {
                    InstallRoute::Marketplace => self.write_in_place(member, plugin, &top)?,
                    InstallRoute::MadeUpMarketplace => {
                        self.write_listed(member, plugin, &top, &name)?
                    }
                    _ => plugin.write(self.host, &member.skills, &top)?,
                };
                if let (InstallRoute::Marketplace, Some(entry)) = (route, &plugin.plugin.entry) {
                    let own = own_name(&member.source, entry);
                    let chosen: &String = marketplace_name.get_or_insert_with(|| {
                        let is_free = taken_names.insert(own.clone());
                        if is_free { own.clone() } else { name.clone() }
                    });
                    let renamed = Some(chosen.as_str()).filter(|chosen| *chosen != own);
                    write_marketplace(&member.source, entry, &top, renamed)?;
                    staged.marketplace_name = Some(chosen.clone());
                }
                staged.folder = match route {
                    InstallRoute::Marketplace => plugin.plugin.folder.clone(),
                    _ => staged.folder.strip_prefix(&top)?.to_owned(),
                };
                staged.repository_name = Some(name);
                published.insert((number, index), staged);
            }
        }
        for repository in fs::read_dir(self.folder)? {
            git::commit_every_file(&repository?.path())
                .context("cannot make the repository that the host installs from")?;
        }
        Ok(published)
    }

    /// Writes a plugin where it lies in its marketplace's repository.
    fn write_in_place(
        &self,
        member: &Member,
        plugin: &PluginFolder,
        top: &Path,
    ) -> Result<StagedPlugin> {
        let source = &member.source;
        let folder = &plugin.plugin.folder;
        let real = real_path(source, folder).unwrap_or(plugin.folder_name().into());
        // Several entries may share a folder, so each is written apart and then moved in.
        let apart = self.folder.join("plugin");
        let staged = plugin.write(self.host, &member.skills, &apart)?;
        let mut moves = Vec::new();
        for (link, target) in source.repository()?.files.links() {
            if let Ok(inner) = link.strip_prefix(&real)
                && !link_stays_inside(target, inner.iter().count().saturating_sub(1))
                && let Some(real_target) = real_path(source, link)
            {
                // The copy has what such a link leads to, less all that is withheld.
                move_in(&apart.join(inner), &top.join(real_target))?;
                moves.push((link, target.to_owned()));
            }
        }
        move_in(&apart, &top.join(&real))?;
        for (link, target) in moves {
            link_unless_there(&top.join(link), &target)?;
        }
        if real != *folder && crate::files::relative_inside(folder).is_some() {
            let to_top = folder.iter().skip(1).map(|_| "..");
            let target = to_top.collect::<PathBuf>().join(".").join(&real);
            link_unless_there(&top.join(folder), &target)?;
        }
        for path in &member.hidden {
            if let Ok(inner) = path.strip_prefix(&source.root)
                && !inner.starts_with(&real)
                && !real.starts_with(inner)
            {
                scratch::remove(&top.join(inner));
            }
        }
        Ok(staged)
    }

    /// Writes a plugin, and a marketplace that lists it alone.
    fn write_listed(
        &self,
        member: &Member,
        plugin: &PluginFolder,
        top: &Path,
        name: &str,
    ) -> Result<StagedPlugin> {
        let folder = plugin.folder_name();
        let mut staged = plugin.write(self.host, &member.skills, &top.join(&folder))?;
        let entry = json!({"name": staged.name, "source": format!("./{folder}")});
        let marketplace = json!({"name": name, "owner": {"name": name}, "plugins": [entry]});
        let path = self.host.skills.marketplace.as_deref();
        write_over(
            top,
            path.unwrap_or("marketplace.json"),
            marketplace.to_string(),
        )?;
        staged.marketplace_name = Some(name.to_owned());
        Ok(staged)
    }
}

/// A path of the collection with its links resolved. `None` where it is not in the collection.
fn real_path(source: &Collection, path: &Path) -> Option<PathBuf> {
    let real = source.root.join(path).canonicalize().ok()?;
    Some(real.strip_prefix(&source.root).ok()?.to_owned())
}

/// Moves a file or a folder to `to`. What is there already stays.
fn move_in(from: &Path, to: &Path) -> Result<()> {
    let Ok(metadata) = from.symlink_metadata() else {
        return Ok(());
    };
    // Without `.` at its end, which `rename` refuses.
    let to: PathBuf = to.components().collect();
    if to.symlink_metadata().is_err() {
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        return Ok(fs::rename(from, to)?);
    }
    if metadata.is_dir() && to.is_dir() {
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            move_in(&from.join(&name), &to.join(&name))?;
        }
    }
    scratch::remove(from);
    Ok(())
}

fn link_unless_there(link: &Path, target: &Path) -> Result<()> {
    if link.symlink_metadata().is_err() {
        fs::create_dir_all(link.parent().unwrap_or(link))?;
        symlink(target, link)?;
    }
    Ok(())
}

fn read_marketplace(source: &Collection, entry: &Declaration) -> Value {
    components::read_settings(&source.root.join(&entry.file)).unwrap_or_default()
}

/// The name that a marketplace gives itself. Empty where it has none, which the host then refuses.
fn own_name(source: &Collection, entry: &Declaration) -> String {
    let fields = read_marketplace(source, entry);
    fields["name"].as_str().unwrap_or_default().to_owned()
}

/// Writes the user's marketplace file as it is, or else with only its name changed. One that git
/// ignores does not reach users, and so is left out.
fn write_marketplace(
    source: &Collection,
    entry: &Declaration,
    top: &Path,
    new_name: Option<&str>,
) -> Result<()> {
    if !source.repository()?.has(&entry.file) {
        return Ok(());
    }
    let mut text = fs::read(source.root.join(&entry.file))?;
    if let (Some(name), Value::Object(mut fields)) = (new_name, read_marketplace(source, entry)) {
        fields.insert("name".into(), name.into());
        let mark = if entry.has_byte_order_mark {
            "\u{feff}"
        } else {
            ""
        };
        text = format!("{mark}{}", Value::Object(fields)).into_bytes();
    }
    let mut files = crate::files::tree::Tree::default();
    files.insert(&entry.file, text);
    Ok(files.write(top)?)
}
