//! Deciding which folders of a repository are the skills that count, and which lie outside.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::components::{self, Component};
use super::conventions::Conventions;
use super::find::{self, SkillFolder};
use super::listing::Listing;
use super::manifests;
use super::plugin::Plugin;
use super::problem::{Code, Problem};
use super::repository::{self, Origin};
use crate::files::name_of;
use crate::files::text::comma_separated;
use crate::verdict::Names;
use crate::verdict::codes::Layout;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};

/// Skills in a folder with one of these names are not what a repository publishes.
const SAMPLE_FOLDERS: [&str; 8] = [
    "test",
    "tests",
    "testdata",
    "fixtures",
    "example",
    "examples",
    "template",
    "templates",
];

/// The result of a search for skills.
#[derive(Debug, Default)]
pub struct SearchResult {
    pub folders: Vec<SkillFolder>,
    /// By host: the plugins that have a skill, another part or a problem.
    pub plugins: BTreeMap<String, Vec<Plugin>>,
    /// The repository is to be the workspace, with its skills where they lie.
    pub lies_in_place: bool,
    pub not_covered: BTreeSet<NotCovered>,
    pub problems: Vec<Problem>,
    /// By host: the plugins that lead to none of the skills that lie beside them.
    pub reach_no_skill: BTreeMap<String, Vec<Plugin>>,
    /// By host: every plugin that has no skill.
    without_skills: BTreeMap<String, Vec<Plugin>>,
}

/// What to search, and for which layout.
#[derive(Clone, Copy)]
pub struct SkillSearch<'a> {
    pub root: &'a Path,
    pub origin: Origin,
    pub listing: &'a Listing,
    pub conventions: &'a Conventions,
    /// `None` is `auto`.
    pub layout: Option<Layout>,
    /// The root is a skill that the user has excluded, so the folders in it count instead.
    pub skips_root_skill: bool,
}

impl SearchResult {
    /// Says that the skills are tested alone, because those who install the plugin get none.
    fn note_empty_manifests(&mut self, root: &Path) {
        self.reach_no_skill = self.without_skills.clone();
        for plugins in self.reach_no_skill.values_mut() {
            plugins.retain(|plugin| {
                let mut skills = self.folders.iter();
                let has_skills =
                    skills.any(|skill| skill.path.starts_with(root.join(&plugin.folder)));
                has_skills || plugin.entry.is_none()
            });
        }
        let plugins = self.reach_no_skill.values().flatten();
        let manifests = plugins.filter_map(|plugin| plugin.declarations().next());
        for file in manifests.map(|manifest| &manifest.file).unique() {
            let message = "this plugin reaches none of the skills, so whoever installs it gets \
                           none; move them into skills/, or list their folders in `skills`";
            self.problems
                .push(Problem::new(Code::PathEmpty, file, 1, message));
            let gap = NotCovered::new(PartKind::Plugin, file.display(), Gap::ReachesNoSkill);
            self.not_covered.insert(gap);
        }
    }
}

