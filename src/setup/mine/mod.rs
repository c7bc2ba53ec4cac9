//! `--mine`: copying what a host file allows of the user's home folder and project.
//!
//! The originals are read here, once, and every launch is made from the copy. `wanted` allows files
//! and `secrets` screens them, `allowed` has the rules for settings, and `records` finds the
//! plugins. Before a live model sees the copy, `live` empties what its cases do not need.

mod allowed;
mod copy;
mod labelled;
pub mod live;
mod plugins;
pub mod records;
mod secrets;
mod stage;
mod unlabelled;
mod wanted;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use crate::collection::mine::{self, HOME, Installed, LeftOutKind, Mine};
use crate::collection::repository::{Origin, Repository};
use crate::collection::{Collection, ReadOptions, components, git, is_home_or_above};
use crate::files::listed_folder::ListedFolder;
use crate::files::scratch::{self, Scratch};
use crate::files::{self, json};
use crate::host::catalog::HostFile;
use crate::host::mine::{MineRules, SettingsRule};
use copy::Copier;
use records::UserFiles;
use secrets::Screened;

/// The user's folders, and the copy that is being made of them for one host.
struct HostCopier<'a> {
    file: &'a HostFile,
    rules: &'a MineRules,
    home: &'a Path,
    project: Option<&'a Path>,
    /// Where the user stands, which may be below `project`.
    current_folder: &'a Path,
    copier: &'a mut Copier,
    installed: Installed,
}

/// The project that a user who stands in `folder` is in: the nearest folder that has something for
/// one of these hosts, up to the top of its git repository, if it has one. The home folder is none.
pub fn project_at(folder: &Path, hosts: &[&HostFile]) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let top = git::top_of_repository(&folder).filter(|top| !is_home_or_above(top));
    let has_set_up = |place: &&Path| {
        hosts.iter().any(|file| {
            let host = file.base.conventions(&file.name);
            let parts = components::in_repository(place, &host.components);
            host.roots.iter().any(|root| place.join(root).exists())
                || parts.iter().any(|part| part.kind.needs_trust())
        })
    };
    let above = folder.ancestors();
    let goes_on = top.is_none()
        && hosts
            .iter()
            .any(|file| file.base.mine.looks_above_without_git);
    let mut inside = above.take_while(|place| {
        !is_home_or_above(place) && (goes_on || place.starts_with(top.unwrap_or(&folder)))
    });
    let project = inside.find(has_set_up).or(top).unwrap_or(&folder);
    let is_host_folder = hosts.iter().any(|file| file.keeps_files_in(project));
    (!is_home_or_above(project) && !is_host_folder).then(|| project.to_owned())
}

/// Copies what these hosts have in the home folder and the project, and reads that as a collection.
pub fn read(
    hosts: &[&HostFile],
    current_folder: &Path,
    options: &ReadOptions,
) -> Result<Collection> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let home = home.context("--mine finds no home folder; set HOME")?;
    let current_folder = &current_folder.canonicalize()?;
    let project = project_at(current_folder, hosts);
    let project = project.as_deref();
    let scratch = Scratch::for_process().context("cannot make a temporary folder")?;
    let root = scratch.folder(mine::ROOT)?;
    let mut copier = Copier::new(&root);
    let mut of_project = Installed::default();
    if let Some(project) = project {
        copy_project(project, options, &mut copier, &mut of_project)?;
    }
    fs::create_dir_all(root.join(HOME))?;
    let mut by_host = BTreeMap::new();
    for file in hosts {
        let mut for_host = HostCopier {
            file,
            rules: &file.base.mine,
            home: &home,
            project,
            current_folder,
            copier: &mut copier,
            installed: Installed::default(),
        };
        for_host.installed.left_out.clone_from(&of_project.left_out);
        for_host.copy_all()?;
        by_host.insert(file.name.clone(), for_host.installed);
    }
    let mine = Mine {
        _scratch: scratch,
        hosts: by_host,
        folders: copier.folders,
        changed: copier.changed,
        is_for_live_model: OnceLock::new(),
    };
    mine::read(&root, mine, options)
}

/// Copies the files that git tracks, and of any project its instructions, commands and agents. Its
/// skills and settings are left to each host's rules.
fn copy_project(
    project: &Path,
    options: &ReadOptions,
    copier: &mut Copier,
    notes: &mut Installed,
) -> Result<()> {
    let hosts = options.conventions.hosts.iter();
    let parts = hosts.flat_map(|host| components::in_repository(project, &host.components));
    let (settings, texts): (Vec<_>, Vec<_>) = parts.partition(|part| part.kind.needs_trust());
    // Any other folder may be a whole disk of private files.
    if git::top_of_repository(project).is_some() {
        let mut listed = Repository::list(project, Origin::WorkingTree)?.files;
        let roots = options.conventions.skill_roots().into_iter().chain([HOME]);
        let mut held_back: Vec<_> = roots.map(|root| project.join(root)).collect();
        let real = |part: &components::Component| project.join(&part.file).canonicalize();
        held_back.extend(settings.iter().flat_map(real));
        held_back.extend(
            settings
                .iter()
                .chain(&texts)
                .map(|part| project.join(&part.file)),
        );
        listed.leave_out(&held_back);
        copy_tracked(listed, copier, notes)?;
    }
    for part in texts {
        copier.copy_file(&project.join(&part.file), &part.file, notes)?;
    }
    Ok(())
}

