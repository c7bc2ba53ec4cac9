//! A host file's `mine` table: what `--mine` may copy of a user's own installation.
//!
//! It is an allow-list. A file, key or variable that it does not name stays out of every launch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::HostFile;
use super::file::Part;
use super::{Host, Pattern};
use crate::collection::SKILL_FILE;
use crate::files;

/// Paths count from the home folder. The skills in `skills.user_roots` are always copied.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MineRules {
    /// The files of the home folder that `conversations.folder_variable` moves into the host's
    /// folder.
    pub moves_along: Vec<String>,
    /// Patterns of the files that are copied whole, such as instructions.
    pub files: Vec<String>,
    /// The user's variables that the host gets.
    pub variables: Vec<String>,
    /// The files of settings, the weakest first.
    pub settings: Vec<SettingsRule>,
    /// JSON pointers to the settings that can keep every skill from the model.
    pub may_hide_all: Vec<String>,
    /// Of two skills with one name, it takes the user's and not the project's.
    pub home_wins: bool,
    /// Outside a git repository, it also reads the skill roots of the folders above its own.
    pub looks_above_without_git: bool,
    /// A JSON pointer to a list of tables that each have a skill's `path` or `name`, and `enabled`.
    /// Only the list in the home folder counts.
    pub skill_switches: Option<String>,
    /// Absent where installed plugins are not carried over.
    pub plugins: Option<PluginRules>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsRule {
    pub in_home: Vec<String>,
    pub in_project: Vec<String>,
    /// It also reads `in_project` in the folders above, up to the repository's top. The nearest
    /// wins.
    pub looks_above: bool,
    /// Those of `in_project` that it also reads at the repository's top, where they win.
    pub also_at_top: Vec<String>,
    /// A JSON pointer to a table by folder in `in_home`. Where a project's `trust_level` there is
    /// `untrusted`, `in_project` is not read.
    pub project_trust: Option<String>,
    /// For a file that is mostly the host's own records: the other keys that a user would miss.
    pub worth_naming: Option<Vec<String>>,
    /// The values that are copied, each by its keys with `/` between them. `*` is any key or item.
    pub keys: Vec<String>,
    /// For lists of texts, by JSON pointer: the items that are copied.
    pub items: BTreeMap<String, Pattern>,
}

/// A plugin's ID is `NAME@MARKETPLACE`, and `{id}` stands for it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginRules {
    /// A JSON pointer to the settings' table by ID. Each value is a boolean, or has `enabled`.
    pub enabled: String,
    /// A JSON pointer to the setting that turns all plugins off, when it is false.
    pub all_enabled: Option<String>,
    /// The folder that has `MARKETPLACE/NAME/VERSION`.
    pub cache: String,
    /// The files in which the host records where each plugin and each marketplace is.
    pub records: Option<Records>,
    /// Where a folder with a manifest in a skill root is a plugin: the marketplace in its ID.
    pub in_skill_roots: Option<String>,
    /// What launches the host with one plugin disabled.
    pub without: Part,
    /// How a user disables one, in words.
    pub how_to_disable: String,
}

/// These have Claude Code's formats.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Records {
    pub plugins: String,
    pub marketplaces: String,
    /// The folder that has a clone of each marketplace.
    pub clones: String,
}

impl Host {
    /// Where this user has what the host file calls `path`.
    pub fn real_path(&self, home: &Path, path: &str) -> PathBuf {
        let own = self.conversations.as_ref();
        let Some((own, moved_to)) = own.and_then(|own| Some((own, own.moved_folder()?))) else {
            return home.join(path);
        };
        let moves_along = self.mine.moves_along.iter().any(|one| one == path);
        match Path::new(path).strip_prefix(&own.folder) {
            Ok(inner) => moved_to.join(inner),
            Err(_) if moves_along => moved_to.join(path),
            Err(_) => home.join(path),
        }
    }
}

impl HostFile {
    /// This host's folder in a home folder: the one with its settings, else the one above its first
    /// skill root.
    pub fn own_folder(&self) -> String {
        let roots = self.base.conventions(&self.name).user_roots;
        let inside = self.base.launch.settings_file.as_ref().unwrap_or(&roots[0]);
        let above = inside.rsplit_once('/').map(|(above, _)| above);
        above.unwrap_or(&roots[0]).to_owned()
    }

    /// Whether a canonical folder lies in the host's own, or in one of its skill roots in the home
    /// folder, or in a skill that a link in one of those leads to.
    pub fn keeps_files_in(&self, folder: &Path) -> bool {
        let Some(home) = std::env::home_dir() else {
            return false;
        };
        let roots = self.base.conventions(&self.name).user_roots;
        let real = |own: &String| self.base.real_path(&home, own);
        let patterns = itertools::iproduct!(&roots, ["*", "*/*"]);
        let below = patterns.flat_map(|(root, pattern)| files::matching(&real(root), pattern));
        let skills = below.flatten().filter(|one| one.join(SKILL_FILE).exists());
        let mut places = roots
            .iter()
            .map(real)
            .chain([real(&self.own_folder())])
            .chain(skills);
        places.any(|place| {
            place
                .canonicalize()
                .is_ok_and(|real| folder.starts_with(real))
        })
    }
}