impl SkillSearch<'_> {
    /// Finds the skills that manifests declare, else those in the usual folders, else any.
    pub fn run(&self) -> SearchResult {
        let mut result = SearchResult::default();
        if self.layout != Some(Layout::InPlace) && !self.skips_root_skill {
            self.read_manifests(&[self.root.to_owned()], &mut result);
        }
        if result.plugins.is_empty() && !has_error(&result.problems) {
            self.search_usual_folders(&mut result);
        } else {
            self.add_hosts_copies(&mut result);
        }
        // A search of a whole home folder would take long, and find other projects' skills.
        if !is_home_or_above(self.root) {
            if result.folders.is_empty() && !has_error(&result.problems) {
                self.search_everywhere(&mut result);
            }
            self.note_skills_outside(&mut result);
        }
        if result.plugins.is_empty() && !result.lies_in_place && !result.folders.is_empty() {
            result.note_empty_manifests(self.root);
        }
        if result.folders.is_empty() || !result.plugins.is_empty() {
            self.take_parts_beside_skills(&mut result);
        }
        result.folders = result
            .folders
            .into_iter()
            .unique_by(|folder| folder.path.clone())
            .collect();
        result
    }

    fn read_manifests(&self, folders: &[PathBuf], result: &mut SearchResult) {
        let (mut remote, mut without_skills) = (Names::new(), Names::new());
        for host in &self.conventions.hosts {
            let declared = manifests::read(self.root, folders, self.conventions, host);
            let is_at_fault = |plugin: &Plugin| {
                let mut errors = declared
                    .problems
                    .iter()
                    .filter(|problem| problem.is_error());
                errors.any(|problem| problem.plugin.as_ref() == Some(&plugin.name))
            };
            for plugin in declared.plugins {
                if !plugin.skill_folders.is_empty() || is_at_fault(&plugin) {
                    let own = result.plugins.entry(host.name.clone()).or_default();
                    own.push(plugin);
                } else {
                    if plugin.entry.is_some() {
                        without_skills.insert(plugin.name.clone());
                    }
                    let own = result.without_skills.entry(host.name.clone()).or_default();
                    own.push(plugin);
                }
            }
            remote.extend(declared.remote);
            result.folders.extend(declared.folders);
            result.problems.extend(declared.problems);
        }
        // Of two ways to one folder, the one that names it says where it is installed.
        let depth = |folder: &SkillFolder| folder.place.iter().count();
        result.folders.sort_by_key(depth);
        let local = result.plugins.values().flatten();
        let local: Names = local.map(|plugin| plugin.name.clone()).collect();
        for (names, why) in [(remote, Gap::Remote), (without_skills, Gap::NoSkills)] {
            let gap = |name| NotCovered::new(PartKind::Plugin, name, why);
            result.not_covered.extend(names.difference(&local).map(gap));
        }
        result.problems.extend(disagreements(result));
    }

    fn search_usual_folders(&self, result: &mut SearchResult) {
        let (root, problems) = (self.root, &mut result.problems);
        let mut in_roots = Vec::new();
        for skill_root in self.conventions.skill_roots() {
            in_roots.extend(find::at_or_below(root, &root.join(skill_root), problems));
        }
        result.lies_in_place = match self.layout {
            Some(layout) => layout == Layout::InPlace,
            None => !in_roots.is_empty() && !is_home_or_above(root),
        };
        if in_roots.is_empty() || !result.lies_in_place {
            result.folders = find::at_or_below(root, &root.join("skills"), problems);
        }
        result.folders.extend(in_roots);
        if result.folders.is_empty() {
            result.folders = find::in_named_folder(root, self.skips_root_skill, problems);
        }
    }

    /// Takes the plugins that have hooks, commands, agents or servers and no skill. Where there is
    /// no plugin and no skill, it takes a repository that has such parts.
    fn take_parts_beside_skills(&self, result: &mut SearchResult) {
        if matches!(self.layout, Some(Layout::Project | Layout::User)) || self.skips_root_skill {
            return;
        }
        for host in &self.conventions.hosts {
            for plugin in result.without_skills.remove(&host.name).unwrap_or_default() {
                let parts = components::in_plugin(self.root, &plugin, &host.components);
                if has_part_to_try(&parts) || plugin.dependencies().next().is_some() {
                    let gap = NotCovered::new(PartKind::Plugin, &plugin.name, Gap::NoSkills);
                    result.not_covered.remove(&gap);
                    result
                        .plugins
                        .entry(host.name.clone())
                        .or_default()
                        .push(plugin);
                }
            }
        }
        if result.plugins.is_empty()
            && self.layout != Some(Layout::Plugin)
            && !is_home_or_above(self.root)
        {
            let mut hosts = self.conventions.hosts.iter();
            result.lies_in_place = hosts.any(|host| {
                has_part_to_try(&components::in_repository(self.root, &host.components))
            });
        }
    }

    /// Adds the copies of the plugins' skills that lie in hosts' skill roots. Any other skill there
    /// is for those who work on the repository.
    fn add_hosts_copies(&self, result: &mut SearchResult) {
        let published: Names = result
            .folders
            .iter()
            .map(|one| name_of(&one.path))
            .collect();
        for skill_root in self.conventions.skill_roots() {
            let found = find::at_or_below(self.root, &self.root.join(skill_root), &mut Vec::new());
            // One that git ignores is a developer's own install, and is not shipped.
            let is_shipped = |copy: &SkillFolder| {
                let mut above = copy.path.ancestors();
                self.listing.has(&copy.skill_file())
                    || above.any(|above| above.is_symlink() && self.listing.has(above))
            };
            let copies = found.into_iter().filter(is_shipped);
            result
                .folders
                .extend(copies.filter(|copy| published.contains(&name_of(&copy.path))));
        }
    }

    /// Takes the plugins that lie further down, else every skill that is not a sample.
    fn search_everywhere(&self, result: &mut SearchResult) {
        let mut folders = repository::skill_folders(self.root, self.listing, |_| false);
        folders.retain(|folder| *folder != self.root && !self.is_sample(folder));
        let above = folders.iter().flat_map(|folder| folder.ancestors());
        let above = above.filter(|above| above.starts_with(self.root) && *above != self.root);
        let candidates: Vec<_> = above.unique().map(Path::to_owned).collect();
        if self.layout != Some(Layout::InPlace) {
            self.read_manifests(&candidates, result);
        }
        if !result.plugins.is_empty() {
            return;
        }
        // The folders are sorted, so those inside a skill come right after it.
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        for folder in folders {
            let found = find::at_or_below(self.root, &folder, &mut result.problems);
            result.folders.extend(found);
        }
    }

    fn is_sample(&self, folder: &Path) -> bool {
        let mut parts = folder.strip_prefix(self.root).into_iter().flatten();
        parts.any(|part| SAMPLE_FOLDERS.iter().any(|name| part == *name))
    }

    /// Records the skills that the repository has beside those that count.
    fn note_skills_outside(&self, result: &mut SearchResult) {
        let counted = result.folders.iter().map(|folder| folder.real.clone());
        let counted: HashSet<_> = counted.collect();
        if counted.contains(self.root) {
            return;
        }
        let is_counted = move |path: &Path| counted.contains(path);
        for folder in repository::skill_folders(self.root, self.listing, is_counted) {
            let mut name = folder.strip_prefix(self.root).unwrap_or(&folder);
            if folder == self.root {
                name = Path::new(".");
            }
            if folder != self.root || !self.skips_root_skill {
                let outside =
                    NotCovered::new(PartKind::Skill, name.display(), Gap::OutsideWhatCounts);
                result.not_covered.insert(outside);
            }
        }
    }
}

