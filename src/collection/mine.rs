//! A user's own installation as a collection.
//!
//! Its root is a private copy of the project, and the folder `~` in that has what was copied of the
//! home folder. So every path in a finding reads as the user knows it. `setup/mine/` makes the
//! copy.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::conventions::{Conventions, HostConventions};
use super::listing::Listing;
use super::read::read_found;
use super::repository::Origin;
use super::search::{SearchResult, SkillSearch};
use super::skill::Skill;
use super::{Collection, ReadOptions, find, manifests};
use crate::files::scratch::Scratch;
use crate::verdict::Names;
use crate::verdict::coverage::Gap;

/// The folder of the copy that stands for the home folder.
pub const HOME: &str = "~";

/// The name of the copy's root.
pub const ROOT: &str = "skill-canary-mine";

#[derive(Debug)]
pub struct Mine {
    /// Holds the copy, and removes it at the end.
    pub _scratch: Scratch,
    /// By the host's name.
    pub hosts: BTreeMap<String, Installed>,
    /// The real path of each skill's and plugin's folder, and its copy's.
    pub folders: Vec<(PathBuf, PathBuf)>,
    /// The same for the project's tracked files that are not as they were committed.
    pub changed: Vec<(PathBuf, PathBuf)>,
    /// Is set once the copy has only what a live model may read.
    pub is_for_live_model: OnceLock<()>,
}

/// What a user has for one host. Paths count from the copy's root.
#[derive(Debug, Default)]
pub struct Installed {
    /// Those that are enabled here.
    pub plugins: Vec<InstalledPlugin>,
    /// The one whose skill wins a name comes first.
    pub skill_roots: Vec<PathBuf>,
    /// The files and folders below [`HOME`] that this host's launches get.
    pub home_paths: BTreeSet<PathBuf>,
    /// What may be copied of each file of settings, by its path from the home folder. `{home}` and
    /// `{workspace}` stand in the paths that it has.
    pub settings: BTreeMap<String, Value>,
    pub env: BTreeMap<String, String>,
    /// The skills that a list in the settings switches off, each by its name or its folder.
    pub switched_off: Names,
    /// The settings that the user has, and that can keep every skill from the model.
    pub may_hide_all: Names,
    pub left_out: BTreeSet<LeftOut>,
}

#[derive(Debug)]
pub struct InstalledPlugin {
    pub name: String,
    pub marketplace: String,
    pub folder: PathBuf,
    /// Its further copies, which other versions of the host run.
    pub other_folders: Vec<PathBuf>,
    /// Its entry in its marketplace.
    pub entry: Value,
}

/// Something that the user has, and no launch gets. It is a name, and never a value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct LeftOut {
    pub kind: LeftOutKind,
    pub name: String,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum LeftOutKind {
    #[strum(to_string = "files that may hold a key")]
    Secret,
    #[strum(to_string = "what looks like a key in")]
    Masked,
    #[strum(to_string = "files that cannot be screened for keys (over 16 MiB, or UTF-16)")]
    Unscreened,
    #[strum(to_string = "servers")]
    Server,
    /// The host would list it, so no verdict can be a pass.
    #[strum(to_string = "skills, which are therefore not tested")]
    Skill,
    #[strum(to_string = "plugins")]
    Plugin,
    #[strum(to_string = "files that cannot be read")]
    Unreadable,
    #[strum(to_string = "links that lead elsewhere")]
    Link,
    #[strum(to_string = "files that git does not track")]
    Untracked,
    #[strum(to_string = "files that no skill's text leads to")]
    Unneeded,
    #[strum(to_string = "settings")]
    Setting,
    #[strum(to_string = "other files")]
    File,
    /// Named only with `-v`.
    #[strum(to_string = "the host's own records")]
    State,
}

impl Installed {
    pub fn leave_out(&mut self, kind: LeftOutKind, name: impl std::fmt::Display) {
        let name = name.to_string();
        self.left_out.insert(LeftOut { kind, name });
    }

    /// Says which skills the host would list, and no launch gets. `None` where there is none.
    pub fn untested(&self) -> Option<String> {
        let skills = self
            .left_out
            .iter()
            .filter(|one| one.kind == LeftOutKind::Skill);
        let names = skills.map(|one| &one.name).join("; ");
        let next = "Fix that, or test the skill by itself with --collection";
        (!names.is_empty())
            .then(|| format!("Not tested, so the result is unknown: {names}. {next}."))
    }

    /// Where a skill's root stands among this host's. `None` where it lies in none of them.
    pub fn rank_of(&self, skill: &Skill) -> Option<usize> {
        let mut roots = self.skill_roots.iter();
        roots.position(|root| skill.folder().starts_with(root))
    }
}