/// What git does not track has been shared with nobody, and may be anything.
fn copy_tracked(
    mut listed: ListedFolder,
    copier: &mut Copier,
    notes: &mut Installed,
) -> Result<()> {
    let tracked = wanted::tracked_in(&listed.root);
    let committed = wanted::committed_among(&listed.root, &tracked);
    let mut held_back = Vec::new();
    for inner in listed.files().chain(listed.links().map(|(link, _)| link)) {
        let file = listed.root.join(inner);
        let screened = if !tracked.contains(&file) {
            match secrets::screen(&file) {
                Screened::Nothing(why) => Screened::Nothing(why),
                _ => Screened::Nothing(LeftOutKind::Untracked),
            }
        } else if file.is_symlink() {
            Screened::Whole
        } else if committed.contains(&file) {
            secrets::screen_committed(&file)
        } else {
            copier.changed.push((file.clone(), inner.to_owned()));
            secrets::screen(&file)
        };
        match screened {
            Screened::Whole => continue,
            Screened::Masked(text) => copier.write_masked(&file, inner, &text, notes)?,
            Screened::Nothing(why) => notes.leave_out(why, inner.display()),
        }
        held_back.push(file);
    }
    listed.leave_out(&held_back);
    Ok(listed.copy_to(&copier.root)?)
}

/// Tells what a host writes for itself, by the words of its name, from what a user may have set up.
fn kind_of_rest(path: &Path) -> LeftOutKind {
    const STATE: &str = "sqlite db jsonl log logs lock locks cache tmp backups sessions session \
        projects snapshots history todos debug statsig telemetry id version migration";
    let name = files::name_of(path);
    let mut words = name.split(['.', '-', '_']);
    if words.any(|word| STATE.split(' ').contains(&word)) {
        LeftOutKind::State
    } else {
        LeftOutKind::File
    }
}