/// Whether a folder holds the user's home, and so all their private files.
pub fn is_home_or_above(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.is_absolute() && home.is_some_and(|home| home.starts_with(folder))
}

/// Whether there is a hook, a command, an agent or a server. Nearly every repository has
/// instructions or settings, so those alone make no set-up.
pub fn has_part_to_try(parts: &BTreeSet<Component>) -> bool {
    let is_common =
        |part: &Component| matches!(part.kind, PartKind::Instructions | PartKind::Settings);
    !parts.iter().all(is_common)
}

fn has_error(problems: &[Problem]) -> bool {
    problems.iter().any(Problem::is_error)
}

/// A problem for each manifest that gives a plugin other skills than the first host's does.
fn disagreements(result: &SearchResult) -> Vec<Problem> {
    // Codex finds a skill in a group folder and Claude Code does not. A manifest that names only
    // the folder above has therefore not said whether the skill is in.
    let grouped = result.folders.iter();
    let grouped = grouped.filter(|folder| folder.place.iter().count() > 1);
    let grouped: Names = grouped.map(|folder| name_of(&folder.path)).collect();
    let skills_of = |plugin: &Plugin| -> Names {
        let folders = plugin.skill_folders.iter();
        folders.map(|folder| name_of(folder)).collect()
    };
    let file_of = |plugin: &Plugin| Some(plugin.declarations().next()?.file.clone());
    let mut firsts = BTreeMap::new();
    let mut problems = Vec::new();
    for plugin in result.plugins.values().flatten() {
        // One folder is one plugin, unless several entries pick their skills from it.
        let picked_as = if plugin.is_picked_from_root() {
            Some(&plugin.name)
        } else {
            None
        };
        let first = *firsts.entry((&plugin.folder, picked_as)).or_insert(plugin);
        let in_only_one = &skills_of(first) ^ &skills_of(plugin);
        let disputed = &in_only_one - &grouped;
        if !disputed.is_empty()
            && let Some(first_file) = file_of(first)
            && let Some(file) = file_of(plugin)
            && first_file != file
        {
            let message = format!(
                "this and {} disagree about {}, so not every host's users get them",
                first_file.display(),
                comma_separated(disputed)
            );
            problems.push(Problem::new(Code::ManifestsDisagree, file, 1, message));
        }
    }
    problems
}