impl InstalledPlugin {
    /// What the host's own commands call it.
    pub fn id(&self) -> String {
        format!("{}@{}", self.name, self.marketplace)
    }
}

/// A path in the copy as the user knows it. `None` for any other path.
pub fn as_user_knows(path: &Path) -> Option<&Path> {
    let root = path.ancestors().find(|above| above.ends_with(ROOT))?;
    path.strip_prefix(root).ok()
}

/// The name in front of an installed plugin's skills, and those, where the plugin really lies.
pub fn skills_of_plugin(
    plugin: InstalledPlugin,
    conventions: &Conventions,
    host: &HostConventions,
) -> Option<(String, Vec<PathBuf>)> {
    let folder = plugin.folder.canonicalize().ok()?;
    let plugin = InstalledPlugin { folder, ..plugin };
    let declared = manifests::read_installed(Path::new("/"), &[plugin], conventions, host);
    let files = declared.folders.iter().map(find::SkillFolder::skill_file);
    Some((
        declared.plugins.first()?.prefix().to_owned(),
        files.collect(),
    ))
}

/// Reads the copy at `root`.
pub fn read(root: &Path, mut mine: Mine, options: &ReadOptions) -> Result<Collection> {
    let mut found = SearchResult::default();
    found.lies_in_place = true;
    for host in &options.conventions.hosts {
        let Some(installed) = mine.hosts.get(&host.name) else {
            continue;
        };
        let declared =
            manifests::read_installed(root, &installed.plugins, &options.conventions, host);
        found.folders.extend(declared.folders);
        for skill_root in &installed.skill_roots {
            let skills = find::at_or_below(root, &root.join(skill_root), &mut Vec::new());
            found.folders.extend(skills);
        }
        found.plugins.insert(host.name.clone(), declared.plugins);
    }
    found.plugins.retain(|_, plugins| !plugins.is_empty());
    let folders = std::mem::take(&mut found.folders).into_iter();
    found.folders = folders.unique_by(|folder| folder.path.clone()).collect();
    let search = SkillSearch {
        root,
        // The copy has only what hosts are to get, whatever a `.gitignore` in it says.
        origin: Origin::Commit,
        listing: &Listing::of(root, Origin::Commit),
        conventions: &options.conventions,
        layout: None,
        skips_root_skill: false,
    };
    let mut collection = read_found(&search, found, None, options)?;
    let gaps = &mut collection.not_covered;
    for gap in gaps.extract_if(.., |gap| gap.why == Gap::Unreadable) {
        let mut problems = collection.problems.iter();
        let why = problems.find(|problem| Path::new(&problem.file).starts_with(&gap.name));
        let name = why.map_or(gap.name.clone(), |why| {
            format!("{}: {}", why.file, why.message)
        });
        for installed in mine.hosts.values_mut() {
            let mut places = installed.skill_roots.iter().chain(&installed.home_paths);
            if places.any(|place| Path::new(&gap.name).starts_with(place)) {
                installed.leave_out(LeftOutKind::Skill, &name);
            }
        }
    }
    collection.mine = Some(Arc::new(mine));
    // These are for a skill's author, and an error would stop every launch. The hosts show what
    // comes of them.
    collection.problems.clear();
    Ok(collection)
}

impl Collection {
    /// What the user has for a host, where this is their own installation.
    pub fn installed_for(&self, host: &str) -> Option<&Installed> {
        self.mine.as_ref()?.hosts.get(host)
    }

    /// The skills that a host has in the user's installation: for each ID, the copy that it takes.
    pub fn skills_installed_for(&self, host: &str) -> Vec<&Skill> {
        let plugins = self.plugins.get(host).map_or(&[][..], Vec::as_slice);
        let rank = |skill: &Skill| {
            if plugins.iter().any(|plugin| plugin.has_skill(skill)) {
                return Some(0);
            }
            self.installed_for(host)?.rank_of(skill)
        };
        let taken = |id| {
            let ranked = self.with_id(id).filter_map(|one| Some((rank(one)?, one)));
            ranked.min_by_key(|(rank, _)| *rank).map(|(_, one)| one)
        };
        self.ids().filter_map(taken).collect()
    }

    /// The further skills in a host's skill roots that have the ID of one that it takes.
    pub fn duplicates_for(&self, host: &str) -> Vec<&Skill> {
        let Some(installed) = self.installed_for(host) else {
            return Vec::new();
        };
        let mut duplicates = Vec::new();
        for taken in self.skills_installed_for(host) {
            let others = self.with_id(&taken.id).filter(|other| {
                other.real_folder != taken.real_folder && installed.rank_of(other).is_some()
            });
            duplicates.extend(others.unique_by(|other| &other.real_folder));
        }
        duplicates
    }
}