impl<'a> HostCopier<'a> {
    fn user_files(&self) -> UserFiles<'a> {
        UserFiles {
            host: &self.file.base,
            home: self.home,
            project: self.project,
        }
    }

    fn copy_all(&mut self) -> Result<()> {
        self.copy_skills()?;
        for pattern in &self.rules.files {
            self.copy_files(pattern)?;
        }
        let merged = self.user_files().settings();
        let mut in_project = BTreeMap::new();
        for rule in &self.rules.settings {
            self.read_settings(rule, &mut in_project);
        }
        if let Some(rules) = &self.rules.plugins {
            self.copy_plugins(rules, &merged)?;
        }
        // Only now is it known where the copy of each folder lies.
        for table in self.installed.settings.values_mut() {
            allowed::replace_paths(table, &|path| self.copier.as_placeholder(path, self.home));
        }
        for (path, table) in &in_project {
            let copy = self.copier.root.join(path);
            scratch::remove(&copy);
            fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
            fs::write(copy, files::text::settings_text(path, table)?)?;
        }
        self.note_switched_off(&merged);
        for name in &self.rules.variables {
            let value = std::env::var(name).ok();
            self.installed
                .env
                .extend(value.map(|value| (name.clone(), value)));
        }
        for at in &self.rules.may_hide_all {
            let name = at.trim_start_matches('/').replace('/', ".");
            let variable = name.strip_prefix("env.");
            let is_in_shell = variable.is_some_and(|one| self.installed.env.contains_key(one));
            if is_in_shell || merged.pointer(at).is_some() {
                self.installed.may_hide_all.insert(name);
            }
        }
        self.name_the_rest(&in_project);
        Ok(())
    }

    fn real_path(&self, path: &str) -> PathBuf {
        self.user_files().real_path(path)
    }

    fn copy_skills(&mut self) -> Result<()> {
        let host = self.file.base.conventions(&self.file.name);
        let in_home = |root: &String| (self.real_path(root), Path::new(HOME).join(root));
        let user_files = UserFiles {
            project: self.project.and(Some(self.current_folder)),
            ..self.user_files()
        };
        // A launch starts in one folder, which gets the skills of all that the host looks in.
        let in_project = itertools::iproduct!(user_files.project_folders(), &host.roots);
        let in_project = in_project.map(|(folder, root)| (folder.join(root), PathBuf::from(root)));
        let mut roots: Vec<_> = in_project.collect();
        // The root whose skill wins a name comes first.
        let at = if self.rules.home_wins { 0 } else { roots.len() };
        roots.splice(at..at, host.user_roots.iter().map(in_home));
        let settings = self.user_files().settings();
        let is_plugin = |folder: &Path| user_files.plugin_at(folder, &settings).is_some();
        self.copier
            .copy_skills(&roots, &is_plugin, &mut self.installed)?;
        self.installed.skill_roots = roots.into_iter().map(|(_, copy)| copy).unique().collect();
        Ok(())
    }

    fn copy_files(&mut self, pattern: &str) -> Result<()> {
        let (first, rest) = pattern.split_once('/').unwrap_or(("", pattern));
        let base = self.real_path(first);
        for file in files::matching(&base, rest)? {
            let copy = Path::new(HOME).join(first).join(file.strip_prefix(&base)?);
            self.copier.copy_file(&file, &copy, &mut self.installed)?;
        }
        Ok(())
    }

    /// Takes what a rule allows of each of its files.
    fn read_settings(&mut self, rule: &SettingsRule, in_project: &mut BTreeMap<String, Value>) {
        for path in &rule.in_home {
            let file = self.real_path(path);
            if let Some(mut table) = self.allowed_in(&file, &format!("{HOME}/{path}"), rule) {
                self.user_files().resolve_switches(&mut table, &file);
                self.installed.settings.insert(path.clone(), table);
            }
        }
        // A launch starts in one folder, which gets the settings of all that the host looks in.
        for (folder, path) in self.user_files().settings_in_project(rule) {
            let file = folder.join(path);
            let name = pathdiff::diff_paths(&file, self.project.unwrap_or(folder));
            let name = name.unwrap_or_default().display().to_string();
            if let Some(table) = self.allowed_in(&file, &name, rule) {
                allowed::merge(in_project.entry(path.clone()).or_default(), table, rule);
            }
        }
    }

    fn allowed_in(&mut self, file: &Path, name: &str, rule: &SettingsRule) -> Option<Value> {
        let (table, others) = allowed::of(&self.read_table(file, name)?, rule);
        let named = rule.worth_naming.as_ref();
        let is_setting = |key: &String| named.is_none_or(|named| named.contains(key));
        let (settings, state): (Vec<_>, Vec<_>) = others.into_iter().partition(is_setting);
        for (kind, keys) in [
            (LeftOutKind::Setting, settings),
            (LeftOutKind::State, state),
        ] {
            if !keys.is_empty() {
                self.installed
                    .leave_out(kind, format!("{name} ({})", keys.join(", ")));
            }
        }
        Some(table)
    }

    /// A parser's message may quote a key, so a file that does not parse is only named.
    fn read_table(&mut self, file: &Path, name: &str) -> Option<Value> {
        let table = components::read_settings(file).filter(Value::is_object);
        if table.is_none() && file.exists() {
            self.installed.leave_out(LeftOutKind::Unreadable, name);
        }
        table
    }

    fn note_switched_off(&mut self, merged: &Value) {
        let lists = self.rules.skill_switches.iter();
        let switches = lists
            .filter_map(|at| merged.pointer(at))
            .flat_map(json::items);
        for switch in switches.filter(|switch| switch["enabled"] == false) {
            let file = switch["path"].as_str();
            let file = file.and_then(|path| self.copier.copy_of(path, self.home));
            let folder = file.and_then(|file| Some(file.parent()?.display().to_string()));
            let name = switch["name"].as_str().map(str::to_owned);
            self.installed.switched_off.extend(folder.or(name));
        }
    }

    /// Names what else the host has in its own folders and in the project.
    fn name_the_rest(&mut self, in_project: &BTreeMap<String, Value>) {
        let folder = self.file.own_folder();
        let entries = fs::read_dir(self.real_path(&folder)).into_iter().flatten();
        for entry in entries.flatten() {
            let path = Path::new(&folder).join(entry.file_name());
            let copy = Path::new(HOME).join(&path);
            let installed = &self.installed;
            let mut copies = installed.home_paths.iter().chain(&installed.skill_roots);
            let is_taken = copies.any(|one| one.starts_with(&copy))
                || installed.settings.contains_key(&*path.to_string_lossy());
            if !is_taken {
                self.installed
                    .leave_out(kind_of_rest(&path), copy.display());
            }
        }
        let rules = &self.file.base.component;
        let projects = self.project.into_iter();
        for part in projects.flat_map(|project| components::in_repository(project, rules)) {
            let file = part.file.display().to_string();
            if part.kind.needs_trust() && !in_project.contains_key(&file) {
                self.installed.leave_out(LeftOutKind::Setting, file);
            }
        }
    }
}
