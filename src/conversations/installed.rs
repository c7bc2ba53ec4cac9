//! The skills that a host could have listed: the user's, those of enabled plugins, and a project's.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use serde_json::Value;

use crate::collection::conventions::{Conventions, HostConventions};
use crate::collection::mine::{InstalledPlugin, skills_of_plugin};
use crate::collection::skill::{Quirk, Skill};
use crate::collection::{CheckedSkill, SKILL_FILE};
use crate::files::json::items;
use crate::files::text::read_bytes;
use crate::files::tree::Tree;
use crate::files::{self, name_of};
use crate::host::Host;
use crate::setup::mine::records::{Located, UserFiles};
use crate::verdict::coverage::PartKind;

type SkillList = Arc<[Arc<InstalledSkill>]>;

#[derive(Debug)]
pub struct InstalledSkill {
    /// Without its text. Its ID is the name that the host lists it under.
    pub skill: Skill,
    /// Its `name` or its folder's, whichever the ID is not. Versions of a host differ in that.
    pub other_id: String,
    pub file: PathBuf,
    /// Since when it has been there. `None` where the file system does not say.
    pub since: Option<Timestamp>,
}

/// What the user's settings do to one skill.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setting {
    SwitchedOff,
    NameOnly,
}

pub struct InstalledSkills {
    host: Arc<Host>,
    conventions: HostConventions,
    all_conventions: Arc<Conventions>,
    home: PathBuf,
    /// By project, each with the user's own.
    projects: Mutex<BTreeMap<Option<PathBuf>, ProjectSkills>>,
    /// By a skill root's or a plugin's folder and the plugin's ID, since projects share most.
    folders: Mutex<BTreeMap<(PathBuf, String), SkillList>>,
}

#[derive(Clone)]
struct ProjectSkills {
    skills: SkillList,
    settings: Arc<Value>,
}

impl InstalledSkills {
    pub(super) fn new(name: &str, host: &Arc<Host>, all: &Arc<Conventions>, home: &Path) -> Self {
        Self {
            host: host.clone(),
            conventions: host.conventions(name),
            all_conventions: all.clone(),
            home: home.to_owned(),
            projects: Mutex::default(),
            folders: Mutex::default(),
        }
    }

    /// The skills of a conversation that was started in `project`.
    pub fn skills_for(&self, project: Option<&Path>) -> SkillList {
        self.project(project).skills
    }

    /// What the settings do to a skill in `project` today.
    pub fn setting_for(&self, project: Option<&Path>, one: &InstalledSkill) -> Option<Setting> {
        let settings = self.project(project).settings;
        let names = [one.skill.id.as_str(), &one.other_id];
        let switches = self.host.recipes.switches.iter();
        let switches = switches.filter(|switch| switch.kind == PartKind::Skill);
        let tables = switches.filter_map(|switch| settings.pointer(&switch.at));
        let mut states =
            itertools::iproduct!(tables, names).filter_map(|(table, name)| table[name].as_str());
        match states.next() {
            Some("name-only") => return Some(Setting::NameOnly),
            Some("on") | None => {}
            Some(_) => return Some(Setting::SwitchedOff),
        }
        let list = settings.pointer(self.host.mine.skill_switches.as_ref()?)?;
        let is_off = items(list).iter().any(|switch| {
            let is_at =
                |path: &str| Path::new(path).canonicalize().ok() == one.file.canonicalize().ok();
            switch["enabled"] == false
                && (switch["name"] == names[0] || switch["path"].as_str().is_some_and(is_at))
        });
        is_off.then_some(Setting::SwitchedOff)
    }

    fn project(&self, project: Option<&Path>) -> ProjectSkills {
        let mut known = self.projects.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = known.entry(project.map(Path::to_owned));
        entry.or_insert_with(|| self.read_project(project)).clone()
    }

    fn read_project(&self, project: Option<&Path>) -> ProjectSkills {
        let user_files = UserFiles {
            host: &self.host,
            home: &self.home,
            project,
        };
        let settings = user_files.settings();
        let in_project =
            itertools::iproduct!(user_files.project_folders(), &self.conventions.roots);
        let in_project = in_project.map(|(folder, root)| folder.join(root));
        let in_home = self
            .conventions
            .user_roots
            .iter()
            .map(|root| user_files.real_path(root));
        let located = user_files.plugins(&settings);
        let mut plugins: Vec<_> = located.iter().filter_map(Located::where_it_lies).collect();
        let mut skills = Vec::new();
        for root in in_project.chain(in_home) {
            skills.extend_from_slice(
                &self.once((root.clone(), String::new()), || self.in_root(&root)),
            );
            let folders = files::matching(&root, "*").unwrap_or_default();
            plugins.extend(
                folders
                    .iter()
                    .filter_map(|one| user_files.plugin_at(one, &settings)),
            );
        }
        for plugin in plugins {
            let key = (plugin.folder.clone(), plugin.id());
            let own = self.once(key, || self.in_plugin(plugin).unwrap_or_default());
            skills.extend_from_slice(&own);
        }
        ProjectSkills {
            skills: skills.into(),
            settings: Arc::new(settings),
        }
    }

    fn once(
        &self,
        key: (PathBuf, String),
        read: impl FnOnce() -> Vec<Arc<InstalledSkill>>,
    ) -> SkillList {
        let mut known = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(key).or_insert_with(|| read().into()).clone()
    }

    fn in_plugin(&self, plugin: InstalledPlugin) -> Option<Vec<Arc<InstalledSkill>>> {
        let (prefix, files) = skills_of_plugin(plugin, &self.all_conventions, &self.conventions)?;
        let read =
            |file: &PathBuf| self.read(file.parent()?.parent()?, file.clone(), Some(&prefix));
        Some(files.iter().filter_map(read).collect())
    }

    /// Also those that the host would lose, in a group folder or with the file's name in lower
    /// case.
    fn in_root(&self, root: &Path) -> Vec<Arc<InstalledSkill>> {
        let file_in = |folder: &Path| {
            let mut files = [SKILL_FILE, "skill.md"]
                .into_iter()
                .map(|name| folder.join(name));
            files.find(|file| file.is_file())
        };
        let folders_in = |folder: &Path| files::matching(folder, "[!.]*").unwrap_or_default();
        let mut skills = Vec::new();
        for folder in folders_in(root) {
            let found = match file_in(&folder) {
                Some(file) => vec![file],
                None => folders_in(&folder)
                    .iter()
                    .filter_map(|inner| file_in(inner))
                    .collect(),
            };
            skills.extend(
                found
                    .into_iter()
                    .filter_map(|file| self.read(root, file, None)),
            );
        }
        skills
    }

    fn read(
        &self,
        root: &Path,
        file: PathBuf,
        plugin: Option<&str>,
    ) -> Option<Arc<InstalledSkill>> {
        let mut skill = read_skill(&file)?;
        let folder = file.parent()?;
        for (quirk, applies) in [
            (Quirk::GroupFolder, folder.parent() != Some(root)),
            (Quirk::LowerCaseFile, !file.ends_with(SKILL_FILE)),
            (Quirk::LinkedFile, file.is_symlink()),
        ] {
            skill.quirks.extend(applies.then_some(quirk));
        }
        let mut names = [skill.name.clone(), name_of(folder)];
        if self
            .host
            .recipes
            .name
            .as_ref()
            .is_some_and(|check_kind| check_kind.goes_by_folder)
        {
            names.reverse();
        }
        let [id, other_id] = names.map(|name| match plugin {
            Some(plugin) if self.host.plugins.prefixes_names => format!("{plugin}:{name}"),
            _ => name,
        });
        Some(Arc::new(InstalledSkill {
            skill: Skill {
                id,
                body: String::new(),
                files: Tree::default(),
                ..skill
            },
            other_id,
            // The folder may be a new link to an old skill.
            since: created_at(&file).max(created_at(folder)),
            file,
        }))
    }
}

/// Reads a `SKILL.md`, and of the rest of its folder only what says whether it is listed.
pub fn read_skill(file: &Path) -> Option<Skill> {
    let folder = file.parent()?;
    let mut tree = Tree::default();
    tree.insert(SKILL_FILE, read_bytes(file).ok()?);
    for path in files::matching(folder, "agents/*.yaml").ok()? {
        let bytes = read_bytes(&path).unwrap_or_default();
        tree.insert(Path::new("agents").join(name_of(&path)), bytes);
    }
    Some(CheckedSkill::from_memory(name_of(folder).into(), tree).skill)
}

/// Not the time of modification, which an archive or a copy brings along from elsewhere.
fn created_at(path: &Path) -> Option<Timestamp> {
    match path.symlink_metadata().ok()?.created() {
        Ok(time) => time.try_into().ok(),
        Err(_) => changed_at(path),
    }
}

pub fn changed_at(path: &Path) -> Option<Timestamp> {
    let metadata = path.metadata().ok()?;
    Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
}
